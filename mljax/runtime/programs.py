"""A traced computation, compiled stage by stage.

All is compiled before anything runs, so the memory that it needs is known in advance. A program is
kept for as long as its trace, and a stage's code serves every program that calls it.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, WeakValueDictionary

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Literal, Var, jaxpr_as_fun
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from mljax.runtime import blas, cache, compiler_options, device, memory, stages

Devices = tuple[Any, ...]

_AXIS = "devices"
_COMPILERS = 2
# In bytes. A run this large gets back the compiler's memory, at the cost of a fraction of a second.
_LARGE_RUN = 2**28
# Steps that take no more than this together are queued at once. Waiting for each would be slower.
_SMALL_RUN = 2**25
_SMALL_ARRAY = 2**16
_programs: WeakKeyDictionary[ClosedJaxpr, dict[Any, "Program"]] = WeakKeyDictionary()
_codes: WeakKeyDictionary[ClosedJaxpr, WeakValueDictionary[Any, "Code"]] = WeakKeyDictionary()


class Arguments(NamedTuple):
    """A function's arguments in order, by how they are run.

    With several devices, `per_device`, `varying` and the results get a leading axis over them.
    """

    common: tuple[Any, ...]
    per_device: tuple[Any, ...] = ()
    varying: tuple[Any, ...] = ()  # What does not depend on these is computed once for many.


class Code:
    """One piece, compiled, with what the compiler says of it."""

    def __init__(self, lowered: Any, options: dict[str, Any] | None) -> None:
        self.compiled = lowered.compile(options)
        executable = self.compiled.runtime_executable()
        try:
            stats, modules = executable.get_compiled_memory_stats(), executable.hlo_modules()
        except (NotImplementedError, jax.errors.JaxRuntimeError):  # Not every backend can tell.
            self.working_bytes = self.argument_bytes = self.size = 0
        else:
            self.working_bytes = stats.temp_size_in_bytes + stats.output_size_in_bytes
            self.argument_bytes = stats.argument_size_in_bytes
            self.size = sum(len(module.as_serialized_hlo_module_proto()) for module in modules)

    @cached_property
    def batches_lapack(self) -> bool:
        lines = self.compiled.as_text().splitlines()
        return any('="lapack_' in line and re.search(r"\[\d+,\d+,\d+", line) for line in lines)


class Step(NamedTuple):
    code: Code
    inputs: Sequence[Var | Literal]
    outputs: Sequence[Var]
    spent: set[Var]  # What no later step reads.


class Program:
    """Steps to run `once`, and steps that are `repeated` for each of the varying arguments."""

    def __init__(self, traced: Any, common: int, varying: int, devices: Devices) -> None:
        jaxpr = traced.jaxpr.jaxpr
        fixed = len(jaxpr.invars) - varying
        self.fixed, self.varying = jaxpr.invars[:fixed], jaxpr.invars[fixed:]
        self.constants = dict(zip(jaxpr.constvars, traced.jaxpr.consts, strict=True))
        self.common = {*jaxpr.constvars, *jaxpr.invars[:common]}
        self.results, self.tree, self.devices = jaxpr.outvars, traced.out_tree, devices

        once, repeated = stages.cut(jaxpr, traced.fun_name, self.varying)
        codes = self._compile(once + repeated)
        results = {atom for atom in self.results if isinstance(atom, Var)}
        reused = {atom for piece in repeated for atom in piece.inputs if isinstance(atom, Var)}
        self.once = self._steps(once, codes, results | reused)
        self.repeated = self._steps(repeated, codes, results)
        self.all_bytes = sum(step.code.working_bytes for step in self.once + self.repeated)
        self.codes = {step.code for step in self.once + self.repeated}
        self.code_bytes = sum(code.size for code in self.codes)
        self.computed = {variable for piece in once + repeated for variable in piece.outputs}
        # These are copied to the device first, and not by each step that reads them.
        self.large = [v for v in (*jaxpr.constvars, *self.fixed) if _bytes([v]) > _SMALL_ARRAY]
        uses_blas = device.strategy().uses_host_memory
        self.blas_threads = uses_blas and blas.useful_threads(cache.equations(jaxpr))
        self.argument_bytes = _bytes([*jaxpr.constvars, *jaxpr.invars])
        if self.working_bytes >= _LARGE_RUN:
            memory.release_freed()

    def _steps(
        self, pieces: list[stages.Piece], codes: dict[Any, Code], kept: set[Var]
    ) -> list[Step]:
        own = {variable for piece in pieces for variable in piece.outputs}
        steps = []
        for piece in reversed(pieces):
            used = {atom for atom in (*piece.inputs, *piece.outputs) if isinstance(atom, Var)}
            code = codes[piece.body, self._key(piece)]
            steps.append(Step(code, piece.inputs, piece.outputs, (used & own) - kept))
            kept = kept | used
        return steps[::-1]

    def _compile(self, pieces: list[stages.Piece]) -> dict[Any, Code]:
        """Each piece's code. One compilation leaves cores idle, so they overlap."""
        codes, pending, logged = {}, {}, jax.log_compiles.value

        def code(lowered: Any, options: dict[str, Any] | None) -> Code:
            with jax.log_compiles(logged):  # The caller's setting may be local to its thread.
                return Code(lowered, options)

        with ThreadPoolExecutor(_COMPILERS) as pool:
            # The longest first, so that the others are lowered while it compiles.
            for piece in sorted(pieces, key=lambda piece: -cache.operations(piece.body.jaxpr)):
                body, key = piece.body, self._key(piece)
                if known := _codes.setdefault(body, WeakValueDictionary()).get(key):
                    codes[body, key] = known
                elif (body, key) not in pending:
                    options = compiler_options.options(piece)
                    pending[body, key] = pool.submit(code, _lowered(piece, *key), options)
        for (body, key), future in pending.items():
            codes[body, key] = _codes[body][key] = future.result()
        return codes

    def _key(self, piece: stages.Piece) -> tuple[Devices, tuple[bool, ...]]:
        is_common = tuple(map(self._is_common, piece.inputs)) if len(self.devices) > 1 else ()
        return self.devices, is_common

    def _is_common(self, atom: Var | Literal) -> bool:
        return isinstance(atom, Literal) or atom in self.common

    @cached_property
    def working_bytes(self) -> int:
        """The most that one run allocates on a device at a time."""
        if self.all_bytes <= _SMALL_RUN:
            return self.all_bytes
        peak = alive = 0
        for step in self.once + self.repeated:
            peak = max(peak, alive + step.code.working_bytes)
            alive += _bytes(step.outputs) - _bytes(step.spent)
        return peak

    def place(self, common: Any) -> Any:
        """The common arguments on the devices, so that many runs copy them once."""
        if len(self.devices) > 1:
            return jax.device_put(common, NamedSharding(_mesh(self.devices), PartitionSpec()))
        return jax.device_put(common)

    def run(self, common: Any, per_device: Any = (), each: Iterable[Any] = ((),)) -> Iterator[Any]:
        """Yield the results for `each` of the varying arguments."""
        given = dict(zip(self.fixed, jax.tree.leaves((common, per_device)), strict=True))
        given |= self.constants
        large = {v: given[v] for v in self.large if not isinstance(given[v], jax.Array)}
        values = given | dict(zip(large, jax.device_put([*large.values()]), strict=True))
        waits = self.all_bytes > _SMALL_RUN
        with blas.at_most(self.blas_threads) if self.blas_threads else nullcontext():
            _execute(self.once, values, waits)
            for varying in each:
                given.update(zip(self.varying, jax.tree.leaves(varying), strict=True))
                values.update((variable, given[variable]) for variable in self.varying)
                _execute(self.repeated, values, waits)
                results = [self._result(atom, values, given) for atom in self.results]
                yield self.tree.unflatten(jax.block_until_ready(results))

    def _result(self, atom: Var | Literal, values: dict[Var, Any], given: dict[Var, Any]) -> Any:
        if isinstance(atom, Var) and atom in self.computed:
            return values[atom]
        value = _value(atom, given)
        if len(self.devices) > 1 and self._is_common(atom):
            value = np.stack([value] * len(self.devices))
        # On a CPU, JAX would otherwise share the memory of an array that the caller may change.
        return jax.device_put(value.copy() if isinstance(value, np.ndarray) else value)


