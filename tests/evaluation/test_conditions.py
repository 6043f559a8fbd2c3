"""Conditions in `sweep` and `select`."""

from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.metrics import f1_score
from sklearn.preprocessing import StandardScaler

import mljax
from mljax import learners, metrics
from mljax.declare import above, learner
from mljax.evaluation.splitting import validation_holdouts
from mljax.ops import shared_neighbours
from mljax.splits import damaged
from tests.models.support import compilations
from tests.samples import articles, noisy

pytestmark = pytest.mark.usefixtures("quick_compile")

X, Y = noisy(n=100, labels=9)  # Over eight labels, which fill a byte.
KEY = jax.random.key(3)
SPLITS = mljax.splits.holdout(KEY, len(X), repeats=2)
TRAIN = SPLITS[0]
ALL = {"hidden_labels": 0.3, "dropped_labels": 0.2, "flipped_labels": 0.1, "train_fraction": 0.75}
sweep = partial(mljax.sweep, x=X, y=Y, splits=SPLITS, key=KEY, metrics="micro_f1")
select = partial(mljax.select, x=X, y=Y, splits=SPLITS, key=KEY, metrics="micro_f1")


def runs(result, splits=SPLITS, y=Y, **options):
    """Each run's split, key and damage."""
    for condition in result.conditions:
        rates = {name: value for name, value in condition.items() if name != "seed"}
        for split, train in enumerate(splits):
            key = jax.random.fold_in(KEY, split)
            key = jax.random.fold_in(key, condition["seed"]) if "seed" in condition else key
            yield train, key, damaged(key, y, train, **rates, **options)


@pytest.mark.parametrize("has_gaps", [False, True])
def test_the_shares_are_exact_and_nested_and_other_rows_stay_whole(has_gaps):
    known = np.random.default_rng(0).random(Y.shape) < 0.8 if has_gaps else np.ones(Y.shape, bool)
    cells, true = TRAIN[:, None] & known, (Y > 0) & known
    changes = {
        "hidden_labels": (cells, lambda found: known & ~found.known),
        "dropped_labels": (cells & true, lambda found: found.y != true),
        "flipped_labels": (cells, lambda found: found.y != true),
        "train_fraction": (TRAIN, lambda found: found.where),
    }
    for name, (among, changed) in changes.items():
        few, many, other = (
            changed(damaged(key, Y, TRAIN, known=known, **{name: rate}))
            for key, rate in ((KEY, 0.2), (KEY, 0.6), (jax.random.key(1), 0.2))
        )
        assert [few.sum(), many.sum()] == [round(rate * among.sum()) for rate in (0.2, 0.6)]
        assert (few <= many).all() and (many <= among).all() and (few != other).any()
    both = damaged(KEY, Y, TRAIN, hidden_labels=0.5, flipped_labels=0.5)
    assert 0.4 < (both.y != Y)[both.known & TRAIN[:, None]].mean() < 0.6  # They are independent.


@pytest.mark.matrix
@pytest.mark.parametrize("name", learners.NAMES)
def test_each_point_is_a_single_fit_on_damaged_labels(name, x64):
    module = learners.get(name)
    setting = {"trees": 10} if name in ("forest", "auto") else {}
    setting |= {"tol": 1e-10} if module.LEARNER.takes("tol") else {}
    setting |= {"steps": 10} if module.LEARNER.takes("steps") else {}
    y, conditions = Y[:, :3], ALL | {"seed": 5}
    result = sweep(name, y=y, grid=[setting], conditions=conditions, keep_scores=True)
    for row, (train, key, (labels, where, known)) in enumerate(runs(result, y=y)):
        gaps = {"known": known} if module.LEARNER.takes("known") else {}
        params = module.fit(X, labels, where=where, key=key, **gaps, **setting)
        assert_allclose(result.scores[row, 0], module.scores(params, X), atol=2e-3)
        expected = f1_score(y[~train], result.predicted[row, 0, ~train], average="micro")
        assert_allclose(result.metrics["micro_f1"][row, 0], expected)


