"""Rank-SVM, BP-MLL and MLLS, against their definitions in NumPy and SciPy."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import minimize
from scipy.spatial.distance import cdist, pdist

import mljax
from mljax import bpmll, metrics, mlls, rank_svm
from mljax.ops.sparse import from_scipy
from tests.samples import noisy

pytestmark = pytest.mark.usefixtures("quick_compile")

X, Y = noisy(n=40, d=3)
QUERIES = noisy(n=30, d=3, seed=1)[0]
RANKED = Y.any(1) & ~Y.all(1)
KEY = jax.random.key(0)


def less_learned_threshold(training, asked):
    targets = []
    for f, true in zip(training[RANKED], Y[RANKED], strict=True):
        s = np.sort(f)
        cuts = np.r_[s[0] - 0.1, (s[1:] + s[:-1]) / 2, s[-1] + 0.1]
        targets.append(cuts[np.argmin([((f > cut) != true).sum() for cut in cuts])])
    inputs = np.c_[training[RANKED], np.ones(RANKED.sum())]
    fitted = np.linalg.pinv(inputs, rcond=1e-10) @ targets
    return asked - (asked @ fitted[:-1] + fitted[-1])[:, None]


KERNELS = {
    "linear": lambda a, b: a @ b.T,
    "poly": lambda a, b: (a @ b.T + 1) ** 3,
    "rbf": lambda a, b: np.exp(-2 * (cdist(a, b) / np.median(pdist(X))) ** 2),
}


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("kind", ["linear", "rbf", pytest.param("poly", marks=pytest.mark.slow)])
def test_rank_svm_reaches_the_optimum_of_its_dual(kind):
    rows, true, false = np.nonzero(Y[:, :, None] > Y[:, None])
    signs, kernel = np.eye(4)[true] - np.eye(4)[false], KERNELS[kind](X, X)
    quadratic = kernel[np.ix_(rows, rows)] * (signs @ signs.T)
    ceilings = 0.7 / (Y.sum(1) * (1 - Y).sum(1))[rows]
    dual = minimize(
        lambda a: (a @ quadratic @ a / 2 - a.sum(), quadratic @ a - 1),
        np.zeros(len(rows)),
        jac=True,
        bounds=[(0, ceiling) for ceiling in ceilings],
        constraints={"type": "eq", "fun": lambda a: a @ signs[:, 1:]},
        options={"maxiter": 2000, "ftol": 1e-13},
    )
    options = {"c": 0.7, "kernel": kind, "tol": 1e-10}
    options |= {"poly": {"degree": 3}, "rbf": {"width": 2.0}}.get(kind, {})
    params = rank_svm.fit(X, Y, **options)
    assert params.converged and not RANKED.all()
    assert_allclose(params.objective, -dual.fun, rtol=1e-6)

    def products(x):
        return KERNELS[kind](x, X[rows]) @ (dual.x[:, None] * signs)

    # The biases put the pairs with a free dual on the margin.
    free = (dual.x > 1e-6) & (dual.x < ceilings - 1e-6)
    bias = np.linalg.pinv(signs[free]) @ (1 - (products(X)[rows] * signs).sum(1))[free]
    expected = less_learned_threshold(products(X) + bias, products(QUERIES) + bias)
    assert_allclose(rank_svm.scores(params, QUERIES), expected, atol=2e-3, rtol=1e-3)
    thin = rank_svm.fit(from_scipy(sparse.csr_array(X)), Y, **options)
    assert_allclose(rank_svm.scores(thin, QUERIES), expected, atol=2e-3, rtol=1e-3)


@pytest.mark.slow
def test_rank_svms_arguments():
    with pytest.raises(ValueError, match="linear, poly, rbf"):
        rank_svm.fit(X, Y, kernel="gaussian")
    with pytest.warns(UserWarning, match="degree has no effect unless kernel is 'poly'"):
        rank_svm.fit(X, Y, degree=8)
    with pytest.raises(ValueError, match="degree 8 overflows float32"):
        rank_svm.fit(1000 * X, Y, kernel="poly", degree=8)
    with pytest.raises(ValueError, match="max_true is 1, but a row has 3"):
        rank_svm.fit(X, Y, max_true=1)
    assert np.isnan(rank_svm.scores(jax.jit(lambda y: rank_svm.fit(X, y, max_true=1))(Y), X)).all()


@pytest.mark.slow
def test_rank_svm_gives_the_published_figures(shared):
    train, test = (
        mljax.data.load(shared / f"data/yeast-{part}.arff") for part in ("train", "test")
    )
    scores = rank_svm.scores(rank_svm.fit(train.x, train.y, kernel="poly", degree=8), test.x)
    ranking = metrics.ranking_loss, metrics.one_error, metrics.average_precision
    found = [metrics.hamming_loss(test.y, scores > 0), *(m(test.y, scores) for m in ranking)]
    assert_allclose(found, [0.196, 0.163, 0.217, 0.773], atol=0.01)


@pytest.mark.usefixtures("x64")
def test_bpmll_ends_where_its_loss_is_flat():
    params = bpmll.fit(X, Y, key=KEY, hidden=4, decay=0.1, steps=3000)
    first, second = jax.device_get(params.layers)
    scale = 1.6 / np.ptp(X, axis=0)
    parts = [first.weights / scale[:, None], first.bias, second.weights, second.bias]
    found = np.concatenate([part.ravel() for part in parts])

    def outputs(v, x):
        hidden = np.tanh((x - X.mean(0)) * scale @ v[:12].reshape(3, 4) + v[12:16])
        return np.tanh(hidden @ v[16:32].reshape(4, 4) + v[32:])

    def loss(v):
        rows = zip(outputs(v, X)[RANKED], Y[RANKED] > 0, strict=True)
        return sum(np.exp(o[~true][:, None] - o[true]).mean() for o, true in rows) + 0.1 * v @ v

    assert params.converged
    assert_allclose(params.objective, loss(found), rtol=1e-10)
    assert minimize(loss, found).fun > 0.999 * loss(found)
    expected = less_learned_threshold(outputs(found, X), outputs(found, QUERIES))
    assert_allclose(bpmll.scores(params, QUERIES), expected, atol=1e-8)
    assert bpmll.fit(np.tile(X, 4), Y, key=KEY, steps=1).layers[0].bias.shape == (3,)


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize(("features", "rank"), [(8, None), (8, 4), (60, 1)])
def test_mlls_against_numpy(features, rank):
    x, y = noisy(n=60, d=features, labels=5)
    unit, signs = (x + 1) / np.linalg.norm(x + 1, axis=1, keepdims=True), 2 * y[:40] - 1
    z = unit - unit[:40].mean(0)
    g, h = z[:40].T @ z[:40] / 40, z[:40].T @ signs / 40
    r, b = (np.linalg.solve(g + penalty * np.eye(features), h) for penalty in (1e-3, 0.051))
    e = np.linalg.eigh(b.T @ r)[1][:, -(rank or 2) :]
    expected = z @ (b + (r - b) @ e @ e.T) + signs.mean(0)
    params = mlls.fit(x[:40] + 1, y[:40], alpha=0.05, beta=1e-3, rank=rank)
    assert_allclose(mlls.scores(params, x + 1), expected, atol=1e-8)


@pytest.mark.slow
@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize(("learner", "name"), [(mlls, "alpha"), (bpmll, "decay")])
def test_the_gradient_through_the_fit(learner, name):
    y = np.c_[Y, np.zeros((len(Y), 2))] if learner is mlls else Y  # Repeated eigenvalues.
    options = {"rank": 2} if learner is mlls else {"hidden": 5, "steps": 20}

    def quality(value):
        params = learner.fit(X, y, key=KEY, **{name: value}, **options)
        return (learner.scores(params, QUERIES) ** 2).mean()

    difference = (quality(0.1 + 1e-6) - quality(0.1 - 1e-6)) / 2e-6
    assert_allclose(jax.grad(quality)(0.1), difference, rtol=1e-3)
