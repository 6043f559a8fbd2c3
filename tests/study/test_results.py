import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from mljax.study import store
from mljax.study.analysis import result_warnings
from mljax.study.analysis.study_results import Results
from tests.study.support import made_up, snapshot

FORMAT_1 = Path(__file__).parent / "format_1"  # Never regenerate this: users have such folders.


def test_a_format_1_folder_opens_and_resumes(cli, workspace):
    folder = shutil.copytree(FORMAT_1, workspace / "old")
    before = snapshot(folder)
    result = cli("run", folder / "study.toml", "--out", folder)
    assert result.status == 0 and result.err.count("already finished") == len(before) == 4
    assert snapshot(folder) == before
    with (folder / "report" / "results.csv").open() as file:
        first = next(csv.DictReader(file))
    assert float(first["mean"]) == pytest.approx((22 / 35 + 2 / 3 + 13 / 16) / 3)
    assert (first["selection"], first["chosen"]) == ("validation", "k=9; k=9; k=9")
    assert "ML-KNN: Micro F1 on the validation rows" in (folder / "report" / "report.md").read_text(
        "utf-8"
    )


def test_a_later_format_is_refused_and_not_overwritten(cli, workspace):
    folder = shutil.copytree(FORMAT_1, workspace / "new")
    store.write(store.cell_path(folder, "one", "llsf"), {"format": 3})
    before = snapshot(folder)
    for command in (["report", folder], ["run", folder / "study.toml", "--out", folder]):
        result = cli(*command)
        assert result.status == 1 and "has format 3" in result.err and "Upgrade" in result.err
    assert snapshot(folder) == before


@pytest.mark.parametrize(
    "change", [{"seed": 1}, {"data_checksum": "0"}, {"metrics": []}, {"validation": None}]
)
def test_a_cell_copied_from_another_study_is_not_reported(tmp_path, change):
    folder = shutil.copytree(FORMAT_1, tmp_path / "out")
    cell = store.read(path := store.cell_path(folder, "one", "mlknn"))
    store.write(path, cell | {"inputs": cell["inputs"] | change})
    with pytest.raises(ValueError, match=f"{path.name} has other data or settings"):
        Results.read(folder)


def test_names_cannot_collide_or_leave_the_folder():
    names = ["a b", "a-b", "A b", "../../x", "酵母", "con", "x" * 500]
    paths = [store.cell_path(Path("out"), name, "llsf") for name in names]
    assert len({path.name.lower() for path in paths}) == len(names)
    assert all(path.parent == Path("out/cells") and len(path.name) < 100 for path in paths)


def test_test_rows_choose_the_best_mean_per_set_and_metric_and_never_a_nan():
    values = {
        "a": {"L": [[0.9, 0.6, 0.1, 1.0], [0.1, 0.6, 0.5, None]]},
        "b": {"L": [[0.8, 0.2, 0.2, None], [0.8, 0.2, 0.2, None]]},
        "c": {"L": [[None] * 4] * 2},
    }
    results = made_up(values, grids={"L": {"k": [1, 2, 3, 4]}}, on="test")
    records = json.loads(json.dumps(results.records(), allow_nan=False))
    assert [r["setting"].get("k") for r in records] == [2, 3, 1, 2, None, None]
    assert [r["mean"] for r in records] == [0.6, 0.3, 0.8, 0.2, None, None]
    assert {r["selection"] for r in records} == {"test"}
    assert result_warnings.of(results)[0] == "L on a: some fits gave NaN in every metric."


def test_float32_noise_does_not_break_a_tie():
    a, b = (np.float32(pair)[:, None].tolist() for pair in ([0.1, 0.7], [0.3, 0.5]))
    assert np.mean(a) != np.mean(b)
    assert made_up({"set": {"A": a, "B": b}}).best("micro_f1").tolist() == [[True, True]]


def test_one_split_has_no_spread():
    results = made_up({"set": {"A": [[0.25]]}})
    assert results.score("set", results.entries[0], "micro_f1").text(3) == "0.250"
    assert results.records()[0]["std"] is None


def test_a_folder_without_results_is_named(tmp_path):
    with pytest.raises(ValueError, match="is not a folder of results"):
        Results.read(tmp_path)


@pytest.mark.usefixtures("quick_compile")
@pytest.mark.parametrize("manifest_has_versions", [False, True])
def test_results_of_the_former_liftace_are_named_and_then_replaced(
    cli, workspace, manifest_has_versions
):
    command = ["compare", "one.arff", "--learners", "liftace,prior", "--metrics", "micro_f1"]
    fresh = cli(*command, "--out", "out").out
    if not manifest_has_versions:
        manifest = store.read(workspace / "out" / store.MANIFEST)
        assert [entry.pop("version") for entry in manifest["learners"]] == [1, 0]
        store.write(workspace / "out" / store.MANIFEST, manifest)
    assert "former definition" not in Path(cli("report", "out").out.strip()).read_text("utf-8")
    path = store.cell_path(workspace / "out", "one", "liftace")
    cell = store.read(path)
    del cell["inputs"]["revision"]  # As the first release wrote it.
    store.write(path, cell | {"metrics": {"micro_f1": [[0.125]] * 5}})
    former = path.read_bytes()
    page = Path(cli("report", "out").out.strip()).read_text("utf-8")
    assert "0.1250" in page and "LIFTACE on one was computed by a former definition" in page
    resumed = cli(*command, "--out", "out")
    assert "liftace will be recomputed on one: its definition has been corrected" in resumed.err
    assert resumed.out == fresh and "former definition" not in resumed.err
    assert (workspace / "out" / "former" / path.name).read_bytes() == former
