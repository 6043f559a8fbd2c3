"""Weka's ARFF, with dense and sparse rows."""

import math
import re
from array import array
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array, vstack

from mljax.data import fields, limits
from mljax.data.errors import DataError, notice, shown
from mljax.data.options import Options
from mljax.data.readers import arff_labels, foreign, plain_numbers
from mljax.data.readers import arff_syntax as syntax
from mljax.data.readers.arff_syntax import CLOSE, COMMA, MISSING, OPEN, Word
from mljax.data.source import count_lines, filled_lines
from mljax.data.table import Table

_KINDS = {
    **dict.fromkeys(("numeric", "real", "integer"), "numeric"),
    "string": "string",
    "date": "date",
}
_FEW_VALUES = 100  # Each costs a pass over its columns.


@dataclass
class _Attribute:
    name: str
    kind: str
    codes: dict[str, int] = field(default_factory=dict)
    """Code 0 is what a sparse row leaves out: the first declared value, or the empty string."""
    respelled: dict[str, int] = field(default_factory=dict)

    def plain_reader(self) -> Callable[[str], float]:
        """Reads the usual unquoted value, and raises for any other."""
        if self.kind == "numeric":
            return float
        usual: dict[str, float] = {**self.codes, "?": math.nan} if self.kind == "nominal" else {}
        return usual.__getitem__

    def read(self, word: Word) -> float:
        if word == MISSING:
            return math.nan
        if self.kind == "numeric":
            try:
                return float(word.text.replace("_", " ").replace("−", "-"))
            except ValueError:
                raise DataError(
                    f"{shown(word.text)} in {shown(self.name)} is not a number."
                ) from None
        if self.kind != "nominal":
            return self.codes.setdefault(word.text, len(self.codes))
        if word.text in self.codes:
            return self.codes[word.text]
        if word.text not in self.respelled:
            self.respelled[word.text] = self._code_alike(word)
        return self.respelled[word.text]

    def _code_alike(self, word: Word) -> int:
        """Accepts 1.0 for 1, and TRUE for true."""
        amount = fields.number(word.text) if fields.is_number(word.text) else None
        alike = [
            code
            for text, code in self.codes.items()
            if fields.folded(text) == fields.folded(word.text)
            or (amount is not None and fields.number(text) == amount)
        ]
        if len(alike) != 1:
            raise DataError(f"{shown(word.text)} is not a declared value of {shown(self.name)}.")
        return alike[0]


def read(text: str, options: Options, *, path: Path) -> Table:
    start = found.start() if (found := re.search(r"(?im)^[ \t]*@data\b", text)) else len(text)
    foreign.check_arff_header(text[:start])
    relation, attributes, number = _header(filled_lines(text))
    if text.count("\n") > limits.MAX_ROWS:
        limits.check_shape(count_lines(text, start, r"[^\S\n]*+(?:%.*)?"), len(attributes))
    rows = _Rows(attributes)
    try:
        body = plain_numbers.start_of(text, number + 1)
        for first, block, numbers in plain_numbers.blocks(text, body, rows.as_numbers):
            if numbers is not None:
                rows.add_numbers(numbers, first)
            else:
                for place, line in filled_lines(block):
                    rows.add(line, number := first + place - 1)
        if not rows.lines:
            raise DataError("no rows follow @data. Is the file truncated?")
    except DataError as error:
        raise DataError(f"line {number}: {error}") from None
    limits.check_shape(len(rows.lines), len(attributes))
    if rows.weighted:
        notice("Its instance weights are ignored: every row counts once.")
    table = Table(
        [attribute.name for attribute in attributes],
        rows.matrix(),
        {j: tuple(a.codes) for j, a in enumerate(attributes) if a.kind != "numeric"},
        untyped={j for j, a in enumerate(attributes) if a.kind in ("string", "date")},
        dates={j for j, a in enumerate(attributes) if a.kind == "date"},
        lines=rows.lines,
    )
    table.own_labels = partial(arff_labels.find, table.index, relation, path, options)
    return table


