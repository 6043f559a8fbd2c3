"""MATLAB files: version 5 to 7 through SciPy, and version 7.3, which is HDF5, through h5py."""

import warnings
from io import BytesIO
from typing import Any

import numpy as np
from scipy import sparse

from mljax.data import limits
from mljax.data.errors import DataError, when_damaged
from mljax.data.options import Options
from mljax.data.readers import matlab_check
from mljax.data.readers.matrices import Variables, to_table
from mljax.data.table import Table

_HDF5 = b"\x89HDF"
# Deeper or longer containers hold something other than a data set, and HDF5's may be cyclic.
_MAX_DEPTH, _MAX_CELLS, _MAX_OBJECTS = 4, 16, 10_000


def read(raw: bytes, options: Options) -> Table:
    variables = Variables()
    with when_damaged("It is not a whole MATLAB file"):
        if _HDF5 in (raw[:4], raw[512:516]):
            _Hdf5(variables, len(raw)).read(raw)
        else:
            _read_v5(raw, variables)
    return to_table(variables, options, rows_first=False)


def _read_v5(raw: bytes, variables: Variables) -> None:
    from scipy.io import loadmat

    matlab_check.check(raw)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about variables that SciPy skips, and future defaults
        contents = loadmat(BytesIO(raw))
    for name, value in contents.items():
        if not name.startswith("__"):
            _add_v5(variables, name, value, 0)


def _add_v5(variables: Variables, name: str, value: Any, depth: int) -> None:
    if sparse.issparse(value):
        variables.add(name, sparse.csc_array(value))
    elif not isinstance(value, np.ndarray) or depth > _MAX_DEPTH:
        variables.unusable[name] = "not a matrix"
    elif value.dtype.names and value.size == 1:
        for field in value.dtype.names:
            _add_v5(variables, f"{name}.{field}", value[field].item(), depth + 1)
    elif value.dtype != object or not value.size:
        variables.add(name, value)
    elif all(isinstance(c, np.ndarray) and c.dtype.kind == "U" for c in value.flat):
        variables.add(name, np.array(["".join(cell.flat) for cell in value.flat]))
    elif value.size > _MAX_CELLS:
        variables.unusable[name] = f"{value.size:,} cells"
    else:
        for k, cell in enumerate(value.ravel("F"), 1):
            _add_v5(variables, f"{name}{{{k}}}", cell, depth + 1)


class _Hdf5:
    """Walks a version 7.3 file, keeping count of the bytes that it unpacks."""

    def __init__(self, variables: Variables, file_size: int) -> None:
        self.variables, self.file_size = variables, file_size
        self.unpacked = self.objects = 0

    def read(self, raw: bytes) -> None:
        import h5py

        with h5py.File(BytesIO(raw)) as self.file:
            for name, node in self._members(self.file).items():
                if not name.startswith("#"):
                    self._add(name, node, 0)

    def _members(self, group: Any) -> dict[str, Any]:
        import h5py

        # Other kinds of link could lead to other files.
        return {n: group[n] for n in group if isinstance(group.get(n, getlink=True), h5py.HardLink)}

    def _values(self, node: Any) -> np.ndarray:
        if node.external or node.is_virtual:
            raise DataError("It keeps a variable in another file, which is not read.")
        self.unpacked += node.size * node.dtype.itemsize
        limits.check_unpacked(self.unpacked, self.file_size, limits.ARRAY_RATIO)
        return np.asarray(node[()]).T  # MATLAB stores columns first

    def _text(self, node: Any) -> list[str]:
        if node.attrs.get("MATLAB_empty"):
            return [""]
        return [row.astype("<u2").tobytes().decode("utf-16-le") for row in self._values(node)]

    def _add(self, name: str, node: Any, depth: int) -> None:
        self.objects += 1
        if self.objects > _MAX_OBJECTS:
            raise DataError(f"It has more than the limit of {_MAX_OBJECTS:,} variables.")
        if depth > _MAX_DEPTH or node.attrs.get("MATLAB_empty"):
            self.variables.unusable[name] = "empty" if depth <= _MAX_DEPTH else "not a matrix"
        elif "MATLAB_sparse" in node.attrs:
            self.variables.add(name, self._sparse(node))
        elif hasattr(node, "keys"):
            for field, member in self._members(node).items():
                self._add(f"{name}.{field}", member, depth + 1)
        elif _class(node) == "char":
            self.variables.add(name, np.array(self._text(node)))
        elif _class(node) == "cell":
            self._add_cells(name, [self.file[ref] for ref in self._values(node).ravel("F")], depth)
        else:
            self.variables.add(name, self._values(node))

    def _add_cells(self, name: str, cells: list[Any], depth: int) -> None:
        if all(_class(cell) == "char" for cell in cells):
            self.variables.add(name, np.array(["".join(self._text(cell)) for cell in cells]))
        elif len(cells) > _MAX_CELLS:
            self.variables.unusable[name] = f"{len(cells):,} cells"
        else:
            for k, cell in enumerate(cells, 1):
                self._add(f"{name}{{{k}}}", cell, depth + 1)

    def _sparse(self, group: Any) -> Any:
        parts = {name: self._values(node).ravel() for name, node in self._members(group).items()}
        indptr = parts["jc"].astype(np.int64)
        # A matrix of zeros has no values and no row indices.
        data, rows = (parts.get(name, np.zeros(0))[: indptr[-1]] for name in ("data", "ir"))
        shape = int(group.attrs["MATLAB_sparse"]), len(indptr) - 1
        return sparse.csc_array((data, rows.astype(np.int64), indptr), shape)


def _class(node: Any) -> str:
    kind = node.attrs.get("MATLAB_class", "")
    return kind.decode() if isinstance(kind, bytes) else str(kind)
