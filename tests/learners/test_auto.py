"""The stack's stages against SciPy, scikit-learn and plain loops, and what the whole promises."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import nnls
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from scipy.special import expit
from scipy.stats import rankdata
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import f1_score

import mljax
from mljax import auto, forest, kernel_ridge, metrics
from mljax.learners.auto import _members, _views
from mljax.metrics._formulas import Counted
from mljax.ops.sparse import from_scipy
from mljax.solvers import stacking
from tests.samples import noisy

pytestmark = pytest.mark.usefixtures("quick_compile")

KEY = jax.random.key(0)
X, Y = noisy(n=60, d=4, labels=3)
ALL = np.ones(len(X), bool)


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("seed", range(4))
def test_the_blend_is_non_negative_least_squares(seed):
    rng = np.random.default_rng(seed)
    signs = np.array([1, 0.5, -1, 0, 0.2])[:, None, None]
    members, cells = signs * Y + rng.normal(size=(5, *Y.shape)), rng.random(Y.shape)
    roots = np.sqrt(cells)
    expected = nnls((members * roots).reshape(5, -1).T, (Y * roots).ravel())[0]
    assert (expected == 0).any() and (expected > 0).sum() > 1
    assert_allclose(jax.jit(stacking.blend)(members, Y, cells), expected, atol=1e-4)


@pytest.mark.usefixtures("x64")
def test_mixing_leaves_each_row_out_and_is_dropped_if_it_does_not_help():
    rng = np.random.default_rng(0)
    scores, means = np.roll(Y, 1, 1) + rng.normal(size=Y.shape) / 4, Y.mean(0)
    weight = rng.random(len(Y)) + 0.5
    coefficients, mixed = stacking.mixing(scores, Y, means, weight[:, None] * np.ones(Y.shape))

    def peer(rows):
        ridge = Ridge(stacking.MIXING_RIDGE, fit_intercept=False)
        return ridge.fit((scores - means)[rows], (Y - scores)[rows], weight[rows])

    assert_allclose(coefficients, peer(ALL).coef_.T, atol=1e-8)
    for row in (0, 17):
        correction = peer(np.arange(len(Y)) != row).predict(scores[[row]] - means)[0]
        assert_allclose(mixed[row], scores[row] + correction, atol=1e-8)

    # Residuals that no regression can explain: what it gains on a row is that row's own doing.
    centred, noise = scores - means, rng.normal(size=Y.shape)
    noise -= 0.99 * centred @ np.linalg.lstsq(centred, noise)[0]
    coefficients, mixed = stacking.mixing(scores, scores + noise, means, np.ones(Y.shape))
    assert not coefficients.any()
    assert_array_equal(mixed, scores)


def test_the_calibration_is_a_logistic_regression():
    rng = np.random.default_rng(0)
    terms, cells = np.float32(rng.normal(size=(3, *Y.shape)) + Y), np.float32(rng.random(Y.shape))
    line, _, _, converged = stacking.logistic(terms, Y, cells, np.float32(0.5), np.zeros(3, "f"))
    flat = terms.reshape(3, -1).T
    peer = LogisticRegression(C=2, tol=1e-9).fit(flat, Y.ravel(), cells.ravel())
    assert converged
    assert_allclose(line.probabilities(terms).ravel(), peer.predict_proba(flat)[:, 1], atol=1e-3)


def test_ranks_follow_the_training_rows_order():
    x = np.random.default_rng(0).lognormal(0, 4, size=(500, 2)).astype(np.float32)
    where = np.arange(500) < 400
    found = _views.ranks(x[where], _views.quantiles(x, where)) - 1
    assert_allclose(found, rankdata(x[where], axis=0) / 400, atol=1 / _views.QUANTILES)


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("landmarks", [60, 30])
def test_neighbours_vote_without_the_row_itself(landmarks):
    _, loo, votes = _members.fit_by_distance(X, Y > 0, Counted(ALL), None, landmarks)
    voters = np.arange(0, 60, 60 // landmarks)
    squares = cdist(X, X[voters], "sqeuclidean")
    squares[voters, np.arange(landmarks)] = np.inf
    say = np.maximum(np.sort(squares)[:, [_members.NEIGHBOURS]] - squares, 0)
    assert_allclose(votes, say @ Y[voters] / say.sum(1, keepdims=True), atol=1e-3)
    plain = kernel_ridge.fit(X, Y, second_stage=False, landmarks=landmarks)
    assert_allclose(loo, kernel_ridge.loo_scores(plain), atol=1e-8)


def test_a_large_forest_takes_some_rows_and_the_fullest_columns(monkeypatch):
    monkeypatch.setattr(_members, "FOREST_ROWS", 30)
    monkeypatch.setattr(_members, "FOREST_COLUMNS", 4)
    x = np.float32(np.hstack([np.eye(60, 3), X]))
    rows = from_scipy(csr_array(x))
    woods, scores = _members.fit_woods(rows, Y > 0, Counted(ALL), KEY, 10, False)
    assert woods.columns.tolist() == [3, 4, 5, 6]
    alone = forest.fit(x[::2, 3:], Y[::2], key=KEY, trees=10, candidates=2)
    assert_allclose(scores[::2], forest.loo_scores(alone), atol=1e-6)
    assert_allclose(scores[1::2], forest.scores(alone, x[1::2, 3:]), atol=1e-6)


@pytest.mark.slow
def test_a_forest_on_groups_of_labels_still_scores_each():
    y = np.column_stack([X[:, 0] > -0.5, X[:, 1] > 0, X[:, 2] > 1])
    grouped = forest.fit(X, y, key=KEY, trees=5, label_groups=2)
    merged = forest.fit(X, np.column_stack([y[:, 0] | y[:, 2], y[:, 1]]), key=KEY, trees=5)
    assert_array_equal(grouped.trees.cut, merged.trees.cut)
    assert_allclose(forest.scores(grouped, X)[:, 1], forest.scores(merged, X)[:, 1])
    assert forest.scores(grouped, X).shape == y.shape


@pytest.fixture(scope="module")
def table():
    """Columns in wild units, with labels of known probability, of which some are rare."""
    rng = np.random.default_rng(0)
    z = rng.normal(size=(4600, 5))
    truth = expit(2 * z[:, :4] + np.array([0, -1, -3, -4.5]))
    x = np.exp(z * [1, 2, 1, 3, 1]) * [1, 1e-3, 10, 1, 1e4]
    return x, rng.random(truth.shape) < truth, truth, np.arange(len(x)) < 600


@pytest.mark.slow
def test_scores_are_calibrated_and_leave_one_out_scores_are_honest(table):
    x, y, truth, train = table
    params = auto.fit(x, y, where=train, key=KEY)
    scores = np.asarray(auto.scores(params, x[~train]))
    bins = np.digitize(scores, [0.1, 0.3, 0.5, 0.7, 0.9])
    for number in range(6):
        assert abs((scores - truth[~train])[bins == number].mean()) < 0.06
    loo_error = np.abs(auto.loo_scores(params) - truth)[train].mean()
    assert loo_error == pytest.approx(np.abs(scores - truth[~train]).mean(), abs=0.01)
    assert not auto.loo_scores(params)[~train].any()

    shares = auto.members(params)
    assert sum(shares.values()) == pytest.approx(1)
    assert next(iter(shares)) == "kernel ridge on ranks"
    best = max(f1_score(y[~train], truth[~train] > cut, average="micro") for cut in (0.3, 0.4, 0.5))
    assert f1_score(y[~train], auto.predict(params, x[~train]), average="micro") > best - 0.03


@pytest.mark.slow
def test_decisions_aim_at_the_metric_that_is_named(table):
    x, y, _, train = table

    def misses_cost_more(y, predicted, *, where):
        return -((9 * (y & ~predicted) + (predicted & ~y)).sum(1) * where).sum()

    misses_cost_more.higher_is_better = True
    aims = {name: getattr(metrics, name) for name in ("hamming_loss", "example_f1")}
    fits = {
        name: auto.fit(x, y, where=train, key=KEY, optimize=aim)
        for name, aim in (aims | {"own": misses_cost_more}).items()
    }
    assert_array_equal(fits["own"].loo, fits["hamming_loss"].loo)
    # With true probabilities, the best thresholds for these two are ½ and 1/10.
    assert_allclose(auto.threshold(fits["hamming_loss"]), 0.5, atol=0.12)
    assert_allclose(np.median(auto.threshold(fits["own"])), 0.1, atol=0.06)
    exact, overlapping = (auto.predict(fits[name], x) for name in aims)
    for metric in aims.values():  # One is a loss, so each fit wins its own.
        assert metric(y, exact, where=~train) < metric(y, overlapping, where=~train)


@pytest.mark.slow
def test_copies_of_rows_count_once():
    rows = np.r_[np.arange(60), np.arange(0, 60, 2), 7]
    once, again = (auto.fit(X[some], Y[some], key=KEY) for some in (ALL, rows))
    assert_allclose(auto.scores(again, X + 0.3), auto.scores(once, X + 0.3), atol=2e-3)
    assert_allclose(auto.loo_scores(again), auto.loo_scores(once)[rows], atol=2e-3)


@pytest.mark.slow
def test_with_groups_the_scores_are_calibrated_for_new_groups():
    rng, groups = np.random.default_rng(0), np.arange(400) // 5
    x = rng.normal(size=(80, 4))[groups] + rng.normal(size=(400, 4)) / 100
    y, train = rng.random((80, 3))[groups] < 0.3, groups < 50

    def error(**options):
        scores = mljax.sweep(auto, x, y, train, key=KEY, keep_scores=True, **options).scores
        return np.square(scores[0, 0] - y)[~train].mean()

    # The labels are noise, so the best there is to do is 0.3 × 0.7.
    assert error(groups=groups) < 0.23 < 0.28 < error()
    with pytest.raises(ValueError, match="at least two groups"):
        auto.fit(x, y, key=KEY, groups=["one"] * 400)
    with pytest.raises(ValueError, match=r"groups\[399\] is missing"):
        auto.fit(x, y, key=KEY, groups=[*groups[:-1], None])


@pytest.mark.slow
@pytest.mark.parametrize("rows", [4, 12])
def test_a_few_rows_are_not_learned_backwards(rows):
    for seed in range(8):
        x, y = noisy(n=rows, labels=5, seed=seed)
        assert metrics.micro_auc(y, auto.scores(auto.fit(x, y, key=KEY), x)) > 0.75


def test_a_ranking_metric_is_no_aim():
    with pytest.raises(ValueError, match="optimize is coverage, which takes scores"):
        auto.fit(X, Y, key=KEY, optimize="coverage")


@pytest.mark.slow
def test_labels_that_are_noise_get_their_frequency():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(4600, 5)), rng.random((4600, 4)) < [0.5, 0.3, 0.1, 0.05]
    params = auto.fit(x, y, where=np.arange(4600) < 600, key=KEY)
    assert np.abs(auto.scores(params, x[600:]) - y.mean(0)).mean() < 0.04
