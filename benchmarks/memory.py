"""How much memory a process holds as it makes many calls, and calls of many signatures."""

import gc
import mmap
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

import loopfold as lf
from benchmarks.model_workloads import attention
from benchmarks.timing import in_a_child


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


def attention_peak(length: int) -> int:
    """The most that a call adds to the resident memory, once its kernel exists. Linux only."""
    jitted = lf.jit(attention, strict=True)
    jitted(*np.ones((3, length, 64), np.float32)[:, : length // 8])
    args, before = np.ones((3, length, 64), np.float32), resident_bytes()
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    jitted(*args)
    (peak,) = re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(peak) * 1024 - before


def report_attention(lengths: tuple[int, ...] = (4096, 8192, 16384, 32768)) -> None:
    """Print attention's extra memory beside the size of its scores."""
    peaks = [in_a_child(partial(attention_peak, length), 120) for length in lengths]
    print(f"| attention over | {' | '.join(map(str, lengths))} |\n|---{'|--:' * len(lengths)}|")
    for label, sizes in (("all scores", [4 * n * n for n in lengths]), ("a call adds", peaks)):
        print(f"| {label}, MB | {' | '.join(f'{size / 1e6:.0f}' for size in sizes)} |")
    print()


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
    report_attention()
    report()
