"""Text columns as TF-IDF, with nothing learned from test rows."""

import pickle

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import TfidfVectorizer

import mljax
from mljax.data import DataError, DataNotice, load, shaped, tfidf
from tests.samples import articles

pytestmark = pytest.mark.usefixtures("quick_compile")

TABLE = articles()[["title", "body", "tags"]]
TRAIN = np.arange(len(TABLE)) < 45
OPTIONS = {"text": "title,body", "tags": "tags"}


def test_features_are_those_of_scikit_learn():
    data, documents = load(TABLE, **OPTIONS), TABLE.title + " " + TABLE.body
    blocks, names = [], []
    for prefix, options in (
        ("word", {"ngram_range": (1, 2)}),
        ("characters", {"analyzer": "char_wb", "ngram_range": (3, 5)}),
    ):
        peer = TfidfVectorizer(min_df=2, sublinear_tf=True, **options).fit(documents[TRAIN])
        blocks.append(peer.transform(documents).toarray())
        names += [f"{prefix}:{term}" for term in peer.get_feature_names_out()]
    assert_allclose(data.x.for_split(TRAIN)[1].toarray(), np.hstack(blocks), atol=1e-12)

    joined = load(TABLE[TRAIN], test=TABLE[~TRAIN], **OPTIONS)
    assert joined.feature_names == tuple(names)
    assert_allclose(joined.x.toarray(), np.hstack(blocks), atol=1e-12)
    assert list(joined.x.origin.corpus.documents) == list(data.x.origin.corpus.documents)


@pytest.mark.parametrize(
    "learner", ["kernel_ridge", pytest.param("forest", marks=pytest.mark.slow)]
)
def test_words_of_test_rows_change_nothing_in_a_fit(learner):
    changed = TABLE.copy()
    # Many new words, and a known one whose IDF would fall.
    changed.loc[~TRAIN, "body"] += " goal " + " ".join(f"zebra{k}x" for k in range(300))
    before, after = (load(table, **OPTIONS) for table in (TABLE, changed))
    assert after.x.shape[1] > 2 * before.x.shape[1]
    options = {"key": jax.random.key(0), "keep_scores": True}
    first, second = (mljax.sweep(learner, d.x, d.y, TRAIN, **options) for d in (before, after))
    assert_array_equal(first.scores[0, 0, TRAIN], second.scores[0, 0, TRAIN])
    assert first.metrics["micro_f1"] > 0.8
    # Without its text, the matrix has the vocabulary of all rows, and this test can fail.
    leaky = mljax.sweep(learner, after.x.copy(), after.y, TRAIN, **options)
    assert np.abs(leaky.scores - first.scores)[0, 0, TRAIN].max() > 1e-3


def test_a_study_refits_the_vocabulary_and_notices_changed_text(tmp_path):
    data = load(TABLE, **OPTIONS)
    entry = {"source": TABLE, **OPTIONS}
    found = mljax.compare([entry], ["llsf"], splits=TRAIN[None], out=tmp_path).to_frame()
    direct = mljax.sweep("llsf", data.x, data.y, TRAIN).metrics
    for metric, value in zip(found.metric, found.value, strict=True):
        assert value == pytest.approx(direct[metric].item())
    entry["source"] = TABLE.assign(title=TABLE.title.where(TABLE.index > 0, "other words"))
    with pytest.raises(ValueError, match="the data of frame has changed"):
        mljax.compare([entry], ["llsf"], splits=TRAIN[None], out=tmp_path)


def test_rows_keep_their_text_and_other_columns_come_first():
    data = load(TABLE.assign(stars=np.arange(len(TABLE)) % 5), **OPTIONS)
    assert data.feature_names[0] == "stars"
    some = pickle.loads(pickle.dumps(data.x[TRAIN]))
    expected = data.x.for_split(TRAIN)[1][TRAIN].toarray()
    assert_allclose(some.for_split(TRAIN[TRAIN])[1].toarray(), expected)
    assert_array_equal(expected[:, 0], np.arange(45) % 5 / 4)
    assert not shaped.has_text(data.x[:, :9])


def test_unspaced_scripts_and_emoji_are_words():
    table = pd.DataFrame({"t": ["今天下雨🌧", "明天下雨🌧", "हिन्दी Ｂook", "हिन्दी BOOK"]})
    data = load(table.assign(tags=list("aabb")), text="t", tags="tags")
    words = {"下 雨", "雨", "🌧", "हिन्दी", "book"}
    assert {f"word:{word}" for word in words} <= set(data.feature_names)


def test_only_the_commonest_terms_are_kept(monkeypatch):
    monkeypatch.setattr(tfidf, "MOST_TERMS", 2)
    vocabulary, _ = tfidf.Corpus(["z b a c", "c a b z", "z"]).fit()
    assert vocabulary["words"]["terms"] == ["a", "z"]


def test_text_that_is_left_out_names_the_option():
    with pytest.warns(DataNotice, match=r"'body' \(free text\).*--text"):
        load(TABLE.assign(stars=1.5), tags="tags")
    with pytest.raises(DataError, match=r"No column is left.*'body'.*--text"):
        load(TABLE, tags="tags")


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (TABLE, {"text": "tags"}, "'tags' cannot be both text and a label"),
        (TABLE, {"nominal": "title"}, "'title' cannot be both text and nominal"),
        (TABLE.assign(title="", body=" "), {}, "No word of 'title', 'body' is in two rows"),
    ],
)
def test_refusals(table, options, message):
    with pytest.raises(DataError, match=message):
        load(table, **OPTIONS | options)


def test_a_damaged_vocabulary_is_refused():
    encoding = load(TABLE, **OPTIONS).encoding
    encoding["text"]["vocabulary"]["words"]["idf"].pop()
    with pytest.raises(DataError, match="damaged"):
        load(TABLE, encoding=encoding)
