import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist, pdist
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import f1_score, jaccard_score, label_ranking_average_precision_score

import mljax
from mljax import kernel_ridge, metrics
from mljax.ops.sparse import Rows, from_scipy
from mljax.solvers.kernel import kernels, ridge

ROWS = 60
KERNELS = [(2, 0.5), (2, 1), (2, 2), (2, 4), (1, 1), (1, 3)]
RIDGES = [0.03, 0.1, 0.3, 1, 3]


def problem(seed=0, density=1.0):
    """Training rows, their labels from common to rare, and queries."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(ROWS + 20, 6)) * (rng.random((ROWS + 20, 6)) < density)
    signal = np.sin(x @ rng.normal(size=(6, 4)) / 2) + rng.normal(0, 0.3, (ROWS + 20, 4))
    y = signal > np.diag(np.quantile(signal, [0.4, 0.6, 0.8, 0.9], axis=0))
    return x[:ROWS], y[:ROWS], x[ROWS:]


def regression(x, y, queries, power, width, ridge):
    """Leave-one-out scores by refitting without each row, and the queries' scores."""
    median, means = np.median(pdist(x)), y.mean(0)
    gram, cross = (np.exp(-width * (cdist(a, x) / median) ** power) for a in (x, queries))
    loo = np.empty(y.shape)
    for row, rest in enumerate(~np.eye(len(x), dtype=bool)):
        system = gram[rest][:, rest] + ridge * np.eye(len(x) - 1)
        loo[row] = gram[row, rest] @ np.linalg.solve(system, y[rest] - means) + means
    model = KernelRidge(alpha=ridge, kernel="precomputed").fit(gram, y - means)
    return loo, model.predict(cross) + means


def decisions(scores, threshold, floor=0):
    return (scores > threshold) | ((scores == scores.max(1, keepdims=True)) & (scores > floor))


def overlap(y, predicted):
    accuracy = jaccard_score(y, predicted, average="samples", zero_division=0)
    return accuracy + f1_score(y, predicted, average="micro")


@pytest.mark.parametrize("density", [1.0, 0.25])
def test_the_first_stage_follows_the_recipe(density):
    x, y, queries = problem(1, density)
    params = kernel_ridge.fit(x, y, second_stage=False)
    scores, predicted = kernel_ridge.scores(params, queries), kernel_ridge.predict(params, queries)

    if density < 0.3:
        x, queries = (a / np.linalg.norm(a, axis=1, keepdims=True).clip(1e-9) for a in (x, queries))
    fits = {
        (*k, r): regression(x, y, queries, *k, r) for k, r in itertools.product(KERNELS, RIDGES)
    }
    best = min(fits, key=lambda setting: np.square(fits[setting][0] - y).sum())
    loo, expected = fits[best]
    np.testing.assert_allclose(list(kernel_ridge.chosen(params).values()), best, rtol=1e-6)
    np.testing.assert_allclose(kernel_ridge.loo_scores(params), loo, atol=1e-4)
    np.testing.assert_allclose(scores, expected, atol=1e-4)

    threshold = float(kernel_ridge.threshold(params))
    most = max(overlap(y, decisions(loo, t)) for t in np.linspace(0.1, 0.575, 20))
    assert overlap(y, decisions(loo, threshold)) == pytest.approx(most)
    np.testing.assert_array_equal(predicted, decisions(expected, threshold))


def test_the_second_stage_follows_its_formulas():
    powers = set()
    for seed in range(4):
        x, y, queries = problem(seed)
        params = kernel_ridge.fit(x, y)
        setting = {name: float(value) for name, value in kernel_ridge.chosen(params).items()}
        loo, scores = regression(x, y, queries, **setting)

        means = y.mean(0)
        centred = loo - means
        mixing = np.linalg.solve(centred.T @ centred + 30 * np.eye(4), centred.T @ (y - loo))
        loo, scores = (s + (s - means) @ mixing for s in (loo, scores))
        frequency = means + 1 / ROWS
        rarity = np.average(frequency, weights=means) / frequency
        power = max(
            [0, 0.1, 0.2, 0.3],
            key=lambda a: round(label_ranking_average_precision_score(y, loo * rarity**a), 9),
        )
        powers.add(power)
        np.testing.assert_allclose(kernel_ridge.loo_scores(params), loo * rarity**power, atol=1e-4)
        np.testing.assert_allclose(
            kernel_ridge.scores(params, queries), scores * rarity**power, atol=1e-4
        )
    assert len(powers) > 1


def test_rows_may_get_no_label_when_the_training_rows_often_have_none():
    x, y, _ = problem()
    unlabelled = np.arange(ROWS) < 30
    x[unlabelled] += 3
    y = (y | [True, False, False, False]) & ~unlabelled[:, None]
    near = x[10:30] + 0.3
    assert not kernel_ridge.predict(kernel_ridge.fit(x, y), near).any()
    assert kernel_ridge.predict(kernel_ridge.fit(x, y, second_stage=False), near).any()


