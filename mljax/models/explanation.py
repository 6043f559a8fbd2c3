"""What `explain` returns: a value for each feature and label, as tables and as a heat map."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from mljax import checks
from mljax.messages.escaping import shortened

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_MOST_DRAWN = 60  # Along one side of a heat map.
_MOST_WRITTEN = 14
_CELL_INCHES = 0.3, 0.17
_TITLES = {
    "weight": "Weight",
    "label_weight": "Label weight v",
    "importance": "Fall in correlation",
}


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """What a model's labels depend on.

    Attributes:
        kind: "weight", "label_weight" or "importance".
        values: Features × labels. For label weights it is vᵀ, whose features are the labels.
        feature_names: Those of its rows.
        label_names: Those of its columns.
        description: What the values are, in words.
    """

    kind: Literal["weight", "label_weight", "importance"]
    values: np.ndarray
    feature_names: tuple[str, ...]
    label_names: tuple[str, ...]
    description: str

    def to_frame(self) -> "pd.DataFrame":
        """All the values, with a row for each feature and a column for each label."""
        import pandas as pd

        return pd.DataFrame(self.values, list(self.feature_names), list(self.label_names))

    def strongest(self, top: int = 10) -> "pd.DataFrame":
        """Each label's `top` features, as rows of `label`, `rank`, `feature` and the value.

        Weights go by their size, and keep their sign. Values of 0 are left out, and so are
        importances below it.
        """
        import pandas as pd

        records = [
            (name, rank, self.feature_names[row], float(self.values[row, label]))
            for label, name in enumerate(self.label_names)
            for rank, row in enumerate(self._strongest(label, top), start=1)
        ]
        return pd.DataFrame(records, columns=["label", "rank", "feature", self.kind])

    def _strongest(self, label: int, top: int) -> np.ndarray:
        strengths = self._strengths(self.values[:, label])
        rows = np.argsort(-strengths, kind="stable")[: checks.size(top, "top")]
        return rows[strengths[rows] > 0]

    def _strengths(self, values: np.ndarray) -> np.ndarray:
        return np.nan_to_num(values if self.kind == "importance" else np.abs(values))

    def plot(self, top: int = 10, *, ax: "Axes | None" = None) -> "Axes":
        """Draw a signed heat map of the features that are among any label's `top`, or of all of v.

        It has at most 60 rows and columns, and its axes say so if there are more.
        """
        from matplotlib import colormaps

        from mljax.evaluation import plots

        rows, columns = self._drawn(top)
        values = self.values[np.ix_(rows, columns)]
        reach = np.abs(np.nan_to_num(values)).max() or 1
        ax = ax or plots.new_axes(inches(self, top))
        colours = colormaps["RdBu_r"].with_extremes(bad="0.8")
        image = ax.imshow(values, colours, vmin=-reach, vmax=reach, aspect="auto")
        title = _TITLES[self.kind] + (" (grey: not measured)" if np.isnan(values).any() else "")
        ax.figure.colorbar(image, ax=ax, label=title, aspect=30)
        text: dict[str, Any] = {"parse_math": False, "fontsize": 8}
        names = [shortened(marked(self.feature_names[row]), 40) for row in rows]
        ax.set_yticks(range(len(rows)), names, **text)
        names = [shortened(self.label_names[column]) for column in columns]
        ax.set_xticks(range(len(columns)), names, rotation=90, **text)
        is_square = self.kind == "label_weight"
        if is_square and len(rows) <= _MOST_WRITTEN:
            texts = [[f"{value:.2f}" for value in row] for row in values]
            plots.write_cells(ax, image, texts, np.zeros(values.shape, bool))
        side = "Label whose clusters are weighted" if is_square else "Feature"
        ax.set_ylabel(_counted(side, len(rows), len(self.feature_names)))
        ax.set_xlabel(_counted("Label", len(columns), len(self.label_names)))
        return ax

    def _drawn(self, top: int) -> tuple[np.ndarray, np.ndarray]:
        strengths = self._strengths(self.values)
        columns = np.sort(np.argsort(-strengths.max(0), kind="stable")[:_MOST_DRAWN])
        if self.kind == "label_weight" and self.feature_names == self.label_names:
            return columns, columns
        # Every label's first feature comes before any label's second.
        ranked = (pair for label in columns for pair in enumerate(self._strongest(label, top)))
        rows = np.array(list(dict.fromkeys(row for _, row in sorted(ranked))) or [0])[:_MOST_DRAWN]
        shares = strengths[np.ix_(rows, columns)]
        return rows[np.lexsort((-shares.max(1), shares.argmax(1)))], columns

    def __repr__(self) -> str:
        sizes = f"features={len(self.feature_names)}, labels={len(self.label_names)}"
        return f"Explanation({self.kind!r}, {sizes})"


def inches(explanation: Explanation, top: int) -> tuple[float, float]:
    """The size of a figure that holds its heat map."""
    rows, columns = explanation._drawn(top)
    width = _CELL_INCHES[0] * (1.5 if len(columns) <= _MOST_WRITTEN else 1)
    return 4.5 + width * len(columns), 2.8 + _CELL_INCHES[1] * len(rows)


def marked(name: str) -> str:
    """A run of characters that ends a word differs from one that does not by a space."""
    return name[:-1] + "␣" if name.endswith(" ") else name


def _counted(title: str, shown: int, total: int) -> str:
    return title if shown == total else f"{title} (the strongest {shown} of {total:,})"
