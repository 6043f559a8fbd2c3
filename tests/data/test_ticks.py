"""Label columns with marks and blanks, and what else an empty or odd cell may mean."""

import numpy as np
import pandas as pd
import pytest

import mljax
from mljax.data import DataError, DataNotice, load

USUAL_NOTICES = "left as unknown"


def sheet(first, second=("1", "0", "1"), name="boat"):
    return f"a,{name},b\n" + "".join(
        f"{k}.5,{p},{q}\n" for k, (p, q) in enumerate(zip(first, second, strict=True))
    )


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        *(("boat", (mark, "", mark)) for mark in ("1", "1.0", "TRUE", "yes", "✓", "Boat", "✗")),
        ("boat", ("x", " ", "X")),
        ("boat", ("x", "-", "x")),
        ("q1_3", ("3", "", "3")),
    ],
)
def test_one_mark_and_blanks(read, name, cells):
    with pytest.warns(DataNotice, match=f"as true and a blank as false in '{name}'"):
        data = read("d.csv", sheet(cells, name=name), labels="last:2")
    assert data.y[:, 0].tolist() == [1, 0, 1] and data.known is None


@pytest.mark.parametrize(
    "cells",
    [
        ("Checked", "Unchecked"),
        ("Selected", "Not selected"),
        ("on", "off"),
        ("✓", "✗"),
        ("x", "0"),
        ("boat", "0"),
    ],
)
def test_words_for_yes_and_no(read, cells):
    assert read("d.csv", sheet([*cells, cells[0]]), labels="last:2").y[:, 0].tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (("1", "?", "1"), ("1", "", ""), "A label is missing"),
        (("1", "", "1"), ("1", "0", ""), "A label is missing"),
        (("rejected", "", "rejected"), ("1", "", ""), "A label is missing"),
        (("", "", ""), ("1", "0", "1"), "A label is missing"),
        (("1", "x", ""), ("1", "", ""), "line 3: 'x' in 'boat' is not a label value"),
        (("x", "o", ""), ("1", "", ""), "is not a label value"),
        (("later", "", ""), ("1", "0", "1"), "'later' in 'boat' is not a label value"),
        (("not done", "", ""), ("", "not done", ""), "'not done' in 'boat' is not a label value"),
        (("2", "", "2"), ("1", "", ""), "has the value 2.* unknown_label="),
        (("unsure", "", ""), ("1", "", ""), "'unsure' .* unknown_label="),
    ],
)
def test_what_may_not_be_a_tick_is_refused(read, first, second, message):
    with pytest.raises(DataError, match=message):
        read("d.csv", sheet(first, second), labels="last:2")


def test_an_option_that_nobody_ticked_and_rows_without_a_tick(read):
    with pytest.warns(DataNotice, match="leaves 1 row with no label"):
        data = read("d.csv", sheet(("", "", ""), ("x", "", "x")), labels="last:2")
    assert data.y.tolist() == [[0, 1], [0, 0], [0, 1]]
    assert read("e.csv", sheet("   ", "   "), encoding=data.encoding).y is None
    with pytest.raises(DataError, match="A label is missing"):
        read("d.csv", sheet(("1", "", "1")), labels="last:2", missing_labels="refuse")


def test_arffs_question_mark_is_no_blank(read):
    text = "@relation 'r: -C 1'\n@attribute l {0,1}\n@attribute a real\n@data\n1,2\n?,3\n"
    with pytest.raises(DataError, match="A label is missing"):
        read("d.arff", text)


@pytest.mark.parametrize(
    ("cell", "unknown"), [("-1", -1), ("-1.0", "-1"), ("?", "?"), ("Maybe", "maybe"), ("9", 9.0)]
)
def test_a_value_for_unknown_beside_blanks_that_are_false(read, cell, unknown):
    options = {"labels": "last:2", "missing_labels": "false", "unknown_label": unknown}
    data = read("d.csv", sheet(("1", cell, ""), ("0", "1", "")), **options)
    assert data.y.tolist() == [[1, 0], [0, 1], [0, 0]]
    assert data.known.tolist() == [[True, True], [False, True], [True, True]]


def test_nothing_is_fitted_where_no_cell_is_known_to_be_false():
    frame = pd.DataFrame({"x": [0.5, 1.5, 2.5, 0.1] * 5, "a": [1, None] * 10, "b": [None, 1] * 10})
    with pytest.raises(DataError, match=r"No label is known to be false.* to false"):
        load(frame, labels="a,b", missing_labels="mask", need_labels=True)
    with pytest.warns(DataNotice, match="No label is known to be false"):
        data = load(frame, labels="a,b", missing_labels="mask")
    splits = np.arange(20)[None] < 15
    for fit in (
        lambda: mljax.br.fit(data.x, data.y, known=data.known),
        lambda: mljax.sweep("mlknn", data.x, data.y, splits, known=data.known),
        lambda: mljax.compare([data], ["br"]),
    ):
        with pytest.raises(ValueError, match="No label is known to be false"):
            fit()


def test_a_value_for_unknown_in_a_column_of_tags(read):
    data = read("d.csv", "a,t\n0.5,x;y\n1.5,TODO\n2.5,\n", tags="t", unknown_label="todo")
    assert (data.label_names, data.known.all(1).tolist()) == (("x", "y"), [True, False, True])


def test_a_labels_file_of_ticks_keeps_its_empty_rows(write):
    features, labels = (
        pd.DataFrame({"a": [0.5, 1.5, 2.5, 0.1]}),
        write("y.csv", "p,q\nx,\n,\n,x\n,\n"),
    )
    with pytest.warns(DataNotice, match="leaves 2 rows with no label"):
        assert load(features, labels_file=labels).y.tolist() == [[1, 0], [0, 0], [0, 1], [0, 0]]


@pytest.mark.parametrize("marks", [("Car", "By bus", "None"), ("done",) * 3])
@pytest.mark.parametrize("missing_labels", [None, "false"])
def test_options_own_texts_are_named_and_remembered(read, marks, missing_labels):
    text = "a,q1,q2,q3\n0.5,{},,\n1.5,,{},\n2.5,,,{}\n".format(*marks)
    with pytest.warns(DataNotice, match="(?i)Read '(car|done)'.* as true"):
        data = read("d.csv", text, labels="q*", missing_labels=missing_labels)
    assert data.y.tolist() == np.eye(3).tolist()
    later = {"encoding": data.encoding, "missing_labels": "false"}
    assert read("e.csv", f"a,q1,q2,q3\n0.5,,,{marks[2]}\n", **later).y.tolist() == [[0, 0, 1]]
    with pytest.raises(DataError, match="'soon' in 'q1' is not a label value"):
        read("e.csv", "a,q1,q2,q3\n0.5,soon,,\n", **later)


def test_a_marker_for_a_gap_is_no_tick_though_it_is_in_the_name(read):
    data = read("d.csv", sheet("0?0", name="Smokes ?"), labels="last:2", missing_labels="mask")
    assert not data.y[:, 0].any() and not data.known[1, 0]


def test_a_second_header_line_is_no_row(read):
    text = "why,Which?,,\nAnswer,news,sport,art\nso,news,,\nso so,,sport,art\n"
    with pytest.raises(DataError, match=r"line 2 seems to name the options.* header="):
        read("d.csv", text, labels="last:3", text="why")
    text = "start,a,t\nStart Date,Size,Which?\n2024-01-02,big,x\n2024-01-03,small,y\n"
    with pytest.raises(DataError, match="line 2: 'Start Date' stands above the dates"):
        read("d.csv", text, tags="t")
