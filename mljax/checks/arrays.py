"""Checks of features, labels and row masks."""

import math
from operator import attrgetter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mljax.checks import float32
from mljax.ops import sparse
from mljax.runtime import budget, buffers, device, placement
from mljax.runtime.cache import jit
from mljax.runtime.sparsity import FULL_DENSITY

_BUDGET_PER_DENSE_ENTRY = 64  # In bytes: a fit holds several copies of its features.
# On a CPU, a large dense matrix this empty is several times quicker when sparse.
_EMPTY_DENSITY = 0.02
_LARGE_COLUMN = 4  # Its values are mostly this many times those of the sparse columns.


def is_concrete(*values: Any) -> bool:
    """Whether none of `values` is being traced by `jit`, `vmap` or `grad`, or must stay sharded."""
    return not any(map(placement.stays, jax.tree.leaves(values)))


def numeric(value: Any, name: str) -> Any:
    """`value` as a real NumPy array, or as it is if it is not concrete."""
    if placement.stays(value):
        return value
    if hasattr(value, "toarray"):
        size = value.dtype.itemsize * math.prod(value.shape)
        shape = " × ".join(f"{length:,}" for length in value.shape)
        budget.require(budget.baseline(size), f"Making the sparse {name} ({shape}) dense")
        value = value.toarray()
    try:
        array = np.asarray(placement.on_host(value))
        if array.dtype == object:
            is_pandas = hasattr(value, "isna")  # Whose NA is no float.
            array = value.to_numpy(float, na_value=np.nan) if is_pandas else array.astype(float)
    except jax.errors.TracerArrayConversionError:
        return jnp.asarray(value)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    if array.dtype.kind in "USMmc":
        raise ValueError(f"{name} must hold real numbers, but has dtype {array.dtype}.")
    return buffers.copied(array) if buffers.is_traced() else array


def matrix(x: Any, *, name: str = "x", for_any_device: bool = False) -> Any:
    """`x` as `numeric` gives it, except that a large sparse matrix stays sparse, as CSR."""
    if isinstance(x, sparse.Rows):
        return x
    if hasattr(x, "tocsr") and x.ndim == 2 and _is_better_sparse(x, for_any_device):
        x = x.tocsr()
        numeric(x.data, name)
        if not x.has_canonical_format:
            x = x.copy()
            x.sum_duplicates()
        return _with_full_columns(x)
    return numeric(x, name)


def _with_full_columns(x: Any) -> Any:
    """`x`, with the zeros stored in any large and nearly full column, so that it can be centred."""
    counts = np.bincount(x.indices, minlength=x.shape[1])
    is_nearly_full = 2 * counts > x.shape[0]
    if not (is_nearly_full & (counts < x.shape[0])).any():
        return x
    # A gap counts as 0, so that the entries keep their places if it is set to 0 for a check.
    sizes, is_other = np.abs(np.nan_to_num(x.data)), ~is_nearly_full[x.indices]
    usual = np.median(sizes[is_other]) if is_other.any() else 0
    large = np.bincount(x.indices[sizes > _LARGE_COLUMN * usual], minlength=x.shape[1])
    if not len(columns := np.flatnonzero((2 * large > x.shape[0]) & (counts < x.shape[0]))):
        return x
    entries, rows = x.tocoo(), np.arange(x.shape[0])
    places = (
        np.r_[entries.row, rows.repeat(len(columns))],
        np.r_[entries.col, np.tile(columns, len(rows))],
    )
    return type(x)((np.pad(entries.data, (0, len(rows) * len(columns))), places), x.shape)


def _is_better_sparse(x: Any, for_any_device: bool) -> bool:
    entries = x.shape[0] * x.shape[1]
    small = device.CPU.dense_entries if for_any_device else _dense_entries()
    return entries > small and x.nnz < FULL_DENSITY * entries


