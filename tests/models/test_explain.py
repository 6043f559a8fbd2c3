"""`mljax.explain` and `mljax explain`."""

import io
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import mljax
from mljax import learners, liftpnl, llsf, mlknn
from mljax.models import importance
from tests.models.support import FORMAT_1, X, Y
from tests.samples import articles
from tests.study.support import cli, workspace

__all__ = ["cli", "workspace"]
pytestmark = pytest.mark.usefixtures("quick_compile")

KEY, NAMES = jax.random.key(0), (["a", "b", "c", "noise"], ["A", "B", "C"])


@pytest.mark.parametrize(
    ("name", "setting"),
    [("br", {}), ("llsf", {"normalize": False}), ("mlp", {"hidden": ()}), ("mlls", {})],
)
def test_weights_are_the_slopes_of_the_scores(name, setting):
    learner = learners.get(name)
    params = learner.fit(X, Y, key=KEY, **setting)
    found = mljax.explain(params, names=NAMES)
    slopes = learner.scores(params, np.eye(4)) - learner.scores(params, np.zeros((1, 4)))
    assert_allclose(found.to_frame(), slopes, atol=1e-4)
    assert found.strongest(1).feature.tolist() == ["a", "b", "c"]


def test_the_strongest_go_by_size_and_the_heat_map_is_signed():
    params = llsf.fit(X, 1 - Y, beta=3)
    found = mljax.explain(params, names=NAMES)
    table = found.strongest(4)
    assert len(table) == llsf.selected(params).sum() < 12
    assert (table.query("rank == 1").weight < 0).all()
    axes = mljax.explain(params, names=NAMES, only=["C", "A"]).plot(1, ax=Figure().add_subplot())
    assert [text.get_text() for text in axes.get_yticklabels()] == ["c", "a"]
    assert_array_equal(axes.images[0].get_array(), found.to_frame().loc[["c", "a"], ["C", "A"]])
    assert sum(axes.images[0].get_clim()) == 0 and "2 of 4" in axes.get_ylabel()


@pytest.mark.slow
def test_liftpnl_shows_its_negative_correlations():
    y = np.c_[Y[:, 0], 1 - Y[:, 0], Y[:, 0] * Y[:, 1]]
    v = mljax.explain(liftpnl.fit(X, y, key=KEY), names=NAMES).to_frame()
    assert_allclose(v["A"][["A", "B"]], [1 - y[:, 0].mean(), y[:, 1].mean() - 1], atol=1e-5)
    assert v["A"]["C"] > v["C"]["A"] > 0  # A rare label weighs more.


def test_importance_is_the_fall_in_correlation_over_the_known_cells():
    x, known = np.where(np.abs(X) > 0.5, X, 0), np.arange(64 * 3).reshape(64, 3) % 5 > 0
    params = mlknn.fit(x, Y)
    data = mljax.data.Dataset(x, Y * known, *map(tuple, NAMES), "made", known=known)
    found = mljax.explain(params, data, repeats=2, seed=4)

    def correlations(x):
        scores = np.asarray(mlknn.scores(params, x))
        return np.array([np.corrcoef(Y[k, j], scores[k, j])[0, 1] for j, k in enumerate(known.T)])

    _, *orders = map(np.random.default_rng(4).permutation, [64] * 3)
    for feature, is_own in enumerate(np.eye(4, dtype=bool)):
        falls = [correlations(x) - correlations(np.where(is_own, x[order], x)) for order in orders]
        assert_allclose(found.values[feature], np.mean(falls, 0), atol=1e-6)
    assert found.strongest(1).feature.tolist() == ["a", "b", "c"]


