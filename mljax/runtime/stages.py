"""Stages: heavy steps that are compiled once per shape, whichever learner calls them.

A stage is an ordinary jitted function, so `vmap`, `grad` and a caller's own `jit` treat it as
any other. Sweeps and fits cut their traced computation at its calls, and compile the pieces apart.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from itertools import compress
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import jax
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, Var, primitives

from mljax.runtime import cache

_ELEMENTWISE: dict[str, bool | None] = {}  # By each stage's name.
_DIVISIBLE: set[str] = set()
_FALLBACKS: set[str] = set()
# A stage's body in two, by which of its inputs vary. Kept so that equal calls share their code.
_halves: WeakKeyDictionary[ClosedJaxpr, dict[tuple[bool, ...], Any]] = WeakKeyDictionary()
# Newer releases of JAX take True to mean inlining after the trace.
_INLINE_WHILE_TRACING: Any = jax.Inline.JAX_EARLY if hasattr(jax, "Inline") else True


def stage(
    function: Callable,
    *,
    static_argnames: str | Sequence[str] = (),
    elementwise: bool | None = None,
    divisible: bool = False,
) -> Any:
    """`jax.jit(function)`, marked as a stage, and named in logs as "module.function".

    `elementwise` says that it spends its time in loops of elementwise work, which repay optimising
    even on small data. Other stages spend it in matrix products, or take little. The default is
    true for a stage with sparse products, which are so cheap that the rest takes the time.

    A `divisible` stage that runs many times is cut in two, and what does not vary then runs once.
    """

    @wraps(function)
    def named(*args: Any, **keywords: Any) -> Any:
        return function(*args, **keywords)

    module = function.__module__.rpartition(".")[2]
    named.__name__ = f"{module.lstrip('_')}.{function.__name__.lstrip('_')}"
    _ELEMENTWISE[named.__name__] = elementwise
    if divisible:
        _DIVISIBLE.add(named.__name__)
    return cache.jit(named, static_argnames=static_argnames)


def local_stage(name: str, function: Callable, *args: Any, is_fallback: bool = False) -> Any:
    """`function(*args)`, as a divisible stage of the one trace that calls it.

    It suits a function that is made anew for each trace. Such stages compile side by side. A
    fallback seldom has much to do, and is compiled quickly if it can be.
    """

    def named(*args: Any) -> Any:
        return function(*args)

    named.__name__, _ELEMENTWISE[name] = name, None
    _DIVISIBLE.add(name)
    if is_fallback:
        _FALLBACKS.add(name)
    return jax.jit(named)(*args)


def made_of_stages(function: Callable, *, static_argnames: str | Sequence[str] = ()) -> Any:
    """`jax.jit(function)`, such that the stages in it can be cut out. A plain `jit` hides them."""
    return cache.jit(function, static_argnames=static_argnames, inline=_INLINE_WHILE_TRACING)


class Piece(NamedTuple):
    """One call of a stage, or the glue between two. Equal calls of a stage have the same `body`."""

    name: str
    body: ClosedJaxpr
    inputs: Sequence[Var | Literal]
    outputs: Sequence[Var]

    @property
    def is_fallback(self) -> bool:
        return self.name in _FALLBACKS

    def is_elementwise(self, equations: Sequence[JaxprEqn]) -> bool:
        """Given all of its `equations`. Glue is, since it can hold all of a user's learner."""
        elementwise = _ELEMENTWISE.get(self.name, True)
        if elementwise is None:
            elementwise = any(
                equation.primitive.name == "bcsr_dot_general" for equation in equations
            )
        return elementwise or any(map(_calls_elementwise_stage, equations))


def cut(jaxpr: Jaxpr, name: str, varying: Iterable[Var]) -> tuple[list[Piece], list[Piece]]:
    """The pieces that do not depend on the inputs `varying`, and then those that do.

    Each list is in an order in which it can run. The glue is called `name`. What the results do not
    need is left out.
    """
    once, repeated = _parted(_needed(jaxpr), varying, _divided)
    first, second = _grouped(once), _grouped(repeated)
    wanted, pieces = set(_variables(jaxpr.outvars)), []
    for group in reversed(first + second):
        pieces.append(_piece(jaxpr, name, group, wanted))
        wanted.update(_reads(group))
    pieces.reverse()
    return pieces[: len(first)], pieces[len(first) :]


def needs_any(jaxpr: Jaxpr, inputs: Iterable[Var]) -> bool:
    """Whether the pieces of `jaxpr` would read one of those `inputs`."""
    return not set(inputs).isdisjoint(_reads(_needed(jaxpr)))


