"""CAMEL and IBLR-ML, against NumPy and scikit-learn versions of their definitions."""

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist, pdist
from sklearn.linear_model import Lasso, LogisticRegression

import mljax
from experiments.common import reference_splits
from mljax import camel, iblr
from mljax.ops import linalg
from tests.samples import noisy

pytestmark = pytest.mark.usefixtures("quick_compile")

X, Y = noisy(n=70, labels=5)
QUERIES = X[:20] + 0.3


def plain_camel(alpha, ridge, fit_weight, rounds):
    y, s, (n, labels) = 2.0 * Y - 1, np.zeros((5, 5)), Y.shape
    for j, others in enumerate(~np.eye(labels, dtype=bool)):
        penalty = np.abs(y[:, j] @ y[:, others]).max() / 100
        lasso = Lasso(penalty / (2 * n), fit_intercept=False, tol=1e-12, max_iter=10**5)
        s[others, j] = lasso.fit(y[:, others], y[:, j]).coef_
    g = (1 - alpha) * np.eye(labels) + alpha * s

    def kernel(rows):
        return np.exp(-cdist(rows, X, "sqeuclidean") / (2 * pdist(X).mean() ** 2))

    inverse, z = np.linalg.inv(kernel(X) / ridge + np.eye(n)), y
    for _ in range(rounds):
        b = (inverse @ z).sum(0) / inverse.sum()
        a = inverse @ (z - b)
        fitted = z - a
        z = (fitted + fit_weight * y @ g.T) @ np.linalg.inv(np.eye(labels) + fit_weight * g @ g.T)
    errors = ((fitted - z) ** 2).sum() + fit_weight * ((z @ g - y) ** 2).sum()
    return (kernel(QUERIES) @ a / ridge + b) @ g, errors + np.trace(a.T @ kernel(X) @ a) / ridge


@pytest.mark.parametrize("diagonalize", [False, True])
@pytest.mark.parametrize("values", [(0.2, 0.1, 1.0, 30), (0.9, 0.001, 3.0, 2)])
def test_camel_follows_its_definition(values, diagonalize):
    setting = dict(zip(("alpha", "ridge", "fit_weight", "rounds"), values, strict=True))
    params, (scores, objective) = (
        camel.fit(X, Y, diagonalize=diagonalize, **setting),
        plain_camel(*values),
    )
    assert_allclose(camel.scores(params, QUERIES), scores, atol=2e-3)
    assert_allclose(params.objective, objective, 1e-3)
    assert params.converged


@pytest.mark.filterwarnings("ignore:.*did not converge")
@pytest.mark.parametrize("diagonalize", [False, True])
def test_camel_in_float32_is_right_or_says_so_at_a_small_ridge(diagonalize, x64):
    x, converged = np.vstack([X[:60], X[:10]]) * [100, 10, 1, 1, 1, 1], []
    for ridge in (1e-3, 1e-4, 1e-5, 1e-6, 1e-7):
        exact = camel.scores(camel.fit(x, Y, ridge=ridge), x)
        rough = camel.fit(x.astype("f"), Y, ridge=ridge, diagonalize=diagonalize)
        converged.append(bool(rough.converged))
        assert not converged[-1] or np.abs(camel.scores(rough, x.astype("f")) - exact).max() < 0.1
    assert converged[0] and not converged[-1]


def test_camels_grid_shares_one_factorisation(monkeypatch):
    calls, eigh = [], linalg.eigh

    def counted(matrix):
        jax.debug.callback(lambda matrix: calls.append(matrix.shape), matrix)
        return eigh(matrix)

    monkeypatch.setattr(linalg, "eigh", counted)
    grid = {"alpha": [0, 0.5, 1], "ridge": [0.01, 0.1], "rounds": [29]}
    splits = np.arange(70) % 5 != np.arange(2)[:, None]
    result = mljax.sweep(camel, X, Y, splits, grid=grid, keep_scores=True, metrics="micro_f1")
    assert len(calls) == len(splits)
    for column, setting in enumerate(result.settings):
        expected = camel.scores(camel.fit(X, Y, where=splits[1], **setting), X)
        assert_allclose(result.scores[1, column], expected, atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("diagonalize", [False, True])
def test_camels_gradients_match_differences_where_eigenvalues_repeat(diagonalize, x64):
    x = np.vstack([X[:60], X[:10]])

    @jax.jit
    def value(t):
        setting = {"alpha": 0.3 + t[0], "ridge": 0.1 + t[1], "fit_weight": 1 + t[2]}
        params = camel.fit(x + t[3] * np.sin(x), Y, diagonalize=diagonalize, **setting)
        return (camel.scores(params, QUERIES) * np.cos(QUERIES[:, :5])).sum()

    differences = [(value(step) - value(-step)) / 2e-6 for step in 1e-6 * np.eye(4)]
    assert_allclose(jax.grad(value)(np.zeros(4)), differences, rtol=1e-4)


@pytest.mark.parametrize(("k", "c"), [(10, 100.0), (3, 0.5)])
def test_iblr_is_logistic_regression_on_the_neighbours_shares(k, c, x64):
    y = np.c_[Y, np.zeros(70), np.ones(70)]
    shares = y[(cdist(X, X) + 1e9 * np.eye(70)).argsort(1)[:, :k]].mean(1)
    queried = y[cdist(QUERIES, X).argsort(1)[:, :k]].mean(1)
    params = iblr.fit(X, y, k=k, c=c, tol=1e-12, max_k=10)
    scores = iblr.scores(params, QUERIES)
    for label in range(5):
        peer = LogisticRegression(C=c, tol=1e-12, max_iter=9999).fit(shares, y[:, label])
        assert_allclose(scores[:, label], peer.predict_proba(queried)[:, 1], atol=1e-4)
        loss = -peer.predict_log_proba(shares)[np.arange(70), Y[:, label]].sum()
        assert_allclose(params.objective[label], (peer.coef_**2).sum() / 2 + c * loss, 1e-6)
    assert_allclose(scores[:, 5:], [[0, 1]] * 20, atol=1e-12)
    assert params.converged.all()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["camel", "iblr"])
def test_reference_figures(shared, catalog, name):
    table = pd.read_csv(shared / "reference_first_split.tsv", sep="\t", index_col=[0, 1])
    data, names = mljax.data.load("medical"), ["micro_f1", "average_precision"]
    result = mljax.sweep(name, data.x, data.y, reference_splits(len(data.y))[:1], metrics=names)
    assert_allclose(result.to_frame().value, table.loc[("medical", name), names], atol=0.01)
    assert result.converged.all()
