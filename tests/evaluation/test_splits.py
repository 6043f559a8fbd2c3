from types import SimpleNamespace

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from mljax import splits

KEY = jax.random.key(0)
label_matrices = arrays(bool, st.tuples(st.integers(5, 40), st.integers(1, 5)))


@pytest.mark.parametrize(
    ("n", "fraction", "train"), [(8, 0.25, 6), (2417, 0.2, 1934), (2, 0.5, 1), (15, 0.9, 2)]
)
def test_holdout_sizes(n, fraction, train):
    masks = splits.holdout(KEY, n, fraction, repeats=3)
    assert masks.shape == (3, n) and masks.dtype == bool
    assert masks.sum(axis=1).tolist() == [train] * 3


@pytest.mark.parametrize("make", [splits.holdout, splits.kfold])
@pytest.mark.parametrize("stratify", [None, np.random.default_rng(0).random((50, 3)) < 0.3])
def test_the_key_decides_the_splits_and_more_repeats_keep_the_first(make, stratify):
    two = make(KEY, 50, repeats=2, stratify=stratify)
    assert np.array_equal(
        two, make(jax.random.key(0), 50, repeats=3, stratify=stratify)[: len(two)]
    )
    assert not np.array_equal(two, make(jax.random.key(1), 50, repeats=2, stratify=stratify))
    assert not np.array_equal(*np.split(two, 2))


def test_a_key_gives_the_same_rows_in_every_release():
    # Stored studies can be resumed only while this holds.
    assert np.flatnonzero(~splits.holdout(KEY, 20)[1]).tolist() == [8, 10, 11, 18]


def test_every_row_is_as_likely_to_be_tested():
    tested = (~splits.holdout(KEY, 10, 0.3, repeats=2000)).mean(axis=0)
    np.testing.assert_allclose(tested, 0.3, atol=0.04)


@given(label_matrices, st.integers(2, 5), st.booleans())
def test_folds_test_each_row_once_and_are_even(y, folds, stratified):
    test = ~splits.kfold(KEY, len(y), folds, repeats=2, stratify=y if stratified else None)
    assert (test.reshape(2, folds, -1).sum(axis=1) == 1).all()
    assert np.ptp(test.sum(axis=1)) <= 1


@given(arrays(bool, (8, 3)))
def test_stratifying_keeps_the_sizes(y):
    assert (splits.holdout(KEY, 8, 0.25, stratify=y).sum(axis=1) == 6).all()


def test_stratifying_is_exact_where_it_can_be():
    y = np.repeat(np.eye(4, 3, dtype=int), [5, 10, 25, 60], axis=0)  # 60 rows have no label.
    assert (~splits.kfold(KEY, 100, 5, stratify=y) @ y == [1, 2, 5]).all()
    assert (~splits.holdout(KEY, 100, 0.2, stratify=y) @ y == [1, 2, 5]).all()


def test_stratifying_spreads_overlapping_and_rare_labels():
    y = (np.random.default_rng(0).random((500, 12)) < np.geomspace(0.03, 0.4, 12)).astype(int)
    stratified, plain = (~splits.kfold(KEY, 500, stratify=labels) @ y for labels in (y, None))
    assert y.sum(axis=0).min() >= 10 and stratified.min() >= 1 and plain.min() == 0
    assert stratified.std(axis=0).mean() < plain.std(axis=0).mean() / 2


def test_predefined_is_the_data_sets_own_cut():
    data = SimpleNamespace(name="mine", train=np.array([True, True, False]))
    assert splits.predefined(data).tolist() == [[True, True, False]]
    with pytest.raises(ValueError, match="'mine' has no train/test cut"):
        splits.predefined(SimpleNamespace(name="mine", train=None))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: splits.holdout(0, 10), "needs key=jax.random.key"),
        (lambda: splits.holdout(KEY, 10, 20), "test_fraction must be at most 1"),
        (lambda: splits.holdout(KEY, 2, 0.1), "2 to train on and 0 to test on"),
        (lambda: splits.holdout(KEY, 10, repeats=0), "repeats must be at least 1"),
        (lambda: splits.kfold(KEY, 4, 5), "more than the 4 rows"),
        (lambda: splits.kfold(KEY, 4, 1), "folds must be at least 2"),
        (lambda: splits.kfold(KEY, 4, 2, stratify=np.ones((3, 2))), r"shape \(3, 2\)"),
        (lambda: jax.jit(lambda key: splits.holdout(key, 10))(KEY), "outside jit"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
