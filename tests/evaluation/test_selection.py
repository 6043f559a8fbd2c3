from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mljax import mlknn, select, sweep
from mljax.evaluation.choice import best_setting
from tests.samples import masks, noisy

pytestmark = pytest.mark.usefixtures("quick_compile")

X, Y = noisy(n=200)
SPLITS = masks(len(X), 3)
OPTIONS = {"grid": {"k": [1, 3, 9, 27]}, "key": jax.random.key(0), "metrics": ["micro_f1"]}


def test_test_rows_cannot_affect_the_choice():
    train = SPLITS[0]
    honest, peeked = select(mlknn, X, Y, train, **OPTIONS), sweep(mlknn, X, Y, train, **OPTIONS)
    peeks = {peeked.metrics["micro_f1"].argmax()}
    # Give the test rows the very labels that one setting predicts, for each setting in turn.
    for k in OPTIONS["grid"]["k"]:
        y = np.where(train[:, None], Y, mlknn.predict(mlknn.fit(X, Y, where=train, k=k), X))
        again = select(mlknn, X, y, train, **OPTIONS)
        assert_array_equal(again.validation, honest.validation)
        assert again.chosen == honest.chosen
        peeks.add(sweep(mlknn, X, y, train, **OPTIONS).metrics["micro_f1"].argmax())
    assert len(peeks) == 4
    moved = select(mlknn, np.where(train[:, None], X, 50), Y, train, **OPTIONS)
    assert_array_equal(moved.validation, honest.validation)


@pytest.mark.parametrize(("by", "pick"), [("micro_f1", np.argmax), ("ranking_loss", np.argmin)])
def test_the_best_setting_is_refitted_on_all_training_rows(by, pick):
    calls = []
    result = select(
        mlknn, X, Y, SPLITS, by=by, inner_splits=2, progress=lambda *c: calls.append(c), **OPTIONS
    )
    assert_array_equal(result.chosen, pick(result.validation, axis=1))
    everything = sweep(mlknn, X, Y, SPLITS, **OPTIONS).metrics["micro_f1"]
    assert_allclose(result.metrics["micro_f1"], everything[np.arange(3), result.chosen])
    assert result.to_frame().k.tolist() == [OPTIONS["grid"]["k"][i] for i in result.chosen]
    assert calls[-1] == (27, 27)


# It scores every row with `gain` times the number of rows that it was fitted on.
COUNTER = SimpleNamespace(
    fit=lambda x, y, *, where, gain=1.0: gain * where.sum(),
    scores=lambda params, x: jnp.full((len(x), 4), params),
    predict=lambda params, x: jnp.ones((len(x), 4), bool),
)


def mean_score(y, scores, *, where):
    return scores.mean()


mean_score.higher_is_better = True


def test_inner_splits_have_the_size_asked_for():
    result = select(
        COUNTER,
        X,
        Y,
        np.arange(200) < 100,
        by=mean_score,
        validation_fraction=0.3,
        metrics=[mean_score],
    )
    assert (result.validation.item(), result.metrics["mean_score"].item()) == (70, 100)


def test_nan_is_never_chosen():
    result = select(
        COUNTER, X, Y, SPLITS, grid={"gain": [np.nan, -1.0, np.nan]}, metrics="micro_f1"
    )
    assert result.chosen.tolist() == [1, 1, 1]
    with pytest.raises(ValueError, match="No setting can be chosen in split 0"):
        select(COUNTER, X, Y, SPLITS, grid={"gain": [np.nan]})


@pytest.mark.parametrize(
    ("means", "higher", "best"),
    [
        ([0.5, 0.7, 0.7 + 1e-8], True, 1),
        ([1e-9, 3e-9, 2e-9], True, 1),
        ([np.nan, np.inf, 4.0], False, 2),
        ([np.nan, -np.inf], True, 1),
        ([np.nan, np.nan], True, None),
    ],
)
def test_one_rule_picks_the_first_of_equals_at_any_scale(means, higher, best):
    assert best_setting(np.array([means, means]), higher) == best
