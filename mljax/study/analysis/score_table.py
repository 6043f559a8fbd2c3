"""Reading a data sets × learners table of results that were made elsewhere."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mljax.data import fields, source
from mljax.data.errors import DataError, about, notice, option, shown
from mljax.data.options import Options
from mljax.data.readers import csv_layout
from mljax.data.readers.csv_layout import Record
from mljax.messages.escaping import one_line
from mljax.study.analysis import score_fields, summary_names
from mljax.study.analysis.score_fields import Score, bare

LAYOUT = (
    "The table needs a header that names the learners, then a row for each data set: "
    "its name, and one number for each learner."
)
_HEADS_NAMES = re.compile(r"(?i)(.*[ _])?(data ?_?(sets?)?|name|id|no\.?|task|problem|#)?")


class ScoreTable(NamedTuple):
    """`values` is data sets × learners, with NaN for a gap. `texts` has them as they are shown."""

    name: str
    data: list[str]
    learners: list[str]
    values: np.ndarray
    higher_is_better: bool
    texts: list[list[str]]


def read(path: Path, higher_is_better: bool = True, **reading: Any) -> ScoreTable:
    """`reading` takes the CSV options of `mljax.data.load`."""
    options = Options(**reading)
    with about(str(path)):
        layout = csv_layout.find(source.decode(source.read_bytes(path), options.charset), options)
        numbered = all(map(fields.is_number, layout.names[1:])) and len(layout.names) > 1
        if not layout.named or (numbered and options.header is None):
            raise DataError(
                f"No header was found. {LAYOUT} If the learners' names are numbers, "
                f"set {option('header')} to their line."
            )
        header, rows, spreads = _results_only(layout)
        _check_names(header, rows)
        decimal = options.decimal or _decimal_mark(rows, spreads, layout.delimiter)
        scores = [_scores(header, *pair, decimal) for pair in zip(rows, spreads, strict=True)]
        values = np.array([[float(score.mean) for score in row] for row in scores])
        _notice_a_mean(rows, scores, values)
    data, texts = [row[0] for _, row in rows], score_fields.texts(scores)
    return ScoreTable(one_line(path.stem), data, header[1:], values, higher_is_better, texts)


def _results_only(layout: csv_layout.Layout) -> tuple[list[str], list[Record], list[list[str]]]:
    """The header and rows, without empty columns, row numbers, rules and summaries.

    The third result is rows × learners: the spreads that have columns of their own.
    """
    header = list(map(one_line, layout.names))
    if {"learner", "metric"} <= set(header):
        raise DataError(
            f"It has one record for each metric. {LAYOUT} For mljax's own results, "
            "use `mljax compare --out FOLDER` and then `mljax report FOLDER`."
        )
    rows = [(line, list(map(one_line, row))) for line, row in layout.rows()]
    rows = [r for r in rows if not all(re.fullmatch(r":?-{2,}:?|", field) for field in r[1])]
    if not rows:
        raise DataError(f"It has no results. {LAYOUT}")
    for row in (header, rows[0][1]):
        if sum(map(summary_names.is_mean, row)) > 1 and any(map(summary_names.is_spread, row)):
            raise DataError(
                "Its header seems to take two lines. Join them into one, with names such as "
                "BR_mean and BR_std."
            )
    names = _names_column(header, rows)
    rows = _without_summaries(rows, names)
    learners = _learners(header, rows, names)
    used = [names, *learners]
    spreads = [["" if j is None else row[j] for j in learners.values()] for _, row in rows]
    return [header[j] for j in used], [(n, [row[j] for j in used]) for n, row in rows], spreads


def _filled(header: list[str], rows: list[Record]) -> dict[int, list[str]]:
    """The fields of each column that is not empty."""
    texts = {j: [bare(row[j]) for _, row in rows] for j in range(len(header))}
    return {j: column for j, column in texts.items() if header[j] or any(column)}


def _are_words(column: list[str]) -> bool:
    """Numbers and gaps are results. A column of words holds the names, or else remarks."""
    return not any(map(fields.is_number, column)) and None in map(fields.number, column)


def _names_column(header: list[str], rows: list[Record]) -> int:
    filled = _filled(header, rows)
    words = [j for j, column in filled.items() if _are_words(column)]
    headed = [j for j in filled if header[j] and _HEADS_NAMES.fullmatch(header[j])]
    return [*(j for j in headed if j in words), *headed, *words, *filled][0]


def _without_summaries(rows: list[Record], names: int) -> list[Record]:
    # Where the rows are numbered, "Average" may stand under the numbers.
    titles = [row[names] or row[0] for _, row in rows]
    summaries = summary_names.summaries(titles)
    left_out = summaries | summary_names.companions(titles).keys()
    for i in sorted(left_out):
        notice(f"Left out line {rows[i][0]}, {shown(titles[i])}, a summary.")
    # Below a summary come either more summaries or another group of data sets.
    below = [i for i in range(min(summaries, default=len(rows)), len(rows)) if i not in left_out]
    if below:
        line, title = rows[below[0]][0], shown(titles[below[0]])
        notice(
            f"Ranked the rows below a summary as data sets, starting with line {line}, {title}. "
            "Remove any that is a summary too."
        )
    return [row for i, row in enumerate(rows) if i not in left_out]


def _learners(header: list[str], rows: list[Record], names: int) -> dict[int, int | None]:
    """Each learner's column, with the column of its spreads if it has one."""
    columns = {j: column for j, column in _filled(header, rows).items() if j != names}
    # pandas and R put unnamed row numbers first.
    if _HEADS_NAMES.fullmatch(header[0]) and all(map(str.isdigit, columns.get(0, []))):
        columns.pop(0, None)
    spreads, others = {}, []
    companions = summary_names.companions(header)
    # "A, std, B, std" gives each learner's spread, but "A, B, std" is a spread over learners.
    unnamed = [j for j in columns if summary_names.is_spread(header[j])]
    for j, column in columns.items():
        if j in unnamed and len(unnamed) > 1 and j - 1 in others:
            spreads[j] = j - 1
        elif j in companions and companions[j].is_spread:
            spreads[j] = companions[j].of
        elif not (j in companions or _are_words(column) or summary_names.is_description(header[j])):
            others.append(j)
    summaries = summary_names.summaries([header[j] for j in others])
    learners: dict[int, int | None] = {j: None for i, j in enumerate(others) if i not in summaries}
    for j in sorted(columns.keys() - learners.keys()):
        if (owner := spreads.get(j)) in learners and learners[owner] is None:
            learners[owner] = j
            notice(f"Took the column {shown(header[j])} as the spread of {shown(header[owner])}.")
        else:
            notice(f"Left out the column {shown(header[j])}, which is not a learner's results.")
    return learners


