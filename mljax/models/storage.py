"""Model files: safetensors arrays, under one JSON header that carries the format version.

A file names a registered learner, or is opened with the caller's own. It never names a module, so
opening one imports and runs nothing of its choosing.
"""

import hashlib
import json
import os
import warnings
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors
import safetensors.numpy

import mljax
from mljax import checks, learners
from mljax.blocks import Clustering
from mljax.data.columns import encoding as encodings
from mljax.data.errors import shown
from mljax.data.files import write_atomically
from mljax.learners import adapter, annotations
from mljax.learners.contract import Learner
from mljax.metrics.threshold_rules import AnyCut
from mljax.models.model import Model
from mljax.models.named_arrays import Arrays, Place, Reader, Writer
from mljax.ops.scaling import Scaling

Header = dict[str, Any]

FORMAT = 1

# The names of a built-in learner's fields are part of the format.
# MIGRATIONS[v] turns the contents of a format v file into those of format v + 1. When FORMAT goes
# up, add one here, and add fixtures beside the old ones with tests/models/make_fixtures.py.
MIGRATIONS: dict[int, Callable[[Header, Arrays], tuple[Header, Arrays]]] = {}

_KEY = "mljax"
_OPENING = b'{"__metadata__":{"mljax":'  # What follows the eight bytes of the header's length.
# safetensors takes a header of 100 MB, and escaping can double a text. A longer one is an array.
_LONGEST_HEADER, _HEADER_ARRAY = 2**25, "mljax:header"
_SCALING, _CUT = "scaling", "pipeline.cut"  # What the names of their arrays start with.


def save(path: str | os.PathLike[str], params: Any, *, learner: Any = None) -> None:
    """Write a learner's params, or a model from `mljax.load`, to one safetensors file.

    A crash leaves the old file or the new one, never a part. A file that is replaced keeps its
    mode. A new one is readable by its owner alone if it holds training rows or terms, or might, as
    with your own learner.

    Args:
        path: The file to write.
        params: What `fit` returned, or a `Model`.
        learner: Needed for the params of your own learner. They may be arrays, numbers and text
            in named tuples, dataclasses, tuples, lists and dicts.
    """
    path = _path(path, "save(path, params)")
    if not checks.is_concrete(params):
        raise ValueError("params are being traced. Call save outside jit, vmap and grad.")
    owner = owner_of(params, learner)
    header: Header = {"format": FORMAT, "written_by": mljax.__version__, "learner": owner.name}
    try:
        arrays = _take_apart(params, owner, header)
    except ValueError as error:
        raise ValueError(f"This model could not be loaded again, since {error}.") from None
    if len(text := json.dumps(header)) > _LONGEST_HEADER:
        arrays[_HEADER_ARRAY] = np.frombuffer(text.encode(), np.uint8)
        header = {"format": FORMAT, "written_by": mljax.__version__, "header": _HEADER_ARRAY}
    text = json.dumps({**header, "checksum": _checksum(header, arrays)})
    private = bool(held(params, owner)) or not _is_built_in(owner)
    write_atomically(path, safetensors.numpy.save(arrays, {_KEY: text}), private=private)


def read_model(path: str | os.PathLike[str]) -> Model:
    """For a command, which needs the names of the columns."""
    if not isinstance(model := read(path), Model):
        raise ValueError(
            f"{path} holds params from mljax.save, which have no column or label names. "
            "Open it in Python with mljax.load, or make a model with `mljax fit`."
        )
    return model


def held(saved: Any, owner: Learner) -> list[str]:
    """What a model or params give away of the training data, in words."""
    is_model, holds = isinstance(saved, Model), owner.holds
    rows = holds(saved.params if is_model else saved) if callable(holds) else holds
    terms = "the terms of the training text" if is_model and "text" in saved.encoding else ""
    return [part for part in (rows, terms) if part]


