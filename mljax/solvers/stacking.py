"""From several members' out-of-sample scores to one calibrated probability for each cell."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax
from jaxtyping import Float

from mljax.ops import linalg
from mljax.ops.products import matmul

MIXING_RIDGE = 30
LOG_FLOOR = 0.01
MOST_STEPS = 50
# For the last of the `terms`, slopes that give about the score itself as the probability.
PLAIN_SLOPES = (2.5, 0.8, 0, 0, 0, 0, 0, 0)

_BLEND_RIDGE = 1e-5  # Of the scores' squared length. Members that agree then share their weight.


def _solve(symmetric: Array, vector: Array) -> Array:
    return linalg.solve_cholesky(linalg.cholesky(symmetric), vector[:, None])[:, 0]


def blend(members: Array, y: Array, cells: Array) -> Array:
    """The weights ≥ 0 whose sum of `members` (members, n, L) has the least squared error.

    `cells` weighs each cell's error. With so few members, every subset can be tried.
    """
    count = len(members)
    # Row by row, since one long sum in float32 would drown the members' small differences.
    weighed = members * cells
    gram = jnp.einsum("anl,bnl->nab", weighed, members, precision="highest").sum(0)
    moments = (weighed * y).sum(-1).sum(-1)
    identity = jnp.eye(count, dtype=gram.dtype)
    gram += (_BLEND_RIDGE * jnp.diag(gram).max() + jnp.finfo(gram.dtype).eps) * identity

    def best_of(subset: Array) -> tuple[Array, Array]:
        weights = _solve(jnp.where(subset[:, None] & subset, gram, identity), subset * moments)
        # At the optimum no weight is negative, and no member that is left out would help.
        pull = (moments - matmul(gram, weights)) / jnp.diag(gram)
        return weights, jnp.where(subset, -weights, pull).max()

    subsets = np.arange(2**count)[:, None] >> np.arange(count) & 1 == 1
    weights, violations = lax.map(best_of, subsets)
    return jnp.maximum(weights[violations.argmin()], 0)


def mixing(scores: Array, y: Array, means: Array, cells: Array) -> tuple[Array, Array]:
    """A ridge regression of each label's residual on all labels' centred scores.

    It gives the coefficients, and the corrected scores with each row left out. Where that does not
    lower the error, the coefficients are 0.
    """
    row_weight = cells.max(1, keepdims=True)
    centred, residuals = scores - means, jnp.where(cells > 0, y - scores, 0)
    gram = matmul(centred.T, row_weight * centred)
    factor = linalg.cholesky(gram + MIXING_RIDGE * jnp.eye(len(gram), dtype=gram.dtype))
    influence = linalg.solve_cholesky(factor, (row_weight * centred).T)
    coefficients = matmul(influence, residuals)
    leverage = (centred * influence.T).sum(1, keepdims=True)
    correction = (matmul(centred, coefficients) - leverage * residuals) / (1 - leverage)
    helps = (cells * correction * (correction - 2 * residuals)).sum() < 0
    return helps * coefficients, scores + helps * correction


def terms(members: Array, weights: Array, scores: Array, rarity: Array) -> Array:
    """(terms, n, L): what the calibration knows of each cell, given the mixed `scores`."""
    blended = (weights[:, None, None] * members).sum(0)
    # A member of little weight has little say here too.
    dissent = len(weights) * weights[:, None, None] * (members - blended)
    positive = jnp.maximum(scores, 0)
    logs = jnp.log(positive + LOG_FLOOR)
    is_top = jnp.arange(scores.shape[1]) == scores.argmax(1, keepdims=True)
    runner_up = jnp.max(positive, 1, keepdims=True, where=~is_top, initial=0)
    rival = jnp.where(is_top, runner_up, positive.max(1, keepdims=True))
    curve = scores, logs, jnp.sqrt(positive + LOG_FLOOR)
    own = *curve, rarity, rarity * scores, rarity * logs, rival, positive.sum(1)[:, None]
    return jnp.concatenate([dissent, jnp.stack(jnp.broadcast_arrays(*own))])


class Logistic(NamedTuple):
    centre: Float[Array, " terms"]
    slopes: Float[Array, " terms"]
    intercept: Float[Array, ""]

    def probabilities(self, terms: Array) -> Array:
        shifted = terms - self.centre[:, None, None]
        return jax.nn.sigmoid((self.slopes[:, None, None] * shifted).sum(0) + self.intercept)


def logistic(
    terms: Array, y: Array, cells: Array, penalty: Array, prior: Array
) -> tuple[Logistic, Array, Array, Array]:
    """One logistic regression for all cells, by Newton's method.

    The penalty is on the slopes' distance from `prior`. It also gives the number of steps, the
    objective, and whether it has converged.
    """
    terms, y, cells = terms.reshape(len(terms), -1), y.ravel().astype(terms.dtype), cells.ravel()
    centre = (terms * cells).sum(1) / jnp.maximum(cells.sum(), 1e-30)
    design = jnp.pad(terms - centre[:, None], ((0, 1), (0, 0)), constant_values=1)
    ridge = penalty * jnp.ones(len(design), design.dtype).at[-1].set(1e-3)
    prior, eps = jnp.pad(prior, (0, 1)), jnp.finfo(design.dtype).eps

    def objective(line: Array) -> Array:
        losses = optax.sigmoid_binary_cross_entropy(matmul(line, design), y)
        return (cells * losses).sum() + (ridge * (line - prior) ** 2).sum() / 2

    def step(state: tuple) -> tuple:
        line, value, steps, _ = state
        p = jax.nn.sigmoid(matmul(line, design))
        gradient = matmul(design, cells * (p - y)) + ridge * (line - prior)
        hessian = matmul(design * (cells * p * (1 - p)), design.T)
        # Terms can be nearly collinear, and rounding must not make the matrix indefinite.
        direction = _solve(hessian + jnp.diag(ridge + 100 * eps * jnp.diag(hessian)), gradient)
        slack = 100 * eps * (value + 1)

        def halved(trial: tuple[Array, Array]) -> tuple[Array, Array]:
            return trial[0] / 2, objective(line - trial[0] / 2 * direction)

        start = jnp.full_like(value, 2), jnp.full_like(value, jnp.inf)
        length, lower = lax.while_loop(
            lambda trial: (trial[1] > value + slack) & (trial[0] > 1e-4), halved, start
        )
        return line - length * direction, lower, steps + 1, (gradient * direction).sum() <= slack

    log_odds = jnp.log(((cells * y).sum() + 1) / ((cells * (1 - y)).sum() + 1))
    line = prior.at[-1].set(log_odds)
    line, value, steps, converged = lax.while_loop(
        lambda state: ~state[3] & (state[2] < MOST_STEPS),
        step,
        (line, objective(line), jnp.array(0), jnp.array(False)),
    )
    return Logistic(centre, line[:-1], line[-1]), steps, value, converged
