"""Multi-label metrics. All broadcast over leading axes and work under `jit` and `vmap`.

Set metrics take `(y, predicted)`, and ranking metrics and AUC take `(y, scores)`. `where` is a
boolean mask over the rows, and `sample_weight` multiplies each row's terms. `known` has the shape
of `y`, and is False for the cells to ignore. `average=False` gives the per-row or per-label values,
with NaN for those that the mean leaves out. A ratio 0/0 counts as `zero_division`.

With very many labels, `y` and `predicted` may be `scipy.sparse`, and `scores` a `TopK`. No rows ×
labels array is then made.
"""

from mljax.metrics import losses, soft
from mljax.metrics._inputs import TopK
from mljax.metrics.auc import macro_auc, mean_average_precision, micro_auc
from mljax.metrics.propensity import propensities, psp_at_k
from mljax.metrics.ranking import (
    average_precision,
    coverage,
    ndcg_at_k,
    one_error,
    precision_at_k,
    ranking_loss,
    recall_at_k,
)
from mljax.metrics.sets import (
    example_accuracy,
    example_f1,
    example_fbeta,
    example_precision,
    example_recall,
    hamming_loss,
    label_accuracy,
    label_f1,
    label_fbeta,
    label_precision,
    label_recall,
    micro_f1,
    micro_fbeta,
    micro_precision,
    micro_recall,
    subset_accuracy,
    weighted_f1,
)
from mljax.metrics.totals import Totals

macro_accuracy = label_accuracy
macro_f1 = label_f1
macro_fbeta = label_fbeta
macro_precision = label_precision
macro_recall = label_recall

__all__ = [
    "TopK",
    "Totals",
    "average_precision",
    "coverage",
    "example_accuracy",
    "example_f1",
    "example_fbeta",
    "example_precision",
    "example_recall",
    "hamming_loss",
    "label_accuracy",
    "label_f1",
    "label_fbeta",
    "label_precision",
    "label_recall",
    "losses",
    "macro_accuracy",
    "macro_auc",
    "macro_f1",
    "macro_fbeta",
    "macro_precision",
    "macro_recall",
    "mean_average_precision",
    "micro_auc",
    "micro_f1",
    "micro_fbeta",
    "micro_precision",
    "micro_recall",
    "ndcg_at_k",
    "one_error",
    "precision_at_k",
    "propensities",
    "psp_at_k",
    "ranking_loss",
    "recall_at_k",
    "soft",
    "subset_accuracy",
    "weighted_f1",
]
