"""What `mljax fit` makes: params, with all that turns a file's columns into their input."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from mljax import _checks, data, learners
from mljax.data.encoding import Encoding, feature_names
from mljax.evaluation import scaling as scalings
from mljax.models import blocks


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A fitted learner with its feature encoding, scaling and label names.

    `scores` and `predict` take a path or a DataFrame, whose columns are matched by name; a Dataset
    loaded with this `encoding`; or an unscaled matrix in the order of `feature_names`.
    """

    learner: str
    params: Any
    encoding: Encoding
    scaling: scalings.Scaling | None
    setting: dict[str, Any]
    """The hyperparameters that were given or chosen."""

    @property
    def feature_names(self) -> tuple[str, ...]:
        return feature_names(self.encoding)

    @property
    def label_names(self) -> tuple[str, ...]:
        return tuple(self.encoding["labels"])

    def scores(self, source: Any) -> np.ndarray:
        """The learner's scores, rows × labels."""
        return evaluate(self, source)[0]

    def predict(self, source: Any) -> np.ndarray:
        """The predicted labels, rows × labels, as booleans."""
        return evaluate(self, source)[1]

    def __repr__(self) -> str:
        sizes = f"features={len(self.feature_names)}, labels={len(self.label_names)}"
        return f"Model({self.learner!r}, {sizes})"


def evaluate(model: Model, source: Any) -> tuple[np.ndarray, np.ndarray]:
    """The scores and the predictions, from one pass."""
    return blocks.evaluate(
        learners.get(model.learner), model.params, _matrix(model, source), model.scaling
    )


def _matrix(model: Model, source: Any) -> Any:
    if isinstance(source, str | os.PathLike) or hasattr(source, "columns"):
        source = data.load(source, encoding=model.encoding, sparse=True)
    if isinstance(source, data.Dataset):
        if source.feature_names != model.feature_names:
            raise ValueError(
                f"The data set {source.name!r} has other features than the model, or another "
                "order. Load it with encoding=model.encoding."
            )
        source = source.x
    x = source if sparse.issparse(source) else _checks.numeric(source, "x")
    if x.ndim != 2 or x.shape[1] != len(model.feature_names):
        raise ValueError(
            f"x must be a matrix of rows × {len(model.feature_names)} features, as in the model's "
            f"feature_names, but has shape {x.shape}."
        )
    return x
