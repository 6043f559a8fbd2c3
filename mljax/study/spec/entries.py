"""From what a user gave as a learner or a metric, to its name in a study and its source."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mljax import learners
from mljax.learners import adapter
from mljax.learners.contract import Learner
from mljax.messages.escaping import one_line
from mljax.metrics import registry
from mljax.study.spec import own_code


class Identity(NamedTuple):
    source: Any  # A built-in learner's name, a `Reference` or an object.
    record: Learner
    text: str  # What its cells say that it is.
    name: str
    title: str


def learner(given: Any, folder: Path) -> Identity:
    if own_code.is_reference(given):
        return _referred(given, own_code.refer(given, folder))
    if isinstance(given, str) and "." in given:
        module, _, name = given.rpartition(".")
        raise ValueError(f"Unknown learner {given!r}. For a module's own, write {module}:{name}.")
    if not isinstance(given, str) and np.isscalar(given):
        raise ValueError(f"A learner must be text in quotes, but is {given!r}.")
    record = adapter.as_learner(given)
    name, title = one_line(record.name), one_line(record.title)
    is_built_in = name in learners.NAMES and record is adapter.as_learner(name)
    return Identity(name if is_built_in else given, record, name, name, title)


def _referred(text: str, reference: own_code.Reference) -> Identity:
    found = reference.load()
    try:
        record = adapter.as_learner(found)
    except ValueError as error:
        raise ValueError(f"Cannot use {text}: {error}") from None
    names = [one_line(record.name), one_line(record.title)]
    if type(record) is not Learner:  # It declares no name, so its variable's is the best there is.
        names = [reference.attribute] * 2
    return Identity(reference, record, reference.text, *names)


def metrics(given: Any, folder: Path) -> dict[str, Any]:
    """Each metric's source by its name in the study, which is None for a built-in one's own."""
    if isinstance(given, Mapping):
        pairs = [_renamed(one_line(str(name)), *metric(one, folder)) for name, one in given.items()]
    else:
        is_one = isinstance(given, str) or not np.iterable(given)
        pairs = [metric(one, folder) for one in ([given] if is_one else given)]
    if not pairs:
        raise ValueError("metrics is empty. List at least one.")
    found: dict[str, Any] = {}
    for name, source in pairs:
        if found.setdefault(name, source) != source:
            raise ValueError(f"Two metrics are called {name}. To name them, pass a dict.")
    return found


def _renamed(name: str, usual: str, source: Any) -> tuple[str, Any]:
    return name, usual if source is None and name != usual else source


def metric(given: Any, folder: Path) -> tuple[str, Any]:
    if not isinstance(given, str) and not callable(given):
        raise ValueError(f"A metric must be text in quotes, but is {given!r}.")
    source = own_code.refer(given, folder) if own_code.is_reference(given) else given
    found = registry.for_test_rows(own_code.loaded(source))
    is_built_in = isinstance(source, str) or (found.is_named and found.name in registry.HARD)
    return one_line(found.name), None if is_built_in else source
