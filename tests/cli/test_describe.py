import inspect
import json

import numpy as np
import pytest

from mljax.cli import main, reading
from mljax.data import load
from mljax.data.summary import label_correlation

TABLE = """id,big,small,flat,[bold]a$\\frac$,b,never,same
1,1000,0.1,5,1,0,0,0
2,3000,0.2,5,1,1,0,1
3,1000,0.1,5,0,0,0,0
4,9000,,5,1,1,0,1
5,4000,0.3,5,1,0,0,0
"""


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    (tmp_path / "d.csv").write_text(TABLE)

    def run(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main(["describe", *arguments])
        return stopped.value.code, *capsys.readouterr()

    return run


def test_figures_and_warnings_of_a_hand_case(run):
    status, out, err = run("d.csv", "--labels", "last:4", "--format", "json")
    summary = json.loads(out)
    assert (status, err.count("\n")) == (0, 1) and "Left out 'id'" in err
    assert [summary[key] for key in ("rows", "features", "labels")] == [5, 3, 4]
    assert (summary["cardinality"], summary["density"]) == (8 / 5, 8 / 20)
    assert summary["distinct_label_sets"] == 3
    assert (summary["mean_imbalance"], summary["max_imbalance"]) == (5 / 3, 2)
    expected = [
        "1 constant label on no row: 'never'",
        "1 duplicate label equal to an earlier one: 'same'",
        "1 empty row",
        "1 duplicate row, with the features of an earlier row, 1 of them with other labels",
        "1 feature with missing values, for --missing impute: 'small'",
        "1 constant feature of no use to a learner: 'flat'",
        f"{np.std([1000, 3000, 1000, 9000, 4000]):.3g} for 'big' but "
        f"{np.std([0.1, 0.2, 0.1, 0.3]):.3g} for 'small'",
    ]
    for part, warning in zip(expected, summary["warnings"], strict=True):
        assert part in warning


def test_published_figures_fit_a_terminal(run, catalog):
    status, out, _ = run("yeast")
    assert status == 0 and "Warnings" not in out
    for figure in ("2,417 (1,500 training, 917 test)", "4.237", "0.303", " 198\n", "mean 7.20"):
        assert figure in out
    assert "uneven feature scales" in run("emotions")[1]
    out = run("langlog")[1]
    assert "uneven" not in out and "(45 more)" in out and max(map(len, out.splitlines())) <= 80


def test_names_stay_text_in_the_terminal_and_the_plot(run, tmp_path):
    status, out, _ = run("d.csv", "--labels", "-4", "--plot", "labels.svg")
    assert status == 0 and "[bold]a$\\frac$" in out
    assert (tmp_path / "labels.svg").read_text().count(">[bold]a$\\frac$<") == 2
    run("d.csv", "--labels", "never", "--plot", "one.PNG")
    assert (tmp_path / "one.PNG").read_bytes().startswith(b"\x89PNG")


def test_correlation_is_signed_and_blank_for_a_constant_label():
    y = np.random.default_rng(0).integers(0, 2, (40, 4))
    y[:, 1], y[:, 3] = 1 - y[:, 0], 1
    correlation = label_correlation(y)
    np.testing.assert_allclose(correlation[:3, :3], np.corrcoef(y[:, :3].T), atol=1e-12)
    assert np.isnan(correlation[3]).all()


def test_an_unlabelled_file(run, tmp_path):
    (tmp_path / "u.csv").write_text("a,l\n1,?\n2,?\n")
    assert "1, all missing" in run("u.csv", "--labels", "l")[1]
    assert "no labels to plot" in run("u.csv", "--labels", "l", "--plot", "u.png")[2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("d.csv", "Which columns are labels"),
        ("absent.csv", "no such file"),
        ("d.csv --labels -4 --missing refuse", "in 'small'"),
        ("d.csv --labels -4 --missing keep", "refuse or impute"),
        ("d.csv --labels -4 --plot out.txt", ".png, .svg or .pdf"),
        ("d.csv --labels -4 --drop id --plot absent/out.png", "absent/out.png"),
    ],
)
def test_one_message_and_a_failing_status(run, arguments, message):
    status, out, err = run(*arguments.split())
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert message in err


def test_the_command_line_offers_every_reader_option():
    for_programs = {"source", "sparse", "sparse_labels", "test", "encoding", "need_labels", "keep"}
    offered = {option.name for option in reading.OPTIONS}
    assert offered == set(inspect.signature(load).parameters) - for_programs
