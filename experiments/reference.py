"""The six papers' learners against reference figures on the same five splits.

    python experiments/reference.py [TABLE] [DATA ...]

The table, by default experiments/reference.tsv, has the columns dataset, learner, metric and mean.
The exit status is 1 if mean micro F1 or Hamming loss is further from it than the learner's
tolerance, or a fit has not converged. Hamming loss is skipped where the table lacks it.
"""

import argparse
import sys

import jax
from common import SIX, reference_and_data, reference_splits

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


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help="another table, if any, then some data sets")
    table, names = reference_and_data(parser.parse_args().names)
    reference = table.set_index(["dataset", "learner", "metric"])["mean"].to_dict()

    passed = True
    for name in names or SIX:
        data = mljax.data.load(name)
        splits, key = reference_splits(len(data.x)), jax.random.key(0)
        for learner, tolerance in TOLERANCES.items():
            result = mljax.sweep(learner, data.x, data.y, splits, key=key)
            means = {metric: values.mean() for metric, values in result.metrics.items()}
            metrics = ["micro_f1"]
            if (name, learner, "hamming_loss") in reference:
                metrics.append("hamming_loss")
            gaps = {metric: means[metric] - reference[name, learner, metric] for metric in metrics}
            holds = result.converged.all() and all(abs(gap) <= tolerance for gap in gaps.values())
            passed &= holds
            figures = "  ".join(f"{m} {means[m]:.4f} ({gaps[m]:+.4f})" for m in metrics)
            print(f"{name:9}{learner:8}{figures}  {'ok' if holds else 'FAILED'}", flush=True)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
