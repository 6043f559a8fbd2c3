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
SETTINGS = {name: {"k": 3} for name in ("MLkNN", "LearnedMLkNN", "LIFTPNL", "IBLR")}
SETTINGS["BPMLL"] = {"hidden": 4}  # One check has two features, which by default get one unit.


def expected_failures(estimator: BaseEstimator) -> dict[str, str]:
    """docs/reference/running.md gives the reasons in full."""
    reasons = {
        f"check_sample_weight_equivalence_on_{layout}_data": "it asks for more than float32 holds"
        for layout in ("dense", "sparse")
    }
    if "class_weight" in estimator.get_params():
        reasons["check_class_weight_classifiers"] = 'class_weight is "balanced" or None'
    if isinstance(estimator, estimators.Forest | estimators.MLDT):
        reasons["check_classifiers_multilabel_output_format_predict_proba"] = "leaves can be pure"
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
