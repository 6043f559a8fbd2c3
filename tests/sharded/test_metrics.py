"""Metrics and losses of sharded rows, against their values on one device."""

from functools import partial

import jax
import numpy as np
import pytest
from jax import NamedSharding, P
from numpy.testing import assert_allclose
from sklearn.metrics import average_precision_score, roc_auc_score

from mljax import metrics
from mljax.metrics import losses, soft
from mljax.metrics._declaration import DECLARED
from tests.sharded.support import (
    KNOWN,
    LABELS,
    ROWS,
    WEIGHT,
    WHERE,
    X,
    Y,
    by_rows,
    gathered,
    is_by_rows,
    is_everywhere,
)

pytestmark = pytest.mark.usefixtures("x64")

SCORES = Y + X[:, :LABELS]
TIED = SCORES.round()
COUNTED = {"where": WHERE, "sample_weight": WEIGHT, "known": KNOWN}
SMOOTH = {f"soft_{name}": getattr(soft, name) for name in DECLARED}
SMOOTH |= {name: getattr(losses, name) for name in losses.__all__}


def completed(function):
    name = function.__name__
    options = {"k": 2} if name.endswith("at_k") else {"beta": 2} if "fbeta" in name else {}
    return partial(
        function,
        **options,
        **({"propensity": np.linspace(0.2, 1, LABELS)} if "psp" in name else {}),
    )


@pytest.mark.parametrize("name", SMOOTH)
def test_values_and_gradients_with_rows_that_stay_spread(name, explicit):
    function = completed(SMOOTH[name])
    both = jax.jit(jax.value_and_grad(lambda s, y, counted: function(y, s, **counted)))
    given = by_rows(explicit, SCORES, Y, COUNTED)
    compiled = both.lower(*given).compile()
    (value, gradient), expected = compiled(*given), both(SCORES, Y, COUNTED)
    assert_allclose(value, expected[0], rtol=1e-10)
    assert_allclose(gradient, expected[1], atol=1e-10)
    assert is_everywhere(value) and is_by_rows(gradient) and np.ptp(expected[1]) > 0
    assert not gathered(compiled, LABELS) and not gathered(compiled, 1)


@pytest.mark.parametrize("name", DECLARED)
def test_hard_metrics(name, explicit):
    function = completed(DECLARED[name])
    other = TIED if function.func.definition.family in ("ranking", "area") else TIED > 0
    found = function(*by_rows(explicit, Y, other), where=WHERE)
    assert_allclose(found, function(Y, other, where=WHERE), rtol=1e-12)
    assert is_everywhere(found)


def test_areas_with_ties_and_weights_against_scikit_learn(mesh):
    y, scores, weight = by_rows(mesh, Y, TIED, WEIGHT)
    for function, oracle in [
        (metrics.macro_auc, roc_auc_score),
        (metrics.micro_auc, partial(roc_auc_score, average="micro")),
        (metrics.mean_average_precision, average_precision_score),
    ]:
        expected = oracle(Y, TIED, sample_weight=WEIGHT)
        assert_allclose(function(y, scores, sample_weight=weight), expected, rtol=1e-12)


@pytest.mark.parametrize("function", [soft.macro_auc, soft.micro_auc, soft.mean_average_precision])
def test_soft_areas_of_tied_infinite_and_stacked_scores(function, mesh):
    stacked = np.stack(
        [TIED, np.where(np.abs(TIED) > 1, np.copysign(np.inf, TIED), TIED), 0 * TIED]
    )
    scores = jax.device_put(stacked, NamedSharding(mesh, P(None, "rows")))
    temperature = 0.5 if function is soft.micro_auc else np.linspace(0.1, 2, LABELS)
    for options in ({"temperature": temperature}, {"straight_through": True}):
        assert_allclose(function(Y, scores, **options), function(Y, stacked, **options), rtol=1e-10)
    slopes = jax.jit(jax.grad(lambda s, t: function(Y, s, temperature=t)[0], (0, 1)))
    for found, expected in zip(
        slopes(scores, temperature), slopes(stacked, temperature), strict=True
    ):
        assert_allclose(found, expected, atol=1e-10)


@pytest.mark.parametrize(
    "function",
    [
        partial(soft.ranking_loss, average=False),
        partial(metrics.average_precision, average=False),
        partial(losses.zlpr, average=False),
        lambda y, scores: soft.ranks(scores, among=y),
        lambda y, scores: soft.counts(y, scores, per="example").tp,
    ],
)
def test_values_of_each_row_stay_with_it(function, mesh):
    for context in (None, mesh):
        with jax.set_mesh(context):
            runs = [run(*by_rows(mesh, Y, SCORES)) for run in (function, jax.jit(function))]
        for found in runs:
            assert is_by_rows(found)
            assert_allclose(found, function(Y, SCORES), rtol=1e-10)


def test_totals_and_propensities(mesh):
    def values(y, scores):
        totals = metrics.Totals.empty(LABELS).update(y, scores=scores, predicted=scores > 0)
        return [*totals.compute().values(), *metrics.propensities(y)]

    for run in (values, jax.jit(values)):
        assert_allclose(run(*by_rows(mesh, Y, SCORES)), values(Y, SCORES), rtol=1e-10)


def test_a_mask_of_known_cells_may_be_numbers(explicit):
    found = soft.micro_f1(Y, SCORES, known=by_rows(explicit, KNOWN.astype(int)))
    assert_allclose(found, soft.micro_f1(Y, SCORES, known=KNOWN))


def test_bad_input_gets_the_usual_errors_and_a_nan_score_gives_nan(mesh):
    y, scores, weight, numbers = by_rows(mesh, Y, SCORES, WEIGHT, np.arange(ROWS))
    for call, message in [
        (lambda: metrics.micro_f1(y, scores), "takes predictions, not scores"),
        (lambda: soft.macro_auc(2 * y, scores), "has the values 0, 2"),
        (lambda: losses.hinge(y, scores, sample_weight=-weight), "not negative"),
        (lambda: losses.hinge(y, scores, sample_weight=0 * weight), "is zero in all"),
        (lambda: metrics.one_error(y, scores, where=numbers), "not indices or weights"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert np.isnan(soft.macro_auc(y, scores * np.nan))
