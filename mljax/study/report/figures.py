"""Critical-difference diagrams and hyperparameter curves."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib.figure
import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.layout_engine import ConstrainedLayoutEngine

from mljax.study.report.elements import Figure
from mljax.study.results import value_text
from mljax.study.standings import Ranking

INK, ACCENT = "#1c2128", "#0b5cad"
STYLE = {
    "font.size": 9,
    "text.parse_math": False,  # A name with dollar signs is not a formula.
    "svg.fonttype": "none",
    "svg.hashsalt": "mljax",  # The same results give the same bytes.
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
}


class Panel(NamedTuple):
    """`values` is splits × the hyperparameter's values."""

    title: str
    values: np.ndarray


def critical_difference(name: str, title: str, ranking: Ranking, note: str = "") -> Figure:
    """Demšar's diagram: learners on an axis of mean rank, with a bar for each of the groups."""
    assert ranking.nemenyi is not None and ranking.nemenyi.critical_difference is not None
    ranks, length = ranking.nemenyi.mean_ranks, ranking.nemenyi.critical_difference
    k, order = len(ranks), np.argsort(ranks, kind="stable")
    # y counts lines of text down from the axis. The better half is named on the left.
    first_name, half, margin = 1.1 + 0.5 * len(ranking.groups), (k + 1) // 2, 0.04 * (k - 1)
    top, bottom = -3.6, first_name + half
    with _style():
        figure = matplotlib.figure.Figure(figsize=(min(3.4 + 0.1 * k, 7), 0.2 * (bottom - top)))
        axes = figure.add_axes((0, 0, 1, 1), xlim=(1, max(k, 1 + length)), ylim=(bottom, top))
        axes.set_axis_off()
        middle = float(np.mean(axes.get_xlim()))
        axes.text(middle, top, title, ha="center", weight="bold")
        _line(axes, [1, k], [0, 0])
        for tick in range(1, k + 1, math.ceil(k / 20)):
            _line(axes, [tick, tick], [0, -0.3])
            axes.text(tick, -0.55, str(tick), ha="center")
        _line(axes, [1, 1 + length], [-1.9, -1.9], marker="|")
        ruler = f"CD = {length:.2f} (α = {ranking.alpha:g})"
        axes.text(1, -2.3, ruler, fontsize=8)
        for place, j in enumerate(order):
            left = place < half
            y = first_name + (place if left else k - 1 - place)
            end = 1 - margin if left else k + margin
            _line(axes, [ranks[j], ranks[j], end], [0, y, y], gid=f"learner-{j}")
            label = f"{ranking.labels[j]} ({ranks[j]:.2f})"
            x = end - margin / 2 if left else end + margin / 2
            axes.text(x, y, label, ha="right" if left else "left", va="center")
        for i, group in enumerate(ranking.groups):
            members, y = ranks[list(group)], 0.6 + 0.5 * i
            # A bar overhangs its ends, but never so far as to touch a learner outside the group.
            outside = np.abs(np.delete(ranks, group)[:, None] - members)
            overhang = min(margin / 3, outside.min(initial=np.inf) / 2)
            ends = [members.min() - overhang, members.max() + overhang]
            _line(axes, ends, [y, y], color=ACCENT, linewidth=3, gid=f"group-{i}")
        if note:
            axes.text(middle, bottom, textwrap.fill(note, 95), ha="center", va="top", fontsize=7)
        caption = (
            f"{title}: mean ranks over {ranking.data_sets} data sets, best on the left. "
            + ("A bar joins learners not told apart" if ranking.groups else "All pairs differ")
            + f" at α = {ranking.alpha:g} (Friedman, then Nemenyi). {note}"
        )
        return _rendered(figure, name, caption.strip())


def curves(
    name: str, title: str, caption: str, parameter: str, ticks: list[Any], panels: list[Panel]
) -> Figure:
    """In each panel, the mean over splits against a hyperparameter, with ± one std around it."""
    rows = math.ceil(len(panels) / (3 if len(panels) <= 9 else 4))
    columns = math.ceil(len(panels) / rows)
    numeric = all(type(tick) in (int, float) for tick in ticks)
    order = np.argsort(ticks) if numeric else np.arange(len(ticks))
    x = np.array(ticks, float)[order] if numeric else order
    labels = [f"{ticks[i]:.3g}" if type(ticks[i]) is float else value_text(ticks[i]) for i in order]
    if numeric and x[0] > 0 and np.diff(x).max() > 5 * np.diff(x).min():
        x, parameter = np.log(x), f"{parameter} (log scale)"
    shown = slice(None, None, math.ceil(len(x) / 10) if numeric else 1)
    crowded = len("".join(labels[shown])) > 20
    slant: dict[str, Any] = {"rotation": 40, "ha": "right"} if crowded else {}
    with _style():
        size = max(2.5 * columns, 4), 2 * rows + 0.7
        layout = ConstrainedLayoutEngine(h_pad=0.08, w_pad=0.08)
        figure = matplotlib.figure.Figure(figsize=size, layout=layout)
        figure.suptitle(title, weight="bold", fontsize=9)
        figure.supxlabel(parameter, fontsize=9)
        for i, panel in enumerate(panels):
            axes = figure.add_subplot(rows, columns, i + 1)
            values = panel.values[:, order]
            mean = values.mean(axis=0)
            spread = values.std(axis=0, ddof=1) if len(values) > 1 else 0 * mean
            if numeric:
                axes.fill_between(x, mean - spread, mean + spread, color=ACCENT, alpha=0.15, lw=0)
                axes.plot(x, mean, "o-", color=ACCENT, markersize=3, linewidth=1.2)
            else:
                axes.errorbar(x, mean, spread, fmt="o", color=ACCENT, markersize=4, capsize=3)
                axes.set_xlim(-0.5, len(x) - 0.5)
            axes.set_title(panel.title, fontsize=9)
            axes.set_xticks(x[shown], labels[shown], **slant)
            axes.tick_params(labelsize=8)
            axes.locator_params(axis="y", nbins=4)
        return _rendered(figure, name, caption)


def _line(axes: Axes, x: list[Any], y: list[Any], **style: Any) -> None:
    axes.plot(x, y, **{"color": INK, "linewidth": 0.8, "clip_on": False, **style})


@contextmanager
def _style() -> Iterator[None]:
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        # The SVG keeps such a character as text, for the browser's fonts to draw.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def _rendered(figure: matplotlib.figure.Figure, name: str, caption: str) -> Figure:
    svg, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(svg, format="svg", bbox_inches="tight", metadata={"Date": None})
    figure.set_layout_engine("none")  # Laying out is the slow part, so keep the first one.
    figure.savefig(pdf, format="pdf", bbox_inches="tight", metadata={"CreationDate": None})
    return Figure(name, caption, svg.getvalue(), pdf.getvalue())
