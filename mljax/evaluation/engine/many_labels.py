"""Trials whose labels stay sparse. The test rows are scored in blocks, and only a tally is kept."""

import inspect
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from mljax.checks import sparse_labels
from mljax.evaluation import pipeline
from mljax.learners._refusal import labels_for
from mljax.learners.contract import Learner
from mljax.metrics import _inputs, _set_forms, _tally, propensity, threshold_rules
from mljax.metrics._formulas import Counted
from mljax.metrics._tally import Tally
from mljax.metrics.registry import Metric
from mljax.ops.products import matmul
from mljax.ops.sparse import Rows
from mljax.ops.sparse_labels import Entries, over_entries
from mljax.runtime import row_blocks
from mljax.runtime.cache import jit

FEWEST_ROWS = 64
_OPTIONS = {"k", "beta", "zero_division", propensity.KEYWORD}
_ABLE_METRICS = (
    "These keep them sparse: precision@K, recall@K, ndcg@K, psp@K, the set metrics and the other "
    "ranking metrics. AUC, mAP, soft metrics and your own do not."
)


def labels(steps: pipeline.Pipeline, y: Any, metrics: Sequence[Metric] = (), **given: Any) -> Any:
    """A user's `y`: as sparse rows if all can take those, and otherwise to be made dense.

    The arguments in `given` need dense labels, unless they are None or False.
    """
    if not sparse_labels.stay_sparse(y):
        return y
    learner = steps.learner
    if not (learner.sparse_labels and learner.jit):
        return labels_for(learner.title, y, None, takes_sparse=False)
    needs = [(f"The metric {m.name}", _ABLE_METRICS) for m in metrics if not _can_tally(m)]
    if not all(map(_needs_no_scores, steps.rules)):
        needs += [
            (
                "The threshold rule",
                "These keep them sparse: the learner's own rule, fixed:VALUE and rcut:K.",
            )
        ]
    names = (name for name, value in given.items() if value is not None and value is not False)
    needs += [(f"The option {name}", "Leave it out to keep them sparse.") for name in names]
    for who, cure in needs:
        sparse_labels.require_room(y, who, cure)
    return y if needs else sparse_labels.as_rows(y)


def _can_tally(metric: Metric) -> bool:
    is_plain = getattr(metric.function, "keywords", {}).keys() <= _OPTIONS
    return metric.definition is not None and _tally.can_give(metric.definition) and is_plain


def _needs_no_scores(rule: Any) -> bool:
    return not threshold_rules.learns(rule) and rule is not threshold_rules.expected_f1


def measure(
    learner: Learner,
    each: list[pipeline.Fitted],
    metrics: tuple[Metric, ...],
    test: Any,
    where: Array,
    propensities: dict[str, Array],
) -> list[tuple[Array, Array]]:
    """As `pipeline.measure`, for each rule's fit. `test` is the `Data` of the test rows."""
    test, where = jax.tree.map(jnp.asarray, (test, where))
    y, counted = test.y, Counted(where, test.weighting.get("sample_weight"))
    weight = counted.weighted(jnp.ones((len(y), 1)))[:, 0]

    def add_block(carry: Any, index: Array, is_row: Array) -> Any:
        (tallies, failed), scores, added = carry, None, []
        shared = test.shared and test.shared._replace(rows=test.shared.rows[index])
        for fitted, tally in zip(each, tallies, strict=True):
            scores, predicted = pipeline.infer(learner, fitted, test.x[index], shared, scores)
            _require_outputs(learner, scores, predicted, (len(index), y.width))
            added.append(
                _with_block(tally, y, index, is_row * weight[index], scores, predicted > 0)
            )
        return added, failed | (jnp.isnan(jnp.asarray(scores)).any(1) & where[index]).any()

    entries = jnp.zeros(len(y.values), jnp.int32)
    rank = entries if any(metric.takes_scores for metric in metrics) else None
    empty = Tally(rank, entries > 0, jnp.zeros(len(y)), jnp.zeros(y.width))
    start = [empty] * len(each), jnp.array(False)
    tallies, failed = row_blocks.fold_rows(add_block, start, len(y), y.width, FEWEST_ROWS)

    def of_fit(fitted: pipeline.Fitted, tally: Tally) -> tuple[Array, Array]:
        values = tallied(metrics, y, tally, counted, propensities)
        return jnp.where(failed, jnp.nan, values), ~failed & jnp.all(jnp.asarray(fitted.converged))

    return list(map(of_fit, each, tallies))


def _require_outputs(learner: Learner, scores: Array, predicted: Array, shape: Any) -> None:
    pipeline.require_shape(scores, "scores", shape)
    pipeline.require_shape(predicted, "predict", shape)
    if jnp.issubdtype(predicted.dtype, jnp.floating):
        raise pipeline.WrongShape(f"The predict of {learner.title} must give booleans.")


def _with_block(
    tally: Tally, y: Rows, index: Array, weight: Array, scores: Array, predicted: Array
) -> Tally:
    def note(tally: Tally, entries: Entries) -> Tally:
        number = jnp.where(entries.is_true, entries.number, len(y.values))
        cell = entries.place, entries.label
        tally = tally._replace(is_found=tally.is_found.at[number].set(predicted[cell], mode="drop"))
        if tally.rank is None:
            return tally
        rank = (scores[entries.place] >= scores[cell][:, None]).sum(1, dtype=jnp.int32)
        return tally._replace(rank=tally.rank.at[number].set(rank, mode="drop"))

    scores, predicted = lax.optimization_barrier((scores, predicted))
    tally = over_entries(note, tally, y, index, row_blocks.height(4 * len(index), y.width, 1))
    return tally._replace(
        per_row=tally.per_row.at[index].set(predicted.sum(1, dtype=weight.dtype)),
        per_label=tally.per_label + matmul(weight, predicted.astype(weight.dtype)),
    )


@partial(jit, static_argnames="metrics")
def tallied(
    metrics: tuple[Metric, ...], y: Rows, tally: Tally, counted: Counted, propensities: dict
) -> Array:
    """Each metric's value."""
    return jnp.asarray([_value(y, tally, counted, propensities, each) for each in metrics], float)


def _value(y: Rows, tally: Tally, counted: Counted, propensities: dict, metric: Metric) -> Array:
    parameters = inspect.signature(metric.function).parameters
    options = {name: parameters[name].default for name in _OPTIONS & parameters.keys()}
    options |= propensities if metric.needs_propensity else {}
    if "k" in options:
        options["k"] = _inputs.top_k(options["k"], y.width)
    if propensity.KEYWORD in options:
        options[propensity.KEYWORD] = propensity.checked(options[propensity.KEYWORD], y.width)
    if not metric.takes_scores:
        options = _set_forms.checked(options)
    return _tally.value(metric.definition, y, tally, counted, **options)
