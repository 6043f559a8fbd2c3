"""A report as GitHub-flavoured Markdown."""

import re

from mljax.study.report.elements import Best, Bullets, Element, Figure, Heading, Report, Table


def page(report: Report) -> str:
    return "\n\n".join([f"# {escape(report.title)}", *map(_element, report.elements)]) + "\n"


def escape(text: str) -> str:
    # An underscore between two letters or digits starts no emphasis, so micro_f1 stays readable.
    text = re.sub(r"[\\`*\[\]<>&|~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)
    return re.sub(r"^(\d+(?=[.)](?: |$))|(?=[-+]))", r"\1\\", text)  # Nor may it start a list.


def _element(element: Element) -> str:
    if isinstance(element, Heading):
        return f"## {escape(element.text)}"
    if isinstance(element, Bullets):
        return "\n".join(f"- {escape(item)}" for item in element.items)
    if isinstance(element, Table):
        rule = "|:--|" + "--:|" * (len(element.header) - 1)
        rows = [*element.rows, *element.footers]
        return "\n".join(
            [escape(element.caption), "", _row(element.header), rule, *map(_row, rows)]
        )
    if isinstance(element, Figure):
        return f"![{element.name}](figures/{element.name}.svg)\n\n{escape(element.caption)}"
    return escape(element.text)


def _row(row: list[str]) -> str:
    texts = (f"**{escape(text)}**" if isinstance(text, Best) else escape(text) for text in row)
    return f"| {' | '.join(texts)} |"
