"""The gradient of a soft validation metric through a fit, against central differences."""

import warnings
from functools import partial

import jax
import numpy as np
import pytest

import mljax
from mljax import br, learned_mlknn, learners, lift, llsf, metrics, mlknn
from mljax.ops import principal
from mljax.solvers.svm import implicit
from tests.samples import noisy

pytestmark = pytest.mark.usefixtures("x64", "quick_compile")

TRAIN = np.arange(120) < 80
TIGHT = {"tol": 1e-14, "max_steps": 5000}


def check(function, value, step=1e-4):
    function = jax.jit(jax.value_and_grad(function))
    difference = (function(value + step)[0] - function(value - step)[0]) / (2 * step)
    assert abs(difference) > 1e-5
    assert function(value)[1] == pytest.approx(float(difference), rel=2e-3)


def validation(learner, params, x, y):
    return metrics.soft.micro_f1(
        y,
        learner.scores(params, x),
        temperature=0.3,
        threshold=learner.threshold(params),
        where=~TRAIN,
    )


@pytest.mark.parametrize(
    ("learner", "name", "value", "fixed", "features"),
    [
        (llsf, "alpha", 0.5, {}, 6),
        (llsf, "beta", 0.3, {}, 6),
        (llsf, "gamma", 1.0, {"steps": 3}, 6),
        (mlknn, "smoothing", 0.7, {}, 6),
        (br, "c", 0.3, {"hinge_smoothing": 0.2, **TIGHT}, 6),
        (br, "c", 0.3, TIGHT, 6),
        pytest.param(br, "c", 0.01, {"hinge_smoothing": 0.2, **TIGHT}, 100, marks=pytest.mark.slow),
        pytest.param(
            br,
            "c",
            0.3,
            {"hinge_smoothing": 0.2, "probability": True, **TIGHT},
            6,
            marks=pytest.mark.slow,
        ),
        pytest.param(br, "hinge_smoothing", 0.4, TIGHT, 6, marks=pytest.mark.slow),
        pytest.param(lift, "c", 0.5, {"hinge_smoothing": 0.2, **TIGHT}, 6, marks=pytest.mark.slow),
    ],
    ids=lambda value: getattr(value, "__name__", None),
)
def test_hyperparameter(learner, name, value, fixed, features):
    x, y = noisy(d=features)

    def metric(value):
        params = learner.fit(x, y, where=TRAIN, key=jax.random.key(0), **fixed, **{name: value})
        return validation(learner, params, x, y)

    check(metric, value, step=1e-4 * value)


@pytest.mark.slow
def test_lift_over_a_batch_of_splits():
    x, y = noisy()

    def metric(c, train):
        params = lift.fit(x, y, where=train, key=jax.random.key(0), c=c, **TIGHT)
        return validation(lift, params, x, y)

    splits = np.stack([TRAIN, np.roll(TRAIN, 5)])
    check(lambda c: jax.vmap(metric, (None, 0))(c, splits).sum(), 0.5)


def test_svm_in_its_training_features():
    x, y = noisy()
    direction = noisy(seed=1)[0]

    def metric(distance):
        params = br.fit(x + distance * direction, y, where=TRAIN, hinge_smoothing=0.2, **TIGHT)
        return validation(br, params, x, y) + 0.01 * params.objective.sum()

    check(metric, 0.1)


def test_svm_objective_in_c():
    check(lambda c: br.fit(*noisy(), c=c, **TIGHT).objective.sum(), 0.7)


def along_training_features(name, **options):
    """A sum of scores, as the training rows move along a line."""
    (x, y), direction, learner = noisy(d=4, labels=3), noisy(d=4, seed=1)[0], learners.get(name)

    def total(distance):
        moved = x + distance * direction
        params = learner.fit(moved, y, where=TRAIN, key=jax.random.key(0), **options)
        return (learner.scores(params, x[~TRAIN]) * direction[~TRAIN, :3]).sum()

    return total


@pytest.mark.matrix
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("llsf", {}),
        ("llsf", {"normalize": False, "beta": 1.0}),
        ("lift", {"hinge_smoothing": 0.2, **TIGHT}),
        ("cc", {"hinge_smoothing": 0.2, **TIGHT}),
        ("kernel_ridge", {}),
        ("mlp", {"steps": 20}),
        ("bpmll", {"steps": 20}),
        ("cml", {"tol": 1e-12}),
        ("mlls", {}),
    ],
)
def test_training_features(name, options):
    check(along_training_features(name, **options), 0.0, step=1e-5)


@pytest.mark.matrix
@pytest.mark.parametrize("name", ["mlknn", "learned_mlknn", "mldt"])
def test_counts_have_no_gradient_in_the_training_features(name):
    total = jax.jit(jax.value_and_grad(along_training_features(name)))
    assert total(0.0)[1] == 0 and total(0.0)[0] != total(0.5)[0]


