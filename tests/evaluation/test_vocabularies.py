from types import SimpleNamespace

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy import sparse

import mljax
from mljax.data import tfidf

# Each label's sum of its rows: the least that depends on every feature.
SUMS = SimpleNamespace(
    fit=lambda x, y, *, where: x.T @ (y * where[:, None]),
    scores=lambda params, x: x @ params,
    predict=lambda params, x: x @ params > 1,
)


def test_kept_params_score_new_text_with_their_splits_vocabulary():
    texts = ["red apple", "green pear", "red pear", "green apple"] * 6
    texts[0] = texts[1] = "red apple quokka"
    frame = pd.DataFrame({"size": np.arange(24) / 24, "text": texts})
    frame["red"], frame["pear"] = (frame.text.str.contains(word) for word in ("red", "pear"))
    data = mljax.data.load(frame, labels="red,pear", text="text")
    splits = np.stack([np.arange(24) < 18, np.arange(24) >= 6])
    arguments, options = (SUMS, data.x, data.y, splits), {"metrics": "micro_f1"}
    result = mljax.select(*arguments, keep_params=True, keep_scores=True, **options)

    assert ["quokka" in v["words"]["terms"] for v in result.vocabularies] == [True, False]
    for split, vocabulary in enumerate(result.vocabularies):
        size = frame[["size"]].to_numpy()
        size = (size - size[splits[split]].min()) / np.ptp(size[splits[split]])
        x = sparse.hstack([size, tfidf.Transform(vocabulary)(texts)]).tocsr()
        assert_allclose(x.toarray(), data.x.for_split(splits[split])[1].toarray(), atol=1e-6)
        scores = SUMS.scores(result.params[split], x.toarray())
        assert_allclose(scores, result.scores[split], atol=1e-4)
    assert "vocabularies" in repr(result)
    assert mljax.select(*arguments, **options).vocabularies is None
