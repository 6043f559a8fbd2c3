"""Row weights and unknown labels, in every metric, loss and threshold rule."""

from functools import partial

import jax
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

from mljax import metrics, thresholds
from mljax.metrics import losses, registry, soft, threshold_names
from tests.metrics.oracles import case

pytestmark = pytest.mark.usefixtures("quick_compile")
close = partial(np.testing.assert_allclose, rtol=2e-5, atol=2e-6)

Y, SCORES, WHERE = case(0, rows=30, labels=6)
RNG = np.random.default_rng(1)
COPIES, WEIGHT = RNG.integers(0, 4, len(Y)), RNG.random(len(Y)) / 20 + 0.001
KNOWN = RNG.random(Y.shape) < 0.7
KNOWN[5] = False
OPTIONS = {f"{name}_at_k": {"k": 2} for name in ("precision", "recall", "ndcg")}
OPTIONS["psp_at_k"] = {"k": 2, "propensity": np.linspace(0.2, 1, 6)}


def functions(module, prefix=""):
    found = {getattr(module, name): name for name in module.__all__ if name.islower()}
    return {
        prefix + name: partial(function, **OPTIONS[name]) if name in OPTIONS else function
        for function, name in found.items()
        if callable(function) and name not in ("counts", "ranks", "propensities")
    }


HARD = functions(metrics)
SMOOTH = functions(soft, "soft_") | functions(losses)
EVERY = HARD | SMOOTH
BY_LABEL = ("macro", "micro", "weighted", "mean_average", "sigmoid", "hamming")


def value(name, y, scores, **options):
    takes_scores = registry.resolve(EVERY[name]).takes_scores
    if "psp" in name:  # Some tests drop or move labels.
        options["propensity"] = np.full(np.shape(y)[-1], 0.5)
    return EVERY[name](y, scores if takes_scores else scores > 0, **options)


@pytest.mark.matrix
@pytest.mark.parametrize("name", EVERY)
def test_whole_weights_equal_repeated_rows(name):
    rows = np.repeat(np.arange(len(Y)), COPIES)
    expected = value(name, Y[rows], SCORES[rows], where=WHERE[rows], known=KNOWN[rows])
    scores = np.where(COPIES[:, None] > 0, SCORES, np.nan)
    weight = np.where(WHERE, COPIES, np.nan)
    assert np.isfinite(expected)
    close(value(name, Y, scores, where=WHERE, sample_weight=weight, known=KNOWN), expected)


@pytest.mark.matrix
@pytest.mark.parametrize("name", EVERY)
def test_unknown_cells_may_hold_anything_and_an_unknown_label_is_absent(name):
    expected = value(name, Y, SCORES, known=KNOWN)
    junk = np.resize([np.nan, 7, -np.inf, 0, 1], Y.shape)
    y, scores = np.where(KNOWN, Y, junk), np.where(KNOWN, SCORES, junk)
    close(value(name, y, scores, known=KNOWN), expected)
    close(jax.jit(partial(value, name))(y, scores, known=KNOWN), expected)
    known = np.broadcast_to(np.arange(6) > 0, Y.shape)
    close(value(name, Y, SCORES, known=known), value(name, Y[:, 1:], SCORES[:, 1:]))


@pytest.mark.matrix
@pytest.mark.parametrize("name", [name for name in EVERY if not any(w in name for w in BY_LABEL)])
def test_a_row_is_measured_among_its_known_labels(name):
    rows = np.flatnonzero(KNOWN.sum(1) == 4)
    y, scores = (array[rows][KNOWN[rows]].reshape(-1, 4) for array in (Y, SCORES))
    found = value(name, Y, SCORES, known=KNOWN, average=False)
    close(found[rows], value(name, y, scores, average=False))
    assert np.isnan(found[5]) and np.isfinite(found[rows]).sum() > 3


SCIKIT = {
    "example_f1": partial(sk.f1_score, average="samples", zero_division=0),
    "example_accuracy": partial(sk.jaccard_score, average="samples", zero_division=0),
    "macro_f1": partial(sk.f1_score, average="macro", zero_division=0),
    "macro_precision": partial(sk.precision_score, average="macro", zero_division=0),
    "micro_recall": partial(sk.recall_score, average="micro"),
    "weighted_f1": partial(sk.f1_score, average="weighted"),
    "hamming_loss": sk.hamming_loss,
    "subset_accuracy": sk.accuracy_score,
    "macro_auc": sk.roc_auc_score,
    "micro_auc": partial(sk.roc_auc_score, average="micro"),
    "mean_average_precision": sk.average_precision_score,
    "ranking_loss": sk.label_ranking_loss,
    "average_precision": sk.label_ranking_average_precision_score,
}