def _needed(jaxpr: Jaxpr) -> list[JaxprEqn]:
    wanted, needed = set(_variables(jaxpr.outvars)), []
    for equation in reversed(jaxpr.eqns):
        if equation.effects or not wanted.isdisjoint(equation.outvars):
            needed.append(equation)
            wanted.update(_reads([equation]))
    return needed[::-1]


def _parted(
    equations: list[JaxprEqn], varying: Iterable[Var], divide: Callable | None = None
) -> tuple[list[JaxprEqn], list[JaxprEqn]]:
    """The equations that do not depend on `varying`, and those that do."""
    dependent = set(varying)
    once: list[JaxprEqn] = []
    repeated: list[JaxprEqn] = []
    for whole in equations:
        for equation in divide(whole, dependent) if divide else [whole]:
            if dependent.isdisjoint(_reads([equation])):
                once.append(equation)
            else:
                repeated.append(equation)
                dependent.update(equation.outvars)
    return once, repeated


def _divided(call: JaxprEqn, dependent: set[Var]) -> list[JaxprEqn]:
    """`call`, or if it is of a divisible stage whose inputs vary, a call of each half."""
    varies = tuple(isinstance(atom, Var) and atom in dependent for atom in call.invars)
    if not (_is_stage(call) and call.params["name"] in _DIVISIBLE and any(varies)):
        return [call]
    body = call.params["jaxpr"]
    if varies not in _halves.setdefault(body, {}):
        _halves[body][varies] = _halved(body, varies)
    first, second = _halves[body][varies]
    passed = [Var(aval) for aval in first.out_avals]
    fixed = [atom for atom, does in zip(call.invars, varies, strict=True) if not does]
    calls = [
        call.replace(invars=fixed, outvars=passed, params=call.params | {"jaxpr": first}),
        call.replace(invars=[*call.invars, *passed], params=call.params | {"jaxpr": second}),
    ]
    return calls if passed else [call]


def _halved(body: ClosedJaxpr, varies: tuple[bool, ...]) -> tuple[ClosedJaxpr, ClosedJaxpr]:
    """What needs no input that `varies`, and the rest, which also takes the first's results."""
    whole = body.jaxpr
    once, repeated = _parted(_needed(whole), compress(whole.invars, varies))
    wanted = {*_reads(repeated), *_variables(whole.outvars)}
    passed = [variable for variable in _writes(once) if variable in wanted]
    fixed = [variable for variable, does in zip(whole.invars, varies, strict=True) if not does]
    first = whole.replace(invars=fixed, outvars=passed, eqns=once)
    second = whole.replace(invars=[*whole.invars, *passed], eqns=repeated)
    return ClosedJaxpr(first, body.consts), ClosedJaxpr(second, body.consts)


def _grouped(equations: list[JaxprEqn]) -> list[list[JaxprEqn]]:
    """Each stage alone. Glue waits until a stage needs it, so that there are few pieces of it."""
    groups: list[list[JaxprEqn]] = []
    glue: list[JaxprEqn] = []
    for equation in equations:
        if not _is_stage(equation):
            glue.append(equation)
            continue
        if not set(_writes(glue)).isdisjoint(_reads([equation])):
            groups.append(glue)
            glue = []
        groups.append([equation])
    return [*groups, glue] if glue else groups


def _piece(jaxpr: Jaxpr, name: str, group: list[JaxprEqn], wanted: set[Var]) -> Piece:
    call = group[0]
    if _is_stage(call):
        return Piece(call.params["name"], call.params["jaxpr"], call.invars, call.outvars)
    written = set(_writes(group))
    inputs = [variable for variable in _reads(group) if variable not in written]
    outputs = [variable for variable in _writes(group) if variable in wanted]
    body = jaxpr.replace(constvars=[], invars=inputs, outvars=outputs, eqns=group, effects=set())
    return Piece(name, ClosedJaxpr(body, []), inputs, outputs)


def _calls_elementwise_stage(equation: JaxprEqn) -> bool:
    """A stage that is inside another is compiled with it."""
    return _is_stage(equation) and bool(_ELEMENTWISE[equation.params["name"]])


def _is_stage(equation: JaxprEqn) -> bool:
    return equation.primitive is primitives.jit_p and equation.params["name"] in _ELEMENTWISE


def _reads(equations: list[JaxprEqn]) -> list[Var]:
    return _variables(atom for equation in equations for atom in equation.invars)


def _writes(equations: list[JaxprEqn]) -> list[Var]:
    return [variable for equation in equations for variable in equation.outvars]


def _variables(atoms: Iterable[Var | Literal]) -> list[Var]:
    return list(dict.fromkeys(atom for atom in atoms if isinstance(atom, Var)))
