"""Tests for comparing learners: by rank over data sets (Demšar, JMLR 7, 2006), or on one.

A `table` is a data sets × learners array of one metric. Rank 1 is the best.
"""

import math
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np
import scipy  # It loads `scipy.stats`, which takes a second, on first use.
from numpy.typing import ArrayLike


class Friedman(NamedTuple):
    """Whether the learners differ at all. `p_value` and `critical_f` belong to `f`."""

    mean_ranks: np.ndarray
    chi2: float
    f: float
    p_value: float
    critical_f: float


class AllPairs(NamedTuple):
    """Which pairs differ. `p_values` and `different` are learners × learners, and adjusted.

    `groups` are the longest runs of two or more learners, best first, in which no pair differs.
    """

    mean_ranks: np.ndarray
    p_values: np.ndarray
    different: np.ndarray
    groups: tuple[tuple[int, ...], ...]
    critical_difference: float | None


class AgainstControl(NamedTuple):
    """Which learners differ from the control. There is one adjusted p-value per learner."""

    mean_ranks: np.ndarray
    p_values: np.ndarray
    different: np.ndarray
    critical_difference: float


class TTest(NamedTuple):
    """`difference` is the mean of first − second, and `p_value` is two-sided."""

    difference: float
    t: float
    p_value: float
    degrees_of_freedom: int


def corrected_t_test(first: ArrayLike, second: ArrayLike, *, test_to_train: float) -> TTest:
    """The corrected resampled t test (Nadeau and Bengio, Machine Learning 52, 2003).

    With J differences of mean d̄ and sample variance s², t = d̄ / √(s²(1/J + n_test/n_train)). The
    second term allows for the splits' overlap. If all differences are 0, p is 1. If they are equal
    and not 0, t is infinite and p is 0.

    >>> round(corrected_t_test([0.7, 0.8, 0.9], [0.6, 0.6, 0.6], test_to_train=0.25).t, 3)
    2.619

    Args:
        first: One learner's results on each split of one data set.
        second: The other's, on the same splits.
        test_to_train: n_test / n_train: 0.25 for 80/20 splits, and 1/9 for ten folds.
    """
    mean, error, freedom = corrected_mean(
        paired_gaps(first, second, "first and second"), test_to_train
    )
    with np.errstate(divide="ignore"):
        t = float(mean / error) if mean else 0.0
    return TTest(float(mean), t, float(2 * scipy.stats.t.sf(abs(t), freedom)), freedom)


def paired_gaps(first: ArrayLike, second: ArrayLike, names: str, each: str = "split") -> np.ndarray:
    first, second = np.asarray(first, float), np.asarray(second, float)
    if first.ndim != 1 or first.shape != second.shape or len(first) < 2:
        raise ValueError(
            f"{names} must each hold one result for each of the same {each}s, and at least 2, but "
            f"have shapes {first.shape} and {second.shape}."
        )
    if not np.isfinite([first, second]).all():
        raise ValueError(f"{names} must be finite: each {each} needs both results.")
    return first - second


def corrected_mean(gaps: np.ndarray, test_to_train: float) -> tuple[Any, Any, int]:
    """Their mean, its standard error and the degrees of freedom."""
    if not 0 < test_to_train < np.inf:
        raise ValueError(f"test_to_train must be positive, such as 0.25, but is {test_to_train}.")
    return gaps.mean(), np.sqrt(gaps.var(ddof=1) * (1 / len(gaps) + test_to_train)), len(gaps) - 1


def mean_ranks(table: ArrayLike, *, higher_is_better: bool = True) -> np.ndarray:
    """Each learner's rank, averaged over the data sets. Ties share their mean rank.

    >>> mean_ranks([[0.9, 0.8, 0.8], [0.7, 0.6, 0.5]])
    array([1.  , 2.25, 2.75])
    """
    return _ranks(_checked(table, at_least=1), higher_is_better).mean(axis=0)


def friedman(table: ArrayLike, *, higher_is_better: bool = True, alpha: float = 0.05) -> Friedman:
    """Friedman's χ², corrected for ties, and Iman and Davenport's F = (N−1)χ² / (N(k−1) − χ²).

    When all learners tie, p is 1. p is never below the chance that all data sets agree, which is
    its exact value when they do and F is infinite.

    >>> friedman([[3, 2, 1], [3, 1, 2], [3, 2, 1]]).f
    7.0
    """
    _check_alpha(alpha)
    ranks = _ranks(_checked(table), higher_is_better)
    n, k = ranks.shape
    # Sums of squares of halves are exact in floating point, so both limits are met exactly.
    centred = ranks - (k + 1) / 2
    between, total = float((centred.sum(axis=0) ** 2).sum()), n * float((centred**2).sum())
    if between == 0:
        chi2 = f = 0.0
    else:
        chi2 = n * (k - 1) * between / total
        f = (n - 1) * between / (total - between) if total > between else np.inf
    null = scipy.stats.f(k - 1, (k - 1) * (n - 1))
    ties = np.unique(ranks[0], return_counts=True)[1] if np.isinf(f) else np.ones(k)
    log_orders = math.lgamma(k + 1) - sum(math.lgamma(count + 1) for count in ties)
    p_value = max(float(null.sf(f)), math.exp((1 - n) * log_orders))
    return Friedman(ranks.mean(axis=0), chi2, f, p_value, float(null.isf(alpha)))


