"""`auto` against kernel ridge, extra trees and XGBoost, on the reference splits.

    pip install ".[rivals]"
    python experiments/auto.py [DATA ...] [--no-peers]
    python experiments/auto.py FILE --text COLUMN --tags COLUMN

A text file is measured on the first split, against TF-IDF and `LinearSVC`. Peers predict the
training rows' number of labels. The exit status is 1 if `auto` loses 0.01 to kernel ridge anywhere.
"""

import argparse
import sys
import time
import warnings

import jax
import numpy as np
import pandas as pd
from common import SIX, reference_splits
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

import mljax

BINS = 15


def calibration_error(y: np.ndarray, probabilities: np.ndarray, least: float = 0) -> float:
    """The gap between probability and frequency, averaged over equal bins by their cells."""
    counted = probabilities >= least
    bins = np.minimum(BINS * probabilities[counted], BINS - 1).astype(int)
    return np.abs(np.bincount(bins, (probabilities - y)[counted])).sum() / counted.sum()


def calibration(y: np.ndarray, probabilities: np.ndarray) -> dict:
    """Most cells are near 0 and easy, so the error is also given for the others."""
    return {
        "calibration": calibration_error(y, probabilities),
        "above_0.1": calibration_error(y, probabilities, 0.1),
    }


def ours(learner: str, data: mljax.data.Dataset, splits: np.ndarray) -> dict:
    def timed(**options: bool) -> tuple:
        start, key = time.perf_counter(), jax.random.key(0)
        result = mljax.sweep(learner, data.x, data.y, splits, key=key, **options)
        return result, time.perf_counter() - start

    (result, cold), (_, warm) = timed(), timed()
    record = {metric: result.metrics[metric].mean() for metric in ("micro_f1", "average_precision")}
    record |= {"cold": cold, "warm": warm}
    if learner == "auto":
        split, row = np.nonzero(~splits)
        record |= calibration(data.y[row], timed(keep_scores=True)[0].scores[split, 0, row])
    return record


def peer(name: str, data: mljax.data.Dataset, splits: np.ndarray) -> dict:
    start, values, tested = time.perf_counter(), [], []
    for train in splits:
        y = data.y[train]
        if name == "xgboost":
            from xgboost import XGBClassifier

            scores = XGBClassifier().fit(data.x[train], y).predict_proba(data.x[~train])
        elif name == "extra_trees":
            trees = ExtraTreesRegressor(300, max_features="sqrt", n_jobs=-1, random_state=0)
            scores = trees.fit(data.x[train], y).predict(data.x[~train])
        else:
            words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
            runs = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True)
            model = make_pipeline(make_union(words, runs), OneVsRestClassifier(LinearSVC(C=0.5)))
            documents = data.x.corpus.documents
            scores = model.fit(documents[train], y).decision_function(documents[~train])
            scores[:, ~y.any(0)] = scores.min()
        predicted = scores > np.quantile(scores, 1 - y.mean())
        values.append(f1_score(data.y[~train], predicted, average="micro"))
        tested.append((data.y[~train], scores))
    record = {"micro_f1": np.mean(values), "warm": time.perf_counter() - start}
    if name != "linear_svc":
        record |= calibration(*map(np.vstack, zip(*tested, strict=True)))
    return record


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="*", default=[*SIX, "emotions", "flags", "medical"])
    parser.add_argument("--text")
    parser.add_argument("--tags")
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Label .* is present in all")
    peers = ["linear_svc"] if options.text else ["extra_trees", "xgboost"]
    records = []
    for name in options.data:
        data = mljax.data.load(name, text=options.text, tags=options.tags)
        splits = reference_splits(len(data.y))[: 1 if options.text else None]
        for learner in ["kernel_ridge", "auto", *([] if options.no_peers else peers)]:
            measure = peer if learner in peers else ours
            records.append({"data": data.name, "learner": learner} | measure(learner, data, splits))
            print(data.name, learner, f"{records[-1]['micro_f1']:.4f}", file=sys.stderr, flush=True)
        jax.clear_caches()
    results = pd.DataFrame(records).set_index(["data", "learner"])
    print(results.round(4).to_string(na_rep=""))
    f1 = results["micro_f1"].unstack()
    if set(SIX) <= set(f1.index):
        print(f"\nMean micro F1 over the six:\n{f1.loc[list(SIX)].mean().round(4).to_string()}")
    sys.exit(bool((f1["auto"] < f1["kernel_ridge"] - 0.01).any()))


if __name__ == "__main__":
    main()
