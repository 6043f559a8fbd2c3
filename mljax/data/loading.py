"""From a catalog name or an ARFF path to a Dataset."""

import bz2
import gzip
import os
import re
from pathlib import Path

import numpy as np

from mljax.data import catalog
from mljax.data.dataset import Dataset
from mljax.data.errors import DataError

ATTRIBUTE = re.compile(r"""(?im)^@attribute\s+('(?:\\.|[^'])*'|[^\s{]+)\s*(.*)""")
SEGMENTS = "abcdef bc abdeg abcdg bcfg acdfg acdefg abc abcdefg abcdfg"


def load(source: str | os.PathLike[str], *, sparse: bool = False) -> Dataset:
    """Read a catalog set or an ARFF file."""
    from scipy.sparse import csr_array

    if source == "digits":
        from sklearn.datasets import load_digits

        digits = load_digits()
        lit = np.array([[s in on for s in "abcdefg"] for on in SEGMENTS.split()], np.int32)
        x = csr_array(digits.data / 16) if sparse else digits.data / 16
        return Dataset(x, lit[digits.target], tuple(digits.feature_names), (*"abcdefg",), "digits")
    if source in catalog.SETS:
        name, paths = str(source), catalog.fetch(str(source))
    elif Path(source).is_file():
        name, paths = Path(source).stem, [Path(source), Path(source).with_suffix(".xml")]
    else:
        raise DataError(f"Unknown data set {source!r}. Valid: {', '.join(catalog.CATALOG)}.")
    parts = [_arff(path) for path in paths if path.suffix != ".xml"]
    header, names, categories, _ = parts[0]
    values = np.concatenate([part[3] for part in parts])
    if paths[-1].suffix == ".xml" and paths[-1].exists():
        from defusedxml.ElementTree import parse

        wanted = {node.get("name") for node in parse(paths[-1]).iter()}
        labels = [j for j, column in enumerate(names) if column in wanted]
    elif found := re.search(r"-C (-?\d+)", header):
        count = int(found[1])
        labels = list(range(len(names))[slice(count) if count > 0 else slice(count, None)])
    else:
        raise DataError(f"{source} does not say which columns are labels.")
    columns = {}
    for j in sorted(set(range(len(names))) - set(labels)):
        if len(categories[j]) > 2:
            columns |= {f"{names[j]}={c}": values[:, j] == k for k, c in enumerate(categories[j])}
        else:
            columns[names[j]] = values[:, j]
    x = np.column_stack(list(columns.values())).astype(float)
    train = np.arange(len(x)) < len(parts[0][3]) if len(parts) > 1 else None
    y, label_names = values[:, labels].astype(np.int32), tuple(names[j] for j in labels)
    return Dataset(csr_array(x) if sparse else x, y, tuple(columns), label_names, name, train)


def _arff(path: Path) -> tuple[str, list[str], list[list[str]], np.ndarray]:
    unpack = {".gz": gzip.decompress, ".bz2": bz2.decompress}.get(path.suffix, bytes)
    header, body = re.split(r"(?im)^@data", unpack(path.read_bytes()).decode())
    declared = ATTRIBUTE.findall(header)
    names = [name.strip("'").replace("\\", "") for name, _ in declared]
    categories = [re.findall(r"[^\s{},]+", kind) if "{" in kind else [] for _, kind in declared]
    lines = [line for line in map(str.strip, body.splitlines()) if line and line[0] != "%"]
    values = np.zeros((len(lines), len(names)))
    for i, line in enumerate(lines):
        if line[0] == "{":
            cells = [(int(j), cell) for j, cell in re.findall(r"(\d+) ([^,}]+)", line)]
        else:
            cells = list(enumerate(line.split(",")))
        for j, cell in cells:
            values[i, j] = categories[j].index(cell) if categories[j] else float(cell)
    return header, names, categories, values
