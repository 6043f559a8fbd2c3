"""Computing a plan's trials, grouped so that they share compiled code."""

import math
import numbers
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import compress, starmap
from typing import Any

import jax
import numpy as np

from mljax.checks import equal_rows
from mljax.checks.row_weights import Weighting
from mljax.evaluation.damage import Impossible
from mljax.evaluation.engine import batching, bundles, host_metrics, sizes, trial
from mljax.evaluation.engine.batching import Batch
from mljax.evaluation.engine.plan import Plan
from mljax.evaluation.engine.trial import Measurements, Split
from mljax.learners import adapter
from mljax.learners.contract import Learner, Setting
from mljax.runtime import budget, cache, device, padding, placement, timing

Progress = Callable[[int, int], None]
Part = tuple[Sequence[int], Sequence[int]]  # Numbers of splits, and of settings.
# Some of a part's splits, the numbers of some settings, and what was measured with each rule.
Finished = tuple[slice, Sequence[int], list[Measurements]]


@budget.applied()
def run(
    plan: Plan, parts: Sequence[Part], advance: Callable[[int], None]
) -> tuple[Measurements, int]:
    """The measurements, and the estimate of the peak memory.

    Each split is in one of the `parts`, and has a column for each of that part's settings.
    """
    if plan.apart():
        return _run_apart(plan, parts, advance)
    capacity, learner = capacity_of(plan), plan.recipe.pipeline.learner
    # Params of any kind and shape can be kept only if their fits are not batched.
    if jax.config.values["jax_disable_jit"] or plan.keep_params:
        learner = replace(learner, jit=False)
    result, metrics, total = _unmeasured(plan, len(parts[0][1])), plan.recipe.metrics, len(plan.y)
    peak = plan.shared.estimate
    if learner.jit and not learner.all_rows:
        plan = sizes.padded(plan)
    splits = splits_of(plan)
    if learner.validates and learner.jit:
        validate(plan, splits, capacity)

    plan, on_host = _without_host_metrics(plan)

    def record(measured: Measurements, done: np.ndarray, places: list[int]) -> None:
        trial.require_decisions(measured, learner.title)
        if on_host.any():
            given = map(plan.tested_on, done), plan.test[done], plan.by_label
            values = host_metrics.completed(measured, metrics, on_host, *given)
            measured = measured._replace(metrics=values)
        if plan.recipe.keep_scores:
            measured = measured.of_first_rows(total)
        _write(result, np.ix_(done, np.array(places)), measured)
        advance(measured.converged.size)

    for rows, columns in parts:
        for rules, fits in plan.sharing_fits(columns).items():
            prepare = partial(_prepare, plan, splits, rows, list(fits), capacity, rules)
            finished, estimate = adapter.with_tracing(learner, plan.settings[columns[0]], prepare)
            peak = max(peak, estimate)
            for done_rows, fitted, by_rule in timing.running(finished):
                for number, measured in enumerate(by_rule):
                    places = [columns.index(fits[column][number]) for column in fitted]
                    record(measured, np.asarray(rows)[done_rows], places)
    return result, peak


def _write(result: Measurements, place: Any, measured: Measurements) -> None:
    if measured.history is not None:  # Those of other settings may have other lengths.
        histories = np.empty(measured.converged.shape, object)
        for index in np.ndindex(histories.shape):
            histories[index] = measured.history[index]
        measured = measured._replace(history=histories)
    if measured.shortfall is not None and result.shortfall is not None:
        # Another rule's target may be per label.
        shape = *measured.converged.shape, *[-1] * (result.shortfall.ndim - 2)
        measured = measured._replace(shortfall=measured.shortfall.reshape(shape))
    for whole, part in zip(result, measured, strict=True):
        if whole is not None and part is not None:
            whole[place] = part


