"""One table, in every format that holds tables."""

import datetime
import gzip
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import feather, parquet

from mljax.data import DataError, DataNotice, load, shaped

BIG = 2**62
TABLE = {
    "code": ["007", "07", "7", "0070"],
    "serial": [BIG + 1, BIG + 2, BIG + 3, BIG + 1],
    "size": [1.5, -2.0, None, 1.234],
    "count": [10, 2, 10, 3],
    "member": [True, False, True, True],
    "colour": ["red", "blué", "red", "NA"],
    "body": ["null", 'a "red",\nfox 🦊', "NA", "a red fox"],
    "vector": [[0.5, 1.0], [0.25, -1.0], [0.0, 2.0], [1e-07, 3.0]],
    "topics": [["b", "a;c"], [], ["b"], ["a;c"]],
}
OPTIONS = {"tags": "topics", "text": "body", "drop": "code,serial", "missing": "impute"}
USUAL_NOTICES = "Filled 1|wholly unfamiliar"


def records(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def json_lines(columns):
    return "".join(json.dumps(record) + "\n" for record in records(columns))


def to_excel(columns, path):
    """A workbook has no whole numbers of 19 digits, so people store them as text."""
    frame = pd.DataFrame(columns)
    frame.astype({"serial": str} if "serial" in frame else {}).to_excel(path, index=False)


def to_stream(columns, path):
    table = pa.table(columns)
    with pa.ipc.new_stream(str(path), table.schema) as stream:
        stream.write(table)


def as_json(orient):
    return lambda columns, path: pd.DataFrame(columns).to_json(path, orient=orient)


FILES = {
    "d.csv": lambda c, path: pd.DataFrame(c).to_csv(path, index=False),
    "d.tsv": lambda c, path: pd.DataFrame(c).to_csv(path, index=False, sep="\t"),
    "d.jsonl": lambda c, path: path.write_text(json_lines(c)),
    "d.txt": lambda c, path: path.write_text(json_lines(c), "utf-16"),
    "d.ndjson.gz": lambda c, path: path.write_bytes(gzip.compress(json_lines(c).encode())),
    "d.json": lambda c, path: path.write_text(json.dumps(records(c), indent=2)),
    "wrapped.json": lambda c, path: path.write_text(json.dumps({"v": 1, "data": records(c)})),
    "lists.json": lambda c, path: path.write_text(json.dumps(c)),
    **{f"{orient}.json": as_json(orient) for orient in ("columns", "index", "split", "table")},
    "d.parquet": lambda c, path: parquet.write_table(pa.table(c), path, row_group_size=3),
    "pandas.pq": lambda c, path: pd.DataFrame(c, list("wxyz")).to_parquet(path),
    "polars.parquet": lambda c, path: pl.DataFrame(c).write_parquet(path),
    "d.feather": lambda c, path: feather.write_feather(pa.table(c), path),
    "polars.arrow": lambda c, path: pl.DataFrame(c).write_ipc(path),
    "stream.arrow": to_stream,
    "d.xlsx": to_excel,
}
FRAMES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "pyarrow": pa.table}


@pytest.fixture(params=[*FILES, *FRAMES])
def saved(request, tmp_path):
    def save(columns):
        if request.param in FRAMES:
            return FRAMES[request.param](columns)
        FILES[request.param](columns, tmp_path / request.param)
        return tmp_path / request.param

    return save


@pytest.fixture
def expected(tmp_path):
    FILES["d.csv"](TABLE, tmp_path / "expected.csv")
    return load(tmp_path / "expected.csv", **OPTIONS)


def test_the_same_table_gives_the_same_data_set(saved, expected):
    data = load(saved(TABLE), **OPTIONS)
    assert data.feature_names[:8] == (
        *("size", "count", "member", "colour=NA", "colour=blué", "colour=red"),
        *("vector_0", "vector_1"),
    )
    assert shaped.columns(data.x).toarray()[3].tolist() == [1.234, 3, 1, 1, 0, 0, 1e-07, 3]
    assert (data.label_names, data.y.tolist()) == (("a;c", "b"), [[1, 1], [0, 0], [0, 1], [1, 0]])
    assert data.feature_names == expected.feature_names
    np.testing.assert_array_equal(data.x.toarray(), expected.x.toarray())
    assert data.x.origin.corpus.documents.tolist() == TABLE["body"]


def test_a_model_of_one_format_reads_any_other(saved, expected):
    unlabelled = {name: column for name, column in TABLE.items() if name != "topics"}
    data = load(saved(unlabelled), encoding=json.loads(json.dumps(expected.encoding)))
    assert data.y is None
    np.testing.assert_allclose(data.x.toarray(), expected.x.toarray())


