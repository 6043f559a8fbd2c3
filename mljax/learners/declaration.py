"""The decorator that makes a learner of two formulas, `fit` and `scores`."""

import inspect
import re
from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import Any, Literal, ParamSpec, Protocol, TypeVar

from jax import Array
from jax.tree_util import Partial
from jax.typing import ArrayLike

from mljax import checks
from mljax.learners import annotations, arguments
from mljax.learners._fitting import Fitter
from mljax.learners.contract import Learner
from mljax.learners.decisions import Cutoff
from mljax.messages.names import unknown
from mljax.runtime import budget, placement, shards
from mljax.runtime.stages import made_of_stages, stage

Arguments = ParamSpec("Arguments")
Params = TypeVar("Params")

_COMPILERS: dict[str, Callable] = {
    "parts": made_of_stages,
    "whole": partial(stage, divisible=True),
    "loops": partial(stage, divisible=True, elementwise=True),
}
# The parts of the record that do not follow from the formulas.
_OPTIONS = (
    *("title", "description", "sequential", "capacity", "share", "float64", "sparse"),
    *("all_rows", "uses_groups", "uses_distances", "needs_tuning", "threshold", "loo_scores"),
    *("probabilities", "labels_apart", "feature_weights", "convergence_advice", "holds", "version"),
)
_ARGUMENT = re.compile(r"\n {4}(\w+):.*(?:\n {5}.*)*")  # With its further lines.
_DATA = {
    "x": "Features, (n, d), dense or `scipy.sparse`.",
    "y": "Labels, (n, L), as 0/1, ±1 or booleans, dense or `scipy.sparse`.",
    "where": "Boolean mask of the training rows. By default, all.",
    "known": "Boolean mask, (n, L), that is False where a label is unknown.",
    "shared": "A sweep passes the work that its splits share here.",
    "hold_out_copies": (
        "Whether a row that the fit holds out, to score it as unseen, takes its copies along. By "
        "default it does, except in the catalog's benchmarks."
    ),
}


class OfRows(Protocol):
    def __call__(self, params: Any, x: arguments.Data) -> Array: ...


class Fit(Protocol[Arguments, Params]):
    """A declared `fit`. It has the other members once `scores` has been given."""

    learner: Learner
    predict: OfRows
    threshold: Callable[[Params], ArrayLike]

    def __call__(self, *args: Arguments.args, **keywords: Arguments.kwargs) -> Params: ...

    def scores(self, formula: Callable[..., Array]) -> OfRows: ...


def learner(
    name: str,
    *,
    decide: Callable[[Any, Any], Any] | None = None,
    predict: Callable[[Any, Any], Any] | None = None,
    prepare: Callable[..., dict[str, Any]] | None = None,
    verify: Callable[..., None] | None = None,
    nan_in: str | Sequence[str] = (),
    compiled: Literal["parts", "whole", "loops"] = "parts",
    sparse_labels: bool = False,
    sharded_rows: bool = False,
    **options: Any,
) -> Callable[[Callable[Arguments, Params]], Fit[Arguments, Params]]:
    """Declare a learner by its `fit`, and then decorate its scores with `@fit.scores`.

    Both then check their arguments, are compiled, keep to the memory budget and give the usual
    warnings. `fit.predict` and `fit.threshold` follow from them, as does the record `fit.learner`.

    The formula of `fit` is traced. It gets finite floats `x`, the integers 0 and 1 in `y`, and the
    mask `where`, outside which rows may hold anything. `key`, `sample_weight` and `known` are None
    unless given, and it need not take them. A `key` with no default is required.

    Args:
        name: Identifies it in saved files.
        decide: `above(threshold)`, `at_least(threshold)`, or any `decide(params, scores)` that
            gives the predicted labels.
        predict: In place of `decide`, the formula `predict(params, x)`, for predictions that do not
            follow from the scores.
        prepare: Runs before the formula is traced, for work that needs concrete values, such as
            choosing a size. It gets those of `fit`'s checked arguments that it names, and gives a
            dict of any to replace. In a sweep they are traced, and `capacity` gives the sizes.
        verify: Runs after a fit that is not traced, and may raise an error. It gets what it names
            of `params` and of `fit`'s arguments.
        nan_in: The fields of the params, such as "machines.bias", that become NaN if a traced
            hyperparameter is out of range. The scores must then be NaN by their formula. By default
            all floats do, and the scores too, but the settings of a sweep then share less work.
        compiled: "parts" shares the compiled code of the blocks and learners that the formulas
            call. "whole" compiles each formula as one piece, and quickly on small data, which suits
            matrix products. "loops" also optimises `fit` fully, which suits elementwise loops.
        sparse_labels: Whether the formula takes `y` as sparse rows of ones too. It gets them when
            the labels are many and come as `scipy.sparse`, and is then scored in blocks of rows.
        sharded_rows: Whether the formula of `fit` can leave rows sharded over devices, as sums and
            products over rows do. Otherwise it gathers them, with a warning. Fields of the params
            whose first axis is annotated as "n" stay sharded.
        options: Those of `Learner` that do not follow from the formulas, such as `title` and
            `sparse`. `uses_distances` may be a function of the hyperparameters that it names.
    """
    if not isinstance(name, str):
        raise ValueError(f'A learner needs a name, as in @learner("mine", ...), but got {name!r}.')
    if (decide is None) == (predict is None):
        raise ValueError("A learner needs one of decide and predict, as in decide=above(0.5).")
    if predict is None and not checks.takes(decide, 2):
        raise ValueError(
            "decide must be a function of the params and the scores, such as above(0.5), "
            f"but is {decide!r}."
        )
    if others := options.keys() - set(_OPTIONS):
        raise unknown("option", min(others), _OPTIONS)
    if compiled not in _COMPILERS:
        raise unknown("value of compiled", compiled, _COMPILERS)

    def declare(formula: Callable) -> Any:
        fields = (nan_in,) if isinstance(nan_in, str) else tuple(nan_in)
        hooks = prepare, verify, fields, _COMPILERS[compiled]
        fitter = Fitter(formula, name, *hooks, sparse_labels, sharded_rows, options)
        of_rows = partial(_of_rows, fitter, made_of_stages if compiled == "parts" else stage)

        @wraps(formula)
        def fit(*args: Any, **keywords: Any) -> Any:
            return fitter.fit(args, keywords)

        def with_scores(of_scores: Callable, *more: Any) -> Callable:
            if more:
                raise TypeError("fit.scores is a decorator. Call the function that it decorated.")
            parts = {"scores": of_rows(of_scores)}
            parts |= {"predict": of_rows(predict)} if predict else _decided(decide, parts["scores"])
            for role in parts.keys() & {"scores", "predict", "threshold"}:
                # Where pickle will look for them.
                parts[role].__module__, parts[role].__name__ = formula.__module__, role
                parts[role].__qualname__ = f"{fit.__qualname__}.{role}"
            parts["scores"].__qualname__ = getattr(of_scores, "__qualname__", "scores")
            record = _record(fitter, fit, parts)
            vars(fit).update(learner=record, predict=record.predict, threshold=record.threshold)
            return record.scores

        vars(fit)["scores"], fit.__doc__ = with_scores, _with_data_described(formula, fitter)
        vars(fit).update(_prepared=fitter.prepared, _kinds=fitter.kinds)
        vars(fit).update(_sparse_labels=sparse_labels, _sharded_rows=sharded_rows)
        return fit

    return declare


