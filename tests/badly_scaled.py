"""Seeded data sets whose columns are hard on float32."""

import numpy as np

ROWS, TRAINING_ROWS, LABELS = 200, 120, 3
TRAIN = np.arange(ROWS) < TRAINING_ROWS


def units(x, rng):
    """Units and offsets as they commonly are, which no learner should mind."""
    return x * 10 ** rng.uniform(-1, 0.5, x.shape[1]) + rng.uniform(0, 10, x.shape[1])


def scales(x, rng):
    """Every column has its own unit."""
    low, high = np.sort(rng.uniform(-6, 12, 2))
    return x * 10 ** rng.uniform(low, high, x.shape[1])


def giants(x, rng):
    """A few columns dwarf the rest."""
    count = rng.integers(1, 4)
    x[:, :count] *= 10 ** rng.uniform(2, 12, count)
    return x


def offsets(x, rng):
    """Timestamps, over a minute up to decades."""
    count = rng.integers(1, 3)
    x[:, :count] = 1.7e9 + x[:, :count] * 10 ** rng.uniform(1, 8, count)
    return x


def twins(x, rng):
    """A start and an end, which tell by their difference."""
    start = 10 ** rng.uniform(2, 9) * rng.random(len(x))
    x[:, 0], x[:, 1] = start, start + x[:, 1] * 10 ** rng.uniform(0, 3)
    return x


def codes(x, rng):
    """A code for 'missing' in a share of the rows."""
    rows = rng.random(len(x)) < rng.choice([0.02, 0.06, 0.3])
    x[rows, : rng.integers(1, 4)] = rng.choice([-1, 1]) * (10.0 ** rng.integers(2, 11) - 1)
    return x


def outliers(x, rng):
    """A few wild cells, in the training rows."""
    count = rng.integers(1, 4)
    cells = rng.integers(TRAINING_ROWS, size=count), rng.integers(4, size=count)
    x[cells] *= 10 ** rng.uniform(2, 12, count)
    return x


KINDS = (scales, giants, offsets, twins, codes, outliers)


def sample(kind, features, seed):
    """Labels that depend on the first six columns, and features that `kind` has spoilt."""
    rng = np.random.default_rng([seed, features])
    x = rng.normal(size=(ROWS, features))
    x[:, 6:] *= 0.3
    y = x[:, :6] @ rng.normal(size=(6, LABELS)) + 0.5 * rng.normal(size=(ROWS, LABELS)) > 0.3
    return kind(x, rng), y
