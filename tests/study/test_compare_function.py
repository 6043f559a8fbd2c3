"""`mljax.compare`."""

import subprocess
import sys
import threading
from dataclasses import replace
from functools import partial
from pathlib import Path

import jax
import numpy as np
import optax
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.metrics import f1_score
from sklearn.model_selection import ParameterSampler
from sklearn.tree import DecisionTreeClassifier

import mljax
from mljax.study.spec import study_file
from tests.study.support import snapshot

pytestmark = pytest.mark.usefixtures("workspace", "quick_compile")
ONE = {"metrics": "micro_f1"}


def offset_learner(offset):
    def scores(params, x):
        return x[:, :3] + offset

    return mljax.Learner(
        name="mine", fit=lambda x, y, where: (), scores=scores, predict=lambda *a: scores(*a) > 0
    )


def test_every_kind_of_data_gives_the_same_table(workspace):
    data, before = mljax.data.load("one.arff"), set(workspace.iterdir())
    table = pd.DataFrame(np.c_[data.y, data.x]).add_prefix("c")
    sources = {
        "path": Path("one.arff"),
        "dataset": data,
        "arrays": (data.x, data.y),
        "sparse": (sparse.csr_array(data.x), 2 * data.y - 1),
        "frame": {"source": table, "labels": "first:3"},
    }
    results = mljax.compare(sources, mljax.mlknn, **ONE)
    frame = results.to_frame()
    assert list(frame) == ["data", "learner", "split", "metric", "value"]
    splits = mljax.splits.holdout(jax.random.key(0), 60)
    expected = mljax.sweep("mlknn", data.x, data.y, splits, **ONE).metrics["micro_f1"][:, 0]
    assert_array_equal(frame["value"], np.tile(expected, 5))
    assert_allclose(results.summary().loc[("arrays", "mlknn")], expected.mean(), rtol=1e-6)
    assert set(workspace.iterdir()) == before and len(repr(results).splitlines()) < 5
    assert results._repr_html_().count("<table>") == 5
    assert results.report("paper") == Path("paper/report.html")
    given = mljax.compare((data.x, data.y), "mlknn", splits=splits, **ONE)
    assert_array_equal(given.to_frame()["value"], expected)


def test_own_metrics_choose_and_are_reported():
    def misses(y, predicted, *, where):
        return 1 - f1_score(y[where], predicted[where], average="micro")

    misses.higher_is_better = False
    options = {"data": "one.arff", "learners": ("mlknn", {"k": [1, 5, 15]})}
    results = mljax.compare(metrics={"data": misses}, selection={"by": misses}, **options)
    usual = mljax.compare(**options, **ONE)
    assert results.chosen("one", "mlknn") == usual.chosen("one", "ML-KNN")
    assert_allclose(1 - results.to_frame()["value"], usual.to_frame()["value"], atol=1e-6)
    tables = results.report("paper").parent / "tables"
    assert "lower is better" in (tables / "data.tex").read_text()
    assert "Checksum" in (tables / "data--2.tex").read_text()


@pytest.mark.parametrize("out", [None, "out"])
def test_kept_predictions_give_the_metrics(out):
    y, tree = mljax.data.load("one.arff").y, DecisionTreeClassifier()
    learners = {"tree": (tree, {"max_depth": [1, None]}), "knn": "mlknn"}
    results = mljax.compare("one.arff", learners, keep_scores=True, out=out, **ONE)
    results = mljax.Comparison.read(out) if out else results
    for name in learners:
        predicted = results.predicted("one", name)
        assert predicted.shape == results.scores("one", name).shape == (5, 60, 3)
        found = mljax.metrics.micro_f1(y, predicted, where=~results.splits("one"))
        assert_allclose(found, results.to_frame().query(f"learner == '{name}'")["value"], 1e-6)


def test_scores_that_are_missing_or_damaged_are_recomputed():
    with pytest.raises(ValueError, match="keep_scores"):
        mljax.compare("one.arff", "prior", out="out", **ONE).scores("one", "prior")
    for _ in range(2):
        with pytest.warns(UserWarning, match="prior will be recomputed on one: its scores"):
            results = mljax.compare("one.arff", "prior", out="out", keep_scores=True, **ONE)
        assert results.scores("one", "prior").shape == (5, 60, 3)
        next(Path("out/cells").glob("*.npz")).write_bytes(b"")


def test_a_changed_object_is_recomputed_and_an_equal_one_is_not(workspace):
    def run(offset):
        mljax.compare("one.arff", [offset_learner(offset), "prior"], out="out", **ONE)
        return list(dict(sorted(snapshot(workspace / "out").items())).values())

    first = run(0.0)
    assert run(0.0) == first
    with pytest.warns(UserWarning, match="mine will be recomputed"):
        mine, prior = run(0.5)
    assert mine != first[0] and prior == first[1]


