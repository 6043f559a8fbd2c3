"""What the Nyström approximation costs kernel ridge in accuracy, on one 80/20 split.

python experiments/nystrom.py [bibtex] [--landmarks 500 1000 2000 4000] [--no-exact]
"""

import argparse

from common import reference_splits

import mljax
from mljax import kernel_ridge, metrics


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="?", default="bibtex", help="a catalog name or a path")
    parser.add_argument("--landmarks", nargs="+", type=int, default=[500, 1000, 2000, 4000])
    parser.add_argument("--no-exact", action="store_true", help="leave out the exact fit")
    arguments = parser.parse_args()

    data = mljax.data.load(arguments.data)
    train = reference_splits(len(data.y))[0]
    rows, y = int(train.sum()), data.y[~train]
    print(f"{arguments.data}: {rows:,} training rows\n")
    print(
        "| Landmarks | Power, width, ridge | Micro F1 | Average precision | Label F1 "
        "| Subset accuracy | Leave-one-out average precision |\n" + "|---" * 7 + "|"
    )
    for landmarks in arguments.landmarks + [rows] * (not arguments.no_exact):
        params = kernel_ridge.fit(data.x, data.y, where=train, landmarks=landmarks)
        predicted = kernel_ridge.predict(params, data.x[~train])
        figures = (
            metrics.micro_f1(y, predicted),
            metrics.average_precision(y, kernel_ridge.scores(params, data.x[~train])),
            metrics.label_f1(y, predicted),
            metrics.subset_accuracy(y, predicted),
            metrics.average_precision(data.y, kernel_ridge.loo_scores(params), where=train),
        )
        name = f"{landmarks:,}" if landmarks < rows else "Exact"
        setting = ", ".join(f"{value:g}" for value in kernel_ridge.chosen(params).values())
        cells = [name, setting, *(f"{value:.3f}" for value in figures)]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
