"""A study's run times: which setting each competitor is timed with, and what was measured."""

import math
from collections import Counter
from itertools import product

import numpy as np

from mljax.evaluation.axes import setting_text
from mljax.evaluation.choice import best_setting
from mljax.study.analysis.study_results import Entry, Results
from mljax.study.store import Document

STEPS = ("fit", "predict")


def usual_setting(results: Results, data: str, entry: Entry) -> int:
    """The number of the entry's own setting, or of the one that is chosen most often."""
    cell = results.cells[data, entry.learner]
    if "chosen" in cell:
        return Counter(cell["chosen"]).most_common(1)[0][0]
    if entry.selection != "test":
        return entry.index
    values = np.array(cell["metrics"][results.headline], float)
    return best_setting(values, results.metrics[results.headline]) or 0


def of_entry(results: Results, data: str, entry: Entry) -> Document | None:
    """What was measured of that setting, with the hardware, if it has been timed."""
    timed = results.whole_cells.get((data, entry.learner), {}).get("run_times", {})
    for found in timed.get("settings", ()):
        if found["setting"] == usual_setting(results, data, entry):
            return found | {"hardware": timed["hardware"]}
    return None


def seconds(results: Results, data: str, step: str) -> list[str]:
    """Each entry's time to "fit" or "predict", to three digits."""
    times = (of_entry(results, data, entry) for entry in results.entries)
    return [_three_digits(found[f"{step}_seconds"]) if found else "–" for found in times]


def records(results: Results) -> list[Document]:
    """A record for each data set and entry that has been timed."""
    timed = []
    for data, entry in product(results.data, results.entries):
        if found := of_entry(results, data, entry):
            setting = setting_text(results.cells[data, entry.learner]["settings"][found["setting"]])
            timed.append({"data": data, "learner": entry.learner} | found | {"setting": setting})
    return timed


def hardware(results: Results) -> str:
    """That of the run times. It is empty if there are none."""
    return " and ".join(dict.fromkeys(found["hardware"] for found in records(results)))


def _three_digits(seconds: float) -> str:
    return f"{seconds:.{max(2 - math.floor(math.log10(seconds or 1)), 0)}f}"
