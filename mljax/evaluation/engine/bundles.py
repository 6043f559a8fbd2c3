"""Which of a batch's settings go into one `vmap`.

A bundle's settings agree in the learner's `sequential` hyperparameters, and so can share what
follows from those, such as a kernel's factorisation. A CPU takes such bundles one by one, so that
none waits for a slower one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mljax.runtime import device

Values = dict[str, np.ndarray]

# A search sends lists of any length up to this. Their bundles have 1, 4 or 16 settings.
_LONGEST_LIST = 64
_SMALL, _LARGE = 4, 16


class Bundles(NamedTuple):
    numbers: np.ndarray  # (bundles, size): those of the settings, and −1 for padding.
    fixed: Values
    between: Values  # (bundles,)
    within: Values  # (bundles, size), and empty if the size is 1.
    run_apart: bool  # One by one, after the work that they share. Or else under a `vmap`.
    is_search: bool  # If so, nothing that is compiled may depend on how many there are.

    @property
    def size(self) -> int:
        return self.numbers.shape[1]

    def smaller(self) -> "Bundles":
        """The same settings in bundles that take less memory."""
        kept = self.numbers >= 0
        order, owners = np.argsort(self.numbers[kept]), np.nonzero(kept)[0]
        between = {name: values[owners][order] for name, values in self.between.items()}
        within = {name: values[kept][order] for name, values in self.within.items()}
        groups = [row[row >= 0] for row in self.numbers]
        size = -(-self.size // 4)
        return _of(groups, size, self.fixed, between, within, self.run_apart, self.is_search)


def bundled(traced: Values, count: int, sequential: Sequence[str], is_listed: bool) -> Bundles:
    """For `count` settings, whose values are stacked in `traced`."""
    is_search = is_listed and count <= _LONGEST_LIST and bool(traced)
    # In a search, values may agree by chance, and that must not cost a compilation.
    constant = [name for name, v in traced.items() if (v == v[0]).all() and not is_search]
    fixed = {name: np.asarray(traced[name][0]) for name in constant}
    between = {name: traced[name] for name in traced.keys() - fixed.keys() if name in sequential}
    within = {name: traced[name] for name in traced.keys() - fixed.keys() - between.keys()}

    members: dict[tuple[bytes, ...], list[int]] = {}
    for number in range(count):
        members.setdefault(tuple(v[number].tobytes() for v in between.values()), []).append(number)
    groups = [np.array(numbers) for numbers in members.values()]
    sizes = [len(group) for group in groups]
    if not within or not (between or is_search):
        size = 1
    elif not is_search:
        size = int(np.gcd.reduce(sizes))
    elif min(sizes) > 2 * _SMALL:
        size = _LARGE
    else:
        size = _SMALL if min(sizes) > 1 else 1
    # A `vmap` over bundles of several would be a third one, on which XLA's simplifier can abort.
    run_apart = is_search or size > 1 or (count > 1 and not between | within)
    run_apart |= bool(between) and device.strategy().prefers_loops
    return _of(groups, size, fixed, between, within, run_apart, is_search)


def _of(
    groups: list[np.ndarray],
    size: int,
    fixed: Values,
    between: Values,
    within: Values,
    run_apart: bool,
    is_search: bool,
) -> Bundles:
    padded = [np.pad(group, (0, -len(group) % size), constant_values=-1) for group in groups]
    numbers = np.concatenate(padded).reshape(-1, size)
    if size == 1:
        between, within = between | within, {}
    filled = np.where(numbers < 0, numbers[:, :1], numbers)
    between = {name: values[numbers[:, 0]] for name, values in between.items()}
    within = {name: values[filled] for name, values in within.items()}
    return Bundles(numbers, fixed, between, within, run_apart, is_search)
