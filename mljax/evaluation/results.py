"""What `sweep` and `select` return."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import compress
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from mljax.evaluation import axes as setting_axes
from mljax.evaluation import conditions
from mljax.evaluation.choice import best_setting, headline
from mljax.evaluation.conditions import Condition
from mljax.evaluation.grid import readable
from mljax.learners.contract import Setting
from mljax.messages.names import no_direction, unknown
from mljax.messages.reprs import wrapped
from mljax.messages.titles import metric_title

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


_FOR_ALL_SPLITS = ("settings", "named_settings", "conditions", "higher_is_better", "memory")


class _Runs:
    """What both results have: a first axis of every split under every condition."""

    metrics: dict[str, np.ndarray]
    converged: np.ndarray
    conditions: list[Condition]

    def under(self, **condition: float) -> Self:
        """The results under the conditions with these values, as in `under(hidden_labels=0.3)`."""
        mask = conditions.matching(self.conditions, condition)
        if mask.all():
            return self
        rows = np.flatnonzero(np.repeat(mask, self._splits))

        def some(value: Any) -> Any:
            if isinstance(value, dict):
                return {name: values[rows] for name, values in value.items()}
            if isinstance(value, list):
                return [value[row] for row in rows]
            return None if value is None else value[rows]

        own = {k: v if k in _FOR_ALL_SPLITS else some(v) for k, v in vars(self).items()}
        return type(self)(**own | {"conditions": list(compress(self.conditions, mask))})

    @property
    def _splits(self) -> int:
        return len(self.converged) // len(self.conditions)

    def _runs(self) -> list[Setting]:
        return [{"split": i} | each for each in self.conditions for i in range(self._splits)]

    def _measured(self, metric: str | None) -> str:
        if metric is None:
            return headline(getattr(self, "higher_is_better", dict.fromkeys(self.metrics)))
        for name in (metric, *(n for n in self.metrics if metric_title(n) == metric_title(metric))):
            if name in self.metrics:  # macro_f1 finds label_f1.
                return name
        raise unknown("metric of this sweep", metric, self.metrics)

    def _curves(
        self, metric: str, name: str | None, columns: dict[str, int], ax: "Axes | None"
    ) -> "Axes":
        """`metric` against the condition `name`, for the `columns` of settings, by their names."""
        from mljax.evaluation import plots

        name, curve = conditions.curve(self.conditions, name)
        values = np.array([self.under(**condition).metrics[metric] for condition in curve], float)
        curves = {label: np.atleast_3d(values)[..., column] for label, column in columns.items()}
        title = setting_axes.setting_text(conditions.held(curve[0], name))
        return plots.against_condition(ax, name, [c[name] for c in curve], curves, metric, title)


@dataclass(frozen=True, repr=False)
class SweepResult(_Runs):
    """`metrics[name]` and `converged` are (splits, settings).

    If they were kept, `scores` and `predicted` are (splits, settings, rows, labels). With
    `conditions`, the first axis has all the splits under the first, and then under the next.
    """

    metrics: dict[str, np.ndarray]
    settings: list[Setting]
    converged: np.ndarray
    scores: np.ndarray | None = None
    memory: int = 0
    """The peak memory in bytes that the sweep was estimated to need."""
    predicted: np.ndarray | None = field(default=None, kw_only=True)
    shortfall: np.ndarray | None = field(default=None, kw_only=True)
    """How far each trial's validation scores fell short of a threshold rule's target, or 0.

    It is (splits, settings), with an axis of labels if the target is per label.
    """
    history: np.ndarray | None = field(default=None, kw_only=True)
    """The objective after each step, (splits, settings, steps), summed over any labels' own.

    Once a fit has stopped, its last value repeats.
    """
    validation_history: np.ndarray | None = field(default=None, kw_only=True)
    """The same for the loss on a fit's `validation` rows."""
    named_settings: list[Setting] = field(kw_only=True)
    """The settings, with a name in place of each value that the grid gave one."""
    higher_is_better: dict[str, bool | None] = field(kw_only=True)
    """Each metric's direction, or None if that is unknown."""
    conditions: list[Condition] = field(default_factory=lambda: [{}], kw_only=True)
    """Each combination of the conditions, with the seeds varying fastest."""

    def to_frame(self) -> "pd.DataFrame":
        """One row per split, setting and metric, with a column per condition and hyperparameter."""
        return _tidy(
            (run, setting, name, values[row, column], self.converged[row, column])
            for row, run in enumerate(self._runs())
            for column, setting in enumerate(self.named_settings)
            for name, values in self.metrics.items()
        )

    def best(self, metric: str | None = None) -> Setting:
        """The setting with the best mean, as keywords of the learner's `fit`, and any "threshold".

        `metric` is micro F1 by default, or the first if that was not measured. The choice is made
        on the test rows, so the figures of that setting are optimistic: `select` gives fair ones.
        The mean is over any conditions too, so for one of them use `under(...).best()`.
        """
        return dict(self.settings[self._best_column(self._measured(metric))])

    def _best_column(self, metric: str) -> int:
        if self.higher_is_better[metric] is None:
            raise no_direction(metric)
        column = best_setting(self.metrics[metric], self.higher_is_better[metric])
        if column is None:
            raise ValueError(f"No setting is best: each has a split where {metric} is NaN.")
        return column

    def summary(self, metric: str | None = None) -> "pd.DataFrame":
        """A row per setting, with the mean and std over the splits of one metric, or of each.

        Each condition has its own rows, in which its seeds are pooled.
        """
        import pandas as pd

        if len(rates := conditions.distinct(self.conditions)) > 1:
            parts = {tuple(each.values()): self.under(**each).summary(metric) for each in rates}
            table = pd.concat(parts, names=list(rates[0]))
            return table if any(self.settings) else table.droplevel(-1)
        settings = readable(self.named_settings)
        keys = list(setting_axes.values_by_key(settings))
        table = pd.DataFrame(
            {
                (name, statistic): pd.DataFrame(values, dtype=float).agg(statistic, skipna=False)
                for name, values in self.metrics.items()
                for statistic in ("mean", "std")
            }
        )
        if keys:
            # pandas would take None for a gap.
            columns = {
                key: ["None" if v is None else v for v in setting_axes.along(settings, key)]
                for key in keys
            }
            table.index = pd.DataFrame(columns).set_index(keys).index
        return table if metric is None else table[self._measured(metric)]

    def plot(self, metric: str | None = None, *keys: str, ax: "Axes | None" = None) -> "Axes":
        """Draw the mean of `metric` against one hyperparameter as a curve, or two as a heat map.

        The curve has a band of ± one std over the splits. Other hyperparameters are held at the
        best setting. Settings that form no grid are drawn as points, with a ring round the best.

        Against a condition there is a curve for each setting, or of more than ten for the best.
        A condition that is not drawn is held at its mildest.

        Args:
            metric: As for `best`. Or "history", for each setting's mean objective by step, with
                any validation loss dashed.
            keys: By default, the condition that varies, or else the hyperparameters that do.
            ax: The matplotlib axes to draw on. By default, those of a new pyplot figure.
        """
        from mljax.evaluation import plots

        settings = readable(self.named_settings)
        varied = setting_axes.varied_keys(settings)
        names = [{key: s[key] for key in varied if key in s} for s in settings]
        is_history = metric == "history" and metric not in self.metrics
        if len(conditions.distinct(self.conditions)) > 1:
            if is_history or (keys and set(keys) <= set(varied)):
                mildest = conditions.mildest(self.conditions)
                ax = self.under(**mildest).plot(metric, *keys, ax=ax)
                title = f"{ax.get_title()} {setting_axes.setting_text(mildest)}"
                ax.set_title(title.strip(), parse_math=False)
                return ax
            metric = self._measured(metric)
            columns = {setting_axes.setting_text(s, brief=True): i for i, s in enumerate(names)}
            if len(names) > plots.MOST_NAMED_CURVES:
                best = self._best_column(metric)
                columns = {setting_axes.setting_text(names[best], brief=True): best}
            return self._curves(
                metric, next((k for k in keys if k not in varied), None), columns, ax
            )
        if is_history:
            if self.history is None:
                raise ValueError("This sweep kept no history. Run it with history=True.")
            return plots.convergence(
                ax or plots.new_axes(), names, self.history, self.validation_history
            )
        metric = self._measured(metric)
        chosen = list(dict.fromkeys(keys)) or varied
        if not varied:
            raise ValueError("There is nothing to plot against: no hyperparameter varies.")
        for key in chosen:
            if key not in varied:
                raise unknown("swept hyperparameter", key, varied)
        if len(chosen) > 2:
            raise ValueError(
                f"A plot shows one or two of {', '.join(varied)}. Name them, as in "
                f"plot({metric!r}, {varied[0]!r}, {varied[1]!r})."
            )
        if len(chosen) < len(varied) and self.higher_is_better[metric] is None:
            raise no_direction(metric)
        ax = ax or plots.new_axes()
        landscape = plots.Landscape(settings, self.metrics[metric], self.higher_is_better[metric])
        if len(chosen) == 1:
            ax.set_xlabel(plots.curve(ax, landscape, chosen[0]), parse_math=False)
            ax.set_ylabel(metric_title(metric), parse_math=False)
        else:
            bar = ax.figure.colorbar(plots.surface(ax, landscape, chosen), ax=ax)
            bar.set_label(metric_title(metric), parse_math=False)
        if len(chosen) < len(varied) and landscape.section(chosen):
            held = {k: v for k, v in settings[landscape.best].items() if k in {*varied} - {*chosen}}
            ax.set_title(setting_axes.setting_text(held, brief=True), parse_math=False)
        return ax

    def __repr__(self) -> str:
        metric, settings = headline(self.higher_is_better), readable(self.named_settings)
        lines = []
        values = self.under(**conditions.mildest(self.conditions)).metrics[metric]
        best = best_setting(values, self.higher_is_better[metric])
        if best is not None:
            at = setting_axes.setting_text(settings[best], brief=True) or "the defaults"
            lines.append(f"best {metric}: {_mean_text(values[:, best])} with {at}")
        return _repr(self, lines, ["scores", "predicted", "history"])


