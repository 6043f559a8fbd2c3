from functools import partial

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn import metrics as sk

from mljax import metrics
from mljax.metrics import _ranks
from tests.metrics.oracles import RANKING, SET, case, per_row

SHAPE = (12, 5)
AT_K = ["precision_at_k", "ndcg_at_k"]
RATIOS = {
    f"{per}_{what}": partial(function, average=average)
    for per, average in [("example", "samples"), ("label", "macro"), ("micro", "micro")]
    for what, function in [
        ("accuracy", sk.jaccard_score),
        ("f1", sk.f1_score),
        ("precision", sk.precision_score),
        ("recall", sk.recall_score),
    ]
    if (per, what) != ("micro", "accuracy")
}
ALL = [*SET, *RANKING, *AT_K, "macro_auc", "micro_auc"]

EXTREMES = np.float32([-np.inf, -3e38, -1.0, -0.0, 0.0, 1e-30, 2.0, 2e38, 3e38, np.inf])

any_labels = arrays(bool, SHAPE, fill=st.nothing())
# With a row and a label that are neither all true nor all false, every metric has a value.
mixed_labels = any_labels.map(lambda y: np.vstack([np.eye(2, SHAPE[1], dtype=bool), y[2:]]))
tied_scores = arrays(
    np.float32,
    SHAPE,
    elements=st.sampled_from(list(EXTREMES)),
    fill=st.nothing(),
)
close = partial(np.testing.assert_allclose, rtol=1e-5, atol=1e-6, equal_nan=False)
# For values per row or label, where the oracle or a hand case says which are left out.
close_with_gaps = partial(close, equal_nan=True)


def measure(name, y, scores, **options):
    """Any metric, from scores."""
    options |= {"k": 3} if name in AT_K else {}
    return getattr(metrics, name)(y, scores > 0 if name in SET else scores, **options)


@pytest.mark.parametrize("name", RATIOS)
def test_ratios_match_scikit_learn(name):
    y, scores, where = case(0)
    predicted = scores > 0
    y[:, -1] = predicted[:, -1] = predicted[0] = False
    for zero_division in (0, 1):
        expected = RATIOS[name](y[where], predicted[where], zero_division=zero_division)
        value = getattr(metrics, name)(y, predicted, where=where, zero_division=zero_division)
        close(value, expected)


def test_other_metrics_match_scikit_learn():
    y, scores, _ = case(1)
    predicted = np.where(np.arange(12)[:, None] < 4, y, scores > 0)
    close(metrics.subset_accuracy(y, predicted), sk.accuracy_score(y, predicted))
    close(metrics.hamming_loss(y, predicted), sk.hamming_loss(y, predicted))
    ranked = y.any(1) & ~y.all(1)
    close(metrics.ndcg_at_k(y, scores, k=3), sk.ndcg_score(y[ranked], scores[ranked], k=3))
    for values in (scores, scores.round()):
        rows = y[ranked], values[ranked]
        close(metrics.coverage(y, values), sk.coverage_error(*rows) - 1)
        close(metrics.ranking_loss(y, values), sk.label_ranking_loss(*rows))
        close(metrics.average_precision(y, values), sk.label_ranking_average_precision_score(*rows))
        close(metrics.macro_auc(y, values), sk.roc_auc_score(y, values))
        close(metrics.micro_auc(y, values), sk.roc_auc_score(y, values, average="micro"))


@given(any_labels, tied_scores)
def test_ties_and_extreme_scores_follow_the_definitions(y, scores):
    for name in RANKING + AT_K:
        close_with_gaps(measure(name, y, scores, average=False), per_row(name, y, scores, k=3))


@pytest.mark.parametrize("labels", [_ranks.FUSED_LIMIT + 1, _ranks.PAIRWISE_LIMIT + 1])
@pytest.mark.parametrize("name", ["ranking_loss", "average_precision"])
def test_many_labels_follow_the_definitions(name, labels):
    y, scores, _ = case(2, labels=labels)
    scores = np.where(np.abs(scores) > 1.8, scores * np.inf, scores.round(1))
    close_with_gaps(measure(name, y, scores, average=False), per_row(name, y, scores, k=3))


def test_ranks_of_many_labels_are_not_quadratic():
    y, scores, _ = case(0, labels=983)
    program = jax.jit(metrics.average_precision).lower(y, scores).as_text()
    assert "top_k" in program and "983x983" not in program and "while" not in program


@given(mixed_labels, tied_scores, st.permutations(range(SHAPE[1])))
def test_column_order_never_matters(y, scores, order):
    for name in ALL:
        close(measure(name, y[:, order], scores[:, order]), measure(name, y, scores))


@given(mixed_labels, tied_scores, st.permutations(range(2, SHAPE[0])))
def test_a_mask_equals_slicing_whatever_the_other_rows_hold(y, scores, order):
    where = np.array([0, 1, *order]) < 8
    spoiled = [np.where(where[:, None], values, np.nan) for values in (y, scores)]
    for name in ALL:
        expected = measure(name, y[where], scores[where])
        close(measure(name, *spoiled, where=where), expected)


