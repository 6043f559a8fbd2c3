"""The data sets, splits, reference figures and tables that the experiments share."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from mljax.data import CATALOG

SIX = ("yeast", "scene", "image", "enron", "slashdot", "langlog")
REFERENCE = Path(__file__).with_name("reference.tsv")


def reference_splits(rows: int) -> np.ndarray:
    """Five 80/20 splits that plain NumPy can repeat: the first 80% of a seeded permutation."""
    places = [np.random.default_rng(seed).permutation(rows).argsort() for seed in range(5)]
    return np.array(places) < round(0.8 * rows)


def reference_and_data(arguments: list[str]) -> tuple[pd.DataFrame, list[str]]:
    """The table and the data sets that `[TABLE] [DATA ...]` names."""
    path, names = REFERENCE, arguments
    if arguments and arguments[0] not in CATALOG:
        path, names = Path(arguments[0]), arguments[1:]
    return pd.read_csv(path, sep="\t"), names


def show(title: str, table: pd.DataFrame) -> None:
    """Print `table` as Markdown."""

    def line(entries: Iterable) -> str:
        return "| " + " | ".join(map(str, entries)) + " |"

    rows = [line([name, *entries]) for name, entries in table.fillna("").iterrows()]
    rule = "|---" + "|--:" * table.shape[1] + "|"
    print(f"{title}\n", line(["", *table.columns]), rule, *rows, "", sep="\n", flush=True)
