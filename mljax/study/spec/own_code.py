"""A user's code, named as `file.py:NAME` or `module:NAME`."""

import hashlib
import sys
import warnings
from dataclasses import dataclass
from importlib import import_module, invalidate_caches
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from mljax.messages.names import unknown
from mljax.runtime import origins
from mljax.study.spec import own_modules
from mljax.study.spec.own_modules import ALIAS, PROCESS, Scope, Source


@dataclass(frozen=True)
class Reference:
    """`scope` has no sources if the module is installed, and so is there wherever it is needed."""

    text: str  # Without the file's folder, so that a study can move.
    module: str
    attribute: str
    scope: Scope
    digest: str

    def load(self) -> Any:
        """The object that is named. Its module runs the first time."""
        return _load(self.scope, self.module, self.attribute)


def is_reference(value: Any) -> bool:
    return isinstance(value, str) and (":" in value or value.endswith(".py"))


def loaded(value: Any) -> Any:
    return value.load() if isinstance(value, Reference) else value


def scope_of(value: Any) -> Scope:
    return value.scope if isinstance(value, Reference) else PROCESS


def refer(text: str, folder: Path) -> Reference:
    """Read and run what `text` names. Paths, and modules, are first looked for in `folder`."""
    place, _, attribute = (part.strip() for part in text.rpartition(":"))
    if not place or not all(map(str.isidentifier, attribute.split("."))):
        raise ValueError(f"{text} must be FILE.py:NAME or MODULE:NAME, as in mine.py:LEARNER.")
    invalidate_caches()  # A file may be newer than Python's list of its folder.
    try:
        if place.endswith(".py") or "/" in place or "\\" in place:
            path = folder / Path(place).expanduser()
            place, (module, scope) = path.name, _from_file(path, folder)
        else:
            module, scope = place, _from_module(place, folder)
        _load(scope, module, attribute)
        # Only running it shows what it puts on sys.path, or imports through importlib.
        scope.sources, scope.is_complete = scope.needed_sources(), True
        digest = _digest(module, attribute, scope.sources)
    except (Exception, SystemExit) as error:
        raise ValueError(f"Cannot load {text}: {origins.explain(error)}") from None
    _warn_of_other_values(text, scope)
    return Reference(f"{place}:{attribute}", module, attribute, scope, digest)


def _from_file(path: Path, folder: Path) -> tuple[str, Scope]:
    if not path.is_file():
        raise ValueError(f"there is no file {path}.")
    path = path.resolve()
    names, root = [path.stem.replace(".", "_")], path.parent
    while (root / "__init__.py").is_file() and root != root.parent:
        names, root = [root.name.replace(".", "_"), *names], root.parent
    module = ".".join(names).removesuffix(".__init__")
    is_taken = module in (*sys.stdlib_module_names, "__main__", "mljax")
    if len(names) == 1 and (is_taken or own_modules.is_installed(find_spec(module))):
        module = ALIAS + module
    inside = (str(path.parent),) if path.stem == "__init__" else ()
    main = Source(str(path), path.read_bytes(), inside)
    # A script imports what is beside it, and a package's module imports from the package's top.
    roots = tuple(map(str, (path.parent, root, folder.resolve())))
    return module, own_modules.shared(roots, own_modules.with_imports({module: main}, roots))


def _from_module(module: str, folder: Path) -> Scope:
    roots = (str(folder.resolve()),)
    sources = own_modules.with_imports({}, roots, module)
    if module not in sources:
        if not (sources or "." in module or find_spec(module)):
            raise ValueError(f"there is no module {module}. For a file, write {module}.py.")
        sources = {}
    return own_modules.shared(roots, sources)


def _warn_of_other_values(text: str, scope: Scope) -> None:
    """The caller may have set `config.RATE = 2`, and not know that the study has its own copy."""
    theirs = {name: vars(sys.modules[name]) for name in scope.sources if name in sys.modules}
    with scope.active():
        ours = {name: vars(sys.modules[name]) for name in theirs if name in sys.modules}
    for name, values in ours.items():
        is_same_file = values.get("__file__") == theirs[name].get("__file__")
        for key, value in values.items() if is_same_file else ():
            other = theirs[name].get(key, value)
            if {type(value), type(other)} <= {bool, int, float, str} and repr(value) != repr(other):
                warnings.warn(
                    f"{text} runs from its files, where {name}.{key} is {value!r}, and not with "
                    f"your {other!r}. To use that, pass the object itself, or a grid.",
                    stacklevel=2,
                )


def _load(scope: Scope, module: str, attribute: str) -> Any:
    with scope.active():
        found = import_module(module)
        for name in attribute.split("."):
            if not hasattr(found, name):
                raise unknown("name", name, _defined(found))
            found = getattr(found, name)
    return found


def _defined(module: Any) -> list[str]:
    names = [name for name in dir(module) if not name.startswith("_")]
    return [name for name in names if not isinstance(getattr(module, name, None), ModuleType)]


def _digest(module: str, attribute: str, sources: dict[str, Source]) -> str:
    """Stored cells have it, so it must stay the same for the same files."""
    contents = {name.removeprefix(ALIAS): source.code for name, source in sources.items()}
    if module not in sources:
        filename = getattr(sys.modules.get(module), "__file__", None)
        contents[module] = Path(filename).read_bytes() if filename else b""
    # Git may change the ends of lines.
    lines = [(name, code.splitlines()) for name, code in sorted(contents.items())]
    return hashlib.sha256(repr((module.removeprefix(ALIAS), attribute, lines)).encode()).hexdigest()
