"""Sharded rows together with the rest of a program: closures, other meshes and other functions."""

from functools import partial

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import NamedSharding, P
from jax.sharding import AxisType, Mesh
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import roc_auc_score

import mljax
from mljax import blocks, br, learned_mlknn, learners, lift, llsf, metrics, mlknn, mlp, thresholds
from tests.sharded.support import FEATURES, LABELS, ROWS, WHERE, X, Y, by_rows, gathered, is_by_rows

KEY = jax.random.key(0)
SCORES = 1 / (1 + np.exp(-X[:, :LABELS] - Y))


def assert_same(found, expected):
    chex.assert_trees_all_close(*jax.device_get((found, expected)), rtol=1e-4, atol=1e-5)


def test_jit_may_close_over_them():
    x, y = by_rows(jax.make_mesh((4,), ("rows",), (AxisType.Auto,)), X, Y)

    def step(x, y):
        return jax.jit(jax.value_and_grad(lambda w: metrics.soft.macro_auc(y, x @ w)))

    weights, params = np.eye(FEATURES, LABELS, dtype=np.float32), llsf.fit(X, Y)
    assert_same(step(x, y)(weights), step(X, Y)(weights))
    assert_same(jax.jit(lambda params: llsf.scores(params, x))(params), llsf.scores(params, X))


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("shape", [(4, 1), (2, 2)])
@pytest.mark.parametrize("name", ["llsf", "mlknn", "prior"])
def test_vmap_may_name_an_automatic_axis_for_its_batch(name, shape):
    @jax.jit
    def quality(x, where):
        scores = learners.get(name).scores(learners.get(name).fit(x, Y, where=where), x)
        return metrics.macro_auc(Y, scores, where=~where), metrics.soft.ranking_loss(Y, scores)

    mesh = jax.make_mesh(shape, ("splits", "rows"), (AxisType.Auto,) * 2)
    masks = np.random.default_rng(0).random((4, ROWS)) < 0.8
    given = by_rows(mesh, X), jax.device_put(masks, NamedSharding(mesh, P("splits")))
    batched = jax.jit(jax.vmap(quality, (None, 0), spmd_axis_name="splits"))
    assert_same(batched(*given), jax.vmap(quality, (None, 0))(X, masks))


@pytest.mark.parametrize("name", ["llsf", "mlknn"])
def test_params_go_to_the_queries(name, explicit):
    learner, devices = learners.get(name), jax.devices()
    params = learner.fit(*by_rows(explicit, X, Y))
    expected = learner.scores(jax.device_get(params), X)
    square = jax.make_mesh((2, 2), ("a", "rows"))
    for mesh in (square, Mesh(devices[2:], ("rows",)), Mesh(devices[::-1], ("rows",))):
        scores = learner.scores(params, by_rows(mesh, X))
        assert_same(scores, expected)
        assert scores.sharding == NamedSharding(mesh, P("rows"))
        assert_same(metrics.coverage(by_rows(explicit, Y), scores), metrics.coverage(Y, expected))
    with jax.set_mesh(jax.make_mesh((2, 2), ("a", "b"))):
        assert_same(learner.scores(params, X), expected)
    assert_same(learner.scores(jax.device_put(params, devices[1]), by_rows(explicit, X)), expected)
    assert learner.scores(params, X[:0]).shape == (0, LABELS)
    assert mljax.top_k(name, params, X[:0], 2).labels.shape == (0, 2)


def test_rows_may_be_moved_from_a_mesh_to_one_device(mesh):
    second = jax.devices()[1]
    x = jax.device_put(by_rows(mesh, X), second)
    scores = llsf.scores(llsf.fit(x, Y), x)
    assert scores.devices() == {second}
    assert_array_equal(scores, llsf.scores(llsf.fit(X, Y), X))


def costly(costs):
    return lambda y, logits, *, where: jnp.mean((logits - y) ** 2 * costs, where=where[:, None])