def _check_names(header: list[str], rows: list[Record]) -> None:
    data = [row[0] for _, row in rows]
    if not rows or len(header) < 2:
        raise DataError(f"It has no results. {LAYOUT}")
    if all(fields.is_number(bare(name)) for name in data) and not _HEADS_NAMES.fullmatch(header[0]):
        raise DataError(
            f"The first column, {shown(header[0])}, holds numbers, but must name the data sets. "
            "Add a column of names, or head this one 'data set' if those are their names."
        )
    for j, name in enumerate(header[1:], start=1):
        if not name or name in header[1:j]:
            fault = f"repeats the name {shown(name)}" if name else "has no name"
            raise DataError(f"The learner in column {j + 1} {fault}.")
    for i, name in enumerate(data):
        if not name:
            raise DataError(f"line {rows[i][0]} has no data set's name.")
        if name in data[:i]:
            raise DataError(
                f"line {rows[i][0]} repeats the data set {shown(name)}. The tests need one row "
                "for each data set, so average its folds or runs first."
            )


def _decimal_mark(rows: list[Record], spreads: list[list[str]], delimiter: str) -> str | None:
    """The mark that the first telling number uses, or None if that cannot be known."""
    pairs = [
        score_fields.figures(field, spread)
        for (_, row), of_row in zip(rows, spreads, strict=True)
        for field, spread in zip(row[1:], of_row, strict=True)
    ]
    texts = [mean for mean, _ in pairs] + [spread for _, spread in pairs]
    for marks in map(fields.decimal_marks, texts):
        if len(marks) == 1:
            return marks
    return None if delimiter == ";" or any("," in text for text in texts) else "."


def _scores(
    header: list[str], record: Record, spreads: list[str], decimal: str | None
) -> list[Score]:
    line, row = record
    scores = []
    for learner, field, spread in zip(header[1:], row[1:], spreads, strict=True):
        score = score_fields.parse(field, decimal, spread)
        place = f"line {line}, column {shown(learner)}: {shown(field)}"
        if score is None or score.mean.is_infinite():
            if spread:
                place += f" with the spread {shown(spread)}"
            figures = filter(None, score_fields.figures(field, spread))
            if score is None and all(map(fields.is_number, figures)):
                raise DataError(
                    f"{place} leaves the decimal mark unclear. Use one mark throughout, "
                    f"or set {option('decimal')}."
                )
            raise DataError(f"{place} is not a finite number. {LAYOUT}")
        if score_fields.may_be_a_fraction(field):
            raise DataError(f"{place} may be a fraction or a percentage. Write % twice, or never.")
        scores.append(score)
    # 54.3% may stand beside 0.501, but beside 50.1 a sign has been forgotten.
    known = [score for score in scores if score.mean.is_finite()]
    if any(s.in_percent for s in known) and any(
        abs(s.mean) > 1 and not s.in_percent for s in known
    ):
        raise DataError(
            f"line {line} mixes percentages with plain numbers above 1. Write % after all of its "
            "results, or after none."
        )
    return scores


def _notice_a_mean(rows: list[Record], scores: list[list[Score]], values: np.ndarray) -> None:
    """A summary in any language shows in its numbers. That could be chance, so it is kept."""
    for i, (line, row) in enumerate(rows[2:], start=2):
        if not np.isfinite(values[: i + 1]).all() or not np.ptp(values[:i], axis=0).all():
            continue
        rounding = 0.5 * 0.1 ** max(2, *(score_fields.decimals(score.mean) for score in scores[i]))
        if np.allclose(values[i], values[:i].mean(0), rtol=1e-9, atol=rounding):
            notice(
                f"Ranked line {line}, {shown(row[0])}, as a data set, though it equals the mean "
                "of the rows above. If it is a summary, name it 'Average'."
            )
