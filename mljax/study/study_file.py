"""Reading and checking a study file, so that a typo is refused before any work starts."""

import json
import re
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mljax import _checks, data, learners
from mljax._names import unknown
from mljax._text import one_line
from mljax.data.errors import about
from mljax.data.options import FLAGS
from mljax.data.source import to_text
from mljax.evaluation import grid as grids
from mljax.evaluation import scaling, thresholds
from mljax.metrics import registry
from mljax.study.spec import SELECTION_RULES, SPLIT_KINDS, DataEntry, LearnerEntry, Study

KEYS = (
    *("title", "notes", "seed", "data", "learners", "metrics"),
    *("scale", "threshold", "splits", "selection"),
)
DATA_KEYS = ("source", "sparse", "test", *FLAGS, "name")
LEARNER_KEYS = ("learner", "name", "grid", "scale", "threshold")
_TYPE_NAMES = {
    str: "text in quotes",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    dict: "a table",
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
    _only(document, KEYS)
    if "data" not in document:
        raise ValueError('The key data is missing. List the data sets: data = ["yeast"].')
    seed = _get(document, "seed", 0)
    if not 0 <= seed < 2**32:
        raise ValueError(f"seed must be from 0 to {2**32 - 1}, but is {seed}.")
    shared = _preparation(document, {"scale": None, "threshold": None})
    entries = [_learner(entry, shared) for entry in _list(document, "learners", default_learners())]
    metrics = [
        registry.resolve(_typed(name, str, "A metric")).name
        for name in _list(document, "metrics", registry.STANDARD)
    ]
    require_distinct("learner", [entry.name for entry in entries])
    require_distinct("learner", [entry.label for entry in entries])
    return Study(
        title=one_line(_get(document, "title", "Comparison")),
        notes=_get(document, "notes", "").strip(),
        seed=seed,
        data=[_data(entry, folder) for entry in _list(document, "data", [])],
        learners=entries,
        metrics=list(dict.fromkeys(metrics)),
        splits=_splits(_get(document, "splits", {})),
        selection=_selection(_get(document, "selection", {})),
    )


def default_learners() -> list[str]:
    """Every registered learner that needs no tuning."""
    return [name for name in learners.NAMES if name != "mlp"]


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
        source = _get(table, "source", "")
        options = {key: value for key, value in table.items() if key not in ("source", "name")}
        if "xml" in options:
            options["xml"] = _beside(folder, _get(options, "xml", ""))
        # A bare word that is not a file is left for `load` to refuse as a mistyped catalog name.
        is_word = re.fullmatch(r"[\w-]*", source) and not (folder / source).is_file()
        if source not in data.CATALOG and not is_word:
            source = _beside(folder, source)
        return DataEntry(source, _name(table), options)


def _beside(folder: Path, path: str) -> str:
    return path if folder == Path() and path[:1] != "~" else str(folder / Path(path).expanduser())


def _learner(entry: Any, shared: dict[str, Any]) -> LearnerEntry:
    table = entry if isinstance(entry, dict) else {"learner": _typed(entry, str, "A learner")}
    if "learner" not in table:
        with _within("learners"):
            _only(table, LEARNER_KEYS)
            raise ValueError(f'A table needs a key such as learner = "mlknn", but is {table}.')
    name = _get(table, "learner", "")
    learner = learners.get(name)
    with _within(f"learner {name}"):
        for key in set(table) & set(grids.hyperparameters(learner)):
            raise ValueError(f"{key} belongs in the grid: grid = {{ {key} = [...] }}.")
        _only(table, LEARNER_KEYS)
        grid = {key: _values(key, values) for key, values in _get(table, "grid", {}).items()}
        grids.expand(learner, grid)
        for loss in grid.get("loss", []):
            registry.resolve_loss(loss)
        return LearnerEntry(name, _name(table) or name, grid, **_preparation(table, shared))


def _values(key: str, values: Any) -> list[Any]:
    values = values if isinstance(values, list) else [values]
    try:
        json.dumps(values, allow_nan=False)
        plain = not any(isinstance(value, dict) for value in values)
    except (TypeError, ValueError):
        plain = False
    if not plain or not values:
        raise ValueError(f"The grid's {key} must be a list of finite values, but is {values}.")
    for value in values:
        if values.count(value) > 1:
            raise ValueError(f"The grid's {key} has {value!r} twice.")
    return values


def _preparation(table: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """`scale` and `threshold`. TOML has no null, so "none" turns off a study-wide one."""
    scale, threshold = (_get(table, key, defaults[key] or "none") for key in ("scale", "threshold"))
    if scale not in (*scaling.KINDS, "none"):
        raise unknown("scale", scale, (*scaling.KINDS, "none"))
    if threshold != "none":
        thresholds.resolve(threshold)
    chosen = {"scale": scale, "threshold": threshold}
    return {key: None if value == "none" else value for key, value in chosen.items()}


def _splits(table: dict[str, Any]) -> dict[str, Any]:
    with _within("[splits]"):
        splits = _variant(table, "kind", SPLIT_KINDS)
        _check_ranges(splits)
        return splits


def _selection(table: dict[str, Any]) -> dict[str, Any]:
    with _within("[selection]"):
        selection = _variant(table, "on", SELECTION_RULES)
        _check_ranges(selection)
        if "by" in selection:
            registry.resolve(selection["by"])
        return selection


def _variant(table: dict[str, Any], tag: str, kinds: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """A table whose `tag` (by default the first of `kinds`) decides which other keys it takes."""
    _only(table, dict.fromkeys([tag, *(key for options in kinds.values() for key in options)]))
    kind = _get(table, tag, next(iter(kinds)))
    if kind not in kinds:
        raise unknown(f"value of {tag}", kind, kinds)
    for key in table.keys() - {tag, *kinds[kind]}:
        owner = next(other for other, options in kinds.items() if key in options)
        raise ValueError(f'{key} goes with {tag} = "{owner}", but {tag} is "{kind}".')
    return {tag: kind} | {key: _get(table, key, default) for key, default in kinds[kind].items()}


def _check_ranges(options: dict[str, Any]) -> None:
    for key, value in options.items():
        if key.endswith("_fraction") and not 0 < value < 1:
            raise ValueError(f"{key} must be between 0 and 1, such as 0.2, but is {value:g}.")
        if key in ("repeats", "folds", "inner_splits"):
            _checks.size(value, key, at_least=2 if key == "folds" else 1)


def _only(table: dict[str, Any], valid: Iterable[str]) -> None:
    for key in table:
        if key not in valid:
            error = unknown("key", key, valid)
            if key in KEYS:  # TOML puts every key after a [header] into that table.
                raise ValueError(f"{error} To apply {key} to the study, put it above all [tables].")
            raise error


def _get(table: dict[str, Any], key: str, default: Any) -> Any:
    """`table[key]`, which must have the type of `default`."""
    return _typed(table.get(key, default), type(default), key)


def _typed(value: Any, kind: type, name: str) -> Any:
    if type(value) is not kind and (type(value), kind) != (int, float):
        raise ValueError(f"{name} must be {_TYPE_NAMES[kind]}, but is {value!r}.")
    return value


def _list(table: dict[str, Any], key: str, default: Iterable[Any]) -> list[Any]:
    values = table.get(key, list(default))
    if values == []:
        raise ValueError(f"{key} is empty. List at least one.")
    return values if isinstance(values, list) else [values]


def _name(table: dict[str, Any]) -> str | None:
    return one_line(_get(table, "name", "")) or None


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
