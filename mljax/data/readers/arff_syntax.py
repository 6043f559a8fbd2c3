"""The words of an ARFF line: quotes, escapes, comments and braces."""

import re
from typing import NamedTuple

from mljax.data.errors import DataError
from mljax.data.fields import composed

_TOKEN = re.compile(
    r"""\s*+(?:
        '(?P<single>(?:[^'\\]|\\.)*+)' | "(?P<double>(?:[^"\\]|\\.)*+)"
        | (?P<bare>[,{}] | [^\s,{}%'"][^\s,{}%]*) | %.* | (?P<unclosed>.)
    )""",
    re.VERBOSE,
)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|[0-3][0-7]{2}|.)")
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}


class Word(NamedTuple):
    text: str
    quoted: bool = False


COMMA, OPEN, CLOSE, MISSING = Word(","), Word("{"), Word("}"), Word("?")


def words(line: str) -> list[Word]:
    """The line's words and punctuation, up to any comment."""
    found = []
    for token in _TOKEN.finditer(line):
        kind = token.lastgroup
        if kind == "unclosed":
            raise DataError("a quote is not closed. Is the file truncated?")
        if kind == "bare":
            found.append(Word(composed(token[kind])))
        elif kind:
            found.append(Word(composed(_ESCAPE.sub(_unescaped, token[kind])), quoted=True))
    return found


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[1]
    if len(code) == 1:
        return _CONTROLS.get(code, code if code in "\\'\"%" else escape[0])
    point = int(code[1:], 16) if code[0] == "u" else int(code, 8)
    return escape[0] if 0xD800 <= point <= 0xDFFF else chr(point)  # half a pair is no character


def between_commas(items: list[Word]) -> list[list[Word]]:
    """The groups of words that commas separate. A last comma is forgiven."""
    groups: list[list[Word]] = [[]]
    for word in items:
        if word in (OPEN, CLOSE):
            raise DataError(f"unexpected {word.text!r}.")
        if word == COMMA:
            groups.append([])
        else:
            groups[-1].append(word)
    if not groups[-1]:
        groups.pop()
    if not all(groups):
        raise DataError("a value is empty. Write ? for a missing one.")
    return groups


def values(items: list[Word]) -> list[Word]:
    """A list of values. Commas separate them, or spaces do if there is no comma."""
    groups = between_commas(items)
    return [joined(group) for group in groups] if COMMA in items else items


def entries(items: list[Word]) -> list[list[Word]]:
    """A sparse row's pairs of an index and a value. Commas or spaces separate them."""
    found = []
    for group in between_commas(items):
        found += [group] if len(group) % 2 else [group[k : k + 2] for k in range(0, len(group), 2)]
    return found


def joined(group: list[Word]) -> Word:
    """One value. People leave the quotes off values with spaces."""
    return group[0] if len(group) == 1 else Word(" ".join(word.text for word in group))
