"""Time and peak memory of `mljax predict` on many documents, in each format that is read in blocks.

    python experiments/predicting.py [--rows 50000 500000] [--formats csv jsonl] [--learner auto]

The documents have 100 made-up words each, and tags, so the metrics are computed too. The model is
fitted on 2,000 of them. It fails if the peak grows by more than 30%, or exceeds the
budget of 1 GB that the command is given. Needs Linux.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

WORDS, LABELS, TRAINING_ROWS = 30_000, 10, 2000


def write(path: Path, rows: int) -> None:
    """Words follow Zipf's law. Each of a row's labels puts three of its own among them."""
    import numpy as np
    import pandas as pd

    rng = np.random.default_rng(0)
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    words = np.array(["".join(rng.choice(letters, rng.integers(3, 10))) for _ in range(WORDS)], "O")
    rng, shares = np.random.default_rng(rows), 1 / np.arange(1, WORDS + 1)
    chosen = rng.choice(WORDS, (rows, 100), p=shares / shares.sum())
    y = rng.random((rows, LABELS)) < 0.2
    own = 1000 + 20 * np.arange(LABELS).repeat(3) + rng.integers(20, size=(rows, 3 * LABELS))
    chosen[:, : 3 * LABELS] = np.where(y.repeat(3, 1), own, chosen[:, : 3 * LABELS])
    frame = pd.DataFrame(
        {
            "id": np.arange(rows),
            "text": [" ".join(words[row]) for row in chosen],
            "tags": [";".join(f"tag{k}" for k in np.flatnonzero(row)) for row in y],
        }
    )
    if path.suffix == ".jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        getattr(frame, f"to_{path.suffix[1:]}")(path, index=False)


def run(*arguments: object) -> tuple[float, float]:
    """A command's seconds and peak GB."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "mljax", *map(str, arguments)]
    with tempfile.TemporaryDirectory() as cache:  # Compiling takes memory too.
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": cache}
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed.")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[50_000, 500_000])
    parser.add_argument("--formats", nargs="+", default=["csv", "jsonl", "parquet"])
    parser.add_argument("--learner", default="auto")
    given = parser.parse_args()
    is_bounded = True
    # Files are written elsewhere, since a child's peak starts at its parent's size.
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, max_tasks_per_child=1) as writer,
    ):
        train, model, out = (Path(folder, name) for name in ("train.csv", "model", "out.csv"))
        writer.submit(write, train, TRAINING_ROWS).result()
        columns = "--text", "text", "--tags", "tags", "--drop", "id"
        run("fit", train, *columns, "--learner", given.learner, "--out", model)
        print("| Format | Rows | File, MB | Seconds | Peak, GB |\n|---|--:|--:|--:|--:|")
        for suffix in given.formats:
            path, peaks = Path(folder, f"new.{suffix}"), []
            for rows in given.rows:
                writer.submit(write, path, rows).result()
                options = "--keep", "id", "--memory", "1GB", "--out", out, "--force"
                seconds, peak = run("predict", model, path, *options)
                size = path.stat().st_size / 1e6
                print(
                    f"| {suffix} | {rows:,} | {size:.0f} | {seconds:.0f} | {peak:.2f} |", flush=True
                )
                peaks.append(peak)
            is_bounded &= max(peaks) < min(1, 1.3 * peaks[0])
    sys.exit(None if is_bounded else "The peak grows with the file, or exceeds the budget.")


if __name__ == "__main__":
    main()
