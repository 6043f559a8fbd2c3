"""One column that holds all of a row's labels: as tags, or as a 0/1 vector."""

import csv
import io
import json
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from mljax.data import DataError, DataNotice, load

Y = [[0, 1, 0], [1, 0, 1], [0, 0, 1]]


def frame(*cells):
    return pd.DataFrame({"a": np.arange(len(cells)) + 0.5, "t": pd.Series(cells, dtype=object)})


@pytest.fixture(params=["csv", "frame"])
def column(request, read):
    """Loads a column `t` of these texts."""

    def column(*cells, **options):
        options = options if options.keys() & {"labels", "encoding"} else {"tags": "t", **options}
        if request.param == "frame":
            return load(frame(*cells), **options)
        text = io.StringIO()
        csv.writer(text).writerows([("a", "t"), *((k + 0.5, c) for k, c in enumerate(cells))])
        return read("d.csv", text.getvalue(), **options)

    return column


def tags_of(data):
    return [{data.label_names[k] for k in row.nonzero()[0]} for row in data.y]


def joined(mark, no="0", yes="1", around="{}"):
    return lambda row: around.format(mark.join(yes if bit else no for bit in row))


VECTORS = [
    *(str, json.dumps, joined(",", around="{{{}}}"), joined(", ", "0L", "1L", "c({})")),
    *(joined(mark) for mark in (",", ", ", " ", ";", "|", "\t")),
    *(joined(";", "0,0", "1,0"), joined(" ", "-1", "+1"), joined(",", "no", "yes")),
    joined(";", around="[{}]"),
    *(joined(",", around=around) for around in ('"{}"', "<{}>", "Vec({})", "['{}']")),
    joined(" ", "0.000e+00", "1.000e+00"),
    joined(",", "f", "t", "{{{}}}"),
    joined(", ", "0.", "1.", "tensor([{}], device='cuda:0')"),
    lambda row: str(tuple(row)),
    lambda row: str([str(bit) for bit in row]),
    lambda row: json.dumps([bool(bit) for bit in row]),
    lambda row: json.dumps(json.dumps(row)),
    lambda row: str(np.array([row])),
    lambda row: repr(np.array(row, np.int8)),
    *(lambda row, kind=kind: str(np.array(row, kind)) for kind in (int, float, bool)),
    *(lambda row, kind=kind: str(list(np.array(row, kind))) for kind in (int, np.float32, bool)),
]


@pytest.mark.parametrize("written", VECTORS, ids=lambda written: written([0, 1]))
@pytest.mark.parametrize("y", [Y, [[0, 1], [1, 0]], np.eye(3, 60, dtype=int).tolist()], ids=len)
def test_vectors_give_labels_by_position(column, written, y):
    for option in ("tags", "labels"):
        data = column(*map(written, y), **{option: "t"})
        assert (data.y.tolist(), data.feature_names) == (y, ("a",))
        assert data.label_names[:2] == ("t_0", "t_1")


@pytest.mark.parametrize(
    "written", [*map(joined, ("", "/", "-")), joined("", around="'{}"), joined("", around="b'{}'")]
)
def test_vectors_with_no_separator_or_a_rare_one(column, written):
    assert column(*map(written, Y)).y.tolist() == Y
    assert column(*map(written, Y), labels="t").y.tolist() == Y


@pytest.mark.parametrize("mark", [",", " ", "::"])
def test_a_separator_does_not_turn_vectors_into_tags(column, mark):
    assert column(*map(joined(mark), Y), tag_separator=mark).y.tolist() == Y


