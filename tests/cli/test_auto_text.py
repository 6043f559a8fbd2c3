"""From a file of raw text to predictions, with no learner named."""

import io
import json
import re
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import f1_score

import mljax
from mljax.data import DataNotice
from mljax.learners.adapter import as_learner
from mljax.models import estimate
from tests.samples import articles, noisy

pytestmark = pytest.mark.usefixtures("quick_compile")

FIT = ("fit", "train.csv", "--text", "title,body", "--tags", "tags", "--drop", "id", "--out", "m")
AWKWARD = ["", "qqq zzzz", "🙂🙂", "oven bread " * 100_000]


@pytest.mark.slow
def test_fit_and_predict(cli):
    articles().to_csv("train.csv", index=False)
    done = cli(*FIT, "--optimize", "example_f1")
    assert (done.status, done.err) == (0, "")
    assert re.match(
        r"Saved m: Auto \(optimize=example_f1\).*\nIt holds .*\nMembers: .*\d%", done.out
    )
    value = re.search(r"Quality on 60 held-out rows.*\n  example_f1 +(\S+) ± 0\.\d+", done.out)
    assert float(value[1]) > 0.9

    new = articles(8, seed=1)
    new.loc[:3, "title"], new.loc[:3, "body"] = "", AWKWARD
    new.drop(columns="tags").to_csv("new.csv", index=False)
    done = cli("predict", "m", "new.csv", "--keep", "id", "--top", "1")
    assert done.status == 0 and "empty or wholly unfamiliar in 3 rows" in done.err
    found = pd.read_csv(io.StringIO(done.out), dtype=str)
    assert list(found.id) == list(new.id) and found.label_1[3] == "food"
    assert all(top in tags for top, tags in zip(found.label_1[4:], new.tags[4:], strict=True))

    model = mljax.load("m")
    with pytest.warns(DataNotice):
        scores = model.scores(new)
    assert ((scores > 0) & (scores < 1)).all()
    assert_array_equal(scores[:3], scores[[0, 0, 0]])
    assert_array_equal(model.scores(list(new.title + " " + new.body)), scores)
    assert_array_equal(model.scores(["oven", None])[1], scores[0])
    with pytest.raises(ValueError, match="put it in a list"):
        model.scores("how to bake")
    assert model.predict([]).shape == (0, 3)
    with pytest.raises(ValueError, match=r"encoding=model\.encoding"):
        model.scores(mljax.data.load(articles(70), text="title,body", tags="tags", drop="id"))


@pytest.mark.slow
def test_a_text_model_gives_the_same_scores_in_a_new_process(cli):
    articles().to_csv("train.csv", index=False)
    script = """
import json, sys, mljax
from mljax.learners.adapter import as_learner
from mljax.models import training
if sys.argv[1] == "fit":
    data = mljax.data.load("train.csv", text="title,body", tags="tags", drop="id")
    model = training.fit(as_learner("auto"), data, {}, scale=None, threshold=None, seed=0)
    mljax.save("m", model)
else:
    model = mljax.load("m")
print(json.dumps(model.scores(["the team and the bank", "sauce"]).tolist()))
"""
    before, after = (
        json.loads(subprocess.check_output([sys.executable, "-c", script, step]))
        for step in ("fit", "load")
    )
    assert before == after and np.ptp(before) > 0.5


def test_optimize_is_for_autos_own_decisions(cli):
    for options in (("--learner", "br"), ("--threshold", "pcut")):
        done = cli(*FIT, "--optimize", "label_f1", *options)
        assert done.status == 1 and "--threshold best:label_f1" in done.err


def held_out(x, y, groups=None):
    data = mljax.data.Dataset(x, y, (), (), "made up", groups=groups)
    options = {"scale": None, "threshold": None, "seed": 0}
    return estimate.held_out(as_learner("mlknn"), data, {"k": 3}, ["micro_f1"], **options)


def test_the_estimate_is_cross_validation_with_a_bootstraps_error():
    x, y = noisy(n=200)
    predicted = np.zeros(y.shape, bool)
    for train in mljax.splits.kfold(jax.random.key(0), 200, folds=5):
        params = mljax.mlknn.fit(x, y, where=train, k=3)
        predicted[~train] = mljax.mlknn.predict(params, x[~train])
    value, error = held_out(x, y).values["micro_f1"]
    assert value == pytest.approx(f1_score(y, predicted, average="micro"))
    draws = np.random.default_rng(0).integers(0, 200, (200, 200))
    spread = np.std([f1_score(y[rows], predicted[rows], average="micro") for rows in draws])
    assert error == pytest.approx(spread, rel=0.4)


def test_the_estimate_is_not_flattered_by_a_groups_copies():
    rng, groups = np.random.default_rng(0), np.arange(200) // 5
    x, y = rng.normal(size=(40, 6))[groups], rng.integers(0, 2, (40, 4))[groups]
    assert held_out(x, y).values["micro_f1"][0] < 0.65
    x += rng.normal(size=x.shape) / 100
    assert held_out(x, y).values["micro_f1"][0] > 0.9
    assert held_out(x, y, groups).values["micro_f1"][0] < 0.65


@pytest.mark.slow
@pytest.mark.parametrize("has_signal", [False, True])
def test_fit_prints_the_priors_figure_and_says_if_nothing_was_learned(cli, has_signal):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 8))
    y = (x[:, :4] if has_signal else rng.normal(size=(300, 4))) > 1.8
    table = pd.DataFrame(x).add_prefix("x").join(pd.DataFrame(y).add_prefix("y"))
    table.to_csv("t.csv", index=False)
    done = cli("fit", "t.csv", "--labels", "y*", "--out", "m")
    [line] = (line for line in done.out.splitlines() if "micro_f1" in line)
    assert line.split()[-2] == "prior" and 0 < float(line.split()[-1]) < 0.1
    assert ("nothing was learned" in done.err) == ("not beat the prior" in done.err) != has_signal
    share = mljax.load("m").predict(table).mean()
    assert share == pytest.approx(y.mean() * has_signal, abs=0.02)
