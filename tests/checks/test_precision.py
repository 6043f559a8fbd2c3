"""Features that float32 would get wrong are warned of, and others are not."""

import warnings
from functools import partial

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import mljax
from mljax import checks, mlknn
from mljax.estimators import BR
from tests.samples import masks, noisy
from tests.study.support import cli, workspace

__all__ = ["cli", "workspace"]

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.usefixtures("quick_compile")]

X, Y = noisy(n=300)
CODED = np.where((np.arange(300) % 3 == 0)[:, None] & (np.arange(6) == 2), -9999, X)
STAMPED = X + 1.7e9 * (np.arange(6) == 4)
OPTIONS = {"splits": masks(300), "metrics": ["micro_f1"]}


@pytest.mark.parametrize(
    ("x", "message"), [(CODED, "Feature 2 puts groups"), (STAMPED, "Feature 4 lies near 1.7e")]
)
def test_fit_and_sweep_warn_unless_in_float64(x, message):
    with pytest.warns(UserWarning, match=message):
        mlknn.fit(x, Y)
    with pytest.warns(UserWarning, match=message):
        mljax.sweep(mlknn, x, Y, **OPTIONS)
    with jax.enable_x64():
        mlknn.fit(x, Y)


def test_the_warning_is_only_for_unscaled_distances_between_training_rows():
    mljax.sweep(mlknn, CODED, Y, scale="standard", **OPTIONS)
    mljax.llsf.fit(CODED, Y)
    mlknn.fit(CODED, Y, where=CODED[:, 2] > -9999)


def test_harmless_features_get_no_warning():
    gaps = np.where(X > 1, np.nan, X + 10000)
    mljax.sweep(mlknn, gaps, Y, impute=True, **OPTIONS)
    for x in (
        X[:, :1],
        X + 10000,
        X * 1e-9,
        X.round() + 1e7,
        np.tile(X[:3], (100, 1)),
        0 * X + 0.1,
    ):
        checks.training_set(x, Y, None, distances=True)


@pytest.mark.parametrize("name", ["yeast", "scene", "enron", "emotions", "flags"])
def test_benchmark_sets_get_no_warning(catalog, name):
    data = mljax.data.load(name)
    checks.training_set(data.x, data.y, None, distances=True)


def coded(share, code=-999):
    x = X.copy()
    x[:: round(1 / share), 2] = code
    return x


def stamped(seconds):
    return np.c_[X, (1.7e9 + seconds * np.random.default_rng(0).random(len(X))).round()]


@pytest.mark.parametrize("form", [np.asarray, np.float32, sparse.csr_array])
@pytest.mark.parametrize("x", [coded(0.06), coded(0.007), coded(0.001, 1e9)])
def test_a_code_in_few_rows_is_warned_of(x, form, monkeypatch):
    monkeypatch.setattr(checks.arrays, "_dense_entries", lambda: 0)
    monkeypatch.setattr(checks.arrays, "_is_better_sparse", lambda *_: True)
    with pytest.warns(UserWarning, match="Feature 2 puts groups"):
        checks.training_set(form(x), Y, None, distances=True)


def test_a_day_of_timestamps_is_warned_of_and_the_cure_works():
    x = stamped(86_400)
    with pytest.warns(UserWarning, match="Feature 6 lies near 1.7e.09 .* Subtract its offset"):
        mlknn.fit(x, Y)
    with jax.enable_x64():
        exact = mlknn.scores(mlknn.fit(x, Y), x)
    x[:, 6] -= 1.7e9
    assert_allclose(mlknn.scores(mlknn.fit(x, Y), x), exact, atol=1e-5)


def test_a_timestamp_with_zeros_for_unknown_times_is_still_rounded():
    x = stamped(600)
    x[::10, 6] = 0
    with pytest.warns(UserWarning, match="Feature 6 lies near 1.7e"):
        checks.training_set(x, Y, None)


def twice_coded():
    x = coded(0.06, 999_999_999)
    x[::17, 3] = 99_999_999
    return x


@pytest.mark.slow
@pytest.mark.parametrize("run", [mljax.sweep, partial(mljax.select, by="micro_f1")])
def test_sweeps_name_the_column_that_stopped_a_fit_unless_they_scale(run):
    x = twice_coded()
    x[1, 0] = np.nan
    with pytest.warns(UserWarning, match="BR did not converge. Feature 2 is the likely cause"):
        assert not run(mljax.br, x, Y, grid={"c": [1.0]}, impute=True, **OPTIONS).converged.all()
    run(mljax.br, x, Y, grid={"max_steps": [1]}, impute=True, scale="standard", **OPTIONS)


def test_no_column_is_blamed_for_too_few_steps():
    assert not mljax.br.fit(X, Y, max_steps=1).converged.any()


@pytest.mark.slow
def test_commands_and_estimators_call_the_column_by_its_name(cli, workspace):
    frame = pd.DataFrame(twice_coded(), columns=["a", "b", "income", "c", "d", "e"])
    with pytest.warns(UserWarning) as said:
        BR().fit(frame, Y)
    assert "Feature 'income' is the likely cause" in str(said[0].message)
    frame.assign(u=Y[:, 0], v=Y[:, 1]).to_csv("coded.csv", index=False)
    with warnings.catch_warnings(action="always"):
        for command in (
            "compare --learners br",
            "fit --learner br --out m.safetensors",
        ):
            result = cli(*command.split(), "coded.csv", "--labels", "u,v")
            assert "Feature 'income' is the likely cause" in result.err
