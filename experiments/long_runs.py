"""Memory mappings and memory over a long run on changing shapes. Linux only.

    python experiments/long_runs.py [compare] [fits]

`compare` is the default command on 30 small data sets, and `fits` is 400 fits, each in one process.
No two have the same shape. The exit status is 1 if the mappings pass half of Linux's default limit,
or if the peak of the mappings or of the memory grows by over a fifth in the second half of the run.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from isolation import isolated

DATA_SETS, FITS = 30, 400
MOST_MAPPINGS, MOST_GROWTH = 65_530 // 2, 1.2


def usage(process: int | str = "self") -> tuple[int, float]:
    """The number of mappings, and the resident GB."""
    folder = Path(f"/proc/{process}")
    pages = int((folder / "statm").read_text().split()[1])
    return (folder / "maps").read_bytes().count(b"\n"), pages * os.sysconf("SC_PAGE_SIZE") / 1e9


def data_sets(count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    rng = np.random.default_rng(0)
    for number in range(count):
        x = rng.normal(size=(80 + 3 * (number % 50), 5 + number))
        y = x[:, :5] @ rng.normal(size=(5, 3 + number % 4))
        yield x, y + rng.normal(size=y.shape) > 0.5


def compare() -> list[tuple[int, float]]:
    with tempfile.TemporaryDirectory() as folder:
        paths = [f"{folder}/set{number}.npz" for number in range(DATA_SETS)]
        for path, (x, y) in zip(paths, data_sets(DATA_SETS), strict=True):
            np.savez(path, x=x, y=y)
        command = [sys.executable, "-m", "mljax", "compare", *paths]
        cache = {"JAX_COMPILATION_CACHE_DIR": f"{folder}/cache"}
        process = subprocess.Popen(command, env=os.environ | cache, stdout=subprocess.DEVNULL)
        readings = []
        while process.poll() is None:
            readings.append(usage(process.pid))
            time.sleep(1)
    if process.returncode:
        sys.exit(f"compare ended with status {process.returncode}.")
    return readings


def fits() -> list[tuple[int, float]]:
    import jax

    import mljax

    names, readings = list(mljax.learners.NAMES), []
    for number, (x, y) in enumerate(data_sets(FITS)):
        learner = mljax.learners.get(names[number % len(names)])
        params = learner.fit(x, y, key=jax.random.key(0))
        mljax.metrics.micro_f1(y, learner.predict(params, x)).block_until_ready()
        readings.append(usage())
    return readings


def main() -> None:
    runs = {"compare": compare, "fits": fits}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("runs", nargs="*", default=list(runs))
    names = parser.parse_args().runs
    if unknown := set(names) - runs.keys():
        parser.error(f"unknown runs {sorted(unknown)}: choose from {list(runs)}")
    print("| Run | Most mappings: first half | Second half | Peak GB: first half | Second half |")
    print("|---" * 5 + "|")
    passed = True
    for name in names:
        early, late = (half.max(0) for half in np.array_split(np.array(isolated(runs[name])), 2))
        print(f"| {name} | {early[0]:,.0f} | {late[0]:,.0f} | {early[1]:.1f} | {late[1]:.1f} |")
        passed &= max(early[0], late[0]) <= MOST_MAPPINGS and (late <= MOST_GROWTH * early).all()
    sys.exit(not passed)


if __name__ == "__main__":
    main()
