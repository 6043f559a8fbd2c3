"""docs/tutorial.md, run as a reader would."""

import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import mljax
from tests.study.support import COMMAND

PAGE = (Path(__file__).parents[1] / "docs" / "tutorial.md").read_text("utf-8")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


@pytest.mark.slow
def test_the_tutorial(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path / "cache"))
    learner, *steps = blocks("python")
    Path("low_rank.py").write_text(learner)
    Path("script.py").write_text("\n".join(steps))
    try:
        names = runpy.run_path("script.py")
    finally:
        sys.modules.pop("low_rank", None)
    results, data = names["results"], names["data"]
    assert len([line for line in learner.splitlines() if line]) < 25
    assert Path("search.png").stat().st_size and not results.failed
    means = results.summary().loc["digits", "micro_f1"]
    assert min(means["mlknn"], means["RandomForestClassifier"]) > means["low_rank"] > 0.85
    table = Path("paper/tables/micro_f1.tex").read_text("utf-8")
    assert r"low\_rank & ML-KNN & BR & LLSF & RandomForestClassifier" in table
    assert r"$\circ$" in table and "Win/tie/loss" in table

    frame = results.to_frame()
    chosen = mljax.select(
        names["LOW_RANK"], data.x, data.y, names["splits"],
        grid=names["settings"], key=jax.random.key(0),
    )  # fmt: skip
    mine = frame.query("learner == 'low_rank' and metric == 'micro_f1'")
    assert_array_equal(mine["value"], chosen.metrics["micro_f1"])

    Path("study.toml").write_text(*blocks("toml"))
    _, *arguments = blocks("sh")[0].split()
    subprocess.run([*COMMAND, *arguments], check=True)
    pd.testing.assert_frame_equal(mljax.Comparison.read(arguments[-1]).to_frame(), frame, rtol=0)

    if not shutil.which("pdflatex"):
        pytest.skip("all but the LaTeX was run, which needs pdflatex")
    Path("main.tex").write_text(*blocks("latex"))
    subprocess.run(["pdflatex", "-halt-on-error", "main"], check=True, stdin=subprocess.DEVNULL)