@pytest.mark.parametrize("name", SCIKIT)
@pytest.mark.parametrize("weight", [None, WEIGHT, 1e20 * WEIGHT], ids=["none", "small", "huge"])
def test_agrees_with_scikit_learn_on_tied_scores(name, weight):
    rows, scores = Y.any(1) & ~Y.all(1), SCORES.round()
    second = scores if registry.resolve(name).takes_scores else scores > 0
    expected = SCIKIT[name](
        Y[rows], second[rows], sample_weight=None if weight is None else weight[rows]
    )
    close(value(name, Y, scores, where=rows, sample_weight=weight), expected)


@pytest.mark.parametrize("name", ["macro_f1", "macro_auc", "mean_average_precision"])
def test_a_label_is_measured_on_its_known_rows(name):
    oracle = sk.f1_score if name == "macro_f1" else SCIKIT[name]
    second = SCORES > 0 if name == "macro_f1" else SCORES
    expected = [
        oracle(y[known], column[known], sample_weight=WEIGHT[known])
        for y, column, known in zip(Y.T, second.T, KNOWN.T, strict=True)
    ]
    close(value(name, Y, SCORES, sample_weight=WEIGHT, known=KNOWN, average=False), expected)


def test_pooled_metrics_count_known_cells():
    weight = np.broadcast_to(WEIGHT[:, None], Y.shape)[KNOWN]
    options = {"sample_weight": WEIGHT, "known": KNOWN}
    for name, oracle in (("hamming_loss", sk.hamming_loss), ("micro_f1", sk.f1_score)):
        expected = oracle(Y[KNOWN], SCORES[KNOWN] > 0, sample_weight=weight)
        close(value(name, Y, SCORES, **options), expected)
    expected = sk.roc_auc_score(Y[KNOWN], SCORES[KNOWN], sample_weight=weight)
    close(metrics.micro_auc(Y, SCORES, **options), expected)


@pytest.mark.matrix
@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("name", EVERY)
def test_gradients_match_differences(name):
    def function(scores, weight):
        return value(name, Y, scores, where=WHERE, sample_weight=weight, known=KNOWN)

    rng, scores = np.random.default_rng(2), np.where(KNOWN, SCORES.astype(float), np.nan)
    steps = 1e-6 * rng.normal(size=Y.shape), 1e-7 * rng.normal(size=len(Y))
    slopes = jax.grad(function, (0, 1))(scores, WEIGHT)
    rise = (function(scores + steps[0], WEIGHT + steps[1]) - function(scores, WEIGHT)).item()
    close(sum((a * b).sum() for a, b in zip(slopes, steps, strict=True)) / rise, 1, rtol=2e-3)
    assert not slopes[0][~KNOWN].any()


@pytest.mark.matrix
@pytest.mark.parametrize("name", [name for name in SMOOTH if name.startswith("soft_")])
def test_soft_metrics_tend_to_the_hard_ones(name):
    options = {"sample_weight": WEIGHT, "known": KNOWN}
    hard = value(name.removeprefix("soft_"), Y, SCORES, **options)
    close(value(name, Y, SCORES, temperature=1e-4, **options), hard)
    close(value(name, Y, SCORES, straight_through=True, **options), hard)


