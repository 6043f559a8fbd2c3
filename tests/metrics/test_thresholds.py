from functools import partial

import jax
import numpy as np
import pytest
from sklearn import metrics as sk

from mljax import metrics, thresholds
from mljax.metrics import threshold_names

ROWS, LABELS = 24, 4
ORACLES = {
    "micro_f1": partial(sk.f1_score, average="micro", zero_division=0),
    "label_f1": partial(sk.f1_score, average="macro", zero_division=0),
    "example_accuracy": partial(sk.jaccard_score, average="samples", zero_division=0),
    "example_precision": partial(sk.precision_score, average="samples", zero_division=0),
    "subset_accuracy": sk.accuracy_score,
    "hamming_loss": lambda y, predicted: -sk.hamming_loss(y, predicted),
}
RULES = ["pcut", "rcut", "rcut:2", "scut", "best", "best:label_f1", "fixed:0.3"]
RULES += ["precision:0.7", "recall:0.7"]


def case(seed):
    """Labels, informative scores with many ties, and a mask."""
    rng = np.random.default_rng(seed)
    y = rng.random((ROWS, LABELS)) < [0.6, 0.4, 0.2, 0.1]
    scores = np.round(4 * (y + rng.normal(0, 0.6, y.shape))) / 4
    return y, scores.astype(np.float32), rng.random(ROWS) < 0.75


def every_prediction(scores):
    return [scores > value for value in [-np.inf, *np.unique(scores)]]


def predict(cut, scores):
    return np.asarray(thresholds.apply(cut, scores))


@pytest.mark.parametrize("name", ORACLES)
def test_best_matches_brute_force(name):
    for seed in range(3):
        y, scores, where = case(seed)
        cut = thresholds.best(y, scores, metric=name, where=where)
        optimum = max(ORACLES[name](y[where], p) for p in every_prediction(scores[where]))
        assert ORACLES[name](y[where], predict(cut, scores)[where]) == pytest.approx(optimum)


def test_best_takes_a_users_metric_in_its_own_direction():
    def costly_error(y, predicted, *, where):
        return ((3 * (y & ~predicted) + (~y & predicted)) * where[:, None]).sum()

    y, scores, where = case(0)
    batch = np.stack([scores, case(1)[1] + y])
    predicted = predict(thresholds.best(y, batch, metric=costly_error, where=where), batch)
    for one, values in zip(predicted, batch, strict=True):
        optimum = min(costly_error(y, p, where=where) for p in every_prediction(values))
        assert costly_error(y, one, where=where) == optimum


def test_best_respects_a_metrics_bound_arguments():
    y, scores = np.zeros((ROWS, LABELS), bool), case(0)[1]
    y[0, scores[0].argmin()] = True
    lenient = partial(metrics.example_f1, zero_division=1)
    assert not predict(thresholds.best(y, scores, metric=lenient), scores).any()
    assert predict(thresholds.best(y, scores, metric="example_f1"), scores).any()


@pytest.mark.parametrize("seed", range(3))
def test_pcut_is_nearest_the_true_cardinality(seed):
    y, scores, where = case(seed)
    predicted = predict(thresholds.pcut(y, scores, where=where), scores)
    gaps = [abs(p.sum() - y[where].sum()) for p in every_prediction(scores[where])]
    assert abs(predicted[where].sum() - y[where].sum()) == min(gaps)


@pytest.mark.parametrize("seed", range(3))
def test_scut_is_best_for_each_label(seed):
    y, scores, where = case(seed)
    y[:, 3] = False
    predicted = predict(thresholds.scut(y, scores, where=where), scores)
    for label in range(3):
        f1 = partial(sk.f1_score, y[where, label], zero_division=0)
        optimum = max(map(f1, every_prediction(scores[where, label])))
        assert f1(predicted[where, label]) == pytest.approx(optimum)
    assert not predicted[:, 3].any()


def test_rcut_takes_the_rounded_cardinality_and_shares_a_tied_place():
    y = np.array([[1, 1, 0, 0], [1, 1, 1, 0], [1, 0, 0, 0]])
    scores = np.array([[4, 3, 2, 1], [1, 5, 1, 0], [np.nan, 0, 2, 1]])
    expected = [[1, 1, 0, 0], [1, 1, 1, 0], [0, 0, 1, 1]]
    np.testing.assert_array_equal(predict(thresholds.rcut(y, scores), scores), expected)
    assert thresholds.rcut(y, scores, where=[False, True, False]).top == 3
    assert thresholds.rcut(0 * y, scores).top == 1
    assert jax.jit(lambda k: thresholds.rcut(y, scores, k=k))(4).top == 4


def test_a_cut_can_have_both_parts():
    cut = thresholds.Cut(threshold=0.5, top=1)
    scores = [[0.9, 0.6, 0.5], [0.1, 0.3, 0.2]]
    np.testing.assert_array_equal(predict(cut, scores), [[1, 1, 0], [0, 1, 0]])


@pytest.mark.parametrize(
    "high, low", [(np.inf, -np.inf), (np.inf, 1), (3e38, 2e38), (1 + 2**-23, 1)]
)
def test_extreme_and_adjacent_scores_are_parted(high, low):
    y = case(0)[0]
    scores = np.where(y, high, low).astype(np.float32)
    for rule in (thresholds.pcut, thresholds.scut, thresholds.best):
        np.testing.assert_array_equal(predict(rule(y, scores), scores), y)


@pytest.mark.parametrize("name", RULES)
def test_batches_equal_a_loop_and_masked_rows_do_not_count(name):
    rule = threshold_names.resolve(name)
    assert rule is threshold_names.resolve(name)
    y, scores, where = map(np.stack, zip(case(0), case(1), strict=True))
    spoiled = np.where(where[..., None], scores, np.nan), np.where(where[..., None], y, ~y)

    @jax.jit
    def batched(bad_scores, bad_y, where):
        return thresholds.apply(rule(bad_y, bad_scores, where=where), scores)

    loop = [predict(rule(y[i], scores[i], where=where[i]), scores[i]) for i in range(2)]
    np.testing.assert_array_equal(batched(*spoiled, where), loop)


def test_a_counted_nan_score_gives_a_nan_threshold():
    y, scores, _ = case(0)
    scores[0, 0] = np.nan
    assert np.isnan(thresholds.pcut(y, scores).threshold).all()
    assert np.isnan(thresholds.scut(y, scores).threshold).tolist() == [True, False, False, False]


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda y, s: threshold_names.resolve("pcat"), "Did you mean 'pcut'"),
        (lambda y, s: threshold_names.resolve(True), "fixed:VALUE"),
        (lambda y, s: threshold_names.resolve("fixed"), "needs a number"),
        (lambda y, s: threshold_names.resolve("rcut:0"), "at least 1"),
        (lambda y, s: threshold_names.resolve("best:f1"), "Unknown metric"),
        (lambda y, s: thresholds.best(y, s, metric="coverage"), "takes scores"),
        (lambda y, s: thresholds.rcut(y, s, k=5), "at most 4"),
        (lambda y, s: thresholds.fixed(y, s, threshold=[1, 2]), "one per label"),
        (lambda y, s: thresholds.pcut(y, s, where=np.zeros(ROWS, bool)), "no rows"),
        (lambda y, s: thresholds.pcut(s, y), "y must hold 0/1"),
        (lambda y, s: thresholds.apply(0.5, s), "must be a thresholds.Cut"),
        (lambda y, s: thresholds.apply(thresholds.scut(y, s), s[:, :2]), "2 labels.*has 4"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call(*case(0)[:2])
