import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file

from mljax.data import DataError, DataNotice, load

TRAIN = "0,2 1:1 3:2\n 2:5\n1 1:3 # a comment\n"


def test_a_row_without_labels_or_without_features(read):
    data = read("d.txt", TRAIN + "0, 1\n2:7\n\n")
    assert data.x.tolist() == [[1, 0, 2], [0, 5, 0], [3, 0, 0], [0, 0, 0], [0, 7, 0]]
    assert data.y.tolist() == [[1, 0, 1], [0, 0, 0], [0, 1, 0], [1, 1, 0], [0, 0, 0]]


def test_the_first_line_gives_the_shape_and_tells_empty_rows(read):
    data = read("d.txt", "3 4 3\n0 0:1\n\n1 2:2\n\n")
    assert data.x.tolist() == [[1, 0, 0, 0], [0, 0, 0, 0], [0, 0, 2, 0]]
    assert data.y.tolist() == [[1, 0, 0], [0, 0, 0], [0, 1, 0]]
    from_one = read("d.txt", "1 2 2\n2 2:9\n")
    assert (from_one.x.tolist(), from_one.y.tolist()) == ([[0, 9]], [[0, 1]])


def test_a_first_line_of_rows_and_columns_is_no_row(read):
    train = read("d.txt", "2 4\n0 0:1\n1 2:2\n")
    assert (train.x.tolist(), train.y.tolist()) == ([[1, 0, 0, 0], [0, 0, 2, 0]], [[1, 0], [0, 1]])
    unlabelled = "3 4\n0:1 2:1\n1:1\n3:1\n"
    with pytest.raises(DataError, match=r"No row has a label.*numbers of rows and columns"):
        read("d.txt", unlabelled)
    data = read("d.txt", unlabelled, encoding=train.encoding)
    assert (data.x.tolist(), data.y) == ([[1, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 1]], None)
    with pytest.raises(DataError, match=r"promises 3 rows.*put commas between them"):
        read("d.txt", "3 4\n0 1:1\n")


def test_a_first_line_that_may_count_the_rows_gets_a_notice(read):
    with pytest.warns(DataNotice, match="line 1 is read as a row with the label 2"):
        assert len(read("d.txt", "2\n0 1:1\n1 1:2\n").x) == 3


@pytest.mark.parametrize("zero_based", [True, False])
def test_what_scikit_learn_writes(tmp_path, zero_based):
    rng = np.random.default_rng(0)
    x, y = rng.integers(-2, 3, (30, 6)) / 4, rng.integers(0, 2, (30, 4))
    x[7], y[7] = 0, 0
    dump_svmlight_file(x, y, str(tmp_path / "d"), zero_based=zero_based, multilabel=True)
    with pytest.warns(DataNotice, match="line 8 is a single space"):
        data = load(tmp_path / "d")
    assert (data.x.tolist(), data.y.tolist()) == (x.tolist(), y.tolist())


def test_labels_that_could_count_from_0_or_1(read):
    with pytest.warns(DataNotice, match="labels could count from 0 or 1.*--label-base"):
        assert read("d.svm", "1,2 1:1\n").y.tolist() == [[1, 1]]
    assert read("d.svm", "1,2 1:1\n", label_base=0).y.tolist() == [[0, 1, 1]]


def test_a_test_file_without_the_first_or_last_column_matches_its_model(read):
    model = read("train.svm", "0,2 0:1 2:2\n1 1:5\n").encoding
    data = read("test.svm", "1 1:4\n", encoding=model)
    assert (data.x.tolist(), data.y.tolist()) == ([[0, 4, 0]], [[0, 1, 0]])
    assert read("test.svm", "1:4\n", encoding=model).y is None


def test_columns_that_the_model_lacks_are_ignored(read):
    model = read("train.svm", TRAIN).encoding
    with pytest.warns(DataNotice, match="such as (feature 9|label 5)"):
        data = read("test.svm", "0,5 1:4 9:1\n", encoding=model)
    assert (data.x.tolist(), data.y.tolist()) == ([[4, 0, 0]], [[1, 0, 0]])


def test_a_test_file_with_another_base_is_not_shifted_silently(read):
    model = read("train.svm", TRAIN).encoding
    with pytest.raises(DataError, match=r"count from 1.*--index-base"):
        read("test.svm", "0 0:4\n", encoding=model)
    assert read("test.svm", "0 0:4\n", encoding=model, index_base=0).x.tolist() == [[4, 0, 0]]


def test_a_dropped_column_does_not_shift_the_next_file(read):
    model = read("train.svm", TRAIN, drop="x1").encoding
    assert read("test.svm", "0 1:1 2:2 3:3\n", encoding=model).x.tolist() == [[2, 3]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0 1:1\n0 2:\n", "line 2: '2:' is not an index:value pair"),
        ("0 1:1 1:2\n", "line 1: .* twice"),
        ("-1 1:1\n", "line 1: the label '-1' is not a whole number"),
        ("0 1:nan\n", "missing value .* in 'x1'"),
        ("3 2 2\n0 0:1\n", "promises 3 rows, but there are 1. Is the file truncated"),
        ("1 2 2\n0 0:1 5:1\n", "feature 5, outside its 2 features"),
        (" 1:1\n", "No row has a label"),
    ],
)
def test_errors(read, text, message):
    with pytest.raises(DataError, match=message):
        read("d.svm", text)


def test_an_option_cannot_turn_labels_into_features(read):
    with pytest.raises(DataError, match="its own labels"):
        read("d.svm", TRAIN, labels=-1)
