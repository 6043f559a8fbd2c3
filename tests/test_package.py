"""The package and its manual as a whole."""

import os
import re
import runpy
import subprocess
import sys
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import mljax
from mljax import learners

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]


def test_the_api_page_lists_exactly_the_public_names():
    listed = {}
    for line in (ROOT / "docs" / "reference" / "api.md").read_text(encoding="utf-8").splitlines():
        if line.startswith("| `mljax"):
            modules, names = (re.findall(r"`([\w.]+)`", cell) for cell in line.split("|")[1:3])
            listed |= dict.fromkeys(modules, frozenset(names))
    top = listed["mljax"] | {module.split(".")[1] for module in listed.keys() - {"mljax"}}
    assert top == set(mljax.__all__) >= set(learners.NAMES)
    for module, names in listed.items():
        assert names == set(reduce(getattr, module.split(".")[1:], mljax).__all__), module


def test_the_api_page_is_made_from_todays_docstrings():
    maker = runpy.run_path(str(ROOT / "docs" / "make_api.py"))
    assert maker["PAGE"].read_text(encoding="utf-8") == maker["page"](), "Run `make api`."


def test_the_manuals_own_learner_is_swept_and_saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "own-learners.md").read_text(encoding="utf-8")
    names = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    f1 = names["result"].metrics["micro_f1"].mean(0)
    assert (np.diff(f1) < -0.01).all()  # Each ridge is worse than the one before.
    x, y = names["data"].x, names["data"].y
    expected = Ridge(1.0).fit(x, y).predict(x)
    assert type(names["params"]) is names["Params"]
    np.testing.assert_allclose(names["scores"](names["params"], x), expected, atol=1e-3)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_importing_changes_no_jax_setting_and_loads_no_heavy_library():
    script = """
import sys, jax
before = dict(jax.config.values)
from mljax import br, kernel_ridge, lift, liftace, liftpnl, llsf, metrics, mlknn, mlp, sweep
assert before.items() <= jax.config.values.items()
assert not {"sklearn", "pandas", "matplotlib", "h5py", "pooch"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.slow
def test_the_accelerator_script_runs_without_the_optional_libraries(tmp_path):
    for name in ("platformdirs", "defusedxml", "pooch", "skmultilearn", "dask"):
        (tmp_path / f"{name}.py").write_text("raise ImportError('not installed')")
    script = [sys.executable, ROOT / "experiments" / "accelerator.py"]
    options = ["--allow-cpu", "--only", "checks", "--learners", "mlknn"]
    paths = {"PYTHONPATH": f"{tmp_path}{os.pathsep}{ROOT}", "MLJAX_DATA": str(tmp_path)}
    output = subprocess.check_output([*script, *options], env=os.environ | paths, text=True)
    assert output.count("a second run: identical") == 8 and "FAILED" not in output
