import inspect
import pickle
import warnings
from functools import cache

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import f1_score, get_scorer, make_scorer, roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import mljax
from mljax import estimators, learners, mlknn
from mljax.estimators import BR, LLSF, MLP, KernelRidge, MLkNN
from tests.learners.standard import KEY, QUERIES, X, Y
from tests.models.support import compilations

pytestmark = pytest.mark.usefixtures("quick_compile")

ROWS = 57  # Padded to the 64 of X, so that the estimators and the learners share compilations.
CAPACITIES = ("max_k", "max_clusters", "max_sets", "max_true")
CLASSES = {
    getattr(estimators, title)._learner: getattr(estimators, title) for title in estimators.__all__
}
X, QUERIES = np.float32(X), np.float32(QUERIES)
each = pytest.mark.parametrize("name", CLASSES)


@cache
def fitted(name):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return CLASSES[name]().fit(X[:ROWS], Y[:ROWS])


def test_every_learner_has_an_estimator():
    assert CLASSES.keys() == learners.NAMES.keys() and len(CLASSES) == len(estimators.__all__)


@each
def test_hyperparameters_and_defaults_are_the_learners(name):
    estimator = CLASSES[name]()
    signature = inspect.signature(learners.get(estimator._learner).fit).parameters
    defaults = {
        key: parameter.default
        for key, parameter in signature.items()
        if key
        not in (
            "x",
            "y",
            "key",
            "where",
            "sample_weight",
            "known",
            "groups",
            "shared",
            "weights",
            *CAPACITIES,
        )
    }
    keywords = estimator._keywords()
    keywords.pop("key", None)
    assert keywords == defaults


@each
def test_an_estimator_is_its_learner(name):
    model = fitted(name)
    learner = learners.get(model._learner)
    if name in ("kernel_ridge", "auto"):  # They take no padding.
        params = learner.fit(X[:ROWS], Y[:ROWS], key=KEY)
    else:
        params = learner.fit(X, Y, key=KEY, where=np.arange(len(X)) < ROWS)
    # In the estimator's blocks, since another height may round differently.
    scores = np.vstack([learner.scores(params, block) for block in np.split(QUERIES, 4)])
    predicted = model.predict(QUERIES)
    assert_array_equal(predicted, learner.predict(params, QUERIES))
    margins, plain = (
        model.decision_function(QUERIES),
        scores - np.float32(learner.threshold(params)),
    )
    assert_array_equal(margins > 0, predicted)
    assert_allclose(
        margins, np.where(predicted, np.maximum(plain, 0), np.minimum(plain, 0)), atol=1e-6
    )
    assert hasattr(model, "predict_proba") == (
        name in ("mlknn", "iblr", "learned_mlknn", "lp", "cml", "mldt", "forest", "auto")
    )


@each
def test_pickle_save_and_clone(name, tmp_path):
    model = fitted(name)
    copy = pickle.loads(pickle.dumps(model))
    assert_array_equal(copy.decision_function(QUERIES), model.decision_function(QUERIES))
    mljax.save(tmp_path / "m", model.params_)
    scores = learners.get(model._learner).scores
    assert_array_equal(scores(mljax.load(tmp_path / "m"), QUERIES), scores(model.params_, QUERIES))
    with pytest.raises(NotFittedError):
        clone(model).predict(QUERIES)


@pytest.mark.matrix
@each
def test_new_batch_sizes_compile_nothing(name):
    model, x = fitted(name), np.resize(X, (2100, X.shape[1]))
    for rows in (1, 100, 1000):
        model.predict(x[:rows])
    with compilations() as seen:
        for rows in (*range(2, 70, 3), 300, 513, 1025, 2100):
            model.predict(x[:rows])
            model.decision_function(x[:rows].astype(float))
    assert seen == []


