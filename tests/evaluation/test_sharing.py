"""Work that a sweep's splits share. The oracle is a single fit on the split's rows."""

import functools
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

import mljax
from mljax import mlknn, select, sweep
from mljax.declare import Positive, Shared, above, learner
from mljax.evaluation.engine import batching, sharing, threads
from mljax.learners import _kernel_regression
from mljax.learners.adapter import as_learner
from mljax.ops import shared_gram, shared_neighbours
from mljax.runtime import budget
from tests.learners.test_accelerator import RUNNABLE, arranged_for
from tests.samples import noisy

pytestmark = [
    pytest.mark.usefixtures("quick_compile"),
    pytest.mark.filterwarnings("ignore:The splits part copies"),
]

X, Y = noisy(n=200)
FOLDS = np.arange(len(X)) % 5 != np.arange(5)[:, None]
GRIDS = {
    "mlknn": {"k": [1, 4, 10]},
    "llsf": {"beta": [0.01, 0.3]},
    "mlls": {"alpha": [0.001, 0.1]},
    "kernel_ridge": {"ridge": [0.3], "width": [1.0], "power": [2.0], "second_stage": [False]},
}
each_learner = pytest.mark.parametrize("name", GRIDS)


@pytest.fixture(autouse=True)
def works(monkeypatch):
    """What each sweep shared, or None. Even the least saving counts."""
    for module in (shared_gram, _kernel_regression):
        monkeypatch.setattr(module, "WORTHWHILE", -np.inf)
    monkeypatch.setattr(_kernel_regression, "_FEWEST_SHARED_FEATURES", 0)
    monkeypatch.setattr(shared_neighbours, "_FEWEST_PAIRS", 0)
    found, share = [], sharing.share
    monkeypatch.setattr(
        sharing, "share", lambda plan, *more: (share(plan, *more), found.append(plan.shared.work))
    )
    return found


def scores_of(name, x, splits, y=Y, **options):
    options = {"grid": GRIDS.get(name), "metrics": "micro_f1", "keep_scores": True} | options
    return sweep(name, x, y, splits, **options)


def assert_single_fits(name, x, splits, y=Y, atol=2e-5, **weighting):
    result, one = scores_of(name, x, splits, y, **weighting), as_learner(name)
    for train, trials in zip(splits, result.scores, strict=True):
        for setting, found in zip(result.settings, trials, strict=True):
            params = one.fit(x, y, where=train, **setting, **weighting)
            assert_allclose(found, one.scores(params, x), atol=atol)


@each_learner
def test_trials_equal_single_fits(name, works):
    assert_single_fits(name, X, FOLDS)
    assert works[0] is not None


@each_learner
def test_with_ties_and_duplicate_rows(name, works):
    x = np.random.default_rng(0).integers(3, size=X.shape).astype(float)
    x[100:140] = x[:40]
    x[150:190] = x[0]  # More copies than there are candidates.
    assert_single_fits(name, x, FOLDS, atol=1e-4)
    assert works[0] is not None


@each_learner
def test_with_a_split_that_keeps_a_tenth_of_the_rows(name, works):
    splits = np.vstack([FOLDS[:4], np.arange(len(X)) % 10 == 3])
    assert_single_fits(name, X, splits, atol=1e-4)
    assert name != "mlknn" or works[0] is not None


@pytest.mark.parametrize("name", ["mlknn", "llsf", "kernel_ridge"])
def test_with_weights(name, works):
    assert_single_fits(name, X, FOLDS, sample_weight=np.arange(len(X)) % 4 / 2)
    assert works[0] is not None


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_row_whose_candidates_are_all_in_its_test_group_is_searched_again(
    form, works, always_sparse
):
    rng, group = np.random.default_rng(0), np.arange(len(X)) % 5
    x = rng.integers(8, size=(5, 6))[group] * 3 + rng.integers(3, size=X.shape)
    assert_single_fits("mlknn", form(x.astype(float)), FOLDS)
    assert (group[works[0].candidates[: len(X)]] == group[:, None]).all()


def test_more_neighbours_than_a_byte_counts():
    x, y = noisy(n=300)
    y[:, 0] = 1
    y[:3, 0] = 0
    near = np.argsort(cdist(x, x), 1)[:, :280]
    params = mlknn.fit(x, y, k=280)
    expected = np.asarray(params.posterior)[np.arange(4), y[near].sum(1)]
    assert_allclose(mlknn.scores(params, x), expected)


