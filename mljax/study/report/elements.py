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


def figure_and_mark(text: str) -> tuple[str, str]:
    """A result and its mark of significance, which hangs outside so that the digits line up."""
    return (text[:-1], text[-1]) if text.endswith(("•", "◦")) else (text, "")


@dataclass(frozen=True)
class Table:
    """The first column names the rows. `name` is safe in a file name.

    The `legend` stands once in a report, but a table in a file of its own needs it in its caption.
    """

    name: str
    caption: str
    header: list[str]
    rows: list[list[str]]
    footers: list[list[str]] = field(default_factory=list)
    legend: str = ""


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