def _run_apart(
    plan: Plan, parts: Sequence[Part], advance: Callable[[int], None]
) -> tuple[Measurements, int]:
    result, peak = _unmeasured(plan, len(parts[0][1])), 0
    for splits in plan.apart():
        own = [(np.flatnonzero(np.isin(splits, rows)).tolist(), columns) for rows, columns in parts]
        if own := [part for part in own if part[0]]:
            measured, estimate = run(plan.of_splits(splits), own, advance)
            peak = max(peak, estimate)
            for whole, part in zip(result, measured, strict=True):
                if whole is not None and part is not None:
                    whole[splits] = part
    return result, peak


@budget.applied()
def require_enough_rows(plan: Plan, prepare: Callable[[Plan], Plan] = lambda plan: plan) -> None:
    """Refuse a `train_fraction` that leaves too little to fit the plan that `prepare` makes."""
    fraction = min(condition.get("train_fraction", 1) for condition in plan.conditions)
    if fraction == 1:
        return

    def attempt(train: np.ndarray) -> None:
        inner = prepare(replace(plan, train=train, damage=None))
        fewest = inner.of_splits([inner.train.sum(1).argmin()])
        splits, learner = splits_of(fewest), plan.recipe.pipeline.learner
        if learner.validates and learner.jit:
            validate(fewest, splits, capacity_of(fewest))

    try:
        attempt(plan.train)
    except ValueError as error:
        attempt(plan.given_train)  # A fault that more rows do not cure is raised as it is.
        raise Impossible(
            f"train_fraction={fraction:g} leaves a split {plan.train.sum(1).min()} training rows, "
            f"which is too few: {error}"
        ) from None


@budget.applied()
def check_shapes(plan: Plan) -> None:
    """Raise what the first trial would for a wrong shape. A traced fit is not run."""
    metrics = plan.recipe.metrics
    plan, on_host = _without_host_metrics(plan)
    for metric in compress(metrics, on_host):
        y = plan.y[plan.test[0]]
        host_metrics.on_rows(metric, plan.data, plan.test[0], (y.astype(float), y, None))
    split, setting = trial.take(splits_of(plan), 0), capacity_of(plan) | plan.settings[0]

    def attempt(learner: Learner) -> None:
        [(static, _)] = _groups(learner, [setting], [0]) if learner.jit else [(setting, [0])]
        traced = {name: np.asarray(setting[name]) for name in setting.keys() - static.keys()}
        first = partial(trial.run, plan.recipe._replace(static=tuple(static.items())))
        if learner.jit:
            jax.eval_shape(first, plan.data, split, traced)
        else:
            for measured in first(jax.device_put(plan.data), split, traced):
                trial.require_decisions(measured, learner.title)

    adapter.with_tracing(plan.recipe.pipeline.learner, {}, attempt)


def counter(progress: Progress | None, total: int) -> Callable[[int], None]:
    """A function that adds finished trials to a count, and reports it to `progress`."""
    done = 0

    def advance(trials: int) -> None:
        nonlocal done
        done += trials
        if progress is not None:
            progress(done, total)

    return advance


def capacity_of(plan: Plan) -> Setting:
    learner = plan.recipe.pipeline.learner
    is_open = learner.leaves_open(equal_rows.KEYWORD)
    copies = {equal_rows.KEYWORD: plan.has_equal_rows} if is_open else {}
    if learner.capacity is None:
        return copies
    if plan.damage is None:
        return copies | learner.capacity(plan.x, plan.y, plan.train, plan.settings)
    each = [
        learner.capacity(plan.x, plan.trained_on(split).y, mask[None], plan.settings)
        for split, mask in enumerate(plan.train)
    ]
    return copies | {name: reduce(_larger, (sizes[name] for sizes in each)) for name in each[0]}


def _larger(first: Any, second: Any) -> Any:
    return first if first == second else max(first, second)


def _without_host_metrics(plan: Plan) -> tuple[Plan, np.ndarray]:
    """The plan for compiled code, and a mask of the metrics that are left out of it."""
    metrics = plan.recipe.metrics
    on_host = np.array(
        [plan.by_label or not host_metrics.can_trace(m, plan.tested_on(0)) for m in metrics], bool
    )
    traced = tuple(compress(metrics, ~on_host))
    recipe = plan.recipe._replace(metrics=traced, keep_tested=bool(on_host.any()))
    return replace(plan, recipe=recipe), on_host


