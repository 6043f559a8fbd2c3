"""What a sweep gains by sharing work, against shortcuts in NumPy and against loops of sweeps.

    python experiments/sweeps.py [--work mlknn br] [--data yeast] [--learners llsf]

Each measurement has a fresh process, and is timed as in `speed.py`. To time another checkout, put
it on PYTHONPATH.
"""

import argparse
import time
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import peers
from common import SIX, show
from isolation import isolated
from speed import best

import mljax

CS = [4.0**exponent for exponent in range(-5, 4)]
SPREAD = [4.0**exponent for exponent in range(-5, 3)]
SMALL = [10 ** (exponent / 2) for exponent in range(-9, -1)]
# Eight usual values of each learner's main traced hyperparameters.
EIGHT: list[tuple[str, str, Any]] = [
    *((name, "c", SPREAD) for name in ("br", "cc", "ecc", "clr", "lp", "rakel", "rank_svm")),
    *((name, "c", SPREAD) for name in ("lift", "liftace", "liftpnl")),
    *((name, "k", range(3, 19, 2)) for name in ("mlknn", "learned_mlknn", "liftpnl")),
    *((name, "learning_rate", SMALL) for name in ("mlp", "bpmll")),
    *((name, "min_leaf", range(1, 9)) for name in ("mldt", "forest")),
    *((name, "alpha", SMALL) for name in ("llsf", "mlls")),
    *(("kernel_ridge", name, SPREAD) for name in ("ridge", "width")),
    ("cml", "variance", SPREAD),
    ("auto", "penalty", SPREAD),
]


def ten_folds(rows: int, repeats: int = 1) -> np.ndarray:
    folds = [np.random.default_rng(seed).permutation(rows) % 10 for seed in range(repeats)]
    return np.concatenate([fold != np.arange(10)[:, None] for fold in folds])


def time_sweeps(learner: str, name: str, splits: slice, grids: list[dict], metrics: Any) -> dict:
    """A sweep for each of the `grids`, on some of ten times ten folds."""
    import jax

    jax.config.update("jax_enable_compilation_cache", False)
    data, key = mljax.data.load(name), jax.random.key(0)
    folds = ten_folds(len(data.x), 10)[splits]
    sweep = partial(mljax.sweep, learner, data.x, data.y, folds, key=key, metrics=metrics)

    def run() -> peers.Timed:
        started = time.perf_counter()
        quality = np.mean([sweep(grid=grid).metrics["micro_f1"] for grid in grids])
        return quality, time.perf_counter() - started

    (quality, cold), (_, warm) = run(), best(run)
    return {"cold s": cold, "warm s": warm, "F1": quality}


def time_peer(peer: Any, name: str, splits: slice) -> dict[str, float]:
    data = mljax.data.load(name)
    quality, seconds = best(partial(peer, data.x, data.y, ten_folds(len(data.x), 10)[splits]))
    return {"other s": seconds, "other F1": quality}


def against_peer(learner: str, splits: slice, grid: dict, peer: Any, name: str) -> dict:
    ours = isolated(time_sweeps, learner, name, splits, [grid], "micro_f1")
    return ours | isolated(time_peer, peer, name, splits)


def against_loop(learner: str, splits: slice, key: str, values: Any, name: str) -> dict:
    ours = isolated(time_sweeps, learner, name, splits, [{key: values}], None)
    loop = isolated(time_sweeps, learner, name, splits, [{key: [v]} for v in values], None)
    return ours | {"other s": loop["warm s"], "other F1": loop["F1"]}


KS, KERNELS = {"k": peers.KS}, {"power": [2], "width": peers.WIDTHS, "ridge": peers.RIDGES}
# Work -> what it is, its data sets, and the measurement on one of them.
WORK = {
    "mlknn": (
        "ML-KNN, 10 K, 10 × 10 folds, micro F1, against NumPy with one search",
        SIX,
        partial(against_peer, "mlknn", slice(100), KS, peers.one_search_mlknn),
    ),
    "eleven": (
        "The same with the eleven metrics",
        SIX,
        lambda name: isolated(time_sweeps, "mlknn", name, slice(100), [KS], None),
    ),
    "br": (
        "BR, nine values of c, 10 folds, against a loop of nine sweeps",
        SIX[:3],
        partial(against_loop, "br", slice(10), "c", CS),
    ),
    "kernel_ridge": (
        "Kernel ridge, 3 widths × 10 ridges, 10 folds, against NumPy with eigh",
        ["scene"],
        partial(against_peer, "kernel_ridge", slice(10), KERNELS, peers.eigh_kernel_ridge),
    ),
}


def report(title: str, records: dict[str, dict[str, float]]) -> None:
    table = pd.DataFrame(records).T
    if "other s" in table:
        table["ratio"] = table["other s"] / table["warm s"]
        title += f": {np.exp(np.log(table.ratio).mean()):.2f}× warm (geometric mean)"
    show(title, table.map("{:.4g}".format))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--work", nargs="+", default=[*WORK, "each"], choices=[*WORK, "each"])
    parser.add_argument("--data", nargs="+", help="in place of each work's own")
    parser.add_argument("--learners", nargs="+", help="for the work 'each'")
    arguments = parser.parse_args()
    for work, (title, names, measure) in WORK.items():
        if work in arguments.work:
            report(title, {name: measure(name) for name in arguments.data or names})
    for name in arguments.data or ["scene"] if "each" in arguments.work else ():
        records = {
            f"{learner}, {key}": against_loop(learner, slice(2), key, values, name)
            for learner, key, values in EIGHT
            if learner in (arguments.learners or [learner])
        }
        report(f"Eight settings on two folds of {name}, against a loop of eight sweeps", records)


if __name__ == "__main__":
    main()
