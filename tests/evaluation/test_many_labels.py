"""Sparse labels in fits, `top_k`, splits and sweeps, against the same labels when dense."""

import re
from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import mljax
from mljax import declare, learners, metrics, mlknn
from mljax.checks import sparse_labels
from mljax.estimators import MLkNN
from mljax.evaluation.engine import execution
from mljax.metrics import registry
from mljax.ops.sparse import from_scipy
from mljax.runtime import device
from tests.samples import many_labels, masks, noisy

pytestmark = pytest.mark.usefixtures("quick_compile")

X, Y = many_labels()
DENSE, SPLITS = Y.toarray(), masks(320)
WEIGHT = np.random.default_rng(0).integers(0, 8, 320) / 4
ABLE = ["mlknn", "lazy_ridge", "prior"]
METRICS = [
    *registry.STANDARD,
    "weighted_f1",
    "micro_f2",
    "precision@3",
    "recall@3",
    "ndcg@3",
    "psp@3",
]


@pytest.fixture
def never_dense(monkeypatch):
    toarray = sparse.csr_array.toarray

    def guarded(matrix):
        assert matrix.shape != Y.shape
        return toarray(matrix)

    monkeypatch.setattr(sparse.csr_array, "toarray", guarded)


@pytest.mark.parametrize("options", [{}, {"k": 7, "sample_weight": WEIGHT}, {"k": 130}], ids=len)
def test_mlknn_gives_exactly_the_dense_scores_and_survives_saving(options, tmp_path, never_dense):
    fit = partial(mlknn.fit, X, where=SPLITS[0], **options)
    mljax.save(tmp_path / "m", fit(Y))
    assert_array_equal(mlknn.scores(mljax.load(tmp_path / "m"), X), mlknn.scores(fit(DENSE), X))
    assert mljax.load(tmp_path / "m").y.values.size < 2 * Y.nnz


@pytest.mark.parametrize("weight", [None, WEIGHT], ids=["plain", "weighted"])
def test_the_prior_gives_the_dense_scores(weight, never_dense):
    fits = [mljax.prior.fit(X, y, where=SPLITS[0], sample_weight=weight) for y in (Y, DENSE)]
    # Weights are added up in another order.
    jax.tree.map(partial(assert_allclose, rtol=0 if weight is None else 1e-6), *fits)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("mlknn", {"grid": {"k": [3, 9]}}),
        ("prior", {"sample_weight": WEIGHT}),
        ("lazy_ridge", {"grid": {"ridge": [0.5, 2], "k": [5, 20]}}),
        pytest.param("mlknn", {"sample_weight": WEIGHT, "scale": "maxabs"}, marks=pytest.mark.slow),
        pytest.param(
            "lazy_ridge", {"grid": {"threshold": ["none", "rcut:2", 0.1]}}, marks=pytest.mark.slow
        ),
    ],
)
def test_a_sweep_gives_the_dense_metrics(name, options, never_dense):
    found, expected = (
        mljax.sweep(name, X, y, SPLITS, metrics=METRICS, **options) for y in (Y, DENSE)
    )
    assert found.converged.all()
    for metric in METRICS:
        # Lazy ridge's sums differ by rounding, which reorders labels that all but tie.
        rtol = 2e-3 if name == "lazy_ridge" and metric in ("coverage", "ranking_loss") else 1e-4
        assert_allclose(found.metrics[metric], expected.metrics[metric], rtol, err_msg=metric)


@pytest.mark.slow
@pytest.mark.parametrize("how", ["shared", "as an accelerator", "selected"])
def test_other_ways_to_run_trials_give_them_too(how, monkeypatch, never_dense):
    if how == "as an accelerator":
        monkeypatch.setattr(device, "CPU", device.ACCELERATOR._replace(block_elements=2**18))
    run = partial(mljax.select, by="psp@3", keep_params=True) if how == "selected" else mljax.sweep
    splits = masks(320, 10 if how == "shared" else 2)
    found, expected = (
        run(mlknn, X, y, splits, grid={"k": [3, 9]}, metrics=METRICS) for y in (Y, DENSE)
    )
    jax.tree.map(partial(assert_allclose, rtol=1e-4), found.metrics, expected.metrics)


def test_psp_takes_its_propensities_from_each_splits_training_rows():
    x, y = noisy(labels=8)
    y[::2, :4], splits = 0, masks(120)
    options = {"metrics": ["psp@2", "soft_psp@2"], "keep_scores": True}
    swept = mljax.sweep(mlknn, x, y, splits, **options)
    each = mljax.select(mlknn, x, y, splits, grid={"k": [10]}, per_label=True, **options)
    for split, train in enumerate(splits):
        own = {"k": 2, "propensity": metrics.propensities(y[train]), "where": ~train}
        expected = metrics.psp_at_k(y, swept.scores[split, 0], **own)
        assert_allclose(
            [swept.metrics["psp@2"][split, 0], each.metrics["psp@2"][split]], expected, 1e-6
        )


