"""Plain text for people. Results go to standard output, and everything else to standard error."""

import codecs
import shutil
import sys
import textwrap

_ASCII = {"±": "+-", "↑": "^", "↓": "v", "†": "!", "×": "x", "–": "-", "─": "-"}
_ASCII |= {"α": "alpha", "χ": "chi", "²": "2", "∞": "inf", "•": "+", "◦": "o", "␣": "_"}


def survive_any_encoding() -> None:
    """Files and pipes get UTF-8. On a terminal that lacks a symbol, it is spelled in ASCII."""
    codecs.register_error("mljax", _in_ascii)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="mljax")


def _in_ascii(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    text = error.object[error.start : error.end]
    return "".join(_ASCII.get(character, ascii(character)[1:-1]) for character in text), error.end


def width() -> int:
    return max(40, shutil.get_terminal_size().columns)


def tell(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def paragraph(text: str, indent: str = "") -> None:
    print(textwrap.fill(text, min(width(), 100), subsequent_indent=indent, break_on_hyphens=False))
