"""Multi-label learning as pure JAX functions.

Names are imported on first use, so that `mljax --help` and `mljax.data` do not pay for JAX.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mljax.learners import NAMES as _LEARNERS

if TYPE_CHECKING:  # For editors, which cannot follow `__getattr__`.
    from mljax import blocks, data, declare, estimators, metrics, splits, stats, thresholds
    from mljax.evaluation.selection import select
    from mljax.evaluation.sweep import sweep
    from mljax.evaluation.tuning import tune
    from mljax.learners import (
        bpmll,
        br,
        camel,
        cc,
        clr,
        cml,
        ecc,
        forest,
        iblr,
        kernel_ridge,
        lazy_ridge,
        learned_mlknn,
        llsf,
        lp,
        mldt,
        mlknn,
        mlls,
        mlp,
        prior,
        rakel,
        rank_svm,
    )
    from mljax.learners.auto import auto
    from mljax.learners.contract import Learner
    from mljax.learners.lift import lift, liftace, liftpnl
    from mljax.models.explaining import explain
    from mljax.models.explanation import Explanation
    from mljax.models.model import Model
    from mljax.models.storage import load, save
    from mljax.models.top import top_k
    from mljax.runtime.budget import memory_budget
    from mljax.study.api import compare
    from mljax.study.comparison import Comparison

__version__ = "0.1.0"

_MODULES = ("blocks", "data", "declare", "estimators", "metrics", "splits", "stats", "thresholds")
_HOMES = {
    "Comparison": "mljax.study.comparison",
    "Explanation": "mljax.models.explanation",
    "Learner": "mljax.learners.contract",
    "Model": "mljax.models.model",
    "compare": "mljax.study.api",
    "explain": "mljax.models.explaining",
    "load": "mljax.models.storage",
    "memory_budget": "mljax.runtime.budget",
    "save": "mljax.models.storage",
    "select": "mljax.evaluation.selection",
    "sweep": "mljax.evaluation.sweep",
    "top_k": "mljax.models.top",
    "tune": "mljax.evaluation.tuning",
}

__all__ = sorted([*_MODULES, *_HOMES, *_LEARNERS])


def __getattr__(name: str) -> Any:
    if name in _LEARNERS:
        return import_module(_LEARNERS[name])
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    if name in _MODULES:
        return import_module(f"mljax.{name}")
    raise AttributeError(f"module 'mljax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