@pytest.mark.parametrize(
    "kind",
    [
        *(list, tuple, np.array, pd.Series),
        lambda row: np.array(row, bool),
        lambda row: list(np.array(row, np.float32)),
        lambda row: sparse.csr_array([row]),
    ],
)
@pytest.mark.parametrize("option", ["tags", "labels"])
def test_real_vectors_in_a_frame(kind, option):
    assert load(frame(*map(kind, Y)), **{option: "t"}).y.tolist() == Y


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["[0, 1, 0]", "[1, 0]", "[0, 0, 1]"], r"'\[1, 0\]' in 't' has 2 values, but other rows"),
        (["0,1,0", "1", "0,0,1"], "'1' in 't' has 1 value"),
        (["[0, 1]", "[1, 0]", "[1]"], "has 1 value"),
        (["[True, False]", "[True]"], "has 1 value"),
        (["[0, 1, 0]", "[]"], "has 0 values"),
        (["010", "1", "101"], "has 1 value"),
        (["[0 1 0]", "sport", "news"], "'sport' in 't' has 1 value"),
        (["[0, 1, 0]", "[0, 2, 0]"], r"'\[0, 2, 0\]' in 't' is not a vector of label values"),
        (["[0, 1, 0]", "[0, x, 0]"], "is not a vector of label values"),
        (["[3, 0, 0]", "[0, 2, 2]"], "is not a vector of label values"),
        (["[0.1, 0.9]", "[0.7, 0.2]"], "is not a vector of label values"),
        (["[0, 1, 0]", "[0, -1, 1]"], "mix 0"),
        (["[0, 1, 0]", ""], "A label is missing"),
        (["[0, 1, 0]", "None"], "A label is missing"),
        (["[0, 1, 0]", "[0, null, 1]"], "A label is missing in 't_1'"),
        (["[0. 1. 0.]", "[ 0. nan  1.]"], "A label is missing in 't_1'"),
        ([str(np.zeros(2000, int))], "was shortened"),
        ([repr(np.zeros(2000, int))], "was shortened"),
    ],
)
def test_faulty_vectors_are_refused(column, cells, message):
    with pytest.raises(DataError, match=message):
        column(*cells)


@pytest.mark.parametrize(
    ("cells", "tags"),
    [
        (["[0, 1]", "[1]", "[]"], ["01", "1", ""]),
        (["[0, 1]", "[1, 2]", "[0, 2]"], ["01", "12", "02"]),
        (["0;1", "0", "1"], ["01", "0", "1"]),
        (["[1. 2.]", "[2]", "[3, 3, 4]"], ["12", "2", "34"]),
        (["[7, 7, 8]", "[8, 8]", "[9]"], ["78", "8", "9"]),
        (["0", "1"], ["0", "1"]),
    ],
)
def test_numbered_tags_are_no_vectors(column, cells, tags):
    assert tags_of(column(*cells)) == [set(row) for row in tags]


def test_one_label_with_decimal_commas_is_no_vector(read):
    assert read("d.csv", "a;l\n1,5;1,0\n2,5;0,0\n", labels="l").y.tolist() == [[1], [0]]


def test_a_later_file_follows_the_first(column):
    model = column("[0, 1]", "[1, 1]", "[0, 0]").encoding
    for options in ({}, {"tags": "t"}, {"labels": "t"}):
        assert column("0,1", encoding=model, **options).y.tolist() == [[0, 1]]
    assert column("", "?", encoding=model).y is None
    with pytest.warns(DataNotice, match="labels are not used"):
        assert column("[0, 1]", "", encoding=model).y is None
    with pytest.raises(DataError, match="has 3 values, but the model's labels are 2"):
        column("[0, 1, 0]", encoding=model)
    model = column("[0, 2]", "[1]").encoding
    assert column("[0, 1]", encoding=model).y.tolist() == [[1, 1, 0]]
    with pytest.warns(DataNotice, match="by position"):
        assert column("[0, 1, 0]", encoding=model).y.tolist() == [[0, 1, 0]]


def test_vectors_in_files_without_a_header(read):
    model = read("d.csv", "1.5,[0 1 0]\n2.5,[1 0 1]\n", labels=-1, header=0).encoding
    later = read("e.csv", "7,1.5,[0 1 1]\n", encoding=model, labels=-1, header=0, drop="column1")
    assert (later.x.tolist(), later.y.tolist()) == ([[1.5]], [[0, 1, 1]])


