"""A pandas DataFrame. Its index is not read."""

from typing import Any

from mljax.data.errors import DataError, shown
from mljax.data.options import Options
from mljax.data.readers import cells
from mljax.data.table import LARGEST_EXACT, Table


def read(frame: Any, options: Options) -> Table:
    names = [cells.text(".".join(map(str, n)) if isinstance(n, tuple) else n) for n in frame]
    return cells.to_table(names, lambda j: _cells(names[j], frame.iloc[:, j]), len(frame), options)


def _cells(name: str, column: Any) -> cells.Cells:
    import pandas as pd

    kind = column.dtype.kind
    if kind == "c":
        raise DataError(f"The column {shown(name)} holds complex numbers.")
    if column.dtype in ("bool", "float32"):  # so that they are copied as they print
        return column.to_numpy()
    if kind in "biuf":
        numbers = column.astype("float64").to_numpy()
        if kind == "f" or not (abs(numbers) >= LARGEST_EXACT).any():
            return numbers
    values = [None if absent else v for v, absent in zip(column, column.isna(), strict=True)]
    if isinstance(column.dtype, pd.CategoricalDtype):
        return cells.Categorical(values, column.cat.categories)
    return values
