import csv
import io
import itertools
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import mljax
from mljax.metrics.registry import STANDARD
from mljax.study import api
from mljax.study.spec import study_file
from tests.study.support import start, write_arff

FEW = ["--metrics", "micro_f1,hamming_loss"]
SMALL = ["compare", "one.arff", "--learners", "mlknn", *FEW]


def test_with_no_arguments_it_runs_digits_with_seven_learners_and_all_runs_the_rest(
    cli, monkeypatch
):
    from mljax.cli import running

    asked = []
    monkeypatch.setattr(running, "run", lambda study, *_: asked.append(study) or sys.exit(0))
    cli("compare")
    seven = "mlknn br llsf lift liftace liftpnl kernel_ridge"
    assert [entry.source for entry in asked[0].data] == ["digits"]
    assert [entry.learner for entry in asked[0].learners] == seven.split()
    assert asked[0].metrics == list(STANDARD)
    cli("compare", "--learners", "Rank-SVM,all", "--grid", "min_leaf=2")
    names = [entry.learner for entry in asked[1].learners]
    assert names[0] == "rank_svm" and sorted(names) == sorted(mljax.learners.NAMES)
    for given in ("all", ("all", "br"), [mljax.br, "all", ("mlknn", {"k": [3]})]):
        assert len(api._learner_tables(given)) == len(mljax.learners.NAMES)
    study = study_file.parse({"data": ["digits"], "learners": ["all", {"learner": "cc"}]})
    assert sorted(entry.learner for entry in study.learners) == sorted(mljax.learners.NAMES)


def test_the_learners_are_listed_with_their_hyperparameters(cli):
    text = cli("learners").out
    assert [line.split(":")[0].rstrip(" *") for line in text.splitlines() if line[:1].islower()][
        : len(mljax.learners.NAMES)
    ] == list(mljax.learners.NAMES)
    for expected in (
        "mlknn *:",
        "k=10",
        "chains=10  fraction=0.67",
        "hidden=[128]",
        "kernel=linear",
    ):
        assert expected in text


def test_records_are_the_mean_and_std_of_a_sweep(cli):
    x, y = write_arff(Path("one.arff"))
    command = [*SMALL, "--learners", "LLSF", "--grid", "k=1,3,9", "--seed", "4", "--format"]
    records = json.loads(cli(*command, "json").out)
    masks = mljax.splits.holdout(jax.random.key(4), 60)
    names = ["hamming_loss", "micro_f1"]
    sweep = mljax.sweep(mljax.mlknn, x, y, masks, grid={"k": [1, 3, 9]}, metrics=names)
    assert [r["learner"] for r in records] == ["mlknn"] * 6 + ["llsf"] * 2
    for record in records[:6]:
        values = sweep.metrics[record["metric"]][:, sweep.settings.index(record["setting"])]
        assert record["mean"] == pytest.approx(values.mean(), abs=1e-6)
        assert record["std"] == pytest.approx(values.std(ddof=1), abs=1e-6)
    rows = list(csv.DictReader(io.StringIO(cli(*command, "csv").out)))
    assert [float(row["mean"]) for row in rows] == [record["mean"] for record in records]
    assert [row["setting"] for row in rows[::2]] == ["k=1", "k=3", "k=9", ""]


def test_the_table_marks_the_best_in_each_direction(cli):
    command = [*SMALL, "--grid", "k=1,3,9"]
    records, table = json.loads(cli(*command, "--format", "json").out), cli(*command)
    for column, (metric, pick) in enumerate([("micro_f1", max), ("hamming_loss", min)]):
        best = pick((r for r in records if r["metric"] == metric), key=lambda r: r["mean"])
        rows = re.findall(r"ML-KNN k=(\d) +(\S+ ± \S+) +(\S+ ± \S+)", table.out)
        marked = [(int(k), cells[column]) for k, *cells in rows if "*" in cells[column]]
        assert marked == [(best["setting"]["k"], f"{best['mean']:.3f} ± {best['std']:.3f}*")]
    assert "optimistic" in table.out and "finished" not in table.out


def test_select_names_its_rule(cli):
    command = [*SMALL, "--grid", "k=1,3,9", "--select"]
    assert "† The setting was chosen on the test rows" in cli(*command, "test").out
    fair = json.loads(cli(*command, "validation", "--format", "json").out)
    assert [(r["selection"], len(r["chosen"])) for r in fair] == [("validation", 5)] * 2


