"""The data sets and splits that the experiments share."""

import numpy as np

SIX = ("yeast", "scene", "image", "enron", "slashdot", "langlog")


def reference_splits(rows: int) -> np.ndarray:
    """Five 80/20 splits that plain NumPy can repeat: the first 80% of a seeded permutation."""
    places = [np.random.default_rng(seed).permutation(rows).argsort() for seed in range(5)]
    return np.array(places) < round(0.8 * rows)
