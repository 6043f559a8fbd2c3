"""From a sweep's arguments to its plan, with every check that they need."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jax import Array

from mljax import checks
from mljax.checks import equal_rows, group_numbers
from mljax.checks.row_weights import Weighting
from mljax.data import shaped
from mljax.evaluation import copies, grouping, pipeline
from mljax.evaluation import grid as grids
from mljax.evaluation.conditions import SEED, Condition
from mljax.evaluation.conditions import expand as expand_conditions
from mljax.evaluation.damage import Damage, draw
from mljax.evaluation.engine import many_labels, trial
from mljax.evaluation.engine.plan import Plan
from mljax.evaluation.engine.trial import Recipe
from mljax.learners import training_arguments
from mljax.learners.contract import Learner, Setting
from mljax.messages import warning
from mljax.metrics import registry
from mljax.runtime import placement
from mljax.runtime.cache import jit


@contextmanager
def context_of(learner: Learner, x: Any = None) -> Iterator[None]:
    """The precision and the kind of device with which to make and run a plan."""
    with jax.enable_x64(learner.float64 or jax.enable_x64.value), placement.on_device_of(x):
        yield


def checked(
    learner: Learner,
    x: Any,
    y: Any,
    splits: Any,
    *,
    grid: Any,
    key: Any,
    test: Any,
    metrics: Any,
    scale: Any,
    impute: Any,
    groups: Any,
    sample_weight: Any,
    known: Any,
    keep_scores: Any = False,
    threshold: Any = None,
    history: Any = False,
    conditions: Any = None,
    by: registry.Metric | None = None,
    per_label: bool = False,
) -> Plan:
    """The plan for the arguments of `sweep`, and those with which settings will be chosen."""
    if not checks.is_concrete(x, y, splits, test, key, sample_weight, known):
        raise ValueError("A sweep compiles and batches itself: call it outside jit and vmap.")
    expanded, conditions = grids.expand(learner, grid), expand_conditions(conditions)
    settings, rules = _settings(learner, expanded, threshold, checks.switch(history, "history"))
    learner = training_arguments.for_histories(learner, settings)
    steps = pipeline.checked(learner, scale, impute, threshold)
    steps = replace(steps, rules=tuple({id(rule): rule for rule in rules}.values()))
    text = x if shaped.has_text(x) else None
    if shaped.was_filled(x) and text is None:  # Each split fills the gaps from its own rows.
        x, steps = shaped.columns(x), replace(steps, impute=True)
    metrics, keep_scores = _metrics(metrics), checks.switch(keep_scores, "keep_scores")
    dense = {"known": known, "keep_scores": keep_scores, "conditions": conditions[0] or None}
    y = many_labels.labels(
        steps, y, [*metrics, by] if by else metrics, **dense, per_label=per_label
    )
    y = checks.numeric_labels(y)
    train, test = checked_masks(splits, test, len(y) if y.ndim else 1)
    groups = _groups(groups, train, test)
    y, weighting = pipeline.checked_weighting(steps, y, (train | test).any(0), sample_weight, known)
    _require_something_counted(weighting, train, test)
    if steps.keeps_sparse and learner.jit:
        x = checks.sparse_if_nearly_empty(x)
    distances = steps.learner.uses_distances and scale is None  # A traced fit cannot warn.
    x, y = pipeline.training_set(steps, x, y, (train | test).any(0), distances=distances)
    has_equal_rows = equal_rows.suspected(x, y)
    same = _copies(x, train, test) if has_equal_rows else None
    steps = pipeline.keeping_whole(steps, groups, same)
    seeded = key is not None
    key = checks.random_key(placement.on_host(key), "The sweep") if seeded else jax.random.key(0)
    recipe = Recipe(steps, metrics, keep_scores)
    if history or (
        "history" in learner.kinds and all(setting.get("history") is True for setting in settings)
    ):
        recipe = recipe._replace(keep_history=True)
    recipe = recipe._replace(keep_boundary=any(m.takes_margins for m in recipe.metrics))
    for metric in recipe.metrics:
        metric.require(weighting)
    keys = _fold_in(key, np.arange(len(train)))
    plan = Plan(
        recipe, x, y, train, test, expanded, settings, rules, keys, seeded, groups, weighting
    )
    plan = replace(plan, text=text, has_equal_rows=has_equal_rows, is_listed=grids.is_listed(grid))
    return _under(plan, conditions) if conditions[0] else plan


def _under(plan: Plan, conditions: list[Condition]) -> Plan:
    """The plan with each of its splits under each condition."""
    steps, has_seeds = plan.recipe.pipeline, SEED in conditions[0]
    splits = np.tile(np.arange(len(plan.train)), len(conditions))
    each = [condition for condition in conditions for _ in plan.train]
    keys = trial.take(plan.keys, splits)
    if has_seeds:
        keys = _with_seeds(keys, np.array([condition[SEED] for condition in each], np.uint32))
    known, takes_known = plan.weighting.get("known"), steps.learner.takes("known")
    given, test, masks, drawn = plan.train[splits], plan.test[splits], [], []
    for words, train, condition in zip(
        jax.random.key_data(keys).tolist(), given, each, strict=True
    ):
        where, changed, hidden = draw(words, plan.y, train, known, condition)
        masks.append(where)
        drawn.append(np.packbits([changed, hidden & takes_known], axis=2))
    plan = replace(
        plan,
        train=np.array(masks),
        test=test,
        keys=keys,
        seeded=plan.seeded or has_seeds,
        conditions=conditions,
        damage=Damage(*np.stack(drawn, 1)).of_splits(slice(None)),
        given_train=given,
    )
    _require_something_counted(plan.weighting, plan.train, plan.test)
    for rule in filter(None, steps.rules):
        plan.require_known_in(rule, "threshold rule")
    return plan


def _settings(
    learner: Learner, grid: grids.Grid, threshold: Any, history: bool
) -> tuple[list[Setting], list[Callable | None]]:
    """Each setting's keywords of `fit`, and its threshold rule."""
    if history and not learner.takes("history"):
        raise ValueError(f"{learner.title} keeps no history: its fit has no argument history=.")
    if threshold is not None and grids.has_rules(learner, grid.settings):
        raise ValueError("threshold is given beside a grid that has that key. Leave out one.")
    has_start = learner.kinds.get("init") == training_arguments.START
    if has_start and any(setting.get("init") is not None for setting in grid.settings):
        warning.warn(
            "Every split starts from the same init. If that was fitted on any of these rows, it "
            "has seen test rows, and the results mean nothing. Fit both stages in a learner of "
            "your own."
        )
    pairs = [grids.without_rule(learner, setting, threshold) for setting in grid.settings]
    more = {"history": True} if history else {}
    settings = [training_arguments.for_trials(learner, setting | more) for setting, _ in pairs]
    rules = [pipeline.rule_of(rule) for _, rule in pairs]
    for setting, rule in zip(settings, rules, strict=True):
        pipeline.require_suited(learner, setting, rule)
    return settings, rules


