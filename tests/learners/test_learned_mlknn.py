"""Soft votes, and the distance that is learned from them."""

from functools import partial

import jax
import numpy as np
import optax
import pytest
from jax.test_util import check_grads
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.decomposition import PCA

import mljax
from mljax import learned_mlknn, metrics, mlknn
from mljax.ops import votes
from mljax.ops.sparse import from_scipy
from mljax.runtime import row_blocks
from tests.samples import masks, noisy

pytestmark = pytest.mark.usefixtures("quick_compile")
close = partial(np.testing.assert_allclose, atol=1e-5, equal_nan=False)

Z, Y = noisy(n=40, d=3, labels=3)
WHERE, KEY, RNG = masks(40)[0], jax.random.key(0), np.random.default_rng(0)
WEIGHT, KNOWN = RNG.random(40) + 0.1, RNG.random(Y.shape) < 0.7


def test_votes_against_scipy_far_from_the_origin():
    closeness = np.where(WHERE, -cdist(Z, Z, "sqeuclidean") / 0.7, -np.inf)
    z = np.where(WHERE[:, None], Z + 100, np.nan)
    close(mlknn.soft_votes(z, Y, Z + 100, WHERE, 0.7), softmax(closeness, 1) @ Y, atol=1e-4)
    np.fill_diagonal(closeness, -np.inf)
    close(mlknn.soft_votes(Z, Y, where=WHERE, temperature=0.7), softmax(closeness, 1) @ Y)
    say, y = softmax(closeness, 1) * WEIGHT, np.where(KNOWN, Y, np.nan)
    found = mlknn.soft_votes(Z, y, None, WHERE, 0.7, sample_weight=WEIGHT, known=KNOWN)
    close(found, say @ (Y * KNOWN) / (say @ KNOWN))


def test_cold_votes_are_the_nearest_other_row_and_a_duplicate_counts():
    z, y = np.vstack([Z, Z[:1]]), np.vstack([Y, 1 - Y[:1]])
    nearest = (cdist(z, z) + 99 * np.eye(41)).argmin(1)
    found = mlknn.soft_votes(z, y, temperature=1e-5)
    clear = (nearest != 0) | (np.arange(41) == 40)  # The others are as near to both copies.
    close(found[clear], y[nearest][clear])


@pytest.mark.slow
@pytest.mark.usefixtures("x64")
def test_gradients_of_votes_in_blocks():
    def found(z, queries, temperature, weight):
        options = {"sample_weight": weight, "known": KNOWN}
        own = mlknn.soft_votes(z, Y, None, WHERE, temperature, **options)
        return own, mlknn.soft_votes(z, Y, queries, WHERE, temperature, **options)

    check_grads(found, (Z, Z[:9] + 0.2, 0.7, WEIGHT), order=1)
    arguments = Y > 0, WHERE, None, None, 0.7
    slopes = jax.value_and_grad(lambda z: (votes.soft_votes(z, *arguments) ** 2).sum())
    with row_blocks.byte_limit(64 * 40 * 7):
        in_blocks = slopes(Z)
    jax.tree.map(partial(close, atol=1e-12), in_blocks, slopes(Z))


def test_masked_rows_and_lone_rows_leave_gradients_finite():
    z = np.where(WHERE[:, None], Z, np.nan)
    for where in (WHERE, np.arange(40) == WHERE.argmax()):
        slopes = jax.grad(lambda z, w: mlknn.soft_votes(z, Y, where=w).sum(where=w[:, None]))
        assert np.isfinite(slopes(z, where)).all()
    assert np.isnan(jax.jit(lambda t: mlknn.soft_votes(Z, Y, temperature=t))(-1.0)).all()
    with pytest.raises(ValueError, match="temperature must be positive"):
        mlknn.soft_votes(Z, Y, temperature=0)


def test_neither_pass_holds_rows_by_rows():
    rows = 30_000
    loss = jax.jit(jax.grad(lambda z, y: mlknn.soft_votes(z, y).var()))
    shapes = jax.ShapeDtypeStruct((rows, 8), "float32"), jax.ShapeDtypeStruct((rows, 4), bool)
    assert loss.lower(*shapes).compile().memory_analysis().temp_size_in_bytes < rows**2 / 2


def hidden_in_noise():
    x, y = noisy(n=500, d=2, labels=3)
    return np.hstack([x, 50 * np.random.default_rng(1).normal(size=(500, 20))]), y


