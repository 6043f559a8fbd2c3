"""The learners that gather sharded rows."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mljax import learners
from tests.learners.standard import KEY, SETTINGS, X, Y
from tests.sharded.support import by_rows, is_by_rows, is_everywhere

GATHERING = [name for name in learners.NAMES if not learners.get(name).LEARNER.sharded_rows]


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("name", GATHERING)
def test_it_says_so_and_gives_what_one_device_does(name, explicit):
    learner, (x, y) = learners.get(name), by_rows(explicit, X, Y)
    options = SETTINGS[name][2] if name in SETTINGS else {}
    options = options | ({"tol": 1e-12} if "tol" in learner.LEARNER.traced else {})

    def fitted(x, y):
        params = learner.fit(x, y, key=KEY, **options)
        return params, learner.scores(params, x), learner.predict(params, x)

    _, expected, predicted = fitted(X, Y)
    for run in (fitted, jax.jit(fitted)):
        with pytest.warns(UserWarning, match="gathers the sharded rows"):
            params, scores, found = run(x, y)
        assert all(map(is_everywhere, jax.tree.leaves(params)))
        assert is_by_rows(scores) and is_by_rows(found)
        assert_allclose(scores, expected, atol=1e-4, rtol=0)
        assert_array_equal(found, predicted)
    assert np.isfinite(expected).all()
