"""A differentiable version of every metric, for any model's scores, and parts to make others from.

Each stays in its hard metric's range, points the same way, and tends to it on untied scores as
`temperature` goes to 0. In the formulas, with T the temperature:

- a prediction is p = σ((score − threshold) / T), where `threshold` is a number, one per label,
  or one for each row or cell, with the shape (n, 1) or (n, L);
- label k is above label j by a_kj = σ((s_k − s_j) / T), and rank_j = 1 + Σ_{k≠j} a_kj;
- a label is in the top k by m = σ((s − t) / T), with the t at which a row's m add up to k;
- for an AUC or mAP, the chance that an entry is above one that scores d ≥ 0 less is
  1 − ½ exp(−d / T).

T may be one for each label, unless the metric compares labels with each other.
`straight_through=True` gives the hard value with the soft gradient. `y` may hold soft labels in
[0, 1], except in `coverage`, in PSP and in a straight-through ranking metric or AUC.
"""

from mljax.metrics import auc, propensity, ranking, sets
from mljax.metrics._soft_parts import counts, ranks

__all__ = [
    "average_precision",
    "counts",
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
    "psp_at_k",
    "ranking_loss",
    "ranks",
    "recall_at_k",
    "subset_accuracy",
    "weighted_f1",
]

example_accuracy = sets.soft_example_accuracy
example_f1 = sets.soft_example_f1
example_fbeta = sets.soft_example_fbeta
example_precision = sets.soft_example_precision
example_recall = sets.soft_example_recall
label_accuracy = macro_accuracy = sets.soft_label_accuracy
label_f1 = macro_f1 = sets.soft_label_f1
label_fbeta = macro_fbeta = sets.soft_label_fbeta
label_precision = macro_precision = sets.soft_label_precision
label_recall = macro_recall = sets.soft_label_recall
micro_f1 = sets.soft_micro_f1
micro_fbeta = sets.soft_micro_fbeta
micro_precision = sets.soft_micro_precision
micro_recall = sets.soft_micro_recall
weighted_f1 = sets.soft_weighted_f1
subset_accuracy = sets.soft_subset_accuracy
hamming_loss = sets.soft_hamming_loss
one_error = ranking.soft_one_error
coverage = ranking.soft_coverage
ranking_loss = ranking.soft_ranking_loss
average_precision = ranking.soft_average_precision
precision_at_k = ranking.soft_precision_at_k
recall_at_k = ranking.soft_recall_at_k
ndcg_at_k = ranking.soft_ndcg_at_k
psp_at_k = propensity.soft_psp_at_k
macro_auc = auc.soft_macro_auc
micro_auc = auc.soft_micro_auc
mean_average_precision = auc.soft_mean_average_precision
