"""The SVMs of wide data, which are tried in the dual first, and `solver="smo"`."""

from functools import partial

import jax
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.multioutput import ClassifierChain
from sklearn.svm import SVC

import mljax
from mljax import br, cc, clr, ecc
from mljax.solvers.svm import dual, hinge, many, projected, smo, working_set
from tests.learners.test_br import libsvm, objective
from tests.samples import masks, noisy

pytestmark = pytest.mark.usefixtures("quick_compile")

# No other test has these shapes, so none meets the traces that are made here.
X, Y = noisy(n=71, d=43, labels=3)
LIBSVM = SVC(kernel="linear", tol=1e-9, C=0.05)
each_solver = pytest.mark.parametrize("solver", ["optax", "smo"])


@pytest.fixture(autouse=True)
def at_any_size(monkeypatch):
    monkeypatch.setattr(many, "_FEWEST_ENTRIES", 0)
    monkeypatch.setattr(many, "_DUAL_DENSITY", 2)


@pytest.fixture
def no_primal(monkeypatch):
    """Spoils every fit that falls back on L-BFGS."""

    def spoilt(optimizer, basis, original, t, *_):
        nan, steps = t[0] * np.nan, jax.numpy.int32(0)
        return hinge.Solution(nan * original.mean, nan, t, steps, nan, steps > 0)

    monkeypatch.setattr(hinge, "solve", spoilt)
    monkeypatch.setattr(many, "_MOST_STEPS", 3000)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n", [1, 31, 64, 1000])
