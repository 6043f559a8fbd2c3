"""From a study to its jobs. All data is read and all splits are drawn before any fit starts."""

import hashlib
import math
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from scipy import sparse

from mljax import _checks, data, splits
from mljax._text import one_line
from mljax.data import missing
from mljax.metrics import registry
from mljax.study.cell import Job
from mljax.study.spec import DataEntry, LearnerEntry, Study
from mljax.study.study_file import require_distinct


@dataclass(frozen=True)
class Workload:
    """`manifest` describes the study to a report, which needs neither the data nor JAX."""

    manifest: dict[str, Any]
    jobs: list[Job]


def prepare(study: Study) -> Workload:
    """One job for each data set and learner, a data set at a time."""
    loaded = [_load(entry) for entry in study.data]
    require_distinct("data set", [name for name, _ in loaded])
    jobs = []
    for name, dataset in loaded:
        try:
            masks = _draw_splits(dataset, study)
        except ValueError as error:
            raise ValueError(f"Cannot split {name}: {error}") from None
        shared = {
            "data_checksum": _checksum(dataset.x, dataset.y),
            "seed": study.seed,
            "splits": study.splits,
            "splits_checksum": _checksum(masks),
            "metrics": sorted(study.metrics),
            "impute": missing.count(dataset.x) > 0,
            "precision": "float64" if jax.enable_x64.value else "float32",
        }
        # Dense again, unless it is large and mostly zeros.
        x = _checks.matrix(dataset.x, for_any_device=True)
        arrays = x, dataset.y, masks, dataset.feature_names
        jobs += [
            Job(name, entry.name, _inputs(entry, study) | shared, *arrays)
            for entry in study.learners
        ]
    return Workload(_manifest(study, loaded), jobs)


def _load(entry: DataEntry) -> tuple[str, data.Dataset]:
    options = {"sparse": True, **entry.options}
    if options.get("missing") == "impute":
        options["missing"] = "keep"  # Each split fills the gaps from its own training rows.
    try:
        dataset = data.load(entry.source, need_labels=True, **options)
    except (TypeError, AttributeError) as error:  # A study file can give an option any type.
        if not entry.options:
            raise
        raise ValueError(f"Cannot read {entry.source} with {entry.options}: {error}") from None
    return entry.name or one_line(dataset.name), dataset


def _draw_splits(dataset: data.Dataset, study: Study) -> np.ndarray:
    options = dict(study.splits)
    kind = options.pop("kind")
    if kind == "predefined":
        return splits.predefined(dataset)
    options["stratify"] = dataset.y if options["stratify"] else None
    draw = splits.holdout if kind == "holdout" else splits.kfold
    return draw(jax.random.key(study.seed), len(dataset.y), **options)


def _inputs(entry: LearnerEntry, study: Study) -> dict[str, Any]:
    # Choosing on the test rows, or not at all, reads a plain sweep, and so does a single setting.
    validation = {key: value for key, value in study.selection.items() if key != "on"}
    has_choice = math.prod(map(len, entry.grid.values())) > 1
    return {
        "learner": entry.learner,
        "grid": dict(sorted(entry.grid.items())),
        "scale": entry.scale,
        "threshold": entry.threshold,
        "validation": validation if validation and has_choice else None,
    }


def _manifest(study: Study, loaded: list[tuple[str, data.Dataset]]) -> dict[str, Any]:
    selection = dict(study.selection)
    if "by" in selection:
        selection["higher_is_better"] = registry.resolve(selection["by"]).higher_is_better
    return {
        "title": study.title,
        "notes": study.notes,
        "seed": study.seed,
        "splits": study.splits,
        "selection": selection,
        "metrics": [
            {"name": name, "higher_is_better": registry.resolve(name).higher_is_better}
            for name in study.metrics
        ],
        "data": [
            {"name": name, "rows": len(d.y), "features": d.x.shape[1], "labels": d.y.shape[1]}
            for name, d in loaded
        ],
        "learners": [{"name": entry.name, "label": entry.label} for entry in study.learners],
    }


def _checksum(*arrays: Any) -> str:
    """SHA-256 of the values, so that a file may move or change its layout."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(repr(tuple(map(int, array.shape))).encode())
        for start in range(0, array.shape[0], 256):
            block = array[start : start + 256]
            block = block.toarray() if sparse.issparse(block) else block
            digest.update(np.ascontiguousarray(block, "<f8").tobytes())
    return digest.hexdigest()
