"""Platt's sigmoid, which turns an SVM's margins into probabilities."""

import jax
import jax.numpy as jnp
import optax
from jax import Array

FOLDS = 5
_NEWTON_STEPS = 25


def folds(t: Array, originals: Array | None = None) -> Array:
    """Stratified folds: the rows of each class are dealt out in turn. Copies follow `originals`."""
    if originals is not None:
        return folds(jnp.where(originals == jnp.arange(len(t)), t, 0))[originals]
    return (jnp.where(t > 0, jnp.cumsum(t > 0), jnp.cumsum(t < 0)) - 1) % FOLDS


def fit(margins: Array, t: Array, row_weight: Array | None = None) -> Array:
    """(a, b) for which sigmoid(a·margin + b) best fits the smoothed targets. t = 0 is ignored."""
    each = 1 if row_weight is None else row_weight
    positives, negatives = (each * jnp.maximum(t, 0)).sum(), (each * jnp.maximum(-t, 0)).sum()
    weight = each * jnp.abs(t) / jnp.where(positives + negatives > 0, positives + negatives, 1)
    targets = jnp.where(t > 0, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    # Standardised margins keep the Hessian well conditioned when they are all close to −1.
    mean = jax.lax.stop_gradient((weight * margins).sum())
    spread = jax.lax.stop_gradient(jnp.sqrt((weight * (margins - mean) ** 2).sum() + 1e-6))
    standard = (margins - mean) / spread

    def loss(line: Array, standard: Array) -> Array:
        logits = line[0] * standard + line[1]
        return (weight * optax.sigmoid_binary_cross_entropy(logits, targets)).sum()

    def newton(line: Array, standard: Array) -> Array:
        p = jax.nn.sigmoid(line[0] * standard + line[1])
        error, curvature = weight * (p - targets), weight * p * (1 - p)
        total = curvature.sum() + 1e-12
        centre = (curvature * standard).sum() / total
        offsets = standard - centre
        slope = (error * offsets).sum() / ((curvature * offsets**2).sum() + 1e-9 * total)
        return jnp.stack([slope, error.sum() / total - slope * centre])

    fixed = jax.lax.stop_gradient(standard)

    def damped(_: Array, line: Array) -> Array:
        tries = line - 0.25 ** jnp.arange(8, dtype=line.dtype)[:, None] * newton(line, fixed)
        tries = jnp.vstack([tries, line])
        return tries[jnp.nanargmin(jax.vmap(loss, (0, None))(tries, fixed))]

    start = jnp.stack([0 * mean, jnp.log((positives + 1) / (negatives + 1))])
    line = jax.lax.fori_loop(0, _NEWTON_STEPS, damped, start)
    # At the optimum a full Newton step barely moves, and carries the implicit derivative.
    slope, intercept = line - newton(line, standard)
    return jnp.stack([slope / spread, intercept - slope * mean / spread])
