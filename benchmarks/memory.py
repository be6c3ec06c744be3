"""How much memory a process holds as it makes many calls, and calls of many signatures."""

import gc
import mmap
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import loopfold as lf


def resident_bytes() -> int:
    """The memory that this process holds now. Linux only."""
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def _normalised(x, scale):
    y = np.sort(x * scale, axis=0)
    return y / y.sum(axis=1, keepdims=True), y.max()


def many_calls() -> Callable[[int], object]:
    """Calls that share a kernel, with temporaries, a library call and several results."""
    jitted, x = lf.jit(_normalised, strict=True), np.ones((64, 8))
    return lambda n: jitted(x[: 2 + n % 60], n + 0.5)


def many_signatures() -> Callable[[int], object]:
    """Calls that each need a kernel of their own."""
    jitted = lf.jit(lambda x: (x * x).max(axis=1) + 1, strict=True)
    return lambda n: jitted(np.ones((3, n + 8), np.float32))


def samples(call: Callable[[int], object], count: int, parts: int) -> Iterator[int]:
    """The resident bytes after each part of `count` calls."""
    for n in range(count):
        call(n)
        if (n + 1) % (count // parts) == 0:
            yield resident_bytes()


def report() -> None:
    """Print the resident memory after each fifth of the calls."""
    print("| MB resident after | 20% | 40% | 60% | 80% | 100% |\n|---" + "|--:" * 5 + "|")
    for label, call, count in (
        ("100,000 calls", many_calls(), 100_000),
        ("2,000 signatures", many_signatures(), 2000),
    ):
        cells = (f"{size / 1e6:.1f}" for size in samples(call, count, 5))
        print(f"| {label} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    report()
