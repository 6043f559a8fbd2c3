"""A quick part of experiments/reference.py."""

import jax
import pandas as pd
import pytest

import mljax
from experiments.common import reference_splits


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "learner", "within"),
    [
        ("enron", "mlknn", 0.005),
        ("yeast", "br", 0.005),
        ("scene", "llsf", 0.005),
        ("scene", "lift", 0.02),
        ("image", "liftace", 0.02),
        ("image", "liftpnl", 0.02),
    ],
)
def test_reference_figures(shared, catalog, name, learner, within):
    reference = pd.read_csv(shared / "reference.tsv", sep="\t", index_col=[0, 1, 2])["mean"]
    data, names = mljax.data.load(name), ["micro_f1", "hamming_loss"]
    splits = reference_splits(len(data.x))
    result = mljax.sweep(learner, data.x, data.y, splits, key=jax.random.key(0), metrics=names)
    assert result.converged.all()
    for metric, values in result.metrics.items():
        assert values.mean() == pytest.approx(reference[name, learner, metric], abs=within)
