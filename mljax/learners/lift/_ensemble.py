"""What LIFTACE and LIFTPNL add to LIFT: a label's rows are regrouped by all labels' clusters."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Int

from mljax import checks
from mljax.checks import row_weights
from mljax.learners.arguments import Checked
from mljax.learners.lift._clustering import Task
from mljax.ops.buckets import map_labels
from mljax.ops.loops import vmap_as_loop
from mljax.ops.rows import unit_rows
from mljax.runtime.cache import jit
from mljax.runtime.stages import stage
from mljax.solvers.clustering import kmeans, spectral


class Options(NamedTuple):
    connection: Any  # The values of S for rows in one cluster, on one side, and on opposite sides.
    singular: Any  # Whether the embedding is "svd".


def _connection(connection: Any, name: str) -> Any:
    values = checks.numeric(connection, name)
    if values.shape != (3,) or (checks.is_concrete(values) and not np.isfinite(values).all()):
        raise ValueError(
            f"{name} must be three finite numbers (same cluster, same side, opposite sides), "
            f"but is {connection!r}."
        )
    return values


Connection = Annotated[Any, Checked(_connection, static=False)]
Embedding = Literal["svd", "laplacian"]


def weights_by(function: Callable, *arguments: Array, known: Array | None) -> Array:
    """v from a user's function, unless that would take unknown labels for false ones."""
    given = row_weights.given(None, known)
    row_weights.require(function, given, "function in weights")
    return function(*arguments, **given)


@partial(stage, elementwise=True)
def recluster(task: Task, groups: Array, weights: Array, options: Options) -> Int[Array, "L n"]:
    """Each label's groups by spectral clustering of all labels' `groups`, weighted by its row."""
    labels, dtype = len(groups), task.rows.dtype
    if jnp.shape(weights) != (labels, labels):
        raise ValueError(
            f"weights must give shape {(labels, labels)}, but gives {jnp.shape(weights)}."
        )
    links = groups, varying_weights(task, weights), jnp.asarray(options.connection, dtype)
    return vmap_as_loop(
        _recluster_by_label, *jax.lax.stop_gradient((links, (task, options.singular)))
    )


@jit
def _recluster_by_label(links: tuple[Array, Array, Array], common: tuple[Task, Array]) -> Array:
    (groups, weights, connection), (task, singular) = links, common

    def graph(side: Array, weights: Array) -> spectral.Graph:
        return spectral.Graph(groups, side, weights, connection, task.capacity)

    def one_label(
        bucket: int,
        side: Array,
        weights: Array,
        own: Array,
        divisor: Array,
        count: Array,
        uniforms: Array,
    ) -> Array:
        embedding = spectral.embed(
            graph(side, weights), divisor, own, count, bucket, singular=singular
        )
        return kmeans.cluster(unit_rows(embedding), side, count, uniforms[:bucket])

    def degrees() -> Array:
        return map_labels(
            lambda _, label: spectral.degrees(graph(*label)),
            (task.sides, weights),
            jnp.ones_like(task.counts),
            1,
            len(task.rows),
        )

    divisors = jax.lax.cond(
        singular, lambda: spectral.squared_lengths(groups, task.sides, weights, connection), degrees
    )
    per_label = (task.sides, weights, groups, divisors, task.counts, task.uniforms[:, 1])
    # k-means would hide a NaN weight. Leaving no row in a group makes `classify` report it.
    return jnp.where(
        jnp.isfinite(divisors).all() & jnp.isfinite(connection).all(),
        task.each_label(one_label, *per_label, is_costly=True),
        -1,
    )


def varying_weights(task: Task, weights: Array) -> Array:
    """`weights` without the constant labels, which have no clusters to lend."""
    varying = task.counts > 0
    return jnp.where(varying[:, None] & varying, weights, 0).astype(task.rows.dtype)
