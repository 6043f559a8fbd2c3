import gc
import os
from pathlib import Path

import jax
import pytest
from hypothesis import settings

from mljax import checks
from mljax.learners import NAMES
from mljax.runtime import compiler_options

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")

# The tests know how work is arranged on a CPU. experiments/accelerator.py checks other devices.
jax.config.update("jax_platforms", os.environ.setdefault("JAX_PLATFORMS", "cpu"))

# Most of the time goes to tracing and compiling. These cut it, and XLA reads its flags only once.
gc.set_threshold(100_000, 20, 100)
jax.config.update("jax_traceback_in_locations_limit", 0)
if compiler_options.IS_MEASURED:
    os.environ["XLA_FLAGS"] = (
        "--xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1 "
        "--xla_disable_hlo_passes=tree_reduction_rewriter " + os.environ.get("XLA_FLAGS", "")
    )

SHARED = Path(__file__).resolve().parents[2] / "shared"


# The quick tests run a `matrix` on these: one learner per solver, and one metric of each kind.
REPRESENTATIVES = {
    "mlknn",  # The neighbour search
    "br",  # The SVM
    "llsf",  # FISTA
    "liftpnl",  # k-means and spectral clustering
    "kernel_ridge",
    "mlls",  # Least squares
    "lp",  # Softmax regression
    "mlp",  # Gradient descent
    "forest",  # Trees
    *("example_f1", "macro_f1", "average_precision", "ndcg_at_k", "macro_auc"),
    *("soft_macro_f1", "soft_ranking_loss", "soft_ndcg_at_k", "soft_macro_auc", "zlpr"),
    "scut",
}


def names(item):
    """The test's parameters that could name a learner or a metric."""
    values = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return {value for value in values if isinstance(value, str)}


@pytest.hookimpl(tryfirst=True)  # Before -m selects by the marks.
def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("matrix") and REPRESENTATIVES.isdisjoint(names(item)):
            item.add_marker("slow")
    # One learner at a time, whatever the file, while its compiled code is still kept.
    items.sort(key=lambda item: sorted(names(item) & NAMES.keys()))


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
    with jax.enable_x64():
        yield


@pytest.fixture(autouse=True)
def compile_as_for_users(request, monkeypatch):
    """Without `quick_compile`, fits and sweeps get the code that they would outside the tests."""
    if compiler_options.IS_MEASURED and "quick_compile" not in request.fixturenames:
        chosen = compiler_options.options
        usual = {
            "xla_cpu_use_fusion_emitters": True,
            "xla_disable_hlo_passes": "",
        }
        monkeypatch.setattr(
            compiler_options, "options", lambda piece: usual | (chosen(piece) or {})
        )


@pytest.fixture
def always_sparse(monkeypatch):
    monkeypatch.setattr(checks.arrays, "_dense_entries", lambda: 0)
    monkeypatch.setattr(checks.arrays, "_is_better_sparse", lambda *_: True)


@pytest.fixture
def quick_compile():
    """Turns off LLVM's optimiser, which on tiny data takes far longer than it saves."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture
def quick_collection():
    """`gc.collect` skips what earlier tests have left, which would take it seconds each time."""
    gc.freeze()
    yield
    gc.unfreeze()