@each_learner
@pytest.mark.parametrize("huge", [1e4, 1e15])
def test_rows_that_are_only_tested_never_reach_a_fit(name, huge, works):
    splits, x = FOLDS & (np.arange(len(X)) >= 20), X.copy()
    x[:20] *= huge
    with pytest.warns() if huge > 1e9 and name in ("mlknn", "kernel_ridge") else np.errstate():
        changed = scores_of(name, x, splits).scores
    assert_array_equal(changed[:, :, 20:], scores_of(name, X, splits).scores[:, :, 20:])
    assert all(work is not None for work in works)


@each_learner
@pytest.mark.filterwarnings("ignore:.*(Feature|converge)")
@pytest.mark.parametrize("change", [lambda x: x * 1e14, lambda x: x + 1e5, lambda x: x * 30])
def test_test_rows_that_other_splits_train_on_change_a_fit_by_rounding_at_most(name, change):
    x, train = X.copy(), FOLDS[0]
    x[~train] = change(x[~train])
    grid = GRIDS[name] | ({"normalize": [False]} if name == "llsf" else {})
    changed, usual = (scores_of(name, rows, FOLDS, grid=grid).scores[0] for rows in (x, X))
    assert_allclose(changed[:, train], usual[:, train], atol=2e-5)


@each_learner
@pytest.mark.slow
def test_nor_do_they_at_1e30_which_float64_holds(name, x64):
    x, train = X.copy(), FOLDS[0]
    x[~train] = 1e30
    changed, usual = (scores_of(name, rows, FOLDS).scores[0] for rows in (x, X))
    assert_allclose(changed[:, train], usual[:, train], atol=1e-10)


def test_test_rows_do_not_settle_ties_between_decimals(works):
    x, train = np.round(X, 1), FOLDS[0]
    moved = np.where(train[:, None], x, x + 2)
    changed, usual = (scores_of("mlknn", rows, FOLDS).scores[0] for rows in (moved, x))
    assert_array_equal(changed[:, train], usual[:, train])


@each_learner
def test_rows_that_no_split_uses_may_hold_anything(name, works):
    used, x = np.arange(len(X)) >= 20, X.copy()
    x[:20], x[:10] = np.nan, 1e30
    changed, usual = (scores_of(name, a, FOLDS & used, test=~FOLDS & used).scores for a in (x, X))
    assert_array_equal(changed[:, :, used], usual[:, :, used])
    assert np.isnan(changed[:, :, 10:20]).all() and works[0] is not None


@pytest.mark.parametrize("name", ["llsf", "mlls"])
def test_a_column_that_only_a_splits_test_rows_fill_stays_out_of_its_fit(name, works):
    x = X.copy()
    x[FOLDS[0], 0] = 0
    assert_single_fits(name, x, FOLDS)
    assert works[0] is not None


@pytest.mark.parametrize("options", [{"scale": "standard"}, {"impute": True}])
def test_features_that_differ_by_split_share_nothing(options, works):
    scores_of("mlknn", X, FOLDS, **options)
    assert works == [None]


@each_learner
@pytest.mark.slow
def test_selection_groups_and_a_threshold_rule_share_once_and_change_nothing(name, works):
    options = {"grid": GRIDS[name], "groups": np.arange(len(X)) % 50, "threshold": "pcut"}
    options |= {"inner_splits": 2, "keep_scores": True, "metrics": "micro_f1"}
    found = select(name, X, Y, FOLDS, **options)
    assert len(works) == 1 and works[0] is not None
    expected = select(replace(as_learner(name), share=None), X, Y, FOLDS, **options)
    assert_allclose(found.validation, expected.validation, atol=1e-6)
    assert_allclose(found.scores, expected.scores, atol=2e-5)


def test_kept_params_are_whole():
    chosen = select("mlknn", X, Y, FOLDS, grid={"k": [4]}, keep_params=True)
    expected = mlknn.scores(mlknn.fit(X, Y, where=FOLDS[2], k=4), X)
    assert_allclose(mlknn.scores(chosen.params[2], X), expected, atol=1e-6)


def test_many_splits_run_in_a_compiled_loop(monkeypatch):
    splits = mljax.splits.holdout(jax.random.key(0), len(X), repeats=19)
    heights, run = [], batching.run
    monkeypatch.setattr(threads, "cores", lambda: 2)
    monkeypatch.setattr(batching, "run", lambda s: heights.append(s.height) or run(s))
    assert_single_fits("mlknn", X, splits)
    scores_of("mlls", X, splits)
    assert heights == [4, 1]


