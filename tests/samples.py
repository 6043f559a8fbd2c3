"""Small seeded data sets."""

import numpy as np


def blobs(n=72, d=4, labels=3, seed=0):
    """Tight, distant blobs, each with its own label set: rounding flips no k-means assignment."""
    rng = np.random.default_rng(seed)
    blob = np.arange(n) % 8
    x = 4 * rng.normal(size=(8, d))[blob] + 0.2 * rng.normal(size=(n, d))
    return x, (blob[:, None] >> (np.arange(labels) % 3)) & 1


def noisy(n=120, d=6, labels=4, seed=0):
    """Overlapping classes."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, d))
    return x, (x @ rng.normal(size=(d, labels)) + rng.normal(size=(n, labels)) > 0.5).astype(int)


def masks(n, count=2, seed=1):
    """Training masks of unequal sizes."""
    return np.random.default_rng(seed).random((count, n)) < 0.8