def test_the_learned_map_in_its_training_features():
    (x, y), direction = noisy(d=4, labels=3), noisy(d=4, seed=1)[0]

    def total(distance):
        options = {"key": jax.random.key(0), "steps": 10, "dimensions": 2}
        params = learned_mlknn.fit(x + distance * direction, y, where=TRAIN, **options)
        return (learned_mlknn.transform(params, x) * direction[:, :2]).sum()

    check(total, 0.0, step=1e-5)


SETTINGS = {"llsf": ("alpha", "beta", "gamma"), "cml": ("variance",)}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("br", {}),
        ("llsf", {"normalize": False}),
        *(pytest.param(name, {}, marks=pytest.mark.slow) for name in ("llsf", "lift", "lp", "cml")),
        *(pytest.param(name, {}, marks=pytest.mark.slow) for name in ("cc", "clr")),
        pytest.param("br", {"probability": True}, marks=pytest.mark.slow),
    ],
)
def test_float32_at_the_defaults_is_within_5_percent_of_the_exact_gradient(name, options):
    """On features that are correlated and far from centred, as real ones are."""
    rng, learner = np.random.default_rng(0), learners.get(name)
    z, y = noisy(n=300, d=8, labels=4)
    x = np.float32(0.5 + (z @ rng.normal(size=(8, 40)) / 3 + rng.normal(size=(300, 40)) / 4) / 6)
    train, tight = np.arange(300) < 200, {} if name == "llsf" else TIGHT

    def metric(setting, x, **more):
        params = learner.fit(x, y, where=train, key=jax.random.key(0), **setting, **options, **more)
        return metrics.soft.label_f1(y, learner.scores(params, x), threshold=0.3, where=~train)

    exact, found = (jax.jit(jax.grad(partial(metric, **more), (0, 1))) for more in (tight, {}))
    for value in 0.125, 1.0:
        setting = dict.fromkeys(SETTINGS.get(name, "c"), value)
        expected = exact(setting, x.astype(float))
        with jax.enable_x64(False):
            by_setting, by_features = found(setting, x)
        assert by_features.dtype == np.float32
        assert jax.tree.map(float, by_setting) == pytest.approx(
            jax.tree.map(float, expected[0]), rel=0.05
        )
        assert np.linalg.norm(by_features - expected[1]) < 0.05 * np.linalg.norm(expected[1])


@pytest.mark.slow
def test_float32_llsf_is_differentiated_under_any_transformation():
    x, y = noisy()

    def total(beta):
        return llsf.scores(llsf.fit(x, y, beta=beta), x).std()

    betas = np.array([0.125, 0.25])
    expected = [jax.grad(total)(beta) for beta in betas]
    with jax.enable_x64(False), warnings.catch_warnings(action="error"):
        for found in (
            jax.jit(jax.vmap(jax.grad(total)))(betas),
            jax.grad(lambda betas: jax.vmap(total)(betas).sum())(betas),
            jax.vmap(jax.jacfwd(total))(betas),
        ):
            np.testing.assert_allclose(found, expected, rtol=1e-3)


@pytest.mark.slow
@pytest.mark.usefixtures("catalog")
def test_rare_labels_whose_weights_are_0_leave_the_gradient_finite():
    data = mljax.data.load("yeast")
    train = np.arange(len(data.y)) % 5 < 3

    def metric(c, **options):
        scores = br.scores(br.fit(data.x, data.y, where=train, c=c, **options), data.x)
        return metrics.soft.label_f1(data.y, scores, where=~train)

    low, high = (metric(0.1 * (1 + step), tol=1e-10) for step in (-1e-3, 1e-3))
    with jax.enable_x64(False):
        assert float(jax.grad(metric)(0.1)) == pytest.approx(
            float(np.ptp([low, high])) / 2e-4, rel=0.05
        )


def test_an_svm_that_cannot_be_solved_has_no_gradient(monkeypatch):
    monkeypatch.setattr(implicit, "_FEWEST_STEPS", 1)
    monkeypatch.setattr(implicit, "_STEPS_PER_STEP", 0)
    x, y = noisy(n=77)
    assert np.isnan(jax.grad(lambda c: br.scores(br.fit(x, y, c=c), x).sum())(1.0))


@pytest.mark.slow
def test_factoring_only_the_rows_on_the_margin_gives_the_same_gradient(monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 40)) + np.arange(60)[:, None] % 2
    y = np.c_[np.arange(60) % 2, np.arange(60) == 7, rng.random(60) < 0.5]

    def slopes():
        jax.clear_caches()
        return jax.grad(lambda c: br.scores(br.fit(x, y, c=c), x + 1).sum())(np.full(3, 0.03))

    expected = slopes()
    monkeypatch.setattr(principal, "_FEW_ROWS", (12, 26))
    np.testing.assert_allclose(slopes(), expected, rtol=1e-6, atol=1e-9)