@each_learner
@pytest.mark.slow
def test_an_accelerator_shares_the_same_work(name, works):
    splits = np.vstack([FOLDS[:4], np.arange(len(X)) % 3 == 0])
    with arranged_for(RUNNABLE):
        found = scores_of(name, X, splits).scores
    assert works[0] is not None
    assert_allclose(found, scores_of(name, X, splits).scores, atol=2e-5)


def test_the_search_is_as_wide_as_the_share_of_training_rows_needs():
    rng = np.random.default_rng(0)
    widths = [shared_neighbours.width(rng.random((50, 5000)) < p, 24) for p in (0.9, 0.5, 0.1)]
    assert widths == [40, 88, None]


class Votes(NamedTuple):
    x: jax.Array
    y: jax.Array
    width: jax.Array


def squares(a, b):
    return jnp.square(a[:, None] - b).sum(-1)


def parzen(share):
    @learner("parzen", decide=above(0.5), share=share)
    def fit(x, y, *, where=None, shared: Shared | None = None, width: Positive = 1.0) -> Votes:
        return Votes(x, jnp.where(where[:, None], jnp.c_[y, where], 0), jnp.asarray(width))

    @fit.scores
    def scores(params, x, shared=None):
        far = shared.work[shared.rows][:, shared.training_rows] if shared else squares(x, params.x)
        sums = jnp.exp(-far / params.width) @ params.y
        return sums[:, :-1] / sums[:, -1:]

    return fit


def test_a_users_learner_declares_its_own_work():
    calls = []
    mine = parzen(lambda x, masks: calls.append(masks.shape) or squares(x, x))
    assert mine.learner.hyperparameters == ["width"]
    found = scores_of(mine, X, FOLDS, grid={"width": [1.0, 3.0]}).scores
    kernel = np.exp(-cdist(X, X[FOLDS[1]], "sqeuclidean") / 3)
    assert_allclose(found[1, 1], kernel @ Y[FOLDS[1]] / kernel.sum(1)[:, None], atol=1e-5)
    select(mine, X, Y, FOLDS, grid={"width": [1.0, 3.0]}, inner_splits=2)
    assert [shape[0] for shape in calls] == [5, 15]


def test_it_is_the_shared_work_that_is_used():
    found = scores_of(parzen(lambda x: 0 * squares(x, x)), X, FOLDS).scores
    assert_allclose(found[0, 0], np.tile(Y[FOLDS[0]].mean(0), (len(X), 1)), atol=1e-6)


def test_a_learner_in_numpy_shares_too():
    seen = []

    def fit(x, y, *, where, shared=None):
        seen.append(np.array_equal(np.asarray(shared.work)[shared.rows][where], x[where, 0]))
        return y.mean(0)

    parts = {"scores": lambda p, x: p + 0 * x[:, :1], "predict": lambda p, x: p + x[:, :1] > 0}
    mine = mljax.Learner(name="mine", fit=fit, share=lambda x: x[:, 0], jit=False, **parts)
    sweep(mine, X, Y, FOLDS, metrics="micro_f1")
    assert seen == [True] * 5


def test_work_that_is_over_the_budget_is_left_to_each_split():
    def spread(x):
        return jnp.zeros((len(x), 10**5)).at[:, : len(x)].set(squares(x, x))

    expected = scores_of(parzen(None), X, FOLDS, grid={"shared": [None]}).scores
    for share in (spread, lambda x: budget.call(jax.jit(spread), x)):
        with mljax.memory_budget(budget.RUNTIME + 6 * 10**7):
            result = scores_of(parzen(share), X, FOLDS)
        assert result.memory < budget.RUNTIME + 6 * 10**7
        assert_allclose(result.scores, expected, atol=1e-6)


def test_a_wrapper_that_changes_the_rows_gets_no_shared_work(works):
    @functools.wraps(mlknn.fit)
    def fit(x, y, **keywords):
        return mlknn.fit(x**3, y, **keywords)

    sweep(replace(mlknn.LEARNER, fit=fit), X, Y, FOLDS, metrics="micro_f1")
    assert works == [None]


def test_share_must_name_what_it_can_get():
    with pytest.raises(ValueError, match=r"argument of share.*'mask'.*masks"):
        parzen(lambda x, mask: x)
