"""Small seeded data sets."""

import numpy as np
import pandas as pd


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
