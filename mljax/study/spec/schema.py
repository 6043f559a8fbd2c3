"""What a study asks for. The names of the fields are the keys of a study file.

A field's `description` completes the error "... must be" for a number out of range.
"""

from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from mljax.evaluation.grid import Grid
from mljax.evaluation.pipeline import rule_of
from mljax.messages.escaping import one_line
from mljax.messages.names import unknown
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


def _threshold(rule: Any) -> Any:
    if rule_of(rule) is None:
        return None
    return rule if callable(rule) else str(rule)


Item = TypeVar("Item")
OneOrMore = Annotated[list[Item], Field(min_length=1), BeforeValidator(_as_list)]
Line = Annotated[str, AfterValidator(one_line)]
Count = Annotated[int, Field(ge=1, description="at least 1")]
Fraction = Annotated[float, Field(gt=0, lt=1, description="between 0 and 1, such as 0.2")]
# TOML has no null, so "none" turns off a study-wide one.
Scale = Annotated[str, AfterValidator(_scale)] | None
Threshold = Annotated[Any, AfterValidator(_threshold)]


class StrictTable(BaseModel, strict=True):
    """A table of a study file. Values are never converted, so `repeats = true` is refused."""


class StudyTable(StrictTable):
    title: Line = "Comparison"
    notes: str = ""
    seed: int = Field(0, ge=0, lt=2**32, description=f"from 0 to {2**32 - 1}")
    data: OneOrMore[Any]
    learners: OneOrMore[Any]
    metrics: Any = registry.STANDARD
    zero_division: float | None = Field(None, ge=0, le=1, description="from 0 to 1")
    control: str | None = None
    keep_scores: bool = False
    scale: Scale = None
    threshold: Threshold = None
    splits: dict = {}
    selection: dict = {}
    conditions: Any = None
    run_times: bool = False


class SplitsTable(StrictTable):
    kind: str = "holdout"
    repeats: Count = Field(default_factory=lambda given: 1 if given.get("kind") == "kfold" else 5)
    test_fraction: Fraction = 0.2
    stratify: bool = False
    folds: int = Field(10, ge=2, description="at least 2")


class SelectionTable(StrictTable):
    on: str = "validation"
    by: Any = "micro_f1"
    inner_splits: Count = 1
    validation_fraction: Fraction = 0.2


class DataEntry(StrictTable, extra="allow"):
    """Without `name`, the data set's own is used."""

    source: Any
    name: Line = ""
    xml: str | None = None

    @property
    def options(self) -> dict[str, Any]:
        """Keywords of `mljax.data.load`, which checks them itself."""
        return ({} if self.xml is None else {"xml": self.xml}) | (self.model_extra or {})


class LearnerTable(StrictTable):
    """A `learner` with one grid. `name` tells two entries of one learner apart."""

    learner: Any
    name: Line = ""
    grid: Any = {}
    samples: int | None = Field(None, ge=1, description="at least 1")
    scale: Scale = None
    threshold: Threshold = None


@dataclass(frozen=True)
class LearnerEntry:
    learner: str  # A built-in one's name, or the like for a user's own.
    source: Any  # As `Parts.learner`.
    name: str
    label: str  # The name in tables.
    description: str
    grid: Any
    settings: Grid
    scale: str | None
    threshold: Any


@dataclass(frozen=True)
class Study:
    """A checked study, with every default filled in."""

    title: str
    notes: str
    seed: int
    data: list[DataEntry]
    learners: list[LearnerEntry]
    metrics: list[str]
    own_metrics: dict[str, Any]
    zero_division: float | None
    splits: dict[str, Any]
    selection: dict[str, Any]
    control: str | None
    keep_scores: bool
    conditions: list[dict[str, Any]]
    run_times: bool
    masks: Any = None  # The splits of the kind "given".
