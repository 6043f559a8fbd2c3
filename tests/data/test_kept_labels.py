"""The files in ../shared/faults/files, which keep labels as surveys and annotation tools do."""

import json
import re
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from mljax.data import DataError, DataNotice, load
from tests.cli.conftest import cli, workspace  # noqa: F401

USUAL_NOTICES = "Left out '|wholly unfamiliar|left as unknown|Filled"
NAMES = ("boat", "garden", "music", "stars")
TEXT, TICKS = {"text": "text"}, "as true and a blank as false"
# Each file's options, and the notice that it must give.
CLEAN = [
    ("ones_and_blanks.csv", {"labels": "last:4"}, TICKS),
    ("x_and_blanks.csv", {"labels": "last:4"}, TICKS),
    ("x_and_blanks.csv", {"labels": "last:4", "missing_labels": "false"}, None),
    ("survey_ticked.csv", {"labels": "q1_*"}, TICKS),
    ("survey_ticked.csv", {"tags": "q1_*"}, None),
    ("cats_true_only.jsonl", {"labels": "cats.*"}, TICKS),
    ("cats_true_only.jsonl", {"tags": "cats"}, None),
    ("long.csv", {"tags": "label", "merge_by": "id"}, None),
    ("long.csv", {"tags": "label", "merge_by": "text"}, None),
    ("long_features.csv", {"labels_file": "long_labels.csv", "labels_key": "id"}, None),
    ("slots.csv", {"tags": ["label1", "label2", "label3"]}, None),
    ("slots.csv", {"tags": "label*"}, None),
    ("label_studio.csv", {"tags": "topic", "drop": "annotator,lead_time"}, None),
    ("label_studio_min.json", {"tags": "topic", "drop": ["annotator", "lead_time"]}, None),
    ("name_value.jsonl", {"tags": "labels", "missing_labels": "false"}, None),
    ("ft_commas.txt", {}, None),
    ("hf_classlabel.parquet", {"tags": "labels"}, None),
    ("twice_named.csv", {"tags": "label", "drop": "Other"}, None),
    ("tokens.jsonl", {"tags": "label", "text": "tokens"}, None),
]
REFUSED = [
    ("uncertain.csv", {"labels": "last:4"}, "mix 0.* with -1.*unknown_label="),
    ("long.csv", {"tags": "label", **TEXT}, "line 2 and line 3 .* merge_by=.* to 'id'"),
    ("long.csv", {"tags": "label"}, "merge_by="),
    ("slots.csv", {"labels": "label*"}, "If the columns name tags, use tags="),
    ("x_and_blanks.csv", {"tags": "boat,garden"}, "not the names of tags.* labels="),
    ("prodigy_binary.jsonl", {"tags": "label"}, "'answer' says .* rejected.* to mask"),
    ("name_value.jsonl", {"tags": "labels"}, "'garden' undecided at line 2.* to false"),
    ("age_units.csv", {"tags": "label"}, "line 2: '047Y' in 'age' is not a number"),
    ("decimal.csv", {"tags": "tags"}, "'1.250' in 'w' is ambiguous.*'3,4' in 'refs'"),
    ("error_cells.xlsx", {"tags": "tags"}, "2 missing values .* in 'colour'"),
    ("strict.xlsx", {"tags": "tags"}, "Strict Open XML.* Save it as"),
    ("spark_sparse_vector.parquet", {"labels": "y1,y2"}, "'c' holds sparse vectors"),
    ("deep_list.jsonl", {"tags": "tags"}, "'b' is nested too deeply"),
]


@pytest.fixture(autouse=True)
def files(shared, workspace):  # noqa: F811
    for path in (shared / "faults" / "files").iterdir():
        (workspace / path.name).symlink_to(path)


@pytest.fixture
def truth():
    return pd.read_csv("clean.csv").label.str.get_dummies(";").to_numpy()


def flags(options):
    """A list becomes a repeated flag."""
    pairs = ((name, value) for name, given in options.items() for value in np.atleast_1d(given))
    return [f"--{name.replace('_', '-')}={value}" for name, value in pairs]


@pytest.mark.parametrize(("name", "options", "notice"), CLEAN)
def test_it_reads_as_the_clean_file(cli, truth, name, options, notice):  # noqa: F811
    options = TEXT | options
    with pytest.warns(DataNotice, match=notice) if notice else warnings.catch_warnings():
        data = load(name, **options)
    names = [re.sub(r"^(q1_|cats\.)", "", label) for label in data.label_names]
    assert sorted(names) == list(NAMES)
    assert_array_equal(data.y[:, np.argsort(names)], truth)
    clean = load("clean.csv", tags="label", **TEXT)
    assert data.feature_names == clean.feature_names and (data.x != clean.x).nnz == 0
    assert data.known is None
    with warnings.catch_warnings():
        warnings.simplefilter("always", DataNotice)
        done = cli("describe", name, *flags(options), "--format", "json")
        warnings.simplefilter("ignore", DataNotice)
        second = {key: options[key] for key in options.keys() & {"labels_file", "labels_key"}}
        again = load(name, encoding=json.loads(json.dumps(data.encoding)), **second)
    figures = json.loads(done.out)
    assert (figures["rows"], figures["labels"], figures["cardinality"]) == (120, 4, 1.75)
    assert (notice or "") in done.err
    assert_array_equal(again.y, data.y)


