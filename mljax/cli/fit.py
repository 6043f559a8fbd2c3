"""`mljax fit`: from a data file to a model file."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import mljax
from mljax import learners as registry
from mljax._text import one_line
from mljax.cli import compile_cache, destination, interrupts, parsing, resources
from mljax.cli.reading import with_reader_options
from mljax.cli.terminal import tell

if TYPE_CHECKING:
    from mljax.data import Dataset
    from mljax.models.training import Choice


@with_reader_options
def fit(
    data: Annotated[str, typer.Argument(metavar="DATA", help="A catalog name or a file.")],
    learner: Annotated[
        str, typer.Option(metavar="NAME", help=f"One of {', '.join(registry.NAMES)}.")
    ],
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The model file to write.")],
    grid: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=VALUE,...",
            help="Values to choose from on held-out rows, as in k=3,5,7. One value fixes the "
            "hyperparameter. Repeatable.",
        ),
    ] = None,
    by: Annotated[
        str, typer.Option(metavar="METRIC", help="The metric that chooses from the grid.")
    ] = "micro_f1",
    scale: Annotated[
        str | None,
        typer.Option(metavar="KIND", help="standard, minmax or maxabs, kept in the model."),
    ] = None,
    seed: Annotated[
        int, typer.Option(min=0, max=2**32 - 1, help="Decides holdouts and randomised learners.")
    ] = 0,
    memory: resources.Memory = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Fit a learner on all rows, and save it for `mljax predict`."""
    from mljax.evaluation import grid as grids
    from mljax.evaluation import scaling
    from mljax.metrics.registry import resolve
    from mljax.models import convergence, storage, training

    name, values = parsing.learner(learner), parsing.grid(grid or [])
    settings, criterion = grids.expand(registry.get(name), values), resolve(by).name
    scaling.check(scale)
    target = destination.checked(out, [data, reading.get("xml")])
    if target.exists() and target.stat().st_size and not storage.is_model_file(target):
        raise ValueError(f"--out {out} exists and is not a model. Remove it, or give another name.")
    dataset = _load(data, reading)
    compile_cache.enable()

    setting = settings[0]
    options: dict[str, Any] = {"scale": scale, "seed": seed}
    if len(settings) > 1:
        tell(f"Trying {len(settings)} settings on {training.HOLDOUTS} holdouts.")
        choose = partial(training.choose, name, dataset, values, by=by, **options)
        choice = _wait_for("Choosing", lambda progress: choose(progress=progress), memory)
        _show(choice, f"Mean over {training.HOLDOUTS} holdouts of 20% of the rows", criterion)
        setting = settings[choice.best]
    model = _wait_for("Fitting", lambda _: training.fit(name, dataset, setting, **options), memory)
    if text := convergence.complaint(name, model.params, model.label_names):
        warnings.warn(text, stacklevel=1)
    storage.save(target, model)
    (rows, features), labels = dataset.x.shape, len(model.label_names)
    print(
        f"Saved {out}: {registry.NAMES[name]}{f' ({_text(setting)})' * bool(setting)}, fitted "
        f"on {rows:,} rows, {features:,} features and {labels:,} labels."
    )


def _wait_for(title: str, work: Callable[[Callable], Any], memory: int | None) -> Any:
    """`work(progress)` within the budget, under a progress bar, until it ends or Ctrl-C."""
    from mljax.cli.progress import progress_bar

    def within_budget() -> Any:
        with mljax.memory_budget(memory):  # It holds only in the thread that enters it.
            return work(lambda done, total: bar.update(task, completed=done, total=total))

    try:
        with progress_bar() as bar:
            task = bar.add_task(title, total=None)
            return interrupts.in_background(within_budget)
    except KeyboardInterrupt:
        tell("Stopped.")
        interrupts.exit_now(130)


def _load(data: str, reading: dict[str, Any]) -> "Dataset":
    import numpy as np

    from mljax.data import load
    from mljax.data.errors import counted

    if reading.get("missing") == "impute":
        reading = {**reading, "missing": "keep"}  # Each holdout fills from its own training rows.
    dataset = load(data, need_labels=True, sparse=True, **reading)
    if gaps := int(np.isnan(dataset.x.data).sum()):
        tell(f"Filling {counted(gaps, 'missing value')} with training means.")
    return dataset


def _show(choice: "Choice", title: str, metric: str) -> None:
    from mljax.cli import tables

    cells = [
        f"{value:.3f}{tables.BEST * (i == choice.best)}"
        for i, value in enumerate(choice.validation)
    ]
    columns = {metric: cells}
    if not choice.converged.all():
        columns["converged"] = ["yes" if converged else "no" for converged in choice.converged]
    tables.print_table(f"{title} ({tables.BEST} chosen)", [*map(_text, choice.settings)], columns)


def _text(setting: dict[str, Any]) -> str:
    return one_line(", ".join(f"{key}={value}" for key, value in setting.items()))
