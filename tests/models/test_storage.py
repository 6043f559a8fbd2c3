import json
import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
import safetensors
import safetensors.numpy
from numpy.testing import assert_allclose, assert_array_equal

import mljax
from mljax import learners, llsf, mlknn
from mljax.models import storage
from tests.models.support import FORMAT_1, QUERIES, X, Y, rewritten

HERE = Path(__file__).parent
FOLDERS = [HERE / f"format_{version}" for version in range(1, storage.FORMAT + 1)]
CURRENT = FOLDERS[-1]
LATER_LEARNERS = [
    FORMAT_1 / name
    for name in ("rivals", "weights", "auto", "training", "correlations", "many_labels")
]
FIXTURES = [
    path for folder in FOLDERS + LATER_LEARNERS for path in sorted(folder.glob("*.safetensors"))
]


def expected(folder):
    return json.loads((folder / "expected.json").read_text())


def test_every_learner_declares_its_params_and_has_a_fixture_and_every_old_format_a_migration():
    assert all(learners.get(name).LEARNER.params for name in learners.NAMES)
    assert {path.stem for path in CURRENT.rglob("*.safetensors")} >= learners.NAMES.keys()
    assert sorted(storage.MIGRATIONS) == list(range(1, storage.FORMAT))


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_params_saved_by_any_release_give_their_scores(path):
    record = expected(path.parent)
    x, answers = np.array(record["x"]), record["params"][path.stem]
    learner, params = learners.get(answers["learner"]), mljax.load(path)
    assert type(params) is learner.Params
    assert all(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(params))
    # Another processor may round differently.
    assert_allclose(learner.scores(params, x), answers["scores"], rtol=1e-5, atol=1e-5)
    assert_array_equal(learner.predict(params, x), answers["predicted"])


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_model_fitted_by_any_release_gives_its_scores(folder):
    model, answers = mljax.load(folder / "fit.model"), expected(folder)["fit"]
    assert (model.learner, model.setting) == ("llsf", {"beta": 0.2})
    assert model.label_names == ("tall", "heavy", "cool")
    with pytest.warns(mljax.data.DataNotice, match="Filled 1 missing value"):
        dataset = mljax.data.load(folder / "queries.csv", encoding=model.encoding)
        from_path = model.scores(folder / "queries.csv")
        from_frame = model.scores(pd.read_csv(folder / "queries.csv"))
    for scores in (from_path, from_frame, model.scores(dataset), model.scores(dataset.x)):
        assert_allclose(scores, answers["scores"], rtol=1e-5, atol=1e-5)
    assert_array_equal(model.predict(dataset), answers["predicted"])


def test_a_text_model_of_any_release_cuts_text_as_it_did():
    model, answers = mljax.load(FORMAT_1 / "auto/text.model"), expected(FORMAT_1 / "auto")["text"]
    assert_allclose(model.scores(answers["documents"]), answers["scores"], rtol=1e-5, atol=1e-5)
    assert np.ptp(answers["scores"]) > 0.1


def test_a_model_of_any_release_decides_for_expected_f1_as_it_did():
    model, record = (
        mljax.load(FORMAT_1 / "training/expected_f1.model"),
        expected(FORMAT_1 / "training"),
    )
    assert model.predict(record["x"]).tolist() == record["expected_f1"]["predicted"]
    assert (model.predict(record["x"]) != model.predict(record["x"], threshold=0.5)).any()


def test_a_model_refuses_features_that_are_not_its_own():
    model = mljax.load(CURRENT / "fit.model")
    table = pd.DataFrame(np.column_stack([X, X[:, 0], Y[:, 0]]), columns=list("abcdey"))
    with pytest.raises(ValueError, match=r"encoding=model\.encoding"):
        model.scores(mljax.data.load(table, labels="y"))
    with pytest.raises(ValueError, match=r"rows × 5 features.*\(16, 4\)"):
        model.scores(QUERIES)
    with pytest.raises(ValueError, match=r"x\[0, 1\] is nan"):
        model.scores([[0, np.nan, 0, 0, 0]])


@pytest.mark.parametrize("name", ["fit.model", "br_probability.safetensors", "mlp.safetensors"])
def test_saving_what_was_loaded_changes_nothing(name, tmp_path, monkeypatch):
    with safetensors.safe_open(CURRENT / name, "numpy") as file:
        monkeypatch.setattr(
            mljax, "__version__", json.loads(file.metadata()["mljax"])["written_by"]
        )
    mljax.save(tmp_path / name, mljax.load(CURRENT / name))
    assert (tmp_path / name).read_bytes() == (CURRENT / name).read_bytes()


