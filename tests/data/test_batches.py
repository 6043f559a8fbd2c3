"""A file that is read in blocks gives what it gives when read whole."""

import gzip
import json
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import vstack

from mljax.data import DataError, batches, limits, load, readers

RNG = np.random.default_rng(0)
WORDS = ["rain", "snow,", "cup", '"final"', "é", "\n", ",,", "\n,,\n", "Total", "{", "\n{"]
ROWS = 400
FRAME = pd.DataFrame(
    {
        "id": [f"{k:04}" for k in range(ROWS)],
        "text": [f"go {' '.join(RNG.choice(WORDS, 8))} on" for _ in range(ROWS)],
        "size": RNG.random(ROWS).round(3),
        "tags": RNG.choice(["a;b", "b", "c", "a;c"], ROWS),
    }
)
CSV = FRAME.to_csv(index=False)
FLAT = FRAME.assign(text=FRAME.text.str.replace("\n", "").str.replace("go ", ""))
FILES = {
    "d.csv": CSV.encode(),
    "crlf.csv": ("\ufeffA title\n\n" + CSV + "Total,,9,\n").replace("\n", "\r\n").encode(),
    "german.csv": ("sep=;\n" + FRAME.to_csv(index=False, sep=";", decimal=",")).encode("cp1252"),
    "raw.tsv": "".join("\t".join(map(str, row)) + "\n" for row in [FLAT, *FLAT.values]).encode(),
    "d.csv.gz": gzip.compress(CSV.encode()),
    "d.jsonl": FRAME.to_json(orient="records", lines=True).encode(),
    "d.parquet": FRAME.to_parquet(row_group_size=33),
}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 1500)
    monkeypatch.setattr(batches, "MOST_ROWS", 16)
    with warnings.catch_warnings(action="ignore"):
        yield


@pytest.fixture
def encoding():
    return load(FRAME, text="text", tags="tags", drop="id").encoding


@pytest.fixture
def no_whole_file(monkeypatch):
    return lambda: monkeypatch.setattr(
        readers, "read_file", lambda *_: pytest.fail("It was read whole.")
    )


def collected(path, encoding, **options):
    found = []
    batches.for_each(path, encoding, found.append, **options)
    return found


def assert_same(found, whole):
    assert (vstack([batch.x for batch in found]) != whole.x).nnz == 0
    assert_array_equal(np.vstack([batch.y for batch in found]), whole.y)


@pytest.mark.parametrize("name", FILES)
def test_blocks_give_the_whole(write, encoding, no_whole_file, name):
    whole = load(path := write(name, FILES[name]), encoding=encoding)
    no_whole_file()
    assert_same(found := collected(path, encoding, keep="id"), whole)
    assert [key for batch in found for key in batch.kept["id"]] == list(FRAME.id)
    assert max(batch.x.shape[0] for batch in found) <= 16


@pytest.mark.parametrize("kind", ["fastText", "no header", "numbers"])
def test_so_do_files_without_names_or_text(write, no_whole_file, kind):
    lines, options = {
        "fastText": ("__label__" + FLAT.tags.str[0] + " " + FLAT.text, {}),
        "no header": (FLAT["size"].astype(str) + "," + FLAT.tags, {"tags": "column2", "header": 0}),
        "numbers": (["a,l", *(f"{k / 7},{k % 2}" for k in range(ROWS))], {"labels": "l"}),
    }[kind]
    whole = load(path := write("d.txt", "\n".join(lines)), sparse=True, **options)
    no_whole_file()
    assert_same(collected(path, whole.encoding, header=options.get("header")), whole)


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("d.csv", CSV.encode("utf-16")),
        ("d.csv", f"```csv\n{CSV}```\n"),
        ("d.csv", "\n" * 2000 + CSV),
        ("d.json", FRAME.to_json(orient="records", indent=1).replace("\n ", "\n")),
        ("d.json", FRAME.to_json(orient="table", indent=1).replace("\n  ", "\n")),
    ],
    ids=range(5),
)
def test_what_cannot_be_cut_is_read_whole(write, encoding, name, contents):
    assert_same(collected(write(name, contents), encoding), load(FRAME, encoding=encoding))


