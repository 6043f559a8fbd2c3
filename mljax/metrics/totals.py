"""Running totals, from which the set and ranking metrics of all batches together follow."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from mljax import checks
from mljax.metrics import _formulas, _inputs, registry, soft
from mljax.metrics._formulas import Counted, Counts, Overlap
from mljax.metrics.propensity import checked as checked_propensity
from mljax.metrics.propensity import most
from mljax.runtime import placement
from mljax.runtime.cache import jit

_LEAST_COUNT = 1e-30  # Far below any weight, so that only 0/0 counts as `zero_division`.


@jax.tree_util.register_dataclass
@dataclass(frozen=True, repr=False, eq=False)
class Totals:
    """An immutable pytree of sums over batches. Make one with `Totals.empty`.

    It can be a `scan`'s carry, and `jax.lax.psum` of it merges those of several devices.

    >>> totals = Totals.empty(2, ["macro_f1"])
    >>> totals = totals.update([[1, 0]], predicted=[[1, 1]]).update([[0, 1]], predicted=[[0, 1]])
    >>> print(f"{totals.compute()['macro_f1']:.3f}")
    0.833
    """

    sums: dict[str, Array]
    # What rounding has dropped from each sum. Float32 alone would stop counting at 2²⁴.
    remainders: dict[str, Array]
    metrics: tuple[str, ...] = field(metadata={"static": True})
    zero_division: float = field(metadata={"static": True})

    @classmethod
    def empty(
        cls, labels: int, metrics: Iterable[str] | None = None, *, zero_division: float = 0.0
    ) -> Self:
        """The totals of no rows, for that many `labels`.

        `metrics` names set and ranking metrics, such as "macro_f1", "ndcg@5" or "soft_micro_f1". By
        default they are the standard eleven.
        """
        given = [metrics] if isinstance(metrics, str) else metrics
        names = registry.STANDARD if given is None else tuple(dict.fromkeys(given))
        if not names:
            raise ValueError("metrics must name at least one metric.")
        for name in names:
            if not isinstance(name, str):
                raise ValueError(f"Running totals take metrics by name, but got {name!r}.")
            if registry.definition(name).family == "area":
                raise ValueError(
                    f"{name} compares rows with each other, so no running total gives it. Keep "
                    "the scores of all batches, and pass them to the metric together."
                )
        shapes = {"labels": (4, checks.size(labels, "labels")), "rows": (len(names), 2)}
        if any(map(_is_soft, names)):
            shapes["soft"] = shapes["labels"]
        zero_division = checks.number(zero_division, "zero_division", at_least=0, at_most=1)
        zeros = ({name: jnp.zeros(shape) for name, shape in shapes.items()} for _ in range(2))
        return cls(next(zeros), next(zeros), names, zero_division)

    @placement.measuring
    def update(
        self,
        y: ArrayLike,
        *,
        scores: ArrayLike | None = None,
        predicted: ArrayLike | None = None,
        where: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        known: ArrayLike | None = None,
        propensity: ArrayLike | None = None,
    ) -> Self:
        """The totals with one more batch, whose `y` is (rows, labels).

        Ranking and soft metrics need `scores`, set metrics `predicted`, and PSP the labels'
        `propensity`. `where` can leave out the rows that pad a last batch.
        """
        for metric in map(registry.resolve, self.metrics):
            if (scores if metric.takes_scores else predicted) is None:
                needed = "scores" if metric.takes_scores else "predicted"
                raise ValueError(f"{metric.name} needs {needed}=. Pass it, or name other metrics.")
        if sample_weight is not None and checks.is_concrete(sample_weight, where):
            where = _without_weightless(where, sample_weight)
        given, validities = Counted(where, sample_weight, known), []
        truth, counted, forms = y, given, None
        if scores is not None:
            truth, scores, counted, valid = _inputs.arrays(y, scores, given, "scores")
            forms, validities = (_inputs.ordered(scores), _inputs.floats(scores)), [valid]
        if predicted is not None:
            truth, predicted, counted, valid = _inputs.predictions(y, predicted, given)
            validities.append(valid)
        self._require_one_batch(truth, counted, scores, predicted)
        if any(registry.resolve(name).needs_propensity for name in self.metrics):
            propensity = checked_propensity(propensity, np.shape(truth)[-1])
        return _updated(self, truth, forms, predicted, counted, validities, propensity)

    def merge(self, other: "Totals") -> Self:
        """The totals of the batches of both."""
        if not isinstance(other, Totals) or repr(other) != repr(self):
            raise ValueError(f"Only like totals can be merged, but got {self!r} and {other!r}.")
        return _plus(_plus(self, other.sums), other.remainders)

    def compute(self) -> dict[str, Array]:
        """Each metric of all the rows so far, by name. With no rows it is NaN."""
        values = _values(self)
        return {name: values[name] for name in self.metrics}

    def __repr__(self) -> str:
        labels = jnp.shape(self.sums["labels"])[-1:]
        return f"Totals(labels={sum(labels)}, {self.metrics}, zero_division={self.zero_division})"

    def _require_one_batch(self, y: Any, counted: Counted, *outputs: Any) -> None:
        labels = self.sums["labels"].shape[-1]
        stacked = (_inputs.batch_shape(y, other, counted) for other in outputs)
        if any(stacked) or self.sums["labels"].ndim > 2:
            raise ValueError("update takes one batch of rows × labels. For more, use scan or vmap.")
        if y.shape[-1] != labels:
            raise ValueError(f"y has {y.shape[-1]} labels, but the totals have {labels}.")


def _without_weightless(where: Any, sample_weight: Any) -> Any:
    """One batch's weights may all be 0, though a whole data set's may not."""
    weighs = checks.numeric(sample_weight, "sample_weight") != 0
    where = weighs if where is None else checks.mask(where)
    return where & weighs if where.shape == weighs.shape else where


def _is_soft(name: str) -> bool:
    return registry.definition(name).hard is not None


def _of_labels(name: str) -> Overlap | None:
    """The metric, if it follows from each label's counts. The others are means over rows."""
    metric = registry.definition(name)
    is_of_labels = metric.family == "overlap" and metric.per != "example"
    return Overlap(metric.formula, metric.per) if is_of_labels else None


