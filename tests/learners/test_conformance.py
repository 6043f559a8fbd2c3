"""What every learner promises."""

import re
from functools import partial

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mljax import learners
from tests.learners.standard import (
    FEATURES,
    KEY,
    LABELS,
    MASKS,
    METHODS,
    QUERIES,
    ROWS,
    SETTINGS,
    WHERE,
    X,
    Y,
    fitted,
)
from tests.models.support import compilations
from tests.samples import noisy

pytestmark = pytest.mark.usefixtures("quick_compile")

RANDOMISED = [
    "lift",
    "liftace",
    "liftpnl",
    "mlp",
    "ecc",
    "rakel",
    "bpmll",
    "forest",
    "learned_mlknn",
    "auto",
]
# Their scores are counts of neighbours, votes or rows.
STEPWISE = ["mlknn", "iblr", "ecc", "rakel", "mldt", "forest", "learned_mlknn", "auto"]


@pytest.fixture(params=learners.NAMES)
def name(request):
    return request.param


@pytest.fixture
def learner(name):
    return learners.get(name)


def fitted_scores(learner, x, y, where, key, **setting):
    return learner.scores(learner.fit(x, y, where=where, key=key, **setting), QUERIES)


def assert_same(actual, expected):
    assert np.isfinite(expected).all() and np.ptp(expected) > 0.1
    assert_allclose(actual, expected, atol=1e-4, rtol=0)


@pytest.mark.matrix
@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("name", METHODS)
class TestTransformations:
    """In float64, where equal means within 1e-4 even after k-means and an iterative solver."""

    @pytest.fixture
    def expected(self, name, learner, x64):
        return learner.scores(fitted(name, x64=True), QUERIES)

    def test_jit_equals_eager(self, learner, expected):
        params = jax.jit(learner.fit)(X, Y, where=WHERE, key=KEY)
        assert_same(jax.jit(learner.scores)(params, QUERIES), expected)
        assert all(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(params))
        params = jax.jit(learner.fit)(X, Y + 1, where=WHERE, key=KEY)
        assert np.isnan(learner.scores(params, QUERIES)).all()  # It cannot raise, so it gives NaN.

    @pytest.mark.slow
    def test_jit_on_device_arrays_equals_eager_on_numpy_arrays(self, learner, expected):
        put = partial(jax.device_put, device=jax.devices()[0])
        x, y, where, key = put((X, Y, WHERE, KEY))
        for fit in (learner.fit, jax.jit(learner.fit)):
            params = fit(x, y, where=where, key=key)
            assert all(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(params))
            assert_same(jax.jit(learner.scores)(params, put(QUERIES)), expected)

    def test_vmap_equals_a_loop_and_a_new_split_or_setting_does_not_retrace(self, name, learner):
        varied, values, capacity = SETTINGS[name]
        keys = jax.random.split(KEY)

        def trial(where, key, value):
            return fitted_scores(learner, X, Y, where, key, **{varied: value}, **capacity)

        chex.clear_trace_counter()
        batched = jax.jit(jax.vmap(chex.assert_max_traces(trial, n=1)))
        loop = np.stack([trial(*member) for member in zip(MASKS, keys, values, strict=True)])
        assert_same(batched(MASKS, keys, np.array(values)), loop)
        assert_same(batched(MASKS[::-1], keys[::-1], np.array(values[::-1])), loop[::-1])
        assert np.abs(loop[0] - loop[1]).max() > 1e-3

        # Called eagerly, the learner's own compiled stages are reused too.
        with compilations() as seen:
            trial(np.roll(WHERE, 1), KEY, values[1])
        assert seen == []

    def test_where_equals_slicing(self, learner, expected):
        assert_same(expected, fitted_scores(learner, X[WHERE], Y[WHERE], None, KEY))


@pytest.mark.parametrize("x64", [False, pytest.param(True, marks=pytest.mark.matrix)])
def test_masked_rows_change_nothing_and_the_same_key_gives_the_same_model(name, learner, x64):
    x, y = X.copy(), np.where(WHERE[:, None], Y, 1 - Y)
    x[~WHERE] = np.resize([np.nan, 1e30, -np.inf, 7], x[~WHERE].shape)
    with jax.enable_x64(x64):
        chex.assert_trees_all_equal(learner.fit(x, y, where=WHERE, key=KEY), fitted(name, x64=x64))


