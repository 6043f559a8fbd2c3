"""Threshold rules and schedules in a grid, and the histories of a sweep."""

from dataclasses import replace
from functools import partial

import jax
import numpy as np
import optax
import pytest
from matplotlib.figure import Figure

import mljax
from mljax import br, llsf, mlp
from tests.learners.standard import KEY, MASKS, WHERE, X, Y

pytestmark = pytest.mark.usefixtures("quick_compile")
close = partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-4)

RULES = [None, "pcut", 0.3, "expected_f1", "recall:0.9"]


def test_rules_in_a_grid_equal_sweeps_with_each():
    sweep = partial(mljax.sweep, "mlknn", X, Y, MASKS, metrics="micro_f1", keep_scores=True)
    together = sweep(grid={"threshold": RULES, "k": [3, 7]})
    for number, rule in enumerate(RULES):
        alone = sweep(grid={"k": [3, 7]}, threshold=rule)
        assert (together.predicted[:, 2 * number : 2 * number + 2] == alone.predicted).all()
        close(
            together.metrics["micro_f1"][:, 2 * number : 2 * number + 2], alone.metrics["micro_f1"]
        )
    listed = sweep(grid=[{"k": 7, "threshold": 0.3}, {"k": 3}, {"k": 7}], threshold="pcut")
    assert (listed.predicted == together.predicted[:, [5, 2, 3]]).all()
    assert together.summary().index.names == ["threshold", "k"]


@pytest.mark.parametrize(("rules", "each"), [(["pcut", "scut", "none"], 2), ([0.3, "none"], 1)])
def test_rules_share_the_fit_and_any_second_one(rules, each):
    fits = []

    def fit(x, y, *, where, beta=0.1):
        fits.append(beta)
        return llsf.fit(x, y, where=where, beta=beta)

    counting = mljax.Learner(
        name="own", fit=fit, scores=llsf.scores, predict=llsf.predict, jit=False
    )
    mljax.sweep(counting, X, Y, WHERE, grid={"beta": [0.1, 0.2], "threshold": rules})
    assert fits == [0.1] * each + [0.2] * each


def test_a_learners_own_threshold_stays_its_own():
    def fit(x, y, *, where, threshold=0.0):
        return threshold

    own = mljax.Learner(
        name="own", fit=fit, scores=lambda _, x: x[:, :4], predict=lambda t, x: x[:, :4] < t
    )
    result = mljax.sweep(own, X, Y, WHERE, grid={"threshold": [1.0]}, keep_scores=True)
    assert (result.predicted == (X[:, :4] < 1)).all()


def test_a_fit_with_open_options_does_not_swallow_a_rule():
    own = replace(llsf.LEARNER, fit=lambda x, y, *, where, **_: llsf.fit(x, y, where=where))
    result = mljax.sweep(own, X, Y, WHERE, grid={"threshold": ["fixed:9", 9]}, keep_scores=True)
    assert result.predicted.any((0, 2, 3)).tolist() == [False, True]


def test_select_chooses_a_rule_and_each_missed_target_is_told():
    grid = {"threshold": [9.0, "best"]}
    found = mljax.select("llsf", X, Y, MASKS, grid=grid)
    assert (found.chosen == 1).all()
    close(
        found.metrics["micro_f1"],
        mljax.sweep("llsf", X, Y, MASKS, threshold="best").metrics["micro_f1"][:, 0],
    )
    grid = {"threshold": ["pcut", "precision:0.99", "precision:0.9:per_label"]}
    with pytest.warns(UserWarning, match="cannot be met") as caught:
        result = mljax.sweep("prior", X, Y, MASKS, grid=grid)
    assert len(caught) == 2 and (result.shortfall.max(2) > 0).tolist() == [[0, 1, 1]] * len(MASKS)
    with pytest.raises(ValueError, match="Did you mean 'pcut'"):
        mljax.sweep("llsf", X, Y, MASKS, grid={"threshold": ["pcutt"]})


def test_seeds_splits_and_schedules_are_one_compilation(caplog):
    def sweep(ends):
        grid = {
            "temperature": [optax.linear_schedule(1.0, end, 30) for end in ends],
            "learning_rate": [optax.cosine_decay_schedule(0.1, 30), optax.constant_schedule(0.02)],
            **{"steps": [30], "hidden": [5], "validation": [0.25], "loss": ["soft_micro_f1"]},
        }
        seeds = np.tile(MASKS, (2, 1))  # Each mask gets its own key.
        caplog.clear()
        with jax.log_compiles():
            result = mljax.sweep("mlp", X, Y, seeds, grid=grid, key=KEY, history=True)
        return result, [text for text in caplog.messages if text.startswith("Compiling")]

    _, compiled = sweep([0.1, 0.5])
    result, again = sweep([0.2, 0.7])
    # The program has three pieces: the part of the fit that settings share, its rest, and scores.
    assert sum("jit(mlp." in text for text in compiled) == 3 and not again
    for split in (0, len(MASKS)):
        key = jax.random.fold_in(KEY, split)
        alone = mlp.fit(X, Y, where=MASKS[0], key=key, history=True, **result.settings[3])
        close(result.history[split, 3], alone.history)
        close(result.validation_history[split, 3], alone.validation_history)


def test_histories_of_unequal_length_are_summed_over_labels_and_drawn():
    result = mljax.sweep("br", X, Y, MASKS, grid={"max_steps": [5, 300]}, history=True)
    assert result.history.shape == (len(MASKS), 2, 300) and result.validation_history is None
    short = br.fit(X, Y, where=MASKS[1], max_steps=5, history=True).history.sum(0)
    close(result.history[1, 0], np.pad(short, (0, 295), "edge"), rtol=1e-3)
    axes = result.plot("history", ax=Figure().add_subplot())
    close(axes.lines[0].get_ydata(), result.history[:, 0, :5].mean(0))
    assert [text.get_text() for text in axes.get_legend().texts] == ["max_steps=5", "max_steps=300"]


def test_what_a_sweep_cannot_follow_is_refused():
    with pytest.raises(ValueError, match="ML-KNN keeps no history"):
        mljax.sweep("mlknn", X, Y, MASKS, history=True)
    with pytest.raises(ValueError, match="kept no history"):
        mljax.sweep("prior", X, Y, MASKS).plot("history")
    with pytest.raises(ValueError, match="would not follow the splits"):
        mljax.sweep("mlp", X, Y, MASKS, grid={"validation": [~WHERE]}, key=KEY)
    with pytest.raises(ValueError, match="beside a grid that has that key"):
        mljax.sweep("prior", X, Y, MASKS, grid={"threshold": ["pcut"]}, threshold="scut")


def test_one_start_for_all_splits_is_warned_of():
    setting = {"hidden": (), "steps": 2}
    with pytest.warns(UserWarning, match="has seen test rows"):
        mljax.sweep("mlp", X, Y, WHERE, grid=[setting | {"init": mlp.fit(X, Y, **setting)}])