@dataclass(frozen=True, repr=False)
class Selection(_Runs):
    """Per split: the index of the `chosen` setting, and the refit's `metrics` and `converged`.

    `validation` is (splits, settings): the mean over the inner splits of the metric that chose.
    If they were kept, `scores` and `predicted` are (splits, rows, labels), and `params`,
    `scalings` and `cuts` are lists of each split's.

    After a choice per label, `chosen` and `validation` have a last axis of labels, and each entry
    of those lists is a list of each label's. Conditions multiply the splits, as in a `SweepResult`.
    """

    metrics: dict[str, np.ndarray]
    settings: list[Setting]
    chosen: np.ndarray
    validation: np.ndarray
    converged: np.ndarray
    named_settings: list[Setting] = field(kw_only=True)
    scores: np.ndarray | None = field(default=None, kw_only=True)
    predicted: np.ndarray | None = field(default=None, kw_only=True)
    params: list[Any] | None = field(default=None, kw_only=True)
    scalings: list[Any] | None = field(default=None, kw_only=True)
    cuts: list[Any] | None = field(default=None, kw_only=True)
    vocabularies: list[Any] | None = field(default=None, kw_only=True)
    """With `params` that were fitted on text, each split's terms and their IDF.

    They are the last of the features that its params take, which `x.for_split(splits[i])[1]` gives.
    """
    shortfall: np.ndarray | None = field(default=None, kw_only=True)
    """How far each refit fell short of a threshold rule's target, as in a `SweepResult`."""
    conditions: list[Condition] = field(default_factory=lambda: [{}], kw_only=True)
    """Each combination of the conditions, with the seeds varying fastest."""

    def to_frame(self) -> "pd.DataFrame":
        """One row per split and metric, with a column per condition and chosen hyperparameter.

        After a choice per label, its cells are tuples of each label's value.
        """
        return _tidy(
            (run, self._named(self.chosen[row]), name, values[row], self.converged[row])
            for row, run in enumerate(self._runs())
            for name, values in self.metrics.items()
        )

    def plot(
        self, metric: str | None = None, condition: str | None = None, *, ax: "Axes | None" = None
    ) -> "Axes":
        """Draw the mean ± one std of `metric` against a condition, as a `SweepResult` does."""
        return self._curves(self._measured(metric), condition, {"": 0}, ax)

    def _named(self, chosen: np.ndarray) -> Setting:
        if not chosen.ndim:
            return self.named_settings[chosen]
        each = [self.named_settings[column] for column in chosen]
        return {key: (*setting_axes.along(each, key),) for key in setting_axes.values_by_key(each)}

    def __repr__(self) -> str:
        metric = headline(dict.fromkeys(self.metrics))
        values = self.under(**conditions.mildest(self.conditions)).metrics[metric]
        [(column, count)] = Counter(self.chosen.flat).most_common(1)
        setting = setting_axes.setting_text(readable(self.named_settings)[column], brief=True)
        lines = [
            f"{metric}: {_mean_text(values)}",
            f"chosen most often: {setting or 'the defaults'} ({count} of {self.chosen.size})",
        ]
        return _repr(self, lines, ["scores", "predicted", "params", "vocabularies"])


