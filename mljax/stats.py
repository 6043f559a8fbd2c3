"""Tests for comparing learners, over several data sets or on one."""

from mljax.evaluation.significance import (
    bonferroni_dunn,
    corrected_t_test,
    friedman,
    mean_ranks,
    nemenyi,
    wilcoxon_holm,
)

__all__ = [
    "bonferroni_dunn",
    "corrected_t_test",
    "friedman",
    "mean_ranks",
    "nemenyi",
    "wilcoxon_holm",
]
