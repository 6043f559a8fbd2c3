"""A report as a LaTeX article, whose booktabs tables are files that a paper can \\input."""

import re
import unicodedata
from dataclasses import replace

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

PREAMBLE = r"""\documentclass{article}
\ifdefined\Umathchar\else\usepackage[T1]{fontenc}\fi
\usepackage{lmodern,booktabs,graphicx,float}
\usepackage[margin=2cm]{geometry}
\floatplacement{table}{H}
\floatplacement{figure}{H}
\setlength{\belowcaptionskip}{4pt}
\raggedbottom
\begin{document}"""

# Shrinks its argument to the line's width, and never enlarges it.
FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}"

_MATHEMATICS = {
    **{"±": r"\pm", "×": r"\times", "∞": r"\infty", "†": r"^\dagger", "²": "^2", "−": "-"},
    **{"•": r"\bullet", "◦": r"\circ"},
    **{"≤": r"\leq", "≥": r"\geq", "↑": r"\uparrow", "↓": r"\downarrow", "→": r"\rightarrow"},
    **{
        letter: "\\" + unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
        for letter in "αβγδεζηθικλμνξπρστυφχψω"
    },
}
_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    # Braced so that `\\` and `\midrule` cannot take them for their own options.
    **{character: f"{{{character}}}" for character in "[]*"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\`{}"},
    **{"–": "--", "—": "---", "…": r"\dots{}", "‘": "`", "’": "'", "“": "``", "”": "''"},
    **{character: f"${command}$" for character, command in _MATHEMATICS.items()},
}
# The characters that pdfLaTeX's T1 fonts have: Latin-1 and most of Latin Extended-A.
_LATIN = re.compile("(?![ĦħĸĿŀŉŦŧſ])[ -~¡-ſ]")


def page(report: Report) -> str:
    title = rf"{{\centering\LARGE {escape(report.title)}\par}}\bigskip"
    return "\n\n".join([PREAMBLE, title, *map(_element, report.elements), "\\end{document}\n"])


def table(element: Table) -> str:
    """A table that needs only booktabs and graphicx, and can be read by itself."""
    footer = [r"\midrule", *map(_row, element.footers)] if element.footers else []
    caption = f"{element.caption} {element.legend}".strip()
    return "\n".join(
        [
            r"\begin{table}\centering",
            rf"\caption{{{escape(caption)}}}",
            rf"{FIT}{{\begin{{tabular}}{{l{'r' * (len(element.header) - 1)}}}",
            *(r"\toprule", _row(element.header), r"\midrule", *map(_row, element.rows), *footer),
            *(r"\bottomrule", r"\end{tabular}}", "\\end{table}\n"),
        ]
    )


def escape(text: str) -> str:
    text, escaped = unicodedata.normalize("NFC", text), []
    for character, following in zip(text, text[1:] + " ", strict=False):
        if character in _ESCAPES:
            escaped.append(_ESCAPES[character])
        elif _LATIN.match(character):
            is_ligature = character == following and character in "-,'"
            escaped.append(character + "{}" if is_ligature else character)
        else:  # XeLaTeX and LuaLaTeX can set it. pdfLaTeX would stop, so it gets the code point.
            escaped.append(rf"\ifdefined\Umathchar {character}\else(U+{ord(character):04X})\fi{{}}")
    return "".join(escaped)


def _element(element: Element) -> str:
    if isinstance(element, Heading):
        return rf"\section*{{{escape(element.text)}}}"
    if isinstance(element, Bullets):
        items = (rf"\item {escape(item)}" for item in element.items)
        return "\n".join([r"\begin{itemize}", *items, r"\end{itemize}"])
    if isinstance(element, Table):
        return table(replace(element, legend=""))
    if isinstance(element, Figure):
        return (
            "\\begin{figure}\\centering\n"
            f"{FIT}{{\\includegraphics{{figures/{element.name}.pdf}}}}\n"
            f"\\caption{{{escape(element.caption)}}}\n\\end{{figure}}"
        )
    return rf"\noindent {escape(element.text)}\medskip"


def _row(row: list[str]) -> str:
    return " & ".join(map(_entry, row)) + r" \\"


def _entry(text: str) -> str:
    figure, mark = map(escape, figure_and_mark(text))
    figure = rf"\textbf{{{figure}}}" if isinstance(text, Best) else figure
    return rf"{figure}\rlap{{{mark}}}" if mark else figure
