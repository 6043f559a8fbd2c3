"""Heavy steps are compiled once, whichever learner needs them."""

import gc
import weakref
from dataclasses import replace

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mljax
from mljax import lift, liftace, liftpnl, mlknn, sweep
from mljax.runtime import budget, programs
from mljax.runtime.stages import stage
from tests.models.support import compilations
from tests.samples import blobs, masks, noisy

pytestmark = pytest.mark.usefixtures("quick_compile")

KEY = jax.random.key(0)
X, Y = blobs(n=83, d=5)  # A shape that no other test has compiled.
SPLITS = masks(len(X))


def stages_compiled(run):
    """The names of stages have a dot. All else is glue."""
    with compilations() as seen:
        run()
    return sorted(name[4:-1] for name in seen if "." in name)


@pytest.mark.slow
def test_the_lift_family_shares_kmeans_the_svm_scoring_and_the_metrics():
    def swept(learner, **grid):
        return stages_compiled(lambda: sweep(learner, X, Y, SPLITS, key=KEY, grid=grid))

    shared = {"clustering.kmeans", "centres.classify", "centres.scores", "pipeline.measure"}
    assert set(swept(lift)) >= shared
    assert swept(liftace) == ["ensemble.recluster"]
    assert swept(liftpnl) == ["neighbours.nearest"]
    assert swept(liftpnl, k=[3, 7, 11], connection=[(1.0, 0, -1), (1.0, 0.5, 0)]) == []
    assert swept(mlknn, k=[11]).count("neighbours.nearest") == 1  # For the test rows alone.

    def fit(x, y, *, key, where, max_clusters):
        return lift.fit(2 * x, y, key=key, where=where, max_clusters=max_clusters)

    parts = {"scores": lift.scores, "predict": lift.predict, "capacity": lift.LEARNER.capacity}
    assert swept(mljax.Learner(name="mine", fit=fit, **parts)) == []


def test_plain_fits_share_their_stages_too():
    assert "clustering.kmeans" in stages_compiled(lambda: lift.fit(X, Y, key=KEY))
    assert stages_compiled(lambda: liftace.fit(X, Y, key=KEY)) == ["ensemble.recluster"]


def test_a_threshold_rules_second_fit_is_not_compiled_again():
    compiled = stages_compiled(lambda: sweep("llsf", X, Y, SPLITS, threshold="pcut"))
    assert compiled.count("llsf.fit") == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("learner", "grid"),
    [
        (mljax.br, {"max_steps": [2, 3000]}),
        (liftpnl, {"k": [3, 11], "connection": [(1.0, 0, -1), (1.0, 0.5, 0)]}),
    ],
)
def test_traced_settings_equal_plain_fits(x64, learner, grid):
    x, y = noisy()
    train = masks(len(x))[0]
    result = sweep(learner, x, y, train, key=KEY, grid=grid, keep_scores=True, metrics="micro_f1")
    assert np.ptp(result.scores[0], axis=0).max() > 1e-3
    for setting, found in zip(result.settings, result.scores[0], strict=True):
        params = learner.fit(x, y, where=train, key=jax.random.fold_in(KEY, 0), **setting)
        assert_allclose(found, learner.scores(params, x), atol=1e-4)


def test_what_does_not_vary_runs_once_for_sequential_settings():
    runs = []

    @stage
    def shared(x):
        jax.debug.callback(lambda: runs.append("shared"))
        return x + 1

    def fit(x, y, *, where, k=1):
        jax.debug.callback(lambda k: runs.append(int(k)), k)
        return mlknn.fit(shared(x), y, where=where, k=k, max_k=3)

    learner = replace(mlknn.LEARNER, fit=fit, traced="k", sequential="k", capacity=None)
    sweep(learner, X, Y, SPLITS[0], grid={"k": [1, 2, 3]}, metrics="micro_f1")
    jax.effects_barrier()
    assert runs == ["shared", 1, 2, 3]


def test_the_estimate_counts_what_is_alive_between_stages():
    @stage
    def spread(row):
        return row[:, None] * row

    def two_alive(row):
        first, second = spread(row), spread(row + 1)
        return (first * second).sum()

    def one_alive(row):
        return spread(spread(row)[0]).sum()

    row, square = np.ones(3000, np.float32), 36e6  # Small steps would be queued at once.
    for function, alive in ((two_alive, 2), (one_alive, 1)):
        program = programs.compiled(jax.jit(function), programs.Arguments((row,)))
        assert alive <= program.working_bytes / square < alive + 1.1 * (alive > 1) + 0.1
        assert next(program.run((row,))) == function(row)


def test_a_result_does_not_share_memory_with_an_argument():
    buffer = np.zeros(128, np.uint8)
    given = buffer[-buffer.ctypes.data % 64 :][:64]  # Aligned, so that JAX need not copy it.
    result = budget.call(jax.jit(lambda array: array), given)
    given[:] = 1
    assert_array_equal(result, 0)


def test_compiled_code_is_released_with_its_function(quick_collection):
    function = jax.jit(lambda array: array + 1)
    (code,) = map(weakref.ref, programs.compiled(function, programs.Arguments((X,))).codes)
    del function
    for _ in range(3):
        gc.collect()
    assert code() is None