def splits_of(plan: Plan) -> Split:
    if plan.recipe.is_sharded:
        train = padding.pad_rows(plan.train.T, len(plan.x)).T
        rows = np.broadcast_to(_even_rows(plan), train.shape)
    elif plan.recipe.pipeline.learner.all_rows:
        rows, train = np.broadcast_to(np.arange(len(plan.y)), plan.train.shape), plan.train
    else:
        rows, train = padding.row_numbers(plan.train, plan.split_rows[0])
    if (inner := plan.holdouts()) is not None:
        inner = np.take_along_axis(inner, rows, 1) & train
    keys = plan.keys if plan.seeded else None
    tested = padding.row_numbers(plan.test, plan.split_rows[1])
    splits = Split(rows, train, *tested, keys, inner)
    if plan.damage is None:
        return splits
    test_damage = plan.damage.of_rows(splits.test_rows) if plan.tests_on_damage else None
    return splits._replace(damage=plan.damage.of_rows(rows), test_damage=test_damage)


def validate(plan: Plan, splits: Split, capacity: Setting) -> None:
    """A fit cannot check a traced value, so show it each value once, on the fewest rows."""
    learner = plan.recipe.pipeline.learner
    masks = splits.train if splits.inner is None else splits.inner
    keywords = {"where": masks[masks.sum(1).argmin()]}
    if learner.accepts("key"):
        keywords["key"] = trial.take(splits.key, 0)

    @cache.only_traced()
    def show_settings(x: Any, y: Any, weighting: Weighting, *_: Any) -> None:
        seen: set[tuple[str, str]] = set()
        for setting in plan.settings:
            values = {(name, repr(value)) for name, value in setting.items()}
            if not seen or not values <= seen:
                seen |= values
                learner.check(x, y, **(capacity | setting | keywords | weighting))

    rows = masks.shape[1]
    jax.eval_shape(show_settings, *jax.eval_shape(lambda data: data.of(np.arange(rows)), plan.data))


def _unmeasured(plan: Plan, settings: int) -> Measurements:
    shape, scores, predicted = (len(plan.train), settings), None, None
    if plan.recipe.keep_scores:
        size = (plan.x.dtype.itemsize + 1) * math.prod(shape + plan.y.shape)
        budget.require(size, "keep_scores=True")
        scores = np.full(shape + plan.y.shape, np.nan, plan.x.dtype)
        predicted = np.zeros(shape + plan.y.shape, bool)
    dtype = jax.dtypes.canonicalize_dtype(float)
    width = plan.y.shape[1] if plan.by_label else len(plan.recipe.metrics)
    metrics, converged = np.full((*shape, width), np.nan, dtype), np.zeros(shape, bool)
    more = {}
    if targets := plan.recipe.pipeline.targets:
        labels = plan.y.shape[1:] if any(target.per_label for target in targets) else ()
        more["shortfall"] = np.zeros(shape + labels, dtype)
    if plan.recipe.keep_boundary:
        more["boundary"] = np.full((*shape, 2, plan.y.shape[1]), np.nan, dtype)
    for name, is_kept in (("fitted", plan.keep_params), ("history", plan.recipe.keep_history)):
        if is_kept:
            more[name] = np.empty(shape, object)
    return Measurements(metrics, converged, scores, predicted, **more)


