import errno
import json
import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import mljax
from mljax.study import store
from mljax.study.run import cell
from mljax.study.run.jobs import prepare
from mljax.study.spec import study_file
from tests.study.support import snapshot, start, write_arff

METRICS = ["micro_f1", "hamming_loss"]
OPTIONS = ["--learners", "mlknn,llsf", "--metrics", ",".join(METRICS), "--format", "json"]
COMPARE = ["compare", "one.arff", "two.arff", *OPTIONS]
OUT = Path("out")


def jobs(**keys):
    document = {"data": "one.arff", "learners": "mlknn", "metrics": METRICS} | keys
    return prepare(study_file.parse(document)).jobs


def wait_for_a_cell(process):
    for line in process.stderr:
        if line.startswith("[1/"):
            return
    pytest.fail("The run ended without finishing a cell.")


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_a_killed_run_resumes_to_identical_results(cli, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", "")  # Compiling keeps the second cell busy.
    with start(*COMPARE, "--out", OUT) as process:
        wait_for_a_cell(process)
        process.send_signal(signal.SIGSTOP)
        rival = cli(*COMPARE, "--out", OUT)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert rival.status == 1 and "Another run is using out" in rival.err
    finished = snapshot(OUT)
    assert 0 < len(finished) < 4
    (OUT / "cells" / ".cut.json.0.partial").write_text("{")

    computed, compute = [], cell.compute
    monkeypatch.setattr(cell, "compute", lambda *call: computed.append(call) or compute(*call))
    resumed = cli(*COMPARE, "--out", OUT)
    assert len(computed) == 4 - len(finished)
    assert finished.items() < snapshot(OUT).items() and len(os.listdir(OUT / "cells")) == 4
    assert (resumed.status, resumed.out) == (0, cli(*COMPARE).out)


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_ctrl_c_stops_cleanly_and_keeps_finished_cells(workspace, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", "")
    # A test runner in the background ignores SIGINT, and its children would too.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    with start(*COMPARE, "--out", OUT) as process:
        signal.signal(signal.SIGINT, inherited)
        wait_for_a_cell(process)
        process.send_signal(signal.SIGINT)
        out, err = process.communicate()
    assert process.returncode == 130
    assert "of 4 cells finished. Run the same command" in err and "Traceback" not in err
    assert json.loads(out)[0]["learner"] == "mlknn"
    cells, damaged = store.read_cells(OUT)
    assert 0 < len(cells) < 4 and not damaged and f"with {len(cells)} of 4" in err


# Runs the command without flock. Ctrl-C comes just as a file has been saved. The pauses widen the
# gaps in which the count and the folder could part, and the right result does not depend on them.
INTERRUPTED = """
import errno, fcntl, os, signal, sys, threading
from mljax.cli import compare, main
from mljax.study import store

def flock(*_):
    raise OSError(errno.ENOSYS, "Function not implemented")

def write(path, contents, write=store.write):
    write(path, contents)
    if path.name.startswith(sys.argv[1]):
        os.kill(os.getpid(), signal.SIGINT)
        threading.Event().wait(1)

def show(*call, show=compare._show):
    threading.Event().wait(1)  # Time enough for another cell.
    show(*call)

signal.signal(signal.SIGINT, signal.default_int_handler)
fcntl.flock, store.write, compare._show = flock, write, show
main(sys.argv[2:])
"""


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_after_ctrl_c_the_count_is_of_the_cells_saved_and_no_lock_is_left(workspace):
    for file in ("one--llsf", "study.json"):  # During the second cell, then during the resumption.
        command = [sys.executable, "-c", INTERRUPTED, file, *COMPARE, "--out", OUT]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == 130 and "Stopped with 2 of 4" in result.stderr
        assert len(snapshot(OUT)) == 2 and len(json.loads(result.stdout)) == 2 * len(METRICS)
        assert not (OUT / ".lock").exists()


def break_flock(monkeypatch, code):
    def flock(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", flock)


def test_without_flock_a_lock_left_behind_is_named_with_its_cure(cli, monkeypatch):
    break_flock(monkeypatch, errno.ENOSYS)
    with store.locked(OUT):
        assert "Another run is using out" in cli(*COMPARE, "--out", OUT).err
    (OUT / ".lock").write_text("4321\nanother-node\n")
    refused = cli(*COMPARE, "--out", OUT)
    assert refused.status == 1 and f"delete {OUT / '.lock'}" in refused.err
    (OUT / ".lock").unlink()
    assert cli(*COMPARE, "--out", OUT).status == 0


def test_a_file_system_that_refuses_locks_is_named(cli, monkeypatch):
    break_flock(monkeypatch, errno.ENOLCK)
    result = cli(*COMPARE, "--out", OUT)
    assert result.status == 1 and f"Cannot lock {OUT / '.lock'}: No locks" in result.err


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes")
def test_a_folder_and_its_report_follow_the_umask(cli):
    before = os.umask(0o002)
    try:
        assert cli(*COMPARE, "--out", OUT).status == cli("report", OUT).status == 0
    finally:
        os.umask(before)
    modes = {(path.is_dir(), path.stat().st_mode & 0o777) for path in OUT.rglob("*")}
    assert modes == {(True, 0o775), (False, 0o664)}


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[: len(text) // 2],
        lambda text: b"",
        lambda text: b"\xff\x00[]",
        lambda text: text.replace(b'"micro_f1": [[0.', b'"micro_f1": [[0.9'),
    ],
)
def test_a_damaged_cell_is_named_and_recomputed(cli, damage):
    first, path = cli(*COMPARE, "--out", OUT), store.cell_path(OUT, "two", "llsf")
    others = {name: found for name, found in snapshot(OUT).items() if name != path.name}
    path.write_bytes(damage(path.read_bytes()))
    again = cli(*COMPARE, "--out", OUT)
    assert f"{path} is damaged" in again.err and "recomputed" in again.err
    assert (again.status, again.out) == (0, first.out)
    assert others.items() < snapshot(OUT).items() and store.read(path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([*COMPARE, "--seed", "1"], "seed was 0 and is now 1."),
        ([*COMPARE, "--grid", "k=3"], 'grid was {} and is now {"k": [3]}'),
        ([*COMPARE, "--scale", "minmax"], 'scale was null and is now "minmax"'),
        ([*COMPARE, "--metrics", "coverage"], "metrics was"),
        (["compare", "two.arff", *OPTIONS], "on one, which this one does not ask for"),
        (["compare", "new/one.arff", "two.arff", *OPTIONS], "the data of one has changed"),
    ],
)
def test_a_folder_from_other_settings_or_data_is_refused_untouched(cli, arguments, message):
    cli(*COMPARE, "--out", OUT)
    Path("new").mkdir()
    write_arff(Path("new/one.arff"), seed=7)
    before = snapshot(OUT), (OUT / "study.json").read_bytes()
    result = cli(*arguments, "--out", OUT)
    assert (result.status, result.out) == (1, "") and message in result.err
    assert (snapshot(OUT), (OUT / "study.json").read_bytes()) == before


def test_a_study_may_grow_and_its_data_may_move(cli):
    cli("compare", "two.arff", *OPTIONS, "--out", OUT)
    before, whole = snapshot(OUT), cli(*COMPARE)
    Path("moved").mkdir()
    Path("two.arff").rename("moved/two.arff")
    grown = cli("compare", "one.arff", "moved/two.arff", *OPTIONS, "--out", OUT)
    assert grown.out == whole.out and before.items() < snapshot(OUT).items()


def test_cells_from_another_version_are_kept_with_a_warning(cli, monkeypatch):
    version = mljax.__version__
    cli(*COMPARE, "--out", OUT)
    monkeypatch.setattr(mljax, "__version__", "99")
    result = cli(*COMPARE, "--out", OUT)
    assert result.status == 0 and f'mljax was "{version}" and is now "99"' in result.err


def test_a_failing_cell_is_reported_and_the_others_go_on(cli):
    failed = cli(*COMPARE, "--grid", "k=500", "--out", OUT)
    assert failed.status == 1 and "Traceback" not in failed.err
    assert "Error: ML-KNN on one failed: k" in failed.err and "2 of 4 cells failed" in failed.err
    records = json.loads(failed.out)
    assert {(r["data"], r["learner"]) for r in records} == {("one", "llsf"), ("two", "llsf")}
    assert cli(*COMPARE, "--out", OUT).status == 0  # A failed cell does not bind the folder.


def test_a_result_that_cannot_be_stored_is_still_shown(cli, monkeypatch):
    def full_disk(path, contents):
        if path.parent.name == "cells":
            raise OSError(28, "No space left on device", str(path))

    monkeypatch.setattr(store, "write_atomically", full_disk)
    result = cli(*COMPARE, "--out", OUT)
    assert result.status == 1 and result.err.endswith(".json: No space left on device.\n")
    assert len(json.loads(result.out)) == len(METRICS)


def test_a_damaged_manifest_is_restored_but_a_strangers_is_kept(cli):
    cli(*COMPARE, "--out", OUT)
    sound = (OUT / "study.json").read_bytes()
    (OUT / "study.json").write_bytes(sound[:50])
    assert "Rerun the study" in cli("report", OUT).err
    assert cli(*COMPARE, "--out", OUT).status == 0 and (OUT / "study.json").read_bytes() == sound
    Path("study.json").write_text('{"mine": 1}')
    assert "not written by mljax" in cli(*COMPARE, "--out", ".").err
    assert Path("study.json").read_text() == '{"mine": 1}'


def test_a_cell_is_a_function_of_a_picklable_job(workspace):
    x, y = write_arff(Path("gap.arff"), gap=True)
    (job,) = jobs(
        data={"source": "gap.arff", "missing": "impute"},
        splits={"kind": "kfold", "folds": 5, "stratify": True},
        scale="standard",
        threshold="pcut",
        seed=3,
    )
    assert np.isnan(job.x).any()  # Filling the gap before splitting would leak test rows.
    computed = json.loads(json.dumps(cell.compute(pickle.loads(pickle.dumps(job)))))
    key = jax.random.key(3)
    masks = mljax.splits.kfold(key, 60, 5, stratify=y)
    options = {"key": key, "scale": "standard", "threshold": "pcut", "impute": True}
    expected = mljax.sweep(mljax.mlknn, x, y, masks, metrics=sorted(METRICS), **options)
    assert computed["metrics"] == {name: v.tolist() for name, v in expected.metrics.items()}
    assert computed["versions"]["jax"] == jax.__version__ and computed["seconds"] > 0


def test_a_grid_is_chosen_from_on_validation_rows_by_default(workspace):
    x, y = write_arff(Path("one.arff"))
    grid, options = {"k": [1, 3, 9]}, {"by": "hamming_loss", "inner_splits": 2}
    computed = cell.compute(*jobs(learners={"learner": "mlknn", "grid": grid}, selection=options))
    key = jax.random.key(0)
    masks, options["metrics"] = mljax.splits.holdout(key, 60), sorted(METRICS)
    expected = mljax.select(mljax.mlknn, x, y, masks, grid=grid, key=key, **options)
    assert computed["chosen"] == expected.chosen.tolist()
    assert computed["validation"] == expected.validation.tolist()
    assert computed["metrics"]["micro_f1"] == expected.metrics["micro_f1"].tolist()


def test_x64_is_a_setting_of_the_cell(workspace, x64):
    assert jobs()[0].inputs["precision"] == "float64"
