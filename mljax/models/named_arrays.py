"""Params as arrays named by their paths, as in "machines.bias", and back again.

The params' annotations say which arrays there must be, and their types and shapes. A user's
params may lack annotations, so their file also holds an outline of their containers.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, get_origin

import jax
import numpy as np
from jaxtyping import Float, Int

from mljax.data.errors import listed, shown
from mljax.learners import annotations
from mljax.learners.annotations import Alternative
from mljax.ops import sparse

Arrays = dict[str, np.ndarray]
Outline = dict[str, Any]
Place = Callable[[np.ndarray], Any]

_BATCH = "*"  # The leading axes that params from `vmap` have.
_SPARSE_PARTS = {
    "values": Float[jax.Array, " entries"],
    "columns": Int[jax.Array, " entries"],
    "starts": Int[jax.Array, " starts"],
}


class Writer:
    """Collects the `arrays` of what it is given, and the `classes` of its records."""

    def __init__(self) -> None:
        self.arrays: Arrays = {}
        self.classes: list[type] = []

    def write(self, path: str, value: Any) -> Outline:
        if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
            self._array(path, jax.random.key_data(value))
            return {"key": str(jax.random.key_impl(value))}
        if isinstance(value, jax.Array | np.ndarray | np.generic):
            self._array(path, value)
            return {"array": "jax" if isinstance(value, jax.Array) else "numpy"}
        if value is None or type(value) in (bool, int, float, str):
            return {"value": value}
        if isinstance(value, sparse.Rows):
            for part in _SPARSE_PARTS:
                self._array(_below(path, part), getattr(value, part))
            return {"sparse": value.width}
        if (fields := annotations.fields(type(value))) is not None:
            for name in getattr(value, "__dict__", {}):
                if name not in fields and not hasattr(type(value), name):
                    raise ValueError(f"{_below(path, name)} is an attribute, but not a field")
            self.classes.append(type(value))
            parts = {name: self.write(_below(path, name), getattr(value, name)) for name in fields}
            return {"record": type(value).__name__, "fields": parts}
        if type(value) in (tuple, list):
            items = [self.write(_below(path, i), item) for i, item in enumerate(value)]
            return {type(value).__name__: items}
        if type(value) is dict and all(type(key) in (str, int) for key in value):
            return {"dict": [[key, self.write(_below(path, key), value[key])] for key in value]}
        raise ValueError(
            f"{_name(path)} is a {type(value).__name__}. Only arrays, numbers and text can be "
            "saved, in named tuples, dataclasses, tuples, lists and dicts"
        )

    def _array(self, path: str, value: Any) -> None:
        array = np.asarray(value, order="C")
        if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
            raise ValueError(f"{_name(path)} is {array.dtype}, which cannot be saved")
        if _name(path) in (*self.arrays, "__metadata__"):
            raise ValueError(f"the name {shown(_name(path))} is taken")
        self.arrays[_name(path)] = array


class Scope(NamedTuple):
    """A record's axis names: its own, apart from those that `ties` gives to its owner."""

    path: str
    ties: dict[str, str]

    def axis(self, name: str) -> str:
        return self.ties.get(name, f"{self.path}:{name}")

    def nested(self, path: str, ties: dict[str, str]) -> "Scope":
        ties = ties | {_BATCH: _BATCH} if ties else {}
        return Scope(path, {own: self.axis(owners) for own, owners in ties.items()})


