"""These tests need four devices, which JAX makes as it starts. ../test_sharded.py runs them."""

import os

import jax
import pytest
from jax.sharding import AxisType

collect_ignore_glob = [] if os.environ.get("JAX_NUM_CPU_DEVICES") == "4" else ["test_*.py"]


@pytest.fixture(autouse=True)
def _compile_quickly(quick_compile):
    pass


@pytest.fixture(params=[AxisType.Explicit, AxisType.Auto], ids=["explicit", "automatic"])
def mesh(request):
    return jax.make_mesh((4,), ("rows",), (request.param,))


@pytest.fixture
def explicit():
    return jax.make_mesh((4,), ("rows",), (AxisType.Explicit,))
