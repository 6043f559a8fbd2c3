"""A sweep's arguments, checked and arranged so that its cells share compilations."""

import math
import numbers
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import jax
import numpy as np

from mljax import _budget, _checks, learners
from mljax.evaluation import batching, scaling, thresholds
from mljax.evaluation import grid as grids
from mljax.evaluation.cell import Outcome, Recipe, Split, evaluate
from mljax.evaluation.splits import holdout
from mljax.metrics import registry

Progress = Callable[[int, int], None]

THRESHOLD_FRACTION = 0.2

_CANNOT_TRACE = (jax.errors.JAXTypeError, jax.errors.JAXIndexError)


class Plan:
    """A learner, a data set, splits and settings. `run` computes any part of their product."""

    def __init__(
        self,
        learner: Any,
        x: Any,
        y: Any,
        splits: Any,
        *,
        grid: Any,
        key: Any,
        test: Any,
        metrics: Any,
        keep_scores: bool,
        scale: str | None,
        impute: bool,
        threshold: str | Callable | None,
    ) -> None:
        if not _checks.is_concrete(x, y, splits, test, key):
            raise ValueError("A sweep compiles and batches itself: call it outside jit and vmap.")
        self.learner = learner = _learner(learner)
        self.settings = grids.expand(learner, grid)
        self.train, self.test = _masks(splits, test, len(np.atleast_1d(_checks.numeric(y, "y"))))
        name = getattr(learner, "__name__", "").removeprefix("mljax.learners.")
        distances = name in learners.DISTANCE_BASED and scale is None
        # A user's learner expects an array.
        x = _checks.quickest(x) if hasattr(learner, "TRACED") else _checks.numeric(x, "x")
        x = scaling.suited(x, scale)
        self.x, self.y = _data(x, y, (self.train | self.test).any(0), impute, distances)
        self.seeded = key is not None
        key = _checks.random_key(key, "The sweep") if self.seeded else jax.random.key(0)
        self.keys = _fold_in(key, np.arange(len(self.train)))
        self.estimate = 0
        self.recipe = Recipe(
            fit=learner.fit,
            scores=learner.scores,
            predict=learner.predict,
            decide=getattr(learner, "decide", None) if hasattr(learner, "TRACED") else None,
            loo_scores=getattr(learner, "loo_scores", None),
            takes_key=grids.accepts(learner, "key"),
            metrics=_metrics(metrics),
            scale=scaling.check(scale),
            impute=_checks.switch(impute, "impute"),
            threshold=None if threshold is None else thresholds.resolve(threshold),
            keep_scores=_checks.switch(keep_scores, "keep_scores"),
        )

    def inner_splits(self, fraction: float, repeats: int, purpose: int) -> np.ndarray:
        """(splits, repeats, n) masks: random parts of each split's training rows."""
        inner = np.zeros((len(self.train), repeats, len(self.x)), bool)
        for masks, train, key in zip(inner, self.train, self.keys, strict=True):
            masks[:, train] = holdout(
                jax.random.fold_in(key, purpose), train.sum(), fraction, repeats
            )
        return inner

    def run(
        self, cells: Sequence[tuple[Sequence[int], Sequence[int]]], advance: Callable[[int], None]
    ) -> Outcome:
        """Compute each (split numbers, setting numbers) block. Other cells are left NaN."""
        splits, fewest = self._splits()
        capacity = self._capacity(splits, fewest)
        x, y = self.x, self.y
        shape = (len(self.train), len(self.settings))
        if self.recipe.keep_scores:
            _budget.require(x.dtype.itemsize * math.prod(shape + y.shape), "keep_scores=True")
        result = Outcome(
            np.full(
                (*shape, len(self.recipe.metrics)), np.nan, jax.dtypes.canonicalize_dtype(float)
            ),
            np.zeros(shape, bool),
            np.full((*shape, *y.shape), np.nan, x.dtype) if self.recipe.keep_scores else None,
        )
        for rows, columns in cells:
            some = jax.tree.map(lambda leaf, rows=rows: leaf[np.asarray(rows)], splits)
            for done_rows, done_columns, outcome in self._blocks(x, y, some, columns, capacity):
                block = np.ix_(np.asarray(rows)[done_rows], np.asarray(done_columns))
                for whole, part in zip(result, outcome, strict=True):
                    if whole is not None:
                        whole[block] = part
                advance(outcome.converged.size)
        return result

    def _splits(self) -> tuple[Split, np.ndarray]:
        """The splits as row numbers, and the mask of the fit that has the fewest rows."""
        # Our learners give the same model on a slice as under a mask, and a slice is cheaper.
        if hasattr(self.learner, "TRACED"):
            rows, train = _compact(self.train)
        else:
            rows, train = np.broadcast_to(np.arange(len(self.x)), self.train.shape), self.train
        inner = None
        if self.recipe.threshold is not None and self.recipe.loo_scores is None:
            inner = self.inner_splits(THRESHOLD_FRACTION, 1, purpose=1)[:, 0]
            inner = np.take_along_axis(inner, rows, 1) & train
        keys = self.keys if self.seeded else None
        smallest = train if inner is None else inner
        return Split(rows, train, *_compact(self.test), keys, inner), smallest[
            smallest.sum(1).argmin()
        ]

    def _capacity(self, splits: Split, fewest: np.ndarray) -> dict[str, Any]:
        """The static sizes that hold every setting, each of which is checked on the way."""
        if not hasattr(self.learner, "TRACED"):
            return {}
        capacity = {}
        if hasattr(self.learner, "capacity"):
            capacity = self.learner.capacity(self.x, self.y, self.train, self.settings)
        # A fit cannot check a traced value, so show it each value once, concretely.
        x = jax.eval_shape(lambda x: x[np.arange(len(fewest))], self.x)
        y = jax.ShapeDtypeStruct((len(fewest), self.y.shape[1]), bool)
        key = None if splits.key is None else splits.key[0]

        def show_settings(x: Any, y: Any) -> None:
            seen: set[tuple[str, str]] = set()
            for setting in self.settings:
                values = {(name, repr(value)) for name, value in setting.items()}
                if not seen or not values <= seen:
                    seen |= values
                    self.learner.fit(x, y, **{**capacity, **setting, "key": key, "where": fewest})

        jax.eval_shape(show_settings, x, y)
        return capacity

    def _blocks(
        self, x: Any, y: Any, splits: Split, columns: Sequence[int], capacity: dict[str, Any]
    ) -> Iterator[tuple[slice, list[int], Outcome]]:
        """Batch the settings if the learner allows; else compile each; else run it as it is."""
        if hasattr(self.learner, "TRACED"):
            yield from self._compiled(x, y, splits, columns, capacity, self.learner.TRACED)
            return
        first = self.settings[columns[0]]
        floats = [name for name, value in first.items() if isinstance(value, float)]
        for traceable in [floats, []] if floats else [[]]:
            # A fit may refuse a tracer in its own words. A real error comes again further down.
            with suppress(*_CANNOT_TRACE, *[ValueError] * bool(traceable)):
                yield from list(self._compiled(x, y, splits, columns, capacity, traceable))
                return
        x, y = jax.device_put((x, y))
        for row in range(len(splits.train)):
            split = jax.tree.map(lambda leaf, row=row: leaf[row], splits)
            for column in columns:
                outcome = evaluate(self.recipe, x, y, split, self.settings[column], eager=True)
                yield slice(row, row + 1), [column], jax.tree.map(lambda a: a[None, None], outcome)

    def _compiled(
        self,
        x: Any,
        y: Any,
        splits: Split,
        columns: Sequence[int],
        capacity: dict[str, Any],
        traceable: Sequence[str],
    ) -> Iterator[tuple[slice, list[int], Outcome]]:
        # Settings that agree in their static values form one batch.
        groups: dict[tuple, tuple[dict[str, Any], list[int]]] = {}
        for column in columns:
            static = {
                name: value
                for name, value in self.settings[column].items()
                if name not in traceable or not isinstance(value, numbers.Real)
            }
            identity = tuple((name, _identity(value)) for name, value in static.items())
            groups.setdefault(identity, (static, []))[1].append(column)

        batches = []
        for static, members in groups.values():
            traced = {}
            for name in self.settings[members[0]].keys() - static.keys():
                values = np.array([self.settings[member][name] for member in members])
                traced[name] = np.asarray(values[0]) if (values == values[0]).all() else values
            recipe = self.recipe._replace(static=tuple({**capacity, **static}.items()))
            batch = batching.Batch(recipe, (x, y), splits, traced, len(members))
            batches.append((members, batch, batching.lay_out(batch)))

        # All are laid out first, so that one that is over the budget stops the sweep at its start.
        for members, batch, layout in batches:
            self.estimate = max(self.estimate, layout.estimate)
            for rows, part, outcome in batching.run(batch, layout):
                yield rows, members[part], outcome


