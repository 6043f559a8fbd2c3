"""scikit-learn classifiers over the learners.

Each takes the hyperparameters of its learner's `fit`, with `random_state` in place of `key`.
After fitting, `params_` holds the learner's own params.

>>> model = MLkNN(k=1).fit([[0], [1], [10], [11]], [[1], [0], [1], [0]])
>>> model.predict_proba([[0.1]])
array([[0.25]], dtype=float32)
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.utils import Tags

from mljax import checks
from mljax.estimators._base import (
    AS_IN_FIT,
    Classifier,
    WithGaps,
    WithWeights,
    WithWeightsAndGaps,
    default_of,
    estimator,
)

__all__ = [
    "BPMLL",
    "BR",
    "CAMEL",
    "CC",
    "CLR",
    "CML",
    "ECC",
    "IBLR",
    "LIFT",
    "LIFTACE",
    "LIFTPNL",
    "LLSF",
    "LP",
    "MLDT",
    "MLLS",
    "MLP",
    "Auto",
    "Forest",
    "KernelRidge",
    "LazyRidge",
    "LearnedMLkNN",
    "MLkNN",
    "Prior",
    "RAkEL",
    "RankSVM",
]

PerLabel = float | Sequence[float] | np.ndarray


@estimator("mlknn", kw_only=False)
class MLkNN(WithWeightsAndGaps):
    """ML-KNN: see `mljax.mlknn.fit`. As in scikit-multilearn, `s` is the smoothing."""

    k: int = AS_IN_FIT
    s: float = default_of("mlknn", "smoothing")

    def _keywords(self) -> dict[str, Any]:
        return {"k": self.k, "smoothing": checks.number(self.s, "s", above=0)}


@estimator()
class _Hinge(Classifier):
    c: PerLabel = AS_IN_FIT
    class_weight: str | None = AS_IN_FIT
    hinge_smoothing: float = AS_IN_FIT
    tol: float = AS_IN_FIT
    max_steps: int = AS_IN_FIT
    history: bool = AS_IN_FIT
    optimizer: Any = AS_IN_FIT


@estimator()
class _SVM(_Hinge):
    probability: bool = AS_IN_FIT
    hold_out_copies: bool | None = AS_IN_FIT

    def _gives_probabilities(self) -> bool:
        # Once fitted, the model decides: `set_params` does not turn margins into probabilities.
        if hasattr(self, "params_"):
            return self.params_.machines.sigmoid is not None
        return bool(self.probability)


@estimator("br")
class BR(WithWeightsAndGaps, _SVM):
    """Binary relevance with linear SVMs: see `mljax.br.fit`."""

    solver: str = AS_IN_FIT


@estimator()
class _Clustering(WithGaps, _SVM):
    ratio: float = AS_IN_FIT
    random_state: Any = 0


@estimator("lift")
class LIFT(_Clustering):
    """LIFT: see `mljax.lift.fit`."""


@estimator("liftace")
class LIFTACE(_Clustering):
    """LIFTACE: see `mljax.liftace.fit`. `weights=None` is its default."""

    sharpness: float = AS_IN_FIT
    weights: str | Callable | None = None
    connection: Sequence[float] = AS_IN_FIT
    embedding: str = AS_IN_FIT


@estimator("liftpnl")
class LIFTPNL(_Clustering):
    """Our reconstruction of LIFTPNL: see `mljax.liftpnl.fit`. `weights=None` is its default."""

    k: int = AS_IN_FIT
    weights: Callable | None = None
    connection: Sequence[float] = AS_IN_FIT
    embedding: str = AS_IN_FIT


@estimator("llsf")
class LLSF(WithWeightsAndGaps):
    """LLSF: see `mljax.llsf.fit`."""

    alpha: float = AS_IN_FIT
    beta: PerLabel = AS_IN_FIT
    gamma: float = AS_IN_FIT
    steps: int = AS_IN_FIT
    normalize: bool = AS_IN_FIT
    bias: bool = AS_IN_FIT
    optimizer: Any = AS_IN_FIT
    history: bool = AS_IN_FIT


@estimator("kernel_ridge")
class KernelRidge(WithWeights):
    """Self-tuning kernel ridge: see `mljax.kernel_ridge.fit`. What is left None is chosen."""

    _pads_rows = False  # The learner slices masked rows away, since its cost is cubic.

    ridge: float | None = AS_IN_FIT
    width: float | None = AS_IN_FIT
    power: float | None = AS_IN_FIT
    second_stage: bool = AS_IN_FIT
    landmarks: int | None = AS_IN_FIT
    hold_out_copies: bool | None = AS_IN_FIT


@estimator("auto")
class Auto(WithWeightsAndGaps):
    """A calibrated stack that needs no tuning: see `mljax.auto.fit`."""

    _pads_rows = False  # As for kernel ridge.

    optimize: str | Callable = AS_IN_FIT
    trees: int | None = AS_IN_FIT
    landmarks: int | None = AS_IN_FIT
    penalty: float = AS_IN_FIT
    hold_out_copies: bool = AS_IN_FIT
    random_state: Any = 0


@estimator("mlp")
class MLP(WithWeightsAndGaps):
    """A linear model or perceptron trained on any loss: see `mljax.mlp.fit`."""

    loss: str | Callable = AS_IN_FIT
    class_weight: str | None = AS_IN_FIT
    hidden: int | Sequence[int] = AS_IN_FIT
    optimizer: Any = AS_IN_FIT
    learning_rate: float | Callable | None = AS_IN_FIT
    weight_decay: float | None = AS_IN_FIT
    temperature: PerLabel | Callable = AS_IN_FIT
    steps: int = AS_IN_FIT
    init: Any = AS_IN_FIT
    validation: Any = AS_IN_FIT
    patience: int = AS_IN_FIT
    history: bool = AS_IN_FIT
    probability: bool = AS_IN_FIT
    random_state: Any = 0

    def _gives_probabilities(self) -> bool:
        if hasattr(self, "params_"):
            return self.params_.probability is not None
        return bool(self.probability)


@estimator("cc")
class CC(_Hinge):
    """Classifier chain: see `mljax.cc.fit`."""

    order: Sequence[int] | str | None = AS_IN_FIT
    solver: str = AS_IN_FIT
    random_state: Any = 0


@estimator("ecc")
class ECC(_Hinge):
    """Ensemble of classifier chains: see `mljax.ecc.fit`."""

    chains: int = AS_IN_FIT
    fraction: float = AS_IN_FIT
    solver: str = AS_IN_FIT
    random_state: Any = 0


@estimator("clr")
class CLR(_Hinge):
    """Calibrated label ranking: see `mljax.clr.fit`."""

    solver: str = AS_IN_FIT
    max_pairs: int = AS_IN_FIT


@estimator()
class _Softmax(Classifier):
    tol: float = AS_IN_FIT
    max_steps: int = AS_IN_FIT
    history: bool = AS_IN_FIT


@estimator("lp")
class LP(WithWeights, _Softmax):
    """Label powerset: see `mljax.lp.fit`."""

    c: float = AS_IN_FIT
    optimize: str | Callable = AS_IN_FIT


@estimator("rakel")
class RAkEL(_Softmax):
    """Random k-labelsets: see `mljax.rakel.fit`."""

    subsets: int | None = AS_IN_FIT
    size: int = AS_IN_FIT
    c: float = AS_IN_FIT
    random_state: Any = 0


@estimator("cml")
class CML(_Softmax):
    """Collective multi-label classifier: see `mljax.cml.fit`."""

    variance: float = AS_IN_FIT
    optimize: str | Callable = AS_IN_FIT


@estimator("mlls")
class MLLS(Classifier):
    """Least squares with a shared subspace: see `mljax.mlls.fit`."""

    alpha: float = AS_IN_FIT
    beta: float = AS_IN_FIT
    rank: int | None = AS_IN_FIT


@estimator("rank_svm")
class RankSVM(Classifier):
    """Rank-SVM: see `mljax.rank_svm.fit`."""

    c: float = AS_IN_FIT
    kernel: str = AS_IN_FIT
    degree: int = AS_IN_FIT
    width: float = AS_IN_FIT
    tol: float = AS_IN_FIT
    max_steps: int = AS_IN_FIT
    history: bool = AS_IN_FIT


@estimator("bpmll")
class BPMLL(Classifier):
    """BP-MLL: see `mljax.bpmll.fit`."""

    hidden: int | None = AS_IN_FIT
    decay: float = AS_IN_FIT
    optimizer: Any = AS_IN_FIT
    learning_rate: float | Callable | None = AS_IN_FIT
    steps: int = AS_IN_FIT
    init: Any = AS_IN_FIT
    validation: Any = AS_IN_FIT
    patience: int = AS_IN_FIT
    history: bool = AS_IN_FIT
    random_state: Any = 0


@estimator("mldt")
class MLDT(Classifier):
    """Multi-label decision tree: see `mljax.mldt.fit`."""

    min_leaf: int = AS_IN_FIT


@estimator("camel")
class CAMEL(Classifier):
    """CAMEL: see `mljax.camel.fit`."""

    alpha: float = AS_IN_FIT
    ridge: float = AS_IN_FIT
    fit_weight: float = AS_IN_FIT
    rounds: int = AS_IN_FIT
    diagonalize: bool = AS_IN_FIT


@estimator("iblr")
class IBLR(Classifier):
    """IBLR-ML: see `mljax.iblr.fit`."""

    k: int = AS_IN_FIT
    c: float = AS_IN_FIT
    tol: float = AS_IN_FIT
    max_steps: int = AS_IN_FIT


@estimator("lazy_ridge")
class LazyRidge(Classifier):
    """Lazy ridge regression: see `mljax.lazy_ridge.fit`."""

    ridge: float = AS_IN_FIT
    k: int = AS_IN_FIT
    idf: bool | None = AS_IN_FIT
    among: str | None = AS_IN_FIT
    hold_out_copies: bool | None = AS_IN_FIT


@estimator("forest")
class Forest(WithWeightsAndGaps):
    """Forest of multi-label extra trees: see `mljax.forest.fit`."""

    trees: int = AS_IN_FIT
    candidates: int | None = AS_IN_FIT
    min_leaf: int = AS_IN_FIT
    label_groups: int | None = AS_IN_FIT
    hold_out_copies: bool | None = AS_IN_FIT
    random_state: Any = 0


@estimator("learned_mlknn")
class LearnedMLkNN(WithWeightsAndGaps):
    """ML-KNN under a learned distance: see `mljax.learned_mlknn.fit`."""

    k: int = AS_IN_FIT
    smoothing: float = AS_IN_FIT
    dimensions: int = AS_IN_FIT
    loss: str | Callable = AS_IN_FIT
    optimizer: Any = AS_IN_FIT
    learning_rate: float | Callable | None = AS_IN_FIT
    weight_decay: float = AS_IN_FIT
    dropout: float = AS_IN_FIT
    temperature: PerLabel | Callable = AS_IN_FIT
    steps: int = AS_IN_FIT
    batch_size: int = AS_IN_FIT
    init: Any = AS_IN_FIT
    validation: Any = AS_IN_FIT
    patience: int = AS_IN_FIT
    history: bool = AS_IN_FIT
    random_state: Any = 0


@estimator("prior")
class Prior(WithWeightsAndGaps):
    """The baseline that predicts the commonest labels: see `mljax.prior.fit`."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True
        return tags