@pytest.mark.parametrize("name", ["mlknn", "llsf", ExtraTreesClassifier(5)], ids=str)
def test_a_rate_of_0_is_a_plain_sweep_and_more_is_worse(name):
    rates = [{"hidden_labels": [0, 0.8]}, {"flipped_labels": 0.4}]
    result = sweep(name, conditions=rates, metrics="average_precision")
    plain, hidden, flipped = result.metrics["average_precision"].reshape(3, -1)
    assert_array_equal(plain, sweep(name, metrics=["average_precision"]).to_frame().value)
    assert max(hidden.mean(), flipped.mean()) < plain.mean() - 0.03


def spy(seen, takes_known):
    """A NumPy learner that records what it is fitted on."""

    def fit(x, y, *, where, known=None, cut=0.0):
        seen.append((np.asarray(x), np.asarray(y), np.asarray(where), known))
        return cut

    def blind(x, y, *, where, cut=0.0):
        return fit(x, y, where=where, cut=cut)

    def scores(cut, x):
        return np.asarray(x)[:, [0] * Y.shape[1]] - cut

    parts = {"scores": scores, "predict": lambda cut, x: scores(cut, x) > 0}
    chosen = fit if takes_known else blind
    return mljax.Learner(name="spy", fit=chosen, jit=False, all_rows=True, **parts)


@pytest.mark.parametrize("takes_known", [False, True])
def test_any_learner_sees_the_same_damage_beside_the_gaps_that_were_given(takes_known):
    seen, given = [], np.random.default_rng(0).random(Y.shape) < 0.9 if takes_known else None
    result = sweep(spy(seen, takes_known), conditions=ALL | {"seed": [0, 1]}, known=given)
    assert len(seen) == 4
    for (_, y, where, known), (*_, expected) in zip(seen, runs(result, known=given), strict=True):
        assert_array_equal(y, expected.y)
        assert_array_equal(where, expected.where)
        assert_array_equal(known, expected.known if takes_known else None)


def on_host(y, predicted, *, where, known=None):
    cells = np.asarray(where)[:, None] & (np.ones(y.shape, bool) if known is None else known)
    return f1_score(np.asarray(y)[cells], np.asarray(predicted)[cells])


on_host.higher_is_better = True


def without_where(y, predicted, known=None):
    return on_host(y, predicted, where=np.ones(len(y), bool), known=known)


without_where.higher_is_better = True


@pytest.mark.parametrize("by", ["micro_f1", on_host, without_where])
def test_a_choice_is_made_on_damaged_validation_rows_and_measured_on_whole_test_rows(by):
    cuts = [-0.5, 0.5]
    result = select(spy([], True), grid={"cut": cuts}, by=by, conditions=[ALL, {"seed": 1}])
    for row, (train, key, (y, where, known)) in enumerate(runs(result)):
        validation = where & ~validation_holdouts(key, where, 0.2, 1)[0]
        predicted = [X[:, [0] * 9] > cut for cut in cuts]
        expected = [on_host(y, each, where=validation, known=known) for each in predicted]
        assert_allclose(result.validation[row], expected, atol=1e-6)
        tested = on_host(Y, predicted[np.argmax(expected)], where=~train)
        assert_allclose(result.metrics["micro_f1"][row], tested, atol=1e-6)


@pytest.mark.slow
def test_a_choice_per_label_with_a_threshold_rule_equals_one_on_labels_damaged_by_hand():
    options = {"grid": {"k": [3, 9]}, "per_label": True, "by": "label_f1", "threshold": "scut"}
    options |= {"splits": SPLITS[:1], "keep_scores": True}
    result = select("mlknn", conditions=ALL | {"hidden_labels": [0, 0.3]}, **options)
    for row, (train, _, (y, where, known)) in enumerate(runs(result, SPLITS[:1])):
        own = options | {"splits": where, "test": ~train}
        expected = select("mlknn", y=y, known=known, **own)
        assert_array_equal(result.chosen[row], expected.chosen[0])
        assert_array_equal(result.predicted[row], expected.predicted[0])
        assert_allclose(result.metrics["micro_f1"][row], expected.metrics["micro_f1"][0], 1e-6)


def test_shared_work_on_the_labels_cannot_bring_back_the_whole_ones():
    @learner("cheat", decide=above(0.5), share=lambda y: y)
    def fit(x, y, *, where=None, shared=None):
        return (shared.work[shared.rows] if shared else y).mean(0, where=where[:, None])

    fit.scores(lambda means, x: means + 0 * x[:, :1])
    assert sweep(fit, keep_scores=True).scores.min() > 0
    assert not sweep(fit, conditions={"dropped_labels": 1}, keep_scores=True).scores.any()


