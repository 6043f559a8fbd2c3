"""Train/test splits as boolean masks of shape (splits, rows), in which True means train.

Masks give every split one shape, and so one compilation. They are made once, on the host, from a
NumPy generator seeded by the key: that compiles nothing, and gives the same rows on every device.
"""

from fractions import Fraction
from typing import Any

import jax
import numpy as np
from scipy.sparse import csr_array

from mljax import checks
from mljax.checks import group_numbers, sparse_labels
from mljax.evaluation import grouping
from mljax.evaluation.copies import numbered

THRESHOLD_FRACTION = 0.2


def holdout(
    key: jax.Array,
    n: int,
    test_fraction: float = 0.2,
    repeats: int = 5,
    *,
    stratify: Any = None,
    groups: Any = None,
) -> np.ndarray:
    """Independent random splits, each with round((1 − test_fraction) · n) training rows.

    With `stratify=y`, each label's positives are shared between the two sides in proportion, by
    iterative stratification. The sizes stay the same. With `groups`, one name or number for each
    row, a group's rows stay on one side, and the sizes are only near those.

    >>> holdout(jax.random.key(0), 8, test_fraction=0.25, repeats=3).sum(axis=1)
    array([6, 6, 6])
    """
    n, repeats = checks.size(n, "n"), checks.size(repeats, "repeats")
    test_fraction = checks.number(test_fraction, "test_fraction", above=0, at_most=1)
    # In decimal, as typed: binary rounding must not decide which way a half goes.
    train = round((1 - Fraction(str(test_fraction))) * n)
    if not 0 < train < n:
        raise ValueError(
            f"test_fraction={test_fraction:g} of {n} rows leaves {train} to train on and "
            f"{n - train} to test on. Each side needs at least one row."
        )
    sizes, y = np.array([train, n - train]), _labels(stratify, n)
    return np.stack(_parts(_generators(key, repeats, "holdout"), sizes, y, groups)) == 0


def kfold(
    key: jax.Array,
    n: int,
    folds: int = 10,
    repeats: int = 1,
    *,
    stratify: Any = None,
    groups: Any = None,
) -> np.ndarray:
    """Shuffled cross-validation: `repeats · folds` splits, with one repeat's folds adjacent.

    In each repeat every row is tested once, and fold sizes differ by at most one. With
    `stratify=y`, each label's positives are spread evenly over the folds. With `groups`, one name
    or number for each row, a group's rows share a fold, and the folds are only near one size.

    >>> (~kfold(jax.random.key(0), 10, folds=3)).sum(axis=1)
    array([4, 3, 3])
    """
    n, repeats = checks.size(n, "n"), checks.size(repeats, "repeats")
    folds = checks.size(folds, "folds", at_least=2)
    if folds > n:
        raise ValueError(f"folds={folds} is more than the {n} rows. Ask for fewer folds.")
    fold = np.arange(folds)
    sizes, y = n // folds + (fold < n % folds), _labels(stratify, n)
    parts = _parts(_generators(key, repeats, "kfold"), sizes, y, groups)
    return np.concatenate([part != fold[:, None] for part in parts])


def predefined(data: Any) -> np.ndarray:
    """The one train/test cut that a data set was published with, as a (1, n) mask."""
    if data.train is None:
        raise ValueError(
            f"The data set {data.name!r} has no train/test cut of its own. "
            "Use holdout or kfold splits."
        )
    return np.array(data.train, bool)[None]


def copies(x: Any) -> np.ndarray:
    """A number for each row, which its copies share. Pass it as `groups` to keep them together.

    Rows that are equal by chance, as in a table of a few categories, are no copies.

    >>> x = np.random.default_rng(0).random((10, 3))
    >>> copies(x[[*range(10), 2, 2]])
    array([0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 2, 2])
    """
    x = checks.matrix(x)
    if x.ndim != 2:
        raise ValueError(f"x must be a matrix of rows × features, but has shape {x.shape}.")
    numbers = numbered(x, None)
    return np.arange(x.shape[0]) if numbers is None else numbers


