import csv
import io
import json
import os
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import f1_score, hamming_loss, precision_score, recall_score

import mljax
from mljax import llsf
from tests.models.support import X, Y, compilations

LABELS = ["=sum(a1)", "-b", "é, c"]
FIT = ("fit", "train.csv", "--labels", "last:3", "--out", "m")


@pytest.fixture
def table(workspace):
    """train.csv, with three numbers, a category and three labels."""
    frame = pd.DataFrame({"size": 1000 + 300 * X[:, 0], "weight": X[:, 1], "age": X[:, 3]})
    frame = frame.astype(float).round(3)
    frame["colour"] = np.where(X[:, 2] > 0, "red", "blue")
    frame[LABELS] = Y
    frame.to_csv("train.csv", index=False)
    return frame


@pytest.fixture
def model(cli, table):
    done = cli(*FIT, "--learner", "llsf", "--scale", "standard")
    assert (done.status, done.err) == (0, "")
    assert done.out == "Saved m: LLSF, fitted on 64 rows, 4 features and 3 labels.\n"
    return "m"


def encoded(table):
    return np.column_stack([table[["size", "weight", "age"]], table["colour"] == "red"])


def numbers(text):
    return np.array(list(csv.reader(io.StringIO(text)))[1:], float)


def test_scores_are_the_learners_on_encoded_and_scaled_columns(cli, table, model):
    x = encoded(table)
    x = (x - x.mean(0)) / x.std(0)
    expected = llsf.scores(llsf.fit(x, Y), x)
    # Unlabelled, reordered, with a stranger, and a few rows, whose own means differ.
    table[["colour", "age", "size", "weight"]].assign(note="x")[:5].to_csv("new.csv", index=False)
    done = cli("predict", model, "new.csv", "--scores")
    assert (done.status, done.err) == (0, "")
    assert_allclose(numbers(done.out), expected[:5], atol=1e-5)
    assert_array_equal(numbers(done.out).astype("f4"), mljax.load(model).scores("new.csv"))
    assert_array_equal(numbers(cli("predict", model, "new.csv").out), expected[:5] >= 0.5)


def test_names_stay_text_in_csv_and_exact_in_json(cli, model):
    plain = cli("predict", model, "train.csv").out
    assert plain.splitlines()[0] == "'=sum(a1),'-b,\"é, c\""
    assert cli("predict", model, "train.csv", "--scores", "--out", "p.jsonl").status == 0
    records = [json.loads(line) for line in Path("p.jsonl").read_text().splitlines()]
    assert [r["labels"] for r in records] == [
        [*np.array(LABELS)[row > 0]] for row in numbers(plain)
    ]
    scores = [[r["scores"][name] for name in LABELS] for r in records]
    assert_array_equal(np.float32(scores), mljax.load(model).scores("train.csv"))
    first = cli("predict", model, "train.csv", "--format", "jsonl").out.splitlines()[0]
    assert json.loads(first) == {"labels": records[0]["labels"]}


def test_a_name_cannot_steer_the_terminal(cli, table, monkeypatch):
    table.rename(columns={"-b": "b\x1b[2J"}).to_csv("train.csv", index=False)
    assert cli(*FIT, "--learner", "llsf").status == 0
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert ",b [2J," in cli("predict", "m", "train.csv").out


def test_metrics_are_reported_apart_from_the_predictions(cli, model):
    piped, filed = (cli("predict", model, "train.csv", *more) for more in ([], ["--out", "p.csv"]))
    assert Path("p.csv").read_text(encoding="utf-8") == piped.out
    assert filed.out == piped.err
    values = {name: float(value) for name, value in map(str.split, piped.err.splitlines()[1:])}
    predicted = numbers(piped.out)
    assert len(values) == 13
    for name, oracle in (("precision", precision_score), ("recall", recall_score)):
        expected = oracle(Y, predicted, average="micro")
        assert values[f"micro_{name}"] == pytest.approx(expected, abs=1e-4)
    assert values["micro_f1"] == pytest.approx(f1_score(Y, predicted, average="micro"), abs=1e-4)
    assert values["hamming_loss"] == pytest.approx(hamming_loss(Y, predicted), abs=1e-4)


def test_an_unseen_category_is_noticed_and_a_missing_column_named(cli, table, model):
    table.assign(colour="pink").to_csv("new.csv", index=False)
    done = cli("predict", model, "new.csv")
    assert done.status == 0 and "'pink'" in done.err and len(numbers(done.out)) == 64
    table.drop(columns="weight").to_csv("new.csv", index=False)
    done = cli("predict", model, "new.csv", "--out", "p.csv")
    assert done.status == 1 and "the model needs: 'weight'" in done.err
    assert not Path("p.csv").exists()