def test_other_rates_and_seeds_compile_nothing():
    def run(rate):
        rates = {"hidden_labels": [0, rate], "flipped_labels": [0, rate], "seed": int(10 * rate)}
        return sweep("llsf", conditions=rates | {"train_fraction": [1 - rate, 1]})

    first = run(0.1)
    with compilations() as seen:
        second = run(0.4)
    assert seen == [] and first.metrics["micro_f1"].mean() > second.metrics["micro_f1"].mean()


def test_seeds_vary_a_randomised_learner_and_need_no_key():
    result = sweep(ExtraTreesClassifier(3), key=None, conditions={"seed": [0, 1]}, keep_scores=True)
    assert (result.under(seed=0).scores != result.under(seed=1).scores).any()


@pytest.mark.slow
def test_a_vocabulary_comes_from_the_rows_that_are_kept():
    data = mljax.data.load(articles(), text=["title", "body"], tags="tags", drop="id")
    splits, conditions = np.arange(60)[None] < 48, {"train_fraction": 0.25, "hidden_labels": 0.2}
    given = {"x": data.x, "y": data.y, "keep_scores": True}
    result = sweep("mlknn", splits=splits, conditions=conditions, **given)
    [(train, _, (y, where, known))] = runs(result, splits, data.y)
    expected = sweep("mlknn", splits=where, test=~train, known=known, **given | {"y": y})
    assert_allclose(result.scores, expected.scores, atol=1e-6)


def test_results_name_their_conditions():
    conditions = {"seed": range(2), "hidden_labels": [0, 0.5], "train_fraction": [0.5, 1]}
    result = sweep("mlknn", grid={"k": [3, 5]}, conditions=conditions)
    frame = result.to_frame()
    assert list(frame) == [
        *("split", "hidden_labels", "train_fraction", "seed", "k"),
        *("metric", "value", "converged"),
    ]
    assert len(frame) == 32 and set(frame.split) == {0, 1} and result.best().keys() == {"k"}
    means = frame.groupby(["hidden_labels", "train_fraction", "k"]).value.mean()
    assert_allclose(result.summary("micro_f1")["mean"][means.index], means)
    some = result.under(hidden_labels=0.5, train_fraction=1)
    assert_allclose(some.metrics["micro_f1"].mean(0), means[0.5, 1], 1e-6)
    assert "splits=2, settings=2, conditions=8" in repr(result)

    axes = result.plot("micro_f1", "hidden_labels", ax=Figure().add_subplot())
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["k=3", "k=5"]
    assert_allclose(axes.lines[1].get_xydata(), [[0, means[0, 1, 5]], [0.5, means[0.5, 1, 5]]])
    assert len(axes.collections) == 2  # The bands.
    axes = result.plot("micro_f1", "k", ax=Figure().add_subplot())
    assert_allclose(axes.lines[0].get_ydata(), means[0, 1], 1e-6)
    with pytest.raises(ValueError, match="one of hidden_labels, train_fraction"):
        result.plot()
    with pytest.raises(ValueError, match=r"No condition has .* \[0.0, 0.5\]"):
        result.under(hidden_labels=0.3)

    chosen = select("mlknn", grid={"k": [3, 5]}, conditions={"hidden_labels": [0, 0.5]})
    line = chosen.plot(ax=Figure().add_subplot()).lines[0]
    assert_allclose(line.get_ydata(), chosen.to_frame().groupby("hidden_labels").value.mean())


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        ({"hidden_labels": [0, 1]}, "hidden_labels must be a share from 0 to 1 other than 1"),
        ({"flipped_labels": 30}, "flipped_labels must be .* but is 30"),
        ({"dropped_labels": -0.1}, "dropped_labels must be"),
        ({"dropped_labels": np.nan}, "dropped_labels must be"),
        ({"train_fraction": 0}, "other than 0"),
        ({"train_fraction": "0.5"}, "but is '0.5'"),
        ({"seed": 0.5}, "seed must be a whole number"),
        ({"seed": []}, "no values"),
        ({"hiden_labels": 0.1}, "Did you mean .?hidden_labels"),
        ("hidden_labels", "must map names to values"),
        ({"train_fraction": [1, 0.01]}, "leaves 1 of a split's 80 training rows"),
        ({"train_fraction": [1, 0.1]}, "0.1 leaves a split 8 training rows.*k must be below"),
        ({"hidden_labels": 0.9999}, "no known label"),
    ],
)
def test_bad_conditions_are_refused_before_any_work(conditions, message):
    for run in (sweep, select):
        with pytest.raises(ValueError, match=message):
            run("mlknn", conditions=conditions, progress=lambda *_: pytest.fail("It has started."))


