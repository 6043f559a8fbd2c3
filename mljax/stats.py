"""Tests for comparing learners, over several data sets or on one."""

from mljax.evaluation.bayesian import bayesian_signed_rank, bayesian_t_test
from mljax.evaluation.significance import (
    bonferroni_dunn,
    corrected_t_test,
    friedman,
    mean_ranks,
    nemenyi,
    wilcoxon_holm,
)

__all__ = [
    "bayesian_signed_rank",
    "bayesian_t_test",
    "bonferroni_dunn",
    "corrected_t_test",
    "friedman",
    "mean_ranks",
    "nemenyi",
    "wilcoxon_holm",
]
