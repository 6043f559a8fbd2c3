"""The package and its manual as a whole."""

import re
import subprocess
import sys
from functools import reduce
from pathlib import Path

import pytest

import mljax
from mljax import learners

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_api_page_lists_exactly_the_public_names():
    listed = {}
    for line in (ROOT / "docs" / "api.md").read_text(encoding="utf-8").splitlines():
        if line.startswith("| `mljax"):
            modules, names = (re.findall(r"`([\w.]+)`", cell) for cell in line.split("|")[1:3])
            listed |= dict.fromkeys(modules, frozenset(names))
    top = listed.pop("mljax") | {module.split(".")[1] for module in listed}
    assert top == set(mljax.__all__) >= set(learners.NAMES)
    for module, names in listed.items():
        assert names == set(reduce(getattr, module.split(".")[1:], mljax).__all__), module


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
