"""One metric's ranks and tests, in numbers and in words. The text and the diagram share them."""

import math
from dataclasses import dataclass, field, replace
from itertools import combinations, compress

import numpy as np

from mljax.data.errors import counted
from mljax.evaluation import significance
from mljax.messages.escaping import joined

# The starts of the findings that follow from the numbers of data sets and learners alone.
LIMITS = ("No statistical test", "Wilcoxon–Holm cannot")


@dataclass
class Ranking:
    """`labels` are the learners that could be ranked, and the arrays and `groups` index them."""

    labels: list[str]
    data: list[str]
    table: np.ndarray  # Data sets × labels, signed so that higher is better.
    alpha: float = 0.05
    mean_ranks: np.ndarray | None = None
    friedman: significance.Friedman | None = None
    nemenyi: significance.AllPairs | None = None
    wilcoxon_holm: significance.AllPairs | None = None
    bonferroni_dunn: significance.AgainstControl | None = None
    control: str | None = None
    groups: tuple[tuple[int, ...], ...] = ()
    findings: list[str] = field(default_factory=list)

    @property
    def data_sets(self) -> int:
        return len(self.table)

    def rank_of(self, label: str) -> float:
        if self.mean_ranks is None or label not in self.labels:
            return math.nan
        return float(self.mean_ranks[self.labels.index(label)])

    def best_first(self) -> list[str]:
        return sorted(self.labels, key=self.rank_of) if self.mean_ranks is not None else []


def by_rank(
    table: np.ndarray, data: list[str], labels: list[str], higher_is_better: bool
) -> Ranking:
    """Rank the learners that have results, on the data sets where none of those is NaN."""
    columns = ~np.isnan(table).all(axis=0)
    rows = ~np.isnan(table[:, columns]).any(axis=1)
    table = table[rows][:, columns] * (1 if higher_is_better else -1)
    ranking = Ranking(list(compress(labels, columns)), list(compress(data, rows)), table)
    left_out = [labels[j] for j in np.flatnonzero(~columns)]
    left_out += [data[i] for i in np.flatnonzero(~rows)]
    if left_out:
        ranking.findings.append(f"Left out of the ranks for missing results: {joined(left_out)}.")
    if rows.any() and columns.sum() > 1:
        ranking.mean_ranks = significance.mean_ranks(table)
    return ranking


def tested(ranking: Ranking, alpha: float = 0.05, control: str | None = None) -> Ranking:
    """`ranking` with the tests that its size allows. What cannot be done becomes a note."""
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must be between 0 and 1, such as 0.05, but is {alpha:g}.")
    ranking = replace(ranking, alpha=alpha, findings=list(ranking.findings))
    n, k = ranking.table.shape
    if min(n, k) < 2:
        ranking.findings.append(
            "No statistical test across data sets: it needs at least 2 of them and 2 learners, and "
            f"this has {counted(n, 'data set')} and {counted(k, 'learner')}."
        )
    else:
        _test(ranking, ranking.table, control)
    return ranking


