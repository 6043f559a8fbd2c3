"""Published files, against their published figures and against other readers."""

import csv
import subprocess
import sys

import numpy as np
import pytest
from scipy.io import arff
from sklearn.datasets import load_svmlight_file

from mljax.data import DataError, DataNotice, load
from mljax.data.catalog import SETS

pytestmark = pytest.mark.usefixtures("catalog")


@pytest.mark.parametrize(
    ("name", "rows", "features", "labels", "cardinality"),
    [
        ("yeast", 2417, 103, 14, 4.237),
        ("scene", 2407, 294, 6, 1.074),
        ("image", 2000, 294, 5, 1.236),
        ("enron", 1702, 1001, 53, 3.378),
        ("slashdot", 3782, 1079, 22, 1.181),
        ("langlog", 1460, 1004, 75, 1.180),
        ("emotions", 593, 72, 6, 1.868),
        ("medical", 978, 1449, 45, 1.245),
        ("flags", 194, 15 + 6 + 4 + 10 + 8, 7, 3.392),
        ("bibtex", 7395, 1836, 159, 2.402),
        ("delicious", 16105, 500, 983, 19.020),
        ("tmc2007", 28596, 500, 22, 2.158),
    ],
)
def test_catalog_sets(name, rows, features, labels, cardinality):
    data = load(name, sparse=True)
    assert (data.x.shape, data.y.shape) == ((rows, features), (rows, labels))
    assert round(data.y.sum() / rows, 3) == cardinality


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_imdb_loads_sparse_in_under_a_gigabyte():
    code = """import re, mljax.data
data = mljax.data.load("imdb", sparse=True)
peak = re.search(r"VmHWM:\\s*(\\d+) kB", open("/proc/self/status").read())[1]
print(*data.x.shape, data.y.shape[1], peak)"""
    *shape, kilobytes = map(int, subprocess.check_output([sys.executable, "-c", code]).split())
    assert shape == [120919, 1001, 28]
    assert kilobytes < 10**9 / 1024


def test_the_addresses_and_checksums_are_the_published_ones(shared):
    with open(shared / "data/catalog.tsv") as file:
        published = list(csv.reader(file, delimiter="\t"))[1:]
    ours = [
        [name, file, checksum, entry["address"] + file]
        for name, entry in SETS.items()
        for file, checksum in entry["files"].items()
    ]
    assert ours == published


def test_yeast_equals_scipys_reading_of_its_two_files(shared):
    parts = [arff.loadarff(shared / f"data/yeast-{part}.arff") for part in ("train", "test")]
    values = np.array([row for rows, _ in parts for row in rows.tolist()]).astype(float)
    data = load("yeast")
    np.testing.assert_array_equal(np.c_[data.x, data.y], values)
    assert [*data.feature_names, *data.label_names] == parts[0][1].names()
    assert data.train.tolist() == [True] * 1500 + [False] * 917


@pytest.mark.parametrize(
    ("file", "options", "name"),
    [
        ("meka_enron.arff.bz2", {}, "enron"),
        ("meka_labels_last.arff", {}, "enron"),
        ("emotions.csv", {"labels": 6}, "emotions"),
        ("emotions_x_y.mat", {}, "emotions"),
        ("emotions_data_target.mat", {}, "emotions"),
        ("enron_train_test.mat", {}, "enron"),
        ("bibtex_struct.mat", {}, "bibtex"),
    ],
)
def test_other_layouts_hold_the_catalogs_rows(shared, file, options, name):
    def sorted_rows(data):
        x = data.x
        spans = zip(x.indptr[:-1], x.indptr[1:], data.y, strict=True)
        return sorted(
            (x.indices[a:b].tolist(), x.data[a:b].tolist(), y.tobytes()) for a, b, y in spans
        )

    data = load(shared / "formats" / file, sparse=True, **options)
    assert sorted_rows(data) == sorted_rows(load(name, sparse=True))
    training = {"enron_train_test.mat": 1362, "bibtex_struct.mat": 4880}.get(file)
    assert (None if data.train is None else data.train.sum()) == training


def test_libsvm_yeast_alone_and_for_a_model_from_arff(shared):
    path, yeast = shared / "formats/yeast_test.svm", load("yeast")
    with pytest.warns(DataNotice, match="by position"):
        matched = load(path, encoding=yeast.encoding)
    for data in (load(path), matched):
        np.testing.assert_array_equal(
            data.x, load_svmlight_file(path, multilabel=True)[0].toarray()
        )
        np.testing.assert_array_equal(data.x, yeast.x[~yeast.train])
        np.testing.assert_array_equal(data.y, yeast.y[~yeast.train])


def test_mulan_files(shared):
    data = load(shared / "formats/mulan_sparse.arff")
    assert (data.x.shape, data.y.shape[1], round(data.y.sum(1).mean(), 3)) == ((154, 499), 6, 1.708)
    path = shared / "formats/mulan_hierarchical.arff"
    with pytest.raises(DataError, match=r"1,463 missing values .* 'failed_pcr'"):
        load(path)
    with pytest.warns(DataNotice, match="Filled 1,463"):
        data = load(path, missing="impute")
    assert (data.y.shape, round(data.y.sum(1).mean(), 2)) == ((800, 364), 7.13)
    assert np.isfinite(data.x).all()


def test_files_that_cannot_be_trained_on_as_they_are(shared):
    with pytest.warns(DataNotice, match="unlabelled"):
        data = load(shared / "formats/meka_unlabelled.arff")
    assert (data.x.shape, data.y) == ((592, 71), None)
    with pytest.raises(DataError, match="not multi-label"):
        load(shared / "formats/meka_multi_target.arff")
    with pytest.raises(DataError, match="Which columns are labels"):
        load(shared / "formats/emotions.csv")
    with pytest.raises(DataError, match=r"M\{1\} \(366 × 11\), M\{2\} \(366 × 22\), Y"):
        load(shared / "formats/v73_single_label.mat")
    assert load(shared / "formats/v73_single_label.mat", x_var="M{2}").x.shape == (366, 22)


@pytest.mark.parametrize("file", ["llog.arff", "medical.arff"])
def test_a_stale_meka_count_is_not_trusted_without_the_xml(shared, write, file):
    with pytest.raises(DataError, match="labels may be elsewhere"):
        load(write(file, (shared / "data" / file).read_bytes()))
