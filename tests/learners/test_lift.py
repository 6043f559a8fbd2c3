"""LIFT, LIFTACE and LIFTPNL, against dense NumPy versions of their definitions."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.svm import SVC

import mljax
from mljax import lift, liftace, liftpnl, metrics
from mljax.learners.lift import _clustering, _ensemble
from mljax.ops import buckets
from mljax.runtime import row_blocks
from mljax.solvers.clustering import kmeans, spectral
from tests.samples import noisy

KEY = jax.random.key(0)
X, Y = noisy(n=150)
Y[:, 1] = (1 - Y[:, 0]) * (X[:, 0] > -1)  # Mostly the opposite of label 0.
Y[:, 3] = 0
TRAIN = np.arange(len(X)) % 7 > 0


@pytest.fixture
def task(x64, quick_compile):
    return jax.jit(_clustering.task_of, static_argnums=6)(X, Y > 0, TRAIN, None, KEY, 0.1, 8)


def plain_weights(x, y, k):
    distances = cdist(x, x) + np.diag(np.full(len(x), np.inf))
    t = 2 * y - 1
    eta = (t + t[np.argsort(distances, axis=1)[:, :k]].mean(1)) / 2
    with np.errstate(invalid="ignore", divide="ignore"):
        return (1 - y.mean(0)) * np.nan_to_num(np.corrcoef(eta.T))


def plain_graph(groups, y, v, connection, rows):
    """W and D on `rows`."""
    w, degree = 0, 0
    for label in np.flatnonzero(np.ptp(y[TRAIN], axis=0)):
        group, side = np.asarray(groups)[label, rows], y[rows, label]
        same_cluster, same_side = group[:, None] == group, side[:, None] == side
        s = np.select([same_cluster, same_side], connection[:2], connection[2])
        w, degree = w + v[label] * s, degree + abs(v[label]) * np.abs(s).sum(1)
    return w, degree


def pnl_weights(task, k):
    return liftpnl.damped_correlations(task.y, liftpnl.nearby_labels(task, k, 15), task.where)


def test_liftpnl_weights(task):
    few, many = np.asarray(pnl_weights(task, 1)), np.asarray(pnl_weights(task, 15))
    assert_allclose(few, plain_weights(X[TRAIN], Y[TRAIN], 1), atol=1e-12)
    assert_allclose(many, plain_weights(X[TRAIN], Y[TRAIN], 15), atol=1e-12)
    assert few[0, 1] < -0.2 and few[0, 1] != pytest.approx(few[1, 0])
    assert np.abs(few - many).max() > 0.02


def plain_softmax(y, sharpness):
    signs = 2 * y.T - 1
    powers = np.exp(sharpness * (1 - cdist(signs, signs, "cosine")))
    return powers / powers.sum(1, keepdims=True)


def singular_vectors(w, count):
    return np.linalg.svd(w / np.linalg.norm(w, axis=0))[0][:, :count]


def test_liftace_weights(task):
    found = liftace.softmax_of_agreement(task.y, task.where, 10.0)
    assert_allclose(found, plain_softmax(Y[TRAIN], 10), atol=1e-12)
    y = Y[TRAIN, :3]
    expected = np.pad(1 - cdist(y.T, y.T, "cosine"), (0, 1))
    assert_allclose(liftace.label_cosines(task.y, task.where), expected, atol=1e-12)


@pytest.mark.parametrize("connection", [(1, 0, -1), (1, 0, 0), (2, 0.3, -0.5)])
def test_w_d_and_the_embedding_match_dense_eigh(task, connection):
    groups, v = _clustering.cluster(task), _ensemble.varying_weights(task, pnl_weights(task, 11))
    misleading = []
    for label in range(3):
        side, count = task.sides[label], int(task.counts[label])
        graph = spectral.Graph(groups, side, v[label], jnp.array(connection, float), 8)
        degree = spectral.degrees(graph)
        w = np.asarray(spectral.product(graph, jnp.diag(TRAIN * 1.0)))
        default, tight = (
            np.asarray(embed(*graph[:4], degree, groups[label], count, tol))
            for tol in (spectral.TOL, 1e-14)
        )
        assert not w[side != 1][:, side == 1].any()
        assert not tight[~TRAIN].any() and not tight[:, count:].any()
        for rows in (np.flatnonzero(side == value) for value in (0, 1)):
            dense_w, dense_d = plain_graph(groups, Y, np.asarray(v[label]), connection, rows)
            assert_allclose(w[np.ix_(rows, rows)], dense_w, atol=1e-12)
            assert_allclose(degree[rows], dense_d)
            values, vectors = np.linalg.eigh(dense_w / np.sqrt(np.outer(dense_d, dense_d)))
            wanted = vectors[:, -count:]
            assert_allclose(tight[rows] @ tight[rows].T, wanted @ wanted.T, atol=1e-5)
            assert np.square(wanted.T @ default[rows]).sum() > 0.98 * count
            misleading.append(-values[0] > values[-count])
    # Somewhere, power iteration would have found a negative eigenvalue in place of a wanted one.
    assert any(misleading) or connection[2] == 0


@pytest.mark.parametrize(
    ("sharpness", "connection"), [(10, (1, 0, 0)), (1, (1, 0, 0)), (1, (2, 0.3, -0.5))]
)
def test_w_nu_and_the_embedding_match_a_dense_svd(task, sharpness, connection, monkeypatch):
    monkeypatch.setattr(row_blocks, "height", lambda *_: 64)  # The last block is not full.
    groups, links = _clustering.cluster(task), jnp.array(connection, float)
    v = _ensemble.varying_weights(task, plain_softmax(Y[TRAIN], sharpness))
    lengths = spectral.squared_lengths(groups, task.sides, v, links)
    for label in range(3):
        side, count = task.sides[label], int(task.counts[label])
        graph = spectral.Graph(groups, side, v[label], links, 8)
        w = np.asarray(spectral.product(graph, jnp.diag(TRAIN * 1.0)))
        default, tight = (
            np.asarray(embed(*graph[:4], lengths[label], groups[label], count, tol, True))
            for tol in (spectral.TOL, 1e-14)
        )
        for rows in (np.flatnonzero(side == value) for value in (0, 1)):
            dense, _ = plain_graph(groups, Y, np.asarray(v[label]), connection, rows)
            assert_allclose(w[np.ix_(rows, rows)], dense, atol=1e-12)
            assert_allclose(lengths[label, rows], np.square(dense).sum(0))
            wanted = singular_vectors(dense, count)
            assert_allclose(tight[rows] @ tight[rows].T, wanted @ wanted.T, atol=1e-5)
            assert np.square(wanted.T @ default[rows]).sum() > 0.98 * count


@jax.jit
def embed(groups, side, weights, connection, divisor, start, count, tol, singular=False):
    graph = spectral.Graph(groups, side, weights, connection, 8)
    return spectral.embed(graph, divisor, start, count, 8, tol, max_cycles=50, singular=singular)


@pytest.mark.parametrize("embedding", ["svd", "laplacian"])
@pytest.mark.parametrize("learner", [pytest.param(liftace, marks=pytest.mark.slow), liftpnl])
def test_the_centres_are_the_means_of_spectral_clusters(task, learner, embedding, monkeypatch):
    # To equal dense eigh's clusters row for row, the eigenvectors must be exact. No other test has
    # this capacity, so no other meets this compilation.
    monkeypatch.setattr(spectral, "embed", partial(spectral.embed, tol=1e-14, max_cycles=50))
    options = {"embedding": embedding}
    if learner is liftace:
        options = {"sharpness": 2.0} if embedding == "svd" else options | {"weights": "cosine"}
    params = learner.fit(X, Y, where=TRAIN, key=KEY, max_clusters=7, **options)
    groups = _clustering.cluster(task)
    if learner is liftpnl:
        v, connection = plain_weights(X[TRAIN], Y[TRAIN], 11), (1, 0, -1)
    elif embedding == "svd":
        v, connection = plain_softmax(Y[TRAIN], 2), (1, 0, 0)
    else:
        v, connection = 1 - cdist(Y[TRAIN, :3].T, Y[TRAIN, :3].T, "cosine"), (1, 0, 0)
    for label in range(3):
        side, count = task.sides[label], int(task.counts[label])
        points = np.zeros((len(X), count))
        for rows in (np.flatnonzero(side == value) for value in (0, 1)):
            w, degree = plain_graph(groups, Y, v[label], connection, rows)
            vectors = np.linalg.eigh(w / np.sqrt(np.outer(degree, degree)))[1][:, -count:]
            vectors = singular_vectors(w, count) if embedding == "svd" else vectors
            points[rows] = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        expected = np.asarray(
            kmeans.cluster(jnp.asarray(points), side, count, task.uniforms[label, 1])
        )
        order = [*range(1, 2 * count, 2), *range(0, 2 * count, 2)]
        centres = [X[expected == group].mean(0) for group in order]
        assert_allclose(learner.transform(params, X, label), cdist(X, centres), atol=1e-6)
    plain = lift.fit(X, Y, where=TRAIN, key=KEY)
    assert np.abs(learner.scores(params, X) - lift.scores(plain, X)).max() > 0.1


def test_liftpnl_with_liftaces_formulas_is_liftace(x64, quick_compile):
    def softmax(y, nearby, where):
        return liftace.softmax_of_agreement(y, where, 10.0)

    options = {"weights": softmax, "connection": (1.0, 0.0, 0.0), "embedding": "svd"}
    mine = liftpnl.fit(X, Y, where=TRAIN, key=KEY, **options)
    theirs = liftace.fit(X, Y, where=TRAIN, key=KEY)
    assert_allclose(liftpnl.scores(mine, X), liftace.scores(theirs, X), atol=1e-6)


def test_lift_is_an_svm_on_distances_to_converged_kmeans(x64, quick_compile):
    params = lift.fit(X, Y, where=TRAIN, key=KEY, tol=1e-11)
    x, y = X[TRAIN], Y[TRAIN]
    assert lift.transform(params, x, 3).shape == (len(x), 0)
    for label, column in enumerate(y.T[:3]):
        z, m = np.asarray(lift.transform(params, x, label)), -(-min(np.bincount(column)) // 10)
        assert z.shape[1] == 2 * m
        for own, rows in ((z[:, :m], column == 1), (z[:, m:], column == 0)):
            nearest = own[rows].argmin(1)
            means = [x[rows][nearest == j].mean(0) for j in range(m)]
            assert_allclose(own, cdist(x, means), atol=1e-6)
        margins = SVC(kernel="linear", tol=1e-7).fit(z, column).decision_function(z)
        assert_allclose(lift.scores(params, x)[:, label], margins, atol=2e-3)


FORMS = pytest.mark.parametrize("form", [jnp.asarray, lambda x: kmeans.Gram(jnp.asarray(x @ x.T))])


@FORMS
def test_kmeans_matches_scikit_learn(x64, form):
    x, side = noisy(n=300, d=2)[0], np.arange(300) % 2
    groups = kmeans.lloyd(form(x), jnp.asarray(side, "int32"), 6, jnp.arange(16).reshape(8, 2))
    for value in (0, 1):
        expected = KMeans(6, init=x[value:12:2], tol=0).fit(x[side == value]).labels_
        assert adjusted_rand_score(expected, groups[side == value]) == 1


@FORMS
def test_seeding_is_greedy_kmeans_plus_plus(x64, form):
    x, side = noisy(n=200, d=2)[0], np.arange(200) % 3 - 1
    uniforms = kmeans.draws(KEY, 24)
    centres = x[kmeans.seed(form(x), jnp.asarray(side), 9, uniforms)]
    for value in (0, 1):
        rows, draws = x[side == value], np.asarray(uniforms[:, value])
        chosen = [rows[int(draws[0, 0] * len(rows))]]
        for j in range(1, 9):
            nearest = cdist(rows, chosen, "sqeuclidean").min(1)
            picks = np.searchsorted(
                nearest.cumsum(), draws[j, : 2 + int(np.log(9))] * nearest.sum()
            )
            costs = np.minimum(cdist(rows[picks], rows, "sqeuclidean"), nearest).sum(1)
            chosen.append(rows[picks[costs.argmin()]])
        assert_allclose(centres[:9, value], chosen)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_cluster_counts_are_exact(dtype):
    percent, rows = np.arange(1, 101)[:, None], np.arange(3000, dtype=np.int32)
    with jax.enable_x64(dtype == np.float64):
        counts = jax.jit(_clustering.cluster_counts)((percent / 100).astype(dtype), rows)
    assert (np.asarray(counts) == -(-percent * rows // 100)).all()
    assert [_clustering._clusters(0.07, 100), _clustering._clusters(0.3, 50)] == [7, 15]


def test_an_empty_group_gives_no_feature(quick_compile):
    y = np.arange(40)[:, None] % 2
    x = np.tile([0.1, 0.2, 0.7], (40, 1)) + y
    assert lift.transform(lift.fit(x, y, key=KEY), x, 0).shape == (40, 2)


@pytest.mark.slow
def test_buckets_and_batches_give_the_same_model(x64, quick_compile, monkeypatch):
    x, y = noisy(n=161, labels=9)
    y[20:, :4] = 0
    assert buckets._smaller_buckets(8, 9, 161) == [4]
    bucketed = liftace.scores(liftace.fit(x, y, key=KEY, max_clusters=8), x)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    batched = liftace.scores(liftace.fit(x, y, key=KEY, max_clusters=9), x)
    assert_allclose(bucketed, batched, atol=1e-4)


@pytest.mark.slow
def test_capacity(quick_compile):
    with pytest.raises(ValueError, match="max_clusters="):
        jax.jit(lift.fit)(X, Y, key=KEY, ratio=0.1)
    with pytest.raises(ValueError, match="max_clusters is 2"):
        lift.fit(X, Y, key=KEY, max_clusters=2)
    with pytest.raises(ValueError, match="ratio must be at most 1"):
        lift.fit(X, Y, key=KEY, ratio=2)
    with pytest.raises(ValueError, match="three finite numbers"):
        liftace.fit(X, Y, key=KEY, connection=(1, 0))
    for name in ("embedding", "weights", "sharpness"):
        with pytest.raises(ValueError, match=name):
            liftace.fit(X, Y, key=KEY, **{name: -1})

    def scores(ratio, k, link):
        options = {"ratio": ratio, "k": k, "connection": (link, 0, -1)}
        params = liftpnl.fit(X, Y, key=KEY, max_clusters=4, max_k=5, **options)
        return liftpnl.scores(params, X)

    found = jax.vmap(scores)(
        *np.transpose([(0.05, 5, 1), (0.2, 5, 1), (0.05, 6, 1), (0.05, 5, np.nan)])
    )
    assert np.isnan(found).mean((1, 2)).tolist() == [0, 1, 1, 1]


@pytest.mark.slow
def test_published_yeast_figures_with_probabilities(catalog):
    data = mljax.data.load("yeast")
    params = lift.fit(data.x[data.train], data.y[data.train], key=KEY, probability=True)
    y, scores = data.y[~data.train], lift.scores(params, data.x[~data.train])
    assert metrics.ranking_loss(y, scores) == pytest.approx(0.170, abs=0.006)
    assert metrics.average_precision(y, scores) == pytest.approx(0.759, abs=0.006)
