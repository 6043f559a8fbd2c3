"""A sweep's arguments, checked."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import numpy as np
from jax import Array

from mljax import checks
from mljax.checks import equal_rows, group_numbers, row_weights
from mljax.checks.row_weights import Weighting
from mljax.data import shaped
from mljax.evaluation import copies, grouping, pipeline
from mljax.evaluation import grid as grids
from mljax.evaluation.axes import setting_text
from mljax.evaluation.conditions import SEED, Condition
from mljax.evaluation.conditions import expand as expand_conditions
from mljax.evaluation.damage import Damage, Impossible, draw
from mljax.evaluation.engine import trial
from mljax.evaluation.engine.trial import Data, Measurements, Recipe
from mljax.evaluation.splitting import threshold_holdout
from mljax.learners import training_arguments
from mljax.learners.contract import Learner, Setting
from mljax.messages import warning
from mljax.metrics import registry, threshold_rules
from mljax.ops.shared import Shared
from mljax.runtime import fingerprint
from mljax.runtime.cache import jit
from mljax.runtime.padding import padded_size


@dataclass
class SharedWork:
    """What the learner's `share` gave, for every plan that is made from one."""

    work: Any = None
    rows: int = 0  # How many `share` got, with its own padding.
    estimate: int = 0  # Of its peak memory.


