"""Columns that are read as they are written: the documents, and those that are only copied."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from mljax.data import shaped, tfidf
from mljax.data.columns.encoding import Encoding
from mljax.data.columns.lookup import select
from mljax.data.columns.tags import syntax
from mljax.data.errors import DataError, counted, listed, notice
from mljax.data.options import Options
from mljax.data.table import Table

_TOKENS = re.compile(r"""\[[\[\s]*['"\]]""")


def written(table: Table, j: int) -> list[str]:
    """Each row's text in column `j`, which is empty if it has none."""
    if j in table.written:
        return table.written[j]
    codes, texts = table.texts(j, as_written=True)
    return [texts[code] if code >= 0 else "" for code in codes.tolist()]


def kept(table: Table, options: Options) -> dict[str, list[str]] | None:
    columns = select(table, options.keep, "keep")
    return {table.names[j]: written(table, j) for j in columns} or None


def documents(table: Table, columns: Sequence[int], options: Options) -> list[str]:
    """Each row's text in all of `columns`."""
    read = str if options.has_first_rules else document
    cells = zip(*(written(table, j) for j in columns), strict=True)
    return ["\n".join(map(read, row)) for row in cells]


def document(text: str) -> str:
    """A list of tokens, or of lists of them, is the text that they spell."""

    def tokens(value: Any) -> Iterator[str]:
        if isinstance(value, list):
            for item in value:
                yield from tokens(item)
        elif isinstance(value, str):
            yield value
        elif value is not None:
            raise ValueError("not a token")

    if text[-1:] == "]" and _TOKENS.match(text):
        with suppress(ValueError, RecursionError):
            return " ".join(tokens(syntax.literal(text))).encode(errors="replace").decode()
    return text


def with_terms(
    others: Any, table: Table, columns: Sequence[int], encoding: Encoding, options: Options
) -> tuple[tfidf.Corpus, Any]:
    """The text in `columns`, and its TF-IDF after `others`. A new encoding gets its vocabulary."""
    text, corpus = encoding["text"], tfidf.Corpus(documents(table, columns, options))
    if text["vocabulary"]:
        terms = tfidf.Transform(text["vocabulary"])(list(corpus.documents))
    else:
        text["vocabulary"], terms = corpus.fit(table.train)
        if not terms.shape[1]:
            names = listed([table.names[j] for j in columns])
            raise DataError(
                f"No word of {names} is in two rows, so nothing can be learned from it."
            )
        encoding["fill"] += [0.0] * terms.shape[1]
        if others.shape[1]:
            encoding["version"], text["ranges"] = 3, shaped.ranges(others, table.train)
    notice_blank(table, columns, np.diff(terms.indptr) == 0)
    return corpus, shaped.beside(others, text.get("ranges"), terms)


def notice_blank(table: Table, columns: Sequence[int], is_blank: np.ndarray) -> None:
    if is_blank.any():
        names = listed([table.names[j] for j in columns])
        rows, first = counted(int(is_blank.sum()), "row"), table.place(int(is_blank.argmax()))
        notice(f"The text in {names} is empty or wholly unfamiliar in {rows}, first at {first}.")
