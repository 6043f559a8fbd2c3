"""The registry of learners. Each is a module of `fit`, `scores`, `predict` and `threshold`."""

from importlib import import_module
from types import ModuleType

from mljax._names import unknown

# Module name -> the name in tables.
NAMES = {
    "mlknn": "ML-KNN",
    "br": "BR",
    "llsf": "LLSF",
    "lift": "LIFT",
    "liftace": "LIFTACE",
    "liftpnl": "LIFTPNL",
    "kernel_ridge": "Kernel ridge",
    "mlp": "MLP",
}

# Those that take Euclidean distances between rows, which float32 can get wrong.
DISTANCE_BASED = ("mlknn", "lift", "liftace", "liftpnl", "kernel_ridge")


def get(name: str) -> ModuleType:
    """The learner registered as `name`."""
    if name not in NAMES:
        raise unknown("learner", name, NAMES)
    return import_module(f"mljax.learners.{name}")
