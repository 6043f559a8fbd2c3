"""What a condition does to a split's training rows and their labels."""

from fractions import Fraction
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mljax import checks
from mljax.checks import row_weights
from mljax.checks.row_weights import Weighting
from mljax.evaluation import conditions
from mljax.runtime.padding import pad_rows

_FEWEST_ROWS = 2
# Each rate has its own random numbers. Those of splits start from 0.
_STREAMS = {name: 2**31 + number for number, name in enumerate(conditions.RATES)}


class Impossible(ValueError):
    """A condition leaves a split less than its learner, threshold rule or criterion needs."""


class Damaged(NamedTuple):
    """What to fit on: `fit(x, y, where=where, known=known)`. `y` is False where it is unknown."""

    y: np.ndarray
    where: np.ndarray
    known: np.ndarray | None


def damaged(
    key: jax.Array,
    y: Any,
    train: Any,
    *,
    known: Any = None,
    train_fraction: float = 1.0,
    hidden_labels: float = 0.0,
    dropped_labels: float = 0.0,
    flipped_labels: float = 0.0,
) -> Damaged:
    """One split under one condition, as `.y`, `.where` and `.known`, which may be None.

    Each share is of the rows in the mask `train`, or of their known cells, rounded to a whole
    number. Labels are dropped, then flipped, and then hidden. Other rows keep theirs. A sweep draws
    for split i with `fold_in(key, i)`, into which it folds any seed.

    >>> found = damaged(jax.random.key(0), np.ones((5, 2)), np.arange(5) < 4, dropped_labels=0.25)
    >>> int(found.y[:4].sum()), int(found.y[4].sum())
    (6, 2)
    """
    y = checks.numeric_labels(y)
    train, known = checks.mask(train, "train"), row_weights.known_cells(known, y.shape)
    y = checks.labels(row_weights.filled(y, known))
    if y.ndim != 2 or train.shape != y.shape[:1]:
        raise ValueError(
            f"y must be rows × labels and train one mask of the rows, but they are {y.shape} and "
            f"{train.shape}."
        )
    given = train_fraction, hidden_labels, dropped_labels, flipped_labels
    rates = {k: conditions.checked(k, v) for k, v in zip(conditions.RATES, given, strict=True)}
    words = np.asarray(jax.random.key_data(checks.random_key(key, "damaged"))).tolist()
    where, changed, hidden = draw(words, y, train, known, rates)
    if hidden.any():
        known = ~hidden if known is None else known & ~hidden
    return Damaged(y ^ changed if known is None else (y ^ changed) & known, where, known)


def draw(
    words: list[int], y: np.ndarray, train: np.ndarray, known: Any, condition: conditions.Condition
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From the words of a key: the rows to keep, the cells that change, and those to hide."""
    rates = conditions.in_force(condition)

    def some(name: str, among: np.ndarray) -> np.ndarray:
        """The first in a random order, so that a larger share includes a smaller one."""
        count = round(Fraction(str(rates.get(name, 0))) * int(among.sum()))
        chosen = np.zeros(among.shape, bool)
        if count:
            order = np.random.default_rng([*words, _STREAMS[name]]).random(among.sum())
            chosen.flat[np.flatnonzero(among)[np.argpartition(order, count - 1)[:count]]] = True
        return chosen

    cells = train[:, None] & (np.ones(y.shape, bool) if known is None else known)
    changed = some("dropped_labels", cells & y) ^ some("flipped_labels", cells)
    hidden = some("hidden_labels", cells)
    where = some("train_fraction", train) if "train_fraction" in rates else train
    if "train_fraction" in rates and where.sum() < _FEWEST_ROWS:
        raise Impossible(
            f"train_fraction={rates['train_fraction']:g} leaves {where.sum()} of a split's "
            f"{train.sum()} training rows, and it needs at least {_FEWEST_ROWS}. Raise it."
        )
    if rates and not (cells & ~hidden)[where].any():
        raise Impossible(f"The condition {rates} leaves a split no known label to train on.")
    return where, np.where(hidden, y, changed), hidden  # What is hidden becomes false.


class Damage(NamedTuple):
    """Masks of cells, (..., rows, labels), with eight labels in a byte."""

    changed: Any
    hidden: Any | None

    def of_splits(self, numbers: Any) -> "Damage | None":
        """With None for what those splits lack."""
        changed, hidden = jax.tree.map(lambda bits: bits[numbers], self)
        if hidden is not None and hidden.any():
            return Damage(changed, hidden)
        return Damage(changed, None) if changed.any() else None

    def of_rows(self, rows: np.ndarray) -> "Damage":
        """Each split's `rows`, which may include padding."""
        rows = np.minimum(rows, self.changed.shape[1] - 1)[..., None]
        return jax.tree.map(lambda bits: np.take_along_axis(bits, rows, 1), self)

    def applied(self, y: Any, weighting: Weighting) -> tuple[Any, Weighting]:
        """The labels and the weighting of one split."""

        def cells(bits: Any) -> Any:
            on_host = isinstance(bits, np.ndarray)
            unpacked = (np if on_host else jnp).unpackbits(bits, axis=1, count=y.shape[1]) > 0
            return pad_rows(unpacked, len(y)) if on_host else unpacked

        if self.hidden is not None:
            weighting = weighting | {"known": weighting.get("known", True) & ~cells(self.hidden)}
        return y ^ cells(self.changed), weighting
