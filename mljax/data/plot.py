"""A figure of a set's label frequencies beside its signed label correlations."""

import io
import warnings
from collections.abc import Callable
from pathlib import Path

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from mljax.data.dataset import Dataset
from mljax.data.errors import DataError, DataNotice
from mljax.data.files import write_atomically
from mljax.data.summary import label_correlation, label_shares
from mljax.messages.escaping import shortened

FORMATS = ("png", "svg", "pdf")
MAX_NAMED, MAX_DRAWN = 80, 1000
# A "$" in a label's name is a dollar sign, and SVG text is left to the viewer's fonts.
_STYLE = {"text.parse_math": False, "svg.fonttype": "none", "font.size": 9}


def file_format(path: Path) -> str:
    if (suffix := path.suffix[1:].lower()) not in FORMATS:
        raise DataError(f"The plot's file must end in .png, .svg or .pdf, but is {str(path)!r}.")
    return suffix


def save(data: Dataset, path: Path) -> None:
    write(path, lambda: _draw(data))


def write(path: Path, draw: Callable[[], Figure]) -> None:
    image = io.BytesIO()
    with (
        matplotlib.style.context(["default", _STYLE]),
        warnings.catch_warnings(record=True) as seen,
    ):
        warnings.simplefilter("always")
        draw().savefig(image, format=file_format(path), dpi=150, bbox_inches="tight")
    write_atomically(path, image.getvalue())
    # One notice, where matplotlib gives one for each character.
    if file_format(path) != "svg" and any("missing from font" in str(w.message) for w in seen):
        message = "The font lacks some characters of the names. An .svg plot keeps them."
        warnings.warn(message, DataNotice, stacklevel=2)


def _draw(data: Dataset) -> Figure:
    if data.y is None:
        raise DataError(f"{data.name} is unlabelled, so there are no labels to plot.")
    share = label_shares(data.y, data.known)
    order = np.argsort(-share, kind="stable")[:MAX_DRAWN]
    count = len(order)
    side = float(np.clip(0.13 * count, 4, 10.4)) if count <= MAX_NAMED else 7
    # Fixed boxes of one height, so that each bar lines up with its row of the matrix.
    width, gap = side + 3.6, 0.2
    figure = Figure(figsize=(width, side))
    bars = figure.add_axes((0, 0, 3 / width, 1))
    matrix = figure.add_axes(((3 + gap) / width, 0, side / width, 1))
    scale = figure.add_axes(((3 + 2 * gap + side) / width, 0.2, 0.15 / width, 0.6))

    bars.barh(range(count), share[order], 0.75 if count <= MAX_NAMED else 1, color="#4878a8")
    bars.set(ylim=(count - 0.5, -0.5), xlim=(0, None), xlabel="Share of rows")
    bars.xaxis.set_major_formatter(PercentFormatter(1))
    bars.locator_params(axis="x", nbins=4)
    bars.spines[["top", "right"]].set_visible(False)
    among = f", the {count:,} commonest" if count < len(share) else ""
    bars.set_title(f"Label frequencies in {shortened(data.name)}{among}", loc="left")

    known = None if data.known is None else data.known[:, order]
    correlation = label_correlation(data.y[:, order], known)
    np.fill_diagonal(correlation, np.nan)  # always 1, and it would outshine the rest
    colours = matplotlib.colormaps["RdBu_r"].with_extremes(bad="0.8")
    # Symmetric, so that white is zero, and no wider than needed: correlations are often weak.
    reach = max(0.1, np.ceil(10 * np.abs(np.nan_to_num(correlation)).max()) / 10)
    image = matrix.imshow(correlation, colours, vmin=-reach, vmax=reach, aspect="auto")
    matrix.set_yticks([])
    matrix.set_title("Correlation (grey: itself, or constant)", loc="left")
    figure.colorbar(image, scale, ticks=np.linspace(-reach, reach, 5))
    _name_labels(bars, matrix, [shortened(data.label_names[k]) for k in order])
    return figure


def _name_labels(bars: Axes, matrix: Axes, names: list[str]) -> None:
    if len(names) > MAX_NAMED:
        bars.set_ylabel("Labels, from the commonest")
        matrix.set_xlabel("Labels, from the commonest")
        return
    size = 9 if len(names) <= 25 else 7
    bars.set_yticks(range(len(names)), names, fontsize=size)
    matrix.set_xticks(range(len(names)), names, fontsize=size, rotation=90)