def test_gaps_get_the_training_means(cli, table):
    table.loc[0, "size"] = np.nan
    table.to_csv("train.csv", index=False)
    assert "'size'" in cli(*FIT, "--learner", "llsf").err
    assert "1 missing value" in cli(*FIT, "--learner", "llsf", "--missing", "impute").err
    x = encoded(table.fillna({"size": table["size"].mean()}))
    table[:2].to_csv("new.csv", index=False)
    scores = numbers(cli("predict", "m", "new.csv", "--scores").out)
    assert_allclose(scores, llsf.scores(llsf.fit(x, Y), x)[:2], atol=1e-5)


def test_a_libsvm_file_may_lack_the_last_feature_and_label(cli):
    rows = (
        ",".join(map(str, np.flatnonzero(y))) + "".join(f" {j + 1}:{v}" for j, v in enumerate(x))
        for x, y in zip(X, Y, strict=True)
    )
    Path("train.svm").write_text("\n".join(rows) + "\n")
    Path("new.svm").write_text("0 1:2 2:1\n 2:3\n")
    assert cli("fit", "train.svm", "--learner", "llsf", "--out", "m").status == 0
    expected = llsf.scores(llsf.fit(X, Y), np.array([[2, 1, 0, 0], [0, 3, 0, 0]]))
    assert_allclose(numbers(cli("predict", "m", "new.svm", "--scores").out), expected, atol=1e-5)


