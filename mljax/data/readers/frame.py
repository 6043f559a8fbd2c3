"""A pandas DataFrame. Its index is not read."""

import unicodedata
from typing import Any

import numpy as np

from mljax.data import fields, limits
from mljax.data.errors import DataError, option, shown
from mljax.data.labels import LIST_MARK
from mljax.data.options import Options
from mljax.data.table import Table


def read(frame: Any, options: Options) -> Table:
    import pandas as pd

    if options.xml is not None:
        raise DataError(f"{option('xml')} is for ARFF files. Use {option('labels')}.")
    rows, width = frame.shape
    limits.check_shape(rows, width)
    limits.check_dense(rows, width, "It")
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
    if isinstance(value, list | tuple | set | frozenset | np.ndarray):
        return LIST_MARK + "".join(_text(item) + LIST_MARK for item in value)
    if isinstance(value, float):
        return fields.spelled(value)
    return unicodedata.normalize("NFC", str(value)).strip()
