"""The guide's examples."""

import re
from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import matthews_corrcoef

from mljax import metrics

DOCS = Path(__file__).parents[1] / "docs"


def examples(page):
    return re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)


def example(page, word):
    """The names that the page's one example with this word leaves behind."""
    [code], names = [code for code in examples(page) if word in code], {}
    exec(code, names)
    return names


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", ["learners", "metrics", "sweeps", "studies", "robustness", "large-jobs", "many-labels"]
)
def test_a_pages_examples_run_in_order(page, tmp_path, monkeypatch, quick_compile):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    codes = examples(f"{page}.md")
    assert len(codes) > 1
    exec("\n".join(codes), {"__name__": "__main__"})


@pytest.mark.slow
def test_the_auto_example_learns():
    assert example("learners.md", "auto.fit")["f1"] > 0.95


def test_the_text_example_has_the_columns_that_it_names():
    data = example("data.md", "Rain all day")["data"]
    assert {"word:all day", "characters:rain"} <= set(data.feature_names)


def test_the_manuals_own_model_learns_soft_f1():
    names = example("gradients.md", "soft.label_f1")
    assert names["f1"] > 0.9  # Predicting every label gives 0.83.


@pytest.mark.slow
def test_the_manuals_own_soft_metric_is_trained_on_and_tends_to_scikit_learns():
    names = example("gradients.md", "def mcc")
    mcc, y, (plain, trained) = names["mcc"], names["data"].y, names["result"].metrics["label_f1"].T
    assert trained.min() > 0.97 and (trained != plain).any()
    predicted = y ^ (names["data"].x[:, 20:27] > 0.9)
    expected = np.mean(list(map(matthews_corrcoef, y.T, predicted.T)))
    assert_allclose(mcc(y, 99.0 * (2.0 * predicted - 1), where=None), expected, atol=1e-5)


@pytest.mark.slow
def test_the_examples_of_training_and_tuning_gain(monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    history = example("gradients.md", "init=first")["params"].validation_history
    assert history.min() < history[0]
    assert example("gradients.md", "mljax.tune")["tuned"].best > 0


@pytest.mark.slow
def test_the_equinox_model_learns_from_batches_with_gaps_and_totals_are_whole():
    names = example("gradients.md", "equinox")
    x, y, known = (array[1400:1784] for array in names["rows"].values())
    scores, values = jax.vmap(names["model"])(x), names["values"]
    assert values["macro_f1"] > 0.93
    assert_allclose(values["macro_f1"], metrics.macro_f1(y, scores > 0, known=known), 1e-6)
    assert_allclose(values["ndcg@3"], metrics.ndcg_at_k(y, scores, k=3, known=known), 1e-6)


@pytest.mark.slow
def test_the_example_with_weights_and_gaps():
    names = example("data.md", "sample_weight")
    assert names["f1"] > 0.9 and names["result"].metrics["micro_f1"].min() > 0.9


@pytest.mark.slow
def test_the_manuals_own_encoder_improves_its_neighbours():
    names = example("gradients.md", "soft_votes")
    assert names["after"] > names["before"] + 0.05


@pytest.mark.slow
def test_the_learner_that_shares_its_distances_learns():
    assert example("own-learners.md", "parzen")["parzen"].metrics["micro_f1"].mean() > 0.95