def test_a_grid_is_chosen_on_holdouts_and_refitted_on_all_rows(cli, table):
    grid = {"beta": [50, 0.1, 20], "normalize": [False]}
    options = "--grid beta=50,0.1,20 --grid normalize=false --by hamming_loss --scale maxabs"
    done = cli(*FIT, "--learner", "LLSF", "--seed", 3, *options.split())
    x, splits = encoded(table), mljax.splits.holdout(jax.random.key(3), 64)
    means = mljax.sweep(llsf, x, Y, splits, grid=grid, metrics="hamming_loss", scale="maxabs")
    means = means.metrics["hamming_loss"].mean(0)
    assert means.argmin() == 1
    assert f"{means[1]:.3f}*" in done.out and f"{means[0]:.3f} " in done.out
    model = mljax.load("m")
    assert model.setting == {"beta": 0.1, "normalize": False}
    expected = llsf.fit(x / np.abs(x).max(0), Y, **model.setting)
    assert_allclose(model.params.weights, expected.weights, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("learner", "rule"), [("llsf", "scut"), ("llsf", "rcut:2"), ("kernel_ridge", "pcut")]
)
def test_a_saved_threshold_is_the_one_that_compare_measures(cli, table, learner, rule):
    table.loc[::9, "size"] = np.nan
    table.to_csv("all.csv", index=False)
    options = ["--labels", "last:3", "--threshold", rule, "--scale", "standard"]
    options += ["--missing", "impute"]
    assert cli("compare", "all.csv", "--learners", learner, *options, "--out", "o").status == 0
    (path,) = Path("o/cells").iterdir()
    measured = json.loads(path.read_text())["metrics"]

    # Fit on the rows of compare's second split, with that split's key.
    train = mljax.splits.holdout(jax.random.key(0), 64)[1]
    key = jax.random.fold_in(jax.random.key(0), 1)
    table[train].to_csv("train.csv", index=False)
    table[~train].to_csv("test.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jax.random, "key", lambda seed: key)
        done = cli("fit", "train.csv", "--learner", learner, *options, "--out", "m")
    assert f"with the threshold rule {rule}," in done.out and mljax.load("m").threshold == rule
    lines = cli("predict", "m", "test.csv", "--out", "p.csv").out.splitlines()[1:-2]
    assert len(lines) == 11
    for name, value in map(str.split, lines):
        assert float(value) == pytest.approx(measured[name][1][0], abs=1e-4), name


def test_a_threshold_rule_takes_part_in_choosing(cli, table):
    done = cli(*FIT, "--learner", "llsf", "--grid", "beta=0.1,2", "--threshold", "fixed:-9")
    tests = ~mljax.splits.holdout(jax.random.key(0), 64)
    everything = np.mean([f1_score(Y[t], np.ones_like(Y[t]), average="micro") for t in tests])
    assert done.out.count(f"{everything:.3f}") == 2
    assert mljax.load("m").predict("train.csv").all()


def test_a_grid_of_threshold_rules_saves_the_best_and_a_study_takes_one(cli, table):
    grid = "--grid", "threshold=9,pcut", "--grid", "beta=0.2"
    assert "(beta=0.2) with the threshold rule pcut," in cli(*FIT, "--learner", "llsf", *grid).out
    assert (mljax.load("m").threshold, mljax.load("m").setting) == ("pcut", {"beta": 0.2})
    options = "--labels", "last:3", "--learners", "llsf", "--metrics", "micro_f2,soft_label_f1"
    done = cli("compare", "train.csv", *options, *grid, "--select", "validation", "--out", "o")
    assert done.status == 0 and "micro_f2↑" in done.out
    (path,) = Path("o/cells").iterdir()
    cell = json.loads(path.read_text())  # Above 9, nothing is predicted.
    assert np.array(cell["validation"]).any(0).tolist() == [False, True] and 1 in cell["chosen"]


def test_expected_f1_is_for_probabilities(cli, table):
    done = cli(*FIT, "--learner", "llsf", "--threshold", "expected_f1")
    assert done.status and "needs scores that are probabilities" in done.err
    assert not Path("m").exists()
    assert (
        cli(*FIT, "--learner", "lp", "--scale", "standard", "--optimize", "example_f1").status == 0
    )
    model = mljax.load("m")
    assert model.predict(table).any(1).all()
    scores, rule = model.scores(table), mljax.thresholds.expected_f1
    expected = mljax.thresholds.apply(rule(Y, scores), scores)
    assert_array_equal(model.predict(table, threshold="expected_f1"), expected)


def test_an_unconverged_fit_warns_and_a_diverged_one_is_not_saved(cli, table):
    done = cli(*FIT, "--learner", "llsf", "--grid", "alpha=1e30")
    assert done.status == 1 and "diverged" in done.err and not Path("m").exists()
    done = cli(*FIT, "--learner", "br", "--grid", "max_steps=1")
    assert done.status == 0 and Path("m").exists()
    assert "Warning: BR did not converge for 3 of 3 labels: '=sum(a1)'" in done.err


@pytest.mark.slow
def test_a_float64_model_predicts_in_float64_without_x64(cli, table):
    jax.config.update("jax_enable_x64", True)  # For all threads, as JAX_ENABLE_X64=1 does.
    try:
        assert cli(*FIT, "--learner", "llsf", "--scale", "standard").status == 0
        expected = mljax.load("m").scores("train.csv")
    finally:
        jax.config.update("jax_enable_x64", False)
    assert_array_equal(
        numbers(cli("predict", "m", "train.csv", "--scores").out), expected, strict=True
    )


def test_files_of_new_sizes_compile_nothing(cli, table, model):
    def predict(rows):
        table.sample(rows, replace=True, random_state=0).to_csv("new.csv", index=False)
        done = cli("predict", model, "new.csv")
        assert len(numbers(done.out)) == rows and "micro_f1" in done.err

    for rows in (1, 100, 1000):
        predict(rows)
    with compilations() as seen:
        for rows in (2, 17, 63, 70, 400, 777):
            predict(rows)
    assert seen == []


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit train.csv --learner llsf --out train.csv", "would overwrite the input"),
        ("fit train.csv --learner llsf --out link", "would overwrite the input"),
        ("fit train.csv --learner llsf --out one.arff", "is not a model"),
        ("fit train.csv --learner llsf --out no/m", "there is no folder"),
        ("fit train.csv --learner llsf --out .", "is a folder"),
        ("fit train.csv --learner llsf --out m", "Which columns are labels"),
        ("fit one.arff --learner lsf --out m", "Did you mean 'llsf'"),
        ("fit one.arff --learner llsf --out m --grid k=1,2", "Unknown grid key 'k'"),
        ("fit one.arff --learner llsf --out m --grid beta=-1", "beta must be at least 0"),
        ("fit one.arff --learner llsf --out m --scale z", "Unknown scale"),
        ("fit one.arff --learner llsf --out m --threshold pcutt", "Did you mean 'pcut'"),
        ("fit one.arff --learner llsf --out m --by f2", "Unknown metric"),
        ("predict m train.csv --out ./train.csv", "would overwrite the input"),
        ("predict m train.csv --out m", "would overwrite the input"),
        ("predict m train.csv --out bare", "would overwrite a model"),
        ("predict train.csv m", "train.csv is not an mljax model"),
        ("predict absent train.csv", "absent: No such file"),
        ("predict bare train.csv", "no column or label names"),
    ],
)
def test_bad_commands_name_the_cause_and_change_no_file(cli, model, command, message):
    os.link("train.csv", "link")
    mljax.save("bare", mljax.load(model).params)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    done = cli(*command.split())
    assert done.status == 1 and message in done.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
