"""The parts of a report. They hold plain text, which each format escapes as it writes."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Bullets:
    items: list[str]


class Best(str):
    """A table entry to set in bold."""


@dataclass(frozen=True)
class Table:
    """The first column names the rows. `name` is safe in a file name."""

    name: str
    caption: str
    header: list[str]
    rows: list[list[str]]
    footer: list[str] | None = None


@dataclass(frozen=True)
class Figure:
    """`name` is safe in a file name."""

    name: str
    caption: str
    svg: bytes
    pdf: bytes


Element = Heading | Paragraph | Bullets | Table | Figure


@dataclass(frozen=True)
class Report:
    """`csv` maps file names to their contents."""

    title: str
    elements: list[Element]
    csv: dict[str, str] = field(default_factory=dict)
