"""A user's code, named as `file.py:NAME` or `module:NAME`.

The file is read once, with the files beside it that it imports, and runs from that copy: here, and
on workers that cannot see the files. So a cell's digest is always that of the code that made it.
"""

import ast
import builtins
import hashlib
import linecache
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import decode_source, find_spec, resolve_name
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from mljax.messages.names import unknown
from mljax.runtime import origins

_PREFIX = "_mljax_own_"


class Source(NamedTuple):
    filename: str
    code: bytes
    is_package: bool


@dataclass(frozen=True)
class Reference:
    """`sources` is empty if the module is installed, and so is imported wherever it is needed."""

    text: str  # Without the file's folder, so that a study can move.
    module: str
    attribute: str
    sources: dict[str, Source]
    digest: str

    def load(self) -> Any:
        """The object that is named. Its module runs the first time."""
        found = import_module(_installed(self) if self.sources else self.module)
        for name in self.attribute.split("."):
            if not hasattr(found, name):
                raise unknown("name", name, _defined(found))
            found = getattr(found, name)
        return found


def is_reference(value: Any) -> bool:
    return isinstance(value, str) and (":" in value or value.endswith(".py"))


def loaded(value: Any) -> Any:
    return value.load() if isinstance(value, Reference) else value


def refer(text: str, folder: Path) -> Reference:
    """Read and run what `text` names. Paths, and modules, are first looked for in `folder`."""
    place, _, attribute = (part.strip() for part in text.rpartition(":"))
    if not place or not all(map(str.isidentifier, attribute.split("."))):
        raise ValueError(f"{text} must be FILE.py:NAME or MODULE:NAME, as in mine.py:LEARNER.")
    try:
        if place.endswith(".py") or "/" in place or "\\" in place:
            path = folder / Path(place).expanduser()
            place, (module, sources) = path.name, _from_file(path, folder)
        else:
            module, sources = place, _from_module(place, folder)
        digest = _digest(module, attribute, sources)
        reference = Reference(f"{place}:{attribute}", module, attribute, sources, digest)
        reference.load()
    except (Exception, SystemExit) as error:
        raise ValueError(f"Cannot load {text}: {origins.explain(error)}") from None
    return reference


def _from_file(path: Path, folder: Path) -> tuple[str, dict[str, Source]]:
    if not path.is_file():
        raise ValueError(f"there is no file {path}.")
    path = path.resolve()
    names, root = [path.stem.replace(".", "_")], path.parent
    while (root / "__init__.py").is_file() and root != root.parent:
        names, root = [root.name.replace(".", "_"), *names], root.parent
    module = ".".join(names).removesuffix(".__init__")
    main = Source(str(path), path.read_bytes(), path.stem == "__init__")
    # A script imports what is beside it, and a package's module imports from the package's top.
    return module, _with_imports(
        {module: main}, module, [*map(str, (path.parent, root, folder.resolve()))]
    )


def _from_module(module: str, folder: Path) -> dict[str, Source]:
    top = module.partition(".")[0]
    for root in [str(folder.resolve()), *sys.path]:
        if sources := _with_imports({}, module, [root]):
            return sources if module in sources else {}
        if (found := PathFinder.find_spec(top, [root])) and found.origin:
            break  # It is installed.
    return {}


def _with_imports(sources: dict[str, Source], start: str, roots: list[str]) -> dict[str, Source]:
    """`sources`, with `start` and all that it imports from `roots`, directly or not."""
    waiting, seen = [start], set()
    while waiting:
        if (name := waiting.pop()) in seen:
            continue
        seen.add(name)
        if source := sources.get(name) or _find(name, roots):
            sources[name] = source
            waiting += _imports(name, source)
        waiting += filter(None, [name.rpartition(".")[0]])
    # A folder with no __init__.py is a package only if something in it is imported.
    files = [name for name, source in sources.items() if source.filename]
    return {n: s for n, s in sources.items() if any(f"{f}.".startswith(f"{n}.") for f in files)}


def _find(name: str, roots: list[str]) -> Source | None:
    """The user's own Python file or folder for the module `name`."""
    if name.partition(".")[0] in (*sys.stdlib_module_names, "mljax"):
        return None
    for root in roots:
        base = Path(root, *name.split("."))
        for path in (base / "__init__.py", base.with_name(f"{base.name}.py")):
            if path.is_file() and origins.is_own_file(str(path)):
                return Source(str(path.absolute()), path.read_bytes(), path.stem == "__init__")
    is_folder = any(Path(root, *name.split(".")).is_dir() for root in roots)
    return Source("", b"", True) if is_folder else None


def _imports(name: str, source: Source) -> Iterator[str]:
    """The modules that a file may import, in any function or branch."""
    package = name if source.is_package else name.rpartition(".")[0]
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


def _digest(module: str, attribute: str, sources: dict[str, Source]) -> str:
    contents = {name: source.code for name, source in sources.items()}
    if not sources:
        spec = find_spec(module)
        if spec is None:
            raise ValueError(f"there is no module {module}. For a file, write {module}.py.")
        contents[module] = (
            Path(spec.origin).read_bytes() if spec.has_location and spec.origin else b""
        )
    # Git may change the ends of lines.
    lines = [(name, code.splitlines()) for name, code in sorted(contents.items())]
    return hashlib.sha256(repr((module, attribute, lines)).encode()).hexdigest()


def _defined(module: Any) -> list[str]:
    names = [name for name in dir(module) if not name.startswith("_")]
    return [name for name in names if not isinstance(getattr(module, name, None), ModuleType)]


def _installed(reference: Reference) -> str:
    """The name under which the reference's module can now be imported."""
    identity = hashlib.sha256(repr(sorted(reference.sources.items())).encode()).hexdigest()
    package = _PREFIX + identity[:16]
    if package not in sys.modules:
        sys.meta_path.insert(0, _Importer(package, reference.sources))
        import_module(package)
    return f"{package}.{reference.module}"


class _Importer(MetaPathFinder, Loader):
    """Serves `sources` within a package of their own, so that no other `utils` or older version is
    mistaken for theirs."""

    def __init__(self, package: str, sources: dict[str, Source]) -> None:
        self.package = package
        self.sources = {f"{package}.{name}": source for name, source in sources.items()}
        self.sources[package] = Source("", b"", True)

    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        if (source := self.sources.get(name)) is None:
            return None
        spec = ModuleSpec(name, self, origin=source.filename, is_package=source.is_package)
        spec.has_location = bool(source.filename)
        if source.is_package and source.filename:  # For its compiled modules and data files.
            spec.submodule_search_locations = [str(Path(source.filename).parent)]
        return spec

    def exec_module(self, module: ModuleType) -> None:
        source = self.sources[module.__name__]
        code = compile(source.code, source.filename, "exec", dont_inherit=True)
        lines = decode_source(source.code).splitlines(keepends=True)
        linecache.cache[source.filename] = len(source.code), None, lines, source.filename
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
        exec(code, vars(module))

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        top = f"{self.package}.{name.partition('.')[0]}"
        # A file called forest.py that imports `forest` means the installed one.
        is_itself = top == (globals or {}).get("__name__") and not self.sources[top].is_package
        if level or top not in self.sources or is_itself:
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(f"{self.package}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[top]
