"""A stack of five learners on their out-of-sample scores, which gives calibrated probabilities.

1. Kernel ridge and a vote of neighbours see the features as they are, and again as ranks or IDF
   weights. A forest is the fifth member.
2. Blend them by non-negative least squares, and correct each label from the others if that helps.
3. One logistic regression, shared by all labels, turns each cell's scores into a probability.
4. Choose the thresholds for the metric `optimize`.
"""

from functools import partial, reduce
from typing import Annotated, Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from mljax import checks
from mljax.checks import row_weights
from mljax.learners import _kernel_regression
from mljax.learners.arguments import Capacity, Checked, Data, Key, Labels, Positive, Size
from mljax.learners.auto import _decision_rule, _members
from mljax.learners.auto._members import ByDistance, View, Woods
from mljax.learners.contract import Setting, TiedAxes
from mljax.learners.declaration import learner
from mljax.messages.reprs import shown_by_shape
from mljax.metrics import registry
from mljax.metrics._formulas import Counted
from mljax.ops import copies, draws
from mljax.ops.products import matmul
from mljax.ops.rows import label_frequencies, masked
from mljax.ops.sparse import Features
from mljax.runtime.cache import jit
from mljax.runtime.row_blocks import map_rows
from mljax.runtime.stages import stage
from mljax.solvers import stacking

__all__ = ["fit", "loo_scores", "members", "predict", "scores", "threshold"]

# The blend, the calibration and the thresholds have few parameters, so these many cells suffice.
STACK_CELLS = 2**21
GROUP_FOLDS = 3
# With fewer rows, leaving one out shifts its labels' means enough to give them away, backwards.
FEW_ROWS = 80


class Stack(NamedTuple):
    weights: Float[Array, " 5"]
    frequency: Float[Array, " L"]
    mixing: Float[Array, "L L"]
    rarity: Float[Array, " L"]  # Log frequencies, less their mean.
    calibration: stacking.Logistic
    constant: Int[Array, " L"]  # ±1 for a label that is always or never true in training.
    doubt: Float[Array, ""]  # The probability that such a label is otherwise.


@shown_by_shape
class Params(NamedTuple):
    view: Annotated[View, TiedAxes(d="d")]
    first: Annotated[ByDistance, TiedAxes(d="d", L="L")]
    second: Annotated[ByDistance, TiedAxes(d="d", L="L")]
    woods: Annotated[Woods, TiedAxes(L="L")]
    stack: Annotated[Stack, TiedAxes(L="L")]
    threshold: Float[Array, " L"]
    forces_top: Bool[Array, ""]
    loo: Float[Array, "n L"]
    steps: Int[Array, ""]  # These three are the calibration's.
    objective: Float[Array, ""]
    converged: Bool[Array, ""]
    expectation: Annotated[_decision_rule.Expectation, TiedAxes(L="L")] | None = None


def loo_scores(params: Params) -> Float[Array, "n L"]:
    """Each training row's probabilities from members that have not seen it; 0 outside `where`."""
    return params.loo


def threshold(params: Params) -> Array:
    """For each label, the probability above which it is predicted."""
    return params.threshold


_decide = jit(_decision_rule.decide)


def _predicted(params: Params, scores: Array) -> Array:
    """The labels above their thresholds, and a row's top label if that suits the metric.

    For example F1, they may be cut down to the set with the best expected F1.
    """
    return _decide(scores, params.threshold, params.forces_top, params.expectation)


def _prepare(where: Any, sample_weight: Any, groups: Any, landmarks: int | None) -> Setting:
    given = _kernel_regression.prepare(where, sample_weight, landmarks)
    where = given["where"]
    if groups is not None and checks.is_concrete(groups, where) and np.ptp(groups[where]) == 0:
        raise ValueError("groups must have at least two groups among the training rows.")
    return given


