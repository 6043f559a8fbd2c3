"""Rank-SVM (Elisseeff and Weston, NIPS 2001).

One function f_k = w_k·φ(x) + b_k per label, all fitted together to rank each row's true labels
above its false ones by a margin:

    minimise  ½ Σ‖w_k‖² + c Σ_i mean over (true k, false l) of max(0, 1 − f_k(x_i) + f_l(x_i))
"""

from typing import Annotated, Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int

from mljax import checks
from mljax.learners import _ranking, _svm_parts
from mljax.learners.arguments import (
    Capacity,
    Count,
    Data,
    Labels,
    NonNegative,
    Positive,
    StepLimit,
    Unused,
)
from mljax.learners.contract import Setting, TiedAxes
from mljax.learners.decisions import above
from mljax.learners.declaration import learner
from mljax.learners.training_arguments import History
from mljax.messages import warning
from mljax.messages.reprs import shown_by_shape
from mljax.ops import histories, sparse
from mljax.ops.distances import centre
from mljax.ops.products import inner, matmul, shifted_product
from mljax.ops.rows import column_means, masked
from mljax.ops.sparse import Features
from mljax.runtime.row_blocks import map_rows
from mljax.solvers.kernel import kernels
from mljax.solvers.svm import basis, ranking_hinge

__all__ = ["fit", "predict", "scores", "threshold"]

DEGREE, WIDTH = 2, 1.0


class Kernel(NamedTuple):
    """The inputs are a row's kernel values with the training rows."""

    rows: Float[Array, "n d"] | sparse.Rows  # Less the origin.
    degree: Int[Array, ""] | None
    gamma: Float[Array, ""] | None


@shown_by_shape
class Params(NamedTuple):
    origin: Float[Array, " d"]
    kernel: Annotated[Kernel, TiedAxes(d="d", n="inputs")] | None
    weights: Float[Array, "ranked inputs"]
    bias: Float[Array, " ranked"]
    cut: Float[Array, " terms"]
    constant: Int[Array, " L"]
    steps: Int[Array, ""]
    objective: Float[Array, ""]
    converged: Bool[Array, ""]
    history: Float[Array, " steps"] | None = None


def _prepare(y: Any, where: Any, kernel: str, degree: Any, width: Any, max_true: Any) -> Setting:
    for name, value, default, user in (
        ("degree", degree, DEGREE, "poly"),
        ("width", width, WIDTH, "rbf"),
    ):
        if kernel != user and checks.is_concrete(value) and value != default:
            warning.warn(f"{name} has no effect unless kernel is {user!r}.")
    needed = _most_true(y[where]) if checks.is_concrete(y, where) else None
    bound = _most_true(y) if checks.is_concrete(y) else max(y.shape[1] - 1, 1)
    return {"max_true": _checked_capacity(max_true, needed) or bound}


def _most_true(y: Any) -> int:
    return int(y.sum(1).max(where=~y.all(1), initial=1))


def _checked_capacity(max_true: Any, needed: int | None) -> int | None:
    if max_true is None:
        return needed
    if (max_true := checks.size(max_true, "max_true")) < (needed or 0):
        raise ValueError(f"max_true is {max_true}, but a row has {needed} true labels. Raise it.")
    return max_true


def _capacity(x: Any, y: Any, masks: Any, settings: list[Setting]) -> Setting:
    needed = _most_true(y[masks.any(0)])
    for setting in settings:
        _checked_capacity(setting.get("max_true"), needed)
    return {"max_true": needed}


def _verify(params: Params, x: Any, kernel: str, degree: Any) -> None:
    if kernel == "poly" and not np.isfinite(params.bias).all():
        raise ValueError(
            f"The kernel of degree {degree} overflows {x.dtype}. Scale x, or lower degree."
        )


def _is_rbf(kernel: str) -> bool:
    return kernel == "rbf"