def test_constant_labels_are_predicted_as_they_are():
    x, y, queries = problem()
    y[:, 0], y[:, 1] = True, False
    for labels in (y, y & False):
        predicted = np.asarray(kernel_ridge.predict(kernel_ridge.fit(x, labels), queries))
        assert (predicted[:, :2] == labels[0, :2]).all()


def test_shifting_and_scaling_the_features_changes_nothing():
    x, y, queries = (np.round(4 * a) if a.dtype == float else a for a in problem())
    expected = kernel_ridge.scores(kernel_ridge.fit(x, y), queries)
    for move in (lambda a: a + 10_000, lambda a: a * 1e6, lambda a: a * 1e-6):
        moved = kernel_ridge.scores(kernel_ridge.fit(move(x), y), move(queries))
        np.testing.assert_allclose(moved, expected, atol=1e-4)


def test_a_far_query_gets_the_same_scores_when_its_distances_overflow():
    x, y, queries = problem()
    params = kernel_ridge.fit(x, y)
    scores = jax.jit(kernel_ridge.scores)  # Concrete features this large are refused.
    far, overflowing = (scores(params, queries * scale) for scale in (1e6, 1e30))
    np.testing.assert_array_equal(overflowing, far)


@pytest.mark.slow
def test_gradients_match_finite_differences(x64):
    x, y, _ = problem()
    train = np.arange(ROWS) < 45
    x[45], x[1] = x[2], x[0]  # A query on a training row, and a duplicate among those.
    direction = np.random.default_rng(0).normal(size=x.shape) * (np.arange(ROWS) % 45 > 2)[:, None]

    @jax.jit
    @jax.value_and_grad
    def validation(point, where):
        moved = x + point[3] * direction
        setting = dict(zip(("ridge", "width", "power"), point[:3], strict=True))
        params = kernel_ridge.fit(moved, y, where=where, **setting)
        scores = kernel_ridge.scores(params, moved)
        return metrics.soft.micro_f1(y, scores, temperature=0.1, threshold=0.4, where=~where)

    point = np.array([0.3, 1.5, 1.2, 0.0])
    differences = [
        (validation(point + step, train)[0] - validation(point - step, train)[0]) / 2e-6
        for step in 1e-6 * np.eye(4)
    ]
    assert np.abs(differences).min() > 1e-4
    np.testing.assert_allclose(validation(point, train)[1], differences, rtol=1e-5)
    for bad in ([-0.1, 1, 1, 0], [1, -1e-3, 1, 0], [9, 1, 2.1, 0]):
        assert np.isnan(validation(np.array(bad, float), train)[0])


def test_what_is_left_out_is_chosen():
    x, y, queries = problem(1)
    params = kernel_ridge.fit(x, y, width=0.7, ridge=0.2, second_stage=False)
    errors = {p: np.square(regression(x, y, queries, p, 0.7, 0.2)[0] - y).sum() for p in (1, 2)}
    expected = {"power": min(errors, key=errors.get), "width": 0.7, "ridge": 0.2}
    assert jax.tree.map(float, kernel_ridge.chosen(params)) == pytest.approx(expected)

    x[1:30] = x[0]
    with pytest.raises(ValueError, match=r"cannot be factored.*larger ridge"):
        kernel_ridge.fit(x, y, width=0.7, ridge=1e-12, second_stage=False, hold_out_copies=False)


def test_the_narrow_search_follows_the_two_best_kernels_downhill():
    @jax.jit
    def search(errors, exhaustive):
        def solved(i, j):
            return jnp.array([i, j], errors.dtype), jnp.full(2, errors[i, j])

        *pair, (kept, _) = ridge.search(solved, errors.shape, exhaustive, jnp.zeros(2))
        return jnp.array([pair, kept])

    errors = np.float32([[9, 8, 5, 4, 6], [2, 3, 6, 7, 8], [1, 9, 7, 9, 9]])
    assert search(errors, False).tolist() == [[1, 0]] * 2
    assert search(errors, True).tolist() == [[2, 0]] * 2
    errors[:, :4] = np.nan  # Small ridges fail, so the search must widen.
    assert search(errors, False).tolist() == [[0, 4]] * 2


def test_the_inverse_in_panels_is_exact(monkeypatch):
    monkeypatch.setattr(ridge, "_PANEL_ROWS", 10)
    x, y, _ = problem()
    gram, where = np.exp(-cdist(x[:50], x[:50])), np.arange(50) % 7 > 0
    _, residuals = jax.jit(ridge.solve)(gram, y[:50] * 1.0 * where[:, None], where, 0.1)
    inverse = np.linalg.inv(gram[where][:, where] + 0.1 * np.eye(where.sum()))
    expected = inverse @ y[:50][where] / np.diag(inverse)[:, None]
    np.testing.assert_allclose(np.asarray(residuals)[where], expected, atol=1e-5)