def test_each_version_of_a_learner_keeps_its_results(workspace):
    def run(version):
        learner = replace(offset_learner(0.0), version=version)
        mljax.compare("one.arff", learner, out="out", keep_scores=True, **ONE)
        return {path.read_bytes() for path in Path("out/cells").iterdir()}

    first = run(0)
    with pytest.warns(UserWarning, match="mine will be recomputed on one: its definition"):
        second = run(1)
    assert run(1) == second != first
    with pytest.warns(UserWarning, match="earlier results go to out.former"):
        run(2)
    assert {path.read_bytes() for path in Path("out/former").iterdir()} == first | second
    with pytest.raises(ValueError, match=r"version must be 0, 1, 2, …, but is '1\.0'"):
        run("1.0")


SCRIPT = """
import ctypes, dataclasses, enum, functools, threading, typing
import jax, jax.numpy as jnp, mljax, numpy as np, optax
from sklearn.ensemble import RandomForestClassifier
from mljax.runtime import fingerprint

TABLE, WORDS, LOCK = {"a": np.arange(3), "b": jnp.ones(2)}, {"x", "y", "z"}, threading.Lock()
POINTER = ctypes.c_void_p(29)  # It cannot be pickled.
class Params(typing.NamedTuple):
    weights: int
@dataclasses.dataclass
class Config:
    rate: float = 0.25
    @property
    def double(self): return 2 * self.rate
CONFIG = Config()
CONFIG.extra = 19
class Kind(enum.Enum):
    A = 11
@jax.custom_jvp
def smooth(x): return x
@smooth.defjvp
def _(primals, tangents): return primals[0], 7 * tangents[0]
@functools.partial(jax.jit, static_argnums=1)
def helper(x, n): return smooth(x) + 13 if n else helper(x, 1)
def fit(x, y, *, where, optimizer=optax.adam(0.01)):
    with LOCK:
        size = helper(x, 0) * TABLE["a"] * len(WORDS) * POINTER.value
        return Params(size * CONFIG.double * CONFIG.extra * Kind.A.value)
mine = mljax.Learner(name="mine", fit=fit, scores=mljax.llsf.scores, predict=jnp.round)
digest = fingerprint.of([mine, RandomForestClassifier(10)])
"""


@pytest.mark.slow
def test_a_fingerprint_outlasts_the_process_and_follows_every_edit():
    edits = [
        *[("arange(3)", "arange(4)"), ("ones(2)", "zeros(2)"), ('"z"', '"w"'), ("0.25", "0.5")],
        *[("19", "23"), ("29", "31")],
        *[("2 * self", "3 * self"), ("11", "12"), ("7 *", "8 *"), ("+ 13", "- 13")],
        *[("0.01", "0.02"), ("(10)", "(20)"), ("llsf", "br"), ("jnp.round", "jnp.floor")],
    ]
    sources = [SCRIPT, f"# A comment.\n{SCRIPT}", *(SCRIPT.replace(*edit) for edit in edits)]
    driver = f"for s in {sources!r}: exec(compile(s, 'script.py', 'exec')); print(digest)"
    first, second = (subprocess.check_output([sys.executable, "-c", driver]) for _ in range(2))
    assert first == second
    digests = first.split()
    assert digests[0] == digests[1] and len(set(digests)) == 1 + len(edits)


def test_a_learners_own_cache_is_no_edit():
    calls = []

    def fit(x, y, *, where):
        calls.append(1)

    learner = replace(offset_learner(0), fit=fit)
    mljax.compare("one.arff", learner, out="out", **ONE)
    count = len(calls)
    mljax.compare("one.arff", learner, out="out", **ONE)
    assert len(calls) == count > 0


def test_a_failure_warns_and_is_kept_unless_all_fail():
    with pytest.warns(UserWarning, match="mlknn on one failed: k must be below"):
        results = mljax.compare("one.arff", [("mlknn", {"k": 99}), "prior"], **ONE)
    assert list(results.failed) == [("one", "mlknn")] and len(results.to_frame()) == 5
    with pytest.raises(ValueError, match="k must be below"):
        mljax.compare("one.arff", ("mlknn", {"k": 99}), **ONE)


def test_zero_division_settles_rows_without_labels():
    data = mljax.data.load("one.arff")
    options = {"metrics": "example_f1", "keep_scores": True}
    assert "Some rows have no label in one" in mljax.compare(data, "llsf", **options).cautions[-1]
    for value in (0, 1):
        results = mljax.compare(data, "llsf", zero_division=value, **options)
        test, predicted = ~results.splits("one")[0], results.predicted("one", "llsf")[0]
        expected = f1_score(data.y[test], predicted[test], average="samples", zero_division=value)
        assert results.to_frame()["value"][0] == pytest.approx(expected)
        assert not any("no label" in line for line in results.cautions)


def test_named_values_and_every_setting():
    grid = {"optimizer": {"slow": optax.sgd(1e-4), "quick": optax.adam(0.1)}, "hidden": [[]]}
    results = mljax.compare("one.arff", ("mlp", grid), selection={"on": "none"}, **ONE)
    names = results.to_frame()["setting"].unique().tolist()
    assert names == ["hidden=[] optimizer=slow", "hidden=[] optimizer=quick"]
    assert "MLP optimizer=quick" in results.report("paper").read_text("utf-8")


