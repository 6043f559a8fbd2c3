"""Tables with one tag a line, whose lines become a row for each key."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mljax.data.columns.bookkeeping import FEWEST_ROWS, NAMED_IDENTIFIER
from mljax.data.columns.lookup import among, select
from mljax.data.columns.tags import verdicts
from mljax.data.columns.text import written
from mljax.data.errors import DataError, counted, notice, option, shown
from mljax.data.options import Options
from mljax.data.table import Merged, Table

_MOST_WITNESSES = 50  # Columns that are looked at to tell whether lines belong together.
_ANNOTATION = re.compile(r"(?i)annotat|rater|label|tag|user|source|time|date|_at$|_by$")


def keys(table: Table, options: Options) -> list[int]:
    """The columns to merge by. A model's own serve for a file that has them, and labels."""
    if options.merge_by is not None:
        return (
            [] if _is_off(table, options.merge_by) else select(table, options.merge_by, "merge_by")
        )
    if not (options.encoding and (names := options.remembered("merge_by"))) or names == "none":
        return []
    found = [j for name in names if (j := table.find(name)) is not None]
    has_labels = among(table.names, options.tag_columns or options.encoding["labels"][:1])
    return found if has_labels and len(found) == len(names) else []


def _is_off(table: Table, spec: object) -> bool:
    return spec == "none" and table.find("none") is None


def reading(table: Table, options: Options) -> dict[str, str | list[str]]:
    """What an encoding remembers."""
    if options.merge_by is None:
        return {}
    return {"merge_by": [table.names[j] for j in keys(table, options)] or "none"}


def keyed(table: Table, options: Options) -> Table:
    """The table, with the row that each line belongs to. Rows follow their first lines."""
    if not (columns := keys(table, options)):
        return table
    numbers: dict[tuple[str, ...], int] = {}
    found = []
    for line, key in enumerate(zip(*(written(table, j) for j in columns), strict=True)):
        if not any(key):
            raise DataError(f"{table.place(line)} has no key in {shown(table.names[columns[0]])}.")
        found.append(numbers.setdefault(key, len(numbers)))
    if options.merge_by is None and len(numbers) < len(table):
        notice(
            f"Merged its {len(table):,} lines into {counted(len(numbers), 'row')} by "
            f"{shown(table.names[columns[0]])}, as in training. To keep each, set "
            f"{option('merge_by')} to none."
        )
    return replace(table, merged=Merged(np.array(found), len(numbers)))


def rows(table: Table) -> Table:
    """The first line of each row."""
    return table if table.merged is None else table.take(table.merged.first_lines())


def check_agreement(table: Table, columns: Sequence[int]) -> None:
    """The lines of a row must have the same features."""
    for j in columns if table.merged else ():
        if (lines := table.varies_in_a_row(j)) is None:
            continue
        texts = written(table.take(np.array(lines)), j)
        first, second = (
            f"{shown(t)} at {table.place(k)}" for t, k in zip(texts, lines, strict=True)
        )
        verdict = "If it says whether a line's tag applies, call it verdict. If not, correct"
        raise DataError(
            f"Lines with the same key disagree: {shown(table.names[j])} is {first}, but {second}. "
            f"{verdict if len(table.texts(j)[1]) <= 3 else 'Correct'} it, or leave it out with "
            f"{option('drop')}."
        )


def seeming_key(
    table: Table, y: np.ndarray, labels: Sequence[int], documents: list[int], options: Options
) -> str | None:
    """Why a table that is not merged is plainly one of a tag a line, and the cure. Or None.

    Then a key repeats with the same features, and next to never with the same tag. In data with
    one class a row, equal rows mostly have the same class.
    """
    is_told = table.merged or options.settled("merge_by") == "none" or options.has_first_rules
    if is_told or table.is_sparse or table.labels_fixed or (y > 0).sum() >= 1.5 * y.shape[0]:
        return None
    ignored = {*labels, *table.vectors, *among(table.all_names, options.groups)}
    names = {j: name for j, name in enumerate(table.names) if j not in ignored}
    named = [j for j, name in names.items() if NAMED_IDENTIFIER.fullmatch(name)]
    # What is said of each tag, and by whom and when, differs among the lines of a row.
    ignored |= {*named, *among(table.all_names, options.drop), *table.dates}
    others = [j for j, name in names.items() if not (j in ignored or _is_about_the_tag(name))]
    tags = table.row_hashes(labels)
    for j in dict.fromkeys([*named[:_MOST_WITNESSES], *documents, *others[:3]]):
        is_likely = j in named or j in documents
        codes = table.texts(j)[0] if j in table.categories else _codes(table.column(j))
        codes = np.where(codes < 0, codes.max() + 1 + np.arange(len(codes)), codes)
        distinct, codes = np.unique(codes, return_inverse=True)
        repeats = len(table) - len(distinct)
        if repeats < len(table) / (50 if is_likely else 10) or not repeats:
            continue
        if not is_likely and len(distinct) <= max(FEWEST_ROWS, len(table) / 10):
            continue
        if len(np.unique(tags + codes.astype(np.uint64))) - len(distinct) < 0.9 * repeats:
            continue
        trial = replace(table, merged=(merged := Merged(codes, len(distinct))))
        witnesses = documents or [k for k in others if k != j][:_MOST_WITNESSES]
        differing = [k for k in witnesses if trial.varies_in_a_row(k)]
        agreeing = len(witnesses) - len(differing)
        # One column of yes and no may say whether each tag applies.
        has_verdict = not documents and any(len(np.unique(table.column(k))) == 2 for k in differing)
        if agreeing < max(0.8 * (len(witnesses) - has_verdict), not is_likely, has_verdict):
            continue
        starts = merged.first_lines()[codes]
        line = int((tags != tags[starts]).argmax())
        return (
            f"It seems to have one tag a line: {table.place(starts[line])} and {table.place(line)} "
            f"have the same {shown(table.names[j])}, but other labels. To make one row of such "
            f"lines, set {option('merge_by')} to {shown(table.names[j])}. If each is a row of its "
            "own, set it to none."
        )
    return None


def _is_about_the_tag(name: str) -> bool:
    return verdicts.is_named(name) or bool(_ANNOTATION.search(name))


def _codes(column: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(column), -1, np.unique(column, return_inverse=True)[1])