def test_limits_are_told_and_a_constant_label_has_no_features(monkeypatch):
    monkeypatch.setattr(importance, "MOST_ROWS", 50)
    monkeypatch.setattr(importance, "MOST_FEATURES", 3)
    x = np.c_[X[:, 3:], X[:, :3] * (X[:, :3] > 0.5)]  # The features that matter are the emptiest.
    found = mljax.explain(llsf.fit(x, Y), (x, Y))
    assert np.isnan(found.values).any(1).tolist() == [True, False, False, False]
    found = mljax.explain(mlknn.fit(x, Y), (x, Y * [1, 1, 0]))
    assert "50 rows, drawn from 64. Only the 3 features" in found.description
    assert "false rows: 1 label." in found.description and set(found.strongest().label) == {
        "y0",
        "y1",
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "ML-KNN has no weights to show. Give it labelled rows"),
        ({"data": (X, Y[:, :2])}, "The model has 3 labels, and the data 2"),
        ({"data": (X[:, :3], Y)}, "3 features, but the model was fitted on 4"),
        ({"data": (X, 0 * Y)}, "true in some rows and false in others"),
        ({"data": X}, "labelled Dataset, or a pair"),
        ({"data": (X, Y), "names": (["a"], ["A"])}, "names for 1 features and 1 labels"),
        ({"data": (X, Y), "repeats": 0}, "repeats must be"),
        ({"data": (X, Y), "labels": "A"}, "labels is an option for reading a file"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        mljax.explain(mlknn.fit(X, Y), **arguments)


def test_other_things_than_one_model_are_named():
    with pytest.raises(ValueError, match=r"got a str\. Open a file with mljax\.load"):
        mljax.explain("model.safetensors")
    with pytest.raises(ValueError, match="Of a batch of models, explain one"):
        mljax.explain(jax.tree.map(lambda leaf: np.stack([leaf, leaf]), llsf.fit(X, Y)))


def test_the_command_keeps_names_as_text_and_shuffles_a_category_as_one(cli):
    odd, label = "=1+$x$ <b>\x1b[31m", "@$tall$"
    colour = np.array(["red", "green", "blue"])[np.digitize(X[:, 1], [-0.5, 0.5])]
    columns = {odd: X[:, 0], "colour": colour, "noise": X[:, 3], label: Y[:, 0], "cool": Y[:, 1]}
    pd.DataFrame(columns).to_csv("t.csv", index=False)
    assert cli("fit", "t.csv", "--labels", "last:2", "--learner", "br", "--out", "m").status == 0
    shown = cli("explain", "m", "--top", "1", "--plot", "w.svg").out
    assert "=1+$x$ <b> [31m" in shown and "colour=" in shown and "\x1b" not in shown
    assert ">=1+$x$ &lt;b&gt; [31m<" in Path("w.svg").read_text()
    table = pd.read_csv(
        io.StringIO(cli("explain", "m", "t.csv", "--top", 1, "--format", "csv").out)
    )
    assert table[["label", "feature"]].to_numpy().tolist() == [
        [f"'{label}", f"'{odd}"],
        ["cool", "colour"],
    ]
    pd.read_csv("t.csv").iloc[:, :3].to_csv("bare.csv", index=False)
    for arguments, message in (
        (["bare.csv"], "needs each row's true labels"),
        (["--only", "col"], "Unknown label 'col'"),
        (["--plot", "w.txt"], "must end in .png"),
        (["--plot", "none/w.svg"], "--plot none/w.svg: there is no folder"),
    ):
        assert message in cli("explain", "m", *arguments).err


@pytest.mark.slow
def test_the_words_of_a_text_model(cli):
    articles().drop(columns="id").to_csv("t.csv", index=False)
    cli("fit", "t.csv", "--text", "title,body", "--tags", "tags", "--learner", "br", "--out", "m")
    for data in ([], ["t.csv", "--repeats", 1]):
        table = pd.read_csv(io.StringIO(cli("explain", "m", *data, "--format", "csv").out))
        term = table.query("label == 'food'").feature.iloc[0].partition(":")[2].strip()
        assert any(word in term or term in word for word in ("bread", "oven", "sauce", "pepper"))


def test_a_released_model_is_explained():
    found = mljax.explain(mljax.load(FORMAT_1 / "fit.model"))
    assert found.strongest(1).feature.tolist()[:2] == ["height", "weight"]
