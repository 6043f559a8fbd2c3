from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.core import jaxprs_in_params
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import preprocessing
from sklearn.impute import SimpleImputer
from sklearn.metrics import f1_score

import mljax
from mljax import kernel_ridge, lift, liftpnl, llsf, metrics, mlknn, sweep, thresholds
from mljax.metrics import registry
from mljax.ops import scaling
from tests.samples import blobs, masks, noisy

pytestmark = pytest.mark.usefixtures("quick_compile")

X, Y = noisy()
SPLITS = masks(len(X), 3)
KEY = jax.random.key(3)
F1 = ["micro_f1"]


def test_every_trial_equals_a_plain_fit():
    result = sweep(mlknn, X, Y, SPLITS, grid={"k": range(3, 8, 2), "smoothing": [0.5, 2]})
    assert result.settings == [{"k": k, "smoothing": s} for k in (3, 5, 7) for s in (0.5, 2)]
    assert list(result.metrics) == list(registry.STANDARD) and result.converged.all()
    for split, column in np.ndindex(3, 6):
        params = mlknn.fit(X, Y, where=SPLITS[split], **result.settings[column])
        for metric in map(registry.resolve, result.metrics):
            output = (mlknn.scores if metric.takes_scores else mlknn.predict)(params, X)
            expected = metric.function(Y, output, where=~SPLITS[split])
            assert result.metrics[metric.name][split, column] == pytest.approx(
                float(expected), abs=1e-6
            )


@pytest.mark.slow
def test_a_split_has_one_key_for_all_settings(x64):
    x, y = blobs()
    splits, grid = masks(len(x)), {"c": [0.5, 2.0], "ratio": [0.05, 0.1]}
    result = sweep(lift, x, y, splits, grid=grid, key=KEY, metrics=F1, keep_scores=True)
    for split, column in np.ndindex(2, 4):
        key = jax.random.fold_in(KEY, split)
        params = lift.fit(x, y, where=splits[split], key=key, **result.settings[column])
        assert_allclose(result.scores[split, column], lift.scores(params, x), atol=1e-4)


def test_static_keys_are_looped_and_the_table_is_tidy():
    result = sweep(llsf, X, Y, SPLITS, grid={"alpha": [0.1, 30.0], "steps": [1, 100]}, metrics=F1)
    assert result.converged.tolist() == [[True, True, True, False]] * 3
    frame = result.to_frame()
    assert list(frame) == ["split", "alpha", "steps", "metric", "value", "converged"]
    (value,) = frame.query("split == 2 and alpha == 30 and steps == 1").value
    predicted = llsf.predict(llsf.fit(X, Y, where=SPLITS[2], alpha=30, steps=1), X)
    assert value == pytest.approx(f1_score(Y[~SPLITS[2]], predicted[~SPLITS[2]], average="micro"))


