"""Schedules, warm starts, early stopping and histories."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import sparse
from scipy.special import expit

import mljax
from mljax import br, llsf, metrics, mlp
from mljax.learners import _training
from mljax.metrics import losses, soft
from mljax.metrics._formulas import Counted
from tests.learners.standard import KEY, LABELS, MASKS, QUERIES, ROWS, WHERE, X, Y, fitted

pytestmark = pytest.mark.usefixtures("quick_compile")
close = partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-4)

STEPS = 40
HELD = np.arange(ROWS) >= 48
NETWORKS = {
    "mlp": {"hidden": 16, "learning_rate": 0.05},
    "bpmll": {"hidden": 16, "decay": 0.0},
    "learned_mlknn": {"batch_size": 32, "dimensions": 4, "k": 3, "learning_rate": 0.1},
}
each_network = pytest.mark.parametrize("name", NETWORKS)
linear = partial(mlp.fit, X, Y, hidden=(), steps=STEPS)


def fit(name, x=X, y=Y, **options):
    return getattr(mljax, name).fit(x, y, key=KEY, **NETWORKS[name] | {"steps": STEPS} | options)


def scores(name, params):
    return getattr(mljax, name).scores(params, QUERIES)


def test_schedules_give_the_steps_of_a_loop_in_numpy():
    rate = optax.warmup_cosine_decay_schedule(0.0, 0.3, 5, STEPS)
    anneal = optax.linear_schedule(np.arange(1.0, 1 + LABELS), 0.5, STEPS)
    options = {"optimizer": optax.sgd, "weight_decay": 0.1, "history": True}
    params = linear(learning_rate=rate, temperature=anneal, **options)

    x, history = X - X.mean(0), []
    w, b = np.zeros((8, LABELS)), anneal(0) * np.log((Y.sum(0) + 1) / ((1 - Y).sum(0) + 1))
    for step in range(STEPS):
        errors = (expit((x @ w + b) / anneal(step)) - Y) / anneal(step) / ROWS
        w, b = w - rate(step) * (x.T @ errors + 0.1 * w), b - rate(step) * errors.sum(0)
        logits = (x @ w + b) / anneal(min(step + 1, STEPS - 1))
        history.append((np.logaddexp(0, logits) - Y * logits).sum(1).mean() + 0.05 * (w**2).sum())
    close(mlp.scores(params, X), logits)
    close(params.history, history)
    assert params.history[-1] == params.objective


def test_the_scores_are_those_that_the_loss_saw():
    params = fit("mlp", loss="soft_label_f1", temperature=0.2, weight_decay=0.0)
    close(params.objective, 1 - soft.label_f1(Y, mlp.scores(params, X)))
    # For a linear model, a constant temperature is another learning rate and decay.
    same = linear(learning_rate=0.1, weight_decay=0.01 * 0.2**2)
    close(
        scores("mlp", linear(temperature=0.2, learning_rate=0.02, weight_decay=0.01)),
        scores("mlp", same),
    )


def test_probabilities_are_the_sigmoids_of_the_logits():
    plain, params = linear(), linear(probability=True)
    close(scores("mlp", params), expit(scores("mlp", plain)))
    assert (mlp.predict(params, X) == mlp.predict(plain, X)).all() and mlp.threshold(params) == 0.5


@each_network
def test_a_warm_start_begins_at_the_other_models_scores(name):
    first = fit(name, where=WHERE)
    still = {"learning_rate": None, "optimizer": optax.set_to_zero(), "init": first}
    close(scores(name, fit(name, where=WHERE, **still)), scores(name, first))
    cold, warm = (fit(name, where=WHERE, history=True, init=start) for start in (None, first))
    assert warm.history[:5].mean() < 0.95 * cold.history[:5].mean()
    with pytest.raises(ValueError, match="init has the sizes"):
        fit(name, x=X[:, :5], init=first)
    with pytest.raises(ValueError, match="init must be the params"):
        fit(name, init=fitted("llsf"))


def test_a_warm_start_survives_other_rows_another_temperature_and_sparse_features(always_sparse):
    first = fit("mlp", where=WHERE, temperature=3.0)
    options = {"hidden": 16, "optimizer": optax.set_to_zero(), "temperature": 0.1, "steps": 1}
    again = mlp.fit(sparse.csr_array(X[:30] * 2), Y[:30], init=first, **options)
    close(scores("mlp", again), scores("mlp", first))


def test_a_label_that_the_start_never_knew_is_learnt():
    first = linear(known=np.broadcast_to(np.arange(LABELS) > 0, Y.shape))
    close(scores("mlp", linear(init=first))[:, 0], scores("mlp", linear())[:, 0], atol=0.05)


@each_network
def test_early_stopping_keeps_the_best_step_and_never_trains_on_the_validation_rows(name):
    x = X + 4 * np.random.default_rng(1).normal(size=X.shape).astype(X.dtype)  # To overfit.
    constant = optax.constant_schedule(0.08)
    params = fit(name, x, learning_rate=constant, validation=HELD, patience=5, history=True)
    best, curve = int(params.steps), np.asarray(params.validation_history)
    assert 0 < best < STEPS - 6 and best == 1 + curve.argmin() and params.converged
    assert curve[best + 3] != curve[best + 4] and (curve[best + 4 :] == curve[-1]).all()
    assert params.objective == params.history[best - 1]

    def until_best(step):
        return 0.08 * (step < best)

    plain = fit(name, x, where=~HELD, learning_rate=until_best)
    close(scores(name, params), scores(name, plain))
    apart = fit(name, x, where=~HELD, learning_rate=constant, validation=HELD, patience=5)
    close(scores(name, apart), scores(name, params))
    if name == "mlp":
        close(curve.min(), losses.cross_entropy(Y, mlp.scores(params, x), where=HELD))


def test_a_share_is_drawn_from_the_rows_that_count_with_their_copies_and_groups():
    x, where = np.random.default_rng(0).normal(size=(50, 3)).repeat(2, 0), np.arange(100) >= 20

    def draw(counted, groups=None, x=x):
        return np.array(_training.rows_apart(jnp.asarray(x), counted, groups, 0.25, KEY))

    train, held = draw(Counted(where))
    assert held.sum() == 20 and ((train ^ held) == where).all() and (held[::2] == held[1::2]).all()
    assert (held[20:] == draw(Counted(where[20:]), x=x[20:])[1]).all()
    assert (held == draw(Counted(np.ones(100, bool), 1.0 * where))[1]).all()
    by_group = draw(Counted(where), jnp.arange(100) // 10)[1].reshape(10, 10)
    assert sorted(by_group.sum(1)) == [0] * 8 + [10] * 2


def test_a_fit_that_stops_at_its_start_or_too_soon_has_not_converged():
    stopped = fit("mlp", learning_rate=1e4, validation=HELD, patience=3)
    assert stopped.steps == 0 and not stopped.converged
    assert not linear(learning_rate=lambda _: 1e-4, temperature=lambda _: 1.0).converged


def test_vmap_stops_each_fit_at_its_own_step_and_a_bad_traced_value_gives_nan():
    def run(held, end):
        anneal = optax.linear_schedule(1.0, end, STEPS)
        params = fit("mlp", validation=held, patience=3, temperature=anneal)
        return params.steps, scores("mlp", params)

    masks, ends = np.stack([HELD, ~MASKS[1], HELD, HELD & False]), np.array([0.2, 2.0, -1.0, 1.0])
    steps, found = jax.jit(jax.vmap(run))(masks, ends)
    for number in range(2):
        alone = run(masks[number], ends[number])
        assert steps[number] == alone[0]
        close(found[number], alone[1])
    assert steps[0] != steps[1] and np.isnan(found[2:]).all()


def test_the_gradient_in_a_schedule_passes_early_stopping(x64):
    def loss(end):
        anneal = optax.linear_schedule(1.0, end, STEPS)
        params = mlp.fit(
            X.astype(float), Y, hidden=(), steps=STEPS, temperature=anneal, validation=HELD
        )
        return losses.cross_entropy(Y, mlp.scores(params, X.astype(float)))

    close(jax.grad(loss)(0.5), (loss(0.5 + 1e-3) - loss(0.5 - 1e-3)) / 2e-3, rtol=2e-3, atol=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"temperature": optax.linear_schedule(1, 0, 10)},
            "temperature at step 10 must be positive",
        ),
        ({"learning_rate": lambda step: -step}, "learning_rate at step 39 must be at least 0"),
        ({"learning_rate": lambda step: jnp.ones(LABELS)}, "must give one number at each"),
        ({"learning_rate": optax.linear_schedule}, "a function of the step"),
        ({"temperature": [1.0, 2.0]}, "each of the 4 labels"),
        ({"validation": 0.2}, "needs key"),
        ({"validation": True}, "a share below 1, or a mask"),
        ({"validation": np.arange(9)}, "not indices"),
        ({"validation": HELD[:9]}, r"shape \(64,\)"),
        ({"validation": HELD & False}, "no validation rows"),
        ({"validation": HELD, "where": HELD}, "no training rows"),
        ({"validation": HELD, "sample_weight": 1.0 * ~HELD}, "No validation row counts"),
        ({"validation": (X, Y)}, "not other data"),
        ({"learning_rate": lambda step: 0.1 if step < 9 else 0.01}, "write it with jax.numpy"),
        ({"patience": 0}, "patience must be at least 1"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        linear(**options)


def test_llsfs_history_has_the_objectives_of_shorter_fits():
    params = llsf.fit(X, Y, steps=6, history=True)
    close(params.history[::2], [llsf.fit(X, Y, steps=n).objective for n in (1, 3, 5)], rtol=1e-6)
    close(params.history[-1], params.objective, rtol=1e-6)


def test_an_svms_history_is_its_hinge_objective_at_each_step():
    params, early = br.fit(X, Y, history=True, max_steps=400), br.fit(X, Y, max_steps=3)
    margins = (2 * Y - 1) * np.asarray(br.scores(early, X))
    expected = np.square(br.weights(early)).sum(0) / 2 + np.maximum(1 - margins, 0).sum(0)
    close(params.history[:3, 2], expected[:3], atol=0.01)  # A fit may end by stretching w a little.
    with pytest.raises(ValueError, match="takes no history"):
        br.fit(X, Y, history=True, solver="smo")
    with pytest.raises(ValueError, match="With history=True, max_steps sets a shape"):
        jax.jit(lambda steps: br.fit(X, Y, history=True, max_steps=steps))(9)


@pytest.mark.matrix
@pytest.mark.parametrize(
    "name", [name for name in mljax.learners.NAMES if getattr(mljax, name).LEARNER.takes("history")]
)
def test_a_history_ends_at_the_objective_changes_no_score_and_is_saved(name, tmp_path):
    params = getattr(mljax, name).fit(X, Y, where=WHERE, key=KEY, history=True)
    history = np.asarray(params.history)
    close(history[..., -1], params.objective, rtol=3e-3)
    assert history[..., 0].sum() > history[..., -1].sum() and fitted(name).history is None
    close(scores(name, params), scores(name, fitted(name)), atol=0.02)
    mljax.save(tmp_path / "model", params)
    assert (mljax.load(tmp_path / "model").history == history).all()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["yeast", "emotions", "flags"])
def test_the_mlps_defaults_converge_on_features_of_any_scale(name, catalog):
    data = mljax.data.load(name)
    train = np.arange(len(data.y)) % 5 > 0
    params = mlp.fit(data.x, data.y, key=KEY, where=train)
    assert params.converged
    assert metrics.average_precision(data.y, mlp.scores(params, data.x), where=~train) > 0.7
