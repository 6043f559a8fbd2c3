"""Row weights, unknown labels and balanced classes in the learners."""

from functools import partial

import chex
import jax
import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

import mljax
from mljax import br, forest, kernel_ridge, learners, lp, metrics, mlknn, mlp
from mljax.ops.sparse import from_scipy
from tests.samples import noisy

pytestmark = pytest.mark.usefixtures("quick_compile", "x64")
close = partial(np.testing.assert_allclose, atol=1e-4, rtol=0, equal_nan=False)

X, Y = noisy(n=80, d=5, labels=3)
QUERIES, KEY, RNG = X[:20] + 0.3, jax.random.key(0), np.random.default_rng(0)
COPIES, WEIGHT = RNG.integers(0, 4, len(X)), RNG.random(len(X)) * 3 + 0.05
KNOWN = RNG.random(Y.shape) < 0.7
REPEATED = np.repeat(np.arange(len(X)), COPIES)

TIGHT = {"tol": 1e-12, "max_steps": 20000}
BOTH = ["mlknn", "br", "mlp", "forest", "learned_mlknn", "auto", "prior", "llsf"]
WEIGHTS = [*BOTH, "kernel_ridge", "lp"]
GAPS = [*BOTH, "lift", "liftace", "liftpnl"]
FIXED_KERNEL = {"ridge": 0.3, "width": 1.0, "power": 2.0, "second_stage": False}
SETTINGS = {
    "br": TIGHT,
    "lp": TIGHT,
    "mlp": {"steps": 30, "hidden": 4},
    "forest": {"trees": 10},
    "auto": {"trees": 10},
    "learned_mlknn": {"steps": 10},
    "kernel_ridge": FIXED_KERNEL,
    "llsf": {"steps": 10},
}


def scores(name, x=X, y=Y, **options):
    learner = learners.get(name)
    return learner.scores(learner.fit(x, y, key=KEY, **SETTINGS.get(name, {}) | options), QUERIES)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in ("br", "mlp", "prior", "llsf", "kernel_ridge", "lp")),
        ("br", {"hinge_smoothing": 0.5, "class_weight": "balanced"}),
        ("mlp", {"loss": "soft_macro_f1"}),
        ("mlp", {"class_weight": "balanced"}),
    ],
)
def test_whole_weights_equal_repeated_rows(name, options):
    expected = scores(name, X[REPEATED], Y[REPEATED], **options)
    close(scores(name, sample_weight=COPIES, **options), expected)
    assert np.abs(scores(name, **options) - expected).max() > 0.01


@pytest.mark.slow
@pytest.mark.parametrize("name", WEIGHTS)
def test_equal_weights_change_nothing_and_bad_ones_are_refused(name):
    close(scores(name, sample_weight=np.ones(len(X))), scores(name))
    traced = jax.jit(lambda weight: scores(name, sample_weight=weight))
    close(traced(WEIGHT), scores(name, sample_weight=WEIGHT))
    for weight, message in (
        (-WEIGHT, "negative"),
        (np.inf * WEIGHT, "finite"),
        (0 * WEIGHT, "zero"),
    ):
        with pytest.raises(ValueError, match=message):
            scores(name, sample_weight=weight)
        assert np.isnan(traced(weight)).all()
    with pytest.raises(ValueError, match=r"must have shape \(80,\)"):
        scores(name, sample_weight=WEIGHT[None])


@pytest.mark.matrix
@pytest.mark.parametrize("name", GAPS)
def test_an_unknown_cell_may_hold_anything(name):
    fit = partial(learners.get(name).fit, key=KEY, known=KNOWN, **SETTINGS.get(name, {}))
    expected = fit(X, Y)
    for y in (np.where(KNOWN, Y, 1 - Y), np.where(KNOWN, 2 * Y - 1, np.nan)):
        chex.assert_trees_all_equal(fit(X, y), expected)
    found = scores(name, known=KNOWN)
    close(jax.jit(lambda y, known: scores(name, y=y, known=known))(y, KNOWN), found)
    assert found.mean() > scores(name, y=Y * KNOWN).mean() + 0.05  # Unknown is not false.
    with pytest.raises(ValueError, match="No label is known"):
        fit(X, Y, known=0 * KNOWN)


@pytest.mark.matrix
@pytest.mark.parametrize("name", GAPS)
def test_a_label_that_is_never_known_is_never_predicted(name):
    learner, known = learners.get(name), KNOWN & (np.arange(3) > 0)
    params = learner.fit(X, Y, key=KEY, known=known, **SETTINGS.get(name, {}))
    assert np.isfinite(learner.scores(params, X)).all()
    assert not learner.predict(params, X)[:, 0].any() and learner.predict(params, X).any()


