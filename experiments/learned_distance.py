"""ML-KNN with and without a learned distance, on the reference splits.

    python experiments/learned_distance.py [DATA ...] [--plot FILE]

The exit status is 1 if the learned distance loses on any data set.
"""

import argparse
import sys
import time

import jax
import numpy as np
import pandas as pd
from common import SIX, reference_splits
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

import mljax
from mljax import learned_mlknn

KEY = jax.random.key(0)
LEARNERS = ("mlknn", "learned_mlknn", "kernel_ridge")


def measure(name: str, learner: str) -> dict:
    data = mljax.data.load(name)
    splits, seconds = reference_splits(len(data.y)), []
    for _ in range(3):  # The first run compiles.
        start = time.perf_counter()
        result = mljax.sweep(learner, data.x, data.y, splits, key=KEY)
        seconds.append(time.perf_counter() - start)
    means = {metric: result.metrics[metric].mean() for metric in ("micro_f1", "average_precision")}
    return {"data": name, "learner": learner, **means, "warm_seconds": min(seconds[1:])}


def plot(path: str) -> None:
    """The first split's test rows of slashdot, which the map never saw."""
    data = mljax.data.load("slashdot")
    train = reference_splits(len(data.y))[0]
    params = learned_mlknn.fit(data.x, data.y, key=KEY, where=train)
    commonest = np.argsort(-data.y.sum(0))[:6]
    shown = ~train & (data.y[:, commonest].sum(1) == 1)
    x, y = data.x[shown], data.y[shown] > 0
    spaces = {"Features as given": x, "Learned embedding": learned_mlknn.transform(params, x)}

    figure = Figure(figsize=(8, 3.6), layout="constrained")
    for axes, (title, rows) in zip(figure.subplots(1, 2), spaces.items(), strict=True):
        points = TSNE(random_state=0).fit_transform(np.asarray(rows))
        for label, marker in zip(commonest, "os^vDP", strict=True):
            name = data.label_names[label]
            axes.scatter(*points[y[:, label]].T, s=12, marker=marker, linewidths=0, label=name)
        axes.set(title=title, xticks=[], yticks=[])
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="*", default=SIX)
    parser.add_argument("--plot", help="figure file to write")
    arguments = parser.parse_args()
    records = [measure(name, learner) for name in arguments.data for learner in LEARNERS]
    table = pd.DataFrame(records).set_index(["learner", "data"]).unstack(sort=False)
    for quantity in ("micro_f1", "average_precision", "warm_seconds"):
        print(
            quantity, table[quantity].assign(mean=table[quantity].mean(axis=1)).round(3), sep="\n"
        )
    if arguments.plot:
        plot(arguments.plot)
    f1 = table["micro_f1"]
    sys.exit(not (f1.loc["learned_mlknn"] > f1.loc["mlknn"]).all())


if __name__ == "__main__":
    main()
