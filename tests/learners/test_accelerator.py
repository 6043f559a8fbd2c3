"""An accelerator's branches, run on the CPU."""

from contextlib import contextmanager

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import mljax
from mljax import checks, learners
from mljax.ops import copies, linalg, scaling, segments
from mljax.ops.sparse import from_scipy
from mljax.runtime import compiler_options, device
from mljax.runtime.cache import equations
from mljax.solvers.clustering import spectral
from mljax.solvers.svm import smo
from tests.learners.standard import KEY, MASKS, METHODS, SETTINGS, X, Y

pytestmark = pytest.mark.usefixtures("quick_compile")

# Batched LAPACK calls could hang here, so they alone stay loops.
RUNNABLE = device.ACCELERATOR._replace(largest_batched_factor=0, batched_lapack_hangs=True)


@contextmanager
def arranged_for(strategy):
    """The limit is part of every trace's key, so an odd budget keeps the CPU's traces apart."""
    odd = 5 * 10**9 + hash(strategy) % 10**6
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(device, "strategy", lambda: strategy)
        with mljax.memory_budget(odd):
            yield


@pytest.fixture(params=["dense", pytest.param("sparse", marks=pytest.mark.slow)])
def x(request, monkeypatch):
    if request.param == "dense":
        return X
    monkeypatch.setattr(checks.arrays, "_dense_entries", lambda: 0)
    monkeypatch.setattr(checks.arrays, "_is_better_sparse", lambda *_: True)
    return sparse.csr_array(X)


def unordered_scatters(function, *args):
    """Those whose result depends on which of two threads reaches a place first."""

    def is_unordered(equation):
        name, dtype = equation.primitive.name, equation.outvars[0].aval.dtype
        exact = name in ("scatter-max", "scatter-min") or (name != "scatter" and dtype.kind in "iu")
        return not (exact or equation.params["unique_indices"])

    found = equations(jax.make_jaxpr(function)(*args).jaxpr)
    return [
        str(e.source_info.traceback)
        for e in found
        if "scatter" in e.primitive.name and is_unordered(e)
    ]


@pytest.mark.matrix
@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("name", METHODS)
def test_a_sweep_equals_the_cpus_single_fits(name, x):
    learner, (varied, values, _) = learners.get(name), SETTINGS[name]
    exact = {"tol": 1e-12} if "tol" in learner.LEARNER.traced else {}
    grid = {varied: values} | {option: [value] for option, value in exact.items()}
    dense = X
    if name == "auto" and sparse.issparse(x):  # It ranks what is too full ever to stay sparse.
        dense = np.pad(X, ((0, 0), (0, 200)))
        x = sparse.csr_array(dense)
    with arranged_for(RUNNABLE):
        found = mljax.sweep(name, x, Y, MASKS, grid=grid, key=KEY, keep_scores=True).scores
    for split, where in enumerate(MASKS):
        key = jax.random.fold_in(KEY, split)
        for setting, value in enumerate(values):
            params = learner.fit(dense, Y, where=where, key=key, **{varied: value}, **exact)
            expected = learner.scores(params, dense)
            assert np.ptp(expected) > 0.1
            assert_allclose(found[split, setting], expected, atol=1e-4, rtol=0)


@pytest.mark.matrix
@pytest.mark.parametrize(
    ("name", "options"),
    [*((name, {}) for name in learners.NAMES), ("kernel_ridge", {"landmarks": 20})],
)
def test_no_learner_depends_on_the_order_of_threads(name, options, x):
    learner, x = learners.get(name), checks.features(x)

    def trial(x, where):
        scaled = scaling.apply(scaling.fit(x, where, "maxabs"), x)
        params = learner.fit(scaled, Y, where=where, key=KEY, **options)
        return learner.predict(params, x)

    with arranged_for(device.ACCELERATOR):
        assert unordered_scatters(jax.vmap(trial, (None, 0)), x, MASKS) == []


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("labels", ["dense", "gaps", "sparse"])
def test_weighted_mlknn_adds_in_a_fixed_order_and_as_a_cpu_does(labels):
    rng = np.random.default_rng(0)
    y = from_scipy(sparse.csr_array(Y, dtype=float)) if labels == "sparse" else Y
    known = rng.random(Y.shape) < 0.8 if labels == "gaps" else None
    weight = rng.uniform(0, 3, len(X))

    def posterior(x, y):
        return mljax.mlknn.fit(x, y, where=MASKS[0], sample_weight=weight, known=known).posterior

    expected = posterior(X, y)
    assert unordered_scatters(posterior, X, y)
    with arranged_for(RUNNABLE):
        assert unordered_scatters(posterior, X, y) == []
        assert_allclose(posterior(X, y), expected, rtol=1e-12)


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("backend", ["tpu", "gpu"])
def test_a_tpu_is_not_asked_for_the_bits_of_a_float64(backend, monkeypatch):
    def work(x):
        return copies.fingerprints(x), smo.nearly_highest(x[:, 1])

    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    x = np.array([[1, 2], [1 + 1e-12, 2], [0, 5], [1, 2], [-0.0, 5], [0, 0]])
    found = equations(jax.make_jaxpr(work)(x).jaxpr)
    cast = {e.invars[0].aval.dtype.name for e in found if "bitcast" in e.primitive.name}
    assert ("float64" in cast) == (backend == "gpu")
    keys, highest = work(x)
    assert_array_equal(keys[:, None] == keys, (x[:, None] == x).all(2))
    assert x[highest, 1] == 5


