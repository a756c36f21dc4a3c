"""This module reports the progress of long work on standard error.

Any code may call `step` and `track`. They print nothing unless they run inside `showing()`.
"""

import contextlib
import sys
import time
from collections.abc import Callable, Collection, Iterator
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")
# A listener is called with a label, the count of items done, and the total if it is known.
Listener = Callable[[str, int, int | None], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)
_SECONDS_BETWEEN_LINES = 5


def step(label: str, done: int = 0, total: int | None = None) -> None:
    """Report that the stage called `label` has finished `done` of its `total` items."""
    if listener := _listener.get():
        listener(label, done, total)


def track(items: Collection[T], label: str) -> Iterator[T]:
    """Yield the items, and report progress before each one.

    Reports from the work inside the loop are silenced, so that they do not replace this one.
    """
    listener = _listener.get()
    _listener.set(None)
    try:
        for done, item in enumerate(items):
            if listener:
                listener(label, done, len(items))
            yield item
    finally:
        _listener.set(listener)


@contextlib.contextmanager
def showing(wanted: bool = True) -> Iterator[None]:
    """Show progress inside the block: a bar on a terminal, or else an occasional log line."""
    if not wanted or _listener.get():
        yield
        return
    display = _progress_bar if sys.stderr.isatty() else _progress_log
    with display() as listener, reporting_to(listener):
        yield


@contextlib.contextmanager
def reporting_to(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextlib.contextmanager
def _progress_bar() -> Iterator[Listener]:
    """Yield a listener that draws one bar, for the latest stage, and erases it at the end."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:

        def listen(label: str, done: int, total: int | None) -> None:
            for task in bar.task_ids:
                bar.remove_task(task)
            bar.add_task(label, total=total, completed=done)

        yield listen


@contextlib.contextmanager
def _progress_log() -> Iterator[Listener]:
    """Yield a listener that prints a line when a counted stage starts, and every few seconds."""
    last_printed = time.monotonic()

    def listen(label: str, done: int, total: int | None) -> None:
        nonlocal last_printed
        starts_counting = total and not done
        if starts_counting or time.monotonic() - last_printed > _SECONDS_BETWEEN_LINES:
            last_printed = time.monotonic()
            print(f"{label}: {done:,} of {total:,}" if total else label, file=sys.stderr)

    yield listen
