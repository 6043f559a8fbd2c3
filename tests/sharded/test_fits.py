"""The learners that keep rows spread, against their own fits on one device."""

from functools import partial

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import NamedSharding, P
from jax.sharding import AxisType
from numpy.testing import assert_allclose, assert_array_equal

import mljax
from mljax import br, learners, llsf, metrics, mlknn, mlp
from mljax.runtime import programs
from tests.samples import noisy
from tests.sharded.support import (
    FEATURES,
    KNOWN,
    ROWS,
    WEIGHT,
    WHERE,
    X,
    Y,
    by_rows,
    gathered,
    is_by_rows,
    is_everywhere,
)

# With 20 steps, one shard's logits of all the steps would be as large as x.
SPREAD = {"br": {"tol": 1e-12}, "llsf": {}, "mlknn": {}, "mlp": {"steps": 21, "hidden": 7}}
each_learner = pytest.mark.parametrize("name", SPREAD)


def fit(name, x, y, **options):
    return learners.get(name).fit(x, y, key=jax.random.key(0), **SPREAD[name] | options)


def fitted_scores(name, x, y, **options):
    return learners.get(name).scores(fit(name, x, y, **options), x)


def assert_same(found, expected):
    assert np.ptp(expected) > 0
    assert_allclose(found, expected, rtol=1e-6, atol=1e-5 * np.abs(expected).max())


@pytest.fixture
def eager_codes(monkeypatch):
    codes, start = [], programs.Sharded.__init__
    monkeypatch.setattr(
        programs.Sharded,
        "__init__",
        lambda self, traced: start(self, traced) or codes.append(self.code.compiled),
    )
    return codes


def test_these_are_the_learners_that_say_so():
    assert {name for name in learners.NAMES if learners.get(name).LEARNER.sharded_rows} == {*SPREAD}


@pytest.mark.usefixtures("x64")
@each_learner
def test_fits_equal_those_of_one_device_and_x_is_never_gathered(name, mesh, eager_codes):
    expected, (x, y, where) = fitted_scores(name, X, Y, where=WHERE), by_rows(mesh, X, Y, WHERE)
    for context in (None, mesh):
        with jax.set_mesh(context):
            compiled = jax.jit(partial(fitted_scores, name)).lower(x, y, where=where).compile()
            runs = fitted_scores(name, x, y, where=where), compiled(x, y, where=where)
        for scores in runs:
            assert_same(scores, expected)
            assert is_by_rows(scores) and scores.sharding.mesh == mesh
        assert not gathered(compiled, FEATURES) and not gathered(eager_codes.pop(), FEATURES)


def test_a_gathered_x_would_be_noticed(mesh):
    def middle_row(x):
        return x[x.sum(1).argmax()]

    work = jax.sharding.auto_axes(middle_row, out_sharding=NamedSharding(mesh, P()))
    assert gathered(jax.jit(work).lower(by_rows(mesh, X)).compile(), FEATURES)


@each_learner
def test_params_and_predictions_are_placed_as_the_rows_are(name, explicit, tmp_path):
    learner, x = learners.get(name), by_rows(explicit, X)
    params = fit(name, x, Y)  # The labels may stay on the host.
    spread = [params.rows, params.y, params.where] if name == "mlknn" else []
    assert all(map(is_by_rows, spread))
    assert sum(not is_everywhere(leaf) for leaf in jax.tree.leaves(params)) == len(spread)

    plain = jax.device_get(params)
    for predict in (learner.predict, jax.jit(learner.predict)):
        predicted = predict(params, x)
        assert is_by_rows(predicted)
        assert_array_equal(predicted, learner.predict(plain, X))
        assert_array_equal(predict(params, X[:7]), learner.predict(plain, X[:7]))
    assert is_by_rows(learner.scores(plain, x))
    best = mljax.top_k(learner, params, x, k=2)
    assert is_by_rows(best.labels)
    assert_array_equal(best.labels, mljax.top_k(learner, plain, X, k=2).labels)
    mljax.save(tmp_path / "model", params)
    chex.assert_trees_all_equal(jax.device_get(mljax.load(tmp_path / "model")), plain)


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {"sample_weight": WEIGHT, "known": KNOWN}) for name in SPREAD),
        ("br", {"probability": True, "class_weight": "balanced"}),
        ("mlp", {"validation": 0.2, "loss": "soft_macro_auc"}),
        ("mlp", {"hidden": (), "loss": "soft_ranking_loss"}),
        ("mlknn", {"k": 70, "where": np.arange(ROWS) > 110}),  # Two shards have no row in it.
    ],
)
def test_other_options(name, options, explicit, eager_codes):
    found = fitted_scores(name, *by_rows(explicit, X, Y), **options)
    assert_same(found, fitted_scores(name, X, Y, **options))
    assert not gathered(eager_codes.pop(), FEATURES)


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("features", [300, 2100])
@pytest.mark.parametrize("name", ["br", "llsf"])
def test_more_features_than_rows(name, features, explicit, eager_codes):
    x, y = noisy(ROWS, features, 2)
    x /= np.sqrt(features)
    assert_same(fitted_scores(name, *by_rows(explicit, x, y)), fitted_scores(name, x, y))
    assert not gathered(eager_codes.pop(), features)


