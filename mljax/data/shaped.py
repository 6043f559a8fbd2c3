"""Features that some rows have shaped, by their terms, their ranges or the means that fill gaps.

Such a matrix remembers what it was made from, so that each split can make its own from its training
rows, and a fit can refuse one that test rows have shaped. Choosing rows keeps that memory. Any
other operation gives a matrix without it.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array, hstack, issparse, vstack

from mljax.data import missing, tfidf

Ranges = dict[str, list[float]]
"""The `shift` and `spread` of each column that stands beside text."""


@dataclass(frozen=True)
class Origin:
    used: np.ndarray  # A mask of the rows that shaped the features.
    gaps: Any = None  # A sparse mask of the cells that were filled...
    means: Any = None  # ...and what each column's were filled with.
    corpus: tfidf.Corpus | None = None
    columns: Any = None  # Those beside the text, unscaled, with NaN in any gaps.
    used_others: bool = False  # Whether rows that are no longer there shaped them too.

    def of_rows(self, index: Any) -> "Origin":
        rows = np.arange(len(self.used))[list(index) if isinstance(index, tuple) else index]
        gaps, columns = (None if part is None else part[rows] for part in (self.gaps, self.columns))
        corpus = self.corpus and tfidf.Corpus(self.corpus.documents[rows].tolist())
        used_others = self.used_others or bool(np.delete(self.used, rows).any())
        return Origin(self.used[rows], gaps, self.means, corpus, columns, used_others)


class _Shaped:
    origin: Origin | None = None

    def __getitem__(self, index: Any) -> Any:
        part = super().__getitem__(index)  # type: ignore[misc]
        rows, *columns = index if isinstance(index, tuple) and index else (index,)
        is_rows = all(c is ... or (isinstance(c, slice) and c == slice(None)) for c in columns)
        is_rows &= isinstance(rows, slice) or np.ndim(rows) == 1
        return made_from(self.origin.of_rows(rows), part) if self.origin and is_rows else part

    def for_split(self, train: Any) -> tuple[Any, Any]:
        """What the rows in the mask `train` give, and all rows' features as shaped by those alone.

        The first is the vocabulary, or without text each column's mean.
        """
        origin, train = self.origin, np.asarray(train)
        if origin is None:
            raise ValueError(
                "This is a copy, or has been changed. Call for_split on data.x itself."
            )
        if train.shape != origin.used.shape or not np.isin(train, (0, 1)).all() or not train.any():
            raise ValueError(
                f"train must be a boolean mask over the {len(origin.used)} rows, with some True."
            )
        train = train > 0
        x = columns(self)
        means = missing.training_means(x, train)
        x = x if origin.gaps is None else missing.filled(x, means)
        if origin.corpus is None:
            return means, x
        vocabulary, terms = origin.corpus.fit(train)
        return vocabulary, beside(x, ranges(x, train), terms)

    def require_shaped_by(self, where: Any) -> None:
        """For a fit on the rows in the mask `where`, which is None if it is traced."""
        if (origin := self.origin) is None or not (has_text(self) or was_filled(self)):
            return
        outside = origin.used.all() if where is None else (origin.used & ~where).any()
        if outside or origin.used_others:
            what = "vocabulary and IDF come" if origin.corpus else "gaps were filled"
            raise ValueError(
                f"x's {what} from rows outside the training rows too, so those would reach the "
                "fit. Take the split's own features first, by x = data.x.for_split(train)[1], "
                "and fit and predict on that. mljax.sweep and mljax.select do this themselves."
            )


class _Sparse(_Shaped, csr_array):
    pass


class _Dense(_Shaped, np.ndarray):  # type: ignore[misc]
    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array

    def __reduce_ex__(self, protocol: Any) -> Any:
        return made_from, (self.origin, np.asarray(self))


def made_from(origin: Origin | None, x: Any) -> Any:
    x = _Sparse(x) if issparse(x) else x.view(_Dense)
    x.origin = origin
    return x


def origin_of(x: Any) -> Origin | None:
    return x.origin if isinstance(x, _Shaped) else None


def has_text(x: Any) -> bool:
    return (origin := origin_of(x)) is not None and origin.corpus is not None


def was_filled(x: Any) -> bool:
    return (origin := origin_of(x)) is not None and origin.gaps is not None


def columns(x: Any) -> Any:
    """The features other than terms, as they were read: unscaled, and with NaN in any gaps."""
    if (origin := origin_of(x)) is None:
        return x
    if origin.corpus is not None:
        return origin.columns
    x = csr_array(x) if issparse(x) else np.asarray(x)
    if origin.gaps is None or not origin.gaps.nnz:
        return x
    rows, places = origin.gaps.nonzero()
    is_kept = x[rows, places] == origin.means[places]  # Or the caller has since set the cell.
    gaps = csr_array((np.full(is_kept.sum(), np.nan), (rows[is_kept], places[is_kept])), x.shape)
    return x + gaps


def stacked(first: Any, second: Any) -> Any:
    """The rows of both, which were read with one encoding."""
    x = vstack([first, second], format="csr") if issparse(first) else np.vstack([first, second])
    if not (origin := origin_of(first) or origin_of(second)):
        return x
    # With no gaps of its own, the first has no record of the means that it gave to the second.
    used = np.arange(x.shape[0]) < first.shape[0]
    read = vstack([csr_array(columns(part)) for part in (first, second)], format="csr")
    gaps = missing.gaps(read) if was_filled(first) or was_filled(second) else None
    means = next((part.origin.means for part in (first, second) if was_filled(part)), None)
    origin = replace(origin, used=used, gaps=gaps, means=means)
    if origin.corpus is not None:
        documents = [*first.origin.corpus.documents, *second.origin.corpus.documents]
        origin = replace(origin, corpus=tfidf.Corpus(documents), columns=read)
    return made_from(origin, x)


def ranges(x: Any, train: np.ndarray | None) -> Ranges:
    """What brings the sparse columns `x` to the size of terms, which they would otherwise drown.

    Each gets a range of 1 that includes 0, so one-hot columns stay as they are. All then shrink
    together if their variances add up to more than 1, which is that of a row's words.
    """
    x = x if train is None else x[np.flatnonzero(train)]
    if not x.shape[1]:
        return {"shift": [], "spread": []}
    x = missing.filled(x, missing.training_means(x))
    low, high = (end(axis=0).toarray().ravel() for end in (x.min, x.max))
    shift, spread = np.clip(0, low, high), np.where(high > low, high - low, np.fmax(abs(high), 1))
    scaled = _scaled(x, shift, spread)
    variance = (scaled.power(2).mean(0) - scaled.mean(0) ** 2).sum()
    return {"shift": shift.tolist(), "spread": (spread * np.sqrt(max(variance, 1))).tolist()}


def beside(x: Any, ranges: Ranges | None, terms: Any) -> Any:
    """The columns `x`, scaled, and then the `terms`. Some saved models have no `ranges`."""
    x = x if ranges is None else _scaled(x, np.array(ranges["shift"]), np.array(ranges["spread"]))
    return hstack([csr_array(x), terms], format="csr")


def _scaled(x: Any, shift: np.ndarray, spread: np.ndarray) -> Any:
    x = csr_array(x - csr_array(np.ones((x.shape[0], 1))) @ csr_array(shift[None]))
    x.data /= spread[x.indices]
    return x
