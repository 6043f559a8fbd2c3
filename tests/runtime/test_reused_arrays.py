"""No result depends on a NumPy array after the call has returned, so the caller may refill it."""

import copy
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_equal
from scipy import sparse

import mljax
from mljax import blocks, br, checks, estimators, learners, lift, llsf, metrics, mlknn, thresholds
from mljax.evaluation import grid
from mljax.metrics import losses, soft
from mljax.runtime import cache
from tests.learners.standard import KEY, MASKS, QUERIES, WHERE, X, Y, fitted

pytestmark = pytest.mark.usefixtures("quick_compile")

# These types need no conversion, which would copy them.
X, QUERIES, Y = np.float32(X), np.float32(QUERIES), Y > 0
SCORES, WEIGHT = X[:, :4] / 4 + Y, np.linspace(1, 2, len(X), dtype=np.float32)
KNOWN = np.random.default_rng(0).random(Y.shape) < 0.8
COUNTED = {"where": WHERE, "sample_weight": WEIGHT, "known": KNOWN}


def aligned(array):
    """A copy that starts on a 64-byte line, as it must for JAX to read it in place."""
    array = np.asarray(array)
    spare = np.empty(array.nbytes + 64, np.uint8)
    start = -spare.ctypes.data % 64
    buffer = spare[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    buffer[...] = array
    return buffer


@jax.jit
def earlier_work():
    return jax.lax.fori_loop(0, 30, lambda _, a: jnp.tanh(a @ a), jnp.eye(256))


def assert_unmoved_by_reuse(function, *args, **keywords):
    buffers = jax.tree.map(aligned, (args, keywords))
    expected = copy.deepcopy(jax.device_get(function(*buffers[0], **buffers[1])))
    earlier_work()  # The call's own work queues behind this, and so starts after the refill.
    result = function(*buffers[0], **buffers[1])
    for buffer in jax.tree.leaves(buffers):
        buffer[...] = 0
    assert_equal(*map(jax.tree.leaves, jax.device_get((result, expected))))
    assert any(np.nan_to_num(leaf).any() for leaf in jax.tree.leaves(expected))


def assert_trace_holds_no_buffer(function, traced, *args, **keywords):
    """A transformation computes later, from the constants in the trace."""
    args, keywords = buffers = jax.tree.map(aligned, (args, keywords))
    constants = jax.make_jaxpr(lambda value: function(value, *args, **keywords))(traced).consts
    assert constants
    assert not any(np.shares_memory(c, b) for c in constants for b in jax.tree.leaves(buffers))


@pytest.mark.parametrize("name", learners.NAMES)
def test_a_learner(name):
    learner = learners.get(name)
    assert_unmoved_by_reuse(partial(learner.fit, key=KEY), X, Y, where=WHERE)
    for function in (learner.scores, learner.predict):
        assert_unmoved_by_reuse(partial(function, fitted(name)), QUERIES)


def test_params_that_are_numpy_arrays():
    params = fitted("llsf")
    assert_unmoved_by_reuse(llsf.scores, params, QUERIES)
    assert_unmoved_by_reuse(llsf.selected, params)
    assert_trace_holds_no_buffer(lambda x, params: llsf.scores(params, x), QUERIES, params)


@pytest.mark.parametrize("name", ["lift", "learned_mlknn"])
def test_a_learners_features(name):
    transform = partial(learners.get(name).transform, **({"label": 1} if name == "lift" else {}))
    assert_unmoved_by_reuse(partial(transform, fitted(name)), QUERIES)


def test_the_building_blocks():
    assert_unmoved_by_reuse(partial(blocks.neighbours, k=5), X, queries=QUERIES, where=WHERE)
    assert_unmoved_by_reuse(partial(blocks.kmeans, clusters=6, key=KEY), X, where=WHERE)
    assert_unmoved_by_reuse(blocks.label_correlations, Y, where=WHERE)
    assert_unmoved_by_reuse(partial(lift.cluster, key=KEY), X, Y, where=WHERE)
    assert_unmoved_by_reuse(partial(lift.centres, label=1), fitted("lift"))
    assert_unmoved_by_reuse(br.weights, fitted("br"))


def test_fista_keeps_its_own_penalties_and_start():
    l1, start = aligned(np.float32([1, 2])), aligned(np.float32([8, 8]))
    solver = blocks.fista(0.5, l1)
    state = solver.init(start)
    l1[...] = start[...] = 0
    assert_equal(state.iterate.tolist(), [8, 8])
    assert_equal(solver.update(X[0, :2] * 0, state, state.iterate)[1].iterate.tolist(), [7.5, 7])
    assert_unmoved_by_reuse(solver.update, X[0, :2], state, X[1, :2])


def test_a_fit_under_a_transformation():
    def fit(smoothing, x, y, **counted):
        return mlknn.fit(x, y, smoothing=smoothing, **counted)

    def over_labels(x, y, **counted):
        return jax.vmap(lambda y: mlknn.fit(x, y, **counted))(y[None] * 1)

    assert_trace_holds_no_buffer(fit, 1.0, X, Y, **COUNTED)
    assert_trace_holds_no_buffer(
        lambda y, x, **counted: fit(1, x, y, **counted), 1 * Y, X, **COUNTED
    )
    assert_trace_holds_no_buffer(lambda known, x, y: fit(1, x, y, known=known), KNOWN, X, 1 * Y)
    assert_unmoved_by_reuse(over_labels, X, Y, **COUNTED)


def test_a_trace_holds_one_copy_of_an_array_until_it_is_refilled():
    x = np.where(WHERE[:, None], X, np.nan)

    def fits(smoothing, refill):
        for _ in range(3):
            mlknn.fit(x, Y, where=WHERE, smoothing=smoothing)
            x[WHERE] += refill

    for refill, count in ((0, 1), (1, 3)):
        constants = jax.make_jaxpr(partial(fits, refill=refill))(1.0).consts
        assert sum(constant.shape == x.shape for constant in constants) == count


def test_each_precision_has_its_own_copy():
    """The first function is kept, so that its trace still holds a copy when the second runs."""
    times, factors, kept = cache.jit(lambda a, b: a * b), np.arange(3.0), []
    for x64, dtype in ((True, "float64"), (False, "float32")):
        with jax.enable_x64(x64):
            kept.append(jax.jit(lambda value: times(factors, value)))
            assert kept[-1](1.0).dtype == dtype


def test_a_key_that_is_a_numpy_array():
    def seed(key):
        return jax.random.key_data(checks.random_key(key, "This test"))

    assert_unmoved_by_reuse(seed, np.uint32([1, 2]))


def test_without_jit():
    with jax.disable_jit():
        assert_unmoved_by_reuse(metrics.coverage, Y, SCORES, **COUNTED)


def totals(y, scores, **counted):
    empty = metrics.Totals.empty(4, ["micro_f1", "coverage"])
    return empty.update(y, scores=scores, predicted=y, **counted)


MEASURES = {
    "ranking": metrics.ranking_loss,
    "auc": metrics.macro_auc,
    "soft set": soft.micro_f1,
    "soft ranking": partial(soft.coverage, straight_through=True),
    "soft auc": soft.macro_auc,
    "loss": losses.cross_entropy,
    "rule": thresholds.scut,
    "rule of ranks": thresholds.rcut,
    "rule with a target": partial(thresholds.recall, target=0.9),
    "totals": totals,
    "votes": lambda y, z, **counted: mlknn.soft_votes(z, y, **counted),
}


@pytest.mark.parametrize("kind", MEASURES)
def test_a_measure(kind):
    measure = MEASURES[kind]
    assert_unmoved_by_reuse(measure, Y, SCORES, **COUNTED)
    assert_trace_holds_no_buffer(lambda s, y, **c: measure(y, s, **c), SCORES, Y, **COUNTED)
    assert_trace_holds_no_buffer(measure, 1 * Y, SCORES, **COUNTED)


def test_set_metrics_and_cuts():
    cut = np.float32([0.1, 0.5, 0.2, 0.9])
    assert_unmoved_by_reuse(metrics.example_f1, Y, SCORES > 0.5, **COUNTED)
    assert_unmoved_by_reuse(thresholds.fixed, Y, SCORES, threshold=cut)
    assert_unmoved_by_reuse(thresholds.apply, thresholds.Cut(cut, np.int32(1)), SCORES)


def test_a_gradient_that_is_taken_later():
    y, weight = aligned(Y), aligned(WEIGHT)
    _, pull_back = jax.vjp(lambda s: soft.micro_f1(y, s, sample_weight=weight), SCORES)
    expected = np.array(pull_back(1.0)[0])
    y[:], weight[:] = False, 0
    assert expected.any()
    assert_equal(np.array(pull_back(1.0)[0]), expected)


def test_sparse_features(always_sparse):
    def scores(values, columns, starts):
        return mlknn.scores(fitted("mlknn"), sparse.csr_array((values, columns, starts), X.shape))

    x = sparse.csr_array(X)
    assert_unmoved_by_reuse(scores, x.data, x.indices, x.indptr)


def test_an_estimator_and_a_data_set():
    def loaded(x, y):
        frames = pd.DataFrame(x, copy=False), pd.DataFrame(y, columns=list("abcd"), copy=False)
        data = mljax.data.load(pd.concat(frames, axis=1), labels="last:4")
        return data.x, data.y

    assert_unmoved_by_reuse(lambda x, y: estimators.MLkNN().fit(x, y).params_, X, Y)
    assert_unmoved_by_reuse(loaded, np.float64(X), np.int32(Y))


@pytest.mark.parametrize("jit", [True, False])
def test_what_select_keeps(jit):
    hoarder = mljax.Learner(
        name="hoarder",
        fit=lambda x, y, *, where, offset: (x, where, offset),
        scores=lambda params, x: x[:, :4] + params[2],
        predict=lambda params, x: x[:, :4] > 0,
        traced="offset",
        all_rows=True,
        jit=jit,
    )

    def kept(x, y, splits, offsets):
        options = {"grid": {"offset": offsets}, "metrics": "micro_f1", "keep_params": True}
        result = mljax.select(hoarder, x, y, splits, key=KEY, **options)
        return result.params, result.settings, result.named_settings

    assert_unmoved_by_reuse(kept, X, Y, MASKS, np.eye(2, 4, dtype=np.float32))


def test_arrays_inside_a_setting():
    def kept(array):
        values = [(array, 1), {"weights": [array]}, pd.Series(array, copy=False)]
        settings = grid.expand(mljax.br.LEARNER, {"optimizer": values}).settings
        first, second, third = (setting["optimizer"] for setting in settings)
        return first[0], second["weights"][0], third.to_numpy()

    assert_unmoved_by_reuse(kept, WEIGHT)
