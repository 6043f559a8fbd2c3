"""`mljax compare` as a user runs it: with an empty compilation cache, and then with a full one.

    python experiments/first_run.py [--data digits scene] [--against FOLDER]

FOLDER is another checkout, such as an earlier release. The two take turns on each data set.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import SIX


def empty_and_full(checkout: Path, name: str) -> np.ndarray:
    """The seconds of the first run and of the second."""
    seconds = []
    with tempfile.TemporaryDirectory() as cache:
        for _ in range(2):
            started = time.perf_counter()
            subprocess.run(
                [sys.executable, "-m", "mljax", "compare", name],
                cwd=checkout,  # `-m` looks there first.
                env=os.environ | {"JAX_COMPILATION_CACHE_DIR": cache},
                capture_output=True,
                check=True,
            )
            seconds.append(time.perf_counter() - started)
    return np.array(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", nargs="+", default=["digits", *SIX])
    parser.add_argument("--against", type=Path, help="another checkout to time")
    arguments = parser.parse_args()
    if arguments.against and not (arguments.against / "mljax" / "__main__.py").exists():
        parser.error(f"{arguments.against} is not a checkout of mljax")

    ratios = []
    print("Seconds, as empty / full")
    for name in arguments.data:
        ours = empty_and_full(Path(__file__).parents[1], name)
        line = f"{name:<10}{ours[0]:6.1f} /{ours[1]:6.1f}"
        if arguments.against:
            theirs = empty_and_full(arguments.against, name)
            ratios.append(theirs / ours)
            line += "   against {:6.1f} /{:6.1f}   {:.2f}× / {:.2f}×".format(*theirs, *ratios[-1])
        print(line, flush=True)
    if ratios:
        print("Geometric mean: {:.2f}× / {:.2f}×".format(*np.exp(np.log(ratios).mean(0))))


if __name__ == "__main__":
    main()
