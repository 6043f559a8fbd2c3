"""The `Learner` record, for users' learners and for a newly registered one."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import f1_score, label_ranking_average_precision_score
from sklearn.neighbors import KNeighborsRegressor

import mljax
from mljax import Learner, checks, learners, sweep
from mljax.estimators._base import Classifier
from mljax.ops.sparse import Rows
from mljax.runtime.padding import shared_rows
from tests.learners import nearest_set
from tests.samples import masks, noisy
from tests.study.support import cli, workspace, write_arff  # noqa: F401

pytestmark = pytest.mark.usefixtures("quick_compile")

X, Y = noisy()
SPLITS = masks(len(X))
F1 = ["micro_f1"]


def votes(x, y, k, queries):
    return KNeighborsRegressor(k).fit(x, y).predict(queries)


@pytest.fixture
def registered(monkeypatch):
    """The one line that a new built-in learner adds."""
    monkeypatch.setitem(learners.NAMES, "nearest_set", nearest_set.__name__)


@pytest.mark.usefixtures("registered")
def test_a_registered_learner_is_swept():
    assert mljax.nearest_set.LEARNER.title == "Nearest set"
    result = sweep("nearest_set", X, Y, SPLITS, grid={"k": [3, 9]}, keep_scores=True)
    for split, train in enumerate(SPLITS):
        nearest = votes(X[train], Y[train], 1, X[~train])
        for column, k in enumerate([3, 9]):
            scores = votes(X[train], Y[train], k, X[~train])
            assert scores[nearest == 1].min() < scores[nearest == 0].max()  # No threshold gives it.
            assert_allclose(result.scores[split, column, ~train], scores, atol=1e-6)
            expected = f1_score(Y[~train], nearest, average="micro")
            assert result.metrics["micro_f1"][split, column] == pytest.approx(expected)


@pytest.mark.usefixtures("registered")
def test_a_registered_learner_runs_in_a_study(cli):  # noqa: F811
    x, y = write_arff(Path("one.arff"))
    Path("study.toml").write_text(
        'data = "one.arff"\nlearners = [{ learner = "nearest_set", grid = { k = 7 } }, "llsf"]'
    )
    done = cli("run", "study.toml", "--out", "out")
    assert done.status == 0 and "Nearest set" in Path("out/report/report.md").read_text("utf-8")
    (path,) = Path("out/cells").glob("*nearest_set*")
    found = json.loads(path.read_text())["metrics"]
    for split, train in enumerate(mljax.splits.holdout(jax.random.key(0), len(y))):
        nearest, scores = (votes(x[train], y[train], k, x[~train]) for k in (1, 7))
        truth = y[~train]
        assert found["micro_f1"][split] == pytest.approx(
            [f1_score(truth, nearest, average="micro")]
        )
        ranked = np.ptp(truth, axis=1) > 0
        precision = label_ranking_average_precision_score(truth[ranked], scores[ranked])
        assert found["average_precision"][split] == pytest.approx([precision])


@pytest.mark.usefixtures("registered")
def test_a_registered_learner_is_fitted_saved_loaded_and_predicts(cli):  # noqa: F811
    (x, y), (queries, _) = write_arff(Path("one.arff")), write_arff(Path("two.arff"), 1)
    done = cli("fit", "one.arff", "--learner", "Nearest set", "--grid", "k=7", "--out", "m")
    assert done.status == 0 and "Saved m: Nearest set (k=7)" in done.out
    for options, k in ([], 1), (["--scores"], 7):
        lines = cli("predict", "m", "two.arff", *options).out.splitlines()[1:]
        assert_allclose(np.loadtxt(lines, delimiter=","), votes(x, y, k, queries), atol=1e-6)

    module = mljax.nearest_set
    mljax.save("bare", module.fit(x, y, k=7))
    params = mljax.load("bare")
    assert type(params) is module.Params
    assert_array_equal(module.predict(params, queries), votes(x, y, 1, queries))


@pytest.mark.usefixtures("registered")
def test_a_registered_learner_has_an_estimator_of_a_few_lines():
    @dataclass(repr=False, eq=False)
    class NearestSet(Classifier):
        _learner = "nearest_set"
        k: int = 5

    model = NearestSet(9).fit(sparse.csr_array(X[:100]), Y[:100])
    assert_array_equal(model.predict(X[100:]), votes(X[:100], Y[:100], 1, X[100:]))
    assert_array_equal(model.decision_function(X[100:]) > 0, model.predict(X[100:]))


def spied(**changes):
    """`nearest_set`, and the arguments of each call of its fit."""
    calls = []

    def fit(x, y, *, where, k=5, **others):
        calls.append({"x": x, "y": y, "k": k, **others})
        return nearest_set.fit(x.dense() if isinstance(x, Rows) else x, y, where=where, k=k)

    return replace(nearest_set.LEARNER, fit=fit, **changes), calls


def test_a_declared_integer_is_batched_and_an_undeclared_float_is_not():
    learner, calls = spied()
    batched = sweep(learner, X, Y, SPLITS, grid={"k": range(1, 9)})
    (call,) = calls
    assert isinstance(call["k"], jax.core.Tracer) and call["k"].dtype == np.int32
    assert call["y"].dtype == np.int32

    learner, calls = spied(traced=())
    static = sweep(learner, X, Y, SPLITS, grid={"k": [2.0, 8.0]})
    assert [call["k"] for call in calls] == [2.0, 8.0]
    assert_allclose(static.metrics["coverage"], batched.metrics["coverage"][:, [1, 7]])


def test_a_learner_that_validates_is_shown_each_value_first():
    learner, calls = spied(validates=True)
    sweep(learner, X, Y, SPLITS, grid={"k": [2, 8]}, metrics=F1)
    assert [call["k"] for call in calls[:-1]] == [2, 8]
    assert all(call["y"].dtype == bool for call in calls)


def test_values_that_jax_would_change_stay_static():
    learner, calls = spied(traced=("seed",))
    sweep(learner, X, Y, SPLITS, grid={"seed": [1, 2**40, None, 2, (1, 2), (3, 4)]}, metrics=F1)
    seeds = [call["seed"] for call in calls]
    assert [getattr(seed, "shape", seed) for seed in seeds] == [(), 2**40, None, (2,)]


def test_sequential_settings_equal_batched_ones():
    options = {"grid": {"k": [1, 4, 9]}, "keep_scores": True, "threshold": "pcut"}
    batched = sweep(nearest_set, X, Y, SPLITS, **options)
    looped = sweep(replace(nearest_set.LEARNER, sequential="k"), X, Y, SPLITS, **options)
    assert np.ptp(batched.scores, axis=1).max() > 0.1
    assert_allclose(looped.scores, batched.scores, atol=1e-6)
    assert_allclose(looped.metrics["micro_f1"], batched.metrics["micro_f1"], atol=1e-6)


@pytest.mark.parametrize("refusal", [int, lambda k: checks.size(k, "k")])
def test_a_false_declaration_is_an_error_and_not_a_slower_run(refusal):
    def fit(x, y, *, where, k=5):
        return nearest_set.fit(x, y, where=where, k=refusal(k))

    with pytest.raises((jax.errors.ConcretizationTypeError, ValueError), match=r"[Tt]race"):
        sweep(replace(nearest_set.LEARNER, fit=fit), X, Y, SPLITS, grid={"k": [3.0, 5.0]})


def test_a_numpy_learner_says_so():
    learner = Learner(
        name="knn",
        fit=lambda x, y, *, where, k: KNeighborsRegressor(k).fit(x[where], y[where]),
        scores=lambda model, x: model.predict(x),
        predict=lambda model, x: model.predict(x) > 0.5,
        jit=False,
    )
    found, expected = (
        sweep(one, X, Y, SPLITS, grid={"k": [3, 9]}, metrics="coverage").metrics["coverage"]
        for one in (learner, nearest_set)
    )
    assert_allclose(found, expected, atol=1e-6)
    with pytest.raises(jax.errors.JAXIndexError, match="declare jit=False"):
        sweep(replace(learner, jit=True), X, Y, SPLITS, grid={"k": [3]})


def test_a_learner_declares_its_rows_their_form_and_its_capacity(monkeypatch):
    monkeypatch.setattr(checks.arrays, "_dense_entries", lambda: 0)
    x = sparse.csr_array(np.where(X > 2, X, 0))
    learner, calls = spied()
    sweep(learner, x, Y, SPLITS, metrics=F1)
    assert not isinstance(calls[0]["x"], Rows)
    assert len(calls[0]["x"]) == shared_rows(SPLITS.sum(1).max()) < len(X)

    learner, calls = spied(
        sparse=True,
        all_rows=True,
        capacity=lambda x, y, masks, settings: {"max_k": max(s["k"] for s in settings)},
        scores=lambda params, x: x @ jnp.ones((6, 4)),
        predict=lambda params, x: x.dense()[:, :4] > 0,
    )
    result = sweep(learner, x, Y, SPLITS, grid={"k": [3, 7]}, metrics=F1, keep_scores=True)
    assert isinstance(calls[0]["x"], Rows) and (len(calls[0]["x"]), calls[0]["max_k"]) == (120, 7)
    assert_allclose(result.scores[1, 1], x @ np.ones((6, 4)), rtol=1e-6)


def test_constant_scores_are_kept():
    learner = replace(nearest_set.LEARNER, scores=lambda params, x: np.ones((len(x), 4)))
    assert (sweep(learner, X, Y, SPLITS, keep_scores=True, metrics=F1).scores == 1).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"name": ""}, "name must be text"),
        ({"predict": None}, "predict must be a function"),
        ({"loo_scores": True}, "loo_scores must be a function"),
        ({"fit": lambda x, y, k=1: None}, "must take where="),
        ({"traced": ["K"]}, "traced hyperparameter 'K'. Did you mean 'k'"),
        ({"traced": (), "sequential": "k"}, "traced must list it"),
    ],
)
def test_a_bad_declaration_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        replace(nearest_set.LEARNER, **change)


def test_whole_numbers_for_a_float_hyperparameter_arrive_as_floats():
    learner = Learner(
        name="square",
        fit=lambda x, y, *, where, a=1.0: {"square": a * a, "converged": a < 2},
        scores=lambda params, x: jnp.full((len(x), 4), params["square"]),
        predict=lambda params, x: jnp.ones((len(x), 4), bool),
        traced="a",
    )
    result = sweep(learner, X, Y, SPLITS, grid={"a": [1, 50_000]}, keep_scores=True, metrics=F1)
    assert_allclose(result.scores[0, :, 0, 0], [1, 2.5e9])
    assert result.converged.tolist() == [[True, False]] * 2


def test_a_users_metric_is_traced_again_for_another_learner():
    cost = 1.0

    def weighted(y, scores, *, where):
        return cost + 0 * scores.sum()

    assert sweep(nearest_set, X, Y, SPLITS, metrics=weighted).metrics["weighted"].max() == 1
    cost = 2.0
    assert sweep(spied()[0], X, Y, SPLITS, metrics=weighted).metrics["weighted"].max() == 2


def test_without_jit_a_fit_sees_concrete_values():
    learner, calls = spied()
    with jax.disable_jit():
        found = sweep(learner, X, Y, SPLITS[0], grid={"k": [3, 9]}, metrics=F1, keep_scores=True)
    assert [call["k"] for call in calls] == [3, 9]
    assert_allclose(found.scores[0, 1], votes(X[SPLITS[0]], Y[SPLITS[0]], 9, X), atol=1e-6)


@dataclass
class Box:
    inside: object


@pytest.mark.parametrize("nest", [lambda p: {"svm": p}, lambda p: (1.0, [p]), Box])
@pytest.mark.parametrize("max_steps", [2, 3000])
def test_a_learner_has_converged_only_if_its_parts_have(nest, max_steps):
    x, y = noisy()
    own = mljax.Learner(
        name="own",
        fit=lambda x, y, *, where: nest(mljax.br.fit(x, y, where=where, max_steps=max_steps)),
        scores=lambda _, x: x[:, :4],
        predict=lambda _, x: x[:, :4] > 0,
    )
    result = mljax.sweep(own, x, y[:, :4], np.arange(len(y)) < 90, metrics="micro_f1")
    assert result.converged.item() == (max_steps > 2)


@pytest.mark.parametrize("jit", [True, False])
def test_a_predict_that_gives_probabilities_is_refused_and_one_that_gives_floats_is_not(jit):
    x, y = noisy()

    def f1(predict):
        parts = {"fit": lambda x, y, *, where: 0.0, "scores": lambda _, x: x[:, :4]}
        own = mljax.Learner(name="own", predict=lambda _, x: predict(x[:, :4]), jit=jit, **parts)
        return mljax.sweep(own, x, y[:, :4], np.arange(len(y)) < 90).metrics["micro_f1"]

    with pytest.raises(ValueError, match=r"predict of own must give booleans.*threshold"):
        f1(jax.nn.sigmoid)
    assert f1(lambda s: (s > 0) * 1.0) == f1(jax.numpy.sign) == f1(lambda s: s > 0)
