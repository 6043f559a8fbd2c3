"""A report is one list of elements, written out as HTML, Markdown and LaTeX."""

from pathlib import Path

from mljax.data.files import write_atomically
from mljax.study.report import html, latex, markdown
from mljax.study.report.elements import Figure, Report, Table


def write(report: Report, folder: Path) -> Path:
    """Write every format into `folder`, and return the path of the HTML page."""
    files = {
        "report.html": html.page(report).encode(),
        "report.md": markdown.page(report).encode(),
        "report.tex": latex.page(report).encode(),
        **{name: text.encode() for name, text in report.csv.items()},
    }
    for element in report.elements:
        if isinstance(element, Table):
            files[f"tables/{element.name}.tex"] = latex.table(element).encode()
        elif isinstance(element, Figure):
            files[f"figures/{element.name}.svg"] = element.svg
            files[f"figures/{element.name}.pdf"] = element.pdf
    for name, contents in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(folder / name, contents)
    return folder / "report.html"
