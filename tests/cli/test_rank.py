import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mljax.data import DataNotice
from mljax.study.analysis import score_table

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
    assert "line 6, 'Avg. rank'" in str(notices[0].message)
    assert "column 'remark'" in str(notices[1].message)
    np.testing.assert_array_equal(table.values, [*VALUES, [0.5, np.nan, np.nan]])


def read(tmp_path, text):
    """The table, and the notices about it."""
    (tmp_path / "t.csv").write_text(text, encoding="utf-8")
    with warnings.catch_warnings(record=True, action="always") as notices:
        return score_table.read(tmp_path / "t.csv"), [str(notice.message) for notice in notices]


def test_a_papers_last_rows_are_not_data_sets(cli):
    Path("t.csv").write_text(
        "data set,A,B,C\nyeast,0.64,0.63,0.60\nscene,0.73,0.68,0.61\nenron,0.57,0.55,0.50\n"
        "Average,0.647,0.62,0.57\nStd,0.08,0.07,0.06\np-value,0.01,0.2,0.3\n"
    )
    result = cli("rank", "t.csv")
    assert "3 data sets" in result.out and "A 1.00 B 2.00 C 3.00" in " ".join(result.out.split())
    assert "line 6, 'Std'" in result.err and "line 7, 'p-value'" in result.err


SUMMARIES = (
    "Std|STDEV|Std. Dev.|StdDev|S.D.|Standard deviation|Std. error|σ|±|Variance|SEM|95% CI|IQR|"
    "p|p-value|P value|pval|p-value (vs. A)|Wilcoxon p|Friedman p-value|Adjusted p-value|CD|"
    "Mean rank|AveRank|avgrank|avg_rank|Average Ranking|Rank (avg)|Sum of ranks|Mean ± std|"
    "Geo. mean|Average F1|Mean over 3 data sets|Median|Min|Max.|#Wins|W/T/L|win/tie/loss|Best|"
    "Final rank|Effect size|z-score|#1st|All|Avg. precision|Écart-type|Win rate|t-stat|"
    "Friedman χ2|Sign test|Lower CI|Gmean|CV|Runtime|Cohen's d"
)


@pytest.mark.parametrize("name", SUMMARIES.split("|"))
def test_a_summary_is_left_out_as_a_row_and_as_a_column(tmp_path, name):
    column = TABLE.replace("\n", ",7\n").replace("C,7", f"C,{name}")
    for text in (f"{TABLE}{name},1,<0.05,3/0/0\n", column):
        table, (notice,) = read(tmp_path, text)
        assert table.values.tolist() == VALUES and repr(name) in notice


@pytest.mark.parametrize(
    "names",
    [
        ["SVM", "Rank-SVM", "RankSVM"],
        ["ResNet", "SE-ResNet", "SDP"],
        ["Vote", "Vote_max", "Rank_Vote"],
        ["Mean Teacher", "k-means", "Ranking loss SVM"],
        ["Max", "friedman", "p53"],
        ["BR_minmax", "LIFT_std", "Total-Text"],
        ["25%", "50%", "75%"],
    ],
)
def test_names_that_only_look_like_summaries_are_kept(tmp_path, names):
    rows = [f"{name},{a},{b},{c}" for name, (a, b, c) in zip(names, VALUES, strict=True)]
    table, notices = read(tmp_path, "\n".join([",".join(["data set", *names]), *rows]))
    assert (table.data, table.learners, notices) == (names, names, [])


def test_summaries_under_row_numbers_and_from_pandas(tmp_path):
    numbered = "No.,data,#Labels,A,B\n1,x,14,.9,.8\n2,y,6,.6,.4\nAverage,,10,.75,.6\n"
    frame = pd.DataFrame({"A": [0.9, 0.6], "B": [0.8, 0.4]}, ["x", "y"])
    for text in (numbered, pd.concat([frame, frame.describe()]).to_csv()):
        table, _ = read(tmp_path, text)
        assert (table.data, table.values.tolist()) == (["x", "y"], [[0.9, 0.8], [0.6, 0.4]])


@pytest.mark.parametrize(
    "header",
    [
        "A,A_std,B,B_std",
        "A,A (SD),B,B (SD)",
        "A,std(A),B,std(B)",
        "A,A ±,B,B +/-",
        "A,A Std. Dev.,B,b.stdev",
        "A_mean,A_std,B_mean,B_std",
        "mean_A,std_A,mean_B,std_B",
        "A F1,A std,B F1,B std",
        "A,Astd,B,BStd",
        "A,std,B,std",
        "A,std,B,std.1",
    ],
)
def test_a_column_of_spreads_joins_its_learner(tmp_path, header):
    table, notices = read(tmp_path, f"data,{header}\nx,0.9,0.01,0.8,0.2\ny,0.6,,0.4,0.03\n")
    assert table.learners == header.split(",")[::2] and len(notices) == 2
    assert table.texts == [["0.90 ± 0.01", "0.80 ± 0.20"], ["0.60", "0.40 ± 0.03"]]


def test_other_statistics_of_one_learner_or_data_set_are_left_out(tmp_path):
    text = "data,A,B,A_rank,B_rank,B p-value,B_std,A_std\nx,9,8,1,2,.5,4,3\nx (std),1,1,,,,,\n"
    table, notices = read(tmp_path, text)
    assert (table.learners, table.texts, len(notices)) == (["A", "B"], [["9 ± 3", "8 ± 4"]], 6)


