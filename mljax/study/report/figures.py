"""A report's heat map, critical-difference diagrams and curves."""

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
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.layout_engine import ConstrainedLayoutEngine
from scipy import stats

from mljax.evaluation import plots
from mljax.evaluation.plots import ACCENT, INK
from mljax.study.analysis.rank_tests import Ranking
from mljax.study.analysis.robustness import Curve
from mljax.study.report.elements import Figure

_NEAR_TO_FAR = LinearSegmentedColormap.from_list("gap", [ACCENT, "#f3f7fc"])
_CELL_INCHES = 0.95, 0.3
_COLUMN_LETTERS = 12
_MOST_COLUMNS = 8
_MOST_LEARNERS = 30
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
    title: str
    landscape: plots.Landscape


def diagram_legend(alpha: float) -> str:
    return (
        "In a diagram of mean ranks the best is on the left, and a bar joins learners that are not "
        f"told apart at α = {alpha:g} (Friedman, then Nemenyi)."
    )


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
        caption = f"{title}: mean ranks over {ranking.data_sets} data sets."
        return _rendered(figure, name, caption)


def heat_map(
    title: str, data: list[str], labels: list[str], means: np.ndarray, higher: bool, note: str
) -> Figure:
    """A heat map of data sets × learners, coloured by each mean's distance from its set's best."""
    signed = means if higher else -means
    gaps = np.fmax.reduce(signed, axis=1, keepdims=True) - signed
    places = np.nan_to_num(gaps, nan=np.nanmax(gaps))
    order = np.lexsort((places.mean(0), stats.rankdata(places, axis=1).mean(0)))[:_MOST_LEARNERS]
    gaps, means, names = gaps[:, order], means[:, order], [labels[j] for j in order]
    # One hopeless learner must not leave all the others the same colour.
    known = gaps[np.isfinite(gaps)]
    widest = min(known.max(), 2 * np.quantile(known, 0.75) or np.inf) or 0.01
    rows, columns = data, names
    if len(names) > max(len(data), _MOST_COLUMNS):
        rows, columns, gaps, means = names, data, gaps.T, means.T
    with _style():
        width, height = _CELL_INCHES[0] * len(columns), _CELL_INCHES[1] * len(rows)
        figure = matplotlib.figure.Figure(figsize=(width, height))
        axes = figure.add_axes((0, 0, 1, 1))
        image = axes.imshow(gaps, cmap=_NEAR_TO_FAR, vmin=0, vmax=widest, aspect="auto")
        texts = [["–" if np.isnan(mean) else f"{mean:.3f}" for mean in row] for row in means]
        plots.write_cells(axes, image, texts, gaps == 0)
        is_long = any(len(word) > _COLUMN_LETTERS for name in columns for word in name.split())
        slant: dict[str, Any] = {"rotation": 30, "ha": "left", "rotation_mode": "anchor"}
        if not is_long:
            columns, slant = [textwrap.fill(name, _COLUMN_LETTERS) for name in columns], {}
        axes.xaxis.tick_top()
        axes.set_xticks(range(len(columns)), columns, **slant)
        axes.set_yticks(range(len(rows)), rows)
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        strip = axes.inset_axes((0, -0.22 / height, min(2.4 / width, 1), 0.1 / height))
        extend = "max" if known.max() > widest else "neither"
        bar = figure.colorbar(image, strip, orientation="horizontal", extend=extend)
        bar.ax.locator_params(nbins=3)
        bar.ax.tick_params(labelsize=8)
        lines = [f"{title}: gap to the data set's best", *textwrap.wrap(note, 70)]
        bar.set_label("\n".join(lines), fontsize=8, loc="left")
        some = f" Only the best {len(order)} are shown." if len(order) < len(labels) else ""
        caption = (
            f"Mean {title} ({'higher' if higher else 'lower'} is better), with the learners in "
            f"order of mean rank. The best on each data set is in bold.{some}"
        )
        return _rendered(figure, "overview", caption)


def curves(name: str, title: str, caption: str, parameter: str, panels: list[Panel]) -> Figure:
    """In each panel, the mean over splits against a hyperparameter."""
    with _style():
        figure, each = _panels(title, [panel.title for panel in panels])
        for axes, panel in zip(each, panels, strict=True):
            figure.supxlabel(plots.curve(axes, panel.landscape, parameter), fontsize=9)
        return _rendered(figure, name, caption)


def under_conditions(
    name: str, title: str, caption: str, curve: Curve, panels: dict[str, dict[str, np.ndarray]]
) -> Figure:
    """In each data set's panel, each learner's mean and spread against a condition."""
    labels = list(dict.fromkeys(label for values in panels.values() for label in values))
    with _style():
        figure, each = _panels(title, list(panels), (3, 2.4))
        for axes, values in zip(each, panels.values(), strict=True):
            # A learner keeps its colour in a panel that lacks another.
            missing = np.full((len(curve.rates), 1), np.nan)
            curves = {label: values.get(label, missing) for label in labels}
            lines = plots.under_conditions(axes, curve.name, curve.rates, curves)
            figure.supxlabel(axes.get_xlabel(), fontsize=9)
            axes.set_xlabel("")
        place = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "ncols": -(-len(labels) // 14)}
        plots.legend(figure, list(lines.values()), labels, **place)
        return _rendered(figure, name, caption)


def _panels(
    title: str, titles: list[str], inches: tuple[float, float] = (2.5, 2)
) -> tuple[matplotlib.figure.Figure, list[Axes]]:
    rows = math.ceil(len(titles) / (3 if len(titles) <= 9 else 4))
    columns = math.ceil(len(titles) / rows)
    size = max(inches[0] * columns, 4), inches[1] * rows + 0.7
    layout = ConstrainedLayoutEngine(h_pad=0.08, w_pad=0.08)
    figure = matplotlib.figure.Figure(figsize=size, layout=layout)
    figure.suptitle(title, weight="bold", fontsize=9)
    for i, text in enumerate(titles):
        axes = figure.add_subplot(rows, columns, i + 1)
        axes.set_title(text, fontsize=9)
        axes.tick_params(labelsize=8)
        axes.locator_params(axis="y", nbins=4)
    return figure, figure.axes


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
