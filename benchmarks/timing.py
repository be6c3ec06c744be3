"""Timing several contenders fairly in one run."""

import multiprocessing
import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any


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


class Unfinished(Exception):
    """A child process raised, died or ran out of time."""


def in_a_child(work: Callable[[], Any], timeout: float) -> Any:
    """The result of some work in a forked process, which leaves no warm cache in this one."""
    context = multiprocessing.get_context("fork")
    receiving, sending = context.Pipe(duplex=False)

    def answer():
        try:
            sending.send(work())
        except Exception as error:
            sending.send(Unfinished(" ".join(f"{type(error).__name__}: {error}".split())[:200]))

    child = context.Process(target=answer)
    child.start()
    sending.close()
    try:
        if not receiving.poll(timeout):
            raise Unfinished(f"not done in {timeout:g} s")
        result = receiving.recv()
    except EOFError:
        child.join()
        raise Unfinished(f"died with exit code {child.exitcode}") from None
    finally:
        child.kill()
        child.join()
        receiving.close()
    if isinstance(result, Unfinished):
        raise result
    return result
