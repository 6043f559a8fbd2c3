"""Impute → scale → fit → threshold: what sweeps, studies, `mljax fit` and the estimators all run.

`fit`, `infer` and `measure` are pure, and work on concrete or traced arrays.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from mljax import checks
from mljax.checks import equal_rows, row_weights
from mljax.checks.row_weights import Weighting
from mljax.evaluation import margins
from mljax.learners._refusal import refusal
from mljax.learners.contract import Learner, Setting
from mljax.learners.convergence import converged_of
from mljax.messages.names import unknown
from mljax.metrics import propensity, threshold_names, threshold_rules
from mljax.metrics._targets import Target
from mljax.metrics.registry import Metric
from mljax.metrics.threshold_rules import AnyCut
from mljax.ops import scaling as scalings
from mljax.ops.scaling import Scaling
from mljax.ops.shared import Shared
from mljax.ops.sparse import Rows
from mljax.runtime import budget, device
from mljax.runtime.stages import stage


class WrongShape(ValueError):
    """A user's learner or metric gives something of another shape than it must."""


@dataclass(frozen=True)
class Pipeline:
    """A learner with the steps around it. Equal pipelines share their compiled code."""

    learner: Learner
    scale: str | None = None
    impute: bool = False
    # Threshold rules, which share the fit. None stands for the learner's own `predict`.
    rules: tuple[Callable | None, ...] = (None,)

    @property
    def keeps_sparse(self) -> bool:
        return self.learner.sparse and self.scale not in scalings.SHIFTING_KINDS

    @property
    def needs_holdout(self) -> bool:
        """Whether a threshold rule takes its scores from a second fit, on fewer rows."""
        return any(map(threshold_rules.learns, self.rules)) and self.learner.loo_scores is None

    @property
    def targets(self) -> list[Target]:
        """The precisions and recalls that the threshold rules are to reach."""
        return [target for target in map(threshold_rules.target_of, self.rules) if target]


class Fitted(NamedTuple):
    params: Any
    scaling: Scaling | None = None
    cut: AnyCut | None = None
    converged: Any = True  # One flag, or one for each label. It covers the second fit too.
    shortfall: Any = None  # How far the cut is from the rule's target, if it has one.


def checked(learner: Learner, scale: Any, impute: Any, threshold: Any) -> Pipeline:
    """The pipeline that a user's arguments ask for."""
    if scale is not None and scale not in scalings.KINDS:
        raise unknown("scale", scale, scalings.KINDS)
    return Pipeline(learner, scale, checks.switch(impute, "impute"), (rule_of(threshold),))


def rule_of(threshold: Any) -> Callable | None:
    is_own = threshold is None or (isinstance(threshold, str) and threshold == "none")
    return None if is_own else threshold_names.resolve(threshold)


def require_suited(learner: Learner, setting: Setting, rule: Callable | None) -> None:
    """Other scores may lie in [0, 1] by chance, and then cease to on new rows."""
    is_refused = learner.probabilities is False and not setting.get("probability")
    if is_refused and getattr(rule, "func", rule) is threshold_rules.expected_f1:
        cure = "Fit it with probability=True, or use" if learner.takes("probability") else "Use"
        raise ValueError(
            f"expected_f1 needs scores that are probabilities, and those of {learner.title} are "
            f"not. {cure} the rule best:example_f1."
        )


def keeping_whole(pipeline: Pipeline, groups: Any, copies: Any) -> Pipeline:
    """Without leave-one-out scores, if they would leave a row's group or its copies in."""
    learner = pipeline.learner if groups is None else pipeline.learner.for_groups()
    if copies is not None and not learner.takes(equal_rows.KEYWORD):
        learner = replace(learner, loo_scores=None)
    return replace(pipeline, learner=learner)


def checked_weighting(
    pipeline: Pipeline, y: Any, where: np.ndarray, sample_weight: Any, known: Any
) -> tuple[Any, Weighting]:
    """A user's `y` with its unknown cells filled, and the weighting, if every step can take it."""
    y, given = checks.numeric_labels(y), row_weights.given(sample_weight, known)
    for keyword in given:
        if not pipeline.learner.takes(keyword):
            raise refusal(pipeline.learner.name, keyword)
    for rule in filter(None, pipeline.rules):
        row_weights.require(rule, given, "threshold rule")
    if y.ndim != 2:  # The checks of the training set say so.
        return y, {}
    weight, known = row_weights.of_one_set(y, where, sample_weight, known)
    return row_weights.filled(y, known), row_weights.given(weight, known)


