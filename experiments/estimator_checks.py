"""Run all of scikit-learn's estimator checks on the named estimators, or on all.

    python experiments/estimator_checks.py [NAME ...]

The checks fit on dozens of shapes, each of which compiles, so this is too slow for the tests.
"""

import sys
import warnings
from collections import Counter

import jax
import sklearn
from sklearn.base import BaseEstimator
from sklearn.utils.estimator_checks import check_estimator

from mljax import estimators

# Some checks fit on ten rows, and k must be below the number of rows.
SETTINGS = {name: {"k": 3} for name in ("MLkNN", "LearnedMLkNN", "LIFTPNL")}

# Where repeating a row is not the same as weighting it, and why.
NOT_AS_REPEATED = {
    "MLkNN": "a row's copies would be its nearest neighbours",
    "LearnedMLkNN": "a row's copies would be its nearest neighbours",
    "Forest": "a weight is a chance of being drawn",
    "KernelRidge": "a row's copies would stay in when it is left out",
}


def expected_failures(estimator: BaseEstimator) -> dict[str, str]:
    reasons = {}
    if why := NOT_AS_REPEATED.get(type(estimator).__name__):
        for layout in ("dense", "sparse"):
            reasons[f"check_sample_weight_equivalence_on_{layout}_data"] = why
    if "class_weight" in estimator.get_params():
        reasons["check_class_weight_classifiers"] = 'class_weight is "balanced" or None'
    return reasons


def passes(name: str) -> bool:
    estimator = getattr(estimators, name)(**SETTINGS.get(name, {}))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        results = check_estimator(
            estimator,
            expected_failed_checks=expected_failures(estimator),
            on_skip=None,
            on_fail=None,
        )
    counts = Counter(result["status"] for result in results)
    print(f"{estimator}: {', '.join(f'{n} {status}' for status, n in counts.items())}")
    for result in results:
        if result["status"] != "passed":
            reason = " ".join(str(result["exception"]).split())[:300]
            print(f"  {result['status']}: {result['check_name']}: {reason}")
    sys.stdout.flush()
    jax.clear_caches()  # Hundreds of compiled programs would otherwise pile up.
    return not counts["failed"]


if __name__ == "__main__":
    print(f"scikit-learn {sklearn.__version__}")
    outcomes = [passes(name) for name in sys.argv[1:] or estimators.__all__]
    sys.exit(not all(outcomes))
