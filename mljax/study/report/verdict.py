"""The opening of a report: who leads, by how much, and whether that is significant."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from mljax.data.errors import counted
from mljax.evaluation import conditions
from mljax.evaluation.axes import setting_text
from mljax.messages.escaping import joined
from mljax.messages.titles import metric_title
from mljax.study.analysis import against_control
from mljax.study.analysis.rank_tests import Ranking
from mljax.study.analysis.study_results import Entry, Results

_MOST_NAMES = 6


def text(results: Results, ranked: dict[str, Ranking], control: Entry | None) -> str:
    if not ranked:
        return "No metric says whether higher is better, so no learner leads."
    title, ranking = metric_title(results.headline), ranked[results.headline]
    if not ranking.data_sets or not ranking.labels:
        return f"No data set has a result in {title} for every learner, so none leads."
    if len(ranking.labels) == 1:
        over = f" over {ranking.data_sets} data sets" if ranking.data_sets > 1 else ""
        mean = _mean(results, ranking, ranking.labels[0])
        return f"{ranking.labels[0]} has a mean {title} of {mean:.4f}{over}, and no rival here."
    lead = _on_one if ranking.data_sets == 1 else _on_several
    sentences = [*lead(results, ranking), *_other_metrics(results, ranked)]
    if control is not None and control.label in ranking.labels:
        sentences += _about_control(control, results, ranking)
    elif (name := results.manifest.get("control")) and not results.cells_of(name):
        sentences.append(f"The control, {results.labels[name]}, has no result.")
    if results.chosen_on_test_rows:
        sentences.append("All this favours a learner marked †, whose setting saw the test rows.")
    if in_force := conditions.in_force(results.condition):
        sentences.append(f"All are trained with {setting_text(in_force)}.")
    return " ".join(sentences)


def _on_one(results: Results, ranking: Ranking) -> Iterator[str]:
    title, leaders = metric_title(results.headline), _leaders(ranking)
    first, second = _order(ranking)[:2]
    best = _mean(results, ranking, first)
    where = f" on {ranking.data[0]}" if len(results.data) > 1 else ""
    if len(leaders) > 1:
        yield f"{_names(leaders)} tie for the lead in {title}{where}, with {best:.4f}."
        return
    gap = abs(best - _mean(results, ranking, second))
    yield f"{first} leads in {title}{where} with {best:.4f}, {_amount(gap)} ahead of {second}."
    [paired] = _paired_tests(results, ranking, first, second)
    if paired is None:
        yield "A single split cannot show whether that is significant."
    else:
        yield (
            f"That lead is {'' if paired.outcome else 'not '}significant (corrected resampled t "
            f"test, p = {paired.test.p_value:.2g}, α = {ranking.alpha:g})."
        )


def _on_several(results: Results, ranking: Ranking) -> Iterator[str]:
    title, leaders = metric_title(results.headline), _leaders(ranking)
    first, second = _order(ranking)[:2]
    rank = f"a mean rank of {ranking.rank_of(first):.2f} over {ranking.data_sets} data sets"
    if len(leaders) > 1:
        yield f"{_names(leaders)} tie for the lead in {title}, with {rank}."
    else:
        behind = ranking.rank_of(second)
        yield f"{first} leads in {title}, with {rank}, against {behind:.2f} for {second}."
    means = [_mean(results, ranking, label) for label in (first, second)]
    if gap := means[0] - means[1]:
        side = "higher" if gap > 0 else "lower"
        yield f"On average, {first}'s {title} is {_amount(abs(gap))} {side} than {second}'s."

    beaten, test = _beaten_by(first, ranking), f"(Friedman, then Nemenyi, α = {ranking.alpha:g})"
    if len(beaten) == len(ranking.labels) - 1:
        yield f"Across the data sets, its lead over every other learner is significant {test}."
    elif beaten:
        yield f"Across the data sets, its lead is significant only over {_names(beaten)} {test}."
    else:
        yield f"Across the data sets, no lead is significant {test}."
    counts = against_control.counts(_paired_tests(results, ranking, first, second))
    if any(counts):
        yield f"Data set by data set, the t test gives {first} {_record(counts)} against {second}."


def _beaten_by(label: str, ranking: Ranking) -> list[str]:
    assert ranking.friedman is not None and ranking.nemenyi is not None
    if ranking.friedman.p_value > ranking.alpha:
        return []
    differs = dict(
        zip(ranking.labels, ranking.nemenyi.different[ranking.labels.index(label)], strict=True)
    )
    return [other for other in _order(ranking) if differs[other]]


def _other_metrics(results: Results, ranked: dict[str, Ranking]) -> Iterator[str]:
    others = [ranking for metric, ranking in ranked.items() if metric != results.headline]
    leads = Counter(label for ranking in others for label in _leaders(ranking))
    if len(others) == 1 and leads:
        [metric] = ranked.keys() - {results.headline}
        yield f"In {metric_title(metric)}, the lead goes to {_names(list(leads))}."
    elif list(leads.values()) == [len(others)]:
        yield f"{next(iter(leads))} leads in each of the other {len(others)} metrics."
    elif leads:
        shares = [f"{label} in {count}" for label, count in leads.most_common(_MOST_NAMES)]
        shared = ", counting ties" if leads.total() > len(others) else ""
        yield f"Of the other {len(others)} metrics, the lead goes to {joined(shares)}{shared}."


def _about_control(control: Entry, results: Results, ranking: Ranking) -> Iterator[str]:
    order, title = _order(ranking), metric_title(results.headline)
    rivals = [label for label in order if label != control.label]
    counts = against_control.counts(
        test for rival in rivals for test in _paired_tests(results, ranking, control.label, rival)
    )
    place = 1 + sum(ranking.rank_of(rival) < ranking.rank_of(control.label) for rival in rivals)
    record = f", with {_record(counts)} against the others by the t test" if any(counts) else ""
    yield f"In {title} the control, {control.label}, takes place {place} of {len(order)}{record}."


def _order(ranking: Ranking) -> list[str]:
    """By mean rank, and then by mean."""
    means = dict(zip(ranking.labels, ranking.table.mean(0), strict=True))
    return sorted(ranking.labels, key=lambda label: (ranking.rank_of(label), -means[label]))


def _leaders(ranking: Ranking) -> list[str]:
    order = ranking.best_first()
    return [label for label in order if ranking.rank_of(label) == ranking.rank_of(order[0])]


def _mean(results: Results, ranking: Ranking, label: str) -> float:
    signed = float(np.mean(ranking.table[:, ranking.labels.index(label)]))
    return signed if results.higher_is_better[results.headline] else -signed


def _paired_tests(
    results: Results, ranking: Ranking, *labels: str
) -> list[against_control.PairedTest | None]:
    entries = {entry.label: entry for entry in results.entries}
    first, second = (entries[label] for label in labels)
    return [
        against_control.paired_test(results, data, first, second, results.headline, ranking.alpha)
        for data in ranking.data
    ]


def _record(counts: tuple[int, int, int]) -> str:
    wins, ties, losses = counts
    return f"{counted(wins, 'win')}, {counted(ties, 'tie')} and {losses} loss{'es' * (losses != 1)}"


def _amount(gap: float) -> str:
    return f"{gap:.4f}" if gap >= 0.00005 else "under 0.0001"


def _names(labels: list[str]) -> str:
    more = len(labels) - _MOST_NAMES
    return joined([*labels[:_MOST_NAMES], f"{more} more"] if more > 1 else labels)
