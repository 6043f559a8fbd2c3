"""ML-DT against scikit-learn's tree, and the forest against a plain walk of its own trees."""

from functools import partial

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.tree import DecisionTreeClassifier

import mljax
from mljax import forest, mldt
from mljax.ops import draws
from mljax.ops.sparse import from_scipy
from mljax.runtime import row_blocks
from mljax.solvers.trees import decision_tree, extra_trees, large_nodes
from tests.samples import noisy

pytestmark = pytest.mark.usefixtures("quick_compile")

KEY = jax.random.key(0)
X, Y = noisy(n=700, labels=7)
X = np.where(np.abs(X) > 0.4, X, 0).round(2).astype(np.float32)
X, Y, QUERIES, TRUTH = X[:400], Y[:400], X[400:] + np.float32(1e-3), Y[400:]


@pytest.mark.parametrize("min_leaf", [15, 40])
def test_mldt_equals_scikit_learns_tree_even_in_small_blocks(min_leaf, monkeypatch):
    oracle = DecisionTreeClassifier(criterion="entropy", min_samples_leaf=min_leaf).fit(X, Y)
    expected = np.column_stack([p[:, 1] for p in oracle.predict_proba(QUERIES)])
    assert_allclose(mldt.scores(mldt.fit(X, Y, min_leaf=min_leaf), QUERIES), expected, atol=1e-6)
    monkeypatch.setattr(row_blocks, "height", lambda *_, **__: 37)
    monkeypatch.setattr(decision_tree, "_MOST_DENSE_ENTRIES", 0)
    rows, queries = (from_scipy(sparse.csr_array(x)) for x in (X, QUERIES))
    assert_allclose(mldt.scores(mldt.fit(rows, Y, min_leaf=min_leaf), queries), expected, atol=1e-6)


def test_mldt_by_hand():
    x, y = np.array([[-2.0], [-1], [0], [0], [3], [5]]), np.c_[[1, 1, 0, 1, 0, 0]]
    scores = mldt.scores(mldt.fit(x, y, min_leaf=1), [[-0.6], [-0.4], [1.4], [1.6]])
    assert_array_equal(scores[:, 0], [1, 0.5, 0.5, 0])


def leaf_of(tree, row):
    feature, cut, children = tree
    node = children[0, 0]
    while node >= 0:
        node = children[node, int(row[feature[node]] > cut[node])]
    return node


@pytest.mark.parametrize("min_leaf", [1, 7])
def test_the_forests_scores_are_mean_leaf_shares_and_its_threshold_is_pcut(min_leaf):
    x = np.vstack([X[:300], X[:100]])  # Equal rows with other labels cannot be parted.
    params = jax.device_get(
        forest.fit(x, Y, key=KEY, trees=20, min_leaf=min_leaf, hold_out_copies=False)
    )
    asked, shares, unseen = np.vstack([x, QUERIES]), [], []
    for *tree, sample in zip(*params.trees, params.samples, strict=True):
        leaves = np.array([leaf_of(tree, row) for row in asked])
        members = {leaf: sample[leaves[sample] == leaf] for leaf in set(leaves)}
        assert min(map(len, members.values())) >= min_leaf
        if min_leaf == 1:
            assert all(
                not np.ptp(Y[m], axis=0).any() or not np.ptp(x[m], axis=0).any()
                for m in members.values()
            )
        shares.append([Y[members[leaf]].mean(0) for leaf in leaves])
        unseen.append(~np.isin(np.arange(400), sample))
    shares, unseen = np.array(shares), np.array(unseen)[..., None]
    assert abs(unseen.mean() - np.exp(-1)) < 0.015
    assert_allclose(forest.scores(params, asked), shares.mean(0), atol=1e-6)
    loo = (shares[:, :400] * unseen).sum(0) / unseen.sum(0)
    assert_allclose(forest.loo_scores(params), loo, atol=1e-6)
    assert params.threshold == mljax.thresholds.pcut(Y, params.loo).threshold[0]