def owner_of(params: Any, learner: Any) -> Learner:
    """The learner whose `scores` takes `params`. "lift" stands for its whole family."""
    if isinstance(params, Model):
        return adapter.as_learner(params.learner)
    if learner is not None:
        return adapter.as_learner(learner)
    for owner in adapter.built_in():
        if type(params) is owner.params:
            return owner
    raise ValueError(
        f"params must be what one of mljax's learners' fit returned, but is a "
        f"{type(params).__name__}. For your own learner, pass learner=. Of an estimator, save its "
        ".params_."
    )


def _take_apart(saved: Any, owner: Learner, header: Header) -> Arrays:
    """The arrays of `saved`, with the rest added to `header`. They are read back as a check."""
    writer, params = Writer(), saved.params if isinstance(saved, Model) else saved
    outline = writer.write("", params)
    classes = list(writer.classes)
    if not _is_built_in(owner):
        header["outline"] = outline
    if isinstance(saved, Model):
        header |= {"encoding": saved.encoding, "setting": saved.setting}
        if saved.threshold is not None:
            header["threshold"] = saved.threshold
        writer.write(_SCALING, saved.scaling)
        writer.write(_CUT, saved.cut)

    again, checker = _assemble(header, writer.arrays, owner), Writer()
    checker.write("", again.params if isinstance(again, Model) else again)
    if checker.classes != classes:
        raise ValueError(
            f"these params are not of the classes that {owner.title} declares. Check learner=, "
            "or give their class as params= of the Learner"
        )
    return writer.arrays


def _is_built_in(learner: Learner) -> bool:
    return learner.name in learners.NAMES and learner == adapter.as_learner(learner.name)


def load(path: str | os.PathLike[str], *, learner: Any = None) -> Any:
    """What was saved at `path`: a learner's params, or the `Model` that `mljax fit` wrote.

    Params go to their learner's `scores` and `predict`. A model has those as methods, which also
    encode and scale the features.

    Args:
        path: The file to read.
        learner: Needed for the params of your own learner: the one that they were saved with.

    Raises:
        ValueError: If the file is damaged, is not a model, is another learner's, or comes from a
            newer mljax.
    """
    rounded = []

    def to_device(array: np.ndarray) -> jax.Array:
        placed = jax.device_put(array)
        rounded.append(array.dtype == np.float64 and placed.dtype != array.dtype)
        return placed

    saved = read(path, None if learner is None else adapter.as_learner(learner), to_device)
    if any(rounded):
        warnings.warn(
            f"{os.fspath(path)} holds float64 params, which are rounded to float32 because x64 is "
            "off. For the same scores as before, turn on jax_enable_x64 first.",
            stacklevel=2,
        )
    return saved


def read(
    path: str | os.PathLike[str], learner: Learner | None = None, place: Place = np.asarray
) -> Any:
    """As `load`, by default with NumPy arrays of the stored types."""
    name, (header, arrays) = os.fspath(path), _contents(_path(path, "load(path)"))
    if header.pop("checksum", None) != _checksum(header, arrays):
        raise _damaged(name, "its checksum does not match")
    if header.get("header") == _HEADER_ARRAY and _HEADER_ARRAY in arrays:
        header = _header(name, arrays.pop(_HEADER_ARRAY).tobytes())
    for version in range(header["format"], FORMAT):
        header, arrays = MIGRATIONS[version](header, arrays)
    owner = _reader_of(name, header, learner)
    try:
        return _assemble(header, arrays, owner, place)
    except (ValueError, TypeError, RecursionError) as error:  # An outline can hold anything.
        raise ValueError(f"{name} is not a valid model: {str(error).rstrip('.')}.") from None


def _reader_of(name: str, header: Header, given: Learner | None) -> Learner:
    """The learner to read a file with: a registered one, or else the one that the caller gave."""
    stored = header.get("learner")
    if "outline" in header:
        if given is None:
            raise ValueError(
                f"{name} holds params of {shown(stored)}, which is not one of mljax's learners. "
                "Open it in Python with mljax.load(path, learner=...)."
            )
        owner, matches = given, given.name == stored
    elif isinstance(stored, str) and stored in learners.NAMES:
        owner = adapter.as_learner(stored)
        matches = given is None or given.params is owner.params
    else:
        raise _too_new(name, header, f"holds the learner {shown(stored)}")
    if given is not None and not matches:
        raise ValueError(f"{name} holds params of {shown(stored)}, but learner= is {given!r}.")
    return owner


