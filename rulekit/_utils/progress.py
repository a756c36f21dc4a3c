"""Progress of long work, shown on standard error inside `showing()` and nowhere else."""

import contextlib
import sys
import time
from collections.abc import Callable, Collection, Iterator
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")
Listener = Callable[[str, int, int | None], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)
_SECONDS_BETWEEN_LINES = 5


def step(label: str, done: int = 0, total: int | None = None) -> None:
    if listener := _listener.get():
        listener(label, done, total)


def track(items: Collection[T], label: str) -> Iterator[T]:
    """Work inside the loop reports nothing of its own."""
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
    """A bar on a terminal, and an occasional line in a log."""
    if not wanted or _listener.get():
        yield
        return
    with _bar() if sys.stderr.isatty() else contextlib.nullcontext(_lines()) as listener:
        token = _listener.set(listener)
        try:
            yield
        finally:
            _listener.reset(token)


@contextlib.contextmanager
def _bar() -> Iterator[Listener]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:

        def listen(label: str, done: int, total: int | None) -> None:
            for task in bar.task_ids:
                bar.remove_task(task)
            bar.add_task(label, total=total, completed=done)

        yield listen


def _lines() -> Listener:
    last = time.monotonic()

    def listen(label: str, done: int, total: int | None) -> None:
        nonlocal last
        if (total and not done) or time.monotonic() - last > _SECONDS_BETWEEN_LINES:
            last = time.monotonic()
            print(f"{label}: {done:,} of {total:,}" if total else label, file=sys.stderr)

    return listen
