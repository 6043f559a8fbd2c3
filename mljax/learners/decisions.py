"""From scores to predictions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from mljax.runtime.cache import jit

Threshold = float | Callable[[Any], Any]


@dataclass(frozen=True)
class Cutoff:
    """Predicts the labels whose score passes a threshold."""

    threshold: Threshold
    inclusive: bool

    def __call__(self, params: Any, scores: Array) -> Array:
        return _passes(scores, self.of(params), self.inclusive)

    def of(self, params: Any) -> ArrayLike:
        return self.threshold(params) if callable(self.threshold) else self.threshold

    def docstrings(self) -> tuple[str, str | None]:
        """Those of a learner's `predict` and `threshold`."""
        passes, start = ("at least", "from") if self.inclusive else ("above", "above")
        if callable(self.threshold):
            return f"The labels whose score is {passes} the threshold.", self.threshold.__doc__
        return (
            f"The labels whose score is {passes} {self.threshold}.",
            f"The score {start} which a label is predicted: {self.threshold}.",
        )


def above(threshold: Threshold) -> Cutoff:
    """Predict the labels whose score is above a number, or above `threshold(params)`."""
    return Cutoff(threshold, inclusive=False)


def at_least(threshold: Threshold) -> Cutoff:
    """As `above`, but a score that equals the threshold is predicted too."""
    return Cutoff(threshold, inclusive=True)


@partial(jit, static_argnames="inclusive")  # JAX would keep a bare comparison's code for ever.
def _passes(scores: Array, threshold: ArrayLike, inclusive: bool) -> Array:
    return scores >= threshold if inclusive else scores > threshold


def share(votes: Array, voters: ArrayLike) -> Array:
    """`votes / voters`. XLA may multiply by a reciprocal, so a tie is set to exactly a half."""
    return jnp.where(2 * votes == voters, 0.5, votes / voters)
