from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy.optimize import minimize_scalar
from sklearn.linear_model import LogisticRegression, Ridge

import mljax
from mljax import br, llsf
from mljax.declare import Number, Positive, above, learner
from mljax.metrics import soft
from tests.learners.standard import LABELS, MASKS, X, Y

pytestmark = pytest.mark.usefixtures("quick_compile")


class Params(NamedTuple):
    weights: jax.Array


def solve(x, y, where, penalty):
    x = x * where[:, None]
    return jnp.linalg.solve(x.T @ x + penalty * jnp.eye(x.shape[1]), x.T @ (2.0 * y - 1))


@learner("ridge", decide=above(0))
def ridge(
    x,
    y,
    *,
    where=None,
    penalty: Positive = 1.0,
    shrink: Annotated[float, Number(at_least=-1, at_most=0.5)] = 0.0,
    limit: float = 100.0,
) -> Params:
    return Params(jnp.where(penalty < limit, (1 - shrink) * solve(x, y, where, penalty), jnp.nan))


@ridge.scores
def scores(params, x):
    return x @ params.weights


class Plain:
    def fit(self, x, y, *, where, penalty=1.0, columns=8):
        return solve(x, y, where, penalty).at[columns:].set(0)

    def scores(self, params, x):
        return x @ params

    def predict(self, params, x):
        return x @ params > 0


def squared_error(y, scores, *, where):
    return jnp.square(2.0 * y - 1 - scores).mean(where=where[:, None])


def error_by_scikit_learn(penalty):
    t = 2.0 * Y - 1
    models = [Ridge(penalty, fit_intercept=False).fit(X[m], t[m]) for m in MASKS]
    return np.mean(
        [np.square(t - a.predict(X))[~m].mean() for a, m in zip(models, MASKS, strict=True)]
    )


@pytest.mark.parametrize("own", [ridge, Plain()], ids=["declared", "plain"])
def test_it_finds_the_penalty_that_a_search_finds(own):
    found = mljax.tune(own, X, Y, MASKS, start={"penalty": 20}, by=squared_error, steps=60)
    best = minimize_scalar(error_by_scikit_learn, bounds=(0.01, 99))
    assert found.setting["penalty"] == pytest.approx(best.x, rel=0.05)
    expected = list(map(error_by_scikit_learn, found.path["penalty"][::20]))
    np.testing.assert_allclose(found.history[::20], expected, rtol=1e-5)
    assert found.best == found.history.argmin() and found.path["penalty"][0] == 20
    assert repr(found).startswith(f"Tuning(from {expected[0]:.4f} to {best.fun:.4f} at step")


def test_a_step_follows_the_gradient_in_the_logarithm():
    options = {"by": squared_error, "steps": 2, "optimizer": optax.sgd, "learning_rate": 5}
    path = mljax.tune(ridge, X, Y, MASKS, start={"penalty": 9.0}, **options).path["penalty"]
    slope = (error_by_scikit_learn(9 * 1.001) - error_by_scikit_learn(9 / 1.001)) / 0.002
    assert np.log(path[1] / 9) == pytest.approx(-5 * slope, rel=5e-3)


def test_it_keeps_to_a_declared_range_and_backs_away_from_a_failed_fit():
    # Soft F1 rewards larger scores.
    found = mljax.tune(ridge, X, Y, MASKS, start={"shrink": 0.2}, fixed={"penalty": 3.0})
    assert found.setting == {"penalty": 3.0, "shrink": -1}
    options = {"by": squared_error, "fixed": {"limit": 0.3}}
    found = mljax.tune(ridge, X, Y, MASKS, start={"penalty": 0.1}, **options)
    assert np.isnan(found.history).any() and 0.29 < found.setting["penalty"] < 0.3


def test_a_c_for_each_label_compiles_once(caplog):
    with jax.log_compiles():
        found = mljax.tune(
            "br", X, Y, MASKS, start={"c": np.full(LABELS, 0.01)}, by="soft_label_f1", steps=8
        )
    assert sum("Compiling" in text and "hypergradients" in text for text in caplog.messages) <= 1
    values = [
        soft.label_f1(Y, br.scores(br.fit(X, Y, where=m, **found.setting), X), where=~m)
        for m in MASKS
    ]
    assert np.mean(values) == pytest.approx(found.history.max(), abs=1e-3)
    assert found.history.max() > found.history[0] + 0.03 and len(set(found.setting["c"])) == LABELS


def test_a_named_metric_is_taken_about_the_learners_threshold():
    start = {"alpha": 0.1, "beta": np.array([0.5, 0.01, 0.5, 0])}
    rate = optax.constant_schedule(0.1)
    found = mljax.tune("llsf", X, Y, MASKS[0], start=start, steps=5, learning_rate=rate)
    np.testing.assert_allclose(
        np.abs(np.log(found.path["beta"][1, :3] / start["beta"][:3])), 0.1, 0.01
    )
    first = llsf.scores(llsf.fit(X, Y, where=MASKS[0], **start), X)
    expected = soft.micro_f1(Y, first, threshold=0.5, temperature=0.1, where=~MASKS[0])
    assert found.history[0] == pytest.approx(float(expected), abs=1e-4) and found.best > 0


@pytest.mark.parametrize(
    ("own", "options", "message"),
    [
        ("mlknn", {"start": {"k": 5, "smoothing": 1.0}}, "k has no gradient, since it is a whole"),
        ("llsf", {"start": {"normalize": True}}, "normalize has no gradient"),
        (ridge, {"start": {"penalty": 1.0, "limit": 9.0}}, "limit has no gradient at its start"),
        (Plain(), {"start": {"penalty": 1.0, "columns": 4}}, "columns has no gradient, since trac"),
        ("rank_svm", {"start": {"c": 1.0}}, "c has no gradient.*no derivative"),
        (LogisticRegression(), {"start": {"C": 1.0}}, "C has no gradient.*cannot be traced"),
        (ridge, {"start": {"penalty": 200.0}}, "NaN at the start"),
        (ridge, {"start": {"penalty": -1.0}}, "penalty must be positive"),
        (ridge, {"start": {"penality": 1.0}}, "Did you mean 'penalty'"),
        (ridge, {"start": {}}, "start must give first values"),
        (ridge, {"start": {"penalty": 1.0}, "fixed": {"penalty": 2.0}}, "both start and fixed"),
        (ridge, {"start": {"penalty": 1.0}, "by": mljax.metrics.micro_f1}, "by is the hard metric"),
        (ridge, {"start": {"penalty": 1.0}, "by": lambda y, scores, where: 0}, "higher_is_better"),
    ],
)
def test_what_cannot_be_tuned_is_named(own, options, message):
    with pytest.raises(ValueError, match=message):
        mljax.tune(own, X, Y, MASKS, **options)
