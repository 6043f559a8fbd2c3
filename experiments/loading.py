"""Load time and peak memory of the readers, at growing file sizes and on imdb.

    python experiments/loading.py [--rows 4000 16000 64000] [--no-imdb]

Each load runs in a new process, so that its peak memory is its own. If load time is linear in
the file's size, the seconds per megabyte stay level. Dense files are also timed against
`pandas.read_csv`. Needs Linux or macOS.
"""

import argparse
import resource
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from isolation import isolated

from mljax.data import load

FEATURES, LABELS = 100, 10
NAMES = [f"f{j}" for j in range(FEATURES)] + [f"l{k}" for k in range(LABELS)]
ARFF_HEADER = "\n".join(
    [f"@relation 'generated: -C -{LABELS}'"]
    + [f"@attribute {name} {'numeric' if name[0] == 'f' else '{0,1}'}" for name in NAMES]
    + ["@data"]
)

Row = list[str]


def dense_line(row: Row) -> str:
    return ",".join(row)


def sparse_line(row: Row) -> str:
    return "{" + ",".join(f"{j} {cell}" for j, cell in enumerate(row) if cell != "0") + "}"


def libsvm_line(row: Row) -> str:
    labels = ",".join(str(k) for k, cell in enumerate(row[FEATURES:]) if cell == "1")
    pairs = (f"{j}:{cell}" for j, cell in enumerate(row[:FEATURES], 1) if cell != "0")
    return " ".join([labels, *pairs])


def decimal_comma_line(row: Row) -> str:
    return ";".join(row).replace(".", ",")


LAYOUTS: dict[str, tuple[str, Callable[[Row], str], dict[str, Any]]] = {
    "dense ARFF": (ARFF_HEADER, dense_line, {}),
    "sparse ARFF": (ARFF_HEADER, sparse_line, {"sparse": True}),
    "CSV": (",".join(NAMES), dense_line, {"labels": -LABELS}),
    "CSV, 1,5": (";".join(NAMES), decimal_comma_line, {"labels": -LABELS}),
    "LIBSVM": ("", libsvm_line, {"sparse": True}),
}


def generated_rows(count: int) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    for _ in range(count):
        x = rng.normal(size=FEATURES) * (rng.random(FEATURES) < 0.5)
        y = rng.random(LABELS) < 0.3
        yield [f"{value:.6f}" if value else "0" for value in x.tolist()] + [str(int(v)) for v in y]


def timed_load(source: str | Path, options: dict[str, Any]) -> tuple[int, float, float]:
    """The rows, the seconds, and the process's peak megabytes."""
    import scipy.sparse  # noqa: F401  (so that the import is not timed)

    start = time.perf_counter()
    rows = load(source, **options).x.shape[0]
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return rows, seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6


def over_pandas(path: Path, header: str, options: dict[str, Any]) -> float:
    """Our best time of five, over that of `pandas.read_csv` on the same rows."""
    import pandas as pd

    style = {"sep": ";", "decimal": ","} if ";" in header else {}
    top = header.count("\n") + 1
    ours, theirs = (
        min(timeit.repeat(read, number=1, repeat=5))
        for read in (
            lambda: load(path, **options),
            lambda: pd.read_csv(path, skiprows=top, header=None, **style),
        )
    )
    return ours / theirs


def report(title: str, source: str | Path, options: dict[str, Any]) -> None:
    rows, seconds, peak = isolated(timed_load, source, options)
    sizes = " " * 18
    if isinstance(source, Path):
        megabytes = source.stat().st_size / 1e6
        sizes = f"{megabytes:9.1f}{seconds / megabytes:9.3f}"
    print(f"{title:<13}{rows:>9,}{seconds:9.2f}{sizes}{peak:9.0f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[4000, 16000, 64000])
    parser.add_argument("--no-imdb", action="store_true", help="skip the catalog's longest set")
    arguments = parser.parse_args()
    titles = ("rows", "seconds", "file MB", "s per MB", "peak MB")
    print(" " * 13 + "".join(f"{title:>9}" for title in titles))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "generated"
        for title, (header, line, options) in LAYOUTS.items():
            for count in arguments.rows:
                with path.open("w") as file:
                    print(header, file=file)
                    file.writelines(f"{line(row)}\n" for row in generated_rows(count))
                report(title, path, options)
            if not options.get("sparse"):
                ratio = isolated(over_pandas, path, header, options)
                print(f"{'':<13}{ratio:.1f} times pandas' time, on the last", flush=True)
    if not arguments.no_imdb:
        report("imdb, sparse", "imdb", {"sparse": True})


if __name__ == "__main__":
    main()
