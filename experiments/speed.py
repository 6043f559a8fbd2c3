"""mljax and its peers, timed in one run on the same splits and cores.

    pip install ".[peers]"
    python experiments/speed.py --data yeast --work mlknn lift

Each work runs in a fresh process, first with mljax and then with its peers. "Cold" is the first
call, with compiling and no cache; "warm" is the better of the next two (one, if it is slow).
Micro F1 is the mean over what was run, so it differs a little for a peer that runs only a part.
"""

import argparse
import inspect
import multiprocessing
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

import jax
import numpy as np
import pandas as pd
import peers
from common import SIX, reference_splits
from joblib.externals.loky import get_reusable_executor

import mljax
from mljax import metrics

SET_METRICS = (
    "example_accuracy",
    "example_f1",
    "label_accuracy",
    "label_f1",
    "subset_accuracy",
    "hamming_loss",
    "micro_f1",
)
RANKING_METRICS = ("one_error", "coverage", "ranking_loss", "average_precision")
SLOW_SECONDS = 3

# Work -> its grid, and its peers by name.
WORK: dict[str, tuple[dict, dict[str, Callable]]] = {
    "mlknn": (
        {"k": peers.KS},
        {"scikit-multilearn-ng": peers.multilearn, "neighbours + NumPy": peers.numpy_mlknn},
    ),
    "br": ({}, {"SVC": peers.svc, "LinearSVC": peers.linear_svc}),
    "llsf": ({"alpha": peers.PENALTIES, "beta": peers.PENALTIES}, {"NumPy": peers.numpy_llsf}),
    "lift": ({}, {"KMeans + SVC": peers.lift}),
    "liftpnl": ({"k": peers.KS}, {"eigh + KMeans + SVC": peers.liftpnl}),
    "metrics": ({}, {"scikit-learn": peers.scikit_metrics}),
}


@jax.jit
def eleven_metrics(y: jax.Array, scores: jax.Array) -> dict[str, jax.Array]:
    values = {name: getattr(metrics, name)(y, scores > 0) for name in SET_METRICS}
    return values | {name: getattr(metrics, name)(y, scores) for name in RANKING_METRICS}


def measure(work: str, name: str) -> list[dict]:
    warnings.simplefilter("ignore")  # LinearSVC stops short, and says so for every label.
    jax.config.update("jax_enable_compilation_cache", False)
    data, (grid, rivals) = mljax.data.load(name), WORK[work]
    x, y, splits = data.x, data.y, reference_splits(len(data.x))
    matrices = peers.score_matrices(y, splits)

    def ours() -> tuple[float, float]:
        started = time.perf_counter()
        if work == "metrics":
            values = jax.device_get(eleven_metrics(*matrices))
        else:
            values = mljax.sweep(work, x, y, splits, grid=grid, key=jax.random.key(0)).metrics
        return time.perf_counter() - started, values["micro_f1"].mean()

    (cold, quality), (warm, _) = ours(), ours()
    warm = min(warm, ours()[0]) if warm < SLOW_SECONDS else warm
    peers.start_workers()
    records = []
    for rival, function in rivals.items():
        started = time.perf_counter()
        theirs, seconds = function(x, y, splits)
        if time.perf_counter() - started < SLOW_SECONDS:
            seconds = min(seconds, function(x, y, splits)[1])
        records.append(
            {"work": work, "peer": rival, "data": name, "cold s": cold, "warm s": warm}
            | {"peer s": seconds, "ratio": seconds / warm, "F1": quality, "peer F1": theirs}
        )
    get_reusable_executor().shutdown()
    return records


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", nargs="+", default=SIX)
    parser.add_argument("--work", nargs="+", default=list(WORK), choices=list(WORK))
    arguments = parser.parse_args()
    for work in arguments.work:
        records = []
        for name in arguments.data:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                records += process.submit(measure, work, name).result()
        for rival, table in pd.DataFrame(records).groupby("peer", sort=False):
            mean = np.exp(np.log(table.ratio).mean())
            print(f"{work} against {rival}: {mean:.1f}× warm (geometric mean)")
            print(f"The peer runs: {inspect.getdoc(WORK[work][1][rival]) or 'All of the work.'}")
            print(table.iloc[:, 2:].to_string(index=False, float_format="%.3f"), "\n", flush=True)


if __name__ == "__main__":
    main()