@pytest.mark.slow
def test_the_forest_is_as_good_as_scikit_learns_and_as_greedy():
    for candidates in (1, 6):
        oracle = ExtraTreesRegressor(max_features=candidates, bootstrap=True, random_state=0).fit(
            X, Y
        )
        params = forest.fit(X, Y, key=KEY, candidates=candidates)
        errors = [
            ((s - TRUTH) ** 2).mean()
            for s in (forest.scores(params, QUERIES), oracle.predict(QUERIES))
        ]
        assert errors[0] == pytest.approx(errors[1], rel=0.04)
        splits = np.mean([tree.get_n_leaves() - 1 for tree in oracle.estimators_])
        assert decision_tree.is_split(params.trees).sum(1).mean() == pytest.approx(splits, rel=0.04)


@pytest.mark.slow
def test_wide_sparse_rows_are_parted_whatever_the_workspace(monkeypatch):
    x = sparse.csr_array((np.ones(80), (np.arange(80), 1000 * np.arange(80))), (80, 10**5), "f")
    params = forest.fit(x, Y[:80], key=KEY, trees=3, candidates=2)
    in_all = np.all([np.isin(np.arange(80), sample) for sample in params.samples], 0)
    assert_array_equal(forest.scores(params, x)[in_all], Y[:80][in_all])
    monkeypatch.setattr(row_blocks, "height", lambda *_, **__: 1)
    monkeypatch.setattr(decision_tree, "_MOST_DENSE_ENTRIES", 0)
    with mljax.memory_budget("3.21GB"):
        jax.tree.map(
            assert_array_equal, forest.fit(x, Y[:80], key=KEY, trees=3, candidates=2), params
        )


@pytest.mark.parametrize("case", ["plain", pytest.param("awkward", marks=pytest.mark.slow)])
def test_large_sparse_nodes_get_the_splits_of_dense_ones(case, monkeypatch):
    rng, (n, d) = np.random.default_rng(0), (400, 300)
    x = (rng.integers(-3, 6, (n, d)) * (rng.random((n, d)) < 0.01)).astype("f")
    x[:, :3], x[350:] = X[:, :3], x[:50]  # Full columns, and copies.
    options = {"key": KEY, "trees": 4}
    if case == "awkward":
        weight, known = rng.integers(0, 4, n), rng.random(Y.shape) < 0.8
        options |= {"where": rng.random(n) < 0.8, "sample_weight": weight, "known": known}
        options |= {"min_leaf": 2, "candidates": 60}
        monkeypatch.setattr(row_blocks, "height", lambda *_, **__: 1)  # Some nodes do not fit.
    split, nodes = large_nodes.split, []

    def counted(*args):
        growth = split(*args)
        jax.debug.callback(nodes.append, (growth.trees.children >= 0).sum())
        return growth

    monkeypatch.setattr(large_nodes, "split", counted)
    monkeypatch.setattr(extra_trees, "_DENSE_ROWS_PER_ENTRY", 0)
    found = forest.fit(from_scipy(sparse.csr_array(x)), Y, **options)
    jax.tree.map(partial(assert_allclose, atol=1e-6), found, forest.fit(x, Y, **options))
    assert len(nodes) == 1 and nodes[0] > 40


def test_rare_features_do_not_stop_a_forest_with_large_leaves():
    x = (np.random.default_rng(0).random((200, 2000)) < 0.002).astype("f")
    x[:, :3] = Y[:200, :3]
    params = forest.fit(x, Y[:200, :3], key=KEY, trees=20, min_leaf=10)
    assert (forest.predict(params, x) == Y[:200, :3]).mean() > 0.95


def test_draws_are_uniform_and_independent():
    values = np.asarray(draws.uniform(7, np.arange(300)[:, None], np.arange(300)))
    assert stats.kstest(values.ravel(), "uniform").pvalue > 0.01
    for one, other in (
        (values[1:], values[:-1]),
        (values[:, 1:], values[:, :-1]),
        (values, values.T),
    ):
        assert abs(np.corrcoef(one.ravel(), other.ravel())[0, 1]) < 0.015
