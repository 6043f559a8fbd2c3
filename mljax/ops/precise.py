"""Derivatives of an iteration whose path is so sensitive that float32 would take another."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import export
from jax.custom_derivatives import SymbolicZero

from mljax.runtime import device

_SPARSE_PRODUCT = export.DisabledSafetyCheck.custom_call("cpu_csr_sparse_dense_ffi")


def along_float64_path(iteration: Callable, *args: Any) -> Any:
    """The result of `iteration(*args, path=None)`, which also gives its path: each step's state.

    To be differentiated, it is run again with the `path` that float64 takes, and must `follow` it.
    """

    @jax.custom_jvp
    def result(*args: Any) -> Any:
        return iteration(*args, path=None)[0]

    @partial(result.defjvp, symbolic_zeros=True)
    def _(primals: Any, tangents: Any) -> tuple[Any, Any]:
        (leaves, tree), path = jax.tree.flatten(primals), None
        if device.has_float64() and any(leaf.dtype == jnp.float32 for leaf in leaves):
            fixed = jax.lax.stop_gradient(primals)
            path = _in_float64(lambda *args: iteration(*args, path=None)[1], *fixed)
        # Sparse features have no forward derivative, so what does not move must be left out.
        numbered = enumerate(jax.tree.leaves(tangents))
        changes = {i: change for i, change in numbered if not isinstance(change, SymbolicZero)}

        def followed(moving: dict[int, Any]) -> Any:
            args = jax.tree.unflatten(tree, [moving.get(*pair) for pair in enumerate(leaves)])
            return iteration(*args, path=path)[0]

        return jax.jvp(followed, ({i: leaves[i] for i in changes},), (changes,))

    return result(*args)


def follow(state: Any, given: Any) -> Any:
    """`state` with its own derivative, and the value that a path has `given`, if there is one."""

    def moved(own: Any, value: Any) -> Any:
        return value + (own - jax.lax.stop_gradient(own)) if _is_float(own) else own

    return state if given is None else jax.tree.map(moved, state, given)


def _in_float64(function: Callable, *args: Any) -> Any:
    """`function(*args)` in float64, rounded, whatever JAX's setting.

    It is exported, since JAX would otherwise narrow its types when it came to batch or compile it.
    """
    leaves, tree = jax.tree.flatten(args)
    narrow, results = jax.tree.flatten(jax.eval_shape(function, *args))

    def widened(*leaves: Any) -> list[Any]:
        wide = (leaf.astype(jnp.float64) if _is_float(leaf) else leaf for leaf in leaves)
        found = jax.tree.leaves(function(*jax.tree.unflatten(tree, wide)))
        return [leaf.astype(like.dtype) for leaf, like in zip(found, narrow, strict=True)]

    shapes = [jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves]
    with jax.enable_x64(True):
        exported = export.export(jax.jit(widened), disabled_checks=[_SPARSE_PRODUCT])(*shapes)
    return jax.tree.unflatten(results, jax.custom_batching.sequential_vmap(exported.call)(*leaves))


def _is_float(array: Any) -> bool:
    return jnp.issubdtype(array.dtype, jnp.floating)