def to_cv(splits: Any) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each mask as its training and test row numbers, which scikit-learn takes as `cv=`.

    >>> to_cv([[True, False, True]])
    [(array([0, 2]), array([1]))]
    """
    masks = np.atleast_2d(checks.mask(splits, "splits"))
    if masks.ndim != 2:
        raise ValueError(f"splits must have shape (splits, rows), but has {masks.shape}.")
    return [(np.flatnonzero(train), np.flatnonzero(~train)) for train in masks]


def validation_holdouts(
    key: jax.Array, train: np.ndarray, fraction: float, repeats: int, groups: Any = None
) -> np.ndarray:
    """(repeats, n) masks: the parts of a split's training rows on which settings are fitted."""
    return _within(jax.random.fold_in(key, 0), train, fraction, repeats, groups)


def threshold_holdout(key: jax.Array, train: np.ndarray, groups: Any = None) -> np.ndarray:
    """The part of the training rows for the extra fit that a threshold rule needs."""
    return _within(jax.random.fold_in(key, 1), train, THRESHOLD_FRACTION, 1, groups)[0]


def _within(
    key: jax.Array, train: np.ndarray, fraction: float, repeats: int, groups: Any
) -> np.ndarray:
    masks = np.zeros((repeats, len(train)), bool)
    groups = None if groups is None else groups[train]
    try:
        masks[:, train] = holdout(key, train.sum(), fraction, repeats, groups=groups)
    except ValueError as error:
        raise ValueError(f"Cannot hold out a part of a split's training rows: {error}") from None
    return masks


def _generators(key: jax.Array, repeats: int, who: str) -> list[np.random.Generator]:
    """One generator per repeat, so that asking for more repeats keeps the earlier ones."""
    key = checks.random_key(key, who)
    if not checks.is_concrete(key):
        raise ValueError(f"{who} cannot be traced. Make the splits outside jit and pass them in.")
    words = np.asarray(jax.random.key_data(key)).tolist()
    return [np.random.default_rng([*words, repeat]) for repeat in range(repeats)]


def _labels(stratify: Any, n: int) -> csr_array | None:
    if stratify is None:
        return None
    y = (sparse_labels.ones if sparse_labels.stay_sparse(stratify) else checks.labels)(
        stratify, "stratify"
    )
    if y.ndim != 2 or y.shape[0] != n:
        raise ValueError(f"stratify must be the {n} × labels matrix y, but has shape {y.shape}.")
    return csr_array(y)


def _parts(
    generators: list[np.random.Generator], sizes: np.ndarray, y: csr_array | None, groups: Any
) -> list[np.ndarray]:
    if (numbers := group_numbers.numbered(groups, int(sizes.sum()))) is not None:
        return grouping.repeated(generators, sizes, y, numbers)
    return [_assign(rng, sizes, y) for rng in generators]


def _assign(rng: np.random.Generator, sizes: np.ndarray, y: csr_array | None) -> np.ndarray:
    """Each row's part, with exactly `sizes[part]` rows in each."""
    order = np.argsort(rng.random(sizes.sum()), kind="stable")
    part = np.empty(len(order), int)
    part[order] = (
        np.repeat(np.arange(len(sizes)), sizes) if y is None else _stratify(rng, sizes, y[order])
    )
    return part


def _stratify(rng: np.random.Generator, sizes: np.ndarray, y: csr_array) -> np.ndarray:
    """Iterative stratification (Sechidis, Tsoumakas and Vlahavas, ECML PKDD 2011).

    Take the label with the fewest rows left, and give each of them to the part that most lacks
    that label; on a tie, to the one that most lacks rows; then at random. Unlike in the paper, a
    full part takes no more, which keeps the sizes.
    """
    n, by_label = y.shape[0], y.tocsc()
    vacancies, left = sizes.copy(), y.sum(axis=0)
    wanted = np.outer(left, sizes)  # Labels × parts, times n so that ties are exact.
    part = np.full(n, -1)
    while left.any():
        label = np.where(left > 0, left, n + 1).argmin()
        rows = by_label.indices[by_label.indptr[label] : by_label.indptr[label + 1]]
        for row in rows[part[rows] < 0]:
            chosen = np.lexsort((rng.random(len(sizes)), vacancies, wanted[label], vacancies > 0))[
                -1
            ]
            part[row] = chosen
            vacancies[chosen] -= 1
            own = y.indices[y.indptr[row] : y.indptr[row + 1]]
            wanted[own, chosen] -= n
            left[own] -= 1
    part[part < 0] = np.repeat(np.arange(len(sizes)), vacancies)  # The rows without a label.
    return part
