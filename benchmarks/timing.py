"""Timing contenders side by side."""

import gc
import statistics
import time
import tracemalloc
from collections.abc import Callable, Mapping


def seconds(work: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    gc.collect()
    start = clock()
    work()
    return clock() - start


def race(contenders: Mapping[str, Callable[[], object]], rounds: int = 5) -> dict[str, float]:
    """Median seconds. The contenders take turns, so that a slow spell of the machine hits all."""
    laps = [{name: seconds(work) for name, work in contenders.items()} for _ in range(rounds)]
    return {name: statistics.median(lap[name] for lap in laps) for name in contenders}


def peak_bytes(work: Callable[[], object]) -> int:
    """The most memory that Python and numpy held at once, beyond what they held before."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def report(title: str, times: Mapping[str, float]) -> None:
    """The first entry is ours."""
    ours = next(iter(times.values()))
    print(title)
    for name, taken in times.items():
        ratio = f"ours is {ours / taken:.3f} of this ({taken / ours:.1f}x)" * (taken != ours)
        print(f"  {name:<14}{taken:8.3f} s  {ratio}", flush=True)
