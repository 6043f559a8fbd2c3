import csv
import io
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import precision_recall_fscore_support

import mljax
from mljax.messages.escaping import csv_text
from tests.models.support import X, Y

LABELS = ["=sum(a1)", "b\x1b[2J", "新闻, c"]
WRITTEN = ["'=sum(a1)", *LABELS[1:]]
FIT = ("fit", "train.csv", "--labels", "last:3", "--out", "m", "--learner")
PREDICT = ("predict", "m", "new.csv")
# Each text, and how it must be written in CSV.
TITLES = {
    "=1+1": "'=1+1",
    "@cmd": "'@cmd",
    "-2+3": "'-2+3",
    "+4930123": "'+4930123",
    "-1.50": "-1.50",
    'a, "b"\nc': 'a, "b"\nc',
    "\x1b[2Jé🙂": "\x1b[2Jé🙂",
    "NA": "NA",
    "": "",
}


@pytest.fixture
def table(cli):
    """The model m, and its labelled training rows."""
    frame = pd.DataFrame(X[:, :2].round(3), columns=["u", "v"])
    frame[LABELS] = Y.astype(int)
    frame.to_csv("train.csv", index=False)
    assert cli(*FIT, "llsf").status == 0
    return frame


@pytest.fixture
def new(table):
    """new.csv, with ids and titles but no labels."""
    frame = table[["u", "v"]][: len(TITLES)].copy()
    frame["id"], frame["=title"] = [f"00{row}" for row in frame.index], list(TITLES)
    frame.to_csv("new.csv", index=False)
    return frame


def rows(text):
    return list(csv.reader(io.StringIO(text, newline="")))


def records(text):
    return [json.loads(line) for line in text.splitlines()]


def test_kept_columns_come_first_as_named_and_are_not_run(cli, new):
    done = cli(*PREDICT, "--keep", "=title, ID,u", "--scores")
    header, *body = rows(done.out)
    assert (header, done.err) == (["'=title", "id", "u", *WRITTEN], "")
    assert [row[:2] for row in body] == [*map(list, zip(TITLES.values(), new.id, strict=True))]
    assert [row[3:] for row in body] == rows(cli(*PREDICT, "--scores").out)[1:]
    assert rows(cli(*PREDICT, "--keep", "*title,[uv],id,u").out)[0][:4] == ["'=title", *"uv", "id"]


