"""The learners that gather sharded rows, and a user's own."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mljax import learners, llsf
from tests.learners.standard import KEY, SETTINGS, X, Y
from tests.sharded import support
from tests.sharded.support import by_rows, is_by_rows, is_everywhere
from tests.test_manual import examples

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
    assert np.isfinite(expected).all()
    for run in (fitted, jax.jit(fitted)):
        with pytest.warns(UserWarning, match="gathers the sharded rows"):
            params, scores, found = run(x, y)
        assert all(map(is_everywhere, jax.tree.leaves(params)))
        assert is_by_rows(scores) and is_by_rows(found)
        assert_allclose(scores, expected, atol=1e-4, rtol=0)
        assert_array_equal(found, predicted)


@pytest.mark.usefixtures("x64")
@pytest.mark.filterwarnings("error")
def test_the_manuals_own_learner_can_keep_them_spread(explicit):
    code, names = examples("own-learners.md")[0].split("mine = ")[0], {}
    exec(code.replace("above(0.5)", "above(0.5), sharded_rows=True"), names)
    fit, given = names["fit"], by_rows(explicit, support.X, support.Y)
    assert_allclose(fit(*given).weights, fit(support.X, support.Y).weights, atol=1e-10)
    assert not support.gathered(jax.jit(fit).lower(*given).compile(), support.FEATURES)


def test_the_manuals_example():
    names = {}
    exec("import jax, mljax; data = mljax.data.load('digits')", names)
    exec(next(code for code in examples("large-jobs.md") if "make_mesh" in code), names)
    x, y = names["data"].x, names["data"].y
    assert is_by_rows(names["scores"])
    assert_allclose(
        np.asarray(names["scores"])[: len(x)], llsf.scores(llsf.fit(x, y), x), atol=1e-3
    )
