"""The metrics' definitions, as slow loops over rows and labels."""

import numpy as np

SET = [
    "example_accuracy",
    "example_f1",
    "label_accuracy",
    "label_f1",
    "subset_accuracy",
    "micro_f1",
    "hamming_loss",
]
RANKING = ["one_error", "coverage", "ranking_loss", "average_precision"]


def of_row(name, y, scores, k=None):
    true, false = scores[y], scores[~y]
    if not len(true) or not len(false):
        return np.nan
    if name == "one_error":
        return float(false.max() >= true.max())
    if name == "coverage":
        return max((scores >= s).sum() for s in true) - 1
    if name == "ranking_loss":
        return np.mean(true[:, None] <= false)
    if name == "average_precision":
        return np.mean([(true >= s).sum() / (scores >= s).sum() for s in true])
    hits = np.array([label for _, label in sorted(zip(-scores, y, strict=True))][:k])
    if name == "precision_at_k":
        return hits.mean()
    gain = 1 / np.log2(np.arange(k) + 2)
    return gain[hits].sum() / gain[: len(true)].sum()


def per_row(name, y, scores, **options):
    return np.array([of_row(name, *row, **options) for row in zip(y, scores, strict=True)])


def case(seed, rows=12, labels=5):
    """Labels with an empty row, a full row and a rare label; untied scores; and a mask."""
    rng = np.random.default_rng(seed)
    y = rng.random((rows, labels)) < np.linspace(0.6, 0.1, labels)
    y[0], y[1], y[2] = False, True, np.arange(labels) == 0
    scores = (rng.permutation(y.size).reshape(y.shape) - y.size / 2 + 0.5) * 4 / y.size
    where = (rng.random(rows) < 0.7) | (np.arange(rows) < 3)
    where[-1] = False
    return y, scores.astype(np.float32), where
