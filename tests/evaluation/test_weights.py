"""Row weights and unknown labels in sweeps, selection and the estimators."""

from functools import partial

import jax
import numpy as np
import pytest
from sklearn import config_context
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.utils.validation import has_fit_parameter

import mljax
from mljax import br, estimators, forest, llsf, metrics, mlknn, thresholds
from tests.samples import masks, noisy

pytestmark = pytest.mark.usefixtures("quick_compile")
close = partial(np.testing.assert_allclose, atol=1e-5, equal_nan=False)

X, Y = noisy(n=90, d=4, labels=3)
SPLITS, KEY, RNG = masks(len(X)), jax.random.key(0), np.random.default_rng(0)
COPIES, KNOWN = RNG.integers(0, 4, len(X)), RNG.random(Y.shape) < 0.7
GAPS, BOTH = np.where(KNOWN, Y, np.nan), {"sample_weight": COPIES, "known": KNOWN}


def test_a_sweep_fits_and_measures_with_them():
    names = ["macro_f1", "recall@2", "mean_average_precision"]
    result = mljax.sweep("mlknn", X, GAPS, SPLITS, grid={"k": [3, 7]}, metrics=names, **BOTH)
    for (split, train), (setting, k) in zip(enumerate(SPLITS), enumerate([3, 7]), strict=True):
        params, rows = mlknn.fit(X, Y, where=train, k=k, **BOTH), {"where": ~train, **BOTH}
        scores = mlknn.scores(params, X)
        expected = [
            metrics.macro_f1(Y, scores >= 0.5, **rows),
            metrics.recall_at_k(Y, scores, k=2, **rows),
            metrics.mean_average_precision(Y, scores, **rows),
        ]
        close([result.metrics[name][split, setting] for name in names], expected)


@pytest.mark.slow
def test_the_threshold_rule_gets_them_too():
    options = {"grid": {"trees": [10]}, "threshold": "scut", "keep_scores": True, "key": KEY}
    result = mljax.sweep("forest", X, GAPS, SPLITS[:1], **options, **BOTH)
    params = forest.fit(X, Y, where=SPLITS[0], key=jax.random.fold_in(KEY, 0), trees=10, **BOTH)
    cut = thresholds.scut(Y, params.loo, where=SPLITS[0], **BOTH)
    assert (result.predicted[0, 0] == thresholds.apply(cut, forest.scores(params, X))).all()


@pytest.mark.parametrize("scale", ["standard", "minmax"])
def test_whole_weights_equal_repeated_rows_through_imputing_and_scaling(scale):
    x, rows = np.where(np.eye(90, 4) > 0, np.nan, X), np.repeat(np.arange(90), COPIES)
    sweep = partial(mljax.sweep, "llsf", scale=scale, impute=True)
    found = sweep(x, Y, SPLITS, sample_weight=COPIES).metrics
    for name, values in sweep(x[rows], Y[rows], SPLITS[:, rows]).metrics.items():
        close(found[name], values)


@pytest.mark.slow
def test_selection_sees_only_known_cells():
    select = partial(mljax.select, "mlknn", X, grid={"k": [1, 9]}, threshold="pcut", **BOTH)
    first, second = select(GAPS, SPLITS), select(np.where(KNOWN, Y, 1 - Y), SPLITS)
    close(first.validation, second.validation, atol=0)
    close(first.metrics["micro_f1"], second.metrics["micro_f1"], atol=0)
    assert not np.allclose(first.validation, select(Y, SPLITS, known=None).validation)


def test_users_learners_and_metrics_get_what_they_name():
    def fit(x, y, *, where, sample_weight=None):
        return llsf.fit(x, y, where=where, sample_weight=sample_weight)

    own = mljax.Learner(name="own", fit=fit, scores=llsf.scores, predict=llsf.predict)
    both = {"ours": "micro_f1", "theirs": partial(f1_score, average="micro")}
    found = mljax.sweep(own, X, Y, SPLITS, metrics=both, sample_weight=COPIES).metrics
    expected = mljax.sweep("llsf", X, Y, SPLITS, sample_weight=COPIES).metrics["micro_f1"]
    close([found["ours"], found["theirs"]], [expected, expected])


