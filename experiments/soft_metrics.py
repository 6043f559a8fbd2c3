"""Do soft training, the expected-F1 rule and hypergradients beat the plain ways to raise F1?

Every choice is made on a fifth of a split's training rows. The setting is then fitted on all of
them, and measured on the test rows.

    python experiments/soft_metrics.py [DATA ...]
"""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax
import pandas as pd
from common import SIX, reference_splits, show

import mljax
from mljax import mlp

METRICS = ["micro_f1", "label_f1", "example_f1"]
LINEAR = {"hidden": [()], "weight_decay": [1e-5, 1e-4, 1e-3, 1e-2]}
CS = {"c": [4.0**power for power in range(-3, 4)]}
KEY = jax.random.key(0)


def annealed(metric: str) -> mljax.Learner:
    """Cross-entropy, and from there the soft metric at a falling temperature."""

    def fit(x: Any, y: Any, *, where: Any, hidden: tuple, weight_decay: float) -> Any:
        train = partial(mlp.fit, x, y, where=where, hidden=hidden)
        return train(
            init=train(weight_decay=weight_decay),
            loss=f"soft_{metric}",
            weight_decay=weight_decay / 10,  # The ratio of the defaults.
            temperature=optax.linear_schedule(1.0, 0.1, 300),
        )

    parts = {"scores": mlp.scores, "predict": mlp.predict}
    return mljax.Learner(
        name="annealed", fit=fit, traced="weight_decay", sequential="weight_decay", **parts
    )


def linear_models(x: np.ndarray, y: np.ndarray, splits: np.ndarray) -> Iterator[tuple]:
    """Each method aims at the metric by which it is then measured."""
    for metric in METRICS:
        select = partial(mljax.select, x=x, y=y, splits=splits, by=metric, metrics=metric, key=KEY)
        for method, rule in (
            ("Cross-entropy, cut at 0.5", None),
            ("Cross-entropy, tuned threshold", f"best:{metric}"),
            ("Cross-entropy, `expected_f1`", "expected_f1"),
        ):
            yield method, select(mlp, grid=LINEAR | {"probability": [True]}, threshold=rule).metrics
        yield "Then the soft metric, annealed", select(annealed(metric), grid=LINEAR).metrics


def svms(x: np.ndarray, y: np.ndarray, splits: np.ndarray) -> Iterator[tuple]:
    """All aim at label F1, which is a mean over the labels."""
    select = partial(
        mljax.select, "br", x, y, splits, grid=CS, by="label_f1", metrics=METRICS, key=KEY
    )
    yield "BR, one `c` by grid", select().metrics
    yield "BR, a `c` for each label by grid", select(per_label=True).metrics
    yield from tuned_svms("BR, a `c` for each label by `tune`", x, y, splits, 1.0)
    yield from tuned_svms("The same, at the temperature 0.25", x, y, splits, 0.25)


def tuned_svms(
    method: str, x: np.ndarray, y: np.ndarray, splits: np.ndarray, temperature: float
) -> Iterator[tuple]:
    options = {"by": "soft_label_f1", "temperature": temperature, "steps": 10, "learning_rate": 0.8}
    for train in splits:
        inner, start = train.copy(), {"c": np.ones(y.shape[1])}
        inner[train] = mljax.splits.holdout(KEY, train.sum(), repeats=1)[0]
        tuned = mljax.tune("br", x, y, inner, test=train & ~inner, start=start, **options)
        yield method, mljax.sweep("br", x, y, train, grid=[tuned.setting], metrics=METRICS).metrics


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="*", default=SIX, help="catalog names or files")
    parser.add_argument("--repeats", type=int, default=3, help="number of splits, at most 5")
    parser.add_argument("--csv", type=Path, help="where to write each split's values")
    arguments = parser.parse_args()

    records = []
    for name in arguments.data:
        data = mljax.data.load(name)
        given = data.x, data.y, reference_splits(len(data.y))[: arguments.repeats]
        records += [
            {"data": name, "method": method, "metric": metric, "value": value}
            for method, found in (*linear_models(*given), *svms(*given))
            for metric, values in found.items()
            for value in values.ravel()
        ]
        show(name, means(pd.DataFrame(records).query("data == @name")))
    show("Mean over the data sets", means(pd.DataFrame(records)))
    if arguments.csv:
        pd.DataFrame(records).to_csv(arguments.csv, index=False)


def means(records: pd.DataFrame) -> pd.DataFrame:
    return records.pivot_table("value", "method", "metric", sort=False).map("{:.3f}".format)


if __name__ == "__main__":
    main()