class Reader:
    """Rebuilds what `Writer` took apart, and refuses arrays that do not fit the annotations.

    Records are made only of annotated classes and of `classes`, and none of their code is run.
    What was a JAX array goes through `place`.
    """

    def __init__(self, arrays: Arrays, place: Place, classes: Iterable[type] = ()) -> None:
        self.unread, self.place, self.classes = dict(arrays), place, list(classes)
        self.sizes: dict[str, Any] = {}

    def expect(self, *, features: int, labels: int) -> None:
        """Fix the axes `d` and `L` of all that is read, and allow no batch."""
        self.sizes |= {":d": features, ":L": labels, f":{_BATCH}": ()}

    def read(self, path: str, annotation: Any, outline: Outline | None = None) -> Any:
        alternatives = [
            Alternative(kind, {"d": "d", "L": "L"})
            for kind, _ in annotations.alternatives(annotation)
        ]
        return self._read(path, alternatives, outline, Scope("", {}))

    def finish(self) -> None:
        if self.unread:
            raise ValueError(f"it has the unknown arrays {listed(sorted(self.unread))}")

    def _read(self, path: str, alternatives: list[Alternative], outline: Any, scope: Scope) -> Any:
        array = next((kind for kind, _ in alternatives if annotations.is_array(kind)), None)
        match self._inferred(path, alternatives) if outline is None else outline:
            case {"array": "numpy"}:
                return self._array(path, array, scope)
            case {"array": "jax"}:
                if outline is None and not self.unread.get(path, np.ones(1)).size:
                    raise ValueError(f"{path} is empty")
                return self.place(self._array(path, array, scope))
            case {"key": str(kind)}:
                return jax.random.wrap_key_data(self._array(path, None, scope), impl=kind)
            case {"value": value}:
                return value
            case {"sparse": int() | None as width}:
                return jax.tree.map(self.place, self._sparse(path, array, width, scope))
            case {"record": str(name), "fields": dict(fields)}:
                return self._record(path, alternatives, name, fields, scope)
            case {"tuple": list(items)}:
                return tuple(self._items(path, alternatives, items, scope))
            case {"list": list(items)}:
                return self._items(path, alternatives, items, scope)
            case {"dict": list(pairs)}:
                return {key: self._read(_below(path, key), [], item, scope) for key, item in pairs}
        raise ValueError(f"its outline of {_name(path)} is damaged")

    def _inferred(self, path: str, alternatives: list[Alternative]) -> Outline:
        """One level of the outline, from the annotation and the names of the arrays."""
        start = _below(path, "")
        below = {name[len(start) :].split(".")[0] for name in self.unread if name.startswith(start)}
        kinds = [kind for kind, _ in alternatives]
        if type(None) in kinds and not below and path not in self.unread:
            return {"value": None}
        if not below and any(map(annotations.is_array, kinds)):
            return {"array": "jax"}
        for kind in kinds:
            if kind is sparse.Rows:
                return {"sparse": None}
            if (fields := annotations.fields(kind)) is not None and kind is _record_for(
                kinds, below
            ):
                return {"record": kind.__name__, "fields": dict.fromkeys(fields)}
            if get_origin(kind) is tuple:
                return {"tuple": [None] * max(len(below), 1)}
        return {"array": "jax"}

    def _array(self, path: str, annotation: Any, scope: Scope) -> Any:
        if (array := self.unread.pop(_name(path), None)) is None:
            raise ValueError(f"it lacks the arrays {listed([_name(path)])}")
        if annotation is not None:
            if not annotations.allows(annotation, array.dtype):
                wanted = annotation.dtype.__name__.lower()
                raise ValueError(f"{_name(path)} is {array.dtype.name}, not {wanted}")
            self._bind(path, array.shape, annotations.axes(annotation), scope)
        return array

    def _bind(self, path: str, shape: tuple[int, ...], axes: Any, scope: Scope) -> None:
        """Check `shape` against the sizes that are known, and learn the others from it."""
        if axes is None:
            return
        batch = self.sizes.setdefault(scope.axis(_BATCH), shape[: max(len(shape) - len(axes), 0)])
        expected, own = list(batch), dict(enumerate(shape[len(batch) :]))
        for position, axis in enumerate(axes):
            size = own.get(position, axis)
            if isinstance(axis, str):
                size = self.sizes.setdefault(scope.axis(axis), size)
            expected.append(axis if isinstance(axis, int) else size)
        if shape != tuple(expected):
            raise ValueError(
                f"{_name(path)} has shape {shape}, where the rest need {tuple(expected)}"
            )

    def _sparse(self, path: str, dense: Any, width: int | None, scope: Scope) -> sparse.Rows:
        """Rows that have the axes of the annotation `dense`."""
        own = Scope(path, {})
        values, columns, starts = (
            self._array(_below(path, part), kind, own) for part, kind in _SPARSE_PARTS.items()
        )
        axes = None if dense is None else annotations.axes(dense)
        if width is None and axes:
            width = self.sizes.get(scope.axis(str(axes[-1])))
        if width is None:
            raise ValueError(f"the width of {_name(path)} is not known")
        shape = (starts.shape[-1] - 1, width)
        self._bind(path, starts.shape[:-1] + shape, axes, scope)
        return sparse.checked(values, columns, starts, shape)

    def _record(
        self, path: str, alternatives: list[Alternative], name: str, fields: Outline, scope: Scope
    ) -> Any:
        for kind, ties in [*alternatives, *(Alternative(kind, {}) for kind in self.classes)]:
            if annotations.fields(kind) == list(fields) and kind.__name__ == name:
                hints, own = annotations.of_fields(kind), scope.nested(path or "params", ties)
                # Sparse rows take their width from the other fields, so they come last.
                order = sorted(fields, key=lambda f: _below(path, f"{f}.starts") in self.unread)
                values = {f: self._read(_below(path, f), hints[f], fields[f], own) for f in order}
                return annotations.instance(kind, {field: values[field] for field in fields})
        raise ValueError(
            f"the learner has no class {shown(name)} with the fields {listed(list(fields))}. "
            "Give it as params= of the Learner, or as the annotation of the field that holds it"
        )

    def _items(
        self, path: str, alternatives: list[Alternative], items: Sequence, scope: Scope
    ) -> list[Any]:
        sequences = (one for one in alternatives if get_origin(one.kind) in (tuple, list))
        sequence, ends = next(sequences, Alternative(None, {}))
        # In a chain of layers, each one's outputs are the next one's inputs.
        inner = [f"{path}.{number}" for number in range(1, len(items))]
        joints = [ends.get("inputs", ""), *inner, ends.get("outputs", "")]
        values = []
        for i, outline in enumerate(items):
            below, item = _below(path, i), annotations.of_item(sequence, i)
            if ends:
                ties = {"inputs": joints[i], "outputs": joints[i + 1]}
                values.append(self._read(below, [Alternative(item, ties)], outline, scope))
            else:  # Items of one annotation need not be of one size.
                own = annotations.alternatives(item)
                values.append(self._read(below, own, outline, Scope(below, {})))
        return values


def _record_for(kinds: list[Any], names: set[str]) -> Any:
    """Of the records among `kinds`, the first with the most of these fields."""
    records = [kind for kind in kinds if annotations.fields(kind) is not None]
    return max(records, key=lambda kind: len(names.intersection(annotations.fields(kind) or ())))


def _below(path: str, name: Any) -> str:
    return f"{path}.{name}" if path else str(name)


def _name(path: str) -> str:
    return path or "params"
