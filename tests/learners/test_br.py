"""BR, and through it the SVM that the LIFT family shares."""

import jax
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.svm import SVC

import mljax
from mljax import br
from tests.samples import noisy

X, Y = noisy()


def objective(w, margins, y, c):
    return w @ w / 2 + c * np.maximum(0, 1 - (2 * y - 1) * margins).sum()


def libsvm(x, y, c=1.0, tol=1e-7):
    """Margins (n, L) and objectives (L,)."""
    fits = [SVC(kernel="linear", C=c, tol=tol).fit(x, column) for column in y.T]
    margins = np.column_stack([fit.decision_function(x) for fit in fits])
    weights = [fit.coef_[0] for fit in fits]
    return margins, np.array(
        [objective(*one, c) for one in zip(weights, margins.T, y.T, strict=True)]
    )


@pytest.mark.parametrize("c", [0.01, 1.0, 30.0])
@pytest.mark.parametrize("shape", [(120, 6), (30, 80)], ids=["tall", "wide and separable"])
def test_solves_libsvms_problem(shape, c):
    x, y = noisy(*shape)
    params = br.fit(x, y, c=c)
    margins = np.asarray(br.scores(params, x))
    reached = [
        objective(*one, c) for one in zip(params.machines.weights, margins.T, y.T, strict=True)
    ]
    assert params.converged.all()
    assert_allclose(params.objective, reached, rtol=1e-4)
    assert_allclose(reached, libsvm(x, y, c)[1], rtol=5e-4)


@pytest.mark.slow
def test_a_tight_tolerance_gives_libsvms_margins(x64):
    params = br.fit(X, Y, tol=1e-11)
    assert params.converged.all()
    assert_allclose(br.scores(params, X), libsvm(X, Y)[0], atol=1e-4)


@pytest.mark.slow
def test_unscaled_emotions(catalog):
    data = mljax.data.load("emotions")
    margins, objectives = libsvm(data.x, data.y, tol=1e-3)
    params = br.fit(data.x, data.y)
    assert params.converged.all()
    assert (params.objective <= 1.001 * objectives).all()
    assert (br.predict(params, data.x) == (margins > 0)).mean() >= 0.995


def test_a_fit_that_stops_early_says_so():
    params = br.fit(X, Y, max_steps=3)
    assert params.steps.tolist() == [3] * 4 and not params.converged.any()
    assert (params.objective > br.fit(X, Y).objective).all()


@pytest.mark.slow
@pytest.mark.parametrize("probability", [False, True])
def test_constant_labels_rank_outside_all_others(probability):
    y = np.column_stack([np.zeros(len(Y)), Y[:, :2], np.ones(len(Y))])
    params = br.fit(X, y, probability=probability)
    scores = br.scores(params, 1000 * X)
    assert np.isfinite(scores).all() and params.converged.all()
    assert (scores[:, :1] < scores[:, 1:3]).all() and (scores[:, 1:3] < scores[:, 3:]).all()
    assert_array_equal(br.predict(params, X)[:, [0, 3]], y[:, [0, 3]])


@pytest.mark.usefixtures("quick_compile")
@pytest.mark.parametrize(
    "optimizer", [optax.adam(optax.cosine_decay_schedule(0.1, 3000)), optax.lbfgs()]
)
def test_any_optax_optimizer(optimizer):
    assert_allclose(br.fit(X, Y, optimizer=optimizer).objective, libsvm(X, Y)[1], rtol=2e-3)


@pytest.mark.slow
def test_an_optimizer_that_goes_nowhere_has_not_converged():
    assert not br.fit(X, Y, optimizer=optax.set_to_zero(), max_steps=200).converged.any()


def plain_platt(x, y):
    fold = np.zeros(len(y), int)
    for value in (0, 1):
        fold[y == value] = np.arange((y == value).sum()) % 5
    margins = np.zeros(len(y))
    for held in (fold == number for number in range(5)):
        if np.ptp(y[~held]):
            fit = SVC(kernel="linear", tol=1e-7).fit(x[~held], y[~held])
            margins[held] = fit.decision_function(x[held])
        else:
            margins[held] = 2 * y[~held][0] - 1
    target = np.where(y, (y.sum() + 1) / (y.sum() + 2), 1 / (len(y) - y.sum() + 2))

    def loss(line):
        logits = line[0] * margins + line[1]
        return (np.logaddexp(0, logits) - target * logits).sum()

    slope, intercept = minimize(loss, [0, 0], tol=1e-10).x
    return expit(slope * libsvm(x, y[:, None])[0][:, 0] + intercept)


@pytest.mark.usefixtures("quick_compile")
def test_probabilities_are_platts(x64):
    once = np.arange(len(X)) == np.square(X).sum(1).argmax()
    y = np.column_stack([Y[:, :3], once])
    params = br.fit(X, y, probability=True, tol=1e-10)
    expected = np.column_stack([plain_platt(X, column) for column in y.T])
    assert_allclose(br.scores(params, X), expected, atol=1e-3)
    assert br.threshold(params) == 0.5
    assert_array_equal(br.predict(params, X), br.scores(params, X) > 0.5)


@pytest.mark.usefixtures("quick_compile")
def test_bad_c():
    with pytest.raises(ValueError, match="c must be positive"):
        br.fit(X, Y, c=0)
    params = jax.jit(br.fit)(X, Y, c=-1.0)
    assert np.isnan(br.scores(params, X)).all() and not params.converged.any()