@jit
def _updated(
    totals: Totals,
    y: Array,
    scores: Any,
    predicted: Any,
    counted: Counted,
    validities: list[Any],
    propensity: Any,
) -> Totals:
    """`scores` are a pair: in their exact order, for hard metrics, and as they are, for soft."""
    true, dtype = y & counted.cells, totals.sums["rows"].dtype
    cells = counted.weighted(jnp.ones(y.shape, dtype))
    weight = cells.max(-1)  # Each row's, and 0 if it does not count.
    ranked = _formulas.ranked_rows(true, counted.false(y), counted)
    predicted = jnp.zeros_like(y) if predicted is None else (predicted > 0) & counted.cells
    keywords = {"where": counted.where, "sample_weight": counted.weight, "known": counted.known}

    def sum_and_mass(name: str) -> Array:
        metric, definition = registry.resolve(name), registry.definition(name)
        if _of_labels(name):
            return jnp.zeros(2, dtype)
        function: Any = metric.function
        mass = cells.sum() if definition.per == "cell" else weight.sum()
        if metric.needs_propensity:
            mass = (most(true, 1 / propensity, function.keywords["k"]) * weight).sum()
            function = partial(function, propensity=propensity)
        elif definition.family == "ranking":
            mass = (ranked * weight).sum()
        elif definition.family == "overlap":
            function = partial(function, zero_division=totals.zero_division)
        mean = function(y, scores[_is_soft(name)] if metric.takes_scores else predicted, **keywords)
        return jnp.stack([jnp.where(mass > 0, mean, 0) * mass, mass]).astype(dtype)

    counts = _formulas.counts(true.astype(dtype), predicted.astype(dtype), counted, "label")
    batch = {
        "labels": jnp.stack(counts),
        "rows": jnp.stack([sum_and_mass(name) for name in totals.metrics]),
    }
    if "soft" in totals.sums:
        batch["soft"] = jnp.stack(soft.counts(y, scores[1], **keywords)).astype(dtype)
    for valid in validities:
        batch = jax.tree.map(partial(_inputs.nan_unless, valid), batch)
    return _plus(totals, batch)


@jit
def _plus(totals: Totals, terms: dict[str, Array]) -> Totals:
    """Knuth's two-sum, which gives the rounding error of each addition exactly."""
    sums, remainders = {}, {}
    for name, term in terms.items():
        before, term = totals.sums[name], term + totals.remainders[name]
        sums[name] = before + term
        added = sums[name] - before
        remainders[name] = (before - (sums[name] - added)) + (term - added)
    return replace(totals, sums=sums, remainders=remainders)


@jit
def _values(totals: Totals) -> dict[str, Array]:
    sums = jax.tree.map(jnp.add, totals.sums, totals.remainders)
    seen, values = sums["labels"].sum(-2) > 0, {}
    for number, name in enumerate(totals.metrics):
        if formula := _of_labels(name):
            counts = Counts(*jnp.moveaxis(sums["soft" if _is_soft(name) else "labels"], -2, 0))
            options = registry.options(name) | {"zero_division": totals.zero_division}
            values[name] = formula.of_labels(counts, seen, True, _LEAST_COUNT, **options)
        else:
            values[name] = sums["rows"][..., number, 0] / sums["rows"][..., number, 1]
    return values
