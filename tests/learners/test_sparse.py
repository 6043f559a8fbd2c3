"""Sparse features give the dense path's results, without becoming dense."""

import re

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import mljax
from mljax import br, checks, estimators, learners, lift, llsf, mlknn
from mljax.evaluation import pipeline
from mljax.ops import products
from mljax.ops.rows import row_squares
from mljax.ops.sparse import Rows, dense_rows, from_scipy
from tests.learners import standard
from tests.learners.standard import KEY, MASKS, METHODS, WHERE, Y
from tests.samples import noisy

pytestmark = pytest.mark.usefixtures("quick_compile")


def thinned(x):
    """Rows of unequal length, of which one is empty."""
    x = np.where(np.abs(x) > 1, x, 0)
    x[5] = 0
    return x


def widened(x, width):
    """`x` spread over `width` columns, of which the others are empty."""
    entries = sparse.coo_array(x)
    columns = entries.col * (width // x.shape[1])
    return sparse.csr_array((entries.data, (entries.row, columns)), (len(x), width))


X = thinned(standard.X)


@pytest.mark.parametrize("backend", ["cpu", "gpu"])
def test_rows_against_numpy(backend, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    x, rows = X.astype(np.float32), from_scipy(sparse.csr_array(X, dtype=np.float32))
    w, index = np.random.default_rng(0).normal(size=(2, 8, 3)), np.array([[7, 5, 0], [1, 63, 2]])

    @jax.jit
    def run(rows, w, index):
        return (
            jax.vmap(products.matmul, (None, 0))(rows, w),
            jax.vmap(lambda i: products.matmul(rows[i], w[0]))(index),
            jax.grad(lambda w: (products.matmul(rows, w) ** 2).sum() / 2)(w[0]),
            products.inner(rows[index[0]], rows),
            rows[index.ravel()].dense(),
            dense_rows(rows, index[0] * 0 + 7),
        )

    expected = (
        x @ w,
        x[index] @ w[0],
        x.T @ x @ w[0],
        x[index[0]] @ x.T,
        x[index.ravel()],
        x[[7] * 3],
    )
    for actual, wanted in zip(run(rows, w, index), expected, strict=True):
        assert_allclose(actual, wanted, rtol=1e-4, atol=1e-4)


@pytest.mark.matrix
@pytest.mark.usefixtures("x64", "always_sparse")
@pytest.mark.parametrize("name", METHODS)
def test_sparse_equals_dense_and_survives_saving(name, tmp_path):
    x = (
        widened(X, 200).toarray() if name == "auto" else X
    )  # It ranks what is too full to be sparse.
    learner, given = learners.get(name), sparse.coo_matrix(x)
    options = {"tol": 1e-12} if "tol" in learner.LEARNER.traced else {}
    if name == "learned_mlknn":  # X is too full ever to stay sparse, and dropout relies on that.
        options["dropout"] = 0.0
    dense = learner.fit(x, Y, where=WHERE, key=KEY, **options)
    params = learner.fit(given, Y, where=WHERE, key=KEY, **options)
    expected = learner.scores(dense, x)
    assert np.ptp(expected) > 0.1
    for model, queries in ((params, given), (params, x), (dense, given)):
        assert_allclose(learner.scores(model, queries), expected, atol=1e-4, rtol=0)
    mljax.save(tmp_path / "model", params)
    assert_array_equal(
        learner.scores(mljax.load(tmp_path / "model"), given), learner.scores(params, given)
    )
    if learner is lift:
        assert_allclose(lift.transform(params, given, 1), lift.transform(dense, X, 1), atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("learner", [br, llsf])
def test_wide_linear_models_equal_those_without_the_empty_columns(learner):
    x, y = noisy()
    x, options = thinned(x), {"tol": 1e-5} if learner is br else {}
    wide = widened(x, 50_000)
    params = learner.fit(wide, y, **options)
    assert np.all(params.converged)
    expected = learner.scores(learner.fit(x, y, **options), x)
    assert_allclose(learner.scores(params, wide), expected, atol=0.02 if learner is br else 1e-4)


@pytest.mark.matrix
@pytest.mark.parametrize("name", METHODS)
def test_no_array_is_rows_or_features_by_features(name):
    learner, x = learners.get(name), sparse.random_array((3001, 70_001), density=1e-4, rng=0)
    y = np.arange(3001)[:, None] % [40, 50] == 0
    rows = checks.features(x)
    assert isinstance(rows, Rows)
    options = {"hidden": 10} if name == "bpmll" else {}  # By definition it has d²/5 weights.
    lowered = jax.jit(lambda x: learner.scores(learner.fit(x, y, key=KEY, **options), x)).lower(
        rows
    )
    shapes = set(re.findall(r"tensor<((?:\d+x)+)", lowered.as_text()))
    assert any(("3002x" if name in ("mldt", "forest") else "70001x") in shape for shape in shapes)
    assert max(np.prod(list(map(int, s[:-1].split("x")))) for s in shapes) < 3001 * 70_001 / 5


@pytest.mark.slow
@pytest.mark.usefixtures("x64", "always_sparse")
@pytest.mark.parametrize(
    "options", [{"scale": "maxabs", "impute": True, "threshold": "pcut"}, {"scale": "standard"}]
)
def test_sweeps(options):
    x = np.where(X[3].max() == X, np.nan, X) if "impute" in options else X
    dense, found = (
        mljax.sweep(llsf, given, Y, MASKS, grid={"beta": [0.1, 1]}, keep_scores=True, **options)
        for given in (x, sparse.csr_array(x))
    )
    assert_allclose(found.scores, dense.scores, atol=1e-6)
    assert_allclose(found.metrics["micro_f1"], dense.metrics["micro_f1"])


def test_an_estimator_keeps_wide_features_sparse():
    wide = widened(X, 10**5)
    model = estimators.MLkNN(k=3).fit(wide, Y)
    assert isinstance(model.params_.rows, Rows)
    assert_allclose(model.predict_proba(wide), mlknn.scores(mlknn.fit(X, Y, k=3), X), atol=1e-6)


@pytest.mark.usefixtures("always_sparse")
def test_bad_values_are_named_and_duplicates_are_summed():
    bad = X.copy()
    bad[9, 2] = np.nan
    with pytest.raises(ValueError, match=r"x\[9, 2\] is nan"):
        mlknn.fit(sparse.csr_array(bad), Y)
    doubled = sparse.csr_array(([1.0, 2.0], [0, 0], [0, 2]), (1, 3))
    assert row_squares(checks.features(doubled)).item() == 9
    assert doubled.nnz == 2
    with pytest.raises(ValueError, match="needs dense features"):
        jax.grad(lambda c: br.fit(sparse.csr_array(X), Y, c=c).objective.sum())(1.0)
    with pytest.warns(UserWarning, match="Feature 8 .* float32"):
        mlknn.fit(sparse.csr_array(np.column_stack([X, 1e4 * (np.arange(len(X)) % 3 == 0)])), Y)


@pytest.mark.slow
@pytest.mark.parametrize("learner", [br, llsf])
@pytest.mark.usefixtures("x64", "always_sparse")
def test_rows_too_empty_for_a_gram_matrix_in_the_loop_give_the_dense_model(learner):
    x = sparse.random_array((150, 400), density=0.02, rng=0).tocsr()
    y = x @ np.random.default_rng(0).normal(size=(400, 3)) > 0
    rows = checks.features(x)
    assert products.has_small_gram(rows) and not products.gram_pays(rows)
    options = {"tol": 1e-12} if learner is br else {}
    found, expected = (learner.fit(given, y, **options) for given in (x, x.toarray()))
    assert np.all(found.converged)
    assert_allclose(learner.scores(found, x), learner.scores(expected, x), atol=1e-4)


@pytest.mark.usefixtures("always_sparse")
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("mlknn", {}),
        ("kernel_ridge", {"power": 2, "width": 1, "ridge": 1, "second_stage": False}),
        pytest.param("rank_svm", {"kernel": "rbf"}, marks=pytest.mark.slow),
        pytest.param("lift", {}, marks=pytest.mark.slow),
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_nearly_full_column_far_from_zero_costs_the_distances_nothing(name, options):
    rng, learner = np.random.default_rng(0), mljax.learners.get(name)
    words = rng.random((150, 12)) * (rng.random((150, 12)) < 0.4)
    y, year = words[:, :3] > 0.3, rng.random((150, 1))

    def scores(offset):
        x = sparse.csr_array(np.c_[words, year + offset])
        params = learner.fit(x[:100], y[:100], key=jax.random.key(0), **options)
        return learner.scores(params, x[100:])

    assert np.isclose(scores(2000), scores(0), atol=0.02).mean() > 0.97


@pytest.mark.usefixtures("always_sparse")
@pytest.mark.filterwarnings("ignore:Feature")
def test_a_few_zeros_in_that_column_cost_the_other_rows_nothing():
    rng = np.random.default_rng(0)
    x = np.c_[rng.random((150, 12)) * (rng.random((150, 12)) < 0.4), 2000 + rng.random(150)]
    x[::30, -1] = 0
    found = mljax.blocks.neighbours(sparse.csr_array(x), 3)
    squares = np.square(x[:, None] - x).sum(-1) + np.diag(np.full(150, np.inf))
    assert (found == squares.argsort()[:, :3])[x[:, -1] > 0].mean() > 0.99


@pytest.mark.usefixtures("always_sparse")
@pytest.mark.filterwarnings("ignore:Feature")
def test_gaps_stay_in_their_places_when_such_a_column_is_filled_out():
    rng = np.random.default_rng(0)
    x = np.c_[2000 + rng.random(60), rng.random((60, 12)) * (rng.random((60, 12)) < 0.3)]
    x[::10, 0], x[5::10, 3] = 0, np.nan
    steps = pipeline.Pipeline(mlknn.LEARNER, impute=True)
    rows, _ = pipeline.training_set(steps, sparse.csr_array(x), x[:, :2] > 0, np.ones(60, bool))
    assert (rows.columns[: rows.starts[-1]] == 0).sum() == 60
    np.testing.assert_array_equal(rows.dense(), np.float32(x))
