"""Files with gaps in their labels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.io import savemat

from mljax.data import DataError, DataNotice, load, summary

X = np.array([[0.5], [1.5], [2.5], [0.25]])
Y = np.array([[1, np.nan], [0, 1], [np.nan, np.nan], [1, 0]])
ARFF = "@relation 'r: -C 2'\n@attribute a {0,1}\n@attribute b {0,1}\n@attribute x real\n@data\n"
FILES = {
    "plain.csv": ("a,b,x\n1,,0.5\n0,1,1.5\nN/A,?,2.5\n1,0,0.25\n", {"labels": "a,b"}),
    "words.csv": ("a,b,x\nyes,NA,0.5\nno,yes,1.5\n,,2.5\nyes,no,0.25\n", {"labels": "a,b"}),
    "signs.csv": ("a,b,x\n1,nan,0.5\n-1,1,1.5\n,,2.5\n1,-1,0.25\n", {"labels": "a,b"}),
    "vectors.csv": ("y;x\n[1, nan];0.5\n[0, 1];1.5\n;2.5\n[1, 0];0.25\n", {"labels": "y"}),
    "dense.arff": (ARFF + "1,?,0.5\n0,1,1.5\n?,?,2.5\n1,0,0.25\n", {}),
    "sparse.arff": (ARFF + "{0 1,1 ?,2 0.5}\n{1 1,2 1.5}\n{0 ?,1 ?,2 2.5}\n{0 1,2 0.25}\n", {}),
}


@pytest.fixture(params=[*FILES, "arrays.npz", "arrays.mat", "frame"])
def source(request, tmp_path):
    path, (text, options) = tmp_path / request.param, FILES.get(request.param, ("", {}))
    if request.param == "frame":
        frame = pd.DataFrame(Y, columns=["a", "b"]).astype("boolean").assign(x=X[:, 0])
        return frame, {"labels": "a,b"}
    if path.suffix == ".npz":
        np.savez(path, x=X, y=Y)
    elif path.suffix == ".mat":
        savemat(path, {"X": X, "Y": Y})
    else:
        path.write_text(text)
    return path, options


def test_gaps_load_on_request(source):
    path, options = source
    with pytest.raises(DataError, match=r"A label is missing .* missing_labels"):
        load(path, **options)
    with pytest.warns(DataNotice, match="3 label cells of 8 left as unknown"):
        data = load(path, missing_labels="mask", **options)
    with pytest.warns(DataNotice, match="left as unknown"):
        again = load(path, encoding=data.encoding)
    for found in (data, again):
        assert_array_equal(found.x, X)
        assert_array_equal(found.y, np.nan_to_num(Y))
        assert_array_equal(found.known, ~np.isnan(Y))


def test_a_whole_file_has_no_mask_until_its_test_rows_have_gaps(tmp_path):
    whole, gaps = tmp_path / "whole.csv", tmp_path / "gaps.csv"
    whole.write_text("a,b,x\n1,0,0.5\n0,1,1.5\n")
    gaps.write_text(FILES["plain.csv"][0])
    assert load(whole, labels="a,b", missing_labels="mask").known is None
    with pytest.warns(DataNotice, match="left as unknown"):
        joined = load(whole, test=gaps, labels="a,b", missing_labels="mask")
    assert_array_equal(joined.known, np.vstack([np.ones((2, 2)), ~np.isnan(Y)]))
    with pytest.warns(DataNotice, match="labels are not used. To use the known ones"):
        assert load(gaps, encoding=load(whole, labels="a,b").encoding).y is None


def test_tox21(shared):
    path = shared / "text" / "tox21_gaps.csv"
    table = pd.read_csv(path, header=1).assign(size=lambda rows: rows["smiles"].str.len())
    with pytest.warns(DataNotice, match="15,796 label cells"):
        data = load(table, labels="first:12", drop="mol_id,smiles", missing_labels="mask")
    assert (len(data.y), data.y.sum(), (~data.known).sum()) == (7587, 5647, 15796)


def test_figures_are_those_of_the_known_cells():
    rng = np.random.default_rng(0)
    truth, known = rng.random((60, 3)) < 0.5, rng.random((60, 3)) < 0.6
    table = pd.DataFrame(np.where(known, truth, np.nan), columns=list("abc"))
    with pytest.warns(DataNotice, match="left as unknown"):
        data = load(table.assign(x=rng.random(60)), labels="first:3", missing_labels="mask")
    figures, shares = summary.summarise(data), table.mean()
    assert figures["cardinality"] == pytest.approx(shares.sum())
    assert figures["max_imbalance"] == pytest.approx(shares.max() / shares.min())
    assert figures["distinct_label_sets"] == len(table.dropna().drop_duplicates())
    correlation = summary.label_correlation(data.y, data.known)
    np.testing.assert_allclose(correlation, table.corr(), atol=1e-12)  # One of them is 0.
