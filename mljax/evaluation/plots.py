"""A sweep's curves and heat maps, drawn on matplotlib axes. No JAX in here."""

import math
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator

from mljax.evaluation.axes import (
    Setting,
    along,
    are_numbers,
    setting_text,
    three_digits,
    value_text,
    values_by_key,
)
from mljax.evaluation.choice import best_setting
from mljax.evaluation.conditions import RATES
from mljax.messages.titles import metric_title

INK, ACCENT = "#1c2128", "#0b5cad"
_MOST_TICKS = MOST_NAMED_CURVES = 10
_MARKERS = "os^Dv<>"  # With the ten colours, they tell 70 curves apart.
_MOST_WRITTEN_CELLS = 10  # Along one side of a heat map.


class Landscape(NamedTuple):
    """`values` is splits × settings. The settings hold only literals."""

    settings: list[Setting]
    values: np.ndarray
    higher_is_better: bool | None  # If it is unknown, no setting is marked as the best.

    @property
    def best(self) -> int:
        return best_setting(self.values, self.higher_is_better) or 0

    @property
    def marked(self) -> list[int]:
        return [] if self.higher_is_better is None else [self.best]

    def section(self, keys: list[str]) -> "Landscape | None":
        """The settings that differ from the best only in `keys`, if they form a whole grid."""
        distinct, best = values_by_key(self.settings), self.settings[self.best]
        others = [key for key in distinct if key not in keys]
        kept = {
            repr([setting.get(key) for key in keys]): column
            for column, setting in enumerate(self.settings)
            if all(setting.get(key) == best.get(key) for key in others)
        }
        if len(kept) < math.prod(len(distinct[key]) for key in keys):
            return None
        columns = list(kept.values())
        settings = [self.settings[column] for column in columns]
        return Landscape(settings, self.values[:, columns], self.higher_is_better)


def new_axes(size: tuple[float, float] = (5.5, 4)) -> Axes:
    from matplotlib import pyplot

    return pyplot.figure(figsize=size, layout="constrained").add_subplot()


def curve(axes: Axes, landscape: Landscape, key: str) -> str:
    """The mean ± one std against `key`, or each setting's mean if they form no grid.

    Returns the label for the horizontal axis.
    """
    section = landscape.section([key])
    shown = section or landscape
    x, label = _placed(axes, "x", along(shown.settings, key), key)
    mean = shown.values.mean(0)
    spread = shown.values.std(0, ddof=1) if len(shown.values) > 1 else 0 * mean
    if section is None:
        axes.plot(x, mean, "o", color=ACCENT, markersize=3, alpha=0.6, markeredgewidth=0)
        _ring(axes, x[shown.marked], mean[shown.marked])
    elif are_numbers(along(shown.settings, key)):
        x, mean, spread = (array[np.argsort(x)] for array in (x, mean, spread))
        axes.fill_between(x, mean - spread, mean + spread, color=ACCENT, alpha=0.15, lw=0)
        axes.plot(x, mean, "o-", color=ACCENT, markersize=3, linewidth=1.2)
    else:
        axes.errorbar(x, mean, spread, fmt="o", color=ACCENT, markersize=4, capsize=3)
    return label


def convergence(
    axes: Axes, settings: list[Setting], history: np.ndarray, validation: np.ndarray | None
) -> Axes:
    """Each setting's mean over the splits ± one std, up to the step at which the last stopped."""
    lines = []
    for column in range(len(settings)):
        curves = history[:, column].astype(float)
        end = 2 + np.flatnonzero(np.diff(curves).any(0)).max(initial=-1)
        steps, mean = np.arange(1, end + 1), curves.mean(0)[:end]
        spread = curves.std(0, ddof=1)[:end] if len(curves) > 1 else 0
        [line] = axes.plot(steps, mean, linewidth=1.2)
        colour = line.get_color()
        axes.fill_between(steps, mean - spread, mean + spread, color=colour, alpha=0.15, lw=0)
        if validation is not None:
            axes.plot(steps, validation[:, column, :end].mean(0), "--", color=colour, linewidth=1.2)
        lines.append(line)
    if (history > 0).all() and history.max() > 20 * history.min():
        axes.set_yscale("log")
    axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    axes.set_xlabel("Step")
    axes.set_ylabel("Objective" + ("" if validation is None else ", and validation loss (dashed)"))
    if 1 < len(settings) <= MOST_NAMED_CURVES:
        names = [setting_text(setting, brief=True) or "the defaults" for setting in settings]
        legend(axes, lines, names)
    return axes


def under_conditions(
    axes: Axes, name: str, rates: list[float], curves: dict[str, np.ndarray]
) -> dict[str, Any]:
    """Each of the `curves`, which are rates × runs, as its mean ± one std. Gives their lines."""
    lines = {}
    for label, values in curves.items():
        number, mean = len(axes.lines), values.mean(1)
        spread = values.std(1, ddof=1) if values.shape[1] > 1 else 0
        colour, marker = f"C{number}", _MARKERS[number % len(_MARKERS)]
        [lines[label]] = axes.plot(rates, mean, color=colour, marker=marker, ms=4, linewidth=1.2)
        axes.fill_between(rates, mean - spread, mean + spread, color=colour, alpha=0.13, lw=0)
    scale = _placed(axes, "x", rates, "")[1] if _suits_logarithms(np.array(rates)) else ""
    axes.set_xlabel(RATES[name].title + scale)
    return lines


