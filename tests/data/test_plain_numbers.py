"""Reading many lines of numbers at once gives what reading them one by one does."""

import warnings
from collections import Counter

import numpy as np
import pytest

from mljax.data import DataError, load
from mljax.data.readers import plain_numbers

STYLES = ("{:.6f}", "{:.17g}", "{:.3f}", "{:.0f}", "{:+.2e}", " {:.1f} ")
ODD_FIELDS = (
    *("", " ", "?", "-", ".", "1.", ".5", "+1", "1e", "e", "1e400", "1e-400", "-0", "01", "1.0"),
    *("1 2", "1,5", "1.2.3", "--1", "nan", "nan(1)", "inf", "1_0", "0x10", "'1'", '"1"', "2", "−1"),
    "9007199254740993",
)
ODD_LINES = ("", "  ", ",,,,", ";;;;", "1,0", "% note", "{0 1}", "1,1,1,1,1,1", "Total,1,1,1,1")
DECLARED = ("numeric", "numeric", "numeric", "{1,0}", "{0,1,1.0}", "{-1,0,1}", "string", "{0,1,a}")


def generated(rng, kind):
    """Three features and two labels, with a few faults."""
    delimiter = "," if kind == "arff" else rng.choice([*",,;\t "])
    mark = rng.choice([*".,"]) if delimiter != "," else "."
    styles = rng.choice(STYLES, 3)
    rows = [
        [style.format(rng.normal() * 30).replace(".", mark) for style in styles]
        + [str(flag) for flag in rng.integers(2, size=2)]
        for _ in range(12)
    ]
    top = delimiter.join("abcde")
    if kind == "arff":
        types = ["numeric"] * 2 + [rng.choice(DECLARED), "{0,1}", rng.choice(["{0,1}", "{1,0}"])]
        declared = (f"@attribute {name} {kind}" for name, kind in zip("abcde", types, strict=True))
        top = "\n".join(["@relation r", *declared, "@data"])
        for row in rows if types[2] != "numeric" else ():
            row[2] = str(rng.integers(2))
    for _ in range(rng.integers(3)):
        rows[rng.integers(12)][rng.integers(5)] = rng.choice(ODD_FIELDS)
    lines = [delimiter.join(row) for row in rows]
    if rng.random() < 0.3:
        lines.insert(rng.integers(13), rng.choice(ODD_LINES))
    return "\n".join([top, *lines]) + "\n" * rng.integers(3)


def outcome(path, missing):
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        try:
            data = load(path, labels=-2, missing=missing)
            result = data.x.tobytes(), data.y.tobytes(), data.encoding
        except DataError as error:
            result = str(error)
    return result, [str(warning.message) for warning in said]


@pytest.mark.parametrize("block", [pytest.param(40, marks=pytest.mark.slow), 10**6])
@pytest.mark.parametrize("kind", ["csv", "arff"])
def test_values_errors_and_notices_are_the_same(kind, block, tmp_path, monkeypatch):
    rng, path, parsed = np.random.default_rng(block), tmp_path / f"a.{kind}", plain_numbers.parsed
    taken = Counter()

    def counting(*args, **keywords):
        found = parsed(*args, **keywords)
        taken[found is not None] += 1
        return found

    for _ in range(300):
        path.write_text(text := generated(rng, kind), encoding="utf-8")
        missing = rng.choice(["refuse", "impute"])
        monkeypatch.setattr(plain_numbers, "_BLOCK_CHARACTERS", block)
        monkeypatch.setattr(plain_numbers, "parsed", counting)
        at_once = outcome(path, missing)
        monkeypatch.setattr(plain_numbers, "_BLOCK_CHARACTERS", 10**6)
        monkeypatch.setattr(plain_numbers, "parsed", lambda *_, **__: None)
        assert at_once == outcome(path, missing), text
    assert min(taken[True], taken[False]) > 50


def test_numbers_are_rounded_as_python_rounds_them():
    rng = np.random.default_rng(0)
    digits = ("".join(map(str, rng.integers(10, size=rng.integers(1, 30)))) for _ in range(2000))
    texts = [f"0.{some}e{rng.integers(-320, 308)}" for some in digits]
    found = plain_numbers.parsed(",".join(texts), len(texts), ",", ".", "")
    assert found.values[0].tolist() == [float(text) for text in texts]
