"""Columns that are read as they are written: the documents, and those that are only copied."""

from collections.abc import Sequence
from typing import Any

from mljax.data import shaped, tfidf
from mljax.data.columns.encoding import Encoding
from mljax.data.columns.lookup import select
from mljax.data.errors import DataError, counted, listed, notice
from mljax.data.options import Options
from mljax.data.table import Table


def written(table: Table, j: int) -> list[str]:
    """Each row's text in column `j`, which is empty if it has none."""
    if j in table.written:
        return table.written[j]
    codes, texts = table.texts(j, as_written=True)
    return [texts[code] if code >= 0 else "" for code in codes.tolist()]


def kept(table: Table, options: Options) -> dict[str, list[str]] | None:
    columns = select(table, options.keep, "keep")
    return {table.names[j]: written(table, j) for j in columns} or None


def with_terms(
    others: Any, table: Table, columns: Sequence[int], encoding: Encoding
) -> tuple[tfidf.Corpus, Any]:
    """The text in `columns`, and its TF-IDF after `others`. A new encoding gets its vocabulary."""
    text, names = encoding["text"], listed([table.names[j] for j in columns])
    cells = zip(*(written(table, j) for j in columns), strict=True)
    corpus = tfidf.Corpus(["\n".join(row) for row in cells])
    if text["vocabulary"]:
        terms = tfidf.transform(text["vocabulary"], list(corpus.documents))
    else:
        text["vocabulary"], terms = corpus.fit(table.train)
        if not terms.shape[1]:
            raise DataError(
                f"No word of {names} is in two rows, so nothing can be learned from it."
            )
        encoding["fill"] += [0.0] * terms.shape[1]
        if others.shape[1]:
            encoding["version"], text["ranges"] = 3, shaped.ranges(others, table.train)
    if (is_blank := terms.indptr[1:] == terms.indptr[:-1]).any():
        rows, first = counted(int(is_blank.sum()), "row"), table.place(int(is_blank.argmax()))
        notice(f"The text in {names} is empty or wholly unfamiliar in {rows}, first at {first}.")
    return corpus, shaped.beside(others, text.get("ranges"), terms)
