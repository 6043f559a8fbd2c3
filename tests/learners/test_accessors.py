"""LIFT's centres, the linear learners' weights, and the manual's variant of LIFT."""

import re
from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.preprocessing import normalize
from sklearn.svm import SVC

import mljax
from mljax import br, learners, lift, llsf
from tests.learners.standard import FEATURES, KEY, LABELS, MASKS, QUERIES, WHERE, X, Y, fitted

pytestmark = pytest.mark.usefixtures("quick_compile")


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_each_of_lifts_centres_is_the_mean_of_its_sides_nearest_rows(always_sparse, form):
    clusters = lift.cluster(form(X), Y, key=KEY, where=WHERE)
    for label in range(LABELS):
        count = np.ceil(np.bincount(Y[WHERE, label]).min() / 10)
        sides = [lift.centres(clusters, label, positive=side) for side in (True, False)]
        for side, centres in zip((1, 0), sides, strict=True):
            rows = X[WHERE & (Y[:, label] == side)]
            nearest = cdist(rows, centres).argmin(1)
            means = [rows[nearest == number].mean(0) for number in range(int(count))]
            assert_allclose(centres, means, atol=1e-5)
        assert_allclose(lift.centres(clusters, label), np.vstack(sides))
        z = lift.transform(clusters, form(QUERIES), label)
        assert_allclose(z, cdist(QUERIES, np.vstack(sides)), atol=1e-3)


def test_clustering_alone_finds_the_centres_of_a_fit():
    clusters = lift.cluster(np.where(WHERE[:, None], X, np.nan), Y, key=KEY, where=WHERE)
    for label in range(LABELS):
        assert_allclose(lift.centres(clusters, label), lift.centres(fitted("lift"), label), 1e-5)


@pytest.mark.parametrize("name", ["lift", "liftace", "liftpnl"])
def test_the_features_of_a_fit_are_the_distances_to_its_centres(name):
    learner, params = learners.get(name), fitted(name)
    expected = cdist(QUERIES, learner.centres(params, 1))
    assert_allclose(learner.transform(params, QUERIES, 1), expected, atol=1e-3)


def test_a_constant_label_has_no_centres():
    clusters = lift.cluster(X, Y * [0, 1, 1, 1], key=KEY, where=WHERE)
    assert lift.centres(clusters, 0).shape == (0, FEATURES)
    assert lift.transform(clusters, QUERIES, 0).shape == (len(QUERIES), 0)


def test_traced_centres_are_padded_with_zeros_and_are_nan_beyond_the_capacity():
    def centres(ratio, label):
        clusters = lift.cluster(X, Y, key=KEY, where=WHERE, ratio=ratio, max_clusters=4)
        return lift.centres(clusters, label), lift.transform(clusters, QUERIES, label)

    found, z = jax.jit(jax.vmap(centres))(np.array([0.1, 0.9, 0.1]), np.array([1, 1, LABELS]))
    is_used = found[0].any(1)
    assert_allclose(found[0][is_used], lift.centres(fitted("lift"), 1), atol=1e-5)
    assert len(is_used) == 8 > is_used.sum() and (z[0].any(0) == is_used).all()
    assert np.isnan(found[1:]).all() and np.isnan(z[1:]).all()


def test_a_fit_that_was_out_of_range_shows_no_numbers():
    params = jax.jit(lambda ratio: lift.fit(X, Y, key=KEY, ratio=ratio, max_clusters=4))(0.9)
    assert np.isnan(lift.centres(params, 0)).all() and np.isnan(lift.transform(params, X, 0)).all()
    weights = br.weights(jax.vmap(lambda c: br.fit(X, Y, where=WHERE, c=c))(np.array([1.0, -1.0])))
    assert_allclose(weights[0], br.weights(fitted("br")), atol=0.02)
    assert np.isnan(weights[1]).all()


def test_lifts_features_have_a_gradient_by_the_training_rows(x64):
    def total(x):
        return lift.transform(lift.cluster(x, Y, key=KEY, where=WHERE), QUERIES, 1).sum()

    step = 1e-6 * np.random.default_rng(0).normal(size=X.shape)
    gradient = jax.grad(total)(X)
    assert_allclose((gradient * step).sum(), (total(X + step) - total(X - step)) / 2, rtol=1e-5)
    assert not gradient[~WHERE].any()


def test_brs_weights_are_libsvms():
    expected = [SVC(kernel="linear", tol=1e-8).fit(X[WHERE], y).coef_[0] for y in Y[WHERE].T]
    assert_allclose(br.weights(fitted("br")), np.transpose(expected), atol=0.02)
    assert not br.weights(br.fit(X, Y * [0, 1, 1, 1], where=WHERE))[:, 0].any()


@pytest.mark.parametrize(("learner", "rows"), [(br, QUERIES), (llsf, normalize(QUERIES))])
def test_the_weights_give_the_scores(learner, rows):
    params = fitted(learner.LEARNER.name)
    intercept = learner.scores(params, 0 * QUERIES)
    expected = learner.scores(params, QUERIES)
    assert_allclose(rows @ learner.weights(params) + intercept, expected, atol=1e-4)


def test_llsfs_weights_have_a_gradient(x64):
    def size(beta):
        return (llsf.weights(llsf.fit(X, Y, beta=beta)) ** 2).sum()

    assert_allclose(jax.grad(size)(0.1), (size(0.1 + 1e-7) - size(0.1 - 1e-7)) / 2e-7, rtol=1e-5)


def test_the_wrong_params_are_refused():
    clusters = lift.cluster(X, Y, key=KEY, where=WHERE)
    batch = jax.tree.map(lambda leaf: np.stack([leaf] * 2), clusters)
    for call, message in (
        (lambda: lift.scores(clusters, X), "from this learner's fit, but is a .*Clusters"),
        (lambda: lift.centres(fitted("br"), 0), "from this learner's fit"),
        (lambda: br.weights(fitted("llsf")), "from this learner's fit"),
        (lambda: llsf.weights(fitted("br")), "from this learner's fit"),
        (lambda: lift.centres(batch, 0), "a batch of models"),
        (lambda: lift.centres(clusters, LABELS), "label must be at most 3"),
        (lambda: lift.centres(clusters, 0, positive="yes"), "positive must be True or False"),
        (lambda: lift.cluster(X, Y, key=None), "needs key="),
    ):
        with pytest.raises(ValueError, match=message):
            call()


def test_the_manuals_variant_of_lift(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "own-learners.md").read_text(encoding="utf-8")
    code, names = re.search(r"variant of LIFT.*?```python\n(.*?)```", page, re.DOTALL)[1], {}
    assert len(code.splitlines()) < 30
    exec(code, names)
    paired = names["paired"]

    result = mljax.sweep(paired, X, Y, MASKS[:1], key=KEY, keep_scores=True)
    model = paired.fit(X, Y, key=jax.random.fold_in(KEY, 0), where=WHERE)
    alike = np.abs(np.corrcoef(Y[WHERE].T)) - np.eye(LABELS)
    for label, partner in enumerate(alike.argmax(1)):
        z = cdist(X, np.vstack([lift.centres(model["clusters"], c) for c in (label, partner)]))
        svm = SVC(kernel="linear", tol=1e-8).fit(z[WHERE], Y[WHERE, label])
        assert_allclose(result.scores[0, 0, :, label], svm.decision_function(z), atol=0.05)

    mljax.save(tmp_path / "model", model, learner=paired)
    loaded = mljax.load(tmp_path / "model", learner=paired)
    assert_array_equal(paired.scores(loaded, X), paired.scores(model, X))