@pytest.mark.parametrize(
    ("header", "learners"),
    [
        ("A,se,B,se.1", "A,B"),
        ("A,A_min,B,B_min", "A,B"),
        ("A,B,rank_A,rank_B", "A,B"),
        *((f"A,B,A_{name},C", "A,B,C") for name in ("var", "stdv", "sigma", "err", "IQR", "hi")),
        ("A_acc,B_acc,A_std,B_std", "A_acc,B_acc"),
        ("n,seed,A,Time (s)", "A"),
        (r"A,B,C,\textbf{Average}", "A,B,C"),
        ("SVM,Rank-SVM,Net,RankNet", "SVM,Rank-SVM,Net,RankNet"),
    ],
)
def test_statistics_are_told_from_learners_with_like_names(tmp_path, header, learners):
    table, notices = read(tmp_path, f"data,{header}\nx,1,2,3,4\n")
    assert table.learners == learners.split(",") and len(notices) == 4 - len(table.learners)


@pytest.mark.parametrize(
    ("rows", "warning"),
    [
        ("Mean,.6,.47,.43\nSkew,0,1,2\n", "starting with line 6, 'Skew'"),
        ("平均,.6,.467,.433\n", "line 5, '平均', as a data set, though it equals the mean"),
    ],
)
def test_a_likely_summary_with_an_unknown_name_is_ranked_aloud(tmp_path, rows, warning):
    table, notices = read(tmp_path, TABLE + rows)
    assert len(table.data) == 4 and warning in notices[-1]


@pytest.mark.parametrize(
    ("row", "texts"),
    [
        ("0.60;0.5;1", ["0.60", "0.50", "1.00"]),
        ("0.600 ± 0.010*;.5+/-.02;", ["0.600 ± 0.010", "0.500 ± 0.020", "–"]),
        ("0,60±0,01;0,5 (0,02);1", ["0.60 ± 0.01", "0.50 (0.02)", "1.00"]),
        ("0.6±0.1• (1);0.5 (±0.2);0.4 (3)", ["0.6 ± 0.1 (1)", "0.5 ± 0.2", "0.4 (3)"]),
        ("64.0 ± 1.5%;50%;7% ± 1%", ["64.0 ± 1.5%", "50.0%", "7.0 ± 1.0%"]),
        ("54.3%;0.543;0.5 ± 1e-3", ["0.543", "0.543", "0.500 ± 0.001"]),
        ("0.30000000000000004;0.123456789;1", ["0.3000", "0.1235", "1.0000"]),
        ("0.123411;0.123449;-1", ["0.12341", "0.12345", "-1.00000"]),
        ("0.30000000000000004;0.3;1", ["0.3000", "0.3000", "1.0000"]),
        ("0.64 (2%);0.5;1", ["0.64 (2%)", "0.50", "1.00"]),
        ("1 ± 0,25;2 ± 1,500;3", ["1.000 ± 0.250", "2.000 ± 1.500", "3.000"]),
        ("5e-5 ± 1e-6;1;1 ± 1e-9", ["0.000050 ± 0.000001", "1.000000", "1.000000 ± 0.000000"]),
        ("2e-6;1;1500000", ["0.000002", "1.000000", "1500000.000000"]),
    ],
)
def test_numbers_are_shown_with_their_spreads_and_the_same_decimals(tmp_path, row, texts):
    assert read(tmp_path, f"data;A;B;C\nx;{row}\n")[0].texts == [texts]


def test_the_report_keeps_the_spreads(cli):
    Path("t.csv").write_text("data,A,B\nx,0.60 ± 0.01,0.5 ± 0.02\ny,1 ± 0,0.4 ± 0.1\n", "utf-8")
    cli("rank", "t.csv", "--out", "r")
    assert "**1.00 ± 0.00** | 0.40 ± 0.10" in Path("r/report.md").read_text("utf-8")
    assert r"0.50 $\pm$ 0.02" in Path("r/tables/scores.tex").read_text("utf-8")


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", [], "no rows"),
        ("data,A,B\n", [], "no results"),
        ("x,1,2\ny,3,4\n", [], "No header"),
        ("A,B,C\n0.1,0.2,0.3\n0.3,0.2,0.1\n", [], "'A', holds numbers, but must name the data"),
        (TABLE.replace("0.4", "0.4x"), [], "line 3, column '[bold]B': '0.4x' is not a finite"),
        (TABLE.replace("0.4", "inf"), [], "'inf' is not a finite"),
        (TABLE.replace("0.4", "0.4 ± 1.2.3"), [], "'0.4 ± 1.2.3' is not a finite"),
        ("data,A,A_std,B\nx,1,oops,2\ny,1,0,2\n", [], "'1' with the spread 'oops' is not"),
        ("data,A,B\nx,64.3%,50.1\n", [], "line 2 mixes percentages"),
        ("data,A,B\nx,0.64 ± 2%,0.5\n", [], "may be a fraction or a percentage"),
        (",A,A,B,B\n,mean,std,mean,std\nx,4,1,3,1\ny,4,1,3,1\n", [], "take two lines"),
        ("data,A,,B,\n,mean,std,mean,std\nx,4,1,3,1\ny,4,1,3,1\n", [], "take two lines"),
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
    Path("t.csv").write_text(text, "utf-8")
    result = cli("rank", "t.csv", *options)
    (error,) = [line for line in result.err.splitlines() if "Took " not in line]
    assert message in error and (result.status, result.out) == (1, "")