def test_folds_of_unequal_size_share_one_compilation():
    x = np.resize(X, (200, 7))
    with compilations() as first:
        MLkNN().fit(x[:130], np.resize(Y, (130, 3)))
    with compilations() as later:
        for rows in (131, 160, 192):
            MLkNN().fit(x[:rows], np.resize(Y, (rows, 3)))
    assert first and not later


def test_padding_has_no_effect_and_s_is_the_smoothing():
    expected = mlknn.scores(mlknn.fit(X[:ROWS], Y[:ROWS], k=3, smoothing=0.3), QUERIES)
    assert_array_equal(MLkNN(3, 0.3).fit(X[:ROWS], Y[:ROWS]).predict_proba(QUERIES), expected)
    with pytest.raises(ValueError, match=r"^s must be positive"):
        MLkNN(s=0).fit(X, Y)
    with pytest.raises(ValueError, match="below the number of training rows, 10"):
        MLkNN(k=10).fit(X[:10], Y[:10])


def test_a_users_function_sees_no_padding():
    seen = set()

    def loss(y, logits, *, where):
        seen.add(len(y))
        return ((y - logits) ** 2).mean()

    MLP(loss=loss, hidden=()).fit(X[:ROWS], Y[:ROWS])
    assert seen == {ROWS}


def test_a_row_is_not_its_own_neighbour():
    model = MLkNN(k=1).fit([[0], [1], [10], [11]], [[1], [0], [1], [0]])
    assert model.predict_proba([[0.1]]).tolist() == [[0.25]]


def test_labels_predicted_at_or_below_the_threshold_have_positive_decisions():
    tied = MLkNN(k=1).fit(
        [[0], [1], [10], [11], [20], [21], [30], [31]], np.c_[[1, 1, 0, 0, 1, 0, 0, 1]]
    )
    assert tied.predict_proba([[0]]) == 0.5
    assert tied.predict([[0]]) == 1 and tied.decision_function([[0]]) > 0

    model = pickle.loads(pickle.dumps(fitted("kernel_ridge")))
    model.params_ = model.params_._replace(threshold=np.float32(9), floor=np.float32(-9))
    assert_array_equal(model.predict(QUERIES).sum(1), 1)
    assert_array_equal(model.decision_function(QUERIES) > 0, model.predict(QUERIES))


@pytest.mark.slow
def test_an_svm_has_probabilities_only_if_fitted_for_them():
    model = BR(probability=True).fit(X, Y)
    assert_array_equal(model.predict_proba(QUERIES) > 0.5, model.predict(QUERIES))
    assert_allclose(model.decision_function(QUERIES), model.predict_proba(QUERIES) - 0.5)
    assert not hasattr(BR().fit(X, Y).set_params(probability=True), "predict_proba")
    assert hasattr(estimators.LIFT(probability=True), "predict_proba")


def test_pandas_and_sparse_input():
    expected = LLSF().fit(X, Y).decision_function(QUERIES)
    for kind in (sparse.csr_matrix, sparse.lil_matrix, sparse.coo_array):
        model = LLSF().fit(kind(X), kind(Y))
        assert_array_equal(model.decision_function(kind(QUERIES)), expected)
    frame, queries = (pd.DataFrame(x, columns=list("abcdefgh")) for x in (X, QUERIES))
    model = LLSF().fit(frame, pd.DataFrame(Y).astype({0: bool, 1: "Int64"}))
    assert_array_equal(model.decision_function(queries), expected)
    with pytest.raises(ValueError, match="same order"):
        model.predict(queries[list("badcefgh")])


@pytest.mark.parametrize("spell", [lambda y: y > 0, lambda y: 2 * y - 1, lambda y: y * 1.0])
def test_predictions_are_written_as_the_labels_were(spell):
    expected = spell(LLSF().fit(X, Y).predict(QUERIES))
    assert_array_equal(LLSF().fit(X, spell(Y)).predict(QUERIES), expected, strict=True)


def test_other_targets_are_refused_and_leave_no_model():
    model = LLSF().fit(X, Y)
    with pytest.raises(ValueError, match="values 0, 2"):
        model.fit(X, 2 * Y)
    with pytest.raises(NotFittedError):
        model.predict(QUERIES)


