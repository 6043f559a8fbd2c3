"""One small data set, whose shape lets the tests of models and estimators share compilations."""

from contextlib import contextmanager

import jax
import numpy as np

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
