import itertools
import math

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from mljax import stats

RANDOM = np.random.default_rng(0).random((6, 5))
TESTS = [
    stats.friedman,
    stats.nemenyi,
    stats.wilcoxon_holm,
    lambda table, **options: stats.bonferroni_dunn(table, 0, **options),
]
tied_tables = arrays(
    int, st.tuples(st.integers(2, 7), st.integers(3, 5)), elements=st.integers(0, 4)
)


def test_critical_values_for_five_learners_on_six_sets():
    assert stats.friedman(RANDOM).critical_f == pytest.approx(2.866, abs=5e-4)
    assert stats.nemenyi(RANDOM).critical_difference == pytest.approx(2.490, abs=5e-4)
    assert stats.bonferroni_dunn(RANDOM, 0).critical_difference == pytest.approx(2.280, abs=5e-4)


@pytest.mark.parametrize("alpha", [0.001, 0.03, 0.1, 0.5])
def test_with_two_learners_both_critical_differences_are_the_normal_quantile(alpha):
    expected = pytest.approx(scipy.stats.norm.isf(alpha / 2) / np.sqrt(6))
    assert stats.nemenyi(RANDOM[:, :2], alpha=alpha).critical_difference == expected
    assert stats.bonferroni_dunn(RANDOM[:, :2], 1, alpha=alpha).critical_difference == expected


def test_mean_ranks_share_ties_and_follow_the_direction():
    table = [[0.9, 0.8, 0.8], [0.7, 0.6, 0.5]]
    assert stats.mean_ranks(table).tolist() == [1, 2.25, 2.75]
    assert stats.mean_ranks(table, higher_is_better=False).tolist() == [3, 1.75, 1.25]


@given(tied_tables)
def test_friedman_matches_scipy_with_ties(table):
    table[0, :2] = 0, 1  # SciPy gives NaN when everything ties.
    n, k = table.shape
    result, chi2 = stats.friedman(table), scipy.stats.friedmanchisquare(*table.T).statistic
    assert result.chi2 == pytest.approx(chi2, abs=1e-9)
    if n * (k - 1) - chi2 > 1e-9:
        f = (n - 1) * chi2 / (n * (k - 1) - chi2)
        assert result.f == pytest.approx(f, abs=1e-9)
        p_value = scipy.stats.f.sf(f, k - 1, (k - 1) * (n - 1))
        assert result.p_value == pytest.approx(max(p_value, math.factorial(k) ** (1 - n)))


def test_when_all_tie_nothing_differs():
    table = np.full((6, 4), 0.5)
    assert stats.friedman(table)[1:4] == (0, 0, 1)
    for test in TESTS[1:]:
        np.testing.assert_allclose(test(table).p_values, 1)
        assert not test(table).different.any()
    assert stats.nemenyi(table).groups == stats.wilcoxon_holm(table).groups == ((0, 1, 2, 3),)


@pytest.mark.parametrize(("row", "sets"), [([3, 2, 1], 2), ([2, 1], 5), ([3, 3, 2, 1], 3)])
def test_when_all_sets_agree_f_is_infinite_and_p_is_exact(row, sets):
    result, ranks = stats.friedman([row] * sets), scipy.stats.rankdata(row)
    assert result[1:3] == (sets * (len(row) - 1), np.inf)
    tables = np.array(list(itertools.product(itertools.permutations(ranks), repeat=sets)))
    spreads = np.square(tables.sum(1)).sum(1)
    assert result.p_value == pytest.approx(np.mean(spreads == spreads.max()))


def test_nearly_agreeing_is_no_more_significant_than_agreeing():
    assert stats.friedman([[5, 4, 3, 2, 1], [5, 4, 3, 1, 1]]).p_value == pytest.approx(1 / 120)


def test_groups_are_the_longest_runs_within_the_critical_difference():
    result = stats.nemenyi([[3, 5, 1, 4, 2]] * 6)  # Ranks are 1 apart, and CD is 2.49.
    assert result.groups == ((1, 3, 0), (3, 0, 4), (0, 4, 2))
    assert np.array_equal(result.different, result.p_values < 0.05)
    assert stats.nemenyi([[3, 2, 1]] * 30).groups == ()


