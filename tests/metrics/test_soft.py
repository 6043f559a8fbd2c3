from functools import cache, partial

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.special import expit, softmax

from mljax import metrics, thresholds
from mljax.metrics import _smooth, soft
from tests.metrics.oracles import RANKING, SET, case

close = partial(np.testing.assert_allclose, rtol=1e-5, atol=1e-6)
each_metric = pytest.mark.parametrize("name", SET + RANKING)


def hard(name, y, scores, **options):
    return getattr(metrics, name)(y, scores > 0 if name in SET else scores, **options)


@cache
def with_gradients(name, straight_through=False):
    """The value, and its gradients in the scores and the temperature."""

    def value(y, scores, temperature, where):
        function = partial(getattr(soft, name), straight_through=straight_through)
        return function(y, scores, temperature=temperature, where=where)

    compiled = jax.jit(jax.value_and_grad(value, (1, 2)))
    return lambda y, *rest: compiled(np.float32(y), *rest)


def formula(name, y, scores, temperature):
    y, z = y.astype(float), scores.astype(float) / temperature
    if name in SET:
        p = expit(z)
        if name in ("hamming_loss", "subset_accuracy"):
            wrong = y + p - 2 * y * p
            return wrong.mean() if name == "hamming_loss" else (1 - wrong).prod(1).mean()
        axis = {"example": 1, "label": 0, "micro": None}[name.split("_")[0]]
        hits, sizes = (y * p).sum(axis), (y + p).sum(axis)
        top, bottom = (2 * hits, sizes) if name.endswith("f1") else (hits, sizes - hits)
        return np.mean(top / np.maximum(bottom, 1))
    values = []
    for t, s in zip(y, z, strict=True):
        others = 1 - np.eye(len(s))
        above = expit(s[:, None] - s) * others
        rank = 1 + above.sum(0)
        if t.max() > 0 and t.min() < 1:
            values.append(
                {
                    "one_error": softmax(s) @ (1 - t),
                    "coverage": softmax(-s[t > 0]) @ rank[t > 0] - 1,
                    "ranking_loss": (1 - t) @ above @ t / ((1 - t) @ others @ t),
                    "average_precision": t @ ((1 + t @ above) / rank) / t.sum(),
                }[name]
            )
    return np.mean(values)


@each_metric
def test_values_and_gradients_match_the_formulas(name):
    y, scores, where = case(0)
    y = y if name == "coverage" else np.where(y, 0.9, 0.2 * (scores > 0))
    direction = case(1)[1].astype(float)
    value, (gradient, slope) = with_gradients(name)(y, scores, 0.7, where)

    def expected(step=0.0, temperature=0.7):
        return formula(name, y[where], (scores + step * direction)[where], temperature)

    close(value, expected())
    close((gradient * direction).sum(), (expected(1e-6) - expected(-1e-6)) / 2e-6, rtol=1e-4)
    close(slope, (expected(0, 0.7 + 1e-6) - expected(0, 0.7 - 1e-6)) / 2e-6, rtol=1e-4)


@each_metric
def test_the_cold_limit_is_the_hard_metric(name):
    for seed in range(5):
        y, scores, where = case(seed)
        scores[0] -= 9  # Nothing is true or predicted: 0/0.
        scores[2] = np.where(y[2], 9, -9) + scores[2]
        close(with_gradients(name)(y, scores, 1e-4, where)[0], hard(name, y, scores, where=where))


@given(
    arrays(bool, (12, 5), fill=st.nothing()),
    arrays(np.float32, (12, 5), elements=st.floats(width=32, allow_nan=False)),
    st.sampled_from([1e-6, 0.01, 1.0, 1e6]),
)
def test_values_stay_in_range_and_gradients_stay_finite(y, scores, temperature):
    first, _, where = case(0)
    y[:3], scores[~where] = first[:3], np.nan  # An empty, a full and a mixed row.
    for name in SET + RANKING:
        value, (gradient, slope) = with_gradients(name)(y, scores, temperature, where)
        assert 0 <= value <= (4 if name == "coverage" else 1), name
        assert np.isfinite(gradient).all() and np.isfinite(slope), name
        assert not np.any(np.asarray(gradient)[~where]), name


