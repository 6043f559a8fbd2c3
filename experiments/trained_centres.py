"""LIFT whose centres are trained end to end: on cross-entropy, and then on an annealed soft F1.

LIFT finds each label's centres by k-means, and classifies the distances to them. Here the gradient
moves the centres too. It uses only public names, and one setting for all data sets.

    python experiments/trained_centres.py [DATA ...]
"""

import sys
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from common import SIX, reference_splits, show

import mljax
from mljax import lift, metrics

STEPS = 200  # Of each stage.
KEY = jax.random.key(0)


def distances(x: jax.Array, centres: jax.Array) -> jax.Array:
    squares = jnp.square(x).sum(1, keepdims=True) - 2 * x @ centres.T + jnp.square(centres).sum(1)
    return jnp.sqrt(jnp.maximum(squares, 1e-6))  # A root has no finite gradient at 0.


def start(x: np.ndarray, y: np.ndarray) -> tuple[dict, dict]:
    """What is trained, which begins at LIFT's centres, and what stays fixed."""
    clusters = lift.cluster(x, y, key=KEY)
    each = [lift.centres(clusters, label) for label in range(y.shape[1])]
    # The labels have unequal numbers of centres, so all stand in one matrix, each with its owner.
    centres, owners = np.vstack(each), np.eye(len(each)).repeat(list(map(len, each)), 0)
    log_odds = np.log((y.sum(0) + 1) / (len(y) - y.sum(0) + 1))
    z = distances(x, centres)
    trained = {"moves": np.zeros_like(centres), "weights": np.zeros(len(centres)), "bias": log_odds}
    fixed = {"centres": centres, "owners": owners, "mean": z.mean(0), "spread": z.std(0).mean()}
    return trained, fixed


def logits(trained: dict, fixed: dict, x: jax.Array) -> jax.Array:
    # In units of the distances' spread, one learning rate suits features of any scale.
    centres = fixed["centres"] + fixed["spread"] * trained["moves"]
    z = (distances(x, centres) - fixed["mean"]) / fixed["spread"]
    return (z * trained["weights"]) @ fixed["owners"] + trained["bias"]


def cross_entropy(y: jax.Array, scores: jax.Array, step: jax.Array) -> jax.Array:
    return metrics.losses.cross_entropy(y, scores)


def annealed_f1(y: jax.Array, scores: jax.Array, step: jax.Array) -> jax.Array:
    temperature = optax.linear_schedule(1.0, 0.1, STEPS)(step)
    return 1 - metrics.soft.micro_f1(y, scores, temperature=temperature)


# Long steps would saturate the soft metric, which then has no gradient to come back by.
STAGES = {"cross-entropy": (cross_entropy, 0.05), "then soft F1": (annealed_f1, 0.005)}


@partial(jax.jit, static_argnames=("loss", "moves_centres"))
def train(
    loss: Callable,
    rate: float,
    trained: dict,
    fixed: dict,
    x: jax.Array,
    y: jax.Array,
    moves_centres: bool,
) -> dict:
    adam = optax.adam(optax.cosine_decay_schedule(rate, STEPS))

    def objective(trained: dict, step: jax.Array) -> jax.Array:
        if not moves_centres:
            trained = trained | {"moves": jax.lax.stop_gradient(trained["moves"])}
        return loss(y, logits(trained, fixed, x), step)

    def update(carry: tuple, step: jax.Array) -> tuple:
        trained, state = carry
        changes, state = adam.update(jax.grad(objective)(trained, step), state)
        return (optax.apply_updates(trained, changes), state), None

    return jax.lax.scan(update, (trained, adam.init(trained)), jnp.arange(STEPS))[0][0]


def compare(name: str) -> dict[str, float]:
    """Each method's micro F1 on the test rows of the first split."""
    data = mljax.data.load(name)
    rows = reference_splits(len(data.y))[0]
    x, y, test_f1 = data.x[rows], data.y[rows], partial(metrics.micro_f1, data.y[~rows])
    found = {"LIFT": test_f1(lift.predict(lift.fit(x, y, key=KEY), data.x[~rows]))}
    first, fixed = start(x, y)
    for centres, moves_centres in (("Fixed centres", False), ("Trained centres", True)):
        trained = first
        for stage, (loss, rate) in STAGES.items():
            trained = train(loss, rate, trained, fixed, x, y, moves_centres)
            found[f"{centres}, {stage}"] = test_f1(logits(trained, fixed, data.x[~rows]) > 0)
    return {method: float(value) for method, value in found.items()}


if __name__ == "__main__":
    table = pd.DataFrame({name: compare(name) for name in sys.argv[1:] or SIX})
    show("Micro F1", table.assign(Mean=table.mean(axis=1)).map("{:.3f}".format))
