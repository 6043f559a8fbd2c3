"""Sweeps on four forced host devices."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from mljax.evaluation.engine import batching

SCRIPT = """
import jax, numpy as np, mljax
from mljax.evaluation.engine import batching
from tests.samples import blobs, masks

jax.config.update("jax_disable_most_optimizations", True)
x, y = blobs()
four, schedule, schedules = jax.local_devices(), batching.schedule, []
batching.schedule = lambda batch: schedules.append(schedule(batch)) or schedules[-1]
for learner, splits, grid, used in [
    ("mlknn", 5, {"k": range(1, 8)}, 4),
    ("llsf", 1, {"beta": np.geomspace(0.01, 3, 7)}, 4),
    ("lift", 3, None, 3),
    ("lift", 2, {"ratio": [0.05, 0.1, 0.15]}, 4),
]:
    results = []
    for devices in (four, four[:1]):
        jax.local_devices = lambda: devices
        results.append(mljax.sweep(learner, x, y, masks(len(x), splits), grid=grid,
                                   key=jax.random.key(0), metrics="micro_f1", keep_scores=True))
    many, one = results
    codes = schedules[-2].program.codes
    shardings = jax.tree.leaves([code.compiled.output_shardings for code in codes])
    assert shardings and all(len(sharding.device_set) == used for sharding in shardings)
    assert len(schedules[-1].devices) == 1 and np.ptp(one.scores, axis=(0, 1)).max() > 0.01
    np.testing.assert_allclose(many.scores, one.scores, atol=1e-9, rtol=0)
    np.testing.assert_array_equal(many.metrics["micro_f1"], one.metrics["micro_f1"])
"""


@pytest.mark.slow
def test_four_devices_equal_one_when_the_trials_do_not_divide_evenly():
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "4", "JAX_ENABLE_X64": "1"}
    root = Path(__file__).parents[2]
    subprocess.run(
        [sys.executable, "-c", SCRIPT], check=True, env=environment, cwd=root, timeout=600
    )


@pytest.mark.parametrize(
    ("splits", "settings", "devices", "shape"),
    [(5, 10, 1, (5, 10)), (8, 10, 4, (2, 10)), (1, 10, 4, (1, 3)), (2, 10, 4, (1, 5))],
)
def test_accelerators_share_splits_before_settings(splits, settings, devices, shape):
    assert batching._shares(splits, settings, devices, splits) == shape
