import numpy as np
import pytest
from rich.cells import cell_len

from mljax.cli import tables
from mljax.metrics.registry import STANDARD
from tests.study.support import made_up

NAMES = ["ML-KNN", "BR", "LLSF", "LIFT", "[red]LIFTACE", "LIFTPNL", "Kernel ridge"]
LONG = {"alpha": [2**-10, 2**-8], "beta": [2**-10, 2**-8], "normalize": [True, False]}


@pytest.mark.parametrize("grids", [{}, {"ML-KNN": {"k": [3, 21]}}, {"LLSF": LONG}])
def test_seven_learners_and_their_grids_fit_80_columns_uncut(grids, workspace, capsys):
    rng = np.random.default_rng(0)

    def numbers(name):
        return 120 * rng.random((2, int(np.prod([len(v) for v in grids.get(name, {}).values()]))))

    values = {data: {name: numbers(name) for name in NAMES} for data in ("酵母", "scene")}
    results = made_up(values, grids=grids, metrics=dict.fromkeys(STANDARD, True))
    tables.print_results(results)
    out = capsys.readouterr().out
    assert max(map(cell_len, out.splitlines())) <= 80
    assert all(out.count(metric + "↑") == 2 for metric in STANDARD) and "[red]LIFTACE" in out
    assert all(f"{r['mean']:.3f} ± {r['std']:.3f}" in out for r in results.records())
    assert "Mean rank over 2 data sets" in out
