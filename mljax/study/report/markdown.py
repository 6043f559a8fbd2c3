"""A report as GitHub-flavoured Markdown."""

import re

from mljax.study.report.blocks import Best, Block, Bullets, Figure, Heading, Report, Table


def page(report: Report) -> str:
    return "\n\n".join([f"# {escape(report.title)}", *map(_block, report.blocks)]) + "\n"


def escape(text: str) -> str:
    # An underscore between two letters or digits starts no emphasis, so micro_f1 stays readable.
    text = re.sub(r"[\\`*\[\]<>&|~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)
    return re.sub(r"^(\d+(?=[.)](?: |$))|(?=[-+]))", r"\1\\", text)  # Nor may it start a list.


def _block(block: Block) -> str:
    if isinstance(block, Heading):
        return f"## {escape(block.text)}"
    if isinstance(block, Bullets):
        return "\n".join(f"- {escape(item)}" for item in block.items)
    if isinstance(block, Table):
        rule = "|:--|" + "--:|" * (len(block.header) - 1)
        rows = [*block.rows, *filter(None, [block.footer])]
        return "\n".join([escape(block.caption), "", _row(block.header), rule, *map(_row, rows)])
    if isinstance(block, Figure):
        return f"![{block.name}](figures/{block.name}.svg)\n\n{escape(block.caption)}"
    return escape(block.text)


def _row(row: list[str]) -> str:
    cells = (f"**{escape(text)}**" if isinstance(text, Best) else escape(text) for text in row)
    return f"| {' | '.join(cells)} |"
