"""Plain fields such as sport;news: what separates their tags, and what is part of one."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from itertools import pairwise

import numpy as np

from mljax.data.columns.tags import syntax
from mljax.data.columns.tags.column import Column, is_placeholder
from mljax.data.errors import DataError, listed, notice, option, shown

# The second kind is looked for only in a column that has none of the first.
_SEPARATORS = (";|,", "\n\t，；、")
_FEWEST_ROWS = 5  # In which two tags are together, before that is more than chance.


def find_separator(column: Column, usual: str | None, known: Collection[str]) -> str | None:
    """`usual` is the separator of an earlier file, which settles this one if it cannot be told."""
    texts = [text for text in set(column.plain.values()) - set(known) if not is_placeholder(text)]

    def separates(mark: str) -> bool:
        rows = [row for text in texts if mark in text and len(row := syntax.split(text, mark)) > 1]
        if rows and mark == "," and column.has_one_tag_each:
            return _are_lists(column, rows, texts, known)
        return bool(rows)

    found = [*filter(separates, _SEPARATORS[0])] or [*filter(separates, _SEPARATORS[1])]
    if usual and (not found or separates(usual)):
        return usual
    if len(found) == 1:
        return found[0]
    spaced = sorted(text for text in texts if len(text.split()) > 1)
    if column.has_one_tag_each:
        alone = {*texts, *known}
        spaced = [text for text in spaced if alone.issuperset(text.split())]
    if found:
        doubt = f"has {' and '.join(map(repr, found))}, and either could separate tags"
        cure = ""
    elif spaced:
        doubt = f"has {shown(spaced[0])}, which could be one tag or several"
        cure = " to a space, or to ; if it is one tag"
    else:
        _notice_joined(column, texts)
        return None
    raise DataError(
        f"The column {shown(column.name)} {doubt}. Set {option('tag_separator')}{cure}."
    )


def _are_lists(
    column: Column, rows: list[list[str]], texts: list[str], known: Collection[str]
) -> bool:
    """Where a field mostly has one tag, "Asthma, severe" is one, unless a field starts "severe"."""
    starts = {*known, *(syntax.split(text, ",")[0] for text in texts)}
    if any(re.search(r",\S", text) for text in texts) or any(starts & {*row[1:]} for row in rows):
        return True
    notice(
        f"{shown(', '.join(min(rows)))} in {shown(column.name)} is read as one tag. If commas "
        f"separate tags, set {option('tag_separator')}."
    )
    return False


def _notice_joined(column: Column, texts: list[str]) -> None:
    """A tag may hold a / or a +. It is suspect only if its parts are tags too."""
    alone = {text.strip("#@") for text in texts}
    for text in sorted(texts):
        parts = re.split(r"[/\\+&#@:~^]+", text.strip("#@"))
        if len(parts) > 1 and alone.issuperset(parts):
            notice(
                f"{shown(text)} in {shown(column.name)} is read as one tag. If it is several, set "
                f"{option('tag_separator')}."
            )
            return


def tags_of(
    column: Column, separator: str | None, known: Collection[str] | None, *, is_given: bool
) -> dict[int, list[str]]:
    """The tags in each of the column's distinct fields. A separator that `is_given` always cuts."""
    rows = {
        code: [text] if is_placeholder(text) else syntax.split(text, separator)
        for code, text in column.plain.items()
    }
    if separator == "," and not is_given:
        known = known and set(known)
        if known is None:
            glued = _inseparable(column, rows)
        else:
            glued = {pair for name in known for pair in pairwise(name.split(", "))}
        rows = {code: _rejoined(row, glued, known) for code, row in rows.items()} if glued else rows
    return column.lists | rows


def _inseparable(column: Column, rows: dict[int, list[str]]) -> set[tuple[str, str]]:
    """Neighbours that are parts of one tag, as forms save "Singing, alone or in a choir"."""
    heights = np.bincount(column.codes[column.codes >= 0], minlength=len(column.texts))
    after: dict[str, set[str]] = defaultdict(set)
    before: dict[str, set[str]] = defaultdict(set)
    together: Counter[tuple[str, str]] = Counter()
    for code, row in rows.items():
        for first, second in pairwise(["", *row, ""]):
            after[first].add(second)
            before[second].add(first)
            together[first, second] += heights[code] * (f"{first}, {second}" in column.plain[code])
    # Where each field starts with a capital, a part that does not is no tag of its own.
    has_capitals = not any(tag[:1].islower() for tag in after[""])
    glued, suspects = set(), []
    for first, seconds in after.items():
        is_bound = all(second and before[second] == {first} for second in seconds)
        if not (first and is_bound) or sum(together[first, s] for s in seconds) < _FEWEST_ROWS:
            continue
        are_phrases = len(seconds) == 1 or all(" " in second for second in seconds)
        if has_capitals and are_phrases and all(second[0].islower() for second in seconds):
            glued |= {(first, second) for second in seconds}
        elif len(seconds) == 1:
            suspects.append((first, *seconds))
    if glued:
        notice(
            f"Read {listed(sorted(map(', '.join, glued)))} in {shown(column.name)} as one tag "
            f"each. To cut at every comma, set {option('tag_separator')} to it."
        )
    for first, second in suspects[:1]:
        notice(
            f"{shown(first)} and {shown(second)} in {shown(column.name)} always stand together, "
            "but are read as two tags. If they are one, put it in quotes or take its comma out."
        )
    return glued


def _rejoined(
    row: list[str], glued: set[tuple[str, str]], known: Collection[str] | None
) -> list[str]:
    tags = row[:1]
    for pair in pairwise(row):
        if pair in glued and not (known and all(part in known for part in pair)):
            tags[-1] += f", {pair[1]}"
        else:
            tags.append(pair[1])
    return tags
