"""Tags in several columns or in objects, tokens as text, and columns that go unread."""

import json
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mljax.data import DataError, DataNotice, load
from mljax.data.options import FLAGS

USUAL_NOTICES = "left as unknown|is read as one tag"


def tagged(*cells, **options):
    data = load(pd.DataFrame({"a": np.arange(len(cells)) / 3, "t": cells}), tags="t", **options)
    known = np.ones(data.y.shape, bool) if data.known is None else data.known
    return data.label_names, np.where(known, data.y, -1).tolist()


def test_slots_may_share_a_name_and_hold_spaces_and_commas(read):
    text = 'a,Label,Label\n0.5,Science Fiction,"Arts, Crafts"\n1.5,,news\n2.5,,\n'
    data = read("d.csv", text, tags="Label")
    assert data.label_names == ("Arts, Crafts", "Science Fiction", "news")
    assert data.y.tolist() == [[1, 1, 0], [0, 0, 1], [0, 0, 0]]
    masked = read("d.csv", text, tags="Label", missing_labels="mask")
    assert masked.known.all(1).tolist() == [True, True, False]


def test_several_columns_may_each_list_tags(read):
    text = 'a,genre,mood\n0.5,"pop, rock",calm\n1.5,"jazz, pop",\n'
    data = read("d.csv", text, tags="genre,mood")
    assert (data.label_names, data.y.tolist()) == (
        ("calm", "jazz", "pop", "rock"),
        [[1, 0, 1, 1], [0, 1, 1, 0]],
    )


def test_a_pattern_finds_another_files_slots(read):
    first = read("d.csv", "a,t1,t2\n0.5,x,y\n1.5,z,\n", tags="t*")
    more = read("e.csv", "a,t1,t2,t3\n0.5,x,y,z\n1.5,y,,\n", encoding=first.encoding)
    assert more.y.tolist() == [[1, 1, 1], [0, 1, 0]]


@pytest.mark.parametrize(
    "cell",
    [
        {"x": True, "y": False},
        {"x": 1.0, "y": 0.0},
        "{'x': 'yes', 'y': 'no'}",
        {"x": True, "y": None},
        {"choices": ["x"]},
        [{"name": "x", "value": 1}, {"name": "y", "value": 0}],
        [{"label": "x", "answer": "accept"}, {"label": "y", "answer": "reject"}],
        [{"name": "x", "rejected": False}, {"name": "y", "rejected": True}],
        [{"name": "x", "default": False, "score": None}, {"name": "y", "isSelected": False}],
        [{"name": "x", "deleted": None}, {"name": "y", "deleted": "2024-01-02"}],
        [{"tag": "x", "score": 0.9}, {"tag": "y", "score": 0}],
    ],
    ids=str,
)
def test_a_label_that_is_off_is_false(cell):
    assert tagged(cell, ["y"], missing_labels="false") == (("x", "y"), [[1, 0], [0, 1]])


def test_a_listed_tag_with_a_low_score_is_true_with_a_notice():
    with pytest.warns(DataNotice, match="scores as low as 0.02"):
        found = tagged([{"name": "x", "score": 0.9}, {"name": "y", "score": 0.02}], ["y"])
    assert found[1] == [[1, 1], [0, 1]]


@pytest.mark.parametrize("values", [range(3), ["no", "en", "fr"]])
def test_a_value_that_identifies_the_tags_is_no_verdict(values):
    x, y, z = ({"label": name, "value": k} for k, name in zip(values, "xyz", strict=True))
    assert tagged([x, y], [z, x])[1] == [[1, 1, 0], [1, 0, 1]]


def test_minus_one_in_a_mapping_must_be_explained():
    cells = {"x": 1, "y": -1}, {"x": 0, "y": 1}
    with pytest.raises(DataError, match="leaves 'y' undecided at row 1"):
        tagged(*cells)
    assert tagged(*cells, unknown_label=-1)[1] == [[1, -1], [0, 1]]


def test_a_zero_that_may_fill_slots_is_named(read):
    with pytest.warns(DataNotice, match="Read '0' .* as a tag"):
        read("d.csv", "a,t1,t2,t3\n0.5,250,0,0\n1.5,401,250,0\n", tags="t*")


def test_slots_as_pandas_saves_and_renames_them(read):
    text = "a,dx,dx.1\n0.5,250,401.0\n1.5,401,\n"
    assert read("d.csv", text, tags="dx*").label_names == ("250", "401")
    with pytest.raises(DataError, match=r"'dx.1' may hold more of the tags"):
        read("d.csv", text, tags="dx")


def test_numbered_keys_are_no_vector():
    assert tagged({"0": 1, "1": 0}, {"0": 1, "1": 1}) == (("0", "1"), [[1, 0], [1, 1]])


