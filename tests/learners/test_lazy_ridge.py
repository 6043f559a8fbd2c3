"""Lazy ridge, against SciPy and scikit-learn versions of its definition."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse.linalg import cg
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import Ridge
from sklearn.metrics import f1_score
from sklearn.preprocessing import normalize

import mljax
from mljax import lazy_ridge, metrics
from mljax.solvers import lanczos
from tests.samples import many_labels, noisy

pytestmark = pytest.mark.usefixtures("quick_compile")

X, Y = many_labels()
TRAIN = np.arange(320) < 280


def vote(cosines, k):
    near = np.argsort(-cosines, kind="stable")[:k]
    says = np.zeros(len(cosines))
    says[near] = np.maximum(cosines[near], 0) ** 2
    return says / max(says.sum(), 1e-300)


def by_definition(rows, y, query, ridge=1.0, k=64, among="all"):
    cosines, a = rows @ query, np.zeros(len(rows))
    v = vote(cosines, k)
    used = np.flatnonzero((v > 0) | (among == "all"))
    if cosines[used].any():
        matrix = rows[used] @ rows[used].T + ridge * np.eye(len(used))
        a[used] = cg(matrix, cosines[used], rtol=1e-14, maxiter=8)[0]
    return (a + (1 - a.sum()) / len(rows) + v / 2) @ y


@pytest.mark.parametrize("steps", [1, 3, 9])
def test_the_solver_takes_the_steps_of_conjugate_gradients(steps, x64):
    rng = np.random.default_rng(0)
    root, b = rng.normal(size=(30, 20)), rng.normal(size=(30, 3)) * [1, 1, 0]
    found = jax.jit(lambda b: lanczos.solve(lambda v: root @ (root.T @ v), b, 0.5, steps))(b)
    for column in range(3):
        expected = cg(root @ root.T + np.eye(30) / 2, b[:, column], rtol=1e-30, maxiter=steps)[0]
        assert_allclose(found[:, column], expected, atol=1e-8)


@pytest.mark.parametrize("among", ["all", "neighbours"])
@pytest.mark.parametrize("is_sparse", [True, False])
def test_scores_follow_the_definition(among, is_sparse, x64, request):
    x = X * np.random.default_rng(0).integers(1, 1000, X.shape)  # So that no cosines tie.
    weigh = TfidfTransformer(sublinear_tf=True).fit(x.tocsr()[TRAIN])
    rows, y = weigh.transform(x).toarray(), Y.toarray()
    if is_sparse:
        request.getfixturevalue("always_sparse")
    setting = {"ridge": 0.7, "k": 20, "among": among}
    params = lazy_ridge.fit(x, Y if is_sparse else y, where=TRAIN, **setting)
    asked = np.r_[3, 280:320]
    expected = [by_definition(rows[TRAIN], y[TRAIN], row, **setting) for row in rows[asked]]
    assert_allclose(lazy_ridge.scores(params, x.tocsr()[asked]), expected, atol=1e-6)
    assert_allclose(expected[0], y[TRAIN].mean(0))  # An empty row gets the prior.


def test_with_few_features_it_is_exactly_ridge_regression_and_counts_can_be_declined(x64):
    x, y = noisy()
    for features, options in ((x, {}), (np.abs(10 * x).round(), {"idf": False})):
        rows, mean = normalize(features), y[:100].mean(0)
        ridge = Ridge(alpha=2, fit_intercept=False).fit(rows[:100], y[:100] - mean)
        votes = np.array([vote(rows[:100] @ row, 64) for row in rows[100:]]) @ y[:100]
        params = lazy_ridge.fit(features[:100], y[:100], ridge=2, **options)
        expected = mean + ridge.predict(rows[100:]) + votes / 2
        assert_allclose(lazy_ridge.scores(params, features[100:]), expected, atol=1e-7)


@pytest.mark.parametrize("apart", ["rows", "copies", "groups"])
def test_the_threshold_is_the_best_for_rows_scored_without_themselves(apart, x64):
    x, y = noisy(n=60, d=20, labels=6)
    unit = np.arange(60) if apart == "rows" else np.arange(60) // 2
    x, y = x[unit] + (apart == "groups") * x / 100, y[unit]
    rows, others = normalize(x), unit[:, None] != unit
    unseen = np.array([by_definition(rows[m], y[m], r) for r, m in zip(rows, others, strict=True)])
    params = lazy_ridge.fit(x, y, groups=unit if apart == "groups" else None)
    values = [f1_score(y, unseen > cut, average="micro") for cut in np.arange(1, 100) / 100]
    assert values[round(100 * float(params.threshold)) - 1] == max(values)


def test_float32_follows_float64_where_one_direction_dominates():
    data = mljax.data.load("digits")
    x, y = data.x[:600], data.y[:600]
    with jax.enable_x64():
        expected = lazy_ridge.scores(lazy_ridge.fit(x[64:], y[64:]), x[:64])
    assert_allclose(lazy_ridge.scores(lazy_ridge.fit(x[64:], y[64:]), x[:64]), expected, atol=1e-3)


def test_a_column_that_makes_all_cosines_equal_is_named():
    x, y = noisy()
    with pytest.warns(UserWarning, match="Feature 2 is so large that the rows all point one way"):
        lazy_ridge.fit(x + 2000 * np.eye(6)[2], y)


def test_a_tiny_ridge_on_few_features_is_not_lost_to_rounding():
    x, y = noisy(d=3)
    with jax.enable_x64():
        expected = lazy_ridge.scores(lazy_ridge.fit(x, y, ridge=1e-6), x)
    assert_allclose(lazy_ridge.scores(lazy_ridge.fit(x, y, ridge=1e-6), x), expected, atol=0.02)


def test_many_rows_or_entries_are_solved_among_the_neighbours(monkeypatch):
    x, y = noisy()
    few = np.arange(120) < 100
    for limit, size in (("MOST_ROWS", 100), ("MOST_ENTRIES", 600)):
        with monkeypatch.context() as patch:
            patch.setattr(lazy_ridge, limit, size)
            assert lazy_ridge.fit(x, y).columns is None
            assert lazy_ridge.fit(x, y, where=few).columns is not None
    monkeypatch.setattr(lazy_ridge, "MOST_ROWS", 99)
    swept = mljax.sweep(lazy_ridge, x, y, few, keep_scores=True).scores[0, 0]
    params = lazy_ridge.fit(x, y, where=few, among="neighbours")
    assert_allclose(swept, lazy_ridge.scores(params, x), atol=1e-5)


def test_a_batch_of_settings_shares_every_product_with_the_rows():
    x, y = noisy(n=77)

    def scores(ridge, k):
        return lazy_ridge.scores(lazy_ridge.fit(x, y, ridge=ridge, k=k, max_k=16), x[:9])

    text = jax.jit(jax.vmap(scores)).lower(np.ones(13), np.full(13, 5)).as_text()
    products = [line for line in text.splitlines() if "dot_general" in line and "x6x" in line]
    assert products and not any("13x" in line for line in products)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("files", "least"),
    [
        (
            ["many_labels/citeulike_t_train.txt.gz", "many_labels/citeulike_t_test.txt.gz"],
            (0.655, 0.490, 0.400, 0.138),
        ),
        (["formats/bibtex_struct.mat"], (0.640,)),
    ],
    ids=["citeulike-t", "bibtex"],
)
def test_it_beats_the_label_trees_on_real_sets(files, least, shared):
    source, *test = (shared / name for name in files)
    data = mljax.data.load(source, test=next(iter(test), None), sparse=True, sparse_labels=True)
    x, y, train = data.x, data.y, data.train
    best = mljax.top_k(lazy_ridge, lazy_ridge.fit(x[train], y[train]), x[~train])
    found = [metrics.precision_at_k(y[~train], best, k=k) for k in (1, 3, 5)]
    found += [metrics.psp_at_k(y[~train], best, k=5, propensity=metrics.propensities(y[train]))]
    assert (np.array(found[: len(least)]) >= least).all()


@pytest.mark.parametrize("among", ["all", "neighbours"])
def test_gradients_in_the_ridge_and_the_features_match_differences(among, x64):
    x, y = noisy(n=40)

    @jax.jit
    def total(ridge, shift):
        params = lazy_ridge.fit(x[:30] + shift * x[10:], y[:30], ridge=ridge, k=9, among=among)
        return (lazy_ridge.scores(params, x[30:]) * y[30:]).sum()

    expected = [(total(*(1 + step)) - total(*(1 - step))) / 2e-6 for step in 1e-6 * np.eye(2)]
    assert_allclose(jax.grad(total, (0, 1))(1.0, 1.0), expected, rtol=1e-4)
