"""Model files: safetensors arrays, under one JSON header that carries the format version.

A file names a learner, never a module or a class, so opening one imports and runs nothing of its
choosing.
"""

import hashlib
import json
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors
import safetensors.numpy

import mljax
from mljax import _checks
from mljax._files import write_atomically
from mljax.data import encoding as encodings
from mljax.data.errors import shown
from mljax.evaluation.scaling import Scaling
from mljax.models import blocks, layouts
from mljax.models.layouts import LAYOUTS, Arrays
from mljax.models.model import Model

Header = dict[str, Any]

FORMAT = 1

# MIGRATIONS[v] turns the contents of a format v file into those of format v + 1. When FORMAT goes
# up, add one here, and add fixtures beside the old ones with tests/models/make_fixtures.py.
MIGRATIONS: dict[int, Callable[[Header, Arrays], tuple[Header, Arrays]]] = {}

_KEY = "mljax"
_OPENING = b'{"__metadata__":{"mljax":'  # What follows the eight bytes of the header's length.
_SCALING_SHAPES = {f"scaling.{name}": "float d" for name in Scaling._fields}


def save(path: str | os.PathLike[str], params: Any) -> None:
    """Write a learner's params, or a model from `mljax.load`, to one safetensors file.

    A crash leaves the old file or the new one, never a part.
    """
    path = _path(path, "save(path, params)")
    if not _checks.is_concrete(params):
        raise ValueError("params are being traced. Call save outside jit, vmap and grad.")
    header: Header = {"format": FORMAT, "written_by": mljax.__version__}
    if isinstance(params, Model):
        header |= {key: getattr(params, key) for key in ("learner", "encoding", "setting")}
        arrays = layouts.named_arrays(params.params)
        arrays |= layouts.named_arrays({"scaling": params.scaling})
    else:
        header["learner"], arrays = layouts.learner_of(params), layouts.named_arrays(params)
    try:
        _assemble(header, arrays)
    except ValueError as error:
        raise ValueError(f"This model could not be loaded again, since {error}.") from None
    text = json.dumps({**header, "checksum": _checksum(header, arrays)})
    write_atomically(path, safetensors.numpy.save(arrays, {_KEY: text}))


def load(path: str | os.PathLike[str]) -> Any:
    """What was saved at `path`: a learner's params, or the model that `mljax fit` wrote.

    Params go to their learner's `scores` and `predict`. A model has those as methods, which also
    encode and scale the features.

    Raises:
        ValueError: If the file is damaged, is not a model, or comes from a newer mljax.
    """
    saved = read(path)
    if isinstance(saved, Model):
        return saved
    if blocks.precision(saved) == np.float64 and not jax.enable_x64.value:
        warnings.warn(
            f"{os.fspath(path)} holds float64 params, which are rounded to float32 because x64 is "
            "off. For the same scores as before, turn on jax_enable_x64 first.",
            stacklevel=2,
        )
    return jax.device_put(saved)


def read(path: str | os.PathLike[str]) -> Any:
    """As `load`, with NumPy arrays of the stored types."""
    name, (header, arrays) = os.fspath(path), _contents(_path(path, "load(path)"))
    if header.pop("checksum", None) != _checksum(header, arrays):
        raise _damaged(name, "its checksum does not match")
    for version in range(header["format"], FORMAT):
        header, arrays = MIGRATIONS[version](header, arrays)
    learner = header.get("learner")
    if not isinstance(learner, str) or learner not in LAYOUTS:
        raise _too_new(name, header, f"holds the learner {shown(learner)}")
    try:
        return _assemble(header, arrays)
    except ValueError as error:
        raise ValueError(f"{name} is not a valid model: {str(error).rstrip('.')}.") from None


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


def _header(name: str, text: str | None) -> Header:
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


def _assemble(header: Header, arrays: Arrays) -> Any:
    layout = LAYOUTS[header["learner"]]
    shapes = layout.shapes(arrays)
    if "encoding" not in header:
        layouts.check(arrays, shapes, {})
        return layout.build(arrays)

    encoding, setting = header["encoding"], header.get("setting")
    encodings.check(encoding)
    if not isinstance(setting, dict):
        raise ValueError("its hyperparameters are missing")
    is_scaled = not _SCALING_SHAPES.keys().isdisjoint(arrays)
    sizes = {"d": len(encoding["fill"]), "L": len(encoding["labels"])}
    if layouts.check(arrays, shapes | (_SCALING_SHAPES if is_scaled else {}), sizes):
        raise ValueError("it holds a batch of params, where a model with an encoding has one set")
    params = layout.build({name: arrays[name] for name in shapes})
    scaling: Any = [arrays.get(name) for name in _SCALING_SHAPES]
    return Model(
        header["learner"], params, encoding, Scaling(*scaling) if is_scaled else None, setting
    )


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
