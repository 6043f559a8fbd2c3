"""Lists of settings, what a sweep keeps, and how its result reads."""

import jax
import numpy as np
import optax
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import loguniform
from sklearn.metrics import f1_score, label_ranking_loss
from sklearn.model_selection import ParameterSampler

import mljax
from mljax import llsf, metrics, mlknn, thresholds
from tests.models.support import compilations
from tests.samples import masks, noisy

pytestmark = pytest.mark.usefixtures("quick_compile")

X, Y = noisy()
MASKS = masks(len(X))
KEY = jax.random.key(0)
TWO = ["micro_f1", "ranking_loss"]
SPACE = {"alpha": loguniform(0.001, 1), "beta": loguniform(0.001, 1)}


def axes():
    return Figure().add_subplot()


def test_200_random_settings_take_one_compilation_and_equal_single_fits():
    x, y = noisy(d=7)
    settings = ParameterSampler(SPACE, 200, random_state=0)
    with compilations() as seen:
        result = mljax.sweep(llsf, x, y, MASKS, grid=settings, metrics=TWO, keep_scores=True)
    assert seen.count("jit(llsf.fit)") == 1 and result.settings == list(settings)
    for column, setting in enumerate(settings):
        expected = llsf.scores(llsf.fit(x, y, where=MASKS[1], **setting), x)
        assert_allclose(result.scores[1, column], expected, atol=1e-4)
    assert len(repr(result)) < 300
    [points, ring] = result.plot("micro_f1", "alpha", ax=axes()).lines
    assert len(points.get_xdata()) == 200 and ring.get_xdata() == [result.best()["alpha"]]


def test_listed_settings_may_differ_in_their_keys():
    listed = [{"k": 3}, {}, {"smoothing": 9.0, "k": 5}, {"k": 7, "smoothing": 2.0}]
    result = mljax.sweep(mlknn, X, Y, MASKS, grid=iter(listed), metrics=TWO, keep_scores=True)
    for column, setting in enumerate(listed):
        params = mlknn.fit(X, Y, where=MASKS[0], **setting)
        assert_allclose(result.scores[0, column], mlknn.scores(params, X), rtol=1e-6)
        assert_array_equal(result.predicted[0, column], mlknn.predict(params, X))
    assert result.summary().index[1] == ("default", "default")


@pytest.mark.parametrize(
    ("grid", "message"),
    [([], "no settings"), ([3], "list settings"), ([{"alpa": 1}], "'alpha'"), (SPACE, "Sampler")],
)
def test_bad_lists(grid, message):
    with pytest.raises(ValueError, match=message):
        mljax.sweep(llsf, X, Y, MASKS, grid=grid)


def test_named_optimisers():
    named = {"still": optax.sgd(0.0), "Adam": optax.adam(0.05)}
    grid = {"optimizer": named, "hidden": [()]}
    result = mljax.sweep("mlp", X, Y, MASKS, grid=grid, key=KEY, metrics=TWO)
    assert result.best()["optimizer"] is named["Adam"] and "optimizer=Adam" in repr(result)
    assert list(result.to_frame()["optimizer"].unique()) == list(named)
    assert [t.get_text() for t in result.plot(ax=axes()).get_xticklabels()] == list(named)


def test_best_summary_and_plots_follow_the_numbers():
    grid = {"k": [9, 1, 4], "smoothing": [0.1, 50.0]}
    result = mljax.sweep(mlknn, X, Y, MASKS, grid=grid, metrics=TWO)
    loss = result.metrics["ranking_loss"]
    best = result.best("ranking_loss")
    assert best == result.settings[loss.mean(0).argmin()]
    assert_allclose(result.summary("ranking_loss"), np.c_[loss.mean(0), loss.std(0, ddof=1)], 1e-4)
    table = loss.mean(0).reshape(3, 2)[[1, 2, 0]]
    assert_allclose(result.plot("ranking_loss", ax=axes()).images[0].get_array(), table.T)
    drawn = result.plot("ranking_loss", "k", ax=axes())
    line = table[:, grid["smoothing"].index(best["smoothing"])]
    assert_allclose(drawn.lines[0].get_xydata(), np.c_[[1, 4, 9], line])
    assert drawn.get_ylabel() == "Ranking loss" and len(drawn.collections) == 1
    with pytest.raises(ValueError, match="Did you mean 'micro_f1'"):
        result.best("f1")


@pytest.mark.slow
def test_what_select_keeps_gives_its_metrics():
    options = {"grid": {"k": [1, 5, 15]}, "metrics": TWO, "scale": "minmax", "threshold": "pcut"}
    plain = mljax.select(mlknn, X, Y, MASKS, **options)
    assert plain.scores is None and plain.params is None
    for keep_params in (False, True):
        kept = mljax.select(
            mlknn, X, Y, MASKS, keep_scores=True, keep_params=keep_params, **options
        )
        assert kept.scores.shape == kept.predicted.shape == (2, *Y.shape)
        found = metrics.micro_f1(Y, kept.predicted, where=~MASKS)
        assert_allclose([found, kept.metrics["micro_f1"]], [plain.metrics["micro_f1"]] * 2, 1e-6)
    for split, (params, scaling) in enumerate(zip(kept.params, kept.scalings, strict=True)):
        scores = mlknn.scores(params, (X - scaling.shift) / scaling.spread)
        assert_array_equal(scores, kept.scores[split])
        assert_array_equal(thresholds.apply(kept.cuts[split], scores), kept.predicted[split])
    assert len(repr(kept).splitlines()) < 7


def test_metrics_in_numpy_stand_beside_traced_ones():
    def their_f1(y, predicted, *, where):
        return f1_score(y[where], predicted[where], average="micro")

    def their_loss(y, scores, *, where):
        return label_ranking_loss(y[where], scores[where])

    their_f1.higher_is_better = True
    mixed = [their_f1, "micro_f1", their_loss]
    result = mljax.sweep(
        llsf, X, Y, MASKS, grid={"alpha": [0.1, 1.0]}, metrics=mixed, keep_scores=True
    )
    assert_allclose(result.metrics["their_f1"], result.metrics["micro_f1"], rtol=1e-6)
    expected = their_loss(Y, result.scores[1, 1], where=~MASKS[1])
    assert_allclose(result.metrics["their_loss"][1, 1], expected, rtol=1e-6)
    chosen = mljax.select(llsf, X, Y, MASKS, grid={"beta": [1e4, 0.1]}, by=their_f1, metrics=TWO)
    assert_array_equal(chosen.chosen, 1)
