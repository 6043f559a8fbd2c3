import re
from pathlib import Path

import jax
import pytest
from numpy.testing import assert_allclose

from mljax import metrics

DOCS = Path(__file__).parents[2] / "docs"


def first_example(page):
    text, names = (DOCS / page).read_text(encoding="utf-8"), {}
    exec(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1], names)
    return names


@pytest.mark.slow
def test_the_auto_example_learns():
    assert first_example("auto.md")["f1"] > 0.95


def test_the_text_example_has_the_columns_that_it_names():
    assert {"word:all day", "characters:rain"} <= set(
        first_example("text.md")["data"].feature_names
    )


def test_the_manuals_own_model_learns_soft_f1():
    assert first_example("differentiable.md")["f1"] > 0.9  # Predicting every label gives 0.83.


@pytest.mark.slow
def test_the_equinox_model_learns_from_batches_with_gaps_and_totals_are_whole():
    names = first_example("minibatches.md")
    x, y, known = (array[1400:1784] for array in names["rows"].values())
    scores, values = jax.vmap(names["model"])(x), names["values"]
    assert values["macro_f1"] > 0.93
    assert_allclose(values["macro_f1"], metrics.macro_f1(y, scores > 0, known=known), 1e-6)
    assert_allclose(values["ndcg@3"], metrics.ndcg_at_k(y, scores, k=3, known=known), 1e-6)


@pytest.mark.slow
def test_the_example_with_weights_and_gaps():
    names = first_example("weights.md")
    assert names["f1"] > 0.9 and names["result"].metrics["micro_f1"].min() > 0.9


@pytest.mark.slow
def test_the_manuals_own_encoder_improves_its_neighbours():
    names = first_example("learned-mlknn.md")
    assert names["after"] > names["before"] + 0.05
