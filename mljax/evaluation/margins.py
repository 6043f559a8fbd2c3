"""A learner's scores as the margins that a soft metric takes, when it is given by name.

Scores such as probabilities are cut at about 0.5, so as they are, every label would count as more
than half predicted.
"""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from mljax.learners.contract import Learner
from mljax.metrics.registry import Metric

_NARROW = 0.1  # The temperature for scores that lie around 0 to 1.


def boundary(learner: Learner, fitted: Any, scores: Array, predicted: Array, where: Array) -> Array:
    """Each label's threshold and temperature, as two rows. A fitted cut's threshold goes first."""
    if learner.threshold is not None:
        own = jnp.asarray(learner.threshold(fitted.params))
    else:  # Of the two usual ones, that which its predictions follow.
        at_0, at_half = (
            ((scores > cut) != (predicted > 0)).sum(where=where[:, None]) for cut in (0, 0.5)
        )
        own = jnp.where(at_half < at_0, 0.5, 0)
    cut = getattr(fitted.cut, "threshold", None)
    rows = own if cut is None else cut, lax.stop_gradient(jnp.where(own.any(), _NARROW, 1))
    return jnp.stack([jnp.broadcast_to(row, scores.shape[1:]) for row in rows])


def given_to(metric: Metric, scores: Any, predicted: Any, boundary: Any) -> Any:
    """The metric's second argument."""
    if not metric.takes_margins:
        return scores if metric.takes_scores else predicted
    threshold, temperature = boundary
    # Taking each label's own threshold away would change their order.
    is_of_order = getattr(metric.definition, "family", None) in ("ranking", "area")
    return (scores if is_of_order else scores - threshold) / temperature
