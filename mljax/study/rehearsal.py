"""Trying a user's learners and metrics before any cell, so that a wrong shape is reported once."""

import warnings
from dataclasses import replace

import numpy as np

from mljax.evaluation import execution
from mljax.evaluation import plan as plans
from mljax.evaluation.grid import Grid
from mljax.learners.adapter import as_learner, is_estimator
from mljax.pipeline import WrongShape
from mljax.study import own_code
from mljax.study.cell import Job

_TRAINING_ROWS, _TEST_ROWS = 97, 31  # Unlikely to equal a number of labels or features.


def require_right_shapes(jobs: list[Job]) -> None:
    """Any other fault is left to the cells, where it costs only its own."""
    for job in jobs:
        learner = own_code.loaded(job.parts.learner)
        is_own = not isinstance(learner, str) and not is_estimator(learner)
        if not is_own and job.parts.own_metrics:
            job = replace(job, parts=job.parts._replace(learner="prior", grid=Grid([{}], [{}])))
        elif not is_own:
            continue
        # A few rows are quick, but a fault there may come from their being few.
        if _fault(_few_rows(job)) and (fault := _fault(job)):
            raise ValueError(f"{job.learner} on {job.data}: {fault}" if is_own else fault)


def _few_rows(job: Job) -> Job:
    """Training rows of the first split, as the whole data set."""
    rows = np.flatnonzero(job.splits[0])[: _TRAINING_ROWS + _TEST_ROWS]
    train = np.arange(len(rows)) < len(rows) * _TRAINING_ROWS // (_TRAINING_ROWS + _TEST_ROWS)
    return replace(job, x=job.x[rows], y=job.y[rows], splits=train[None], groups=None)


def _fault(job: Job) -> str | None:
    learner = as_learner(own_code.loaded(job.parts.learner))
    try:
        with job.context(), plans.precision_of(learner), warnings.catch_warnings(action="ignore"):
            options = job.options() | {"test": None, "keep_scores": False}
            execution.rehearse(plans.checked(learner, job.x, job.y, job.splits[:1], **options))
    except WrongShape as error:
        return str(error)
    except (Exception, SystemExit):
        pass
    return None