@pytest.mark.parametrize("name", ABLE)
def test_no_array_is_rows_by_labels(name):
    rows, labels, learner = 20_011, 100_003, learners.get(name)
    x, y = (
        from_scipy(sparse.eye_array(rows, width, format="csr", dtype="f"))
        for width in (30_000, labels)
    )
    text = jax.jit(lambda x, y: mljax.top_k(name, learner.fit(x, y), x)).lower(x, y).as_text()
    shapes = [shape.split("x") for shape in re.findall(r"tensor<([\dx]+)x", text)]
    assert labels < max(np.prod(np.array(shape, int)) for shape in shapes) < rows * labels / 20


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: mljax.br.fit(X, Y), "BR needs .* 320 × 8,200 .*: mlknn, lazy_ridge, prior"),
        (lambda: mljax.sweep("llsf", X, Y, SPLITS), "LLSF needs .*: mlknn, lazy_ridge, prior"),
        (lambda: mljax.sweep(mlknn, X, Y, SPLITS, metrics="macro_auc"), "macro_auc needs .*psp@K"),
        (lambda: mljax.select(mlknn, X, Y, SPLITS, by="soft_micro_f1"), "soft_micro_f1 needs"),
        (lambda: mljax.sweep(mlknn, X, Y, SPLITS, threshold="pcut"), "rule needs .*rcut:K"),
        (lambda: mljax.sweep(mlknn, X, Y, SPLITS, keep_scores=True), "keep_scores needs"),
        (lambda: mljax.sweep(mlknn, X, Y, SPLITS, conditions={"seed": [1]}), "conditions needs"),
        (lambda: mlknn.fit(X, Y, known=DENSE >= 0), "known needs"),
        (lambda: mljax.compare((X, Y), ["mlknn", "br"]), "br on data: BR needs"),
    ],
)
def test_what_needs_dense_labels_is_refused_first_if_they_do_not_fit(
    use, message, monkeypatch, never_dense
):
    monkeypatch.setattr(sparse_labels, "_BYTES_PER_CELL", 10**9)
    monkeypatch.setattr(execution, "run", lambda *_: pytest.fail("It ran."))
    with pytest.raises(ValueError, match=message):
        use()


def test_and_otherwise_gets_them():
    result = mljax.sweep("prior", X, Y, SPLITS, keep_scores=True, metrics="micro_auc")
    assert_allclose(result.scores[0, 0, 0], DENSE[SPLITS[0]].mean(0), rtol=1e-6)


def test_an_own_learner_can_take_sparse_labels(never_dense):
    @declare.learner("centroid", decide=declare.above(3), sparse_labels=True)
    def fit(x, y, *, where=None):
        return y.T @ (x * where[:, None])

    @fit.scores
    def scores(sums, x):
        return x @ sums.T

    found = mljax.sweep(fit, X, Y, SPLITS[0], metrics=["micro_f1", "ndcg@5"]).metrics
    expected = X @ (X[SPLITS[0]].T @ DENSE[SPLITS[0]])
    assert_allclose(
        found["ndcg@5"], metrics.ndcg_at_k(DENSE, expected, k=5, where=~SPLITS[0]), 1e-5
    )
    assert_allclose(
        found["micro_f1"], metrics.micro_f1(DENSE, expected > 3, where=~SPLITS[0]), 1e-5
    )


def test_a_record_with_another_fit_gets_dense_labels():
    def fit(x, y, *, where=None):
        return mljax.prior.fit(x, y & (y.sum(0) > 2), where=where)

    assert mljax.sweep(replace(mljax.prior.LEARNER, fit=fit), X, Y, SPLITS[0]).converged.all()


def test_an_estimator_and_an_explanation_keep_them_sparse(never_dense):
    fitted = MLkNN().fit(X, Y)
    assert_array_equal(fitted.predict_proba(X[:9]), MLkNN().fit(X, DENSE).predict_proba(X[:9]))
    explain = partial(mljax.explain, fitted.params_, only=f"y{Y.sum(0).argmax()}", repeats=1)
    assert_array_equal(explain((X, Y)).values, explain((X, DENSE)).values)
    with mljax.memory_budget("1GB"), pytest.raises(ValueError, match=r"8,200 labels, .*--only"):
        mljax.explain(fitted.params_, (sparse.vstack([X] * 7), sparse.vstack([Y] * 7)))


@pytest.mark.parametrize("groups", [None, np.arange(320) // 2], ids=["rows", "groups"])
def test_stratified_splits_are_those_of_the_dense_labels(groups, never_dense):
    draw = partial(mljax.splits.kfold, jax.random.key(0), 320, 3, groups=groups)
    assert_array_equal(draw(stratify=Y), draw(stratify=DENSE))


def test_top_k_gives_any_learners_best_labels_with_ties_in_order():
    params = mlknn.fit(X, Y)
    scores = np.asarray(mlknn.scores(params, X))
    expected = np.argsort(-scores, kind="stable")[:, :4]
    in_numpy = mljax.Learner(
        name="plain",
        fit=lambda x, y, where=None: None,
        scores=lambda params, x: np.asarray(mlknn.scores(params["inner"], np.asarray(x))),
        predict=lambda params, x: None,
        jit=False,
    )
    for labels, values in (
        mljax.top_k("mlknn", params, X, k=4),
        jax.jit(partial(mljax.top_k, mlknn, k=4))(params, X.toarray()),
        mljax.top_k(in_numpy, {"inner": params, "note": "text"}, X, k=4),
    ):
        assert_array_equal(labels, expected)
        assert_array_equal(values, np.take_along_axis(scores, expected, 1))
    assert mljax.top_k(mlknn, params, X[:0]).labels.shape == (0, 5)
    with pytest.raises(ValueError, match="at most the 8200 labels"):
        mljax.top_k(mlknn, params, X, k=9000)
    with pytest.raises(ValueError, match="has 7 features"):
        mljax.top_k(mlknn, params, X[:, :7])


def test_top_k_ties_the_two_zeros_and_shows_a_nan():
    given = np.float32([[-0.0, 0.0, -1], [1, 2, -np.nan]])
    learner = mljax.Learner(
        name="given", fit=lambda x, y, where: None, scores=lambda p, x: p[: len(x)], predict=max
    )
    assert mljax.top_k(learner, given, [[0], [1]], k=2).labels.tolist() == [[0, 1], [2, 1]]
