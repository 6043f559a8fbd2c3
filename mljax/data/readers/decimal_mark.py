"""Whether a CSV file's 1.250 and 1,250 are fractions or over a thousand."""

from mljax.data import fields
from mljax.data.errors import DataError, option, shown
from mljax.data.options import Options
from mljax.data.readers.csv_layout import Layout


def of_file(numbers: dict[int, list[str]], layout: Layout, options: Options) -> str | None:
    """The decimal mark, or None if either could be. `numbers` has those with a mark, by column."""
    proofs: dict[str, str] = {}
    unproven: dict[str, str] = {}
    for j, texts in numbers.items():
        telling = [(marks, text) for text in texts if len(marks := fields.decimal_marks(text)) == 1]
        column = shown(layout.names[j])
        for mark, text in telling:
            proofs.setdefault(mark, f"{shown(text)} in {column}")
        for text in () if telling else texts:
            unproven.setdefault("," if "," in text else ".", f"{shown(text)} in {column}")
    not_a_number = f"use {option('nominal')} or {option('drop')}"
    if len(proofs) > 1:
        raise DataError(
            f"It has both a decimal point, {proofs['.']}, and a decimal comma, {proofs[',']}. "
            f"Correct one, or if it is not a number, {not_a_number}."
        )
    earlier = options.remembered("decimal")
    if not proofs:
        if earlier and earlier[0] == layout.delimiter:
            return earlier[1]
        # Semicolons come from countries where 1.234 is over a thousand.
        return None if "," in unproven or layout.delimiter == ";" else "."
    [(mark, proof)] = proofs.items()
    doubtful = [
        unproven[other] for other in _unsettled_by(mark, layout.delimiter) if other in unproven
    ]
    if doubtful and earlier != [layout.delimiter, mark] and not options.has_first_rules:
        raise DataError(
            f"{doubtful[0]} is ambiguous, and only another column shows a decimal mark: {proof}. "
            f"If that is a list or a code, {not_a_number}. If it has the mark of all the columns, "
            f"set {option('decimal')} to '{mark}'."
        )
    return mark


def _unsettled_by(mark: str, delimiter: str) -> str:
    """The marks whose meaning in one column is left in doubt by a decimal `mark` in another.

    3,4 may be a list and 1.2 a version. So they can only confirm what the delimiter suggests, and
    the first never makes 1.250 a thousand times larger.
    """
    if mark == ",":
        return ".," if delimiter == "," else "."
    return "," if delimiter == ";" else ""
