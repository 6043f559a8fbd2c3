"""The items in one field, as JSON, Python, NumPy, R, SQL or a person writes a list."""

import ast
import html
import json
import math
import re
import warnings
from contextlib import suppress
from functools import lru_cache
from typing import Any

from mljax.data import fields
from mljax.data.columns.tags import objects

_ENCLOSED = re.compile(r"\[[^\[\]{}]*\]|\{[^\[\]{}]*\}|\([^\[\]{}()]*\)")
_NAMED_LIST = re.compile(r"(?s)(?:c|list|List|Set|Seq|Vector|WrappedArray)\((?!\[)(.*)\)")
_EMPTY = re.compile(r"(?:frozen)?set\(\)|(?:character|integer|numeric|logical)\(0\)")
_SIDE_BY_SIDE = re.compile(
    r"""(?:<[^<>]*>[\s,;|]*)++ | (?:\[[^\[\],'"]*\]\s*){2,}+
    | (?:\([^(),'"]*\)\s*){2,}+ | (?:\{[^{},:'"]*\}\s*){2,}+""",
    re.VERBOSE,
)
_CLOSING = dict(zip("<[({", ">])}", strict=True))
# What no tag has, so that a field with it must be a whole list.
_CODE = re.compile(
    r"""[\[{]\s*[bu]?\\?['"]            # a string in brackets
    | ^[\[({]\s*(?:[('"]|np\.)          # a first item that is a tuple, a string or a scalar
    | ^['"][\[{]                        # a list in a string
    | ^[\w.]*+[\[({][^\[\](){}]*+[\[{]  # a list in a list or in a call
    """,
    re.VERBOSE,
)
_BROKEN = re.compile(
    r"""[\[{][^\])}]*$ | \([^,)]*,[^)]*$  # never closed
    | [^\[({]*[\]}]$                      # never opened
    | \[[^\]]*, | \{[^}]*[,:] | <.*>\s*<  # a list with more after it
    | \w++[\[{][^\]},]*+,[^\]}]*+[\]}]$   # or with a type before it
    | a:\d+:\{                            # as PHP serialises it
    """,
    re.VERBOSE,
)
_HALF_OPEN = re.compile(r"\([-\d. inf]+,[-\d. inf]+\]|\[[-\d. inf]+,[-\d. inf]+\)")  # as (0, 5]
_CURLED_QUOTE = re.compile(r"(?<=[\[({,])\s*+[‘“]|[’”](?=\s*+[\])},])")
_STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_STRING_OR_GAP = re.compile(rf"""({_STRING})(['"])?|(?<=[^\s,\[({{:=])\s++(?=[^,\])}}:=])""")
_WRAPPER = re.compile(
    r"(np|numpy)\.\w+|[Aa]rray|tensor|(frozen)?set|list|tuple|dict_keys|Index|Decimal"
)
_NULLS = ("None", "nan", "NaN", "null", "NULL")
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")
_NOT_A_LIST = "is not a list that can be read. Is it cut short, or a quote misplaced?"
_SHORTENED = "was shortened with ... when it was printed. Save the whole list."
_MAPPING = "is a mapping, but not of quoted names to true and false, or to 0 and 1. Make it one."

Items = list[str] | dict[str, float]
"""A list's items. Or for objects each tag's verdict: above 0, 0, or NaN if it is undecided."""


class NotUnderstood(Exception):
    """A field is meant as a list, but cannot be read. The argument follows the field's text."""


