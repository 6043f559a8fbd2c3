"""Annotations for the arguments that control a training: schedules, validation and histories."""

from dataclasses import dataclass, replace
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mljax import checks
from mljax.checks import row_weights
from mljax.learners.arguments import Checked, Dependent, Number
from mljax.learners.contract import Learner, Setting


@dataclass(frozen=True, kw_only=True)
class Scheduled(Number):
    """A number, or an optax schedule. The formula gets that as a table with a row for each step."""

    may_be_zero: bool = False  # At a step of a schedule.

    def check(self, value: Any, name: str, given: Setting) -> Any:
        steps = checks.size(given["steps"], "steps")
        if callable(value):
            value = _table(value, name, steps)
        elif np.ndim(value) != 2:
            return super().check(value, name, given)
        table = checks.numeric(value, name)
        widths = (1, np.shape(given["y"])[-1]) if self.per_label else (1,)
        if len(table) != steps or table.shape[1] not in widths:
            each = ", or one for each label," if self.per_label else ""
            raise ValueError(
                f"The schedule of {name} must give one number{each} at each of the {steps} steps, "
                f"but gives the shape {table.shape}."
            )
        if checks.is_concrete(table):
            for place in (table.argmin(), table.argmax()):
                at = f"{name} at step {place // table.shape[1]}"
                self._of_table.check(table.flat[place], at, given)
        return table

    def holds(self, value: Array) -> Array:
        return self._of_table.holds(value) if np.ndim(value) == 2 else super().holds(value)

    @property
    def _of_table(self) -> Number:
        return Number(at_least=0) if self.may_be_zero else Number(above=0)


def _table(schedule: Any, name: str, steps: int) -> Any:
    if not checks.takes(schedule, 1):
        raise ValueError(
            f"{name} must be a number or a function of the step, such as "
            f"optax.linear_schedule(1.0, 0.1, {steps}), but is {schedule!r}."
        )
    with jax.ensure_compile_time_eval():  # So that its values can be checked under `jit` too.
        try:
            values = jax.vmap(lambda step: jnp.asarray(schedule(step), float))(jnp.arange(steps))
        except jax.errors.ConcretizationTypeError as error:
            raise ValueError(
                f"The schedule of {name} gets a traced step, so write it with jax.numpy, as in "
                "jnp.where(step < 30, 0.1, 0.01)."
            ) from error
        return checks.numeric(values.reshape(steps, -1), name)


def _validation(value: Any, name: str, given: Setting) -> Any:
    """A share of the training rows, or a mask."""
    rows = np.shape(given["y"])[0]
    if isinstance(value, tuple) and len(value) == 2:
        raise ValueError(
            f"{name} must be a mask of rows of x, or a share of them, and not other data. Stack "
            "that under x and y."
        )
    if not np.ndim(value):
        share = checks.number(value, name, above=0)
        if checks.is_concrete(share) and share >= 1:
            raise ValueError(f"{name} must be a share below 1, or a mask, but is {value!r}.")
        checks.random_key(given["key"], f"A share of the rows as {name}")
        return share
    held, where = checks.mask(value, name), checks.row_mask(given["where"], rows)[0]
    if held.shape != (rows,):
        raise ValueError(f"{name} must have shape ({rows},), one per row, but has {held.shape}.")
    if checks.is_concrete(held) and not held.any():
        raise ValueError(f"There are no validation rows: the mask `{name}` is all False.")
    if checks.is_concrete(held, where) and not (where & ~held).any():
        raise ValueError(f"There are no training rows: all that are in `where` are in `{name}`.")
    weight, known = given.get("sample_weight"), given.get("known")
    if checks.is_concrete(held, where, weight, known):
        weight, known = row_weights.of_one_set(given["y"], where | held, weight, known)
        counts = (True if weight is None else weight > 0) & (known is None or known.any(1))
        for role, mask in (("validation", held), ("training", where & ~held)):
            if not (mask & counts).any():
                raise ValueError(f"No {role} row counts: each has the weight 0, or no known label.")
    return held


def with_validation_rows(given: Setting) -> Any:
    """`where`, and the rows of a validation mask. They need checks, though not trained on."""
    held = given["validation"]
    return checks.row_mask(given["where"], len(held))[0] | held if np.ndim(held) else given["where"]


def _history_length(value: Any, name: str, given: Setting) -> int:
    if not checks.switch(value, name):
        return 0
    return checks.size(given["max_steps"], "With history=True, max_steps", at_least=0) or 1


VALIDATION, HISTORY = Dependent(_validation, static=False), Dependent(_history_length)
START = Checked(lambda params, _: params, static=False)

Rate = Annotated[Any, Scheduled(above=0, may_be_zero=True)]
Temperature = Annotated[Any, Scheduled(above=0, per_label=True)]
Validation = Annotated[Any, VALIDATION]
# Of a solver with `max_steps`. The formula gets that as the history's length, or 0 for none.
History = Annotated[bool, HISTORY]
Start = Annotated[Any, START]


def for_trials(learner: Learner, setting: Setting) -> Setting:
    """With tables in place of schedules, which are then traced, and so share a compilation."""
    tables = {}
    for name, value in setting.items():
        kind = learner.kinds.get(name)
        if kind == VALIDATION and np.ndim(value):
            raise ValueError(
                f"A mask as {name} would not follow the splits. Give the share of each split's "
                f"training rows to hold out, as in {name}=0.2."
            )
        if isinstance(kind, Scheduled) and callable(value):
            steps = checks.size(setting.get("steps", learner.default("steps")), "steps")
            tables[name] = _table(value, name, steps)
    return setting | tables


def for_histories(learner: Learner, settings: list[Setting]) -> Learner:
    """`max_steps` sets the shape of a history, and so cannot be traced beside one."""
    if learner.kinds.get("history") != HISTORY or not any(s.get("history") for s in settings):
        return learner
    traced, sequential = (
        [name for name in names if name != "max_steps"]
        for names in (learner.traced, learner.sequential)
    )
    return replace(learner, traced=traced, sequential=sequential)
