"""Computing one cell: a learner on a data set, over all splits and settings.

`compute` is a function of a picklable `Job` alone, and returns plain JSON values. It touches no
file, so it can run in any process.
"""

import math
import platform
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import jax
import numpy as np

import mljax
from mljax import _precision


@dataclass(frozen=True, eq=False)
class Job:
    """`inputs` holds all that decides the numbers, with checksums standing for the arrays."""

    data: str
    learner: str
    inputs: dict[str, Any]
    x: Any
    y: np.ndarray
    splits: np.ndarray
    feature_names: tuple[str, ...]  # For warnings.


def compute(job: Job, progress: Callable[[int, int], None] | None = None) -> dict[str, Any]:
    """The cell, as docs/studies.md describes it."""
    inputs = job.inputs
    started = time.perf_counter()
    with jax.enable_x64(inputs["precision"] == "float64"), _precision.naming(job.feature_names):
        learner = inputs["learner"]
        options = {
            "key": jax.random.key(inputs["seed"]),
            "progress": progress,
            **{name: inputs[name] for name in ("grid", "metrics", "scale", "impute", "threshold")},
        }
        result: Any
        if inputs["validation"]:
            options |= inputs["validation"]
            result = mljax.select(learner, job.x, job.y, job.splits, **options)
            choice = {"chosen": _plain(result.chosen), "validation": _plain(result.validation)}
        else:
            result, choice = mljax.sweep(learner, job.x, job.y, job.splits, **options), {}
        numbers = {
            "settings": _plain(result.settings),
            "metrics": _plain(result.metrics),
            "converged": _plain(result.converged),
            **choice,
        }
    return {
        "data": job.data,
        "learner": job.learner,
        "inputs": inputs,
        **numbers,
        "seconds": time.perf_counter() - started,
        **environment(),
    }


def environment() -> dict[str, Any]:
    """The software and the device, either of which can move the last digits of a result."""
    libraries = {name: version(name) for name in ("jax", "jaxlib", "optax", "numpy")}
    return {
        "versions": {"mljax": mljax.__version__, **libraries, "python": platform.python_version()},
        "device": jax.devices()[0].device_kind,
    }


def _plain(value: Any) -> Any:
    """`value` in strict JSON's types. NaN becomes None."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
