import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared"


def pytest_collection_modifyitems(items):
    """Within a file, take one learner at a time, while its compiled code is still kept."""
    from mljax.learners import NAMES

    files = {path: place for place, path in enumerate(dict.fromkeys(item.path for item in items))}

    def learner(item):
        values = item.callspec.params.values() if hasattr(item, "callspec") else ()
        return next((v for v in values if isinstance(v, str) and v in NAMES), "")

    items.sort(key=lambda item: (files[item.path], learner(item)))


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
