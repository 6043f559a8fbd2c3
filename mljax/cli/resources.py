"""The options that say where a command computes, and in how much memory."""

from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from mljax.study.cluster.connection import Cluster


def _size(text: str) -> int:
    from mljax.runtime import memory

    try:
        return memory.parse(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


RunTimes = Annotated[
    bool,
    typer.Option("--run-times", help="Afterwards, time each learner's fit and prediction alone."),
]
Memory = Annotated[
    int | None,
    typer.Option(
        metavar="SIZE",
        parser=_size,
        help="The memory budget of each process that computes, such as 4GB.",
    ),
]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Compute on this Dask cluster, as in tcp://HOST:8786."),
]
Workers = Annotated[
    int | None,
    typer.Option(metavar="N", min=1, help="Compute in N processes on this machine, with Dask."),
]


def cluster(scheduler: str | None, workers: int | None) -> "Cluster | None":
    if scheduler is None and workers is None:
        return None
    if scheduler is not None and workers is not None:
        raise typer.BadParameter(
            "--scheduler joins a cluster and --workers starts one. Give only one of them."
        )
    from mljax.study.cluster.connection import Cluster

    return Cluster(scheduler, workers or 1)
