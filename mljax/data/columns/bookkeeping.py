"""Columns of numbers that tell which row it is or when it was saved, and nothing about it.

Files are often sorted by label, or gathered one label at a time, and such a column then gives the
labels away.
"""

import re
from typing import Any

import numpy as np

from mljax.data.columns.labels import patterns
from mljax.data.table import LARGEST_EXACT, Table

IDENTIFIERS, DATES = "identifiers", "dates"
FEWEST_ROWS = 20  # With no more, only a name can tell.

NAMED_IDENTIFIER = re.compile(
    r"(?i:|#|(.*[\s_.-])?(id|uuid|guid)|id[\s_.-].*|index|idx|row|no\.?|nr\.?|unnamed: 0(\.\d+)?"
    r"|(.*[\s_.-])?(hash|checksum|crc(32)?)|level_0)|.*[a-z](Id|ID|Hash)"
)
_NAMED_COUNTER = re.compile(
    r"(?i)(sample|case|record|subject|patient|instance|example|item|serial|row|line|key|number)"
    r"[\s_.-]?(no\.?|nr|num|number)?"
)
_NAMED_DATE = re.compile(
    r"(?i:(.*[\s_.-])?(date(time)?|timestamp|epoch|ts|created|updated|modified)"
    r"([\s_.-](at|on|utc|[mun]?s))?|.*ed[\s_.-](at|on)|date[\s_.-].*)|.*[a-z](Date|Timestamp|edAt)"
)
# Such a column can be as large as a date, and as even as a hash.
_NAMED_AMOUNT = re.compile(
    r"(?i).*(price|cost|revenue|sales|income|amount|budget|market|population|bytes|size|mem|freq"
    r"|hz|usd|to[\s_.-]?date).*"
)
_DAYS = 10_000, 60_000  # Since 1970, or as a spreadsheet counts them.
_SECONDS = 631_152_000, 2_208_988_800  # From 1970 to the years 1990 and 2040.
_HASH_RANGE = 2**29
_HOLES = 12  # That measurements would leave between their values, where a counter leaves none.
_WIDEST_STEP = 200  # On average, of a running number of which the file has only some.


def kind(table: Table, j: int, *, is_sorted_by_label: bool) -> str | None:
    """What column `j` holds, if it is bookkeeping. A sorted measurement is not."""
    name = table.names[j] if table.named else "x"
    is_identifier, is_date = NAMED_IDENTIFIER.fullmatch(name), _NAMED_DATE.fullmatch(name)
    is_named = is_identifier or is_date or _NAMED_COUNTER.fullmatch(name)
    if not (is_named or table.is_mostly_filled(j)):
        return None
    column, is_amount = table.as_numbers(j), _NAMED_AMOUNT.fullmatch(name)
    column = column[np.isfinite(column)]
    size = np.abs(column).max(initial=0)
    if size > _DAYS[0] and not is_amount and _are_dates(column, is_named=bool(is_date)):
        return DATES
    if size >= LARGEST_EXACT and 0 < np.ptp(column) < 1e-9 * size:  # Rounding has merged them.
        return IDENTIFIERS
    if (column != column.round()).any() or len(distinct := np.unique(column)) < 3:
        return None
    steps, is_varied = np.diff(column), 2 * len(distinct) > len(column)
    if is_named and ((steps == 1).all() or (is_identifier and (is_varied or _restarts(steps)))):
        return IDENTIFIERS
    if len(distinct) <= FEWEST_ROWS:
        return None
    if _are_running(distinct, column, table):
        return IDENTIFIERS
    if is_amount:
        return None
    # A sample of a running number looks like a sorted measurement, but for the labels.
    is_sample = is_sorted_by_label and steps.min() > 0 and np.median(steps) <= _WIDEST_STEP
    return IDENTIFIERS if is_sample or _are_hashes(distinct) else None


def is_sorted(y: Any) -> bool:
    """Whether the rows with each set of labels stand together."""
    if y is None:
        return False
    starts = np.flatnonzero(np.r_[True, (y[1:] != y[:-1]).sum(1)])
    return 1 < len(starts) <= y.shape[0] // 4 and len(set(patterns(y[starts]))) == len(starts)


def _restarts(steps: np.ndarray) -> bool:
    """As the index of several tables that were joined does."""
    return bool((steps == 1).mean() > 0.9)


def _are_running(distinct: np.ndarray, column: np.ndarray, table: Table) -> bool:
    """Whether they repeat far less often than measurements would, or leave far fewer holes.

    Measurements that lie close would coincide about half as often as they are neighbours.
    """
    gaps, repeats = np.diff(distinct), len(column) - len(distinct)
    neighbours = int((gaps == gaps.min()).sum())
    if neighbours == len(gaps) and len(gaps) * np.exp(-len(column) / len(distinct)) > _HOLES:
        return True
    if neighbours < max(FEWEST_ROWS, len(gaps) / 10) or repeats > len(distinct):
        return False
    return 20 * repeats <= neighbours or 20 * (repeats - table.repeated_rows) <= neighbours


def _are_hashes(distinct: np.ndarray) -> bool:
    """Whether they are spread evenly over a vast range, by Kolmogorov and Smirnov's measure."""
    span, count = distinct[-1] - distinct[0], len(distinct)
    unevenness = np.abs((distinct - distinct[0]) / span - np.linspace(0, 1, count)).max()
    return bool(span > _HASH_RANGE and unevenness < min(2 / np.sqrt(count), 0.18))


def _are_dates(column: np.ndarray, *, is_named: bool) -> bool:
    """Seconds since 1970 or finer units of them, or digits such as 20240131 and 20240131235959."""
    column = column[column > 0] if (column > 0).mean() > 0.5 else column  # 0 often means unknown.
    low, middle, high = np.quantile(column, [0.02, 0.5, 0.98], method="nearest")
    if is_named and (abs(middle) > 1e7 or _DAYS[0] < low <= high < _DAYS[1]):
        return True
    if low == high or len(column) <= FEWEST_ROWS:
        return False
    if any(_SECONDS[0] * unit <= low and high < _SECONDS[1] * unit for unit in (1, 1e3, 1e6, 1e9)):
        return True
    for unit in (1, 1e4, 1e6):
        if 19e6 * unit < low and high < 21e6 * unit:
            month, day = np.divmod(column // unit % 10_000, 100)
            return bool(((month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)).mean() > 0.95)
    return False
