"""Users' metrics that cannot be traced with a mask. They get a trial's test rows afterwards."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np

from mljax.evaluation import margins, pipeline
from mljax.evaluation.engine import trial
from mljax.evaluation.engine.trial import Data, Measurements
from mljax.metrics.registry import Metric


def can_trace(metric: Metric, data: Data) -> bool:
    if metric.is_built_in:
        return True
    y = data.y
    second = jax.ShapeDtypeStruct(y.shape, np.float32 if metric.takes_scores else bool)
    try:
        trace = jax.make_jaxpr(lambda *a: metric.function(*a[:2], **a[2], where=a[3]))
        traced = trace(y, second, data.weighting, y[:, 0])
    except Exception:  # A real error comes again when the metric is computed.
        return False
    # One that ignores `where` would count the rows that pad a split.
    where = traced.jaxpr.invars[-1]
    return any(atom is where for equation in traced.jaxpr.eqns for atom in equation.invars)


def on_rows(metric: Metric, data: Data, rows: np.ndarray, outputs: tuple, **more: Any) -> Any:
    """The metric of those `rows`, whose `outputs` these are, as for `pipeline.one_number`."""
    y, weighting = data.labels_of(rows)
    return pipeline.one_number(metric, y, outputs, np.ones(len(y), bool), **weighting, **more)


def of_trial(metrics: Sequence[Metric], data: Data, rows: Any, outputs: tuple, **more: Any) -> Any:
    """As in a traced metric, a NaN score makes each result NaN."""
    if np.isnan(outputs[0]).any():
        return [np.nan] * len(metrics)
    return [on_rows(metric, data, rows, outputs, **more) for metric in metrics]


def _of_each_label(metric: Metric, data: Data, rows: Any, outputs: tuple) -> Any:
    y, weighting = data.labels_of(rows)
    cells = {"y": y, "second": margins.given_to(metric, *outputs)}
    cells |= {"known": weighting.pop("known")} if "known" in weighting else {}

    def measure(y: Any, second: Any, **known: Any) -> Any:
        return metric.function(y, second, where=np.ones(len(rows), bool), **known, **weighting)

    # Each label becomes a data set with one label, along a first axis.
    stacked = {name: array.T[..., None] for name, array in cells.items()}
    if metric.is_built_in:
        values = measure(**stacked)
    else:
        values = [measure(**trial.take(stacked, label)) for label in range(y.shape[1])]
    return np.where(np.isnan(outputs[0]).any(0), np.nan, values)


def completed(
    measured: Measurements,
    metrics: tuple[Metric, ...],
    on_host: np.ndarray,
    data: Iterable[Data],
    test: np.ndarray,
    by_label: bool,
) -> Any:
    """Splits × settings × `metrics`: those that were `measured`, and the ones marked `on_host`.

    `data` and `test` have each split's. If it is `by_label`, the last axis is the labels, and there
    is one metric.
    """
    assert measured.tested is not None
    own = [metric for metric, mark in zip(metrics, on_host, strict=True) if mark]
    measure = partial(_of_each_label, own[0]) if by_label else partial(of_trial, own)
    on_host = np.ones(measured.tested[0].shape[-1], bool) if by_label else on_host
    values = np.empty((*measured.converged.shape, len(on_host)))
    values[..., ~on_host] = measured.metrics
    for split, labelled in enumerate(data):
        rows = np.flatnonzero(test[split])
        for setting in range(values.shape[1]):
            outputs = (array[split, setting, : len(rows)] for array in measured.tested)
            boundary = None if measured.boundary is None else measured.boundary[split, setting]
            values[split, setting, on_host] = measure(labelled, rows, (*outputs, boundary))
    return values