def test_grid_search_over_a_pipeline_agrees_with_a_loop():
    folds = list(KFold(3).split(X))
    search = GridSearchCV(
        make_pipeline(StandardScaler(), MLkNN()),
        {"mlknn__k": [1, 10]},
        scoring="f1_micro",
        cv=folds,
    ).fit(X, Y)
    for k, mean in zip([1, 10], search.cv_results_["mean_test_score"], strict=True):
        values = []
        for train, test in folds:
            x = StandardScaler().fit(X[train]).transform(X)
            params = mlknn.fit(x, Y, where=np.isin(np.arange(len(X)), train), k=k)
            values.append(f1_score(Y[test], mlknn.predict(params, x)[test], average="micro"))
        assert mean == pytest.approx(np.mean(values))


def test_two_labels_are_not_taken_for_two_classes():
    y, folds = Y[:, :2], KFold(2)
    scoring = {
        "margins": get_scorer("roc_auc"),
        "probabilities": make_scorer(roc_auc_score, response_method="predict_proba"),
    }
    result = cross_validate(MLkNN(), X, y, scoring=scoring, cv=folds, error_score="raise")
    held_out = cross_val_predict(MLkNN(), X, y, cv=folds, method="predict_proba")
    expected = [roc_auc_score(y[test], held_out[test]) for _, test in folds.split(X)]
    assert_allclose(result["test_probabilities"], expected)
    assert_allclose(result["test_margins"], expected)


def test_unconverged_fits_warn_and_name_the_labels():
    with pytest.warns(ConvergenceWarning, match="4 of 4 labels: 'p', 'q', 'r', 's'.*max_steps"):
        BR(max_steps=1).fit(X, pd.DataFrame(Y, columns=list("pqrs")))
    with pytest.warns(ConvergenceWarning, match="LLSF.*Lower alpha"):
        LLSF(alpha=100).fit(X, Y)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        BR().fit(X, Y)


def test_random_state_decides_a_randomised_fit():
    def first_layer(random_state):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            return MLP(random_state=random_state).fit(X, Y).params_.layers[0].weights

    assert_array_equal(first_layer(1), first_layer(np.int64(1)))
    assert_array_equal(*(first_layer(np.random.RandomState(1)) for _ in range(2)))
    assert (first_layer(1) != first_layer(2)).any()
    assert (first_layer(None) != first_layer(None)).any()


def test_a_float64_fit_keeps_its_precision_when_x64_is_off():
    with jax.enable_x64():
        model = LLSF().fit(X.astype(float), Y)
        expected = model.decision_function(QUERIES)
    assert expected.dtype == np.float64
    copy = pickle.loads(pickle.dumps(model))
    assert_array_equal(copy.decision_function(QUERIES), expected, strict=True)


def test_kernel_ridge_classifies_a_vector_of_classes():
    classes = np.array(["a", "b", "c"])[X[:ROWS, :3].argmax(1)]
    assert KernelRidge().fit(X[:ROWS], classes).score(X[:ROWS], classes) > 0.9


ONE_NEIGHBOUR = {
    f"check_sample_weight_equivalence_on_{kind}_data": "ML-KNN's weights do not change its search"
    for kind in ("dense", "sparse")
}


# The estimators share all that these check. experiments/estimator_checks.py runs them on each.
@parametrize_with_checks([MLkNN(k=3)], expected_failed_checks=lambda _: ONE_NEIGHBOUR)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_plus_minus_labels_are_warned_of_since_scorers_misread_them():
    try:
        assert f1_score(2 * Y - 1, 1 - 2 * Y, average="micro") == 1
    except ValueError as error:  # Older releases of scikit-learn refuse them instead.
        assert "Unknown label type" in str(error)
    with pytest.warns(UserWarning, match="Pass y > 0"):
        MLkNN().fit(X, 2 * Y - 1)
