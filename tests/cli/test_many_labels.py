"""From a file with many labels to descriptions, models, predictions and studies."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

import mljax
from mljax.checks import sparse_labels
from mljax.data import DataError, limits, load
from mljax.data.summary import summarise
from mljax.metrics import registry
from mljax.models import measuring
from mljax.study.run import jobs
from tests.samples import many_labels

pytestmark = [pytest.mark.usefixtures("quick_compile"), pytest.mark.filterwarnings("ignore")]

X, Y = many_labels()
DENSE = Y.toarray()


@pytest.fixture
def svm(workspace):
    file = io.BytesIO()
    dump_svmlight_file(X, DENSE, file, multilabel=True)
    Path("d.txt").write_bytes(b"320 150 8200\n" + file.getvalue())
    return "d.txt"


@pytest.fixture
def too_many(monkeypatch):
    monkeypatch.setattr(limits, "MAX_DENSE_ENTRIES", 10**6)
    monkeypatch.setattr(sparse_labels, "_BYTES_PER_CELL", 10**9)


@pytest.mark.parametrize("kind", ["libsvm", "tags", "one tag a line", "fasttext", "npz"])
def test_files_that_list_their_labels_are_read_without_a_dense_matrix(kind, svm, monkeypatch):
    tags = [[f"t{j:04}" for j in np.flatnonzero(row)] for row in DENSE]
    frame = pd.DataFrame({"id": range(320), "a": np.sin(np.arange(320)), "t": tags})
    lines = (" ".join([*(f"__label__{tag}" for tag in row), "some words"]) for row in tags)
    Path("d.ft").write_text("\n".join(lines))
    parts = ("data", "indices", "indptr", "shape")
    np.savez("d.npz", x=X.toarray(), **{f"y_{part}": getattr(Y, part) for part in parts})
    source, options = {
        "libsvm": (svm, {"test": svm}),
        "tags": (frame.assign(t=frame.t.map(";".join)), {"tags": "t"}),
        "one tag a line": (frame.explode("t"), {"tags": "t", "merge_by": "id"}),
        "fasttext": ("d.ft", {}),
        "npz": ("d.npz", {}),
    }[kind]
    monkeypatch.setattr(limits, "MAX_DENSE_ENTRIES", 10**5)
    y = load(source, sparse=True, sparse_labels=True, **options).y
    assert isinstance(y, sparse.csr_array) and y.dtype == np.int32
    expected = DENSE if kind in ("libsvm", "npz") else DENSE[:, DENSE.any(0)]
    assert_array_equal(y.toarray(), np.tile(expected, (2 if kind == "libsvm" else 1, 1)))
    with pytest.raises(DataError, match=r"dense .* sparse_labels=True"):
        load(source, sparse=True, **options)


def test_label_numbers_that_are_identifiers_are_still_refused(workspace):
    Path("ids.txt").write_text("1,2 1:1 2:1\n3,4999999 1:2\n" * 400)
    with pytest.raises(DataError, match="number them without gaps"):
        load("ids.txt", sparse_labels="auto")


def test_auto_keeps_only_many_labels_sparse(svm):
    assert sparse.issparse(load(svm, sparse_labels="auto").y)
    assert isinstance(load("digits", sparse_labels="auto").y, np.ndarray)
    assert_array_equal(load("digits", sparse_labels=True).y.toarray(), load("digits").y)
    with pytest.raises(DataError, match="sparse_labels must be"):
        load("digits", sparse_labels="yes")


def test_describe_says_what_it_would_of_dense_labels(cli, svm, request):
    expected = summarise(load(svm))
    request.getfixturevalue("too_many")
    assert json.loads(cli("describe", svm, "--format", "json", "--plot", "p.png").out) == expected


def test_fit_turns_to_lazy_ridge_and_predict_lists_and_measures(cli, svm, too_many):
    refused = cli("fit", svm, "--out", "m", "--learner", "auto")
    assert refused.status and "lazy_ridge" in refused.err and not Path("m").exists()
    fitted = cli("fit", svm, "--out", "m")
    assert "Used lazy_ridge, since auto cannot hold 8,200 labels" in fitted.err
    assert "Lazy ridge" in fitted.out and Path("m").stat().st_size < DENSE.size / 3

    model = mljax.load("m")
    scores, predicted = model.scores(svm), model.predict(svm)
    best = np.argsort(-scores, kind="stable")[:, :3]
    assert_array_equal(model.top_k(svm, 3).labels, best)
    assert_allclose(model.top_k(X, 3).scores, np.take_along_axis(scores, best, 1), atol=1e-5)
    listed = cli("predict", "m", svm, "--top", 3)
    assert_array_equal(pd.read_csv(io.StringIO(listed.out)), np.array(model.label_names)[best])
    printed = dict(line.split() for line in listed.err.splitlines() if line.startswith("  "))
    assert list(printed) == [*measuring.METRICS, *measuring.AT_K]
    for metric in map(registry.resolve, printed):
        expected = metric.function(DENSE, scores if metric.takes_scores else predicted)
        assert float(printed[metric.name]) == pytest.approx(float(expected), rel=1e-6, abs=1e-4)


def test_many_labels_with_gaps_are_measured_as_few_are():
    rng = np.random.default_rng(0)
    y, known, scores = rng.random((3, 40, 9))
    y, known, scores = y < 0.3, known < 0.8, scores.round(1).astype(np.float32)
    known[5], known[:, 2] = False, False
    both = measuring.measures(9), measuring._Tallied(9)
    for rows in (slice(25), slice(25, 40)):
        batch = mljax.data.batches.Batch(None, {}, y[rows], np.arange(40)[rows] != 7, known[rows])
        for each in both:
            each.add(batch, scores[rows], scores[rows] > 0.5)
    expected, found = (each.overall() for each in both)
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-5)
    np.testing.assert_equal(*(each.by_label() for each in both))


def test_a_study_runs_resumes_and_reports(cli, svm, too_many):
    command = "compare", svm, "--learners", "mlknn", "--metrics", "precision@1,psp@3", "--out", "r"
    first = cli(*command, "--format", "csv")
    assert first.status == 0 and "psp@3" in first.out
    cells = {path: path.stat().st_mtime_ns for path in Path("r/cells").iterdir()}
    assert cli(*command, "--format", "csv").out == first.out
    assert cells == {path: path.stat().st_mtime_ns for path in cells}
    assert cli(*command, "--run-times").status == cli("report", "r").status == 0
    assert all("run_times" in json.loads(path.read_text()) for path in cells)


def test_a_checksum_follows_the_values_and_not_their_layout(request):
    assert jobs._data_checksum(X, Y) == jobs._data_checksum(X.toarray(), DENSE)
    request.getfixturevalue("too_many")
    assert jobs._data_checksum(X, Y) == jobs._data_checksum(X.toarray(), Y.tocsc())
    assert jobs._data_checksum(X, Y) != jobs._data_checksum(X, Y[::-1])
