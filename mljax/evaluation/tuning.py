"""Hyperparameters by gradient descent on held-out rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.typing import ArrayLike

from mljax import checks
from mljax.evaluation.axes import three_digits
from mljax.evaluation.engine import hypergradients, planning
from mljax.evaluation.engine.execution import Progress, counter
from mljax.learners import _training
from mljax.learners.adapter import as_learner
from mljax.learners.arguments import Number
from mljax.learners.contract import Learner, Setting
from mljax.messages import warning
from mljax.messages.reprs import wrapped
from mljax.metrics import registry

LEARNING_RATE = 0.3


@dataclass(frozen=True, repr=False)
class Tuning:
    """What `tune` found.

    Attributes:
        setting: The best point, with the `fixed` hyperparameters, as keywords of `fit`.
        history: The metric's mean over the splits at each step. The first is that of the start.
        path: Each tuned hyperparameter's value at each step.
        best: The number of the step that `setting` is from.
    """

    setting: Setting
    history: np.ndarray
    path: dict[str, np.ndarray]
    best: int

    def __repr__(self) -> str:
        def text(values: np.ndarray) -> str:
            return " to ".join(dict.fromkeys(map(three_digits, (values.min(), values.max()))))

        at = ", ".join(f"{name}={text(values[self.best])}" for name, values in self.path.items())
        gain = f"{self.history[0]:.4f} to {self.history[self.best]:.4f}"
        return wrapped(f"Tuning(from {gain} at step {self.best} of {len(self.history)}, with {at})")


class _Axis(NamedTuple):
    """How the optimiser sees a hyperparameter."""

    is_logarithmic: Any  # For each entry.
    low: float
    high: float

    def place(self, value: Any) -> np.ndarray:
        return np.log(value, out=np.array(value), where=self.is_logarithmic)

    def value(self, place: Any) -> np.ndarray:
        value = np.exp(place, out=np.array(place), where=self.is_logarithmic)
        return np.clip(value, self.low, self.high)

    def slope(self, slope: Any, value: Any) -> np.ndarray:
        return np.nan_to_num(slope) * np.where(self.is_logarithmic, value, 1)


def tune(
    learner: Any,
    x: ArrayLike,
    y: ArrayLike,
    splits: ArrayLike,
    *,
    start: Mapping[str, ArrayLike],
    by: str | Callable = "soft_micro_f1",
    steps: int = 30,
    fixed: Mapping[str, Any] | None = None,
    temperature: float | None = None,
    optimizer: Any = None,
    learning_rate: float | Callable | None = None,
    key: Array | None = None,
    test: ArrayLike | None = None,
    scale: str | None = None,
    impute: bool = False,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    known: ArrayLike | None = None,
    progress: Progress | None = None,
) -> Tuning:
    """Follow the gradient of a soft metric on the splits' held-out rows, and keep the best point.

    Those rows then have chosen the setting, so keep your test rows out of the splits. The arguments
    that are not listed here are those of `sweep`.

    Args:
        start: The hyperparameters to tune, and their first values: numbers or arrays. One that is
            positive is moved by its logarithm. One with no gradient is refused.
        by: A soft metric or a loss. A function gets the scores as they are. One that is given by
            name gets margins, as in a sweep: (scores − the learner's threshold) / `temperature`.
        steps: Number of points to try, each with a fit and a gradient on every split.
        fixed: Other hyperparameters, which keep their values.
        temperature: By default, 1 for margins and logits, whose threshold is 0, and otherwise 0.1.
        optimizer: An optax transformation, or a function that makes one from the learning rate. By
            default, Adam with a cosine decay.
        learning_rate: By default, 0.3: about the most that a step changes a logarithm. It
            may be a schedule.
        progress: Called with the number of finished steps and their total.
    """
    learner, steps, fixed = as_learner(learner), checks.size(steps, "steps"), dict(fixed or {})
    point, objective = _start(learner, start, fixed), _objective(by, temperature)
    axes = {name: _axis(learner, name, value) for name, value in point.items()}
    solver = _solver(optimizer, learning_rate, steps)
    if not hasattr(x, "tocsr"):  # A sweep might make it sparse, and an SVM then has no derivative.
        learner = replace(learner, sparse=False)
    with planning.context_of(learner, x):
        plan = planning.checked(
            learner,
            x,
            y,
            splits,
            grid={name: [value] for name, value in (fixed | point).items()},
            key=key,
            test=test,
            scale=scale,
            impute=impute,
            groups=groups,
            sample_weight=sample_weight,
            known=known,
            metrics="hamming_loss",
            by=objective.metric,
        )
        objective.metric.require(plan.weighting)
        with plan.never_stale(objective.metric):
            measure = hypergradients.of(plan, objective, list(point))
            sign = -1 if objective.metric.direction() else 1
            tried = _descend(measure, point, axes, sign, solver, steps, counter(progress, steps))
    history = np.array([each.value for each in tried])
    path = {name: np.array([each.point[name] for each in tried]) for name in point}
    best = int(np.nanargmin(sign * history))
    if not tried[best].converged:
        text = f"{learner.title} has not converged at the best point. {learner.convergence_advice}"
        warning.warn(text.strip())
    found = {
        name: values[best] if values.ndim > 1 else float(values[best])
        for name, values in path.items()
    }
    return Tuning(fixed | found, history, path, best)


def _solver(optimizer: Any, learning_rate: Any, steps: int) -> optax.GradientTransformation:
    rate = _training.learning_rate(learning_rate, optimizer, LEARNING_RATE)
    rate = rate if callable(rate) else checks.number(rate, "learning_rate", above=0)
    if optimizer is not None:
        return checks.optimizer(optimizer(rate) if callable(optimizer) else optimizer)
    # With its usual long memory, Adam would still be swinging about the optimum after so few steps.
    return optax.adam(
        rate if callable(rate) else optax.cosine_decay_schedule(rate, steps), 0.5, 0.9
    )


def _descend(
    measure: Callable[[Setting], hypergradients.Measured],
    point: Setting,
    axes: dict[str, _Axis],
    sign: int,
    solver: optax.GradientTransformation,
    steps: int,
    advance: Callable[[int], None],
) -> list[hypergradients.Measured]:
    point = {name: value.astype(float) for name, value in point.items()}
    places = {name: axes[name].place(value) for name, value in point.items()}
    state, update = solver.init(jax.tree.map(jnp.asarray, places)), jax.jit(solver.update)
    tried, sound = [], places
    for step in range(steps):
        tried.append(found := measure(point))
        advance(1)
        if step == 0:
            hypergradients.require_slopes(found)
        if np.isfinite(found.value):
            slopes = {
                name: sign * axes[name].slope(found.slopes[name], point[name]) for name in axes
            }
            changes, state = jax.device_get(update(slopes, state, places))
            sound, places = places, jax.tree.map(np.add, places, changes)
        else:  # The fit has failed there, so go half of the way back.
            places = jax.tree.map(lambda a, b: (a + b) / 2, sound, places)
        point = {name: axis.value(places[name]) for name, axis in axes.items()}
        places = {name: axis.place(point[name]) for name, axis in axes.items()}
    return tried


def _start(learner: Learner, start: Any, fixed: Setting) -> dict[str, np.ndarray]:
    if not isinstance(start, Mapping) or not start:
        raise ValueError(
            f"start must give first values by name, as in {{'c': 1.0}}, but is {start!r}."
        )
    for name in (*start, *fixed):
        learner.require_hyperparameter(name, "hyperparameter")
    point = {}
    for name, value in start.items():
        kind = learner.kinds.get(name)
        if name in fixed:
            raise ValueError(f"{name} is in both start and fixed. Leave it out of one.")
        if not learner.jit:
            raise hypergradients.no_gradient(name, f"{learner.title} cannot be traced")
        if getattr(kind, "whole", False):
            raise hypergradients.no_gradient(name, "it is a whole number")
        if (
            getattr(kind, "static", False)
            or isinstance(value, bool | str | None)
            or callable(value)
        ):
            raise hypergradients.no_gradient(name, "it is static, or no number")
        point[name] = checks.numeric(value, name)
    return point


def _axis(learner: Learner, name: str, value: np.ndarray) -> _Axis:
    """A positive start is taken to stay so, unless its annotation allows a negative value."""
    kind = learner.kinds.get(name)
    if not isinstance(kind, Number):
        return _Axis((value > 0) & (value >= 0).all(), -np.inf, np.inf)
    low = max(-np.inf if bound is None else bound for bound in (kind.above, kind.at_least))
    if low == kind.above:  # It is not allowed itself, in float32 either.
        low += max(abs(low) * 1e-6, 1e-30)
    return _Axis((value > 0) & (low >= 0), low, np.inf if kind.at_most is None else kind.at_most)


def _objective(by: Any, temperature: Any) -> hypergradients.Objective:
    metric = registry.resolve_loss(by, "by")
    if temperature is not None:
        temperature = checks.number(temperature, "temperature", above=0)
    if isinstance(by, str):
        return hypergradients.Objective(metric._replace(takes_margins=True), temperature)
    if temperature is not None:
        raise ValueError("temperature is for a metric by name. Give a function its own.")
    metric = metric._replace(higher_is_better=registry.resolve(by).direction())
    return hypergradients.Objective(metric, None)
