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
from tests.models.support import compilations
from tests.samples import blobs, masks, noisy

pytestmark = pytest.mark.usefixtures("quick_compile")

X, Y = blobs()
QUERIES = X[:24] + 0.1
MASKS = masks(len(X))
KEY = jax.random.key(0)

# Two values of a traced hyperparameter, and the static sizes that hold both.
SETTINGS = {
    "mlknn": ("k", (3, 7), {"max_k": 10}),
    "br": ("c", (0.1, 2.0), {}),
    "llsf": ("alpha", (0.01, 0.2), {}),
    "lift": ("ratio", (0.05, 0.1), {"max_clusters": 4}),
    "liftace": ("ratio", (0.05, 0.1), {"max_clusters": 4}),
    "liftpnl": ("k", (3, 11), {"max_clusters": 4, "max_k": 11}),
    "kernel_ridge": ("ridge", (0.1, 1.0), {}),
    "mlp": ("learning_rate", (0.003, 0.01), {}),
    "cc": ("c", (0.1, 2.0), {}),
    "ecc": ("fraction", (0.3, 0.9), {}),
    "lp": ("c", (0.1, 2.0), {"max_sets": 8}),
    "rakel": ("c", (1e-4, 2.0), {"size": 2}),
    "clr": ("c", (0.1, 2.0), {}),
    "cml": ("variance", (0.1, 2.0), {}),
    "mlls": ("alpha", (1e-3, 0.1), {}),
    "rank_svm": ("c", (0.1, 2.0), {}),
    "bpmll": ("decay", (0.1, 2.0), {}),
    "mldt": ("min_leaf", (2, 20), {}),
    "learned_mlknn": ("k", (3, 7), {"max_k": 10, "steps": 10, "batch_size": 32}),
    "forest": ("min_leaf", (1, 20), {}),
    "auto": ("penalty", (0.1, 10.0), {"trees": 10}),
}
# The baseline has no hyperparameter and one score for all rows, so test_prior.py stands in.
METHODS = [name for name in learners.NAMES if name != learners.BASELINE]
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
STEPWISE = ["mlknn", "ecc", "rakel", "mldt", "forest", "learned_mlknn", "auto"]


def each_learner(case):
    """A subclass of `case` per method: unittest classes cannot be parametrized."""
    for name in METHODS:
        title = f"Test_{name}"
        globals()[title] = type(title, (case,), {"name": name, "__test__": True})
    return case


