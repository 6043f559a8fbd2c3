"""Small seeded data sets."""

import numpy as np
import pandas as pd
from scipy import sparse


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


def articles(n=60, seed=0):
    """Tagged texts, whose words give their tags away."""
    rng = np.random.default_rng(seed)
    topics = {
        "sport": ["goal", "match", "team", "league"],
        "money": ["bank", "price", "market", "shares"],
        "food": ["bread", "oven", "sauce", "pepper"],
    }
    filler = ["the", "of", "today", "new", "about", "very", "some", "after"]
    rows = []
    for number in range(n):
        tags = rng.choice(list(topics), rng.integers(1, 3), replace=False).tolist()
        words = [*(w for tag in tags for w in rng.choice(topics[tag], 4)), *rng.choice(filler, 6)]
        words = rng.permutation(words)
        rows.append((f"{number:03}", " ".join(words[:3]), " ".join(words[3:]), ";".join(tags)))
    return pd.DataFrame(rows, columns=["id", "title", "body", "tags"])


def many_labels(n=320, d=150, labels=8200, seed=0):
    """Sparse counts, and sparse labels of which a few are common. Some rows lack one or both."""
    rng = np.random.default_rng(seed)
    topic = rng.integers(12, size=n)
    x = rng.poisson(0.03 + 1.5 * (rng.random((12, d)) < 0.05)[topic]).astype(float)
    own = rng.integers(labels, size=(12, 4))
    y = (
        rng.random((n, labels))
        < rng.choice([0, 1, 2, 40], (n, 1), p=[0.3, 0.4, 0.28, 0.02]) / labels
    )
    y[np.arange(n)[:, None], own[topic]] |= rng.random((n, 4)) < 0.7
    x[[3, 9]], y[[4, 9, -1]] = 0, False
    return sparse.csr_array(x), sparse.csr_array(y.astype(np.int32))
