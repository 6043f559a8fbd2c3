"""The column of groups."""

import json
import re

import numpy as np
import pandas as pd
import pytest

import mljax
from mljax.data import DataError, DataNotice, load
from tests.study.support import cli, workspace

__all__ = ["cli", "workspace"]


def written(path, groups):
    rows = [f"{group},{i},{i % 2}" for i, group in enumerate(groups)]
    path.write_text("\n".join(["patient,age,ill", *rows]))
    return load(path, labels="ill", groups="Patient")


def test_groups_are_text_and_no_feature(tmp_path):
    long = [str(10**19 + i) for i in (1, 2, 1)]  # A float could not tell these apart.
    data = written(tmp_path / "a.csv", long)
    assert data.groups.tolist() == long and data.feature_names == ("age",)
    both = load(tmp_path / "a.csv", labels="ill", groups="patient", test=tmp_path / "a.csv")
    assert both.groups.tolist() == 2 * long
    assert load(pd.DataFrame({"age": [3]}), encoding=data.encoding).groups is None


@pytest.mark.parametrize("groups", [["Ann", "ann"], ["007", "7"], ["NA", "b"]])
def test_doubtful_groups_get_a_notice(tmp_path, groups):
    with pytest.warns(DataNotice, match="group"):
        assert written(tmp_path / "a.csv", groups).groups.tolist() == groups


def test_unusable_groups(tmp_path):
    with pytest.raises(DataError, match="no group for 1 row, first at line 3"):
        written(tmp_path / "a.csv", ["a", "", "b"])
    for name, message in (("ill", "both a label"), ("*a*", "one column"), ("patent", "'patient'")):
        with pytest.raises(DataError, match=message):
            load(tmp_path / "a.csv", labels="ill", groups=name)
    frame = pd.DataFrame({"who": [2**60, 2**60 + 1], "age": [1, 2], "ill": [0, 1]})
    assert len(set(load(frame, labels="ill", groups="who").groups)) == 2
    with pytest.raises(DataError, match="too long to tell apart"):
        load(frame.astype(float), labels="ill", groups="who")


@pytest.mark.slow
def test_the_commands_do_not_let_a_patient_be_recognised(cli):
    rng, patient = np.random.default_rng(0), np.arange(400) // 5
    # Visits differ a little, since exact copies stay together even without groups.
    visits = rng.normal(size=(80, 4))[patient] + 0.01 * rng.normal(size=(400, 4))
    frame = pd.DataFrame(visits).add_prefix("x")
    frame.assign(patient=patient, ill=rng.integers(2, size=80)[patient]).to_csv(
        "p.csv", index=False
    )
    options = ["p.csv", "--labels", "ill", "--grid", "k=3"]
    compare = ["compare", *options, "--learners", "mlknn", "--metrics", "hamming_loss"]
    leaky, fair = (
        json.loads(cli(*compare, "--format", "json", flag, "patient").out)[0]["mean"]
        for flag in ("--drop", "--groups")
    )
    assert leaky < 0.1 and fair > 0.35
    fit = ["fit", *options, "--grid", "k=2", "--learner", "mlknn", "--by", "hamming_loss"]
    table = cli(*fit, "--groups", "patient", "--out", "model").out
    assert float(re.search(r"k=3 +([\d.]+)", table)[1]) == pytest.approx(fair, abs=0.001)
    assert mljax.load("model").predict(frame).shape == (400, 1)
