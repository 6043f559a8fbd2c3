"""A user's declared learner, and what the declaration promises for the built-in ones."""

import inspect
import pickle
import subprocess
import sys
from functools import wraps
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, get_type_hints

import cloudpickle
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from jaxtyping import Array, Bool, Float
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.neighbors import NearestNeighbors

import mljax
from mljax import learners
from mljax.declare import Count, NonNegative, Number, Positive, Size, above, at_least, learner
from mljax.learners.arguments import kind_of
from mljax.runtime import fingerprint
from tests.learners.standard import KEY, MASKS, METHODS, QUERIES, SETTINGS, WHERE, X, Y

pytestmark = pytest.mark.usefixtures("quick_compile")


class Params(NamedTuple):
    mean: Float[Array, " d"]
    weights: Float[Array, "d L"]
    bias: Float[Array, " L"]
    converged: Bool[Array, ""]


def declared(**options):
    @learner("ridge", **{"decide": above(0.5)} | options)
    def fit(x, y, *, where=None, sample_weight=None, ridge: Positive = 1.0) -> Params:
        weight = (where * (1.0 if sample_weight is None else sample_weight))[:, None]
        x = jnp.where(where[:, None], x, 0)
        mean, bias = (weight * x).sum(0) / weight.sum(), (weight * y).sum(0) / weight.sum()
        x = x - mean
        gram = x.T @ (weight * x) + ridge * jnp.eye(x.shape[1])
        weights = jnp.linalg.solve(gram, x.T @ (weight * (y - bias)))
        return Params(mean, weights, bias, jnp.array(True))

    @fit.scores
    def scores(params, x):
        return (x - params.mean) @ params.weights + params.bias

    return fit.learner


RIDGE = declared()


def expected(where=WHERE, ridge=1.0, weight=None):
    weight = None if weight is None else weight[where]
    return Ridge(ridge).fit(X[where], Y[where], sample_weight=weight).predict(QUERIES)


@pytest.mark.parametrize("kind", [np.asarray, np.ndarray.tolist, pd.DataFrame, sparse.csr_array])
def test_the_formulas_get_clean_arrays_however_the_data_is_given(kind):
    params = RIDGE.fit(kind(X), kind(2 * Y.astype(int) - 1), where=WHERE.astype(int), ridge=3)
    assert_allclose(RIDGE.scores(params, kind(QUERIES)), expected(ridge=3), atol=1e-5)
    assert_array_equal(RIDGE.predict(params, kind(QUERIES)), expected(ridge=3) > 0.5)
    assert RIDGE.threshold(params) == 0.5


def test_it_is_swept_with_weights_and_saved(tmp_path):
    weight = np.linspace(0.5, 2, len(X))
    options = {"grid": {"ridge": [0.1, 30]}, "sample_weight": weight, "keep_scores": True}
    result = mljax.sweep(RIDGE.fit, QUERIES - 0.1, Y, MASKS, **options)
    model = Ridge(30).fit(X[MASKS[1]], Y[MASKS[1]], sample_weight=weight[MASKS[1]])
    assert_allclose(result.scores[1, 1][~MASKS[1]], model.predict(X[~MASKS[1]]), atol=1e-5)

    mljax.save(tmp_path / "model", RIDGE.fit(X, Y, where=WHERE), learner=RIDGE)
    params = mljax.load(tmp_path / "model", learner=RIDGE)
    assert_allclose(RIDGE.scores(params, QUERIES), expected(), atol=1e-5)


