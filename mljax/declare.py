"""Declare a learner by its formulas, as the built-in ones are.

A hyperparameter's annotation gives its range, and whether a sweep traces it or compiles each value:

| Annotation | It must be | Traced |
|---|---|---|
| `Positive`, `NonNegative` | A finite number above 0, or at least 0 | Yes |
| `Count` | A whole number, at least 1 | Yes |
| `Size` | The same, where it sets a shape | No |
| `int` | Any whole number | No |
| `Annotated[float, Number(...)]` | In that range | Unless `static=True` |
| `float`, `jax.Array` | One number, or an array of them | Yes |
| `bool`, `Literal["a", "b"]` | One of those values | No |
| Anything else | Hashable, or a list, which becomes a tuple | No |

With no annotation, a default that is a float or a bool says which it is. It may be None if that is
its default.
"""

from mljax.learners.arguments import Count, NonNegative, Number, Positive, Size
from mljax.learners.decisions import above, at_least
from mljax.learners.declaration import learner
from mljax.ops.shared import Shared

__all__ = [
    "Count",
    "NonNegative",
    "Number",
    "Positive",
    "Shared",
    "Size",
    "above",
    "at_least",
    "learner",
]
