from functools import partial

import jax
import numpy as np
import optax
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

import mljax
from mljax import metrics, mlp
from mljax.metrics import registry

KEY = jax.random.key(0)
rng = np.random.default_rng(0)
X = rng.normal(size=(120, 3)).astype(np.float32)
Y = X @ rng.normal(size=(3, 3)) + rng.normal(size=(120, 3)) > [0, 1, 2]
linear = partial(mlp.fit, hidden=())


@pytest.mark.parametrize(
    "options",
    [{"learning_rate": 0.1}, {"optimizer": optax.lbfgs(), "steps": 30}],
    ids=["adam", "lbfgs"],
)
def test_linear_cross_entropy_is_logistic_regression(options):
    params = linear(X, Y, weight_decay=0.02, **options)
    model = LogisticRegression(C=1 / (0.02 * len(X)), tol=1e-8)
    expected = np.transpose([model.fit(X, column).decision_function(X) for column in Y.T])
    np.testing.assert_allclose(mlp.scores(params, X), expected, atol=5e-3)
    penalty = 0.01 * np.square(params.layers[0].weights).sum()
    objective = metrics.losses.cross_entropy(Y, expected) + penalty
    np.testing.assert_allclose(params.objective, objective, rtol=1e-3)
    assert params.converged


def squared_error(y, logits, *, where):
    return ((y - logits) ** 2).sum(1).mean(where=where) / 2


def test_a_users_loss_and_optimizer_give_ridge_regression_or_say_that_they_did_not():
    fit = partial(linear, X, Y, loss=squared_error, optimizer=optax.sgd, weight_decay=0.1)
    params = fit(learning_rate=0.3)
    expected = Ridge(alpha=0.1 * len(X)).fit(X, Y).predict(X)
    np.testing.assert_allclose(mlp.scores(params, X), expected, atol=1e-5)
    assert params.converged and params.steps == 300
    assert not fit(learning_rate=1e-3).converged
    assert not fit(learning_rate=10.0).converged


def test_a_hidden_layer_learns_what_a_line_cannot():
    y = X * np.roll(X, 1, axis=1) > 0
    deep, flat = mlp.fit(X, y, key=KEY, hidden=[16, 8]), linear(X, y)
    assert metrics.hamming_loss(y, mlp.predict(deep, X)) < 0.05
    assert metrics.hamming_loss(y, mlp.predict(flat, X)) > 0.3


@pytest.mark.slow
def test_soft_f1_does_not_collapse_to_a_constant_on_frequent_labels():
    data = mljax.data.load("digits")
    x, y = data.x[:400] / 16, data.y[:400]  # Weight decay wins only on features this small.
    params = mlp.fit(x, y, key=KEY, loss="soft_micro_f1")
    assert metrics.label_f1(y, mlp.predict(params, x)) > 0.92  # All true gives 0.83.
    penalty = 1e-4 / 2 * sum(np.square(layer.weights).sum() for layer in params.layers)
    objective = 1 - metrics.soft.micro_f1(y, mlp.scores(params, x)) + penalty
    np.testing.assert_allclose(params.objective, objective, rtol=1e-4)


def test_soft_f1_raises_f1_above_cross_entropy():
    y = X + 2 * np.random.default_rng(1).normal(size=X.shape) > 2
    f1 = [
        metrics.label_f1(y, mlp.predict(linear(X, y, loss=loss, learning_rate=0.1), X))
        for loss in ("cross_entropy", metrics.soft.label_f1)
    ]
    assert f1[1] > f1[0] + 0.1


@pytest.mark.parametrize("name", [name for name in registry.LOSSES if "psp" not in name])
def test_every_named_loss_prefers_the_truth(name):
    loss = registry.resolve_loss(name.replace("@K", "@1"))
    y = np.eye(3)[[0, 1, 2, 0]]
    right, wrong = jax.jit(lambda: [loss.function(y, s * (y - 0.5), where=None) for s in (4, -4)])()
    assert (right > wrong) == loss.higher_is_better


def test_a_metrics_plain_name_means_its_soft_version():
    assert registry.resolve_loss("micro_f1") == registry.resolve_loss(metrics.soft.micro_f1)
    assert registry.resolve_loss(partial(metrics.soft.micro_f1, temperature=2)).higher_is_better
    assert not registry.resolve_loss(lambda y, s, where: 0).higher_is_better


@pytest.mark.slow
def test_the_three_traced_hyperparameters_sweep():
    train = np.arange(len(X)) < 90
    fixed = {"loss": "soft_label_f1", "hidden": ()}
    grid = {"learning_rate": [0.01, 0.1], "weight_decay": [0.0, 0.1], "temperature": [0.5, 2.0]}
    grid |= {name: [value] for name, value in fixed.items()}
    result = mljax.sweep(mlp, X, Y, train[None], grid=grid, metrics=["micro_f1"], keep_scores=True)
    for setting, scores in zip(result.settings, result.scores[0], strict=True):
        expected = mlp.scores(mlp.fit(X, Y, where=train, **setting), X)
        np.testing.assert_allclose(scores, expected, rtol=1e-3, atol=1e-3)
    assert len(np.unique(result.scores[0, :, 0, 0].round(3))) == 8


@pytest.mark.parametrize(
    "options, message",
    [
        ({"loss": partial(metrics.losses.zlpr, average=False)}, r"scalar.*shape \(120,\)"),
        ({"loss": "zlrp"}, "Did you mean 'zlpr'"),
        ({"loss": metrics.micro_f1}, "no gradient"),
        ({"loss": optax.hinge_loss}, "where"),
        ({"temperature": 0}, "temperature must be positive"),
        ({"weight_decay": -1}, "weight_decay must be at least 0"),
        ({"optimizer": "adam"}, "optax transformation"),
        ({"optimizer": optax.sgd(1.0), "learning_rate": 0.1}, "learning_rate has no effect"),
        ({"hidden": (8, 0)}, "hidden must be at least 1"),
        ({"hidden": 8}, "needs key"),
        ({"steps": 0}, "steps must be at least 1"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        linear(X, Y, **options)


def test_a_value_that_the_loss_refers_to_can_be_differentiated_and_batched(quick_compile):
    def objective(weight):
        def loss(y, logits, *, where):
            return weight * ((y - logits) ** 2).mean()

        return mlp.fit(X, Y, hidden=(), steps=3, loss=loss).objective

    below, above = jax.vmap(objective)(np.array([0.9, 1.1])).tolist()
    assert float(jax.grad(objective)(1.0)) == pytest.approx((above - below) / 0.2, rel=1e-3)
