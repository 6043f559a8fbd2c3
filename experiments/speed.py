"""mljax and its peers, timed in one run on the same splits and cores.

    pip install ".[peers]"
    python experiments/speed.py [--data yeast] [--work mlknn lift] [--study FOLDER]

Each measurement has a fresh process. "Cold" is the first call, with compiling and no cache. "Warm"
is the next call, or for quick work the best of three; a quick peer gets the best of three too.
Micro F1 is the mean over what was run, so it differs a little for a peer that runs only a part.
"""

import argparse
import inspect
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import peers
import rival_peers
from common import SIX, reference_splits, show
from isolation import isolated, peak_gb
from joblib.externals.loky import get_reusable_executor

import mljax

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
SLOW_SECONDS = 2

# Work -> its grid, and its peers by name.
WORK: dict[str, tuple[dict, dict[str, Callable]]] = {
    "mlknn": (
        {"k": peers.KS},
        {"scikit-multilearn-ng": peers.multilearn, "neighbours + NumPy": peers.numpy_mlknn},
    ),
    "br": ({}, {"SVC": peers.svc, "LinearSVC": peers.linear_svc}),
    "br_smo": ({"solver": ["smo"]}, {"LinearSVC": peers.linear_svc}),
    "llsf": ({"alpha": peers.PENALTIES, "beta": peers.PENALTIES}, {"NumPy": peers.numpy_llsf}),
    "lift": ({}, {"KMeans + SVC": peers.lift}),
    "liftpnl": ({"k": peers.KS}, {"eigh + KMeans + SVC": peers.liftpnl}),
    "cc": ({}, {"CC on SVC": rival_peers.cc}),
    "ecc": ({}, {"ECC on SVC": rival_peers.ecc}),
    "clr": ({}, {"CLR on SVC": rival_peers.clr}),
    "lp": ({}, {"LogisticRegression": rival_peers.lp, "with 100 steps": rival_peers.lp_default}),
    "forest": ({}, {"ExtraTreesRegressor": rival_peers.forest}),
    "metrics": ({}, {"scikit-learn": peers.scikit_metrics}),
}
PUBLISHED = ("mlknn", "br", "br_smo", "llsf", "lift", "liftpnl", "forest", "metrics")
# How much of each peer's work the LIFTPNL study holds. LIFTACE counts as one more K.
IN_THE_STUDY = {"SVC": 1, "NumPy": 1 / 25, "KMeans + SVC": 1, "eigh + KMeans + SVC": 1.1}


def best(run: Callable[[], peers.Timed]) -> peers.Timed:
    started = time.perf_counter()
    quality, seconds = run()
    if time.perf_counter() - started < SLOW_SECONDS:
        seconds = min(seconds, run()[1], run()[1])
    return quality, seconds


def time_mljax(work: str, name: str) -> dict[str, float]:
    import jax

    from mljax import metrics

    jax.config.update("jax_enable_compilation_cache", False)
    data, key = mljax.data.load(name), jax.random.key(0)
    splits = reference_splits(len(data.x))
    matrices = peers.score_matrices(data.y, splits)

    @jax.jit
    def eleven(y: Any, scores: Any) -> dict[str, Any]:
        values = {name: getattr(metrics, name)(y, scores > 0) for name in SET_METRICS}
        return values | {name: getattr(metrics, name)(y, scores) for name in RANKING_METRICS}

    def run() -> peers.Timed:
        started = time.perf_counter()
        if work == "metrics":
            values = jax.device_get(eleven(*matrices))
        else:
            learner, grid = work.removesuffix("_smo"), WORK[work][0]
            values = mljax.sweep(learner, data.x, data.y, splits, grid=grid, key=key).metrics
        return values["micro_f1"].mean(), time.perf_counter() - started

    (quality, cold), (_, warm) = run(), best(run)
    return {"cold s": cold, "warm s": warm, "GB": peak_gb(), "F1": quality}


def time_peer(peer: Callable, name: str) -> dict[str, float]:
    data = mljax.data.load(name)
    peers.start_workers()
    quality, seconds = best(partial(peer, data.x, data.y, reference_splits(len(data.x))))
    record = {"peer s": seconds, "peer GB": peak_gb(), "peer F1": quality}
    get_reusable_executor().shutdown()
    return record


def time_study(folder: Path) -> tuple[float, float]:
    """The seconds and peak GB of the whole command, with an empty compilation cache."""
    study = Path(__file__).with_name("liftpnl_test.toml")
    with tempfile.TemporaryDirectory() as cache:
        started = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-m", "mljax", "run", study, "--out", folder],
            env=os.environ | {"JAX_COMPILATION_CACHE_DIR": cache},
            stdout=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("The study failed.")
    return time.perf_counter() - started, 1024 * usage.ru_maxrss / 1e9


def summary(table: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """A row for each of the two tables in docs/speed.md."""

    def pairs(values: pd.DataFrame) -> pd.Series:
        return values.map(lambda value: f"{float(f'{value:.2g}'):g}").agg(" / ".join, axis=1)

    seconds = table[["warm s", "cold s"]]
    ratios = seconds.rdiv(table["peer s"], axis=0)
    ratios.loc["Geometric mean"] = np.exp(np.log(ratios).mean())
    return pairs(ratios), pd.concat([pairs(seconds), pd.Series({"GB": f"{table.GB.max():.1f}"})])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", nargs="+", default=SIX)
    parser.add_argument("--work", nargs="+", default=PUBLISHED, choices=list(WORK))
    parser.add_argument("--study", type=Path, help="also time the LIFTPNL study, into a new folder")
    arguments = parser.parse_args()
    needed = [work for work, (_, rivals) in WORK.items() if rivals.keys() & IN_THE_STUDY]
    has_peers = set(arguments.data) == set(SIX) and set(needed) <= set(arguments.work)
    if arguments.study and (arguments.study.exists() or not has_peers):
        parser.error(f"--study needs a new folder, all the data, and the work {' '.join(needed)}")
    os.environ["PYTHONWARNINGS"] = "ignore"  # LinearSVC stops short, and says so for every label.

    peer_study, ratios, seconds = 0.0, {}, {}
    for work in arguments.work:
        records = []
        for name in arguments.data:
            ours = {"data": name} | isolated(time_mljax, work, name)
            for rival, peer in WORK[work][1].items():
                records.append({"peer": rival} | ours | isolated(time_peer, peer, name))
        for rival, table in pd.DataFrame(records).groupby("peer", sort=False):
            table["ratio"] = table["peer s"] / table["warm s"]
            peer_study += IN_THE_STUDY.get(rival, 0) * table["peer s"].sum()
            mean = np.exp(np.log(table.ratio).mean())
            print(f"{work} against {rival}: {mean:.2f}× warm (geometric mean)")
            print(f"The peer runs: {inspect.getdoc(WORK[work][1][rival]) or 'All of the work.'}")
            print(table.iloc[:, 1:].to_string(index=False, float_format="%.4g"), "\n", flush=True)
            ratios[f"{work} against {rival}"], seconds[work] = summary(table.set_index("data"))
    show("How many times faster mljax is, as warm / cold:", pd.DataFrame(ratios).T)
    show("mljax's seconds, as warm / cold, and its peak memory:", pd.DataFrame(seconds).T)
    if arguments.study:
        total, peak = time_study(arguments.study)
        print(f"The study: {total:.0f} s and {peak:.1f} GB, against the sum of the peers' times,")
        print(f"{peer_study:.0f} s: {peer_study / total:.1f}×")


if __name__ == "__main__":
    main()
