"""The labels that a column's tags name."""

import re
from collections.abc import Iterable, Sequence

from mljax.data import fields
from mljax.data.columns.tags.column import Column, is_gap, is_placeholder
from mljax.data.errors import counted, listed, notice, shown

# North America, and tags about programming.
_ALSO_TAGS = ("na", "nan", "nil", "null", "undefined")
_WITH_VALUE = re.compile(r"(?i).+[:=] ?(-?[\d.]+|true|false|yes|no|[ynft])")
_RUN_TOGETHER = re.compile(r"[-/:_01]+|[-/:_YN]+|[-/:_TF]+")


def by_class(
    column: Column, tags: dict[int, list[str]], classes: list[str]
) -> dict[int, list[str]]:
    """With each class's name in place of its number. Hugging Face writes -1 for no class."""
    names = {str(number): name for number, name in enumerate(classes)} | {"-1": ""}
    names |= {name: name for name in classes if name not in names}
    for code, row in tags.items():
        if any(tag.isdecimal() and tag not in names for tag in row):
            raise column.error(code, f"names no class: there are {len(classes):,}.")
    return {code: [names.get(tag, tag) for tag in row] for code, row in tags.items()}


def names_and_places(
    column: Column, tags: dict[int, list[str]], known: Sequence[str] | None, *, masks: bool
) -> tuple[list[str], dict[str, int] | None]:
    """The labels' names, and each tag's place among them, or None if there is no tag at all.

    Without `known` names, tags are sorted. `masks` says that a missing field is not "no tag".
    """
    written = {
        tag
        for row in (*tags.values(), *column.denied.values(), *column.undecided.values())
        for tag in row
        if tag
    }
    found = in_order(written - _placeholders(column, tags, written, known))
    names = found if known is None else list(known)
    if not found:
        return names, None
    blanks = [tag for tag in sorted(written.difference(found)) if not (masks and is_gap(tag))]
    if blanks:
        notice(f"Read {listed(blanks)} in {shown(column.name)} as no tag.")
    if known is None and (twins := fields.near_twins(names)):
        notice(f"{shown(column.name)} has both {listed(twins)}; they are separate labels.")
    if known is None:
        _notice_values(column, found, max(map(len, tags.values())))
    places = places_among(found, names)
    if unseen := [tag for tag in found if tag not in places]:
        notice(f"Ignored {counted(len(unseen), 'tag')} not seen in training: {listed(unseen)}.")
    return names, places


def _notice_values(column: Column, tags: list[str], most_in_a_row: int) -> None:
    """Such tags are possible, but are more often the labels' values."""
    if most_in_a_row > 1 and all(map(_WITH_VALUE.fullmatch, tags)):
        cure = "If they end in values, list only the names that apply"
    elif most_in_a_row == 1 and all(map(_RUN_TOGETHER.fullmatch, tags)) and tags[-1][2:]:
        cure = "If they are vectors, put commas between their values"
    else:
        return
    notice(f"Read {listed(tags, 3)} in {shown(column.name)} as the names of tags. {cure}.")


def _placeholders(
    column: Column, tags: dict[int, list[str]], written: set[str], known: Sequence[str] | None
) -> set[str]:
    """Those of the `written` tags that stand for no tag."""
    suspects = set(filter(is_placeholder, written)).difference(known or ())
    suspects -= {tag for row in column.denied.values() for tag in row}  # Such as {"none": 0}.
    if not suspects or known is not None:
        return suspects
    real = {
        tag
        for code, row in tags.items()
        for tag in suspects.intersection(row)
        if (code in column.lists or tag.lower() in _ALSO_TAGS) and not all(map(is_placeholder, row))
    } | {
        "NA"  # Programs write no quotes around an NA that is missing.
        for code, row in column.lists.items()
        if "NA" in row and re.search("['\"]NA['\"]", column.texts[code])
    }
    if real:
        notice(f"Kept {listed(sorted(real))} in {shown(column.name)} as it seems to be a tag.")
    return suspects - real


def places_among(tags: list[str], names: list[str]) -> dict[str, int]:
    """Each tag's place among `names`, if it has one. "News" finds "news", and "1" finds "1.0"."""

    def meaning(tag: str) -> str:
        return re.sub(r"^(\d+)\.0*$", r"\1", fields.folded(tag))

    exact = {name: k for k, name in enumerate(names)}
    alike = {meaning(name): k for k, name in enumerate(names)}
    places = {tag: exact.get(tag, alike.get(meaning(tag))) for tag in tags}
    return {tag: k for tag, k in places.items() if k is not None}


def in_order(tags: Iterable[str]) -> list[str]:
    """Numbers by their size, and then names."""
    return sorted(tags, key=lambda tag: (len(tag) if tag.isdecimal() else 2**31, tag))