@pytest.mark.parametrize("name", ALL)
def test_leading_axes_and_vmap_equal_a_loop(name):
    y, _, where = case(0)
    scores, masks = np.stack([case(s)[1] for s in (1, 2, 3)]), np.stack([where, where[::-1]])
    expected = [[measure(name, y, values, where=mask) for values in scores] for mask in masks]

    @jax.jit
    def both(y, scores, masks):
        mapped = jax.vmap(lambda mask: measure(name, y, scores, where=mask))(masks)
        return measure(name, y, scores, where=masks[:, None]), mapped

    close(both(y, scores, masks), [expected, expected])


def test_values_per_row_and_per_label():
    y, predicted, where = (
        [[1, 1, 0], [0, 1, 0], [1, 1, 1]],
        [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
        [1, 1, 0],
    )
    each = {"where": where, "average": False}
    close_with_gaps(metrics.example_f1(y, predicted, **each), [2 / 3, 1, np.nan])
    close_with_gaps(metrics.hamming_loss(y, predicted, **each), [1 / 3, 0, np.nan])
    close(metrics.label_accuracy(y, predicted, **each), [1, 1 / 2, 0])
    close(metrics.micro_f1(y, predicted, **each), [1, 2 / 3, 0])


def test_macro_auc_leaves_out_constant_labels():
    y, scores, _ = case(0)
    y[:, 3], y[:, 4] = True, False
    each = sk.roc_auc_score(y[:, :3], scores[:, :3], average=None)
    close(metrics.macro_auc(y, scores), each.mean())
    close_with_gaps(metrics.macro_auc(y, scores, average=False), [*each, np.nan, np.nan])


@pytest.mark.parametrize("name", ALL)
def test_no_counted_row_or_a_nan_score_gives_nan(name):
    y, scores, where = case(0)
    assert np.isnan(measure(name, y, scores, where=np.zeros_like(where)))
    if name not in SET:
        assert np.isnan(measure(name, np.zeros_like(y), scores))
        assert np.isnan(measure(name, y & ~where[:, None], scores, where=where))
        scores[2, 3] = np.nan
        assert np.isnan(measure(name, y, scores))


@pytest.mark.parametrize(
    "scores", [[[1e300, 1e200, 0]], [[1 + 1e-12, 1, 0]], [[2**40 + 1, 2**40, 0]]]
)
def test_scores_that_float32_would_merge_keep_their_order(scores):
    assert metrics.ranking_loss([[1, 0, 0]], scores) == 0
    assert metrics.micro_auc([[1, 0, 0]], scores) == 1


def test_label_encodings_agree():
    y, scores, _ = case(0)
    expected = metrics.micro_f1(y, scores > 0)
    for encode in (lambda b: b.astype(np.uint8), lambda b: 2.0 * b - 1, np.ndarray.tolist):
        assert metrics.micro_f1(encode(y), encode(scores > 0)) == expected
    assert jax.jit(metrics.micro_f1)(2.0 * y - 1, np.sign(scores)) == expected


def test_traced_scores_make_a_set_metric_nan():
    y, scores, _ = case(0)
    assert np.isnan(jax.jit(metrics.micro_f1)(y, scores))
    assert np.isnan(jax.jit(metrics.micro_f1)(y, np.clip(scores, -1, 1).round()))  # −1, 0 and 1.


def test_x64(x64):
    y, scores, _ = case(0)
    value = metrics.average_precision(y, scores.astype(float))
    assert value.dtype == np.float64
    assert float(value) == pytest.approx(np.nanmean(per_row("average_precision", y, scores)), 1e-12)


def test_all_lower_for_accelerators():
    y, scores, _ = case(0, labels=600)
    function = jax.jit(lambda y, scores: [measure(name, y, scores) for name in ALL])
    assert (
        "f64" not in jax.export.export(function, platforms=["tpu", "cuda"])(y, scores).mlir_module()
    )


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda y, s: metrics.micro_f1(y, s), "takes predictions, not scores"),
        (lambda y, s: metrics.coverage(2 * y, s), "y must hold 0/1.* 0, 2"),
        (lambda y, s: metrics.coverage(y, s.T), r"shapes \(12, 5\) and \(5, 12\)"),
        (lambda y, s: metrics.coverage(y[0], s[0]), r"Pass y\[None\]"),
        (lambda y, s: metrics.coverage([y, y], [s, s, s]), "must broadcast"),
        (lambda y, s: metrics.coverage(y, s, where=[True]), r"where must have shape \(..., 12\)"),
        (lambda y, s: metrics.coverage(y, s, where=np.arange(12)), "boolean mask"),
        (lambda y, s: metrics.label_f1(y, y, average="macro"), "average must be True or False"),
        (lambda y, s: metrics.label_f1(y, y, zero_division=2), "zero_division must be at most 1"),
        (lambda y, s: metrics.precision_at_k(y, s, k=6), "at most the 5 labels"),
        (lambda y, s: metrics.ndcg_at_k(y, s, k=0), "k must be at least 1"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call(*case(0)[:2])