def test_bad_arguments_are_refused_by_name():
    params = RIDGE.fit(X, Y)
    batch = jax.tree.map(lambda leaf: leaf[None], params)
    for call, error, message in [
        (lambda: RIDGE.fit(X, Y, ridge=0), ValueError, "ridge must be positive, but is 0"),
        (lambda: RIDGE.fit(X, Y, rigde=1), TypeError, "ridge.fit: .*'rigde'"),
        (lambda: RIDGE.fit(X, Y, known=Y > 0), ValueError, "ridge cannot take unknown labels"),
        (lambda: RIDGE.fit(X * np.nan, Y), ValueError, "x has NaN"),
        (lambda: RIDGE.scores(params, X[:, 1:]), ValueError, "x has 7 features, but .* on 8"),
        (lambda: RIDGE.predict(tuple(params), X), ValueError, "from this learner's fit"),
        (lambda: RIDGE.fit.scores(params, X), TypeError, "fit.scores is a decorator"),
        (lambda: mljax.sweep(RIDGE, X, Y, MASKS, grid={"z": [1]}), ValueError, r"Valid: ridge\."),
        (lambda: RIDGE.scores(batch, X), ValueError, "a batch of models"),
        (lambda: mljax.sweep(RIDGE, X, Y, MASKS, grid={"ridge": [1, -1]}), ValueError, "positive"),
    ]:
        with pytest.raises(error, match=message):
            call()
    with mljax.memory_budget("1MB"), pytest.raises(ValueError, match="This fit needs about"):
        RIDGE.fit(X, Y)


def test_a_traced_value_out_of_range_gives_nan_in_the_fields_that_are_named():
    def fits(record):
        return jax.vmap(lambda ridge: record.fit(X, Y, ridge=ridge))(jnp.array([1.0, -0.5]))

    everywhere, in_bias = fits(RIDGE), fits(declared(nan_in="bias"))
    assert all(np.isnan(leaf[1]).all() and np.isfinite(leaf[0]).all() for leaf in everywhere[:3])
    assert np.isnan(in_bias.bias[1]).all() and np.isfinite(in_bias.weights).all()
    assert everywhere.converged.tolist() == in_bias.converged.tolist() == [True, False]
    with pytest.raises(ValueError, match="nan_in names 'bais'"):
        declared(nan_in="bais").fit(X, Y)


def test_the_scores_are_nan_too_if_they_use_the_floats_only_to_pick_rows():
    @learner("vote", decide=above(0.5))
    def fit(x, y, *, where=None, k: Count = 3):
        return {"x": x, "y": y, "voting": jnp.arange(5) < k}

    @fit.scores
    def scores(params, x):
        votes = params["y"][mljax.blocks.neighbours(params["x"], 5, queries=x)]
        return votes.mean(1, where=params["voting"][:, None])

    found = jax.vmap(lambda k: scores(fit(X, Y, k=k), QUERIES))(jnp.array([-1, 2.5, 3]))
    nearest = NearestNeighbors(n_neighbors=3).fit(X).kneighbors(QUERIES, return_distance=False)
    assert np.isnan(found[:2]).all()
    assert_allclose(found[2], Y[nearest].mean(1), atol=1e-6)


def test_labels_and_groups_arrive_as_numbers():
    @learner("counts", decide=above(0), uses_groups=True)
    def fit(x, y, *, where=None, groups=None):
        return y.T @ y, groups

    together, groups = fit(X[:3], [[True, True], [True, False], [True, True]], groups=[*"bab"])
    assert together.tolist() == [[3, 2], [2, 2]] and groups[0] == groups[2] != groups[1]


def test_the_gradient_by_a_hyperparameter_matches_differences():
    def total(ridge):
        return jnp.square(RIDGE.scores(RIDGE.fit(X, Y, where=WHERE, ridge=ridge), QUERIES)).sum()

    slope = (np.square(expected(ridge=5.01)).sum() - np.square(expected(ridge=4.99)).sum()) / 0.02
    assert_allclose(jax.grad(total)(5.0), slope, rtol=1e-3)


@learner("kinds", decide=at_least(0))
def with_every_kind(
    x,
    y,
    *,
    key,
    where=None,
    count: Count = 2,
    share: Annotated[float, Number(above=0, at_most=1)] = 0.5,
    penalty: NonNegative | None = None,
    size: Size = 3,
    kind: Literal["plain", "signed"] = "plain",
    rate: Number(above=0) = 1.0,
    degree: int = 2,
    offsets: jax.Array = (0.0, 0.0),
    limit=np.inf,
    flip=False,
    layers=(4,),
):
    return {"zeros": jnp.zeros((size, *layers)), "sum": jnp.minimum(offsets.sum() + count, limit)}


