"""What to tell someone whose fit did not converge."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mljax.data.errors import listed
from mljax.learners.contract import Learner


def complaint(learner: Learner, converged: Any, label_names: Sequence[object]) -> str | None:
    """A warning's text, or None if the fit converged. `converged` may have a flag per label."""
    converged = np.asarray(converged, bool)
    if converged.all():
        return None
    which = ""
    if converged.shape == (len(label_names),):
        names = [label_names[j] for j in np.flatnonzero(~converged).tolist()]
        which = f" for {len(names)} of {converged.size} labels: {listed(names)}"
    return f"{learner.title} did not converge{which}. {learner.convergence_advice}".rstrip()
