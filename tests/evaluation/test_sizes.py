"""Nearby sizes share compiled code, and the padding that it takes changes no result."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

import mljax
from mljax import br, checks, kernel_ridge, metrics, mlknn, splits, sweep, thresholds
from mljax.learners import _kernel_regression
from tests.models.support import compilations
from tests.samples import masks, noisy

pytestmark = pytest.mark.usefixtures("quick_compile")

KEY = jax.random.key(0)


def compiling(run, values):
    """For how many of the values `run` compiles anything."""
    count = 0
    for value in values:
        with compilations() as seen:
            run(value)
        count += bool(seen)
    return count


@pytest.mark.matrix
@pytest.mark.parametrize("name", ["mlknn", "lift"])
def test_data_sets_within_three_percent_need_two_sets_of_compilations(name):
    x, y = noisy(n=730, d=3, labels=2)

    def run(rows):
        masks = splits.holdout(KEY, rows, 0.2, 2)
        sweep(name, x[:rows], y[:rows], masks, key=KEY, metrics="micro_f1")

    assert compiling(run, range(730, 708, -2)) == 2  # 720 rows are at a boundary.


@pytest.mark.slow
def test_each_k_up_to_32_needs_four_sets_of_compilations():
    x, y = noisy(n=53, d=3, labels=2)

    def fit_and_predict(k):
        params = mlknn.fit(x, y, k=k)
        assert params.posterior.shape == (2, 1 + min(n for n in (10, 16, 24, 32) if n >= k))
        return mlknn.predict(params, x)

    def swept(k):
        sweep(mlknn, x, y, np.arange(53) < 40, grid={"k": [k]}, metrics="micro_f1")

    assert compiling(fit_and_predict, range(1, 33)) == 4
    assert compiling(swept, range(1, 33)) == 4
    shared, exact = (mlknn.fit(x, y, k=12, max_k=max_k).posterior for max_k in (None, 12))
    assert_array_equal(shared[:, :13], exact)


@pytest.mark.slow
@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_padding_changes_no_score_or_metric(form, x64, monkeypatch):
    monkeypatch.setattr(checks.arrays, "_is_better_sparse", lambda *_: True)
    x, y = noisy(n=61)
    rng, train = np.random.default_rng(0), masks(61)
    test = ~train & (np.arange(61) < 50)
    given = {"sample_weight": rng.random(61), "known": rng.random(y.shape) < 0.9}
    grid = {"tol": [1e-10], "max_steps": [20000]}
    result = sweep(
        br, form(x), y, train, test=test, grid=grid, keep_scores=True, metrics="micro_f1", **given
    )
    assert result.scores.shape == result.predicted.shape == (2, 1, *y.shape)
    for split in range(2):
        params = br.fit(x, y, where=train[split], **result.settings[0], **given)
        scores = br.scores(params, x)
        assert_allclose(result.scores[split, 0], scores, atol=1e-4)
        expected = metrics.micro_f1(y, scores > 0, where=test[split], **given)
        assert_allclose(result.metrics["micro_f1"][split, 0], expected)


def test_a_learner_may_transform_rows_before_it_masks_them():
    def fit(x, y, *, where):
        return (jax.numpy.log(x) * where[:, None]).T @ y

    def scores(weights, x):
        return x @ weights

    x, y = noisy(n=50)
    learner = mljax.Learner(name="logs", fit=fit, scores=scores, predict=lambda *a: scores(*a) > 0)
    train = np.arange(50) < 37
    result = sweep(learner, np.exp(x), y, train, keep_scores=True, metrics="micro_f1")
    assert_allclose(result.scores[0, 0], np.exp(x) @ x[train].T @ y[train], rtol=1e-3, atol=1e-3)


def test_a_users_loss_rule_and_metric_see_no_padding():
    seen = {}

    def loss(y, logits, *, where):
        seen["loss"] = len(y)
        return ((y - logits) ** 2).mean()

    def rule(y, scores, *, where):
        seen["rule"] = len(y)
        return thresholds.pcut(y, scores, where=where)

    def accuracy(y, predicted, *, where):
        seen["metric"] = len(y)
        return ((y == predicted) * where[:, None]).mean()

    (x, y), train = noisy(n=50), np.arange(50) < 37
    grid = [{"loss": loss, "hidden": (), "steps": 2}]
    sweep("mlp", x, y, train, grid=grid, key=KEY, metrics="micro_f1")
    sweep("prior", x, y, train, threshold=rule, metrics="micro_f1")
    sweep("prior", x, y, train, metrics=accuracy)
    assert seen == {"loss": 37, "rule": 37, "metric": 13}


@pytest.mark.slow
@pytest.mark.parametrize("given", [{}, {"landmarks": 41}])
def test_padding_does_not_make_kernel_ridge_approximate(given, x64, monkeypatch):
    monkeypatch.setattr(_kernel_regression, "EXACT_ROWS", 41)
    monkeypatch.setattr(_kernel_regression, "LANDMARKS", 5)
    (x, y), train = noisy(n=57), np.arange(57) < 41
    setting = {"ridge": 0.3, "width": 1.0, "power": 2.0, "second_stage": False, **given}
    result = sweep(kernel_ridge, x, y, train, grid=[setting], keep_scores=True, metrics="micro_f1")
    expected = kernel_ridge.scores(kernel_ridge.fit(x[train], y[train], **setting), x)
    assert_allclose(result.scores[0, 0], expected, atol=1e-8)
