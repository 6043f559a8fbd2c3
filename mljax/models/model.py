"""What `mljax fit` makes: params, with all that turns a file's columns into their input."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from mljax import checks, data
from mljax.data import tfidf
from mljax.data.columns.encoding import Encoding, feature_names, text_columns
from mljax.data.errors import listed, shown
from mljax.data.fields import folded
from mljax.evaluation import pipeline
from mljax.learners.adapter import as_learner
from mljax.metrics.threshold_rules import Cut
from mljax.models import scoring
from mljax.ops.scaling import Scaling


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `mljax fit` saves and `mljax.load` returns: a learner with all the steps around it.

    `scores` and `predict` take a path, a DataFrame or a row of one, whose columns are matched by
    name; a Dataset loaded with this `encoding`; or an unscaled matrix in the order of
    `feature_names`. A model that has only text columns also takes a list of documents.

    Attributes:
        learner: The learner's name.
        params: Its params, which expect encoded and scaled features.
        encoding: How a file's columns become features, as in the training `Dataset`.
        scaling: None, or arrays such that the learner sees `(x - shift) / spread`.
        setting: The hyperparameters that were given or chosen.
        threshold: The name of the threshold rule, or None if the learner's `predict` decides.
        cut: The `thresholds.Cut` that the rule fitted.
    """

    learner: str
    params: Any
    encoding: Encoding
    scaling: Scaling | None
    setting: dict[str, Any]
    threshold: str | None = None
    cut: Cut | None = None

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The names of the encoded features."""
        return feature_names(self.encoding)

    @property
    def label_names(self) -> tuple[str, ...]:
        """The names of the labels, in the order of the results' columns."""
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
    fitted = pipeline.Fitted(model.params, model.scaling, model.cut)
    return scoring.evaluate(as_learner(model.learner), fitted, _matrix(model, source))


def _are_documents(source: Any) -> bool:
    is_sequence = isinstance(source, list | tuple) or len(getattr(source, "shape", ())) == 1
    return is_sequence and (len(source) == 0 or any(isinstance(item, str) for item in source))


def _of_documents(encoding: Encoding, documents: list[Any]) -> Any:
    if others := [name for name in encoding["columns"] if name not in text_columns(encoding)]:
        raise ValueError(f"The model needs {listed(others)} beside the text, so pass a DataFrame.")
    import pandas as pd

    texts = pd.Series(documents, dtype=object).fillna("").map(str).tolist()
    return tfidf.transform(encoding["text"]["vocabulary"], texts)


def _matrix(model: Model, source: Any) -> Any:
    if hasattr(source, "iloc") and source.ndim == 1:  # A column of documents, or a frame's row.
        columns = set(map(folded, model.encoding["columns"]))
        if any(isinstance(name, str) and folded(name) in columns for name in source.index):
            source = source.to_frame().T.infer_objects()
    if text_columns(model.encoding) and _are_documents(source):
        return _of_documents(model.encoding, list(source))
    is_no_file = isinstance(source, str) and not os.path.exists(os.path.expanduser(source))
    if text_columns(model.encoding) and is_no_file:
        raise data.DataError(
            f"There is no file {shown(source)}. If it is a text, put it in a list."
        )
    if isinstance(source, str | os.PathLike) or hasattr(source, "columns"):
        source = data.load(source, encoding=model.encoding, sparse=True)
    if isinstance(source, data.Dataset):
        text = source.encoding.get("text") if source.encoding else None
        if source.feature_names != model.feature_names or text != model.encoding.get("text"):
            raise ValueError(
                f"The data set {source.name!r} has other features than the model, or another "
                "order. Load it with encoding=model.encoding."
            )
        source = source.x
    x = source if sparse.issparse(source) else checks.numeric(source, "x")
    if x.ndim != 2 or x.shape[1] != len(model.feature_names):
        raise ValueError(
            f"x must be a matrix of rows × {len(model.feature_names)} features, as in the model's "
            f"feature_names, but has shape {x.shape}."
        )
    return x