@each_metric
def test_gradients_are_finite_with_no_label_or_no_row(name):
    y, scores, where = case(0)
    for labels, rows in ((y & False, where), (y | True, where), (y, where & False)):
        _, (gradient, slope) = with_gradients(name)(labels, scores, 1.0, rows)
        assert np.isfinite(gradient).all() and np.isfinite(slope)


@pytest.mark.parametrize("name", ["example_f1", "subset_accuracy", "one_error", "ranking_loss"])
def test_straight_through_has_the_hard_value_and_the_soft_gradient(name):
    y, scores, where = case(0)
    scores = scores.round()
    value, (gradient, _) = with_gradients(name, True)(y, scores, 1.0, where)
    close(value, hard(name, y, scores, where=where))
    close(gradient, with_gradients(name)(y, scores, 1.0, where)[1][0])
    assert np.any(gradient)


@pytest.mark.parametrize("name", ["micro_f1", "one_error", "coverage", "average_precision"])
def test_nan_scores_and_bad_traced_temperatures_give_nan(name):
    y, scores, where = case(0)
    assert np.isnan(with_gradients(name)(y, scores, -1.0, where)[0])
    scores[2, 0] = np.nan
    assert np.isnan(with_gradients(name)(y, scores, 1.0, where)[0])


def test_thresholds_signed_labels_and_leading_axes():
    y, scores, _ = case(0)
    cuts = np.float32([[0, 1, -1, 0.5, 2], [1, 1, 1, 1, 1]])
    expected = [formula("label_f1", y, scores - cut, 1) for cut in cuts]
    close(soft.label_f1(2.0 * y - 1, scores, threshold=cuts), expected)
    expected = [formula("coverage", y, scores - cut, 1) for cut in cuts]
    close(soft.coverage(y, scores - cuts[:, None]), expected)


def test_row_blocks_bound_the_gradients_memory(monkeypatch):
    y, scores, _ = case(0, rows=203, labels=64)
    monkeypatch.setattr(_smooth, "BLOCK_PAIRS", 4 * 64**2)
    compiled = jax.jit(jax.value_and_grad(soft.average_precision, 1)).lower(y, scores).compile()
    close(compiled(y, scores)[0], formula("average_precision", y, scores, 1))
    assert compiled.memory_analysis().temp_size_in_bytes < 203 * 64**2 * 4 / 2


@each_metric
@pytest.mark.parametrize("temperature", [0, -1.0, np.nan])
def test_the_temperature_must_be_positive(name, temperature):
    with pytest.raises(ValueError, match="temperature must be"):
        getattr(soft, name)(*case(0)[:2], temperature=temperature)


def test_bad_labels():
    y, scores, _ = case(0)
    with pytest.raises(ValueError, match=r"soft labels in \[0, 1\], but ranges from 0 to 1.5"):
        soft.micro_f1(1.5 * y, scores)
    with pytest.raises(ValueError, match="y must hold 0/1"):
        soft.coverage(0.9 * y, scores)


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("batch", [(), (2,)])
def test_a_threshold_for_each_row_or_cell_is_taken_from_its_scores(width, batch):
    rng = np.random.default_rng(0)
    scores, cuts = rng.random((*batch, 5, 3)), rng.random((5, width))
    y = rng.random((5, 3)) < 0.5
    expected = soft.micro_f1(y, scores - cuts)
    assert expected.shape == batch
    close(soft.micro_f1(y, scores, threshold=cuts), expected)
    with pytest.raises(ValueError, match="one for each row"):
        thresholds.fixed(y, scores, threshold=cuts)