@learner(
    "auto",
    title="Auto",
    version=1,
    decide=_predicted,
    threshold=threshold,
    loo_scores=loo_scores,
    prepare=_prepare,
    capacity=_kernel_regression.capacity,
    nan_in=("stack.calibration.slopes", "loo"),
    convergence_advice="Raise penalty.",
    uses_distances=True,
    uses_groups=True,
    holds="training rows",
    probabilities=True,
    sparse=True,
)
def fit(
    x: Data,
    y: Labels,
    *,
    key: Key = None,
    where: Data = None,
    sample_weight: Data = None,
    known: Data = None,
    groups: Data = None,
    optimize: Annotated[Any, Checked(registry.set_metric)] = "micro_f1",
    trees: Size | None = None,
    landmarks: Capacity = None,
    penalty: Positive = 0.1,
    hold_out_copies: bool = True,
) -> Params:
    """Fit the members and the stack on the rows in `where`.

    Args:
        x: Features, (n, d), dense or `scipy.sparse`. They need no scaling.
        key: Draws the forest. Required.
        sample_weight: Each row's say in the members, the stack and the thresholds.
        groups: Each row's group, such as its author, if new rows will be of other groups. The
            members are then fitted three more times, to score groups that they have not seen.
        optimize: The set metric that `predict` aims at, as a name or a function. It does not change
            the scores. For "example_f1", the set with the best expected F1 is tried too.
        trees: Number of trees in the forest. By default 100, or 32 with over 500 features.
        landmarks: As in `kernel_ridge.fit`. Neighbours are sought among these rows too.
        penalty: How strongly the calibration is drawn to the blend's own scores.
        hold_out_copies: Whether the members leave a row's copies out with it. Those with the same
            labels then count once.
    """
    optimize.require(row_weights.given(sample_weight, known))
    counted, kept = Counted(where, sample_weight, known), landmarks.kept(where)
    loo_of_all_rows, where = jnp.zeros(y.shape, x.dtype), where[kept]
    x, y, counted, same, originals = _training_rows(x, y, counted, kept, hold_out_copies)
    view, other_x = _members.fit_view(x, y, counted)

    def fit_members(counted: Counted) -> tuple[tuple[ByDistance, ByDistance, Woods], list[Array]]:
        first, *of_first = _members.fit_by_distance(x, y, counted, originals, landmarks.size)
        second, *of_second = _members.fit_by_distance(
            other_x, y, counted, originals, landmarks.size
        )
        woods, of_woods = _members.fit_woods(x, y, counted, key, trees, hold_out_copies)
        return (first, second, woods), [*of_first, *of_second, of_woods]

    fitted, unseen = fit_members(counted)
    if groups is not None:  # Leaving out one row would leave the rest of its group in.
        folds = copies.folds(groups[kept], counted.where, GROUP_FOLDS)
        for fold in range(GROUP_FOLDS):
            others, _ = fit_members(counted._replace(where=counted.where & (folds != fold)))
            pairs = zip(_scores_of_members(*others, x, other_x), unseen, strict=True)
            unseen = [jnp.where(folds[:, None] == fold, new, old) for new, old in pairs]
    stack, loo, solver = _fit_stack(unseen, y, counted, penalty)
    cut, forces_top, expectation = _aim(y, loo, counted, stack, optimize)
    loo = loo_of_all_rows.at[kept].set(masked(loo[same], where), unique_indices=True)
    return Params(view, *fitted, stack, cut, forces_top, loo, *solver)._replace(
        expectation=expectation
    )


@partial(stage, static_argnames="hold_out_copies")
def _training_rows(
    x: Features, y: Array, counted: Counted, kept: Array, hold_out_copies: bool
) -> tuple:
    """The `kept` rows, blank outside the mask, and with weights that average 1.

    A copy with the labels of an earlier one is masked, and so counts once. The last two results
    give each row's first copy with the same labels, and its first with any.
    """
    x, (where, weight, known) = lax.stop_gradient((x, counted))
    x, y = masked(x, where)[kept], masked(y, where)[kept]
    known, where = None if known is None else masked(known, where)[kept], where[kept]
    same, originals = jnp.arange(len(kept)), None
    if hold_out_copies:
        originals = copies.originals(x, where)
        labels = (y if known is None else jnp.hstack([y, known])).astype(jnp.float32)
        same = copies.first_equal(draws.bits(0, originals, copies.fingerprints(labels)), where)
    where &= same == jnp.arange(len(kept))
    if weight is not None:
        weight = jnp.zeros(len(kept), weight.dtype).at[same].max(weight[kept])
        weight /= weight.mean(where=where)
    return masked(x, where), masked(y, where), Counted(where, weight, known), same, originals


