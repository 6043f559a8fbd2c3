"""A hyperparameter for each label, and choosing one."""

from functools import partial

import jax
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.svm import SVC

import mljax
from mljax import br, llsf, metrics
from mljax.evaluation.splitting import validation_holdouts
from tests.learners.standard import KEY, MASKS, QUERIES, WHERE, X
from tests.learners.standard import Y as CLEAN

pytestmark = pytest.mark.usefixtures("quick_compile")
close = partial(np.testing.assert_allclose, atol=0.02)

Y = CLEAN ^ (np.random.default_rng(0).random(CLEAN.shape) < [0, 0.1, 0.2, 0.3])
C = np.array([0.01, 3.0, 0.1, 0.01])


def test_each_labels_svm_is_libsvms_with_its_own_c():
    machines = [SVC(kernel="linear", C=c, tol=1e-6).fit(X, y) for c, y in zip(C, Y.T, strict=True)]
    close(
        br.weights(br.fit(X, Y, c=list(C))).T, [machine.coef_[0] for machine in machines], atol=5e-3
    )


@pytest.mark.matrix
@pytest.mark.parametrize("name", ["br", "cc", "ecc", "lift", "liftace", "liftpnl"])
def test_a_label_has_the_objective_of_a_fit_with_its_c(name):
    fit = partial(getattr(mljax, name).fit, X, Y, key=KEY, where=WHERE)
    found = fit(c=C).objective
    for c in set(C):
        close(found[..., c == C], fit(c=c).objective[..., c == C], rtol=1e-3, atol=0)


def test_without_alpha_llsfs_labels_follow_their_own_beta():
    fit = partial(llsf.fit, X, Y, alpha=0.0)
    expected = [llsf.weights(fit(beta=beta))[:, label] for label, beta in enumerate(C)]
    close(llsf.weights(fit(beta=C)).T, expected, atol=1e-5)


@pytest.mark.parametrize(("learner", "name"), [(br, "c"), (llsf, "beta")], ids=["br", "llsf"])
def test_gradients_match_differences_and_bad_values_are_caught(learner, name, x64):
    x, options = X.astype(float), {"tol": 1e-9, "hinge_smoothing": 0.1} if name == "c" else {}

    def loss(values):
        params = learner.fit(x, Y, where=WHERE, **{name: values}, **options)
        return metrics.losses.cross_entropy(Y, learner.scores(params, x), where=~WHERE)

    step = 1e-4 * C * [1, -2, 3, 1]
    close(jax.grad(loss)(C) @ step, (loss(C + step) - loss(C - step)) / 2, rtol=0.01, atol=0)
    assert np.isnan(jax.jit(loss)(C - 0.05))
    with pytest.raises(ValueError, match=rf"{name}\[0\] must be"):
        loss(C - 0.05)
    with pytest.raises(ValueError, match="one for each of the 4 labels"):
        loss(C[:3])


def test_vectors_in_a_grid_are_batched():
    result = mljax.sweep("br", X, Y, WHERE, grid={"c": [C, C[::-1]]}, keep_scores=True)
    close(result.scores[0, 1], br.scores(br.fit(X, Y, where=WHERE, c=C[::-1]), X))
    assert len(result.summary()) == 2 and result.best()["c"].shape == (4,)


@pytest.mark.parametrize(
    ("learner", "grid"),
    [
        ("br", {"c": [0.001, 0.03, 10.0]}),
        ("mlknn", {"k": [1, 5, 15]}),
        (LogisticRegression(), {"C": [0.1, 1.0, 100.0]}),
    ],
    ids=["br", "mlknn", "scikit-learn"],
)
def test_each_label_gets_its_best_setting_and_that_settings_scores(learner, grid):
    options = {"grid": grid, "key": KEY, "keep_scores": True}
    found = mljax.select(learner, X, Y, MASKS, per_label=True, validation_fraction=0.4, **options)
    outer = mljax.sweep(learner, X, Y, MASKS, **options)
    assert found.chosen.shape == (len(MASKS), 4) and np.ptp(found.chosen, axis=1).any()
    for split, (train, chosen) in enumerate(zip(MASKS, found.chosen, strict=True)):
        [inner] = validation_holdouts(jax.random.fold_in(KEY, split), train, 0.4, 1, None)
        held, tried = train & ~inner, mljax.sweep(learner, X, Y, inner, **options).predicted[0]
        f1 = np.array([f1_score(Y[held], p[held], average=None, zero_division=0) for p in tried])
        close(found.validation[split], f1, atol=1e-6)
        is_best = np.isclose(f1, f1.max(0))
        assert (chosen == np.where(is_best, f1.mean(1)[:, None], -1).argmax(0)).all()
        close(found.scores[split], outer.scores[split, chosen, :, range(4)].T, atol=1e-4)
        expected = metrics.ranking_loss(Y, found.scores[split], where=~train)
        close(found.metrics["ranking_loss"][split], expected, atol=1e-6)
    [(key, values)] = grid.items()
    assert found.to_frame()[key][0] == tuple(values[column] for column in found.chosen[0])
    assert f"of {found.chosen.size})" in repr(found)


def test_a_constant_label_stays_outermost_and_each_label_keeps_its_params():
    y, options = np.c_[Y, np.zeros(len(Y))], {"keep_scores": True, "keep_params": True}
    grid, known = {"c": [0.1, 10.0]}, np.random.default_rng(0).random(y.shape) < 0.9
    found = mljax.select(
        "br", X, y, WHERE, grid=grid, per_label=True, by="macro_auc", known=known, **options
    )
    assert len(set(found.chosen[0])) == 2 and (found.scores[0].argmin(1) == 4).all()
    expected = br.fit(X, y, where=WHERE, known=known, c=np.take(grid["c"], found.chosen[0]))
    for label, params in enumerate(found.params[0][:4]):
        close(br.scores(params, QUERIES)[:, label], br.scores(expected, QUERIES)[:, label])


def test_a_metric_of_ones_own_is_taken_of_each_label():
    def error(y, predicted):
        return np.mean(y != predicted)

    select = partial(mljax.select, "mlknn", X, Y, MASKS, grid={"k": [1, 5, 15]}, per_label=True)
    close(select(by=error).validation, select(by="hamming_loss").validation, atol=1e-6)


def test_a_soft_metric_follows_the_learners_threshold_here_too():
    own = partial(metrics.soft.label_f1, threshold=0.5, temperature=0.1)
    options = {"grid": {"k": [1, 5, 15]}, "metrics": {"a": "soft_label_f1", "b": own}}
    a, b = (mljax.select("mlknn", X, Y, MASKS, by=by, per_label=True, **options) for by in "ab")
    close(a.validation, b.validation, atol=1e-5)
    close(a.metrics["a"], a.metrics["b"], atol=1e-5)


@pytest.mark.parametrize(
    ("learner", "options", "message"),
    [
        ("llsf", {}, "llsf does not. These do: mlknn, br, lift"),
        ("liftace", {}, "liftace does not"),
        ("br", {"by": "example_f1"}, "cannot choose by example_f1"),
        ("br", {"by": "soft_ndcg@2"}, "cannot choose by soft_ndcg@2"),
        ("br", {"threshold": "rcut:1"}, "with the rule rcut"),
        ("br", {"grid": {"probability": [False, True]}}, "mix margins with probabilities"),
    ],
)
def test_labels_that_depend_on_each_other_are_refused(learner, options, message):
    with pytest.raises(ValueError, match=message):
        mljax.select(learner, X, Y, MASKS, per_label=True, **options)