def nemenyi(table: ArrayLike, *, higher_is_better: bool = True, alpha: float = 0.05) -> AllPairs:
    """Compare all pairs by mean rank. They differ when over q·√(k(k+1)/(6N)) apart.

    q is the studentised range quantile over √2.
    """
    _check_alpha(alpha)
    ranks, error = _ranks_and_standard_error(table, higher_is_better)
    null = scipy.stats.studentized_range(len(ranks), np.inf, scale=error / np.sqrt(2))
    gaps = np.abs(ranks[:, None] - ranks)
    distinct, index = np.unique(gaps, return_inverse=True)  # Each p-value costs an integral.
    critical = float(null.isf(alpha))
    different = gaps > critical
    return AllPairs(ranks, null.sf(distinct)[index], different, _groups(ranks, different), critical)


def bonferroni_dunn(
    table: ArrayLike, control: int, *, higher_is_better: bool = True, alpha: float = 0.05
) -> AgainstControl:
    """Compare each learner's mean rank with that of column `control`, chosen beforehand."""
    _check_alpha(alpha)
    ranks, error = _ranks_and_standard_error(table, higher_is_better)
    k = len(ranks)
    if not isinstance(control, int | np.integer) or not -k <= control < k:
        raise ValueError(f"control must be a column index from 0 to {k - 1}, but is {control!r}.")
    gaps = np.abs(ranks - ranks[control])
    critical = float(scipy.stats.norm.isf(alpha / (2 * (k - 1))) * error)
    p_values = np.minimum(2 * (k - 1) * scipy.stats.norm.sf(gaps / error), 1)
    return AgainstControl(ranks, p_values, gaps > critical, critical)


def wilcoxon_holm(
    table: ArrayLike, *, higher_is_better: bool = True, alpha: float = 0.05
) -> AllPairs:
    """Compare all pairs by two-sided signed-rank tests, with Holm's step-down adjustment.

    Data sets on which a pair ties are left out of its test. There is no critical difference.
    """
    _check_alpha(alpha)
    values = _checked(table)
    ranks = mean_ranks(values, higher_is_better=higher_is_better)
    k = len(ranks)
    pairs = list(combinations(range(k), 2))
    raw = np.array([_signed_rank_p(values[:, a], values[:, b]) for a, b in pairs])
    order = np.argsort(raw)
    adjusted = np.maximum.accumulate(raw[order] * np.arange(len(raw), 0, -1)).clip(max=1)
    p_values = np.ones((k, k))
    first, second = np.array(pairs)[order].T
    p_values[first, second] = p_values[second, first] = adjusted
    different = p_values <= alpha
    return AllPairs(ranks, p_values, different, _groups(ranks, different), None)


def _signed_rank_p(first: np.ndarray, second: np.ndarray) -> float:
    # Without rounding, 0.3 − 0.2 and 0.2 − 0.1 would get different ranks.
    gaps = np.array([float(f"{gap:.10g}") for gap in first - second if gap != 0])
    if len(gaps) > 13:
        return float(scipy.stats.wilcoxon(gaps).pvalue)
    # SciPy's own rule at this size, every choice of signs, which takes it seconds when gaps tie.
    ranks = scipy.stats.rankdata(np.abs(gaps))
    signs = np.array(list(product((-1, 1), repeat=len(gaps))))
    return float(np.mean(np.abs(signs @ ranks) >= abs(np.sign(gaps) @ ranks)))


def _groups(ranks: np.ndarray, different: np.ndarray) -> tuple[tuple[int, ...], ...]:
    order = np.argsort(ranks, kind="stable").tolist()
    groups, covered = [], 0
    for start in range(len(order)):
        stop = start + 1
        while stop < len(order) and not different[order[stop], order[start:stop]].any():
            stop += 1
        if stop - start > 1 and stop > covered:
            groups.append(tuple(order[start:stop]))
            covered = stop
    return tuple(groups)


def _ranks(values: np.ndarray, higher_is_better: bool) -> np.ndarray:
    return scipy.stats.rankdata(-values if higher_is_better else values, axis=1)


def _ranks_and_standard_error(table: ArrayLike, higher_is_better: bool) -> tuple[np.ndarray, float]:
    ranks = _ranks(_checked(table), higher_is_better)
    n, k = ranks.shape
    return ranks.mean(axis=0), np.sqrt(k * (k + 1) / (6 * n))


def _checked(table: ArrayLike, at_least: int = 2) -> np.ndarray:
    try:
        values = np.asarray(table, float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"table must be a rectangular array of numbers: {error}") from None
    if values.ndim != 2 or min(values.shape) < at_least:
        raise ValueError(
            f"table must be data sets × learners, with at least {at_least} of each, "
            f"but has shape {values.shape}."
        )
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        raise ValueError(
            f"table[{row}, {column}] is {values[row, column]}. Every learner needs a result on "
            "every data set: drop that row or column."
        )
    return values


def _check_alpha(alpha: float) -> None:
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must be between 0 and 1, such as 0.05, but is {alpha}.")
