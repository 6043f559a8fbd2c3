"""A report as one HTML page that needs no other file, no script and no network."""

from base64 import b64encode
from html import escape

from mljax.study.report.elements import (
    Best,
    Bullets,
    Element,
    Figure,
    Heading,
    Report,
    Table,
    figure_and_mark,
)

STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2128; background: #fff;
  max-width: 66rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h1 { line-height: 1.2 }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #d0d7de }
nav { display: flex; flex-wrap: wrap; gap: .1rem 1rem; font-size: .9rem }
a { color: #0b5cad }
figure { margin: 1.5rem 0; break-inside: avoid }
figcaption { color: #4b535d; font-size: .9rem; margin: .4rem 0 }
img { max-width: 100% }
.scroll { overflow-x: auto }
table { border-collapse: collapse; border-block: 2px solid; font-size: .9rem;
  font-variant-numeric: tabular-nums }
th, td { padding: .25rem .6rem; text-align: right }
td, tbody th, tfoot th { white-space: nowrap }
tr > :first-child { text-align: left }
tbody th, tfoot th { font-weight: normal }
tbody { border-block: 1px solid }
.mark { display: inline-block; width: 0 }
td:has(strong) { background: #e7f1fb }
"""


def page(report: Report) -> str:
    links = [
        f'<a href="#part-{i}">{escape(element.text)}</a>'
        for i, element in enumerate(report.elements)
        if isinstance(element, Heading)
    ]
    return "\n".join(
        [
            '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{escape(report.title)}</title>\n<style>{STYLE}</style>\n</head>\n<body>",
            f"<h1>{escape(report.title)}</h1>",
            f"<nav>{' '.join(links)}</nav>" if len(links) > 1 else "",
            *(_element(element, f"part-{i}") for i, element in enumerate(report.elements)),
            "</body>\n</html>\n",
        ]
    )


def fragment(elements: list[Element]) -> str:
    """For a notebook, whose own styles apply."""
    return "\n".join(_element(element, "mljax") for element in elements)


def _element(element: Element, anchor: str) -> str:
    if isinstance(element, Heading):
        return f'<h2 id="{anchor}">{escape(element.text)}</h2>'
    if isinstance(element, Bullets):
        return f"<ul>{''.join(f'<li>{escape(item)}</li>' for item in element.items)}</ul>"
    if isinstance(element, Table):
        return _table(element)
    if isinstance(element, Figure):
        source, caption = b64encode(element.svg).decode(), escape(element.caption)
        image = f'<img src="data:image/svg+xml;base64,{source}" alt="{caption}">'
        return f"<figure>{image}<figcaption>{caption}</figcaption></figure>"
    return f"<p>{escape(element.text)}</p>"


def _table(table: Table) -> str:
    header = "".join(f'<th scope="col">{escape(text)}</th>' for text in table.header)
    footer = f"<tfoot>{''.join(map(_row, table.footers))}</tfoot>" if table.footers else ""
    body = "\n".join(map(_row, table.rows))
    return (
        f'<figure><figcaption>{escape(table.caption)}</figcaption><div class="scroll"><table>\n'
        f"<thead><tr>{header}</tr></thead>\n<tbody>{body}</tbody>{footer}</table></div></figure>"
    )


def _row(row: list[str]) -> str:
    return f'<tr><th scope="row">{escape(row[0])}</th>{"".join(map(_entry, row[1:]))}</tr>'


def _entry(text: str) -> str:
    figure, mark = map(escape, figure_and_mark(text))
    figure = f"<strong>{figure}</strong>" if isinstance(text, Best) else figure
    return f'<td>{figure}<span class="mark">{mark}</span></td>' if mark else f"<td>{figure}</td>"