class Sharded:
    """A program on a mesh. It is one piece, so that the compiler decides how each array is sharded.

    Its bytes are those of one device, or on a CPU of all, since they share their memory.
    """

    def __init__(self, traced: Any) -> None:
        self.code = Code(traced.lower(), compiler_options.repeatable() or None)
        mesh = jax.tree.leaves(self.code.compiled.input_shardings)[0]
        sharers = len(mesh.addressable_devices) if device.strategy().uses_host_memory else 1
        self.codes, self.code_bytes = {self.code}, self.code.size
        self.argument_bytes = sharers * self.code.argument_bytes
        self.working_bytes = sharers * self.code.working_bytes

    def place(self, common: Any) -> Any:
        return common

    def run(self, common: Any, per_device: Any = (), each: Iterable[Any] = ((),)) -> Iterator[Any]:
        for varying in each:
            yield jax.block_until_ready(self.code.compiled(*common, *per_device, *varying))


def compiled(
    jitted: Any, arguments: Arguments, devices: Devices = (), **static: Any
) -> Program | Sharded:
    """The program of `jitted`, for arguments like these, which are those of one device."""
    traced = jitted.trace(*arguments.common, *arguments.per_device, *arguments.varying, **static)
    if not jax.sharding.get_abstract_mesh().empty:
        return Sharded(traced)
    common, varying = (len(jax.tree.leaves(part)) for part in (arguments.common, arguments.varying))
    known = _programs.setdefault(traced.jaxpr, {})
    key = (common, varying, devices if len(devices) > 1 else ())
    if key not in known:
        if any(not result.sharding.mesh.empty for result in traced.jaxpr.out_avals):
            raise ValueError(
                "A function of your own holds a JAX array of a mesh, but this call runs on one "
                "device. Have it hold a NumPy array instead, as from np.asarray."
            )
        known[key] = Program(traced, *key)
    return known[key]


