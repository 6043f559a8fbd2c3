import itertools

import chex
import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist, pdist

import mljax
from mljax import kernel_ridge, metrics
from mljax.estimators import KernelRidge
from mljax.runtime import row_blocks
from mljax.solvers.kernel import nystrom
from tests.learners.test_kernel_ridge import KERNELS, RIDGES, ROWS, problem

pytestmark = pytest.mark.usefixtures("quick_compile")

SETTING = {"power": 1.5, "width": 1.0, "ridge": 0.1}


@pytest.fixture(autouse=True, scope="module")
def ragged_blocks():
    """Blocks of at most 7 rows, which do not divide the 60."""
    jax.clear_caches()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(row_blocks, "height", lambda rows, *_: min(rows, 7))
        yield
    jax.clear_caches()


def regression(x, y, queries, landmarks, power, width, ridge):
    """Scores by refitting without each row, as a row and as a landmark, and the queries' scores."""
    median, means = np.median(pdist(x)), y.mean(0)
    picked = np.arange(landmarks) * len(x) // landmarks
    gram, cross = (np.exp(-width * (cdist(a, x) / median) ** power) for a in (x, queries))

    def scores(kernel, rest):
        own = picked[rest[picked]]
        features = gram[rest][:, own]
        system = features.T @ features + ridge * gram[own][:, own]
        return kernel[..., own] @ np.linalg.lstsq(system, features.T @ (y[rest] - means))[0] + means

    loo = [scores(gram[row], rest) for row, rest in enumerate(~np.eye(len(x), dtype=bool))]
    return np.array(loo), scores(cross, np.ones(len(x), bool))


def best_setting(x, y, landmarks):
    def error(setting):
        return np.square(regression(x, y, x, landmarks, *setting)[0] - y).sum()

    return min(((*k, r) for k, r in itertools.product(KERNELS, RIDGES)), key=error)


def assert_matches(params, queries, expected, atol):
    assert_allclose(kernel_ridge.loo_scores(params), expected[0], atol=atol)
    assert_allclose(kernel_ridge.scores(params, queries), expected[1], atol=atol)


def test_selection_and_scores_match_brute_force_leave_one_out(x64):
    settings = set()
    for seed in range(3):
        x, y, queries = problem(seed)
        params = kernel_ridge.fit(x, y, landmarks=16, second_stage=False)
        best = best_setting(x, y, 16)
        assert (params.rows.shape, params.dual.shape) == ((16, 6), (16, 4))
        assert_allclose(list(kernel_ridge.chosen(params).values()), best, rtol=1e-6)
        assert_matches(params, queries, regression(x, y, queries, 16, *best), 1e-7)
        settings.add(best)
    assert len(settings) > 1


def test_the_search_shares_its_passes_between_ridges(x64):
    x, y, _ = problem()
    shared = nystrom.problem(x / np.median(pdist(x)), y - y.mean(0), np.ones(ROWS, bool), 16)
    expected = [np.square(regression(x, y, x, 16, 1, 3, r)[0] - y).sum() for r in RIDGES]
    assert_allclose(
        jax.jit(nystrom.errors)(shared, 1.0, 3.0, np.array(RIDGES)), expected, rtol=1e-8
    )


@pytest.mark.slow
def test_all_rows_as_landmarks_give_the_exact_model(x64):
    x, y, queries = problem()
    train = np.arange(ROWS) % 3 > 0
    exact = kernel_ridge.fit(x, y, where=train)
    chex.assert_trees_all_equal(kernel_ridge.fit(x, y, where=train, landmarks=40), exact)

    # A traced mask hides that there are only 40 rows, so this is Nyström with 5 spare landmarks.
    params = jax.jit(lambda where: kernel_ridge.fit(x, y, where=where, landmarks=45))(train)
    assert len(params.rows) == 45
    expected = kernel_ridge.loo_scores(exact), kernel_ridge.scores(exact, queries)
    assert_matches(params, queries, expected, 1e-8)
    assert (params.threshold, params.floor) == (exact.threshold, exact.floor)


def test_the_default_goes_by_the_count_of_training_rows():
    x, y = jax.ShapeDtypeStruct((12_000, 3), "float32"), jax.ShapeDtypeStruct((12_000, 2), bool)

    def rows(count, **options):
        where = np.arange(12_000) < count
        params = jax.eval_shape(
            lambda x, y: kernel_ridge.fit(x, y, where=where, **SETTING, **options), x, y
        )
        return params.rows.shape[0]

    assert (rows(10_000), rows(10_001), rows(10_001, landmarks=10**6)) == (10_000, 4000, 10_001)


