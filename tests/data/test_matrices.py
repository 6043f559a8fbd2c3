"""MATLAB and npz files."""

import struct

import h5py
import numpy as np
import pytest
from scipy import sparse
from scipy.io import savemat

from mljax.data import DataError, DataNotice, load

X = np.arange(15.0).reshape(5, 3)
Y = np.array([[1, 0], [0, 1], [1, 1], [0, 0], [1, 0]])


def save_v73(path, variables):
    """Lays out variables as MATLAB does in HDF5."""

    def put(group, name, value):
        if isinstance(value, dict):
            node, kind = group.create_group(name), "struct"
            for field, member in value.items():
                put(node, field, member)
        elif sparse.issparse(value):
            node, kind, value = group.create_group(name), "double", sparse.csc_array(value)
            node.attrs["MATLAB_sparse"] = np.uint64(value.shape[0])
            node.update(
                data=value.data, ir=value.indices.astype("u8"), jc=value.indptr.astype("u8")
            )
        elif isinstance(value, str):
            node, kind = (
                group.create_dataset(name, data=np.array([[*map(ord, value)]], "u2").T),
                "char",
            )
        elif value.dtype == object:
            refs = group.file.require_group("#refs#")
            cells = [[put(refs, f"{name}{k}", cell).ref] for k, cell in enumerate(value)]
            node, kind = group.create_dataset(name, data=cells, dtype=h5py.ref_dtype), "cell"
        else:
            node, kind = group.create_dataset(name, data=value.T), "double"
        node.attrs["MATLAB_class"] = np.bytes_(kind)
        return node

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            put(file, name, value)
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


@pytest.fixture(params=["v5", "v7", "v7.3"])
def mat(request, tmp_path):
    def save(**variables):
        path = tmp_path / "d.mat"
        if request.param == "v7.3":
            save_v73(path, variables)
        else:
            savemat(path, variables, do_compression=request.param == "v7")
        return path

    return save


def assert_same(data):
    assert (data.x.tolist(), data.y.tolist()) == (X.tolist(), Y.tolist())


@pytest.mark.parametrize(
    "variables",
    [
        {"X": X.astype(np.uint8), "Y": Y, "readme": "text"},
        {"data": X, "target": 2 * Y.T - 1},
        {"features": X.T, "labels": Y.T},
        {"s": {"X": sparse.csc_array(X.T), "Y": sparse.csc_array(Y.astype(float))}},
    ],
)
def test_usual_names_orientations_and_storage(mat, variables):
    data = load(mat(**variables))
    assert_same(data)
    assert data.train is None


@pytest.mark.parametrize(
    "names", ["train_data train_target test_data test_target", "X Y Xt Yt", "Xtr Ytr X_te Y_te"]
)
def test_training_and_test_pairs(mat, names):
    data = load(mat(**dict(zip(names.split(), (X[:3], Y[:3].T, X[3:], Y[3:].T), strict=True))))
    assert_same(data)
    assert data.train.tolist() == [True, True, True, False, False]


def test_options_name_the_variables_that_the_error_lists(mat):
    views = np.empty(2, object)
    views[:] = [X[:, :1], X]
    path = mat(views=views, truth=Y)
    with pytest.raises(DataError, match=r"--x-var.*views\{2\} \(5 × 3\)"):
        load(path)
    data = load(path, x_var="views{2}", y_var="truth")
    assert_same(data)
    assert_same(load(path, encoding=data.encoding))
    with pytest.raises(DataError, match="Which variable holds the labels"):
        load(mat(X=X, Y=Y, target=Y))


@pytest.mark.parametrize(
    "variables",
    [
        {"A": X, "B": Y},
        {"A": 2 * Y.T - 1, "B": X, "count": np.array([[5.0]]), "note": "text"},
        {"X": X, "truth": sparse.csc_array(Y.astype(float))},
        {"views": X, "labels": Y},
    ],
)
def test_the_only_binary_one_of_two_matrices_holds_the_labels(mat, variables):
    data = load(mat(**variables))
    assert_same(data)
    assert_same(load(mat(**variables), encoding=data.encoding))


@pytest.mark.parametrize(
    "variables",
    [
        {"A": X % 2, "B": Y},
        {"A": X, "B": 2 * Y},
        {"A": X, "B": Y, "C": X},
        {"X": Y, "B": X},
        {"words": Y, "classes": X[:, :1]},
        *({"X": X, name: Y} for name in ("train_mask", "is_test", "splits", "observed")),
    ],
)
def test_matrices_that_their_values_do_not_tell_apart(mat, variables):
    with pytest.raises(DataError, match="Which variable holds"):
        load(mat(**variables))


