"""Tiny data sets, and a way to call the command in this process."""

import itertools
import subprocess
import sys
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from jax.experimental.compilation_cache import compilation_cache

from mljax.cli import main
from mljax.study.analysis.study_results import Results

COMMAND = [sys.executable, "-m", "mljax"]


def write_arff(path, seed=0, gap=False):
    """60 rows with 3 labels and 4 features. One shape lets all tests share their compiling."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(60, 4)).round(3)
    y = (x[:, :3] + rng.normal(size=(60, 3)) > 0).astype(int)
    rows = [[*map(str, labels), *map(str, row)] for labels, row in zip(y, x, strict=True)]
    if gap:
        rows[0][3], x[0, 0] = "?", np.nan
    header = ["@relation 'tiny: -C 3'", *(f"@attribute y{j} {{0,1}}" for j in range(3))]
    header += [*(f"@attribute x{j} numeric" for j in range(4)), "@data"]
    path.write_text("\n".join([*header, *map(",".join, rows)]) + "\n")
    return x, y


@pytest.fixture
def workspace(tmp_path, tmp_path_factory, monkeypatch):
    """A current folder with one.arff and two.arff, an 80-column terminal and a private cache."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "jax"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
    for seed, name in enumerate(["one", "two"]):
        write_arff(tmp_path / f"{name}.arff", seed)
    return tmp_path


@pytest.fixture
def cli(workspace, capsys):
    """`cli("compare", ...)` gives the exit status and both streams."""

    def call(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=stopped.value.code, out=out, err=err)

    # The command turns the cache on for its process, which here is every other test's too.
    before = {name: value for name, value in jax.config.values.items() if "_cache_" in name}
    compilation_cache.reset_cache()
    yield call
    for name, value in before.items():
        jax.config.update(name, value)
    compilation_cache.reset_cache()


def start(*arguments, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*COMMAND, *arguments], **pipes | options)


def snapshot(folder):
    """Each cell's bytes and identity, which change if it is written again."""
    return {p.name: (p.read_bytes(), p.stat().st_ino) for p in (folder / "cells").glob("*.json")}


def made_up(values, *, grids=None, on="none", metrics=None, title="Made up", notes=""):
    """Results from `values[data][learner]`, splits × settings, which every metric shares."""
    metrics = metrics or {"micro_f1": True, "hamming_loss": False}
    learners = list(dict.fromkeys(name for row in values.values() for name in row))
    manifest = {
        "title": title,
        "notes": notes,
        "seed": 0,
        "splits": {"kind": "holdout", "repeats": 2, "test_fraction": 0.2, "stratify": False},
        "selection": {"on": on},
        "metrics": [{"name": name, "higher_is_better": up} for name, up in metrics.items()],
        "data": [{"name": name, "rows": 9, "features": 2, "labels": 3} for name in values],
        "learners": [{"name": name, "label": name} for name in learners],
    }
    cells = []
    for data, row in values.items():
        for learner, numbers in row.items():
            grid = (grids or {}).get(learner, {})
            inputs = dict.fromkeys(["scale", "threshold", "impute"])
            inputs |= {
                "learner": "llsf",
                "grid": grid,
                "data_checksum": "0",
                "precision": "float32",
            }
            settings = [dict(zip(grid, v, strict=True)) for v in itertools.product(*grid.values())]
            cells.append(
                {"data": data, "learner": learner, "inputs": inputs, "settings": settings}
                | {"metrics": dict.fromkeys(metrics, numbers), "seconds": 1.0, "device": "cpu"}
                | {"converged": np.ones(np.shape(numbers), bool).tolist(), "versions": {}}
            )
    return Results(manifest, cells)
