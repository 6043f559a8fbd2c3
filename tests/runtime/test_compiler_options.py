"""Which pieces of a program are compiled quickly, and that they give the same results."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

from mljax import metrics, thresholds
from mljax.ops import sparse
from mljax.runtime import compiler_options, device, programs, stages
from mljax.runtime.compiler_options import options

pytestmark = pytest.mark.skipif(
    not compiler_options.IS_MEASURED, reason="other releases get no options"
)

X = np.linspace(-1, 1, 64, dtype=np.float32).reshape(8, 8)


def looped(x):
    return jax.lax.fori_loop(0, 3, lambda _, total: jnp.tanh(x @ total), jnp.eye(8))


def looped_elementwise(x):
    return looped(x)


def looped_lightly(x):
    return looped(x)


def doubling(x):
    return jax.lax.fori_loop(0, 3, lambda _, total: 2 * total, x)


def with_unread_steps(x):
    return jax.lax.scan(lambda total, _: (2 * total, total), x, length=3000)[0]


def is_quick(function, *args):
    [piece], _ = stages.cut(jax.make_jaxpr(function)(*args).jaxpr, "glue", ())
    return options(piece) == compiler_options.QUICK


def test_only_small_work_outside_elementwise_loops_is_compiled_quickly(monkeypatch):
    assert is_quick(jnp.sin, X) and is_quick(stages.stage(looped), X)
    assert not is_quick(looped, X)  # As a user's learner would be.
    assert not is_quick(stages.stage(looped_elementwise, elementwise=True), X)
    assert not is_quick(stages.stage(looped), sparse.from_scipy(csr_array(X)))
    assert is_quick(
        stages.stage(looped_lightly, elementwise=False), sparse.from_scipy(csr_array(X))
    )
    assert not is_quick(lambda row: jnp.outer(row, row).sum(), np.ones(3000))
    assert not is_quick(lambda row: jnp.outer(row, row), np.ones(3000))
    assert is_quick(stages.stage(with_unread_steps), np.ones(3000))
    assert is_quick(jnp.sin, np.ones((1100, 1100)))
    assert not is_quick(stages.stage(doubling), np.ones((1100, 1100)))
    assert not is_quick(
        stages.stage(lambda x: stages.stage(looped_elementwise, elementwise=True)(x)), X
    )
    monkeypatch.setattr(device, "strategy", lambda: device.ACCELERATOR)
    assert not is_quick(jnp.sin, X)


def test_quick_code_gives_numpys_result():
    program = programs.compiled(
        jax.jit(lambda x: stages.stage(looped)(x)), programs.Arguments((X,))
    )
    assert_allclose(next(program.run((X,))), np.tanh(X @ np.tanh(X @ np.tanh(X))), atol=1e-5)


@pytest.mark.parametrize("shape", [(4000,), (30_000,), (2**22,), (2000, 2), (60_000, 3)])
def test_long_sums_stay_accurate(shape):
    def total(x):
        return (x * (x + 1))[1:].sum(0)

    x = np.full(shape, 0.1, np.float32)  # Equal terms round the same way, so errors add up.
    program = programs.compiled(jax.jit(total), programs.Arguments((x,)))
    assert is_quick(total, x)
    assert_allclose(next(program.run((x,))), total(x.astype(np.float64)), rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(2000, 14), (300, 40)])
def test_ranks_hold_where_a_score_is_computed_twice_and_rounded_in_two_ways(shape):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=shape).astype(np.float32), rng.random(shape) < 0.3
    shift, weights = rng.random(shape[1], np.float32), rng.random((3, 1, shape[1]), np.float32)

    def scores(x, shift, factor):
        return (x + shift * factor) * weights

    def measured(scores):
        top = thresholds.apply(thresholds.Cut(None, jnp.array(1)), scores).sum(-1).mean(-1)
        names = "average_precision", "coverage", "one_error", "ranking_loss"
        return [top, *(getattr(metrics, name)(y, scores) for name in names)]

    given = x, shift, np.float32(0.37)
    fused = (
        jax.jit(lambda *args: measured(scores(*args))).lower(*given).compile(compiler_options.QUICK)
    )
    assert_allclose(fused(*given), measured(scores(*given)), rtol=1e-5)