TAGS = [["café", "fine art"], ["tea"], []]
LISTS = [
    *(str, ascii, json.dumps, ";".join),
    *(lambda row, mark=mark: mark.join(row) for mark in ("\n", "、", " | ")),
    *(lambda row, kind=kind: repr(kind(row)) for kind in (tuple, set, frozenset, np.array)),
    lambda row: str(np.array(row)),
    lambda row: str(list(np.array(row))),
    lambda row: str([tag.encode() for tag in row]),
    lambda row: str([*row, None, float("nan")]),
    lambda row: json.dumps(json.dumps(row)),
    lambda row: json.dumps([{"id": 1, "name": tag, "parent": None} for tag in row], indent=1),
    lambda row: str([{"id": 1, "name": tag} for tag in row]),
    lambda row: str(np.array([{"name": tag} for tag in row])),
    lambda row: "".join(f"<{tag}>" for tag in row),
    lambda row: " ".join(f"&lt;{tag}&gt;" for tag in row),
    *(lambda row, b=b: "".join(b[0] + tag + b[1] for tag in row) for b in ("[]", "()", "{}")),
    lambda row: ";".join(json.dumps(tag)[1:-1] for tag in row),
    lambda row: ", ".join(map(repr, row)),
    lambda row: ",".join(map(json.dumps, row)),
    lambda row: "[" + ", ".join(f"‘{tag}’" for tag in row) + "]",
    *(lambda row, b=b: b[0] + ", ".join(row) + b[1] for b in ("[]", "()", "{}")),
    lambda row: "[" + ";".join(row) + "]",
    lambda row: "{" + ",".join(f'"{tag}"' if " " in tag else tag for tag in row) + "}",
    lambda row: "c(" + ", ".join(f'"{tag}"' for tag in row) + ")" if row else "character(0)",
]


@pytest.mark.parametrize("written", LISTS, ids=range(len(LISTS)))
def test_lists_as_programs_write_them(column, written):
    assert tags_of(column(*map(written, TAGS))) == [set(row) for row in TAGS]


@pytest.mark.parametrize(
    "kind",
    [
        *(list, tuple, set, np.array, pd.Series),
        lambda row: [{"id": np.int64(1), "name": tag} for tag in row],
        lambda row: [*row, None, np.nan, pd.NA],
        lambda row: [tag.encode() for tag in row],
        lambda row: dict.fromkeys(row).keys(),
    ],
)
def test_real_lists_in_a_frame(kind):
    assert tags_of(load(frame(*map(kind, TAGS)), tags="t")) == [set(row) for row in TAGS]


@given(st.lists(st.text("a é'\"\\,;[]{}()<>:\n🎉", max_size=6), min_size=1, max_size=30))
def test_any_tag_survives_a_list(texts):
    tags = [f"w{text}w" for text in texts]
    for written in (list, str, json.dumps, lambda row: str(np.array(row))):
        assert tags_of(load(frame(written(tags), "[]"), tags="t")) == [set(tags), set()]


@pytest.mark.parametrize(
    ("cell", "why"),
    [
        ("{'NORM': 100.0, 'SR': 0.0}", "is a mapping"),
        ('{"a": 0.7, "b": 0.1}', "is a mapping"),
        ("{0: 1, 1: 0}", "is a mapping"),
        ('{"rejected": ["a"]}', "is a mapping"),
        ("(3,[0,2],[1.0,1.0])", "has a list inside a list"),
        ("{a=1, b=0}", "is a mapping"),
        ('[{"id": 1}]', "has an object without a 'name'"),
        ('[{"name": null}]', "has an object without a 'name'"),
        ("[['a'], ['b']]", "has a list inside a list"),
        ("[('a', 0.9)]", "has a list inside a list"),
        ("[\"['a', 'b']\"]", "has a list inside a list"),
        ("['a' 'b' ... 'z']", "was shortened"),
        ("[a, b, ...]", "was shortened"),
        ('["\\ud83d"]', "has an escape that is no whole character"),
        *(
            (cell, "is not a list that can be read")
            for cell in (
                *("['a', 'b", "[a, b", "a, b]", "(0, 1", "['it's', 'b']", "['it''s']", "<a><b"),
                *("['a'];['b']", "[a, b];[c]", "Counter({'a': 1})", "[Row(name='a')]"),
                *("[{id=1, name=War}]", "<Tag object at 0x7f00>", '[\\"a\\"]'),
                *("Float64[0,1]", "SparseVector(3,{0:1.0})", "[a, [b, c]]"),
                'a:2:{i:0;s:1:"a";i:1;s:1:"b";}',
            )
        ),
    ],
)
def test_what_is_not_understood_is_refused_and_shown(column, cell, why):
    message = rf"(line 3|row 2): {re.escape(repr(cell))} in 't' {why}"
    for options in ({}, {"tag_separator": ","}):
        with pytest.raises(DataError, match=message):
            column("a", cell, **options)


@pytest.mark.parametrize("cell", [{"NORM": 100.0}, [{"id": 1}], [["a"], ["b"]], np.eye(2)])
def test_real_mappings_and_nested_lists_are_refused(cell):
    with pytest.raises(DataError, match=r"row 2: '[\[{].*' in 't'"):
        load(frame(["a"], cell), tags="t")


