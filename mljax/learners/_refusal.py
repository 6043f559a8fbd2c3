"""What a learner says to row weights or unknown labels that it cannot take."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from mljax import learners
from mljax.checks import row_weights

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def refusal(who: str, keyword: str) -> ValueError:
    able = [name for name in learners.NAMES if row_weights.takes(learners.get(name).fit, keyword)]
    return ValueError(
        f"{who} cannot take {row_weights.MEANINGS[keyword]} ({keyword}=). "
        f"These learners can: {', '.join(able)}."
    )


def refuse_among(keywords: dict[str, Any], fit: Callable, who: str) -> None:
    """Take out the keywords that `fit` lacks, which is harmless only if they are None."""
    for keyword in row_weights.KEYWORDS:
        is_unfit = keyword in keywords and not row_weights.takes(fit, keyword)
        if is_unfit and keywords.pop(keyword) is not None:
            raise refusal(who, keyword)


def refusing(fit: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """A learner's `fit`, which names the alternatives where Python would raise a bare TypeError."""

    @wraps(fit)
    def checked(*args: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        refuse_among(keywords, fit, fit.__module__.rpartition(".")[2])
        return fit(*args, **keywords)

    return checked
