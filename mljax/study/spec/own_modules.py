"""A user's own modules, which a study reads once and then imports from that copy.

So a cell's digest is always that of the code that made it, and a worker needs none of the files.
"""

import ast
import hashlib
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import decode_source, resolve_name
from itertools import takewhile
from pathlib import Path
from threading import RLock
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from mljax.runtime import origins

# Before the name of a file such as xgboost.py, which then can import the installed xgboost.
ALIAS = "_own_"


class Source(NamedTuple):
    filename: str  # Empty for a package with no __init__.py.
    code: bytes
    folders: tuple[str, ...] = ()  # Those of a package.

    def checksum(self) -> str:
        return hashlib.sha256(b"\n".join(self.code.splitlines())).hexdigest()


class _Loader(SourceFileLoader):
    """Runs the code that was read, whatever the file or its cached bytecode holds by now."""

    def __init__(self, name: str, source: Source) -> None:
        super().__init__(name, source.filename)
        self.source = source

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.source.code, self.path)

    def get_source(self, fullname: str) -> str:
        return decode_source(self.source.code)


class Scope(MetaPathFinder):
    """The own modules and the `sys.path` that some code sees, as if it were a script in `roots`.

    With a scope each, two learners can both have a `utils`, and neither gets an older version.
    """

    def __init__(self, roots: tuple[str, ...], sources: dict[str, Source]) -> None:
        self.roots, self.sources = roots, sources
        self.is_complete = False  # Whether its file has run, and shown which sources it needs.
        self._modules: dict[str, ModuleType] = {}
        self._path = self._first_path = list(sys.path)

    def __reduce__(self) -> tuple[Any, ...]:
        return shared, (self.roots, self.sources), {"is_complete": True}

    @contextmanager
    def active(self) -> Iterator[None]:
        with _lock:
            outer = _entered[-1]
            _entered.append(self)
            outer._give_way(self)
            sys.meta_path.insert(0, self)
            try:
                yield
            finally:
                sys.meta_path.remove(self)
                self._give_way(outer)
                _entered.pop()

    def _give_way(self, other: "Scope") -> None:
        if other is self:
            return
        loaded = sys.modules.copy()
        own = {name for name in loaded if "." not in name and _is_own(loaded[name])}
        own |= {*self.sources, *other.sources}
        self._modules = {n: sys.modules.pop(n) for n in loaded if n.partition(".")[0] in own}
        sys.modules.update(other._modules)
        self._path, sys.path[:] = sys.path[:], other._path

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if self is not _entered[-1]:
            return None
        source = self.sources.get(name)
        if source is None and path is None and is_installed(PathFinder.find_spec(name)):
            return None  # A library's own imports must not get a script that is named after it.
        if source is None or (not self.is_complete and sys.path != self._first_path):
            source = _read(name, path or self._folders()) or source
        if source is None:
            return None
        spec = ModuleSpec(name, _Loader(name, source), origin=source.filename)
        spec.has_location = bool(source.filename)
        spec.submodule_search_locations = list(source.folders) or None
        return spec

    def _folders(self) -> list[str]:
        """As for a script: what the code has put first on sys.path, then its own folders."""
        first = takewhile(lambda folder: folder not in self._first_path, sys.path)
        return [*first, *self.roots, *sys.path]

    def needed_sources(self) -> dict[str, Source]:
        """What it has loaded, and what any of that may yet import."""
        with self.active():
            known = self.sources if self.is_complete else {}
            return with_imports(known | _imported() | _loaded_by_path(), self._folders())

    def late_imports(self) -> dict[str, str]:
        """The checksum of each file that it has imported beyond its `sources`."""
        with self.active():
            late = {name: s for name, s in _imported().items() if name not in self.sources}
        return {name: source.checksum() for name, source in late.items() if source.filename}

    def changed(self, late_imports: dict[str, str]) -> list[str]:
        """Those of an earlier run's `late_imports` that now differ, or cannot be found."""
        with self.active():
            now = {name: _find(name, self._folders()) for name in late_imports}
        return [n for n, s in now.items() if s is None or s.checksum() != late_imports[n]]


PROCESS = Scope((), {})  # For objects that the user has imported or defined, and passed in.
_entered, _lock = [PROCESS], RLock()
_scopes: dict[Any, Scope] = {}


