"""The six papers' learners against reference figures on the same five splits.

    python experiments/reference.py reference.tsv

The table has the columns dataset, learner, metric and mean. The exit status is 1 if mean micro F1
or Hamming loss is further from it than the learner's tolerance, or a fit has not converged.
"""

import argparse
import sys

import jax
import pandas as pd
from common import SIX, reference_splits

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
METRICS = ("micro_f1", "hamming_loss")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("reference", help="the table of reference figures")
    parser.add_argument("data", nargs="*", default=SIX)
    arguments = parser.parse_args()
    reference = pd.read_csv(arguments.reference, sep="\t", index_col=[0, 1, 2])["mean"]

    passed = True
    for name in arguments.data:
        data = mljax.data.load(name)
        splits, key = reference_splits(len(data.x)), jax.random.key(0)
        for learner, tolerance in TOLERANCES.items():
            result = mljax.sweep(learner, data.x, data.y, splits, key=key)
            means = {metric: values.mean() for metric, values in result.metrics.items()}
            gaps = {metric: means[metric] - reference[name, learner, metric] for metric in METRICS}
            holds = result.converged.all() and all(abs(gap) <= tolerance for gap in gaps.values())
            passed &= holds
            figures = "  ".join(f"{m} {means[m]:.4f} ({gaps[m]:+.4f})" for m in METRICS)
            print(f"{name:9}{learner:8}{figures}  {'ok' if holds else 'FAILED'}", flush=True)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
