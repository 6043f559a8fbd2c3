"""From calibrated probabilities to the decisions that are best for a set metric."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float

from mljax.checks import row_weights
from mljax.metrics import expected_f1
from mljax.metrics._formulas import Counted
from mljax.metrics.registry import Metric
from mljax.ops.loops import keep_if

LOG_ODDS = np.linspace(-6, 4, 81)  # Of the thresholds that are tried.
SMOOTHING = 0.3  # In log odds.
# How far each label's threshold moves towards its own best, and whether the top label is forced.
RULES = ((0, False), (0, True), (0.5, False), (0.5, True), (1, False), (1, True))
# With no signal, F1 is best if every label is always predicted. So a label needs this many times
# its frequency, or else this probability. A user's own metric is taken at its word.
LEAST_LIFT, LIKELY_ENOUGH = 2, 0.2

_TIE = 1e-5


class Expectation(NamedTuple):
    """If it is used, a label must also be in the row's set with the best expected F1."""

    is_used: Bool[Array, ""]
    empty_f1: Float[Array, ""]  # The metric's `zero_division`.


def decide(
    probabilities: Array,
    threshold: Array,
    forces_top: Array,
    expectation: Expectation | None = None,
) -> Array:
    """A threshold of 1 marks a label that is never to be predicted."""
    allowed = jnp.where(threshold < 1, probabilities, -1)
    is_top = jnp.arange(allowed.shape[-1]) == allowed.argmax(-1, keepdims=True)
    predicted = (allowed > threshold) | (forces_top & is_top & (allowed >= 0))
    if expectation is None:
        return predicted
    return lax.cond(
        expectation.is_used,
        lambda: predicted & expected_f1.of_labels(probabilities, expectation.empty_f1),
        lambda: predicted,
    )


def fit(
    metric: Metric,
    y: Array,
    probabilities: Array,
    counted: Counted,
    frequency: Array,
    constant: Array,
) -> tuple[Array, Array, Expectation | None]:
    """The arguments of `decide`. `constant` is ±1 for a label that is always or never true."""
    # For a metric that pools all cells, one threshold is the best rule there is.
    is_pooled = metric.is_built_in and metric.name.startswith(("micro_", "hamming_"))
    reaches, tops = map(jnp.array, zip(*(RULES[:1] if is_pooled else RULES), strict=True))
    offsets = _own_log_odds(probabilities, counted.weighted(jnp.ones_like(probabilities)), constant)
    log_odds = jnp.asarray(LOG_ODDS, probabilities.dtype)
    least = jnp.minimum(LEAST_LIFT * frequency, LIKELY_ENOUGH) if metric.is_built_in else 0

    def rule(number: Array) -> tuple[Array, Array]:
        kind, level = jnp.divmod(number, len(log_odds))
        threshold = jax.nn.sigmoid(log_odds[level] + reaches[kind].astype(offsets.dtype) * offsets)
        threshold = jnp.maximum(threshold, least)
        return jnp.where(constant == 0, threshold, constant < 0), tops[kind]

    def quality(*rule: Any) -> Array:
        predicted = decide(probabilities, *rule)
        weighting = row_weights.given(counted.weight, counted.known)
        value = metric.function(y, predicted, where=counted.where, **weighting)
        return value if metric.higher_is_better else -value

    numbers = jnp.arange(len(tops) * len(log_odds))
    values = lax.map(lambda number: quality(*rule(number)), numbers).reshape(len(tops), -1)
    # The best of a jagged curve is partly luck, so neighbouring thresholds are averaged.
    window = jnp.exp(-jnp.square((log_odds[:, None] - log_odds) / SMOOTHING) / 2)
    is_defined = ~jnp.isnan(values)[:, None]
    smooth = (window * values[:, None]).sum(-1, where=is_defined) / (window * is_defined).sum(-1)
    smooth = jnp.where(is_defined[:, 0], smooth, -jnp.inf)
    is_best = smooth >= smooth.max() - _TIE * jnp.abs(smooth.max())
    # Of equals, the simplest rule, and the threshold nearest to ½.
    kind = is_best.any(1).argmax()
    level = jnp.where(is_best[kind], jnp.abs(log_odds), jnp.inf).argmin()
    best = rule(kind * len(log_odds) + level)
    if (zero_division := expected_f1.zero_division_of(metric)) is None:
        return *best, None
    empty_f1 = jnp.asarray(zero_division, probabilities.dtype)
    # It has no level that could be lucky. An empty set is best only if that is worth something.
    other = jnp.where(constant == 0, least, constant < 0), jnp.array(zero_division == 0)
    is_better = quality(*other, Expectation(jnp.array(True), empty_f1)) > smooth.max()
    threshold, forces_top = keep_if(is_better, other, best)
    return threshold, forces_top, Expectation(is_better, empty_f1)


def _own_log_odds(probabilities: Array, cells: Array, constant: Array) -> Array:
    """Of each label's best threshold for its expected F1, less their mean.

    That threshold is half of the F1 that it gives, so it can be found by iterating.
    """
    expected = cells * probabilities

    def half_f1(_: Array, threshold: Array) -> Array:
        on = probabilities > threshold
        total = expected.sum(0) + (cells * on).sum(0)
        return jnp.maximum((expected * on).sum(0) / jnp.where(total > 0, total, 1), 1e-4)

    log_odds = jax.scipy.special.logit(lax.fori_loop(0, 12, half_f1, jnp.zeros_like(expected[0])))
    return log_odds - log_odds.sum(where=constant == 0) / jnp.maximum((constant == 0).sum(), 1)
