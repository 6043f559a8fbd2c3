from functools import partial

import pytest

from mljax import metrics
from mljax.metrics import registry
from tests.metrics.oracles import RANKING, SET, case


def test_the_standard_names_are_in_order():
    assert list(registry.STANDARD) == SET + RANKING


@pytest.mark.parametrize("name", [name.replace("@K", "@2") for name in registry.NAMES])
def test_each_name_knows_what_it_takes_and_which_way_is_better(name):
    metric = registry.resolve(name)
    assert metric.name == name and {metric} == {registry.resolve(name)}
    y = case(0)[0]
    right, wrong = (metric.function(y, guess + 0.0, where=None) for guess in (y, ~y))
    assert (right > wrong) == metric.higher_is_better
    if metric.takes_scores:
        assert metric.function(y, y - 0.5) == right
    else:
        with pytest.raises(ValueError, match="not scores"):
            metric.function(y, y - 0.5)


def my_gain(y, predicted, *, where): ...
def my_error(y, scores, *, where): ...
def cost(y, out, *, where): ...


cost.takes_scores, cost.higher_is_better = True, False


@pytest.mark.parametrize(
    "function, expected",
    [
        (my_gain, ("my_gain", False, True)),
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
    assert registry.resolve(function) == (expected[0], function, *expected[1:])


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
