"""Timing that survives a noisy machine: contestants take turns, and the median round counts."""

import statistics
import time
from collections.abc import Callable


def take_turns(contestants: dict[str, Callable[[], object]], rounds: int = 5) -> dict[str, float]:
    """Median seconds of each contestant, after one round that is not timed."""
    seconds: dict[str, list[float]] = {name: [] for name in contestants}
    for _ in range(rounds + 1):
        for name, work in contestants.items():
            time.sleep(0.1)  # the last contestant's worker threads spin for a while before they sleep
            start = time.perf_counter()
            work()
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(times[1:]) for name, times in seconds.items()}
