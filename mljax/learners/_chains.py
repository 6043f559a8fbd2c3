"""Classifier chains, one or several. All their SVMs are fitted side by side."""

import jax
import jax.numpy as jnp
from jax import Array

from mljax.ops.products import matmul, shifted_product
from mljax.ops.rows import column_means, masked
from mljax.ops.sparse import Features
from mljax.solvers import svm


def fit(
    x: Features, y: Array, where: Array, orders: Array, samples: Array, options: svm.Options
) -> tuple[Array, Array, svm.Machines]:
    """The means of `x` and `y`, and an SVM on both for each chain and label, in that order.

    Each chain has a row of `orders`, and a mask of its training rows in `samples`.
    """
    labels = y.shape[1]
    frequency = column_means(y.astype(x.dtype), where)
    inputs, places = masked(y - frequency, where), jnp.argsort(orders)

    def link(solver: svm.Solver, job: Array) -> svm.Machines:
        chain, label = job % len(orders), job // len(orders)
        earlier = places[chain] < places[chain, label]
        solver = solver.of_label(label).beside(inputs, earlier)
        return solver.among(samples[chain]).machine(y[:, label])

    # A label is about as hard in every chain, so its SVMs share a block.
    jobs = jnp.arange(orders.size)
    mean, machines = svm.fit_each(link, jobs, x, where, options)
    by_chain = jobs.reshape(labels, -1).T.ravel()
    return mean, frequency, jax.tree.map(lambda leaf: leaf[by_chain], machines)


def margins(
    x: Features, mean: Array, frequency: Array, order: Array, weights: Array, bias: Array
) -> Array:
    """One chain's, (rows, L). Each label's prediction is passed on to the later ones."""
    own, passed = weights[:, : len(mean)], weights[:, len(mean) :]
    start = shifted_product(x, mean, own.T) + bias - matmul(passed, frequency)

    def pass_on(margins: Array, label: Array) -> tuple[Array, None]:
        return margins + passed[:, label, None] * (margins[label] > 0), None

    return jax.lax.scan(pass_on, start.T, order)[0].T