@pytest.mark.parametrize("name", learners.NAMES)
def test_the_others_refuse_by_name(name):
    for keyword, value, able in (("sample_weight", WEIGHT, WEIGHTS), ("known", KNOWN, GAPS)):
        if name not in able:
            listed = ", ".join(other for other in learners.NAMES if other in able)
            with pytest.raises(ValueError, match=f"^{name} cannot take .*can: {listed}.$"):
                learners.get(name).fit(X, Y, key=KEY, **{keyword: value})
            with pytest.raises(ValueError, match=f"^{name} cannot take .*can: {listed}.$"):
                mljax.sweep(name, X, Y, [COPIES > 0], key=KEY, **{keyword: value})
        assert learners.get(name).LEARNER.takes(keyword) == (name in able)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_br_agrees_with_libsvm(class_weight):
    weight = WEIGHT if class_weight is None else None
    found = scores("br", sample_weight=weight, known=KNOWN, class_weight=class_weight)
    for label, rows in enumerate(KNOWN.T):
        peer = SVC(kernel="linear", tol=1e-9, class_weight=class_weight)
        peer.fit(X[rows], Y[rows, label], sample_weight=None if weight is None else weight[rows])
        close(found[:, label], peer.decision_function(QUERIES))


@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
def test_br_converges_in_float32_on_very_uneven_weights(scale):
    weight = scale * np.exp(2 * np.random.default_rng(1).normal(size=len(X)))
    with jax.enable_x64(False):
        params = br.fit(X, Y, sample_weight=weight, c=0.3)
    assert params.converged.all()
    for label, y in enumerate(Y.T):
        peer = SVC(kernel="linear", C=0.3, tol=1e-6, max_iter=10**7).fit(X, y, sample_weight=weight)
        hinge = np.maximum(1 - (2 * y - 1) * peer.decision_function(X), 0)
        assert params.objective[label] < 1.002 * ((peer.coef_**2).sum() / 2 + 0.3 * weight @ hinge)


@pytest.mark.slow
def test_weighted_probabilities_follow_the_weighted_frequency():
    weight = np.where(Y[:, 0], 9.0, 1.0)
    found = br.scores(br.fit(X, Y, sample_weight=weight, probability=True), X)[:, 0]
    close(np.average(found, weights=weight), np.average(Y[:, 0], weights=weight), atol=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["lift", "liftace", "liftpnl", "cc", "ecc", "clr", "mlp"])
def test_balanced_classes_raise_recall(name):
    x, y = noisy(n=120, d=3, labels=2)
    y, learner = y * (np.arange(120)[:, None] % 3 == 0), learners.get(name)
    plain, balanced = (
        learner.predict(learner.fit(x, y, key=KEY, class_weight=how, **SETTINGS.get(name, {})), x)
        for how in (None, "balanced")
    )
    assert metrics.macro_recall(y, balanced) > metrics.macro_recall(y, plain) + 0.2
    with pytest.raises(ValueError, match="None or 'balanced'"):
        learner.fit(x, y, key=KEY, class_weight={0: 1, 1: 5})


def test_a_balanced_linear_mlp_is_logistic_regression():
    options = {"hidden": (), "steps": 3000, "learning_rate": 0.1, "weight_decay": 1 / len(X)}
    known = KNOWN | (np.arange(3) == 0)
    found = scores("mlp", class_weight="balanced", known=known, **options)
    for label, rows in enumerate(known.T):
        peer = LogisticRegression(class_weight="balanced", tol=1e-10).fit(X[rows], Y[rows, label])
        close(found[:, label], peer.decision_function(QUERIES), atol=1e-3)
    with pytest.raises(ValueError, match="sum over cells, and zlpr is not"):
        mlp.fit(X, Y, key=KEY, class_weight="balanced", loss="zlpr")
    with pytest.raises(ValueError, match="cannot take unknown labels"):
        mlp.fit(X, Y, key=KEY, known=KNOWN, loss=lambda y, logits, where: logits.mean())


def test_lp_agrees_with_logistic_regression():
    sets, classes = np.unique(Y, axis=0, return_inverse=True)
    peer = LogisticRegression(tol=1e-10, max_iter=9999).fit(X, classes, sample_weight=WEIGHT)
    close(scores("lp", sample_weight=WEIGHT), peer.predict_proba(QUERIES) @ sets)
    params = lp.fit(X, Y, sample_weight=Y.any(1))
    assert lp.predict(params, X).any(1).all()  # The empty set has no weight, so it is unseen.


@pytest.mark.parametrize("landmarks", [None, 79])
def test_kernel_ridge_agrees_with_scikit_learn_and_leaves_out_whole_rows(landmarks):
    x = np.vstack([X[:-1], X[:1]])  # So that 79 landmarks span all the rows.
    params = kernel_ridge.fit(x, Y, sample_weight=WEIGHT, landmarks=landmarks, **FIXED_KERNEL)
    means = np.average(Y, 0, WEIGHT)

    def peer(rows, queries):
        model = KernelRidge(alpha=0.3, kernel="rbf", gamma=1 / float(params.median) ** 2)
        return model.fit(x[rows], Y[rows] - means, WEIGHT[rows]).predict(queries) + means

    close(kernel_ridge.scores(params, QUERIES), peer(np.arange(80), QUERIES))
    for row in (3, 40):
        close(params.loo[row], peer(np.arange(80) != row, x[[row]])[0])


