"""`mljax fit`: from a data file to a model file."""

import stat
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import mljax
from mljax import learners as registry
from mljax.cli import compile_cache, destination, interrupts, parsing, resources
from mljax.cli.reading import with_reader_options
from mljax.cli.terminal import tell
from mljax.data.errors import counted
from mljax.messages.escaping import joined, one_line
from mljax.runtime.sparsity import are_many_labels

if TYPE_CHECKING:
    from mljax.data import Dataset
    from mljax.learners.contract import Learner
    from mljax.models.training import Choice

_ESTIMATED = ("micro_f1", "micro_precision", "micro_recall", "label_f1", "subset_accuracy")


@with_reader_options
def fit(
    data: Annotated[str, typer.Argument(metavar="DATA", help="A catalog name or a file.")],
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The model file to write.")],
    learner: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help=f"One of {', '.join(registry.NAMES)}. The default is auto, or lazy_ridge if auto "
            "cannot hold the labels.",
        ),
    ] = None,
    optimize: Annotated[
        str | None,
        typer.Option(
            metavar="METRIC",
            help="What the decisions of auto aim at, by default micro_f1. For lp and cml, "
            "example_f1 or subset_accuracy.",
        ),
    ] = None,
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
    threshold: Annotated[
        str | None,
        typer.Option(
            metavar="RULE",
            help="A rule such as pcut or precision:0.9, in place of the learner's own.",
        ),
    ] = None,
    seed: Annotated[
        int, typer.Option(min=0, max=2**32 - 1, help="Decides holdouts and randomised learners.")
    ] = 0,
    memory: resources.Memory = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Fit a learner on all rows, and save it for `mljax predict`."""
    from mljax.evaluation import copies, pipeline
    from mljax.evaluation import grid as grids
    from mljax.learners.adapter import as_learner
    from mljax.metrics.registry import resolve
    from mljax.models import storage, training
    from mljax.runtime.budget import OverBudget

    method = as_learner(parsing.learner("auto" if learner is None else learner))
    values = parsing.grid(grid or [], threshold)
    if optimize is not None:
        if not method.takes("optimize") or threshold or values.keys() & {"optimize", "threshold"}:
            raise ValueError(
                "--optimize is for the own decisions of auto, lp and cml. With another --learner "
                f"or a --threshold, use --threshold best:{one_line(optimize)}. Give it only once."
            )
        values["optimize"] = [optimize]
    settings, criterion = grids.expand(method, values).settings, resolve(by).name
    for setting in settings:
        pipeline.checked(method, scale, False, grids.without_rule(method, setting, threshold)[1])
    target = destination.checked(out, [data, reading.get("xml"), reading.get("labels_file")])
    if target.exists() and target.stat().st_size and not storage.is_model_file(target):
        raise ValueError(f"--out {out} exists and is not a model. Remove it, or give another name.")
    dataset = _load(data, reading)
    compile_cache.enable()
    copies.warn_of_near_copies(dataset)

    setting = settings[0]
    options: dict[str, Any] = {"scale": scale, "threshold": threshold, "seed": seed}
    if len(settings) > 1:
        tell(f"Trying {len(settings)} settings on {training.HOLDOUTS} holdouts.")
        choose = partial(training.choose, method, dataset, values, by=by, **options)
        choice = _wait_for("Choosing", lambda progress: choose(progress=progress), memory)
        _show(choice, f"Mean over {training.HOLDOUTS} holdouts of 20% of the rows", criterion)
        setting = settings[choice.best]

    def trained(chosen: "Learner") -> Any:
        return _wait_for(
            "Fitting", lambda _: training.fit(chosen, dataset, setting, **options), memory
        )

    try:
        model = trained(method)
    except OverBudget:
        if learner is not None or values or not are_many_labels(dataset.y):
            raise
        model = trained(method := as_learner("lazy_ridge"))
        size = "{1:,} labels for {0:,} rows".format(*dataset.y.shape)
        tell(f"Used lazy_ridge, since auto cannot hold {size} within the memory budget.")
    storage.save(target, model)
    (rows, features), labels = dataset.x.shape, len(model.label_names)
    title = method.title
    if model.setting:
        title += f" ({_text(model.setting)})"
    if model.threshold is not None:
        title += f" with the threshold rule {model.threshold}"
    print(
        f"Saved {out}: {title}, fitted on {counted(rows, 'row')}, {counted(features, 'feature')} "
        f"and {counted(labels, 'label')}.",
        flush=True,
    )
    if held := storage.held(model, method):
        others = target.stat().st_mode & (stat.S_IRGRP | stat.S_IROTH)
        access = "Its mode lets other users read it" if others else "Only you can read it"
        print(f"It holds {joined(held)}. {access}.", flush=True)
    if method.name == "auto":
        shares = mljax.auto.members(model.params).items()
        print("Members: " + (", ".join(f"{name} {share:.1%}" for name, share in shares) or "none"))
        _estimate(method, dataset, setting, options, memory, was_chosen=len(settings) > 1)


def _estimate(
    method: "Learner",
    dataset: "Dataset",
    setting: dict[str, Any],
    options: dict[str, Any],
    memory: int | None,
    *,
    was_chosen: bool,
) -> None:
    """The model is saved by now, so this can fail or be stopped at no loss."""
    from mljax.metrics.registry import resolve
    from mljax.models.estimate import held_out

    names = list(dict.fromkeys([setting.get("optimize", _ESTIMATED[0]), *_ESTIMATED]))
    work = partial(held_out, method, dataset, setting, names, **options)
    try:
        estimate = _wait_for("Estimating", lambda progress: work(progress=progress), memory)
    except (ValueError, MemoryError) as error:
        tell(f"Its quality cannot be estimated. {error}")
        return
    rows = counted(estimate.rows, "held-out row")
    whose = "" if dataset.groups is None else " of unseen groups"
    print(f"Quality on {rows}{whose}, ± a standard error, beside the prior's:")
    for name, (value, spread) in estimate.values.items():
        width, prior = max(map(len, estimate.values)), estimate.prior[name]
        print(f"  {name:<{width}}  {value:.3f} ± {spread:.3f}  prior {prior:.3f}")
    aim = resolve(names[0])
    gain = estimate.values[names[0]][0] - estimate.prior[names[0]]
    if not (gain > 0 if aim.higher_is_better else gain < 0):
        tell(f"Warning: In {aim.name}, it does not beat the prior, which ignores the features.")
    if not estimate.has_learned:
        tell(
            "Warning: It seems that nothing was learned: its scores for held-out rows are not "
            "clearly better than chance."
        )
    if was_chosen:
        print("These rows also helped to choose from the grid, so expect a little less.")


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
    from mljax.data import load, missing

    if reading.get("missing") == "impute":
        reading = {**reading, "missing": "keep"}  # Each holdout fills from its own training rows.
    dataset = load(data, need_labels=True, sparse=True, sparse_labels="auto", **reading)
    if gaps := missing.count(dataset.x):
        tell(f"Filling {counted(gaps, 'missing value')} with training means.")
    return dataset


def _show(choice: "Choice", title: str, metric: str) -> None:
    from mljax.cli import tables

    columns = {metric: [f"{value:.3f}" for value in choice.validation]}
    columns[metric][choice.best] += tables.BEST
    if not choice.converged.all():
        columns["converged"] = ["yes" if converged else "no" for converged in choice.converged]
    tables.print_table(f"{title} ({tables.BEST} chosen)", [*map(_text, choice.settings)], columns)


def _text(setting: dict[str, Any]) -> str:
    return one_line(", ".join(f"{key}={value}" for key, value in setting.items()))
