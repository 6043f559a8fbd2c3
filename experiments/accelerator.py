"""Check a GPU or TPU in one run: that it agrees with the CPU and with itself, and then its speed.

    python experiments/accelerator.py [--learners mlknn lift] [--data yeast] [--only speed]

It needs no network and no files: the checks use digits and generated sparse rows, and the timings
generated dense rows, or the `--data` given. The exit status is 1 if a check fails. With no
accelerator it refuses, unless given --allow-cpu to try the script itself.
"""

import argparse
import multiprocessing
import os
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
from common import reference_splits, tagged_texts
from joblib import cpu_count
from scipy import sparse

import mljax

METRICS = ("micro_f1", "hamming_loss", "ranking_loss", "average_precision")
# Rounding can flip a k-means assignment, so the LIFT family agrees only in quality.
TOLERANCES = dict.fromkeys(["mlknn", "br", "llsf", "kernel_ridge", "mlp", "lazy_ridge"], 0.005)
TOLERANCES |= dict.fromkeys(["lift", "liftace", "liftpnl", "forest", "auto"], 0.02)
# The rivals are checked only when they are named, so that a whole run stays short.
USUAL = list(TOLERANCES)
TOLERANCES |= dict.fromkeys(["cc", "lp", "clr", "cml", "mlls", "rank_svm", "bpmll"], 0.005)
TOLERANCES |= dict.fromkeys(["camel", "iblr"], 0.005)
TOLERANCES |= dict.fromkeys(["ecc", "rakel", "mldt", "learned_mlknn"], 0.02)
ON_SPARSE_LABELS = {
    "mlknn on sparse labels": ("mlknn", {}),
    "lazy_ridge among all": ("lazy_ridge", {"among": "all"}),
    "lazy_ridge among nearest": ("lazy_ridge", {"among": "neighbours"}),
}
GRADIENT_TOLERANCE = 0.01  # Relative.
SCORE_TOLERANCE = 1e-4  # Products of rounded factors would miss it.
KS, PENALTIES = list(range(3, 22, 2)), [2.0**power for power in range(-10, 0, 2)]
GRIDS = {"mlknn": {"k": KS}, "llsf": {"alpha": PENALTIES, "beta": PENALTIES}, "liftpnl": {"k": KS}}
MOST_PROCESSES = 4  # For each of the three runs of the checks. Compiling is most of their work.
SLOW_SECONDS = 3


def generated_dense() -> tuple[np.ndarray, np.ndarray]:
    """3,000 × 100 in 40 overlapping clusters, with 12 labels that are on 10% to 40% of the rows."""
    rng = np.random.default_rng(0)
    x = (
        rng.normal(size=(40, 100))[rng.integers(40, size=3000)] + rng.normal(size=(3000, 100))
    ) / 10
    scores = np.tanh(x @ rng.normal(size=(100, 20))) @ rng.normal(size=(20, 12))
    scores += rng.normal(size=scores.shape)
    return x, scores.argsort(0).argsort(0) >= np.linspace(0.6, 0.9, 12) * len(x)


def generated_sparse() -> tuple[Any, np.ndarray]:
    """1,000 texts of 30 words from 3,000, of which a third are typical of a text's 5 labels."""
    rng = np.random.default_rng(0)
    y = rng.random((1000, 5)) < 0.25
    y[~y.any(1), 0] = True
    topical = [40 * rng.choice(np.flatnonzero(row), 10) + rng.integers(40, size=10) for row in y]
    words = np.hstack([topical, rng.integers(3000, size=(len(y), 20))]).ravel()
    rows, weights = np.repeat(np.arange(len(y)), 30), rng.uniform(0.1, 0.3, len(words))
    return sparse.csr_array((weights, (rows, words)), (len(y), 3000)), y


def load(name: str) -> tuple[Any, np.ndarray]:
    if name in ("dense", "sparse"):
        return generated_dense() if name == "dense" else generated_sparse()
    data = mljax.data.load(name, sparse=True, sparse_labels="auto")
    return data.x, data.y


def start(on_cpu: bool) -> None:
    if on_cpu:
        os.environ["JAX_PLATFORMS"] = "cpu"
    import jax

    jax.config.update("jax_enable_compilation_cache", False)
    warnings.simplefilter("ignore")


def processes(count: int = 1, *, on_cpu: bool = False) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), start, (on_cpu,))


def described() -> tuple[str, str]:
    import jax

    return jax.default_backend(), f"{jax.devices()[0].device_kind} with JAX {jax.__version__}"


def keep_sparse() -> None:
    """An accelerator would make so small a matrix dense, and so leave its sparse code untried."""
    from mljax.runtime import device

    device.ACCELERATOR = device.ACCELERATOR._replace(dense_entries=device.CPU.dense_entries)


