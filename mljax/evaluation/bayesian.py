"""Bayesian comparisons of two learners, on one data set or across several."""

import numbers
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike

from mljax.evaluation.significance import corrected_mean, paired_gaps

ROPE = 0.01


class Chances(NamedTuple):
    """The three add up to 1."""

    a_better: float
    equivalent: float
    b_better: float


def bayesian_t_test(
    a: ArrayLike,
    b: ArrayLike,
    *,
    test_to_train: float,
    rope: float = ROPE,
    higher_is_better: bool = True,
) -> Chances:
    """The Bayesian form of the corrected t test (Corani and Benavoli, Machine Learning 100, 2015).

    The mean of a − b is Student's t, with that test's centre, scale and degrees of freedom. The
    chances are those that it is beyond `rope` on either side, or within it.

    >>> found = bayesian_t_test([0.7, 0.8, 0.9], [0.6, 0.6, 0.6], test_to_train=0.25)
    >>> [round(chance, 3) for chance in found]
    [0.935, 0.01, 0.055]

    Args:
        a: One learner's results on each split of one data set.
        b: The other's, on the same splits.
        test_to_train: As in `corrected_t_test`.
        rope: The region of practical equivalence: the largest difference that does not matter.
    """
    check_rope(rope)
    gaps = paired_gaps(a, b, "a and b") * (1 if higher_is_better else -1)
    mean, error, freedom = corrected_mean(gaps, test_to_train)
    leads = np.array([mean, -mean]) - rope
    a_better, b_better = scipy.stats.t.cdf(leads / error, freedom) if error else 1.0 * (leads > 0)
    return Chances(float(a_better), max(float(1 - a_better - b_better), 0.0), float(b_better))


def bayesian_signed_rank(
    a: ArrayLike,
    b: ArrayLike,
    *,
    rope: float = ROPE,
    higher_is_better: bool = True,
    samples: int = 50_000,
    seed: int = 0,
) -> Chances:
    """The Bayesian signed-rank test (Benavoli, Corani, Demšar and Zaffalon, JMLR 18, 2017).

    The differences, and a prior one of 0, get weights from Dirichlet(1, …, 1, ½). Each pair of them
    gives its weights' product to a, to b or to neither, by whether its mean is beyond `rope`. A
    chance is the share of the `samples` of weights in which that outcome has the most.

    >>> found = bayesian_signed_rank([0.61, 0.72, 0.55, 0.84], [0.58, 0.70, 0.555, 0.80])
    >>> [round(chance, 1) for chance in found]
    [0.9, 0.1, 0.0]

    Args:
        a: One learner's mean result on each data set.
        b: The other's, on the same data sets.
        rope: As in `bayesian_t_test`.
        samples: The default leaves a standard error of up to 0.0022.
    """
    check_rope(rope)
    if not isinstance(samples, int | np.integer) or samples < 1:
        raise ValueError(f"samples must be a whole number, at least 1, but is {samples!r}.")
    gaps = np.append(paired_gaps(a, b, "a and b", "data set") * (1 if higher_is_better else -1), 0)
    weights, means = _dirichlet(len(gaps), samples, seed), (gaps[:, None] + gaps) / 2
    for_a, for_b = (np.heaviside(side * means - rope, 0.5) for side in (1, -1))
    totals = np.array([(weights @ o * weights).sum(1) for o in (for_a, 1 - for_a - for_b, for_b)])
    is_most = totals == totals.max(0)
    return Chances(*(is_most / is_most.sum(0)).mean(1).tolist())


@lru_cache(maxsize=1)  # A report makes hundreds of tests of one size.
def _dirichlet(size: int, samples: int, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).dirichlet([*[1] * (size - 1), 0.5], samples)


def check_rope(rope: float) -> None:
    if not isinstance(rope, numbers.Real) or not 0 <= rope < np.inf:
        raise ValueError(
            f"rope must be a number that is at least 0, such as 0.01, but is {rope!r}."
        )
