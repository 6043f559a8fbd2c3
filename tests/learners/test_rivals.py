"""What the standard rivals owe on degenerate labels."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mljax import learners

pytestmark = pytest.mark.usefixtures("quick_compile")

RIVALS = ["cc", "ecc", "lp", "rakel", "clr", "cml", "mlls", "rank_svm", "bpmll", "mldt", "forest"]
SIDE = np.arange(60) % 2
X = np.random.default_rng(0).normal(size=(60, 10)) + 6 * SIDE[:, None] - 3
TWO_LABELS = {
    "opposites": np.c_[SIDE, 1 - SIDE],
    "one constant": np.c_[SIDE, np.ones(60)],
    "one empty, and rows without labels": np.c_[SIDE, np.zeros(60)],
    "equals": np.c_[SIDE, SIDE],
    "a single set": np.tile([1, 0], (60, 1)),
    "no label at all": np.zeros((60, 2)),
    "every label": np.ones((60, 2)),
}
# The rankers learn only from rows with a true and a false label, and here those are all alike.
UNRANKABLE = ("one constant", "one empty, and rows without labels", "equals")


@pytest.mark.matrix
@pytest.mark.parametrize("name", RIVALS)
def test_two_labels_of_every_kind(name):
    learner = learners.get(name)
    options = {"max_sets": 4} if learner.LEARNER.accepts("max_sets") else {}
    for case, y in TWO_LABELS.items():
        params = learner.fit(X, y, key=jax.random.key(0), **options)
        assert np.isfinite(learner.scores(params, X)).all(), case
        can_learn = name not in ("rank_svm", "bpmll") or case != "equals"
        assert np.all(getattr(params, "converged", True)) == can_learn, case
        checked = np.ptp(y, axis=0) == 0
        checked |= name not in ("rank_svm", "bpmll") or case not in UNRANKABLE
        assert_array_equal(learner.predict(params, X)[:, checked], y[:, checked], case)
    assert learner.predict(params, X[:0]).shape == (0, 2)
