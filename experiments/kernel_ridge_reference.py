"""Kernel ridge with no arguments, against reference figures on the same five splits.

    python experiments/kernel_ridge_reference.py [TABLE] [DATA ...]

The table, by default experiments/reference.tsv, has the columns dataset, learner, metric and mean.
The exit status is 1 if micro F1 or average precision is over 0.005 below its kernel_ridge row, or
a paper's learner has a better micro F1.
"""

import argparse
import sys

import pandas as pd
from common import reference_and_data, reference_splits

import mljax

PAPERS = ["mlknn", "br", "llsf", "lift", "liftace", "liftpnl"]
TOLERANCE = 0.005


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help="another table, if any, then some data sets")
    parser.add_argument("--plain", action="store_true", help="leave out the second stage")
    arguments = parser.parse_args()
    reference, names = reference_and_data(arguments.names)

    passed = True
    for name in names or reference.dataset.unique():
        data = mljax.data.load(name)
        grid = {"second_stage": [False]} if arguments.plain else None
        splits = reference_splits(len(data.x))
        result = mljax.sweep(mljax.kernel_ridge, data.x, data.y, splits, grid=grid)
        known = reference[reference.dataset == name].pivot_table("mean", "metric", "learner")
        ours = pd.Series({metric: values.mean() for metric, values in result.metrics.items()})
        table = pd.DataFrame({"mljax": ours}).assign(
            reference=known.kernel_ridge, difference=ours - known.kernel_ridge
        )
        rivals = known.loc["micro_f1", PAPERS]
        level = (table.difference[["micro_f1", "average_precision"]] >= -TOLERANCE).all()
        holds = bool(level and ours["micro_f1"] > rivals.max())
        passed &= holds
        print(f"{name}: {'ok' if holds else 'FAILED'}\n{table.to_string(float_format='%.4f')}")
        print(f"Next best micro F1: {rivals.max():.4f} ({rivals.idxmax()})\n", flush=True)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
