"""On columns that are hard on float32, a fit agrees with its float64 fit, or it says so."""

import warnings

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.svm import SVC

from mljax import br, checks, learners, metrics
from tests import badly_scaled
from tests.badly_scaled import KINDS, LABELS, TRAIN, sample

pytestmark = pytest.mark.usefixtures("quick_compile")

TALL, WIDE = 8, 150
SHAPES = [TALL, pytest.param(WIDE, marks=pytest.mark.slow)]
CASES = [(name, {}) for name in learners.NAMES] + [("llsf", {"normalize": False})]


def fitted(learner, x, y, options):
    return learner.fit(x, y, where=TRAIN, key=jax.random.key(0), **options)


def trusted(learner, x, y, options):
    """The params, or None if the fit has owned up to a fault."""
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        try:
            params = fitted(learner, x, y, options)
        except ValueError as error:
            assert "cannot be factored" in str(error)
            return None
    warned = any("Feature" in str(w.message) for w in said)
    return None if warned or not np.all(getattr(params, "converged", True)) else params


def labels_clustered_alike(params, exact, x):
    """Rounding breaks ties in clustering either way, and both ways are right."""
    if not hasattr(params, "centres"):
        return np.ones(LABELS, bool)
    centres, expected = np.asarray(params.centres), np.asarray(exact.centres)
    stored = np.abs(x.astype(np.float32) - x).max()
    return np.abs(centres - expected).max((1, 2)) < 1e-5 * np.abs(expected).max() + 2 * stored


def disagreement(scores, exact):
    """In units of the scores' spread. A few rows may be far out."""
    spread = np.median(np.abs(exact - np.median(exact, 0))) + 1e-3
    return np.quantile(np.abs(scores - exact) / np.maximum(np.abs(exact), spread), 0.9)


def compared(name, cases, **options):
    """How many of the `cases` agree. The others must have said that they might not."""
    learner, kept = learners.get(name), []
    for case, (x, y) in cases.items():
        if (params := trusted(learner, x, y, options)) is None:
            continue
        scores = np.asarray(learner.scores(params, x))[~TRAIN]
        with jax.enable_x64():
            exact = fitted(learner, x, y, options)
            expected = np.asarray(learner.scores(exact, x))[~TRAIN]
        kept.append(alike := labels_clustered_alike(params, exact, x))
        assert not alike.any() or disagreement(scores[:, alike], expected[:, alike]) < 0.1, case
    assert np.sum(kept) >= 0.85 * np.size(kept)
    return len(kept)


@pytest.mark.matrix
@pytest.mark.parametrize("features", SHAPES)
@pytest.mark.parametrize(("name", "options"), CASES)
def test_every_learner_agrees_with_float64_or_says_so(name, options, features):
    if learners.get(name).LEARNER.accepts("max_clusters"):
        options = {"max_clusters": 8}  # One compilation for all seeds.
    cases = {(k.__name__, seed): sample(k, features, seed) for k in KINDS for seed in range(3)}
    compared(name, cases, **options)
    # Always warning would be no answer.
    assert compared(name, {"mild": sample(badly_scaled.units, features, 0)}, **options) == 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["br", "mlknn"])
def test_sparse_rows_agree_with_float64_or_say_so(name, monkeypatch):
    monkeypatch.setattr(checks.arrays, "_dense_entries", lambda: 0)
    monkeypatch.setattr(checks.arrays, "_is_better_sparse", lambda *_: True)
    cases = {(k.__name__, seed): sample(k, 24, seed) for k in KINDS for seed in range(2)}
    assert compared(name, {at: (sparse.csr_array(x), y) for at, (x, y) in cases.items()}) >= 3


@pytest.mark.parametrize("features", SHAPES)
def test_the_svm_fits_beside_dwarfing_columns_without_complaint(features):
    cases = {seed: sample(badly_scaled.giants, features, seed) for seed in range(6)}
    assert compared("br", cases) == len(cases)


@pytest.mark.slow
def test_words_and_a_timestamp_fit_as_the_words_do_with_a_free_column():
    rng = np.random.default_rng(0)
    words = (rng.random((500, 1000)) < 0.01) * 1.0
    words[:, :20] = rng.random((500, 20)) < 0.2
    y = words[:, :20] @ rng.normal(size=(20, 3))
    y, train = y > np.quantile(y, 0.65, axis=0), np.arange(500) < 400
    times = rng.random(500)
    x = np.c_[words, (1.4e9 + 3e8 * times).round()]
    params = br.fit(x, y, where=train)
    assert params.converged.all()
    assert metrics.micro_f1(y, br.predict(params, x), where=~train) > 0.82
    # At 30 times the words' size, a column's weight is already as good as unpenalised.
    tame = np.c_[words, 30 * (times - 0.5)]
    margins = SVC(kernel="linear", tol=1e-5).fit(tame[train], y[train, 0]).decision_function(tame)
    assert_allclose(br.scores(params, x)[:, 0], margins, atol=0.05)