def _test(ranking: Ranking, table: np.ndarray, control: str | None) -> None:
    (n, k), alpha, say = table.shape, ranking.alpha, ranking.findings.append
    friedman = ranking.friedman = significance.friedman(table, alpha=alpha)
    nemenyi = ranking.nemenyi = significance.nemenyi(table, alpha=alpha)
    differ = friedman.p_value <= alpha
    say(
        f"Friedman: χ² = {friedman.chi2:.3f}; Iman–Davenport F({k - 1}, {(k - 1) * (n - 1)}) = "
        f"{f'{friedman.f:.3f}'.replace('inf', '∞')} (critical {friedman.critical_f:.3f}), "
        f"p = {friedman.p_value:.3g}. "
        f"{'The learners differ' if differ else 'No difference is shown'} at α = {alpha:g}."
    )

    # The tests by mean rank follow on from Friedman's, so they are not read unless it rejects.
    start = f"Nemenyi (critical difference {nemenyi.critical_difference:.3f}):"
    ranking.groups = nemenyi.groups if differ else (tuple(np.argsort(nemenyi.mean_ranks)),)
    if not differ:
        say(f"{start} not applied, so all learners form one group.")
    elif not nemenyi.groups:
        say(f"{start} every pair differs.")
    else:
        groups = [f"{{{', '.join(ranking.labels[j] for j in g)}}}" for g in ranking.groups]
        say(f"{start} {_wins(ranking, nemenyi)} Groups not told apart: {'; '.join(groups)}.")

    if control in ranking.labels and differ:
        ranking.control, column = control, ranking.labels.index(control)
        dunn = ranking.bonferroni_dunn = significance.bonferroni_dunn(table, column, alpha=alpha)
        side = np.sign(dunn.mean_ranks - dunn.mean_ranks[column]) * dunn.different
        verdicts = [
            f"{control} is {word} than {joined([ranking.labels[j] for j in others])}"
            for word, sign in (("better", 1), ("worse", -1))
            if len(others := np.flatnonzero(side == sign))
        ]
        verdict = "; ".join(verdicts) or f"no learner differs from {control}"
        say(f"Bonferroni–Dunn (critical difference {dunn.critical_difference:.3f}): {verdict}.")

    pairs, least = k * (k - 1) // 2, 2.0 ** (1 - n)
    if least * pairs > alpha:
        say(
            f"Wilcoxon–Holm cannot reject here: with {n} data sets the smallest p is {least:.3g}, "
            f"and it needs {alpha / pairs:.3g} for {k} learners. That takes at least "
            f"{math.ceil(1 + math.log2(pairs / alpha))} data sets."
        )
    else:
        ranking.wilcoxon_holm = significance.wilcoxon_holm(table, alpha=alpha)
        say(f"Wilcoxon–Holm: {_wins(ranking, ranking.wilcoxon_holm, 'differs from')}")


def _wins(ranking: Ranking, test: significance.AllPairs, verb: str = "is better than") -> str:
    order, wins = np.argsort(test.mean_ranks, kind="stable"), []
    for place, j in enumerate(order):
        if beaten := [ranking.labels[i] for i in order[place + 1 :] if test.different[j, i]]:
            wins.append(f"{ranking.labels[j]} {verb} {joined(beaten)}")
    return f"{'; '.join(wins) or 'no pair differs'}."


def records(ranking: Ranking) -> list[dict[str, object]]:
    """Each test that was applied: Friedman's, then one record per pair."""
    friedman, labels = ranking.friedman, ranking.labels
    if friedman is None:
        return []
    differ = friedman.p_value <= ranking.alpha
    rows: list[tuple] = [
        ("friedman", "", "", friedman.f, friedman.critical_f, friedman.p_value, differ)
    ]
    for name, test in (("nemenyi", ranking.nemenyi), ("wilcoxon_holm", ranking.wilcoxon_holm)):
        if test is not None and (differ or name != "nemenyi"):
            critical, gaps = test.critical_difference, test.mean_ranks[:, None] - test.mean_ranks
            for a, b in combinations(range(len(labels)), 2):
                gap = gaps[a, b] if critical else None
                outcome = test.p_values[a, b], test.different[a, b]
                rows.append((name, labels[a], labels[b], gap, critical, *outcome))
    if (dunn := ranking.bonferroni_dunn) and (control := ranking.control):
        for j, label in enumerate(labels):
            if label != control:
                gap = ranking.rank_of(control) - dunn.mean_ranks[j]
                outcome = dunn.p_values[j], dunn.different[j]
                rows.append(
                    ("bonferroni_dunn", control, label, gap, dunn.critical_difference, *outcome)
                )
    return [dict(zip(RECORD_FIELDS, (*row, ranking.alpha), strict=True)) for row in rows]


RECORD_FIELDS = (
    *("test", "learner", "versus", "statistic"),
    *("critical", "p_value", "significant", "alpha"),
)