def test_kernel_ridge_tunes_itself_on_the_rows_that_weigh():
    y, weight = np.vstack([Y, RNG.random(Y.shape) < 0.9]), np.repeat([1.0, 0.0], 80)
    params = kernel_ridge.fit(np.vstack([X, X + 0.01]), y, sample_weight=weight)
    expected = kernel_ridge.fit(X, Y)
    close(kernel_ridge.scores(params, QUERIES), kernel_ridge.scores(expected, QUERIES))
    assert (params.threshold, params.floor) == (expected.threshold, expected.floor)


def test_mlknn_weights_the_counts_and_not_the_search():
    k, true = 4, Y * KNOWN
    near = (cdist(X, X) + 1e9 * np.eye(len(X))).argsort(1)[:, :k]
    counts, queried = true[near].sum(1), true[cdist(QUERIES, X).argsort(1)[:, :k]].sum(1)
    joint = np.empty((2, *queried.shape))
    for value, label in np.ndindex(2, 3):
        weight = COPIES * KNOWN[:, label] * (Y[:, label] == value)
        likelihood = (1 + np.bincount(counts[:, label], weight, k + 1)) / (k + 1 + weight.sum())
        joint[value, :, label] = (1 + weight.sum()) * likelihood[queried[:, label]]
    params = mlknn.fit(X, Y, k=k, sample_weight=COPIES, known=KNOWN)
    close(mlknn.scores(params, QUERIES), joint[1] / joint.sum(0), atol=1e-12)


@pytest.mark.slow
def test_a_forest_draws_rows_by_weight():
    close(scores("forest", sample_weight=COPIES > 0), scores("forest", where=COPIES > 0))
    params = forest.fit(X, Y, key=KEY, sample_weight=COPIES, trees=2000)
    drawn = np.bincount(params.samples[params.samples >= 0], minlength=len(X))
    close(
        [drawn[c == COPIES].mean() * COPIES.sum() / drawn.sum() for c in range(4)],
        range(4),
        atol=0.05,
    )
    sampling = {"bootstrap": True, "max_samples": np.count_nonzero(COPIES), "random_state": 0}
    trees = ExtraTreesRegressor(2000, max_features="sqrt", **sampling)
    expected = trees.fit(X[REPEATED], Y[REPEATED]).predict(QUERIES)
    gap = np.abs(forest.scores(params, QUERIES) - expected).mean()
    assert gap < np.abs(scores("forest", trees=2000) - expected).mean() / 2


@pytest.mark.slow
def test_a_forest_splits_and_votes_on_known_cells():
    close(scores("forest", known=np.ones(Y.shape, bool)), scores("forest"), atol=0.1)
    x, known = np.linspace(-1, 1, 200)[:, None], np.arange(200)[:, None] % 5 == 0
    found = forest.scores(forest.fit(x, x > 0, key=KEY, known=known), [[-0.5], [0.5]])
    close(found, [[0], [1]], atol=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in ("mlknn", "br", "mlp", "prior", "llsf", "kernel_ridge", "lp")),
        ("br", {"hinge_smoothing": 0.5, "class_weight": "balanced", "known": KNOWN}),
        ("br", {"probability": True}),
        ("kernel_ridge", {"landmarks": 20, "second_stage": True}),
        ("kernel_ridge", {"x": from_scipy(csr_array(X))}),
        ("llsf", {"x": from_scipy(csr_array(X))}),
        ("mlp", {"x": from_scipy(csr_array(X)), "known": KNOWN}),
    ],
)
def test_gradients_in_the_weights_match_differences(name, options):
    @jax.jit
    def value(weight):
        return (scores(name, sample_weight=weight, **options) * np.cos(QUERIES[:, :3])).sum()

    # LP's solver leaves an error of about 1e-6 in the value, which a step must outweigh.
    step = (1e-3 if name == "lp" else 1e-5) * np.sin(np.arange(len(X))) * (WEIGHT.min() < WEIGHT)
    rise = value(WEIGHT + step) - value(WEIGHT - step)
    close(jax.grad(value)(WEIGHT) @ step * 2 / rise, 1, atol=0.01 if name in ("br", "lp") else 1e-4)


@pytest.mark.slow
def test_an_svm_tells_what_a_weightless_row_would_add():
    def value(weight):
        return br.fit(X, Y, sample_weight=weight, hinge_smoothing=0.5, **TIGHT).machines.bias.sum()

    step, weight = 1e-4 * (COPIES == 0), COPIES.astype(float)
    close(jax.grad(value)(weight) @ step / (value(weight + step) - value(weight)), 1, atol=0.02)


@pytest.mark.parametrize("name", ["mlp", "br", "mlknn", "forest"])
def test_a_label_that_no_row_knows_ranks_last(name):
    found = scores(name, known=np.broadcast_to([True, False, True], Y.shape))
    assert (found[:, 1] <= found.min(1)).all()
