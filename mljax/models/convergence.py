"""What to tell someone whose fit did not converge."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mljax.data.errors import listed
from mljax.learners import NAMES

_CURES = {
    "llsf": "it ran away from the least-squares fit. Lower alpha or steps",
    "mlp": "its loss has not settled. Scale the features, raise steps, or change learning_rate",
}


def complaint(learner: str, params: Any, label_names: Sequence[object]) -> str | None:
    """A warning's text, or None if the fit converged or is not iterative."""
    converged = np.asarray(getattr(params, "converged", True))
    if converged.all():
        return None
    if learner in _CURES:
        return f"{NAMES[learner]} did not converge: {_CURES[learner]}."
    names = [label_names[j] for j in np.flatnonzero(~converged).tolist()]
    return (
        f"{NAMES[learner]} did not converge for {len(names)} of {converged.size} labels: "
        f"{listed(names)}. Scale the features, raise max_steps, or lower c."
    )
