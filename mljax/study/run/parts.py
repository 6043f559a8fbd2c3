"""The live objects of a job, for which its `inputs` have only names and a digest."""

import inspect
import sys
from contextlib import ExitStack
from functools import cache, partial
from typing import Any, NamedTuple

import cloudpickle

from mljax.evaluation.grid import Grid, is_literal
from mljax.metrics import registry
from mljax.metrics.registry import Metric
from mljax.runtime import fingerprint, origins
from mljax.study.spec import own_code
from mljax.study.spec.own_modules import PROCESS, Scope, Scoped


class Parts(NamedTuple):
    learner: Any  # A built-in one's name, a `Reference` or an object.
    grid: Grid
    own_metrics: dict[str, Any]  # By name, each as a learner can be.
    threshold: Any

    def own(self) -> list[Any]:
        """All that a study file could not spell out."""
        values = [value for setting in self.grid.settings for value in setting.values()]
        is_plain = all(map(is_literal, values)) and self.grid.settings == self.grid.named
        parts = [self.learner, None if is_plain else self.grid.settings, self.threshold]
        own = [part for part in parts if not isinstance(part, str | None)]
        own += [part for pair in sorted(self.own_metrics.items()) for part in pair]
        return [part.digest if isinstance(part, own_code.Reference) else part for part in own]

    def digest(self) -> str | None:
        own = self.own()
        return fingerprint.of(own) if own else None

    def scopes(self) -> list[Scope]:
        """Those of its own code, the learner's first."""
        own = [self.learner, *(metric for _, metric in sorted(self.own_metrics.items()))]
        scopes = [own_code.scope_of(part) for part in own if not isinstance(part, str)]
        return scopes or ([PROCESS] if self.own() else [])

    def pickled(self) -> bytes:
        """With the user's modules by value, since a worker cannot import them."""
        with ExitStack() as stack:
            for name, module in list(sys.modules.items()) if self.own() else ():
                is_known = name in cloudpickle.list_registry_pickle_by_value()
                if getattr(module, "__name__", None) != name or is_known:
                    continue
                if inspect.ismodule(module) and origins.is_own_module(module):
                    cloudpickle.register_pickle_by_value(module)
                    stack.callback(cloudpickle.unregister_pickle_by_value, module)
            return cloudpickle.dumps(self)


def metric(name: str, own_metrics: dict[str, Any], zero_division: float | None = None) -> Metric:
    """The metric that a study calls `name`."""
    source = own_metrics.get(name, name)
    found = registry.for_test_rows(own_code.loaded(source), name)
    if not found.is_built_in:
        return found._replace(function=Scoped(found.function, own_code.scope_of(source)))
    if zero_division and isinstance(source, str):
        return found._replace(function=_counting_as(found.function, zero_division))
    return found


@cache  # So that all cells share the compiled metrics.
def _counting_as(function: Any, zero_division: float) -> Any:
    takes_it = "zero_division" in inspect.signature(function).parameters
    return partial(function, zero_division=zero_division) if takes_it else function