def test_of_equally_near_rows_the_first_wins_in_whichever_shard(explicit):
    x = np.random.default_rng(0).integers(2, size=(ROWS, 3))
    assert_array_equal(
        fitted_scores("mlknn", *by_rows(explicit, x, Y)), fitted_scores("mlknn", x, Y)
    )


@pytest.mark.parametrize("spec", [P("a"), P("b"), P(("a", "b")), P("a", "b"), P(None, "a"), P()])
@pytest.mark.parametrize("kinds", [(AxisType.Explicit,) * 2, (AxisType.Auto, AxisType.Explicit)])
def test_any_sharding_on_a_mesh_of_two_axes(spec, kinds):
    mesh = jax.make_mesh((2, 2), ("a", "b"), kinds)
    rows = ROWS if spec == P(("a", "b")) else ROWS - 2  # Which only one axis divides.
    x = jax.device_put(X[:rows], NamedSharding(mesh, spec))
    expected = fitted_scores("mlknn", X[:rows], Y[:rows])
    scores = fitted_scores("mlknn", x, Y[:rows])
    assert scores.sharding.is_equivalent_to(NamedSharding(mesh, P(*spec[:1])), 2)
    assert_same(scores, expected)
    assert_same(jax.jit(partial(fitted_scores, "mlknn"))(x, Y[:rows]), expected)


@pytest.mark.parametrize(
    ("name", "varied"),
    [("br", "c"), ("llsf", "alpha"), ("mlknn", "smoothing"), ("mlp", "weight_decay")],
)
def test_hypergradients_and_batches_of_settings(name, varied, mesh):
    def quality(value, x, y):
        scores = fitted_scores(name, x, y, where=WHERE, **{varied: value})
        return metrics.soft.micro_f1(y, scores, where=~WHERE)

    batched, values = jax.vmap(jax.value_and_grad(quality), (0, None, None)), np.array([0.01, 0.05])
    with jax.enable_x64(name != "llsf"):  # In float32, LLSF's derivative takes float64's path.
        given = values, *by_rows(mesh, X, Y)
        compiled = jax.jit(batched).lower(*given).compile()
        chex.assert_trees_all_close(
            *jax.device_get((compiled(*given), jax.jit(batched)(values, X, Y))), rtol=1e-3
        )
    assert not gathered(compiled, FEATURES)


def test_grad_and_vmap_without_jit(mesh):
    def quality(alpha, x, y):
        return metrics.soft.macro_auc(y, fitted_scores("llsf", x, y, alpha=alpha, steps=5))

    expected, given = jax.value_and_grad(quality)(0.1, X, Y), by_rows(mesh, X, Y)
    with jax.set_mesh(mesh):
        assert_allclose(jax.value_and_grad(quality)(0.1, *given), expected, rtol=1e-3)
    found = jax.vmap(quality, (0, None, None))(np.array([0.1]), *given)
    assert_allclose(found, expected[0], rtol=1e-5)


