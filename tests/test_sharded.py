"""Sharded rows, in processes that have the devices for them."""

import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mljax
from tests.sharded import two_processes
from tests.sharded.support import WEIGHT, WHERE, X, Y

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    "chosen",
    [
        pytest.param(["test_fits.py", "-k", "never_gathered and explicit and not br"], id="some"),
        *(
            pytest.param([path.name], id=path.stem, marks=pytest.mark.slow)
            for path in sorted(ROOT.glob("tests/sharded/test_*.py"))
        ),
    ],
)
def test_on_four_devices(chosen):
    command = [sys.executable, "-m", "pytest", "-q", f"tests/sharded/{chosen[0]}", *chosen[1:]]
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "4"}
    subprocess.run(command, check=True, env=environment, cwd=ROOT, timeout=1200)


@pytest.mark.slow
@pytest.mark.usefixtures("x64")
def test_two_processes_with_half_of_the_rows_each_fit_what_one_does(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", two_processes.__name__, str(port)]
    environment = os.environ | {"JAX_ENABLE_X64": "1", "JAX_NUM_CPU_DEVICES": "1"}
    with ExitStack() as stack:
        both = [subprocess.Popen([*command, n, tmp_path], env=environment, cwd=ROOT) for n in "01"]
        for process in both:
            stack.callback(process.kill)
        assert [process.wait(600) for process in both] == [0, 0]

    for name in two_processes.OPTIONS:
        _, scores, auc = two_processes.results(name, X, Y, WHERE, WEIGHT)
        assert auc > 0.5
        for number, expected in enumerate(np.split(scores, 2)):
            for way in ("eager", "jit"):
                with np.load(tmp_path / f"{name}-{way}-{number}.npz") as found:
                    assert_allclose(found["scores"], expected, atol=1e-5)
                    assert_allclose(found["auc"], auc, atol=1e-6)
            saved = mljax.load(tmp_path / f"{name}-{number}")
            assert_allclose(getattr(mljax, name).scores(saved, X), scores, atol=1e-5)
