import re
import warnings
from fractions import Fraction
from functools import partial

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import precision_recall_curve, precision_score, recall_score

import mljax
from mljax import llsf, thresholds
from mljax.metrics import threshold_names, threshold_rules

pytestmark = [
    pytest.mark.filterwarnings("error:The target"),
    pytest.mark.usefixtures("quick_compile"),
]
quietly = partial(warnings.catch_warnings, action="ignore")
RULES = {"precision": thresholds.precision, "recall": thresholds.recall}


def case(seed):
    """Labels, scores with many ties, and the three ways to say what counts."""
    rng = np.random.default_rng(seed)
    y = rng.random((30, 4)) < [0.6, 0.4, 0.2, 0.05]
    scores = np.float32(np.round(3 * (y + rng.normal(0, 0.9, y.shape))))
    where, known = rng.random(30) < 0.8, rng.random(y.shape) < 0.9
    return y, scores, {"where": where, "sample_weight": rng.integers(0, 4, 30), "known": known}


def predict(cut, scores):
    return np.asarray(thresholds.apply(cut, scores))


def brute_force(metric, target, y, scores, weights):
    """The best predictions of the cells that count, and the shortfall, in exact fractions."""

    def rank(predicted):
        hits, size, true = (int(weights[cells].sum()) for cells in (y & predicted, predicted, y))
        precision, recall = Fraction(hits, max(size, 1)), Fraction(hits, max(true, 1))
        aimed, other = (precision, recall) if metric == "precision" else (recall, precision)
        return min(aimed, Fraction(str(target))), other, aimed, -size

    best = max((scores > value for value in [-np.inf, *np.unique(scores)]), key=rank)
    return best & (weights > 0), target - float(rank(best)[0])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("per_label", [False, True])
@pytest.mark.parametrize("metric", RULES)
def test_rules_match_brute_force(metric, per_label, weighted):
    for seed in range(8):
        y, scores, counted = case(seed)
        if not weighted:
            counted["sample_weight"] = None
        rows = counted["where"] * (counted["sample_weight"] if weighted else 1)
        weights = rows[:, None] * counted["known"]
        for target in (0.1, 0.5, 0.6, 0.75, 0.9, 1):
            rule = partial(RULES[metric], target=target, per_label=per_label)
            with warnings.catch_warnings(record=True, action="always") as caught:
                predicted = predict(rule(y, scores, **counted), scores) & (weights > 0)
            shortfalls = []
            for part in range(4) if per_label else [slice(None)]:
                cells = (array[:, part] for array in (y, scores, weights))
                expected, shortfall = brute_force(metric, target, *cells)
                is_withheld = per_label and metric == "precision" and shortfall > 0
                assert_array_equal(predicted[:, part], expected & (not is_withheld))
                shortfalls.append(shortfall)
            assert len(caught) == any(shortfalls)
            _, found = threshold_rules.reach(threshold_rules.target_of(rule), y, scores, **counted)
            assert_allclose(np.ravel(found), shortfalls, atol=1e-6)


def test_rules_pick_the_best_point_of_scikit_learns_curve():
    rng = np.random.default_rng(0)
    y = rng.random((500, 6)) < 0.2
    scores = np.float32(y + rng.normal(0, 0.5, y.shape))
    precisions, recalls, _ = precision_recall_curve(y.ravel(), scores.ravel())
    precise = predict(threshold_names.resolve("precision:0.9")(y, scores), scores)
    assert precision_score(y, precise, average="micro") >= 0.9
    assert recall_score(y, precise, average="micro") == recalls[precisions >= 0.9].max()
    thorough = predict(threshold_names.resolve("recall:0.9")(y, scores), scores)
    assert recall_score(y, thorough, average="micro") >= 0.9
    assert precision_score(y, thorough, average="micro") == precisions[recalls >= 0.9].max()


