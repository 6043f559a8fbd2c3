"""Does masking unknown labels beat taking them as false? On the Tox21 assays.

    python experiments/unknown_labels.py tox21.csv --header 2

The file has twelve label columns first, with gaps, and a SMILES string last. The features are the
TF-IDF of its character 1–4-grams, fitted on each split's training rows.
"""

import argparse

import jax
import numpy as np
import pandas as pd
from common import reference_splits
from sklearn.feature_extraction.text import TfidfVectorizer

import mljax

LABELS = 12
LEARNERS = ["br", "mlp", "mlknn", "learned_mlknn", "forest"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file")
    parser.add_argument("--header", type=int, default=1, help="the line of the column names")
    options = parser.parse_args()
    table = pd.read_csv(options.file, header=options.header - 1)
    known = table.iloc[:, :LABELS].notna().to_numpy()
    y, smiles = table.iloc[:, :LABELS].fillna(0).to_numpy(), table.iloc[:, -1]

    records = []
    for train in reference_splits(len(y)):
        grams = TfidfVectorizer(analyzer="char", ngram_range=(1, 4), min_df=5, lowercase=False)
        x = grams.fit(smiles[train]).transform(smiles)
        for name in LEARNERS:
            learner = getattr(mljax, name)
            for gaps, mask in (("masked", known), ("taken as 0", None)):
                params = learner.fit(x, y, key=jax.random.key(0), where=train, known=mask)
                scores = learner.scores(params, x)
                auc = mljax.metrics.macro_auc(y, scores, where=~train, known=known)
                records.append((name, gaps, np.float64(auc)))
    results = pd.DataFrame(records, columns=["learner", "gaps", "auc"])
    print(results.groupby(["learner", "gaps"], sort=False)["auc"].agg(["mean", "std"]).round(3))


if __name__ == "__main__":
    main()
