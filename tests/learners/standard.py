"""The one data set on which every learner is tested, and each learner's one fit to it.

Compiling takes most of a test's time, and a new shape or precision compiles a learner again.
"""

from functools import cache

import jax
import numpy as np

from mljax import learners
from tests.samples import blobs, masks

# An estimator pads its rows to a multiple of 64, so it shares this shape too.
ROWS, FEATURES, LABELS = 64, 8, 4
X, Y = blobs(ROWS, FEATURES)
X = np.where(np.abs(X) > 1, X, 0)  # As sparse rows, they are of unequal length.
Y = np.c_[Y, np.arange(ROWS) % 8 % 3 == 0]
QUERIES = X + 0.1
MASKS = masks(ROWS)
WHERE = MASKS[0]
KEY = jax.random.key(0)

# Two values of a traced hyperparameter, and the static sizes that hold both.
SETTINGS = {
    "mlknn": ("k", (3, 7), {"max_k": 10}),
    "br": ("c", (0.1, 2.0), {}),
    "llsf": ("alpha", (0.01, 0.2), {}),
    "lift": ("ratio", (0.05, 0.1), {"max_clusters": 4}),
    "liftace": ("ratio", (0.05, 0.1), {"max_clusters": 4}),
    "liftpnl": ("k", (3, 11), {"max_clusters": 4, "max_k": 11}),
    "kernel_ridge": ("ridge", (0.1, 1.0), {}),
    "mlp": ("learning_rate", (0.003, 0.01), {}),
    "cc": ("c", (0.1, 2.0), {}),
    "ecc": ("fraction", (0.3, 0.9), {}),
    "lp": ("c", (0.1, 2.0), {"max_sets": 8}),
    "rakel": ("c", (1e-4, 2.0), {"size": 2}),
    "clr": ("c", (0.1, 2.0), {}),
    "cml": ("variance", (0.1, 2.0), {}),
    "mlls": ("alpha", (1e-3, 0.1), {}),
    "rank_svm": ("c", (0.1, 2.0), {}),
    "bpmll": ("decay", (0.1, 2.0), {}),
    "mldt": ("min_leaf", (2, 20), {}),
    "camel": ("ridge", (0.1, 1.0), {}),
    "iblr": ("k", (3, 7), {"max_k": 10}),
    "lazy_ridge": ("k", (3, 7), {"max_k": 64}),
    "learned_mlknn": ("k", (3, 7), {"max_k": 10, "steps": 10, "batch_size": 32}),
    "forest": ("min_leaf", (1, 20), {}),
    "auto": ("penalty", (0.1, 10.0), {"trees": 10}),
}
# The baseline has no hyperparameter and one score for all rows, so test_prior.py stands in.
METHODS = [name for name in learners.NAMES if name != learners.BASELINE]


@cache
def fitted(name, *, x64=False):
    """The learner's params at its defaults, on the rows in `WHERE`."""
    with jax.enable_x64(x64):
        return learners.get(name).fit(X, Y, where=WHERE, key=KEY)
