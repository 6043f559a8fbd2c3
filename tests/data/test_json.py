import json

import numpy as np
import pytest

from mljax.data import DataError, DataNotice, limits, load
from mljax.runtime import memory

GOOD = '{"a": 1, "t": ["x"]}\n'


def test_absent_keys_are_missing_values(read):
    text = '{"a": 1, "t": ["x"]}\n\n{"b": 2, "a": null}\n{"t": "x", "b": "3", "a": 4}'
    data = read("d.jsonl", text, tags="t", missing="keep")
    np.testing.assert_array_equal(data.x, [[1, np.nan], [np.nan, 2], [4, 3]])
    assert data.y.tolist() == [[1], [0], [1]]
    with pytest.raises(DataError, match="in 'b', 'a', first at line 1"):
        read("d.jsonl", text, tags="t")


def test_objects_become_columns(read):
    records = [
        {"size": {"w": 1, "more": {"h": 2}}, "z": 5, "y": {"p": 1, "q": 0}},
        {"size": None, "z": 6, "y": {"p": False, "q": True}},
    ]
    data = read("d.json", json.dumps(records), labels="y.*", missing="keep")
    assert (data.feature_names, data.label_names) == (
        ("size.w", "size.more.h", "z"),
        ("y.p", "y.q"),
    )
    np.testing.assert_array_equal(data.x, [[1, 2, 5], [np.nan, np.nan, 6]])


def test_keys_that_differ_by_a_slip_get_a_notice(read):
    with pytest.warns(DataNotice, match="both 'T', 't'"):
        read("d.jsonl", GOOD + '{"a": 2, "T": ["x"]}', tags="t", drop="T")


@pytest.mark.parametrize("name", ["d.jsonl", "d.json"])
def test_one_record_is_not_taken_for_a_wrapper(read, name):
    data = read(name, '{"a": 1, "t": [{"name": "x"}, {"name": "y"}]}', tags="t")
    assert (data.x.tolist(), data.label_names) == ([[1]], ("x", "y"))


def test_a_wrapper_may_list_all_tags(read):
    data = read("d.json", f'{{"t": ["x", "y"], "data": [{GOOD}, {GOOD}]}}', tags="t")
    assert data.y.tolist() == [[1], [1]]


def test_rows_that_are_lists(read):
    assert read("d.json", '[["a", "l"], [1.5, 0], [2, 1]]', labels="l").x.tolist() == [[1.5], [2]]
    assert read("d.json", "[[1.5, 0],\n [2, 1]]", labels=-1, header=0).x.tolist() == [[1.5], [2]]


def test_half_an_emoji_can_be_printed(read):
    data = read(
        "d.jsonl", '{"a": 1, "t": "x", "b": "cut \\ud83d\\u0000"}', tags="t", keep="b", drop="b"
    )
    assert data.kept == {"b": ["cut \ufffd"]}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("d.jsonl", GOOD + '{"a": 2, "t": ["x"]\n' + GOOD, "line 2 is not valid JSON"),
        ("d.jsonl", GOOD + '{"a": 2, "t": [\n' + GOOD * 3, "line 2 is not valid JSON"),
        ("d.jsonl", GOOD + '{"a": "cut\n' + GOOD, "line 2 is not valid JSON"),
        ("d.jsonl", GOOD + "\n{'a': 2}\n", "line 3 is not valid JSON: expecting property"),
        ("d.jsonl", "Export\n" + GOOD, "line 1 is not valid JSON"),
        ("d.jsonl", GOOD + "[1, 2]\n", r"line 2 is '\[1, 2\]', where an object"),
        ("d.jsonl", GOOD + '{"a": 1, "a": 2}', "line 2 .*the key 'a' twice"),
        ("d.jsonl", GOOD + '{"a.b": 1, "a": {"b": 2}}', "line 2 gives 'a.b' twice"),
        ("d.jsonl", GOOD + '{"a": ' + "[" * 10**5, "line 2: .*nested too deeply"),
        ("d.jsonl", GOOD * 2 + '{"a": "x"}', "line 3: 'x' in 'a' is not a number"),
        ("d.jsonl", GOOD + '{"a": 1' + "0" * 400 + "}", "line 2: 'a' is infinite"),
        ("d.json", '[\n{"a": 1},\n{"a": 2,}\n]', "line 3 is not valid JSON"),
        ("d.json", '{\n"data": [\n{"a": 1},\n{"a": 2,}\n]}', "line 4 is not valid JSON"),
        ("d.json", '[{"a": 1}, 3]', "record 2 is '3'"),
        ("d.json", "[]", "no rows"),
        ("d.json", "{}", "records are empty"),
        ("d.json", "[[1, 0], [2]]", "row 2 is not a list of 2 values"),
        ("d.json", '{"train": [{"a": 1}], "test": [{"a": 2}]}', "several lists .*'train', 'test'"),
        ("d.json", '{"a": [1, 2], "t": ["x"]}', "'t' has 1 value, but 'a' has 2"),
        ("d.json", '{"p": {"q": 1}, "r": {"q": 2}}', "rows or columns"),
    ],
    ids=range(20),
)
def test_errors_name_the_place_and_the_cause(read, name, text, message):
    with pytest.raises(DataError, match=message):
        read(name, text, tags="t")


def test_limits(write, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LINE_CHARACTERS", 100)
    one_line = write("d.json", json.dumps([json.loads(GOOD)] * 50))
    assert len(load(one_line, tags="t").x) == 50
    with pytest.raises(DataError, match="line 2 is longer"):
        load(write("d.jsonl", GOOD + json.dumps({"a": "x" * 100})), tags="t")
    monkeypatch.setattr(limits, "MAX_ROWS", 49)
    for path in one_line, write("d.jsonl", GOOD + "{faulty\n" * 49):
        with pytest.raises(DataError, match="It has 50 rows, above the limit"):
            load(path, tags="t")
    monkeypatch.setattr(memory, "of_machine", lambda: 30 * 10**6)
    with pytest.raises(DataError, match=r"values need .* where there is 30 MB"):
        load(write("d.json", "[" + "{}," * 10**6 + "faulty"), tags="t")


def test_records_that_each_have_their_own_key(write, monkeypatch):
    monkeypatch.setattr(limits, "MAX_DENSE_ENTRIES", 5000)
    with pytest.raises(DataError, match="dense 100 × 100"):
        load(write("d.jsonl", "".join(f'{{"k{k}": 1}}\n' for k in range(100))), labels=1)
