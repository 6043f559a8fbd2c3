import os
import subprocess
import sys

import jax
import numpy as np
import pytest

from mljax.metrics import Totals, registry
from tests.metrics.oracles import case

pytestmark = pytest.mark.usefixtures("quick_compile")

Y, SCORES, WHERE = case(0, rows=48, labels=6)
RNG = np.random.default_rng(0)
WEIGHT, KNOWN = RNG.random(48) / 30, RNG.random(Y.shape) < 0.7
WHERE[8:16], WEIGHT[16:24], KNOWN[24:32], KNOWN[:, 5] = False, 0, False, False
NAMES = [
    name.replace("@K", "@2")
    for name in registry.HARD
    if not name.endswith(("psp@K", "auc", "mean_average_precision"))
]
BATCH = {"y": Y, "scores": SCORES, "predicted": SCORES > 0.5, "where": WHERE}


def assert_whole(totals, **options):
    assert list(totals.compute()) == NAMES
    for name, found in totals.compute().items():
        metric = registry.resolve(name)
        more = {"zero_division": 1} if name.startswith(("example", "label", "m", "weig")) else {}
        second = BATCH["scores" if metric.takes_scores else "predicted"]
        expected = metric.function(Y, second, where=WHERE, **options, **more)
        np.testing.assert_allclose(found, expected, rtol=1e-6, equal_nan=False, err_msg=name)


@pytest.mark.parametrize("options", [{}, {"sample_weight": WEIGHT, "known": KNOWN}], ids=len)
def test_batches_in_a_loop_or_a_scan_give_the_whole_value(options):
    batches = jax.tree.map(lambda a: a.reshape(6, 8, *a.shape[1:]), BATCH | options)
    empty = Totals.empty(6, NAMES, zero_division=1)
    scanned, _ = jax.lax.scan(lambda totals, batch: (totals.update(**batch), None), empty, batches)
    assert_whole(scanned, **options)
    halves = [empty, empty]
    for i in range(6):
        halves[i % 2] = halves[i % 2].update(**{name: a[i] for name, a in batches.items()})
    assert_whole(halves[0].merge(halves[1]), **options)
    assert np.isnan(list(empty.compute().values())).all()


def test_counting_goes_on_past_float32s_whole_numbers():
    totals = Totals.empty(1, "micro_recall").update([[1]], predicted=[[0]], sample_weight=[2**25])
    totals = totals.update([[1]], predicted=[[1]], sample_weight=[2**25])
    totals = jax.lax.fori_loop(0, 10**6, lambda _, t: t.update([[1]], predicted=[[1]]), totals)
    assert totals.compute()["micro_recall"] == pytest.approx((2**25 + 1e6) / (2**26 + 1e6), 1e-6)


PSUM = """
import jax, numpy as np
from jax.sharding import Mesh, PartitionSpec as P
from mljax import metrics

y, predicted = np.random.default_rng(0).random((2, 40, 5)) < 0.3

@jax.jit
@jax.shard_map(mesh=Mesh(np.array(jax.devices()), "rows"), in_specs=P("rows"), out_specs=P())
def measured(y, predicted):
    totals = metrics.Totals.empty(5, ["macro_f1", "example_f1"]).update(y, predicted=predicted)
    return jax.lax.psum(totals, "rows")

assert jax.device_count() == 4
for name, value in measured(y, predicted).compute().items():
    np.testing.assert_allclose(value, getattr(metrics, name)(y, predicted), rtol=1e-6)
"""


@pytest.mark.slow
def test_psum_merges_devices():
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", PSUM], env=environment, check=True)


def test_bad_values_under_jit_give_nan():
    update = jax.jit(Totals.empty(6).update)
    for change in ({"y": 2 * Y}, {"predicted": SCORES}, {"sample_weight": -WEIGHT}):
        assert np.isnan(list(update(**BATCH | change).compute().values())).all()
    values = update(**BATCH | {"scores": np.nan * SCORES}).compute()
    assert np.isnan(values["ranking_loss"]) and np.isfinite(values["micro_f1"])


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: Totals.empty(6, ["macro_auc"]), "compares rows with each other"),
        (lambda: Totals.empty(6, ["f2"]), "Unknown metric"),
        (lambda: Totals.empty(6, []), "at least one"),
        (lambda: Totals.empty(6).update(Y, predicted=Y), "one_error needs scores="),
        (lambda: Totals.empty(5).update(**BATCH), "y has 6 labels, but the totals have 5"),
        (lambda: Totals.empty(6).update(**BATCH | {"y": Y[None]}), "one batch"),
        (lambda: Totals.empty(6).update(**BATCH | {"predicted": SCORES}), "not scores"),
        (lambda: Totals.empty(6).merge(Totals.empty(6, "coverage")), "like totals"),
    ],
)
def test_misuse_is_named(misuse, message):
    with pytest.raises(ValueError, match=message):
        misuse()
