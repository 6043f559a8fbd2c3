"""A column that holds a vector of numbers in each row, and so becomes that many features."""

import re
from collections import Counter
from itertools import islice

import numpy as np

from mljax.data import fields, limits
from mljax.data.errors import DataError, counted, option, shown
from mljax.data.table import Table

# As JSON, Python, NumPy and PyTorch print one.
_VECTOR = re.compile(r"(?:(?:array|tensor)\()?\[\[?([^\[\]]*)\]\]?(?:(?:, *\w+=[^,]+)*\))?")
_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")
_SAMPLE = 200


def width_of(table: Table, j: int) -> int | None:
    """The usual length of the vectors in column `j`, or None if it holds something else."""
    if j in table.vectors:
        return int(table.vectors[j].shape[1])
    if j not in table.untyped:
        return None
    texts = list(islice((text for text in table.categories[j] if not _is_gap(text)), _SAMPLE))
    vectors = [v for text in texts if (v := _parsed(text, lenient=True)) is not None and len(v)]
    if not vectors or 2 * len(vectors) < len(texts):
        return None
    width, count = Counter(map(len, vectors)).most_common(1)[0]
    # Whole numbers in lists of all lengths are codes, such as those of tags or of words.
    are_whole = all((vector == vector.round()).all() for vector in vectors)
    return None if are_whole and (width < 2 or 2 * count < len(vectors)) else width


def read(table: Table, j: int, width: int, *, for_model: bool) -> np.ndarray:
    """Rows × `width`, with NaN in a row that has no vector."""
    name = shown(table.names[j])
    cure = "" if for_model else f" Correct it, or use {option('drop')} or {option('nominal')}."

    def wrong_length(row: int, length: int) -> DataError:
        others = "the model's vectors have" if for_model else "other rows have"
        return DataError(
            f"{table.place(row)}: {name} has {counted(length, 'number')}, but {others} "
            f"{width:,}.{cure}"
        )

    if j in table.vectors:
        if (vectors := table.vectors[j]).shape[1] != width:
            raise wrong_length(int(np.isnan(vectors).all(1).argmin()), vectors.shape[1])
        return vectors
    limits.check_dense(len(table), width, f"The vectors of {name}", size=16)
    codes, texts = table.texts(j, as_written=True)
    vectors = np.full((len(table), width), np.nan)
    for row, code in enumerate(codes.tolist()):
        if code < 0 or _is_gap(texts[code]):
            continue
        if (vector := _parsed(texts[code])) is None:
            why = "is not a vector of numbers, such as [0.1, 0.2]."
            if "..." in texts[code]:
                why = "was shortened with ... when it was printed. Save it as a list."
            raise DataError(f"{table.place(row)}: {shown(texts[code])} in {name} {why}{cure}")
        if len(vector) != width:
            raise wrong_length(row, len(vector))
        vectors[row] = vector
    return vectors


def _is_gap(text: str) -> bool:
    return len(text) < 10 and text.lower() in fields.MISSING_NUMBER


def _parsed(text: str, *, lenient: bool = False) -> np.ndarray | None:
    """`lenient` lets the ... of a shortened vector pass, so that `read` can refuse it."""
    if not (found := _VECTOR.fullmatch(text)) or not text.isascii():
        return None
    inside = _SCALAR.sub(r"\1", found[1]) if "np." in text else found[1]
    inside = inside.replace("null", "nan").replace("None", "nan")
    if '"' in inside and "." in inside:  # Some exports write decimals as text.
        inside = inside.replace('"', "")
    if lenient:
        inside = inside.replace("...", "nan")
    if "_" in inside:  # Python would read 1_2 as 12
        return None
    try:
        return np.array(inside.split(",") if "," in inside else inside.split(), float)
    except ValueError:
        return None
