"""`predict` gives a line for each row, at any cut, and no flag or character is lost on the way."""

import io
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import f1_score, label_ranking_loss

import mljax
from mljax.cli import terminal
from mljax.data import limits
from tests.models.support import X, Y
from tests.study.support import start

FIT = ("fit", "train.csv", "--labels", "last:3", "--out", "m", "--learner", "llsf")


@pytest.fixture
def table(cli):
    frame = pd.DataFrame(X[:, :2].round(3), columns=["u", "v"])
    frame[["a", "b", "東京"]] = Y.astype(int)
    frame.to_csv("train.csv", index=False)
    assert cli(*FIT).status == 0
    return frame


def written(done):
    return pd.read_csv(io.StringIO(done.out), keep_default_na=False)


@pytest.mark.parametrize("name", ["new.csv", "new.xlsx"])
def test_an_empty_row_gets_a_line_but_is_not_measured(cli, table, name):
    gaps = table.reindex([-1, 0, 1, -1, 2, 3])
    (gaps.to_csv if name == "new.csv" else gaps.to_excel)(name, index=False)
    done = cli("predict", "m", name, "--scores")
    model = mljax.load("m")
    expected = model.scores(gaps[["u", "v"]].fillna(table.mean()))
    np.testing.assert_allclose(written(done), expected, atol=1e-5)
    assert "2 rows of empty cells" in done.err and "Metrics on 4 rows" in done.err
    with pytest.warns(mljax.data.DataNotice):
        assert len(model.predict(name)) == 6


def test_the_cut_moves_without_a_fit(cli, table):
    model = mljax.load("m")
    scores = model.scores(table)
    best_two = scores > scores.min(1, keepdims=True)
    for rule, expected in (
        ("0.2", scores > 0.2),
        ("fixed:0.8", scores > 0.8),
        ("rcut:2", best_two),
    ):
        done = cli("predict", "m", "train.csv", "--threshold", rule)
        assert_array_equal(written(done), expected)
        assert f"micro_f1           {f1_score(Y, expected, average='micro'):.4f}" in done.err
    assert_array_equal(model.predict(table, threshold=0.2), scores > 0.2)
    for rule in ("pcut", "precision:0.9", "nan", "0,3"):
        done = cli("predict", "m", "train.csv", "--threshold", rule)
        assert (done.status, done.out) == (1, "") and "threshold" in done.err


def test_blocks_change_no_line_and_no_figure_and_a_late_fault_puts_out_nothing(
    cli, table, monkeypatch
):
    large = pd.concat([table] * 60).sample(frac=1, random_state=0)
    large.to_csv("new.csv", index=False)
    whole = cli("predict", "m", "new.csv", "--per-label")
    monkeypatch.setattr(limits, "BLOCK_BYTES", 12_000)
    assert cli("predict", "m", "new.csv", "--per-label") == whole
    mixed = (Y.sum(1) % 3 > 0).nonzero()
    expected = label_ranking_loss(Y[mixed], mljax.load("m").scores(table)[mixed])
    assert f"ranking_loss       {expected:.4f}" in whole.err
    with Path("new.csv").open("a") as file:
        file.write("1,oops,0,0,0\n")
    for more in ([], ["--out", "p.csv"]):
        done = cli("predict", "m", "new.csv", *more)
        assert (done.status, done.out) == (1, "") and f"line {len(large) + 2}" in done.err
    assert not Path("p.csv").exists()


def test_no_figure_is_given_where_no_cell_is_known_to_be_false(cli, table):
    table.replace(0, np.nan).to_csv("ticks.csv", index=False)
    mask = "ticks.csv", "--missing-labels", "mask"
    done = cli("predict", "m", *mask, "--per-label")
    assert len(written(done)) == len(table) and "known to be false" in done.err
    assert "micro_f1" not in done.err and "recall" not in done.err
    for command in (("fit", "--out", "other"), ("compare", "--learners", "br")):
        done = cli(*command, *mask, "--labels", "last:3")
        assert (done.status, done.out) == (1, "") and "known to be false" in done.err


def test_a_repeated_flag_adds_up_or_is_refused(cli, table):
    done = cli("predict", "m", "train.csv", "--keep", "v", "--keep", "u", "--scores", "--scores")
    assert list(written(done))[:2] == ["v", "u"]
    assert cli("fit", "train.csv", "--labels", "a,b", "--labels", "東京", *FIT[4:]).status == 0
    assert mljax.load("m").label_names == ("a", "b", "東京")
    for flag, value in (("--learner", "br"), ("--out", "other")):
        done = cli(*FIT, flag, value)
        assert done.status == 2 and f"{flag} is given 2 times" in done.err


def test_redirected_output_is_utf8(cli, table):
    table.assign(name="TNF-α1").to_csv("new.csv", index=False)
    env = os.environ | {"PYTHONIOENCODING": "cp1252"}
    out, _ = start("predict", "m", "new.csv", "--keep", "name", env=env, text=False).communicate()
    assert out.decode().startswith("name,a,b,東京\nTNF-α1,")


def test_a_terminal_that_lacks_a_symbol_gets_its_spelling(monkeypatch):
    class Terminal(io.BytesIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(screen := Terminal(), "ascii"))
    terminal.survive_any_encoding()
    print("1 ± 2", flush=True)
    assert screen.getvalue() == b"1 +- 2\n"
