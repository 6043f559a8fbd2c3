"""The SVM against LIBSVM, on BR's and LIFT's features, over one 80/20 split.

    python experiments/svm_accuracy.py

The exit status is 1 unless every fit converges, the objective is at most 0.1% above LIBSVM's for
the median label and at most 2% (or 0.01) above for the worst, and 99.5% of test predictions agree.

LIBSVM stores its kernel in float32, which costs it accuracy on features far from 0. So a line that
fails is repeated with LIBSVM's features centred, which is the same problem, and that line decides.
"""

import argparse
import sys
from typing import Any

import jax
import numpy as np
from common import SIX, reference_splits
from joblib import Parallel, delayed
from peers import best_form
from sklearn.svm import SVC

import mljax
from mljax import br, lift


def against_libsvm(
    z: np.ndarray,
    y: np.ndarray,
    train: np.ndarray,
    margins: np.ndarray,
    objective: float,
    centre: bool,
) -> tuple[float, float, float]:
    """Our objective, LIBSVM's, and the share of test predictions that agree."""
    z = z - z[train].mean(0) if centre else z
    features, t = best_form(z), 2.0 * y[train] - 1
    svc = SVC(kernel="linear").fit(features[train], t)
    weights = np.ravel(svc.coef_.toarray() if hasattr(svc.coef_, "toarray") else svc.coef_)
    theirs = z @ weights + svc.intercept_
    agreement = ((margins > 0) == (theirs > 0))[~train].mean()
    return objective, weights @ weights / 2 + hinge(t * theirs[train]), agreement


def hinge(margins: np.ndarray) -> float:
    return np.maximum(0, 1 - margins).sum()


def check(name: str, learner: Any, centre: bool) -> bool:
    data = mljax.data.load(name)
    x, y, train = data.x, data.y, reference_splits(len(data.x))[0]
    params = learner.fit(x[train], y[train], key=jax.random.key(0))
    margins = np.asarray(learner.scores(params, x), float)
    # From the weights and the margins, so that the solver does not mark its own work.
    penalties = np.square(np.asarray(params.machines.weights, float)).sum(1) / 2
    jobs = (
        delayed(against_libsvm)(
            x if learner is br else np.asarray(lift.transform(params, x, label), float),
            y[:, label],
            train,
            margins[:, label],
            penalties[label] + hinge((2 * y[train, label] - 1) * margins[train, label]),
            centre,
        )
        for label in np.flatnonzero(np.ptp(y[train], axis=0))
    )
    ours, theirs, agreement = np.transpose(Parallel(-1)(jobs))
    excess = ours / theirs - 1
    holds = bool(
        np.all(params.converged)
        and np.median(excess) <= 0.001
        and ((excess <= 0.02) | (ours - theirs <= 0.01)).all()
        and agreement.mean() >= 0.995
    )
    print(
        f"{name:10}{'BR' if learner is br else 'LIFT':8}{np.median(excess):+15.4%}"
        f"{excess.max():+14.4%}{agreement.mean():11.2%}{np.max(params.steps):7}  "
        f"{'ok' if holds else 'FAILED'}{', centred' * centre}",
        flush=True,
    )
    return holds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="*", default=(*SIX, "emotions"))
    names = parser.parse_args().data
    print("data      features  median excess  worst excess  agreement  steps")
    passed = [
        check(name, learner, centre=False) or check(name, learner, centre=True)
        for name in names
        for learner in (br, lift)
    ]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
