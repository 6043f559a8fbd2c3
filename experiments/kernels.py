"""How near the heaviest loops come to this machine's matrix-product rate and memory bandwidth.

    python experiments/kernels.py

A loop's time per step is the difference between a long and a short run, on random data. The
spectral step has no public name, so this script alone reaches into `mljax.ops`.
"""

import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mljax import br, llsf
from mljax.solvers.clustering import spectral

RNG = np.random.default_rng(0)


def seconds(run: Callable[[], Any]) -> float:
    times = []
    for _ in range(4):  # The first compiles.
        started = time.perf_counter()
        jax.block_until_ready(run())
        times.append(time.perf_counter() - started)
    return min(times[1:])


def per_step(run: Callable[[int], Any], few: int, many: int) -> float:
    return (seconds(lambda: run(many)) - seconds(lambda: run(few))) / (many - few)


def normal(*shape: int) -> np.ndarray:
    return RNG.standard_normal(shape, np.float32)


def spectral_cycle(rows: int, labels: int, clusters: int) -> float:
    groups = jnp.asarray(RNG.integers(2 * clusters, size=(labels, rows)))
    weights, connection = jnp.asarray(normal(labels)), jnp.array([1.0, 0, -1])

    @jax.jit
    def embed(groups: jax.Array, cycles: int) -> jax.Array:
        graph = spectral.Graph(groups, groups[0] % 2, weights, connection, clusters)
        degree, count = spectral.degrees(graph), jnp.int32(clusters)
        return spectral.embed(graph, degree, groups[0], count, clusters, -np.inf, cycles)

    return per_step(lambda cycles: embed(groups, cycles), 1, 6)


def svm_step(rows: int, features: int, labels: int) -> float:
    x, y = normal(rows, features), normal(rows, labels) > 0
    return per_step(lambda steps: br.fit(x, y, tol=0, max_steps=steps), 10, 110)


def llsf_step(features: int, labels: int) -> float:
    x, y = normal(1200, features), normal(1200, labels) > 0
    return per_step(lambda steps: llsf.fit(x, y, steps=steps), 10, 210)


def main() -> None:
    square, tall = normal(3000, 3000), normal(100_000, 1000)
    rate = 2 * 3000**3 / seconds(lambda: square @ square) / 1e9
    bandwidth = tall.nbytes / seconds(lambda: tall @ tall[0]) / 1e9
    print(f"NumPy reaches {rate:.0f} GFLOP/s in float32, and reads {bandwidth:.0f} GB/s.")
    for name, work, step, peak, unit in (
        ("Spectral cycle, m = 88", 64 * 1934 * 88**2, spectral_cycle(1934, 14, 88), rate, "GFLOP"),
        (
            "Spectral cycle, m = 320",
            64 * 8000 * 320**2,
            spectral_cycle(8000, 22, 320),
            rate,
            "GFLOP",
        ),
        ("SVM step, 75 labels", 4 * 1200 * 1000 * 75, svm_step(1200, 1000, 75), rate, "GFLOP"),
        ("SVM step, one label", 8 * 40_000 * 600, svm_step(40_000, 600, 1), bandwidth, "GB"),
        ("LLSF step, 300 labels", 2 * 1001 * 1301 * 300, llsf_step(1000, 300), rate, "GFLOP"),
    ):
        reached = work / step / 1e9
        print(f"{name}: {1e3 * step:.2f} ms, {reached:.0f} {unit}/s, {reached / peak:.0%}")


if __name__ == "__main__":
    main()
