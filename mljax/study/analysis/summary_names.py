"""Telling the name of a statistic, such as "Avg. rank" or "BR_std", from a learner's or data set's.

Every word of a name must fit, so Rank-SVM and Mean Teacher remain learners.
"""

import re
from collections import Counter
from typing import NamedTuple

from mljax.data import fields

_SPREAD = r"±|σ|s ?d|st(an)?d(ard)? ?(dev(iation)?|err(or)?)s?|st ?dev|std[sv]?"
_MEAN = r"means?|average[ds]?|avg|aver?|avr|mittelwert|durchschnitt|moyenne|promedio"
_P_VALUE = r"p ?val(ue)?s?"
_CLEAR = (
    rf"{_SPREAD}|{_MEAN}|{_P_VALUE}|median|overall|grand|rank(s|ing)?|totals?|summary|sums?"
    r"|variance|iqr|significance|critical (difference|distance)|confidence interval"
    r"|wins?|losses|w ?[td] ?l|w ?l ?[td]|minimum|maximum|improvement"
    r"|effect size|z ?(score|value)|1st|stabw|standardabweichung|[eé]cart type|rang"
    r"|t ?stat(istic)?|sign test|g ?mean|cohen ?s d"
)
# These could also be somebody's method or data.
_UNCLEAR = (
    r"p|se|sem|ci|cd|var|dev|sigma|min|max|range|count|best|worst|better|worse|ties?|draws?|loss"
    r"|sig|diff(erence)?|gain|delta|δ|friedman|nemenyi|wilcoxon|holm|t ?test"
    r"|all|mad|q[13]|cv|run ?time"
)
_FILLER = (
    r"geo(metric)?|arithmetic|harmonic|weighted|macro|micro|adj(usted)?|rel(ative)?|no|num(ber)?"
    r"|of|across|on|and|the|data|sets?|scores?|values?|results?|performance|order|final"
    r"|acc(uracy)?|precision|recall|f1|auc|time|error|test|statistic|(9[059] )?%"
    r"|rate|lower|upper|χ2|chi ?(2|squared?)"
)
# Words may be run together, as in "avgrank", except for the unclear ones: SDP is no SD and p.
_TERM = rf"(?P<clear>{_CLEAR})|(?P<unclear>\b(?:{_UNCLEAR})\b)|{_FILLER}"
_LONGEST = 60  # A longer name is no summary, and could make the patterns slow.
_QUARTILES = ("25%", "50%", "75%")
_OF_ONE_LEARNER = (
    r"se|sem|var|variance|sigma|dev|err(or)?|iqr|rank"
    r"|(95 ?(% )?)?ci( ?95)?( (low|high|lower|upper))?|lo|hi"
)
_OF_EACH_LEARNER = rf"{_OF_ONE_LEARNER}|p|min|max|median|time"
_DESCRIPTIONS = (
    r"((n|no|num|number)( of)? )?"
    r"(instances|examples|samples|rows|features|attributes|labels|(label )?(cardinality|density)"
    r"|seeds?|folds?|runs)|(run ?|fit |train(ing)? )?time( (m?s|sec(onds)?|min|h))?"
)


class Companion(NamedTuple):
    """A statistic of the row or column at index `of`."""

    of: int
    is_spread: bool


def summaries(names: list[str]) -> set[int]:
    """Which rows or columns sum up the others.

    An unclear name counts only after the results, or if it is repeated, as in "A, se, B, se".
    """
    found: set[int] = set()
    uses = Counter(map(_unnumbered, names))
    for place, name in reversed(list(enumerate(names))):
        kinds = _kinds(name)
        is_unclear = "unclear" in kinds or (name in _QUARTILES and "mean" in names)  # From pandas.
        is_last = found >= set(range(place + 1, len(names)))
        if "clear" in kinds or (is_unclear and (is_last or uses[_unnumbered(name)] > 1)):
            found.add(place)
    return found


def companions(names: list[str]) -> dict[int, Companion]:
    """The names that add a statistic to another, as "A_std" and "SD(A)" do to "A" or "A_mean"."""
    plain = [_plain(name) for name in names]
    stems = [re.sub(rf"^({_MEAN}) | ({_MEAN})$", "", name) for name in plain]
    found, unclear = {}, {}
    for place, name in enumerate(plain):
        for stem, statistic in _cuts(name):
            is_spread = bool(re.fullmatch(_SPREAD, statistic))
            owners = [j for j, other in enumerate(stems) if other == stem]
            if is_spread and not owners:  # As in A_f1, A_std: the nearest before it.
                earlier = [j for j in reversed(range(place)) if stems[j].startswith(f"{stem} ")]
                owners = [j for j in earlier if j not in found]
            if not owners:
                continue
            companion = Companion(owners[0], is_spread)
            if is_spread or re.fullmatch(_P_VALUE, statistic):
                found[place] = companion
            elif not re.search(r"[_ (.]", names[place]):  # Rank-SVM and RankNet are learners.
                continue
            elif re.fullmatch(_OF_ONE_LEARNER, statistic) and name.endswith(statistic):
                found[place] = companion
            elif re.fullmatch(_OF_EACH_LEARNER, statistic):
                unclear[place] = statistic, companion
    # A lone Rank_SVM or Vote_max is a learner too.
    uses = Counter(statistic for statistic, _ in unclear.values())
    return {j: one for j, (statistic, one) in unclear.items() if uses[statistic] > 1} | found


def is_spread(name: str) -> bool:
    """Whether `name` is only "std" or the like."""
    return bool(re.fullmatch(_SPREAD, _plain(_unnumbered(name))))


def is_mean(name: str) -> bool:
    return bool(re.fullmatch(_MEAN, _plain(_unnumbered(name))))


def is_description(name: str) -> bool:
    """Whether `name` describes the data sets or their runs, as "#Labels" and "seed" do."""
    return name == "n" or bool(re.fullmatch(_DESCRIPTIONS, _plain(name)))


def _unnumbered(name: str) -> str:
    """pandas numbers a repeated name, as in "std.1"."""
    return re.sub(r"\.\d+$", "", name)


def _plain(name: str) -> str:
    """The words in lower case, with a space for any punctuation."""
    name = re.sub(r"\\(text(bf|it|sc)|emph|bf)\b", "", name)
    name = re.sub(r"\+/?-", "±", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|(?=[Ss]td$)", " ", name))
    return " ".join(re.findall(r"[^\W_]+\+*|[±%]", fields.folded(name)))


def _kinds(name: str) -> set[str | None]:
    # Cut off a remark, as in "p-value (vs. BR)" and "Mean over 12 sets".
    words = _plain(re.split(r"(?<=.)[(\[]| vs\b| over ", _unnumbered(name))[0])
    if len(words) > _LONGEST or not re.fullmatch(rf"(?:(?:{_TERM}) ?)+", words):
        return set()
    return {term.lastgroup for term in re.finditer(_TERM, words)}


def _cuts(name: str) -> list[tuple[str, str]]:
    """Each way to part the words in two, in both orders."""
    pairs = [(name[: gap.start()], name[gap.end() :]) for gap in re.finditer(" ", name)]
    return pairs + [(last, first) for first, last in pairs]
