"""Write the saved models of the current format version, which every later release must open.

    python tests/models/make_fixtures.py

Run it once after raising `storage.FORMAT`. It refuses to touch an earlier version's folder.
"""

import json
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from scipy.sparse import csr_array

import mljax
from mljax.learners import get
from mljax.models.storage import FORMAT
from mljax.ops.sparse import from_scipy

# File name -> the learner and its hyperparameters.
PARAMS = {
    "mlknn": ("mlknn", {"k": 3}),
    "br": ("br", {}),
    "br_probability": ("br", {"probability": True}),
    "llsf": ("llsf", {}),
    "lift": ("lift", {}),
    "liftace": ("liftace", {}),
    "liftpnl": ("liftpnl", {"k": 3}),
    "kernel_ridge": ("kernel_ridge", {}),
    "mlp": ("mlp", {"hidden": (5, 3)}),
    "prior": ("prior", {}),
    "cc": ("cc", {"order": (2, 0, 1)}),
    "ecc": ("ecc", {"chains": 3}),
    "lp": ("lp", {}),
    "rakel": ("rakel", {"size": 2}),
    "clr": ("clr", {}),
    "cml": ("cml", {}),
    "mlls": ("mlls", {}),
    "rank_svm": ("rank_svm", {}),
    "rank_svm_poly": ("rank_svm", {"kernel": "poly"}),
    "rank_svm_rbf_sparse": ("rank_svm", {"kernel": "rbf"}),
    "bpmll": ("bpmll", {"hidden": 3}),
    "mldt": ("mldt", {}),
    "camel": ("camel", {}),
    "iblr": ("iblr", {"k": 3}),
    "lazy_ridge": ("lazy_ridge", {}),
    "lazy_ridge_sparse_labels": ("lazy_ridge", {"k": 5}),
    "lazy_ridge_neighbours_sparse": ("lazy_ridge", {"k": 5, "among": "neighbours"}),
    "mlknn_sparse_labels": ("mlknn", {"k": 3}),
    "liftpnl_gaps": ("liftpnl", {"k": 3, "known": np.arange(120).reshape(40, 3) % 4 > 0}),
    "forest": ("forest", {"trees": 5}),
    "forest_gaps": ("forest", {"trees": 5, "known": np.arange(120).reshape(40, 3) % 4 > 0}),
    "learned_mlknn": ("learned_mlknn", {"k": 3, "dimensions": 2}),
    "auto": ("auto", {"trees": 5}),
    "auto_sparse": ("auto", {"trees": 5, "landmarks": 16, "optimize": "label_f1"}),
    "mlp_stopped": (
        "mlp",
        {"hidden": 3, "steps": 30, "validation": 0.2, "history": True, "probability": True},
    ),
    "br_history": ("br", {"c": (0.1, 1, 10), "max_steps": 20, "history": True}),
    "lp_f1": ("lp", {"optimize": "example_f1", "max_steps": 20, "history": True}),
    "cml_f1": ("cml", {"optimize": "example_f1"}),
    "auto_f1": ("auto", {"trees": 5, "landmarks": 16, "optimize": "example_f1"}),
    "lift_members": ("lift", {"max_clusters": 32}),
    "lift_sparse": ("lift", {}),
    "mlknn_sparse": ("mlknn", {"k": 3}),
    "kernel_ridge_sparse": ("kernel_ridge", {"landmarks": 16}),
}
QUERIES = "colour,height,weight\nred,171,\nblue,150.5,80\ngreen,190,55\n"
TEXTS = [
    ("Rain, rain and ｓｎｏｗ?", ["weather"]),
    ("Snow on the Straße ☔", ["weather", "travel"]),
    ("今天下雨 ☔?", ["weather"]),
    ("下雨天的火车, strasse", ["weather", "travel"]),
    ("हिन्दी train_2 on the way", ["travel"]),
    ("火车 train_2 हिन्दी", ["travel"]),
]