def counter(progress: Progress | None, total: int) -> Callable[[int], None]:
    """A function that adds finished cells to a count, and reports it to `progress`."""
    done = 0

    def advance(cells: int) -> None:
        nonlocal done
        done += cells
        if progress is not None:
            progress(done, total)

    return advance


_fold_in = jax.jit(jax.vmap(jax.random.fold_in, (None, 0)))


def _identity(value: Any) -> Any:
    try:
        hash(value)
    except TypeError:
        return id(value)
    return type(value), value


def _learner(learner: Any) -> Any:
    if isinstance(learner, str):
        return learners.get(learner)
    missing = [name for name in ("fit", "scores", "predict") if not hasattr(learner, name)]
    if missing:
        raise ValueError(
            f"A learner needs fit, scores and predict, but {learner!r} lacks {', '.join(missing)}."
        )
    if not grids.accepts(learner, "where"):
        raise ValueError("The learner's fit must take where=, the mask of its training rows.")
    return learner


def _masks(splits: Any, test: Any, n: int) -> tuple[np.ndarray, np.ndarray]:
    train = np.atleast_2d(_checks.mask(splits, "splits"))
    if train.ndim != 2 or train.shape[1] != n or not len(train):
        raise ValueError(f"splits must have shape (splits, {n}), but has {train.shape}.")
    test = ~train if test is None else np.atleast_2d(_checks.mask(test, "test"))
    if test.shape != train.shape:
        raise ValueError(
            f"test must have the shape of splits, {train.shape}, but has {test.shape}."
        )
    for role, masks in (("training", train), ("test", test)):
        if not masks.any(1).all():
            raise ValueError(
                f"Split {masks.any(1).argmin()} has no {role} rows: its mask is empty."
            )
    return train, test