def _prepare(
    plan: Plan,
    all_splits: Split,
    rows: Sequence[int],
    columns: Sequence[int],
    capacity: Setting,
    rules: tuple,
    learner: Learner,
) -> tuple[Iterator[Finished], int]:
    """The trials, ready to run, and the memory that they need.

    All are compiled first, so that one that is over the budget stops the sweep at its start.
    """
    splits = trial.take(all_splits, np.asarray(rows))
    recipe = plan.recipe._replace(
        pipeline=replace(plan.recipe.pipeline, learner=learner, rules=rules)
    )
    if not learner.jit:
        recipe = recipe._replace(static=tuple(capacity.items()))
        return _one_by_one(replace(plan, recipe=recipe), splits, columns), 0

    def scheduled(static: Setting, members: list[int]) -> tuple[Any, ...]:
        own = recipe._replace(static=tuple((capacity | static).items()))
        traced = {}
        for name in plan.settings[members[0]].keys() - static.keys():
            values = np.array([plan.settings[member][name] for member in members])
            # Typed as [1, 100000], a float could overflow as an integer.
            traced[name] = values.astype(float) if learner.takes_float(name) else values
        settings = bundles.bundled(traced, len(members), learner.sequential, plan.is_listed)
        return np.array(members), batching.schedule(Batch(own, plan.data, splits, settings))

    try:
        batches = list(starmap(scheduled, _groups(learner, plan.settings, columns)))
    except budget.OverBudget as refusal:
        if plan.shared.work is not None:
            plan.shared.work = None  # Each split does its own, which may fit.
            return _prepare(plan, all_splits, rows, columns, capacity, rules, learner)
        if not _can_shard(plan):
            raise
        sharded = placement.spread_over(device.local_devices(), plan.x, _even_rows(plan))
        plan = replace(plan, x=sharded, recipe=plan.recipe._replace(is_sharded=True))
        try:
            return _prepare(plan, splits_of(plan), rows, columns, capacity, rules, learner)
        except budget.OverBudget as second:  # Devices that share their memory may need more.
            raise min(refusal, second, key=lambda each: each.estimate) from None
    finished = (
        (rows, members[part].tolist(), measured)
        for members, schedule in batches
        for rows, part, measured in batching.run(schedule)
    )
    return finished, max(schedule.estimate for _, schedule in batches)


def _can_shard(plan: Plan) -> bool:
    are_dense = isinstance(plan.x, np.ndarray) and isinstance(plan.y, np.ndarray)
    return (
        are_dense and plan.recipe.pipeline.learner.sharded_rows and len(device.local_devices()) > 1
    )


def _even_rows(plan: Plan) -> np.ndarray:
    """The numbers of all the rows, with the last repeated until the devices have as many each."""
    rows = len(plan.y)
    return np.minimum(np.arange(rows + -rows % len(device.local_devices())), rows - 1)


def _one_by_one(plan: Plan, splits: Split, columns: Sequence[int]) -> Iterator[Finished]:
    data = jax.device_put(plan.data)
    for row in range(len(splits.train)):
        split = trial.take(splits, row)
        for column in columns:
            results = trial.fit_and_measure(plan.recipe, data, split, plan.settings[column])
            yield slice(row, row + 1), [column], list(starmap(_as_one_trial, results))


def _as_one_trial(fitted: Any, measured: Measurements) -> Measurements:
    kept = np.empty((1, 1), object)
    kept[0, 0] = fitted
    return jax.tree.map(lambda a: a[None, None], jax.device_get(measured))._replace(fitted=kept)


def _groups(
    learner: Learner, settings: list[Setting], columns: Sequence[int]
) -> list[tuple[Setting, list[int]]]:
    """The settings that agree in their static values and traced shapes, with those values."""
    groups: dict[tuple, tuple[Setting, list[int]]] = {}
    for column in columns:
        static, identity = {}, []
        for name, value in sorted(settings[column].items()):
            if name in learner.traced and _can_trace(value):
                identity.append((name, np.shape(value)))
            else:
                static[name] = value
                key = value if trial.is_hashable(value) else id(value)
                identity.append((name, (type(value), key)))
        groups.setdefault(tuple(identity), (static, []))[1].append(column)
    return list(groups.values())


def _can_trace(value: Any) -> bool:
    """Whether `value` is numbers that JAX holds as they are. None, say, stays static."""
    if isinstance(value, tuple):
        return bool(value) and all(np.ndim(item) == 0 and _can_trace(item) for item in value)
    if isinstance(value, numbers.Integral):
        return -(2**31) <= int(value) < 2**31
    return isinstance(value, float | np.ndarray | jax.Array)
