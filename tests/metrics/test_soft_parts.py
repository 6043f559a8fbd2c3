"""Soft counts and ranks, the metrics that are made from them, and their names."""

from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest
from scipy import stats
from scipy.special import expit
from sklearn import metrics as sk

import mljax
from mljax import metrics
from mljax.messages.titles import metric_title
from mljax.metrics import Totals, registry, soft
from tests.metrics.oracles import case

pytestmark = pytest.mark.usefixtures("quick_compile")
close = partial(np.testing.assert_allclose, rtol=2e-5, atol=2e-6)

Y, SCORES, WHERE = case(0, rows=30, labels=6)
SCORES = SCORES.astype(float)
RNG = np.random.default_rng(0)
WEIGHT, KNOWN = 1 + RNG.random(30), RNG.random(Y.shape) < 0.8
EACH = {"temperature": np.geomspace(0.2, 3, 6), "threshold": np.linspace(-1, 1, 6)}
P = expit((SCORES - EACH["threshold"]) / EACH["temperature"])


@pytest.mark.parametrize(("per", "axis"), [("label", 0), ("example", 1), ("micro", None)])
def test_counts_are_sums_of_products(per, axis):
    options = {"per": per, "where": WHERE, "sample_weight": WEIGHT, "known": KNOWN, **EACH}
    cells = (WHERE * WEIGHT)[:, None] * KNOWN
    for p, straight in ((P, False), (P > 0.5, True)):
        found = soft.counts(
            Y, np.where(cells, SCORES, np.nan), straight_through=straight, **options
        )
        expected = {"tp": Y * p, "fp": ~Y * p, "fn": Y * (1 - p), "tn": ~Y * (1 - p)}
        for name, products in expected.items():
            close(getattr(found, name), (cells * products).sum(axis))


def test_counts_broadcast_and_are_nan_for_bad_traced_labels():
    both = soft.counts(Y, np.stack([SCORES, -SCORES]), per="micro")
    close(both.tp, both.fn[::-1])
    for per in ("label", "example", "micro"):
        assert np.isnan(jax.jit(partial(soft.counts, per=per))(3.0 * Y, SCORES)).all()


def test_ranks_tend_to_the_hard_ones_and_make_average_precision():
    close(soft.ranks(SCORES, temperature=1e-5), stats.rankdata(-SCORES, axis=1))
    close(soft.ranks(SCORES[0]), 0.5 + expit(SCORES[0, :, None] - SCORES[0]).sum(0))
    precisions = soft.ranks(SCORES, among=Y & KNOWN) / soft.ranks(SCORES, among=KNOWN)
    expected = np.asarray(soft.average_precision(Y, SCORES, known=KNOWN, average=False))
    rows, true = ~np.isnan(expected), Y & KNOWN
    close((true * precisions).sum(1)[rows] / true.sum(1)[rows], expected[rows])


def test_a_nan_spoils_only_the_ranks_that_count_it():
    scores = np.where(KNOWN, SCORES, np.nan)
    assert (np.isnan(soft.ranks(scores, among=KNOWN)) == ~KNOWN).all()
    assert (np.isnan(soft.ranks(scores)).all(1) == ~KNOWN.all(1)).all()
    slopes = jax.grad(lambda s: soft.ranks(s, among=KNOWN).sum(where=Y & KNOWN))(scores)
    assert np.isfinite(slopes).all() and slopes.any()


@pytest.mark.parametrize("beta", [0.5, 1, 3])
@pytest.mark.parametrize("zero_division", [0, 1])
def test_fbeta_is_scikit_learns(beta, zero_division):
    predicted = SCORES > 1
    for per, average in (("example", "samples"), ("label", "macro"), ("micro", "micro")):
        options = {"beta": beta, "zero_division": zero_division, "sample_weight": WEIGHT}
        expected = sk.fbeta_score(Y, predicted, average=average, **options)
        close(getattr(metrics, f"{per}_fbeta")(Y, predicted, **options), expected)


def test_the_new_twins_match_their_formulas_with_a_temperature_for_each_label():
    hits, true, predicted = (Y * P).sum(0), Y.sum(0), P.sum(0)
    close(soft.label_precision(Y, SCORES, **EACH), (hits / predicted).mean())
    close(soft.micro_recall(Y, SCORES, **EACH), hits.sum() / true.sum())
    close(soft.label_fbeta(Y, SCORES, 3, **EACH), (10 * hits / (9 * true + predicted)).mean())
    f1 = 2 * hits / (true + predicted)
    close(soft.weighted_f1(Y, SCORES, **EACH), np.average(f1, weights=true))

    scores = SCORES.round(1)
    gaps = (scores[:, None] - scores) / EACH["temperature"]
    above = np.where(gaps == 0, 1, stats.laplace.cdf(gaps))
    precisions = (Y[:, None] * above).sum(0) / above.sum(0)
    found = soft.mean_average_precision(Y, scores, temperature=EACH["temperature"], average=False)
    close(found, (Y * precisions).sum(0) / true)


