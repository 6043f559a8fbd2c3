"""What a study asks for. The names of the fields are the keys of a study file."""

from dataclasses import dataclass, field
from typing import Any

from mljax.learners import NAMES

# Each kind of split, with its options and their defaults.
SPLIT_KINDS: dict[str, dict[str, Any]] = {
    "holdout": {"repeats": 5, "test_fraction": 0.2, "stratify": False},
    "kfold": {"folds": 10, "repeats": 1, "stratify": False},
    "predefined": {},
}

# The rows on which a setting is chosen from a grid. "none" reports every setting.
SELECTION_RULES: dict[str, dict[str, Any]] = {
    "validation": {"by": "micro_f1", "inner_splits": 1, "validation_fraction": 0.2},
    "test": {},
    "none": {},
}


@dataclass(frozen=True)
class DataEntry:
    """`options` are keywords of `mljax.data.load`. Without `name`, the data set's own is used."""

    source: str
    name: str | None = None
    options: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class LearnerEntry:
    """A registered `learner` with one grid. `name` tells two entries of one learner apart."""

    learner: str
    name: str
    grid: dict[str, list[Any]]
    scale: str | None
    threshold: str | None

    @property
    def label(self) -> str:
        """The name in tables."""
        return NAMES.get(self.name, self.name)


@dataclass(frozen=True)
class Study:
    """A checked study, with every default filled in."""

    title: str
    notes: str
    seed: int
    data: list[DataEntry]
    learners: list[LearnerEntry]
    metrics: list[str]
    splits: dict[str, Any]
    selection: dict[str, Any]