def test_the_highest_value_is_found_to_within_its_last_bits(n, dtype, x64):
    values = (np.random.default_rng(n).normal(size=(50, n)) - 3).astype(dtype)
    values[0], values[1], values[2, n // 2 :] = -np.inf, 0, 9
    found = np.asarray(jax.jit(jax.vmap(smo.nearly_highest))(values))
    assert_array_equal(found[:3], [0, 0, n // 2])
    assert_allclose(values[range(50), found], values.max(1), rtol=2 * n * np.finfo(dtype).eps)


@each_solver
@pytest.mark.parametrize("c", [1e-4, 0.01, 1.0, 100.0])
def test_solves_libsvms_problem(c, solver, no_primal):
    params = br.fit(X, Y, c=c, solver=solver)
    parts = zip(params.machines.weights, np.asarray(br.scores(params, X)).T, Y.T, strict=True)
    reached = [objective(*one, c) for one in parts]
    assert params.converged.all()
    assert_allclose(params.objective, reached, rtol=1e-4)
    assert_allclose(reached, libsvm(X, Y, c)[1], rtol=2e-4)


@each_solver
def test_weights_unknown_cells_and_constant_labels(solver, no_primal, x64):
    rng = np.random.default_rng(0)
    weight, known, y = rng.integers(0, 4, len(X)), rng.random(Y.shape) < 0.8, Y * [1, 1, 0]
    params = br.fit(X, y, c=0.05, tol=1e-8, sample_weight=weight, known=known, solver=solver)
    assert params.converged.all() and not br.predict(params, X)[:, 2].any()
    for label in range(2):
        rows = np.repeat(np.arange(len(X)), weight * known[:, label])
        expected = LIBSVM.fit(X[rows], y[rows, label]).decision_function(X)
        assert_allclose(br.scores(params, X)[:, label], expected, atol=1e-5)


@each_solver
def test_a_chain_equals_scikit_learns(solver, no_primal, x64):
    params = cc.fit(X, Y, order=(2, 0, 1), c=0.05, tol=1e-8, solver=solver)
    expected = ClassifierChain(LIBSVM, order=[2, 0, 1]).fit(X, Y).decision_function(X)
    assert_allclose(cc.scores(params, X), expected, atol=1e-5)


@pytest.mark.slow
def test_probabilities_and_a_rounded_hinge_equal_those_of_the_primal(monkeypatch, request, x64):
    options = {"c": 0.05, "tol": 1e-10, "hinge_smoothing": 0.3, "probability": True}
    options["class_weight"] = "balanced"
    with monkeypatch.context() as patch, mljax.memory_budget(3_000_000_071):  # Its own trace.
        patch.setattr(many, "_FEWEST_ENTRIES", np.inf)
        expected = br.scores(br.fit(X, Y, **options), X)
    request.getfixturevalue("no_primal")
    assert_allclose(br.scores(br.fit(X, Y, **options), X), expected, atol=1e-4)


def test_a_sweep_over_c_equals_single_fits(no_primal):
    [train] = masks(len(X), 1)
    result = mljax.sweep(br, X, Y, train, grid={"c": [0.01, 0.1]}, keep_scores=True)
    for scores, c in zip(result.scores[0], (0.01, 0.1), strict=True):
        assert_allclose(scores, br.scores(br.fit(X, Y, where=train, c=c), X), atol=1e-3)


@each_solver
def test_the_gradient_agrees_with_finite_differences(solver, x64):
    x = X[:, :42]  # Its trace has the real primal.

    @jax.jit
    def loss(c):
        params = br.fit(x, Y, c=c, tol=1e-11, solver=solver)
        return np.cos(Y + 1.0).ravel() @ br.scores(params, x + 1).ravel()

    slope = (loss(0.02 + 1e-7) - loss(0.02 - 1e-7)) / 2e-7
    assert_allclose(jax.jit(jax.grad(loss))(0.02), slope, rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("factor", [30, 1000])
def test_a_dual_that_rounding_hinders_does_not_spoil_the_gradient(factor):
    x = X[:, :40] * np.r_[factor, np.ones(39)]

    def loss(c):
        return jax.numpy.tanh(br.scores(br.fit(x, Y, c=c), 0.7 * x)).sum()

    with jax.enable_x64():
        expected = jax.grad(loss)(0.05)
    assert_allclose(jax.grad(loss)(0.05), expected, rtol=0.01)


def test_only_rows_that_are_mostly_zeros_are_tried_in_the_dual(no_primal, monkeypatch):
    monkeypatch.setattr(many, "_DUAL_DENSITY", 0.3)
    x = X[:, :39]
    assert br.fit(np.where(x > 1, x, 0), Y, c=0.05).converged.all()
    assert not br.fit(x, Y, c=0.05).converged.any()


@pytest.mark.slow
def test_what_the_dual_cannot_solve_goes_to_the_primal():
    x = X[:, :41].copy()
    x[:, 0] *= 1e5  # The kernel, in float32, holds little else.
    params = br.fit(x, Y, c=0.05)
    with jax.enable_x64():
        exact = br.fit(x, Y, c=0.05, tol=1e-8)
    assert params.converged.all() and exact.converged.all()
    assert_allclose(params.objective, exact.objective, rtol=5e-4)
    # The large column is all but free of the penalty, so the fit can only be better for it.
    assert (params.objective <= libsvm(X[:, :41], Y, 0.05)[1]).all()


@pytest.mark.parametrize("learner", [br, cc, ecc, clr])
def test_smo_runs_only_if_it_is_chosen(learner, monkeypatch):
    called = []
    for name, method in list(dual._METHODS.items()):
        monkeypatch.setitem(
            dual._METHODS, name, lambda *a, name=name, call=method: called.append(name) or call(*a)
        )
    for rows, options in ((50, {}), (51, {"solver": "smo"})):
        called.clear()
        rows += 2 * [br, cc, ecc, clr].index(learner)  # Each has its own trace.
        fit = partial(learner.fit, key=jax.random.key(0), **options)
        jax.eval_shape(fit, X[:rows], Y[:rows])
        assert set(called) == {options.get("solver", "optax")}


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_smo_takes_tall_and_sparse_data_too(form, no_primal, always_sparse):
    x, y = noisy(n=900, d=5, labels=2)  # More rows end in the margin than a working set holds.
    x = np.where(x > 0, x + 1, 0)
    params = br.fit(form(x), y, c=0.001, solver="smo")
    assert params.converged.all()
    assert_allclose(params.objective, libsvm(x, y, 0.001)[1], rtol=2e-4)
    parts = zip(params.machines.weights, np.asarray(br.scores(params, x)).T, y.T, strict=True)
    assert_allclose([objective(*one, 0.001) for one in parts], params.objective, rtol=1e-4)


def test_what_smo_cannot_take_is_refused():
    with pytest.raises(ValueError, match="takes no optimizer"):
        br.fit(X, Y, solver="smo", optimizer=optax.adam(0.1))
    with pytest.raises(ValueError, match="10,001 are more than 10,000"):
        br.fit(*noisy(n=10_001), solver="smo")
    with pytest.raises(ValueError, match=r"solver.*optax"):
        br.fit(X, Y, solver="SMO")


@pytest.mark.parametrize("method", [projected.solve, smo.solve])
@pytest.mark.parametrize("c", [0.001, 1.0])
def test_working_sets_on_documents_with_copies_and_rare_labels(method, c):
    rng = np.random.default_rng(0)
    x = (rng.random((700, 500)) < rng.random((700, 1)) / 10).astype(float)
    x[:200] = 0  # More empty documents than the first set holds.
    y = np.c_[x[:, :20].sum(1) + rng.normal(size=700) > 1, np.arange(700) == 5, x[:, 0] > 0]
    limits = working_set.Limits(np.float32(5e-5), np.float32(2e-5), np.int32(3000))
    solve = jax.jit(partial(working_set.solve, method))
    for t, expected in zip(np.float32(2 * y.T - 1), libsvm(x, y, c)[1], strict=True):
        point, _, converged = solve(np.float32(x @ x.T), working_set.start(t, c), 0 * t, limits)
        beta = np.asarray(point.beta, float)
        assert converged and abs(beta.sum()) < 1e-5 * np.abs(beta).sum()
        assert (beta * t).min() >= 0 and np.abs(beta).max() <= np.float32(c)
        assert_allclose(np.abs(beta).sum() - np.square(beta @ x).sum() / 2, expected, rtol=2e-4)
