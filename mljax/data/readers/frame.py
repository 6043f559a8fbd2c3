"""A pandas DataFrame. Its index is not read."""

import json
import unicodedata
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from mljax.data import fields, limits
from mljax.data.errors import DataError, option, shown
from mljax.data.options import Options
from mljax.data.table import Table


def read(frame: Any, options: Options) -> Table:
    import pandas as pd

    if options.xml is not None:
        raise DataError(f"{option('xml')} is for ARFF files. Use {option('labels')}.")
    rows, width = frame.shape
    limits.check_shape(rows, width)
    limits.check_dense(rows, width, "It", size=16)
    names = [_text(".".join(map(str, n)) if isinstance(n, tuple) else n) for n in frame.columns]
    table = Table(names, np.empty(frame.shape, order="F"), decimal=options.decimal)
    for j, (_, column) in enumerate(frame.items()):
        kind = column.dtype.kind
        if kind == "c":
            raise DataError(f"The column {shown(names[j])} holds complex numbers.")
        if kind in "biuf":
            table.values[:, j] = column.astype("float64").to_numpy()
            continue
        declared = isinstance(column.dtype, pd.CategoricalDtype)
        known = map(_text, column.cat.categories) if declared else ()
        codes = {text: code for code, text in enumerate(dict.fromkeys(known))}
        table.values[:, j] = [
            np.nan if absent else codes.setdefault(_text(value), len(codes))
            for value, absent in zip(column, column.isna(), strict=True)
        ]
        table.categories[j] = tuple(codes)
        if not declared:
            table.untyped.add(j)
        if kind in "mM":
            table.dates.add(j)
    # Python writes numbers with a point, so only a comma leaves doubt.
    texts = (text for j in table.untyped for text in table.categories[j])
    if not (table.decimal or any("," in text and fields.is_number(text) for text in texts)):
        table.decimal = "."
    return table


def _text(value: Any) -> str:
    """A collection becomes JSON, and so is read as it would be from a file."""
    if not isinstance(value, str):
        value = _plain(value)
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, float):
        return fields.spelled(value)
    return unicodedata.normalize("NFC", str(value)).strip()


def _plain(value: Any) -> Any:
    """`value` in the types that JSON has."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if sparse.issparse(value):
        return _plain(value.toarray())
    if isinstance(value, np.bool_ | np.integer):
        return value.item()
    if isinstance(value, np.floating):
        return float(str(value))  # the digits that it prints, also for a float32
    if hasattr(value, "tolist") and not isinstance(value, np.generic):
        return _plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, Collection):
        items = [_plain(item) for item in value]
        return sorted(items, key=str) if isinstance(value, set | frozenset) else items
    return None if str(value) == "<NA>" else str(value)