@pytest.mark.slow
def test_scores_are_identical_in_a_new_process(tmp_path):
    params = mlknn.fit(X, Y), llsf.fit(X, Y)
    for name, one in zip(("mlknn", "llsf"), params, strict=True):
        mljax.save(tmp_path / name, one)
    np.save(tmp_path / "x.npy", QUERIES)
    program = (
        "import mljax, numpy as np\n"
        "for name in ('mlknn', 'llsf'):\n"
        "    np.save(name, getattr(mljax, name).scores(mljax.load(name), np.load('x.npy')))"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True, timeout=300)
    assert_array_equal(np.load(tmp_path / "mlknn.npy"), mlknn.scores(params[0], QUERIES))
    assert_array_equal(np.load(tmp_path / "llsf.npy"), llsf.scores(params[1], QUERIES))


def test_float64_is_kept_or_rounded_with_a_warning(tmp_path):
    with jax.enable_x64():
        params = llsf.fit(X.astype(float), Y)
        mljax.save(tmp_path / "m", params)
        assert mljax.load(tmp_path / "m").weights.dtype == np.float64
        assert_array_equal(mljax.load(tmp_path / "m").weights, params.weights)
        assert mljax.load(CURRENT / "llsf.safetensors").weights.dtype == np.float32
    with pytest.warns(UserWarning, match="rounded to float32"):
        assert mljax.load(tmp_path / "m").weights.dtype == np.float32


def test_a_batch_of_params_and_transposed_arrays_survive(tmp_path):
    one = storage.read(CURRENT / "br_probability.safetensors")
    batch = jax.tree.map(lambda leaf: np.asfortranarray(np.stack([leaf, leaf[::-1]])), one)
    mljax.save(tmp_path / "m", batch)
    jax.tree.map(assert_array_equal, mljax.load(tmp_path / "m"), batch)


def test_a_file_cut_at_any_length_is_damaged(tmp_path):
    whole = (CURRENT / "br.safetensors").read_bytes()
    for length in (*range(0, len(whole), 7), len(whole) - 1):
        (tmp_path / "m").write_bytes(whole[:length])
        with pytest.raises(ValueError, match="damaged: it is cut short"):
            mljax.load(tmp_path / "m")


def test_a_flipped_bit_never_gives_another_model(tmp_path):
    whole = (CURRENT / "fit.model").read_bytes()
    for place in range(len(whole)):
        changed = bytearray(whole)
        changed[place] ^= 1 << place % 8
        (tmp_path / "m").write_bytes(changed)
        try:
            model = mljax.load(tmp_path / "m")
        except ValueError as error:
            assert re.search("damaged|not an mljax model|Upgrade", str(error))
        else:  # Another last digit can spell the same float.
            np.testing.assert_equal(vars(model), vars(mljax.load(CURRENT / "fit.model")))


