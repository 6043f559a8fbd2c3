"""One trial of a sweep: fit a setting on a split's training rows, and measure on its test rows."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mljax.checks.row_weights import Weighting
from mljax.evaluation import margins, pipeline
from mljax.evaluation.damage import Damage
from mljax.evaluation.engine import many_labels
from mljax.learners.contract import Setting
from mljax.metrics import expected_f1
from mljax.metrics.registry import Metric
from mljax.metrics.threshold_rules import ExpectedF1
from mljax.ops.shared import Shared
from mljax.ops.sparse import Features, Rows
from mljax.runtime.stages import stage

AnyArray = Any  # NumPy's outside the compiled code, and JAX's inside.


class Data(NamedTuple):
    x: Features
    y: AnyArray
    weighting: Weighting
    groups: AnyArray | None = None  # Only if the learner uses them.
    shared: Shared | None = None  # Of all the rows.

    def labels_of(self, rows: AnyArray) -> tuple[AnyArray, Weighting]:
        return self.y[rows], {name: values[rows] for name, values in self.weighting.items()}

    def propensities(self, metrics: Sequence[Metric], where: AnyArray) -> Weighting:
        """Those of the training rows `where`, if a metric needs them."""
        known = self.weighting.get("known")
        return pipeline.propensities(metrics, self.y if known is None else self.y & known, where)

    def damaged(self, damage: Damage | None) -> "Data":
        if damage is None:
            return self
        y, weighting = damage.applied(self.y, self.weighting)
        return self._replace(y=y, weighting=weighting)

    def of(self, rows: AnyArray) -> "Data":
        groups = None if self.groups is None else self.groups[rows]
        return Data(None if self.x is None else self.x[rows], *self.labels_of(rows), groups)


class Split(NamedTuple):
    """Row numbers, padded to one length for all splits, and masks over them."""

    train_rows: AnyArray
    train: AnyArray
    test_rows: AnyArray
    test: AnyArray
    key: Array | None
    inner: AnyArray | None  # The part of `train` to fit on; a threshold is fitted on the rest.
    damage: Damage | None = None  # To the labels of `train_rows`.
    test_damage: Damage | None = None  # Only if those are validation rows.


class Measurements(NamedTuple):
    metrics: AnyArray
    converged: AnyArray
    scores: AnyArray | None  # Of every row.
    predicted: AnyArray | None
    tested: Any = None  # Both again, of the padded test rows.
    boundary: AnyArray | None = None  # For the metrics that take margins.
    fitted: AnyArray | None = None  # An array of objects.
    shortfall: AnyArray | None = None  # From the threshold rule's target, if it has one.
    undecided: AnyArray | None = None  # A prediction that is neither yes nor no, or else 0.
    improbable: AnyArray | None = None  # A score that expected_f1 cannot take, or else 0.
    history: AnyArray | None = None  # The objective, and any validation loss, as 1 or 2 rows.

    def of_first_rows(self, rows: int) -> "Measurements":
        """Without the kept scores of padding."""
        scores, predicted = (np.asarray(a)[..., :rows, :] for a in (self.scores, self.predicted))
        return self._replace(scores=scores, predicted=predicted)


class Recipe(NamedTuple):
    """All that is static about a trial. Equal recipes share one program."""

    pipeline: pipeline.Pipeline
    metrics: tuple[Metric, ...]
    keep_scores: bool
    keep_tested: bool = False
    keep_history: bool = False
    keep_boundary: bool = False
    is_sharded: bool = False  # If so, `x` is of a split's training rows, which are all the rows.
    static: tuple[tuple[str, Any], ...] = ()

    @property
    def scores_all(self) -> bool:
        """Whether a trial scores all the rows, and not the test rows alone."""
        return self.keep_scores or self.is_sharded


def run(recipe: Recipe, data: Data, split: Split, traced: Setting) -> list[Measurements]:
    """Fit with the hyperparameters `traced` and `recipe.static`, and measure with each rule."""
    return [measured for _, measured in fit_and_measure(recipe, data, split, traced)]


def fit_and_measure(
    recipe: Recipe, data: Data, split: Split, traced: Setting
) -> list[tuple[pipeline.Fitted, Measurements]]:
    learner, setting = recipe.pipeline.learner, dict(recipe.static) | traced
    if recipe.is_sharded:  # Picking out rows of x would move them between the devices.
        train, test, of_all_rows = divided(data._replace(x=None), split)
        train = train._replace(x=data.x)
    else:
        train, test, of_all_rows = divided(data, split)
    each = fit(recipe.pipeline, train, split, setting)
    propensities = train.propensities(recipe.metrics, split.train)
    if isinstance(data.y, Rows):
        values = many_labels.measure(learner, each, recipe.metrics, test, split.test, propensities)
        return [
            (fitted, _with_history(recipe, fitted, Measurements(*found, None, None)))
            for fitted, found in zip(each, values, strict=True)
        ]
    test = test._replace(weighting=test.weighting | propensities)
    queries, shared = (data.x, of_all_rows) if recipe.scores_all else (test.x, test.shared)
    results, scores = [], None
    for fitted in each:
        scores, predicted = pipeline.infer(learner, fitted, queries, shared, scores)
        for name, output in (("scores", scores), ("predict", predicted)):
            pipeline.require_shape(output, name, (len(queries), data.y.shape[1]))
        results.append((fitted, _measured(recipe, test, split, fitted, scores, predicted)))
    return results


def fit(
    steps: pipeline.Pipeline, train: Data, split: Split, setting: Setting
) -> list[pipeline.Fitted]:
    return pipeline.fit_each(
        steps,
        train.x,
        train.y,
        setting,
        where=split.train,
        key=split.key,
        inner=split.inner,
        weighting=train.weighting,
        groups=train.groups,
        shared=train.shared,
        warn=False,  # The sweep does, once for all its trials.
    )


def _measured(
    recipe: Recipe, test: Data, split: Split, fitted: pipeline.Fitted, scores: Any, predicted: Any
) -> Measurements:
    kept: tuple[Any, Any] = (scores, predicted > 0) if recipe.keep_scores else (None, None)
    if recipe.scores_all:
        scores, predicted = scores[split.test_rows], predicted[split.test_rows]
    # A user's metric may not be traceable, or may refer to values that change between sweeps.
    is_shared = all(metric.is_built_in for metric in recipe.metrics)
    measure = pipeline.compiled_measure if is_shared else pipeline.measure
    converged = jnp.all(jnp.asarray(fitted.converged))
    boundary = None
    if recipe.keep_boundary:
        boundary = margins.boundary(recipe.pipeline.learner, fitted, scores, predicted, split.test)
    values, converged = measure(
        recipe.metrics, test.y, scores, predicted, split.test, converged, test.weighting, boundary
    )
    tested = (scores, predicted) if recipe.keep_tested else None
    measured = Measurements(values, converged, *kept, tested, boundary, shortfall=fitted.shortfall)
    measured = _with_history(recipe, fitted, measured)
    if isinstance(fitted.cut, ExpectedF1):
        outside = jnp.where(split.test[:, None] & expected_f1.is_improbable(scores), scores, 0)
        measured = measured._replace(improbable=outside.ravel()[jnp.abs(outside).argmax()])
    if predicted.dtype == bool:
        return measured
    is_other = split.test[:, None] & (jnp.abs(predicted) != 1) & ~jnp.isnan(predicted)
    return measured._replace(undecided=jnp.where(is_other, jnp.abs(predicted), 0).max())


def _with_history(recipe: Recipe, fitted: pipeline.Fitted, measured: Measurements) -> Measurements:
    return measured._replace(history=_history(fitted.params)) if recipe.keep_history else measured


def _history(params: Any) -> Array:
    """Problems that were solved apart, such as each label's, are added up."""
    get = params.get if isinstance(params, Mapping) else lambda name: getattr(params, name, None)
    if get("history") is None:
        raise ValueError("With history=True, the learner's params must have a `history`.")
    curves = [jnp.asarray(c) for c in (get("history"), get("validation_history")) if c is not None]
    return jnp.stack([curve.reshape(-1, curve.shape[-1]).sum(0) for curve in curves])