@pytest.mark.parametrize(
    ("name", "end"),
    [
        *(("d.csv", end) for end in (b"1,2\n", b'1,"open,2,a\n', b"1,go,big,a\n", b"1,go,,a\n")),
        *(("d.jsonl", end) for end in (b'{"text": \n', b'{"text": oh}\n', b"[1]\n")),
    ],
)
def test_a_late_fault_has_the_files_line(write, encoding, name, end):
    path = write(name, FILES[name] + end)
    with pytest.raises(DataError) as whole:
        load(path, encoding=encoding)
    with pytest.raises(DataError) as in_blocks:
        collected(path, encoding)
    assert str(in_blocks.value) == str(whole.value)


def test_a_late_decimal_comma_cannot_overturn_earlier_rows(write):
    encoding = load(pd.DataFrame({"a": [1.5, 2], "l": [0, 1]}), labels="l").encoding
    path = write("d.tsv", "a\tl\n" + "1.250\t1\n" * 600 + "1.250,5\t0\n")
    with pytest.raises(DataError, match=r"line 602: '1.250,5' .* decimal="):
        collected(path, encoding)


def test_empty_rows_keep_their_places_in_any_block(write, encoding):
    frame = FRAME.copy()
    is_empty = np.isin(np.arange(ROWS), [0, 7, 8, 200, ROWS - 1])
    frame[is_empty] = None
    found = collected(
        write("d.csv", frame.to_csv(index=False) + ",,,\n" * 900), encoding, keep="id"
    )
    assert [key for b in found for key in b.kept["id"]] == [*frame.id.fillna(""), *[""] * 900]
    assert_array_equal(np.hstack([batch.is_measured for batch in found])[:ROWS], ~is_empty)


def test_like_notices_are_given_once(write, encoding):
    path = write("d.csv", FRAME.assign(text=np.where(FRAME.index % 9, FRAME.text, "")).to_csv())
    with warnings.catch_warnings(record=True, action="always") as given:
        collected(path, encoding)
    [message] = [str(each.message) for each in given if "unfamiliar" in str(each.message)]
    assert "first at line 2. That is for one part of the file" in message


def test_every_block_of_records_has_the_same_columns(write, encoding):
    start, end = {"text": "go", "size": 1, "m": {"a": "A"}}, {"size": 1, "m": {"b": "B", "a": "A"}}
    path = write("d.jsonl", "\n".join(map(json.dumps, [start] * 200 + [end] * 200)))
    found = collected(path, encoding, keep="m")
    assert {tuple(batch.kept) for batch in found} == {("m.a", "m.b")}
    assert [text for batch in found for text in batch.kept["m.b"]] == [""] * 200 + ["B"] * 200


@pytest.mark.parametrize("empty", ['""\t""', '" "\t', "\xa0\t"])
def test_an_empty_row_does_not_make_quotes_part_of_the_text(write, empty):
    rows = '"rain"\t"a"\n"snow"\t"b"\n' * 200
    path = write("d.tsv", f'"text"\t"tags"\n{rows}{empty}\n{rows}')
    found = collected(path, load(path, text="text", tags="tags").encoding, keep="text")
    texts = ["rain", "snow"] * 200
    assert [text for batch in found for text in batch.kept["text"]] == [*texts, "", *texts]


@pytest.mark.parametrize("missing_labels", [None, "mask"])
def test_a_gap_in_one_blocks_labels_counts_for_all(write, missing_labels):
    rows = "a,l\n" + "0.5,1\n1.5,0\n" * 300
    encoding = load(write("d.csv", rows), labels="l").encoding
    path = write("e.csv", rows + "2.5,\n")
    is_labelled = batches.for_each(path, encoding, len, missing_labels=missing_labels)
    assert is_labelled == (missing_labels == "mask")


def test_a_row_without_any_feature_gets_the_means_in_every_format():
    frame = pd.DataFrame({"u": [1, 3, None], "v": [2, 6, None], "l": [0, 1, 1]})
    encoding = load(frame[:2], labels="l").encoding
    assert collected(frame, encoding)[0].x.toarray()[2].tolist() == [2, 4]
    with pytest.raises(DataError, match=r"1 missing value .* first at row 3"):
        collected(frame.assign(v=5), encoding)
