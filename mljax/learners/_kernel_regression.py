"""The regression in `kernel_ridge` and `auto`, which chooses its own kernel and ridge."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float

from mljax import checks
from mljax.learners.contract import Setting
from mljax.ops import copies, sparse
from mljax.ops.distances import centre
from mljax.ops.products import matmul
from mljax.ops.rows import (
    density,
    label_frequencies,
    masked,
    taken,
    unit_rows,
    weighted,
    with_weight,
)
from mljax.ops.shared import WORTHWHILE, Shared, has_common_origin
from mljax.ops.sparse import Features
from mljax.runtime import budget
from mljax.runtime.padding import shared_rows
from mljax.runtime.stages import stage
from mljax.solvers.kernel import kernels, nystrom
from mljax.solvers.kernel import ridge as regression

KERNELS = ((2, 0.5), (2, 1), (2, 2), (2, 4), (1, 1), (1, 3))  # (power, width)
RIDGES = (0.03, 0.1, 0.3, 1, 3)
SPARSE_DENSITY = 0.3
EXHAUSTIVE_ROWS = 1000
EXACT_ROWS = 10_000
LANDMARKS = 4000
SEARCH_LANDMARKS = 1000
# With fewer, it is as quick to work out a distance as to look it up.
_FEWEST_SHARED_FEATURES = 256

Settings = tuple[Array, Array, Array]  # Power, width and ridge.


class Regression(NamedTuple):
    normalize: Bool[Array, ""]
    origin: Float[Array, " d"]
    median: Float[Array, ""]
    # Training rows or landmarks, less the origin, in units of the median distance.
    rows: Float[Array, "r d"] | sparse.Rows
    power: Float[Array, ""]
    width: Float[Array, ""]
    ridge: Float[Array, ""]
    dual: Float[Array, "r L"]
    intercept: Float[Array, " L"]

    @property
    def block_width(self) -> int:
        """The elements that each query takes."""
        return max(self.rows.shape)

    def distances(self, x: Features) -> Array:
        """The log distances from the queries `x` to the model's rows."""
        x = sparse.dense(unit_rows(x, self.normalize)) - self.origin
        return kernels.log_distances(_divided(x, self.median), self.rows)

    def scores(self, logs: Array) -> Array:
        return matmul(kernels.kernel(logs, self.power, self.width), self.dual) + self.intercept


class Landmarks(NamedTuple):
    """How many there are, among how many rows to fit on."""

    size: int
    rows: int

    def kept(self, where: Array) -> Array:
        """The numbers of those rows."""
        if self.rows == len(where):
            return jnp.arange(self.rows)
        return jnp.flatnonzero(where, size=self.rows)


def prepare(where: Any, sample_weight: Any, landmarks: int | None) -> Setting:
    """A known mask is applied by slicing, since the cost is cubic in the rows."""
    where = with_weight(where, sample_weight)
    rows = checks.row_count(where)
    landmarks = landmarks or (rows if rows <= EXACT_ROWS else LANDMARKS)
    return {"where": where, "landmarks": Landmarks(min(landmarks, rows), rows)}


def capacity(x: Any, y: Any, masks: Any, settings: list[Setting]) -> Setting:
    """Keep a sweep exact if only its padding would take it past `EXACT_ROWS`."""
    rows = masks.sum(1).max()
    return {"landmarks": shared_rows(EXACT_ROWS)} if rows <= EXACT_ROWS else {}


def share(x: Any, masks: Any, sample_weight: Any, settings: list[Setting]) -> Array | None:
    """The log distances between all the training rows, if they save work and are as accurate."""
    sizes = masks.sum(1)
    saved = (float(np.square(sizes).sum()) - len(x) ** 2) * x.shape[1]
    is_exact = sizes.max() <= EXACT_ROWS and not any(s.get("landmarks") for s in settings)
    is_exact = is_exact and len(x) ** 2 < 2**31  # Pairs are numbered in 32 bits.
    is_wide = not isinstance(x, sparse.Rows) and x.shape[1] >= _FEWEST_SHARED_FEATURES
    if not (is_exact and is_wide and saved >= WORTHWHILE):
        return None
    logs, is_accurate = budget.call(_all_distances, x, masks, sample_weight)
    return logs if is_accurate else None


@stage
def _all_distances(x: Array, masks: Array, weight: Array | None) -> tuple[Array, Array]:
    masks = with_weight(masks, weight)
    normalize = jax.vmap(lambda where: density(x, where, weight))(masks) < SPARSE_DENSITY
    rows = centre(unit_rows(x, normalize[0]), masks.any(0))[1]
    agree = (normalize == normalize[0]).all()
    return kernels.log_distances(rows, rows), agree & has_common_origin(rows, masks)


def root_weights(where: Array, weight: Array | None) -> Array | None:
    """With each row's equation scaled by these, a weighted regression is an ordinary one."""
    return None if weight is None else jnp.sqrt(jnp.where(where, weight, 1))


