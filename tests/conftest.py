import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of benchmark files beside the checkout. CI must have it."""
    if not SHARED.is_dir():
        reason = "the benchmark files in ../shared are absent"
        if os.environ.get("CI"):
            pytest.fail(reason)
        pytest.skip(reason)
    return SHARED


@pytest.fixture
def catalog(shared, monkeypatch):
    """Makes catalog names load from the benchmark folder, with no network."""
    monkeypatch.setenv("MLJAX_DATA", str(shared / "data"))


@pytest.fixture
def x64():
    import jax

    with jax.enable_x64():
        yield


@pytest.fixture
def quick_compile():
    """Turns off LLVM's optimiser, which on tiny data takes far longer than it saves."""
    import jax

    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)