def test_a_lone_choice_may_have_spaces():
    cells = {"choices": ["Fine art", "news"]}, "Fine art", "Water sports"
    assert tagged(*cells) == (
        ("Fine art", "Water sports", "news"),
        [[1, 0, 1], [1, 0, 0], [0, 1, 0]],
    )


def test_what_is_absent_is_unknown_only_if_masked():
    cells = ["x"], None, "", "N/A", [], "y"
    assert tagged(*cells, missing_labels="mask")[1] == [[1, 0], *[[-1, -1]] * 3, [0, 0], [0, 1]]
    assert tagged({"x": 1}, {"x": 0, "y": 1}, missing_labels="mask")[1] == [[1, -1], [0, 1]]


def test_an_arrow_map():
    cells = pa.array(
        [[("x", True), ("y", False)], [("x", False), ("y", True)]], pa.map_(pa.string(), pa.bool_())
    )
    assert load(pa.table({"a": [0.5, 1.5], "t": cells}), tags="t").y.tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize("wrap", [lambda label: {"feature": label}, lambda label: [label]])
def test_class_names_serve_a_later_file_of_bare_numbers(wrap):
    features = {"t": wrap({"names": ["sport", "art"], "_type": "ClassLabel"})}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    table = pa.table({"a": [0.5, 1.5], "t": [[0, 1], [0]]})
    data = load(table.replace_schema_metadata(metadata), tags="t")
    assert (data.label_names, data.y.tolist()) == (("art", "sport"), [[1, 1], [0, 1]])
    assert load(table, encoding=data.encoding).y.tolist() == data.y.tolist()


def test_tags_that_always_stand_together_are_named():
    cells = ["Food, Drink", "News", "Food, Drink, News"] * 3
    with pytest.warns(DataNotice, match="'Food' and 'Drink' .* always stand together"):
        assert tagged(*cells)[0] == ("Drink", "Food", "News")


@pytest.mark.parametrize("spell", [list, str, np.array, lambda words: [words[:1], words[1:]]])
def test_tokens_are_their_text(spell):
    texts = ['it\'s a "red" rose', "a red sky", 'it\'s "red"']
    plain, tokens = (
        load(pd.DataFrame({"w": cells, "t": [*"xyx"]}), text="w", tags="t")
        for cells in (texts, [spell(text.split()) for text in texts])
    )
    assert tokens.feature_names == plain.feature_names and (tokens.x != plain.x).nnz == 0


def test_keys_that_are_data_are_refused_unless_they_go_unread(write):
    records = ({"a": k / 3, "t": "xy"[k % 2], "votes": {f"u{k}": 1}} for k in range(5000))
    path = write("d.jsonl", "\n".join(map(json.dumps, records)))
    with pytest.raises(DataError, match=r"5,000 of them are in 'votes'.* drop="):
        load(path, tags="t")
    for drop in ("votes", "votes.*"):
        data = load(path, tags="t", drop=drop)
        assert data.x.shape == load(path, encoding=data.encoding).x.shape == (5000, 1)


@pytest.mark.parametrize("name", ["d.csv", "d.parquet"])
def test_unread_columns_move_no_count_and_hide_no_typo(tmp_path, name):
    frame = pd.DataFrame(
        {"a": [0.5, 1.5], "A": [2.5, 3.5], "A.1": [4.5, 0.5], "p": [0, 1], "q": [1, 0]}
    )
    getattr(frame, f"to_{name[2:]}")(path := tmp_path / name, index=False)
    data = load(path, labels="last:2", drop="A,q")
    assert (data.feature_names, data.label_names) == (("a", "A.1"), ("p", "q"))
    with pytest.raises(DataError, match="No column matches 'b' in drop="):
        load(path, labels="p", drop="A,b")


def test_a_column_that_cannot_be_read_does_no_harm_if_unused(tmp_path):
    table = pa.table({"a": [0.5, 1.5], "t": [*"xy"], "d": pa.array([2**31 - 1] * 2, pa.date32())})
    pq.write_table(table, path := tmp_path / "d.parquet")
    with pytest.raises(DataError, match="'d' cannot be read"):
        load(path, tags="t")
    assert load(path, tags="t", drop="d").feature_names == ("a",)


@pytest.mark.parametrize("name", [*FLAGS, "keep", "encoding"])
def test_an_option_of_any_type_gives_a_result_or_a_data_error(write, name):
    path = write("d.csv", "a,b,t\n0.5,1,x\n1.5,0,y\n")
    refused = 0
    for value in (3, 2.5, True, b"a", [], ["a", 3], [["a"]], {"a": 1}, np.array(2), np.eye(2), len):
        with warnings.catch_warnings(action="ignore"):
            try:
                load(path, **({} if name == "labels" else {"tags": "t"}) | {name: value})
            except DataError:
                refused += 1
    assert refused