def write_params(folder, names):
    """Into a new folder. It gives the data, and the models' answers on its last rows."""
    folder.mkdir()
    rng = np.random.default_rng(0)
    x = rng.normal(size=(48, 4)).round(2)
    y = x[:, :3] + rng.normal(size=(48, 3)) / 2 > 0
    expected = {"x": x[40:].tolist(), "params": {}}
    for name in names:
        learner, setting = PARAMS[name]
        module = get(learner)
        rows = from_scipy(csr_array(x[:40], dtype="f")) if "_sparse" in name else x[:40]
        labels = from_scipy(csr_array(y[:40], dtype="f")) if name.endswith("_labels") else y[:40]
        params = module.fit(rows, labels, key=jax.random.key(0), **setting)
        mljax.save(folder / f"{name}.safetensors", params)
        answers = _answers(module.scores(params, x[40:]), module.predict(params, x[40:]))
        expected["params"][name] = {"learner": learner, **answers}
    return x, y, expected


def main():
    folder = Path(__file__).parent / f"format_{FORMAT}"
    x, y, expected = write_params(folder, PARAMS)
    table = pd.DataFrame({"height": 170 + 10 * x[:, 0], "weight": 70 + 9 * x[:, 1]}).round(1)
    table["colour"] = np.array(["red", "green", "blue"])[np.digitize(x[:, 2], [-0.5, 0.5])]
    table[["tall", "heavy", "cool"]] = y.astype(int)
    table.loc[0, "weight"] = np.nan
    train, queries, out = (folder / name for name in ("train.csv", "queries.csv", "fit.model"))
    table.to_csv(train, index=False)
    queries.write_text(QUERIES)
    options = "--learner llsf --labels last:3 --scale standard --missing impute --grid beta=0.2"
    command = [sys.executable, "-m", "mljax", "fit", train, "--out", out, *options.split()]
    subprocess.run(command, check=True)
    train.unlink()
    model = mljax.load(out)
    expected["fit"] = _answers(model.scores(queries), model.predict(queries))
    expected["text"] = write_text_model(folder)
    expected["expected_f1"] = write_expected_f1_model(folder, x, y)
    write_building_blocks(folder)
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


def write_text_model(folder):
    """How text is cut into terms is part of the format too."""
    train, out = folder / "train.jsonl", folder / "text.model"
    pd.DataFrame(TEXTS, columns=["text", "tags"]).to_json(train, orient="records", lines=True)
    options = ["--learner", "kernel_ridge", "--text", "text", "--tags", "tags", "--out", out]
    subprocess.run([sys.executable, "-m", "mljax", "fit", train, *options], check=True)
    train.unlink()
    model, documents = mljax.load(out), [text.upper() + " new" for text, _ in TEXTS]
    return {"documents": documents, **_answers(model.scores(documents), model.predict(documents))}


def write_expected_f1_model(folder, x, y):
    train, out = folder / "train.npz", folder / "expected_f1.model"
    np.savez(train, x=x[:40], y=y[:40])
    options = ["--learner", "mlknn", "--threshold", "expected_f1", "--out", out]
    subprocess.run([sys.executable, "-m", "mljax", "fit", train, *options], check=True)
    train.unlink()
    return _answers(mljax.load(out).scores(x[40:]), mljax.load(out).predict(x[40:]))


def write_building_blocks(folder):
    """A user's params may hold these records. The file also has what they must give."""
    x, key = np.random.default_rng(0).normal(size=(40, 4)).astype("f"), jax.random.key(0)
    forms = [x, from_scipy(csr_array(x))]
    clusters = [mljax.lift.cluster(rows, x[:, :3] > 0, key=key) for rows in forms]
    params = {"x": x, "kmeans": mljax.blocks.kmeans(x, 3, key=key), "clusters": clusters}
    params["features"] = [mljax.lift.transform(found, x, 1) for found in clusters]
    own = mljax.Learner(name="own", fit=lambda x, y, where: params, scores=max, predict=max)
    mljax.save(folder / "building_blocks.model", params, learner=own)


def _answers(scores, predicted):
    return {"scores": np.asarray(scores).tolist(), "predicted": np.asarray(predicted).tolist()}


if __name__ == "__main__":
    main()