@pytest.mark.parametrize("backend", ["cpu", "gpu"])
def test_chunks_change_nothing(backend, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    options, calls = {"grid": {"k": range(1, 8)}, "metrics": F1, "keep_scores": True}, []
    whole = sweep(mlknn, X, Y, SPLITS, **options, progress=lambda *call: calls.append(call))
    assert calls == ([(7, 21), (14, 21), (21, 21)] if backend == "cpu" else [(21, 21)])

    with mljax.memory_budget(whole.memory - 1):
        chunked = sweep(mlknn, X, Y, SPLITS, **options)
    assert_array_equal(chunked.scores, whole.scores)
    assert chunked.memory < whole.memory


def test_new_splits_and_settings_compile_nothing(caplog):
    splits = mljax.splits.holdout(KEY, len(X), repeats=4)
    sweep(llsf, X, Y, splits[:2], grid={"beta": [0.1, 0.2]}, metrics=F1)
    with jax.log_compiles():
        sweep(llsf, X, Y, splits[2:], grid={"beta": [0.3, 0.4]}, metrics=F1)
        assert "Compiling" not in caplog.text
        sweep(llsf, X, Y, splits[2:], grid={"beta": [0.3, 0.4, 0.5]}, metrics=F1)
        assert "Compiling" in caplog.text


def equations(jaxpr):
    """All but those in a loop over the 13 settings."""
    for equation in (e for e in jaxpr.eqns if e.params.get("length") != 13):
        yield equation
        for inner in jaxprs_in_params(equation.params):
            yield from equations(inner)


@pytest.mark.parametrize(
    ("fit", "primitive", "shape"),
    [
        (lambda k: mlknn.fit(X, Y, k=k, max_k=21), "dot_general", (120, 120)),
        (lambda k: llsf.fit(X, Y, alpha=k), "dot_general", (6, 6)),
        (lambda k: liftpnl.fit(X, Y, key=KEY, k=k, max_k=21), "scan", (21, 120)),
        (lambda k: liftpnl.fit(X, Y, key=KEY, k=k, max_k=21), "scan", (4, 120)),
    ],
    ids=["neighbours", "Gram matrix", "LIFTPNL's neighbours", "first k-means"],
)
def test_shared_work_has_no_axis_for_the_setting(fit, primitive, shape):
    jaxpr = jax.make_jaxpr(jax.vmap(fit))(np.arange(1, 14)).jaxpr
    found = [e for e in equations(jaxpr) if e.primitive.name == primitive]
    assert shape in [e.outvars[-1].aval.shape for e in found]


def centroids(xp, convert=lambda value: value):
    """A user's learner: a score is `gain` times how much nearer the positives' mean is."""

    def fit(x, y, *, key=None, where=None, gain=1.0, features=6):
        x, sides = xp.asarray(x)[:, :features], xp.stack([y, 1 - y]) * where[:, None]
        return convert(gain), xp.einsum("snl,nd->sld", sides, x) / sides.sum(1)[..., None]

    def scores(params, x):
        gain, means = params
        distances = xp.square(x[:, None, None, : means.shape[2]] - means).sum(3)
        return gain * (distances[:, 1] - distances[:, 0])

    return SimpleNamespace(fit=fit, scores=scores, predict=lambda *both: scores(*both) > 0)


@pytest.mark.parametrize(
    "learner",
    [centroids(jnp), centroids(jnp, float), centroids(np)],
    ids=["jax", "static", "numpy"],
)
def test_a_users_learner_and_metric(learner):
    def mean_score(y, scores, *, where):
        return jnp.mean(scores, where=where[:, None])

    grid, test = {"gain": [2.0, np.nan], "features": [2, 6]}, ~SPLITS & (np.arange(len(X)) < 99)
    result = sweep(
        learner, X, Y, SPLITS, grid=grid, test=test, metrics=[mean_score, "hamming_loss"]
    )
    plain = centroids(np)
    expected = plain.scores(plain.fit(X, Y, where=SPLITS[1], gain=2, features=2), X)[test[1]]
    assert result.metrics["mean_score"][1, 0] == pytest.approx(expected.mean(), rel=1e-4)
    assert result.metrics["hamming_loss"][1, 0] == pytest.approx(
        ((expected > 0) != Y[test[1]]).mean()
    )
    for values in result.metrics.values():
        assert np.isnan(values).tolist() == [[False, False, True, True]] * 3


@pytest.mark.parametrize(
    ("kind", "scaler"),
    [
        (None, preprocessing.FunctionTransformer),
        ("standard", preprocessing.StandardScaler),
        ("minmax", preprocessing.MinMaxScaler),
        ("maxabs", preprocessing.MaxAbsScaler),
    ],
)
def test_scaling_and_imputing_use_training_rows_alone(kind, scaler):
    x, train = X * [1, 10, 100, 1, 1, 0] + [0, 0, 0, 5, 0, 0.1], SPLITS[0]
    x = x.astype(np.float32)
    x[~train] *= 3
    x[::9, 1] = np.nan
    filled = SimpleImputer().fit(x[train]).transform(x)
    expected = scaler().fit(filled[train]).transform(filled)
    assert_allclose(scaling.apply(scaling.fit(x, train, kind), x), expected, atol=1e-4)
    result = sweep(llsf, x, Y, train, scale=kind, impute=True, metrics=F1, keep_scores=True)
    assert_allclose(
        result.scores[0, 0], llsf.scores(llsf.fit(expected, Y, where=train), expected), atol=1e-3
    )


def test_a_threshold_is_fitted_on_held_out_training_rows():
    seen = []

    def rule(y, scores, *, where):
        jax.debug.callback(lambda *values: seen.append(values), scores, where)
        return thresholds.scut(y, scores, where=where)

    train = SPLITS[0]
    result = sweep(llsf, X, Y, train, threshold=rule, metrics=F1)
    ((scores, held),) = seen
    x, y = X[train], Y[train]
    assert held.sum() == round(0.2 * len(x))
    assert_allclose(scores, llsf.scores(llsf.fit(x, y, where=~held), x), atol=1e-4)
    predicted = thresholds.apply(
        thresholds.scut(y, scores, where=held), llsf.scores(llsf.fit(x, y), X)
    )
    assert result.metrics["micro_f1"].item() == pytest.approx(
        metrics.micro_f1(Y, predicted, where=~train).item()
    )


def test_a_threshold_uses_leave_one_out_scores_where_there_are_any():
    train = SPLITS[0]
    result = sweep(kernel_ridge, X, Y, train, threshold="pcut", metrics=F1)
    params = kernel_ridge.fit(X[train], Y[train])
    cut = thresholds.pcut(Y[train], kernel_ridge.loo_scores(params))
    predicted = thresholds.apply(cut, kernel_ridge.scores(params, X))
    assert result.metrics["micro_f1"].item() == pytest.approx(
        metrics.micro_f1(Y, predicted, where=~train).item()
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"learner": "mlkn"}, "Did you mean 'mlknn'.*llsf"),
        ({"learner": object()}, "lacks fit, scores, predict"),
        ({"learner": lift}, "needs key="),
        ({"grid": {"K": [3]}}, "Did you mean 'k'.*smoothing"),
        ({"grid": {"k": 3}}, r"write \[3\]"),
        ({"grid": {"k": []}}, "no values"),
        ({"grid": {"k": [3, 110]}}, "k must be below the number of training rows"),
        ({"grid": {"smoothing": [1, -1]}}, "smoothing must be positive"),
        ({"metrics": ["f1"]}, "Unknown metric.*micro_f1"),
        ({"scale": "zscore"}, "Unknown scale.*standard"),
        ({"splits": SPLITS[:, 1:]}, r"shape \(splits, 120\)"),
        ({"splits": SPLITS * [[1], [0], [1]]}, "Split 1 has no training rows"),
        ({"splits": np.ones((1, 120), bool)}, "Split 0 has no test rows"),
        ({"x": np.where(X > 2, np.nan, X)}, "NaN or infinite"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        sweep(**{"learner": mlknn, "x": X, "y": Y, "splits": SPLITS, **change})


def test_a_numpy_learner_takes_a_threshold_rule():
    plain, compiled = (
        sweep(centroids(xp), X, Y, SPLITS, threshold="pcut", metrics=F1) for xp in (np, jnp)
    )
    assert_allclose(plain.metrics["micro_f1"], compiled.metrics["micro_f1"], atol=1e-6)


def test_a_fit_that_refuses_a_tracer_in_its_own_words_is_compiled_per_setting():
    wrapped = SimpleNamespace(fit=mlknn.fit, scores=mlknn.scores, predict=mlknn.predict)
    theirs, ours = (
        sweep(one, X, Y, SPLITS, grid={"k": [3.0, 5.0]}, metrics=F1) for one in (wrapped, mlknn)
    )
    assert_allclose(theirs.metrics["micro_f1"], ours.metrics["micro_f1"])