@learner(
    "rank_svm",
    title="Rank-SVM",
    decide=above(0.0),
    prepare=_prepare,
    capacity=_capacity,
    verify=_verify,
    nan_in="bias",
    sequential=("c", "degree", "width", "tol", "max_steps"),
    compiled="loops",
    convergence_advice=f"{_svm_parts.CONVERGENCE_ADVICE} {_ranking.ADVICE}",
    uses_distances=_is_rbf,
    holds=lambda params: "" if params.kernel is None else "the training rows",
    probabilities=False,
    feature_weights=lambda params: params.weights.T if params.kernel is None else None,
    sparse=True,
)
def fit(
    x: Data,
    y: Labels,
    *,
    key: Unused = None,
    where: Data = None,
    c: Positive = 1.0,
    kernel: Literal["linear", "poly", "rbf"] = "linear",
    degree: Count = DEGREE,
    width: Positive = WIDTH,
    tol: NonNegative = _svm_parts.TOL,
    max_steps: StepLimit = _svm_parts.MAX_STEPS,
    history: History = False,
    max_true: Capacity = None,
) -> Params:
    """Fit on the rows in `where`. `tol`, `max_steps` and `history` are as in `br.fit`.

    Args:
        c: Weight of the ranking loss against the weights' norm.
        kernel: "linear"; "poly", (x·x′ + 1)^degree; or "rbf", exp(−width (distance / median)²),
            where the median is of the distances between training rows.
        degree: Of "poly".
        width: Of "rbf". A larger one makes the kernel more local.
        max_true: The most true labels to allow a row. If `y` is traced, the default allows for
            all, and a closer bound is faster.
    """
    numbers = c, degree, width, tol, max_steps
    x = _without_derivative(masked(x, where))  # Apart, so that a sweep sees that x does not vary.
    c, degree, width, tol, max_steps = map(_without_derivative, numbers)
    y, rows, constant = _ranking.rankable(y, where)
    c, tol = jnp.asarray(c, x.dtype), jnp.asarray(tol, x.dtype)
    origin, mapping = _kernel(x, where, kernel, degree, width)
    inputs = x if mapping is None else _kernel_values(mapping, mapping.rows)
    mean = column_means(inputs, where)
    if mapping is None:
        axes, origin = basis.basis_for(sparse.two_way(x), mean, where, c), mean
    else:
        axes = basis.of_kernel(inputs, where)

    def outputs_of(weights: Array) -> Array:
        return shifted_product(inputs, mean, weights.T)

    limits = tol, jnp.asarray(max_steps, jnp.int32), histories.empty(history, x.dtype)
    best = ranking_hinge.solve(axes, outputs_of, masked(y, rows), max_true, c, *limits)
    # A row's outputs add up to 0. The threshold must not learn from what rounding leaves of that.
    outputs = outputs_of(best.weights) + best.bias
    cut = _ranking.learn_threshold(outputs - outputs.mean(1, keepdims=True), y, rows)
    bias = best.bias if mapping is None else best.bias - matmul(best.weights, mean)
    diagnostics = best.steps, best.objective, best.converged & _ranking.can_learn(rows, constant)
    return Params(origin, mapping, best.weights, bias, cut, constant, *diagnostics, best.history)


@jax.custom_jvp
def _without_derivative(arguments: Any) -> Any:
    return arguments


@_without_derivative.defjvp
def _(primals: Any, tangents: Any) -> Any:
    raise ValueError("Rank-SVM's fit has no derivative, though its scores have. BR's fit has one.")


def _kernel(x: Features, where: Array, kind: str, degree: Any, width: Any) -> tuple[Array, Any]:
    if kind != "rbf":
        kernel = Kernel(x, jnp.asarray(degree, jnp.int32), None) if kind == "poly" else None
        return jnp.zeros(x.shape[1], x.dtype), kernel
    origin, x = centre(x, where)
    return origin, Kernel(x, None, width / kernels.median_distance(x, where) ** 2)


def _kernel_values(kernel: Kernel, x: Features) -> Array:
    if kernel.gamma is None:
        return (inner(x, kernel.rows) + 1) ** jnp.asarray(kernel.degree)
    return jnp.exp(-kernel.gamma * kernels.squares(x, kernel.rows))


@fit.scores
def scores(params: Params, x: Features) -> Float[Array, "m L"]:
    """Each label's f, less the row's learned threshold."""

    def block(x: Features) -> Array:
        if params.kernel is None:
            return shifted_product(x, params.origin, params.weights.T)
        x = sparse.dense(x) - params.origin
        return matmul(_kernel_values(params.kernel, x), params.weights.T)

    products = (
        block(x) if params.kernel is None else map_rows(block, x, max(params.kernel.rows.shape))
    )
    return _ranking.scores(products + params.bias, params.cut, params.constant)


LEARNER, predict, threshold = fit.learner, fit.predict, fit.threshold