def _dense_entries() -> int:
    """The size up to which a matrix is best dense, however empty it is."""
    affordable = max(budget.total() // _BUDGET_PER_DENSE_ENTRY, device.CPU.dense_entries)
    return min(device.strategy().dense_entries, affordable)


def sparse_if_nearly_empty(x: Any) -> Any:
    """`x` as `matrix` gives it, except that a large and nearly empty array becomes CSR."""
    x = matrix(x)
    large = isinstance(x, np.ndarray) and x.ndim == 2 and x.size > _dense_entries()
    if not large or not device.strategy().fast_sparse_product or x.dtype == np.float16:
        return x
    filled = x != 0
    if np.count_nonzero(filled) >= _EMPTY_DENSITY * x.size:
        return x
    from scipy.sparse import csr_array

    places = np.flatnonzero(filled)  # Several times quicker than SciPy's own conversion.
    starts = np.searchsorted(places, x.shape[1] * np.arange(len(x) + 1))
    rows, columns = np.divmod(places, x.shape[1])
    return _with_full_columns(csr_array((x[rows, columns], columns, starts), x.shape))


def _feature_matrix(x: Any, name: str = "x") -> Any:
    x = matrix(x, name=name)
    if x.ndim != 2 or x.shape[1] == 0:
        raise ValueError(f"{name} must be a matrix of rows × features, but has shape {x.shape}.")
    return x


def features(x: Any, *, width: int | None = None, where: Any = None, name: str = "x") -> Any:
    """`x` as a finite float matrix: float32, unless x64 is on and `x` is not float32 already.

    `width` is the number of columns that a model expects. Rows outside `where` may hold anything.
    """
    x = _feature_matrix(x, name)
    if width is not None and x.shape[1] != width:
        other = "the model was fitted on" if name == "x" else "the rows to search have"
        raise ValueError(f"{name} has {x.shape[1]} features, but {other} {width}.")
    if isinstance(x, sparse.Rows):  # The pipeline has checked these.
        return x
    is_sparse = hasattr(x, "indptr")
    values = x.data if is_sparse else x
    dtype = np.float32 if x.dtype == np.float32 else jax.dtypes.canonicalize_dtype(float)
    with np.errstate(over="ignore"):
        cast = values if x.dtype == dtype else values.astype(dtype)
    # Sums of squares over rows and features must not overflow.
    limit = np.finfo(dtype).max ** 0.4
    if placement.stays(x) and not buffers.is_traced() and not _is_within(cast, limit, where):
        x = values = placement.on_host(x)  # To name the cause.
        cast = placement.on_host(cast)
    if is_concrete(x, where) and cast.size and not -limit <= cast.min() <= cast.max() <= limit:
        for bad, fault, cure in (
            (~np.isfinite(values), "NaN or infinite values", "Impute or drop them"),
            (np.abs(cast) > limit, f"values too large for {cast.dtype}", "Rescale the features"),
        ):
            found = np.column_stack(x.tocoo().coords)[bad] if is_sparse else np.argwhere(bad)
            if len(found := found if where is None else found[where[found[:, 0]]]):
                row, column = found[0]
                raise ValueError(
                    f"{name} has {fault} ({len(found)} in all): {name}[{row}, {column}] is "
                    f"{x[row, column]}. {cure}."
                )
    return sparse.from_scipy(type(x)((cast, x.indices, x.indptr), x.shape)) if is_sparse else cast


@jit
def _is_within(x: Any, limit: float, where: Any) -> Any:
    return (jnp.abs(x) <= limit).all(1).all(where=where)


def numeric_labels(y: Any, name: str = "y") -> Any:
    """`y` as `numeric` gives it, except that a sparse 0/1 matrix takes only a byte a cell.

    Sparse rows have been checked, and stay as they are here and in the checks that follow.
    """
    if isinstance(y, sparse.Rows):
        return y
    if hasattr(y, "tocsr") and y.dtype != bool:
        y = y.tocsr(copy=True)
        y.sum_duplicates()
        y = y.astype(bool) if np.isin(y.data, (0, 1)).all() else y
    return numeric(y, name)


def labels(y: Any, name: str = "y") -> Any:
    """`y`, given as 0/1, ±1 or booleans, as booleans."""
    y = numeric_labels(y, name)
    if y.dtype == bool:
        return y
    if is_concrete(y):
        rest = y[y != 1]
        if not ((rest == 0).all() or (rest == -1).all()):
            found = ", ".join(f"{value:g}" for value in np.unique(y)[:6])
            gaps = name == "y" and np.isnan(rest).any()
            raise ValueError(
                f"{name} must hold 0/1, ±1 or booleans, but has the values {found}."
                + (" If NaN is an unknown label, pass known=~np.isnan(y)." if gaps else "")
            )
    return y > 0


def counted_only(values: Any, where: Any, fill: int) -> Any:
    """Concrete `values` with `fill` in the rows that no mask counts, which may hold anything."""
    if not is_concrete(values, where) or where.all():
        return values
    used = where.reshape(-1, where.shape[-1]).any(axis=0)
    return np.where(used[:, None], values, fill)


def counted_labels(y: Any, where: Any, name: str = "y") -> Any:
    """As `labels`, but the rows that no mask counts may hold anything."""
    return y if _are_checked(y) else labels(counted_only(y, where, 1), name)


def _are_checked(y: Any) -> bool:
    return isinstance(y, sparse.Rows) or y.dtype == bool


def soft_labels(y: Any, where: Any) -> Any:
    """`y` as booleans, or as floats that are in [0, 1] once −1 is read as 0."""
    if y.dtype.kind in "biu":
        return counted_labels(y, where)
    if is_concrete(y):
        seen = counted_only(y, where, 1)
        if not (((seen >= 0) & (seen <= 1)).all() or (np.abs(seen) == 1).all()):
            raise ValueError(
                "y must hold 0/1, ±1, booleans or soft labels in [0, 1], "
                f"but ranges from {seen.min():g} to {seen.max():g}."
            )
    return y


def mask(where: Any, name: str = "where") -> Any:
    """A row mask, given as booleans or 0/1, as booleans."""
    where = numeric(where, name)
    if where.dtype == bool:
        return where
    rule = f"{name} must be a boolean mask over the rows, not indices or weights."
    if not is_concrete(where):
        if not jnp.issubdtype(where.dtype, jnp.integer):
            raise ValueError(f"{rule} It has dtype {where.dtype}: for 0/1, pass {name} > 0.")
    elif not np.isin(where, (0, 1)).all():
        raise ValueError(rule)
    return where != 0


def validity(y: Any, where: Any, *, soft: bool = False) -> Any:
    """Whether a traced `y` and `where` would pass the checks that concrete ones get.

    They cannot raise an error, so the caller turns its result NaN. There is one flag for each
    (rows, labels) matrix, or None if nothing is in doubt. `soft` allows labels between 0 and 1.
    """
    valid = None
    if not is_concrete(y) and not _are_checked(y):
        settled = (y == 1) | (where == 0)[..., None]
        usual = (y >= 0) & (y <= 1) if soft else y == 0
        valid = (settled | usual).all((-2, -1)) | (settled | (y < 0) & (y == -1)).all((-2, -1))
    if not is_concrete(where) and where.dtype != bool:
        is_mask = ((where == 0) | (where == 1)).all(-1)
        valid = is_mask if valid is None else valid & is_mask
    return valid


def row_mask(where: Any, rows: int) -> tuple[Any, Any]:
    """The mask of the training rows, which by default is all of them, and its `validity`."""
    given = np.ones(rows, bool) if where is None else numeric(where, "where")
    where = mask(given)
    if where.shape != (rows,):
        raise ValueError(f"where must have shape ({rows},), one per row, but has {where.shape}.")
    if is_concrete(where) and not where.any():
        raise ValueError(
            "There are no training rows: the data is empty, or the mask `where` is all False."
        )
    return where, validity(None, given)


def require_unseen_test_rows(x: Any, where: Any) -> None:
    """Refuse loaded features that rows outside `where` have shaped, as by their words."""
    if hasattr(x, "require_shaped_by"):
        x.require_shaped_by(row_mask(where, x.shape[0])[0] if is_concrete(where) else None)


def row_count(where: Any) -> int:
    """The number of rows in the mask, or if it is traced, the most that there can be."""
    return int(where.sum()) if is_concrete(where) else len(where)


def training_rows(x: Any, where: Any, *, distances: bool = False) -> tuple[Any, Any]:
    """Features and their mask, as float (n, d) and boolean (n,) arrays.

    `distances` says that Euclidean distances will be taken between the rows.
    """
    x = _feature_matrix(x)
    where, valid = row_mask(where, x.shape[0])
    cast = features(x, where=where)
    if not isinstance(x, sparse.Rows) and (seen := _float32_rows(x, cast.dtype, where)):
        float32.warn_of_rounding(*seen, distances=distances)
    return cast if valid is None else void_unless(valid, cast), where


def _float32_rows(x: Any, dtype: Any, where: Any) -> tuple[Any, np.ndarray] | None:
    """The rows from which to judge the harm that float32 does, with their mask, if any can be."""
    is_traced = not is_concrete(where) or (buffers.is_traced() and not is_concrete(x))
    if dtype != np.float32 or is_traced:
        return None
    x, where = placement.own_rows(sparse.to_scipy(x) if isinstance(x, sparse.Rows) else x, where)
    return (x, where) if where.any() else None


def label_matrix(y: Any) -> Any:
    """`y` as `numeric_labels` gives it, if it is rows × labels."""
    y = numeric_labels(y)
    if y.ndim != 2 or y.shape[1] == 0:
        raise ValueError(
            f"y must be a matrix of rows × labels, but has shape {y.shape}. "
            "For one label, pass y[:, None]."
        )
    return y


def training_set(x: Any, y: Any, where: Any, *, distances: bool = False) -> tuple[Any, Any, Any]:
    """The arguments of `fit`: as `training_rows` gives them, with boolean (n, L) labels between."""
    x, y = matrix(x), label_matrix(y)
    if x.ndim == 2 and x.shape[0] != len(y):
        raise ValueError(f"x and y must have the same rows, but have shapes {x.shape}, {y.shape}.")
    x, where = training_rows(x, where, distances=distances)
    if (valid := validity(y, where)) is not None:
        x = void_unless(valid, x)
    return x, counted_labels(y, where), where


def void_unless(valid: Any, x: Any) -> Any:
    """The features, or NaN in their place, which a fit passes on to its scores."""
    if isinstance(x, sparse.Rows):
        return x.with_values(jnp.where(valid, x.values, jnp.nan))
    return jnp.where(valid, x, jnp.nan)


def explain(converged: Any, x: Any, where: Any, title: str) -> None:
    """If a fit on the checked `x` has not converged, warn of a column that may be to blame."""
    has_failed = is_concrete(converged) and not np.all(jax.device_get(converged))
    if has_failed and (seen := _float32_rows(x, x.dtype, where)):
        float32.warn_of_dwarfing_column(*seen, title)


def params_of(params: Any, kind: Any) -> Any:
    """`params`, if they are of the type `kind`."""
    if not isinstance(params, kind):
        raise ValueError(
            f"params must come from this learner's fit, but is a {type(params).__module__}."
            f"{type(params).__name__}."
        )
    return params


def model_width(params: Any, kind: Any, field: str, ndim: int = 1, axis: int = 0) -> int:
    """The number of features of one model: the length of an `axis` of its array `field`."""
    shape = attrgetter(field)(params_of(params, kind)).shape
    if len(shape) != ndim:
        raise ValueError(f"params is a batch of models, {shape[:-ndim]}. Use jax.vmap over it.")
    return shape[axis]


def queries(x: Any, params: Any, kind: Any, field: str) -> Any:
    """`x` for one model, whose vector `field` has an entry for each feature."""
    return features(x, width=model_width(params, kind, field))
