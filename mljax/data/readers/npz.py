"""NumPy's npz archives. Nothing in them is ever unpickled."""

import math
import zipfile
from io import BytesIO
from typing import Any

import numpy as np
from scipy import sparse

from mljax.data import limits
from mljax.data.errors import DataError, when_damaged
from mljax.data.options import Options
from mljax.data.readers.matrices import Variables, to_table
from mljax.data.table import Table

_SPARSE_PARTS = ("data", "indices", "indptr", "shape")


def read(raw: bytes, options: Options) -> Table:
    with when_damaged("It is not a whole npz file"):
        variables = _variables(raw)
    return to_table(variables, options, rows_first=True)


def _variables(raw: bytes) -> Variables:
    variables, arrays = Variables(), {}
    with zipfile.ZipFile(BytesIO(raw)) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        if not members:
            raise DataError("It is a zip archive, and neither npz nor xlsx. Unpack it.")
        limits.check_unpacked(sum(m.file_size for m in members), len(raw), limits.ARRAY_RATIO)
        for member in members:
            name = member.filename.removesuffix(".npy")
            with archive.open(member) as file:
                if (array := _array(file, member.file_size)) is None:
                    variables.unusable[name] = "pickled objects, which are never read"
                else:
                    arrays[name] = array
    for name in [name for name in arrays if name.endswith("indptr")]:
        prefix = name.removesuffix("indptr")
        if all(prefix + part in arrays for part in _SPARSE_PARTS):
            variables.add(prefix.rstrip("_./") or "X", _sparse(arrays, prefix))
    for name, array in arrays.items():
        variables.add(name, array)
    return variables


def _array(file: Any, size: int) -> np.ndarray | None:
    """Reads the header first, since NumPy would allocate whatever shape it claims."""
    npy = np.lib.format
    first_version = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0)(
        file
    )
    if dtype.hasobject:
        return None
    if math.prod(shape) * max(dtype.itemsize, 1) > size:
        raise ValueError(f"an array claims the shape {shape}, but has {size:,} bytes")
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def _sparse(arrays: dict[str, np.ndarray], prefix: str) -> Any:
    """Takes the parts of a CSR or CSC matrix, as `scipy.sparse.save_npz` names them."""
    data, indices, indptr, shape = (arrays.pop(prefix + part) for part in _SPARSE_PARTS)
    arrays.pop(prefix + "_is_array", None)
    layout = arrays.pop(prefix + "format", np.array("csr")).astype(str).item()
    if layout not in ("csr", "csc"):
        raise DataError(f"Its sparse matrix has the format {layout!r}. Save it as CSR.")
    limits.check_shape(*shape.tolist())
    kind = sparse.csr_array if layout == "csr" else sparse.csc_array
    return kind((data, indices, indptr), tuple(shape.tolist()))
