"""Padding a plan's rows, so that data sets of nearly the same size share compiled code.

The training, test and total rows all follow from one rounded size. Rounded apart, each would
cross its own boundaries, and cost its own compilation.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from mljax.evaluation.engine.plan import Plan
from mljax.metrics import threshold_names
from mljax.ops import sparse
from mljax.runtime import padding

# Padding copies dense features. With more entries than this, that costs more than compiling does.
_MOST_ENTRIES = 2**25


def padded(plan: Plan) -> Plan:
    """The same trials, with rows added that are neither trained nor tested on."""
    train, test = (int(masks.sum(1).max()) for masks in (plan.train, plan.test))
    train_rows = padding.shared_rows(train)
    is_sparse = isinstance(plan.x, sparse.Rows)
    if (not is_sparse and plan.x.size > _MOST_ENTRIES) or _could_tell(
        plan, range(train, train_rows)
    ):
        return plan
    has_own_metric = not all(metric.is_built_in for metric in plan.recipe.metrics)
    test_rows = math.ceil(train_rows * _rounded_ratio(test / train))
    rows = train_rows + test_rows
    rows = rows if rows >= len(plan.y) else padding.shared_rows(len(plan.y))

    def pad(array: Any) -> Any:
        if isinstance(array, sparse.Rows):
            return replace(array, starts=np.pad(array.starts, (0, rows - len(array)), "edge"))
        return None if array is None else padding.pad_rows(array, rows)

    return replace(
        plan,
        x=pad(plan.x) if is_sparse else _filled(plan.x, rows, filler=plan.train[0].argmax()),
        y=pad(plan.y),
        train=pad(plan.train.T).T,
        test=pad(plan.test.T).T,
        groups=pad(plan.groups),
        weighting={name: pad(values) for name, values in plan.weighting.items()},
        split_rows=(train_rows, None if has_own_metric else test_rows),
    )


def _could_tell(plan: Plan, added: range) -> bool:
    """Whether a user's function might overlook the mask, or `landmarks` cease to cover the rows."""
    if not all(map(threshold_names.is_built_in, filter(None, plan.recipe.pipeline.rules))):
        return True
    has_function = any(callable(value) for setting in plan.settings for value in setting.values())
    landmarks = (setting.get("landmarks") for setting in plan.settings)
    return has_function or any(isinstance(count, int) and count in added for count in landmarks)


def _filled(x: Any, rows: int, filler: Any) -> Any:
    # Zeros would be NaN to a learner that scales rows, or takes logarithms, before it masks them.
    return np.vstack([x, np.broadcast_to(x[filler], (rows - len(x), x.shape[1]))])


def _rounded_ratio(ratio: float) -> float:
    """Up, to one of two values per doubling, which lie clear of usual ratios such as 1:4."""
    return 2 ** ((math.ceil(2 * math.log2(ratio) - 0.25) + 0.25) / 2)
