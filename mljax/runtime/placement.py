"""Working on the devices that hold a call's arrays, and leaving its results there.

Within a call, every axis of a mesh is automatic. The caller's explicit axes would need the sharding
of each intermediate array spelt out.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from functools import partial, wraps
from itertools import chain
from typing import Any, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec, get_abstract_mesh

from mljax.runtime import buffers, shards

# From a function's results and the number of rows, the tree of each one's axis of rows, or of -1.
RowAxes = Callable[[Any, int], Any]

Arguments = ParamSpec("Arguments")
Values = TypeVar("Values")

_callers_mesh: ContextVar[Any] = ContextVar("callers_mesh", default=None)


def is_sharded(value: Any) -> bool:
    """Whether it is known that no device holds all of `value`."""
    if isinstance(value, jax.core.Tracer):
        sharding = jax.typeof(value).sharding
        return any(sharding.mesh.shape[name] > 1 for name in jax.tree.leaves([*sharding.spec]))
    return _mesh_of(value) is not None and not value.is_fully_replicated


def keeps_shards() -> bool:
    return _callers_mesh.get() is not None


def stays(value: Any) -> bool:
    """Whether checks must leave `value` on its devices, as if it were traced."""
    return isinstance(value, jax.core.Tracer) or (keeps_shards() and is_sharded(value))


def on_host(value: Any) -> Any:
    """An array of a mesh, whole, as this process's own. All processes must ask for it together."""
    if isinstance(value, jax.core.Tracer) or _mesh_of(value) is None:
        return value
    if jnp.issubdtype(value.dtype, jax.dtypes.prng_key):
        with jax.core.eval_context(), jax.set_mesh(value.sharding.mesh):
            words, kind = on_host(jax.random.key_data(value)), jax.random.key_impl(value)
        return jax.random.wrap_key_data(words, impl=kind)
    if not value.is_fully_addressable:
        with jax.core.eval_context(), jax.set_mesh(value.sharding.mesh):
            value = jax.device_put(value, NamedSharding(value.sharding.mesh, PartitionSpec()))
    return np.asarray(value)


def own_rows(x: Any, where: np.ndarray) -> tuple[Any, np.ndarray]:
    """`x` and its mask. Of sharded rows, only this process's shard with the most in the mask."""
    if not stays(x):
        return x, where
    own: list[Any] = x.addressable_shards
    masked = ((shard.data, where[shard.index[0]]) for shard in own)
    rows, mask = max(masked, key=lambda pair: pair[1].sum())
    return np.asarray(rows), mask


def beside(x: Any, rows: Any) -> Any:
    """An array of the host, sharded as the rows of `x` are."""
    if buffers.is_traced() or not (stays(x) and isinstance(rows, np.ndarray)):
        return rows
    sharding = NamedSharding(x.sharding.mesh, PartitionSpec(*x.sharding.spec[:1]))
    return jax.make_array_from_callback(rows.shape, sharding, rows.copy().__getitem__)


@contextmanager
def on_device_of(values: Any) -> Iterator[Any]:
    """Work outside any mesh, on the first device to which one of `values` is committed, if any."""
    held = (leaf for leaf in _arrays(values) if _is_committed(leaf))
    device = next((leaf.addressable_shards[0].device for leaf in held), None)
    with ExitStack() as stack:
        if not get_abstract_mesh().empty and not buffers.is_traced():
            stack.enter_context(jax.set_mesh(None))
        if device is not None:
            stack.enter_context(jax.default_device(device))
        yield device


def spread_over(devices: tuple[Any, ...], x: np.ndarray, rows: np.ndarray) -> Array:
    """`x[rows]`, of which each device gets an equal part, and the host makes no whole copy."""
    sharding = NamedSharding(Mesh(np.array(devices), ("rows",)), PartitionSpec("rows"))
    shape = len(rows), x.shape[1]

    def part(index: Any) -> np.ndarray:
        return x[rows[index[0]]]

    return jax.make_array_from_callback(shape, sharding, part)


def within_mesh_of(x: Any) -> AbstractContextManager[Any]:
    return nullcontext() if (mesh := _mesh_of(x)) is None else _automatic(mesh)


def _by_length(results: Any, rows: int) -> Any:
    """Each result's first axis that is as long as the rows are many."""
    return jax.tree.map(lambda a: np.shape(a).index(rows) if rows in np.shape(a) else -1, results)


