from functools import partial

import numpy as np
import pytest

import mljax
from mljax import metrics, thresholds
from mljax.metrics import registry, threshold_names
from tests.metrics.oracles import RANKING, SET, case


def test_the_standard_names_are_in_order():
    assert list(registry.STANDARD) == SET + RANKING


@pytest.mark.parametrize("name", [name.replace("@K", "@2") for name in registry.HARD])
def test_each_name_knows_what_it_takes_and_which_way_is_better(name):
    metric = registry.resolve(name)
    assert metric.name == name and {metric} == {registry.resolve(name)}
    y = case(0)[0]
    if metric.needs_propensity:
        metric = registry.resolve(partial(metric.function, propensity=metrics.propensities(y)))
        assert metric.name == name and not metric.needs_propensity
    right, wrong = (metric.function(y, guess + 0.0, where=None) for guess in (y, ~y))
    assert (right > wrong) == metric.higher_is_better
    if metric.takes_scores:
        assert metric.function(y, y - 0.5) == right
    else:
        with pytest.raises(ValueError, match="not scores"):
            metric.function(y, y - 0.5)


@pytest.mark.parametrize("what", ["accuracy", "f1", "precision", "recall"])
def test_macro_is_another_name_for_label(what):
    macro, label = f"macro_{what}", f"label_{what}"
    assert registry.resolve(macro).function is getattr(metrics, macro) is getattr(metrics, label)
    rng = np.random.default_rng(0)
    y = rng.random((400, 3)) < 0.3
    scores = y + rng.normal(size=y.shape)  # More than a search of 256 thresholds could try.
    expected = thresholds.best(y, scores, metric=label).threshold.tolist()
    assert threshold_names.resolve(f"best:{macro}")(y, scores).threshold.tolist() == expected


def test_a_macro_name_is_a_loss_and_a_key_of_results():
    for name in ("macro_f1", "soft_macro_f1"):
        assert registry.resolve_loss(name) == registry.resolve_loss("label_f1")
    x = np.random.default_rng(0).normal(size=(30, 3))
    result = mljax.sweep("llsf", x, x > 1, [np.arange(30) < 20], metrics=["macro_f1", "label_f1"])
    assert result.metrics["macro_f1"] == result.metrics["label_f1"] > 0


@pytest.mark.parametrize(
    "typed, hint",
    [
        *((typed, "'macro_f1'") for typed in ("f1_macro", "Macro-F1", "MacroF1", "marco_f1")),
        ("macro_f1_score", "'macro_f1'"),
        ("f1_micro", "'micro_f1'"),
        ("mcro_f1", "'micro_f1' or 'macro_f1'"),
        ("f1", "'example_f1' or 'label_f1' or 'micro_f1' or 'weighted_f1' or 'macro_f1'"),
        ("AUC", "'macro_auc' or 'micro_auc'"),
        ("coverage_error", "'coverage'"),
        ("hamming", "'hamming_loss'"),
        ("ndcg", "'ndcg@K'"),
        ("label_auc", None),
        ("perplexity", None),
        ("", None),
    ],
)
def test_hints_do_not_swap_one_average_for_another(typed, hint):
    with pytest.raises(ValueError) as caught:
        registry.resolve(typed)
    assert f"'.{f' Did you mean {hint}?' if hint else ''} Valid" in str(caught.value)


def my_gain(y, predicted, *, where): ...
def my_error(y, scores, *, where): ...
def cost(y, out, *, where): ...


cost.takes_scores, cost.higher_is_better = True, False


@pytest.mark.parametrize(
    "function, expected",
    [
        (my_gain, ("my_gain", False, None)),
        (my_error, ("my_error", True, False)),
        (cost, ("cost", True, False)),
        (partial(metrics.ndcg_at_k, k=5), ("ndcg@5", True, True)),
        (partial(metrics.label_f1, zero_division=1), ("label_f1(zero_division=1)", False, True)),
        (metrics.soft.coverage, ("soft_coverage", True, False)),
        (metrics.soft.micro_f1, ("soft_micro_f1", True, True)),
        (metrics.losses.zlpr, ("zlpr", True, False)),
    ],
)
def test_functions_are_described(function, expected):
    assert registry.resolve(function)[:4] == (expected[0], function, *expected[1:])


@pytest.mark.parametrize(
    "metric, message",
    [
        ("micro_f", "Did you mean 'micro_f1'.*hamming_loss"),
        ("precision@0", "precision@K"),
        (3, "Unknown metric 3"),
        (lambda y, predicted: 0, "where"),
        (metrics.precision_at_k, "functools.partial"),
    ],
)
def test_bad_metrics(metric, message):
    with pytest.raises(ValueError, match=message):
        registry.resolve(metric)