@pytest.mark.filterwarnings("error")  # A mesh of one device gathers nothing.
def test_the_strategy_is_that_of_the_device_that_has_the_arrays(monkeypatch):
    @mljax.declare.learner("witness", decide=mljax.declare.above(0))
    def fit(x, y, *, where=None):
        return jax.numpy.full(y.shape[1], float(device.strategy() is device.CPU))

    @fit.scores
    def scores(params, x):
        return params + 0 * x[:, :1] + (device.strategy() is device.CPU)

    def on_cpu(x):
        swept = mljax.sweep(fit, x, Y, MASKS, keep_scores=True)
        return {*np.ravel(scores(fit(x, Y), x)), *np.ravel(swept.scores)}

    cpu = jax.devices()[0]
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(compiler_options, "repeatable", dict)
    assert on_cpu(X) == {0} and on_cpu(jax.device_put(X, cpu)) == {2}
    for context in (jax.default_device(cpu), jax.default_device("cpu")):
        with context:
            assert on_cpu(X) == {2}
    on_mesh = jax.device_put(X, jax.NamedSharding(jax.make_mesh((1,), ("rows",)), jax.P("rows")))
    assert on_cpu(on_mesh) == {2} and jax.jit(fit)(on_mesh, Y).all()


def test_the_cpus_scattered_sums_would_be_noticed():
    rows = from_scipy(sparse.csr_array(X, dtype=np.float32))
    assert len(unordered_scatters(lambda rows: rows.row_sums(rows.values), rows)) == 1


@pytest.mark.parametrize("longest", [1, 16, 17, 300, 5000])
def test_segment_sums_against_numpy(longest):
    rng = np.random.default_rng(longest)
    lengths = np.r_[0, longest, rng.integers(0, longest + 1, 6), 0, 1, 0]
    starts = np.r_[0, np.cumsum(lengths)].astype(np.int32)
    values = rng.integers(-9, 10, (starts[-1] + 7, 2)).astype(np.float32)
    values[starts[-1] :] = np.nan
    found = jax.jit(lambda v, s: segments.sums(v.__getitem__, s, len(v), longest))(values, starts)
    assert np.array_equal(found, [part.sum(0) for part in np.split(values, starts[1:])[:-1]])


@pytest.mark.parametrize("labels_per_block", [7, 3])
def test_the_spectral_product_is_two_products_a_block_of_labels(labels_per_block):
    rng, (labels, n, capacity) = np.random.default_rng(0), (7, 50, 3)
    where = rng.random(n) < 0.8
    groups = np.where(where, rng.integers(2 * capacity, size=(labels, n)), -1)
    side, weights = np.where(where, groups[2] % 2, -1), rng.normal(size=labels)
    connection, vectors = np.array([1, 0.25, -0.5]), rng.normal(size=(n, 4))
    one, other = groups[:, :, None], groups[:, None]
    s = connection[np.select([one == other, one % 2 == other % 2], [0, 1], 2)]
    w = np.tensordot(weights, s, 1) * (where[:, None] & (side[:, None] == side))

    def times(groups, side, weights, connection, vectors):
        return spectral.product(
            spectral.Graph(groups, side, weights, connection, capacity), vectors
        )

    arguments = groups, side, weights, connection, vectors
    with arranged_for(RUNNABLE._replace(block_elements=labels_per_block * 2 * capacity * n)):
        assert_allclose(jax.jit(times)(*arguments), w @ vectors, atol=1e-4)
        found = list(equations(jax.make_jaxpr(times)(*arguments).jaxpr))
    assert [e.params["length"] for e in found if e.primitive.name == "scan"] == [
        -(-labels // labels_per_block)
    ]
    assert sum(e.primitive.name == "dot_general" for e in found) == 2


@pytest.mark.parametrize(("size", "rank"), [(8, 3), (2000, 2)])
def test_only_small_matrices_are_factored_as_a_batch(size, rank):
    def solve(matrix):
        return linalg.solve_cholesky(linalg.cholesky(matrix), matrix)

    with arranged_for(device.ACCELERATOR):
        traced = jax.make_jaxpr(jax.vmap(solve))(jax.ShapeDtypeStruct((5, size, size), np.float32))
    calls = [
        e for e in equations(traced.jaxpr) if e.primitive.name in ("cholesky", "triangular_solve")
    ]
    assert calls and {e.invars[0].aval.ndim for e in calls} == {rank}


def test_a_sparse_matrix_is_dense_on_an_accelerator_if_the_budget_has_room():
    x = sparse.random_array((3000, 1000), density=0.02, rng=0, dtype=np.float32)
    assert sparse.issparse(checks.matrix(x))
    with arranged_for(device.ACCELERATOR):
        assert np.array_equal(checks.matrix(x), x.toarray())
        assert sparse.issparse(checks.matrix(x, for_any_device=True))
        with mljax.memory_budget("100MB"):
            assert sparse.issparse(checks.matrix(x))
