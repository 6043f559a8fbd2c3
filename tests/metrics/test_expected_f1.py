from dataclasses import replace
from functools import partial
from itertools import product

import jax
import numpy as np
import pytest
from scipy.special import softmax

import mljax
from mljax import metrics, thresholds
from mljax.metrics import expected_f1
from tests.learners.standard import KEY, MASKS, WHERE, X, Y, fitted

pytestmark = pytest.mark.usefixtures("quick_compile")


QUERIES = (X + X[::-1]) / 4  # Between the classes, where several sets are likely.


def every_set(labels):
    return np.array(list(product([False, True], repeat=labels)))


def expectations(p, sets, predictions, empty_f1):
    """Rows × predictions, by a sum over the true sets."""
    sizes = sets.sum(1)[:, None] + predictions.sum(1)
    return p @ np.where(sizes, 2 * (1 * sets @ predictions.T) / np.maximum(sizes, 1), empty_f1)


def assert_best(predicted, p, sets, empty_f1):
    best = expectations(p, sets, every_set(sets.shape[1]), empty_f1).max(1)
    found = expectations(p, sets, np.asarray(predicted), empty_f1).diagonal()
    np.testing.assert_allclose(found, best, atol=1e-6)


def decide(p, **options):
    return np.asarray(thresholds.apply(thresholds.expected_f1(p > 2, p, **options), p))


@pytest.mark.parametrize("zero_division", [0, 0.5, 1])
@pytest.mark.parametrize("labels", [1, 2, 7])
def test_independent_labels_against_every_set(labels, zero_division):
    p = np.random.default_rng(labels).beta(0.5, 1.5, (300, labels))
    p[:60], p[0], p[1] = p[:60].round(1), 0, 1
    sets, predicted = every_set(labels), decide(p, zero_division=zero_division)
    assert_best(predicted, np.where(sets, p[:, None], 1 - p[:, None]).prod(2), sets, zero_division)
    assert not predicted[0].any() and predicted[1].all()


def test_many_labels_against_convolutions():
    def value(p, k):
        def sizes(p):
            counts = np.ones(1)
            for each in p:
                counts = np.convolve(counts, [1 - each, each])
            return counts

        hits, missed = np.arange(k + 1)[:, None], np.arange(len(p) - k + 1)
        return sizes(p[:k]) @ (2 * hits / (k + hits + missed)) @ sizes(p[k:])

    rng = np.random.default_rng(0)
    rows = -np.sort(-np.stack([rng.beta(a, b, 200) for a, b in ((0.1, 9), (1, 1), (3, 0.3))]))
    for p, predicted in zip(rows, decide(rows), strict=True):
        values = [value(p, k) for k in range(1, 201)]
        assert predicted[: predicted.sum()].all()
        assert values[predicted.sum() - 1] > max(values) - 1e-6


@pytest.mark.parametrize("zero_division", [0, 1])
def test_a_joint_distribution_against_every_set(zero_division):
    rng = np.random.default_rng(0)
    sets = every_set(6)[[0, *rng.choice(range(1, 64), 12, replace=False)]]
    p = rng.dirichlet(np.full(len(sets), 0.3), 400).astype(np.float32)
    predicted = jax.jit(expected_f1.of_sets)(p, sets, np.float32(zero_division))
    assert_best(predicted, p, sets, zero_division)
    assert (predicted != decide(p @ sets, zero_division=zero_division)).any()


@pytest.mark.parametrize("name", ["lp", "cml"])
def test_the_learners_decide_by_their_own_distribution_and_are_saved_so(name, tmp_path):
    learner, aim = getattr(mljax, name), partial(metrics.example_f1, zero_division=1)
    params = learner.fit(X, Y, where=WHERE, optimize=aim)
    sets, outputs = (
        np.asarray(params.sets),
        (QUERIES - params.mean) @ params.weights.T + params.bias,
    )
    if name == "cml":
        outputs = outputs @ sets.T + (sets @ np.triu(params.pairs, 1) * sets).sum(1)
    predicted = learner.predict(params, QUERIES)
    assert_best(predicted, softmax(np.where(params.seen, outputs, -np.inf), 1), sets, 1)
    assert (predicted != learner.predict(fitted(name), QUERIES)).any()
    mljax.save(tmp_path / "model", params)
    assert (learner.predict(mljax.load(tmp_path / "model"), QUERIES) == predicted).all()
    with pytest.raises(ValueError, match="'subset_accuracy' or 'example_f1', but is micro_f1"):
        learner.fit(X, Y, optimize="micro_f1")


def test_other_scores_are_refused_or_if_traced_predict_nothing():
    scores = np.array([[0.9, 0.2], [0.9, -0.4], [0.9, np.nan]])
    cut = thresholds.expected_f1(scores > 2, scores, where=[True, False, False])
    assert jax.jit(thresholds.apply)(cut, scores).sum(1).tolist() == [1, 0, 0]
    for call in (partial(thresholds.apply, cut), partial(thresholds.expected_f1, scores > 2)):
        with pytest.raises(
            ValueError, match=r"needs scores that are probabilities, but one is -0.4"
        ):
            call(scores)
    with pytest.raises(ValueError, match="probability=True"):
        mljax.sweep("br", X, Y, MASKS, threshold="expected_f1")
    with pytest.raises(ValueError, match="probabilities, but one is"):
        mljax.sweep(
            replace(mljax.llsf.LEARNER, probabilities=None), X, Y, MASKS, threshold="expected_f1"
        )


def test_a_sweep_applies_it_to_the_scores_as_they_are():
    result = mljax.sweep("mlknn", X, Y, MASKS, threshold="expected_f1", keep_scores=True)
    assert (result.predicted == decide(result.scores)).all()


@pytest.mark.slow
def test_auto_takes_it_where_it_does_better(tmp_path):
    from mljax.learners.auto import _decision_rule
    from mljax.metrics import _formulas, registry

    # With true probabilities it is the best rule there is. If they are too high, it is not.
    rng = np.random.default_rng(0)
    p = (rng.beta(0.6, 1, (20_000, 6)) * rng.beta(1, 1, (20_000, 1))).astype(np.float32)
    y, counted = rng.random(p.shape) < p, _formulas.Counted(np.ones(len(p), bool))
    rest = counted, np.zeros(6, np.float32), np.zeros(6, int)
    fit = jax.jit(partial(_decision_rule.fit, registry.resolve("example_f1")))
    rule = fit(y, p, *rest)
    assert rule[2].is_used and (_decision_rule.decide(p, *rule) == decide(p)).all()
    assert not fit(y, p**0.2, *rest)[2].is_used

    params = mljax.auto.fit(X, Y, key=KEY, optimize="example_f1", trees=10)
    mljax.save(tmp_path / "model", params)
    assert mljax.load(tmp_path / "model").expectation == params.expectation is not None
