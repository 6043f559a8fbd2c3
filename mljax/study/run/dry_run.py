"""Trying a user's learners and metrics before any cell, so that a common slip is reported once."""

import warnings
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mljax import checks
from mljax.checks.sparse_labels import TooManyLabels
from mljax.evaluation import conditions
from mljax.evaluation.damage import Impossible
from mljax.evaluation.engine import execution
from mljax.evaluation.grid import Grid
from mljax.evaluation.pipeline import WrongShape
from mljax.evaluation.selection import inner_plan
from mljax.evaluation.sweep import sweep
from mljax.learners import BASELINE
from mljax.learners.adapter import as_learner, is_estimator
from mljax.runtime.sparsity import are_many_labels
from mljax.study.run.cell import Job
from mljax.study.spec import own_code

_TRAINING_ROWS, _TEST_ROWS = 97, 31  # Unlikely to equal a number of labels or features.


def check(jobs: list[Job]) -> None:
    """Refuse a wrong shape or too few rows, and warn of a leak. Other faults cost their cells."""
    for job in jobs:
        _require_room_for_labels(job)
        _require_possible_conditions(job)
        learner = own_code.loaded(job.parts.learner)
        is_own = not isinstance(learner, str) and not is_estimator(learner)
        if not is_own and job.parts.own_metrics:
            job = replace(job, parts=job.parts._replace(learner=BASELINE, grid=Grid([{}], [{}])))
        elif not is_own:
            continue
        # A few rows are quick, but a fault there may come from their being few.
        if _fault(_few_rows(job)) and (fault := _fault(job)):
            raise ValueError(f"{job.learner} on {job.data}: {fault}" if is_own else fault)
    for job in {job.learner: job for job in jobs}.values():
        if as_learner(own_code.loaded(job.parts.learner)).all_rows:
            _warn_if_leaky(_few_rows(job))


def _require_room_for_labels(job: Job) -> None:
    if not are_many_labels(job.y):
        return
    inner = job.inputs["validation"]
    try:
        by = inner and job.metric(inner["by"])
        with job.planned(job.splits[:1], keep_scores=job.keep_scores, by=by):
            pass
    except TooManyLabels as error:
        raise ValueError(f"{job.learner} on {job.data}: {error}") from None
    except (Exception, SystemExit):
        pass


def _require_possible_conditions(job: Job) -> None:
    given = [each for each in job.inputs.get("conditions", []) if conditions.in_force(each)]
    if not given:
        return
    # The fewest rows, the fewest known labels, and the fewest of both.
    shares = np.array([[c.get("train_fraction", 1), 1 - c.get("hidden_labels", 0)] for c in given])
    harshest = [given[number] for number in (*shares.argmin(0), shares.prod(1).argmin())]
    try:
        with job.planned(job.splits, conditions=harshest) as plan:
            if (inner := job.inputs["validation"]) is None:
                execution.require_enough_rows(plan)
            else:
                choice = job.metric(inner["by"]), inner["validation_fraction"], 1
                execution.require_enough_rows(plan, partial(inner_plan, *choice))
                inner_plan(*choice, plan)
    except Impossible as error:
        raise ValueError(f"{job.learner} on {job.data}: {error}") from None
    except (Exception, SystemExit):
        pass


def _warn_if_leaky(job: Job) -> None:
    """A learner that gets every row could learn its test rows' labels, by overlooking `where`."""
    learner, train = own_code.loaded(job.parts.learner), job.splits[0]
    options: dict[str, Any] = job.options()
    options |= {"grid": job.parts.grid.settings[:1], "keep_scores": True}
    options |= {"metrics": "hamming_loss", "threshold": None, "conditions": None}

    def scores(y: np.ndarray) -> Any:
        return sweep(learner, job.x, y, train, **options).scores

    is_leaky = False
    with suppress(Exception, SystemExit), job.context(), warnings.catch_warnings(action="ignore"):
        first, flipped = scores(job.y), scores(np.where(train[:, None], job.y, 1 - job.y))
        differ = not np.allclose(first, flipped, atol=1e-3, equal_nan=True)
        is_leaky = differ and np.allclose(first, scores(job.y), atol=1e-3, equal_nan=True)
    if is_leaky:
        warnings.warn(
            f"{job.learner} learns from its test rows: its scores change with the labels outside "
            "`where`. Its fit must ignore those rows, or its results mean nothing.",
            stacklevel=2,
        )


def _few_rows(job: Job) -> Job:
    """Training rows of the first split, as the whole data set."""
    rows = np.flatnonzero(job.splits[0])[: _TRAINING_ROWS + _TEST_ROWS]
    train = np.arange(len(rows)) < len(rows) * _TRAINING_ROWS // (_TRAINING_ROWS + _TEST_ROWS)
    known = None if job.known is None else job.known[rows]
    y = checks.numeric(job.y[rows], "y")
    return replace(job, x=job.x[rows], y=y, splits=train[None], groups=None, known=known)


def _fault(job: Job) -> str | None:
    try:
        with job.planned(job.splits[:1], conditions=None) as plan:
            execution.check_shapes(plan)
    except WrongShape as error:
        return str(error)
    except (Exception, SystemExit):
        pass
    return None