def is_model_file(path: Path) -> bool:
    """Whether `path` starts as our files do. It may still be cut short."""
    with path.open("rb") as file:
        return file.read(8 + len(_OPENING))[8:] == _OPENING


def _path(path: Any, usage: str) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"path must be a file's path, but is a {type(path).__name__}: {usage}.")
    path = Path(path).expanduser()
    if path.is_dir():
        raise ValueError(f"{path} is a folder. Give the path of a model file.")
    return path


def _contents(path: Path) -> tuple[Header, Arrays]:
    is_ours = is_model_file(path)
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = _header(str(path), (file.metadata() or {}).get(_KEY))
            return header, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, TypeError, AttributeError):  # Or a type NumPy lacks.
        if is_ours or _could_be_our_start(path):
            raise _damaged(str(path), "it is cut short or altered") from None
        raise _foreign(str(path), "it is not a safetensors file") from None


def _could_be_our_start(path: Path) -> bool:
    """Whether the file ends within the opening. Text never has a length's zero bytes."""
    if path.stat().st_size >= 8 + len(_OPENING):
        return False
    contents = path.read_bytes()
    return not any(contents[4:8]) and _OPENING.startswith(contents[8:])


def _header(name: str, text: str | bytes | None) -> Header:
    """The version is read before all else, since a newer format may change anything else."""
    if text is None:
        raise _foreign(name, "it is another program's safetensors file")
    try:
        header = json.loads(text)
    except (ValueError, RecursionError):
        raise _damaged(name, "its header is not JSON") from None
    version = header.get("format") if isinstance(header, dict) else None
    if type(version) is not int or version < 1:
        raise _damaged(name, "it has no format version")
    if version > FORMAT:
        raise _too_new(name, header, f"has format version {version}")
    return header


def _assemble(header: Header, arrays: Arrays, learner: Learner, place: Place = np.asarray) -> Any:
    if "outline" in header:
        # A user's params may hold those of the learners and blocks that theirs is built on.
        known = map(annotations.record_classes, (learner, *adapter.built_in()))
        reader = Reader(arrays, place, chain(*known, [Clustering]))
        saved = reader.read("", learner.params, header["outline"] or {})
    elif "encoding" in header:
        reader = Reader(arrays, np.asarray)  # A model predicts in the precision that it has.
        saved = _model(header, reader, learner)
    else:
        reader = Reader(arrays, place)
        saved = reader.read("", learner.params)
    reader.finish()
    return saved


def _model(header: Header, reader: Reader, learner: Learner) -> Model:
    encoding, setting, rule = header["encoding"], header.get("setting"), header.get("threshold")
    encodings.check(encoding)
    if not isinstance(setting, dict):
        raise ValueError("its hyperparameters are missing")
    reader.expect(features=len(encoding["fill"]), labels=len(encoding["labels"]))
    scaling, cut = reader.read(_SCALING, Scaling | None), reader.read(_CUT, AnyCut | None)
    if rule is not None and cut is None:
        raise ValueError(f"it lacks the cut of its threshold rule, {shown(rule)}")
    params = reader.read("", learner.params)
    return Model(learner.name, params, encoding, scaling, setting, rule, cut)


def _checksum(header: Header, arrays: Arrays) -> str:
    """SHA-256 of the header and the arrays. safetensors itself notices only a change of length."""
    digest = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        digest.update(array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes())
    return digest.hexdigest()


def _damaged(name: str, reason: str) -> ValueError:
    return ValueError(f"{name} is damaged: {reason}. Copy or save it again.")


def _foreign(name: str, reason: str) -> ValueError:
    return ValueError(
        f"{name} is not an mljax model: {reason}. Models come from mljax.save and `mljax fit`."
    )


def _too_new(name: str, header: Header, what: str) -> ValueError:
    return ValueError(
        f"{name} {what}, which mljax {mljax.__version__} cannot read. It was written by version "
        f"{shown(header.get('written_by'))}. Upgrade mljax."
    )
