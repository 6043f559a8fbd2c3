"""`mljax.blocks`, against SciPy, scikit-learn and plain NumPy."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.linear_model import Lasso
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import cosine_similarity

from mljax import blocks
from tests.learners.standard import KEY, MASKS, QUERIES, WHERE, X, Y

pytestmark = pytest.mark.usefixtures("quick_compile")

SPOILT = np.where(WHERE[:, None], X, np.where(np.arange(len(X)) % 2, np.nan, 1e30)[:, None])
WHOLE = np.round(X / 2)  # Many distances tie, and none is rounded.
FORMS = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])


def searched(x, k, queries=None, where=WHERE):
    distances = np.where(where, cdist(x if queries is None else queries, x), np.inf)
    if queries is None:
        np.fill_diagonal(distances, np.inf)
    return np.argsort(distances, kind="stable")[:, :k]


@FORMS
def test_neighbours_are_exact_and_ties_go_to_the_lower_row(always_sparse, form):
    x, queries = WHOLE.copy(), np.round(QUERIES / 3)
    x[1::4] = x[::4]
    assert_array_equal(blocks.neighbours(form(x), 5, where=WHERE), searched(x, 5))
    for other in (np.asarray, sparse.csr_array):
        found = blocks.neighbours(form(x), 5, queries=other(queries), where=WHERE)
        assert_array_equal(found, searched(x, 5, queries))


def test_neighbours_are_right_far_from_the_origin():
    assert_array_equal(blocks.neighbours(WHOLE + 1e5, 5, where=WHERE), searched(WHOLE, 5))


def test_a_spoilt_row_outside_the_mask_has_no_neighbours_and_is_no_ones():
    found = blocks.neighbours(SPOILT, 5, where=WHERE)
    assert_array_equal(found[WHERE], blocks.neighbours(X, 5, where=WHERE)[WHERE])
    assert (found[~WHERE] == -1).all()


def test_neighbours_for_a_batch_of_masks_of_which_some_are_too_small():
    few = [np.arange(len(X)) < rows for rows in (5, 6)]

    @jax.jit
    @jax.vmap
    def search(where):
        return [blocks.neighbours(WHOLE, 5, queries=q, where=where) for q in (None, WHOLE)]

    own, queried = search(np.array([WHERE, *few]))
    assert_array_equal(own[0], searched(WHOLE, 5))
    assert (own[1] == -1).all()
    assert_array_equal(own[2], searched(WHOLE, 5, where=few[1]))
    assert_array_equal(queried[1], searched(WHOLE, 5, WHOLE, few[0]))


@FORMS
def test_kmeans_ends_where_scikit_learn_would_stay(always_sparse, form):
    centres, groups = blocks.kmeans(form(X), 6, key=KEY, where=WHERE)
    expected = KMeans(6, init=np.asarray(centres), tol=0).fit(X[WHERE])
    assert_allclose(centres, expected.cluster_centers_, atol=1e-5)
    assert_array_equal(groups[WHERE], expected.labels_)
    assert (groups[~WHERE] == -1).all()


def test_kmeans_finds_planted_clusters_from_any_key():
    rng, planted = np.random.default_rng(0), np.arange(len(X)) % 6
    x = 1000 + 30 * rng.normal(size=(6, 8))[planted] + rng.normal(size=X.shape)
    found = jax.vmap(lambda key: blocks.kmeans(x, 6, key=key).groups)(jax.random.split(KEY, 8))
    assert [adjusted_rand_score(planted, groups) for groups in found] == [1] * 8
    assert len(np.unique(found, axis=0)) > 1  # The key numbers them.


def test_kmeans_on_a_mask_is_kmeans_on_those_rows():
    found = blocks.kmeans(SPOILT, 6, key=KEY, where=WHERE)
    alone = blocks.kmeans(X[WHERE], 6, key=KEY)
    assert_allclose(found.centres, alone.centres, atol=1e-5)
    assert_array_equal(found.groups[WHERE], alone.groups)


def test_one_cluster_is_the_mean():
    centres, groups = blocks.kmeans(X, 1, key=KEY, where=WHERE)
    assert_allclose(centres[0], X[WHERE].mean(0), atol=1e-5)
    assert_array_equal(groups, WHERE - 1)


def test_empty_clusters_come_last_and_repeat_the_first_centre():
    x = WHOLE[np.arange(len(X)) % 3]
    centres, groups = map(np.asarray, blocks.kmeans(x, 6, key=KEY))
    assert_allclose(centres[groups], x, atol=1e-6)
    assert_array_equal(centres[3:], centres[[0, 0, 0]])
    assert_array_equal(groups, cdist(x, centres).argmin(1))


def test_kmeans_for_a_batch_of_masks_of_which_one_is_too_small():
    masks = np.array([*MASKS[:2], np.arange(len(X)) < 5])
    batch = jax.jit(jax.vmap(lambda where: blocks.kmeans(X, 6, key=KEY, where=where)))(masks)
    for number in (0, 1):
        alone = blocks.kmeans(X, 6, key=KEY, where=masks[number])
        assert_allclose(batch.centres[number], alone.centres, atol=1e-5)
        assert_array_equal(batch.groups[number], alone.groups)
    assert np.isnan(batch.centres[2]).all() and (batch.groups[2] == -1).all()


def test_a_centres_gradient_is_shared_among_its_rows():
    member = np.asarray(blocks.kmeans(X, 6, key=KEY, where=WHERE).groups) == 2
    gradient = jax.grad(lambda x: blocks.kmeans(x, 6, key=KEY, where=WHERE).centres[2].sum())
    assert_allclose(gradient(SPOILT), np.outer(member / member.sum(), np.ones(8)), atol=1e-6)


def test_a_traced_gap_in_a_row_that_counts_spoils_the_result():
    centres, groups = jax.jit(partial(blocks.kmeans, clusters=6, key=KEY))(SPOILT)
    assert np.isnan(centres).all() and (groups == -1).all()
    assert (jax.jit(partial(blocks.neighbours, k=5))(SPOILT) == -1).all()


def correlations(y, kind):
    with np.errstate(invalid="ignore"):
        return cosine_similarity(y.T) if kind == "cosine" else np.nan_to_num(np.corrcoef(y.T))


@pytest.mark.parametrize("kind", ["cosine", "pearson"])
def test_label_correlations_in_every_spelling(kind):
    y = np.c_[Y, ~WHERE, WHERE].astype(int)  # The last two are constant in the mask.
    expected = correlations(y[WHERE], kind)
    gaps = np.where(WHERE[:, None], y, np.nan)
    measure = partial(blocks.label_correlations, kind=kind, where=WHERE)
    for spelling in (y, y > 0, 2 * y - 1, 2.0 * y - 1, gaps):
        assert_allclose(measure(spelling), expected, atol=1e-6)
        assert_allclose(jax.jit(measure)(spelling), expected, atol=1e-6)
    assert_allclose(measure(sparse.csr_array(y)), expected, atol=1e-6)
    batch = jax.vmap(lambda where: measure(y, where=where))(MASKS)
    assert_allclose(batch, [correlations(y[where], kind) for where in MASKS], atol=1e-6)


@pytest.mark.parametrize("kind", ["cosine", "pearson"])
def test_the_correlations_of_soft_labels_have_a_gradient(x64, kind):
    rng = np.random.default_rng(0)
    y, direction = rng.uniform(0.1, 0.9, Y.shape), rng.normal(size=Y.shape)
    measure = partial(blocks.label_correlations, kind=kind, where=WHERE)
    ahead, behind = (correlations((y + h * direction)[WHERE], kind).sum() for h in (1e-6, -1e-6))
    gradient = jax.grad(lambda y: measure(y).sum())
    assert_allclose((gradient(y) * direction).sum(), (ahead - behind) / 2e-6, rtol=1e-6)
    assert np.isfinite(gradient(y * [0, 1, 1, 1])).all()


def test_traced_labels_or_masks_that_are_out_of_range_give_nan():
    measure = jax.jit(lambda y, where: blocks.label_correlations(y, where=where))
    for y, where in ((2 * Y, WHERE * 1), (1 * Y, WHERE * 2), (1 * Y, WHERE * 0)):
        assert np.isnan(measure(y, where)).all()


TARGET = X @ [3, 0, 0, -2, 0, 0, 1, 0] + 5 + np.random.default_rng(0).normal(size=len(X))
STEP = len(X) / np.linalg.norm(np.c_[X, np.ones(len(X))], 2) ** 2


def lasso(l1, steps=1500):
    def loss(params):
        return jnp.mean((X @ params["weights"] + params["bias"] - TARGET) ** 2) / 2

    def step(carry, _):
        params, state = carry
        updates, state = solver.update(jax.grad(loss)(params), state, params)
        return (optax.apply_updates(params, updates), state), None

    solver = blocks.fista(STEP, {"weights": l1, "bias": 0})
    start = {"weights": jnp.zeros(8), "bias": jnp.zeros(())}
    params, state = jax.lax.scan(step, (start, solver.init(start)), length=steps)[0]
    return params, state.iterate


def test_fista_solves_the_lasso_on_a_pytree_for_a_batch_of_penalties():
    penalties = np.array([0.5, 5, -1])
    for found in jax.vmap(lasso)(penalties):
        for number in (0, 1):
            expected = Lasso(penalties[number], tol=1e-10).fit(X, TARGET)
            assert_allclose(found["weights"][number], expected.coef_, atol=1e-3)
            assert_allclose(found["bias"][number], expected.intercept_, atol=1e-3)
            assert_array_equal(found["weights"][number] == 0, expected.coef_ == 0)
            assert (expected.coef_ == 0).any()
        assert np.isnan(found["weights"][2]).all()


def test_fista_has_a_gradient_by_its_penalty(x64):
    ahead, behind = (Lasso(0.5 + h, tol=1e-12).fit(X, TARGET).coef_.sum() for h in (1e-4, -1e-4))
    slope = jax.grad(lambda l1: lasso(l1)[1]["weights"].sum())(0.5)
    assert_allclose(slope, (ahead - behind) / 2e-4, rtol=1e-3)


def test_fistas_first_steps_by_hand():
    """On ½w², each step halves the look-ahead point, and then shrinks it by 0.5 or by 0."""
    solver, params = blocks.fista(0.5, np.array([1, 0])), jnp.array([8.0, 8.0])
    state = solver.init(params)
    for expected in ([3.5, 4], [1.25, 2]):
        updates, state = solver.update(params, state, params)
        params = optax.apply_updates(params, updates)
        assert_allclose(state.iterate, expected)
    momentum = 0.618034 / 2.193527  # (b₂ − 1) / b₃
    assert_allclose(params, [1.25 - 2.25 * momentum, 2 - 2 * momentum], rtol=1e-5)


def test_fista_keeps_each_leafs_type(x64):
    params = [jnp.ones(2, dtype) for dtype in (jnp.bfloat16, jnp.float32, jnp.float64)]
    solver = blocks.fista(0.1, np.array([0.1, 0.2]))
    updates, state = solver.update(params, solver.init(params), params)
    for tree in (updates, state.iterate):
        assert [leaf.dtype for leaf in tree] == [leaf.dtype for leaf in params]


def update(l1, params):
    solver, gradient = blocks.fista(0.1, l1), jnp.ones(3)
    return solver.update(gradient, solver.init(gradient), params)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: blocks.neighbours(X, 64), "k must be below the number of training rows, 64"),
        (lambda: blocks.neighbours(X, 65, queries=X), "k must be at most the number of rows, 64"),
        (lambda: blocks.neighbours(X, 0), "k must be at least 1"),
        (lambda: jax.jit(partial(blocks.neighbours, X))(3), "k sets a shape"),
        (lambda: blocks.neighbours(X, 3, queries=X[:, :2]), "queries has 2 features, .* have 8"),
        (lambda: blocks.neighbours(X, 3, queries=SPOILT), "queries has NaN"),
        (lambda: blocks.neighbours(X, 3, queries=X[0]), "queries must be a matrix"),
        (lambda: blocks.neighbours(SPOILT, 3), "x has NaN"),
        (lambda: blocks.neighbours(X, 3, where=[0, 5]), "not indices"),
        (lambda: blocks.kmeans(X, 60, key=KEY, where=WHERE), "clusters must be at most"),
        (lambda: blocks.kmeans(X, 2.5, key=KEY), "clusters must be a whole number"),
        (lambda: blocks.kmeans(X, 2, key=0), "k-means is randomised and needs key="),
        (lambda: blocks.kmeans(X[0], 2, key=KEY), "x must be a matrix"),
        (lambda: blocks.label_correlations(Y, kind="person"), "Did you mean 'pearson'"),
        (lambda: blocks.label_correlations(X), "soft labels in"),
        (lambda: blocks.label_correlations(Y[0]), "y must be a matrix"),
        (lambda: blocks.label_correlations(Y, where=WHERE[1:]), "where must have shape"),
        (lambda: blocks.fista(0, 0.1), "step_size must be positive"),
        (lambda: blocks.fista(0.1, {"w": -1}), "l1 must be finite and at least 0"),
        (lambda: blocks.fista(0.1, None), "l1 must be finite"),
        (lambda: update(0.1, None), "needs the params"),
        (lambda: update([1, 2, 3], jnp.ones(3)), "l1 must be a number, an array, or a pytree"),
        (lambda: update(np.ones((2, 3)), jnp.ones(3)), r"l1 has shape \(2, 3\)"),
        (lambda: update(np.ones(2), jnp.ones(3)), r"l1 has shape \(2,\)"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