@each_learner
def test_splits_may_be_sharded_in_place_of_rows(name, mesh):
    masks = np.random.default_rng(0).random((4, ROWS)) < 0.8
    with jax.enable_x64():
        batched = jax.jit(jax.vmap(lambda where: fitted_scores(name, X, Y, where=where)))
        expected = batched(masks)
        for context in (None, mesh):
            with jax.set_mesh(context):
                found = batched(by_rows(mesh, masks))
            assert_same(found, expected)
            assert is_by_rows(found) if mesh.explicit_axes else not found.is_fully_replicated


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("name", ["llsf", "mlknn"])
def test_splits_along_one_axis_and_rows_along_the_other(name):
    def quality(x, where):
        return metrics.soft.macro_auc(Y, fitted_scores(name, x, Y, where=where), where=~where)

    mesh = jax.make_mesh((2, 2), ("splits", "rows"))
    masks = np.random.default_rng(0).random((2, ROWS)) < 0.8
    batched = jax.jit(jax.vmap(quality, (None, 0)))
    given = by_rows(mesh, X), jax.device_put(masks, NamedSharding(mesh, P("splits")))
    compiled = batched.lower(*given).compile()
    assert_same(compiled(*given), batched(X, masks))
    assert f"{ROWS},{FEATURES}]" not in compiled.as_text()

    by_split = jax.shard_map(
        batched,
        mesh=mesh,
        in_specs=(P(), P("splits")),
        out_specs=P("splits"),
        axis_names={"splits"},
        check_vma=False,
    )
    assert_same(jax.jit(by_split)(*given), batched(X, masks))


def test_a_second_fit_compiles_nothing(explicit, caplog):
    given = by_rows(explicit, X, Y)
    with jax.log_compiles():
        for beta in (0.125, 0.25):
            caplog.clear()
            metrics.soft.macro_auc(given[1], fitted_scores("llsf", *given, beta=beta, steps=3))
            assert ("Compiling" in caplog.text) == (beta == 0.125)


@each_learner
def test_arrays_of_the_host_under_a_mesh(name, mesh):
    with jax.enable_x64():
        expected = fitted_scores(name, X, Y)
        with jax.set_mesh(mesh):
            assert_array_equal(fitted_scores(name, X, Y), expected)
            assert is_everywhere(fitted_scores(name, jnp.asarray(X), Y))
            assert_same(jax.jit(partial(fitted_scores, name))(X, Y), expected)


def test_within_a_shard_map_each_device_fits_its_own_rows(mesh):
    each = jax.shard_map(
        partial(fitted_scores, "mlknn"),
        mesh=mesh,
        in_specs=P("rows"),
        out_specs=P("rows"),
        check_vma=False,
    )
    parts = zip(np.split(X, 4), np.split(Y, 4), strict=True)
    expected = np.vstack([fitted_scores("mlknn", *part) for part in parts])
    assert_same(jax.jit(each)(*by_rows(mesh, X, Y)), expected)


def test_results_stay_on_the_one_device_that_has_the_rows():
    third = jax.devices()[2]
    x = jax.device_put(X, third)
    params = llsf.fit(x, Y)
    results = params, llsf.predict(llsf.fit(X, Y), x), metrics.ranking_loss(Y, x[:, :5])
    assert all(leaf.devices() == {third} and leaf.committed for leaf in jax.tree.leaves(results))
    assert not llsf.fit(X, Y).weights.committed


def test_bad_input_gets_the_usual_errors(explicit):
    broken = X.copy()
    broken[200, 3] = np.nan
    x, y, bad_x = by_rows(explicit, X, Y, broken)
    for call, message in [
        (lambda: llsf.fit(bad_x, y), r"x\[200, 3\] is nan"),
        (lambda: llsf.scores(llsf.fit(x, y), bad_x), r"x\[200, 3\] is nan"),
        (lambda: br.fit(x, y + 1), "has the values 1, 2"),
        (lambda: mlp.fit(x, y, sample_weight=by_rows(explicit, -WEIGHT)), "not negative"),
        (lambda: mlknn.fit(x, y, where=by_rows(explicit, np.arange(ROWS) < 5)), "k must be below"),
        (lambda: mlknn.fit(x, Y[1:]), "must have the same rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert llsf.fit(x=bad_x, y=y, where=np.arange(ROWS) != 200).converged


def test_the_warning_of_a_timestamp_is_given_too(explicit):
    x = X.copy()
    x[:, 2] = np.where(np.arange(ROWS) % 2, 1e6, -1e6) + x[:, 2]
    with pytest.warns(UserWarning, match="Feature 2"):
        mlknn.fit(by_rows(explicit, x), Y)


def test_a_fit_over_the_budget_is_refused(explicit):
    with mljax.memory_budget("701MB"), pytest.raises(ValueError, match="This fit needs about"):
        llsf.fit(*by_rows(explicit, X, Y))