@jit
def _fold_in(key: Array, numbers: Array) -> Array:
    return jax.vmap(jax.random.fold_in, (None, 0))(key, numbers)


@jit
def _with_seeds(keys: Array, seeds: Array) -> Array:
    return jax.vmap(jax.random.fold_in)(keys, seeds)


def checked_masks(splits: Any, test: Any, n: int) -> tuple[np.ndarray, np.ndarray]:
    train = np.atleast_2d(checks.mask(splits, "splits"))
    if train.ndim != 2 or train.shape[1] != n or not len(train):
        raise ValueError(f"splits must have shape (splits, {n}), but has {train.shape}.")
    test = ~train if test is None else np.atleast_2d(checks.mask(test, "test"))
    if test.shape != train.shape:
        raise ValueError(
            f"test must have the shape of splits, {train.shape}, but has {test.shape}."
        )
    for role, masks in (("training", train), ("test", test)):
        if not masks.any(1).all():
            raise ValueError(
                f"Split {masks.any(1).argmin()} has no {role} rows: its mask is empty."
            )
    return train, test


def _require_something_counted(weighting: Weighting, train: np.ndarray, test: np.ndarray) -> None:
    known, weight = weighting.get("known"), weighting.get("sample_weight", 1)
    counts = (weight > 0) & (True if known is None else known.any(1))
    for role, masks in (("training", train), ("test", test)):
        if not (has_any := (masks & counts).any(1)).all():
            raise ValueError(
                f"Split {has_any.argmin()} has no {role} row that counts: each has the weight 0, "
                "or no known label."
            )


def _groups(groups: Any, train: np.ndarray, test: np.ndarray) -> np.ndarray | None:
    numbers = group_numbers.numbered(groups, train.shape[1])
    if numbers is not None and (count := grouping.straddling(numbers, train, test)):
        warning.warn(
            f"The splits do not keep the groups whole: up to {count} have both training and test "
            "rows, which can flatter a learner. Draw the splits with groups too."
        )
    return numbers


def _copies(x: Any, train: np.ndarray, test: np.ndarray) -> np.ndarray | None:
    numbers = copies.among(x, (train | test).any(0))
    # A row that is on both sides itself was put there on purpose.
    if numbers is not None and (count := grouping.straddling(numbers, train, test & ~train)):
        warning.warn(
            f"The splits part copies of a row: up to {count} rows are among both the training and "
            "the test rows, which flatters a learner. Draw the splits with groups that each hold "
            "all the copies of a row, such as groups=mljax.splits.copies(x)."
        )
    return numbers


def _metrics(metrics: Any) -> tuple[registry.Metric, ...]:
    if metrics is None:
        metrics = registry.STANDARD
    if isinstance(metrics, str) or callable(metrics):
        metrics = [metrics]
    if hasattr(metrics, "items"):
        return tuple(registry.for_test_rows(m, name) for name, m in metrics.items())
    resolved = tuple(dict.fromkeys(registry.for_test_rows(metric) for metric in metrics))
    names = [metric.name for metric in resolved]
    if not names or len(set(names)) < len(names):
        raise ValueError(
            f"metrics must have distinct names, and at least one, but has {names}. "
            "To name them, pass a dict."
        )
    return resolved
