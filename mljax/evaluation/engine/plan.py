"""A sweep's checked arguments, and what follows from them for each of its splits."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from jax import Array

from mljax import checks
from mljax.checks import row_weights
from mljax.checks.row_weights import Weighting
from mljax.evaluation import copies, pipeline
from mljax.evaluation import grid as grids
from mljax.evaluation.axes import setting_text
from mljax.evaluation.conditions import Condition
from mljax.evaluation.damage import Damage, Impossible
from mljax.evaluation.engine import trial
from mljax.evaluation.engine.trial import Data, Measurements, Recipe
from mljax.evaluation.splitting import threshold_holdout
from mljax.learners.contract import Setting
from mljax.metrics import registry, threshold_rules
from mljax.ops.shared import Shared
from mljax.runtime import fingerprint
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
    y: Any  # Booleans, or sparse rows.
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
        if self.damage is None:
            return []
        changed, hidden = self.damage
        kinds = changed.any((1, 2)) + (0 if hidden is None else 2 * hidden.any((1, 2)))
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
