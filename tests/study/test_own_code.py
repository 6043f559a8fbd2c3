"""A user's learner in a study."""

import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import mljax
from mljax.study.spec import own_code
from tests.study.support import snapshot

MINE = """\
import jax.numpy as jnp
import jax, mljax

def fit(x, y, *, where, ridge=1.0):
    from helper import gram
    x = x * where[:, None]
    return jnp.linalg.solve(gram(x) + ridge * jnp.eye(x.shape[1]), x.T @ (y - 0.5))

@jax.jit
def scores(params, x):
    return x @ params

def predict(params, x):
    return scores(params, x) > 0

MINE = mljax.Learner(name="mine", fit=fit, scores=scores, predict=predict, traced="ridge")
"""
STUDY = """
data = ["../one.arff", "../two.arff"]
metrics = ["micro_f1", "ranking_loss"]
learners = [{ learner = "mine.py:MINE", grid = { ridge = [0.1, 10.0, 1000.0] } }, "prior"]
"""
GRID = {"ridge": [0.1, 10.0, 1000.0]}
RUN = ["run", "my code/study.toml", "--out", "out"]
COMPARE = ["compare", "one.arff", "two.arff", "--metrics", "micro_f1", "--learners"]


@pytest.fixture
def code(workspace):
    folder = workspace / "my code"
    folder.mkdir()
    (folder / "mine.py").write_text(MINE)
    (folder / "helper.py").write_text("def gram(x):\n    return x.T @ x\n")
    (folder / "study.toml").write_text(STUDY)
    return folder


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def frame(folder):
    return mljax.Comparison.read(folder).to_frame()


@pytest.mark.slow
def test_run_compare_and_select_agree_here_and_on_workers(cli, code):
    assert cli(*RUN).status == cli(*RUN[:-1], "far", "--workers", 2).status == 0
    pd.testing.assert_frame_equal(frame("far"), frame("out"), rtol=0)
    # A script with no guard, whose learner is in a module that is gone when the workers need it.
    script = f"""
import os, mljax, helper, mine
mine.gram = helper.gram
os.remove(mine.__file__), os.remove(helper.__file__)
for workers in (None, 2):
    mljax.compare(["one.arff", "two.arff"], [(mine.MINE, {GRID}), "prior"], workers=workers,
                  metrics=["micro_f1", "ranking_loss"], out=f"python-{{workers}}")
"""
    copy = shutil.copytree(code, "copy")
    edit(Path(copy, "mine.py"), "    from helper import gram\n", "")
    Path(copy, "script.py").write_text(script)
    subprocess.run([sys.executable, Path(copy, "script.py")], check=True)
    for folder in ("python-None", "python-2"):
        pd.testing.assert_frame_equal(frame(folder), frame("out"), rtol=0)

    data, key = mljax.data.load("two.arff"), jax.random.key(0)
    reference, splits = own_code.refer("mine.py:MINE", code), mljax.splits.holdout(key, 60)
    with reference.scope.active():
        chosen = mljax.select(reference.load(), data.x, data.y, splits, grid=GRID, key=key)
    found = frame("out").query("data == 'two' and learner == 'mine' and metric == 'ranking_loss'")
    assert_array_equal(found["value"], chosen.metrics["ranking_loss"])


@pytest.mark.slow
def test_code_that_was_read_runs_without_its_files(code):
    reference = own_code.refer("mine.py:MINE", code)
    shutil.rmtree(code)
    script = (
        "import pickle, sys, numpy as np; mine = pickle.load(sys.stdin.buffer)\n"
        "with mine.scope.active(): print(mine.load().fit(np.eye(1), np.eye(1), where=np.ones(1)))"
    )
    sent = pickle.dumps(reference)
    assert (
        subprocess.check_output([sys.executable, "-c", script], input=sent).strip() == b"[[0.25]]"
    )


@pytest.mark.slow
def test_an_edit_recomputes_that_learner_alone(cli, code, workspace):
    cli(*RUN)
    before, values = snapshot(workspace / "out"), frame("out")
    moved = shutil.move(code, "moved")
    assert "stale" not in cli("run", "moved/study.toml", "--out", "out").err
    shutil.move(moved, code)
    assert snapshot(workspace / "out") == before

    edit(code / "helper.py", "x.T @ x", "-x.T @ x")
    assert "mine will be recomputed on one and two: its code has changed" in cli(*RUN).err
    after = snapshot(workspace / "out")
    assert all((after[name] == before[name]) == ("prior" in name) for name in before)
    assert not frame("out").equals(values)

    edit(code / "mine.py", "    x = x *", "    1 / 0\n    x = x *")
    assert cli(*RUN).status == 1 and set(frame("out")["learner"]) == {"prior"}
    edit(code / "mine.py", "    1 / 0\n", "")  # The stale cells were not lost.
    assert cli(*RUN).status == 0 and snapshot(workspace / "out") == after


