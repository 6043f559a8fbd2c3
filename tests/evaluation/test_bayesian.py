"""The Bayesian tests, against their authors' package."""

import baycomp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from mljax.stats import bayesian_signed_rank, bayesian_t_test


def pair(size, lead):
    rng = np.random.default_rng(size)
    b = rng.uniform(0.5, 0.8, size)
    return b + rng.normal(lead, 0.02, size), b


@pytest.mark.parametrize(("folds", "runs"), [(5, 1), (10, 3)])
@pytest.mark.parametrize(("lead", "rope"), [(0.01, 0.01), (-0.02, 0.03)])
def test_the_t_test_agrees_with_baycomp(folds, runs, lead, rope):
    a, b = pair(folds * runs, lead)
    found = bayesian_t_test(a, b, test_to_train=1 / (folds - 1), rope=rope)
    assert_allclose(found, baycomp.two_on_single(a, b, rope=rope, runs=runs), atol=1e-12)


@pytest.mark.parametrize(
    ("size", "lead", "rope"), [(3, 0, 0.01), (8, 0.01, 0.01), (25, -0.01, 0.01)]
)
def test_signed_ranks_agree_with_baycomp(size, lead, rope):
    a, b = pair(size, lead)
    expected = baycomp.two_on_multiple(a, b, rope=rope, nsamples=20_000, random_state=0)
    assert_allclose(bayesian_signed_rank(a, b, rope=rope), expected, atol=0.015)


def test_directions_ties_and_no_rope():
    a, b = pair(8, 0.01)
    for test in (
        bayesian_signed_rank,
        lambda *a, **k: bayesian_t_test(*a, test_to_train=0.25, **k),
    ):
        found = test(a, b)
        assert found.a_better > found.b_better and sum(found) == pytest.approx(1)
        assert_allclose(test(a, b, higher_is_better=False), found[::-1])
        assert test(a, a) == (0, 1, 0)
        assert test(a, b, rope=0).equivalent == pytest.approx(0)
        assert test(np.ones(20), np.zeros(20)).a_better == 1
        for bad, message in (((a, b[:3]), "one result for each"), ((a, b * np.nan), "finite")):
            with pytest.raises(ValueError, match=message):
                test(*bad)
        with pytest.raises(ValueError, match="rope must be"):
            test(a, b, rope=-0.1)