def require_decisions(measured: Measurements, title: str) -> None:
    """A traced trial cannot refuse its learner's scores or predictions, so it reports them."""
    if measured.improbable is not None:
        expected_f1.require_probabilities(np.asarray(measured.improbable))
    if measured.undecided is not None and (found := np.max(measured.undecided)):
        raise pipeline.WrongShape(
            f"The predict of {title} must give booleans, or 0 and 1, but gives values such as "
            f"{found:.3g}. Compare probabilities or scores with a threshold, as in scores > 0.5."
        )


def divided(data: Data, split: Split) -> tuple[Data, Data, Shared | None]:
    """The training rows, the test rows, and what is shared as scoring all the rows needs it."""
    rows = split.train_rows, split.test_rows
    if data.shared is None:
        train, test = _divide(data, *rows)
        return train.damaged(split.damage), test.damaged(split.test_damage), None
    # The shared work may make the features needless, and they are then never copied.
    train, test = _divide(data._replace(x=None, shared=None), *rows)
    train, test = train.damaged(split.damage), test.damaged(split.test_damage)
    work, own, asked = data.shared.work, *(data.shared.rows[numbers] for numbers in rows)
    return (
        train._replace(x=data.x[rows[0]], shared=Shared(work, own, own)),
        test._replace(x=data.x[rows[1]], shared=Shared(work, asked, own)),
        data.shared._replace(training_rows=own),
    )


@stage
def _divide(data: Data, train_rows: Array, test_rows: Array) -> tuple[Data, Data]:
    return data.of(train_rows), data.of(test_rows)


def take(tree: Any, index: Any) -> Any:
    """`leaf[index]` for each leaf, with the last entry repeated past the end."""

    def taken(leaf: Any) -> Any:
        if isinstance(leaf, np.ndarray):
            return leaf[np.minimum(index, len(leaf) - 1)]
        # Keys are indexed in NumPy too, since JAX would compile the indexing.
        data = taken(np.asarray(jax.random.key_data(leaf)))
        return jax.random.wrap_key_data(data, impl=jax.random.key_impl(leaf))

    return jax.tree.map(taken, tree)


def is_hashable(value: Any) -> bool:
    """Whether compiled code can be looked up by `value`. By an array, say, it cannot."""
    try:
        hash(value)
    except TypeError:
        return False
    return True