@with_every_kind.scores
def scores_of_every_kind(params, x):
    return params["sum"] * x[:, :4]


def test_annotations_and_defaults_say_what_is_traced():
    assert with_every_kind.learner.traced == (
        "count",
        "share",
        "penalty",
        "rate",
        "offsets",
        "limit",
    )
    params = with_every_kind(
        X, Y, key=KEY, size=2.0, layers=[5, 6], offsets=[1, 2], kind=np.str_("plain")
    )
    assert params["zeros"].shape == (2, 5, 6) and params["sum"] == 5
    assert with_every_kind.predict(params, np.zeros((1, 8))).all()  # At the threshold.


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"key": None}, "kinds is randomised and needs key="),
        ({"count": 1.5}, "count must be a whole number"),
        ({"count": None}, "count must be one number"),
        ({"share": 2}, "share must be at most 1"),
        ({"penalty": -1}, "penalty must be at least 0"),
        ({"rate": 0}, "rate must be positive"),
        ({"degree": 0.5}, "degree must be a whole number"),
        ({"size": 0}, "size must be at least 1"),
        ({"kind": "singed"}, "Did you mean 'signed'"),
        ({"offsets": "a"}, "offsets must hold real numbers"),
        ({"limit": np.nan}, "limit must be finite"),
        ({"flip": "yes"}, "flip must be True or False"),
        ({"layers": np.ones(2)}, "layers is static"),
    ],
)
def test_each_kind_of_hyperparameter_is_checked(setting, message):
    with pytest.raises(ValueError, match=message):
        with_every_kind(X, Y, **{"key": KEY} | setting)


def test_prepare_sees_concrete_values_and_verify_sees_the_params():
    def verify(params, size):
        if params["rows"].shape[0] < 10:
            raise ValueError(f"Only {size} rows.")

    @learner(
        "kept",
        predict=lambda params, x: x > params["rows"].mean(0),
        prepare=lambda where: {"size": int(where.sum())},
        verify=verify,
    )
    def fit(x, y, *, where=None, size=None):
        return {"rows": x[jnp.flatnonzero(where, size=size)]}

    fit.scores(lambda params, x: x)
    params = fit(X, Y, where=WHERE)
    assert_allclose(params["rows"], X[WHERE], rtol=1e-6)
    assert_array_equal(fit.predict(params, X), X[WHERE].mean(0) < X)
    with pytest.raises(ValueError, match="Only 3 rows"):
        fit(X[:3], Y[:3])