def test_reader_options_reach_the_file(cli):
    x, y = write_arff(Path("one.arff"))
    np.savetxt("one.csv", np.hstack([x, y]), "%g", ",", header="a,b,c,d,p,q,r", comments="")
    from_csv = cli("compare", "one.csv", *SMALL[2:], "--labels", "last:3", "--format", "csv")
    assert (from_csv.status, from_csv.out) == (0, cli(*SMALL, "--format", "csv").out)


def test_files_of_one_name_go_by_their_paths(cli):
    Path("b").mkdir()
    Path("two.arff").rename("b/one.arff")
    records = json.loads(cli(*SMALL, "b/one.arff", "--format", "json").out)
    assert {record["data"] for record in records} == {"one.arff", "b/one.arff"}


def test_a_fit_that_ran_away_is_warned_of(cli):
    result = cli("compare", "one.arff", "--learners", "llsf", *FEW, "--grid", "alpha=1e3")
    assert "Warning: LLSF on one: 5 of 5 fits did not converge." in result.err
    assert result.status == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--learners", "lfit"], "Unknown learner 'lfit'. Did you mean 'lift'? Valid: mlknn, br"),
        (["--metrics", "f1"], "Unknown metric 'f1'"),
        (["--grid", "alpha=1"], "Unknown grid key 'alpha'"),
        (["--grid", "k"], "as in --grid k=3,5,7"),
        (["--grid", "k=3,smoothing=1"], "Repeat --grid"),
        (["--grid", "k=three"], "k must be one number"),
        (["--grid", "k=48"], "48"),
        (["yest"], "Did you mean 'yeast'?"),
        (["absent.arff"], "absent.arff"),
        (["cut.arff"], "line 69"),
        (["gap.arff"], "--missing"),
        (["--out", "two.arff"], "two.arff is a file"),
        (["--out", "two.arff/out"], "Not a directory"),
    ],
)
def test_bad_input_gets_one_message(cli, arguments, message):
    Path("cut.arff").write_text(Path("one.arff").read_text()[:-16])
    write_arff(Path("gap.arff"), gap=True)
    result = cli(*SMALL, *arguments)
    assert result.err.startswith("Error: ") and message in result.err
    assert (result.status, result.out, result.err.count("\n")) == (1, "", 1)


def test_help_does_not_import_jax():
    code = (
        "import sys, mljax.cli\ntry: mljax.cli.main(['--help'])\nfinally: print(list(sys.modules))"
    )
    out = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "compare" in out and "'typer'" in out and "'jax'" not in out
    assert "'dask'" not in out and "'distributed'" not in out


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="moves the user's cache with XDG_CACHE_HOME")
def test_a_second_run_compiles_nothing(workspace, monkeypatch):
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(workspace / "cache"))
    first, _ = start(*SMALL).communicate()
    assert list((workspace / "cache" / "mljax" / "compiled").iterdir())
    env = os.environ | {"JAX_LOG_COMPILES": "1"}
    second, log = start(*SMALL, env=env).communicate()
    assert 0 < log.count("Compiling ") == log.count("Persistent compilation cache hit")
    assert re.findall(r"\d+", second) == re.findall(r"\d+", first)


def test_the_cache_goes_where_jax_is_told_and_may_be_unusable(cli, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", "one.arff/cache")  # Even root cannot make it.
    result = cli("compare", "one.arff", "--learners", "llsf", "--metrics", "label_recall")
    assert jax.config.jax_compilation_cache_dir == "one.arff/cache"
    assert (result.status, result.err) == (0, "[1/1] LLSF on one: finished\n")


@pytest.mark.slow
@pytest.mark.parametrize("options", [[], ["--workers", "1"]])
def test_damaged_entries_of_the_cache_change_nothing(workspace, monkeypatch, options):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", "cache")
    first = start(*SMALL).communicate()
    entries = sorted(Path("cache").iterdir())
    for entry, keep in zip(entries[::2], itertools.cycle([0, 50]), strict=False):
        entry.write_bytes(entry.read_bytes()[:keep])
    for entry in entries[1::2]:
        contents = bytearray(entry.read_bytes())
        contents[len(contents) // 2] ^= 0xFF
        entry.write_bytes(contents)
    assert start(*SMALL, *options).communicate() == first
