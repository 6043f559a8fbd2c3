"""What mljax asks of a GPU's compiler: repeatable kernels, and products at full precision."""

from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import mljax
from mljax import declare, llsf
from mljax.evaluation import pipeline
from mljax.learners.adapter import as_learner
from mljax.runtime import compiler_options, determinism
from tests.learners.test_accelerator import RUNNABLE, arranged_for
from tests.samples import masks, noisy

pytestmark = pytest.mark.usefixtures("quick_compile")

X, Y = noisy(n=37, d=3, labels=2)


@pytest.mark.parametrize(
    ("backend", "flags", "expected"),
    [
        ("gpu", "--xla_dump_to=here", {"xla_gpu_deterministic_ops": True}),
        ("gpu", "--xla_gpu_deterministic_ops=false", {}),
        ("tpu", "", {}),
    ],
)
def test_a_gpu_gets_repeatable_kernels_unless_the_user_chose(backend, flags, expected, monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", flags)
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    assert compiler_options.repeatable() == expected


def test_the_options_reach_the_compiler_of_fits_scores_and_sweeps(monkeypatch):
    params = llsf.fit(X, Y)
    jobs = [
        lambda: llsf.fit(X, Y),
        lambda: llsf.scores(params, X),
        lambda: mljax.sweep(llsf, X, Y, masks(len(X))),
    ]
    monkeypatch.setattr(compiler_options, "repeatable", lambda: {"no_such_option": True})
    for job in jobs:
        with arranged_for(RUNNABLE), pytest.raises(jax.errors.JaxRuntimeError, match="no_such"):
            job()


def test_the_options_do_not_stop_a_users_transformations(monkeypatch):
    params = llsf.fit(X, Y)

    def total(x):
        return llsf.scores(params, x).sum() + llsf.scores(params, X).sum()

    expected = jax.value_and_grad(total)(X)
    monkeypatch.delenv("XLA_FLAGS", raising=False)
    monkeypatch.setattr(compiler_options, "repeatable", determinism.options)
    assert_allclose([total(X), jax.jit(total)(X), *jax.vmap(total)(X[None])], expected[0], 1e-5)
    assert_allclose(jax.jit(jax.grad(total))(X), expected[1], 1e-5)


@pytest.mark.parametrize(("chosen", "expected"), [(None, "highest"), ("high", "high")])
@pytest.mark.parametrize("is_declared", [True, False])
def test_a_users_learner_runs_at_full_precision_unless_they_chose(is_declared, chosen, expected):
    seen = set()

    def fit(x, y, *, where=None):
        seen.add(("fit", jax.default_matmul_precision.value))
        return (x * where[:, None]).T @ y

    def scores(weights, x):
        seen.add(("scores", jax.default_matmul_precision.value))
        return jnp.asarray(x) @ weights

    with jax.default_matmul_precision(chosen):
        if is_declared:
            learner = declare.learner("own", decide=declare.above(0))(fit)
            learner.scores(scores)(learner(X, Y), X)
        else:
            learner = SimpleNamespace(fit=fit, scores=scores, predict=lambda *a: scores(*a) > 0)
        mljax.sweep(learner, X, Y, masks(len(X)))
        steps = pipeline.checked(as_learner(learner), None, False, None)  # As a model is fitted.
        fitted = pipeline.fit(steps, X, Y > 0, {}, where=np.ones(len(X), bool), key=None)
        pipeline.infer(steps.learner, fitted, X)
    assert seen == {("fit", expected), ("scores", expected)}