def test_bonferroni_dunn_by_hand():
    result = stats.bonferroni_dunn([[5, 4, 3, 2, 1]] * 6, control=1)
    assert result.different.tolist() == [False, False, False, False, True]
    assert result.p_values[4] == pytest.approx(4 * 2 * scipy.stats.norm.sf(3 / np.sqrt(30 / 36)))


def test_wilcoxon_holm_matches_scipy_and_a_step_down_by_hand():
    table = np.random.default_rng(1).normal(size=(15, 4)) + np.array([0, 0.3, 1, 2])
    pairs = list(itertools.combinations(range(4), 2))
    raw = sorted((scipy.stats.wilcoxon(table[:, a], table[:, b]).pvalue, a, b) for a, b in pairs)
    result, floor = stats.wilcoxon_holm(table), 0
    for step, (p, a, b) in enumerate(raw):
        floor = min(1, max(floor, p * (6 - step)))
        assert result.p_values[a, b] == result.p_values[b, a] == pytest.approx(floor)
        assert result.different[a, b] == (floor <= 0.05)
    assert 0 < result.different.sum() < 12


@given(arrays(int, st.tuples(st.integers(2, 7), st.just(2)), elements=st.integers(0, 9)))
def test_wilcoxon_matches_scipy_on_few_sets_with_ties(table):
    table[0] = 0, 1  # SciPy has no answer when every pair ties.
    expected = scipy.stats.wilcoxon(*table.T).pvalue
    assert stats.wilcoxon_holm(table).p_values[0, 1] == pytest.approx(expected)


def test_wilcoxon_holm_cannot_reject_among_five_learners_on_six_sets():
    result = stats.wilcoxon_holm(RANDOM + np.arange(5))
    assert result.p_values.min() == pytest.approx(10 * 2 / 64)


def test_wilcoxon_ties_equal_decimal_differences():
    whole = np.array([[3, 2], [1, 2], [8, 7], [6, 7], [9, 5], [5, 3], [4, 4]])
    assert (
        stats.wilcoxon_holm(whole / 10).p_values[0, 1] == stats.wilcoxon_holm(whole).p_values[0, 1]
    )


@pytest.mark.parametrize("test", TESTS)
@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ([[1, 2, 3]], {}, "at least 2 of each"),
        ([[1], [2]], {}, "at least 2 of each"),
        ([[1, 2], [3, np.nan]], {}, r"table\[1, 1\] is nan"),
        ([[1, 2], [3]], {}, "rectangular"),
        (RANDOM, {"alpha": 5}, "alpha must be between 0 and 1"),
    ],
)
def test_bad_input_is_named(test, table, options, message):
    with pytest.raises(ValueError, match=message):
        test(table, **options)


def test_the_control_must_be_a_column():
    with pytest.raises(ValueError, match="from 0 to 4, but is 5"):
        stats.bonferroni_dunn(RANDOM, 5)


def test_the_corrected_t_test_is_the_paired_one_with_a_wider_error():
    first, second = np.random.default_rng(0).random((2, 10))
    found = stats.corrected_t_test(first, second, test_to_train=1 / 9)
    t = scipy.stats.ttest_rel(first, second).statistic / np.sqrt(1 + 10 / 9)
    assert found == pytest.approx(((first - second).mean(), t, 2 * scipy.stats.t.sf(abs(t), 9), 9))
    assert stats.corrected_t_test(first, first, test_to_train=1).p_value == 1
    assert stats.corrected_t_test([1, 2], [2, 3], test_to_train=1)[1:3] == (-np.inf, 0)
    for pair in (([1], [2]), ([1, 2], [1, 2, 3]), ([1, np.nan], [1, 2])):
        with pytest.raises(ValueError, match="first and second"):
            stats.corrected_t_test(*pair, test_to_train=1)