def test_a_declaration_that_cannot_work_is_refused():
    def plain(x, y, *, where=None):
        return x

    def misspelt(x, y, *, where=None, c: "Postive" = 1.0):
        return x

    wrapper = wraps(RIDGE.fit)(lambda x, y, **options: RIDGE.fit(x, 1 - y, **options))
    for call, message in [
        (lambda: learner(plain), "needs a name"),
        (lambda: learner("a"), "one of decide and predict"),
        (lambda: learner("a", decide=0.5), "decide must be a function.* but is 0.5"),
        (lambda: learner("a", decide=above), "decide must be a function of the params and"),
        (lambda: learner("a", decide=above(0))(misspelt), "annotation of c, 'Postive'"),
        (lambda: mljax.sweep(wrapper, X, Y, MASKS), "no other decorator"),
        (lambda: learner("a", decide=above(0), compiled="hole"), "Did you mean 'whole'"),
        (lambda: learner("a", decide=above(0), sprase=True), "Did you mean 'sparse'"),
        (lambda: learner("a", decide=above(0), jit=False), "Unknown option 'jit'"),
        (lambda: learner("a", decide=above(0), prepare=lambda z: {})(plain), "prepare.* 'z'"),
        (lambda: learner("a", decide=above(0))(lambda x, y: x), "must take where="),
        (lambda: learner("a", decide=above(0))(lambda x, y, where, **rest: x), "name all its"),
        (lambda: mljax.sweep(learner("a", decide=above(0))(plain), X, Y, MASKS), "@fit.scores"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_its_digest_follows_the_declaration_and_it_travels_by_value():
    assert fingerprint.of(declared()) == fingerprint.of(RIDGE)
    assert fingerprint.of(declared(decide=above(0.4))) != fingerprint.of(RIDGE)
    copy = pickle.loads(cloudpickle.dumps(RIDGE))
    assert_allclose(copy.scores(copy.fit(X, Y, where=WHERE), QUERIES), expected(), atol=1e-5)


def test_a_sweep_sees_a_value_that_has_changed_since_the_last():
    outside = {"shift": 0.0}

    @learner("shifted", decide=above(0))
    def fit(x, y, *, where=None):
        return jnp.asarray(outside["shift"])

    fit.scores(lambda shift, x: x[:, :4] + shift)
    before = mljax.sweep(fit, X, Y, MASKS, keep_scores=True).scores
    outside["shift"] = 1.0
    assert_allclose(mljax.sweep(fit, X, Y, MASKS, keep_scores=True).scores, before + 1, atol=1e-6)


def test_declared_functions_pickle_by_name():
    modules = [*map(learners.get, learners.NAMES), mljax.metrics, mljax.metrics.soft]
    members = [getattr(module, name) for module in modules for name in module.__all__]
    record = with_every_kind.learner
    members += [record.fit, record.scores, record.predict, record.threshold]
    for function in filter(inspect.isfunction, members):
        assert pickle.loads(pickle.dumps(function)) is function


@pytest.mark.slow
@pytest.mark.parametrize("name", METHODS)
def test_every_traced_number_of_a_built_in_learner_gives_nan_out_of_range(name):
    module, capacity = learners.get(name), SETTINGS[name][2]
    hints, traced = get_type_hints(module.fit, include_extras=True), module.LEARNER.traced
    names = [each for each in traced if isinstance(kind_of(hints[each], None), Number)]
    defaults = inspect.signature(module.fit).parameters
    usual = np.array([1 if defaults[n].default is None else defaults[n].default for n in names])

    @jax.jit
    def scores(values):
        params = module.fit(X, Y, key=KEY, **dict(zip(names, values, strict=True)), **capacity)
        return module.scores(params, QUERIES)

    assert np.isfinite(scores(1.0 * usual)).all()
    for wrong in names:
        assert np.isnan(scores(np.where(np.equal(names, wrong), -1.0, usual))).all(), wrong


@pytest.mark.slow
def test_type_checkers_see_the_real_signatures(tmp_path):
    pytest.importorskip("mypy")
    calls = [
        "br.fit(x, y, c=2.0)",
        "br.fit(x, y, cc=2.0)",
        "br.fit(x, y, c='2')",
        "br.predict(br.fit(x, y))",
        "metrics.precision_at_k(x, y, k=3)",
        "metrics.precision_at_k(x, y)",
        "metrics.soft.micro_f1(x, y, temperature=0.1)",
        "metrics.micro_f1(x, y, temperature=0.1)",
        "estimators.BR(c=2.0)",
        "estimators.BR(c='2')",
    ]
    opening = [
        "import numpy as np",
        "from mljax import br, estimators, metrics",
        "x = y = np.eye(2)",
    ]
    (tmp_path / "use.py").write_text("\n".join([*opening, *calls]))
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", tmp_path / "use.py"]
    output = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    lines = {int(line.split(":")[1]) for line in output.stdout.splitlines() if ": error:" in line}
    refused = [calls[number - len(opening) - 1] for number in sorted(lines)]
    assert refused == [calls[number] for number in (1, 2, 3, 5, 7, 9)], output.stdout
