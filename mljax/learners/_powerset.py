"""What the learners that choose among label sets share: their arguments, and their decision."""

from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mljax import checks
from mljax.learners.arguments import Checked
from mljax.learners.contract import Setting
from mljax.metrics import expected_f1, registry, subset_accuracy
from mljax.ops.products import matmul
from mljax.ops.sparse import Features
from mljax.runtime.padding import padded_size
from mljax.runtime.row_blocks import map_rows
from mljax.solvers import softmax

TOL = 1e-4
MAX_STEPS = 2000


def _aim(metric: Any, name: str) -> float | None:
    """The `zero_division` of example F1, or None for subset accuracy."""
    found = registry.resolve(metric)
    if found.function is subset_accuracy:
        return None
    if (zero_division := expected_f1.zero_division_of(found)) is None:
        raise ValueError(
            f"{name} must be 'subset_accuracy' or 'example_f1', but is {found.name}. For another "
            "metric, use a threshold rule, as in threshold='best:micro_f1'."
        )
    return zero_division


Aim = Annotated[Any, Checked(_aim)]


def empty_f1(aim: float | None, dtype: Any) -> Array | None:
    return None if aim is None else jnp.asarray(aim, dtype)


def prepare(y: Any, where: Any, max_sets: int | None) -> Setting:
    """The number of places for label sets."""
    rows = y[where] if checks.is_concrete(y, where) else None
    if max_sets is None and checks.is_concrete(y):
        max_sets = _rounded(_count(y if rows is None else rows), y)
    elif max_sets is not None and rows is not None:
        _require(max_sets, _count(rows))
    return {"max_sets": max_sets or _most(y)}


def capacity(x: Any, y: Any, masks: Any, settings: list[Setting]) -> Setting:
    """The static arguments that let one compilation serve all `masks`."""
    needed = max(_count(y[mask]) for mask in masks)
    for allowed in (setting.get("max_sets") for setting in settings):
        if allowed is not None:
            _require(checks.size(allowed, "max_sets"), needed)
    return {"max_sets": _rounded(needed, y)}


def _require(max_sets: int, needed: int) -> None:
    if needed > max_sets:
        raise ValueError(
            f"max_sets is {max_sets}, but the training rows have {needed} label sets. "
            "Raise it, or leave it out."
        )


def _count(y: np.ndarray) -> int:
    return len(set(map(bytes, np.packbits(y, axis=1))))


def _most(y: Any) -> int:
    return min(len(y), 2 ** y.shape[1])


def _rounded(sets: int, y: Any) -> int:
    """A little more than is needed, so that similar training sets share a compilation."""
    return min(padded_size(sets, least_step=4, per_doubling=16), _most(y))


def decide(
    model: softmax.Model, mean: Array, sets: Array, seen: Array, x: Features, empty_f1: Any
) -> tuple[Array, Array]:
    """Each label's marginal probability, and the most probable set or the best for F1."""

    def block(x: Features) -> tuple[Array, Array]:
        logits = softmax.logits(model, mean, sets, seen, x)
        p = jax.nn.softmax(logits, 0).T
        # As a ratio, the marginal of a label that is in every set is exactly 1.
        true, false = (matmul(p, side.astype(p.dtype)) for side in (sets, ~sets))
        best = (
            sets[logits.argmax(0)] if empty_f1 is None else expected_f1.of_sets(p, sets, empty_f1)
        )
        return true / (true + false), best & ~jnp.isnan(true)

    return map_rows(block, x, len(sets))


def threshold(params: Any) -> float:
    """0.5, the middle of the scores. What is predicted is a set, which need not follow from it."""
    return 0.5
