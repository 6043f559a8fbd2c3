from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from mljax import llsf
from mljax.evaluation.pipeline import Fitted
from mljax.models import scoring
from tests.models.support import X, Y


@pytest.mark.parametrize("rows", [0, 1, 16, 17, 65, 513, 1024, 2500])
def test_blocks_give_the_scores_of_the_whole(rows):
    params, x = llsf.fit(X, Y), np.random.default_rng(rows).normal(size=(rows, 4))
    unit = x / np.linalg.norm(x, axis=1, keepdims=True)
    expected = unit @ np.asarray(params.weights).T + np.asarray(params.intercept)
    for given in (x, sparse.coo_array(x)):
        scores, predicted = scoring.evaluate(llsf.LEARNER, Fitted(params), given)
        assert_allclose(scores, expected, atol=1e-6)
        assert_array_equal(predicted, scores >= 0.5)


@pytest.mark.parametrize(
    ("x", "height"),
    [(sparse.csr_array((5000, 4)), 1024), (np.broadcast_to(np.float32(0), (20, 2**22)), 4)],
)
def test_no_block_is_larger_than_the_bounds(x, height):
    seen, shape = set(), x.shape
    spy = replace(
        llsf.LEARNER,
        scores=lambda _, x: seen.add(x.shape) or x[:, :1].copy(),
        predict_from_scores=lambda _, s: s > 0,
    )
    assert len(scoring.evaluate(spy, Fitted(X), x)[0]) == shape[0]
    assert seen == {(height, shape[1])}


def test_a_bad_value_is_named_by_its_row_in_the_whole_batch():
    x = np.ones((3000, 4))
    x[2100, 3] = 1e60
    with pytest.raises(ValueError, match=r"x\[2100, 3\] is 1e\+60.*float32"):
        scoring.evaluate(llsf.LEARNER, Fitted(llsf.fit(X, Y)), x)


def test_nan_scores_do_not_pass_for_rows_without_labels():
    params = llsf.fit(X, Y)._replace(intercept=np.array([0, np.nan, 0], np.float32))
    with pytest.raises(ValueError, match="64 of 64 rows are not finite"):
        scoring.evaluate(llsf.LEARNER, Fitted(params), X)
