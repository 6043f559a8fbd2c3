"""Sweeps whose data is too large for one device."""

import jax
import pytest
from numpy.testing import assert_allclose

import mljax
from mljax.evaluation.engine import batching
from mljax.runtime import budget
from tests.learners.test_accelerator import RUNNABLE, arranged_for
from tests.samples import masks, noisy
from tests.sharded.support import WEIGHT, X, Y, by_rows, gathered

ROWS, FEATURES = 8 * 251 - 1, 250  # The devices do not divide them.
LARGE = noisy(ROWS, FEATURES, 3)
GRIDS = {
    "br": {"c": [1e-4, 1e-3], "tol": [1e-12]},
    "llsf": {"beta": [0.01, 0.1]},
    "mlknn": {"k": [3, 8]},
    "mlp": {"hidden": [3], "steps": [10], "learning_rate": [0.01, 0.02]},
}
ROOM = {"br": 3, "llsf": 2, "mlknn": 2, "mlp": 2}  # Of one device, in copies of x.


@pytest.fixture
def schedules(monkeypatch):
    chosen, schedule = [], batching.schedule
    monkeypatch.setattr(batching, "schedule", lambda *a: chosen.append(schedule(*a)) or chosen[-1])
    return chosen


@pytest.fixture
def only_sharded(monkeypatch):
    """A context in which nothing fits on one device."""
    schedule = batching.schedule

    def refusing(batch, *devices):
        if not batch.recipe.is_sharded:
            raise budget.OverBudget
        return schedule(batch, *devices)

    return lambda: monkeypatch.setattr(batching, "schedule", refusing)


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("name", GRIDS)
def test_devices_with_too_little_memory_for_x_share_it(name, schedules, monkeypatch):
    def swept():
        options = {"grid": GRIDS[name], "key": jax.random.key(0), "keep_scores": True}
        return mljax.sweep(name, *LARGE, masks(ROWS), **options)

    expected = swept()
    with arranged_for(RUNNABLE):  # Each device then has memory of its own.
        monkeypatch.setattr(budget, "total", lambda: ROOM[name] * LARGE[0].nbytes)
        found = swept()
    last = schedules[-1]
    assert last.batch.recipe.is_sharded
    assert not gathered(last.program.code.compiled, FEATURES, len(last.batch.data.x))
    assert_allclose(found.scores, expected.scores, atol=1e-5)
    for metric, values in expected.metrics.items():
        assert_allclose(found.metrics[metric], values, atol=1e-9)


def test_a_learner_that_would_gather_is_still_refused(only_sharded):
    only_sharded()
    with pytest.raises(budget.OverBudget):
        mljax.sweep("cc", X, Y, masks(len(X)))


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize(
    "options",
    [
        {"scale": "standard", "impute": True, "sample_weight": WEIGHT[1:], "threshold": "scut"},
        {"conditions": {"hidden_labels": [0, 0.3], "train_fraction": [0.5]}, "history": True},
        {
            "metrics": [
                "macro_auc",
                "psp@2",
                lambda y, scores, where: (scores * where[:, None]).sum(),
            ]
        },
    ],
)
def test_the_options_of_a_sweep(options, only_sharded):
    def swept():
        return mljax.sweep(
            "llsf", X[1:], Y[1:], masks(len(X) - 1), key=jax.random.key(0), **options
        )

    expected = swept()
    only_sharded()
    found = swept()
    for metric, values in expected.metrics.items():
        assert_allclose(found.metrics[metric], values, atol=1e-9)


@pytest.mark.usefixtures("x64")
def test_a_selection(only_sharded):
    def selected():
        return mljax.select("mlknn", X, Y, masks(len(X)), grid={"k": [2, 9]}, key=jax.random.key(0))

    expected = selected()
    only_sharded()
    assert_allclose(selected().metrics["micro_f1"], expected.metrics["micro_f1"])


def test_sweeps_and_estimators_take_sharded_rows_under_a_mesh(mesh):
    def results(x, y):
        options = {"grid": {"k": [2, 9]}, "key": jax.random.key(0)}
        swept = mljax.sweep("mlknn", x, y, masks(len(X)), **options)
        selected = mljax.select("mlknn", x, y, masks(len(X)), **options)
        estimated = mljax.estimators.MLkNN().fit(x, y).predict_proba(x)
        return swept.metrics["micro_f1"], selected.metrics["micro_f1"], estimated

    expected = results(X, Y)
    with jax.set_mesh(mesh):
        for found, values in zip(results(*by_rows(mesh, X, Y)), expected, strict=True):
            assert_allclose(found, values, atol=1e-6)


def test_a_refusal_gives_the_smaller_of_the_two_estimates(monkeypatch):
    needs, require = [], budget.require
    monkeypatch.setattr(
        budget, "require", lambda need, job: needs.append(need) or require(need, job)
    )
    with mljax.memory_budget("701MB"), pytest.raises(budget.OverBudget) as refusal:
        mljax.sweep("llsf", *LARGE, masks(ROWS))
    assert needs[-1] != needs[-2] and refusal.value.estimate == min(needs[-2:])