def following(
    function: Callable[[Any, Any], Any],
    rows: Any,
    others: Any,
    *,
    row_axes: RowAxes = _by_length,
    gathers: bool = False,
    checks_others: bool = False,
) -> Any:
    """`function(rows, others)`, with results that are placed as the arrays in `rows` are.

    Args:
        row_axes: Says which results are sharded too. The others are on every device.
        gathers: Whether the function needs all the rows in one place.
        checks_others: Whether it gets the `others` on the host, where it can check their values.
    """
    rows, others = jax.tree.map(_retyped, (rows, others))
    own, arrays = _arrays(rows), _arrays((rows, others))
    lead = next(chain(filter(is_sharded, own), filter(_mesh_of, own)), None)  # Results follow it.
    mesh = _common_mesh([each for each in (lead, *arrays) if _mesh_of(each)])
    if buffers.is_traced():
        on_mesh = mesh is not None and bool(mesh.auto_axes or mesh.explicit_axes)
    else:
        on_mesh = not gathers and any(map(is_sharded, own if checks_others else arrays))

    if on_mesh:
        others = jax.tree.map(on_host, others) if checks_others else others
        with on_device_of(()), _automatic(mesh) as automatic:
            results = function(*jax.tree.map(partial(_entered, automatic), (rows, others)))
        return _placed(results, mesh, lead, row_axes)
    if buffers.is_traced():
        with on_device_of(arrays if mesh is None else ()):
            return function(rows, others)
    if mesh is None:
        with on_device_of((others, rows)) as device:
            results = function(rows, others)
        return results if device is None else _put(results, device)
    with on_device_of(arrays):
        results = function(*jax.tree.map(on_host, (rows, others)))
    return results if lead is None else _placed(results, mesh, lead, row_axes)


def measuring(
    function: Callable[Arguments, Values], gathers: Callable[[Any], bool] = lambda _: False
) -> Callable[Arguments, Values]:
    """`function`, such as a metric, which follows all its arguments.

    It leaves them sharded, unless it `gathers` because of one of them.
    """

    @wraps(function)
    def followed(*args: Arguments.args, **keywords: Arguments.kwargs) -> Values:
        given = args, keywords
        are_sharded = not buffers.is_traced() and any(map(is_sharded, _arrays(given)))
        is_whole = are_sharded and any(map(gathers, (*args, *keywords.values())))
        values = following(_applied(function), given, (), gathers=is_whole)
        if are_sharded and not is_whole and _has_nan(values):
            # Bad values made it NaN, as they do if traced. On the host, the checks can name them.
            with on_device_of(given):
                own, named = jax.tree.map(on_host, given)
                jax.eval_shape(partial(function, *own, **named))
        return values

    return followed


def gathering(function: Callable[Arguments, Values]) -> Callable[Arguments, Values]:
    """`function`, which follows all its arguments, but needs all their rows in one place."""
    return measuring(function, lambda _: True)


def call_own(function: Callable, *args: Any, **keywords: Any) -> Any:
    """Call a user's function, which may hold arrays that only go with the user's explicit axes."""
    try:
        return function(*args, **keywords)
    except (TypeError, ValueError, NotImplementedError):
        theirs = _callers_mesh.get().explicit_axes if keeps_shards() else ()
        if not (axes := tuple(name for name in theirs if name in get_abstract_mesh().auto_axes)):
            raise
    whole = jax.sharding.explicit_axes(_applied(function), axes=axes, in_sharding=PartitionSpec())
    return whole((args, keywords))


def _applied(function: Callable) -> Callable:
    """`function`, given the pair of its positional and keyword arguments."""
    return lambda given, *_: function(*given[0], **given[1])


def _has_nan(values: Any) -> bool:
    return any(jnp.isnan(leaf).any() for leaf in _arrays(values))


def _common_mesh(arrays: list[Any]) -> Any:
    """The first one's, or else the current one. It has its devices, if an array shows them."""
    if not arrays:
        return None if get_abstract_mesh().empty else get_abstract_mesh()
    mesh = _mesh_of(arrays[0])
    alike = (each for each in arrays if _is_committed(each) and _mesh_of(each) == mesh)
    return next((each.sharding.mesh for each in alike), mesh)


