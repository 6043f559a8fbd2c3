"""Names, downloads from a loopback server, and sources that are not data."""

import hashlib
import os
import pickle
import socket
import subprocess
import sys
import threading
import time
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from sklearn.datasets import load_digits

from mljax.data import DataError, catalog, load

HEADER = "@relation r\n@attribute a numeric\n@attribute l {0,1}\n@data\n"
FILES = {
    "toy-train.arff": HEADER + "1,0\n2,1\n",
    "toy-test.arff": HEADER + "3,1\n",
    "toy.xml": '<labels><label name="l"/></labels>',
}


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Publishes a toy set in place of yeast. The cache starts empty."""
    published = tmp_path / "published"
    published.mkdir()
    for name, text in FILES.items():
        (published / name).write_bytes(text.encode())

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            self.fault = server.faults.pop(0) if server.faults else None
            if self.fault == "busy":
                self.send_error(503)
            elif self.fault != "no answer":
                super().do_GET()

        def copyfile(self, source, sink):
            sink.write(source.read(9 if self.fault == "cut short" else -1))

        def log_message(self, *_):
            pass

    server = HTTPServer(("127.0.0.1", 0), partial(Handler, directory=published))
    server.asked, server.published, server.cache = [], published, tmp_path / "new" / "cache"
    server.faults = []  # What goes wrong with each of the next requests.
    monkeypatch.setattr(time, "sleep", lambda _: None)  # The waits between attempts.
    checksums = {name: hashlib.sha256(text.encode()).hexdigest() for name, text in FILES.items()}
    address = f"http://127.0.0.1:{server.server_port}/"
    monkeypatch.setitem(catalog.SETS, "yeast", {"address": address, "files": checksums})
    monkeypatch.setenv("MLJAX_DATA", str(server.cache))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def go_offline(monkeypatch):
    def unreachable(*_):
        raise OSError("Network is unreachable")

    monkeypatch.setattr(socket.socket, "connect", unreachable)


def test_a_download_shows_progress_and_is_kept(server, capsys, monkeypatch):
    data = load("yeast")
    assert (data.name, data.x.tolist()) == ("yeast", [[1], [2], [3]])
    assert data.train.tolist() == [True, True, False]
    assert sorted(path.name for path in server.cache.iterdir()) == sorted(FILES)
    printed = capsys.readouterr()
    assert "Downloading toy-train.arff" in printed.err and not printed.out

    go_offline(monkeypatch)
    server.cache.chmod(0o555)
    changed = server.cache.stat().st_mtime_ns
    assert load("yeast").y.tolist() == [[0], [1], [1]]
    assert (len(server.asked), server.cache.stat().st_mtime_ns) == (3, changed)


def test_an_offline_miss_says_which_file_to_put_where(server, monkeypatch):
    load("yeast")
    (server.cache / "toy.xml").unlink()
    go_offline(monkeypatch)
    with pytest.raises(DataError, match="the connection failed") as caught:
        load("yeast")
    assert f"Put toy.xml in {server.cache}" in str(caught.value)
    assert f"{server.server_port}/toy.xml" in str(caught.value)


@pytest.mark.parametrize("fault", ["no answer", "cut short", "busy"])
def test_a_dropped_download_is_tried_again_but_not_for_ever(server, fault):
    server.faults = [fault] * 4
    with pytest.raises(DataError, match=r"Cannot download toy-train\.arff"):
        load("yeast")
    assert len(server.asked) == 4 and not list(server.cache.iterdir())
    server.faults = [fault, fault, fault, None, fault]
    assert load("yeast").x.tolist() == [[1], [2], [3]]
    assert {path.name: path.read_text() for path in server.cache.iterdir()} == FILES


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes")
@pytest.mark.parametrize("umask", [0o022, 0o002, 0o077])
def test_downloads_follow_the_umask(server, umask):
    before = os.umask(umask)
    try:
        load("yeast")
    finally:
        os.umask(before)
    assert {path.stat().st_mode & 0o777 for path in server.cache.iterdir()} == {0o666 & ~umask}
    assert server.cache.stat().st_mode & 0o777 == 0o777 & ~umask


def test_a_bad_download_is_not_kept(server):
    (server.published / "toy-train.arff").write_text("something else")
    with pytest.raises(DataError, match="wrong checksum"):
        load("yeast")
    (server.published / "toy-train.arff").unlink()
    with pytest.raises(DataError, match="answered 404"):
        load("yeast")
    assert not list(server.cache.iterdir())


def test_a_changed_file_is_neither_trusted_nor_overwritten(server):
    load("yeast")
    (server.cache / "toy.xml").write_text("mine")
    with pytest.raises(DataError, match=r"toy\.xml is not the published file"):
        load("yeast")
    assert (server.cache / "toy.xml").read_text() == "mine"


def test_a_cache_that_cannot_be_made(server):
    server.cache.parent.write_text("a file is in the way")
    with pytest.raises(DataError, match="folder cannot be written"):
        load("yeast")


def test_digits_are_labelled_with_their_segments():
    data, digits = load("digits"), load_digits()
    # The usual display codes, with segment a as the lowest bit.
    codes = np.array([0x3F, 0x06, 0x5B, 0x4F, 0x66, 0x6D, 0x7D, 0x07, 0x7F, 0x6F])
    np.testing.assert_array_equal(data.y @ 2 ** np.arange(7), codes[digits.target])
    np.testing.assert_array_equal(16 * data.x, digits.data)


def test_an_option_can_keep_some_of_a_sets_labels_but_not_choose_others():
    data = load("digits", labels="upper_*")
    assert (data.label_names, data.x.shape[1]) == (("upper_right", "upper_left"), 64)
    with pytest.raises(DataError, match="its own labels"):
        load("digits", labels=1)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("yeest", {}, "Did you mean 'yeast'.*digits, yeast, scene"),
        ("absent/d.csv", {}, "absent/d.csv: there is no such file"),
        (".", {}, "is a folder"),
        (np.eye(2), {}, "must be a name, a path or a DataFrame"),
        ("digits", {"missing": "drop"}, "one of 'refuse', 'impute', 'keep'"),
        ("digits", {"labels": 1, "tags": "t"}, "only one of"),
        ("digits", {"header": "1"}, "must be a line number"),
        ("digits", {"labels": True}, "must be names or a count"),
        ("digits", {"encoding": "utf-8"}, "use charset="),
    ],
)
def test_bad_arguments(source, options, message):
    with pytest.raises(DataError, match=message):
        load(source, **options)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (pickle.dumps([1]), "a pickle"),
        (b"PK\x03\x04 cut short", "not a whole npz"),
        (b"<!DOCTYPE html><p>Sign in", "HTML"),
        (bytes(range(128)) * 9, "zero bytes, so it is not text"),
        (bytes(range(1, 128)) * 9, "neither text nor"),
    ],
    ids=range(5),
)
def test_files_that_are_not_data(write, contents, message):
    with pytest.raises(DataError, match=message):
        load(write("d.csv", contents))


def test_reading_a_file_imports_no_heavy_library(write):
    code = """import sys, mljax.data
mljax.data.load(sys.argv[1], labels="l")
print(*{"jax", "pandas", "sklearn", "h5py", "pooch", "matplotlib"} & set(sys.modules))"""
    command = [sys.executable, "-c", code, write("d.csv", "a,l\n1,1\n")]
    assert subprocess.check_output(command, text=True).strip() == ""
