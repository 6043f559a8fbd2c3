"""Reading and checking a study file, so that a typo is refused before any work starts."""

import os
import re
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from mljax import data
from mljax.data.errors import about
from mljax.data.options import FLAGS
from mljax.data.source import to_text
from mljax.evaluation import conditions
from mljax.evaluation.grid import has_rules, without_rule
from mljax.evaluation.pipeline import rule_of
from mljax.learners import DEFAULT, adapter, with_all
from mljax.messages.escaping import one_line
from mljax.messages.names import unknown
from mljax.metrics import registry
from mljax.study.spec import entries, grids, own_code, schema
from mljax.study.spec.schema import (
    DataEntry,
    LearnerEntry,
    LearnerTable,
    StrictTable,
    Study,
    StudyTable,
)

Checked = TypeVar("Checked", bound=StrictTable)

DATA_KEYS = ("source", "sparse", "test", *FLAGS, "name")
_TYPE_NAMES = {
    "string_type": "text in quotes",
    "int_type": "a whole number",
    "float_type": "a number",
    "bool_type": "true or false",
    "dict_type": "a table",
}


def read(path: Path) -> Study:
    """The study in a TOML file. Its data paths are relative to the file."""
    with about(str(path)):
        text = re.sub(r"\r+\n?", "\n", to_text(path.read_bytes(), "Save the file as UTF-8."))
    with _within(str(path)):
        try:
            document = tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            raise ValueError(f"Not valid TOML: {error}.{_syntax_hint(error, text)}") from None
        return parse({"title": one_line(path.stem), **document}, path.parent)


def parse(document: dict[str, Any], folder: Path = Path(), *, in_python: bool = False) -> Study:
    """The study that a study file's keys and values describe. Any code that it names is run.

    `in_python` also allows what only a program can give, such as arrays and named values.
    """
    _only(document, StudyTable.model_fields)
    if "data" not in document:
        raise ValueError('The key data is missing. List the data sets: data = ["yeast"].')
    study = _checked(StudyTable, {"learners": list(DEFAULT), **document})
    data_entries = [_data(entry, folder, in_python) for entry in study.data]
    learners = [_learner(entry, study, folder, in_python) for entry in with_all(study.learners)]
    require_distinct("learner", [entry.name for entry in learners])
    require_distinct("learner", [entry.label for entry in learners])
    metrics = entries.metrics(study.metrics, folder)
    selection = _variant(schema.SelectionTable, study.selection, "on", schema.SELECTION_RULES)
    sources = dict(metrics)
    if "by" in selection:
        with _within("[selection]"):
            selection["by"] = _criterion(selection["by"], sources, folder)
    return Study(
        title=study.title,
        notes=study.notes.strip(),
        seed=study.seed,
        data=data_entries,
        learners=learners,
        metrics=list(metrics),
        own_metrics={name: source for name, source in sources.items() if source is not None},
        zero_division=study.zero_division,
        splits=_variant(schema.SplitsTable, study.splits, "kind", schema.SPLIT_KINDS),
        selection=selection,
        control=_control(study.control, learners, selection["on"]),
        keep_scores=study.keep_scores,
        conditions=_conditions(study.conditions),
        run_times=study.run_times,
    )


def _conditions(given: Any) -> list[conditions.Condition]:
    for table in given if isinstance(given, list) else [given]:
        if isinstance(table, dict):
            with _within("conditions"):
                _only(table, [*conditions.RATES, conditions.SEED])
    return conditions.expand(given)


def _criterion(by: Any, sources: dict[str, Any], folder: Path) -> str:
    """The name of the metric that chooses. If it is not among `sources`, it is added."""
    for name, source in sources.items():
        if by is source or by == name:
            return name
    name, source = entries.metric(by, folder)
    if sources.setdefault(name, source) != source:
        raise ValueError(f"by is called {name}, and so is another metric. Rename one.")
    return name


def _control(given: str | None, learners: list[LearnerEntry], rule: str) -> str | None:
    """The learner that was named, or else the first method of the user's own."""
    whole = [entry for entry in learners if rule != "none" or len(entry.settings.named) == 1]
    if given is None:
        own = [entry for entry in whole if not isinstance(entry.source, str)]
        methods = [e.name for e in own if not adapter.is_estimator(own_code.loaded(e.source))]
        return methods[0] if methods else None
    for field in ("name", "label", "learner"):
        for entry in learners:
            if given.lower() == getattr(entry, field).lower():
                if not any(entry is other for other in whole):
                    raise ValueError(
                        f"The control, {given}, has several settings and none is chosen. Choose "
                        "on validation rows, or give it one setting."
                    )
                return entry.name
    raise unknown("control", given, [entry.name for entry in learners])


def require_distinct(kind: str, names: list[str]) -> None:
    for name in names:
        if names.count(name) > 1:
            raise ValueError(
                f"The {kind} {name!r} is listed twice. Drop one, or give each a name of its own: "
                'name = "..." in a study file, or a dict by name in Python.'
            )


