"""How long trials run, apart from the compiling and preparing that come before them."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

import jax

Result = TypeVar("Result")

_runs: ContextVar[list[float] | None] = ContextVar("runs", default=None)


@contextmanager
def recorded() -> Iterator[list[float]]:
    """A list that gets the seconds of all work that is `running` within the block."""
    runs: list[float] = []
    token = _runs.set(runs)
    try:
        yield runs
    finally:
        _runs.reset(token)


def running(work: Iterator[Result]) -> Iterator[Result]:
    """`work`, timed. What JAX compiles meanwhile, as for a learner in NumPy, is left out."""
    if (runs := _runs.get()) is None:
        yield from work
        return
    thread, spans = threading.get_ident(), []

    def listen(event: str, start_time: float, end_time: float, **_: object) -> None:
        if "/compile/" in event and threading.get_ident() == thread:
            spans.append((start_time, end_time))

    jax.monitoring.register_event_time_span_listener(listen)
    reached, seconds = time.time(), 0.0  # JAX's spans are on this clock.
    try:
        yield from work
    finally:
        jax.monitoring.unregister_event_time_span_listener(listen)
    for start, end in sorted([*spans, (time.time(), 0)]):  # Traces are nested, so spans overlap.
        seconds, reached = seconds + max(start - reached, 0), max(reached, end)
    runs.append(seconds)
