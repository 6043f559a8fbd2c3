from pathlib import Path

import numpy as np
import pytest

from mljax.data import DataNotice
from mljax.study import score_table

TABLE = "data,A,[bold]B,C\nx,0.9,0.8,0.7\ny,0.6,0.4,0.5\nz,0.3,0.2,0.1\n"
VALUES = [[0.9, 0.8, 0.7], [0.6, 0.4, 0.5], [0.3, 0.2, 0.1]]


def test_it_prints_ranks_and_tests_and_can_draw(cli):
    Path("t.csv").write_text(TABLE)
    result = cli("rank", "t.csv", "--alpha", "0.1", "--control", "A", "--out", "r")
    words = " ".join(result.out.split())
    assert "A 1.00 [bold]B 2.33 C 2.67" in words
    assert "χ² = 4.667; Iman–Davenport F(2, 4) = 7.000" in words  # By hand.
    assert "Bonferroni–Dunn (critical difference 1.600): A is better than C." in words
    assert result.status == 0 and Path("r/figures/cd-t.pdf").read_bytes().startswith(b"%PDF")
    assert "C 1.33 [bold]B 1.67 A 3.00" in " ".join(
        cli("rank", "t.csv", "--lower-is-better").out.split()
    )


def test_one_data_set_is_a_note(cli):
    Path("t.csv").write_text("data,A,B\nx,1,2\n")
    result = cli("rank", "t.csv")
    assert result.status == 0 and "No statistical test" in result.out


@pytest.mark.parametrize(
    "text",
    [
        TABLE.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
        TABLE.replace(",", "\t").replace("data", ""),
        TABLE.replace("0.9", "0.9 ± 0.01*").replace("0.4", "40%").replace("0.1\n", "0.1 (0.02)\n"),
        ",data,A,[bold]B,C\n0,x,0.9,0.8,0.7\n1,y,0.6,0.4,0.5\n2,z,0.3,0.2,0.1\n",
        "A,[bold]B,C,Data set\n.9,.8,.7,x\n.6,.4,.5,y\n.3,.2,.1,z\n",
        "|data|A|[bold]B|C|\n|:--|--:|--:|--:|\n|x|.9|.8|.7|\n|y|.6|.4|.5|\n|z|.3|.2|.1|\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode("utf-8-sig"))
    table = score_table.read(tmp_path / "t.csv")
    assert (table.data, table.learners) == (["x", "y", "z"], ["A", "[bold]B", "C"])
    assert table.values.tolist() == VALUES


def test_summaries_and_remarks_are_left_out_aloud_and_a_gap_is_nan(tmp_path):
    text = TABLE + "w,0.5,,n/a\nAvg. rank,1,2.33,2.67\n"
    (tmp_path / "t.csv").write_text(text.replace("\n", ",remark\n"))
    with pytest.warns(DataNotice) as notices:
        table = score_table.read(tmp_path / "t.csv")
    assert "column 'remark'" in str(notices[0].message)
    assert "line 6, 'Avg. rank'" in str(notices[1].message)
    np.testing.assert_array_equal(table.values, [*VALUES, [0.5, np.nan, np.nan]])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", [], "no rows"),
        ("data,A,B\n", [], "no results"),
        ("x,1,2\ny,3,4\n", [], "No header"),
        ("A,B,C\n0.1,0.2,0.3\n0.3,0.2,0.1\n", [], "'A', holds numbers, but must name the data"),
        (TABLE.replace("0.4", "0.4x"), [], "line 3, column '[bold]B': '0.4x' is not a finite"),
        (TABLE.replace("0.4", "inf"), [], "'inf' is not a finite"),
        (TABLE.replace(",0.5", ""), [], "line 3: expected 4 fields"),
        (TABLE.replace("y,", "x,"), [], "line 3 repeats the data set 'x'"),
        (TABLE.replace(",C", ",A"), [], "repeats the name 'A'"),
        ("data;A;B\nx;1,234;987\ny;5;6\n", [], "--decimal"),
        ("data,learner,metric,mean\nx,br,f1,0.5\n", [], "mljax report"),
        (TABLE, ["--alpha", "5"], "between 0 and 1"),
        (TABLE, ["--control", "D"], "Unknown control 'D'"),
    ],
)
def test_bad_input_gets_one_message(cli, text, options, message):
    Path("t.csv").write_text(text)
    result = cli("rank", "t.csv", *options)
    assert message in result.err
    assert (result.status, result.out, result.err.count("\n")) == (1, "", 1)