@pytest.mark.parametrize(("name", "options", "message"), REFUSED)
def test_it_is_refused_with_the_cause(cli, name, options, message):  # noqa: F811
    with pytest.raises(DataError, match=message):
        load(name, **options)
    done = cli("fit", name, *flags(options), "--out", "m")
    assert done.status == 1 and re.search(message, done.err)


def test_a_blank_is_false_where_a_value_is_unknown():
    options = {"labels": "last:4", "missing_labels": "false", "unknown_label": -1}
    data, cells = load("uncertain.csv", **options, **TEXT), pd.read_csv("uncertain.csv")[[*NAMES]]
    for found in (data, load("uncertain.csv", encoding=data.encoding)):
        assert_array_equal(found.y, cells == 1)
        assert_array_equal(found.known, cells != -1)


@pytest.mark.parametrize("drop", [None, "answer"])
def test_a_rejected_label_is_false_and_those_not_asked_are_unknown(drop):
    with pytest.warns(DataNotice, match="Read 'answer' as saying whether"):
        data = load("prodigy_binary.jsonl", tags="label", missing_labels="mask", drop=drop, **TEXT)
    records = pd.read_json("prodigy_binary.jsonl", lines=True)
    asked = pd.get_dummies(records.label).to_numpy()
    assert_array_equal(data.known, asked)
    assert_array_equal(data.y, asked & (records.answer == "accept").to_numpy()[:, None])
    assert data.encoding["columns"] == ["text"]


def test_skipped_rows_are_left_out_of_training_but_are_predicted_on(truth):
    is_kept = (pd.read_json("prodigy_choice.jsonl", lines=True).answer == "accept").to_numpy()
    with pytest.warns(DataNotice, match="passes over 20 rows"):
        data = load("prodigy_choice.jsonl", tags="accept", **TEXT)
        again = load("prodigy_choice.jsonl", encoding=data.encoding)
    assert_array_equal(data.y, truth[is_kept])
    assert "answer" not in data.encoding["columns"]
    assert_array_equal(again.known.all(1), is_kept)


def test_an_option_with_a_comma_is_one_label(truth):
    with pytest.warns(DataNotice, match="Read 'Singing, alone or in a choir' .* as one tag"):
        data = load("survey_commas.csv", tags="hobbies", **TEXT)
    assert_array_equal(data.y[:, [3, 1, 2, 0]], truth)
    assert_array_equal(load("survey_commas.csv", encoding=data.encoding).y, data.y)


def test_stray_quotes_are_named_by_their_lines():
    with pytest.warns(DataNotice, match="one row of lines 3 to 5.* quotes="):
        load("stray_quotes.csv", tags="tags", **TEXT)
    assert len(load("stray_quotes.csv", tags="tags", quotes="none", **TEXT).y) == 6


def test_the_other_files():
    assert load("decimal.csv", tags="tags", drop="refs").x[0] == 1.25
    untagged = load("untagged.jsonl", tags="tags", missing_labels="mask")
    assert untagged.known.sum(1).tolist() == [2, 0, 0, 2]
    for name in ("combining.jsonl", "greek.csv"):
        assert len(load(name, tags="tags", **TEXT).y) == 10
    assert load("no_break_space.txt").label_names == ("New\xa0Delhi", "New\xa0York", "東京\u3000都")
    with pytest.warns(DataNotice, match="'#SPILL!' in 'tags' as no tag"):
        errors = load("error_cells.xlsx", tags="tags", missing="keep")
    assert (errors.feature_names, errors.label_names) == (("a", "colour=red"), ("p", "q"))
    assert np.isnan(errors.x[:, 1]).nonzero()[0].tolist() == [1, 3]


def test_an_absent_key_is_missing_as_in_training():
    first = load("optional_keys.jsonl", text="title,body", tags="tags", missing="impute")
    with pytest.warns(DataNotice, match="Took 'body', 'n' as missing"):
        new = load("optional_keys_new.jsonl", encoding=first.encoding)
    frame = pd.DataFrame({"title": ["rain today"], "body": [None], "n": [np.nan]})
    assert (new.x != load(frame, encoding=first.encoding).x).nnz == 0
    with pytest.raises(DataError, match="It lacks 3 columns"):
        load("untagged.jsonl", encoding=first.encoding)
