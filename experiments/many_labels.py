"""Lazy ridge against the label trees, and how its time and memory grow.

    python experiments/many_labels.py TRAIN [TEST]    # Needs the peers extra
    python experiments/many_labels.py

With files, it fits on their own cut and lists each test row's best five labels. Without, it does so
on generated texts. Each run has a fresh process. Its seconds include importing and compiling, but
not reading the data, and its peak includes all three.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import show, tagged_texts
from isolation import isolated, peak_gb
from scipy import sparse

import mljax

K = 5
# Training rows, features and labels, test rows, and the ways to solve that are tried.
GENERATED = [
    (20_000, 10_000, 10_000, 1000, ("all", "neighbours")),
    (65_000, 32_500, 32_500, 3250, ("all", "neighbours")),
    (200_000, 100_000, 100_000, 10_000, ("neighbours",)),
]


def ours(learner: str, x: Any, y: Any, queries: Any, **setting: Any) -> np.ndarray:
    params = getattr(mljax, learner).fit(x, y, **setting)
    return np.asarray(mljax.top_k(learner, params, queries, K).labels)


def tfidf(x: Any, queries: Any) -> list[Any]:
    """What lazy ridge does itself, and the peers expect to be given."""
    from sklearn.feature_extraction.text import TfidfTransformer

    weights = TfidfTransformer(sublinear_tf=True).fit(x)
    return [sparse.csr_matrix(weights.transform(part), dtype=np.float32) for part in (x, queries)]


def napkinxc(x: Any, y: Any, queries: Any) -> np.ndarray:
    from napkinxc.models import PLT

    x, queries = tfidf(x, queries)
    with tempfile.TemporaryDirectory() as folder:
        model = PLT(folder)
        model.fit(x, sparse.csr_matrix(y, dtype=np.float32))
        return np.array(model.predict(queries, top_k=K))


def omikuji(x: Any, y: Any, queries: Any) -> np.ndarray:
    import omikuji

    def pairs(row: Any) -> list[tuple[int, float]]:
        return list(zip(row.indices.tolist(), row.data.tolist(), strict=True))

    x, queries = tfidf(x, queries)
    with tempfile.TemporaryDirectory() as folder:
        lines = [f"{x.shape[0]} {x.shape[1]} {y.shape[1]}"]
        for row, labels in zip(x, sparse.csr_matrix(y), strict=True):
            entries = (f"{column}:{value}" for column, value in pairs(row))
            lines.append(" ".join([",".join(map(str, labels.indices)), *entries]))
        (path := Path(folder, "train.txt")).write_text("\n".join(lines))
        model = omikuji.Model.train_on_data(str(path), omikuji.Model.default_hyper_param())
    return np.array([[label for label, _ in model.predict(pairs(q), top_k=K)] for q in queries])


def from_files(source: str, test: str | None = None) -> tuple[Any, Any, np.ndarray]:
    data = mljax.data.load(source, test=test, sparse=True, sparse_labels=True)
    return data.x, data.y, data.train


def generated(rows: int, words: int, labels: int, tested: int) -> tuple[Any, Any, np.ndarray]:
    return *tagged_texts(rows + tested, words, labels), np.arange(rows + tested) < rows


def measure(load: Callable, method: Callable) -> dict[str, str]:
    x, y, train = load()
    given, true, started = (x[train], y[train], x[~train]), y[~train], time.perf_counter()
    labels = method(*given)
    cost = {"Seconds": f"{time.perf_counter() - started:.1f}", "Peak GB": f"{peak_gb():.2f}"}
    best, metrics = mljax.metrics.TopK(labels, np.zeros(labels.shape)), mljax.metrics
    values = {f"P@{k}": metrics.precision_at_k(true, best, k=k) for k in (1, 3, 5)}
    values["PSP@5"] = metrics.psp_at_k(true, best, k=5, propensity=metrics.propensities(y[train]))
    return {name: f"{value:.3f}" for name, value in values.items()} | cost


def main(files: list[str]) -> None:
    if files:
        methods = {
            "lazy_ridge": partial(ours, "lazy_ridge"),
            'lazy_ridge, among="neighbours"': partial(ours, "lazy_ridge", among="neighbours"),
            "mlknn": partial(ours, "mlknn"),
            "napkinXC": napkinxc,
            "omikuji": omikuji,
        }
        runs = {name: (partial(from_files, *files), method) for name, method in methods.items()}
    else:
        runs = {
            f"{sizes[0]:,} × {sizes[1]:,}, among {among}": (
                partial(generated, *sizes),
                partial(ours, "lazy_ridge", among=among),
            )
            for *sizes, ways in GENERATED
            for among in ways
        }
    table = pd.DataFrame({name: isolated(measure, *run) for name, run in runs.items()}).T
    show(Path(files[0]).name if files else "Generated texts", table)


if __name__ == "__main__":
    main(sys.argv[1:])