def _repr(result: SweepResult | Selection, lines: list[str], optional: list[str]) -> str:
    sizes = f"splits={result._splits}, settings={len(result.settings)}"
    if result.conditions[0]:
        sizes += f", conditions={len(result.conditions)}"
    if lines and (mildest := conditions.mildest(result.conditions)):
        lines = [f"{lines[0]}, under {setting_axes.setting_text(mildest)}", *lines[1:]]
    lines = [*lines, f"metrics: {', '.join(result.metrics)}"]
    if not result.converged.all():
        lines.append(f"not converged: {(~result.converged).sum()} of {result.converged.size} fits")
    if kept := [name for name in optional if getattr(result, name) is not None]:
        lines.append(f"kept: {', '.join(kept)}")
    return "\n  ".join([f"{type(result).__name__}({sizes})", *map(wrapped, lines)])


def _mean_text(values: np.ndarray) -> str:
    return f"{values.mean():.4f}" + (f" ± {values.std(ddof=1):.4f}" if len(values) > 1 else "")


def _tidy(records: Iterable[tuple[Setting, Setting, str, Any, Any]]) -> "pd.DataFrame":
    import pandas as pd

    own = ("metric", "value", "converged")
    return pd.DataFrame(
        {
            **run,
            **{f"param_{k}" if k in own or k in run else k: v for k, v in setting.items()},
            "metric": metric,
            "value": float(value),
            "converged": bool(converged),
        }
        for run, setting, metric, value, converged in records
    )
