"""Column-by-column work spread over threads; numpy releases the GIL for most of it."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_WORTH_THREADS = 400_000  # cells; below this, starting threads costs more than it saves
_MOST_THREADS = 8  # each holds a column's worth of scratch memory


def map_columns(work: Callable[[T], R], items: Iterable[T], cells: int) -> list[R]:
    """Results in order, and the same for any number of threads. `cells` sizes the whole job."""
    if cells < _WORTH_THREADS:
        return [work(item) for item in items]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
        return list(pool.map(work, items))
