"""Which settings share a `vmap`, a factorisation and a compilation."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

import mljax
from mljax import kernel_ridge, sweep
from mljax.declare import Positive, above, learner
from mljax.evaluation.engine import batching, bundles
from mljax.runtime import budget
from mljax.runtime.cache import equations
from mljax.solvers.kernel import ridge
from tests.learners.test_accelerator import RUNNABLE, arranged_for
from tests.models.support import compilations
from tests.samples import masks, noisy

pytestmark = pytest.mark.usefixtures("quick_compile")

X, Y = noisy()
SPLITS = masks(len(X))
RIDGES = [0.01, 0.03, 0.1, 0.3, 1.0, 3.0]


def settings_in(found):
    """Each setting's values, as the trials get them."""
    return {
        number: {name: value.item() for name, value in found.fixed.items()}
        | {name: values[row] for name, values in found.between.items()}
        | {name: values[row, column] for name, values in found.within.items()}
        for (row, column), number in np.ndenumerate(found.numbers)
        if number >= 0
    }


@pytest.mark.parametrize("is_listed", [False, True])
@pytest.mark.parametrize("sequential", [(), ("a",), ("a", "b")])
def test_every_setting_is_in_one_bundle(is_listed, sequential):
    rng = np.random.default_rng(0)
    for count in (1, 2, 7, 12, 30, 64, 70):
        traced = {"a": rng.permutation(count) % 2, "b": rng.random(count), "c": np.ones(count)}
        found = bundles.bundled(traced, count, sequential, is_listed)
        expected = {i: {name: v[i] for name, v in traced.items()} for i in range(count)}
        for each in (found, found.smaller(), found.smaller().smaller()):
            assert settings_in(each) == expected and (each.numbers >= 0).sum() == count


def test_a_bundle_holds_the_ridges_of_one_width():
    traced = {"width": np.tile([1.0, 2, 3], 10), "ridge": np.repeat(np.arange(10.0), 3)}
    found = bundles.bundled(traced, 30, ["width"], False)
    assert found.numbers.tolist() == [list(range(first, 30, 3)) for first in range(3)]


@pytest.mark.parametrize(
    ("name", "draw"),
    [
        ("llsf", lambda rng: {"alpha": rng.random(), "beta": rng.choice([0.1, 0.2]), "gamma": 1.0}),
        ("mlls", lambda rng: {n: rng.choice([0.1, 1], p=[0.93, 0.07]) for n in ("alpha", "beta")}),
        ("br", lambda rng: {"c": rng.random()}),
        ("mlknn", lambda rng: {"k": rng.integers(1, 30), "max_k": 30}),
    ],
)
def test_lists_of_any_length_up_to_64_compile_at_most_three_times(name, draw):
    rng, x, compiled = np.random.default_rng(0), X[:, :5] + 1, 0
    for count in (1, 2, 2, 3, 4, 5, 8, 9, 16, 17, 33, 63, 64, 1):
        grid = [draw(rng) for _ in range(count)]
        with compilations() as seen:
            result = sweep(name, x, Y, SPLITS, grid=grid, metrics="micro_f1", keep_scores=True)
        compiled += bool(seen)
        if count in (3, 17):
            module = getattr(mljax, name)
            expected = module.scores(module.fit(x, Y, where=SPLITS[1], **grid[-1]), x)
            assert_allclose(result.scores[1, -1], expected, atol=1e-4)
    assert compiled <= 3


def test_a_lists_length_changes_no_chunk_on_several_devices():
    def shape(splits, count):
        found = bundles.bundled({"a": np.arange(count)}, count, (), True)
        return batching._first_shape(splits, found, 4, tallest=splits)[:2]

    for splits in (1, 3, 10):
        assert len({shape(splits, count) for count in range(1, 65)}) == 1


def test_what_does_not_vary_in_a_whole_fit_runs_once_for_each_split():
    runs = []

    @learner("halves", decide=above(0), compiled="whole", sequential="c")
    def fit(x, y, *, where=None, c: Positive = 1.0):
        jax.debug.callback(lambda _: runs.append("rows"), x)
        jax.debug.callback(lambda c: runs.append(float(c)), c)
        mean = x.mean(0, where=where[:, None])[:4] * np.arange(4)
        return {"mean": mean, "again": mean, "c": c, "scaled": c * mean, "one": 1.0}

    @fit.scores
    def scores(params, x):
        return x[:, :4] + sum(params.values())

    result = sweep(fit, X, Y, SPLITS[0], grid={"c": [1, 2, 3]}, keep_scores=True)
    jax.effects_barrier()
    assert runs == ["rows", 1, 2, 3]
    mean = X[SPLITS[0]].mean(0)[:4] * np.arange(4)
    assert_allclose(result.scores[0, 2], X[:, :4] + 5 * mean + 4, atol=1e-5)