def test_the_median_distance_and_its_fallbacks(monkeypatch):
    monkeypatch.setattr(kernels, "MEDIAN_ROWS", 20)
    median, x, row = jax.jit(kernels.median_distance), problem()[0], np.arange(ROWS)
    assert median(x, row >= 42) == pytest.approx(np.median(pdist(x[42:])), 1e-5)
    assert median(x, row >= 20) == pytest.approx(np.median(pdist(x[20::2])), 1e-5)
    x[2:] = x[2]
    assert median(x, row < 20) == pytest.approx(pdist(x[:20]).mean(), 1e-5)
    assert median(x, row > 1) == median(x, row == 0) == 1


@pytest.mark.parametrize(
    "option, message",
    [
        ({"ridge": 0}, "ridge must be positive"),
        ({"width": -1}, "width must be positive"),
        ({"power": 3}, "power must be at most 2"),
        ({"ridge": [1, 2]}, "mljax.sweep"),
    ],
)
def test_bad_hyperparameters(option, message):
    with pytest.raises(ValueError, match=message):
        kernel_ridge.fit(*problem()[:2], **option)


@pytest.mark.slow
def test_langlog_beats_the_reference_and_the_other_learners(shared, catalog):
    data = mljax.data.load("langlog")
    n = len(data.x)
    splits = [np.random.default_rng(s).permutation(n).argsort() < round(0.8 * n) for s in range(5)]
    names = ["micro_f1", "average_precision", "label_f1", "subset_accuracy"]
    result = mljax.sweep(kernel_ridge, data.x, data.y, np.array(splits), metrics=names)
    table = pd.read_csv(shared / "reference.tsv", sep="\t").query("dataset == 'langlog'")
    for name in names:
        assert result.metrics[name].mean() > table[table.metric == name]["mean"].max()


def test_a_lone_label_gets_a_tuned_threshold():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1300, 5))
    y = (x.sum(1) / 5**0.5 + rng.normal(size=1300) > 0)[:, None]
    predicted = kernel_ridge.predict(kernel_ridge.fit(x[:300], y[:300]), x[300:])
    assert (predicted != y[300:]).mean() < 0.3  # The Bayes error is 0.25.


def wide_problem():
    """Too wide for the input checks to make dense, with an empty row and a duplicate."""
    rng = np.random.default_rng(0)
    narrow = rng.integers(1, 4, (90, 30)) * (rng.random((90, 30)) < 0.3)
    narrow[5], narrow[6] = 0, narrow[0]
    x = np.zeros((90, 50_000), np.float32)
    x[:, rng.choice(50_000, 30, replace=False)] = narrow
    return x, narrow[:, :3] > 0, np.arange(90) % 4 != 3


@pytest.mark.slow
@pytest.mark.usefixtures("quick_compile")
@pytest.mark.parametrize("landmarks", [None, 20])
def test_a_model_of_either_form_scores_queries_of_either_form(landmarks):
    x, y, train = wide_problem()
    forms = (x, csr_array(x))
    dense, compressed = (kernel_ridge.fit(a, y, where=train, landmarks=landmarks) for a in forms)
    assert isinstance(compressed.rows, Rows)
    assert kernel_ridge.chosen(compressed) == kernel_ridge.chosen(dense)
    np.testing.assert_allclose(compressed.loo, dense.loo, atol=1e-4)
    expected = kernel_ridge.scores(dense, x)
    assert np.ptp(expected) > 0.5
    for params, queries in [(dense, forms[1]), (compressed, x), (compressed, forms[1])]:
        np.testing.assert_allclose(kernel_ridge.scores(params, queries), expected, atol=1e-4)


@pytest.mark.slow
@pytest.mark.usefixtures("quick_compile")
@pytest.mark.parametrize(("rows", "width", "limit"), [(8000, 100_000, 2e9), (200_000, 50, 1e9)])
def test_memory_grows_with_neither_features_nor_landmarks_times_rows(rows, width, limit):
    columns = np.arange(rows * (width // 1000 + 1)) % width
    starts = np.linspace(0, len(columns), rows + 1).astype(int)
    x = from_scipy(csr_array((np.ones(len(columns), np.float32), columns, starts), (rows, width)))

    def run(x, y):
        return kernel_ridge.scores(kernel_ridge.fit(x, y), x)

    compiled = jax.jit(run).lower(x, np.zeros((rows, 20), bool)).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < limit  # Either matrix takes 3.2 GB.
