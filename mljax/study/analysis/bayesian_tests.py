"""The Bayesian tests of a study's control against each rival."""

from mljax.evaluation import bayesian
from mljax.evaluation.bayesian import Chances
from mljax.study.analysis.against_control import paired_values
from mljax.study.analysis.rank_tests import Ranking
from mljax.study.analysis.study_results import Entry, Results

ACROSS = "Across the data sets"

# By the data set, or None for across them, and then by the rival's label.
Tests = dict[str | None, dict[str, Chances]]


def of_metric(
    results: Results, metric: str, ranking: Ranking, control: Entry, rope: float
) -> Tests:
    """Those that can be made: t tests on single data sets, and then signed ranks."""
    tests: Tests = {}
    for data in results.data:
        tests[data] = {
            entry.label: bayesian.bayesian_t_test(
                *values,
                test_to_train=results.test_to_train(data),
                rope=rope,
                higher_is_better=results.higher_is_better[metric],
            )
            for entry in results.entries
            if (values := paired_values(results, data, control, entry, metric))
        }
    tests[None] = across(ranking, control.label, rope)
    return {data: found for data, found in tests.items() if found}


def across(ranking: Ranking, control: str, rope: float) -> dict[str, Chances]:
    bayesian.check_rope(rope)
    if control not in ranking.labels or ranking.data_sets < 2:
        return {}
    columns = dict(zip(ranking.labels, ranking.table.T, strict=True))
    own = columns.pop(control)
    return {k: bayesian.bayesian_signed_rank(own, other, rope=rope) for k, other in columns.items()}


def findings(ranking: Ranking, control: str, rope: float) -> list[str]:
    chances = [f"{rival} {text(found)}" for rival, found in across(ranking, control, rope).items()]
    finding = f"Bayesian signed ranks. {meaning(control, rope)}: {'; '.join(chances)}."
    return [finding] if chances else []


def meaning(control: str, rope: float) -> str:
    return f"The chances that {control} is better / within {rope:g} / worse"


def text(chances: Chances | None) -> str:
    return "–" if chances is None else " / ".join(f"{chance:.2f}" for chance in chances)
