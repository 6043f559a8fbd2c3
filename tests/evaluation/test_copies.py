"""Copies of a row stay on one side of every split that mljax draws."""

import warnings
from functools import partial

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.metrics import roc_auc_score

import mljax
from mljax import auto, br, forest, kernel_ridge, splits
from mljax.checks import equal_rows
from mljax.data import CATALOG, Dataset
from mljax.evaluation import copies
from mljax.study import store
from tests.samples import noisy

pytestmark = pytest.mark.usefixtures("quick_compile")

KEY, RNG = jax.random.key(0), np.random.default_rng(0)
SOURCE = RNG.permutation(160) // 4  # 40 rows, four times each.
X = np.float32(RNG.normal(size=(40, 30)))[SOURCE]
Y = (RNG.random((40, 3)) < 0.5)[SOURCE]  # They have nothing to do with the features.


@pytest.fixture(autouse=True)
def same_draws_in_any_order():
    RNG.bit_generator.state = np.random.default_rng(1).bit_generator.state


def one_hot(*levels, rows=400):
    return np.hstack([np.eye(count)[RNG.integers(count, size=rows)] for count in levels])


def parted(train, rows=True):
    return set(SOURCE[train]) & set(SOURCE[rows & ~train])


@pytest.mark.parametrize(
    "distinct",
    [
        RNG.normal(size=(300, 2)),
        RNG.random((300, 80)) < 0.1,
        one_hot(*[5] * 12, rows=300),
        np.c_[RNG.integers([18, 20_000, 0], [80, 200_000, 2], (300, 3))],
        np.c_[RNG.normal(size=300), one_hot(2, 3, rows=300)],
        np.c_[RNG.normal(size=(100, 9)).repeat(3, 0), np.arange(300) % 3],
    ],
    ids=["numbers", "words", "categories", "people", "one number", "visits"],
)
@pytest.mark.parametrize("times", [2, 20])
def test_copies_are_found_however_common(distinct, times):
    rows = np.r_[np.arange(300), np.arange(30).repeat(times)]
    assert_array_equal(splits.copies(distinct[rows]), rows)


@pytest.mark.parametrize(
    "x",
    [
        one_hot(30),
        one_hot(3, 3, 3, 3, 3, 3),
        RNG.integers(18, 90, (400, 1)),
        RNG.integers(0, 2, (400, 10)),
        (RNG.normal(size=(400, 1)) + RNG.normal(size=(400, 6)) / 2).round().clip(-2, 2),
        np.c_[RNG.integers(18, 90, 400), one_hot(2, 4)],
        RNG.normal(size=(400, 5)) * (RNG.random((400, 1)) < 0.5),
    ],
    ids=["category", "categories", "age", "flags", "survey", "mixed", "empty rows"],
)
def test_rows_that_are_equal_by_chance_are_no_copies(x):
    assert len(np.unique(x, axis=0)) < 350
    assert_array_equal(splits.copies(x), np.arange(400))


@pytest.mark.usefixtures("always_sparse")
def test_sparse_rows_and_gaps_give_the_same_copies():
    gappy = np.where(X > 1.5, np.nan, X * (X > 0))
    assert_array_equal(splits.copies(csr_array(gappy)), pd.factorize(SOURCE)[0])
    assert_array_equal(splits.copies(csr_array(one_hot(3, 3, 3, 3))), np.arange(400))


def test_inner_splits_keep_copies_together_and_given_masks_are_warned_of():
    seen = []

    def fit(x, y, *, where, c=0):
        seen.append(np.unique(np.asarray(x[where, 0]), return_counts=True)[1])

    def scores(params, x):
        return x[:, :3]

    spy = mljax.Learner(
        name="spy",
        fit=fit,
        scores=scores,
        predict=lambda params, x: x[:, :3] > 0,
        jit=False,
        loo_scores=pytest.fail,
    )
    masks = splits.holdout(KEY, 160, repeats=2, groups=splits.copies(X))
    with warnings.catch_warnings(action="error"):
        mljax.select(spy, X, Y, masks, grid={"c": [1, 2]}, threshold="pcut")
    assert len(seen) == 12 and all(set(counts) == {4} for counts in seen)
    with pytest.warns(UserWarning, match=r"part copies.*splits\.copies"):
        mljax.sweep(spy, X, Y, np.arange(160) < 100)
    assert seen[-1].sum() == 100


def test_kernel_ridge_leaves_all_copies_out_and_is_otherwise_the_same_model():
    y, weight = Y ^ (RNG.random(Y.shape) < 0.2), RNG.integers(1, 4, 160)
    setting = {"power": 2, "width": 1, "ridge": 0.1, "second_stage": False}
    fit = partial(kernel_ridge.fit, X, y, sample_weight=weight, **setting)
    params, plain = fit(), fit(hold_out_copies=False)
    assert_allclose(*(kernel_ridge.scores(p, X + 0.1) for p in (params, plain)), atol=2e-4)
    gram = np.exp(-np.square(X[:, None] - X).sum(-1) / float(params.median) ** 2)
    means = np.average(y, 0, weight)
    for row in range(5):
        rest = SOURCE[row] != SOURCE
        dual = np.linalg.solve(gram[rest][:, rest] + np.diag(0.1 / weight[rest]), y[rest] - means)
        assert_allclose(params.loo[row], gram[row, rest] @ dual + means, atol=1e-4)