def test_a_report_runs_no_code(cli, code):
    cli(*RUN)
    (code / "mine.py").write_text("open('ran', 'w')")
    assert cli("report", "out").status == 0 and not Path("ran").exists()


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("my code/mien.py:MINE", None, "there is no file my code/mien.py."),
        ("my code/mine.py:MIEN", None, "Did you mean 'MINE'?"),
        ("my code/mine.py:fit", None, "lacks fit, scores, predict"),
        ("mine.py", None, "must be FILE.py:NAME"),
        ("nowhere.at_all:MINE", None, "No module named 'nowhere'"),
        ("sklearn.svm:Svc", None, "Did you mean 'SVC'?"),
        (None, ("import jax, ", "import absent, "), "'absent'\n  my code/mine.py, line 2: import"),
        (None, ("def predict(params, x):", "def predict(params, x)"), "mine.py, line 13: def"),
        (None, ("@jax.jit", "raise SystemExit(0)"), "SystemExit: 0"),
        (None, ("x @ params", "(x @ params).T"), "scores must give rows × labels, (12, 3), but"),
        (None, ("x @ params", "x @ params[:, 0]"), "scores must give rows × labels"),
        (None, ("return scores(params, x) > 0", "pass"), "predict must give rows × labels"),
    ],
)
def test_faults_that_are_found_before_any_work(cli, code, name, change, message):
    if change:
        edit(code / "mine.py", *change)
    result = cli(*COMPARE, f"prior,{name or 'my code/mine.py:MINE'}", "--out", "out")
    assert (result.status, result.out, result.err.count("Error: ") > 0) == (1, "", True)
    assert result.err.count(message) == 1 and not list(Path().glob("out/cells/*"))


def test_a_numpy_learner_of_the_wrong_shape_is_found_too(cli, code):
    edit(code / "mine.py", 'traced="ridge"', "jit=False")
    edit(code / "mine.py", "scores(params, x) > 0", "[[True] * 3]")
    result = cli(*COMPARE, "prior,my code/mine.py:MINE")
    assert result.err == (
        "Error: mine on one: The learner's predict must give rows × labels, (12, 3), "
        "but gives (1, 3).\n"
    )


@pytest.mark.parametrize("where", [[], pytest.param(["--workers", 2], marks=pytest.mark.slow)])
def test_an_exception_fails_its_own_cells_and_shows_the_line(cli, code, where):
    edit(code / "helper.py", "x.T @ x", "x.T @ {}['x']")
    result = cli(*COMPARE, "my code/mine.py:MINE,prior", "--format", "json", *where)
    assert result.status == 1 and [r["learner"] for r in json.loads(result.out)] == ["prior"] * 2
    line = "KeyError: 'x'\n  my code/helper.py, line 2, in gram: return x.T @ {}['x']\n"
    assert result.err.count(line) == 2 and "Traceback" not in result.err


def test_modules_packages_and_metrics(cli, code):
    package = shutil.copytree(code, "methods")
    edit(Path(package, "mine.py"), "from helper", "from .helper")
    Path("scoring.py").write_text("def share(y, predicted, *, where): return predicted.mean()")
    options = ["--metrics", "scoring:share", "--format", "json", "--grid", "C=0.5"]
    outputs = [cli(*COMPARE, "methods.mine:MINE,sklearn.svm:SVC", *options).out]
    Path(package, "__init__.py").touch()
    outputs.append(cli(*COMPARE, "methods/mine.py:MINE sklearn.svm:SVC", *options).out)
    records = json.loads(outputs[0])
    assert outputs[0] == outputs[1] and len(records) == 8
    assert [records[3][key] for key in ("learner", "setting", "metric")] == [
        "SVC",
        {"C": 0.5},
        "share",
    ]


def test_a_search_over_an_own_estimator_in_a_folder(cli, workspace):
    Path("methods").mkdir()
    Path("methods/base.py").write_text("from sklearn.svm import SVC\nclass Own(SVC): pass")
    Path("methods/search.py").write_text(
        "from methods.base import Own\nfrom sklearn.model_selection import GridSearchCV\n"
        "SEARCH = GridSearchCV(Own(), {'C': [1, 2]}, cv=2, n_jobs=2)"
    )
    assert cli(*COMPARE, "methods/search.py:SEARCH").status == 0
