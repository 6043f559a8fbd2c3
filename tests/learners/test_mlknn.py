import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

import mljax
from mljax import metrics, mlknn
from mljax.ops.neighbours import largest_first
from mljax.runtime import device
from tests.samples import noisy


def plain_mlknn(x, y, queries, k, s):
    def counts(rows, leave_out):
        distances = np.square(rows[:, None] - x).sum(2).astype(float)
        if leave_out:
            np.fill_diagonal(distances, np.inf)
        return y[np.argsort(distances, axis=1, kind="stable")[:, :k]].sum(1)

    trained, asked = counts(x, True), counts(queries, False)
    joint = np.zeros((2, *asked.shape))
    for label, value in np.ndindex(y.shape[1], 2):
        histogram = np.bincount(trained[y[:, label] == value, label], minlength=k + 1)
        likelihood = (s + histogram) / (s * (k + 1) + histogram.sum())
        prior = (s + histogram.sum()) / (2 * s + len(x))
        joint[value, :, label] = prior * likelihood[asked[:, label]]
    return joint[1] / joint.sum(0)


def test_a_row_is_not_its_own_neighbour():
    params = mlknn.fit([[0], [1], [10], [11]], [[1], [0], [1], [0]], k=1)
    assert mlknn.scores(params, [[0.1]]).item() == pytest.approx(0.25)


@pytest.mark.slow
def test_published_yeast_figures(catalog):
    data = mljax.data.load("yeast")
    params = mlknn.fit(data.x, data.y, where=data.train)
    x, y = data.x[~data.train], data.y[~data.train]
    scores = mlknn.scores(params, x)
    found = [
        metrics.hamming_loss(y, mlknn.predict(params, x)),
        metrics.one_error(y, scores),
        metrics.coverage(y, scores),
        metrics.ranking_loss(y, scores),
        metrics.average_precision(y, scores),
    ]
    assert [f"{value:.4f}" for value in found] == ["0.1980", "0.2345", "6.4144", "0.1715", "0.7585"]


@pytest.mark.parametrize("offset", [0, 10000])
@pytest.mark.parametrize(("k", "smoothing"), [(1, 1.0), (7, 0.3)])
def test_matches_numpy_with_ties_and_duplicates(offset, k, smoothing):
    rng = np.random.default_rng(0)
    x, queries = (offset + rng.integers(0, 3, (rows, 3)) for rows in (90, 30))
    y = rng.integers(0, 2, (90, 4))
    scores = mlknn.scores(mlknn.fit(x, y, k=k, smoothing=smoothing), queries)
    assert_allclose(scores, plain_mlknn(x, y, queries, k, smoothing), atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("stored", [np.asarray, csr_array])
@pytest.mark.usefixtures("always_sparse")
def test_blocks_of_rows_change_nothing(monkeypatch, stored):
    monkeypatch.setattr(device, "CPU", device.CPU._replace(block_elements=1))
    x, y = noisy(n=301)
    scores = mlknn.scores(mlknn.fit(stored(x), y), stored(x))
    assert_allclose(scores, plain_mlknn(x, y, x, 10, 1), atol=1e-6)


def test_even_evidence_predicts_the_label():
    params = mlknn.fit([[0], [1], [2], [10], [11], [12]], [[1], [1], [1], [0], [0], [0]], k=2)
    assert mlknn.scores(params, [[6]]).item() == 0.5
    assert mlknn.predict(params, [[6]]).item()


def test_k_out_of_range():
    x, y = noisy(n=20)
    with pytest.raises(ValueError, match="below the number of training rows, 10, but is 10"):
        mlknn.fit(x, y, where=np.arange(20) < 10)
    with pytest.raises(ValueError, match="k must be a whole number"):
        mlknn.fit(x, y, k=2.5)
    with pytest.raises(ValueError, match="max_k="):
        jax.jit(mlknn.fit)(x, y, k=3)
    scores = jax.vmap(lambda k: mlknn.scores(mlknn.fit(x, y, k=k, max_k=5), x))(np.array([0, 5, 6]))
    assert np.isnan(scores).mean((1, 2)).tolist() == [1, 0, 1]


@pytest.mark.parametrize(("columns", "k"), [(1, 1), (17, 17), (333, 40), (2000, 21)])
def test_the_search_is_a_stable_sort_even_with_many_ties(columns, k):
    values = np.random.default_rng(columns).normal(size=(30, columns)).round(1).astype(np.float32)
    values[0] = 0
    expected = np.argsort(-values, axis=1, kind="stable")[:, :k]
    assert (expected == np.asarray(jax.jit(largest_first, static_argnums=1)(values, k)).T).all()
