"""Computing one cell: a learner on a data set, over all splits and settings.

`compute` is a function of a `Job` alone. It touches no file, so it can run in any process.
"""

import hashlib
import io
import math
import platform
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import jax
import joblib
import numpy as np

import mljax
from mljax import learners
from mljax.checks import float32
from mljax.evaluation.engine import planning
from mljax.evaluation.engine.plan import Plan
from mljax.learners.adapter import as_learner
from mljax.runtime import device, timing
from mljax.study.run import parts
from mljax.study.run.parts import Parts
from mljax.study.spec import own_code


@dataclass(frozen=True, eq=False)
class Job:
    """`inputs` holds all that decides the numbers, with checksums standing for arrays and code."""

    data: str
    learner: str
    inputs: dict[str, Any]
    parts: Parts
    keep_scores: bool
    x: Any
    y: Any
    splits: np.ndarray
    groups: np.ndarray | None
    feature_names: tuple[str, ...]  # For warnings.
    known: np.ndarray | None = None

    def metric(self, name: str) -> Any:
        return parts.metric(name, self.parts.own_metrics, self.inputs.get("zero_division"))

    def options(self) -> dict[str, Any]:
        """The keywords that `sweep` and `select` share."""
        return {
            "grid": self.parts.grid,
            "conditions": self.inputs.get("conditions"),
            "key": jax.random.key(self.inputs["seed"]),
            "metrics": {name: self.metric(name) for name in self.inputs["metrics"]},
            "keep_scores": self.keep_scores,
            "scale": self.inputs["scale"],
            "impute": self.inputs["impute"],
            "threshold": self.parts.threshold,
            "groups": self.groups,
            "known": self.known,
        }

    @contextmanager
    def context(self) -> Iterator[None]:
        x64 = self.inputs["precision"] == "float64"
        with ExitStack() as stack, jax.enable_x64(x64), float32.naming(self.feature_names or None):
            for scope in self.parts.scopes()[:1]:
                stack.enter_context(scope.active())
                if scope.sources:  # Other processes would lack these modules, or keep old ones.
                    stack.enter_context(joblib.parallel_config(backend="threading"))
            yield

    @contextmanager
    def planned(self, splits: np.ndarray, **changes: Any) -> Iterator[Plan]:
        """Its plan on `splits`, with `changes` to its options. The cell gives the warnings."""
        learner = as_learner(own_code.loaded(self.parts.learner))
        options: dict[str, Any] = self.options() | {
            "test": None,
            "sample_weight": None,
            "keep_scores": False,
        }
        with (
            self.context(),
            planning.context_of(learner),
            warnings.catch_warnings(action="ignore"),
        ):
            plan = planning.checked(learner, self.x, self.y, splits, **options | changes)
            with plan.never_stale():
                yield plan


def compute(job: Job, progress: Callable[[int, int], None] | None = None) -> dict[str, Any]:
    """The cell, as docs/reference/stored.md describes it, and any `scores_file` as bytes."""
    started = time.perf_counter()
    with timing.recorded() as runs:
        result = _measure(job, progress)
    seconds, choice = time.perf_counter() - started, {}
    imports = [scope.late_imports() for scope in job.parts.scopes()]
    if job.inputs["validation"]:
        choice = {"chosen": plain(result.chosen), "validation": plain(result.validation)}
    return {
        "data": job.data,
        "learner": job.learner,
        "inputs": job.inputs,
        **({"imports": imports} if any(imports) else {}),
        "settings": plain(job.parts.grid.named),
        "metrics": plain(result.metrics),
        "converged": plain(result.converged),
        **choice,
        **({} if result.shortfall is None else {"shortfall": plain(result.shortfall)}),
        "baseline": _baseline(job),
        "seconds": seconds,
        "run_seconds": sum(runs),
        "compile_seconds": max(seconds - sum(runs), 0),
        **environment(),
        **(_kept(job, result) if job.keep_scores else {}),
    }


def _measure(job: Job, progress: Callable[[int, int], None] | None) -> Any:
    """The job's sweep, or its selection on validation rows."""
    with job.context():
        arguments = own_code.loaded(job.parts.learner), job.x, job.y, job.splits
        options: dict[str, Any] = job.options() | {"progress": progress}
        if validation := job.inputs["validation"]:
            options |= validation | {"by": job.metric(validation["by"])}
            return mljax.select(*arguments, **options)
        return mljax.sweep(*arguments, **options)


def _baseline(job: Job) -> dict[str, Any]:
    """The prior's values on each split. They need no features."""
    x, options = np.zeros((job.y.shape[0], 1)), job.options()
    options = {name: options[name] for name in ("metrics", "known", "conditions", "key")}
    try:
        with job.context(), warnings.catch_warnings(action="ignore"):
            result = mljax.sweep(learners.BASELINE, x, job.y, job.splits, **options)
    except Exception:  # A user's metric may refuse its predictions. That need not cost the cell.
        if not job.parts.own_metrics:
            raise
        return {}
    return {name: plain(values[:, 0]) for name, values in result.metrics.items()}


def _kept(job: Job, result: Any) -> dict[str, Any]:
    scores, predicted = result.scores, result.predicted
    if scores.ndim == 4 and scores.shape[1] == 1:
        scores, predicted = scores[:, 0], predicted[:, 0]
    file, splits = io.BytesIO(), np.tile(job.splits, (len(result.conditions), 1))
    np.savez_compressed(file, scores=scores, predicted=predicted, splits=splits)
    contents = file.getvalue()
    return {"scores_checksum": hashlib.sha256(contents).hexdigest(), "scores_file": contents}


def environment() -> dict[str, Any]:
    """The software and the device, either of which can move the last digits of a result."""
    libraries = {
        name: version(name) for name in ("jax", "jaxlib", "optax", "numpy", "scikit-learn")
    }
    return {
        "versions": {"mljax": mljax.__version__, **libraries, "python": platform.python_version()},
        "device": device.local_devices()[0].device_kind,
    }


def plain(value: Any) -> Any:
    """`value` in strict JSON's types. NaN becomes None."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
