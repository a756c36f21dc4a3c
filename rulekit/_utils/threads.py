"""This module spreads per-column work over threads, which pays as numpy releases the GIL."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_MIN_CELLS_FOR_THREADS = 400_000  # below this, starting threads costs more than it saves
_MAX_THREADS = 8  # each thread holds a column's worth of scratch memory


def map_columns(work: Callable[[T], R], items: Iterable[T], cells: int) -> list[R]:
    """Call `work` on each item, and return the results in the order of the items.

    `cells` is the size of the whole job, rows times columns, and decides whether threads are
    used. The results are the same for any number of threads.
    """
    if cells < _MIN_CELLS_FOR_THREADS:
        return [work(item) for item in items]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS)) as pool:
        return list(pool.map(work, items))
