"""Fields such as sport;news, which name the labels that apply."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from mljax.data import fields
from mljax.data.columns import labels
from mljax.data.columns.tags import syntax
from mljax.data.columns.tags.column import Column, is_placeholder
from mljax.data.errors import DataError, counted, listed, notice, option, shown

# The second kind is looked for only in a column that has none of the first.
_SEPARATORS = (";|,", "\n\t，；、")
# North America, and tags about programming.
_ALSO_TAGS = ("na", "nan", "nil", "null", "undefined")
_WITH_VALUE = re.compile(r"(?i).+[:=] ?(-?[\d.]+|true|false|yes|no|[ynft])")
_RUN_TOGETHER = re.compile(r"[-/:_01]+|[-/:_YN]+|[-/:_TF]+")


def find_separator(column: Column, usual: str | None, known: Sequence[str]) -> str | None:
    """`usual` is the separator of an earlier file, which settles this one if it cannot be told."""
    texts = [text for text in set(column.plain.values()) - set(known) if not is_placeholder(text)]

    def separates(mark: str) -> bool:
        return any(mark in text and len(syntax.split(text, mark)) > 1 for text in texts)

    found = [*filter(separates, _SEPARATORS[0])] or [*filter(separates, _SEPARATORS[1])]
    if usual and (not found or separates(usual)):
        return usual
    if len(found) == 1:
        return found[0]
    if found:
        doubt = f"has {' and '.join(map(repr, found))}, and either could separate tags"
    elif spaced := sorted(text for text in texts if len(text.split()) > 1):
        doubt = f"has {shown(spaced[0])}, which could be one tag or several"
    else:
        _notice_joined(column, texts)
        return None
    raise DataError(f"The column {shown(column.name)} {doubt}. Set {option('tag_separator')}.")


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


def to_labels(
    column: Column, separator: str | None, known: Sequence[str] | None
) -> tuple[np.ndarray | None, list[str]]:
    """The labels and their names. Without `known` names, tags are sorted."""
    tags = column.lists | {
        code: [text] if is_placeholder(text) else syntax.split(text, separator)
        for code, text in column.plain.items()
    }
    written = {tag for row in tags.values() for tag in row if tag}
    found = in_order(written - _placeholders(column, tags, written, known))
    names = found if known is None else list(known)
    if not found:
        return None, names
    if blanks := sorted(written.difference(found)):
        notice(f"Read {listed(blanks)} in {shown(column.name)} as no tag.")
    if known is None and (twins := fields.near_twins(names)):
        notice(f"{shown(column.name)} has both {listed(twins)}; they are separate labels.")
    if known is None:
        _notice_values(column, found, max(map(len, tags.values())))
    places = places_among(found, names)
    if unseen := [tag for tag in found if tag not in places]:
        notice(f"Ignored {counted(len(unseen), 'tag')} not seen in training: {listed(unseen)}.")
    labels.check_size(max(len(column.codes), len(column.texts)), len(names), size=6)
    patterns = np.zeros((len(column.texts) + 1, len(names)), bool)  # the last is for empty fields
    for code, row in tags.items():
        patterns[code, [places[tag] for tag in row if tag in places]] = True
    return patterns[column.codes].astype(np.int32), names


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
