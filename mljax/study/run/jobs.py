"""From a study to its jobs. All data is read and all splits are drawn before any fit starts."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from scipy import sparse

from mljax import data, splits
from mljax.checks import group_numbers
from mljax.data import limits, missing, shaped
from mljax.evaluation import copies, grouping
from mljax.evaluation.engine import planning
from mljax.learners._refusal import refusal
from mljax.learners.adapter import as_learner
from mljax.study import store
from mljax.study.run import sources
from mljax.study.run.cell import Job, plain
from mljax.study.run.parts import Parts, metric
from mljax.study.spec import grids, own_code
from mljax.study.spec.schema import LearnerEntry, Study
from mljax.study.spec.study_file import require_distinct


@dataclass(frozen=True)
class Workload:
    """`manifest` describes the study to a report, which needs neither the data nor JAX."""

    manifest: dict[str, Any]
    jobs: list[Job]
    run_times: bool = False


def prepare(study: Study) -> Workload:
    """One job for each data set and learner, a data set at a time."""
    loaded = [sources.load(entry) for entry in study.data]
    require_distinct("data set", [name for name, _ in loaded])
    parts = [Parts(e.source, e.settings, study.own_metrics, e.threshold) for e in study.learners]
    inputs = [_inputs(*pair, study) for pair in zip(study.learners, parts, strict=True)]
    jobs, described = [], []
    for name, dataset in loaded:
        try:
            groups = group_numbers.numbered(dataset.groups, dataset.y.shape[0])
            same = copies.numbered(dataset.x, dataset.y)
            masks = _draw_splits(dataset, copies.joined(groups, same), study)
        except ValueError as error:
            raise ValueError(f"Cannot split {name}: {error}") from None
        x = sources.features(dataset)
        copies.warn_of_near_copies(dataset)
        shared = {
            "data_checksum": _data_checksum(dataset.x, dataset.y),
            "seed": study.seed,
            "splits": study.splits,
            "splits_checksum": _checksum(masks),
            "metrics": sorted(study.metrics),
            "impute": missing.count(dataset.x) > 0,
            "precision": "float64" if jax.enable_x64.value else "float32",
        }
        # An input that is not set is left out, so that cells from before it existed still match.
        if groups is not None:
            shared["groups_checksum"] = _checksum(groups)
        if dataset.known is not None:
            _require_learners_for_gaps(name, study)
            shared["known_checksum"] = _checksum(dataset.known)
        if study.conditions[0]:
            shared["conditions"] = study.conditions
        if study.zero_division:
            shared["zero_division"] = study.zero_division
        if safeguards := _safeguards(x, same):
            shared["safeguards"] = safeguards
        arrays = x, dataset.y, masks, groups, dataset.feature_names, dataset.known
        jobs += [
            Job(name, entry.name, own | shared, objects, study.keep_scores, *arrays)
            for entry, own, objects in zip(study.learners, inputs, parts, strict=True)
        ]
        described.append(_described(name, dataset, masks, groups, same))
    return Workload(_manifest(study, described, inputs), jobs, study.run_times)


def _require_learners_for_gaps(name: str, study: Study) -> None:
    records = ((entry.name, as_learner(own_code.loaded(entry.source))) for entry in study.learners)
    if unable := [title for title, learner in records if not learner.takes("known")]:
        raise ValueError(
            f"{name} has gaps in its labels, and {refusal(', '.join(unable), 'known')}"
        )


def _safeguards(x: Any, same: np.ndarray | None) -> list[str]:
    """What is done for this data that changes its results. Cells from without it are recomputed."""
    needed = {
        "copies": same is not None,
        "scales": shaped.has_text(x) and shaped.columns(x).shape[1],
    }
    return [name for name, is_needed in needed.items() if is_needed]


def _draw_splits(dataset: data.Dataset, units: np.ndarray | None, study: Study) -> np.ndarray:
    options = dict(study.splits)
    kind = options.pop("kind")
    if kind == "given":
        return planning.checked_masks(study.masks, None, dataset.y.shape[0])[0]
    if kind == "predefined":
        return splits.predefined(dataset)
    options["stratify"] = dataset.y if options["stratify"] else None
    draw = splits.holdout if kind == "holdout" else splits.kfold
    return draw(jax.random.key(study.seed), dataset.y.shape[0], groups=units, **options)


def _inputs(entry: LearnerEntry, parts: Parts, study: Study) -> dict[str, Any]:
    # Choosing on the test rows, or not at all, reads a plain sweep, and so does a single setting.
    validation = {key: value for key, value in study.selection.items() if key != "on"}
    rule, code = entry.threshold, parts.digest()
    version = as_learner(own_code.loaded(entry.source)).version
    return {
        "learner": entry.learner,
        "grid": plain(grids.stored(entry.grid, entry.settings)),
        "scale": entry.scale,
        "threshold": getattr(rule, "__name__", "own rule") if callable(rule) else rule,
        "validation": validation if validation and len(entry.settings.named) > 1 else None,
        **({} if code is None else {"code": code}),
        **({"revision": version} if version else {}),
    }


def _described(
    name: str,
    dataset: data.Dataset,
    masks: np.ndarray,
    groups: np.ndarray | None,
    same: np.ndarray | None,
) -> dict[str, Any]:
    rows = [mask.tobytes() for mask in masks]
    is_measured = dataset.known is None or dataset.known.any(1)
    is_grouped = groups is not None and not grouping.straddling(groups, masks, ~masks)
    is_whole = same is not None and not grouping.straddling(same, masks, ~masks)
    return {
        "name": name,
        "rows": dataset.y.shape[0],
        "features": dataset.x.shape[1],
        "labels": dataset.y.shape[1],
        "unlabelled": int(((dataset.y.sum(1) == 0) & is_measured).sum()),
        "repeated_splits": [split for split, train in enumerate(rows) if train in rows[:split]],
        "test_to_train": float((~masks).sum() / masks.sum()),
        "copies": len(same) - int(same.max()) - 1 if is_whole and same is not None else None,
        "groups": len(np.unique(groups)) if is_grouped and groups is not None else None,
    }


def _manifest(
    study: Study, described: list[dict[str, Any]], inputs: list[dict[str, Any]]
) -> dict[str, Any]:
    selection, has_grid = study.selection, any(len(e.settings.named) > 1 for e in study.learners)

    def direction(name: str) -> dict[str, bool | None]:
        found = metric(name, study.own_metrics)
        chooses = has_grid and (selection["on"] == "test" or name == selection.get("by"))
        return {"higher_is_better": found.direction() if chooses else found.higher_is_better}

    return {
        "title": study.title,
        "notes": study.notes,
        "seed": study.seed,
        "splits": study.splits,
        "selection": selection | (direction(selection["by"]) if "by" in selection else {}),
        "metrics": [{"name": name, **direction(name)} for name in study.metrics],
        "zero_division": study.zero_division,
        "control": study.control,
        **({"conditions": study.conditions} if study.conditions[0] else {}),
        "data": described,
        "learners": [
            {
                "name": entry.name,
                "label": entry.label,
                "code": own.get("code"),
                "version": store.version(own),
                "description": entry.description,
                "takes_known": as_learner(own_code.loaded(entry.source)).takes("known"),
            }
            for entry, own in zip(study.learners, inputs, strict=True)
        ],
    }


def _data_checksum(x: Any, y: Any) -> str:
    arrays: tuple = shaped.columns(x) if shaped.has_text(x) else x, y
    if sparse.issparse(y) and y.shape[0] * y.shape[1] > limits.MAX_DENSE_ENTRIES:
        arrays = (*_entries(arrays[0]), *_entries(y))  # Their zeros would take minutes.
    if not shaped.has_text(x):
        return _checksum(*arrays)
    parts = [_checksum(*arrays), *x.origin.corpus.documents]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def _entries(matrix: Any) -> list[np.ndarray]:
    return [np.array(matrix.shape), *(part[None] for part in sparse.find(matrix))]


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
