"""The commands train and measure on the known cells."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mljax
from mljax import metrics, mlknn
from tests.samples import noisy

X, Y = noisy(n=60, d=3, labels=2)
KNOWN = np.random.default_rng(0).random(Y.shape) < 0.7
READING = ["gaps.csv", "--labels", "a,b", "--missing-labels", "mask"]


@pytest.fixture(autouse=True)
def files(workspace):
    table = pd.DataFrame(np.hstack([X, np.where(KNOWN, Y, np.nan)]), columns=[*"pqrab"])
    table.to_csv("gaps.csv", index=False)


def test_describe_counts_the_gaps(cli):
    done = cli("describe", *READING)
    assert f"Unknown label cells  {(~KNOWN).sum()}" in done.out
    assert f"{Y[KNOWN[:, 0], 0].mean():.1%}" in done.out
    assert "--missing-labels" in cli("describe", *READING[:3]).err


def test_fit_and_predict(cli):
    assert cli("fit", *READING, "--learner", "mlknn", "--out", "m").status == 0
    expected = mlknn.scores(mlknn.fit(X, Y, known=KNOWN), X)
    done = cli("predict", "m", "gaps.csv", "--scores", "--out", "scores.csv")
    np.testing.assert_allclose(pd.read_csv("scores.csv"), expected, atol=1e-6)
    assert "known labels of 60 rows" in done.out
    assert f"{metrics.micro_f1(Y, expected >= 0.5, known=KNOWN):.4f}" in done.out
    refused = cli("fit", *READING, "--learner", "cc", "--out", "m")
    assert refused.status == 1 and "cc cannot take unknown labels" in refused.err


@pytest.mark.slow
def test_compare_and_report(cli):
    done = cli("compare", *READING, "--format", "json", "--out", "study")
    assert "Leaving out kernel_ridge," in done.err
    found = pd.DataFrame(json.loads(done.out))
    assert set(found["learner"]) == {"mlknn", "br", "llsf", "lift", "liftace", "liftpnl"}

    data = mljax.data.Dataset(X, np.where(KNOWN, Y, 7), (), (), "gaps", known=KNOWN)
    frame = mljax.compare(data, ["mlknn"], keep_scores=True, out="memory").to_frame()
    with np.load(next(Path("memory").rglob("*.npz"))) as kept:
        splits = kept["splits"]
    expected = mljax.sweep("mlknn", X, Y, splits, known=KNOWN).metrics["micro_f1"][:, 0]
    wanted = "learner == 'mlknn' and metric == 'micro_f1'"
    np.testing.assert_allclose(frame.query(wanted)["value"], expected, atol=1e-6)
    np.testing.assert_allclose(found.query(wanted)["mean"], expected.mean(), atol=1e-6)

    assert cli("report", "study").status == 0
    assert "known labels only" in next(Path("study").rglob("report.md")).read_text("utf-8")
    refused = cli("compare", *READING, "--learners", "mlknn,cc")
    assert refused.status == 1 and "gaps in its labels, and cc cannot take" in refused.err
