"""The rules that `mljax.thresholds` offers."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from mljax import checks
from mljax.checks import row_weights
from mljax.messages import warning
from mljax.metrics import _cuts, _inputs, _ranks, _targets, registry
from mljax.metrics import expected_f1 as expected
from mljax.metrics._formulas import Counted
from mljax.metrics._targets import Target
from mljax.runtime import placement
from mljax.runtime.cache import jit


class Cut(NamedTuple):
    """Predict the labels that score above `threshold`, and each row's `top` best labels.

    `threshold` has shape (..., 1) or (..., L), and `top` has shape (...). Either may be None.
    """

    threshold: Float[Array, "..."] | None = None
    top: Int[Array, "..."] | None = None


class ExpectedF1(NamedTuple):
    """The cut of `expected_f1`, with the F1 of rightly predicting no label."""

    empty_f1: Float[Array, "..."]


AnyCut = Cut | ExpectedF1


@placement.gathering
def apply(cut: AnyCut, scores: ArrayLike) -> Array:
    """The boolean predictions of `cut`. Labels that tie for the last top place all get it.

    >>> print(apply(Cut(threshold=jnp.array([0.5, 0.2])), [[0.4, 0.4]]))
    [[False  True]]
    """
    if not isinstance(cut, AnyCut):
        raise ValueError(
            f"cut must be a thresholds.Cut, as the rules return, but is a {type(cut).__name__}."
        )
    values = checks.numeric(scores, "scores")
    if values.ndim < 2:
        raise ValueError(f"scores must have shape (..., rows, labels), but has {values.shape}.")
    if isinstance(cut, ExpectedF1):
        expected.require_probabilities(values)
        return expected.of_labels(_inputs.floats(values), cut.empty_f1)
    if cut.threshold is not None:
        cut = cut._replace(threshold=checks.numeric(cut.threshold, "threshold"))
        fitted = np.shape(cut.threshold)[-1:]  # type: ignore[arg-type]
        if fitted not in ((), (1,), values.shape[-1:]):
            raise ValueError(f"scores has {values.shape[-1]} labels, but the cut has {fitted[0]}.")
    most = values.shape[-1]
    if cut.top is not None and most > _ranks.PAIRWISE_LIMIT and checks.is_concrete(cut.top):
        most = int(np.clip(np.max(cut.top), 1, most))  # Sorting them all would take far longer.
    return _apply(cut, _inputs.floats(values), most)


@placement.gathering
def fixed(
    y: ArrayLike,
    scores: ArrayLike,
    *,
    threshold: ArrayLike,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
) -> Cut:
    """A given threshold, or one per label. The other arguments only set its shape.

    >>> print(fixed([[1, 0]], [[0.9, 0.1]], threshold=0.25).threshold)
    [0.25]
    """
    counted = Counted(where, sample_weight, known)
    y, values, counted, _ = _validation_set(y, scores, counted)
    value = _inputs.threshold(threshold, values.shape[-1]).copy()  # The cut may share its memory.
    batch = _inputs.batch_shape(y, values, counted)
    if y.shape[-2] > 1 and _inputs.is_by_row(value, batch, y.shape[-2]):
        raise ValueError(
            f"threshold has shape {value.shape}, one for each row, but a cut is for new rows. "
            "Compare the scores with it yourself."
        )
    batch = np.broadcast_shapes(batch, value.shape[:-1])
    return Cut(jnp.broadcast_to(value, (*batch, value.shape[-1])).astype(values.dtype))


@placement.gathering
def pcut(
    y: ArrayLike,
    scores: ArrayLike,
    *,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
) -> Cut:
    """PCut: the one threshold at which the number of predicted labels is nearest the true number.

    >>> print(pcut([[1, 0], [0, 1]], [[4, 3], [1, 0]]).threshold)
    [2.]
    """
    counted = Counted(where, sample_weight, known)
    return _fitted(partial(_cuts.common, _cuts.CARDINALITY), y, scores, counted)


@placement.gathering
def rcut(
    y: ArrayLike,
    scores: ArrayLike,
    *,
    k: int | None = None,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
) -> Cut:
    """RCut: each row's `k` best labels. By default k is the rounded cardinality, and at least 1.

    >>> print(rcut([[1, 1, 0], [0, 1, 1]], [[3, 2, 1], [3, 2, 1]]).top)
    2
    """
    counted = Counted(where, sample_weight, known)
    y, values, counted, valid = _validation_set(y, scores, counted)
    if k is not None:
        k = checks.number(k, "k", at_least=1, at_most=values.shape[-1], whole=True)
    # A given k stays known under `jit`, so that `apply` need not sort all the labels.
    is_given = k is not None and checks.is_concrete(k)
    batch = _inputs.batch_shape(y, values, counted)
    top: Any = np.full(batch, k, np.int32) if is_given else _top(y, values, counted, k)
    return Cut(top=top if valid is None else jnp.where(valid, top, 0))  # An integer has no NaN.


@placement.gathering
def scut(
    y: ArrayLike,
    scores: ArrayLike,
    *,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
) -> Cut:
    """SCut: for each label, the threshold with the best F1. One with no true row gets +inf.

    >>> print(scut([[1, 0], [0, 1]], [[4, 0], [2, 1]]).threshold)
    [3.  0.5]
    """
    counted = Counted(where, sample_weight, known)
    return _fitted(partial(_cuts.per_label, _cuts.objective_of("label_f1")), y, scores, counted)


@placement.gathering
def best(
    y: ArrayLike,
    scores: ArrayLike,
    *,
    metric: str | Callable = "micro_f1",
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
) -> Cut:
    """The one threshold that is best for a set metric, given as a name or a function.

    The search is exact for mljax's metrics. Other functions are tried at 256 thresholds.

    >>> print(best([[1, 0], [0, 1]], [[4, 3], [0, 2]], metric="micro_f1").threshold)
    [1.]
    """
    counted = Counted(where, sample_weight, known)
    resolved = registry.set_metric(metric, "metric")
    if resolved.is_named:
        return _fitted(partial(_cuts.common, _cuts.objective_of(resolved.name)), y, scores, counted)
    row_weights.require(
        resolved.function, row_weights.given(sample_weight, known), f"metric {resolved.name}"
    )
    search = partial(_cuts.searched, resolved.function, resolved.direction())
    return _fitted(search, y, scores, counted)


@placement.gathering
def expected_f1(
    y: ArrayLike,
    scores: ArrayLike,
    *,
    zero_division: float = 0.0,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
) -> ExpectedF1:
    """Each row's set with the best expected F1, if its scores are independent probabilities.

    It learns nothing, and takes the probabilities as they are. Scores outside [0, 1] are an error,
    or predict nothing if they are traced. `zero_division` is that of `example_f1`.

    >>> probabilities = [[0.4, 0.4, 0.1], [0.9, 0.4, 0.1]]
    >>> print(apply(expected_f1([[1, 0, 0], [1, 0, 0]], probabilities), probabilities) * 1)
    [[1 1 0]
     [1 0 0]]
    """
    y, values, counted, _ = _validation_set(y, scores, Counted(where, sample_weight, known))
    if checks.is_concrete(values, counted):
        expected.require_probabilities(np.where(counted.weighted_cells, values, 0))
    empty_f1 = checks.number(zero_division, "zero_division", at_least=0, at_most=1)
    return ExpectedF1(jnp.full(_inputs.batch_shape(y, values, counted), empty_f1, values.dtype))


@placement.gathering
def precision(
    y: ArrayLike,
    scores: ArrayLike,
    *,
    target: ArrayLike,
    per_label: bool = False,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
) -> Cut:
    """The threshold with the most recall, of those whose micro precision reaches `target`.

    With `per_label`, each label gets its own, for its own precision. If none reaches the target,
    the most precise is taken, or with `per_label` that label is never predicted. A warning says
    so, unless the call is traced.

    >>> print(precision([[1, 1], [0, 1]], [[4, 3], [2, 1]], target=0.9).threshold)
    [2.5]
    """
    counted = Counted(where, sample_weight, known)
    return _reached(_targets.checked("precision", target, per_label), y, scores, counted)


@placement.gathering
def recall(
    y: ArrayLike,
    scores: ArrayLike,
    *,
    target: ArrayLike,
    per_label: bool = False,
    where: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
) -> Cut:
    """The threshold with the most precision, of those whose micro recall reaches `target`.

    With `per_label`, each label gets its own, for its own recall. Without a true label there is
    no recall to reach, so nothing is predicted, with a warning unless the call is traced.

    >>> print(recall([[1, 0], [1, 0]], [[4, 3], [2, 1]], target=0.9).threshold)
    [1.5]
    """
    counted = Counted(where, sample_weight, known)
    return _reached(_targets.checked("recall", target, per_label), y, scores, counted)


def reach(
    target: Target, y: Any, scores: Any, *, where: Any, sample_weight: Any = None, known: Any = None
) -> tuple[Cut, Array]:
    """The cut for a target, and how far short it falls: 0 if it does not. It never warns.

    Traced code hands the shortfall out, for `warn_if_short`. It has an axis of labels only if the
    target is per label.
    """
    *data, valid = _validation_set(y, scores, Counted(where, sample_weight, known))
    if not checks.is_concrete(target.value):
        in_range = (target.value > 0) & (target.value <= 1)
        valid = in_range if valid is None else valid & in_range
    found = _cuts.reaching(target.metric, target.per_label, target.value, *data)
    threshold, shortfall = (_inputs.nan_unless(valid, part, average=False) for part in found)
    return Cut(threshold), shortfall if target.per_label else shortfall[..., 0]


def warn_if_short(target: Target, shortfall: Any, **naming: Any) -> None:
    """Say that a target was not met, unless `shortfall` is traced."""
    if checks.is_concrete(shortfall) and (text := _targets.complaint(target, shortfall, **naming)):
        warning.warn(text)


def learns(rule: Callable | None) -> bool:
    """Whether its cut depends on the rows that it gets, which must then be unseen."""
    function, options = (rule.func, rule.keywords) if isinstance(rule, partial) else (rule, {})
    return (
        options.get("k") is None if function is rcut else function not in (None, fixed, expected_f1)
    )


def target_of(rule: Callable | None) -> Target | None:
    """The target of a rule that is `precision` or `recall` with its options bound."""
    function, options = (rule.func, rule.keywords) if isinstance(rule, partial) else (rule, {})
    if function is not precision and function is not recall:
        return None
    name = "precision" if function is precision else "recall"
    if "target" not in options:
        raise ValueError(
            f"The threshold rule {name} needs a target, as in '{name}:0.9' or "
            f"functools.partial(thresholds.{name}, target=0.9)."
        )
    if options.keys() - {"target", "per_label"}:  # With rows or weights, it is a user's own rule.
        return None
    return _targets.checked(name, options["target"], options.get("per_label", False))


def _fitted(search: Callable, y: Any, scores: Any, counted: Counted) -> Cut:
    *data, valid = _validation_set(y, scores, counted)
    return Cut(_inputs.nan_unless(valid, search(*data), average=False))


def _reached(target: Target, y: Any, scores: Any, counted: Counted) -> Cut:
    where, weight, known = counted
    cut, shortfall = reach(target, y, scores, where=where, sample_weight=weight, known=known)
    warn_if_short(target, shortfall)
    return cut


def _validation_set(y: Any, scores: Any, counted: Counted) -> tuple[Any, Any, Counted, Any]:
    y, scores, counted, valid = _inputs.arrays(y, scores, counted, "scores")
    where = counted.where
    if where.shape[-1] == 0 or (checks.is_concrete(where) and not where.any(-1).all()):
        raise ValueError(
            "There are no rows to fit a threshold on: y is empty, or `where` is all False."
        )
    if checks.is_concrete(counted) and not counted.weighted_cells.any((-2, -1)).all():
        raise ValueError("There are no labels to fit a threshold on: none is `known`.")
    if not checks.is_concrete(counted) and row_weights.given(counted.weight, counted.known):
        has_cells = counted.weighted_cells.any((-2, -1))
        valid = has_cells if valid is None else valid & has_cells
    return y, _inputs.floats(scores), counted, valid


@jit
def _top(y: Array, scores: Array, counted: Counted, k: Any) -> Array:
    if k is None:
        true, cells = (counted.weighted(a.astype(float)).sum(-2) for a in (y, jnp.ones_like(y)))
        if counted.known is None:  # One division keeps an exact half exact.
            true, cells = true.sum(-1, keepdims=True), cells[..., :1]
        # Each label adds its frequency among the rows in which it is known.
        cardinality = (true / jnp.where(cells > 0, cells, 1)).sum(-1)
        k = jnp.maximum(jnp.floor(cardinality + 0.5), 1)
    return jnp.broadcast_to(k, _inputs.batch_shape(y, scores, counted)).astype(jnp.int32)


@partial(jit, static_argnames="most")
def _apply(cut: Cut, scores: Array, most: int) -> Array:
    predicted = jnp.zeros(scores.shape, bool)
    if cut.threshold is not None:
        predicted |= scores > jnp.atleast_1d(cut.threshold).astype(scores.dtype)[..., None, :]
    if cut.top is not None:
        index, is_nan = jnp.arange(scores.shape[-1]), jnp.isnan(scores)
        ordered, order = lax.top_k(jnp.where(is_nan, -jnp.inf, scores), most)
        in_top = index[:most] < cut.top[..., None, None]
        lowest = jnp.where(in_top, ordered, jnp.inf).min(-1, keepdims=True)
        # The last is also taken by its number, for the reason in `_ranks`.
        is_last = index[:most] == jnp.minimum(cut.top[..., None, None], most) - 1
        last = jnp.where(is_last, order, 0).sum(-1, keepdims=True)
        predicted |= ((scores >= lowest) | ((index == last) & ~is_nan)) & in_top[..., :1]
    return predicted
