"""What a study asks for. The names of the fields are the keys of a study file.

A field's `description` completes the error "... must be" for a number out of range.
"""

import json
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from mljax import thresholds
from mljax._names import unknown
from mljax._text import one_line
from mljax.learners import NAMES
from mljax.learners.adapter import as_learner
from mljax.metrics import registry
from mljax.ops import scaling

# Each kind of split, with the keys that it takes.
SPLIT_KINDS = {
    "holdout": ["repeats", "test_fraction", "stratify"],
    "kfold": ["folds", "repeats", "stratify"],
    "predefined": [],
}
# The rows on which a setting is chosen from a grid. "none" reports every setting.
SELECTION_RULES = {
    "validation": ["by", "inner_splits", "validation_fraction"],
    "test": [],
    "none": [],
}


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _scale(name: str) -> str | None:
    if name not in (valid := (*scaling.KINDS, "none")):
        raise unknown("scale", name, valid)
    return None if name == "none" else name


def _threshold(name: str) -> str | None:
    if name == "none":
        return None
    thresholds.resolve(name)
    return name


def _metric(name: str) -> str:
    registry.resolve(name)
    return name


def _grid(grid: dict[str, list[Any]]) -> dict[str, list[Any]]:
    for key, values in grid.items():
        try:
            json.dumps(values, allow_nan=False)
            plain = not any(isinstance(value, dict) for value in values)
        except (TypeError, ValueError):
            plain = False
        if not plain or not values:
            raise ValueError(f"The grid's {key} must be a list of finite values, but is {values}.")
        for value in values:
            if values.count(value) > 1:
                raise ValueError(f"The grid's {key} has {value!r} twice.")
    return grid


Item = TypeVar("Item")
OneOrMore = Annotated[list[Item], Field(min_length=1), BeforeValidator(_as_list)]
Grid = Annotated[dict[str, Annotated[list[Any], BeforeValidator(_as_list)]], AfterValidator(_grid)]
Line = Annotated[str, AfterValidator(one_line)]
MetricName = Annotated[str, AfterValidator(_metric)]
Count = Annotated[int, Field(ge=1, description="at least 1")]
Fraction = Annotated[float, Field(gt=0, lt=1, description="between 0 and 1, such as 0.2")]
# TOML has no null, so "none" turns off a study-wide one.
Scale = Annotated[str, AfterValidator(_scale)] | None
Threshold = Annotated[str, AfterValidator(_threshold)] | None


class StrictTable(BaseModel, strict=True):
    """A table of a study file. Values are never converted, so `repeats = true` is refused."""


class StudyTable(StrictTable):
    title: Line = "Comparison"
    notes: str = ""
    seed: int = Field(0, ge=0, lt=2**32, description=f"from 0 to {2**32 - 1}")
    data: OneOrMore[Any]
    learners: OneOrMore[str | dict]
    metrics: OneOrMore[MetricName] = list(registry.STANDARD)
    scale: Scale = None
    threshold: Threshold = None
    splits: dict = {}
    selection: dict = {}


class SplitsTable(StrictTable):
    kind: str = "holdout"
    repeats: Count = Field(default_factory=lambda given: 1 if given.get("kind") == "kfold" else 5)
    test_fraction: Fraction = 0.2
    stratify: bool = False
    folds: int = Field(10, ge=2, description="at least 2")


class SelectionTable(StrictTable):
    on: str = "validation"
    by: MetricName = "micro_f1"
    inner_splits: Count = 1
    validation_fraction: Fraction = 0.2


class DataEntry(StrictTable, extra="allow"):
    """Without `name`, the data set's own is used."""

    source: str
    name: Line = ""
    xml: str | None = None

    @property
    def options(self) -> dict[str, Any]:
        """Keywords of `mljax.data.load`, which checks them itself."""
        return self.model_dump(exclude={"source", "name"}, exclude_unset=True)


class LearnerEntry(StrictTable):
    """A registered `learner` with one grid. `name` tells two entries of one learner apart."""

    learner: str
    name: Line = ""
    grid: Grid = {}
    scale: Scale = None
    threshold: Threshold = None

    @property
    def label(self) -> str:
        """The name in tables."""
        return as_learner(self.name).title if self.name in NAMES else self.name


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
