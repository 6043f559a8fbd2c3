"""BLAS gets threads only for large matrices."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mljax.runtime import blas, budget, cache


def threads():
    return {library.num_threads for library in blas.libraries().lib_controllers}


@pytest.fixture(autouse=True)
def four_threads():
    if not threads():
        pytest.skip("this BLAS has no threads to set")
    with blas.allowed(4):
        yield


@pytest.mark.parametrize(("rows", "expected"), [(10, 1), (2000, 1), (3000, 2), (10_000, 23)])
def test_the_largest_factorisation_decides(rows, expected):
    def factored(small, large):
        return jnp.linalg.eigh(small), jax.lax.map(jnp.linalg.cholesky, large)

    shapes = (jax.ShapeDtypeStruct(shape, "float32") for shape in [(5, 5), (9, rows, rows)])
    jaxpr = jax.make_jaxpr(factored)(*shapes).jaxpr
    assert blas.useful_threads(cache.equations(jaxpr)) == expected


def test_a_small_fit_runs_on_one_thread_and_gives_the_others_back():
    seen = []

    @jax.jit
    def fit(matrix):
        factor = jnp.linalg.cholesky(matrix)
        jax.debug.callback(lambda _: seen.append(threads()), factor)
        return factor

    budget.call(fit, np.eye(3))
    assert seen == [{1}] and threads() == {4}


def test_limits_that_overlap_end_as_they_began_and_never_add_threads():
    first, second = blas.at_most(2), blas.at_most(9)
    first.__enter__(), second.__enter__()
    assert threads() == {2}
    first.__exit__(None, None, None)
    assert threads() == {4}
    second.__exit__(None, None, None)
    assert threads() == {4}