@pytest.mark.parametrize(
    "options",
    [
        {},
        pytest.param({"batch_size": 64, "steps": 500}, marks=pytest.mark.slow),
        pytest.param({"loss": "soft_micro_f1"}, marks=pytest.mark.slow),
        pytest.param({"loss": "zlpr", "optimizer": optax.adam}, marks=pytest.mark.slow),
    ],
)
def test_it_finds_the_features_that_matter(options):
    (x, y), train = hidden_in_noise(), np.arange(500) < 350
    params = learned_mlknn.fit(x, y, key=KEY, where=train, **options)
    plain = mlknn.predict(mlknn.fit(x / x.std(0), y, where=train), x / x.std(0))
    f1 = partial(metrics.micro_f1, y, where=~train)
    assert params.converged and f1(learned_mlknn.predict(params, x)) > f1(plain) + 0.1


def test_it_is_the_exact_mlknn_on_its_transform():
    x, y = hidden_in_noise()
    params = learned_mlknn.fit(x[:300], y[:300], key=KEY, k=5, dimensions=4, steps=5)
    z = learned_mlknn.transform(params, x)
    assert z.shape == (500, 4)
    close(
        learned_mlknn.scores(params, x[300:]),
        mlknn.scores(mlknn.fit(z[:300], y[:300], k=5), z[300:]),
    )


def test_it_starts_from_the_principal_axes():
    x = RNG.normal(size=(200, 2)) @ RNG.normal(size=(2, 12)) + 0.1 * RNG.normal(size=(200, 12))
    params = learned_mlknn.fit(x, x[:, :1] > 0, key=KEY, dimensions=2, optimizer=optax.sgd(0.0))
    z, expected = learned_mlknn.transform(params, x), PCA(2).fit_transform(x / x.std(0))
    expected *= learned_mlknn.START_LENGTH / np.sqrt((expected**2).sum(1).mean())
    close(cdist(z, z), cdist(expected, expected), atol=1e-3)


@pytest.mark.slow
def test_a_sweep_over_k_learns_the_map_once_per_split():
    calls = []

    def loss(y, logits, *, where):
        jax.debug.callback(lambda value: calls.append(value), logits.sum())
        return metrics.losses.cross_entropy(y, logits, where=where)

    grid = {"k": [1, 3, 5, 9], "loss": [loss], "steps": [3]}
    result = mljax.sweep(learned_mlknn, Z, Y, masks(40), grid=grid, key=KEY, keep_scores=True)
    assert len(calls) == 2 * (3 + 1)
    params = learned_mlknn.fit(
        Z, Y, key=jax.random.fold_in(KEY, 1), where=masks(40)[1], k=5, steps=3
    )
    close(result.scores[1, 2], learned_mlknn.scores(params, Z))


def test_a_rate_that_wrecks_the_map_is_reported():
    assert not learned_mlknn.fit(Z, Y, key=KEY, optimizer=optax.sgd(1e4), steps=5).converged


@pytest.mark.parametrize("known", [KNOWN, None], ids=["gaps", "weights"])
def test_votes_when_the_nearest_rows_have_no_say(known):
    closeness, weight = -cdist(Z, Z, "sqeuclidean") / 0.01, WEIGHT * 1e-25 ** (np.arange(40) % 2)
    np.fill_diagonal(closeness, -np.inf)
    logs = closeness[..., None] + np.log(weight)[:, None]
    says = softmax(logs if known is None else np.where(known, logs, -np.inf), 1)

    def found(temperature):
        return mlknn.soft_votes(Z, Y, temperature=temperature, sample_weight=weight, known=known)

    close(jax.vmap(found)(np.array([0.01, 9.0]))[0], (says * Y).sum(1), atol=1e-3)


@pytest.mark.usefixtures("x64")
def test_gradients_when_the_nearest_rows_have_no_say():
    z, known = np.vstack([Z[:20], Z[20:] + 6]), np.arange(40)[:, None] < [40, 20, 0]

    def found(z, weight):
        return mlknn.soft_votes(z, Y, temperature=2, sample_weight=weight, known=known)

    check_grads(found, (z, WEIGHT), order=1)


@pytest.mark.slow
@pytest.mark.usefixtures("x64")
def test_sparse_rows_get_the_same_batches_and_dropout():
    x, y = noisy(n=90, d=30, labels=3)
    x[np.abs(x) < 1.5] = 0
    fit = partial(learned_mlknn.fit, y=y, key=KEY, dimensions=4, batch_size=32, steps=20)
    dense, sparse = (fit(rows).embedding.weights for rows in (x, from_scipy(csr_array(x))))
    close(sparse, dense)
