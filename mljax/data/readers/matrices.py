"""Finding features and labels among the named matrices of a MATLAB or npz file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse

from mljax.data import limits
from mljax.data.columns.lookup import parts
from mljax.data.errors import DataError, counted, notice, option, shown
from mljax.data.options import Options
from mljax.data.table import Table

_USUAL = {
    "x_var": "x|data|features?|feats?|fea|inputs?|samples|instances",
    "y_var": "y|targets?|labels?",
}
_PARTS = {
    "whole": "{0}",
    "train": "(train(ing)?|trn?)({0})|({0})(train|trn?)",
    "test": "(test(ing)?|te|ts|tst)({0})|({0})(test|te|ts|tst|t)",
}
# Binary, but no labels.
_MASK = r"mask|split|fold|observed|missing|(^|is|in)(train(ing)?|test|val(id)?)(idx|index|rows)?$"
_ROLES = {"x_var": "features", "y_var": "labels"}


@dataclass
class Variables:
    """A file's contents by name. A struct's field is "data.X" and a cell is "views{1}"."""

    matrices: dict[str, Any] = field(default_factory=dict)
    texts: dict[str, list[str]] = field(default_factory=dict)
    unusable: dict[str, str] = field(default_factory=dict)

    def add(self, name: str, value: Any) -> None:
        if sparse.issparse(value):
            value.check_format(full_check=True)  # Otherwise SciPy trusts its indices.
        if value.dtype.kind == "U":
            self.texts[name] = [text.strip() for text in value.ravel().tolist()]
        elif value.dtype.kind not in "biuf" or value.ndim > 2 or 0 in value.shape:
            self.unusable[name] = f"{value.dtype.name}, shape {value.shape}"
        else:
            self.matrices[name] = value if value.ndim == 2 else value.reshape(-1, 1)

    def listing(self) -> str:
        found = [f"{name} ({m.shape[0]} × {m.shape[1]})" for name, m in self.matrices.items()]
        found += [f"{name} (text)" for name in self.texts]
        found += [f"{name} ({why})" for name, why in self.unusable.items()]
        more = ", …" if len(found) > 20 else ""
        return f"The variables are: {', '.join(found[:20]) or 'none'}{more}."


def to_table(variables: Variables, options: Options, *, rows_first: bool) -> Table:
    """`rows_first` says that the format keeps examples in rows wherever the shapes allow it."""
    x_names, y_names = (_choose(variables, options, role) for role in _ROLES)
    by_values = x_names is None or y_names is None
    if x_names is None or y_names is None:
        x_names, y_names = _by_values(variables, x_names, y_names)
    if y_names and len(x_names) != len(y_names):
        raise DataError(
            f"The features are {', '.join(x_names)}, but the labels {', '.join(y_names)}. Name "
            f"as many of each with {option('x_var')} and {option('y_var')}. {variables.listing()}"
        )
    xs, ys = ([variables.matrices[name] for name in names] for names in (x_names, y_names))
    transpose_x, transpose_y = _orientation(xs, ys, options, rows_first, variables)
    xs, ys = _transposed(xs, transpose_x), _transposed(ys, transpose_y)
    rows, d = sum(x.shape[0] for x in xs), xs[0].shape[1]
    count = ys[0].shape[1] if ys else 0
    limits.check_shape(rows, max(d, count))
    if by_values and not 1 < count < d and not re.fullmatch(_USUAL["y_var"], _leaf(y_names[0])):
        notice(
            f"Took {y_names[0]} as the labels, since only it is binary. It has "
            f"{counted(count, 'column')} and {x_names[0]} has {d:,}, so it may be something else. "
            f"If so, set {option('x_var')} and {option('y_var')}."
        )
    blocks = [[x, *ys[k : k + 1]] for k, x in enumerate(xs)]
    if any(map(sparse.issparse, xs + ys)):
        blocks = [[sparse.csr_array(m.astype(float)) for m in block] for block in blocks]
        values = sparse.block_array(blocks, format="csr")
        values.sum_duplicates()
    else:
        limits.check_dense(rows, d + count, "It", size=16)
        values = np.block(blocks).astype(float, copy=False)
    features, labels = _names(variables, "feature", d), _names(variables, "label", count)
    names = features or [f"x{j + 1}" for j in range(d)]
    names = names + (labels or [f"y{k + 1}" for k in range(count)])
    label_places = {name: j for j, name in enumerate(names[d:], d)}
    return Table(
        names,
        values,
        own_labels=lambda: range(d, d + count),
        labels_fixed=bool(count),
        namesakes={j: label_places[n] for j, n in enumerate(names[:d]) if n in label_places},
        named=bool(features and (labels or not count)),
        train=np.arange(rows) < xs[0].shape[0] if len(xs) == 2 else None,
        reading={"x_var": x_names, "y_var": y_names, "turned": [transpose_x, transpose_y]},
    )


def _leaf(name: str) -> str:
    return re.sub(r"[_\s-]", "", name.rpartition(".")[2]).lower()


def _names(variables: Variables, kind: str, count: int) -> list[str] | None:
    for name, texts in variables.texts.items():
        usual = _leaf(name) in (f"{kind}names", "targetnames" if kind == "label" else None)
        if usual and len(set(texts)) == len(texts) == count:
            return texts
    return None


def _choose(variables: Variables, options: Options, role: str) -> list[str] | None:
    """The variable for `role`, or its training and test variables. None if no name tells."""
    if given := parts(getattr(options, role)):
        for name in given:
            if name not in variables.matrices:
                raise DataError(f"It has no numeric matrix {shown(name)}. {variables.listing()}")
        if len(given) > 2:
            raise DataError(f"{option(role)} takes one name, or a training and a test name.")
        return given
    earlier = options.remembered(role)
    if earlier and all(name in variables.matrices for name in earlier):
        return list(earlier)
    whole, train, test = (
        [n for n in variables.matrices if re.fullmatch(pattern.format(_USUAL[role]), _leaf(n))]
        for pattern in _PARTS.values()
    )
    if len(whole + train) <= 1 and len(test) <= 1:
        if found := whole + train + test:
            return found
        # Features alone are enough to predict on, or when some of their columns are the labels.
        alone = any(o is not None for o in (options.encoding, options.labels, options.labels_file))
        if alone and role == "y_var":
            return []
        if alone and len(variables.matrices) == 1 and not variables.unusable:
            return list(variables.matrices)
    return None


def _by_values(
    variables: Variables, x_names: list[str] | None, y_names: list[str] | None
) -> tuple[list[str], list[str]]:
    """Of just two matrices, the only binary one holds the labels, unless a name says otherwise."""
    matrices = {name: m for name, m in variables.matrices.items() if m.shape != (1, 1)}
    binary = [name for name, m in matrices.items() if _is_binary(m)]
    other = [name for name in matrices if name not in binary]
    agrees = x_names in (None, other) and y_names in (None, [], binary)
    # One column beside a binary matrix is more likely the classes of binary features.
    is_telling = x_names or y_names or all(min(matrices[name].shape) > 1 for name in other)
    is_mask = not y_names and any(re.search(_MASK, _leaf(name)) for name in binary)
    if len(binary) == len(other) == 1 and agrees and is_telling and not is_mask:
        return other, binary
    role = "x_var" if x_names is None else "y_var"
    raise DataError(
        f"Which variable holds the {_ROLES[role]}? Name it with {option(role)}. "
        + variables.listing()
    )


def _is_binary(matrix: Any) -> bool:
    values = matrix.data if sparse.issparse(matrix) else matrix
    ones = values == 1
    return bool((ones | (values == 0)).all() or (ones | (values == -1)).all())


def _transposed(matrices: Sequence[Any], transpose: bool) -> list[Any]:
    return [matrix.T if transpose else matrix for matrix in matrices]


def _orientation(
    xs: list[Any], ys: list[Any], options: Options, rows_first: bool, variables: Variables
) -> tuple[bool, bool]:
    """Whether the features, and the labels, must be transposed to have examples in rows."""

    def fits(transpose_x: bool, transpose_y: bool) -> bool:
        x, y = (
            [m.shape[::-1] if transpose else m.shape for m in matrices]
            for matrices, transpose in ((xs, transpose_x), (ys, transpose_y))
        )
        same_width = all(len({width for _, width in shapes}) <= 1 for shapes in (x, y))
        return same_width and all(a[0] == b[0] for a, b in zip(x, y, strict=False))

    turns = [(x, y) for x, y in product((False, True), repeat=2) if ys or not y]
    if options.orientation:
        given = [word == "columns" for word in options.orientation.split(",")]
        turns = [(given[0], given[-1])]
    possible = [turn for turn in turns if fits(*turn)]
    if not possible:
        raise DataError(
            f"The shapes of the features and the labels do not match. {variables.listing()}"
        )
    if options.encoding:
        width = options.remembered("span") or len(options.encoding["columns"])
        as_wide = [turn for turn in possible if xs[0].shape[0 if turn[0] else 1] == width]
        possible = as_wide or possible[:1]
        earlier = options.remembered("turned") or [None, None]
        possible = [
            t for t in possible if t[0] == earlier[0] and (t[1] == earlier[1] or not ys)
        ] or possible
    if len(possible) > 1 and not (rows_first and possible[0] == (False, False)):
        raise DataError(
            "The shapes do not tell whether the examples are rows or columns. Set "
            f"{option('orientation')} to 'rows' or 'columns', or to 'rows,columns' for the "
            f"features and the labels apart. {variables.listing()}"
        )
    return possible[0]