def test_ranges_are_drawn_as_scikit_learn_draws_them():
    grid = {"beta": {"uniform": [1, 3]}, "alpha": {"log_uniform": [0.01, 1]}, "bias": [True, False]}
    document = {"data": "digits", "seed": 4, "learners": {"learner": "llsf", "grid": grid}}
    space = grid | {"beta": stats.uniform(1, 2), "alpha": stats.loguniform(0.01, 1)}
    [entry] = study_file.parse(document).learners
    assert entry.settings.settings == list(ParameterSampler(space, 20, random_state=4))


@pytest.mark.parametrize(
    ("axis", "message"),
    [
        ({"loguniform": [1, 2]}, "Did you mean 'log_uniform'"),
        ({"log_uniform": [-3, 1]}, "not their logarithms"),
        ({"uniform": [2, 1]}, "low to high"),
        ({"integers": [1, 2.5]}, "two whole numbers"),
        ({"low": 1, "high": 2}, "or a range"),
    ],
)
def test_bad_ranges(axis, message):
    with pytest.raises(ValueError, match=message):
        study_file.parse(
            {"data": "digits", "learners": {"learner": "llsf", "grid": {"beta": axis}}}
        )


class Memoriser:
    """It overlooks `where`."""

    offset = 0

    def fit(self, x, y, where=None):
        return x, y

    def scores(self, params, x):
        return params[1][((x[:, None] - params[0]) ** 2).sum(2).argmin(1)] + self.offset

    def predict(self, params, x):
        return self.scores(params, x) > 0.5


def test_a_learner_that_sees_its_test_labels_is_warned_of():
    with pytest.warns(UserWarning, match="Memoriser learns from its test rows"):
        mljax.compare("one.arff", Memoriser(), **ONE)


def test_an_edit_reaches_code_that_was_already_compiled():
    data, cut, weight = mljax.data.load("one.arff"), [-99.0], [1]
    predict = jax.jit(lambda params, x: x[:, :3] > cut[0])

    def share(y, predicted, *, where):
        return weight[0] * predicted.mean(where=where[:, None])

    def measured(learner):
        result = mljax.sweep(learner, data.x, data.y, np.arange(60) < 40, metrics=share)
        return result.metrics["share"]

    learner, memoriser = replace(offset_learner(0), predict=predict), Memoriser()
    assert measured(learner) == 1
    weight[0] = 2
    assert measured(learner) == 2
    cut[0] = 99.0
    assert measured(learner) == 0 < measured(memoriser)
    memoriser.offset = -9
    assert measured(memoriser) == 0


def test_metrics_without_a_mask_and_under_a_losss_name():
    metrics = {
        "micro_f1": "micro_f1",
        "theirs": partial(f1_score, average="micro"),
        "hamming_loss": "hamming_loss",
        "my_error": lambda y, predicted, *, where: (y != predicted).mean(),
    }
    splits = {"kind": "kfold", "folds": np.int64(7)}  # Of unequal sizes, and so padded.
    results = mljax.compare("one.arff", ["llsf", "prior"], metrics=metrics, splits=splits)
    means = results.summary().to_numpy()
    assert_allclose(means[:, 1::2], means[:, ::2], rtol=1e-6)
    assert "my_error ↓" in results._repr_html_()


def test_splits_that_repeat_are_named_and_tested_once():
    tree, train = DecisionTreeClassifier(max_depth=2), np.arange(60) < 40
    results = mljax.compare(
        "one.arff", {"tree": tree, "p": "prior"}, splits=[train] * 3, control=tree, **ONE
    )
    page = results.report("paper").read_text("utf-8")
    assert "2 of the splits repeat" in page and "A single split cannot show" in page
    assert "DecisionTreeClassifier(max_depth=2)" in page


X, Y = np.ones((9, 2)), np.eye(9, 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"data": X}, r"a pair \(x, y\)"),
        ({"data": (X, Y[1:])}, "rows × labels"),
        ({"data": (X * np.nan, Y)}, "missing values"),
        ({"groups": "patient"}, "is for reading a file"),
        ({"groups": [1, 2]}, "each of 9 rows"),
        ({"splits": np.ones((2, 5), bool)}, r"shape \(splits, 9\)"),
        ({"splits": 5}, "or a dict such as"),
        ({"learners": "sklearn.svm.SVC"}, "write sklearn.svm:SVC"),
        ({"learners": ("mlknn", ({"k": [1, 2]},))}, "ParameterGrid"),
        ({"learners": Memoriser}, "Give an instance"),
        ({"splits": {"fold": 3}}, "Did you mean 'folds'"),
        ({"learners": [DecisionTreeClassifier] * 2}, "a dict by name"),
        ({"control": "mlknn"}, "Unknown control"),
        ({"metrics": lambda y, predicted, where: predicted.sum(0)}, "^The metric .* one number"),
        ({"learners": offset_learner(threading.Lock()), "workers": 2}, "cannot be pickled"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        mljax.compare(**{"data": (X, Y), "learners": "prior"} | arguments)