def test_a_field_is_never_run(column, tmp_path):
    with pytest.raises(DataError, match="is not a list"):
        column(f"[open('{tmp_path / 'made'}', 'w'), 'a']")
    assert not (tmp_path / "made").exists()
    with pytest.raises(DataError, match="is not a list"):
        column("[" * 5000 + "]" * 5000)


@pytest.mark.parametrize(
    "blank",
    [
        *("None", "none", "-", "—", "N/A", "NA", "null", "nan", "?", "<NA>", "\\N", "['None']"),
        *("<none>", "NaT", "undefined", "c(NA)"),
    ],
)
def test_a_placeholder_is_no_tag(column, blank):
    with pytest.warns(DataNotice, match="Read '.*' in 't' as no tag"):
        assert tags_of(column("sport;news", blank, "news")) == [{"sport", "news"}, set(), {"news"}]


def test_placeholders_beside_other_tags(column):
    with pytest.warns(DataNotice, match="Read '-', 'None' in 't' as no tag"):
        assert tags_of(column("a;None", "-;b")) == [{"a"}, {"b"}]
    with pytest.warns(DataNotice, match="Kept 'NA' in 't'"):
        data = column("NA;EU", "NA")
    assert tags_of(data) == [{"NA", "EU"}, {"NA"}]
    assert tags_of(column("NA", encoding=data.encoding)) == [{"NA"}]
    with pytest.warns(DataNotice, match="Kept 'NA' in 't'"):
        assert tags_of(column("['NA']", "['EU']")) == [{"NA"}, {"EU"}]
    with pytest.warns(DataNotice, match="Kept 'null' in 't'"):
        assert tags_of(column("<java><null>", "<c>")) == [{"java", "null"}, {"c"}]


@pytest.mark.parametrize(
    "tags",
    [
        *(["<18", ">65"], [":(", ":)"], ["'80s", "rock 'n' roll"], ["[old] news", "f(x)"]),
        *(["<unk>", "[bug]"], ["(0, 5]", "[5.5, inf)"]),
    ],
)
def test_plain_tags_may_hold_brackets_and_quotes(column, tags):
    assert tags_of(column(";".join(tags), *tags)) == [set(tags), *({tag} for tag in tags)]


def test_a_comma_in_quotes_or_round_brackets_does_not_separate(column):
    data = column("food (fresh, frozen), tea", 'news, "arts, crafts"')
    assert tags_of(data) == [{"food (fresh, frozen)", "tea"}, {"news", "arts, crafts"}]


def test_words_in_brackets_may_be_one_tag_or_several(column):
    with pytest.raises(DataError, match="one tag or several"):
        column("[a b]", "[c]")
    assert tags_of(column("[a b]", "[c]", tag_separator=" ")) == [{"a", "b"}, {"c"}]


@pytest.mark.parametrize("cells", [["a/b", "a", "b"], ["a+b", "a", "b"], ["#a#b", "#a", "#b"]])
def test_an_unusual_separator_gets_a_notice(column, cells):
    with pytest.warns(DataNotice, match="is read as one tag.*--tag-separator"):
        assert len(column(*cells).label_names) == 3
    assert tags_of(column("ci/cd", "c++", "c")) == [{"ci/cd"}, {"c++"}, {"c"}]


def test_one_object_is_one_tag(column):
    assert tags_of(column('{"id": 1, "name": "War"}', "[]")) == [{"War"}, set()]


def test_a_models_tag_keeps_its_brackets(column):
    model = column("<unk>;a", "a").encoding
    assert tags_of(column("<unk>", "a", encoding=model)) == [{"<unk>"}, {"a"}]


@pytest.mark.parametrize(
    ("cells", "cure"),
    [
        (["a:1;b:0", "a:0;b:1"], "list only the names"),
        (["a=true;b=false", "a=false;b=true"], "list only the names"),
        (["101", "10", "110"], "put commas"),
        (["YNY", "NNY"], "put commas"),
        (["1/0", "0/1"], "put commas"),
    ],
)
def test_tags_that_look_like_values_get_a_notice(column, cells, cure):
    with pytest.warns(DataNotice, match=f"as the names of tags.*{cure}"):
        column(*cells)
    assert column("lang:en;year:2020", "year:2021").y.tolist() == [[1, 1, 0], [0, 0, 1]]
