"""Features that float32 would get wrong are warned of, and others are not."""

import jax
import numpy as np
import pytest

import mljax
from mljax import _checks, mlknn
from tests.samples import masks, noisy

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
        _checks.training_set(x, Y, None, distances=True)


@pytest.mark.parametrize("name", ["yeast", "scene", "enron", "emotions", "flags"])
def test_benchmark_sets_get_no_warning(catalog, name):
    data = mljax.data.load(name)
    _checks.training_set(data.x, data.y, None, distances=True)