def _of_rows(fitter: Fitter, compiler: Callable, formula: Callable) -> Callable:
    """`formula(params, x)`, for one model and for rows as wide as those that it was fitted on."""
    passing, place = fitter.passing_nan_on(formula), annotations.find_axis(fitter.params, "d")

    @compiler
    @wraps(passing)
    def compiled(params: Any, x: Any, **shared: Any) -> Array:
        if fitter.row_fields:  # A query then needs the other devices' training rows.
            return passing(params, shards.spread(x), **shared)
        return shards.by_shard(Partial(passing, params, **shared), x)

    def checked(x: arguments.Data, others: tuple[Any, dict[str, Any]]) -> Array:
        params, shared = others
        if fitter.params is not None:
            checks.params_of(params, fitter.params)
        width = place and checks.model_width(params, fitter.params, *place)
        with budget.applied():
            return compiled(params, checks.features(fitter.features(x), width=width), **shared)

    def plain(params: Any, x: arguments.Data) -> Array:
        return placement.following(checked, x, (params, {}))

    def sharing(params: Any, x: arguments.Data, *, shared: Any = None) -> Array:
        return placement.following(checked, x, (params, {"shared": shared}))

    public = sharing if "shared" in inspect.signature(formula).parameters else plain
    public.__doc__ = formula.__doc__
    return public


def _decided(decide: Any, scores: Callable) -> dict[str, Any]:
    """The parts of a record that follow from the scores and the decision."""

    def predict(params: Any, x: arguments.Data) -> Array:
        return placement.following(lambda x, params: decide(params, scores(params, x)), x, params)

    parts = {"predict": predict, "predict_from_scores": decide}
    if not isinstance(decide, Cutoff):
        predict.__doc__ = decide.__doc__
        return parts

    def threshold(params: Any) -> ArrayLike:
        return decide.of(params)

    predict.__doc__, threshold.__doc__ = decide.docstrings()
    return parts | {"threshold": threshold}


def _record(fitter: Fitter, fit: Callable, parts: dict[str, Any]) -> Learner:
    declared: dict[str, Any] = {
        "name": fitter.name,
        "fit": fit,
        "params": fitter.params,
        "traced": [name for name, kind in fitter.kinds.items() if not kind.static],
        "validates": True,
    }
    # A sweep can warn only of what holds for every setting.
    always: dict[str, Any] = {"uses_distances": fitter.options.get("uses_distances") is True}
    return Learner(**declared | parts | fitter.options | always)


def _with_data_described(formula: Callable, fitter: Fitter) -> str:
    """The formula's docstring, with the arguments that mean the same for all learners."""
    summary, _, own = (inspect.getdoc(formula) or "").partition("\n\nArgs:")
    usual = _DATA | ({"key": "Unused."} if fitter.key == arguments.Unused else {})
    order = list(fitter.signature.parameters)
    entries = {name: f"\n    {name}: {text}" for name, text in usual.items() if name in order}
    entries |= {entry[1]: entry[0] for entry in _ARGUMENT.finditer(own)}
    listed = "".join(entries.pop(name, "") for name in order) + "".join(entries.values())
    return f"{summary}\n\nArgs:{listed}{_ARGUMENT.sub('', own)}"
