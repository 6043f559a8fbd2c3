"""What Rank-SVM and BP-MLL share: they learn to rank labels, and then a threshold for each row."""

import jax
import jax.numpy as jnp
from jax import Array

from mljax.ops import linalg
from mljax.ops.products import matmul
from mljax.ops.rows import masked
from mljax.solvers import svm

ADVICE = "It also needs some rows that have both a true and a false label."

_MARGIN = 0.1  # Beyond a row's highest or lowest score.


def rankable(y: Array, where: Array) -> tuple[Array, Array, Array]:
    """The labels to rank, the rows with a true and a false one, and ±1 for each constant label.

    A lone label is ranked against its own negation.
    """
    y = masked(y, where)
    constant = y.any(0).astype(jnp.int32) - masked(~y, where).any(0).astype(jnp.int32)
    y = masked(jnp.hstack([y, ~y]), where) if y.shape[1] == 1 else y
    return y, y.any(1) & ~y.all(1), constant


def can_learn(rows: Array, constant: Array) -> Array:
    """False if labels vary, and yet no row has a ranking."""
    return rows.any() | (constant != 0).all()


def learn_threshold(outputs: Array, y: Array, rows: Array) -> Array:
    """The regression of each row's best cut on its outputs and a constant."""
    ordered, order = jax.lax.top_k(-outputs, outputs.shape[1])
    ordered, is_true = -ordered, jnp.take_along_axis(y, order, 1)
    middles = (ordered[:, 1:] + ordered[:, :-1]) / 2
    cuts = jnp.hstack([ordered[:, :1] - _MARGIN, middles, ordered[:, -1:] + _MARGIN])
    # As the cut rises, each label that it passes adds a mistake if true, and mends one if false.
    mistakes = jnp.pad(jnp.cumsum(jnp.where(is_true, 1, -1), 1), ((0, 0), (1, 0)))
    parts_equals = jnp.pad(ordered[:, 1:] == ordered[:, :-1], ((0, 0), (1, 1)))
    best = jnp.where(parts_equals, y.shape[1] + 1, mistakes).argmin(1)
    targets = jnp.take_along_axis(cuts, best[:, None], 1)[:, 0]
    inputs = jnp.pad(outputs, ((0, 0), (0, 1)), constant_values=1)
    return linalg.least_squares(masked(inputs, rows), jnp.where(rows, targets, 0))


def scores(outputs: Array, cut: Array, constant: Array) -> Array:
    """The outputs less their row's threshold, with constant labels above or below the others."""
    margins = outputs - (matmul(outputs, cut[:-1]) + cut[-1])[:, None]
    margins = margins[:, : len(constant)]
    # If all labels are constant, nothing is learnt, and the margins are 0.
    return svm.constants_outermost(margins + (constant != 0).all(), constant)
