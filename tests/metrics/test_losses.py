from functools import cache, partial

import jax
import numpy as np
import pytest
from scipy.special import expit

from mljax.metrics import losses
from tests.metrics.oracles import case

close = partial(np.testing.assert_allclose, rtol=1e-5, atol=1e-6)


def asymmetric(y, s, gamma_positive=0, gamma_negative=4, margin=0.05):
    p, q = expit(s), np.maximum(expit(s) - margin, 0)
    true, false = (1 - p) ** gamma_positive * np.log(p), q**gamma_negative * np.log(1 - q)
    return -(y * true + (1 - y) * false).sum(1)


def sigmoid_f1(y, s, beta=1, eta=0):
    p = expit(beta * (s + eta))
    tp, fp, fn = (p * y).sum(0), (p * (1 - y)).sum(0), ((1 - p) * y).sum(0)
    return 1 - 2 * tp / (2 * tp + fp + fn)


def lsep(y, s):
    pairs = y[:, :, None] * (1 - y)[:, None] * np.exp(s[:, None] - s[:, :, None])
    return np.log1p(pairs.sum((1, 2)))


PLAIN = {
    "cross_entropy": lambda y, s: -(y * np.log(expit(s)) + (1 - y) * np.log(expit(-s))).sum(1),
    "hinge": lambda y, s: np.maximum(1 - (2 * y - 1) * s, 0).sum(1),
    "lsep": lsep,
    "zlpr": lambda y, s: np.log1p((y / np.exp(s)).sum(1)) + np.log1p(((1 - y) * np.exp(s)).sum(1)),
    "asymmetric": asymmetric,
    "sigmoid_f1": sigmoid_f1,
}


@cache
def with_gradient(name):
    return jax.jit(jax.value_and_grad(getattr(losses, name), 1))


@pytest.mark.parametrize(
    "name, options",
    [
        *((name, {}) for name in losses.__all__),
        ("asymmetric", {"gamma_positive": 1.0, "gamma_negative": 0.5, "margin": 0.3}),
        ("asymmetric", {"gamma_positive": 0.0, "gamma_negative": 0.0, "margin": 0.0}),
        ("sigmoid_f1", {"beta": 3.0, "eta": 0.5}),
    ],
)
def test_values_and_gradients_match_plain_numpy(name, options):
    y, scores, where = case(0)
    direction = case(1)[1].astype(float)
    for labels in [y + 0.0] if name == "hinge" else [y + 0.0, 0.8 * y + 0.1]:
        plain = [
            PLAIN[name](labels[where], (scores + step * direction)[where], **options).mean()
            for step in (-1e-6, 0, 1e-6)
        ]
        spoiled = (np.where(where[:, None], values, np.nan) for values in (labels, scores))
        value, gradient = with_gradient(name)(*spoiled, where=where, **options)
        close(value, plain[1])
        close((gradient * direction).sum(), (plain[2] - plain[0]) / 2e-6, rtol=1e-4)


@pytest.mark.parametrize(
    "name, all_wrong",
    [
        ("cross_entropy", 5e4),
        ("hinge", 5e4 + 5),
        ("lsep", 2e4 + np.log(4)),
        ("zlpr", 2e4 + np.log(4)),
        ("asymmetric", 1e4 - 4 * 0.95**4 * np.log(0.05)),
        ("sigmoid_f1", 1),
    ],
)
def test_stable_at_scores_of_ten_thousand(name, all_wrong):
    y, _, where = case(0)
    one_each = np.eye(5)[np.arange(12) % 5]
    for sign, expected in ((1, 0), (-1, all_wrong)):
        scores = sign * 1e4 * (2 * one_each - 1)
        close(with_gradient(name)(one_each, scores, where=where | True)[0], expected)
        for labels in (one_each, y + 0.0):  # The second has an empty and a full row.
            value, gradient = with_gradient(name)(labels, scores, where=where)
            assert np.isfinite(value) and np.isfinite(gradient).all()


def test_values_per_row():
    y, scores, _ = case(0)
    close(losses.lsep(y, scores, average=False), lsep(y + 0.0, scores))


@pytest.mark.parametrize(
    "loss, message",
    [
        (partial(losses.asymmetric, margin=2), "margin must be at most 1"),
        (partial(losses.asymmetric, gamma_negative=-1), "gamma_negative must be at least 0"),
        (partial(losses.sigmoid_f1, beta=0), "beta must be positive"),
        (lambda y, s: losses.hinge(y / 2, s), "y must hold 0/1"),
        (lambda y, s: losses.zlpr(s, y), "y must hold 0/1"),
    ],
)
def test_bad_input(loss, message):
    with pytest.raises(ValueError, match=message):
        loss(*case(0)[:2])
