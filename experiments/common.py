"""The data sets, splits, reference figures and tables that the experiments share."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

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


def tagged_texts(rows: int, words: int, labels: int) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Counts of 60 words a row, and up to 5 labels. Both are as uneven as real ones, by Zipf's law.

    Each of a row's labels gives it 4 of that label's 8 own words. The other words are at random.
    """
    rng = np.random.default_rng(0)

    def by_zipf(count: int, each: int) -> np.ndarray:
        chances = 1 / (np.arange(count) + 10)
        return rng.choice(count, (rows, each), p=chances / chances.sum())

    def counted(numbers: np.ndarray, width: int) -> sparse.csr_array:
        owners = np.arange(rows).repeat(numbers.shape[1])
        ones = np.ones(numbers.size, np.float32)
        return sparse.csr_array((ones, (owners, numbers.ravel())), (rows, width))

    tags, own = by_zipf(labels, 5), rng.integers(words, size=(labels, 8))
    topical = own[tags[..., None], rng.integers(8, size=(rows, 5, 4))].reshape(rows, -1)
    return counted(np.hstack([topical, by_zipf(words, 40)]), words), counted(tags, labels) > 0
