"""The registry of built-in learners. Listing them imports no JAX."""

from collections.abc import Iterable
from importlib import import_module
from types import ModuleType
from typing import Any

from mljax.messages.names import unknown

# Each name's module, which declares a `LEARNER`.
NAMES = {
    "mlknn": "mljax.learners.mlknn",
    "br": "mljax.learners.br",
    "llsf": "mljax.learners.llsf",
    "lift": "mljax.learners.lift.lift",
    "liftace": "mljax.learners.lift.liftace",
    "liftpnl": "mljax.learners.lift.liftpnl",
    "kernel_ridge": "mljax.learners.kernel_ridge",
    "mlp": "mljax.learners.mlp",
    "cc": "mljax.learners.cc",
    "ecc": "mljax.learners.ecc",
    "lp": "mljax.learners.lp",
    "rakel": "mljax.learners.rakel",
    "clr": "mljax.learners.clr",
    "cml": "mljax.learners.cml",
    "mlls": "mljax.learners.mlls",
    "rank_svm": "mljax.learners.rank_svm",
    "bpmll": "mljax.learners.bpmll",
    "mldt": "mljax.learners.mldt",
    "camel": "mljax.learners.camel",
    "iblr": "mljax.learners.iblr",
    "lazy_ridge": "mljax.learners.lazy_ridge",
    "forest": "mljax.learners.forest",
    "learned_mlknn": "mljax.learners.learned_mlknn",
    "auto": "mljax.learners.auto.auto",
    "prior": "mljax.learners.prior",
}
BASELINE = "prior"
# What a comparison runs unless told otherwise.
DEFAULT = ("mlknn", "br", "llsf", "lift", "liftace", "liftpnl", "kernel_ridge")


def with_all(entries: Iterable[Any]) -> list[Any]:
    """`entries`, with the word "all" replaced by the learners that they do not name otherwise."""
    given = list(entries)
    named = [entry.get("learner") if isinstance(entry, dict) else entry for entry in given]
    words = {
        entry.__name__ if isinstance(entry, ModuleType) else entry
        for entry in named
        if isinstance(entry, str | ModuleType)
    }
    rest = [name for name, module in NAMES.items() if words.isdisjoint((name, module))]
    expanded: list[Any] = []
    for entry in given:
        expanded += rest if isinstance(entry, str) and entry == "all" else [entry]
    return expanded


def get(name: str) -> ModuleType:
    """The module that is registered as `name`."""
    if name not in NAMES:
        raise unknown("learner", name, NAMES)
    return import_module(NAMES[name])
