"""A study's data sets, from files or from memory."""

from dataclasses import replace
from typing import Any

import numpy as np

from mljax import checks, data
from mljax.checks import row_weights, sparse_labels
from mljax.data import missing, shaped
from mljax.messages.escaping import one_line
from mljax.study.spec.schema import DataEntry


def load(entry: DataEntry) -> tuple[str, data.Dataset]:
    """The set's name in the study, and the set, with any gaps left for each split to fill."""
    options = entry.options
    groups = None if isinstance(options.get("groups", ""), str) else options.pop("groups")
    if isinstance(entry.source, data.Dataset | tuple):
        try:
            dataset = _in_memory(entry.source, options)
        except ValueError as error:
            raise ValueError(
                f"{entry.name or getattr(entry.source, 'name', 'data')}: {error}"
            ) from None
    else:
        dataset = _read(entry.source, options)
    if groups is not None:
        dataset = replace(dataset, groups=groups)
    return entry.name or one_line(dataset.name), dataset


def features(dataset: data.Dataset) -> Any:
    """Dense, unless they are text, or large and mostly zeros."""
    x = dataset.x
    return x if shaped.has_text(x) else checks.matrix(shaped.columns(x), for_any_device=True)


def _read(source: Any, given: dict[str, Any]) -> data.Dataset:
    options = {"sparse": True, "sparse_labels": "auto", **given}
    if options.get("missing") == "impute":
        options["missing"] = "keep"
    try:
        return data.load(source, need_labels=True, **options)
    except (TypeError, AttributeError) as error:  # A study file can give an option any type.
        if not given:
            raise
        raise ValueError(f"Cannot read {source} with {given}: {error}") from None


def _in_memory(source: Any, options: dict[str, Any]) -> data.Dataset:
    for name in options.keys() - {"missing"}:
        raise ValueError(f"{name}={options[name]!r} is for reading a file, and this is in memory.")
    if isinstance(source, tuple):
        x, y = source
        source = data.Dataset(x, y, tuple(map(str, getattr(x, "columns", ()))), (), "data")
    if source.y is None:
        raise ValueError("It is unlabelled, so nothing can be learned from it.")
    x, y, known = features(source), source.y, source.known
    if known is None and sparse_labels.stay_sparse(y):
        y = sparse_labels.ones(y)
    else:
        y = checks.numeric_labels(y)
        known = row_weights.known_cells(known, y.shape)
        y = checks.labels(row_weights.filled(y, known)) & (True if known is None else known)
    if x.ndim != 2 or y.ndim != 2 or x.shape[0] != y.shape[0]:
        raise ValueError(
            f"x and y must be rows × features and rows × labels, but are {x.shape} and {y.shape}."
        )
    x = x if x.dtype.kind == "f" else x.astype(float)
    kept_gaps = source.encoding is not None and source.encoding["reading"].get("impute")
    if (gaps := missing.count(x)) and not kept_gaps and options.get("missing") != "impute":
        raise ValueError(
            f"x has missing values ({gaps} in all). To fill them from each split's training rows, "
            'pass {"source": ..., "missing": "impute"}.'
        )
    return replace(source, x=x, y=y.astype(np.int32), known=known)
