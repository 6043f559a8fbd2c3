"""Reading and checking a study file, so that a typo is refused before any work starts."""

import re
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from mljax import data
from mljax._names import unknown
from mljax._text import one_line
from mljax.data.errors import about
from mljax.data.options import FLAGS
from mljax.data.source import to_text
from mljax.evaluation import grid as grids
from mljax.learners import adapter
from mljax.metrics import registry
from mljax.study import spec
from mljax.study.spec import DataEntry, LearnerEntry, StrictTable, Study, StudyTable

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


def parse(document: dict[str, Any], folder: Path = Path()) -> Study:
    """The study that a study file's keys and values describe."""
    _only(document, StudyTable.model_fields)
    if "data" not in document:
        raise ValueError('The key data is missing. List the data sets: data = ["yeast"].')
    study = _checked(StudyTable, {"learners": default_learners(), **document})
    shared = {"scale": study.scale, "threshold": study.threshold}
    entries = [_learner(entry, shared) for entry in study.learners]
    require_distinct("learner", [entry.name for entry in entries])
    require_distinct("learner", [entry.label for entry in entries])
    return Study(
        title=study.title,
        notes=study.notes.strip(),
        seed=study.seed,
        data=[_data(entry, folder) for entry in study.data],
        learners=entries,
        metrics=list(dict.fromkeys(registry.resolve(name).name for name in study.metrics)),
        splits=_variant(spec.SplitsTable, study.splits, "kind", spec.SPLIT_KINDS),
        selection=_variant(spec.SelectionTable, study.selection, "on", spec.SELECTION_RULES),
    )


def default_learners() -> list[str]:
    """Every registered learner that needs no tuning."""
    return [learner.name for learner in adapter.built_in() if not learner.needs_tuning]


def require_distinct(kind: str, names: list[str]) -> None:
    for name in names:
        if names.count(name) > 1:
            raise ValueError(
                f"The {kind} {name!r} is listed twice. Drop one, or give each a name of its own "
                'in a study file: name = "...".'
            )


def _data(entry: Any, folder: Path) -> DataEntry:
    table = entry if isinstance(entry, dict) else {"source": entry}
    with _within("data"):
        _only(table, DATA_KEYS)
        if "source" not in table:
            raise ValueError('A table needs source = "a catalog name or a path".')
        checked = _checked(DataEntry, table)
    if checked.xml is not None:
        checked.xml = _beside(folder, checked.xml)
    # A bare word that is not a file is left for `load` to refuse as a mistyped catalog name.
    is_word = re.fullmatch(r"[\w-]*", checked.source) and not (folder / checked.source).is_file()
    if checked.source not in data.CATALOG and not is_word:
        checked.source = _beside(folder, checked.source)
    return checked


def _beside(folder: Path, path: str) -> str:
    return path if folder == Path() and path[:1] != "~" else str(folder / Path(path).expanduser())


def _learner(entry: str | dict[str, Any], shared: dict[str, Any]) -> LearnerEntry:
    table = entry if isinstance(entry, dict) else {"learner": entry}
    if "learner" not in table:
        with _within("learners"):
            _only(table, LearnerEntry.model_fields)
            raise ValueError(f'A table needs a key such as learner = "mlknn", but is {table}.')
    name = _checked(LearnerEntry, {"learner": table["learner"]}).learner
    learner = adapter.as_learner(name)
    with _within(f"learner {name}"):
        for key in set(table) & set(learner.hyperparameters):
            raise ValueError(f"{key} belongs in the grid: grid = {{ {key} = [...] }}.")
        _only(table, LearnerEntry.model_fields)
        checked = _checked(LearnerEntry, shared | table)
        grids.expand(learner, checked.grid)
        for loss in checked.grid.get("loss", []):
            registry.resolve_loss(loss)
    checked.name = checked.name or name
    return checked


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