def test_soft_map_has_a_gradient_where_all_scores_are_equal():
    slopes = np.asarray(jax.grad(soft.mean_average_precision, 1)(Y, np.zeros(Y.shape)))
    assert slopes[Y].mean() > 0 > slopes[~Y].mean()


@pytest.mark.parametrize(
    "function",
    [
        lambda v: soft.counts(Y, SCORES, temperature=v, threshold=v).fp.prod(),
        lambda v: (Y * soft.ranks(SCORES * v, temperature=v[0])).sum(),
        lambda v: soft.micro_fbeta(Y, SCORES, v[0], temperature=v),
        lambda v: soft.macro_auc(Y, SCORES, temperature=v),
        lambda v: soft.mean_average_precision(Y, SCORES, temperature=v),
    ],
)
def test_gradients_in_the_options_match_differences(function, x64):
    at, step = np.geomspace(1, 2, 6), 1e-6 * np.arange(1, 7)
    close(jax.grad(function)(at) @ step / (function(at + step) - function(at - step)), 0.5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (partial(soft.counts, Y, SCORES, per="macro"), "Unknown value of per 'macro'"),
        (partial(soft.micro_f1, Y, SCORES, temperature=[1, 2]), "each of the 6 labels"),
        (partial(soft.micro_f1, Y, SCORES, temperature=np.arange(6)), r"temperature\[0\] must be"),
        (partial(soft.coverage, Y, SCORES, temperature=np.ones(6)), "compares labels"),
        (partial(soft.micro_auc, Y, SCORES, temperature=np.ones(6)), "compares labels"),
        (partial(soft.ranks, SCORES, among=Y[:3]), "same rows and labels"),
        (partial(metrics.micro_fbeta, Y, Y, beta=0), "beta must be positive"),
        (partial(registry.resolve, "micro_f0"), "Unknown metric"),
        (partial(registry.resolve, "soft_mcro_f1"), "soft_micro_f1"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_every_metric_has_a_twin_with_a_name_and_its_direction():
    for name in (name.replace("@K", "@2") for name in registry.HARD):
        hard, twin = registry.resolve(name), registry.resolve(f"soft_{name}")
        assert twin.takes_scores and twin.higher_is_better == hard.higher_is_better
        assert twin.function is registry.resolve_loss(name).function is not hard.function
    titles = [metric_title(name) for name in ("soft_label_f1", "micro_f0.5", "example_fbeta")]
    assert titles == ["Soft macro F1", "Micro F0.5", "Example F2"]


def test_totals_know_soft_metrics_and_fbeta():
    names = ["soft_label_f1", "soft_example_f2", "soft_hamming_loss", "soft_coverage", "micro_f0.5"]
    totals = Totals.empty(6, names)
    for rows in np.split(np.arange(30), 2):
        totals = totals.update(Y[rows], scores=SCORES[rows], predicted=SCORES[rows] > 0)
    for name, value in totals.compute().items():
        close(value, registry.resolve(name).function(Y, SCORES if "soft" in name else SCORES > 0))


@pytest.mark.parametrize(
    ("learner", "rule", "options"),
    [
        ("br", None, {}),
        ("llsf", None, {"threshold": 0.5, "temperature": 0.1}),
        ("llsf", 0.3, {"threshold": 0.3, "temperature": 0.1}),
        (replace(mljax.llsf.LEARNER, threshold=None), None, {"threshold": 0.5, "temperature": 0.1}),
        (replace(mljax.br.LEARNER, threshold=None), None, {}),
    ],
)
def test_a_soft_name_follows_the_learners_threshold_and_a_function_does_not(learner, rule, options):
    train, named = np.arange(30) < 20, ["soft_micro_f2", "soft_coverage", soft.label_f1]
    result = mljax.sweep(
        learner, SCORES + Y, Y, train, metrics=named, threshold=rule, keep_scores=True
    )
    given, found = (Y, result.scores), result.metrics
    close(found["soft_micro_f2"], soft.micro_fbeta(*given, where=~train, **options))
    temperature = options.get("temperature", 1)
    close(found["soft_coverage"], soft.coverage(*given, where=~train, temperature=temperature))
    close(found["soft_label_f1"], soft.label_f1(*given, where=~train))


def test_select_takes_a_key_of_its_metrics():
    x, train, grid = SCORES + Y, np.arange(30) < 20, {"beta": [0.01, 3.0]}
    own = {"size_loss": lambda y, predicted, *, where: predicted.mean(where=where[:, None])}
    assert mljax.select("llsf", x, Y, train, grid=grid, metrics=own, by="size_loss").chosen == [1]
    assert mljax.select("llsf", x, Y, train, grid=grid, metrics=own).chosen == [0]
