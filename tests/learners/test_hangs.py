"""No learner makes a batched LAPACK call on a CPU, where such calls can wait for each other."""

import os
import re
import subprocess
import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from mljax import learners
from mljax.ops import linalg
from tests.learners.standard import METHODS, SETTINGS
from tests.samples import masks, noisy

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="LAPACK is the CPU's")

X, Y = noisy(n=40)
MASKS = masks(40)
CASES = [(name, {}, 6) for name in METHODS] + [
    pytest.param("br", {"probability": True}, 50, marks=pytest.mark.slow),
    pytest.param("llsf", {}, 150, marks=pytest.mark.slow),
    pytest.param("rank_svm", {"kernel": "rbf"}, 6, marks=pytest.mark.slow),
    pytest.param("kernel_ridge", {"landmarks": 8}, 6, marks=pytest.mark.slow),
]


def batched_calls(function, *args):
    calls = re.findall(r"custom_call @lapack_.*", jax.jit(function).lower(*args).as_text())
    return [call for call in calls if not re.search(r'num_batch_dims = "0"', call)]


def test_a_batched_call_is_recognised():
    assert batched_calls(jax.vmap(jnp.linalg.cholesky), np.ones((2, 3, 3)))
    assert not batched_calls(jnp.linalg.cholesky, np.ones((3, 3)))


@pytest.mark.matrix
@pytest.mark.parametrize(("name", "options", "features"), CASES)
def test_no_transformation_batches_a_lapack_call(name, options, features):
    learner, x = learners.get(name), noisy(n=40, d=features)[0]
    setting, values, capacity = SETTINGS[name]

    def total(x, where, value):
        keywords = {setting: value, **capacity, **options}
        params = learner.fit(x, Y, where=where, key=jax.random.key(0), **keywords)
        return learner.scores(params, x).sum()

    def over_both(function):
        return jax.vmap(jax.vmap(function, (None, None, 0)), (None, 0, None))

    gradient, values = partial(jax.grad, argnums=(0, 2)), np.array(values, float)
    assert not batched_calls(over_both(total), x, MASKS, values)
    if name == "rank_svm":
        with pytest.raises(ValueError, match="fit has no derivative"):
            gradient(total)(x, MASKS[0], values[0])
        return
    assert not batched_calls(gradient(total), x, MASKS[0], values[0])
    assert not batched_calls(over_both(gradient(total)), x, MASKS, values)
    assert not batched_calls(gradient(lambda *a: over_both(total)(*a).sum()), x, MASKS, values)


@pytest.mark.slow
@pytest.mark.parametrize("axes", [(0, 0), (None, 0), (0, None)])
def test_solves_and_their_derivatives_equal_jaxs_own(axes, x64):
    rng = np.random.default_rng(0)
    roots, rights = rng.normal(size=(3, 5, 7)), rng.normal(size=(3, 5, 2))
    args = [a if axis == 0 else a[0] for a, axis in zip((roots, rights), axes, strict=True)]

    def derivatives(solve):
        def total(root, right):
            return jnp.sin(jax.vmap(lambda a, b: solve(a @ a.T, b), axes)(root, right)).sum()

        return jax.jit(lambda *a: (jax.value_and_grad(total, (0, 1))(*a), jax.hessian(total)(*a)))

    ours = derivatives(lambda a, b: linalg.solve_cholesky(linalg.cholesky(a), b))(*args)
    theirs = derivatives(jnp.linalg.solve)(*args)
    jax.tree.map(partial(assert_allclose, rtol=1e-7, atol=1e-9), ours, theirs)


SIDE_BY_SIDE = """
import os
if hasattr(os, "sched_setaffinity"):  # It takes as many calls at once as there are cores.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
from concurrent.futures import ThreadPoolExecutor
import jax, mljax
from mljax import br, kernel_ridge, llsf
from tests.samples import masks, noisy

x, y = noisy(n=400, d=100, labels=10)
splits = masks(400, 5)

def ridge_error(ridge, train):
    params = kernel_ridge.fit(x, y, where=train, ridge=ridge, width=1.0, power=2.0)
    return (kernel_ridge.scores(params, x) * ~train[:, None]).var()

ridge_slope = jax.jit(jax.grad(lambda r: jax.vmap(ridge_error, (None, 0))(r, splits).mean()))
svm_slope = jax.jit(jax.grad(lambda c: br.scores(br.fit(x, y, c=c, max_steps=30), x).var()))
grid = {"gamma": [0.03, 0.1, 0.3, 1.0]}
for job in (
    lambda _: float(ridge_slope(0.1)),
    lambda _: float(svm_slope(1.0)),
    lambda _: mljax.sweep(llsf, x, y, splits, grid=grid, metrics="micro_f1").converged.all(),
):
    first = job(None)
    with ThreadPoolExecutor(2) as pool:
        print(all(result == first for result in pool.map(job, range(8))))
"""


@pytest.mark.slow
def test_gradients_and_sweeps_finish_in_two_threads(request):
    environment = os.environ | {"JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}
    finished = subprocess.run(
        [sys.executable, "-c", SIDE_BY_SIDE],
        cwd=request.config.rootpath,
        env=environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert finished.stdout.split() == ["True"] * 3, finished.stderr
