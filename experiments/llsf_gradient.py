"""Tuning LLSF's α and β by gradient, against a grid.

    python experiments/llsf_gradient.py --plot llsf-gradient.svg

Both tune on one inner 80/20 split of each split's training rows, then refit on all of them. The
grid is {2^−10, 2^−8, …, 2^−2}². The gradient method starts at its centre and takes Adam steps on
(log₂ α, log₂ β) up soft micro F1. Each keeps the point with the best hard validation micro F1.
"""

import argparse
import time
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from common import SIX, reference_splits
from jax import Array
from matplotlib.figure import Figure

import mljax
from mljax import llsf, metrics

EXPONENTS = np.array([(a, b) for a in range(-10, 0, 2) for b in range(-10, 0, 2)], np.float32)
STEPS = 12
LEARNING_RATE = 1.0
TEMPERATURE = 0.1


def validate(exponents: Array, x: Array, y: Array, inner: Array) -> tuple[Array, Array]:
    """Soft and hard micro F1 on the rows outside `inner`."""
    params = llsf.fit(x, y, where=inner, alpha=2 ** exponents[0], beta=2 ** exponents[1])
    scores, cut = llsf.scores(params, x), llsf.threshold(params)
    soft = metrics.soft.micro_f1(y, scores, temperature=TEMPERATURE, threshold=cut, where=~inner)
    return soft, jnp.where(params.converged, metrics.micro_f1(y, scores >= cut, where=~inner), 0)


@jax.jit
def by_grid(x: Array, y: Array, inner: Array) -> Array:
    _, hard = jax.vmap(validate, (0, None, None, None))(EXPONENTS, x, y, inner)
    return jnp.asarray(EXPONENTS)[hard.argmax()]


@jax.jit
def by_gradient(x: Array, y: Array, inner: Array) -> Array:
    adam = optax.chain(optax.zero_nans(), optax.adam(LEARNING_RATE))

    def step(carry: tuple, _: None) -> tuple:
        exponents, state = carry
        gradient, hard = jax.grad(validate, has_aux=True)(exponents, x, y, inner)
        updates, state = adam.update(-gradient, state)
        return (exponents + updates, state), (exponents, hard)

    start = jnp.full(2, -6.0)
    _, (path, hard) = jax.lax.scan(step, (start, adam.init(start)), length=STEPS)
    return path[hard.argmax()]


def trials(name: str, method: str, tune: Callable) -> list[dict]:
    data, records = mljax.data.load(name), []
    compiled = None
    for split, train in enumerate(reference_splits(len(data.x))):
        x, y = data.x[train].astype(np.float32), data.y[train]
        inner = mljax.splits.holdout(jax.random.key(split), len(x), repeats=1)[0]
        compiled = compiled or tune.lower(x, y, inner).compile()
        started = time.perf_counter()
        log_alpha, log_beta = np.asarray(compiled(x, y, inner))
        seconds = time.perf_counter() - started
        params = llsf.fit(x, y, alpha=2**log_alpha, beta=2**log_beta)
        f1 = float(metrics.micro_f1(data.y, llsf.predict(params, data.x), where=~train))
        records.append(
            {"data": name, "method": method, "micro_f1": f1, "seconds": seconds}
            | {"log2_alpha": log_alpha, "log2_beta": log_beta}
        )
    return records


def plot(table: pd.DataFrame, path: str) -> None:
    figure = Figure(figsize=(8, 3), layout="constrained")
    quality, cost = figure.subplots(1, 2, sharey=True)
    for row, (_, runs) in enumerate(table.groupby("data", sort=False)):
        grid, gradient = (runs[runs.method == method] for method in ("grid", "gradient"))
        gains = gradient.micro_f1.to_numpy() - grid.micro_f1.to_numpy()
        quality.plot(gains, np.full(len(gains), row), "o", color="C0", alpha=0.35)
        quality.plot(gains.mean(), row, "|", color="C0", markersize=16, markeredgewidth=2)
        for shift, color, some in ((-0.2, "0.6", grid), (0.2, "C0", gradient)):
            label = some.method.iloc[0] if row == 0 else None
            cost.barh(row + shift, some.seconds.mean(), 0.38, color=color, label=label)
    names = table.data.unique()
    quality.axvline(0, color="0.6", linewidth=1)
    quality.set_yticks(range(len(names)), names)
    quality.set(xlabel="Test micro F1: gradient − grid, per split", ylim=(len(names) - 0.5, -0.5))
    cost.set(xlabel="Seconds to tune one split, without compiling")
    cost.legend(frameon=False)
    figure.savefig(path, metadata={"Date": None} if path.endswith(".svg") else None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="*", default=SIX)
    parser.add_argument("--plot", nargs="*", default=[], help="figure files to write")
    arguments = parser.parse_args()
    table = pd.DataFrame(
        record
        for name in arguments.data
        for method, tune in (("grid", by_grid), ("gradient", by_gradient))
        for record in trials(name, method, tune)
    )
    print(table.groupby(["data", "method"], sort=False).mean().to_string(float_format="%.4f"))
    for path in arguments.plot:
        plot(table, path)


if __name__ == "__main__":
    main()
