"""Which rows a split must keep together, and a warning for those that perhaps it should."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from mljax import checks
from mljax.checks import equal_rows, group_numbers
from mljax.data import CATALOG, Dataset, shaped
from mljax.messages import warning
from mljax.ops import copies, sparse
from mljax.runtime.sparsity import FULL_DENSITY

_PROBES, _NEIGHBOURS = 128, 64
_LARGEST_GROUP = 32
_LEAST_RATIO = 2  # Of the distance to the nearest row that is no near copy, against one that is.
_SURPRISE = 8  # The jump is one that rows at random would make with a chance of e⁻⁸.
_NOTABLE_SHARE = 0.1
_MOST_CODES = 10  # In a column of categories or ratings.
_MOSTLY = 0.4  # Of the rows: too many to share all their codes or measurements by chance.


def numbered(x: Any, y: Any) -> np.ndarray | None:
    """A number for each row, which its copies share, or None if there are no copies.

    `x` is an array or a CSR matrix, and may have gaps. A benchmark, known by its `y`, has none.
    """
    if not equal_rows.suspected(x, y):
        return None
    with np.errstate(over="ignore"):
        x = checks.matrix(x.astype(np.float32))
    return among(sparse.from_scipy(x) if issparse(x) else x, np.ones(x.shape[0], bool))


def among(x: sparse.Features, where: np.ndarray) -> np.ndarray | None:
    """As `numbered`, for checked features. Rows outside `where` play no part."""
    originals = np.asarray(copies.originals(x, where))
    distinct, numbers = np.unique(originals, return_inverse=True)
    return numbers if len(distinct) < len(numbers) else None


def joined(groups: np.ndarray | None, same: np.ndarray | None) -> np.ndarray | None:
    """The numbered `groups`, with any that hold copies of one row made one.

    They stay apart if that would leave most rows in one group, and so nothing to split.
    """
    if groups is None or same is None:
        return same if groups is None else groups
    from scipy.sparse.csgraph import connected_components

    n = len(groups)
    links = csr_array((np.ones(n), (groups, n + same)), (2 * n, 2 * n))
    merged = np.unique(connected_components(links, directed=False)[1][groups], return_inverse=True)
    return merged[1] if 2 * np.bincount(merged[1]).max() <= n else groups


def units(data: Dataset) -> np.ndarray | None:
    """What every split of `data` keeps whole: its groups, and the copies of each row."""
    return joined(group_numbers.numbered(data.groups, data.y.shape[0]), numbered(data.x, data.y))


def warn_of_near_copies(data: Dataset) -> None:
    """If many rows have a few others that are far nearer than the rest, and no groups are given."""
    if data.groups is not None or data.name in CATALOG or equal_rows.is_benchmark(data.y):
        return
    same, rows = numbered(data.x, data.y), np.arange(data.y.shape[0])
    rows = rows if same is None else np.unique(same, return_index=True)[1]
    x = data.x if len(rows) == data.y.shape[0] else data.x[rows]
    if (share := _share_with_near_copies(x, is_text=shaped.has_text(x))) >= _NOTABLE_SHARE:
        warning.warn(
            f"In {data.name}, about {share:.0%} of the rows are nearly copies of others. A split "
            "that parts them flatters every learner. If they come from one source, such as a "
            "patient or an original, name its column with --groups (groups=)."
        )


def _share_with_near_copies(x: Any, *, is_text: bool) -> float:
    """Among rows at random in D dimensions, k·log(d_{k+1} / d_k) is exponential with mean 1 / D."""
    largest = min(_LARGEST_GROUP, x.shape[0] // 10)
    if largest < 2:
        return 0
    x = x if is_text else checks.matrix(x, for_any_device=True)
    if not issparse(x):
        # The rows of one category are near each other too, so codes and measurements go apart.
        is_code = np.array([len(np.unique(column)) <= _MOST_CODES for column in x[:1000].T])
        parts = [x[:, columns] for columns in (~is_code, is_code) if columns.any()]
        if (share := max(map(_share_with_copies, parts))) >= _MOSTLY:
            return share
        x = _standardised(parts[0])
    squares = _nearest_squares(x)
    with np.errstate(all="ignore"):
        logs = np.nan_to_num(np.diff(np.log(squares)) / 2, posinf=0)
    jumps = logs * np.arange(1, logs.shape[1] + 1)
    if not (jumps > 1e-6).any():
        return 0
    usual = np.median(jumps[jumps > 1e-6]) / np.log(2)
    is_gap = (jumps > _SURPRISE * usual) & (logs > np.log(_LEAST_RATIO))
    return float(is_gap[:, :largest].any(1).mean())


def _share_with_copies(x: np.ndarray) -> float:
    same = numbered(x, None)
    return 0 if same is None else float((np.bincount(same)[same] > 1).mean())


def _standardised(x: Any) -> np.ndarray:
    """Nearly empty columns keep their sizes, since a rare value would otherwise dwarf the rest."""
    x = np.ma.masked_invalid(x)
    is_full = (x != 0).mean(0).filled(0) > FULL_DENSITY
    spread = np.where(is_full, x.std(0).filled(0), np.abs(x).max(0).filled(0))
    return (x - x.mean(0)).filled(0) / np.where(spread > 0, spread, 1)


def _nearest_squares(x: Any) -> np.ndarray:
    """For some rows, the squared distances to the nearest others that do not equal them."""
    if issparse(x):
        x = csr_array((np.nan_to_num(x.data), x.indices, x.indptr), x.shape, float)
    lengths = (x * x).sum(1)
    probes, nearest = np.random.default_rng(0).permutation(len(lengths))[:_PROBES], []
    for some in np.array_split(probes, 8):
        products = x @ x[some].T
        both = lengths[:, None] + lengths[some]
        squares = both - 2 * (products.toarray() if issparse(products) else products)
        squares[squares <= 1e-14 * both] = np.inf
        nearest.append(np.sort(squares, 0)[:_NEIGHBOURS].T)
    return np.vstack(nearest)