@pytest.mark.parametrize("name", ["micro_f1", "coverage", "macro_auc", "soft_macro_f1", "zlpr"])
def test_weights_and_masks_broadcast_and_bad_ones_are_named(name):
    weights, known = np.stack([WEIGHT, COPIES]), np.stack([KNOWN, ~KNOWN])[:, None]
    each = [[value(name, Y, SCORES, sample_weight=w, known=k[0]) for w in weights] for k in known]
    close(value(name, Y, SCORES, sample_weight=weights, known=known), each)
    for weight, message in (
        (-WEIGHT, "not negative, but is -0.0.* in row 0"),
        (np.where(COPIES == 2, np.inf, 1), "finite"),
        (np.nan * WEIGHT, "is nan"),
        (0 * WEIGHT, "zero in all"),
    ):
        with pytest.raises(ValueError, match=message):
            value(name, Y, SCORES, sample_weight=weight)
        assert np.isnan(jax.jit(partial(value, name))(Y, SCORES, sample_weight=weight))
    for options, message in (
        ({"sample_weight": WEIGHT[1:]}, "each of the 30 rows"),
        ({"known": KNOWN[:, 0]}, "shape of y"),
        ({"known": KNOWN / 2}, "boolean mask"),
        ({"known": np.stack([KNOWN] * 3), "sample_weight": weights}, "must broadcast"),
    ):
        with pytest.raises(ValueError, match=message):
            value(name, Y, SCORES, **options)


def own_f1(y, predicted, *, where, sample_weight=None, known=None):
    return metrics.micro_f1(y, predicted, where=where, sample_weight=sample_weight, known=known)


own_f1.higher_is_better = True
RULES = {name: threshold_names.resolve(name) for name in ("pcut", "rcut", "scut", "fixed:0.3")}
RULES["own"] = partial(thresholds.best, metric=own_f1)


@pytest.mark.parametrize("name", RULES)
def test_rules_take_weights_as_repeated_rows_and_skip_unknown_cells(name):
    rule, rows = RULES[name], np.repeat(np.arange(len(Y)), COPIES)
    informed = SCORES + 2 * Y
    expected = thresholds.apply(rule(Y[rows], informed[rows], known=KNOWN[rows]), informed)
    y, scores = (np.where(KNOWN, array, np.nan) for array in (Y, informed))
    for weight in (COPIES, COPIES / 64):
        found = thresholds.apply(rule(y, scores, sample_weight=weight, known=KNOWN), informed)
        assert (found == expected).all() and 0 < found.mean() < 1


OF_SETS = [name for name in HARD if not registry.resolve(HARD[name]).takes_scores]


@pytest.mark.parametrize("name", [*OF_SETS, "label_f0.5"])
def test_the_best_threshold_is_best_among_all(name):
    metric = partial(registry.resolve(name).function, Y, sample_weight=WEIGHT, known=KNOWN)
    values = metric(np.sort(np.append(SCORES, -9))[:, None, None] < SCORES)
    cut = thresholds.best(Y, SCORES, metric=name, sample_weight=WEIGHT, known=KNOWN)
    best = values.min() if name == "hamming_loss" else values.max()
    close(metric(thresholds.apply(cut, SCORES)), best)


def test_a_rule_refuses_what_it_cannot_use():
    with pytest.raises(ValueError, match="none is `known`"):
        thresholds.pcut(Y, SCORES, known=0 * KNOWN)

    def no_loss(y, predicted, where):
        return 0.0

    with pytest.raises(ValueError, match="cannot take row weights"):
        thresholds.best(Y, SCORES, metric=no_loss, sample_weight=WEIGHT)


@pytest.mark.parametrize("rule", ["pcut", "scut", "best", "best:weighted_f1", "best:example_f1"])
@pytest.mark.parametrize(("usual", "tiny"), [(1, 1e-37), (1e30, 1), (1e-30, 1e-37)])
def test_a_negligible_weight_moves_no_threshold(rule, usual, tiny):
    y, scores = [[1], [0], [0], [0]] * 25 + [[0]], [[3.0], [2], [1], [0]] * 25 + [[0]]
    cut = threshold_names.resolve(rule)(y, scores, sample_weight=[usual] * 100 + [tiny])
    assert cut.threshold == 2.5


def test_a_rule_with_no_traced_weight_gives_nan():
    rule = jax.jit(lambda weight: thresholds.pcut([[1], [0]], [[2], [1]], sample_weight=weight))
    assert np.isnan(rule(np.zeros(2)).threshold) and rule(np.ones(2)).threshold == 1.5


def test_nullable_pandas_labels():
    y = pd.DataFrame({"a": [1, None, 0], "b": [True, False, None]}).convert_dtypes()
    assert metrics.hamming_loss(y, np.ones((3, 2)), known=y.notna()) == 0.5
    with pytest.raises(ValueError, match="pass known="):
        metrics.hamming_loss(y, np.ones((3, 2)))
