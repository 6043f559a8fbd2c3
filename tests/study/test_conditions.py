"""Conditions, run times and Bayesian tests in studies and their reports."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

import mljax
from mljax.runtime import timing
from mljax.study import run_times
from tests.samples import articles, noisy
from tests.study.support import snapshot

pytestmark = pytest.mark.usefixtures("quick_compile")

FORMAT_2 = Path(__file__).parent / "format_2"  # Never regenerate this: users have such folders.
X, Y = noisy(n=60, d=4, labels=3)
KEY = jax.random.key(0)
SPLITS = mljax.splits.holdout(KEY, 60)
CONDITIONS = [{"hidden_labels": [0.5, 0], "seed": range(3)}, {"train_fraction": 0.5}]


@pytest.fixture(autouse=True)
def quick_timing(monkeypatch):
    monkeypatch.setattr(run_times, "hardware", lambda: "Chip <9>")
    monkeypatch.setattr(run_times, "_FEWEST_SECONDS", 0)


def test_a_study_equals_its_sweeps_and_never_counts_seeds_as_splits(tmp_path):
    learners = {"_k$nn$": ("mlknn", {"k": [3, 9]}), "mlls": "mlls"}
    options = {"metrics": ["micro_f1", "hamming_loss"], "conditions": CONDITIONS}
    data = {"one": (X, Y), "two": (-X, 1 - Y)}
    mljax.compare(data, learners, control="mlls", keep_scores=True, out=tmp_path, **options)
    study = mljax.Comparison.read(tmp_path)
    frame = study.to_frame()
    expected = mljax.select("mlknn", X, Y, SPLITS, grid={"k": [3, 9]}, key=KEY, **options)
    keys = ["split", "hidden_labels", "train_fraction", "seed", "metric"]
    both = frame.query("data == 'one' and learner != 'mlls'").merge(expected.to_frame(), on=keys)
    assert len(both) == 3 * 3 * 5 * 2
    assert_allclose(both.value_x, both.value_y)
    assert study.chosen("one", "_k$nn$") == [expected.settings[i] for i in expected.chosen]
    assert study.scores("one", "mlls").shape[:2] == study.splits("one").shape == (45, 60)

    folder = study.report(rope=0.02).parent
    whole = frame.query("hidden_labels == 0 and train_fraction == 1 and metric == 'hamming_loss'")
    means = whole.groupby(["data", "learner", "split"]).value.mean()
    pair = means["one", "mlls"], means["one", "_k$nn$"]
    keys = ["metric", "data", "hidden_labels", "train_fraction"]
    t_tests = pd.read_csv(folder / "t_tests.csv").set_index(keys)
    assert set(t_tests.degrees_of_freedom) == {4}
    p_value = mljax.stats.corrected_t_test(*pair, test_to_train=0.25).p_value
    assert_allclose(t_tests.p_value["hamming_loss", "one", 0, 1], p_value, 1e-3)
    half = frame.query("data == 'one' and train_fraction == 0.5 and metric == 'micro_f1'")
    half = half.groupby(["learner", "split"]).value.mean()
    p_value = mljax.stats.corrected_t_test(half["mlls"], half["_k$nn$"], test_to_train=0.5).p_value
    assert_allclose(t_tests.p_value["micro_f1", "one", 0, 0.5], p_value, 1e-3)
    chances = pd.read_csv(folder / "bayesian_tests.csv").query("metric == 'hamming_loss'")
    across = (means[:, name].groupby("data").mean() for name in ("mlls", "_k$nn$"))
    expected = [
        mljax.stats.bayesian_t_test(*pair, test_to_train=0.25, rope=0.02, higher_is_better=False),
        mljax.stats.bayesian_signed_rank(*across, rope=0.02, higher_is_better=False),
    ]
    assert_allclose(chances[["better", "equivalent", "worse"]].iloc[[0, 2]], expected, atol=1e-3)

    records = pd.read_csv(folder / "results.csv")
    assert (
        len(records) == 2 * 2 * 3 * 2 and set(records.splits) == {5} and set(records.seeds) == {3}
    )
    summary = study.summary().sort_index().micro_f1["two", "mlls"]
    for name, row, mean in (
        ("hidden_labels", r"two, 50\%", summary[1, 0.5]),
        ("train_fraction", r"two, 50\%", summary[0.5, 0]),
    ):
        [line] = (x for x in (folder / f"tables/{name}-micro_f1.tex").open() if x.startswith(row))
        assert f"{mean:.4f}" in line.split("&")[2]
        assert ">_k$nn$<" in (folder / f"figures/{name}-micro_f1.svg").read_text()
        assert (folder / f"figures/{name}-micro_f1.pdf").read_bytes().startswith(b"%PDF")
    assert "A hidden label counts as false for MLLS." in (folder / "report.html").read_text()
    axes = study.plot("micro_f1", "hidden_labels", data="two", ax=Figure().add_subplot())
    assert_allclose(axes.lines[1].get_xydata(), [[0, summary[1, 0]], [0.5, summary[1, 0.5]]])


def test_the_flag_gives_curves_and_other_conditions_are_another_study(cli, workspace):
    command = ["compare", "one.arff", "--learners", "mlknn", "--metrics", "micro_f1", "--out", "o"]
    first = cli(*command, "--condition", "flipped_labels=0.1,0.4", "--condition", "seed=0,1")
    assert "mean micro_f1↑ by flipped_labels" in first.out
    assert "trained with flipped_labels=0.1" in " ".join(first.out.split())
    before = snapshot(workspace / "o")
    for other in (["--condition", "flipped_labels=0.1"], []):
        assert "the conditions were {" in cli(*command, *other).err
    assert snapshot(workspace / "o") == before
    assert json.loads((workspace / "o/study.json").read_text())["format"] == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hidden_labels = [0, 30]", "hidden_labels must be a share"),
        ("hidden = 0.3", "Unknown key 'hidden'"),
        ("metrics = 'micro_f1'", "put it above all"),
        ("train_fraction = [1, 0.02]", "prior on one: train_fraction=0.02 leaves 1 of"),
        # Twelve rows would do, but a fifth of them are to choose on.
        ("train_fraction = [1, 0.25]", "mlknn on one: train_fraction=0.25 leaves a split 12"),
    ],
)
def test_a_bad_condition_stops_a_study_before_any_cell(cli, workspace, text, message):
    learners = "['prior', { learner = 'mlknn', grid = { k = [3, 10] } }]"
    (workspace / "s.toml").write_text(
        f"data = 'one.arff'\nlearners = {learners}\n[conditions]\n{text}"
    )
    result = cli("run", "s.toml", "--out", "o")
    assert result.status == 1 and message in result.err and not snapshot(workspace / "o")


def test_every_combination_is_shown_or_named(cli, workspace):
    tables = "{hidden_labels = [0, 0.2, 0.4], flipped_labels = [0, 0.1]}, "
    tables += "{dropped_labels = 0.5, train_fraction = 0.5}"
    text = f"data = 'one.arff'\nlearners = 'prior'\nmetrics = 'micro_f1'\nconditions = [{tables}]"
    (workspace / "s.toml").write_text(text)
    out = " ".join(cli("run", "s.toml", "--out", "o").out.split())
    assert out.count("mean micro_f1↑ by") == 3 and "hidden_labels, with flipped_labels=0.1" in out
    assert "Only the CSV records have the results with hidden_labels=0.0 flip" in out
    assert len(list(Path("o/report/figures").glob("*_labels-*.pdf"))) == 3


def test_run_times_are_of_the_chosen_setting_and_follow_all_cells(tmp_path, monkeypatch):
    clock, calls = [0.0], []  # Only the learner moves this clock, and its first call compiles.

    def fit(x, y, *, where, cut=0.0):
        calls.append((int(where.sum()), cut))
        clock[0] += 0.5 + 100 * (calls.count((48, 0)) == 6)
        return cut

    def scores(cut, x):
        clock[0] += 0.125
        return np.asarray(x)[:, :3] - cut

    parts = {"fit": fit, "scores": scores, "predict": scores, "jit": False}
    mine = mljax.Learner(name="mine", predict_from_scores=lambda _, scores: scores > 0, **parts)
    monkeypatch.setattr(timing, "time", SimpleNamespace(time=lambda: clock[0]))
    learners = [(mine, {"cut": [9.0, 0.0]})]
    study = mljax.compare((X, X[:, :3] > 0), learners, metrics="micro_f1", run_times=True)
    assert calls[-12:] == [(38, 0)] + [(48, 0)] * (5 + 6)  # The refits, and then the timing.
    assert study.run_times().to_dict("records") == [
        {"data": "data", "learner": "mine", "setting": "cut=0.0", "hardware": "Chip <9>"}
        | {"training_rows": 48, "test_rows": 12, "fit_seconds": 0.5, "predict_seconds": 0.125}
    ]
    assert "on Chip &lt;9&gt;. Each is the median" in study.report(tmp_path).read_text()


def test_run_times_can_be_added_and_are_kept_until_the_hardware_changes(
    cli, workspace, monkeypatch
):
    (workspace / "s.toml").write_text("data = 'one.arff'\nlearners = 'mlknn'\nmetrics = 'micro_f1'")
    assert "Seconds to fit" not in cli("run", "s.toml", "--out", "o").out
    timed = cli("run", "s.toml", "--out", "o", "--run-times")
    assert "already finished" in timed.err and "Seconds to predict, without compiling" in timed.out
    assert pd.read_csv("o/report/run_times.csv").fit_seconds.item() > 0
    assert json.loads(next(Path("o/cells").glob("*.json")).read_text())["format"] == 1
    before = snapshot(workspace / "o")
    assert "Timing" not in cli("run", "s.toml", "--out", "o", "--run-times").err
    assert snapshot(workspace / "o") == before
    monkeypatch.setattr(run_times, "hardware", lambda: "Another")
    assert "on Another" in cli("run", "s.toml", "--out", "o", "--run-times").out


@pytest.mark.slow
def test_each_kind_of_learner_is_timed_on_text_with_a_threshold_rule():
    data = mljax.data.load(articles(), text=["title", "body"], tags="tags", drop="id")
    plain = SimpleNamespace(
        fit=lambda x, y, where: {"note": "text", "means": y.mean(0, where=where[:, None])},
        scores=lambda params, x: params["means"] + 0 * x[:, :1],
        predict=lambda params, x: params["means"] + 0 * x[:, :1] > 0.5,
    )
    learners = {"own": plain, "sklearn": LogisticRegression(), "built in": "iblr"}
    options = {"metrics": "micro_f1", "threshold": "scut", "splits": {"repeats": 1}}
    times = mljax.compare(data, learners, run_times=True, **options).run_times()
    assert times.learner.tolist() == list(learners) and (times.predict_seconds > 0).all()


def test_the_hardware_is_named(monkeypatch):
    monkeypatch.undo()
    assert " core" in run_times.hardware()


def test_a_format_2_folder_opens_and_resumes(cli, workspace, monkeypatch):
    folder = shutil.copytree(FORMAT_2, workspace / "old")
    before, study = snapshot(folder), mljax.Comparison.read(folder)
    assert study.summary().index.names == ["data", "learner", "train_fraction", "hidden_labels"]
    monkeypatch.setattr(run_times, "hardware", lambda: study.run_times().hardware[0])
    assert cli("run", folder / "study.toml", "--out", folder).status == 0
    assert snapshot(folder) == before
    # The damage must stay the same too, or a resumed study would mix two kinds.
    assert cli("run", folder / "study.toml", "--out", "new").status == 0
    assert_allclose(
        mljax.Comparison.read("new").to_frame().value, study.to_frame().value, atol=1e-6
    )


def test_rank_gives_the_chances_against_the_control(cli, workspace):
    (workspace / "t.csv").write_text(
        "data,A,B\n" + "".join(f"d{i},0.{i}5,0.{i}\n" for i in range(9))
    )
    found = cli("rank", "t.csv", "--control", "A", "--lower-is-better", "--rope", "0.02").out
    assert "A is better / within 0.02 / worse: B 0.00 / 0.00 / 1.00." in " ".join(found.split())