def _some_rows(y: Array, counted: Counted) -> tuple[Array, Counted]:
    """The numbers of as many rows as `STACK_CELLS` allows, and what counts among them."""
    return _members.even_rows(counted, min(len(y), -(-STACK_CELLS // y.shape[1])))


@stage
def _fit_stack(
    scores: list[Array], y: Array, counted: Counted, penalty: Array
) -> tuple[Stack, Array, list[Array]]:
    """The stack, the training rows' probabilities, and how the calibration's solver ended."""
    scores, dtype = [masked(part, counted.where) for part in scores], scores[0].dtype
    cells = counted.weighted(jnp.ones(y.shape, dtype))
    frequency, count = label_frequencies(y, *counted, dtype), counted.where.sum(dtype=dtype)
    constant = jnp.where((y & (cells > 0)).any(0), ~(~y & (cells > 0)).any(0), -1).astype(jnp.int32)
    cells *= constant == 0
    rarity = jnp.log(frequency + 1 / count)
    rarity -= rarity.mean()

    rows = _some_rows(y, counted)[0]
    sample = jnp.stack([part[rows] for part in scores])
    weights = stacking.blend(sample, y[rows], cells[rows])
    mixing, mixed = stacking.mixing(_blended(weights, scores), y, frequency, cells)
    terms = stacking.terms(sample, weights, mixed[rows], rarity)
    penalty = lax.stop_gradient(penalty).astype(dtype) * (1 + (FEW_ROWS / count) ** 4)
    prior = jnp.pad(jnp.array(stacking.PLAIN_SLOPES, dtype), (len(scores), 0))
    calibration, *solver = stacking.logistic(terms, y[rows], cells[rows], penalty, prior)

    stack = Stack(weights, frequency, mixing, rarity, calibration, constant, 0.5 / (count + 1))
    return stack, _probabilities(stack, scores, mixed), solver


def _blended(weights: Array, scores: list[Array]) -> Array:
    return reduce(jnp.add, map(jnp.multiply, weights, scores))


def _probabilities(stack: Stack, scores: list[Array], mixed: Array) -> Array:
    def block(parts: tuple[Array, ...]) -> Array:
        terms = stacking.terms(jnp.stack(parts[1:]), stack.weights, parts[0], stack.rarity)
        return stack.calibration.probabilities(terms)

    found = map_rows(block, (mixed, *scores), len(stack.calibration.slopes) * mixed.shape[1])
    settled = jnp.where(stack.constant > 0, 1 - stack.doubt, stack.doubt)
    return jnp.where((stack.constant == 0) | jnp.isnan(found), found, settled)


@partial(stage, static_argnames="metric")
def _aim(y: Array, loo: Array, counted: Counted, stack: Stack, metric: Any) -> tuple:
    rows, counted = _some_rows(y, counted)
    return _decision_rule.fit(metric, y[rows], loo[rows], counted, stack.frequency, stack.constant)


@fit.scores
def scores(params: Params, x: Features) -> Float[Array, "m L"]:
    """Each label's probability."""
    x = lax.stop_gradient(x)
    fitted = params.first, params.second, params.woods
    return _stacked(params.stack, _scores_of_members(*fitted, x, _seen(params.view, x)))


def _scores_of_members(
    first: ByDistance, second: ByDistance, woods: Woods, x: Features, other_x: Features
) -> list[Array]:
    of_first, of_second = map(_members.scores_by_distance, (first, second), (x, other_x))
    return [*of_first, *of_second, _members.scores_of_woods(woods, x)]


_seen = stage(_members.seen)


@stage
def _stacked(stack: Stack, scores: list[Array]) -> Array:
    blended = _blended(stack.weights, scores)
    return _probabilities(stack, scores, blended + matmul(blended - stack.frequency, stack.mixing))


def members(params: Params) -> dict[str, float]:
    """The members that the blend uses, with their shares of its weight, the largest first."""
    view = "ranks" if params.view.is_ranked else "IDF weights"
    by_distance = "kernel ridge", "neighbours"
    names = [*by_distance, *(f"{name} on {view}" for name in by_distance), "forest"]
    weights = np.asarray(params.stack.weights, float)
    used = [j for j in np.argsort(-weights, kind="stable") if weights[j] > 0]
    return {names[j]: float(weights[j] / weights.sum()) for j in used}


LEARNER, predict = fit.learner, fit.predict
