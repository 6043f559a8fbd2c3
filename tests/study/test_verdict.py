"""A report's verdict, its tests against a control, and its warnings."""

import csv
import io

import numpy as np
import pytest

from mljax import stats
from mljax.study.analysis import result_warnings
from mljax.study.report import content, markdown
from mljax.study.report.elements import Table
from tests.study.support import made_up

BASE = np.array([[0.50], [0.52], [0.49], [0.51], [0.50]])
NOISE = np.array([[0.01], [-0.01], [0.0], [0.01], [-0.01]])
LEARNERS = {"Mine": BASE, "Worse": BASE - 0.1 + NOISE, "Alike": BASE + 0.004 + NOISE}


def verdict(values, **options):
    return content.of_study(made_up(values, **options)).elements[0].text


@pytest.mark.parametrize(
    ("names", "higher", "sentences"),
    [
        (
            "Mine Worse",
            True,
            ["Mine leads in Macro F1 with 0.5040, 0.1000 ahead", "is significant"],
        ),
        ("Mine Worse", False, ["Worse leads in Macro F1 with 0.4040, 0.1000 ahead of Mine."]),
        ("Mine Alike", True, ["Alike leads", "That lead is not significant"]),
        ("Mine", True, ["no rival"]),
    ],
)
def test_the_verdict_on_one_data_set(names, higher, sentences):
    values = {"set": {name: LEARNERS[name] for name in names.split()}}
    text = verdict(values, metrics={"label_f1": higher})
    assert all(sentence in text for sentence in sentences), text


def test_the_verdict_on_several():
    assert "no lead is significant" in verdict(dict.fromkeys("ab", LEARNERS))
    text = verdict(dict.fromkeys("abcdef", LEARNERS))
    assert text.startswith("Alike leads in Micro F1, with a mean rank of 1.00 over 6 data sets")
    assert "0.0040 higher than Mine's" in text and "significant only over Worse" in text
    assert (
        "0 wins, 6 ties and 0 losses" in text and "In Hamming loss, the lead goes to Worse" in text
    )
    assert "A and B tie" in verdict({"set": {"A": BASE, "B": BASE}})
    assert "none leads" in verdict({"set": {"A": BASE * np.nan, "B": BASE * np.nan}})


def test_marks_and_counts_follow_each_metrics_direction():
    report = content.of_study(made_up(dict.fromkeys("ab", LEARNERS)), control="mine")
    tables = {element.name: element for element in report.elements if isinstance(element, Table)}
    for name, mark, record in (("micro_f1", "•", "2/0/0"), ("hamming_loss", "◦", "0/0/2")):
        assert [text[-1:].strip("0123456789") for text in tables[name].rows[0][1:]] == [
            "",
            mark,
            "",
        ]
        assert tables[name].footers[-1] == ["Win/tie/loss", "–", record, "0/2/0"]
    assert tables["wins"].footers == [["All", "2/0/2", "0/4/0"]]
    first = next(csv.DictReader(io.StringIO(report.csv["t_tests.csv"])))
    expected = stats.corrected_t_test(BASE[:, 0], LEARNERS["Worse"][:, 0], test_to_train=0.25)
    assert float(first["p_value"]) == pytest.approx(expected.p_value)
    page = markdown.page(report)
    for note in ("Mean ± std over", "Wilcoxon–Holm cannot", "significantly better"):
        assert page.count(note) == 1, note
    assert "## Hamming loss" in page and "## hamming" not in page


@pytest.mark.parametrize(
    ("values", "best", "edge"),
    [([1, 5, 9], 2, "upper"), ([9, 2, 5], 1, "lower"), ([1, 5, 9], 1, None), ([0, 1, 2], 0, None)],
)
def test_the_edge_of_a_grid(values, best, edge):
    results = made_up({"set": {"L": [np.eye(3)[best]]}}, grids={"L": {"c": values}}, on="test")
    expected = f"L† on set: the chosen c is at the {edge} edge of its grid ({values[best]})."
    assert [line[: len(expected)] for line in result_warnings.of(results)] == [expected] * bool(
        edge
    )


def test_fits_that_miss_their_target_are_counted(cli):
    options = ["--learners", "prior", "--threshold", "precision:0.999", "--metrics", "micro_f1"]
    for _ in range(2):  # The second run only reads what the first one stored.
        result = cli("compare", "one.arff", *options, "--out", "study")
        assert "on one: 5 of 5 fits could not meet the threshold rule's target" in result.err


def test_a_learner_that_does_not_beat_the_prior(cli):
    options = ["--metrics", "macro_auc", "--grid", "beta=1e9", "--control", "mlknn"]
    result = cli("compare", "one.arff", "--learners", "mlknn,llsf,prior", *options)
    assert "LLSF does not beat the prior baseline on one in Macro AUC." in result.err
    assert result.err.count("does not beat") == 1
    assert "0.500 ± 0.000•" in result.out and "1/0/0" in result.out
