"""PSP@k, and the metrics of sparse labels, sparse predictions and a top k."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from mljax import metrics
from mljax.metrics import TopK, Totals, registry, soft
from tests.metrics.oracles import case
from tests.samples import many_labels

pytestmark = pytest.mark.usefixtures("quick_compile")

Y = many_labels()[1]
RNG = np.random.default_rng(0)
SCORES = (RNG.random(Y.shape) + 0.5 * Y.toarray()).astype(np.float32)
COUNTED = {"where": RNG.random(320) < 0.8, "sample_weight": RNG.random(320).round(1)}
LABELS = np.argsort(-SCORES, kind="stable")[:, :6]
TOP = TopK(LABELS, np.take_along_axis(SCORES, LABELS, 1))


def psp(y, scores, k, propensity):
    gained = most = 0
    for true, row in zip(y, scores, strict=True):
        worth = true / propensity
        gained += worth[np.lexsort((worth, -row))[:k]].sum()
        most += np.sort(worth)[-k:].sum()
    return gained / most


def test_propensities_follow_their_formula_for_dense_and_sparse_labels():
    n, counts = COUNTED["where"].sum(), Y[COUNTED["where"]].sum(0)
    expected = 1 / (1 + (np.log(n) - 1) * 2.5**0.55 * (counts + 1.5) ** -0.55)
    for y in (Y, Y.toarray()):
        assert_allclose(metrics.propensities(y, where=COUNTED["where"]), expected, rtol=1e-5)
    assert metrics.propensities([[0, 1]]).tolist() == [1, 1]


@pytest.mark.parametrize("k", [1, 3, 6])
def test_psp_follows_its_definition_with_ties_and_in_batches(k):
    y, scores, _ = case(0, rows=40, labels=6)
    y[0], y[1], scores[2] = True, False, -np.inf
    scores, own = scores.round(), {"propensity": np.array([0.5, 0.1, 1, 0.3, 0.9, 0.2])}
    expected = psp(y, scores, k, **own)
    assert_allclose(metrics.psp_at_k(y, scores, k=k, **own), expected, rtol=1e-5)
    totals = Totals.empty(6, f"psp@{k}")
    for rows in (slice(20), slice(20, 40)):
        totals = totals.update(y[rows], scores=scores[rows], **own)
    assert_allclose(totals.compute()[f"psp@{k}"], expected, rtol=1e-5)


def test_soft_psp_tends_to_the_hard_one_and_has_a_gradient():
    y, scores = Y[:40].toarray()[:, Y.sum(0) > 9], RNG.normal(size=(40, (Y.sum(0) > 9).sum()))
    own = {"k": 3, "propensity": metrics.propensities(y)}
    assert_allclose(soft.psp_at_k(y, scores, temperature=1e-4, **own), psp(y, scores, **own), 1e-3)
    slopes = jax.grad(lambda s: soft.psp_at_k(y, s, **own))(scores)
    assert (slopes[y == 0] <= 0).all() and slopes[y == 1].sum() > 0


@pytest.mark.parametrize("propensity", [None, 0.5, [0.5], [0.5, 0], [0.5, 2]])
def test_bad_propensities_are_named(propensity):
    with pytest.raises(ValueError, match="propensity"):
        metrics.psp_at_k([[0, 1]], [[0, 1]], k=1, propensity=propensity)


def test_psp_as_a_loss_asks_for_its_propensities():
    with pytest.raises(ValueError, match=r"psp@2 needs the labels' propensities"):
        registry.training_loss("psp@2")


@pytest.fixture
def never_dense(monkeypatch):
    return lambda: monkeypatch.setattr(sparse.csr_array, "toarray", lambda _: pytest.fail("dense"))


@pytest.mark.parametrize("name", ["one_error", "precision@5", "recall@3", "ndcg@6", "psp@5"])
@pytest.mark.parametrize("options", [{}, COUNTED | {"average": False}, COUNTED], ids=len)
def test_a_top_k_gives_the_value_of_all_the_scores(name, options, never_dense):
    metric = registry.resolve(name)
    options = options | ({"propensity": metrics.propensities(Y)} if "psp" in name else {})
    expected = metric.function(Y.toarray(), SCORES, **options)
    assert_allclose(metric.function(Y.toarray(), TOP, **options), expected, rtol=1e-5)
    never_dense()
    assert_allclose(metric.function(Y, TOP, **options), expected, rtol=1e-5)


@pytest.mark.matrix
@pytest.mark.parametrize(
    "name",
    [
        n
        for n in registry.HARD
        if "@" not in n and "macro" not in n and not registry.resolve(n).takes_scores
    ],
)
def test_sparse_predictions_give_the_value_of_dense_ones(name, never_dense):
    function, predicted = registry.resolve(name).function, SCORES > 0.9995
    predicted[:30] = Y[:30].toarray()
    more = {"zero_division": 1} if registry.definition(name).family == "overlap" else {}
    each = [{}, COUNTED | more, COUNTED | {"average": False}]
    expected = [function(Y.toarray(), predicted, **options) for options in each]
    never_dense()
    for options, value in zip(each, expected, strict=True):
        assert_allclose(function(Y, sparse.csr_array(predicted), **options), value, rtol=1e-4)


def test_sparse_matrices_may_hold_whatever_dense_ones_may():
    junk, where = sparse.csr_array(Y, dtype=float), np.arange(320) > 0
    junk.data[0] = np.nan
    assert metrics.micro_f1(junk, Y, where=where) == 1
    assert metrics.micro_f1(Y, sparse.csr_array(2 * Y.toarray() - 1)) == 1
    assert np.isnan(metrics.one_error(Y[:0], TopK(LABELS[:0], TOP.scores[:0])))


def test_a_nan_in_the_top_k_counts_only_in_its_row():
    top = TOP._replace(scores=np.where(np.arange(320)[:, None] == 0, np.nan, TOP.scores))
    assert np.isnan(metrics.precision_at_k(Y, top, k=1))
    assert metrics.precision_at_k(Y, top, k=1, where=np.arange(320) > 0) > 0


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: metrics.precision_at_k(Y, TOP, k=7), "Ask top_k for more"),
        (lambda: metrics.ranking_loss(Y, TOP), "scores of all the labels"),
        (lambda: metrics.micro_f1(Y, TOP), "is a top k"),
        (lambda: soft.precision_at_k(Y, TOP, k=1), "is a top k"),
        (lambda: metrics.one_error(Y[:9], TOP), "same rows"),
        (lambda: metrics.one_error(Y[:, :50], TOP), "but y has 0 to 49"),
        (lambda: metrics.one_error(Y, TOP, known=SCORES > 0), "without known="),
        (lambda: metrics.micro_f1(Y, Y / 2), "predictions, not scores"),
        (lambda: metrics.micro_f1(2 * Y, Y), "has the values 0, 2"),
    ],
)
def test_misuse_is_named(use, message):
    with pytest.raises(ValueError, match=message):
        use()