def features(pipeline: Pipeline, x: Any) -> Any:
    """A user's `x` as an array, or as CSR if it is large and may stay sparse."""
    x = checks.matrix(x) if pipeline.learner.sparse else checks.numeric(x, "x")
    if pipeline.keeps_sparse or isinstance(x, np.ndarray):
        return x
    job = f"scale={pipeline.scale!r}, which unlike 'maxabs' makes sparse features dense,"
    budget.require(x.dtype.itemsize * x.shape[0] * x.shape[1], job)
    return x.toarray()


def training_set(
    pipeline: Pipeline, x: Any, y: Any, where: np.ndarray, *, distances: bool = False
) -> tuple[Any, np.ndarray]:
    """A user's `x` and `y` as `checks.training_set` gives them, with any gaps left to impute."""
    x = features(pipeline, x)
    if not pipeline.impute:
        return checks.training_set(x, y, where, distances=distances)[:2]
    # The gaps are filled only for the checks: each fit fills its own.
    if isinstance(x, np.ndarray):
        gaps = np.isnan(x)
        x = np.where(gaps, np.ma.median(np.ma.array(x, mask=gaps), 0).filled(0), x)
        x, y, _ = checks.training_set(x, y, where, distances=distances)
        return np.where(gaps, np.nan, x), y
    gaps, x = np.flatnonzero(np.isnan(x.data)), x.copy()
    x.data[gaps] = 0
    x, y, _ = checks.training_set(x, y, where, distances=distances)
    x.values[gaps] = np.nan
    return x, y


def labels_as_taken(learner: Learner, y: Any) -> Any:
    return y if learner.validates or isinstance(y, Rows) else y.astype(np.int32)


def fit(pipeline: Pipeline, *data: Any, **options: Any) -> Fitted:
    """As `fit_each`, for a pipeline with one rule."""
    [fitted] = fit_each(pipeline, *data, **options)
    return fitted


@device.full_precision()
def fit_each(
    pipeline: Pipeline,
    x: Any,
    y: Any,
    setting: Setting,
    *,
    where: Any,
    key: Array | None,
    inner: Any = None,
    weighting: Weighting | None = None,
    groups: Any = None,
    shared: Shared | None = None,
    label_names: Sequence[object] | None = None,
    warn: bool = True,
) -> list[Fitted]:
    """Fit every step on the rows in `where`, with a result for each rule. `y` is boolean or sparse.

    If the pipeline needs a holdout, `inner` is the part of `where` for the second fit, and the
    threshold is fitted on the rest. If its target cannot be met, a fit that is not traced will
    `warn`, and call the labels by their `label_names`.
    """
    learner = pipeline.learner
    weighting = weighting or {}
    y = y & weighting["known"] if "known" in weighting else y
    labels = labels_as_taken(learner, y)
    keywords = {**setting, "key": key} if learner.accepts("key") else setting
    keywords = keywords | weighting
    if learner.uses_groups and groups is not None:
        keywords["groups"] = groups
    if shared is not None:
        keywords["shared"] = shared

    def fit_learner(where: Any) -> tuple[Fitted, Any]:
        rows, scaling = x, None
        if pipeline.scale or pipeline.impute:
            scaling = scalings.fit(x, where, pipeline.scale, weighting.get("sample_weight"))
            rows = scalings.apply(scaling, x)
        params = learner.fit(rows, labels, where=where, **keywords)
        return Fitted(params, scaling, None, converged_of(params)), rows

    def fit_cut(rule: Callable, scores: Any, where: Any) -> dict[str, Any]:
        if (target := threshold_rules.target_of(rule)) is None:
            return {"cut": rule(y, scores, where=where, **weighting)}
        cut, shortfall = threshold_rules.reach(target, y, scores, where=where, **weighting)
        if warn:
            threshold_rules.warn_if_short(
                target, shortfall, whose=learner.title, label_names=label_names
            )
        return {"cut": cut, "shortfall": shortfall}

    if pipeline.needs_holdout:
        second, rows = fit_learner(inner)
        scores = _scores(learner, second.params, rows, shared)
        require_shape(scores, "scores", y.shape)
    fitted = fit_learner(where)[0]

    def with_rule(rule: Callable | None) -> Fitted:
        if rule is None:
            return fitted
        if not threshold_rules.learns(rule):
            # The rule takes only their shape.
            zeros = jnp.zeros((1, y.width) if isinstance(y, Rows) else y.shape, x.dtype)
            return fitted._replace(cut=rule(zeros > 0, zeros))
        if learner.loo_scores is not None:
            return fitted._replace(**fit_cut(rule, learner.loo_scores(fitted.params), where))
        converged = jnp.logical_and(fitted.converged, second.converged)
        return fitted._replace(**fit_cut(rule, scores, where & ~inner), converged=converged)

    return list(map(with_rule, pipeline.rules))