@pytest.mark.parametrize("backend", [pytest.param("cpu", marks=pytest.mark.slow), "gpu"])
def test_lowers_for_tpu_and_cuda_without_float64_or_callbacks(learner, backend, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    rows = ROWS - (backend == "gpu")  # A new shape, or the other backend's trace is reused.

    def run(x, y, where, key):
        return learner.scores(learner.fit(x, y, where=where, key=key), x)

    arguments = (X[:rows].astype(np.float32), Y[:rows].astype(np.int32), WHERE[:rows], KEY)
    exported = jax.export.export(jax.jit(run), platforms=["tpu", "cuda"])(*arguments)
    assert exported.out_avals[0].dtype == jnp.float32
    assert not re.search(r"[x<]f64>|custom_call @\w*callback", exported.mlir_module())


ROW = np.arange(ROWS)
# Never, always, once and half the time.
AWKWARD_LABELS = np.column_stack([ROW < 0, ROW >= 0, ROW == 3, ROW % 2 == 0])


def awkward_features():
    rng, halves = np.random.default_rng(0), ROW[:, None] % 2
    return {
        "ordinary": rng.normal(size=X.shape) + 3 * halves * (np.arange(FEATURES) < 3),
        "identical rows on each side": np.resize([0.1, 0.2, 0.7], FEATURES) + halves,
        "all rows identical": np.ones(X.shape),
        "all zero": np.zeros(X.shape),
        "near 10000": 10000.0 + rng.integers(0, 2, X.shape) + 3 * halves,
        "uint8": (rng.integers(0, 50, X.shape) + 200 * halves).astype(np.uint8),
    }


def test_awkward_input_gives_finite_scores(learner):
    y = AWKWARD_LABELS
    for case, x in awkward_features().items():
        for labels in (y, y * [1, 0, 1, 1]):  # The second has rows without labels.
            params = learner.fit(x, labels, key=KEY)
            scores, predicted = learner.scores(params, x), learner.predict(params, x)
            assert np.isfinite(scores).all(), case
            assert (scores.dtype, predicted.dtype, predicted.shape) == ("float32", bool, Y.shape)
            assert predicted[scores > learner.threshold(params)].all(), case
            assert not predicted[:, 0].any(), case


@pytest.fixture
def models(name, learner):
    return fitted(name), learner.fit(awkward_features()["ordinary"], AWKWARD_LABELS, key=KEY)


def test_no_queries_get_no_scores(learner, models):
    for params in models:
        for function in (learner.scores, learner.predict):
            assert function(params, X[:0]).shape == (0, LABELS)


def test_params_print_their_shapes(models):
    for text in map(repr, models):
        assert text.startswith("Params(") and "float32[" in text and len(text.splitlines()) <= 5


def test_label_spellings_agree(learner):
    x, y = awkward_features()["ordinary"], AWKWARD_LABELS
    expected = learner.fit(x, y, key=KEY)
    for spelled in (y.astype(int), 2.0 * y - 1, y.astype(np.uint8).tolist()):
        chex.assert_trees_all_equal(learner.fit(x, spelled, key=KEY), expected)


@pytest.mark.slow
@pytest.mark.parametrize("name", METHODS)
def test_one_label_and_more_features_than_rows(learner):
    y = np.arange(24)[:, None] % 2
    x = np.random.default_rng(0).normal(size=(24, 50)) + 3 * y - 1.5
    params = learner.fit(x, y, key=KEY)
    assert np.isfinite(learner.scores(params, x)).all()
    assert_array_equal(learner.predict(params, x), y)


def with_cell(value):
    x = X.copy()
    x[5, 2] = value
    return x


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": with_cell(np.nan)}, r"x\[5, 2\] is nan"),
        ({"x": with_cell(np.inf)}, r"x\[5, 2\] is inf"),
        ({"x": X * 1e25}, "too large"),
        ({"x": X[:-1]}, "same rows"),
        ({"x": X[:, 0]}, "rows × features"),
        ({"x": X.astype(str)}, "real numbers"),
        ({"y": Y[:, 0]}, r"y\[:, None\]"),
        ({"y": 2 * Y}, "values 0, 2"),
        ({"y": Y - np.eye(*Y.shape, dtype=int)}, "values -1, 0, 1"),
        ({"where": np.zeros(len(X), bool)}, "no training rows"),
        ({"where": MASKS}, "one per row"),
        ({"where": np.arange(len(X))}, "not indices"),
    ],
)
def test_bad_input_is_named(learner, change, message):
    with pytest.raises(ValueError, match=message):
        learner.fit(**{"x": X, "y": Y, "key": KEY, **change})


def test_bad_queries_are_named(name, learner):
    params = fitted(name)
    with pytest.raises(ValueError, match="this learner's fit"):
        learner.scores(tuple(params), X)
    with pytest.raises(ValueError, match=r"batch of models, \(2,\)"):
        learner.scores(jax.tree.map(lambda leaf: np.stack([leaf, leaf]), params), X)
    with pytest.raises(ValueError, match="3 features, but the model was fitted on 8"):
        learner.scores(params, X[:, :3])
    with pytest.raises(ValueError, match="NaN or infinite"):
        learner.predict(params, np.full((2, FEATURES), np.nan))


@pytest.mark.parametrize("name", RANDOMISED)
def test_a_randomised_learner_needs_and_uses_its_key(name, learner):
    x, y = awkward_features()["ordinary"], AWKWARD_LABELS
    with pytest.raises(ValueError, match=r"needs key=jax\.random\.key"):
        learner.fit(x, y)
    if name in ("ecc", "rakel"):  # Members would agree on those, or be all that there are.
        x, y = noisy(n=40, labels=6)
    scores = [learner.scores(learner.fit(x, y, key=jax.random.key(seed)), x) for seed in range(4)]
    assert np.ptp(scores, axis=0).max() > 1e-3


@pytest.mark.matrix
@pytest.mark.parametrize("name", [name for name in METHODS if name not in STEPWISE])
def test_scores_are_differentiable_in_the_query_even_on_a_centre(learner):
    x, y = awkward_features()["ordinary"], AWKWARD_LABELS
    params = learner.fit(x, y, key=KEY)

    def total(query, params=params):
        return learner.scores(params, query[None])[0, 2:].sum()

    # Row 3 is the only positive of its label, and so is a centre.
    assert np.isfinite(jax.grad(total)(jnp.asarray(x[3]))).all()
    query, step = np.resize([0.3, 1.1, 2.0], FEATURES), 1e-2 * np.eye(FEATURES)
    # In float32, BP-MLL's threshold magnifies rounding until it swamps the differences.
    with jax.enable_x64():
        wide = jax.tree.map(lambda a: np.float64(a) if a.dtype == np.float32 else a, params)
        differences = [float(total(query + h, wide) - total(query - h, wide)) / 2e-2 for h in step]
    assert np.abs(differences).max() > 0.01
    assert_allclose(jax.grad(total)(query), differences, atol=0.01, rtol=0.02)
