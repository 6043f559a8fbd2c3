"""How hard the compiler works on each piece of a program.

On a CPU, optimising a piece takes from a tenth of a second to several seconds, and one that works
on small arrays is done in milliseconds either way. The choice follows from the piece alone, so that
the same work always gives the same numbers.
"""

from typing import Any

import jax

from mljax.ops import cache, device, stages

_SMALL_ARRAY = 2**20  # Elements.
# About half the time to compile. Loops of matrix products then run up to a third slower.
_QUICK = {
    "xla_backend_optimization_level": 1,
    "xla_cpu_use_fusion_emitters": False,
    "xla_cpu_parallel_codegen_split_count": 1,
}
# These are XLA's internal options, whose names and effects change between releases.
IS_MEASURED = jax.__version_info__[:2] == (0, 10)


def options(piece: stages.Piece) -> dict[str, Any] | None:
    """The compiler's options for `piece`."""
    if not (IS_MEASURED and device.strategy().compiles_quickly):
        return None
    if jax.config.values["jax_disable_most_optimizations"]:  # The user wants quicker still.
        return None
    equations = list(cache.equations(piece.body.jaxpr))
    arrays = (atom.aval for equation in equations for atom in (*equation.invars, *equation.outvars))
    is_small = all(getattr(array, "size", 0) <= _SMALL_ARRAY for array in arrays)
    used = {equation.primitive.name for equation in equations}
    # Sparse products are so cheap that the work between them takes the time.
    is_hot = used & {"while", "scan"} and (piece.may_be_hot or "bcsr_dot_general" in used)
    return _QUICK if is_small and not is_hot else None