@pytest.mark.parametrize(
    ("learner", "options"),
    [
        (kernel_ridge, {}),
        (forest, {}),
        pytest.param(kernel_ridge, {"landmarks": 30}, marks=pytest.mark.slow),
        pytest.param(auto, {}, marks=pytest.mark.slow),
    ],
    ids=lambda value: getattr(value, "__name__", None),
)
def test_a_copy_gives_no_label_away_to_a_learners_own_scores_even_under_jit(learner, options):
    y = Y ^ (RNG.random(Y.shape) < 0.05)
    fit = partial(learner.fit, key=KEY, **options)
    loo = learner.loo_scores(fit(X, y))
    assert roc_auc_score(y, loo) < 0.65
    assert roc_auc_score(y, learner.loo_scores(fit(X, y, hold_out_copies=False))) > 0.75
    assert_allclose(learner.loo_scores(jax.jit(fit)(X, y)), loo, atol=1e-3)


def test_platts_folds_keep_copies_together():
    def sureness(**options):
        return np.abs(br.scores(br.fit(X, Y, probability=True, **options), X) - 0.5).mean()

    assert sureness() < 0.25 < 0.4 < sureness(hold_out_copies=False)


def test_groups_that_share_a_copy_are_joined_unless_that_leaves_nothing_to_split():
    same = np.array([0, 1, 1, 2, 3, 4, 5, 6])
    assert copies.joined(np.arange(8) // 2, same).tolist() == [0, 0, 0, 0, 1, 1, 2, 2]
    assert copies.joined(np.arange(8) % 2, same).tolist() == [0, 1] * 4


def test_a_study_keeps_copies_together_and_recomputes_cells_that_did_not(tmp_path, monkeypatch):
    compare = partial(mljax.compare, (X, Y), ["mlknn"], keep_scores=True, out=tmp_path)
    with monkeypatch.context() as before:
        before.setattr(equal_rows, "suspected", lambda *_: False)
        assert all(map(parted, compare().splits("data")))
    with pytest.warns(UserWarning, match="recomputed on data: copies of a row now stay"):
        result = compare()
    assert not any(map(parted, result.splits("data")))
    assert "Copies of a row stay on one side" in result._repr_html_()
    [former] = (tmp_path / "former").glob("*.json")
    assert "safeguards" not in store.read(former)["inputs"]


@pytest.mark.slow
@pytest.mark.usefixtures("catalog")
@pytest.mark.parametrize("name", CATALOG)
@pytest.mark.filterwarnings("error")
def test_the_catalog_keeps_its_columns_and_its_plain_splits(name):
    data = mljax.data.load(name, sparse=True)
    assert copies.units(data) is None
    assert equal_rows.is_benchmark(data.y) == equal_rows.suspected(data.x, None)
    assert not equal_rows.is_benchmark(data.y[::-1])


def near_copy_warnings(x):
    with warnings.catch_warnings(record=True, action="always") as caught:
        copies.warn_of_near_copies(Dataset(x, np.zeros((x.shape[0], 2)), (), (), "mine"))
    return [str(warning.message) for warning in caught]


@pytest.mark.parametrize("size", [2, 8])
@pytest.mark.parametrize("features", [4, 100])
def test_near_copies_are_warned_of(size, features):
    x = RNG.normal(size=(400, features))[np.arange(400) // size]
    [text] = near_copy_warnings(
        (x + RNG.normal(size=x.shape) / 100) * RNG.lognormal(0, 3, features)
    )
    assert "--groups" in text


def test_rows_that_share_all_their_codes_or_all_their_measurements_are_too():
    subject, noise = np.arange(400) // 5, RNG.normal(size=400)
    assert near_copy_warnings(np.c_[RNG.integers(2, size=(80, 60))[subject], noise])
    assert near_copy_warnings(np.c_[RNG.normal(size=(80, 10))[subject], np.arange(400) % 5])
    for rows in 200, 1000, 3000:
        assert not near_copy_warnings(
            np.c_[RNG.lognormal(size=rows), RNG.integers(1, 6, (rows, 3))]
        )


def test_other_rows_are_not():
    numbers = (RNG.normal(size=(400, d)) for d in (1, 2, 3, 50))
    curve = np.sin(RNG.random((400, 1)) * np.arange(1, 9))
    mixed = np.c_[one_hot(3, 4), RNG.normal(size=400)]
    for x in (
        *numbers,
        curve,
        mixed,
        one_hot(3, 4, 5),
        X,
        noisy()[0],
        RNG.random((400, 99)) < 0.03,
    ):
        assert not near_copy_warnings(np.asarray(x, float))


def test_near_copies_of_a_text_are_warned_of_by_the_commands(cli):
    texts = [" ".join(f"w{word}" for word in RNG.integers(300, size=25)) for _ in range(60)]
    texts += [f"{text} again" for text in texts[:30]]
    pd.DataFrame({"text": texts, "y": RNG.integers(2, size=90)}).to_csv("t.csv", index=False)
    for command in ("fit --learner prior --out m", "compare --learners prior"):
        assert "--groups" in cli(*command.split(), "t.csv", "--text", "text", "--labels", "y").err
