"""What a learner says to row weights, unknown labels or sparse labels that it cannot take."""

from inspect import Signature
from typing import Any

from mljax import learners
from mljax.checks import row_weights, sparse_labels


def refusal(who: str, keyword: str) -> ValueError:
    able = [name for name in learners.NAMES if row_weights.takes(learners.get(name).fit, keyword)]
    return ValueError(
        f"{who} cannot take {row_weights.MEANINGS[keyword]} ({keyword}=). "
        f"These learners can: {', '.join(able)}."
    )


def labels_for(who: str, y: Any, known: Any, *, takes_sparse: bool) -> Any:
    """Many labels as sparse rows, if the learner takes them. Others stay as they are."""
    if not sparse_labels.stay_sparse(y):
        return y
    if not takes_sparse:
        able = [name for name in learners.NAMES if learners.get(name).LEARNER.sparse_labels]
        sparse_labels.require_room(y, who, f"These learners keep them sparse: {', '.join(able)}.")
    elif known is not None:
        sparse_labels.require_room(y, "The option known", "Leave it out to keep them sparse.")
    return sparse_labels.as_rows(y) if takes_sparse and known is None else y


def refuse_among(keywords: dict[str, Any], fit: Signature, who: str) -> None:
    """Take out the keywords that `fit` lacks, which is harmless only if they are None."""
    for keyword in row_weights.KEYWORDS:
        is_unfit = keyword in keywords and keyword not in fit.parameters
        if is_unfit and keywords.pop(keyword) is not None:
            raise refusal(who, keyword)
