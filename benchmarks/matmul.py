"""The hand-scheduled matmul of examples/ beside NumPy's BLAS."""

import numpy as np

import loopfold as lf
from benchmarks.timing import interleaved
from examples.matmul import matmul, schedule


def report() -> None:
    """Print both rates for a 1024 x 1024 float32 product."""
    a, b = np.random.default_rng(0).standard_normal((2, 1024, 1024), dtype=np.float32)
    ours, theirs = np.empty_like(a), np.empty_like(a)
    kernel = lf.build(schedule(matmul).unwrap(), "llvm").unwrap()
    calls = {"BLAS": lambda: np.matmul(a, b, out=theirs), "loopfold": lambda: kernel(a, b, ours)}
    # OpenBLAS's threads spin for longer than most after a call.
    times = interleaved(calls, rounds=11, turn_seconds=0.15, settle_seconds=0.3)
    np.testing.assert_allclose(ours, theirs, atol=1e-3)
    print("| 1024 x 1024 matmul | ms | GFLOP/s | share of BLAS |\n|---|--:|--:|--:|")
    for name, time in times.items():
        share = times["BLAS"] / time
        print(f"| {name} | {time * 1e3:.2f} | {2 * 1024**3 / time / 1e9:.0f} | {share:.0%} |")


if __name__ == "__main__":
    report()
