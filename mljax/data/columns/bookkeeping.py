"""Columns of numbers that tell which row it is or when it was saved, and nothing about it.

Files are often sorted by label, or gathered one label at a time, and such a column then gives the
labels away.
"""

import re

import numpy as np

from mljax.data.table import Table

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
    r"([\s_.-](at|on|utc|[mun]?s))?|.*ed[\s_.-](at|on))|.*[a-z](Date|Timestamp|edAt)"
)
_SECONDS = 946_684_800, 2_208_988_800  # From 1970 to the years 2000 and 2040.
_HASH_RANGE = 2**30


def kind(table: Table, j: int) -> str | None:
    """What column `j` holds, if it is bookkeeping. A sorted measurement is not."""
    name = table.names[j] if table.named else "x"
    is_identifier, is_date = NAMED_IDENTIFIER.fullmatch(name), _NAMED_DATE.fullmatch(name)
    is_named = is_identifier or is_date or _NAMED_COUNTER.fullmatch(name)
    if not (is_named or table.is_mostly_filled(j)):
        return None
    column = table.as_numbers(j)
    column = column[np.isfinite(column)]
    if is_date and len(column) and np.median(np.abs(column)) > 1e4:  # Days, or any shorter unit.
        return DATES
    if len(column) > FEWEST_ROWS and _are_dates(column):
        return DATES
    if (column != column.round()).any() or len(distinct := np.unique(column)) < 3:
        return None
    steps, is_varied = np.diff(column), 2 * len(distinct) > len(column)
    if is_named and ((steps == 1).all() or (is_identifier and (is_varied or _restarts(steps)))):
        return IDENTIFIERS
    if len(distinct) <= FEWEST_ROWS:
        return None
    is_running = 2 * len(distinct) >= len(column) and _are_running(distinct, column, table)
    return IDENTIFIERS if is_running or _are_hashes(distinct) else None


def _restarts(steps: np.ndarray) -> bool:
    """As the index of several tables that were joined does."""
    return bool((steps == 1).mean() > 0.9)


def _are_running(distinct: np.ndarray, column: np.ndarray, table: Table) -> bool:
    """Whether many values are next to another, and yet hardly any repeat, in whatever order.

    Measurements that lie so close would coincide about half as often as they are neighbours.
    """
    gaps = np.diff(distinct)
    neighbours = int((gaps == gaps.min()).sum())
    if neighbours < max(FEWEST_ROWS, len(gaps) / 10):
        return False
    repeats = len(column) - len(distinct)
    return 20 * repeats <= neighbours or 20 * (repeats - table.repeated_rows) <= neighbours


def _are_hashes(distinct: np.ndarray) -> bool:
    """Whether they are spread evenly over a vast range, by Kolmogorov and Smirnov's measure."""
    span, count = distinct[-1] - distinct[0], len(distinct)
    unevenness = np.abs((distinct - distinct[0]) / span - np.linspace(0, 1, count)).max()
    return bool(span > _HASH_RANGE and unevenness < min(2 / np.sqrt(count), 0.3))


def _are_dates(column: np.ndarray) -> bool:
    """Seconds since 1970 or finer units of them, or digits such as 20240131 and 20240131235959."""
    column = column[column > 0] if (column > 0).mean() > 0.5 else column  # 0 often means unknown.
    low, high = column.min(), column.max()
    if low == high:
        return False
    if any(_SECONDS[0] * unit <= low and high < _SECONDS[1] * unit for unit in (1, 1e3, 1e6, 1e9)):
        return True
    for unit in (1, 1e4, 1e6):
        if 19e6 * unit < low and high < 21e6 * unit:
            month, day = np.divmod(column // unit % 10_000, 100)
            return bool(((month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)).all())
    return False
