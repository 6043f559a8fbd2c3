import json

import numpy as np
import pandas as pd
import pytest

from mljax.data import DataError, DataNotice, load

FIRST = 'v,l\n"[0.5, 1]",1\n"[2, 3]",0\n'


@pytest.mark.parametrize(
    "cell",
    [
        *("[0.25, -1e-3]", "[ 0.25\n -0.001 ]", "[[0.25, -0.001]]", "tensor([0.25, -0.001])"),
        *("array([0.25, -0.001], dtype=float32)", "[np.float32(0.25), np.float32(-0.001)]"),
    ],
)
def test_vectors_as_they_are_printed(read, cell):
    data = read("d.csv", f'{FIRST}"{cell}",1\n', labels="l")
    assert data.x.tolist() == [[0.5, 1], [2, 3], [0.25, -0.001]]


def test_decimals_that_are_stored_as_text(read):
    assert read("d.jsonl", '{"v": ["0.5", "1"], "l": 1}', labels="l").x.tolist() == [[0.5, 1]]


def test_wide_vectors_among_other_columns(read):
    vectors = np.random.default_rng(0).normal(size=(3, 768))
    records = [{"a": k, "v": v.tolist(), "c": "xyz"[k % 2], "l": 1} for k, v in enumerate(vectors)]
    data = read("d.jsonl", "\n".join(map(json.dumps, records)), labels="l")
    np.testing.assert_array_equal(data.x, np.c_[[0, 1, 2], vectors, [0, 1, 0]])
    assert (data.encoding["version"], data.encoding["vectors"]) == (2, {"v": 768})
    frame = pd.DataFrame(records).assign(v=list(vectors))
    np.testing.assert_array_equal(load(frame, encoding=data.encoding).x, data.x)


def test_a_row_without_a_vector_is_missing(read):
    with pytest.raises(DataError, match=r"1 missing value .* in 'v', first at line 4"):
        read("d.csv", FIRST + ",1\n", labels="l")
    with pytest.warns(DataNotice, match="Filled"):
        assert read("d.csv", FIRST + ",1\n", labels="l", missing="impute").x[2].tolist() == [
            1.25,
            2,
        ]


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("[1, 2, 3]", "'v' has 3 numbers, but other rows have 2"),
        ("[]", "'v' has 0 numbers"),
        ("[0.1, 0.", "is not a vector of numbers"),
        ("[0.1, x]", "is not a vector of numbers"),
        ("[0.1 ... 0.2]", "was shortened"),
        ("[inf, 1]", "'v' is infinite"),
    ],
)
def test_a_faulty_vector_is_refused_by_its_line(read, cell, message):
    with pytest.raises(DataError, match=f"line 4: .*{message}"):
        read("d.csv", f'{FIRST}"{cell}",1\n', labels="l")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("d.csv", 'v\n"[1, 2, 3]"', "line 2: 'v' has 3 numbers, but the model's vectors have 2"),
        ("d.jsonl", '{"v": null}\n{"v": [1, 2, 3]}', "line 2: 'v' has 3 numbers, but the model's"),
        ("d.jsonl", '{"v": 1.5}', "line 1: '1.5' in 'v' is not a vector"),
    ],
)
def test_the_model_checks_the_width(read, name, text, message):
    encoding = read("first.csv", FIRST, labels="l").encoding
    assert read("one.json", '{"v": [4, 5]}', encoding=encoding).x.tolist() == [[4, 5]]
    with pytest.raises(DataError, match=message):
        read(name, text, encoding=encoding)


@pytest.mark.parametrize("vectors", [{"v": 3}, {"w": 2}, {"v": 10**12}, {"v": "2"}, ["v"]])
def test_a_damaged_encoding(read, vectors):
    encoding = read("d.csv", FIRST, labels="l").encoding | {"vectors": vectors}
    with pytest.raises(DataError, match="encoding is damaged"):
        read("d.csv", FIRST, encoding=encoding)


def test_lists_that_are_no_vectors(read):
    data = read("d.csv", FIRST, labels="l", nominal="v")
    assert (data.feature_names, data.encoding["version"]) == (("v=[2, 3]",), 1)
    frame = pd.DataFrame({"a": [1, 2, 4], "codes": [[1], [2, 5], [3, 4, 6]], "l": [1, 0, 1]})
    with pytest.warns(DataNotice, match="Left out 'codes'"):
        assert load(frame, labels="l").feature_names == ("a",)
