"""Does training on a soft metric beat cross-entropy on that metric?

Each split holds out 20% of the rows for testing. Models are fitted on 80% of the rest,
and the remainder chooses the weight decay and the thresholds.

    python experiments/soft_metrics.py --figure soft-metrics.png
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from common import SIX

import mljax
from mljax import metrics, thresholds

TARGETS = ["micro_f1", "label_f1", "example_f1", "subset_accuracy"]
WEIGHT_DECAYS = [1e-5, 1e-4, 1e-3, 1e-2]
BASELINE = "cross-entropy"


def three_way_splits(rows: int, repeats: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Masks of the rows to fit, validate and test on."""
    place = np.array([np.random.default_rng(s).permutation(rows).argsort() for s in range(repeats)])
    fit, test = place < round(0.64 * rows), place >= round(0.8 * rows)
    return fit, ~fit & ~test, test


def all_scores(
    x: np.ndarray, y: np.ndarray, fit: np.ndarray, loss: str, hidden: list
) -> np.ndarray:
    """Every row's scores, as (splits, weight decays, rows, labels)."""
    grid = {"loss": [loss], "hidden": [hidden], "weight_decay": WEIGHT_DECAYS}
    key = jax.random.key(0)
    return mljax.sweep(
        mljax.mlp, x, y, fit, grid=grid, key=key, metrics=["hamming_loss"], keep_scores=True
    ).scores


def outputs(
    target: str, y: np.ndarray, scores: np.ndarray, validation: np.ndarray
) -> Iterator[tuple[str, np.ndarray]]:
    """What the target metric is given under each way to threshold."""
    if target == "average_precision":
        yield "", scores
        return
    yield "", scores > 0
    cut = thresholds.best(y, scores, metric=target, where=validation)
    yield " + best threshold", thresholds.apply(cut, scores)
    yield " + SCut", thresholds.apply(thresholds.scut(y, scores, where=validation), scores)


def run(name: str, targets: list[str], repeats: int, hidden: list) -> Iterator[dict]:
    data = mljax.data.load(name)
    fit, validation, test = three_way_splits(len(data.x), repeats)
    validation, test = validation[:, None], test[:, None]
    baseline = all_scores(data.x, data.y, fit, "cross_entropy", hidden)
    for target in targets:
        metric = getattr(metrics, target)
        trained = all_scores(data.x, data.y, fit, f"soft_{target}", hidden)
        for loss, scores in ((BASELINE, baseline), ("soft", trained)):
            for rule, output in outputs(target, data.y, scores, validation):
                chosen = np.argmax(metric(data.y, output, where=validation), axis=1)
                values = np.asarray(metric(data.y, output, where=test))
                for split, column in enumerate(chosen):
                    yield {
                        "data": name,
                        "metric": target,
                        "method": loss + rule,
                        "split": split,
                        "weight_decay": WEIGHT_DECAYS[column],
                        "value": values[split, column],
                    }


def plot(records: pd.DataFrame, path: Path) -> None:
    """Each method's gain over plain cross-entropy, with the standard error over splits."""
    from matplotlib.figure import Figure

    table = records.pivot(index=["metric", "data", "split"], columns="method", values="value")
    gains = table.sub(table[BASELINE], axis=0).groupby(["metric", "data"])
    means, errors, names = gains.mean(), gains.sem(), list(records.data.unique())
    targets = records.metric.unique()
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    panels = figure.subplots(1, len(targets), sharey=True, squeeze=False)[0]
    shown = [f"{BASELINE} + best threshold", f"{BASELINE} + SCut", "soft"]
    for panel, target in zip(panels, targets, strict=True):
        panel.axvline(0, color="grey", linewidth=0.8)
        for offset, method, marker in zip((-0.2, 0, 0.2), shown, "s^o", strict=True):
            mean, error = (
                frame.loc[target].reindex(index=names, columns=shown)[method]
                for frame in (means, errors)
            )
            rows = np.arange(len(names)) + offset
            panel.errorbar(mean, rows, xerr=error, fmt=marker, markersize=4, label=method)
        panel.set(title=target, yticks=range(len(names)), yticklabels=names)
        panel.locator_params(axis="x", nbins=4)
    panels[0].invert_yaxis()
    figure.supxlabel("Test gain over cross-entropy cut at 0 (mean ± standard error)", size="medium")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="*", default=SIX, help="catalog names or files")
    parser.add_argument(
        "--metrics", nargs="+", default=TARGETS, choices=[*TARGETS, "average_precision"]
    )
    parser.add_argument("--repeats", type=int, default=3, help="number of splits")
    parser.add_argument("--hidden", type=int, nargs="*", default=[], help="hidden layer sizes")
    parser.add_argument("--csv", type=Path, help="where to write each split's values")
    parser.add_argument("--figure", type=Path, help="where to write the plot")
    arguments = parser.parse_args()

    frames = []
    for name in arguments.data:
        frames.append(
            pd.DataFrame(run(name, arguments.metrics, arguments.repeats, arguments.hidden))
        )
        means = frames[-1].pivot_table("value", "method", "metric", sort=False)
        print(f"{name}\n{means.to_string(float_format='%.3f', na_rep='')}\n", flush=True)
    records = pd.concat(frames)
    means = records.pivot_table("value", "method", "metric", sort=False)
    print(f"Mean over data sets\n{means.to_string(float_format='%.3f', na_rep='')}")
    if arguments.csv:
        records.to_csv(arguments.csv, index=False)
    if arguments.figure:
        plot(records, arguments.figure)


if __name__ == "__main__":
    main()
