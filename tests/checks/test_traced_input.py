"""What an eager call refuses is refused under `jit` too, or else gives NaN."""

import inspect
from functools import partial

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mljax import learners, llsf, metrics, thresholds
from mljax.metrics import losses, soft
from tests.samples import noisy

pytestmark = pytest.mark.usefixtures("quick_compile")

X, Y = noisy(n=8, d=4)
Y[0] = [1, 0, 1, 0]
MASK = np.arange(8) < 6


def measures():
    for module, prefix in ((metrics, ""), (soft, "soft_"), (losses, "")):
        for name in module.__all__:
            function = getattr(module, name)
            takes = list(inspect.signature(function).parameters) if callable(function) else []
            if takes[:1] == ["y"] and name != "propensities":
                options = {key: 2 for key in ("k", "temperature") if key in takes}
                options |= {"propensity": np.linspace(0.2, 1, 4)} if "propensity" in takes else {}
                other = X > 0 if takes[1] == "predicted" else X
                yield prefix + name, (partial(function, **options), other)
    yield "propensities", (lambda y, _, where: metrics.propensities(y, where=where), X)
    for rule in (thresholds.pcut, thresholds.scut, thresholds.best):
        yield rule.__name__, (rule, X)


MEASURES = dict(measures())


def with_cell(row, value):
    y = Y.astype(float)
    y[row, 0] = value
    return y


@pytest.mark.matrix
@pytest.mark.parametrize("name", MEASURES)
def test_a_bad_label_or_mask_gives_nan_only_where_it_counts(name):
    function, other = MEASURES[name]

    def measure(y, where):
        return jax.tree.leaves(function(y, other, where=where))[0]

    bad = [(with_cell(0, value), MASK * 1) for value in (np.nan, -100, 2, -1)] + [(Y, MASK * 2)]
    good = [(y, MASK * 1) for y in (Y, 2 * Y - 1, with_cell(7, np.nan), with_cell(7, -100))]
    for y, where in bad:
        with pytest.raises(ValueError, match="must"):
            measure(y, where)
    values = jax.jit(jax.vmap(measure))(*map(np.stack, zip(*bad, *good, strict=True)))
    assert np.isnan(values[: len(bad)]).all()
    for value in values[len(bad) :]:
        assert_allclose(value, measure(Y, MASK), rtol=1e-5, equal_nan=False)
    with pytest.raises(ValueError, match="boolean mask over the rows, not indices or weights"):
        jax.jit(measure)(Y, np.where(MASK, 1, 0.01))


def test_nan_reaches_the_gradient_and_only_its_own_member_of_a_batch():
    assert np.isnan(jax.jit(jax.grad(losses.cross_entropy, 1))(with_cell(0, -100), X)).all()
    rows = jax.jit(partial(losses.cross_entropy, average=False))(np.stack([Y, Y - 100]), X)
    assert_array_equal(np.isnan(rows), [[False] * 8, [True] * 8])


def test_soft_labels_pass_where_the_eager_call_takes_them():
    y = with_cell(0, 0.3)
    assert_allclose(jax.jit(losses.cross_entropy)(y, X), losses.cross_entropy(y, X), rtol=1e-6)
    assert np.isnan(jax.jit(losses.hinge)(y, X))


def test_rcut_on_bad_labels_predicts_nothing():
    assert not thresholds.apply(jax.jit(thresholds.rcut)(with_cell(0, np.nan), X), X).any()


@pytest.mark.parametrize("name", learners.NAMES)
def test_fit_refuses_weights_under_jit(name):
    with pytest.raises(ValueError, match="boolean mask over the rows, not indices or weights"):
        jax.jit(learners.get(name).fit)(X, Y, where=np.where(MASK, 1, 0.01), key=jax.random.key(0))


def test_fit_takes_an_integer_mask_under_jit_but_not_counts():
    fit = jax.jit(llsf.fit)
    expected = llsf.fit(X, Y, where=MASK).weights
    assert_allclose(fit(X, Y, where=MASK * 1).weights, expected, atol=1e-4)
    counted = fit(X, Y, where=MASK * 2)
    assert np.isnan(counted.weights).all() and not counted.converged
