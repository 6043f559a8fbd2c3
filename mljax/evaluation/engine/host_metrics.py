"""Users' metrics that cannot be traced with a mask. They get a trial's test rows afterwards."""

from typing import Any

import jax
import numpy as np

from mljax.evaluation import pipeline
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


def on_rows(metric: Metric, data: Data, rows: np.ndarray, scores: Any, predicted: Any) -> Any:
    """The metric of those `rows`, whose scores and predictions these are."""
    y, weighting = data.y[rows], {name: values[rows] for name, values in data.weighting.items()}
    return pipeline.one_number(metric, y, scores, predicted, np.ones(len(y), bool), **weighting)


def completed(
    measured: Measurements,
    metrics: tuple[Metric, ...],
    on_host: np.ndarray,
    data: Data,
    test: np.ndarray,
) -> Any:
    """Splits × settings × `metrics`: those that were `measured`, and the ones marked `on_host`."""
    assert measured.tested is not None
    own = [metric for metric, mark in zip(metrics, on_host, strict=True) if mark]
    values = np.empty((*measured.converged.shape, len(metrics)))
    values[..., ~on_host] = measured.metrics
    for split, setting in np.ndindex(measured.converged.shape):
        rows = np.flatnonzero(test[split])
        scores, predicted = (array[split, setting, : len(rows)] for array in measured.tested)
        # As in a traced metric, a NaN score makes the result NaN.
        values[split, setting, on_host] = (
            np.nan
            if np.isnan(scores).any()
            else [on_rows(metric, data, rows, scores, predicted) for metric in own]
        )
    return values