def regress(
    x: Features,
    y: Array,
    where: Array,
    weight: Array | None,
    given: tuple[Any, Any, Any],
    landmarks: int,
    known: Array | None = None,
    originals: Array | None = None,
    shared: Shared | None = None,
) -> tuple[Regression, Array, Array]:
    """The model, its leave-one-out scores, and their residuals times `root_weights`.

    `given` has the power, width and ridge, or None for each to be chosen. A cell that is not
    `known` stands at its label's mean. With each row's `originals`, copies are left out together.
    """
    normalize = density(x, where, weight) < SPARSE_DENSITY
    origin, x = centre(unit_rows(x, normalize), where)
    median = kernels.median_distance(x, where, weight)
    rows, roots = _divided(x, median), root_weights(where, weight)

    means = label_frequencies(y, where, weight, known, x.dtype)
    targets = weighted(masked(y - means if known is None else known * (y - means), where), roots)
    own_roots, own_targets = roots, targets
    if originals is not None:
        where, roots, targets = _merged(where, roots, targets, originals)
    candidates = _candidates(*given, x.dtype)
    if landmarks < len(rows):
        power, width, ridge = _select_on_landmarks(
            rows, targets, where, roots, landmarks, candidates
        )
        problem = nystrom.problem(rows, targets, where, landmarks, roots)
        rows, (dual, residuals) = problem.landmarks, nystrom.solve(problem, power, width, ridge)
    else:
        if shared is None:
            logs = kernels.log_distances(rows, rows)
        else:
            pairs = shared.rows[:, None] * len(shared.work) + shared.rows
            logs = taken(shared.work.ravel(), pairs) - jnp.log(median)
        (power, width, ridge), (dual, residuals) = _exact(logs, targets, where, roots, candidates)
    loo = weighted(targets - residuals, None if roots is None else 1 / roots) + means
    if originals is not None:
        assert roots is not None
        loo, share = loo[originals], (1 if own_roots is None else own_roots) / roots[originals]
        apart = own_targets - weighted(targets[originals], share)
        residuals = apart + weighted(residuals[originals], share)
    model = Regression(normalize, origin, median, rows, power, width, ridge, dual, means)
    return model, loo, residuals


def _merged(where: Array, roots: Any, targets: Array, originals: Array) -> tuple[Array, ...]:
    """The same regression on the originals alone, with their copies' weight and mean target."""
    weight = jnp.where(where, 1 if roots is None else roots**2, 0).astype(targets.dtype)
    weight, sums = (copies.totals(part, originals) for part in (weight, weighted(targets, roots)))
    roots = jnp.sqrt(jnp.where(weight > 0, weight, 1))
    return weight > 0, roots, sums / roots[:, None]


def _divided(x: Features, unit: Array) -> Features:
    return x.with_values(x.values / unit) if isinstance(x, sparse.Rows) else x / unit


def _candidates(power: Any, width: Any, ridge: Any, dtype: Any) -> Settings:
    """Each kernel's power and width, and the ridges: what is given, and lists for the rest."""
    pairs: Any = KERNELS
    if power is not None or width is not None:
        each_power = sorted({p for p, _ in KERNELS}) if power is None else [power]
        each_width = sorted({w for _, w in KERNELS}) if width is None else [width]
        pairs = [(p, w) for p in each_power for w in each_width]
    powers, widths = jnp.array(pairs, dtype).T
    return powers, widths, jnp.array(RIDGES if ridge is None else [ridge], dtype)


def _exact(
    logs: Array, targets: Array, where: Array, roots: Any, candidates: Settings
) -> tuple[Settings, regression.Solution]:
    """The best candidate for the exact regression, and its solution."""
    problem, shape = (logs, targets, where, roots), (len(candidates[0]), len(candidates[2]))

    def settings(among: Settings, i: Any, j: Any) -> Settings:
        return among[0][i], among[1][i], among[2][j]

    # The choice is piecewise constant, so no gradient needs to pass through the search.
    frozen, among = lax.stop_gradient((problem, candidates))
    if shape[1] == 1:  # Every kernel is tried, and in a sweep each serves all the ridges.
        each = lax.map(
            lambda i: _solve(frozen, settings(among, i, 0), regression.solve_sharing),
            jnp.arange(shape[0]),
        )
        errors = jnp.square(each[1]).sum((1, 2))
        i, j = jnp.where(jnp.isnan(errors), jnp.inf, errors).argmin(), jnp.int32(0)
        found = each[0][i], each[1][i]
    else:
        i, j, found = regression.search(
            lambda i, j: _solve(frozen, settings(among, i, j)),
            shape,
            where.sum() <= EXHAUSTIVE_ROWS,
            targets,
        )
    best = settings(candidates, i, j)
    return best, _solved_already(found, problem, best)


def _solve(
    problem: tuple[Any, ...], settings: Settings, solve: Any = regression.solve
) -> regression.Solution:
    (logs, targets, where, roots), (power, width, ridge) = problem, settings
    return solve(kernels.kernel(logs, power, width), targets, where, ridge, roots)


@jax.custom_jvp
def _solved_already(found: regression.Solution, problem: Any, settings: Any) -> regression.Solution:
    """`_solve(problem, settings)`, which is repeated only for its derivatives."""
    return found


_solved_already.defjvp(lambda primals, tangents: jax.jvp(_solve, primals[1:], tangents[1:]))


def _select_on_landmarks(
    rows: Features, targets: Array, where: Array, roots: Any, landmarks: int, candidates: Settings
) -> Settings:
    """The best candidate for a regression of all rows on at most `SEARCH_LANDMARKS` landmarks."""
    powers, widths, ridges = candidates
    if len(powers) == len(ridges) == 1:
        return powers[0], widths[0], ridges[0]
    problem = nystrom.problem(rows, targets, where, min(landmarks, SEARCH_LANDMARKS), roots)
    problem, (*pairs, frozen) = lax.stop_gradient((problem, candidates))
    errors = lax.map(lambda pair: nystrom.errors(problem, pair[0], pair[1], frozen), pairs)
    i, j = jnp.unravel_index(jnp.where(jnp.isnan(errors), jnp.inf, errors).argmin(), errors.shape)
    return powers[i], widths[i], ridges[j]