@contextmanager
def _automatic(mesh: Any) -> Iterator[Any]:
    """Make the explicit axes automatic, and give that mesh."""
    kinds = [AxisType.Auto if kind == AxisType.Explicit else kind for kind in mesh.axis_types]
    automatic = mesh.update(axis_types=tuple(kinds))
    token = _callers_mesh.set(_callers_mesh.get() or mesh)
    try:
        with jax.sharding.use_abstract_mesh(automatic.abstract_mesh):
            yield automatic
    finally:
        _callers_mesh.reset(token)


def _entered(mesh: Any, leaf: Any) -> Any:
    """`leaf` as an array of the automatic `mesh`, if it has a place of its own."""
    own = _mesh_of(leaf)
    if isinstance(leaf, jax.core.Tracer):  # On an automatic axis, `reshard` moves nothing.
        whole = NamedSharding(mesh.abstract_mesh, PartitionSpec())
        return jax.sharding.reshard(leaf, whole) if own and own.explicit_axes else leaf
    if not _is_committed(leaf):
        return leaf
    if not isinstance(mesh, Mesh) or mesh.manual_axes:
        return on_host(leaf)
    if own and own.shape_tuple == mesh.shape_tuple:
        place = NamedSharding(mesh, leaf.sharding.spec)
    else:
        rows = shards.axes(len(leaf)) if is_sharded(leaf) else ()
        place = NamedSharding(mesh, PartitionSpec(rows) if rows else PartitionSpec())
    with jax.core.eval_context():  # Unlike `reshard`, it makes no copy of what is there already.
        leaf = jax.device_put(leaf, place)
    # A `jit` that only closes over such arrays would not learn of their devices.
    return jax.lax.with_sharding_constraint(leaf, place) if buffers.is_traced() else leaf


def _placed(results: Any, mesh: Any, lead: Any, row_axes: RowAxes) -> Any:
    """On the mesh, and where they have rows, sharded as those of `lead` are."""
    is_traced = buffers.is_traced()
    if is_traced and not mesh.explicit_axes:
        return results
    rows, over = _rows_of(lead)

    def placed(leaf: Any, axis: int) -> Any:
        spec = PartitionSpec(*[None] * axis, over) if over and axis >= 0 else PartitionSpec()
        if is_traced and isinstance(leaf, Array):
            return jax.sharding.reshard(leaf, NamedSharding(mesh, spec))
        return _put(leaf, NamedSharding(mesh, spec))

    return jax.tree.map(placed, results, row_axes(results, rows))


def _rows_of(array: Any) -> tuple[int, Any]:
    """Their number, and the mesh's axes over which they lie. Only columns come after them."""
    if array is None or not array.ndim:
        return -1, None
    spec = (jax.typeof(array) if buffers.is_traced() else array).sharding.spec
    axis = max(array.ndim - 2, 0)
    return array.shape[axis], spec[axis] if axis < len(spec) else None


def _put(tree: Any, place: Any) -> Any:
    def put(leaf: Any) -> Any:
        if not isinstance(leaf, Array):
            return leaf
        is_everywhere = isinstance(place, NamedSharding) and not place.is_fully_addressable
        if is_everywhere and leaf.is_fully_addressable:  # Each process has made its own.
            return jax.make_array_from_callback(leaf.shape, place, np.asarray(leaf).__getitem__)
        return jax.device_put(leaf, place)

    return jax.tree.map(put, tree)


def _arrays(tree: Any) -> list[Any]:
    return [leaf for leaf in jax.tree.leaves(tree) if isinstance(leaf, Array)]


def _is_committed(value: Any) -> bool:
    return isinstance(value, Array) and not isinstance(value, jax.core.Tracer) and value.committed


def _retyped(leaf: Any) -> Any:
    """JAX leaves a mesh in the type of an array that `device_put` has moved to one device."""
    if not (_is_committed(leaf) and _mesh_of(leaf)) or isinstance(leaf.sharding, NamedSharding):
        return leaf
    with jax.core.eval_context():
        return jax.device_put(np.array(leaf), leaf.sharding)


def _mesh_of(value: Any) -> Any:
    """The abstract mesh in the type of `value`, or None."""
    mesh = jax.typeof(value).sharding.mesh if isinstance(value, Array) else None
    return None if mesh is None or mesh.empty else mesh
