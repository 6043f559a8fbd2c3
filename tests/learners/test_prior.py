import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import mljax
from mljax import prior
from tests.models.support import FORMAT_1
from tests.samples import masks, noisy

pytestmark = pytest.mark.usefixtures("quick_compile")


@pytest.mark.parametrize(
    ("counts", "predicted"),
    [
        ([2, 8, 7, 1], [0, 1, 1, 0]),  # 1.8 labels a row.
        ([2, 8, 3, 1], [0, 1, 0, 0]),
        ([0, 0, 1, 0], [0, 0, 1, 0]),  # At least one.
        ([3, 4, 4, 0], [0, 1, 0, 0]),  # Of equals, the first.
        ([10, 10, 9, 10], [1, 1, 1, 1]),
    ],
)
def test_by_hand(counts, predicted):
    x = np.random.default_rng(0).normal(size=(10, 2))
    params = prior.fit(x, np.arange(10)[:, None] < counts)
    scores = prior.scores(params, x[:3])
    assert_allclose(scores, [np.divide(counts, 10)] * 3, rtol=1e-6)
    assert_array_equal(prior.predict(params, x[:3]), [predicted] * 3)
    assert prior.predict(params, x[:3])[scores > prior.threshold(params)].all()


def test_a_batch_of_masks_counts_only_their_rows():
    x, y = noisy()
    where = masks(len(x))
    scores = jax.jit(jax.vmap(lambda w: prior.scores(prior.fit(x, y, where=w), x[:1])))(where)
    assert_allclose(scores[:, 0], [y[w].mean(0) for w in where], rtol=1e-6)


def test_the_first_saved_prior_opens():
    params = mljax.load(FORMAT_1 / "additions" / "prior.safetensors")
    assert_allclose(prior.scores(params, np.zeros((1, 4))), [[0.25, 0.75, 0.6]])
    assert_array_equal(prior.predict(params, np.zeros((1, 4))), [[0, 1, 1]])


def test_masked_rows_are_ignored_and_sparse_features_are_taken():
    x = sparse.random_array((3000, 70_000), density=1e-4, rng=0)
    y, where = np.arange(3000)[:, None] % [2, 4] == 0, np.arange(3000) < 1000
    params = prior.fit(x, y | ~where[:, None], where=where)
    assert_array_equal(prior.scores(params, x)[-1], [0.5, 0.25])
