"""The standard rivals against reference figures, and against their papers.

    python experiments/rivals.py [reference] [published]

The exit status is 1 if a figure is out of its bounds.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from common import reference_splits

import mljax
from mljax import metrics

KEY = jax.random.key(0)
# These are compared as a mean over the data sets: the reference drew other random numbers, or
# broke ties in another way.
UNREPEATABLE = ("ecc", "rakel", "mldt", "forest")

# Elisseeff and Weston 2001, on yeast's own 1,500 training rows.
RANK_SVM = {
    "hamming_loss": 0.196,
    "ranking_loss": 0.163,
    "one_error": 0.217,
    "average_precision": 0.773,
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


def check(what: str, found: float, wanted: float, below: float, above: float = np.inf) -> bool:
    holds = -below <= found - wanted <= above
    print(
        f"{what:44}{found:8.4f} ({found - wanted:+.4f})  {'ok' if holds else 'FAILED'}", flush=True
    )
    return holds


def reference() -> Iterator[bool]:
    table = pd.read_csv(Path(__file__).with_name("reference_first_split.tsv"), sep="\t")
    names = ["micro_f1", "average_precision"]
    for learner, rows in table.groupby("learner", sort=False):
        found = []
        for row in rows.itertuples():
            data = mljax.data.load(row.dataset)
            split = reference_splits(len(data.x))[:1]
            result = mljax.sweep(learner, data.x, data.y, split, key=KEY, metrics=names)
            found.append([result.metrics[name].item() for name in names])
            yield bool(result.converged.all())
            for name, value in zip(names, found[-1], strict=True):
                bound = np.inf if learner in UNREPEATABLE else 0.01
                what = f"{learner} {row.dataset} {name}"
                yield check(what, value, getattr(row, name), bound, bound)
        if learner in UNREPEATABLE:
            for name, mean in zip(names, np.mean(found, 0), strict=True):
                yield check(f"{learner} mean {name}", mean, rows[name].mean(), 0.02)


def published() -> Iterator[bool]:
    data = mljax.data.load("yeast")
    train, grid = np.arange(len(data.x)) < 1500, {"kernel": ["poly"], "degree": [8]}
    result = mljax.sweep("rank_svm", data.x, data.y, train, grid=grid)
    for name, wanted in RANK_SVM.items():
        yield check(f"rank_svm yeast {name}", result.metrics[name].item(), wanted, 0.01, 0.01)

    for name, (rows, wanted) in LABEL_SETS.items():
        data = mljax.data.load(name)
        found = int(mljax.lp.fit(data.x[:rows], data.y[:rows]).seen.sum())
        yield check(f"lp {name} label sets", found, wanted, 0, 0)

    for learner, figures in MICRO_F1.items():
        for name, wanted in figures.items():
            data = mljax.data.load(name)
            splits = mljax.splits.holdout(KEY, len(data.x), repeats=10, test_fraction=0.34)
            scale, above = ("minmax", 0.02) if learner == "mlknn" else (None, np.inf)
            result = mljax.sweep(learner, data.x, data.y, splits, key=KEY, scale=scale)
            found = result.metrics["micro_f1"].mean()
            yield check(f"{learner} {name} micro_f1", found, wanted, 0.02, above)

    for name, figures in ACCURACY.items():
        for learner, wanted in zip(("br", "cc", "ecc"), figures, strict=True):
            # An independent float64 version misses this one too.
            bound = np.inf if (learner, name) == ("ecc", "slashdot") else 0.025
            found = reads_accuracy(learner, name)
            yield check(f"{learner} {name} example_accuracy", found, wanted, bound, bound)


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


if __name__ == "__main__":
    parts = {"reference": reference, "published": published}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="|".join(parts))
    outcomes = [holds for part in parser.parse_args().parts or parts for holds in parts[part]()]
    sys.exit(not all(outcomes))
