"""Compiled code is reused while it is recent, and released after that."""

import gc

import jax
import jax.extend
import numpy as np
import pytest

import mljax
from mljax import llsf, metrics, mlknn
from mljax.runtime import cache
from tests.models.support import compilations
from tests.samples import masks, noisy

pytestmark = pytest.mark.usefixtures("quick_compile", "quick_collection")


def executables():
    gc.collect()
    return len(jax.extend.backend.get_backend().live_executables())


def fit_and_measure(rows):
    x, y = noisy(n=rows)
    return metrics.micro_f1(y, llsf.predict(llsf.fit(x, y), x))


def sweep(rows):
    return mljax.sweep(mlknn, *noisy(n=rows), masks(rows), grid={"k": [3, 5]}, metrics="micro_f1")


@pytest.mark.slow
@pytest.mark.parametrize("job", [fit_and_measure, sweep])
def test_changing_shapes_keep_a_bounded_number_of_executables(job, monkeypatch):
    monkeypatch.setattr(cache, "CAPACITY", 1500)
    counts = []
    for rows in range(41, 241, 25):
        job(rows)
        counts.append(executables())
    # Kept for ever, each shape would add at least four.
    assert counts[-1] <= counts[3] + 2
    with compilations() as seen:
        job(rows)
    assert not seen


def test_clear_caches_releases_fits_and_sweeps():
    jax.clear_caches()
    before = executables()
    fit_and_measure(43)
    sweep(43)
    assert executables() > before + 5
    jax.clear_caches()
    assert executables() <= before


def test_the_least_recently_used_copy_is_dropped_and_static_values_count_as_shapes(monkeypatch):
    traced = []

    def power(x, exponent):
        traced.append((len(x), exponent))
        return x**exponent

    monkeypatch.setattr(cache, "CAPACITY", 2.5 * cache._OVERHEAD)
    kept = cache.jit(power, static_argnames="exponent")
    for size, exponent in [(1, 2), (2, 2), (1, 2), (1, 3), (1, 2), (2, 2)]:
        assert kept(np.full(size, 2.0), exponent)[0] == 2**exponent
    assert traced == [(1, 2), (2, 2), (1, 3), (2, 2)]
