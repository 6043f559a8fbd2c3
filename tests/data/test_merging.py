"""One tag a line, in the file itself or in a labels file."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from mljax.data import DataError, DataNotice, load

USUAL_NOTICES = "Left out '|left as unknown|is read as one tag|as saying whether|Merged its"
RNG = np.random.default_rng(0)
Y = RNG.random((40, 3)) < 0.5
Y[~Y.any(1), 0] = True
NAMES = ("Arts, Crafts", "Science Fiction", "news")
WIDE = pd.DataFrame(Y.astype(int), columns=NAMES).assign(id=range(100, 140), a=RNG.random(40))
MELTED = WIDE.melt(["id", "a"], var_name="tag")
LONG = MELTED[MELTED.value == 1].drop(columns="value").sort_values("id", kind="stable")
FEATURES = WIDE[["id", "a"]]


def assert_whole(data):
    assert (data.label_names, data.feature_names, data.known) == (NAMES, ("a",), None)
    assert_array_equal(data.y, Y)
    assert_array_equal(data.x[:, 0], WIDE.a)


def test_lines_need_not_be_neighbours():
    shuffled = LONG.sample(frac=1, random_state=0)
    data = load(shuffled, tags="tag", merge_by="id", keep="id")
    assert data.kept["id"] == [str(key) for key in shuffled.id.unique()]
    assert_array_equal(data.y, Y[shuffled.id.unique() - 100])


def test_label_columns_merge_too():
    lines = pd.get_dummies(LONG, prefix="", prefix_sep="")
    assert_whole(load(lines, labels="last:3", merge_by="id"))
    with pytest.raises(DataError, match="one tag a line"):
        load(lines, labels="last:3")


def test_whole_answers_that_disagree_get_a_notice():
    answers = pd.DataFrame({"id": [100, 100, 101], "p": [1, 0, 0], "q": [1, 1, 0]})
    with pytest.warns(DataNotice, match="disagree, first at row 2"):
        data = load(FEATURES[:2], labels_file=answers, labels_key="id")
    assert data.y.tolist() == [[1, 1], [0, 0]]


@pytest.mark.parametrize("name", ["value", "Confidence", "is_present", "rejected"])
def test_a_column_may_say_that_a_tag_is_off(name):
    lines = MELTED.assign(value=MELTED.value ^ (name == "rejected")).rename(columns={"value": name})
    with pytest.warns(DataNotice, match=f"Read '{name}' as saying whether"):
        assert_whole(load(lines, tags="tag", merge_by="id"))
        assert_whole(load(lines, tags="tag", merge_by="id", drop=name))
        assert_whole(load(FEATURES, labels_file=lines.drop(columns="a"), labels_key="id"))


def test_such_a_column_of_another_name_is_asked_about():
    lines = MELTED.rename(columns={"value": "gold"})
    with pytest.raises(DataError, match="one tag a line"):
        load(lines, tags="tag", tag_separator=";")
    with pytest.raises(DataError, match=r"'gold' is .* call it verdict"):
        load(lines, tags="tag", merge_by="id")
    with pytest.raises(DataError, match="'gold' may say whether a line's tag applies"):
        load(FEATURES, labels_file=lines, labels_key="id", tags="tag")


def test_features_must_agree_but_bookkeeping_need_not():
    assert_whole(load(LONG.assign(annotation_id=range(len(LONG))), tags="tag", merge_by="id"))
    lines = pd.DataFrame({"id": [7, 8, 7], "a": [0.5, 1.5, 2.5], "tag": [*"xyy"]})
    with pytest.raises(DataError, match=r"'a' is '0.5' at row 1, but '2.5' at row 3"):
        load(lines, tags="tag", merge_by="id")
    with pytest.raises(DataError, match="row 2 has no key in 'id'"):
        load(lines.assign(id=[7, None, 7]), tags="tag", merge_by="id")


@pytest.mark.parametrize("columns", [["id", "a", "annotator", "tag"], ["a", "b", "tag"]])
def test_without_the_option_it_is_refused(columns):
    lines = LONG.assign(b=LONG.a**2, annotator=np.arange(len(LONG)) % 2)[columns]
    with pytest.raises(DataError, match=f"merge_by=.* to '{columns[0]}'"):
        load(lines, tags="tag", tag_separator=";")
    assert len(load(lines, tags="tag", tag_separator=";", merge_by="none").y) == len(LONG)


def test_one_class_a_row_is_not_mistaken_for_it():
    rng = np.random.default_rng(1)
    tags, size = rng.choice([f"t{k}" for k in range(50)], 300), rng.integers(5, size=300)
    visits = {"patient_id": np.arange(300) // 3, "pulse": rng.random(300), "tag": tags}
    visits |= {"age": rng.random(100).repeat(3), "height": rng.random(100).repeat(3)}
    copies = {
        "id": np.arange(300) // 2,
        "a": rng.random(150).repeat(2),
        "tag": tags[:150].repeat(2),
    }
    for columns in (
        {"size": size, "tag": tags},
        {"cm": rng.integers(150, 200, 300), "tag": tags},
        visits,
        copies,
    ):
        assert len(load(pd.DataFrame(columns), tags="tag").y) == 300


def test_a_model_merges_only_labelled_files():
    encoding = load(LONG, tags="tag", merge_by="id").encoding
    with pytest.warns(DataNotice, match="Merged its .* into 40 rows"):
        assert_whole(load(LONG, encoding=encoding))
    assert len(load(LONG.drop(columns="tag"), encoding=encoding).x) == len(LONG)
    assert len(load(LONG, encoding=encoding, merge_by="none").y) == len(LONG)


def test_a_labels_file_may_repeat_its_key_or_be_told_to_lack_one():
    lines = LONG[["id", "tag"]]
    assert_whole(load(FEATURES, labels_file=lines[::-1], labels_key="id"))
    both = load(FEATURES[:30], test=FEATURES[30:], labels_file=lines, labels_key="id")
    assert_array_equal(both.y, Y)
    options = {"labels_file": lines[lines.id != 101], "labels_key": "id"}
    with pytest.raises(DataError, match=r"lacks 1 key .* missing_labels="):
        load(FEATURES, **options)
    with pytest.warns(DataNotice, match="no line for 1 key: '101'"):
        false, masked = (load(FEATURES, missing_labels=m, **options) for m in ("false", "mask"))
    assert not false.y[1].any() and false.known is None
    assert masked.known.all(1).tolist() == [row != 1 for row in range(40)]
    with pytest.raises(DataError, match="The key '100' is twice"):
        load(FEATURES.iloc[[0, 0]], labels_file=lines, labels_key="id")


@pytest.mark.parametrize(
    "column", [{"correct": [1, 0, 1]}, {"review": ["accept", "reject", "skip"]}]
)
def test_a_yes_or_no_beside_a_lone_tag_is_asked_about(column):
    frame, [name] = pd.DataFrame({"a": [0.5, 1.5, 2.5], "tag": [*"xyx"], **column}), column
    with pytest.raises(DataError, match=f"'{name}' may say whether a line's tag applies"):
        load(frame, tags="tag")
    assert load(frame, tags="tag", drop=name).y.sum() == 3
    assert (
        name
        in load(frame.assign(tag=["x;y", "y", "x"]), tags="tag", nominal=name).encoding["columns"]
    )


def test_a_verdict_that_is_not_understood_is_refused():
    frame = pd.DataFrame({"a": [0.5, 1.5], "tag": [*"xy"], "answer": ["reject", "ask again"]})
    with pytest.raises(DataError, match=r"'answer' seems to say .* but has 'ask again'"):
        load(frame, tags="tag")


class TestMelted:
    def load(self, values, **options):
        lines = {"id": [1, 1, 2, 2, 3, 3], "a": np.repeat([0.5, 0.7, 0.1], 2), "tag": [*"pq" * 3]}
        data = load(pd.DataFrame(lines | values), tags="tag", merge_by="id", **options)
        return data, np.where(True if data.known is None else data.known, data.y, -1).tolist()

    @pytest.mark.parametrize(("yes", "no"), [(1, None), ("x", ""), (1, -1)])
    def test_ticks_keep_their_rows_without_a_label(self, yes, no):
        assert self.load({"value": [yes, no, no, yes, no, no]})[1] == [[1, 0], [0, 1], [0, 0]]

    @pytest.mark.parametrize("code", [-1, 9])
    def test_a_value_for_unknown(self, code):
        found = self.load({"value": [1, code, 0, 1, 0, 0]}, unknown_label=code)[1]
        assert found == [[1, -1], [0, 1], [0, 0]]

    def test_an_answer_comes_before_a_score(self):
        values = {"answer": ["accept", "reject"] * 3, "score": [0.2, 0.9] * 3}
        assert self.load(values, drop="score")[1] == [[1, 0]] * 3

    def test_a_model_remembers_the_column(self):
        encoding = self.load({"value": [1, 0, 0, 1, 0, 0]})[0].encoding
        lines = pd.DataFrame({"id": [5, 5], "a": 0.5, "tag": [*"pq"], "value": 0})
        assert load(lines, encoding=encoding).y.tolist() == [[0, 0]]