def test_a_bundle_that_is_over_the_budget_is_cut_up():
    @learner("large", decide=above(0))
    def fit(x, y, *, where=None, c: Positive = 1.0):
        return jax.numpy.sort(c * jax.numpy.arange(2.0**20))[-4:]

    @fit.scores
    def scores(params, x):
        return x[:, :4] * 0 + params

    grid, limit = [{"c": c} for c in range(1, 12)], budget.RUNTIME + 45 * 10**6
    assert sweep(fit, X, Y, SPLITS[0], grid=grid, metrics="micro_f1").memory > limit
    with mljax.memory_budget(limit):
        result = sweep(fit, X, Y, SPLITS[0], grid=grid, metrics="micro_f1", keep_scores=True)
    assert result.memory <= limit
    assert_allclose(result.scores[0, :, 0, -1], np.arange(1, 12) * (2**20 - 1))


@pytest.mark.parametrize("weighted", [False, True])
def test_many_ridges_are_as_accurate_from_one_factorisation(weighted):
    x, y = noisy(n=400)
    where, roots = np.arange(400) % 7 > 0, np.sqrt(1 + np.arange(400) % 3 * weighted)
    kernel, targets = np.exp(-cdist(x, x, "sqeuclidean") / 20), (y - 0.4) * where[:, None]
    given = [np.float32(a) for a in (kernel, targets)] + [where]
    each = jax.vmap(ridge.solve_sharing, (None, None, None, 0, None))
    arguments = *given, np.float32(RIDGES), np.float32(roots) if weighted else None
    names = {e.primitive.name for e in equations(jax.make_jaxpr(each)(*arguments).jaxpr)}
    assert "tridiagonal" in names

    for value, *found in zip(RIDGES, *jax.jit(each)(*arguments), strict=True):
        system = (roots[:, None] * kernel * roots)[where][:, where] + value * np.eye(where.sum())
        inverse = np.linalg.inv(system)
        dual = inverse @ targets[where]
        exact = roots[where, None] * dual, dual / np.diag(inverse)[:, None]
        alone = ridge.solve(*given, np.float32(value), arguments[-1])
        for ours, cholesky, right in zip(found, alone, exact, strict=True):
            errors = [np.linalg.norm(part[where] - right) for part in (ours, cholesky)]
            assert errors[0] <= 4 * errors[1] and not ours[~where].any()


def test_a_tiny_ridge_does_not_depend_on_the_others():
    x, y = noisy(n=200)
    kernel = np.exp(-cdist(x > 0, x > 0, "sqeuclidean") / 3).astype(np.float32)
    given, ridges = (kernel, np.float32(y - 0.4), np.ones(200, bool)), np.float32([1e-5, *RIDGES])
    found = jax.vmap(ridge.solve_sharing, (None, None, None, 0, None))(*given, ridges, None)
    expected = jax.jit(ridge.solve)(*given, ridges[0])
    assert np.isfinite(expected[1]).all()
    assert_allclose(found[1][0], expected[1], atol=1e-5)


@pytest.mark.parametrize("strategy", ["cpu", pytest.param("accelerator", marks=pytest.mark.slow)])
@pytest.mark.parametrize("kernels", [{"width": [0.5, 2.0], "power": [1.0]}, {}])
def test_a_grid_of_kernels_and_ridges_equals_single_fits(strategy, kernels):
    grid = {"ridge": RIDGES} | kernels
    with arranged_for(RUNNABLE) if strategy == "accelerator" else np.errstate():
        result = sweep(kernel_ridge, X, Y, SPLITS, grid=grid, keep_scores=True, metrics="micro_f1")
    for setting, found in zip(result.settings, result.scores[1], strict=True):
        params = kernel_ridge.fit(X, Y, where=SPLITS[1], **setting)
        assert_allclose(found, kernel_ridge.scores(params, X), atol=1e-4)