def shared(roots: tuple[str, ...], sources: dict[str, Source]) -> Scope:
    """A scope of these sources. They run again only if they have come to need other files."""
    key = roots, tuple(sys.path), frozenset(sources.items())
    if key not in _scopes or _scopes[key].needed_sources() != sources:
        _scopes[key] = Scope(roots, sources)
    return _scopes[key]


@dataclass(frozen=True)
class Scoped:
    """A function that runs in its own scope, whoever calls it."""

    __wrapped__: Callable
    scope: Scope

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        with self.scope.active():
            return self.__wrapped__(*args, **keywords)


def with_imports(
    sources: dict[str, Source], folders: Sequence[str], *names: str
) -> dict[str, Source]:
    """`sources` and `names`, with all the own modules in `folders` that they import."""
    sources, waiting, seen = dict(sources), [*sources, *names], set()
    while waiting:
        if (name := waiting.pop()) in seen or ALIAS + name.partition(".")[0] in sources:
            continue
        seen.add(name)
        if source := sources.get(name) or _find(name, folders):
            sources[name] = source
            waiting += _imports(name, source)
        waiting += filter(None, [name.rpartition(".")[0]])
    # A folder with no __init__.py is a package only if something in it is imported.
    files = [name for name, source in sources.items() if source.filename]
    return {n: s for n, s in sources.items() if any(f"{f}.".startswith(f"{n}.") for f in files)}


def _imports(name: str, source: Source) -> Iterator[str]:
    """The modules that a file may import, in any function or branch."""
    package = name if source.folders else name.rpartition(".")[0]
    try:
        tree = ast.parse(source.code)
    except (SyntaxError, ValueError):  # Running it says where, if it is ever imported.
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= package.count(".") + bool(package):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


def _find(name: str, folders: Sequence[str]) -> Source | None:
    """As `_read`, given the folders of the top package. Nothing is imported."""
    if parent := name.rpartition(".")[0]:
        package = _find(parent, folders)
        return _read(name, package.folders) if package else None
    return _read(name, folders)


def _read(name: str, folders: Sequence[str]) -> Source | None:
    """The module `name` in `folders`, if it is the user's own Python file or package."""
    top, last = name.partition(".")[0], name.rpartition(".")[2]
    if top in sys.stdlib_module_names or top == "mljax":
        return None
    spec = PathFinder.find_spec(last, folders)
    # Like Python, turn to the finders of editable installs only after all of sys.path.
    if spec is None and name == top and set(sys.path) <= set(folders):
        finders = sys.meta_path[sys.meta_path.index(PathFinder) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, None) for finder in finders)), None)
    if spec is None:
        return None
    inside = tuple(spec.submodule_search_locations or ())
    if spec.origin is None:
        return Source("", b"", inside) if inside and all(map(origins.is_own_file, inside)) else None
    if spec.origin.endswith(".py") and origins.is_own_file(spec.origin):
        return Source(spec.origin, Path(spec.origin).read_bytes(), inside)
    return None


def _imported() -> dict[str, Source]:
    modules = [module for module in sys.modules.copy().values() if type(module) is ModuleType]
    loaders = [vars(module).get("__loader__") for module in modules]
    return {loader.name: loader.source for loader in loaders if isinstance(loader, _Loader)}


def _loaded_by_path() -> dict[str, Source]:
    """Modules that no finder saw, as from `spec_from_file_location`. They only join the digest."""
    own = list(filter(_is_own, sys.modules.copy().values()))
    own += [value for module in own for value in vars(module).values() if _is_own(value)]
    unseen = [module for module in own if not isinstance(module.__loader__, _Loader)]
    files = {f"<{module.__name__}>": Path(vars(module).get("__file__") or "") for module in unseen}
    return {name: Source(str(f), f.read_bytes()) for name, f in files.items() if f.is_file()}


def is_installed(spec: ModuleSpec | None) -> bool:
    return spec is not None and spec.origin is not None and not origins.is_own_file(spec.origin)


def _is_own(module: Any) -> bool:
    if not isinstance(module, ModuleType) or module is sys.modules["__main__"]:
        return False
    folders = list(vars(module).get("__path__") or ())
    return all(map(origins.is_own_file, folders)) if folders else origins.is_own_module(module)
