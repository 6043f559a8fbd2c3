"""The embedded set: scikit-learn's digits, labelled with the segments of a display."""

import numpy as np

from mljax.data.table import Table

SEGMENTS = {
    "top": "02356789",
    "upper_right": "01234789",
    "lower_right": "013456789",
    "bottom": "0235689",
    "lower_left": "0268",
    "upper_left": "045689",
    "middle": "2345689",
}
"""The digits that light each segment, in the usual order a to g."""

_DARKEST = 16


def table() -> Table:
    from sklearn.datasets import load_digits

    digits = load_digits()
    lit = np.array([[digit in lit_by for lit_by in SEGMENTS.values()] for digit in "0123456789"])
    values = np.hstack([digits.data / _DARKEST, lit[digits.target]])
    labels = range(digits.data.shape[1], values.shape[1])
    return Table(
        [*digits.feature_names, *SEGMENTS], values, own_labels=lambda: labels, labels_fixed=True
    )
