"""The learners against the figures in their papers, which stand in brackets.

    python experiments/published.py

A figure that is out of its bounds is bold. The exit status is 1 unless it is a known miss.
"""

import sys
from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from common import show

import mljax
from mljax import metrics

KEY = jax.random.key(0)

# On yeast's own files: each learner's setting, its bound and its figures. The first two are from
# Cheng et al. 2019, and the last from Elisseeff and Weston 2001.
RANKING = ("hamming_loss", "one_error", "coverage", "ranking_loss", "average_precision")
YEAST = {
    "mlknn": ({"k": 10}, 0.00005, (0.1980, 0.2345, 6.4144, 0.1715, 0.7585)),
    "lift": ({"probability": True}, 0.01, (None, None, None, 0.170, 0.759)),
    "rank_svm": ({"kernel": "poly", "degree": 8}, 0.01, (0.196, 0.217, None, 0.163, 0.773)),
}
# Tsoumakas, Katakis and Vlahavas 2011: label sets in the training files, and micro F1.
LABEL_SETS = {"yeast": (1500, 164), "scene": (1211, 14)}
MICRO_F1 = {
    "bpmll": {"yeast": 0.631, "scene": 0.482, "medical": 0.604, "enron": 0.560},
    "mlknn": {"yeast": 0.639, "scene": 0.723, "medical": 0.662, "enron": 0.444},
}
# Read, Pfahringer, Holmes and Frank 2009: example accuracy of BR, CC and ECC.
ACCURACY = {
    "scene": (0.591, 0.673, 0.708),
    "yeast": (0.496, 0.515, 0.533),
    "medical": (0.730, 0.751, 0.776),
    "enron": (0.386, 0.395, 0.446),
    "slashdot": (0.434, 0.467, 0.510),
}
# Feng, An and He 2019: CAMEL's micro F1 and average precision, and the grid that they search.
CAMEL = {"yeast": (0.655, 0.775), "scene": (0.780, 0.897), "image": (0.659, 0.843)}
CAMEL_GRID = {"alpha": np.arange(11) / 10, "ridge": [0.001, 0.002, 0.01, 0.02, 0.1, 0.2, 1]}
# Ten votes allow only coarse cuts, and scikit-learn's chains miss this one by as much.
KNOWN_MISSES = {("ecc", "scene")}


class Figure(NamedTuple):
    row: str
    column: str
    found: float
    published: float
    below: float
    above: float

    def holds(self) -> bool:
        return -self.below <= self.found - self.published <= self.above


def on_yeast() -> Iterator[Figure]:
    data = mljax.data.load("yeast")
    for learner, (setting, bound, figures) in YEAST.items():
        result = mljax.sweep(learner, data.x, data.y, data.train, key=KEY, grid=[setting])
        for name, wanted in zip(RANKING, figures, strict=True):
            if wanted is not None:
                yield Figure(learner, name, result.metrics[name].item(), wanted, bound, bound)


def tsoumakas() -> Iterator[Figure]:
    for learner, figures in MICRO_F1.items():
        for name, wanted in figures.items():
            data = mljax.data.load(name)
            splits = mljax.splits.holdout(KEY, len(data.x), repeats=10, test_fraction=0.34)
            scale, above = ("minmax", 0.02) if learner == "mlknn" else (None, np.inf)
            result = mljax.sweep(learner, data.x, data.y, splits, key=KEY, scale=scale)
            yield Figure(learner, name, result.metrics["micro_f1"].mean(), wanted, 0.02, above)
    for name, (rows, wanted) in LABEL_SETS.items():
        data = mljax.data.load(name)
        found = int(mljax.lp.fit(data.x[:rows], data.y[:rows]).seen.sum())
        yield Figure("lp's label sets", name, found, wanted, 0, 0)


def read() -> Iterator[Figure]:
    for name, figures in ACCURACY.items():
        for learner, wanted in zip(("br", "cc", "ecc"), figures, strict=True):
            yield Figure(learner, name, reads_accuracy(learner, name), wanted, 0.025, 0.025)


def reads_accuracy(learner: str, name: str) -> float:
    """Over 5 × 2 folds. ECC predicts as many labels for a test row as a training row has."""
    data = mljax.data.load(name)
    splits = mljax.splits.kfold(KEY, len(data.x), folds=2, repeats=5)
    grid = {"order": ["random"]} if learner == "cc" else None
    options = {"key": KEY, "scale": "minmax", "grid": grid, "keep_scores": True}
    result = mljax.sweep(learner, data.x, data.y, splits, metrics="example_accuracy", **options)
    if learner != "ecc":
        return result.metrics["example_accuracy"].mean()
    values = []
    for train, scores in zip(np.asarray(splits), result.scores[:, 0], strict=True):
        cuts = np.unique(scores[~train])
        excess = [(scores[~train] >= cut).mean() - data.y[train].mean() for cut in cuts]
        predicted = scores >= cuts[np.abs(excess).argmin()]
        values.append(metrics.example_accuracy(data.y, predicted, where=~train))
    return np.mean(values)


def feng() -> Iterator[Figure]:
    """Over ten folds, each of which chooses by micro F1 on five inner splits."""
    names = ["micro_f1", "average_precision"]
    for name, figures in CAMEL.items():
        data = mljax.data.load(name)
        splits, options = mljax.splits.kfold(KEY, len(data.x)), {"key": KEY, "metrics": names}
        result = mljax.select(
            "camel", data.x, data.y, splits, grid=CAMEL_GRID, inner_splits=5, **options
        )
        for metric, wanted in zip(names, figures, strict=True):
            yield Figure(metric, name, result.metrics[metric].mean(), wanted, 0.02, np.inf)


def main() -> None:
    failed = []
    for title, figures, digits in (
        ("On yeast's own files:", on_yeast, 4),
        ("Tsoumakas et al. 2011, micro F1:", tsoumakas, 3),
        ("Read et al. 2009, example accuracy:", read, 3),
        ("Feng et al. 2019, CAMEL:", feng, 3),
    ):
        rows: dict[str, dict[str, str]] = {}
        for figure in figures():
            text = f"{round(float(figure.found), digits):g} ({figure.published})"
            if not figure.holds():
                text = f"**{text}**"
                failed += [] if figure[:2] in KNOWN_MISSES else [figure]
            rows.setdefault(figure.row, {})[figure.column] = text
        show(title, pd.DataFrame.from_dict(rows, orient="index"))
    if failed:
        sys.exit("\n".join(f"FAILED: {figure}" for figure in failed))


if __name__ == "__main__":
    main()
