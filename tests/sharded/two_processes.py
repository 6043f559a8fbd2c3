"""One of two processes that each hold half of the rows: `python -m … PORT NUMBER FOLDER`."""

import sys
from pathlib import Path

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather

import mljax
from mljax import learners
from tests.sharded.support import FEATURES, WEIGHT, WHERE, X, Y, gathered

OPTIONS = {"br": {"tol": 1e-12}, "llsf": {}, "mlknn": {}, "mlp": {"steps": 20, "hidden": 7}}


def results(name, x, y, where, weight):
    learner, key = learners.get(name), jax.random.key(0)
    params = learner.fit(x, y, where=where, sample_weight=weight, key=key, **OPTIONS[name])
    scores = learner.scores(params, x)
    return params, scores, mljax.metrics.soft.macro_auc(y, scores, where=where)


def main(port, number, folder):
    address = f"127.0.0.1:{port}"
    jax.distributed.initialize(address, 2, number, coordinator_bind_address=address)
    by_rows = jax.NamedSharding(jax.make_mesh((2,), ("rows",)), jax.P("rows"))
    own = [np.split(array, 2)[number] for array in (X, Y, WHERE, WEIGHT)]
    given = [jax.make_array_from_process_local_data(by_rows, array) for array in own]
    for name in OPTIONS:
        compiled = jax.jit(results, static_argnums=0).lower(name, *given).compile()
        assert not gathered(compiled, FEATURES)
        runs = {"jit": compiled(*given), "eager": results(name, *given)}
        for way, (_, scores, auc) in runs.items():
            np.savez(folder / f"{name}-{way}-{number}", scores=scores.addressable_data(0), auc=auc)
        params = runs["eager"][0]
        if name == "mlknn":  # They hold the rows.
            params = process_allgather(params, tiled=True)
        mljax.save(folder / f"{name}-{number}", params)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
