"""A metric's direction is declared or known, and never guessed."""

from functools import partial

import jax
import numpy as np
import pytest
from sklearn import metrics as theirs

import mljax
from mljax import auto, metrics, mlp, thresholds
from mljax.metrics import registry
from tests.samples import noisy

pytestmark = pytest.mark.usefixtures("quick_compile")

X, Y = noisy()
MASKS = mljax.splits.holdout(jax.random.key(0), len(Y), repeats=2)
GRID = {"k": [1, 10]}


def named(name, **attributes):
    def metric(y, scores, *, where):
        return ((y - scores) ** 2).mean(-1).mean(where=where)

    metric.__name__ = name
    vars(metric).update(attributes)
    return metric


def misses(y, predicted, *, where):
    return (y != predicted).mean(-1).mean(where=where)


@pytest.mark.parametrize(
    ("metric", "key", "expected"),
    [
        *((named(name), None, None) for name in ("brier", "brier_score", "coverage", "neg_loss")),
        (named("squared_error"), "score", False),
        (named("brier"), "Brier loss", False),
        (named("gain_loss", higher_is_better=True), "my_error", True),
        (partial(named("brier", higher_is_better=False)), None, False),
        (partial(theirs.f1_score, average="micro"), "f1_loss", True),
        (theirs.hamming_loss, None, False),
        (theirs.matthews_corrcoef, None, None),
        (jax.jit(metrics.coverage), None, False),
    ],
)
def test_what_is_known(metric, key, expected):
    assert registry.for_test_rows(metric, key).higher_is_better is expected


def test_an_unknown_direction_is_reported_but_chooses_nothing():
    brier = named("brier")
    result = mljax.sweep("mlknn", X, Y, MASKS, grid=GRID, metrics=[brier, "hamming_loss"])
    assert np.isfinite(result.metrics["brier"]).all() and "best hamming_loss" in repr(result)
    assert len(result.plot("brier").lines) == 1
    compare = partial(mljax.compare, (X, Y), [{"learner": "mlknn", "grid": GRID}], metrics=[brier])
    for choose in (
        lambda: result.best("brier"),
        lambda: mljax.select("mlknn", X, Y, MASKS, grid=GRID, by=brier),
        lambda: thresholds.best(Y, X[:, :4], metric=misses),
        lambda: auto.fit(X, Y, key=jax.random.key(0), optimize=misses),
        lambda: compare(selection={"on": "test"}),
        lambda: compare(selection={"by": brier}),
    ):
        with pytest.raises(ValueError, match=r"Nothing can be chosen.*higher_is_better = False"):
            choose()
    brier.higher_is_better = False
    declared = mljax.sweep("mlknn", X, Y, MASKS, grid=GRID, metrics=[brier])
    assert declared.best() == declared.settings[declared.metrics["brier"].mean(0).argmin()]


@pytest.mark.parametrize("others", [[], ["hamming_loss"]])
def test_a_study_reports_it_without_ranks_tests_or_bold(others, tmp_path):
    data = {"one": (X, Y), "two": (X[::-1], Y)}
    learners = [{"learner": "mlknn", "grid": GRID}, "prior"]
    options = {"metrics": [misses, *others], "control": "prior", "out": tmp_path}
    result = mljax.compare(data, learners, **options)
    assert list(result.summary()) == ["misses", *others] and "misses" in result._repr_html_()
    report = result.report().parent
    assert "misses" in (report / "results.csv").read_text()
    for name in "ranks.csv", "tests.csv", "t_tests.csv":
        assert "misses" not in (report / name).read_text()
    table = (report / "tables/misses.tex").read_text()
    assert "not ranked" in table and "textbf" not in table and "Mean rank" not in table


def test_mlp_honours_a_declaration_and_otherwise_minimises():
    def mine(y, logits, *, where):
        return metrics.soft.label_f1(y, logits, where=where)

    def f1(loss):
        return metrics.label_f1(Y, mlp.predict(mlp.fit(X, Y, hidden=(), loss=loss), X))

    declared = partial(mine)
    declared.higher_is_better = True
    assert f1(declared) > 0.7 > 0.3 > f1(mine)
