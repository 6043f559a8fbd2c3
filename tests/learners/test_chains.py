"""Chains and calibrated label ranking, against the same methods on LIBSVM."""

from itertools import combinations

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.multioutput import ClassifierChain
from sklearn.svm import SVC

import mljax
from mljax import cc, checks, clr, ecc
from mljax.runtime import row_blocks
from mljax.solvers.svm import dual, many, working_set
from tests.samples import masks, noisy

pytestmark = pytest.mark.usefixtures("quick_compile", "x64")

X, Y = noisy()
QUERIES = noisy(n=60, seed=1)[0]
KEY = jax.random.key(0)
LIBSVM = SVC(kernel="linear", tol=1e-8)


def chain_margins(x, y, order):
    return ClassifierChain(LIBSVM, order=list(order)).fit(x, y).decision_function(QUERIES)


@pytest.mark.parametrize("order", [None, (2, 0, 3, 1), "random"])
def test_a_chain_equals_scikit_learns(order):
    params = cc.fit(X, Y, order=order, key=KEY, tol=1e-10)
    assert params.converged.all()
    if order != "random":
        assert_array_equal(params.order, order or range(4))
    assert_allclose(cc.scores(params, QUERIES), chain_margins(X, Y, params.order), atol=2e-3)


@pytest.mark.parametrize("order", [(0, 1, 2), (0, 1, 1, 2), (1, 2, 3, 4), "reverse"])
def test_a_bad_order_is_named(order):
    with pytest.raises(ValueError, match="list each of 0 to 3 once"):
        cc.fit(X, Y, order=order)


@pytest.mark.slow
def test_orders_are_swept_and_a_bad_traced_one_gives_nan():
    orders, where = [(0, 1, 2, 3), (3, 1, 0, 2)], masks(len(X), 1)
    found = mljax.sweep(cc, X, Y, where, grid={"order": orders}, keep_scores=True).scores[0]
    for scores, order in zip(found, orders, strict=True):
        assert_allclose(scores, cc.scores(cc.fit(X, Y, where=where[0], order=order), X), atol=1e-4)
    assert np.isnan(cc.scores(jax.jit(cc.fit)(X, Y, order=np.zeros(4, int)), X)).all()


@pytest.mark.slow
def test_an_ensemble_is_the_vote_of_its_chains():
    orders, samples = map(np.asarray, ecc.draw(KEY, np.ones(len(X), bool), 4, 10, 0.67))
    assert_array_equal(samples.sum(1), 80)
    assert len(np.unique(orders, axis=0)) > 5 and len(np.unique(samples, axis=0)) == 10
    votes = sum(chain_margins(X[s], Y[s], o) > 0 for o, s in zip(orders, samples, strict=True))
    params = ecc.fit(X, Y, key=KEY, tol=1e-10)
    assert_allclose(ecc.scores(params, QUERIES), votes / 10)
    assert (votes == 5).any()
    assert_array_equal(ecc.predict(params, QUERIES), votes >= 5)


def margins(x, label, queries):
    if len(set(label)) < 2:
        return np.full(len(queries), np.sign((2.0 * label - 1).sum()))
    return LIBSVM.fit(x, label).decision_function(queries)


def calibrated_ranking(x, y, queries):
    m = np.column_stack([margins(x, label, queries) for label in y.T])
    votes = (m > 0) * 1.0
    for j, k in combinations(range(y.shape[1]), 2):
        rows = y[:, j] != y[:, k]
        margin = margins(x[rows], y[rows, j], queries)
        votes[:, j] += margin > 0
        votes[:, k] += margin < 0
    return votes - (m <= 0).sum(1, keepdims=True) + m / (2 * (1 + np.abs(m)))


def test_clr_with_a_repeated_label_and_a_nested_one():
    y = np.column_stack([Y, Y[:, 0], Y[:, 0] & Y[:, 1]])
    params = clr.fit(X, y, tol=1e-10)
    assert params.converged.all()
    assert_allclose(clr.scores(params, QUERIES), calibrated_ranking(X, y, QUERIES), atol=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("way", ["dense", "sparse", "giving up on the dual"])
def test_clr_on_many_rare_labels(way, monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.random((170, 100)) * (rng.random((170, 100)) < 0.3)
    y = (rng.random((150, 12)) < np.geomspace(0.03, 0.5, 12)).astype(int)
    y[:, 1] = y[:, 0]
    x, queries = x[:150], x[150:]
    expected, traced = calibrated_ranking(x, y, queries), []
    in_the_dual = many._in_the_dual
    monkeypatch.setattr(many, "_in_the_dual", lambda *a: traced.append(a) or in_the_dual(*a))
    if way == "sparse":
        monkeypatch.setattr(checks.arrays, "_dense_entries", lambda: 0)
        monkeypatch.setattr(checks.arrays, "_is_better_sparse", lambda *_: True)
        x = sparse.csr_array(x)
    monkeypatch.setattr(many, "_MOST_STEPS", 3 if way.startswith("giving") else 1000)
    with mljax.memory_budget(1_500_000_000 + len(way)):  # A trace of its own, in several blocks.
        monkeypatch.setattr(row_blocks, "_BYTES_PER_ELEMENT", 12_000)
        params = clr.fit(x, y, tol=1e-9)
    assert params.converged.all() and traced
    assert_allclose(clr.scores(params, queries), expected, atol=2e-3)


@pytest.mark.parametrize("method", ["optax", "smo"])
@pytest.mark.parametrize("smoothing", [0.0, 0.5])
def test_the_dual_equals_the_primal(smoothing, method):
    x, y = noisy(n=30, d=40, labels=1)
    t, kernel = np.r_[2.0 * y[:25, 0] - 1, np.zeros(5)], jax.numpy.asarray(x @ x.T)
    start, limits = working_set.start(jax.numpy.asarray(t), 0.02), working_set.Limits(0, 1e-9, 999)
    softness = jax.numpy.full(30, smoothing / 0.02)
    found, _, converged = working_set.solve(dual._METHODS[method], kernel, start, softness, limits)
    params = mljax.br.fit(x[:25], y[:25], c=0.02, hinge_smoothing=smoothing, tol=1e-12)
    assert converged
    assert_allclose(found.beta @ (t + found.slope) / 2, params.objective[0], rtol=1e-6)
    assert_allclose(kernel @ found.beta + found.bias, mljax.br.scores(params, x)[:, 0], atol=1e-4)


@pytest.mark.slow
def test_clrs_derivative_is_brs():
    def margins(learner, c):
        return learner.fit(X, Y, c=c).machines.weights.sum()

    slope, expected = (jax.grad(margins, 1)(learner, 0.05) for learner in (clr, mljax.br))
    assert abs(expected) > 0.1
    assert_allclose(slope, expected, rtol=1e-6)
    whole = jax.jit(lambda c: clr.fit(X, Y, c=c, tol=1e-10).objective)
    assert_allclose(jax.grad(whole)(0.05), (whole(0.0501) - whole(0.0499)) / 2e-4, rtol=1e-3)


def test_too_many_pairs_are_refused_before_any_work(monkeypatch):
    monkeypatch.setattr(clr.svm, "fit_each", None)
    y = np.random.default_rng(0).random((len(X), 983)) < 0.02
    for job in (clr.fit, lambda x, y: mljax.sweep(clr, x, y, masks(len(X)))):
        with pytest.raises(ValueError, match=r"983 labels make 482,653 pairs.*max_pairs"):
            job(X, y)