def _header(lines: Iterator[tuple[int, str]]) -> tuple[str, list[_Attribute], int]:
    """The relation's name, the attributes and the number of the @data line."""
    relation, number = "", 1
    attributes: dict[str, _Attribute] = {}
    try:
        for number, line in lines:
            if not (words := syntax.words(line)):
                continue
            keyword = words[0].text.lower()
            if keyword == "@relation" and not attributes:
                relation = " ".join(word.text for word in words[1:])
            elif keyword == "@attribute":
                attribute = _attribute(words[1:])
                if attributes.setdefault(attribute.name, attribute) is not attribute:
                    raise DataError(f"{shown(attribute.name)} is declared twice.")
            elif keyword == "@data" and attributes and len(words) == 1:
                return relation, list(attributes.values()), number
            else:
                expected = "@attribute or @data" if attributes else "@relation or @attribute"
                raise DataError(f"expected {expected}, but found {shown(line)}.")
        raise DataError("the file ends before @data. Is it truncated?")
    except DataError as error:
        raise DataError(f"line {number}: {error}") from None


def _attribute(words: list[Word]) -> _Attribute:
    if len(words) < 2 or words[0] in (OPEN, CLOSE, COMMA):
        raise DataError("@attribute needs a name and a type.")
    words = _without_attribute_weight(words)
    name, kind = words[0].text, words[1].text.lower()
    if words[1] == OPEN:
        if words[-1] != CLOSE:
            raise DataError(f"the values of {shown(name)} do not end with '}}'.")
        declared = [word.text for word in syntax.values(words[2:-1])]
        if not declared or len(set(declared)) < len(declared):
            raise DataError(f"{shown(name)} must declare one or more values, each once.")
        return _Attribute(name, "nominal", {text: code for code, text in enumerate(declared)})
    if kind == "relational":
        raise DataError(f"{shown(name)} is relational, and multi-instance data is not supported.")
    # A date may be followed by its format, and a number by its range.
    if kind not in _KINDS or (kind != "date" and words[2:] and words[2].text[:1] not in "[("):
        raise DataError(
            f"{shown(name)} has the unknown type {shown(syntax.joined(words[1:]).text)}. The types "
            "are numeric, string, date and {values}, and a name with spaces needs quotes."
        )
    return _Attribute(name, _KINDS[kind], {} if _KINDS[kind] == "numeric" else {"": 0})


def _without_attribute_weight(words: list[Word]) -> list[Word]:
    """Weka writes a weight after the type, as in `x numeric {0.5}`."""
    if len(words) < 5 or (words[-3], words[-1]) != (OPEN, CLOSE):
        return words
    if not fields.is_number(words[-2].text):
        name, weight = shown(words[0].text), shown(words[-2].text)
        raise DataError(f"the weight {weight} of {name} is not a number.")
    if fields.number(words[-2].text) != 1:
        notice("Its attribute weights are ignored: every value is read as it stands.")
    return words[:-3]


def _are_different_numbers(declared: tuple[str, ...]) -> bool:
    """Not so for a string or a date, which always has the empty text."""
    amounts = {fields.number(text) if fields.is_number(text) else None for text in declared}
    return None not in amounts and len(amounts) == len(declared) <= _FEW_VALUES


