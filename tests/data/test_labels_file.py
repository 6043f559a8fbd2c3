import numpy as np
import pandas as pd
import pytest

from mljax.data import DataError, DataNotice, load
from mljax.study.spec import study_file

USUAL_NOTICES = "Left out 'id'"

FEATURES = "id,a\n007,1.5\n08,2.5\n9,0.5\n"
Y = [[1, 0], [0, 1], [1, 1]]
KEY = {"labels_key": "id"}


@pytest.fixture
def both(write):
    def both(contents, features=FEATURES, **options):
        return load(write("x.csv", features), labels_file=write("y.csv", contents), **options)

    return both


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        ("p,q\n1,0\n0,1\n1,1\n", {}),
        ("id;p;q\n7;yes;no\n8;no;yes\n9;yes;yes\n", {}),
        ("p,q,note\n1,0,a\n0,1,b\n1,1,c\n", {"labels": "first:2"}),
        ("t\np\nq\np,q\n", {"tags": "t"}),
        ("p,id,q\n1,9,1\n1,007,0\n0,08,1\n", KEY),
        ("doc,t\n9,p;q\n007,p\n08,q\n", {"labels_key": "id=doc"}),
        ('{"id": 9, "t": ["p", "q"]}\n{"id": "007", "t": ["p"]}\n{"id": "08", "t": "q"}', KEY),
    ],
)
def test_rows_match_by_order_or_by_key(both, write, labels, options):
    data = both(labels, **options)
    assert (data.feature_names, data.label_names, data.y.tolist()) == (("a",), ("p", "q"), Y)
    assert load(write("new.csv", "a\n3\n"), encoding=data.encoding).y is None
    assert both(labels, encoding=data.encoding, **options).y.tolist() == Y


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ("p\n1\n0\n", {}, "It has 3 rows, but the labels file .*y.csv has 2"),
        ("id,p\n007,1\n9,0\n08,1\n", {}, "line 3 has '8' in 'id', but line 3 of .* has '9'"),
        ("doc,p\n9,1\n7,0\n8,1\n", {"labels": "p"}, "not in the same order.* to 'id=doc'"),
        ("id,p\n007,1\n,0\n9,1\n", KEY, "y.csv: line 3 has no key"),
        ("id,p\n007,1\n9,0\n", KEY, "lacks 1 key of 'id': '08', first at line 3"),
        ("id,p\n007,1\n08,1\n9,0\n5,1\n", KEY, "has 1 key that the features lack: '5'"),
        ("doc,p\n007,1\n", KEY, "y.csv: No column matches 'id' in labels_key="),
        ("id,p,q\n9,1,x\n007,0,1\n08,1,1\n", KEY, "y.csv: line 2: 'x' in 'q' is not a label"),
        ("id\n007\n08\n9\n", {}, "no column that the features lack"),
    ],
)
def test_errors_name_the_file_and_the_rows(both, labels, options, message):
    with pytest.raises(DataError, match=message):
        both(labels, **options)


def test_long_identifiers_are_told_apart(write):
    ids = [2**62 + 1, 2**62 + 2]
    features = write("x.csv", f"id,a\n{ids[0]},1\n{ids[1]},2\n")
    labels = pd.DataFrame({"id": ids[::-1], "p": [1, 0]})
    with pytest.raises(DataError, match="not in the same order"):
        load(features, labels_file=labels)
    assert load(features, labels_file=labels, **KEY).y.tolist() == [[0], [1]]


def test_a_label_that_both_have_is_no_feature(both):
    data = both("p,q\n1,0\n0,1\n", "a,p\n5,true\n6,false\n")
    assert (data.feature_names, data.label_names) == (("a",), ("p", "q"))


def test_files_without_headers(both, write):
    data = both("1,0\n0,1\n1,1\n", "1.5,2\n3,4\n5,6\n", header=0)
    assert (data.x.shape, data.y.tolist()) == ((3, 2), Y)
    assert load(write("new.csv", "1,0\n"), encoding=data.encoding, header=0).y is None


def test_features_in_npz_and_labels_in_a_sheet(tmp_path):
    np.savez(tmp_path / "x.npz", X=np.arange(6.0).reshape(3, 2))
    with pd.ExcelWriter(tmp_path / "y.xlsx") as book:
        for name in "Old", "New":
            pd.DataFrame(Y, columns=["p", name]).to_excel(book, sheet_name=name, index=False)
    with pytest.raises(DataError, match="Choose one with labels_sheet="):
        load(tmp_path / "x.npz", labels_file=tmp_path / "y.xlsx")
    data = load(tmp_path / "x.npz", labels_file=tmp_path / "y.xlsx", labels_sheet="New")
    assert (data.label_names, data.y.tolist()) == (("p", "New"), Y)


def test_one_labels_file_serves_a_training_and_a_test_file(both, write):
    labels, test = "id,t\n5,q;r\n9,p;q\n007,p\n08,q\n", write("test.csv", "id,a\n5,1\n")
    with pytest.warns(DataNotice, match="In the labels file .*not seen in training: 'r'"):
        assert both(labels, test=test, **KEY).y.tolist() == [*Y, [0, 1]]
    with pytest.raises(DataError, match="labels_key="):
        both(labels, test=test)


def test_options_that_cannot_go_together(both):
    with pytest.raises(DataError, match="It has its own labels"):
        both("p\n1\n", "0 1:2\n")
    with pytest.raises(DataError, match="needs labels_file="):
        load("digits", **KEY)


def test_a_study_finds_it_beside_its_own_file(write):
    path = write("s.toml", 'data = [{source = "x.csv", labels_file = "y.csv"}]')
    assert study_file.read(path).data[0].options == {"labels_file": str(path.parent / "y.csv")}