def against_condition(
    axes: Axes | None,
    name: str,
    rates: list[float],
    curves: dict[str, np.ndarray],
    metric: str,
    title: str,
) -> Axes:
    """`under_conditions` as a plot of its own, with a legend if the curves have names."""
    axes = axes or new_axes()
    lines = under_conditions(axes, name, rates, curves)
    if any(lines):
        legend(axes, list(lines.values()), list(lines))
    axes.set_ylabel(metric_title(metric), parse_math=False)
    axes.set_title(title, parse_math=False)
    return axes


def legend(owner: Any, lines: list[Any], names: list[str], **options: Any) -> None:
    """On axes or a figure. matplotlib would read formulas, and skip a name that starts with _."""
    made = owner.legend(lines, [" "] * len(names), frameon=False, fontsize="small", **options)
    for text, name in zip(made.get_texts(), names, strict=True):
        text.set(text=name, parse_math=False)


def surface(axes: Axes, landscape: Landscape, keys: list[str]) -> Any:
    """A heat map of the mean over two keys, or coloured points if the settings form no grid.

    Darker is better, or else higher. Returns what a colour bar describes.
    """
    section = landscape.section(keys)
    colours = "Blues_r" if landscape.higher_is_better is False else "Blues"
    shown = section or landscape
    (x, x_label), (y, y_label) = (
        _placed(axes, side, along(shown.settings, key), key, evenly=section is not None)
        for side, key in zip("xy", keys, strict=True)
    )
    axes.set_xlabel(x_label, parse_math=False)
    axes.set_ylabel(y_label, parse_math=False)
    mean = shown.values.mean(0)
    if section is None:
        drawn: Any = axes.scatter(x, y, c=mean, cmap=colours, edgecolors=INK, linewidths=0.3)
        _ring(axes, x[shown.marked], y[shown.marked])
        return drawn
    table = np.empty((y.max() + 1, x.max() + 1))
    table[y, x] = mean
    drawn = axes.imshow(table, cmap=colours, origin="lower", aspect="auto")
    if max(table.shape) > _MOST_WRITTEN_CELLS:
        _ring(axes, x[shown.marked], y[shown.marked], colour="white")
    else:
        texts = [[f"{v:.3f}" for v in row] for row in table]
        write_cells(axes, drawn, texts, np.isin(table, mean[shown.marked]))
    return drawn


def write_cells(axes: Axes, image: Any, texts: list[list[str]], bold: np.ndarray) -> None:
    """Each cell's text on a heat map, in a colour that can be read on it."""
    colours = image.to_rgba(image.get_array())
    for (row, column), is_bold in np.ndenumerate(bold):
        *rgb, opacity = colours[row, column]
        is_dark = opacity > 0 and np.dot(rgb, (0.3, 0.6, 0.1)) < 0.5
        style = {"color": "white" if is_dark else INK, "weight": "bold" if is_bold else "normal"}
        axes.text(column, row, texts[row][column], style, ha="center", va="center", fontsize=8)


def _ring(axes: Axes, x: np.ndarray, y: np.ndarray, colour: str = INK) -> None:
    axes.plot(x, y, "o", markersize=10, markerfacecolor="none", markeredgecolor=colour)


def _placed(
    axes: Axes, side: str, values: list[Any], key: str, *, evenly: bool = False
) -> tuple[np.ndarray, str]:
    """Each value's place on the axis `side`, which gets its ticks and scale, and its label."""
    axis, numeric = axes.xaxis if side == "x" else axes.yaxis, are_numbers(values)
    inches = (axes.bbox.width if side == "x" else axes.bbox.height) / axes.figure.dpi
    values = values if numeric else ["None" if v is None else value_text(v) for v in values]
    distinct = sorted(set(values)) if numeric else list(dict.fromkeys(values))
    if numeric and not evenly:
        places, ticks = np.array(values, float), np.array(distinct, float)
        if _suits_logarithms(ticks):
            axes.set(**{f"{side}scale": "log"})
            key = f"{key} (log scale)"
            # matplotlib's own labels are formulas, which a report does not let it read.
            axis.set_major_formatter("{x:g}")
            axis.set_ticks([], minor=True)
            steps = (1,) if ticks[-1] > 100 * ticks[0] else (1, 3)
            axis.set_major_locator(LogLocator(subs=steps, numticks=max(int(1.7 * inches), 4)))
        if len(ticks) > 2 * _MOST_TICKS or _would_collide(ticks):
            return places, key
    else:
        places = np.array([distinct.index(value) for value in values])
        ticks = np.arange(len(distinct))
        axes.set(**{f"{side}lim": (-0.5, len(distinct) - 0.5)})
    step = math.ceil(len(distinct) / _MOST_TICKS) if numeric else 1
    labels = [
        three_digits(value) if type(value) is float else str(value) for value in distinct[::step]
    ]
    crowded = side == "x" and len("".join(labels)) > 8 * inches
    slant: dict[str, Any] = {"rotation": 40, "ha": "right"} if crowded else {}
    axis.set_ticks(ticks[::step], labels, parse_math=False, **slant)
    axis.set_ticks([], minor=True)
    return places, key


def _suits_logarithms(ordered: np.ndarray) -> bool:
    """Whether the values are spread more evenly on a log scale, and span enough to need one."""
    if len(ordered) < 3 or ordered[0] <= 0 or ordered[-1] < 10 * ordered[0]:
        return False
    return _unevenness(np.log(ordered)) < _unevenness(ordered)


def _unevenness(ordered: np.ndarray) -> float:
    even = np.linspace(ordered[0], ordered[-1], len(ordered))
    return float(np.abs(ordered - even).mean() / np.ptp(ordered))


def _would_collide(ordered: np.ndarray) -> bool:
    places = np.log(ordered) if _suits_logarithms(ordered) else ordered
    return len(places) > 1 and np.diff(places).min() < np.ptp(places) / (2 * _MOST_TICKS)
