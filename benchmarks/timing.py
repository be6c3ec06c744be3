"""Timing several contenders fairly in one run."""

import statistics
import time
from collections.abc import Callable, Mapping


def seconds(call: Callable[[], object], repeats: int = 1) -> float:
    """The mean time of one call."""
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats


def interleaved(
    contenders: Mapping[str, Callable[[], object]],
    rounds: int = 7,
    turn_seconds: float = 0.04,
    settle_seconds: float = 0.03,
) -> dict[str, float]:
    """Each contender's median time a call, over rounds in which all take turns.

    A turn starts with a pause, for the last library's threads to stop spinning, and two calls that
    are not counted.
    """
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, call in contenders.items():
            time.sleep(settle_seconds)
            call()
            estimate = seconds(call)
            batch = max(1, int(1e-4 / estimate))
            batches = max(1, int(turn_seconds / (estimate * batch)))
            samples[name].append(statistics.median(seconds(call, batch) for _ in range(batches)))
    return {name: statistics.median(times) for name, times in samples.items()}
