"""The learners with their defaults, as means over six data sets and the reference splits.

python experiments/choosing.py [LEARNER ...]
"""

import sys

import jax
import numpy as np
import pandas as pd
from common import REFERENCE, SIX, reference_splits, show

import mljax

LEARNERS = [
    *("auto", "kernel_ridge", "forest", "learned_mlknn", "mlp", "cml", "cc", "camel", "iblr"),
    *("lazy_ridge", "liftace", "lift", "br", "llsf", "mlknn", "prior"),
]
METRICS = ["micro_f1", "label_f1", "subset_accuracy", "hamming_loss", "average_precision"]
BINS = 15


def calibration_error(y: np.ndarray, probabilities: np.ndarray, least: float) -> float:
    """The gap between probability and frequency, averaged over equal bins by their cells."""
    counted = probabilities >= least
    bins = np.minimum(BINS * probabilities[counted], BINS - 1).astype(int)
    return np.abs(np.bincount(bins, (probabilities - y)[counted])).sum() / counted.sum()


def main() -> None:
    records, errors = [], []
    for name in SIX:
        data = mljax.data.load(name)
        splits, key = reference_splits(len(data.y)), jax.random.key(0)
        for learner in sys.argv[1:] or LEARNERS:
            is_auto = learner == "auto"
            result = mljax.sweep(learner, data.x, data.y, splits, key=key, keep_scores=is_auto)
            records.append({"learner": learner} | {m: result.metrics[m].mean() for m in METRICS})
            if not result.converged.all():
                print(f"{learner} did not converge on {name}.")
            if is_auto:
                split, row = np.nonzero(~splits)
                tested = data.y[row], result.scores[split, 0, row]
                errors.append([calibration_error(*tested, least) for least in (0, 0.1)])
    means = pd.DataFrame(records).groupby("learner").mean()
    peer = pd.read_csv(REFERENCE, sep="\t").query("learner == 'extra_trees' and dataset in @SIX")
    means.loc["extra trees, from reference.tsv"] = peer.groupby("metric")["mean"].mean()
    show("Means:", means.sort_values("micro_f1", ascending=False).map("{:.3f}".format))
    if errors:
        print("auto's calibration error: {:.3f}, and {:.3f} above 0.1".format(*np.mean(errors, 0)))


if __name__ == "__main__":
    main()
