"""Multi-label losses on any model's logits, as `loss(y, scores, *, where)`. Lower is better.

The formulas give one row's loss, and the result is its mean over the rows in `where`. Sums
run over a row's known labels. All but `hinge` take soft labels in [0, 1].
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from mljax import checks
from mljax.metrics import _formulas, _inputs, soft
from mljax.metrics._formulas import Counted
from mljax.runtime import placement
from mljax.runtime.cache import jit

__all__ = ["asymmetric", "cross_entropy", "hinge", "lsep", "sigmoid_f1", "zlpr"]


def cross_entropy(
    y: ArrayLike,
    scores: ArrayLike,
    *,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    average: bool = True,
) -> Array:
    """−Σ y log σ(s) + (1 − y) log σ(−s), from optax.

    >>> print(f"{cross_entropy([[1, 0]], [[0, 0]]):.3f}")
    1.386
    """
    return _measure(_cross_entropy, y, scores, Counted(where, sample_weight, known), average)


def hinge(
    y: ArrayLike,
    scores: ArrayLike,
    *,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    average: bool = True,
) -> Array:
    """Σ max(0, 1 − ts) with t = ±1, from optax.

    >>> print(hinge([[1, 0]], [[2.0, 0.5]]))
    1.5
    """
    return _measure(_hinge, y, scores, Counted(where, sample_weight, known), average)


def lsep(
    y: ArrayLike,
    scores: ArrayLike,
    *,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    average: bool = True,
) -> Array:
    """Log-sum-exp pairwise loss: log(1 + Σ_{j true} Σ_{k false} exp(s_k − s_j)).

    It fixes only the order of a row's scores, so predicting needs a fitted threshold.

    >>> print(f"{lsep([[1, 0, 0]], [[0, 0, 0]]):.3f}")
    1.099
    """
    return _measure(_lsep, y, scores, Counted(where, sample_weight, known), average)


def zlpr(
    y: ArrayLike,
    scores: ArrayLike,
    *,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    average: bool = True,
) -> Array:
    """Zero-bounded log-sum-exp loss: log(1 + Σ_{true} exp(−s)) + log(1 + Σ_{false} exp(s)).

    >>> print(f"{zlpr([[1, 0, 0]], [[0, 0, 0]]):.3f}")
    1.792
    """
    return _measure(_zlpr, y, scores, Counted(where, sample_weight, known), average)


def asymmetric(
    y: ArrayLike,
    scores: ArrayLike,
    *,
    gamma_positive: ArrayLike = 0.0,
    gamma_negative: ArrayLike = 4.0,
    margin: ArrayLike = 0.05,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    average: bool = True,
) -> Array:
    """−Σ y (1 − p)^γ₊ log p + (1 − y) q^γ₋ log(1 − q), with p = σ(s) and q = max(p − margin, 0).

    >>> print(f"{asymmetric([[1, 0]], [[0, 0]]):.3f}")
    0.718
    """
    options = (
        checks.number(gamma_positive, "gamma_positive", at_least=0),
        checks.number(gamma_negative, "gamma_negative", at_least=0),
        checks.number(margin, "margin", at_least=0, at_most=1),
    )
    return _measure(_asymmetric, y, scores, Counted(where, sample_weight, known), average, *options)


def sigmoid_f1(
    y: ArrayLike,
    scores: ArrayLike,
    *,
    beta: ArrayLike = 1.0,
    eta: ArrayLike = 0.0,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    average: bool = True,
) -> Array:
    """sigmoidF1: the mean over labels, not rows, of 1 − 2Σyp / Σ(y + p), with p = σ(β(s + η)).

    >>> print(sigmoid_f1([[1], [0]], [[0], [0]]))
    0.5
    """
    beta, eta = checks.number(beta, "beta", above=0), checks.number(eta, "eta")
    return 1 - soft.label_f1(
        y,
        scores,
        temperature=1 / beta,
        threshold=-eta,
        where=where,
        sample_weight=sample_weight,
        known=known,
        average=average,
    )


def _cross_entropy(true: Array, false: Array, scores: Array) -> Array:
    import optax  # Slow to import, and the other metrics do without it.

    return _known_sum(optax.sigmoid_binary_cross_entropy(scores, true), true, false)


def _hinge(true: Array, false: Array, scores: Array) -> Array:
    import optax

    return _known_sum(optax.hinge_loss(scores, true - false), true, false)


def _known_sum(terms: Array, true: Array, false: Array) -> Array:
    return jnp.where(true + false == 0, 0, terms).sum(-1)


def _log_sum_exp(weights: Array, exponents: Array) -> Array:
    """log Σ weights · exp(exponents). With no weight it is −inf, and its gradient is 0."""
    present = (weights != 0).any(-1)
    exponents = jnp.where(weights != 0, exponents, -jnp.inf)
    top = lax.stop_gradient(jnp.where(present, exponents.max(-1), 0))
    total = (weights * jnp.exp(exponents - top[..., None])).sum(-1)
    return jnp.where(present, top + jnp.log(jnp.where(present, total, 1)), -jnp.inf)


def _lsep(true: Array, false: Array, scores: Array) -> Array:
    # The double sum factors, so the cost is linear in the labels.
    return jax.nn.softplus(_log_sum_exp(true, -scores) + _log_sum_exp(false, scores))


def _zlpr(true: Array, false: Array, scores: Array) -> Array:
    missed, mistaken = _log_sum_exp(true, -scores), _log_sum_exp(false, scores)
    return jax.nn.softplus(missed) + jax.nn.softplus(mistaken)


def _asymmetric(
    true: Array, false: Array, scores: Array, positive: Array, negative: Array, margin: Array
) -> Array:
    log_p, log_not_p = jax.nn.log_sigmoid(scores), jax.nn.log_sigmoid(-scores)
    q = jax.nn.sigmoid(scores) - margin
    log_not_q = jnp.logaddexp(log_not_p, jnp.log(margin))
    if_false = jnp.where(q <= 0, 0, jnp.where(q <= 0, 1, q) ** negative * log_not_q)
    return -(true * jnp.exp(positive * log_not_p) * log_p + false * if_false).sum(-1)


@placement.measuring
def _measure(
    per_row: Callable, y: Any, scores: Any, counted: Counted, average: Any, *options: Any
) -> Array:
    soft_labels = per_row is not _hinge
    y, scores, counted, valid = _inputs.arrays(y, scores, counted, "scores", soft=soft_labels)
    average = checks.switch(average, "average")
    values = _compute(per_row, y, _inputs.floats(scores), counted, average, options)
    return _inputs.nan_unless(valid, values, average)


@partial(jit, static_argnames=("per_row", "average"))
def _compute(
    per_row: Callable, y: Array, scores: Array, counted: Counted, average: bool, options: tuple
) -> Array:
    true, scores = _formulas.counted_floats(y, scores, counted)
    values = per_row(true, counted.false(true), scores, *options)
    return _formulas.mean_where(values, counted.rows, average, counted.weight)