@pytest.mark.parametrize(
    ("contents", "reason"),
    [
        (pickle.dumps({"weights": list(range(50))}), "not a safetensors file"),
        (b"a,b\n1,2\n", "not a safetensors file"),
        (safetensors.numpy.save({"weights": X}), "another program's"),
        (safetensors.numpy.save({"weights": X}, {"format": "pt"}), "another program's"),
    ],
    ids=["pickle", "csv", "bare", "torch"],
)
def test_foreign_files_are_refused(contents, reason, tmp_path):
    (tmp_path / "m").write_bytes(contents)
    with pytest.raises(ValueError, match=f"not an mljax model: .*{reason}"):
        mljax.load(tmp_path / "m")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda h, a: h.update(format=99, written_by="7.0"), r"version 99.*'7\.0'.*Upgrade"),
        (lambda h, a: h.update(format="1"), "no format version"),
        (lambda h, a: h.update(learner="os.path"), r"learner 'os\.path'.*Upgrade"),
        (lambda h, a: h.update(learner="mlknn"), "lacks the arrays"),
        (lambda h, a: h.update(setting=None), "hyperparameters are missing"),
        (lambda h, a: h["encoding"].pop("fill"), "encoding is damaged"),
        (lambda h, a: h["encoding"]["labels"].pop(), r"weights has shape \(3, 5\).*\(2, 5\)"),
        (lambda h, a: a.pop("scaling.shift"), r"lacks the arrays 'scaling\.shift'"),
        (lambda h, a: a.update(more=X), "unknown arrays 'more'"),
        (lambda h, a: a.update(intercept=a["intercept"][:1]), r"intercept has shape \(1,\)"),
        (lambda h, a: a.update(weights=a["weights"].astype(int)), "weights is int64"),
    ],
)
def test_contents_are_validated(change, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        mljax.load(rewritten(CURRENT / "fit.model", tmp_path / "m", change))


@pytest.mark.parametrize(
    ("name", "array", "axis"),
    [
        ("br", "machines.weights", 1),
        ("lift", "machines.weights", 1),
        ("lift_members", "centres.rows", 1),
        ("lift_sparse", "centres.groups", 1),
        ("mlknn_sparse", "rows.starts", 0),
        ("kernel_ridge_sparse", "dual", 0),
        ("mlp", "layers.0.weights", 0),
        ("mlp", "layers.1.weights", 0),
    ],
)
def test_nested_arrays_must_agree_with_the_rest(name, array, axis, tmp_path):
    def shorten(header, arrays):
        arrays[array] = np.ascontiguousarray(np.delete(arrays[array], 0, axis))

    with pytest.raises(ValueError, match="where the rest need"):
        mljax.load(rewritten(CURRENT / f"{name}.safetensors", tmp_path / "m", shorten))


@pytest.mark.parametrize("name", ["unscaled", "scaled"])
def test_a_model_scales_the_columns_beside_its_text_only_if_it_did_in_training(name):
    folder = FORMAT_1 / "beside_text"
    model = mljax.load(folder / f"{name}.model")
    assert ("ranges" in model.encoding["text"]) == (name == "scaled")
    queries = pd.DataFrame({"price": [480, 560], "text": ["red rose", "the sky"]})
    assert_allclose(model.scores(queries), expected(folder)[name], rtol=1e-5, atol=1e-5)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", expected(FORMAT_1 / "first_rules"))
def test_a_released_model_reads_its_file_as_it_did(shared, name):
    """A new model would read each of these files in another way, or refuse it."""
    folder, path = FORMAT_1 / "first_rules", shared / "faults" / "files" / name
    model, answers = mljax.load(folder / f"{path.stem}.model"), expected(folder)[name]
    data = mljax.data.load(path, encoding=model.encoding)
    assert (len(data.y), data.known) == (answers["rows"], None)
    assert data.y.sum(0).tolist() == answers["label_counts"]
    assert_allclose(model.scores(path)[:4], answers["first_scores"], rtol=1e-5, atol=1e-5)


def test_a_released_model_with_a_threshold_rule_opens():
    folder = FORMAT_1 / "additions"
    model, answers = mljax.load(folder / "threshold.model"), expected(folder)
    assert model.threshold == "scut"
    assert_allclose(model.scores(answers["x"]), answers["scores"], rtol=1e-5, atol=1e-5)
    assert_array_equal(model.predict(answers["x"]), answers["predicted"])
    assert (model.predict(answers["x"]) != (model.scores(answers["x"]) >= 0.5)).any()


def test_migrations_run_in_order(monkeypatch):
    def step(factor, offset):
        return lambda h, a: (h, {**a, "intercept": a["intercept"] * factor + offset})

    before, now = storage.read(CURRENT / "llsf.safetensors").intercept, storage.FORMAT
    monkeypatch.setattr(storage, "FORMAT", now + 2)
    monkeypatch.setattr(storage, "MIGRATIONS", {now: step(2, 0), now + 1: step(1, 1)})
    assert_array_equal(mljax.load(CURRENT / "llsf.safetensors").intercept, before * 2 + 1)


def test_save_refuses_what_it_could_not_load_and_keeps_the_old_file(tmp_path, monkeypatch):
    params, path = mljax.load(CURRENT / "llsf.safetensors"), tmp_path / "m"
    path.write_bytes(b"old")
    with pytest.raises(ValueError, match="but is a dict"):
        mljax.save(path, {"weights": X})
    with pytest.raises(ValueError, match=r"save\(path, params\)"):
        mljax.save(params, path)
    with pytest.raises(ValueError, match="could not be loaded again, since intercept has shape"):
        mljax.save(path, params._replace(intercept=np.zeros(9)))
    with pytest.raises(ValueError, match="outside jit"):
        jax.jit(lambda traced: mljax.save(path, traced))(params)

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        mljax.save(path, params)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]
