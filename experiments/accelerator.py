"""Check a GPU or TPU in one run: first that it agrees with the CPU, and then its speed.

    python experiments/accelerator.py [--data yeast scene] [--work mlknn lift]

Every learner sweeps five splits of each data set on the default device and on the CPU. The exit
status is 1 if a mean metric differs by more than its tolerance. Otherwise speed.py runs, with the
same arguments. With no accelerator it refuses, unless given --allow-cpu to try the script itself.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from common import SIX, reference_splits
from isolation import isolated

import mljax

METRICS = ("micro_f1", "hamming_loss", "ranking_loss", "average_precision")
# Rounding can flip a k-means assignment, so the LIFT family agrees only in quality.
TOLERANCES = dict.fromkeys(["mlknn", "br", "llsf", "kernel_ridge", "mlp"], 0.005)
TOLERANCES |= dict.fromkeys(["lift", "liftace", "liftpnl"], 0.02)


def device() -> tuple[str, str]:
    import jax

    return jax.default_backend(), jax.devices()[0].device_kind


def means(name: str, learners: list[str], on_cpu: bool) -> dict[str, np.ndarray]:
    if on_cpu:
        os.environ["JAX_PLATFORMS"] = "cpu"
    import jax

    data, found = mljax.data.load(name), {}
    splits, key = reference_splits(len(data.x)), jax.random.key(0)
    for learner in learners:
        result = mljax.sweep(learner, data.x, data.y, splits, key=key, metrics=METRICS)
        found[learner] = np.array([result.metrics[metric].mean() for metric in METRICS])
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", nargs="+", default=SIX)
    parser.add_argument("--learners", nargs="+", default=list(TOLERANCES), choices=list(TOLERANCES))
    parser.add_argument("--allow-cpu", action="store_true")
    arguments, for_speed = parser.parse_known_args()
    backend, kind = isolated(device)
    if backend == "cpu" and not arguments.allow_cpu:
        parser.error("JAX sees no accelerator. Install its CUDA or TPU build.")

    print(f"{kind} against the CPU: the largest difference in {', '.join(METRICS)}")
    passed = True
    for name in arguments.data:
        ours, cpu = (isolated(means, name, arguments.learners, on_cpu) for on_cpu in (False, True))
        for learner in arguments.learners:
            gap = np.abs(ours[learner] - cpu[learner]).max()
            holds = bool(gap <= TOLERANCES[learner])  # NaN fails.
            passed &= holds
            print(f"{name:9}{learner:13}{gap:.5f}  {'ok' if holds else 'FAILED'}", flush=True)
    if not passed:
        return 1
    speed = Path(__file__).with_name("speed.py")
    return subprocess.call([sys.executable, speed, "--data", *arguments.data, *for_speed])


if __name__ == "__main__":
    sys.exit(main())