def items(text: str) -> Items | None:
    """The items of a list, with "" for a null. None for plain text, and for one item in brackets.

    >>> items("['sport' 'fine art']"), items("<c><go>"), items("sport;news")
    (['sport', 'fine art'], ['c', 'go'], None)
    """
    if _EMPTY.fullmatch(text):
        return []
    if named := _NAMED_LIST.fullmatch(text):
        text = f"[{named[1]},]" if named[1].strip() else "[]"
    elif text.startswith("&lt;"):  # as Stack Exchange's dumps have it
        text = html.unescape(text)
    elif re.match(r"[\[({]\s*[‘“]", text):  # typed where quotes are curled
        text = _CURLED_QUOTE.sub('"', text)
    if _SIDE_BY_SIDE.fullmatch(text) and " object at 0x" not in text:
        inner = rf"\{text[0]}([^\{_CLOSING[text[0]]}]*)"
        return [item.strip() for item in re.findall(inner, text)]
    inside = enclosed(text)
    if inside is None and not _CODE.search(text):
        if _BROKEN.match(_HALF_OPEN.sub("", text)) or " object at 0x" in text:
            raise NotUnderstood(_NOT_A_LIST)
        return None
    if inside is not None and not inside.isalpha() and (found := numbers(inside)) is not None:
        return found
    if inside is None or re.search(r"""['"(]|np\.""", inside):
        with suppress(ValueError, RecursionError):
            return _flat(literal(text))
    if inside is None:
        raise NotUnderstood(_NOT_A_LIST)
    return _unquoted_list(inside, is_braced=text[0] == "{")


def literal(text: str) -> Any:
    """The value that `text` spells in JSON or Python. Nothing in it is run."""
    for parse in (json.loads, _python):
        # Python's parser gives the last two for text that is nested too deeply.
        with suppress(ValueError, SyntaxError, RecursionError, MemoryError):
            return parse(text)
    raise ValueError("not a literal")


def enclosed(text: str) -> str | None:
    """What stands in the one pair of brackets around `text`."""
    return text[1:-1].strip() if _ENCLOSED.fullmatch(text) else None


def numbers(text: str) -> list[str] | None:
    """The items, if all are numbers, or yes and no, with spaces or any usual separator between."""
    if re.fullmatch(r"(?:\d,\d++[;| ]++)++\d,\d+", text):  # decimal commas
        text = text.replace(",", ".")
    text = text.strip().rstrip(",;").strip("|")
    found = re.split(r"\s*[,;|]\s*|\s+", text) if text else []
    distinct = set(found)
    if any(value(item) is None for item in distinct - {"...", "…"}):
        return None
    if len(found) > 1 and distinct & {"...", "…"}:
        raise NotUnderstood(_SHORTENED)
    # 1.0 is the tag 1, but 01 stays as it is.
    spelling = {i: "" if i in _NULLS else re.sub(r"(?<=\d)\.0*$", "", i) for i in distinct}
    return [spelling[item] for item in found]


@lru_cache(4096)
def value(item: str) -> float | None:
    """The number that an item stands for: NaN if it is missing, and None if it is a word."""
    return fields.value(re.sub(r"^([01])L$", r"\1", item))  # R writes 1L


def split(text: str, separator: str | None) -> list[str]:
    """Plain text's items. A separator in quotes, or a comma in round brackets, is none."""
    return [_unquoted(piece) for piece in _pieces(text, separator)]


def _pieces(text: str, separator: str | None) -> list[str]:
    if not separator or separator not in text:
        return [text.strip()]
    if not re.search(r"""['"(\[]""", text):
        return [piece.strip() for piece in text.split(separator)]
    mark = re.escape(separator)
    whole = rf"""(?:^|(?<={mark}))\s*+(?:'[^']*'|"[^"]*")(?=\s*(?:{mark}|$))"""
    if separator == ",":
        whole += rf"|(?<=[\w ])(?:\([^()]*\)|\[[^\[\]]*\])|{_HALF_OPEN.pattern}"
    pieces, start = [], 0
    for found in re.finditer(rf"{whole}|({mark})", text):
        if found[1]:
            pieces.append(text[start : found.start()].strip())
            start = found.end()
    return [*pieces, text[start:].strip()]


def _unquoted(piece: str) -> str:
    if _QUOTED.fullmatch(piece):
        piece = piece[1:-1].strip()
    if "\\u" in piece:  # Any other backslash may be meant as one.
        with suppress(ValueError, NotUnderstood):
            return _item(json.loads(f'"{piece}"'))
    return piece


