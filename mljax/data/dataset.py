"""What every reader's work ends in."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False)
class Dataset:
    x: Any
    y: Any
    feature_names: tuple[str, ...]
    label_names: tuple[str, ...]
    name: str
    train: Any = None
