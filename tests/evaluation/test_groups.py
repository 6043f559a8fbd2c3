"""Splits that keep groups whole."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.model_selection import GroupKFold

import mljax
from mljax import splits
from tests.samples import noisy

KEY = jax.random.key(0)


def is_whole(groups, train, test=None):
    return not set(groups[train]) & set(groups[~train if test is None else test])


@given(st.lists(st.integers(1, 40), min_size=4, max_size=30), st.integers(2, 4), st.booleans())
def test_no_group_is_parted_and_no_side_is_empty(sizes, folds, stratify):
    rng = np.random.default_rng(len(sizes))
    groups = rng.permutation(np.repeat([f"p{i}" for i in range(len(sizes))], sizes))
    options = {
        "groups": groups,
        "stratify": rng.random((len(groups), 3)) < 0.3 if stratify else None,
    }
    masks = splits.kfold(KEY, len(groups), folds, **options)
    assert_array_equal((~masks).sum(0), 1)
    for train in [*masks, *splits.holdout(KEY, len(groups), 0.25, 3, **options)]:
        assert is_whole(groups, train) and 0 < train.sum() < len(groups)


def patients(seed):
    """Labels that go with the patient, as a diagnosis does."""
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(150), rng.integers(1, 12, 150))
    return groups, (rng.random((150, 6)) < [0.06, 0.06, 0.1, 0.1, 0.3, 0.5])[groups]


@pytest.mark.parametrize("seed", range(3))
def test_folds_are_even_and_stratifying_spreads_the_labels(seed):
    groups, y = patients(seed)

    def imbalance(tests):
        return np.abs([y[test].sum(0) / y.sum(0) - 0.2 for test in tests]).mean()

    plain = ~splits.kfold(KEY, len(y), 5, groups=groups)
    stratified = ~splits.kfold(KEY, len(y), 5, groups=groups, stratify=y)
    assert np.ptp(plain.sum(1)) <= 2 and np.ptp(stratified.sum(1)) < 0.02 * len(y)
    unstratified = imbalance(test for _, test in GroupKFold(5).split(y, groups=groups))
    assert imbalance(stratified) < unstratified / 3
    holdouts = ~splits.holdout(KEY, len(y), groups=groups, stratify=y)
    assert imbalance(holdouts) < unstratified / 3 and len(np.unique(holdouts, axis=0)) == 5
    assert np.abs(holdouts.mean(1) - 0.2).max() < 0.01


def test_the_groups_names_do_not_matter():
    groups, y = patients(0)
    named = [f"patient {999 - group}" for group in groups]
    assert_array_equal(*(splits.holdout(KEY, len(y), groups=g) for g in (groups, named)))


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ([1, 1, 2, 2], "3 parts need"),
        ([1, 2, 3], "each of 4 rows"),
        (["a", "b", None, "c"], r"\[2\]"),
    ],
)
def test_unusable_groups(groups, message):
    with pytest.raises(ValueError, match=message):
        splits.kfold(KEY, 4, 3, groups=groups)


@pytest.mark.usefixtures("quick_compile")
def test_inner_splits_keep_the_groups_whole_and_parted_groups_are_warned_of():
    _, y = noisy()
    groups = np.arange(len(y)) % 30
    x, fitted_on = groups[:, None], []

    def fit(x, y, *, where, c=0):
        fitted_on.append(np.bincount(np.asarray(x[where, 0], int)))
        return y.mean(0)

    def scores(params, x):
        return np.tile(params, (len(x), 1))

    def predict(params, x):
        return scores(params, x) > 0.5

    spy = mljax.Learner(
        name="spy", fit=fit, scores=scores, predict=predict, jit=False, loo_scores=pytest.fail
    )
    masks = splits.holdout(KEY, len(y), repeats=2, groups=groups)
    mljax.select(spy, x, y, masks, grid={"c": [1, 2]}, threshold="pcut", groups=groups)
    assert len(fitted_on) == 12 and all(set(counts) <= {0, 4} for counts in fitted_on)
    with pytest.warns(UserWarning, match="both training and test rows"):
        mljax.sweep(spy, x, y, splits.holdout(KEY, len(y)), groups=groups)


@pytest.mark.parametrize("count", [5, 8, 15])
def test_the_repeats_of_a_few_groups_differ(count):
    _, y = noisy()
    options = {"groups": np.arange(len(y)) % count, "stratify": y}
    assert len(np.unique(splits.holdout(KEY, len(y), **options), axis=0)) == 5
    assert len(np.unique(splits.kfold(KEY, len(y), 2, 3, **options), axis=0)) == 6