def _data(entry: Any, folder: Path, in_python: bool) -> DataEntry:
    table = entry if isinstance(entry, dict) else {"source": entry}
    with _within("data"):
        _only(table, DATA_KEYS)
        if "source" not in table:
            raise ValueError('A table needs source = "a catalog name or a path".')
        paths = {key: os.fspath(v) for key, v in table.items() if isinstance(v, os.PathLike)}
        checked = _checked(DataEntry, table | paths)
        if isinstance(path := checked.options.get("labels_file"), str):
            checked = checked.model_copy(update={"labels_file": _beside(folder, path)})
        if not isinstance(checked.source, str):
            if not in_python:
                raise ValueError(f"source must be text in quotes, but is {checked.source!r}.")
            is_table = hasattr(checked.source, "columns")
            if not is_table and not isinstance(checked.source, data.Dataset | tuple):
                raise ValueError(
                    "A data set must be a name, a path, a Dataset or a pair (x, y), but is a "
                    f"{type(checked.source).__name__}."
                )
            return checked
    if checked.xml is not None:
        checked.xml = _beside(folder, checked.xml)
    for key in ("source", "test"):
        if isinstance(source := getattr(checked, key, None), str):
            # A bare word that is not a file is left for `load` to refuse as a mistyped name.
            is_word = re.fullmatch(r"[\w-]*", source) and not (folder / source).is_file()
            # A file of test rows may also be given from the current folder.
            is_here = key == "test" and not (folder / source).exists() and Path(source).exists()
            if source not in data.CATALOG and not is_word and not is_here:
                setattr(checked, key, _beside(folder, source))
    return checked


def _beside(folder: Path, path: str) -> str:
    return path if folder == Path() and path[:1] != "~" else str(folder / Path(path).expanduser())


def _learner(entry: Any, study: StudyTable, folder: Path, in_python: bool) -> LearnerEntry:
    table = entry if isinstance(entry, dict) else {"learner": entry}
    if "learner" not in table:
        with _within("learners"):
            _only(table, LearnerTable.model_fields)
            raise ValueError(f'A table needs a key such as learner = "mlknn", but is {table}.')
    found = entries.learner(table["learner"], folder)
    with _within(f"learner {found.name}"):
        for key in (table.keys() - LearnerTable.model_fields) & set(found.record.hyperparameters):
            raise ValueError(f"{key} belongs in the grid: grid = {{ {key} = [...] }}.")
        _only(table, LearnerTable.model_fields)
        shared = {"scale": study.scale, "threshold": study.threshold}
        checked = _checked(LearnerTable, shared | table)
        grid = grids.checked(checked.grid, checked.samples, study.seed, names=in_python)
        settings = grids.expanded(found.record, grid)
        if has_rules(found.record, settings.settings):
            if table.get("threshold") is not None:
                raise ValueError("threshold is given beside a grid with that key. Leave out one.")
            checked.threshold = None  # The grid's rules replace the study's.
        for setting in settings.settings:
            rule_of(without_rule(found.record, setting, None)[1])
            if isinstance(found.source, str) and "loss" in setting:
                registry.training_loss(setting["loss"])
    name = checked.name or found.name
    label = found.title if name == found.name else name
    options = grid, settings, checked.scale, checked.threshold
    return LearnerEntry(
        found.text, found.source, name, label, one_line(found.record.description), *options
    )


def _variant(
    model: type[StrictTable], table: dict[str, Any], tag: str, kinds: dict[str, list[str]]
) -> dict[str, Any]:
    """A table whose `tag` decides which other keys it takes."""
    with _within(f"[{model.__name__.removesuffix('Table').lower()}]"):
        _only(table, model.model_fields)
        kind = getattr(_checked(model, {tag: table[tag]} if tag in table else {}), tag)
        if kind not in kinds:
            raise unknown(f"value of {tag}", kind, kinds)
        for key in table.keys() - {tag, *kinds[kind]}:
            owner = next(other for other, keys in kinds.items() if key in keys)
            raise ValueError(f'{key} goes with {tag} = "{owner}", but {tag} is "{kind}".')
        checked = _checked(model, table)
    return {key: getattr(checked, key) for key in (tag, *kinds[kind])}


def _only(table: dict[str, Any], valid: Iterable[str]) -> None:
    for key in table:
        if key not in valid:
            error = unknown("key", key, valid)
            if key in StudyTable.model_fields:  # TOML puts a key after a [header] into that table.
                raise ValueError(f"{error} To apply {key} to the study, put it above all [tables].")
            raise error


def _checked(model: type[Checked], table: dict[str, Any]) -> Checked:
    """`table` as `model`, or else pydantic's first fault in the words of a study file."""
    try:
        return model.model_validate(table)
    except ValidationError as error:
        fault = error.errors()[0]
    key, *position = map(str, fault["loc"])
    if fault["type"] == "value_error":
        raise fault["ctx"]["error"]
    if fault["type"] == "too_short":
        raise ValueError(f"{key} is empty. List at least one.")
    subject = f"A {key.removesuffix('s')}" if position else key
    requirement = _TYPE_NAMES.get(fault["type"]) or model.model_fields[key].description
    raise ValueError(f"{subject} must be {requirement}, but is {fault['input']!r}.")


@contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None


def _syntax_hint(error: Exception, text: str) -> str:
    found = re.search(r"line (\d+)", str(error))
    line = text.split("\n")[int(found[1]) - 1] if found else ""
    if re.search("[“”‘’]", line):
        return " Use straight quotes."
    if "\xa0" in line:
        return " The line has a no-break space. Retype its spaces."
    if "\\" in line:
        return " Write a path with / or in single quotes."
    return f" The line is {line.strip()[:60]!r}." if line.strip() else ""
