"""What `mljax fit` makes: params, with all that turns a file's columns into their input."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from scipy import sparse

from mljax import checks, data
from mljax.data import batches, tfidf
from mljax.data.batches import Batch
from mljax.data.columns import text
from mljax.data.columns.encoding import Encoding, feature_names, has_first_rules, text_columns
from mljax.data.errors import listed, shown
from mljax.data.fields import folded
from mljax.data.readers import cells
from mljax.evaluation import pipeline
from mljax.learners.adapter import as_learner
from mljax.metrics import TopK, threshold_names
from mljax.metrics.threshold_rules import AnyCut
from mljax.models import scoring, top
from mljax.ops.scaling import Scaling
from mljax.runtime import memory


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `mljax fit` saves and `mljax.load` returns: a learner with all the steps around it.

    `scores`, `predict` and `top_k` take a path, a DataFrame or a row of one, whose columns are
    matched by name; a Dataset loaded with this `encoding`; or an unscaled matrix in the order of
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
    cut: AnyCut | None = None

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

    def predict(self, source: Any, *, threshold: float | str | None = None) -> np.ndarray:
        """The predicted labels, rows × labels, as booleans.

        `threshold` replaces the model's own cut: a score to exceed, "rcut:K" for the K best, or
        "expected_f1".
        """
        return evaluate(with_threshold(self, threshold), source)[1]

    def top_k(self, source: Any, k: int = 5) -> TopK:
        """Each row's `k` best labels and their scores, as `mljax.top_k` gives them."""
        k, height = checks.size(k, "k"), batches.most_rows(len(self.label_names))
        return TopK(*evaluate(self, source, lambda scores, _: top.of_batch(scores, k, height)))

    def __repr__(self) -> str:
        sizes = f"features={len(self.feature_names)}, labels={len(self.label_names)}"
        return f"Model({self.learner!r}, {sizes})"


def with_threshold(model: Model, threshold: float | str | None) -> Model:
    """The model with another cut. Only those that no rows are fitted to can be set here."""
    if threshold is None:
        return model
    rule = str(threshold).strip()
    with suppress(ValueError):
        rule = f"fixed:{float(rule)}"
    if not rule.startswith(("fixed:", "rcut:")) and rule != "expected_f1":
        raise ValueError(
            "The threshold must be a score such as 0.3, or rcut:K for each row's K best labels, or "
            f"expected_f1, but is {threshold!r}. A rule such as pcut or precision:0.9 learns from "
            "labelled rows, so give it to `mljax fit`."
        )
    function, nothing = threshold_names.resolve(rule), np.zeros((1, len(model.label_names)))
    pipeline.require_suited(as_learner(model.learner), model.setting, function)
    with jax.enable_x64(scoring.precision(model.params) == np.float64):
        cut = jax.device_get(function(nothing, nothing))
    return replace(model, threshold=rule, cut=cut)


def for_each_batch(
    model: Model, source: Any, use: Callable[[Batch, np.ndarray, np.ndarray], None], **reading: Any
) -> bool:
    """As `batches.for_each`, calling `use(batch, scores, predicted)`."""
    learner, done = as_learner(model.learner), 0
    fitted = scoring.uploaded(pipeline.Fitted(model.params, model.scaling, model.cut))

    def score(batch: Batch) -> None:
        nonlocal done
        use(batch, *scoring.evaluate(learner, fitted, batch.x, done))
        done += batch.x.shape[0]
        if done > batches.MOST_ROWS // 2:  # A few rows are not worth the time that this takes.
            memory.release_freed()  # The compiler leaves hundreds of megabytes behind.

    return batches.for_each(source, model.encoding, score, **reading)


def evaluate(model: Model, source: Any, keep: Callable | None = None) -> tuple[Any, ...]:
    """The scores and the predictions from one pass, or what `keep` makes of each batch's."""
    source, parts = _as_table(model, source), []

    def use(*results: np.ndarray) -> None:
        parts.append(keep(*results) if keep else results)

    if has_named_columns(source):
        for_each_batch(model, source, lambda _, *results: use(*results))
    else:
        learner, x = as_learner(model.learner), matrix(model, source)
        fitted = scoring.uploaded(pipeline.Fitted(model.params, model.scaling, model.cut))
        x, rows = x.tocsr() if sparse.issparse(x) else x, max(x.shape[0], 1)
        step = batches.most_rows(len(model.label_names)) if keep else rows
        for first in range(0, rows, step):
            use(*scoring.evaluate(learner, fitted, x[first : first + step], first))
    return parts[0] if len(parts) == 1 else tuple(map(np.concatenate, zip(*parts, strict=True)))


def has_named_columns(source: Any) -> bool:
    """Whether it is a file or a DataFrame, and so is read by the model's encoding."""
    return isinstance(source, str | os.PathLike) or hasattr(source, "columns")


def _are_documents(source: Any) -> bool:
    """Texts, or lists of their tokens."""
    is_sequence = isinstance(source, list | tuple) or len(getattr(source, "shape", ())) == 1
    return is_sequence and (len(source) == 0 or any(map(_is_text, source)))


def _is_text(item: Any) -> bool:
    is_list = isinstance(item, list | tuple | np.ndarray) and len(item) > 0
    return isinstance(item[0] if is_list else item, str)


def _of_documents(encoding: Encoding, documents: list[Any]) -> Any:
    if others := [name for name in encoding["columns"] if name not in text_columns(encoding)]:
        raise ValueError(f"The model needs {listed(others)} beside the text, so pass a DataFrame.")
    import pandas as pd

    texts = pd.Series(documents, dtype=object).fillna("")
    texts = (
        texts.map(str) if has_first_rules(encoding) else texts.map(cells.text).map(text.document)
    )
    return tfidf.Transform(encoding["text"]["vocabulary"])(texts.tolist())


def _as_table(model: Model, source: Any) -> Any:
    """A frame's row as a frame. A column of documents stays as it is."""
    if hasattr(source, "iloc") and source.ndim == 1:
        columns = set(map(folded, model.encoding["columns"]))
        if any(isinstance(name, str) and folded(name) in columns for name in source.index):
            return source.to_frame().T.infer_objects()
    is_no_file = isinstance(source, str) and not os.path.exists(os.path.expanduser(source))
    if text_columns(model.encoding) and is_no_file:
        raise data.DataError(
            f"There is no file {shown(source)}. If it is a text, put it in a list."
        )
    return source


def matrix(model: Model, source: Any) -> Any:
    if text_columns(model.encoding) and _are_documents(source):
        return _of_documents(model.encoding, list(source))
    if isinstance(source, data.Dataset):
        terms = source.encoding.get("text") if source.encoding else None
        if source.feature_names != model.feature_names or terms != model.encoding.get("text"):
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