def require_shape(output: Any, name: str, shape: tuple[int, ...]) -> None:
    if np.shape(output) != shape:
        raise WrongShape(
            f"The learner's {name} must give rows × labels, {shape}, but gives {np.shape(output)}."
        )


@device.full_precision()
def infer(
    learner: Learner, fitted: Fitted, x: Any, shared: Shared | None = None, scores: Any = None
) -> tuple[Array, Array]:
    """The scores and the predictions for unscaled rows. Another rule may have left the `scores`."""
    if fitted.scaling is not None:
        x = scalings.apply(fitted.scaling, x)
    if scores is None:
        scores = _table(_scores(learner, fitted.params, x, shared), "scores")
    if fitted.cut is not None:
        predicted = threshold_rules.apply(fitted.cut, scores)
    elif learner.predict_from_scores is not None:
        predicted = learner.predict_from_scores(fitted.params, scores)
    else:
        predicted = learner.predict(fitted.params, x)
    return scores, _table(predicted, "predict")


def _scores(learner: Learner, params: Any, x: Any, shared: Shared | None) -> Any:
    takes_it = shared is not None and "shared" in inspect.signature(learner.scores).parameters
    return learner.scores(params, x, **({"shared": shared} if takes_it else {}))


def _table(output: Any, name: str) -> Array:
    if output is None:
        raise WrongShape(f"The learner's {name} must give rows × labels, but gives None.")
    return jnp.asarray(output)


def measure(
    metrics: Sequence[Metric],
    y: Any,
    scores: Any,
    predicted: Any,
    where: Any,
    converged: Any = True,
    weighting: Weighting | None = None,
    boundary: Any = None,
) -> tuple[Array, Array]:
    """Each metric over the rows in `where`, and whether the fit is sound.

    It is if it has `converged`, and no score is NaN. A NaN score makes every metric NaN, since it
    would otherwise pass for a label that is not predicted.
    """
    # Fused into each metric, the last steps of scoring would be repeated, and run far slower.
    scores, predicted = lax.optimization_barrier((scores, predicted))
    outputs = scores, predicted, boundary
    values = [one_number(metric, y, outputs, where, **(weighting or {})) for metric in metrics]
    failed = (jnp.isnan(scores) & where[:, None]).any()
    return jnp.where(failed, jnp.nan, jnp.asarray(values, float)), ~failed & converged


def propensities(metrics: Sequence[Metric], y: Any, where: Any) -> Weighting:
    """Of the training labels `y`, to join the test rows' weighting if a metric needs them."""
    if not any(metric.needs_propensity for metric in metrics):
        return {}
    return {propensity.KEYWORD: propensity.propensities(y, where=where)}


def one_number(metric: Metric, y: Any, outputs: tuple, where: Any, **weighting: Any) -> Any:
    """The `outputs` are the scores, the predictions, and any `margins.boundary`."""
    if not metric.needs_propensity:
        weighting.pop(propensity.KEYWORD, None)
    value = metric.function(y, margins.given_to(metric, *outputs), where=where, **weighting)
    if value is None or np.shape(value) != ():
        found = None if value is None else np.shape(value)
        raise WrongShape(f"The metric {metric.name} must give one number, but gives {found}.")
    return value


compiled_measure = stage(measure, static_argnames="metrics")
