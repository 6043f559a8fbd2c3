import jax
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Lasso

from mljax import llsf
from tests.samples import noisy

X, Y = noisy(d=12)
Y[:, 3] = 0


def plain_llsf(x, y, alpha, beta, gamma, steps):
    lengths = np.maximum(np.linalg.norm(y, axis=0), 1)
    r = 1 - (y.T @ y) / np.outer(lengths, lengths)
    np.fill_diagonal(r, 0)
    gram = x.T @ x
    w = before = np.linalg.solve(gram + gamma * np.eye(len(gram)), x.T @ y)
    lipschitz = np.sqrt(2 * (np.linalg.norm(gram, 2) ** 2 + np.linalg.norm(alpha * r, 2) ** 2))
    b = b_before = 1
    for _ in range(steps):
        ahead = w + (b_before - 1) / b * (w - before)
        moved = ahead - (gram @ ahead - x.T @ y + alpha * ahead @ r) / lipschitz
        before, w = w, np.sign(moved) * np.maximum(np.abs(moved) - beta / lipschitz, 0)
        b_before, b = b, (1 + np.sqrt(1 + 4 * b**2)) / 2
    loss = np.square(x @ w - y).sum() / 2
    return w, loss + alpha / 2 * np.trace(r @ w.T @ w) + beta * np.abs(w).sum()


@pytest.mark.parametrize(
    ("normalize", "bias", "steps"), [(True, True, 100), (True, False, 4), (False, True, 4)]
)
def test_matches_numpy(x64, normalize, bias, steps):
    design = X / np.linalg.norm(X, axis=1, keepdims=True) if normalize else X
    design = np.column_stack([design, np.ones(len(X))]) if bias else design
    w, objective = plain_llsf(design, Y, 0.5, 2.0, 0.3, steps)
    params = llsf.fit(
        X, Y, alpha=0.5, beta=2, gamma=0.3, steps=steps, normalize=normalize, bias=bias
    )
    assert_allclose(llsf.scores(params, X), design @ w, atol=1e-9)
    assert_allclose(params.objective, objective)
    assert_array_equal(llsf.selected(params), w[:12] != 0)
    assert params.steps == steps and params.converged


@pytest.mark.usefixtures("quick_compile")
@pytest.mark.parametrize(
    ("optimizer", "within"),
    [(None, 1e-4), (optax.adam(optax.cosine_decay_schedule(0.01, 500)), 0.01)],
)
def test_without_alpha_it_is_the_lasso(optimizer, within):
    options = {"steps": 500, "normalize": False, "bias": False, "optimizer": optimizer}
    params = llsf.fit(X, Y, alpha=0, beta=6, **options)
    lasso = Lasso(6 / len(X), fit_intercept=False, tol=1e-10).fit(X, Y[:, :3])
    assert_allclose(llsf.scores(params, X)[:, :3], lasso.predict(X), atol=within)


@pytest.mark.slow
def test_the_optimizer_is_used():
    frozen = llsf.fit(X, Y, optimizer=optax.set_to_zero())
    assert_allclose(frozen.weights, llsf.fit(X, Y, steps=0).weights, atol=1e-6)
    assert llsf.fit(X, Y, optimizer=optax.lbfgs(), steps=5).objective < frozen.objective


def test_a_runaway_fit_says_so():
    assert not llsf.fit(X, Y, alpha=30).converged


@pytest.mark.filterwarnings("ignore:LLSF did not converge")
def test_features_that_swamp_the_ridge_stay_finite():
    x = 10000 + np.tile(Y[:, :2], 10)
    assert np.isfinite(llsf.scores(llsf.fit(x, Y, normalize=False), x)).all()


def test_bad_hyperparameters():
    with pytest.raises(ValueError, match="alpha must be at least 0"):
        llsf.fit(X, Y, alpha=-1)
    with pytest.raises(ValueError, match=r"one number.*mljax\.sweep"):
        llsf.fit(X, Y, beta=[0.1, 1])
    with pytest.raises(ValueError, match="static_argnames"):
        jax.jit(llsf.fit)(X, Y, steps=5)
    with pytest.raises(ValueError, match="optax transformation"):
        llsf.fit(X, Y, optimizer="adam")