def _unquoted_list(inside: str, *, is_braced: bool) -> list[str] | None:
    """Such as Java's [a, b], or PostgreSQL's {a,"b c"}."""
    pieces = _pieces(inside, ",")
    bare = [piece for piece in pieces if not _QUOTED.fullmatch(piece)]
    if is_braced and all(re.search("[:=]", piece) for piece in pieces):
        raise NotUnderstood(_MAPPING)
    if any(re.search(r"""^[bu\\]?['"]|[(=]['"]|"$""", piece) for piece in bare):
        raise NotUnderstood(_NOT_A_LIST)
    if {"...", "…"} & set(bare):
        raise NotUnderstood(_SHORTENED)
    if len(pieces) == 1:
        return None
    return ["" if piece in _NULLS else _unquoted(piece) for piece in pieces]


def _python(text: str) -> Any:
    def with_comma(found: re.Match[str]) -> str:
        if found[2]:
            raise ValueError("Python would join the two strings")
        return found[1] or ","

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about a backslash that escapes nothing
        # NumPy writes no commas.
        return _evaluated(ast.parse(_STRING_OR_GAP.sub(with_comma, text), mode="eval").body)


def _evaluated(node: ast.expr | None) -> Any:
    """As `ast.literal_eval`, with what NumPy and PyTorch print around their values."""
    match node:
        case ast.List(parts) | ast.Tuple(parts) | ast.Set(parts):
            return [_evaluated(part) for part in parts]
        case ast.Dict(keys, values):
            return {str(_evaluated(k)): _evaluated(v) for k, v in zip(keys, values, strict=True)}
        case ast.Call(function, [argument]) if _WRAPPER.fullmatch(ast.unparse(function)):
            return _evaluated(argument)
        case ast.Name(name) | ast.Attribute(ast.Name("np"), name):
            words = {"True_": True, "False_": False, "NA": None, **dict.fromkeys(_NULLS)}
            if name in words:
                return words[name]
        case ast.Constant() | ast.UnaryOp():
            return ast.literal_eval(node)
    raise ValueError("not a literal")


def _flat(parsed: Any) -> Items:
    if isinstance(parsed, dict) and parsed:
        return _of_object(parsed)
    if isinstance(parsed, str):  # a list that was encoded twice, or ('a')
        inner = items(parsed.strip())
        return [_item(parsed)] if inner is None else inner
    if not isinstance(parsed, list | dict):
        return [_item(parsed)]
    if len(parsed) == 1 and isinstance(parsed[0], list):  # a matrix of one row
        inner = _flat(parsed[0])
        # Not [('sport', 0.9)], which is a tag with its weight.
        if len({value(item) is None for item in inner if item}) <= 1:
            return inner
    if not any(isinstance(item, dict) for item in parsed):
        return [_item(item) for item in parsed]
    found: dict[str, float] = {}
    for item in parsed:
        said = _of_object(item, is_listed=True) if isinstance(item, dict) else {_item(item): 1.0}
        found |= {tag: verdict for tag, verdict in said.items() if not found.get(tag, 0) > 0}
    return found


def _of_object(record: dict[str, Any], *, is_listed: bool = False) -> dict[str, float]:
    name = objects.name(record)
    if isinstance(name, str) or (is_listed and type(name) is int):
        if str(name).strip():
            return {_item(name): objects.applies(record)}
    elif record and (choices := objects.choices(record)) is not None:
        return dict.fromkeys(map(_item, choices), 1.0)
    elif not is_listed:
        if (found := objects.mapping(record)) is None:
            raise NotUnderstood(_MAPPING)
        # A null is how a struct leaves a key out.
        return {_item(key): said for key, said in found.items() if record[key] is not None}
    raise NotUnderstood("has an object without a 'name'. Make it a list of names.")


def _item(item: Any) -> str:
    if item is Ellipsis:
        raise NotUnderstood(_SHORTENED)
    if item is None or (isinstance(item, float) and math.isnan(item)):
        return ""
    if isinstance(item, int | float):
        return fields.spelled(item) if isinstance(item, float) else str(item)
    if isinstance(item, bytes):
        item = item.decode(errors="surrogateescape")
    if not isinstance(item, str) or re.match(r"""\s*[\[{]\s*['"{]""", item):
        raise NotUnderstood("has a list inside a list. Make it one list of tags.")
    if re.search(r"[\ud800-\udfff]", item):
        raise NotUnderstood("has an escape that is no whole character.")
    return fields.composed(item).strip()
