"""Each learner's params as named arrays: what a model file holds, and how to check it.

These names are part of the file format. Changing one needs a new format version and a migration
in `storage`, and a test fails when a learner's Params drift from them.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from mljax.data.errors import listed
from mljax.learners import _centres, br, kernel_ridge, llsf, mlknn, mlp
from mljax.ops import sparse, svm

Arrays = dict[str, np.ndarray]
# By name: the kind of number, then the axes. `d` counts features, and `L` labels.
Shapes = dict[str, str]

_KINDS = {"float": ("float32", "float64"), "int": ("int32", "int64"), "bool": ("bool",)}
_DIAGNOSTICS = {"steps": "int", "objective": "float", "converged": "bool"}


class Layout(NamedTuple):
    """`shapes` and `build` get the arrays, since some models have more of them than others."""

    params: type
    shapes: Callable[[Arrays], Shapes]
    build: Callable[[Arrays], Any]


def _flat(params: type, **shapes: str) -> Layout:
    return Layout(params, lambda _: shapes, lambda arrays: params(**arrays))


def _with_machines(params: type, weights: str, **own: str) -> Layout:
    def shapes(arrays: Arrays) -> Shapes:
        machines = {"weights": weights, "bias": "float L", "constant": "int L"}
        machines |= {name: f"{kind} L" for name, kind in _DIAGNOSTICS.items()}
        if "machines.sigmoid" in arrays:
            machines["sigmoid"] = "float L 2"
        return own | {f"machines.{name}": shape for name, shape in machines.items()}

    def build(arrays: Arrays) -> Any:
        fields: list[Any] = [arrays.get(f"machines.{name}") for name in svm.Machines._fields]
        return params(**{name: arrays[name] for name in own}, machines=svm.Machines(*fields))

    return Layout(params, shapes, build)


def _or_sparse(dense: Layout, field: str) -> Layout:
    """`dense`, or the same with sparse rows in `field`, as a fit on sparse features leaves them."""
    parts = {"values": "float entries", "columns": "int entries", "starts": "int starts"}

    def shapes(arrays: Arrays) -> Shapes:
        found = dict(dense.shapes(arrays))
        if f"{field}.starts" in arrays and field in found:
            del found[field]
            found |= {f"{field}.{name}": shape for name, shape in parts.items()}
        return found

    def build(arrays: Arrays) -> Any:
        if f"{field}.starts" not in arrays:
            return dense.build(arrays)
        rest: dict[str, Any] = dict(arrays)
        values, columns, starts = (rest.pop(f"{field}.{name}") for name in parts)
        per_row = next(name for name in ("centres.groups", "where", "dual") if name in rest)
        count = rest[per_row].shape[-2 if per_row == "dual" else -1]
        rest[field] = sparse.checked(values, columns, starts, (count, rest["origin"].shape[-1]))
        return dense.build(rest)

    return Layout(dense.params, shapes, build)


def _or_members(plain: Layout) -> Layout:
    """`plain`, or the same with its centres kept as groups of training rows."""

    def shapes(arrays: Arrays) -> Shapes:
        found = dict(plain.shapes(arrays))
        if "centres.groups" in arrays:
            del found["centres"]
            found |= {"centres.rows": "float n d", "centres.groups": "int L n"}
        return found

    def build(arrays: Any) -> Any:
        if "centres" in arrays:
            return plain.build(arrays)
        members = _centres.Members(arrays["centres.rows"], arrays["centres.groups"])
        return plain.build(arrays | {"centres": members})

    return Layout(plain.params, shapes, build)


def _depth(arrays: Arrays) -> int:
    return max(sum(name.endswith(".weights") for name in arrays), 1)


def _mlp_shapes(arrays: Arrays) -> Shapes:
    shapes, depth = {"origin": "float d", **_DIAGNOSTICS}, _depth(arrays)
    axes = ["d", *(f"hidden{i}" for i in range(depth - 1)), "L"]
    for i in range(depth):
        shapes[f"layers.{i}.weights"] = f"float {axes[i]} {axes[i + 1]}"
        shapes[f"layers.{i}.bias"] = f"float {axes[i + 1]}"
    return shapes


def _mlp(arrays: Any) -> mlp.Params:
    layers = tuple(
        mlp.Layer(arrays[f"layers.{i}.weights"], arrays[f"layers.{i}.bias"])
        for i in range(_depth(arrays))
    )
    return mlp.Params(arrays["origin"], layers, **{name: arrays[name] for name in _DIAGNOSTICS})


_DENSE_CENTRES = _with_machines(
    _centres.Params,
    weights="float L columns",
    origin="float d",
    centres="float L columns d",
    used="bool L columns",
    mean="float L columns",
)
_CENTRES = _or_sparse(_or_members(_DENSE_CENTRES), "centres.rows")

LAYOUTS = {
    "mlknn": _or_sparse(
        _flat(
            mlknn.Params,
            origin="float d",
            rows="float n d",
            y="bool n L",
            where="bool n",
            k="int",
            posterior="float L counts",
        ),
        "rows",
    ),
    "br": _with_machines(br.Params, weights="float L d", mean="float d"),
    "llsf": _flat(
        llsf.Params, weights="float L d", intercept="float L", normalize="bool", **_DIAGNOSTICS
    ),
    "lift": _CENTRES,
    "liftace": _CENTRES,
    "liftpnl": _CENTRES,
    "kernel_ridge": _or_sparse(
        _flat(
            kernel_ridge.Params,
            origin="float d",
            normalize="bool",
            rows="float r d",
            dual="float r L",
            intercept="float L",
            loo="float n L",
            **dict.fromkeys(["median", "power", "width", "ridge", "threshold", "floor"], "float"),
        ),
        "rows",
    ),
    "mlp": Layout(mlp.Params, _mlp_shapes, _mlp),
}


def learner_of(params: Any) -> str:
    """The first learner whose `scores` takes `params`: "lift" stands for its whole family."""
    for name, layout in LAYOUTS.items():
        if type(params) is layout.params:
            return name
    raise ValueError(
        f"params must be what one of mljax's learners' fit returned, but is a "
        f"{type(params).__name__}. Of an estimator, save its .params_."
    )


def named_arrays(tree: Any) -> Arrays:
    """The leaves by their dotted paths, as in "machines.bias" and "layers.0.weights"."""
    return {
        jax.tree_util.keystr(path, simple=True, separator="."): np.asarray(leaf, order="C")
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def check(arrays: Arrays, shapes: Shapes, sizes: dict[str, int]) -> tuple[int, ...]:
    """Refuse arrays that differ from `shapes`, or from the axes' known `sizes`.

    All may share leading axes, as params from `vmap` do. Those are returned.
    """
    if absent := sorted(shapes.keys() - arrays.keys()):
        raise ValueError(f"it lacks the arrays {listed(absent)}")
    if extra := sorted(arrays.keys() - shapes.keys()):
        raise ValueError(f"it has the unknown arrays {listed(extra)}")
    sizes, batch = {"2": 2, **sizes}, None
    for name, shape in shapes.items():
        (kind, *axes), array = shape.split(), arrays[name]
        if array.dtype.name not in _KINDS[kind]:
            raise ValueError(f"{name} is {array.dtype.name}, not {' or '.join(_KINDS[kind])}")
        if batch is None:
            batch = array.shape[: max(array.ndim - len(axes), 0)]
        sizes = dict(zip(axes, array.shape[len(batch) :], strict=False)) | sizes
        expected = (*batch, *(sizes.get(axis, axis) for axis in axes))
        if array.shape != expected:
            raise ValueError(f"{name} has shape {array.shape}, where the rest need {expected}")
        if not array.size:
            raise ValueError(f"{name} is empty")
    return batch or ()
