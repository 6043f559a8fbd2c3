"""Rank tests for comparing learners over several data sets."""

from mljax.evaluation.stats import bonferroni_dunn, friedman, mean_ranks, nemenyi, wilcoxon_holm

__all__ = ["bonferroni_dunn", "friedman", "mean_ranks", "nemenyi", "wilcoxon_holm"]