@pytest.mark.slow
def test_traced_masks_equal_slicing_whatever_the_other_rows_hold(x64):
    x, y, queries = problem()
    masks = np.random.default_rng(0).random((2, ROWS)) < 0.7
    spoilt = np.where(masks[:, :, None], x, np.nan)

    def run(x, y, where=None):
        params = kernel_ridge.fit(x, y, where=where, landmarks=16)
        return kernel_ridge.scores(params, queries), kernel_ridge.loo_scores(params)

    batched = jax.jit(jax.vmap(run, (0, None, 0)))(spoilt, y, masks)
    for where, scores, loo in zip(masks, *batched, strict=True):
        expected = run(x[where], y[where])
        assert np.ptp(expected[0]) > 0.5
        assert_allclose(scores, expected[0], atol=1e-8)
        assert_allclose(loo[where], expected[1], atol=1e-8)
        assert not loo[~where].any()


def test_duplicated_landmarks_are_harmless_in_float32():
    x, y, queries = problem()
    x[20:40] = x[:20]
    x[40:50] = x[0]
    params = kernel_ridge.fit(
        x, y, landmarks=30, second_stage=False, hold_out_copies=False, **SETTING
    )
    assert len(np.unique(params.rows, axis=0)) == 15
    assert_matches(params, queries, regression(x, y, queries, 30, **SETTING), 1e-4)


def test_landmarks_too_close_for_float32_get_more_jitter():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 4, (400, 1)) + rng.normal(0, 0.003, (400, 1))
    y = np.column_stack([x > 1.5, np.round(x) % 2 == 1])
    params = kernel_ridge.fit(x, y, landmarks=200, power=1, width=3, ridge=0.1, second_stage=False)
    assert_allclose(kernel_ridge.loo_scores(params), y, atol=0.05)


def test_gradients_match_finite_differences(x64):
    x, y, _ = problem()
    x[3] = x[0]  # Both are landmarks.
    train = np.arange(ROWS) < 48

    @jax.jit
    @jax.value_and_grad
    def quality(point):
        setting = dict(zip(("ridge", "width", "power"), point, strict=True))
        params = kernel_ridge.fit(x, y, where=train, landmarks=16, **setting)
        both = kernel_ridge.loo_scores(params) + ~train[:, None] * kernel_ridge.scores(params, x)
        return metrics.soft.micro_f1(y, both, temperature=0.1, threshold=0.4)

    point = np.array([0.3, 1.5, 1.2])
    differences = [(quality(point + h)[0] - quality(point - h)[0]) / 2e-6 for h in 1e-6 * np.eye(3)]
    assert np.abs(differences).min() > 1e-4
    assert_allclose(quality(point)[1], differences, rtol=1e-5)
    assert np.isnan(quality(np.array([-0.1, 1, 1]))[0])


@pytest.mark.slow
def test_no_gradient_passes_through_the_search():
    x, y, _ = problem()

    def error(setting):
        params = kernel_ridge.fit(x, y, landmarks=16, **setting)
        return ((kernel_ridge.loo_scores(params) - y) ** 2).sum(), kernel_ridge.chosen(params)

    gradient = jax.jit(jax.grad(error, has_aux=True))
    searched, chosen = gradient({"width": 1.5})
    assert_allclose(searched["width"], gradient(chosen)[0]["width"], rtol=1e-4)


@pytest.mark.slow
def test_sweeps_and_the_estimator_take_landmarks():
    x, y, _ = problem()
    train = np.arange(ROWS) < 48
    grid = {"landmarks": [8, 48], **{name: [value] for name, value in SETTING.items()}}
    swept = mljax.sweep(kernel_ridge, x, y, train, grid=grid, keep_scores=True).scores[0]
    assert np.ptp(swept, axis=0).max() > 0.1
    for landmarks, scores in zip(grid["landmarks"], swept, strict=True):
        model = KernelRidge(landmarks=landmarks, **SETTING).fit(x[train], y[train])
        assert_allclose(kernel_ridge.scores(model.params_, x), scores, atol=1e-4)


@pytest.mark.parametrize(
    ("landmarks", "message"), [(0, "at least 1"), (2.5, "a whole number"), ("all", "one number")]
)
def test_bad_landmarks(landmarks, message):
    with pytest.raises(ValueError, match=f"landmarks must be {message}"):
        kernel_ridge.fit(*problem()[:2], landmarks=landmarks)
