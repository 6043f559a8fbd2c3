"""scikit-learn estimators as learners, against scikit-learn's own loops."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

import mljax
from mljax import checks
from tests.samples import masks, noisy

pytestmark = pytest.mark.usefixtures("quick_compile")

X, Y = noisy()
MASKS = masks(len(X))
FOREST = ExtraTreesClassifier(5, random_state=3)
ESTIMATORS = [
    FOREST,
    KNeighborsClassifier(),
    RidgeClassifier(),
    Ridge(),
    SVC(),
    LogisticRegression(),
    make_pipeline(StandardScaler(), LogisticRegression()),
    OneVsRestClassifier(LogisticRegression()),
    MultiOutputClassifier(LogisticRegression()),
    ClassifierChain(LogisticRegression()),
]


def swept(estimator, x=X, y=Y, **options):
    return mljax.sweep(estimator, x, y, MASKS, metrics="micro_f1", keep_scores=True, **options)


@pytest.mark.parametrize(
    "estimator",
    [
        FOREST,
        make_pipeline(StandardScaler(), ClassifierChain(LogisticRegression())),
        GridSearchCV(MultiOutputClassifier(SVC()), {"estimator__C": [0.1, 1]}, cv=2),
        GridSearchCV(OneVsRestClassifier(SVC()), {"estimator__C": [0.1, 1, 9]}, scoring="f1_micro"),
    ],
)
def test_a_multi_label_estimator_gives_its_own_cross_validation(estimator):
    expected = cross_val_score(estimator, X, Y, cv=mljax.splits.to_cv(MASKS), scoring="f1_micro")
    assert_allclose(swept(estimator).metrics["micro_f1"][:, 0], expected, rtol=1e-12)


def test_a_forests_scores_are_its_probabilities():
    fitted = clone(FOREST).fit(X[MASKS[1]], Y[MASKS[1]])
    assert_array_equal(swept(FOREST).scores[1, 0], np.array(fitted.predict_proba(X))[..., 1].T)


@pytest.mark.parametrize("kind", [SVC, LogisticRegression])
def test_any_other_gets_a_copy_for_each_label_and_its_parameters_are_the_grid(kind):
    result = swept(kind, grid={"C": [0.01, 3]})
    for column, c in enumerate([0.01, 3]):
        fitted = OneVsRestClassifier(kind(C=c)).fit(X[MASKS[0]], Y[MASKS[0]])
        score = getattr(fitted, "predict_proba", fitted.decision_function)
        assert_allclose(result.scores[0, column], score(X), atol=1e-12)
        assert_array_equal(result.predicted[0, column], fitted.predict(X))
    with pytest.raises(ValueError, match="Did you mean 'C'"):
        swept(kind, grid={"c": [1]})


@pytest.mark.filterwarnings("ignore:Label .* is present in all")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_constant_labels_and_a_single_label(estimator):
    y = np.column_stack([np.zeros(len(Y), int), Y[:, 0], np.ones(len(Y), int), Y[:, 1]])
    for labels in (y, y[:, :3]):
        result = swept(estimator, y=labels)
        assert not result.predicted[..., 0].any() and result.predicted[..., 2].all()
        assert (result.scores[..., 0] < result.scores[..., 2]).all()
        assert (result.predicted[..., 1] == Y[:, 0]).mean() > 0.75
    scores = swept(estimator, y=Y[:, :1]).scores[0, 0, :, 0]
    assert np.corrcoef(scores, Y[:, 0])[0, 1] > 0.5


def test_it_sees_only_its_splits_training_rows():
    seen = []

    class Spy(ClassifierMixin, BaseEstimator):
        def fit(self, x, y):
            seen.append(x)
            return self

        def predict(self, x):
            return np.ones(len(x))

    swept(Spy(), y=Y[:, :1])
    for rows, mask in zip(seen, MASKS, strict=True):
        assert_array_equal(rows, X[mask])


def test_an_unset_random_state_follows_the_key():
    forest = make_pipeline(ExtraTreesClassifier(3))
    first, again, other = (swept(forest, key=jax.random.key(seed)).scores for seed in (0, 0, 1))
    assert_array_equal(first, again)
    assert (first != other).any() and forest[0].random_state is None


def test_a_convergence_warning_is_reported_as_such(recwarn):
    result = swept(LogisticRegression(), grid={"max_iter": [1, 100]})
    assert result.converged.tolist() == [[False, True]] * 2 and not recwarn


@pytest.mark.parametrize("estimator", [SVC(), GaussianNB(), FOREST], ids=repr)
def test_sparse_features(estimator, monkeypatch):
    x = np.where(np.abs(X) > 1, X, 0)
    expected = swept(estimator, x).scores
    monkeypatch.setattr(checks.arrays, "_dense_entries", lambda: 0)
    monkeypatch.setattr(checks.arrays, "_is_better_sparse", lambda *_: True)
    assert_allclose(swept(estimator, sparse.csr_array(x)).scores, expected, atol=1e-9)


def test_select_keeps_the_fitted_estimators():
    result = mljax.select(Ridge(), X, Y, MASKS, grid={"alpha": [1, 1e9]}, keep_params=True)
    [fitted] = result.params[1].estimators
    assert_allclose(fitted.coef_, Ridge().fit(X[MASKS[1]], Y[MASKS[1]]).coef_)


@pytest.mark.parametrize(
    ("given", "message"), [(StandardScaler, "no predict"), (OneVsRestClassifier, "an instance")]
)
def test_what_cannot_be_a_learner(given, message):
    with pytest.raises(ValueError, match=message):
        swept(given)


@pytest.mark.parametrize("varying", [1, 3])
@pytest.mark.parametrize("inner", [LinearSVC(random_state=0), LogisticRegression()], ids=repr)
def test_one_vs_rest_is_one_copy_for_each_label_even_with_constant_labels(inner, varying):
    x, y = noisy()
    y = np.c_[np.zeros(len(y)), y[:, :varying], np.ones(len(y))]
    plain, wrapped = (
        mljax.sweep(estimator, x, y, np.arange(len(y)) < 90, keep_scores=True)
        for estimator in (inner, make_pipeline(OneVsRestClassifier(inner)))
    )
    np.testing.assert_allclose(wrapped.scores, plain.scores, atol=1e-8)
    np.testing.assert_array_equal(wrapped.predicted, plain.predicted)


def test_a_constant_label_ranks_beyond_the_margins_of_an_estimator_that_takes_all_labels():
    x, y = noisy()
    y = np.c_[np.zeros(len(y)), y, np.ones(len(y))]
    scores = mljax.sweep(RidgeClassifier(), x, y, np.arange(len(y)) < 90, keep_scores=True).scores
    assert (scores.argmin(-1) == 0).all() and (scores.argmax(-1) == y.shape[1] - 1).all()