def test_identifiers_come_through_exactly(saved, expected):
    data = load(saved(TABLE), **OPTIONS, groups="serial", keep="code,serial,count,body")
    serials = [str(serial) for serial in TABLE["serial"]]
    counts = ["10", "2", "10", "3"]
    assert data.kept == {
        "code": TABLE["code"],
        "serial": serials,
        "count": counts,
        "body": TABLE["body"],
    }
    assert data.groups.tolist() == serials
    assert load(saved(TABLE), tags="serial", drop="[cb]o*,vector,size,topics").label_names == tuple(
        serials[:3]
    )


def test_keeping_columns_changes_nothing_else(saved):
    columns = {"row": [1, 2, 3, 4], "a": [1.234, 2, 0.1, 4], "l": [1, 0, 1, 0], "m": [0, 0, 1, 1]}
    with pytest.warns(DataNotice, match="'row' .identifiers"):
        plain, kept = (load(saved(columns), labels="l,m", keep=keep) for keep in (None, "*"))
    assert kept.encoding == plain.encoding
    assert (kept.x.tolist(), kept.y.tolist()) == (plain.x.tolist(), plain.y.tolist())
    assert kept.kept["l"] == ["1", "0", "1", "0"]


@pytest.mark.parametrize("options", [{"tags": "y"}, {"labels": "y"}, {"labels": "last:1"}])
def test_vectors_of_labels(saved, options):
    y = [[0, 1, 0], [1, 1, 0], [0, 0, 1], [0, 1, 0]]
    data = load(saved({"a": [1, 5, 2, 3], "y": y}), **options)
    assert (data.label_names, data.y.tolist()) == (("y_0", "y_1", "y_2"), y)


def test_nested_tags_follow_the_rules_of_csv(saved):
    named = [[{"id": 1, "name": "x"}], [], [{"id": 2, "name": "y"}], [{"id": 1, "name": "x"}]]
    data = load(saved({"a": [1, 5, 2, 3], "t": named}), tags="t")
    assert (data.label_names, data.y.tolist()) == (("x", "y"), [[1, 0], [0, 0], [0, 1], [1, 0]])
    data = load(saved({"a": [1, 5, 2, 3], "t": [{"x": 1, "y": 0}, {"x": 0, "y": 1}] * 2}), tags="t")
    assert (data.label_names, data.y.tolist()) == (("x", "y"), [[1, 0], [0, 1]] * 2)
    with pytest.raises(DataError, match=r"(line|row|record) [12]: .* in 't' is a mapping"):
        load(saved({"a": [1, 5, 2, 3], "t": [{"x": 3, "y": 0}] * 4}), tags="t")


def test_ragged_vectors_are_refused_by_their_place(saved):
    columns = {"v": [[0.5, 1.0], [0.1, 2.0], [0.5], [0.2, 3.0]], "l": [1, 0, 1, 0]}
    with pytest.raises(DataError, match=r"(line|row|record) [34]: 'v' has 1 number, but other"):
        load(saved(columns), labels="l")


@pytest.mark.parametrize("name", ["d.csv", "d.jsonl", "d.json", "d.parquet", "d.feather"])
def test_a_cell_of_a_megabyte(tmp_path, name):
    long = ("word, " * 200_000).strip()
    FILES[name]({"a": [1, 2], "body": [long, "b"], "l": [1, 0]}, tmp_path / name)
    assert load(tmp_path / name, labels="l", drop="body", keep="body").kept["body"][0] == long


@pytest.mark.parametrize("name", ["d.xlsx", "d.parquet", "polars", "pandas"])
def test_dates_are_left_out(tmp_path, name):
    columns = {"a": [1, 2], "day": [datetime.date(2024, 1, 31)] * 2, "l": [1, 0]}
    if name in FILES:
        FILES[name](columns, tmp_path / name)
    source = FRAMES[name](columns) if name in FRAMES else tmp_path / name
    with pytest.warns(DataNotice, match=r"'day' \(dates\)"):
        assert load(source, labels="l", keep="day").kept == {"day": ["2024-01-31"] * 2}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("d.parquet", "Parquet file is truncated or damaged"),
        ("d.feather", "Arrow file is truncated or damaged"),
        ("d.xlsx", "not a whole xlsx workbook"),
        ("d.json", r"line \d+ is not valid JSON"),
        ("d.jsonl", r"line \d is not valid JSON"),
    ],
)
@pytest.mark.parametrize("share", [0.1, 0.6, 0.99])
def test_a_file_that_was_cut_short_is_named(tmp_path, name, message, share):
    path = tmp_path / name
    FILES[name](TABLE, path)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(DataError, match=f"{name}: .*{message}"):
        load(path, **OPTIONS)
