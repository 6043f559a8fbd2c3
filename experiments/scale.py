"""Time and peak memory on many rows, many labels and wide sparse features.

    python experiments/scale.py [imdb tmc2007 delicious wide growth] [--learners mlknn br]

Each run is a sweep over one 80/20 split with the eleven metrics, in a fresh process. Its time
includes compiling, and its peak includes loading the data. `growth` times a second, warm sweep.
The exit status is 1 if a run passes its limit, 30 minutes, or 1.5 times the sweep's own estimate.
"""

import argparse
import sys
import time
from typing import Any

import numpy as np
from common import reference_splits
from isolation import isolated, peak_gb
from scipy import sparse

import mljax

EVERY = ("mlknn", "br", "llsf", "lift", "liftace", "liftpnl", "kernel_ridge", "mlp")
# The learners on each data set, and the limit in GB, which is also their memory budget.
CASES = {
    "imdb": (("mlknn",), 4),
    "tmc2007": (EVERY, 6),
    "delicious": (EVERY[:4], 8),
    "wide": (EVERY, 4),
}
MOST_SECONDS, MOST_OVER_ESTIMATE = 1800, 1.5
GROWTH_ROWS = (1000, 10_000)
PEER_QUERIES = 4000
KS = range(3, 22, 2)


def wide() -> tuple[Any, np.ndarray]:
    """10,000 × 100,000 and 0.1% non-zero, in unit rows. Each of 20 labels is on 10% of the rows.

    A fifth of a row's words are common ones, and the labels are linear in those.
    """
    rng, (rows, width, words) = np.random.default_rng(0), (10_000, 100_000, 100)
    common = [rng.choice(500, words // 5, replace=False) for _ in range(rows)]
    rare = [500 + rng.choice(width - 500, words - words // 5, replace=False) for _ in range(rows)]
    values = rng.uniform(0.5, 1.5, (rows, words)).astype(np.float32)
    values /= np.linalg.norm(values, axis=1, keepdims=True)
    columns, starts = np.sort(np.hstack([common, rare])).ravel(), words * np.arange(rows + 1)
    x = sparse.csr_array((values.ravel(), columns, starts), (rows, width))
    scores = x[:, :500] @ rng.normal(size=(500, 20)) ** 3
    return x, scores > np.quantile(scores, 0.9, axis=0)


def load(name: str, rows: int | None) -> tuple[Any, np.ndarray]:
    if name == "wide":
        return wide()
    data = mljax.data.load(name, sparse=True)
    kept = np.sort(np.random.default_rng(0).permutation(len(data.y))[:rows])
    return data.x[kept].astype(np.float32), data.y[kept]


def measure(learner: str, name: str, limit: float, rows: int | None = None) -> dict[str, Any]:
    import jax

    x, y = load(name, rows)
    if rows:
        x = x.toarray()  # So that both sizes take the same path.
    splits, grid = reference_splits(len(y))[:1], {"k": KS} if name == "imdb" else None
    for _ in range(2 if rows else 1):
        started = time.perf_counter()
        with mljax.memory_budget(f"{limit}GB"):
            result = mljax.sweep(learner, x, y, splits, grid=grid, key=jax.random.key(0))
    return {
        "seconds": time.perf_counter() - started,
        "peak": peak_gb(),
        "estimate": result.memory / 1e9,
        "f1": result.metrics["micro_f1"].mean(),
        "converged": result.converged.all(),
    }


def search_seconds(dense: bool) -> float:
    """scikit-learn's search alone for every row of imdb, scaled up from some of them."""
    from sklearn.neighbors import NearestNeighbors

    x, y = load("imdb", None)
    x = x.toarray() if dense else sparse.csr_matrix(x)
    search = NearestNeighbors(n_neighbors=max(KS), algorithm="brute", n_jobs=-1)
    search.fit(x[reference_splits(len(y))[0]])
    started = time.perf_counter()
    search.kneighbors(x[:: len(y) // PEER_QUERIES][:PEER_QUERIES], return_distance=False)
    return (time.perf_counter() - started) * len(y) / PEER_QUERIES


def limits(name: str, learners: list[str]) -> bool:
    """Print a table of the runs on one data set, and say whether all kept to the limits."""
    wanted, limit = CASES[name]
    print(f"\n{name}, limit {limit} GB\n")
    print("| Learner | Seconds | Peak GB | Estimate GB | Micro F1 | Converged | Within limits |")
    print("|---" * 7 + "|")
    passed = True
    for learner in (learner for learner in wanted if learner in learners):
        run, allowed = isolated(measure, learner, name, limit), MOST_SECONDS
        if name == "imdb":
            peer = [isolated(search_seconds, dense) for dense in (False, True)]
            allowed = min(allowed, *peer)
        within = run["seconds"] <= allowed
        within &= run["peak"] <= min(limit, MOST_OVER_ESTIMATE * run["estimate"])
        passed &= within
        print(
            f"| {learner} | {run['seconds']:.0f} | {run['peak']:.2f} | {run['estimate']:.2f} "
            f"| {run['f1']:.3f} | {run['converged']} | {within} |",
            flush=True,
        )
        if name == "imdb":
            print(f"\nscikit-learn's search alone: {peer[0]:.0f} s sparse, {peer[1]:.0f} s dense")
    return passed


def growth(learners: list[str]) -> None:
    print(f"\ntmc2007 at {GROWTH_ROWS[0]:,} and {GROWTH_ROWS[1]:,} rows\n")
    print("| Learner | Warm seconds | Growth | Peak GB | Growth |\n" + "|---" * 5 + "|")
    for learner in learners:
        few, many = (isolated(measure, learner, "tmc2007", 6, rows) for rows in GROWTH_ROWS)
        cells = (
            f"{few[what]:.3g} → {many[what]:.3g} | {many[what] / few[what]:.1f}×"
            for what in ("seconds", "peak")
        )
        print(f"| {learner} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", default=[*CASES, "growth"])
    parser.add_argument("--learners", nargs="+", default=EVERY, choices=EVERY)
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - {*CASES, "growth"}:
        parser.error(f"unknown cases {sorted(unknown)}: choose from {[*CASES, 'growth']}")
    passed = [limits(name, arguments.learners) for name in arguments.cases if name in CASES]
    if "growth" in arguments.cases:
        growth(arguments.learners)
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
