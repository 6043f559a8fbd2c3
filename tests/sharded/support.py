import math
import re

import jax
import numpy as np
from jax import NamedSharding, P

from tests.samples import noisy

# No other size is a multiple of 53, so an array that has all the rows shows in its shape.
ROWS, FEATURES, LABELS = 4 * 53, 24, 5
X, Y = noisy(ROWS, FEATURES, LABELS)
WHERE = np.random.default_rng(1).random(ROWS) < 0.8
WEIGHT = np.random.default_rng(2).uniform(0, 2, ROWS)
KNOWN = np.random.default_rng(3).random(Y.shape) < 0.9


def by_rows(mesh, *arrays):
    # JAX remembers the type that it gave an array. If x64 was switched since, it then crashes.
    found = jax.device_put(jax.tree.map(np.copy, arrays), NamedSharding(mesh, P("rows")))
    return found if len(arrays) > 1 else found[0]


def is_by_rows(array):
    return {len(shard.data) for shard in array.addressable_shards} == {len(array) // 4}


def is_everywhere(array):
    return array.is_fully_replicated and len(array.devices()) == 4


def gathered(compiled, columns, rows=ROWS):
    """The shapes in one device's code that have a float for each row and each of the `columns`."""
    found = re.findall(r"\bf\d\d\[([\d,]+)\]", compiled.as_text())
    sizes = {shape: math.prod(map(int, shape.split(","))) for shape in found}
    return {
        shape for shape, size in sizes.items() if size in (rows * columns, rows * (columns + 1))
    }
