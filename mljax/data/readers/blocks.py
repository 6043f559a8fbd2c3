"""The text of a large file, some whole rows at a time."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from mljax.data import limits, source

_VALUE = re.compile(r'[^\s,;|"]')


class Block(NamedTuple):
    text: str
    first_line: int
    is_last: bool


Texts = Callable[[], Iterator[str]]
"""Gives a file's text from its start, some lines at a time."""


def decoded(path: Path, charset: str | None) -> Iterator[str]:
    line = 1
    with path.open("rb") as file:
        for block in source.blocks(file, limits.BLOCK_BYTES):
            yield (text := source.decode(block, charset, first_line=line))
            line += text.count("\n")


def recut(
    texts: Iterator[str], end_of_rows: Callable[[str], int], first_line: int = 1
) -> Iterator[Block]:
    """`texts` end where a line does. `end_of_rows` says where the last whole row of one ends."""
    text = next(texts)
    for following in texts:
        # A few rows on their own would not show how their labels are written.
        can_stand_alone = len(following) > limits.BLOCK_BYTES // 8 and _VALUE.search(following)
        end = end_of_rows(text) if can_stand_alone else 0
        if can_stand_alone and not end and len(text) > limits.MAX_LINE_CHARACTERS:
            end = len(text)  # No row is that long, so the parser will name the fault.
        if _VALUE.search(text, 0, end):
            yield Block(text[:end], first_line, is_last=False)
            text, first_line = text[end:], first_line + text.count("\n", 0, end)
        text += following
    yield Block(text, first_line, is_last=True)
