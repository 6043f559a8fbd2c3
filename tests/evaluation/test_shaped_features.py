"""Test rows reach no fit through `data.x`, and columns beside text do not drown it."""

import pickle

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array, issparse

import mljax
from mljax import llsf
from mljax.data import load, shaped
from mljax.estimators import LLSF

pytestmark = [
    pytest.mark.usefixtures("quick_compile"),
    pytest.mark.filterwarnings("ignore::mljax.data.DataNotice"),
]

RNG, TRAIN = np.random.default_rng(0), np.arange(90) < 60
TOPICS = RNG.integers(3, size=90)
TABLE = pd.DataFrame(
    {
        "price": np.where(RNG.random(90) < 0.2, np.nan, RNG.normal(5000, 900, 90).round(1)),
        "size": RNG.normal(size=90),
        "text": [" ".join(f"{'xyz'[t] * 3}{w}" for w in RNG.integers(9, size=5)) for t in TOPICS],
        "tags": np.array(["a", "b", "c"])[TOPICS],
    }
)
KINDS = {
    "dense": {"drop": "text"},
    "sparse": {"drop": "text", "sparse": True},
    "text": {"text": "text"},
}


def loaded(kind, table=TABLE, **options):
    return load(table, tags="tags", **{"missing": "impute"} | KINDS[kind] | options)


def dense(x):
    return x.toarray() if issparse(x) else x


@pytest.mark.parametrize("kind", KINDS)
def test_a_sweep_fills_and_scales_from_each_splits_training_rows(kind):
    def training_scores(data):
        result = mljax.sweep(llsf, data.x, data.y, TRAIN, metrics="micro_f1", keep_scores=True)
        return result.scores[0, 0, TRAIN]

    alone = loaded(kind, TABLE[TRAIN])
    expected = llsf.scores(llsf.fit(alone.x, alone.y), alone.x)
    spoiled = TABLE.assign(price=TABLE.price * np.where(TRAIN, 1, -1000))
    for data in loaded(kind, spoiled), loaded(kind, spoiled[:70], test=spoiled[70:]):
        assert_allclose(training_scores(data), expected, atol=2e-3)
        assert_allclose(dense(data.x.for_split(TRAIN)[1])[TRAIN], dense(alone.x), atol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_a_fit_refuses_features_that_its_test_rows_have_shaped(kind):
    x, y = (data := loaded(kind)).x, data.y
    for fit in (
        lambda: llsf.fit(x, y, where=TRAIN),
        lambda: llsf.fit(pickle.loads(pickle.dumps(x[TRAIN])), y[TRAIN]),
        lambda: jax.vmap(lambda where: llsf.fit(x, y, where=where))(TRAIN[None]),
        lambda: LLSF().fit(x[:60], y[:60]),
    ):
        with pytest.raises(ValueError, match=r"outside the training rows.*for_split\(train\)"):
            fit()
    own_cut = loaded(kind, TABLE[TRAIN], test=TABLE[~TRAIN])
    cured = llsf.fit(x.for_split(TRAIN)[1], y, where=TRAIN)
    assert_allclose(llsf.fit(own_cut.x, y, where=own_cut.train).weights, cured.weights, atol=1e-6)
    assert llsf.fit(x[::-1], y[::-1]).converged and LLSF().fit(x, y)


def test_filled_features_are_otherwise_an_ordinary_array():
    x = loaded("dense").x
    assert_allclose(x, TABLE[["price", "size"]].fillna(TABLE.price.mean()))
    assert type(x - x.mean(0)) is np.ndarray and type(x.sum()) is np.float64
    assert_allclose(jax.jit(lambda x: 2 * x)(x), 2 * x, rtol=1e-6)
    assert x[(1, 2), :].shape == (2, 2)
    gap = TABLE.price.isna().argmax()
    x[gap, 0] = -100
    assert x.for_split(TRAIN)[1][gap, 0] == -100


def test_for_split_needs_no_gaps_but_needs_a_mask_and_the_features_as_loaded():
    data = loaded("dense", TABLE.fillna(1.0))
    assert_array_equal(data.x.for_split(TRAIN)[1], data.x)
    assert llsf.fit(data.x, data.y, where=TRAIN).converged
    with pytest.raises(ValueError, match="boolean mask over the 90 rows"):
        data.x.for_split(np.arange(90))
    with pytest.raises(ValueError, match=r"on data\.x itself"):
        data.x.copy().for_split(TRAIN)


def test_a_study_of_a_filled_data_set_fills_each_split_itself():
    filled, kept = (
        mljax.compare(loaded("dense", missing=how), ["llsf"], keep_scores=True).scores(
            "frame", "llsf"
        )
        for how in ("impute", "keep")
    )
    assert_array_equal(filled, kept)


def test_columns_beside_text_get_a_range_of_one_and_together_no_more_variance_than_its_words():
    x = csr_array(np.c_[RNG.normal(2000, 9, 90), TOPICS == 0, RNG.normal(size=90), np.full(90, 7)])
    scaled = shaped.beside(x, shaped.ranges(x, None), csr_array((90, 0))).toarray()
    assert_allclose(np.ptp(scaled, axis=0), [1, 1, 1, 0])
    assert_array_equal(scaled[:, 1], TOPICS == 0)
    assert np.abs(scaled).max() <= 1
    x = csr_array(RNG.normal(size=(90, 300)))
    scaled = shaped.beside(x, shaped.ranges(x, None), csr_array((90, 0))).toarray()
    assert scaled.var(0).sum() == pytest.approx(1)


def test_a_model_of_text_and_large_numbers_reads_new_rows_as_it_was_trained(cli):
    TABLE[TRAIN].to_csv("t.csv", index=False)
    options = "--text text --tags tags --missing impute --learner mlknn --out m"
    assert cli("fit", "t.csv", *options.split()).status == 0
    model = mljax.load("m")
    assert_array_equal(model.predict(TABLE[~TRAIN]).argmax(1), TOPICS[~TRAIN])
    whole = loaded("text", TABLE[TRAIN], test=TABLE[~TRAIN])
    assert_allclose(dense(load(TABLE, encoding=model.encoding).x), dense(whole.x), atol=1e-9)
    assert_array_equal(model.scores(TABLE.iloc[70]), model.scores(TABLE[70:71]))