def test_scikit_learns_estimators_get_them():
    result = mljax.sweep(LogisticRegression(), X, GAPS, SPLITS[:1], keep_scores=True, **BOTH)
    for label, rows in enumerate(KNOWN.T & SPLITS[0]):
        peer = LogisticRegression().fit(X[rows], Y[rows, label], sample_weight=COPIES[rows])
        close(result.scores[0, 0, :, label], peer.predict_proba(X)[:, 1])
    trees = partial(mljax.sweep, ExtraTreesClassifier(10), X, splits=SPLITS, known=KNOWN)
    close(trees(y=GAPS).metrics["label_f1"], trees(y=Y).metrics["label_f1"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"learner": KNeighborsClassifier()}, "KNeighborsClassifier cannot take row weights"),
        ({"metrics": partial(f1_score, average="micro")}, "f1_score.* cannot take unknown labels"),
        ({"threshold": lambda y, scores, where: None}, "threshold rule cannot take row weights"),
        ({"sample_weight": SPLITS[0]}, "Split 0 has no test row that counts"),
        ({"known": KNOWN & ~SPLITS[1, :, None]}, "Split 1 has no training row that counts"),
        ({"sample_weight": -COPIES}, "not negative"),
        ({"known": KNOWN.T}, "shape of y"),
        ({"grid": {"sample_weight": [COPIES]}}, "Unknown"),
    ],
)
def test_what_would_be_overlooked_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        mljax.sweep(**{"learner": "mlknn", "x": X, "y": Y, "splits": SPLITS} | BOTH | change)


@pytest.mark.slow
def test_estimators_take_weights_as_scikit_learn_expects():
    model = estimators.BR(class_weight="balanced").fit(X, GAPS, COPIES, known=KNOWN)
    expected = br.scores(br.fit(X, Y, class_weight="balanced", **BOTH), X)
    close(model.decision_function(X), expected, atol=0.05)
    folds = [(np.flatnonzero(train), np.flatnonzero(~train)) for train in (COPIES < 2, COPIES > 1)]
    with config_context(enable_metadata_routing=True):
        model = estimators.MLkNN(k=3).set_fit_request(sample_weight=True, known=True)
        found = cross_val_predict(model, X, Y, cv=folds, params=BOTH, method="predict")
    params = mlknn.fit(X, Y, k=3, where=COPIES > 1, **BOTH)
    assert (found == mlknn.predict(params, X))[COPIES < 2].all()


@pytest.mark.parametrize("name", estimators.__all__)
def test_an_estimator_takes_what_its_learner_does(name):
    model = getattr(estimators, name)()
    for keyword, value in BOTH.items():
        takes = getattr(mljax, model._learner).LEARNER.takes(keyword)
        assert has_fit_parameter(model, keyword) == takes
        if not takes:
            with pytest.raises(ValueError, match=f"^{name} cannot take .* can: mlknn, br"):
                model.fit(X, Y, **{keyword: value})


@pytest.mark.parametrize("metric", [None, metrics.micro_f1])
def test_a_routed_search_never_scores_an_unknown_cell(metric):
    with config_context(enable_metadata_routing=True):
        model = estimators.MLkNN().set_fit_request(known=True).set_score_request(known=True)
        scoring = metric and make_scorer(metric).set_score_request(known=True)
        search = GridSearchCV(model, {"k": [3]}, scoring=scoring, cv=2, error_score="raise")
        found = [search.fit(X, y, known=KNOWN).best_score_ for y in (Y * KNOWN, Y | ~KNOWN)]
    assert 0 < found[0] == found[1]


def test_a_label_that_is_true_only_on_weightless_rows_is_constant():
    weight = 1.0 - Y[:, 0]
    result = mljax.sweep(SVC(), X, Y, SPLITS[:1], sample_weight=weight, keep_scores=True)
    assert (result.scores[0, 0].argmin(1) == 0).all()