def _execute(steps: list[Step], values: dict[Var, Any], waits: bool) -> None:
    for step in steps:
        results = step.code.compiled(*(_value(atom, values) for atom in step.inputs))
        if waits:  # Or the next step would take its memory while this one still holds its own.
            jax.block_until_ready(results)
        values.update(zip(step.outputs, results, strict=True))
        del results
        for variable in step.spent:
            del values[variable]


def _value(atom: Any, values: dict[Var, Any]) -> Any:
    return values[atom] if isinstance(atom, Var) else np.asarray(atom.val, atom.aval.dtype)


def _bytes(variables: Iterable[Any]) -> int:
    return sum(variable.aval.size * variable.aval.dtype.itemsize for variable in variables)


def _lowered(piece: stages.Piece, devices: Devices, is_common: tuple[bool, ...]) -> Any:
    function = jaxpr_as_fun(piece.body)
    shapes = [jax.ShapeDtypeStruct(aval.shape, aval.dtype) for aval in piece.body.in_avals]
    options: dict[str, Any] = {}
    if len(devices) > 1:
        function, shapes, shardings = _on_each_device(function, shapes, devices, is_common)
        options["in_shardings"] = shardings

    def named(*arrays: Any) -> Any:
        return function(*arrays)

    named.__name__ = piece.name
    return jax.jit(named, **options).lower(*shapes)


def _on_each_device(
    function: Any, shapes: list[Any], devices: Devices, is_common: tuple[bool, ...]
) -> tuple[Any, list[Any], tuple[Any, ...]]:
    """Each device runs its own loops to their own end, and they exchange nothing."""

    def on_device(*arrays: Any) -> Any:
        own = (a if common else a[0] for a, common in zip(arrays, is_common, strict=True))
        return [jnp.expand_dims(result, 0) for result in function(*own)]

    mesh, each = _mesh(devices), PartitionSpec(_AXIS)
    specs = tuple(PartitionSpec() if common else each for common in is_common)
    mapped = jax.shard_map(on_device, mesh=mesh, in_specs=specs, out_specs=each, check_vma=False)
    shapes = [
        like if common else jax.ShapeDtypeStruct((len(devices), *like.shape), like.dtype)
        for like, common in zip(shapes, is_common, strict=True)
    ]
    return mapped, shapes, tuple(NamedSharding(mesh, spec) for spec in specs)


def _mesh(devices: Devices) -> Mesh:
    return Mesh(np.array(devices), (_AXIS,))