class _Rows:
    """Collects rows in flat buffers, at 8 bytes a dense entry and 12 a sparse one."""

    def __init__(self, attributes: list[_Attribute]) -> None:
        self.attributes = attributes
        self.readers = [attribute.plain_reader() for attribute in attributes]
        self.dense, self.data = array("d"), array("d")
        self.indices, self.indptr = array("i"), array("i", [0])
        self.lines, self.is_sparse = array("i"), array("b")
        self.weighted = False
        self.by_declared: dict[tuple[str, ...], list[int]] = {}
        for j, attribute in enumerate(attributes):
            if attribute.kind != "numeric":
                self.by_declared.setdefault(tuple(attribute.codes), []).append(j)
        self.are_numbers = all(map(_are_different_numbers, self.by_declared))

    def as_numbers(self, block: str) -> plain_numbers.Block | None:
        """All these lines at once, if they are dense rows of numbers that are allowed."""
        width = len(self.attributes)
        if not (self.are_numbers and (found := plain_numbers.parsed(block, width, ",", ".", "?"))):
            return None
        values = found.values
        for declared, columns in self.by_declared.items():
            written = values[:, columns]
            codes = np.full(written.shape, np.nan)
            for code, text in enumerate(declared):
                codes[written == fields.number(text)] = code
            if (np.isnan(codes) != np.isnan(written)).any():
                return None
            values[:, columns] = codes
        return found

    def add_numbers(self, block: plain_numbers.Block, first: int) -> None:
        self.dense.frombytes(block.values.data.cast("B"))
        self.is_sparse.frombytes(bytes(len(block.values)))
        self.lines.frombytes(block.line_numbers(first))

    def add(self, line: str, number: int) -> None:
        if line[0] == "%":
            return
        try:
            indices, values = self._parse_plain(line)
        except (ValueError, LookupError):
            indices, values = self._parse_any(line)
        if indices is None:
            self.dense.extend(values)
        else:
            self.indices.extend(indices)
            self.data.extend(values)
            self.indptr.append(len(self.data))
        self.is_sparse.append(indices is not None)
        self.lines.append(number)

    def _parse_plain(self, line: str) -> tuple[list[int] | None, list[float]]:
        """The usual row, by `str.split`. Anything else raises, and is left to `_parse_any`."""
        if "'" in line or '"' in line or "%" in line or "_" in line or "{" in line[1:]:
            raise ValueError
        if line[0] != "{":
            texts = line.replace(", ", ",").split(",")
            return None, [read(text) for read, text in zip(self.readers, texts, strict=True)]
        pairs = [entry.split() for entry in line[1:-1].split(",")]
        indices = [int(index) for index, _ in pairs]
        if line[-1] != "}" or min(indices) < 0 or len(set(indices)) < len(indices):
            raise ValueError
        return indices, [self.readers[j](pair[1]) for j, pair in zip(indices, pairs, strict=True)]

    def _parse_any(self, line: str) -> tuple[list[int] | None, list[float]]:
        words = self._without_weight(syntax.words(line))
        if words[0] == OPEN:
            return self._sparse(words)
        found = syntax.values(words)
        # To Weka, spaces separate values even on a line that has commas.
        if len(apart := [word for word in words if word != COMMA]) == len(self.attributes):
            if len(found) < len(apart):
                self._check_spaces_separate(words)
            found = apart
        if len(found) != len(self.attributes):
            hint = " Is the file truncated?" if len(found) < len(self.attributes) else ""
            raise DataError(
                f"expected {len(self.attributes)} values, but found {len(found)}.{hint}"
            )
        return None, [a.read(word) for a, word in zip(self.attributes, found, strict=True)]

    def _check_spaces_separate(self, words: list[Word]) -> None:
        """A row that lacks one value and has a space in another also has the right count."""
        for attribute, group in zip(self.attributes, syntax.between_commas(words), strict=False):
            text = syntax.joined(group).text
            may_be_one = {
                "numeric": re.fullmatch(r"-?[1-9]\d{0,2}( \d{3})* 0\d\d", text),
                "nominal": text in attribute.codes,
            }.get(attribute.kind, not any(word.quoted for word in group))
            if len(group) > 1 and (may_be_one or words[-1] == COMMA):
                raise DataError(
                    f"{shown(text)} may be one value or several. Put a comma between values, and "
                    "write ? for a missing one."
                )

    def _without_weight(self, words: list[Word]) -> list[Word]:
        if len(words) < 4 or (words[-3], words[-1]) != (OPEN, CLOSE):
            return words
        if not fields.is_number(words[-2].text):
            raise DataError(f"the instance weight {shown(words[-2].text)} is not a number.")
        self.weighted |= fields.number(words[-2].text) != 1
        return words[:-3] if words[-4] != COMMA or len(words) == 4 else words[:-4]

    def _sparse(self, words: list[Word]) -> tuple[list[int], list[float]]:
        if words[-1] != CLOSE:
            raise DataError("the sparse row does not end with '}'. Is the file truncated?")
        row: dict[int, float] = {}
        for index, *value in syntax.entries(words[1:-1]):
            if not (index.text.isdecimal() and len(value) == 1):
                entry = shown(syntax.joined([index, *value]).text)
                raise DataError(f"{entry} is not an index and a value.")
            if len(index.text) > 18 or (j := int(index.text)) >= len(self.attributes):
                raise DataError(
                    f"the index {shown(index.text)} is beyond the {len(self.attributes)} "
                    "declared attributes, which count from 0."
                )
            if j in row:
                raise DataError(f"the index {j} occurs twice.")
            row[j] = self.attributes[j].read(value[0])
        return list(row), list(row.values())

    def matrix(self) -> Any:
        width = len(self.attributes)
        dense = np.frombuffer(self.dense).reshape(-1, width)
        if len(dense) == len(self.lines):
            return dense
        buffers = tuple(map(np.asarray, (self.data, self.indices, self.indptr)))
        sparse = csr_array(buffers, (len(self.indptr) - 1, width))
        if not len(dense):
            return sparse
        stacked_order = np.argsort(self.is_sparse, kind="stable")
        return vstack([csr_array(dense), sparse], format="csr")[np.argsort(stacked_order)]