@pytest.mark.slow
def test_sparse_words_beside_many_large_columns():
    rng = np.random.default_rng(0)
    x = (rng.random((500, 5000)) < 0.01) * 1.0
    x[:, :30] = 100 * rng.normal(size=(500, 30))
    y = x[:, :30] @ rng.normal(size=(30, 1)) + 200 * rng.normal(size=(500, 1)) > 0
    params = br.fit(sparse.csr_array(x), y)
    assert params.converged.all()
    with jax.enable_x64():
        assert_allclose(params.objective, br.fit(x, y).objective, rtol=2e-3)


@pytest.mark.parametrize("features", SHAPES)
def test_a_huge_constant_column_changes_nothing(features):
    x, y = sample(badly_scaled.units, features, 0)
    beside = np.c_[x, np.full(len(x), 1_700_000_123)]
    params = br.fit(beside, y, where=TRAIN)
    assert params.converged.all()
    assert_allclose(br.scores(params, beside), br.scores(br.fit(x, y, where=TRAIN), x), atol=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("features", [TALL, WIDE])
def test_the_gradient_through_the_svm_ignores_the_unit_of_a_dwarfing_column(features):
    x, y = sample(lambda x, _: x, features, 0)

    @jax.jit
    @jax.grad
    def slope(c, x):
        params = br.fit(x, y, where=TRAIN, c=c, hinge_smoothing=0.5, tol=1e-6)
        return metrics.soft.micro_f1(y, br.scores(params, x), where=~TRAIN)

    def stretched(unit):
        return np.c_[x[:, 1:], unit * x[:, 0]]

    # From 1e3 on, the column's weight is as good as unpenalised.
    with jax.enable_x64():
        expected = float(slope(0.02, stretched(1e3)))
    for unit in (1e3, 1e5, 1e8, 1e12):
        assert slope(0.02, stretched(unit)) == pytest.approx(expected, rel=0.02), unit


@pytest.mark.parametrize("spread", [0, 1.5, 3])
def test_large_features_that_separate_a_label_get_the_widest_margin(spread):
    rng = np.random.default_rng(0)
    z = rng.normal(size=(100, 600))
    x, y = np.exp(z / 2 + rng.normal(5, spread, 600)), z[:, :6] @ rng.normal(size=(6, 2)) > 0.3
    params, unit = br.fit(x, y), x.std(0).max()
    for label, objective in zip(y.T, params.objective, strict=True):
        weights = SVC(kernel="linear", C=unit**2, tol=1e-7).fit(x / unit, label).coef_ / unit
        assert_allclose(objective, np.square(weights).sum() / 2, rtol=2e-3)
    assert params.converged.all()


def test_a_huge_code_is_not_called_converged_and_is_named():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 8))
    y = x @ rng.normal(size=(8, 4)) + 0.5 * rng.normal(size=(300, 4)) > 0
    x[:20, 2:5] = 999_999_999
    with pytest.warns(UserWarning, match=r"BR did not converge\. Feature 2 .* 1e\+09.* codes"):
        assert not br.fit(x, y).converged.any()


@pytest.mark.slow
def test_a_point_that_is_worse_than_an_earlier_one_is_not_called_converged():
    x, y = sample(badly_scaled.giants, WIDE, 7)
    params = fitted(learners.get("lift"), x, y, {"max_clusters": 8})
    assert params.objective.max() <= TRAIN.sum()  # The loss at w = 0.


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:LIFT did not converge")
def test_an_svm_on_the_rounding_in_collinear_distances_is_not_called_converged():
    lift, noisy = learners.get("lift"), 0
    samples = [sample(badly_scaled.giants, TALL, seed) for seed in range(24)]
    with pytest.warns(UserWarning, match="LIFT did not converge. Feature"):
        fits = [fitted(lift, x, y, {"max_clusters": 8}) for x, y in samples]
    for seed, ((x, y), params) in enumerate(zip(samples, fits, strict=True)):
        largest = np.abs(lift.scores(params, x))[~TRAIN].max(0)
        with jax.enable_x64():
            exact = np.abs(lift.scores(fitted(lift, x, y, {"max_clusters": 8}), x))[~TRAIN].max(0)
        wild = largest > 10 * exact
        assert not (wild & params.converged).any(), seed
        noisy += wild.sum()
    assert noisy > 0
