"""One cell of a sweep: fit on a split's training rows, and measure on its test rows."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from mljax.evaluation import scaling, thresholds
from mljax.metrics.registry import Metric
from mljax.ops import sparse

AnyArray = Any  # NumPy's outside the compiled code, and JAX's inside.


class Split(NamedTuple):
    """Row numbers, padded to one length for all splits, and masks over them."""

    train_rows: AnyArray
    train: AnyArray
    test_rows: AnyArray
    test: AnyArray
    key: Array | None
    inner: AnyArray | None  # The part of `train` to fit on; a threshold is fitted on the rest.


class Outcome(NamedTuple):
    metrics: AnyArray
    converged: AnyArray
    scores: AnyArray | None


class Recipe(NamedTuple):
    """All that is static about a cell. Equal recipes share one compilation."""

    fit: Callable
    scores: Callable
    predict: Callable
    decide: Callable | None  # Predictions from scores, which saves scoring twice.
    loo_scores: Callable | None
    takes_key: bool
    metrics: tuple[Metric, ...]
    scale: str | None
    impute: bool
    threshold: Callable | None
    keep_scores: bool
    static: tuple[tuple[str, Any], ...] = ()


def evaluate(
    recipe: Recipe, x: Array, y: Array, split: Split, traced: dict[str, Any], eager: bool = False
) -> Outcome:
    """Fit with the hyperparameters `traced` and `recipe.static`, and compute the metrics."""
    train_x, train_y = x[split.train_rows], y[split.train_rows]
    queries = x if recipe.keep_scores else x[split.test_rows]
    keywords = {**dict(recipe.static), **traced, **({"key": split.key} if recipe.takes_key else {})}

    def fit(where: Array) -> tuple[Any, Any, Any]:
        rows, asked = train_x, queries
        if recipe.scale or recipe.impute:
            scaler = scaling.fit(rows, where, recipe.scale)
            rows, asked = scaling.apply(scaler, rows), scaling.apply(scaler, asked)
        return recipe.fit(rows, train_y.astype(jnp.int32), where=where, **keywords), rows, asked

    def fit_and_score(where: Array) -> tuple[Array, Array]:
        params, *parts = fit(where)
        return recipe.scores(params, sparse.stacked(*parts)), _converged(params)

    if recipe.threshold is not None and split.inner is not None:
        # A loop over the two fits compiles the learner once.
        with jax.disable_jit() if eager else nullcontext():
            both, converged = jax.lax.map(fit_and_score, jnp.stack([split.inner, split.train]))
        validation, scores, converged = (
            both[0, : len(train_x)],
            both[1, len(train_x) :],
            converged.all(),
        )
        cut = recipe.threshold(train_y, validation, where=split.train & ~split.inner)
        predicted = thresholds.apply(cut, scores)
    else:
        params, _, queries = fit(split.train)
        scores, converged = jnp.asarray(recipe.scores(params, queries)), _converged(params)
        if recipe.threshold is not None and recipe.loo_scores is not None:
            cut = recipe.threshold(train_y, recipe.loo_scores(params), where=split.train)
            predicted = thresholds.apply(cut, scores)
        elif recipe.decide is not None:
            predicted = recipe.decide(params, scores)
        else:
            predicted = jnp.asarray(recipe.predict(params, queries))

    for name, output in (("scores", scores), ("predict", predicted)):
        if output.shape != (len(queries), y.shape[1]):
            raise ValueError(
                f"The learner's {name} must give rows × labels, {(len(queries), y.shape[1])}, "
                f"but gives {output.shape}."
            )
    kept = scores if recipe.keep_scores else None
    if recipe.keep_scores:
        scores, predicted = scores[split.test_rows], predicted[split.test_rows]
    values = _measure(recipe.metrics, y[split.test_rows], scores, predicted, split.test)
    failed = (jnp.isnan(scores) & split.test[:, None]).any()
    return Outcome(jnp.where(failed, jnp.nan, values), converged & ~failed, kept)


def _converged(params: Any) -> Array:
    return jnp.all(jnp.asarray(getattr(params, "converged", True)))


def _measure(
    metrics: tuple[Metric, ...], y: Array, scores: Array, predicted: Array, where: Array
) -> Array:
    # Fused into each metric, the last steps of scoring would be repeated, and run far slower.
    scores, predicted = jax.lax.optimization_barrier((scores, predicted))
    values = []
    for metric in metrics:
        value = metric.function(y, scores if metric.takes_scores else predicted, where=where)
        if jnp.shape(value) != ():
            raise ValueError(
                f"The metric {metric.name} must give one number, but gives {jnp.shape(value)}."
            )
        values.append(value)
    return jnp.asarray(values, float)
