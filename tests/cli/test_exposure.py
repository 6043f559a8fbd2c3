"""Files keep their modes, hold no surprise, and are never left half written or overwritten."""

import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors
from numpy.testing import assert_array_equal

import mljax
from mljax.data.files import write_atomically
from mljax.models import storage
from tests.models.support import FORMAT_1, X, Y

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs file modes and signals")
BUILT_IN = [path for path in sorted(FORMAT_1.rglob("*.safetensors")) if path.stem != "own"]
FIT = ("fit", "train.csv", "--labels", "y*", "--out", "m", "--learner")


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture
def table(workspace):
    frame = pd.DataFrame(np.hstack([X.round(3), Y]), columns=[*"abcd", "y1", "y2", "y3"])
    frame.astype(dict.fromkeys(["y1", "y2", "y3"], int)).to_csv("train.csv", index=False)
    return frame


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


@pytest.mark.parametrize("before", [0o600, 0o640, 0o664, 0o444])
@pytest.mark.parametrize("private", [False, True])
def test_a_replaced_file_keeps_its_mode_and_is_private_until_then(
    before, private, tmp_path, monkeypatch
):
    path, modes = tmp_path / "f", []
    path.touch()
    path.chmod(before)
    monkeypatch.setattr(os, "fsync", lambda file: modes.append(os.stat(file).st_mode & 0o777))
    write_atomically(path, b"new", private=private)
    assert (mode(path), path.read_bytes(), modes) == (before, b"new", [0o600])


@pytest.mark.skipif(os.name != "posix" or os.geteuid(), reason="only root can set up any group")
def test_a_replaced_file_keeps_its_group_or_else_gives_the_new_one_no_rights(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    path = tmp_path / "f"
    path.touch(0o640)
    os.chown(path, 123, 456)
    write_atomically(path, b"new")
    assert (path.stat().st_uid, path.stat().st_gid, mode(path)) == (123, 456, 0o640)
    monkeypatch.setattr(os, "chown", refuse)
    write_atomically(path, b"newer")
    assert mode(path) == 0o600


@pytest.mark.parametrize("path", BUILT_IN, ids=lambda path: path.stem)
def test_params_with_an_entry_for_each_training_row_are_private(path, tmp_path):
    params = mljax.load(path)
    mljax.save(tmp_path / "m", params)
    with safetensors.safe_open(path, "numpy") as file:
        names = {name.rpartition(".")[2] for name in file.keys()}  # noqa: SIM118
    has_rows = names & {"rows", "starts", "y", "loo", "centres"}
    assert mode(tmp_path / "m") == (0o600 if has_rows else 0o644)


def test_a_users_params_might_hold_anything_and_so_are_private(tmp_path):
    own = mljax.Learner(name="own", fit=lambda x, y, where: x, scores=max, predict=max)
    mljax.save(tmp_path / "m", {"x": X}, learner=own)
    assert mode(tmp_path / "m") == 0o600


def test_fit_says_what_the_model_holds_and_who_can_read_it(cli, table):
    assert "It holds the training rows. Only you can read it." in cli(*FIT, "mlknn").out
    Path("m").chmod(0o644)
    assert "other users read it" in cli(*FIT, "mlknn").out and mode("m") == 0o644
    Path("m").unlink()
    assert "holds" not in cli(*FIT, "llsf").out and mode("m") == 0o644
    Path("m").unlink()
    table.assign(a=["red car", "blue van"] * 32).to_csv("train.csv", index=False)
    assert "holds the terms of the training text" in cli(*FIT, "prior", "--text", "a").out
    assert mode("m") == 0o600


def test_predict_replaces_its_own_output_and_other_data_only_by_force(cli, table):
    assert cli(*FIT, "llsf").status == 0
    table[:9].to_csv("new.csv", index=False)
    predict = "predict", "m", "new.csv", "--out"
    for options in ([], ["--scores"], ["--top", 2], ["--format", "jsonl"], [], ["--keep", "a"]):
        assert cli(*predict, "p.csv", *options).status == 0
    Path("notes.txt").write_text("Do not lose this.\n")
    Path("data.jsonl").write_text('{"a": 1, "labels": ["y1"]}\n')
    Path("picture.png").write_bytes(b"\x89PNG\r\n\0\xff")
    cases = [["notes.txt"], ["data.jsonl"], ["picture.png"], ["train.csv"]]
    for name, *options in [*cases, ["train.csv", "--keep", "a,b,c,d"]]:
        before = Path(name).read_bytes()
        refused = cli(*predict, name, *options)
        assert refused.status == 1 and "--force" in refused.err
        assert Path(name).read_bytes() == before
    Path("p.csv").rename("moved.csv")  # The same bytes again lose nothing.
    assert cli(*predict, "moved.csv", "--keep", "a").status == 0
    assert cli(*predict, "train.csv", "--force").status == 0
    assert len(pd.read_csv("train.csv")) == 9
    assert "would overwrite the input" in cli(*predict, "new.csv", "--force").err


def test_predict_spares_true_labels_and_predictions_that_have_been_corrected(cli, table):
    assert cli(*FIT, "llsf").status == 0
    table[["y1", "y2", "y3"]].astype(int).to_csv("truth.csv", index=False)
    predict = "predict", "m", "train.csv", "--out"
    assert cli(*predict, "p.csv").status == 0
    Path("p.csv").write_text(Path("p.csv").read_text().replace("0\n", "1\n", 1))
    assert "--force" in cli(*predict, "truth.csv").err and "--force" in cli(*predict, "p.csv").err


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
@pytest.mark.parametrize("call", ["write()", "interrupts.in_background(write)"])
def test_a_terminated_process_leaves_no_partial_file(name, call, tmp_path):
    (tmp_path / "f").write_text("old")
    script = f"""
import os, signal, time
from mljax.cli import interrupts
from mljax.data.files import write_atomically
signal.signal(signal.{name}, signal.SIG_DFL)
os.fsync = lambda _: (os.kill(os.getpid(), signal.{name}), time.sleep(60))
write = lambda: write_atomically("f", b"new")
{call}
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, timeout=50)
    assert done.returncode == -getattr(signal, name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_programs_own_signal_handler_is_left_in_place(tmp_path, monkeypatch):
    seen, before = [], signal.signal(signal.SIGTERM, print)
    monkeypatch.setattr(os, "fsync", lambda _: seen.append(signal.getsignal(signal.SIGTERM)))
    write_atomically(tmp_path / "f", b"")
    assert [*seen, signal.signal(signal.SIGTERM, before)] == [print, print]


def test_a_header_too_long_for_safetensors_is_saved_as_an_array(tmp_path, monkeypatch):
    model = mljax.load(FORMAT_1 / "fit.model")
    monkeypatch.setattr(storage, "_LONGEST_HEADER", 200)
    mljax.save(tmp_path / "m", model)
    with safetensors.safe_open(tmp_path / "m", "numpy") as file:
        assert len(file.metadata()["mljax"]) < 200
    for path in tmp_path / "m", FORMAT_1 / "long_header.model":
        again = mljax.load(path)
        assert (again.encoding, again.setting) == (model.encoding, model.setting)
        assert_array_equal(again.params.weights, model.params.weights)
