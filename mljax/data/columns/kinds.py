"""Which columns are numbers, which are categories, and which are of no use as features."""

import re
from collections.abc import Iterable

import numpy as np

from mljax.data import fields
from mljax.data.columns import bookkeeping, embeddings
from mljax.data.columns.bookkeeping import DATES, IDENTIFIERS, NAMED_IDENTIFIER
from mljax.data.columns.lookup import select
from mljax.data.errors import DataError, listed, notice, option, shown
from mljax.data.options import Options
from mljax.data.table import Table

MAX_CATEGORIES = 1000
FEW_CATEGORIES = 20

_UNIQUE_TEXT = re.compile(
    r"(?i)(.*[\s_.-])?((file|user)?name|title|text|notes?|comments?|description|e?mail|url|path)"
)
_FREE_TEXT = "free text"


class _NotAFeature(Exception):
    """A column is no feature. The argument says what it holds."""


def choose_features(
    table: Table, taken: Iterable[int], y: np.ndarray | None, options: Options
) -> tuple[list[int], dict[str, list[str]], dict[str, int]]:
    """The feature columns with text, the categories of nominal ones, and the widths of vectors."""
    skipped = {*taken, *select(table, options.drop, "drop")}
    nominal = set(select(table, options.nominal, "nominal"))
    numeric = set(select(table, options.numeric, "numeric"))
    text = set(select(table, options.text, "text"))
    for both, roles in (
        (nominal & numeric, "nominal and numeric"),
        (text & (nominal | numeric), "text and nominal or numeric"),
        (text & skipped, "text and a label, the groups or dropped"),
    ):
        if both:
            raise DataError(f"{shown(table.names[min(both)])} cannot be both {roles}.")
    _check_no_sparse_vector([name for j, name in enumerate(table.names) if j not in skipped])
    columns, categories, widths = [], {}, {}
    left_out: dict[str, list[str]] = {}
    is_sorted = bookkeeping.is_sorted(y)
    for j, name in enumerate(table.names):
        if j in skipped:
            continue
        if j not in text and j not in nominal and (width := embeddings.width_of(table, j)):
            widths[name] = width
        try:
            is_settled = j in numeric or j in text or name in widths
            found = None if is_settled else _categories(table, j, forced=j in nominal)
            is_plain = found is None and not is_settled
            if is_plain and (why := bookkeeping.kind(table, j, is_sorted_by_label=is_sorted)):
                raise _NotAFeature(why)
        except _NotAFeature as reason:
            left_out.setdefault(str(reason), []).append(name)
            continue
        columns.append(j)
        if found:
            categories[name] = found
    which = "; ".join(f"{listed(names)} ({why})" for why, names in left_out.items())
    advice = (
        f"Left out {which}. To keep a column, use {option('text')}, {option('nominal')} or "
        f"{option('numeric')}."
    )
    if not columns:
        raise DataError(f"No column is left to be a feature. {advice if left_out else ''}".strip())
    if left_out:
        notice(advice)
    return columns, categories, widths


def _check_no_sparse_vector(names: list[str]) -> None:
    """Its parts would pass for features, with the indices as amounts."""
    for name in (name.removesuffix(".indices") for name in names if name.endswith(".indices")):
        if f"{name}.values" in names:
            raise DataError(
                f"{shown(name)} holds sparse vectors, as indices and values. Save them as plain "
                f"lists, as Spark's vector_to_array does, or leave it out with {option('drop')}."
            )


def _categories(table: Table, j: int, *, forced: bool) -> list[str] | None:
    """The categories of column `j`, or None if it holds numbers."""
    if j in table.dates and not forced:
        raise _NotAFeature(DATES)
    if table.names[j] in table.saved_index and not forced:
        raise _NotAFeature("a saved index")
    if table.holds_numbers(j) and not forced:
        return None
    codes, texts = table.texts(j)
    counts = np.bincount(codes[codes >= 0], minlength=len(texts))
    if j not in table.untyped:
        if not forced and fields.are_yes_no(texts):
            return None
        if not forced and counts.sum() > FEW_CATEGORIES and counts.max() == 1:
            raise _NotAFeature(IDENTIFIERS)
        return list(texts)
    seen = {text: int(count) for text, count in zip(texts, counts, strict=True) if count}
    if not forced:
        if _are_numbers(table, j, seen):
            return None
        _check_not_free_text(table.names[j], seen)
    if twins := fields.near_twins(seen):
        notice(f"{shown(table.names[j])} has both {listed(twins)}; they are separate categories.")
    return sorted(seen)


def _are_numbers(table: Table, j: int, seen: dict[str, int]) -> bool:
    """Whether a column of text is meant as numbers. If so, any other field in it is an error."""
    filled = {t: count for t, count in seen.items() if t.lower() not in fields.MISSING_NUMBER}
    if not filled or fields.are_yes_no(filled):
        return True
    named_so = NAMED_IDENTIFIER.fullmatch(table.names[j]) and len(seen) == sum(seen.values()) > 1
    if named_so and all(text.isdecimal() or not fields.is_number(text) for text in seen):
        raise _NotAFeature(IDENTIFIERS)
    if fields.are_dates(filled):
        raise _NotAFeature(DATES)
    codes, texts = table.texts(j)
    top = texts[codes[0]]
    may_be_name = table.header_in_doubt and filled.get(top) == 1 and not re.search(r"\d", top)
    if may_be_name and len(filled) > 2 and fields.are_dates(filled.keys() - {top}):
        raise DataError(
            f"{table.place(0)}: {shown(top)} stands above the dates in {shown(table.names[j])}. If "
            f"that {table.unit} is a second header, remove it. If not, use {option('drop')}."
        )
    numbers = sum(count for text, count in filled.items() if fields.is_number(text))
    return 2 * numbers >= sum(filled.values()) or fields.are_amounts(filled)


def _check_not_free_text(name: str, seen: dict[str, int]) -> None:
    distinct, rows = len(seen), sum(seen.values())
    wordy = sum(len(text.split()) for text in seen) >= 3 * distinct
    # In a table of a few rows, even a real category may never repeat.
    telling = rows > 5 or _UNIQUE_TEXT.fullmatch(name) or all(re.search(r"\d", t) for t in seen)
    never_repeats = distinct == rows > 1 and telling
    seldom_repeats = 2 * distinct > rows and (wordy or distinct > FEW_CATEGORIES)
    if never_repeats or seldom_repeats:
        raise _NotAFeature(_FREE_TEXT if wordy else IDENTIFIERS)
    if distinct > MAX_CATEGORIES:
        raise _NotAFeature(f"over {MAX_CATEGORIES:,} different texts")