@each_learner
@pytest.mark.usefixtures("x64")
class Transformations(chex.TestCase):
    """In float64, where equal means within 1e-4 even after k-means and an iterative solver."""

    __test__ = False

    def fitted_scores(self, x, y, where, key, **setting):
        learner = learners.get(self.name)
        return learner.scores(learner.fit(x, y, where=where, key=key, **setting), QUERIES)

    def assert_same(self, actual, expected):
        assert np.isfinite(expected).all() and np.ptp(expected) > 0.1
        assert_allclose(actual, expected, atol=1e-4, rtol=0)

    def test_jit_equals_eager(self):
        learner = learners.get(self.name)
        params = jax.jit(learner.fit)(X, Y, where=MASKS[0], key=KEY)
        expected = self.fitted_scores(X, Y, MASKS[0], KEY)
        self.assert_same(jax.jit(learner.scores)(params, QUERIES), expected)
        assert all(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(params))
        params = jax.jit(learner.fit)(X, Y + 1, where=MASKS[0], key=KEY)
        assert np.isnan(learner.scores(params, QUERIES)).all()  # It cannot raise, so it gives NaN.

    def test_jit_on_device_arrays_equals_eager_on_numpy_arrays(self):
        learner, put = learners.get(self.name), partial(jax.device_put, device=jax.devices()[0])
        expected = self.fitted_scores(X, Y, MASKS[0], KEY)
        x, y, where, key = put((X, Y, MASKS[0], KEY))
        for fit in (learner.fit, jax.jit(learner.fit)):
            params = fit(x, y, where=where, key=key)
            assert all(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(params))
            self.assert_same(jax.jit(learner.scores)(params, put(QUERIES)), expected)

    def test_vmap_equals_a_loop_and_a_new_split_or_setting_does_not_retrace(self):
        name, values, capacity = SETTINGS[self.name]
        keys = jax.random.split(KEY)

        def trial(where, key, value):
            return self.fitted_scores(X, Y, where, key, **{name: value}, **capacity)

        chex.clear_trace_counter()
        batched = jax.jit(jax.vmap(chex.assert_max_traces(trial, n=1)))
        loop = np.stack([trial(*member) for member in zip(MASKS, keys, values, strict=True)])
        self.assert_same(batched(MASKS, keys, np.array(values)), loop)
        self.assert_same(batched(MASKS[::-1], keys[::-1], np.array(values[::-1])), loop[::-1])
        assert np.abs(loop[0] - loop[1]).max() > 1e-3

        # Called eagerly, the learner's own compiled stages are reused too.
        with compilations() as seen:
            trial(np.roll(MASKS[0], 1), KEY, values[1])
        assert seen == []

    def test_where_equals_slicing(self):
        where = MASKS[0]
        sliced = self.fitted_scores(X[where], Y[where], None, KEY)
        self.assert_same(self.fitted_scores(X, Y, where, KEY), sliced)

    def test_masked_rows_change_nothing_and_the_same_key_gives_the_same_model(self):
        learner, where = learners.get(self.name), MASKS[0]
        x, y = X.copy(), np.where(where[:, None], Y, 1 - Y)
        x[~where] = np.resize([np.nan, 1e30, -np.inf, 7], x[~where].shape)
        chex.assert_trees_all_equal(
            learner.fit(x, y, where=where, key=KEY), learner.fit(X, Y, where=where, key=KEY)
        )


@pytest.fixture(params=learners.NAMES)
def learner(request):
    return learners.get(request.param)


