"""What runs around the formula of a declared `fit`: the checks, the budget and the warnings."""

import inspect
from collections.abc import Callable
from functools import reduce, wraps
from typing import Any

import jax
import jax.numpy as jnp

from mljax import checks
from mljax.checks import equal_rows, group_numbers, row_weights
from mljax.learners import annotations, arguments, training_arguments
from mljax.learners._refusal import labels_for, refuse_among
from mljax.learners.contract import call_by_name
from mljax.learners.convergence import converged_of
from mljax.messages import warning
from mljax.messages.names import unknown
from mljax.ops import sparse
from mljax.runtime import budget, placement, shards


class Fitter:
    """The arguments are those of `declaration.learner`."""

    def __init__(
        self,
        formula: Callable,
        name: str,
        prepare: Callable | None,
        verify: Callable | None,
        nan_in: tuple[str, ...],
        compiler: Callable,
        sparse_labels: bool,
        sharded_rows: bool,
        options: dict[str, Any],
    ) -> None:
        self.name, self.title, self.options = name, options.get("title") or name, options
        self.prepare, self.verify, self.nan_in = prepare, verify, nan_in
        self.signature, self.sparse_labels = inspect.signature(formula), sparse_labels
        named = list(self.signature.parameters.values())[2:]
        if any(each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD) for each in named):
            raise ValueError("A declared fit must name all its arguments, with no *args or **rest.")
        given = ["x", "y", *(each.name for each in named)]
        if "where" not in given:
            raise ValueError("The learner's fit must take where=, the mask of its training rows.")
        for role, hook, names in (
            ("prepare", prepare, given),
            ("verify", verify, ["params", *given]),
        ):
            for wanted in inspect.signature(hook).parameters if hook else ():
                if wanted not in names:
                    raise unknown(f"argument of {role}", wanted, names)

        hints = annotations.resolved(inspect.unwrap(formula))
        self.wants_booleans = hints.get(list(self.signature.parameters)[1]) == arguments.Labels
        self.params = hints["return"] if annotations.fields(hints.get("return")) else None
        self.sharded_rows = sharded_rows
        self.row_fields = annotations.with_first_axis(self.params, "n") if sharded_rows else []
        has_no_default = any(each.name == "key" and each.default is each.empty for each in named)
        self.key = arguments.Key if has_no_default else hints.get("key")
        data = ["groups"] if options.get("uses_groups") else []
        data += ["shared"] if options.get("share") else []
        self.kinds = {
            each.name: arguments.kind_of(hints.get(each.name, each.empty), each.default)
            for each in named
            if each.name not in ("key", "where", *row_weights.KEYWORDS, *data)
        }
        for each in named:
            if each.name in self.kinds.keys() - hints.keys() and each.annotation is not each.empty:
                raise ValueError(
                    f"The annotation of {each.name}, {each.annotation!r}, names something that is "
                    "not defined at the top of its module."
                )

        def fit(x: Any, y: Any, traced: dict[str, Any], static: tuple[Any, ...]) -> Any:
            def params(x: Any, y: Any, traced: dict[str, Any]) -> Any:
                return self._nan_unless_in_range(traced, formula(x, y, **traced, **dict(static)))

            if not sharded_rows:
                return shards.whole(params, x, y, traced)
            return params(shards.spread(x), shards.spread(y), traced)

        fit.__module__ = formula.__module__  # It names the compiled code in logs.
        self.compiled = compiler(fit, static_argnames="static")

    def features(self, x: Any) -> Any:
        return x if self.options.get("sparse") else checks.numeric(x, "x")

    def prepared(self, *args: Any, **keywords: Any) -> dict[str, Any]:
        """The formula's arguments. It raises all that `fit` would for a hyperparameter's value."""
        given = self._checked(args, keywords)
        if self.prepare is not None:
            given |= call_by_name(self.prepare, given) or {}
        return given

    def fit(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        first = next(iter(self.signature.parameters))
        if not args and first in keywords:
            args = (keywords.pop(first),)
        if not self.sharded_rows and args and placement.is_sharded(args[0]):
            warning.warn(
                f"{self.title} gathers the sharded rows, and so needs room for all of x on one "
                "device. The learners br, llsf, mlknn and mlp keep them spread."
            )
        return placement.following(
            lambda x, others: self._fit((*x, *others[0]), others[1]),
            args[:1],
            (args[1:], keywords),
            row_axes=self._row_axes,
            gathers=not self.sharded_rows,
            checks_others=True,
        )

    def _row_axes(self, params: Any, rows: int) -> Any:
        def axis(path: Any, leaf: Any) -> int:
            field = jax.tree_util.keystr(path, simple=True, separator=".")
            return 0 if field in self.row_fields else -1

        return jax.tree_util.tree_map_with_path(axis, params)

    def _fit(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        given = self.prepared(*args, **keywords)
        if given.get("key") is not None:
            given["key"] = checks.random_key(given["key"], self.title)
        static = {name: given[name] for name, kind in self.kinds.items() if kind.static}
        traced = {name: value for name, value in given.items() if name not in static}
        x = traced.pop("x")
        for name in traced.keys() & {"y", "where", *row_weights.KEYWORDS}:
            traced[name] = placement.beside(x, traced[name])
        y = traced.pop("y")
        params = budget.call(self.compiled, x, y, traced, static=tuple(static.items()))
        if self.verify is not None and checks.is_concrete(params):
            call_by_name(self.verify, given | {"params": params})
        checks.explain(converged_of(params), x, given["where"], self.title)
        return params

    def _checked(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
        refuse_among(keywords, self.signature, self.name)
        bound = checks.bound(f"{self.name}.fit", self.signature, args, keywords)
        (_, x), (_, y), *named = bound.items()
        given, takes_sparse = dict(named), self.sparse_labels
        y = labels_for(self.title, y, given.get("known"), takes_sparse=takes_sparse)
        y = checks.label_matrix(y if takes_sparse else sparse.dense(y))
        for name, kind in self.kinds.items():
            if given[name] is not None or self.signature.parameters[name].default is not None:
                others = () if isinstance(kind, arguments.Checked) else (given | {"y": y},)
                given[name] = kind.check(given[name], name, *others)
        if self.kinds.get("validation") == training_arguments.VALIDATION:
            given["where"] = training_arguments.with_validation_rows(given)

        checks.require_unseen_test_rows(x, given["where"])
        distances = self.options.get("uses_distances", False)
        x, y, given["where"], *weighting = row_weights.training_set(
            self.features(x),
            y,
            *map(given.get, ("where", *row_weights.KEYWORDS)),
            distances=call_by_name(distances, given) if callable(distances) else distances,
        )
        if self.key == arguments.Unused:
            given["key"] = None
        elif self.key == arguments.Key:
            given["key"] = checks.random_key(given["key"], self.title)
        if self.options.get("uses_groups") and given["groups"] is not None:
            given["groups"] = group_numbers.of_rows(given["groups"], len(y))
        if given.get(equal_rows.KEYWORD, False) is None:
            holds_out = given.get("probability", True)  # An SVM does so only for Platt's sigmoid.
            given[equal_rows.KEYWORD] = holds_out and equal_rows.suspected(x, y, given["where"])
        y = y if self.wants_booleans or isinstance(y, sparse.Rows) else y.astype(jnp.int32)
        return given | row_weights.given(*weighting) | {"x": x, "y": y}

    def _nan_unless_in_range(self, traced: dict[str, Any], params: Any) -> Any:
        """A traced value cannot be refused with an error."""
        in_range = [
            kind.holds(traced[name])
            for name, kind in self.kinds.items()
            if isinstance(kind, arguments.Number) and traced.get(name) is not None
        ]
        if not in_range:
            return params
        valid, found = reduce(jnp.logical_and, in_range), set()

        def marked(path: Any, leaf: Any) -> Any:
            field = jax.tree_util.keystr(path, simple=True, separator=".")
            if field.rpartition(".")[2] == "converged":
                return jnp.logical_and(leaf, valid)
            if not _holds_floats(leaf) or (self.nan_in and field not in self.nan_in):
                return leaf
            found.add(field)
            return jnp.where(valid, leaf, jnp.nan)

        params = jax.tree_util.tree_map_with_path(marked, params)
        if missing := set(self.nan_in) - found:
            raise ValueError(f"nan_in names {min(missing)!r}, but the params have no such floats.")
        return params

    def passing_nan_on(self, formula: Callable) -> Callable:
        """`formula(params, x)`, which might use the floats of its params only to pick rows."""
        is_marked = any(
            isinstance(k, arguments.Number) and not k.static for k in self.kinds.values()
        )
        if self.nan_in or not is_marked:
            return formula

        @wraps(formula)
        def passing(params: Any, x: Any, **shared: Any) -> Any:
            output = formula(params, x, **shared)
            leaves = filter(_holds_floats, jax.tree.leaves(params))
            if not (are_nan := [jnp.isnan(leaf).all() for leaf in leaves if jnp.size(leaf)]):
                return output
            return jnp.where(jnp.all(jnp.array(are_nan)), _holds_floats(output) and jnp.nan, output)

        return passing


def _holds_floats(leaf: Any) -> bool:
    return isinstance(leaf, float) or jnp.issubdtype(getattr(leaf, "dtype", bool), jnp.floating)