@pytest.mark.parametrize("count", [1, 3, 4])
def test_a_binary_matrix_that_is_shaped_like_a_mask_or_words_gets_a_notice(mat, count):
    with pytest.warns(DataNotice, match="Took B as the labels.*--x-var"):
        assert load(mat(A=X, B=np.c_[Y, Y][:, :count]), orientation="rows").y.shape == (5, count)


def test_shapes_that_fit_either_way_need_the_orientation(mat):
    path = mat(X=X[:, :2].T, Y=Y.T)
    with pytest.raises(DataError, match="--orientation"):
        load(path)
    assert load(path, orientation="columns").y.tolist() == Y.tolist()


def test_names_in_cells(mat):
    names = {"feature_names": ["a", "bb", "c"], "label_names": ["sport", "né"]}
    data = load(mat(X=X, Y=Y, **{key: np.array(value, object) for key, value in names.items()}))
    assert (data.feature_names, data.label_names) == (("a", "bb", "c"), ("sport", "né"))


def test_a_file_of_features_alone_is_turned_to_fit_its_model(mat):
    model = load(mat(X=X, Y=Y)).encoding
    data = load(mat(anything=X[:2].T), encoding=model)
    assert (data.x.tolist(), data.y) == (X[:2].tolist(), None)
    with pytest.raises(DataError, match="4 features where the model has 3"):
        load(mat(X=np.ones((5, 4))), encoding=model)


def test_errors(mat, write):
    with pytest.raises(DataError, match="do not match"):
        load(mat(X=X, Y=Y[:4]))
    with pytest.raises(DataError, match="not multi-label"):
        load(mat(X=X, y=np.arange(5)[:, None]))
    with pytest.raises(DataError, match="not a whole MATLAB file"):
        load(write("cut.mat", mat(X=X, Y=Y).read_bytes()[:-20]))


def test_a_damaged_element_type_does_not_crash_scipy(tmp_path, write):
    savemat(tmp_path / "d.mat", {"X": X, "Y": Y})
    doubles = struct.pack("=II", 9, X.nbytes)
    damaged = (tmp_path / "d.mat").read_bytes().replace(doubles, struct.pack("=II", 99, X.nbytes))
    with pytest.raises(DataError, match="unknown type 99"):
        load(write("d.mat", damaged))


def test_npz(tmp_path):
    path = tmp_path / "d.npz"
    np.savez_compressed(path, X=X, y=Y > 0, label_names=["p", "q"])
    assert_same(load(path))
    assert load(path).label_names == ("p", "q")
    np.savez(path, X=X[:, :2], Y=Y)  # NumPy's custom settles what the shapes do not
    assert load(path).y.tolist() == Y.tolist()
    np.savez(path, np.c_[X, Y])
    assert_same(load(path, labels=-2))


def test_a_feature_may_share_a_labels_name(tmp_path, read):
    path = tmp_path / "d.npz"
    np.savez(path, X=X, Y=Y, feature_names=["a", "java", "c"], label_names=["java", "go"])
    data = load(path)
    assert_same(data)
    assert (data.feature_names, data.label_names) == (("a", "java", "c"), ("java", "go"))
    assert_same(load(path, encoding=data.encoding))
    chosen, dropped = load(path, labels="java"), load(path, drop="java")
    assert (chosen.x.tolist(), chosen.y.tolist()) == (X.tolist(), Y[:, :1].tolist())
    assert (dropped.x.tolist(), dropped.y.tolist()) == (X[:, ::2].tolist(), Y.tolist())
    later = read("d.csv", "java,a,c\n1,2,3\n", encoding=data.encoding)
    assert (later.x.tolist(), later.y) == ([[2, 1, 3]], None)


def test_sparse_npz(tmp_path):
    path, x = tmp_path / "d.npz", sparse.csr_array(X)
    parts = {"X_data": x.data, "X_indices": x.indices, "X_indptr": x.indptr, "X_shape": x.shape}
    np.savez(path, Y=Y, **parts)
    data = load(path)
    assert_same(data)
    sparse.save_npz(path, x.tocsc())
    assert load(path, encoding=data.encoding).x.tolist() == X.tolist()
    np.savez(path, Y=Y, **parts | {"X_indices": x.indices + 50})
    with pytest.raises(DataError, match="not a whole npz"):
        load(path)


def test_npz_is_never_unpickled(tmp_path):
    marker = tmp_path / "unpickled"

    class Trap:
        def __reduce__(self):
            return marker.touch, ()

    np.savez(tmp_path / "d.npz", X=np.array([Trap()]), Y=Y)
    with pytest.raises(DataError, match=r"X \(pickled objects"):
        load(tmp_path / "d.npz")
    assert not marker.exists()
