"""The learners that choose among label sets, against scikit-learn and SciPy."""

from math import comb

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.linear_model import LogisticRegression

import mljax
from mljax import cml, lp, rakel
from mljax.ops import label_sets
from tests.samples import masks, noisy

pytestmark = pytest.mark.usefixtures("quick_compile", "x64")

X, Y = noisy(d=3, labels=5)
X = X + 1
QUERIES = 2 * noisy(n=200, d=3, seed=1)[0]
KEY = jax.random.key(0)


def powerset(y, c=1.0):
    sets, classes = np.unique(y, axis=0, return_inverse=True)
    model = LogisticRegression(C=c, tol=1e-10, max_iter=5000).fit(X, classes.ravel())
    return model.predict_proba(QUERIES) @ sets, sets[model.predict(QUERIES)]


@pytest.mark.parametrize("c", [0.1, 5.0])
def test_lp_is_logistic_regression_on_the_sets(c):
    params, (marginals, best) = lp.fit(X, Y, c=c, tol=1e-12), powerset(Y, c)
    assert params.converged
    assert_allclose(lp.scores(params, QUERIES), marginals, atol=1e-4)
    assert_array_equal(lp.predict(params, QUERIES), best)
    assert (best != (marginals > 0.5)).any()


def test_cml_minimises_its_objective():
    sets, classes = np.unique(Y, axis=0, return_inverse=True)
    j, k = np.triu_indices(5, 1)

    def logits(v, x):
        outputs = x @ v[:15].reshape(3, 5) + v[15:20]
        return outputs @ sets.T + (sets[:, j] * sets[:, k]) @ v[20:]

    def objective(v):
        return (
            v @ v / (2 * 0.7) - log_softmax(logits(v, X), 1)[range(len(X)), classes.ravel()].sum()
        )

    best = minimize(objective, np.zeros(30), tol=1e-9)
    params = cml.fit(X, Y, variance=0.7, tol=1e-12)
    assert params.converged
    assert_allclose(params.objective, best.fun, rtol=1e-8)
    assert_allclose(
        cml.scores(params, QUERIES), softmax(logits(best.x, QUERIES), 1) @ sets, atol=1e-4
    )
    assert_array_equal(cml.predict(params, QUERIES), sets[logits(best.x, QUERIES).argmax(1)])


@pytest.mark.slow
@pytest.mark.parametrize("learner", [lp, cml])
def test_only_sets_of_the_training_rows_count(learner):
    commonest = Y[np.argmax([(row == Y).all(1).sum() for row in Y])]
    where = (commonest != Y).any(1)
    params = learner.fit(X, Y, where=where)
    predicted = np.asarray(learner.predict(params, np.vstack([X, 10 * QUERIES])))
    assert {*map(tuple, predicted)} <= {*map(tuple, Y[where])}
    assert len({*map(tuple, predicted)}) > 4
    for same in (learner.fit(X[where], Y[where]), jax.jit(learner.fit)(X, Y, where=where)):
        assert_allclose(learner.scores(same, QUERIES), learner.scores(params, QUERIES), atol=1e-6)


@pytest.mark.parametrize("learner", [lp, cml])
def test_more_sets_than_the_capacity(learner):
    with pytest.raises(ValueError, match=r"max_sets is 4, but the training rows have \d+ label"):
        learner.fit(X, Y, max_sets=4)
    with pytest.raises(ValueError, match="max_sets is 4"):
        mljax.sweep(learner, X, Y, masks(len(X)), grid={"max_sets": [4]})
    params = jax.jit(lambda y: learner.fit(X, y, max_sets=4))(Y)
    assert np.isnan(learner.scores(params, X)).all() and not params.converged


@pytest.mark.slow
@pytest.mark.parametrize(("learner", "name"), [(lp, "c"), (cml, "variance")])
def test_the_gradient_through_the_fit_and_running_out_of_steps(learner, name):
    def quality(values):
        x = X * jax.numpy.array([values[1], 1, 1])
        params = learner.fit(x, Y, **{name: values[0]}, tol=1e-14)
        return (learner.scores(params, QUERIES) ** 2).mean() + params.objective / 1000

    at = np.array([0.5, 1.2])
    differences = [(quality(at + h) - quality(at - h)) / 2e-3 for h in 1e-3 * np.eye(2)]
    assert_allclose(jax.grad(quality)(at), differences, rtol=2e-3)
    params = learner.fit(X, Y, max_steps=2)
    assert params.steps == 2 and not params.converged


def test_distinct_sets_of_more_labels_than_a_word_holds():
    rng = np.random.default_rng(0)
    y = np.eye(70, dtype=bool)[rng.integers(70, size=90)]
    where = rng.random(90) < 0.7
    found = jax.device_get(label_sets.distinct(jax.numpy.asarray(y), where, 64))
    sets, counts = np.unique(y[where], axis=0, return_counts=True)
    assert found.fits and (found.counts > 0).sum() == len(sets)
    assert sorted(found.counts[found.counts > 0]) == sorted(counts)
    assert_array_equal(found.sets[found.of_rows[where]], y[where])


@pytest.mark.slow
@pytest.mark.parametrize(("name", "count"), [("yeast", 164), ("scene", 14)])
def test_the_published_counts_of_label_sets(name, count, shared):
    data = mljax.data.load(shared / f"data/{name}-train.arff")
    assert lp.fit(data.x[:, :2], data.y, max_steps=0).seen.sum() == count


def test_rakel_is_the_vote_of_its_members():
    params = rakel.fit(X, Y, key=KEY, subsets=7, tol=1e-12)
    votes, voters = np.zeros((len(QUERIES), 5)), np.zeros(5)
    for subset in np.asarray(params.subsets):
        votes[:, subset] += powerset(Y[:, subset])[1]
        voters[subset] += 1
    assert voters.sum() == 21 and (2 * votes == voters).any()
    assert_allclose(rakel.scores(params, QUERIES), votes / voters)
    assert_array_equal(rakel.predict(params, QUERIES), 2 * votes > voters)


@pytest.mark.parametrize(
    ("labels", "count", "size"), [(5, 10, 3), (7, 3, 3), (40, 14, 3), (15, 30, 3), (3, 1, 3)]
)
def test_subsets_are_distinct_and_hold_every_label(labels, count, size):
    keys = jax.random.split(KEY, 20)
    drawn = np.asarray(
        jax.jit(jax.vmap(lambda k: rakel.draw_subsets(k, labels, count, size)))(keys)
    )
    for subsets in drawn:
        assert len({*map(frozenset, subsets)}) == count
        assert all(len(set(subset)) == size for subset in subsets)
        assert set(subsets.ravel()) == set(range(labels))
    assert len({frozenset(map(frozenset, s)) for s in drawn}) > 10 or count == comb(labels, size)


def test_too_few_subsets_are_refused():
    with pytest.raises(ValueError, match="takes 2 of size 3 to hold all 5 labels"):
        rakel.fit(X, Y, key=KEY, subsets=1)
