"""`known=` in LLSF and the LIFT family, against NumPy versions."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.svm import SVC

from mljax import blocks, learners, lift, liftace, liftpnl, llsf
from mljax.learners.lift import _clustering
from mljax.ops import products
from mljax.ops.sparse import from_scipy
from mljax.solvers import least_squares
from mljax.solvers.clustering import spectral
from tests.samples import noisy

pytestmark = pytest.mark.usefixtures("quick_compile", "x64")

X, Y = noisy(n=80, d=5, labels=3)
KEY, KNOWN = jax.random.key(0), np.random.default_rng(0).random(Y.shape) < 0.6
SOME = KNOWN.any(1)


def pairwise(columns, metric, known=KNOWN):
    alike = np.empty((3, 3))
    for a, b in itertools.product(range(3), repeat=2):
        both = columns[known[:, a] & known[:, b]].T
        alike[a, b] = 1 - cdist(both, both, metric)[a, b]
    return alike


@pytest.mark.parametrize(("kind", "metric"), [("cosine", "cosine"), ("pearson", "correlation")])
def test_labels_are_compared_on_the_rows_that_know_both(kind, metric):
    found = blocks.label_correlations(np.where(KNOWN, Y, np.nan), kind=kind, known=KNOWN)
    assert_allclose(found, pairwise(Y, metric), atol=1e-12)
    apart = np.arange(80)[:, None] % 3 == np.arange(3)
    assert_allclose(blocks.label_correlations(Y, kind=kind, known=apart), np.eye(3), atol=1e-12)


@pytest.mark.parametrize("form", ["dense", "sparse", "wide", "no gram"])
def test_llsf_follows_its_definition(form, monkeypatch):
    alpha, beta, gamma, steps = 0.5, 0.3, 0.01, 7 + len(form)  # Each form is traced anew.
    x = np.c_[X / np.linalg.norm(X, axis=1, keepdims=True), np.ones(80)]
    r = (1 - pairwise(Y, "cosine")) * (1 - np.eye(3))
    w = before = np.column_stack(
        [
            np.linalg.solve(x[rows].T @ x[rows] + gamma * np.eye(6), x[rows].T @ y[rows])
            for rows, y in zip(KNOWN.T, Y.T, strict=True)
        ]
    )
    step = 1 / np.sqrt(2 * (np.linalg.norm(x[SOME], 2) ** 4 + np.linalg.norm(alpha * r, 2) ** 2))
    b = b_before = 1
    for _ in range(steps):
        ahead = w + (b_before - 1) / b * (w - before)
        moved = ahead - step * (x.T @ (KNOWN * (x @ ahead - Y)) + alpha * ahead @ r)
        before, w = w, np.sign(moved) * np.maximum(np.abs(moved) - beta * step, 0)
        b_before, b = b, (1 + np.sqrt(1 + 4 * b**2)) / 2
    if form in ("wide", "no gram"):
        monkeypatch.setattr(least_squares, "_WIDEST_BY_LABEL", 0)
    if form == "no gram":
        monkeypatch.setattr(products, "_SMALL_GRAM", 0)
    given = X if form == "dense" else from_scipy(csr_array(X))
    params = llsf.fit(given, Y, known=KNOWN, alpha=alpha, beta=beta, steps=steps)
    assert_allclose(llsf.scores(params, X), x @ w, atol=1e-8)
    penalties = alpha / 2 * np.trace(r @ w.T @ w) + beta * np.abs(w).sum()
    assert_allclose(params.objective, (KNOWN * (x @ w - Y) ** 2).sum() / 2 + penalties)
    assert params.converged


@pytest.mark.filterwarnings("ignore:.*did not converge")
@pytest.mark.parametrize("features", [30, 420])
def test_llsf_in_float32_is_right_or_says_so_where_a_label_has_few_rows(features):
    rng = np.random.default_rng(1)
    x = (2 + rng.normal(size=(600, features))) * 10 ** rng.uniform(-2, 3, features)
    y, known = np.resize(Y, (600, 3)), np.arange(600)[:, None] < [600, 12, 600]
    exact, rough = (
        llsf.fit(x.astype(dtype), y, known=known, normalize=False, steps=5) for dtype in "df"
    )
    gap = np.abs(llsf.scores(exact, x) - llsf.scores(rough, x.astype("f"))).max()
    assert exact.converged and (gap < 0.01 or not rough.converged)


def test_lift_clusters_and_classifies_a_labels_known_rows():
    params = lift.fit(X, Y, key=KEY, known=KNOWN, tol=1e-10)
    for label, rows in enumerate(KNOWN.T):
        centres = lift.centres(lift.cluster(X, Y, key=KEY, where=rows), label)
        assert_allclose(lift.centres(params, label), centres, atol=1e-9)
        assert_allclose(lift.centres(lift.cluster(X, Y, key=KEY, known=KNOWN), label), centres)
        z = cdist(X, centres)
        peer = SVC(kernel="linear", tol=1e-9).fit(z[rows], Y[rows, label])
        assert_allclose(lift.scores(params, X)[:, label], peer.decision_function(z), atol=1e-3)


@pytest.mark.parametrize("product", [spectral._by_scattering, spectral._by_membership])
def test_a_row_has_no_link_through_a_label_that_it_does_not_know(product):
    task = jax.jit(_clustering.task_of, static_argnums=6)(X, Y > 0, SOME, KNOWN, KEY, 0.1, 4)
    groups, v = np.asarray(_clustering.cluster(task)), np.array([[0.5, -0.3, 0.2]] * 3)
    connection, side = jnp.array([2, 0.3, -0.5]), np.asarray(task.sides[0])
    w = sum(
        weight
        * np.outer(known, known)
        * np.select([group[:, None] == group, y[:, None] == y], [2, 0.3], -0.5)
        for weight, known, group, y in zip(v[0], KNOWN.T, groups, Y.T, strict=True)
    ) * ((side[:, None] == side) & (side >= 0))
    graph = spectral.Graph(jnp.array(groups), jnp.array(side), jnp.array(v[0]), connection, 4)
    assert_allclose(product(graph, jnp.eye(80)), w, atol=1e-12)
    lengths = spectral.squared_lengths(graph.groups, task.sides, v, connection)
    assert_allclose(lengths[0], (w**2).sum(1), atol=1e-12)


@pytest.mark.slow
def test_the_label_weights_count_only_known_cells():
    powers = np.exp(10 * pairwise(2 * Y - 1, "cosine"))
    found = liftace.fit(X, Y, key=KEY, known=KNOWN).label_weights
    assert_allclose(found, powers / powers.sum(1, keepdims=True))

    x, t, known = X[SOME], np.where(KNOWN, 2 * Y - 1, 0)[SOME], KNOWN[SOME]
    near = (cdist(x, x) + 1e9 * np.eye(len(x))).argsort(1)[:, :3]
    voters = known[near].sum(1)
    eta = (t + np.where(voters, t[near].sum(1) / np.maximum(voters, 1), t)) / 2
    expected = (t < 0).sum(0) / known.sum(0) * pairwise(eta, "correlation", known)
    assert_allclose(liftpnl.fit(X, Y, key=KEY, known=KNOWN, k=3).label_weights, expected)
    with pytest.raises(ValueError, match="cannot take unknown labels"):
        liftace.fit(X, Y, key=KEY, known=KNOWN, weights=lambda y, where: jnp.eye(3))


@pytest.mark.matrix
@pytest.mark.parametrize("name", ["llsf", "lift", "liftace", "liftpnl"])
def test_a_row_that_knows_no_label_is_absent(name):
    learner, whole = learners.get(name), np.repeat(SOME[:, None], 3, 1)
    found, expected = (learner.fit(X, Y, key=KEY, **g) for g in ({"known": whole}, {"where": SOME}))
    assert not SOME.all()
    assert_allclose(learner.scores(found, X), learner.scores(expected, X), atol=1e-6)