@dataclass(frozen=True)
class Plan:
    """A recipe and a data set, with the splits and settings whose product is the trials."""

    recipe: Recipe
    x: Any
    y: np.ndarray
    train: np.ndarray
    test: np.ndarray
    grid: grids.Grid  # As the caller gave it.
    settings: list[Setting]  # As `fit` gets them.
    rules: list[Callable | None]  # Each setting's threshold rule.
    keys: Array  # One for each split.
    seeded: bool  # If not, the keys draw inner splits, and the learner gets none.
    groups: np.ndarray | None  # Each row's, as the caller gave them.
    weighting: Weighting
    has_equal_rows: bool = False
    keep_params: bool = False
    by_label: bool = False  # Whether to take its one metric of each label alone.
    text: Any = None  # Features with their text. If so, each split makes its own `x` of it.
    split_rows: tuple[int | None, int | None] = (None, None)  # To pad training and test rows to.
    is_listed: bool = False  # Whether the settings came as a list, such as a batch of a search.
    shared: SharedWork = field(default_factory=SharedWork)
    # The masks, keys and damage have all the splits under the first of these, and so on.
    conditions: list[Condition] = field(default_factory=lambda: [{}])
    damage: Damage | None = None  # To each split's labels.
    given_train: Any = None  # The masks before any `train_fraction`.
    tests_on_damage: bool = False  # Whether its test rows are training rows of another plan.

    @property
    def data(self) -> Data:
        groups = self.groups if self.recipe.pipeline.learner.uses_groups else None
        if self.shared.work is None:
            return Data(self.x, self.y, self.weighting, groups)
        rows = np.minimum(np.arange(len(self.y), dtype=np.int32), self.shared.rows - 1)
        return Data(self.x, self.y, self.weighting, groups, Shared(self.shared.work, rows, rows))

    def trained_on(self, split: int) -> Data:
        """The data, with the labels that this split's fit sees."""
        return self.data.damaged(trial.take(self.damage, split))

    def tested_on(self, split: int) -> Data:
        return self.trained_on(split) if self.tests_on_damage else self.data

    def apart(self) -> list[np.ndarray]:
        """The numbers of the splits in each set that must run as a plan of its own, if any must.

        With text, no two splits have the same features. Splits with whole labels run just as in a
        plain sweep, since `known` or a larger capacity could change their rounding.
        """
        numbers = np.arange(len(self.train))
        if self.text is not None:
            return list(numbers[:, None])
        kinds = sum(bits.any((1, 2)) * 2**i for i, bits in enumerate(jax.tree.leaves(self.damage)))
        kinds = np.minimum(kinds, 2)  # Whole, changed or with hidden cells.
        sets = [numbers[kinds == kind] for kind in np.unique(kinds)]
        return sets if len(sets) > 1 else []

    def run_name(self, run: int) -> str:
        """Its split, and any condition."""
        condition, split = divmod(int(run), len(self.train) // len(self.conditions))
        under = setting_text(self.conditions[condition])
        return f"split {split}" + (f" with {under}" if under else "")

    def require_known_in(self, function: Callable, who: str) -> None:
        """Refuse a user's function that would get hidden cells as false ones."""
        hides = self.damage is not None and self.damage.hidden is not None
        if hides and not row_weights.takes(function, "known"):
            raise Impossible(
                f"With hidden_labels, the {who} gets rows that have unknown labels, so it needs an "
                "argument known=, the mask of the cells that count."
            )

    def of_splits(self, numbers: Any) -> "Plan":
        """The plan of those splits. With text there must be one, and it gives the features."""
        numbers = np.asarray(numbers)
        train, test, keys = trial.take((self.train, self.test, self.keys), numbers)
        damage = self.damage and self.damage.of_splits(numbers)
        plan = replace(self, train=train, test=test, keys=keys, damage=damage)
        if self.text is None:
            return plan
        x = self.text.for_split(*train)[1]
        if not x.shape[1]:
            name = self.run_name(numbers[0])
            raise ValueError(f"No word is in two training rows of {name}. Add more text.")
        if not self.keep_params:  # With some empty columns, most splits share a compilation.
            x.resize(len(self.y), padded_size(x.shape[1], least_step=256))
        x, _ = pipeline.training_set(self.recipe.pipeline, x, self.y, (train | test)[0])
        return replace(plan, x=x, text=None)

    def holdouts(self) -> np.ndarray | None:
        """The training masks of a threshold rule's second fits, if it needs them."""
        if not self.recipe.pipeline.needs_holdout:
            return None
        pairs = zip(self.keys, self.train, strict=True)
        return np.stack([threshold_holdout(key, rows, self.units(rows)) for key, rows in pairs])

    def units(self, train: np.ndarray) -> np.ndarray | None:
        """What a split of the rows in `train` keeps whole: the groups, and the copies of a row."""
        same = copies.among(self.x, train) if self.has_equal_rows else None
        return copies.joined(self.groups, same)

    def never_stale(self, *metrics: registry.Metric) -> AbstractContextManager[None]:
        """The context in which to run it, so that an edit to a user's code takes effect."""
        values = [
            v for setting in self.settings for v in setting.values() if not grids.is_literal(v)
        ]
        return fingerprint.never_stale([self.recipe, values, metrics])

    def sharing_fits(self, columns: Sequence[int]) -> dict[tuple, dict[int, list[int]]]:
        """By their tuple of rules, the settings to fit, each with the one for every rule."""
        if len(self.recipe.pipeline.rules) == 1:
            return {self.recipe.pipeline.rules: {column: [column] for column in columns}}
        alike: dict[str, list[int]] = {}
        for column in columns:
            given = {
                key: v
                for key, v in self.grid.settings[column].items()
                if key in self.settings[column]
            }
            same = sorted((k, repr(v) if grids.is_literal(v) else id(v)) for k, v in given.items())
            alike.setdefault(repr(same), []).append(column)
        found: dict[tuple, dict[int, list[int]]] = {}
        for members in alike.values():
            found.setdefault(tuple(self.rules[each] for each in members), {})[members[0]] = members
        return found

    def explain(self, measured: Measurements, columns: np.ndarray) -> None:
        """Warn as a traced fit cannot: of a column that hinders convergence, or a missed target.

        `columns` has the number of each trial's setting.
        """
        steps = self.recipe.pipeline
        if steps.scale is None:
            checks.explain(measured.converged, self.x, self.train.any(0), steps.learner.title)
        for rule in steps.rules:
            if (target := threshold_rules.target_of(rule)) and measured.shortfall is not None:
                own = measured.shortfall[np.array([rule is each for each in self.rules])[columns]]
                own = own if target.per_label or own.ndim == 1 else own[:, 0]
                threshold_rules.warn_if_short(target, own, whose=steps.learner.title)


def precision_of(learner: Learner) -> AbstractContextManager[Any]:
    """The context in which to make and run a plan."""
    return jax.enable_x64(learner.float64 or jax.enable_x64.value)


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
) -> Plan:
    """The plan for the arguments of `sweep`."""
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
    y = checks.numeric_labels(y)
    train, test = checked_masks(splits, test, len(np.atleast_1d(y)))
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
    key = checks.random_key(key, "The sweep") if seeded else jax.random.key(0)
    recipe = Recipe(steps, _metrics(metrics), checks.switch(keep_scores, "keep_scores"))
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
    masks, drawn, takes_known = [], [], steps.learner.takes("known")
    for split, condition, words in zip(
        splits, each, jax.random.key_data(keys).tolist(), strict=True
    ):
        train, known = plan.train[split], plan.weighting.get("known")
        where, changed, hidden = draw(words, plan.y, train, known, condition)
        masks.append(where)
        drawn.append(np.packbits([changed, hidden & takes_known], axis=2))
    damage = Damage(*np.stack(drawn, 1)).of_splits(slice(None))
    plan = replace(plan, given_train=plan.train[splits])
    train, test, seeded = np.array(masks), plan.test[splits], plan.seeded or has_seeds
    _require_something_counted(plan.weighting, train, test)
    plan = replace(plan, train=train, test=test, keys=keys, seeded=seeded, damage=damage)
    for rule in filter(None, steps.rules):
        plan.require_known_in(rule, "threshold rule")
    return replace(plan, conditions=conditions)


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