def test_your_own_loss_may_hold_an_array_of_the_mesh(mesh):
    def fit(x, y):
        return mlp.fit(x, y, hidden=(), loss=costly(1 / y.mean(0)), steps=3)

    given, expected = by_rows(mesh, X, Y), mlp.scores(fit(X, Y), X)
    for context in (None, mesh):
        with jax.set_mesh(context):
            compiled = jax.jit(fit).lower(*given).compile()
            fits = fit(*given), compiled(*given)
        for params in fits:
            assert_same(mlp.scores(params, X), expected)
        assert not gathered(compiled, FEATURES)


def test_on_one_device_such_a_loss_is_refused_with_its_cure(mesh):
    with jax.set_mesh(mesh):
        loss = costly(jnp.arange(1.0, 6))
        for call in (
            lambda: mlp.fit(X, Y, hidden=(), loss=loss),
            lambda: learned_mlknn.fit(X, Y, key=KEY, loss=loss),
            lambda: mljax.sweep(mlp, X, Y, WHERE[None], grid={"loss": [loss]}, key=KEY),
        ):
            with pytest.raises(ValueError, match="holds a JAX array of a mesh"):
                call()


def test_metrics_of_a_top_k_and_of_sparse_labels(mesh):
    params, (x, y, scores) = llsf.fit(X, Y), by_rows(mesh, X, Y, SCORES)
    expected = metrics.precision_at_k(Y, llsf.scores(params, X), k=2)
    for labels in (y, sparse.csr_array(Y)):
        assert_same(metrics.precision_at_k(labels, mljax.top_k(llsf, params, x, 2), k=2), expected)
        assert_same(metrics.micro_f1(labels, scores > 0.5), metrics.micro_f1(Y, SCORES > 0.5))


def test_whole_scores_that_float32_would_merge(mesh):
    counts = (SCORES * 20).astype(np.int32) + 2**30
    assert_allclose(metrics.macro_auc(*by_rows(mesh, Y, counts)), roc_auc_score(Y, counts), 1e-6)


@pytest.mark.parametrize(
    "rule",
    [
        *(getattr(thresholds, name) for name in ("best", "scut", "pcut", "rcut", "expected_f1")),
        partial(thresholds.fixed, threshold=0.4),
        partial(thresholds.precision, target=0.6),
        partial(thresholds.recall, target=0.6, per_label=True),
    ],
)
def test_thresholds(rule, mesh):
    def predicted(y, scores):
        return thresholds.apply(rule(y, scores), scores)

    given = by_rows(mesh, Y, SCORES)
    for found in (predicted(*given), jax.jit(predicted)(*given)):
        assert_array_equal(found, predicted(Y, SCORES))
        assert is_by_rows(found) or not mesh.explicit_axes


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: mlknn.soft_votes(x, y),
        lambda x, y: blocks.neighbours(x, 3),
        lambda x, y: blocks.kmeans(x, 3, key=KEY),
        lambda x, y: blocks.label_correlations(y),
        lambda x, y: lift.transform(lift.cluster(x, y, key=KEY, max_clusters=12), x, 0)[:, :3],
        lambda x, y: learned_mlknn.transform(learned_mlknn.fit(X, Y, key=KEY, steps=1), x),
    ],
    ids=["soft votes", "neighbours", "k-means", "correlations", "LIFT's map", "learned map"],
)
def test_building_blocks(function, mesh):
    given = by_rows(mesh, X, Y)
    for call in (function, jax.jit(function)):
        assert_same(call(*given), function(X, Y))


def test_smo_says_that_it_gathers(explicit):
    with pytest.warns(UserWarning, match='solver="smo" gathers'):
        params = br.fit(*by_rows(explicit, X, Y), solver="smo")
    assert_allclose(br.scores(params, X), br.scores(br.fit(X, Y, solver="smo"), X), atol=0.02)
