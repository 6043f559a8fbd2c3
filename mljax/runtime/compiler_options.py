"""The compiler's options for each piece of a program, which say how much to optimise it.

On a CPU, optimising a piece takes from a tenth of a second to several seconds, and one that works
on small arrays is done in milliseconds either way. The choice follows from the piece alone, so that
the same work always gives the same numbers.
"""

from collections.abc import Iterable
from typing import Any

import jax
from jax.extend.core import JaxprEqn

from mljax.runtime import cache, determinism, device, stages

# In elements: of any array, and of those that a loop rewrites at each step.
_SMALL_ARRAY, _SMALL_STATE = 2**22, 2**20
# XLA splits a sum of a few thousand terms into a tree of kernels, each of which must be compiled.
# One kernel mostly runs as fast, but see `smo.nearly_highest`. Longer sums go to a library, and are
# as accurate either way.
_PLAIN_SUMS = {"xla_disable_hlo_passes": "tree_reduction_rewriter"}
# About a third of the time to compile. Loops of matrix products then run up to a third slower.
QUICK = _PLAIN_SUMS | {
    "xla_backend_optimization_level": 1,
    "xla_cpu_use_fusion_emitters": False,
    "xla_cpu_parallel_codegen_split_count": 1,
}
# These are XLA's internal options, whose names and effects change between releases.
IS_MEASURED = jax.__version_info__[:2] == (0, 10)


def options(piece: stages.Piece) -> dict[str, Any] | None:
    """The compiler's options for `piece`."""
    if not (IS_MEASURED and device.strategy().compiles_quickly):
        return repeatable() or None
    if jax.config.values["jax_disable_most_optimizations"]:  # The user wants quicker still.
        return None
    equations = list(cache.equations(piece.body.jaxpr))
    read = (atom for equation in equations for atom in equation.invars)  # XLA drops the rest.
    if not _are_within(_SMALL_ARRAY, (*read, *piece.outputs)):
        return None
    loops = [equation for equation in equations if equation.primitive.name in ("while", "scan")]
    states = (atom for loop in loops for atom in _state(loop))
    is_light = piece.is_fallback or _are_within(_SMALL_STATE, states)
    return QUICK if is_light and not (loops and piece.is_elementwise(equations)) else _PLAIN_SUMS


def repeatable() -> dict[str, bool]:
    """The options with which two runs give the same numbers."""
    return determinism.options() if device.is_gpu() else {}


def _are_within(elements: int, atoms: Iterable[Any]) -> bool:
    return all(getattr(atom.aval, "size", 0) <= elements for atom in atoms)


def _state(loop: JaxprEqn) -> list[Any]:
    return loop.outvars[: loop.params.get("num_carry")]