def test_other_faults_are_not_blamed_on_the_rows():
    with pytest.raises(ValueError, match=r"^k must be below the number of training rows, 80"):
        sweep("mlknn", grid={"k": [90]}, conditions={"train_fraction": 0.5})
    with pytest.raises(ValueError, match=r"With hidden_labels, the threshold rule .* known="):
        sweep("mlknn", conditions=ALL, threshold=lambda y, scores, where: None)
    with pytest.raises(ValueError, match="With hidden_labels, the metric f1_score, which chooses"):
        select("mlknn", conditions=ALL, by=f1_score)


def test_rates_are_read_as_typed_and_an_empty_table_changes_nothing():
    result = sweep("prior", conditions=[{}, {"flipped_labels": np.arange(1, 4) * 0.1}, {"seed": 1}])
    assert result.conditions == [{"flipped_labels": r, "seed": 1} for r in (0, 0.1, 0.2, 0.3)]


def test_a_capacity_sees_no_hidden_label_and_whole_splits_keep_their_own():
    seen = []

    def capacity(x, y, masks, settings):
        seen.append((len(masks), y[masks[0]].sum()))
        return {}

    sweep(replace(spy([], True), capacity=capacity), conditions={"hidden_labels": [0, 0.9]})
    assert seen[0] == (2, Y[TRAIN].sum()) and seen[1][1] < 0.2 * Y[TRAIN].sum()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["emotions", "yeast"])
@pytest.mark.parametrize("method", ["mlknn", "br"])
def test_curves_fall_on_the_benchmarks(catalog, request, name, method):
    data = mljax.data.load(name)
    features, exact = data.x, {}
    if (method, name) == ("br", "emotions"):
        # Two solves that stop at the default `tol` can order a pair of close labels either way.
        # Among so few test rows, one such pair moves the average precision by up to 0.004.
        request.getfixturevalue("x64")
        features, exact = data.x.astype(float), {"tol": 1e-8}
    splits = mljax.splits.holdout(KEY, len(data.y))
    run = partial(
        mljax.sweep, method, features, data.y, splits, grid=[exact], key=KEY, scale="standard"
    )
    plain = run(metrics=[metrics.average_precision]).metrics["average_precision"]
    for rates in ({"hidden_labels": [0, 0.4, 0.8]}, {"flipped_labels": [0, 0.2, 0.4]}):
        result = run(conditions=rates, metrics="average_precision")
        values, module = result.metrics["average_precision"], learners.get(method)
        for value, (train, _, (y, where, known)) in zip(
            values, runs(result, splits, data.y), strict=True
        ):
            x = StandardScaler().fit(features[where]).transform(features)
            scores = module.scores(module.fit(x, y, where=where, known=known, **exact), x)
            assert_allclose(
                value, metrics.average_precision(data.y, scores, where=~train), atol=2e-3
            )
        assert_allclose(values[:5], plain, atol=1e-6)
        assert (np.diff(values.reshape(3, 5).mean(1)) < 0).all()


@pytest.mark.slow
def test_a_shared_search_gives_the_same_points(monkeypatch):
    x, y = noisy(n=400)
    options = {"x": x, "y": y, "splits": mljax.splits.kfold(KEY, 400), "keep_scores": True}
    searches = []
    conditions = {"hidden_labels": [0, 0.3], "train_fraction": [0.5, 1]}
    monkeypatch.setattr(shared_neighbours, "width", lambda *_: searches.append(1) or 24)
    result = sweep("mlknn", conditions=conditions, **options)
    assert len(searches) == 1
    for row, (_, _, (labels, where, known)) in enumerate(runs(result, options["splits"], y)):
        params = mljax.mlknn.fit(x, labels, where=where, known=known)
        assert_allclose(result.scores[row, 0], mljax.mlknn.scores(params, x), atol=1e-6)