@pytest.mark.parametrize("weight", [None, 0.1, 1e-30, 1e37])
def test_a_target_that_is_met_exactly_is_met(weight):
    weights, scores = weight and np.full(100, weight), -np.arange(100.0)[:, None]
    for hits in range(1, 100):
        options = {"target": hits / 100, "sample_weight": weights}
        last = np.arange(100)[:, None] >= 100 - hits
        assert predict(thresholds.precision(last, scores, **options), scores).all()
        # Half of the true cells come first, and the others after a long run of false ones.
        if hits < 50 and hits % 2 == 0:
            y = ~((np.arange(100) >= hits // 2) & (np.arange(100) < hits // 2 + 50))[:, None]
            found = predict(thresholds.recall(y, scores, **options), scores)
            assert found.sum() == hits // 2


def test_a_target_of_one_overlooks_no_row_however_light():
    scores, options = [[3.0], [2.0], [1.0]], {"target": 1}
    cut = thresholds.precision([[1], [0], [1]], scores, sample_weight=[1, 1e-12, 1], **options)
    assert cut.threshold == 2.5
    cut = thresholds.recall([[1], [0], [1]], scores, sample_weight=[1, 1, 1e-12], **options)
    assert predict(cut, scores).all()


def test_a_missed_target_says_what_is_reached_instead():
    y, scores = [[0, 1], [1, 0], [1, 0], [0, 0]], [[9, 4], [8, 3], [7, 2], [6, 1]]
    with pytest.warns(UserWarning, match="0.9 cannot be met.* is 0.667, so the threshold") as seen:
        assert thresholds.precision(y, scores, target=0.9).threshold == 6.5
    assert seen[0].filename == __file__
    with pytest.warns(
        UserWarning, match=r"for 1 of 2 labels: y\[:, 0\]\. .* is 0\.66667\. .* never"
    ):
        cut = thresholds.precision(y, scores, target=0.6667, per_label=True)
    assert_array_equal(cut.threshold, [np.inf, 3.5])
    for rule in RULES.values():
        with pytest.warns(UserWarning, match="is 0, since no true label.*nothing is predicted"):
            assert rule(np.zeros((4, 2)), scores, target=0.9).threshold == np.inf


@pytest.mark.parametrize("per_label", [False, True])
@pytest.mark.parametrize("rule", RULES.values())
def test_traced_targets_and_leading_axes_equal_a_loop(rule, per_label):
    (y, first, counted), second = case(0), case(1)[1]
    scores, targets = np.stack([first, second]), np.array([0.5, 0.8, 0, 90])

    def fit(target, scores):
        return rule(y, scores, target=target, per_label=per_label, **counted).threshold

    found = jax.jit(jax.vmap(fit, (0, None)))(targets, scores)
    with quietly():
        assert_array_equal(found[:2], [[fit(t, one) for one in scores] for t in targets[:2]])
    assert np.isnan(found[2:]).all()  # A traced target cannot be refused.


def test_a_nan_score_gives_a_nan_threshold_and_no_warning():
    y, scores, _ = case(0)
    scores[0, 0] = np.nan
    assert np.isnan(thresholds.precision(y, scores, target=1).threshold).all()


@pytest.mark.parametrize(
    "rule, message",
    [
        ("precision:90", "must be at most 1, but is 90. For 90%, write 0.9."),
        ("recall:1.01", "target recall must be at most 1, but is 1.01."),
        ("recall:0", "must be positive"),
        ("precision:-0.5:per_label", "must be positive"),
        ("precision", "needs a number, as in 'precision:0.9'"),
        ("precision:90%", "needs a number"),
        ("recall:nan", "needs a number"),
        ("recall:0.9:each", "'recall:0.9:per_label'"),
        ("precison:0.9", "Did you mean 'precision:TARGET'"),
        (thresholds.recall, "needs a target"),
        (partial(thresholds.precision, target=[0.5, 0.9]), "must be one number"),
        (partial(thresholds.precision, target=0.9, per_label="yes"), "True or False"),
    ],
)
def test_bad_targets(rule, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        threshold_names.resolve(rule)


def test_a_direct_call_checks_its_target():
    with pytest.raises(ValueError, match=r"For 90%, write 0\.9"):
        thresholds.precision(*case(0)[:2], target=90)


@pytest.fixture
def problem():
    """The first label follows the one feature. The second has nothing to do with it."""
    rows = np.arange(150)
    x, y = (rows % 2)[:, None] * 1.0, np.column_stack([rows % 2 == 1, rows % 3 == 0])
    return x, y, mljax.splits.holdout(jax.random.key(0), 150, repeats=2)


def test_a_sweep_warns_once_and_says_which_trials_missed(problem):
    sweep = partial(
        mljax.sweep, llsf, *problem, grid={"alpha": [0.01, 0.1]}, metrics="micro_recall"
    )
    with pytest.warns(UserWarning, match=r"by LLSF .* 4 of 4 fits, for 1 of 2 labels") as seen:
        result = sweep(threshold="precision:0.95:per_label")
    assert len(seen) == 1
    assert_array_equal(result.shortfall > 0, np.broadcast_to([False, True], (2, 2, 2)))
    met = sweep(threshold="recall:1")
    assert_array_equal(met.shortfall, np.zeros((2, 2)))
    assert_array_equal(met.metrics["micro_recall"], 1)


@pytest.mark.slow
@pytest.mark.parametrize("keep_params", [False, True])
def test_select_warns_once_of_its_refits(problem, keep_params):
    x, y, splits = problem
    options = {"threshold": partial(thresholds.precision, target=0.95), "keep_params": keep_params}
    with pytest.warns(UserWarning, match="0.95 cannot be met by LLSF .* in 2 of 2 fits") as seen:
        result = mljax.select(llsf, x, y[:, 1:], splits, metrics="micro_f1", **options)
    assert len(seen) == 1
    assert result.shortfall.shape == (2,) and (result.shortfall > 0.2).all()