def swept(learner: str, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The mean metrics and all the scores, on five splits."""
    import jax

    keep_sparse()
    x, y = load(name)
    splits, key = reference_splits(len(y)), jax.random.key(0)
    result = mljax.sweep(learner, x, y, splits, key=key, metrics=METRICS, keep_scores=True)
    return np.array([result.metrics[metric].mean() for metric in METRICS]), result.scores


def on_sparse_labels(learner: str, **setting: Any) -> tuple[np.ndarray, np.ndarray]:
    """The mean metrics of a sweep of 2,000 labels, and the scores of a single fit's top 5."""
    keep_sparse()
    x, y = tagged_texts(2000, 3000, 2000)
    splits, metrics = reference_splits(2000), (*METRICS, "precision@5", "psp@5")
    result = mljax.sweep(learner, x, y, splits, grid=[setting], metrics=metrics)
    params = getattr(mljax, learner).fit(x, y, where=splits[0], **setting)
    best = mljax.top_k(learner, params, x[~splits[0]])
    of_top = mljax.metrics.precision_at_k(y[~splits[0]], best, k=5)
    summary = np.array([*(result.metrics[metric].mean() for metric in metrics), of_top])
    return summary, np.append(summary, best.scores)


def weighted_mlknn() -> tuple[np.ndarray, np.ndarray]:
    """Its posteriors with row weights, from dense labels and from sparse ones."""
    x, y = tagged_texts(2000, 3000, 2000)
    weight = np.random.default_rng(0).uniform(0.1, 3, 2000)
    fits = (mljax.mlknn.fit(x, labels, sample_weight=weight) for labels in (y.toarray(), y))
    found = np.array([params.posterior for params in fits])
    return found.mean(1), found


def on_sharded_rows(learner: str) -> tuple[np.ndarray, np.ndarray]:
    """Soft metrics of a fit on rows that are sharded over all devices, eagerly and under `jit`."""
    import jax

    from mljax.runtime import compiler_options

    def quality(x: Any, y: Any) -> Any:
        module, soft = getattr(mljax, learner), mljax.metrics.soft
        scores = module.scores(module.fit(x, y, key=jax.random.key(0)), x)
        return soft.macro_auc(y, scores), soft.ranking_loss(y, scores), scores

    x, y = generated_dense()
    mesh = jax.make_mesh((jax.device_count(),), ("rows",))
    rows = len(x) - len(x) % mesh.size
    given = jax.device_put((x[:rows], y[:rows]), jax.NamedSharding(mesh, jax.P("rows")))
    compiled = jax.jit(quality, compiler_options=compiler_options.repeatable())
    runs = jax.device_get([quality(*given), compiled(*given)])
    return np.array([run[:2] for run in runs]), np.array([run[2] for run in runs])


def on_the_host() -> tuple[np.ndarray, np.ndarray]:
    """BR's scores for arrays that were put on the CPU. They must be a CPU's, and stay there."""
    import jax

    cpu = jax.devices("cpu")[0]
    x, y = jax.device_put(generated_dense(), cpu)
    scores = mljax.br.scores(mljax.br.fit(x, y), x)
    found = np.where(scores.devices() == {cpu}, scores, np.nan)
    return found, found


def hypergradient() -> tuple[np.ndarray, np.ndarray]:
    """Of LLSF's soft micro F1 on held-out digits, by log₂ α and log₂ β. It is its own summary."""
    import jax

    from mljax.runtime import compiler_options

    data = mljax.data.load("digits")
    x, train = data.x / data.x.max(), reference_splits(len(data.x))[0]

    def quality(logs: Any) -> Any:
        params = mljax.llsf.fit(x, data.y, where=train, alpha=2 ** logs[0], beta=2 ** logs[1])
        scores = mljax.llsf.scores(params, x)
        return mljax.metrics.soft.micro_f1(data.y, scores, threshold=0.5, where=~train)

    compiled = jax.jit(jax.grad(quality), compiler_options=compiler_options.repeatable())
    gradient = np.asarray(compiled(np.array([-3.0, -1.0])))
    return gradient, gradient


def own_learner() -> tuple[np.ndarray, np.ndarray]:
    """The scores of ridge regression as a user would write it, in a single fit and in a sweep."""
    import jax.numpy as jnp

    from mljax import declare

    @declare.learner("ridge", decide=declare.above(0.5))
    def fit(x: Any, y: Any, *, where: Any = None) -> Any:
        rows = x * where[:, None]
        return jnp.linalg.solve(rows.T @ rows + jnp.eye(x.shape[1]), rows.T @ y)

    @fit.scores
    def scores(weights: Any, x: Any) -> Any:
        return x @ weights

    x, y = generated_dense()
    splits = reference_splits(len(y))
    in_a_sweep = mljax.sweep(fit, x, y, splits, keep_scores=True).scores[0, 0]
    found = np.array([in_a_sweep, scores(fit(x, y, where=splits[0]), x)])
    return found, found


def checks(learners: list[str]) -> Iterator[bool]:
    """Each runs twice on the accelerator, in separate processes, and once on the CPU."""
    print("The largest difference from the CPU, in the mean of", ", ".join(METRICS))
    cases: dict[str, tuple[Callable, float]] = {
        "own learner, in scores": (own_learner, SCORE_TOLERANCE),
        "hypergradient, relative": (hypergradient, GRADIENT_TOLERANCE),
        "arrays on the CPU": (on_the_host, 0),
    }
    for learner in learners:
        tolerance = TOLERANCES[learner]
        for name in ("digits", "sparse"):
            cases[f"{learner} on {name}"] = partial(swept, learner, name), tolerance
        if getattr(mljax, learner).LEARNER.sharded_rows:
            cases[f"{learner} on sharded rows"] = partial(on_sharded_rows, learner), tolerance
    if "mlknn" in learners:
        cases["mlknn with weights"] = weighted_mlknn, TOLERANCES["mlknn"]
    for title, (learner, setting) in ON_SPARSE_LABELS.items():
        if learner in learners:
            cases[title] = partial(on_sparse_labels, learner, **setting), TOLERANCES[learner]
    count = min(max(cpu_count() // 4, 1), MOST_PROCESSES)
    with ExitStack() as stack:
        pools = [stack.enter_context(processes(count, on_cpu=run == 2)) for run in range(3)]
        futures = [[pool.submit(work) for pool in pools] for work, _ in cases.values()]
        for (title, (work, tolerance)), runs in zip(cases.items(), futures, strict=True):
            if error := next(filter(None, (run.exception() for run in runs)), None):
                print(f"{title:26}FAILED: {error!r}", flush=True)
                yield False
                continue
            (summary, numbers), (_, again), (expected, _) = (run.result() for run in runs)
            gap = np.abs((summary - expected) / (expected if work is hypergradient else 1)).max()
            agrees, repeats = bool(gap <= tolerance), np.array_equal(numbers, again)  # NaN fails.
            repeat = "identical" if repeats else f"FAILED by {np.abs(numbers - again).max():.2g}"
            verdict = "ok" if agrees else "FAILED"
            print(f"{title:26}{gap:.5f} {verdict:8}a second run: {repeat}", flush=True)
            yield agrees and repeats


def timed(learner: str, name: str) -> tuple[float, float, float]:
    """The seconds of a first sweep and of a later one, and the mean micro F1."""
    import jax

    x, y = load(name)
    splits, key = reference_splits(y.shape[0]), jax.block_until_ready(jax.random.key(0))
    seconds: list[float] = []
    while len(seconds) < 2 or (len(seconds) < 4 and seconds[-1] < SLOW_SECONDS):
        started = time.perf_counter()
        result = mljax.sweep(learner, x, y, splits, grid=GRIDS.get(learner), key=key)
        seconds.append(time.perf_counter() - started)
    return seconds[0], min(seconds[1:]), result.metrics["micro_f1"].mean()


def timings(learners: list[str], names: list[str]) -> None:
    """One at a time, each in a fresh process."""
    print(f"\nSeconds for five splits, as warm / cold. The CPU has {cpu_count()} cores.")
    print(f"{'':34}{'accelerator':>16}{'CPU':>16}{'warm ratio':>12}{'micro F1':>16}")
    for name in names:
        for learner in learners:
            runs = []
            for on_cpu in (False, True):
                with processes(on_cpu=on_cpu) as pool:
                    runs.append(pool.submit(timed, learner, name).result())
            settings = int(np.prod([len(values) for values in GRIDS.get(learner, {}).values()]))
            title = f"{learner} × {settings} on {name}"
            times = "".join(f"{warm:9.3f} /{cold:5.1f}" for cold, warm, _ in runs)
            qualities = "".join(f"{quality:8.4f}" for *_, quality in runs)
            print(f"{title:34}{times}{runs[1][1] / runs[0][1]:12.1f}{qualities}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--data", nargs="+", default=["dense"], help="catalog names or files to time"
    )
    parser.add_argument("--learners", nargs="+", default=USUAL, choices=list(TOLERANCES))
    parser.add_argument("--only", choices=["checks", "speed"])
    parser.add_argument("--allow-cpu", action="store_true")
    arguments = parser.parse_args()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # The checks share the device.
    with processes() as pool:
        backend, description = pool.submit(described).result()
    if backend == "cpu" and not arguments.allow_cpu:
        parser.error("JAX sees no accelerator. Install its CUDA or TPU build.")

    print(description, flush=True)
    if arguments.only != "speed" and not all(list(checks(arguments.learners))):
        return 1
    if arguments.only != "checks":
        timings(arguments.learners, arguments.data)
    return 0


if __name__ == "__main__":
    sys.exit(main())