@pytest.mark.parametrize("backend", ["cpu", "gpu"])
def test_lowers_for_tpu_and_cuda_without_float64_or_callbacks(learner, backend, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    rows = len(X) - (backend == "gpu")  # A new shape, or the other backend's trace is reused.

    def run(x, y, where, key):
        return learner.scores(learner.fit(x, y, where=where, key=key), x)

    arguments = (X[:rows].astype(np.float32), Y[:rows].astype(np.int32), MASKS[0, :rows], KEY)
    exported = jax.export.export(jax.jit(run), platforms=["tpu", "cuda"])(*arguments)
    assert exported.out_avals[0].dtype == jnp.float32
    assert not re.search(r"[x<]f64>|custom_call @\w*callback", exported.mlir_module())


def awkward_labels(n):
    """Never, always, once and half the time."""
    row = np.arange(n)
    return np.column_stack([row < 0, row >= 0, row == 3, row % 2 == 0])


def awkward_features():
    rng = np.random.default_rng(0)
    halves = np.arange(40)[:, None] % 2
    return {
        "ordinary": rng.normal(size=(40, 3)) + 3 * halves,
        "twenty identical rows a side": np.tile([0.1, 0.2, 0.7], (40, 1)) + halves,
        "all rows identical": np.ones((40, 3)),
        "all zero": np.zeros((40, 3)),
        "near 10000": 10000.0 + rng.integers(0, 2, (40, 3)) + 3 * halves,
        "uint8": (rng.integers(0, 50, (40, 3)) + 200 * halves).astype(np.uint8),
    }


def test_awkward_input_gives_finite_scores(learner):
    y = awkward_labels(40)
    for case, x in awkward_features().items():
        for labels in (y, y * [1, 0, 1, 1]):  # The second has rows without labels.
            params = learner.fit(x, labels, key=KEY)
            scores, predicted = learner.scores(params, x), learner.predict(params, x)
            assert np.isfinite(scores).all(), case
            assert (scores.dtype, predicted.dtype, predicted.shape) == ("float32", bool, (40, 4))
            assert predicted[scores > learner.threshold(params)].all(), case
            assert not predicted[:, 0].any(), case


def test_no_queries_get_no_scores(learner):
    x = awkward_features()["ordinary"]
    params = learner.fit(x, awkward_labels(40), key=KEY)
    assert learner.scores(params, x[:0]).shape == learner.predict(params, x[:0]).shape == (0, 4)


def test_params_print_their_shapes(learner):
    text = repr(learner.fit(awkward_features()["ordinary"], awkward_labels(40), key=KEY))
    assert text.startswith("Params(") and "float32[" in text and len(text.splitlines()) <= 5


def test_label_spellings_agree(learner):
    x, y = awkward_features()["ordinary"], awkward_labels(40)
    expected = learner.fit(x, y, key=KEY)
    for spelled in (y.astype(int), 2.0 * y - 1, y.astype(np.uint8).tolist()):
        chex.assert_trees_all_equal(learner.fit(x, spelled, key=KEY), expected)


@pytest.mark.parametrize("learner", METHODS, indirect=True)
def test_one_label_and_more_features_than_rows(learner):
    y = np.arange(24)[:, None] % 2
    x = np.random.default_rng(0).normal(size=(24, 50)) + 3 * y - 1.5
    params = learner.fit(x, y, key=KEY)
    assert np.isfinite(learner.scores(params, x)).all()
    assert_array_equal(learner.predict(params, x), y)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": np.where(X[5, 2] == X, np.nan, X)}, r"x\[5, 2\] is nan"),
        ({"x": np.where(X[5, 2] == X, np.inf, X)}, r"x\[5, 2\] is inf"),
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


def test_bad_queries_are_named(learner):
    params = learner.fit(awkward_features()["ordinary"], awkward_labels(40), key=KEY)
    with pytest.raises(ValueError, match="this learner's fit"):
        learner.scores(tuple(params), X[:, :3])
    with pytest.raises(ValueError, match=r"batch of models, \(2,\)"):
        learner.scores(jax.tree.map(lambda leaf: np.stack([leaf, leaf]), params), X[:, :3])
    with pytest.raises(ValueError, match="4 features, but the model was fitted on 3"):
        learner.scores(params, X)
    with pytest.raises(ValueError, match="NaN or infinite"):
        learner.predict(params, np.full((2, 3), np.nan))


@pytest.mark.parametrize("name", RANDOMISED)
def test_a_randomised_learner_needs_and_uses_its_key(name):
    learner = learners.get(name)
    x, y = awkward_features()["ordinary"], awkward_labels(40)
    with pytest.raises(ValueError, match=r"needs key=jax\.random\.key"):
        learner.fit(x, y)
    if name in ("ecc", "rakel"):  # Members would agree on those, or be all that there are.
        x, y = noisy(n=40, labels=6)
    scores = [learner.scores(learner.fit(x, y, key=jax.random.key(seed)), x) for seed in range(4)]
    assert np.ptp(scores, axis=0).max() > 1e-3


@pytest.mark.parametrize("name", [name for name in METHODS if name not in STEPWISE])
def test_scores_are_differentiable_in_the_query_even_on_a_centre(name):
    learner = learners.get(name)
    x, y = awkward_features()["ordinary"], awkward_labels(40)
    params = learner.fit(x, y, key=KEY)

    def total(query, params=params):
        return learner.scores(params, query[None])[0, 2:].sum()

    # Row 3 is the only positive of its label, and so is a centre.
    assert np.isfinite(jax.grad(total)(jnp.asarray(x[3]))).all()
    query, step = np.array([0.3, 1.1, 2.0]), 1e-2 * np.eye(3)
    # In float32, BP-MLL's threshold magnifies rounding until it swamps the differences.
    with jax.enable_x64():
        wide = jax.tree.map(lambda a: np.float64(a) if a.dtype == np.float32 else a, params)
        differences = [float(total(query + h, wide) - total(query - h, wide)) / 2e-2 for h in step]
    assert np.abs(differences).max() > 0.01
    assert_allclose(jax.grad(total)(query), differences, atol=0.01, rtol=0.02)
