"""What a learner says to row weights or unknown labels that it cannot take."""

from inspect import Signature
from typing import Any

from mljax import learners
from mljax.checks import row_weights


def refusal(who: str, keyword: str) -> ValueError:
    able = [name for name in learners.NAMES if row_weights.takes(learners.get(name).fit, keyword)]
    return ValueError(
        f"{who} cannot take {row_weights.MEANINGS[keyword]} ({keyword}=). "
        f"These learners can: {', '.join(able)}."
    )


def refuse_among(keywords: dict[str, Any], fit: Signature, who: str) -> None:
    """Take out the keywords that `fit` lacks, which is harmless only if they are None."""
    for keyword in row_weights.KEYWORDS:
        is_unfit = keyword in keywords and keyword not in fit.parameters
        if is_unfit and keywords.pop(keyword) is not None:
            raise refusal(who, keyword)
