"""The learners against an independent version's figures on the same splits.

    python experiments/reference.py [TABLE] [DATA ...]

The table, by default experiments/reference.tsv, has the columns dataset, learner, metric and mean.
The exit status is 1 if mean micro F1 or Hamming loss is further from it than the learner's
tolerance, or a fit has not converged. Hamming loss is skipped where the table lacks it. With no
arguments, the standard rivals follow, against experiments/reference_first_split.tsv.
"""

import argparse
import sys

import jax
import numpy as np
import pandas as pd
from common import REFERENCE, SIX, reference_and_data, reference_splits, show

import mljax

# The LIFT family is randomised, and the reference has other random numbers.
TOLERANCES = {
    "mlknn": 0.005,
    "br": 0.005,
    "llsf": 0.005,
    "lift": 0.02,
    "liftace": 0.02,
    "liftpnl": 0.02,
}
# These are compared as a mean over the data sets: the reference drew other random numbers, or
# broke ties in another way.
UNREPEATABLE = ("ecc", "rakel", "mldt", "forest")
KEY = jax.random.key(0)


def core(table: pd.DataFrame, names: list[str]) -> list[str]:
    """Print the table, and give the cases that fail."""
    reference = table.set_index(["dataset", "learner", "metric"])["mean"].to_dict()
    entries, failed = {name: {} for name in names}, []
    for name in names:
        data = mljax.data.load(name)
        splits = reference_splits(len(data.x))
        for learner, tolerance in TOLERANCES.items():
            metrics = ["micro_f1"]
            if (name, learner, "hamming_loss") in reference:
                metrics.append("hamming_loss")
            result = mljax.sweep(learner, data.x, data.y, splits, key=KEY)
            means = {metric: result.metrics[metric].mean() for metric in metrics}
            gaps = {metric: means[metric] - reference[name, learner, metric] for metric in metrics}
            entries[name][learner] = f"{means['micro_f1']:.3f} ({gaps['micro_f1']:+.3f})"
            if not (result.converged.all() and all(abs(gap) <= tolerance for gap in gaps.values())):
                failed.append(f"{learner} on {name}: {gaps}")
    show("Micro F1, and its difference from the reference:", pd.DataFrame(entries).T)
    return failed


def rivals() -> list[str]:
    table = pd.read_csv(REFERENCE.with_name("reference_first_split.tsv"), sep="\t")
    names, entries, failed = ["micro_f1", "average_precision"], {}, []
    for learner, rows in table.groupby("learner", sort=False):
        found = []
        for name in rows.dataset:
            data = mljax.data.load(name)
            split = reference_splits(len(data.x))[:1]
            result = mljax.sweep(learner, data.x, data.y, split, key=KEY, metrics=names)
            found.append([result.metrics[metric].item() for metric in names])
            if not result.converged.all():
                failed.append(f"{learner} on {name} did not converge")
        gaps = np.array(found) - rows[names]
        if learner in UNREPEATABLE:
            mean = gaps.mean(skipna=False)
            entries[learner], holds = mean.map("{:+.3f}".format), mean >= -0.02
        else:
            largest = gaps.abs().max(skipna=False)
            entries[learner], holds = largest.map("{:.3f}".format), largest <= 0.01
        if not holds.all():
            failed.append(learner)
    show("The rivals' largest difference, or with a sign their mean one:", pd.DataFrame(entries))
    return failed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help="another table, if any, then some data sets")
    arguments = parser.parse_args().names
    table, names = reference_and_data(arguments)
    if failed := core(table, names or list(SIX)) + ([] if arguments else rivals()):
        sys.exit("\n".join(f"FAILED: {case}" for case in failed))


if __name__ == "__main__":
    main()
