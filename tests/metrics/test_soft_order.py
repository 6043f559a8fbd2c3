"""The soft metrics at k, and the soft AUCs."""

from functools import partial

import jax
import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import expit
from scipy.stats import laplace

from mljax import metrics
from mljax.metrics import registry, soft
from tests.metrics.oracles import case

pytestmark = pytest.mark.usefixtures("quick_compile")
close = partial(np.testing.assert_allclose, rtol=2e-5, atol=2e-6)

Y, SCORES, WHERE = case(3)
NAMES = ["precision_at_k", "recall_at_k", "ndcg_at_k", "macro_auc", "micro_auc"]


def bound(module, name, k=3):
    return partial(getattr(module, name), **({"k": k} if name.endswith("_k") else {}))


def members(z, k):
    if k in (0, len(z)):
        return np.full(len(z), k > 0)
    return expit(z - brentq(lambda level: expit(z - level).sum() - k, -99, 99))


def formula(name, y, z, k):
    def area(y, z):
        return y @ laplace.cdf(z[:, None] - z) @ (1 - y) / (y.sum() * (1 - y).sum())

    def of_row(y, z):
        if name != "ndcg_at_k":
            return y @ members(z, k) / (k if name == "precision_at_k" else y.sum())
        places = np.diff([members(z, size) for size in range(k + 1)], axis=0)
        gain = 1 / np.log2(np.arange(k) + 2)
        return gain @ places @ y / (gain @ np.clip(y.sum() - np.arange(k), 0, 1))

    if name.endswith("auc"):
        columns = (y.T, z.T) if name == "macro_auc" else ([y.ravel()], [z.ravel()])
        return np.mean(list(map(area, *columns)))
    return np.mean([of_row(*row) for row in zip(y, z, strict=True) if 0 < row[0].mean() < 1])


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("k", [1, 3, 5])
def test_formula_on_hard_and_soft_labels_and_ties(name, k):
    for y, scores in ((1.0 * Y, SCORES), (0.1 + 0.7 * Y, SCORES), (1.0 * Y, SCORES.round())):
        expected = formula(name, y[WHERE], scores[WHERE].astype(float) / 0.7, k)
        close(bound(soft, name, k)(y, scores, temperature=0.7, where=WHERE), expected)


@pytest.mark.parametrize("name", NAMES)
def test_range_and_finite_gradients_at_any_scale(name):
    def value(scores, temperature):
        return bound(soft, name)(Y, scores, temperature=temperature, where=WHERE)

    both = jax.jit(jax.value_and_grad(value, (0, 1)))
    masked = np.where(WHERE[:, None], SCORES, np.nan)
    for scores in (masked, 0 * SCORES, 1e30 * SCORES, np.inf * SCORES, 9 * np.float32(Y)):
        for temperature in (1e-6, 1.0, 1e6):
            found, (slopes, slope) = both(scores, temperature)
            assert 0 <= found <= 1 and np.isfinite(slopes).all() and np.isfinite(slope)
    slopes = both(SCORES, 1.0)[1][0]
    assert (slopes[Y] >= 0).all() and (slopes[~Y] <= 0).all() and np.abs(slopes).sum() > 0.05
    assert np.isnan(both(SCORES, -1.0)[0]) and np.isnan(both(np.nan * SCORES, 1.0)[0])


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("name", NAMES)
def test_gradients_at_ties_and_in_the_temperature(name):
    def value(scores, temperature):
        return bound(soft, name)(Y, scores, temperature=temperature)

    scores, step = SCORES.round().astype(float), 1e-7 * np.sin(SCORES.astype(float) * 99)
    slopes, slope = jax.grad(value, (0, 1))(scores, 0.5)
    rise = value(scores + step, 0.5 + 1e-7) - value(scores - step, 0.5 - 1e-7)
    close(2 * ((slopes * step).sum() + slope * 1e-7) / rise, 1)


def test_recall_at_k_by_hand_and_names():
    y, scores = [[1, 0, 1, 1], [0, 1, 0, 0], [0, 0, 0, 0]], [[4, 3, 2, 1], [1, 1, 1, 0], [0] * 4]
    close(metrics.recall_at_k(y, scores, k=2, average=False), [1 / 3, 0, np.nan])
    close(registry.resolve("recall@3").function(y, scores), (2 / 3 + 1) / 2)
    loss = registry.resolve_loss("soft_ndcg@2")
    assert (loss.name, loss.higher_is_better) == ("soft_ndcg@2", True)
    close(loss.function(y, scores), soft.ndcg_at_k(y, scores, k=2))
    with pytest.raises(ValueError, match="at most the 4 labels"):
        soft.recall_at_k(y, scores, k=5)
    with pytest.raises(ValueError, match="Unknown loss 'ndcg_at_k'"):
        registry.resolve_loss("ndcg_at_k")
