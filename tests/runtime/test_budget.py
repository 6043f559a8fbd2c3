"""The memory budget."""

from types import SimpleNamespace

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import mljax
from mljax import checks, kernel_ridge, mlknn
from mljax.estimators import BR
from mljax.runtime import budget, device, memory, programs
from tests.samples import masks, noisy

pytestmark = pytest.mark.usefixtures("quick_compile")


def test_sizes():
    sizes = {"4GB": 4e9, "1.5 g": 1.5e9, "512MiB": 2**29, 2e20: 2e20, "100": 100}
    assert {size: memory.parse(size) for size in sizes} == sizes
    for bad in ("", "four", "-1GB", 0, "1.2.3GB", float("nan"), "4 GB or so"):
        with pytest.raises(ValueError, match="positive size"):
            memory.parse(bad)


def test_the_innermost_budget_wins_and_then_the_environment(monkeypatch):
    monkeypatch.setenv("MLJAX_MEMORY", "3GB")
    with mljax.memory_budget("2GB"), mljax.memory_budget(None):
        assert budget.total() == 2e9
    assert budget.total() == 3e9


def test_a_tight_budget_means_smaller_blocks_and_the_same_scores(monkeypatch):
    monkeypatch.setattr(budget, "_COMPILER_BYTES_PER_PROGRAM_BYTE", 0)
    x, y = noisy(n=1500)
    expected = mlknn.scores(mlknn.fit(x, y), x)
    with mljax.memory_budget(budget.RUNTIME + 2e6):  # The distances alone would take 9 MB.
        assert_array_equal(mlknn.scores(mlknn.fit(x, y), x), expected)


def test_what_cannot_fit_is_refused_before_it_starts():
    x, y = noisy(n=9000)
    calls = []
    refusal = r"needs about \d\.\d\d GB .* budget is 1\.10 GB.* --memory"
    with mljax.memory_budget("1.1GB"):
        with pytest.raises(ValueError, match=refusal):
            kernel_ridge.fit(x, y, ridge=1, width=1, power=2, second_stage=False)
        with pytest.raises(ValueError, match=refusal):
            grid = {"hidden": [2, 50_000], "steps": [1]}
            key = jax.random.key(0)
            mljax.sweep("mlp", x, y, masks(len(x)), grid=grid, key=key, progress=calls.append)
        with pytest.raises(ValueError, match="keep_scores"):
            grid = {"smoothing": np.arange(1, 9000)}
            mljax.sweep(mlknn, x, y, masks(len(x)), grid=grid, keep_scores=True)
    assert not calls


def test_the_compilers_memory_is_released_once_and_only_before_a_large_run(monkeypatch):
    released, release = [], memory.release_freed
    monkeypatch.setattr(memory, "release_freed", lambda: released.append(release()))
    monkeypatch.setattr(programs, "_LARGE_RUN", 10**6)
    double = jax.jit(lambda values: 2 * values)

    budget.call(double, np.ones(10, np.float32))
    assert not released
    for _ in range(2):
        assert_array_equal(budget.call(double, np.ones(10**6, np.float32)), 2)
    assert len(released) == 1


def test_the_check_compiles_nothing_of_its_own(caplog):
    with jax.log_compiles():
        mlknn.fit(*noisy(n=33))
    assert caplog.text.count("Finished XLA compilation of jit(neighbourhood.histogram)") == 1
    assert caplog.text.count("Finished XLA compilation of jit(neighbours.nearest)") == 1


@pytest.mark.parametrize(
    "use",
    [
        lambda x, y: mljax.br.fit(x, y),
        lambda x, y: mljax.sweep("br", x, y, np.arange(len(x)) % 5 > 0),
        lambda x, y: BR().fit(x, y),
        lambda x, y: mljax.metrics.macro_auc(y, y),
    ],
)
def test_sparse_labels_are_refused_before_they_are_made_dense(use, monkeypatch):
    y = sparse.eye_array(4000, 100_000, format="csr")
    monkeypatch.setattr(type(y), "toarray", lambda _: pytest.fail("made dense"))
    with mljax.memory_budget("900MB"), pytest.raises(ValueError, match="4,000 × 100,000"):
        use(np.zeros((4000, 2)), y)


def test_sparse_labels_take_a_byte_a_cell_and_are_still_checked():
    y = sparse.eye_array(5, 3, format="csr")
    assert checks.numeric_labels(y).dtype == bool
    with pytest.raises(ValueError, match="has the values 0, 2"):
        checks.labels(sparse.coo_array(([1, 1], ([0, 0], [1, 1])), (5, 3)))


def on_a_device_that_reports(stats, monkeypatch):
    monkeypatch.delenv("MLJAX_MEMORY", raising=False)
    monkeypatch.setattr(device, "strategy", lambda: device.ACCELERATOR)
    monkeypatch.setattr(jax, "local_devices", lambda: [SimpleNamespace(memory_stats=lambda: stats)])


def test_a_budget_cannot_exceed_the_devices_pool(monkeypatch):
    on_a_device_that_reports({"bytes_limit": 10**10}, monkeypatch)
    assert budget.total() == 9e9
    with mljax.memory_budget("40GB"):
        assert budget.total() == 1e10
        with pytest.raises(ValueError, match=r"holds 10\.00 GB.*XLA_PYTHON_CLIENT_MEM_FRACTION"):
            budget.require(11 * 10**9, "This fit")


def test_a_device_that_reports_nothing_is_not_given_the_hosts_memory(monkeypatch):
    on_a_device_that_reports(None, monkeypatch)
    monkeypatch.setattr(memory, "of_machine", lambda: 10**12)
    assert budget.total() == 8e9
    with mljax.memory_budget("40GB"):
        assert budget.total() == 4e10


def test_a_failed_allocation_is_explained():
    with pytest.raises(MemoryError, match=r"not all free.*--memory"), mljax.memory_budget("1GB"):
        jax.numpy.zeros((10**9, 10**8)).block_until_ready()  # More than any address space.