def test_kept_text_is_exact_in_json_and_plain_on_a_terminal(cli, new, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    lines = cli(*PREDICT, "--keep", "=title,id", "--format", "jsonl").out
    assert [list(record) for record in records(lines)] == [["=title", "id", "labels"]] * len(new)
    assert [record["=title"] for record in records(lines)] == list(TITLES)
    shown = cli(*PREDICT, "--keep", "=title", "--top", 3).out
    assert len(shown.splitlines()) == len(new) + 1
    assert all(line.isprintable() for line in (lines + shown).split("\n"))


def test_a_carriage_return_cannot_start_a_row():
    assert rows(csv_text([["a\r=1+1", 2]])) == [["a\r=1+1", "2"]]


def test_a_kept_name_that_the_output_uses_is_changed(cli, table):
    table.assign(labels="x", input_labels="y", label_1="z").to_csv("new.csv", index=False)
    done = cli(*PREDICT, "--keep", "=sum(a1)")
    assert rows(done.out)[0] == ["input_=sum(a1)", *WRITTEN]
    assert [int(row[0]) for row in rows(done.out)[1:]] == table["=sum(a1)"].tolist()
    assert "'=sum(a1)' is written as 'input_=sum(a1)'" in done.err
    first = records(cli(*PREDICT, "--keep", "labels,input_labels", "--format", "jsonl").out)[0]
    assert isinstance(first.pop("labels"), list)
    assert first == {"input_input_labels": "x", "input_labels": "y"}
    header = rows(cli(*PREDICT, "--keep", "label_1", "--top", 1).out)[0]
    assert header == ["input_label_1", "label_1"]


def test_kept_columns_stay_with_their_rows_across_blocks(cli, table):
    many = pd.concat([table[["u", "v"]]] * 17, ignore_index=True)
    many.to_csv("new.csv", index_label="id")
    body = rows(cli(*PREDICT, "--keep", "id", "--top", 1).out)[1:]
    best = mljax.load("m").scores("new.csv").argmax(1)
    assert body == [[str(row), WRITTEN[j]] for row, j in enumerate(best)]


def test_top_lists_the_best_labels_first(cli, new):
    scores = mljax.load("m").scores("new.csv")
    best = np.array([sorted(range(3), key=lambda j: -row[j])[:2] for row in scores])
    expected = np.take_along_axis(scores, best, 1)
    assert rows(cli(*PREDICT, "--top", 2).out) == [
        ["label_1", "label_2"],
        *np.array(WRITTEN)[best].tolist(),
    ]
    header, *body = rows(cli(*PREDICT, "--top", 2, "--scores").out)
    assert header == ["label_1", "score_1", "label_2", "score_2"]
    assert_array_equal(np.array(body)[:, ::2], np.array(WRITTEN)[best])
    assert_array_equal(np.float32([row[1::2] for row in body]), expected)
    assert cli(*PREDICT, "--top", 2, "--scores", "--out", "p.jsonl").status == 0
    found = records(Path("p.jsonl").read_text())
    assert [r["labels"] for r in found] == np.array(LABELS)[best].tolist()
    assert [list(r["scores"]) for r in found] == np.array(LABELS)[best].tolist()
    assert_array_equal(np.float32([list(r["scores"].values()) for r in found]), expected)


def test_ties_keep_the_models_order_and_top_stops_at_the_labels(cli):
    frame = pd.DataFrame({"u": range(8), "z": [0, 1] * 4, "a": [1, 0] * 4, "b": [1] * 7 + [0]})
    frame.to_csv("train.csv", index=False)
    assert cli(*FIT, "prior").status == 0
    done = cli("predict", "m", "train.csv", "--top", 99)
    assert rows(done.out)[1:] == [["b", "z", "a"]] * 8
    notice, title, *metrics = done.err.splitlines()
    assert notice == "--top 99: the model has 3 labels, so all are listed."
    assert title == "Metrics on 8 rows, for the model's own decisions and not the top 3:"
    assert metrics == cli("predict", "m", "train.csv").err.splitlines()[1:]


@pytest.mark.parametrize("gaps", [False, True])
def test_per_label_matches_scikit_learn(cli, table, gaps):
    known = np.random.default_rng(0).random(Y.shape) > 0.3 * gaps
    table[LABELS] = table[LABELS].where(known)
    table.to_csv("new.csv", index=False)
    done = cli(*PREDICT, "--per-label", "--missing-labels", "mask", "--out", "p.csv")
    title, header, *lines = done.out.splitlines()[-5:]
    assert title == f"Each label on {'the known labels of ' * gaps}64 rows:"
    assert header.split() == ["label", "precision", "recall", "f1", "support"]
    predicted = np.array(rows(Path("p.csv").read_text(encoding="utf-8"))[1:], int)
    for j, shown in enumerate(["=sum(a1)", "b [2J", "新闻, c"]):
        name, *values = lines[j].strip().rsplit(maxsplit=4)
        cells = Y[known[:, j], j].astype(int), predicted[known[:, j], j]
        expected = precision_recall_fscore_support(*cells, labels=[1], zero_division=0)
        assert name == shown
        assert_allclose(np.array(values, float), np.ravel(expected), atol=5e-5)


def test_per_label_tells_an_unknown_label_from_an_absent_one(cli, table):
    table.assign(**{LABELS[0]: 0, LABELS[1]: None}).to_csv("new.csv", index=False)
    absent, unknown, _ = cli(*PREDICT, "--per-label", "--missing-labels", "mask").err.splitlines()[
        -3:
    ]
    assert absent.split()[-4:] == ["0.0000"] * 3 + ["0"]
    assert unknown.split()[-4:] == ["–"] * 3 + ["0"]


@pytest.mark.parametrize(
    "options, message",
    [
        (["--per-label"], "--per-label needs each row's true labels, but new.csv"),
        (["--keep", "idd"], "Did you mean 'id'?"),
        (["--top", "0"], "--top"),
    ],
)
def test_bad_requests_write_nothing(cli, new, options, message):
    done = cli(*PREDICT, *options, "--out", "p.csv")
    assert done.status != 0 and message in done.err
    assert done.out == "" and not Path("p.csv").exists()


@pytest.mark.slow
@pytest.mark.filterwarnings("always:The target")
def test_fit_and_compare_say_when_a_target_is_missed(cli):
    numbers = np.arange(90)
    frame = pd.DataFrame({"u": numbers % 2} | {f"l{k}": numbers % 3 == k for k in range(3)})
    frame.to_csv("train.csv", index=False)
    done = cli(*FIT, "llsf", "--threshold", "precision:0.95")
    assert done.status == 0 and done.err.count("Warning: The target precision of 0.95 cannot") == 1
    assert mljax.load("m").threshold == "precision:0.95"
    done = cli(*FIT, "llsf", "--threshold", "recall:1:per_label")
    assert (done.status, done.err, mljax.load("m").cut.threshold.shape) == (0, "", (3,))
    assert "write 0.9" in cli(*FIT, "llsf", "--threshold", "precision:90").err
    options = ("--learners", "llsf", "--threshold", "precision:0.95", "--metrics", "micro_f1")
    done = cli("compare", "train.csv", "--labels", "last:3", *options)
    assert done.status == 0
    assert "0.95 cannot be met by LLSF on the validation scores in" in done.err
