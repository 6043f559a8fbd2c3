"""Reading a later file into an earlier one's columns, and filling missing values."""

import json

import numpy as np
import pytest
from scipy import sparse

from mljax.data import DataError, DataNotice, load, missing

TRAIN = (
    "size,colour,shape,p,q\n1,red,round,1,0\n2,green,flat,0,1\n6,blue,flat,1,1\n3,red,flat,0,0\n"
)


@pytest.fixture
def model(read):
    """Through JSON, as a saved model keeps it."""
    return json.loads(json.dumps(read("train.csv", TRAIN, labels="p,q").encoding, allow_nan=False))


def test_columns_match_by_name_in_any_order_and_extra_ones_are_ignored(read, model):
    data = read("new.csv", "q;Shape;junk;colour;p;SIZE\n1;round;1.5;Green;0;2,5\n", encoding=model)
    assert data.feature_names == (
        "size",
        "colour=blue",
        "colour=green",
        "colour=red",
        "shape=round",
    )
    assert (data.x.tolist(), data.y.tolist()) == ([[2.5, 0, 1, 0, 1]], [[0, 1]])
    assert data.encoding == model


def test_another_format_with_the_same_names(read, model):
    text = """@relation r
    @attribute colour {red,blue,never}
    @attribute shape string
    @attribute size numeric
    @data
    {1 flat,2 4}"""
    data = read("new.arff", text, encoding=model)
    assert (data.x.tolist(), data.y, data.label_names) == ([[4, 0, 0, 1, 0]], None, ("p", "q"))


def test_declared_categories_match_plain_numbers(read):
    text = "@relation 'r: -C 1'\n@attribute l {0,1}\n@attribute zone {3,1,2}\n@data\n1,3\n"
    model = read("train.arff", text).encoding
    assert read("new.csv", "zone\n1.0\n3\n", encoding=model).x.tolist() == [[0, 1, 0], [1, 0, 0]]


def test_an_unseen_category_is_equally_far_from_the_known_ones(read, model):
    with pytest.warns(DataNotice, match="not seen in training, in 1 row: '(pink|long)'"):
        data = read("new.csv", "size,colour,shape\n1,pink,long\n", encoding=model)
    assert data.x.tolist() == [[1, 0, 0, 0, 0.5]]


def test_a_missing_column_is_named(read, model):
    with pytest.raises(DataError, match="lacks 1 column that the model needs: 'colour'"):
        read("new.csv", "size,shape\n1,flat\n", encoding=model)


def test_one_column_does_not_serve_two_names(read):
    model = read("train.csv", "a,A,l\n1,2,1\n", labels="l").encoding
    with pytest.raises(DataError, match="needs: 'A'"):
        read("new.csv", "a,l\n1,1\n", encoding=model)


@pytest.mark.parametrize(("names", "cells"), [("p", "1"), ("p,q", "1,")])
def test_partly_labelled_files_can_still_be_predicted_on(read, model, names, cells):
    text = f"size,colour,shape,{names}\n1,red,flat,{cells}\n"
    with pytest.warns(DataNotice, match="'q'.*labels are not used"):
        assert read("new.csv", text, encoding=model).y is None
    with pytest.raises(DataError, match="'q'"):
        read("new.csv", text, encoding=model, need_labels=True)


def test_tags_are_remembered(read):
    model = read("train.csv", "a,t\n1,fine art;news\n2,sport\n", tags="t").encoding
    with pytest.warns(DataNotice, match="1 tag not seen in training: 'new age'"):
        data = read("new.csv", "t,a\nSport,1\nfine art,2\nnew age,3\n", encoding=model)
    assert data.y.tolist() == [[0, 0, 1], [1, 0, 0], [0, 0, 0]]
    assert read("new.csv", "a,t\n1,\n", encoding=model).y is None
    columns = read("new.csv", "a,sport,news,fine art\n1,1,0,0\n", encoding=model)
    assert columns.y.tolist() == [[0, 0, 1]]


def test_files_without_a_header_match_by_position(read):
    model = read("train.csv", "1,0,5,6\n", labels=2, header=0).encoding
    labelled = read("new.csv", "0,1,7,8\n", encoding=model, header=0)
    assert (labelled.x.tolist(), labelled.y.tolist()) == ([[7, 8]], [[0, 1]])
    assert read("new.csv", "7,8\n", encoding=model, header=0).x.tolist() == [[7, 8]]


def test_gaps_are_filled_from_the_training_file_alone(read, model):
    text = "size,colour,shape\n,,flat\n100,blue,\n"
    with pytest.raises(DataError, match=r"3 missing values .* 'size', 'colour', 'shape'"):
        read("new.csv", text, encoding=model)
    with pytest.warns(DataNotice, match="Filled 3 missing values"):
        data = read("new.csv", text, encoding=model, missing="impute")
    assert data.x.tolist() == [[3, 0.25, 0.25, 0.5, 0], [100, 1, 0, 0, 0.25]]


def test_a_model_that_imputed_keeps_imputing(read):
    model = read("train.csv", "a,l\n1,1\n3,0\n", labels="l", missing="impute").encoding
    with pytest.warns(DataNotice, match="Filled 1"):
        assert read("new.csv", "a,b\n,1\n", encoding=model).x.tolist() == [[2]]


def test_a_sets_own_test_rows_do_not_shape_the_fill(tmp_path):
    parts = {"X": [[1.0], [3], [np.nan]], "Xt": [[100.0], [np.nan]]}
    np.savez(tmp_path / "d.npz", Y=np.ones((3, 2)), Yt=np.ones((2, 2)), **parts)
    with pytest.warns(DataNotice, match="training rows"):
        assert load(tmp_path / "d.npz", missing="impute").x[:, 0].tolist() == [1, 3, 2, 100, 2]


def test_a_test_file_follows_the_training_file(read, write):
    test = write("test.csv", "l,c,a\n1,y,100\n0,x,\n")
    with pytest.warns(DataNotice, match="test.csv: Filled 1"):
        data = read("train.csv", "a,c,l\n1,x,0\n3,y,1\n", labels="l", test=test, missing="impute")
    assert data.x.tolist() == [[1, 0], [3, 1], [100, 1], [2, 0]]
    assert (data.y[:, 0].tolist(), data.train.tolist()) == ([0, 1, 1, 0], [1, 1, 0, 0])


@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
def test_imputing_for_one_split(kind):
    x = kind(np.array([[0, np.nan], [4, np.nan], [np.nan, np.nan], [50, 7]]))
    means = missing.training_means(x, np.array([True, True, True, False]))
    filled = sparse.csr_array(missing.filled(x, means))
    assert filled.toarray().tolist() == [[0, 0], [4, 0], [2, 0], [50, 7]]
    assert np.isnan(x[2, 0])


@pytest.mark.parametrize(
    ("change", "message"),
    [({"version": 4}, "Upgrade"), ({"fill": [0]}, "damaged"), ({"columns": None}, "damaged")],
)
def test_a_foreign_encoding_is_refused(read, model, change, message):
    with pytest.raises(DataError, match=message):
        read("new.csv", TRAIN, encoding=model | change)
