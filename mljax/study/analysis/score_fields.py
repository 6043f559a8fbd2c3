"""One result as a paper prints it, such as "64.3 ± 1.2%*", and a table of them with one format."""

import math
import re
from decimal import Decimal
from typing import NamedTuple

from mljax.data import fields

_MARKS = r" ?[*†‡•◦●○]*"
_NUMBER = r"[\d.,]+(?:[eE][+-]?\d+)?"
# What follows a number: a spread, a spread or a rank in brackets, and marks of significance.
_TRAILER = re.compile(
    rf"(?<=[\d%]) ?(?:(?P<open>\()?(?:±|\+/?-) ?(?P<spread>{_NUMBER}) ?%?(?(open)\)))?"
    rf"(?:{_MARKS} ?\((?P<bracket>{_NUMBER}%?)\))?{_MARKS}$"
)
_USUAL_DECIMALS = 4
_MOST_DECIMALS = 12  # Later digits are rounding errors.


class Score(NamedTuple):
    """`mean` and `spread` keep their written decimals, and are fractions even if `in_percent`."""

    mean: Decimal
    spread: Decimal | None
    bracket: str | None
    in_percent: bool


def bare(field: str) -> str:
    """`field` without what follows its number."""
    return _TRAILER.sub("", field).removesuffix("%").strip()


def figures(field: str, spread: str = "") -> tuple[str, str]:
    """The texts of the result and of its spread. `spread` is one from a column of its own."""
    trailer = _TRAILER.search(field)
    own = trailer["spread"] if trailer else None
    return bare(field), own or bare(re.sub(r"^\+/?-", "", spread).strip("±() "))


def parse(field: str, decimal: str | None, spread: str = "") -> Score | None:
    """None unless both `figures` are numbers or gaps."""
    trailer = _TRAILER.search(field)
    bracket = trailer["bracket"] if trailer else None
    in_percent = "%" in (field.rpartition("(")[0] if bracket else field)
    first, second = figures(field, spread)
    mean = _decimal(first, decimal, in_percent)
    deviation = _decimal(second, decimal, in_percent or "%" in spread)
    if mean is None or deviation is None:
        return None
    return Score(
        mean,
        deviation if deviation.is_finite() else None,
        bracket.replace(",", ".") if bracket and decimal == "," else bracket,
        in_percent,
    )


def may_be_a_fraction(field: str) -> bool:
    """Whether the % may belong to the spread alone, as in "0.64 ± 2%"."""
    return bool(re.match(r"0?[.,]\d+ ?\(?(±|\+/?-) ?[1-9][\d.,]* ?%", field))


def _decimal(text: str, decimal: str | None, in_percent: bool) -> Decimal | None:
    value = fields.number(text, decimal)
    if value is None:
        return None
    number = Decimal(repr(value)).normalize()
    # A float forgets the zeros that end 0.60.
    zeros = re.search(rf"[{decimal or '.,'}](\d+)$", text)
    if zeros and number.is_finite() and decimals(number) < len(zeros[1]):
        number = Decimal(f"{number:.{len(zeros[1])}f}")
    return number.scaleb(-2) if in_percent else number


def decimals(number: Decimal) -> int:
    return max(-int(number.as_tuple().exponent), 0)


def texts(table: list[list[Score]]) -> list[list[str]]:
    """Each score with the same decimals, and as a percentage if all were written so."""
    known = [[score for score in row if score.mean.is_finite()] for row in table]
    percent = all(score.in_percent for row in known for score in row)
    shift, unit = (2, "%") if percent else (0, "")
    means = [{score.mean.scaleb(shift) for score in row} for row in known]
    sizeable = [s.spread for row in known for s in row if s.spread and 100 * s.spread > abs(s.mean)]
    apart = means + [{spread.scaleb(shift)} for spread in sizeable]
    numbers = [n for row in known for s in row for n in (s.mean, s.spread) if n is not None]
    written = max((decimals(number.scaleb(shift)) for number in numbers), default=0)
    # A program writes 17 digits. Show those that tell a row's results from each other and from 0.
    places = min(written, _USUAL_DECIMALS)
    while not all(_differ(row, places) for row in apart):
        places += 1

    def text(score: Score) -> str:
        if math.isnan(score.mean):
            return "–"
        pair = [number for number in (score.mean, score.spread) if number is not None]
        figure = " ± ".join(f"{number.scaleb(shift):.{places}f}" for number in pair) + unit
        return f"{figure} ({score.bracket})" if score.bracket else figure

    return [list(map(text, row)) for row in table]


def _differ(means: set[Decimal], places: int) -> bool:
    def distinct(places: int) -> int:
        return len({Decimal(f"{mean:.{places}f}") for mean in means} | {Decimal(0)})

    return distinct(places) >= distinct(_MOST_DECIMALS)