def _data(x: Any, y: Any, used: np.ndarray, impute: bool, distances: bool) -> tuple[Any, Any]:
    x = _checks.matrix(x)
    if not impute:
        return _checks.training_set(x, y, used, distances=distances)[:2]
    # The gaps are filled only for the checks: each split fills its own.
    if isinstance(x, np.ndarray):
        gaps = np.isnan(x)
        x = np.where(gaps, np.ma.median(np.ma.array(x, mask=gaps), 0).filled(0), x)
        x, y, _ = _checks.training_set(x, y, used, distances=distances)
        return np.where(gaps, np.nan, x), y
    gaps, x = np.flatnonzero(np.isnan(x.data)), x.copy()
    x.data[gaps] = 0
    x, y, _ = _checks.training_set(x, y, used, distances=distances)
    x.values[gaps] = np.nan
    return x, y


def _metrics(metrics: Any) -> tuple[registry.Metric, ...]:
    if metrics is None:
        metrics = registry.STANDARD
    if isinstance(metrics, str) or callable(metrics):
        metrics = [metrics]
    if hasattr(metrics, "items"):
        return tuple(registry.resolve(m)._replace(name=name) for name, m in metrics.items())
    resolved = tuple(dict.fromkeys(registry.resolve(metric) for metric in metrics))
    names = [metric.name for metric in resolved]
    if not names or len(set(names)) < len(names):
        raise ValueError(
            f"metrics must have distinct names, and at least one, but has {names}. "
            "To name them, pass a dict."
        )
    return resolved


def _compact(masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each mask's row numbers in order, padded to the longest, and which of them are real."""
    rows = np.argsort(~masks, axis=1, kind="stable")[:, : masks.sum(1).max()]
    return rows, np.take_along_axis(masks, rows, 1)
