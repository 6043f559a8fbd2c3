"""Sharing rows among the parts of a split so that each group of rows stays whole."""

import numpy as np
from scipy.sparse import csr_array

_ATTEMPTS, _BALANCED_ATTEMPTS = 40, 8
_PASSES = 3
_MOST_VISITS = 2000  # Of groups, in each pass. Among more, chance balances the common labels.
_PARTNERS = 64  # The groups with which a swap is considered.
_MOST_COUNTS = 2**24  # Groups × labels. Beyond it, only the commonest labels are balanced.


def straddling(groups: np.ndarray, train: np.ndarray, test: np.ndarray) -> int:
    """The most groups that have rows on both sides of one split."""
    return max(len(np.intersect1d(groups[a], groups[b])) for a, b in zip(train, test, strict=True))


def repeated(
    generators: list[np.random.Generator],
    sizes: np.ndarray,
    y: csr_array | None,
    groups: np.ndarray,
) -> list[np.ndarray]:
    """Each row's part in each repeat. Balancing leads a few groups to the same parts again and
    again, so it is given up where it finds no new ones."""
    repeats = []
    seen: set[bytes] = set()
    for rng in generators:
        attempts = []
        for attempt in range(_ATTEMPTS):
            part = _assign(rng, sizes, y, groups, balance=attempt < _BALANCED_ATTEMPTS)
            sides = {np.packbits(part == number).tobytes() for number in range(1, len(sizes))}
            if len(sizes) > 2 or abs(sizes[0] - sizes[1]) < 2:  # Folds, each of which is tested.
                sides.add(np.packbits(part == 0).tobytes())
            attempts.append((part, sides))
            if not sides & seen:
                break
        part, sides = min(attempts, key=lambda attempt: len(attempt[1] & seen))
        repeats.append(part)
        seen |= sides
    return repeats


def _assign(
    rng: np.random.Generator,
    sizes: np.ndarray,
    y: csr_array | None,
    groups: np.ndarray,
    *,
    balance: bool,
) -> np.ndarray:
    """Each row's part, with about `sizes[part]` rows in each, and no part empty.

    The groups are shuffled and cut into runs. With `balance`, they are then moved and swapped to
    bring the parts' sizes, and their shares of each label of `y`, nearer to the aim.
    """
    rows = np.bincount(groups)
    if len(rows) < len(sizes):
        raise ValueError(
            f"{len(sizes)} parts need as many groups, but the rows are in only {len(rows)}."
        )
    order = rng.permutation(len(rows))
    cuts = np.searchsorted(rows[order].cumsum() - rows[order] / 2, sizes.cumsum()[:-1])
    earlier = np.arange(len(cuts))
    cuts = np.maximum.accumulate(cuts - earlier).clip(1, len(rows) - len(cuts)) + earlier
    part = np.empty(len(rows), int)
    part[order] = np.searchsorted(cuts, np.arange(len(rows)), side="right")
    if balance:
        _balance(rng, part, _contents(rows, y, groups), sizes / sizes.sum())
    return part[groups]


def _contents(rows: np.ndarray, y: csr_array | None, groups: np.ndarray) -> np.ndarray:
    """Each group's rows and positives, scaled so that squared errors add up to a χ² statistic."""
    counts = rows[:, None].astype(float)
    if y is not None:
        positives = y.sum(0)
        commonest = np.argsort(-positives, kind="stable")[: _MOST_COUNTS // len(rows)]
        members = csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))))
        labels = np.sort(commonest[positives[commonest] > 0])
        counts = np.hstack([counts, (members @ y[:, labels]).toarray()])
    weights = np.ones(counts.shape[1])
    weights[0] = len(weights)  # The size counts as much as all the labels together.
    return counts * np.sqrt(weights / counts.sum(0))


def _balance(
    rng: np.random.Generator, part: np.ndarray, contents: np.ndarray, shares: np.ndarray
) -> None:
    """Improve `part` in place: each group in turn makes its best move or swap, if any helps."""
    parts, members = np.arange(len(shares)), np.bincount(part)
    excess = np.stack([contents[part == p].sum(0) for p in parts])
    excess -= shares[:, None] * contents.sum(0)
    heaviest = np.argsort(-np.square(contents).sum(1), kind="stable")[:_MOST_VISITS]
    for group in np.concatenate([rng.permutation(heaviest) for _ in range(_PASSES)]):
        here, partners = part[group], rng.integers(len(part), size=_PARTNERS)
        there = np.concatenate([part[partners], parts])  # Swaps, and then plain moves.
        moved = np.tile(contents[group], (len(there), 1))
        moved[:_PARTNERS] -= contents[partners]
        change = (moved * (moved - 2 * excess[here])).sum(1) / shares[here]
        change += (moved * (moved + 2 * excess[there])).sum(1) / shares[there]
        change[there == here] = 0
        if members[here] == 1:
            change[_PARTNERS:] = 0
        best = change.argmin()
        if change[best] < -1e-9:
            excess[here] -= moved[best]
            excess[there[best]] += moved[best]
            part[group] = there[best]
            if best < _PARTNERS:
                part[partners[best]] = here
            else:
                members[[here, there[best]]] += -1, 1
