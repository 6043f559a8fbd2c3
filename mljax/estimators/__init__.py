"""scikit-learn classifiers over the learners.

Each takes the hyperparameters of its learner's `fit`, with `random_state` in place of `key`.
After fitting, `params_` holds the learner's own params.

>>> model = MLkNN(k=1).fit([[0], [1], [10], [11]], [[1], [0], [1], [0]])
>>> model.predict_proba([[0.1]])
array([[0.25]], dtype=float32)
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from sklearn.utils import Tags

from mljax import checks
from mljax.estimators._base import Classifier, WithWeights, WithWeightsAndGaps
from mljax.learners import _powerset, clr, learned_mlknn
from mljax.learners._svm_parts import MAX_STEPS, TOL
from mljax.learners.lift._clustering import RATIO

__all__ = [
    "BPMLL",
    "BR",
    "CC",
    "CLR",
    "CML",
    "ECC",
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
    "LearnedMLkNN",
    "MLkNN",
    "Prior",
    "RAkEL",
    "RankSVM",
]


# `dataclass` writes only `__init__`. scikit-learn supplies the repr, and compares by identity.
@dataclass(repr=False, eq=False)
class MLkNN(WithWeightsAndGaps):
    """ML-KNN: see `mljax.mlknn.fit`. As in scikit-multilearn, `s` is the smoothing."""

    _learner = "mlknn"

    k: int = 10
    s: float = 1.0

    def _keywords(self) -> dict[str, Any]:
        return {"k": self.k, "smoothing": checks.number(self.s, "s", above=0)}

    def _gives_probabilities(self) -> bool:
        return True


@dataclass(repr=False, eq=False, kw_only=True)
class _Hinge(Classifier):
    c: float = 1.0
    class_weight: str | None = None
    hinge_smoothing: float = 0.0
    tol: float = TOL
    max_steps: int = MAX_STEPS
    optimizer: Any = None


@dataclass(repr=False, eq=False, kw_only=True)
class _SVM(_Hinge):
    probability: bool = False

    def _gives_probabilities(self) -> bool:
        # Once fitted, the model decides: `set_params` does not turn margins into probabilities.
        if hasattr(self, "params_"):
            return self.params_.machines.sigmoid is not None
        return bool(self.probability)


class BR(WithWeightsAndGaps, _SVM):
    """Binary relevance with linear SVMs: see `mljax.br.fit`."""

    _learner = "br"


@dataclass(repr=False, eq=False, kw_only=True)
class _Clustering(_SVM):
    ratio: float = RATIO
    random_state: Any = 0


class LIFT(_Clustering):
    """LIFT: see `mljax.lift.fit`."""

    _learner = "lift"


@dataclass(repr=False, eq=False, kw_only=True)
class LIFTACE(_Clustering):
    """LIFTACE: see `mljax.liftace.fit`. `weights=None` is its default."""

    _learner = "liftace"

    sharpness: float = 10.0
    weights: str | Callable | None = None
    connection: Sequence[float] = (1.0, 0.0, 0.0)
    embedding: str = "svd"


@dataclass(repr=False, eq=False, kw_only=True)
class LIFTPNL(_Clustering):
    """Our reconstruction of LIFTPNL: see `mljax.liftpnl.fit`. `weights=None` is its default."""

    _learner = "liftpnl"

    k: int = 11
    weights: Callable | None = None
    connection: Sequence[float] = (1.0, 0.0, -1.0)
    embedding: str = "laplacian"


@dataclass(repr=False, eq=False, kw_only=True)
class LLSF(WithWeights):
    """LLSF: see `mljax.llsf.fit`."""

    _learner = "llsf"

    alpha: float = 0.1
    beta: float = 0.1
    gamma: float = 0.01
    steps: int = 100
    normalize: bool = True
    bias: bool = True
    optimizer: Any = None


@dataclass(repr=False, eq=False, kw_only=True)
class KernelRidge(WithWeights):
    """Self-tuning kernel ridge: see `mljax.kernel_ridge.fit`. What is left None is chosen."""

    _learner = "kernel_ridge"
    _pads_rows = False  # The learner slices masked rows away, since its cost is cubic.

    ridge: float | None = None
    width: float | None = None
    power: float | None = None
    second_stage: bool = True
    landmarks: int | None = None


@dataclass(repr=False, eq=False, kw_only=True)
class Auto(WithWeightsAndGaps):
    """A calibrated stack that needs no tuning: see `mljax.auto.fit`."""

    _learner = "auto"
    _pads_rows = False  # As for kernel ridge.

    optimize: str | Callable = "micro_f1"
    trees: int | None = None
    landmarks: int | None = None
    penalty: float = 0.1
    random_state: Any = 0

    def _gives_probabilities(self) -> bool:
        return True


@dataclass(repr=False, eq=False, kw_only=True)
class MLP(WithWeightsAndGaps):
    """A linear model or perceptron trained on any loss: see `mljax.mlp.fit`."""

    _learner = "mlp"

    loss: str | Callable = "cross_entropy"
    class_weight: str | None = None
    hidden: int | Sequence[int] = (128,)
    optimizer: Any = None
    learning_rate: float | None = None
    weight_decay: float | None = None
    temperature: float = 1.0
    steps: int = 300
    random_state: Any = 0


@dataclass(repr=False, eq=False, kw_only=True)
class CC(_Hinge):
    """Classifier chain: see `mljax.cc.fit`."""

    _learner = "cc"

    order: Sequence[int] | str | None = None
    random_state: Any = 0


@dataclass(repr=False, eq=False, kw_only=True)
class ECC(_Hinge):
    """Ensemble of classifier chains: see `mljax.ecc.fit`."""

    _learner = "ecc"

    chains: int = 10
    fraction: float = 0.67
    random_state: Any = 0


@dataclass(repr=False, eq=False, kw_only=True)
class CLR(_Hinge):
    """Calibrated label ranking: see `mljax.clr.fit`."""

    _learner = "clr"

    max_pairs: int = clr.MAX_PAIRS


@dataclass(repr=False, eq=False, kw_only=True)
class _Softmax(Classifier):
    tol: float = _powerset.TOL
    max_steps: int = _powerset.MAX_STEPS


@dataclass(repr=False, eq=False, kw_only=True)
class LP(WithWeights, _Softmax):
    """Label powerset: see `mljax.lp.fit`."""

    _learner = "lp"

    c: float = 1.0

    def _gives_probabilities(self) -> bool:
        return True


@dataclass(repr=False, eq=False, kw_only=True)
class RAkEL(_Softmax):
    """Random k-labelsets: see `mljax.rakel.fit`."""

    _learner = "rakel"

    subsets: int | None = None
    size: int = 3
    c: float = 1.0
    random_state: Any = 0


@dataclass(repr=False, eq=False, kw_only=True)
class CML(_Softmax):
    """Collective multi-label classifier: see `mljax.cml.fit`."""

    _learner = "cml"

    variance: float = 1.0

    def _gives_probabilities(self) -> bool:
        return True


@dataclass(repr=False, eq=False, kw_only=True)
class MLLS(Classifier):
    """Least squares with a shared subspace: see `mljax.mlls.fit`."""

    _learner = "mlls"

    alpha: float = 1e-3
    beta: float = 1e-4
    rank: int | None = None


@dataclass(repr=False, eq=False, kw_only=True)
class RankSVM(Classifier):
    """Rank-SVM: see `mljax.rank_svm.fit`."""

    _learner = "rank_svm"

    c: float = 1.0
    kernel: str = "linear"
    degree: int = 2
    width: float = 1.0
    tol: float = TOL
    max_steps: int = MAX_STEPS


@dataclass(repr=False, eq=False, kw_only=True)
class BPMLL(Classifier):
    """BP-MLL: see `mljax.bpmll.fit`."""

    _learner = "bpmll"

    hidden: int | None = None
    decay: float = 2.0
    optimizer: Any = None
    learning_rate: float | None = None
    steps: int = 200
    random_state: Any = 0


@dataclass(repr=False, eq=False, kw_only=True)
class MLDT(Classifier):
    """Multi-label decision tree: see `mljax.mldt.fit`."""

    _learner = "mldt"

    min_leaf: int = 5

    def _gives_probabilities(self) -> bool:
        return True


@dataclass(repr=False, eq=False, kw_only=True)
class Forest(WithWeightsAndGaps):
    """Forest of multi-label extra trees: see `mljax.forest.fit`."""

    _learner = "forest"

    trees: int = 100
    candidates: int | None = None
    min_leaf: int = 1
    label_groups: int | None = None
    random_state: Any = 0

    def _gives_probabilities(self) -> bool:
        return True


@dataclass(repr=False, eq=False, kw_only=True)
class LearnedMLkNN(WithWeightsAndGaps):
    """ML-KNN under a learned distance: see `mljax.learned_mlknn.fit`."""

    _learner = "learned_mlknn"

    k: int = learned_mlknn.K
    smoothing: float = 1.0
    dimensions: int = learned_mlknn.DIMENSIONS
    loss: str | Callable = "cross_entropy"
    optimizer: Any = None
    learning_rate: float | None = None
    weight_decay: float = learned_mlknn.WEIGHT_DECAY
    dropout: float = learned_mlknn.DROPOUT
    temperature: float = 1.0
    steps: int = learned_mlknn.STEPS
    batch_size: int = learned_mlknn.BATCH_SIZE
    random_state: Any = 0

    def _gives_probabilities(self) -> bool:
        return True


class Prior(WithWeightsAndGaps):
    """The baseline that predicts the commonest labels: see `mljax.prior.fit`."""

    _learner = "prior"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True
        return tags
