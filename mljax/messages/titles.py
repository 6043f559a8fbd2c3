"""Metrics' names as a paper prints them. Reports use them, so there is no JAX in here."""

import re

_WORDS = {"label": "macro", "auc": "AUC", "fbeta": "f2"}
_BUILT_IN = re.compile(
    r"(example|label|macro|micro)_(accuracy|f[\d.]+|fbeta|precision|recall|auc)"
    r"|(precision|recall)@\d+|subset_accuracy|(hamming|ranking)_loss|coverage|average_precision"
)


def metric_title(name: str) -> str:
    """A user's own metric keeps its name.

    >>> [metric_title(name) for name in ("label_f1", "one_error", "ndcg@5", "my_score")]
    ['Macro F1', 'One-error', 'nDCG@5', 'my_score']
    """
    if name == "one_error":
        return "One-error"
    if re.fullmatch(r"ndcg@\d+", name):
        return name.replace("ndcg", "nDCG")
    if re.fullmatch(r"psp@\d+", name):
        return name.upper()
    if not _BUILT_IN.fullmatch(name.removeprefix("soft_")):
        return name
    title = " ".join(_WORDS.get(word, word) for word in name.split("_")).replace(" f", " F")
    return title[0].upper() + title[1:]
