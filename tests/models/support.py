"""One small data set, whose shape lets the tests of models and estimators share compilations."""

import json
from contextlib import contextmanager
from pathlib import Path

import jax
import numpy as np
import safetensors.numpy

from mljax.models import storage

FORMAT_1 = Path(__file__).with_name("format_1")

_rng = np.random.default_rng(0)
X = _rng.normal(size=(64, 4)).astype(np.float32)
Y = (X[:, :3] + _rng.normal(size=(64, 3)) / 2 > 0).astype(int)
QUERIES = _rng.normal(size=(16, 4)).astype(np.float32)


@contextmanager
def compilations():
    """A list that gets an entry for each program that JAX lowers, cached on disk or not."""
    seen = []

    def listen(event, duration, **details):
        if event.endswith("jaxpr_to_mlir_module_duration"):
            seen.append(details.get("fun_name"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield seen
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def rewritten(source, target, change):
    """A copy of a model file with a valid checksum, after `change(header, arrays)`."""
    with safetensors.safe_open(source, "numpy") as file:
        header = json.loads(file.metadata()["mljax"])
    arrays = safetensors.numpy.load_file(source)
    del header["checksum"]
    change(header, arrays)
    header["checksum"] = storage._checksum(header, arrays)
    safetensors.numpy.save_file(arrays, target, {"mljax": json.dumps(header)})
    return target
