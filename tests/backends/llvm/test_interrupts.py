"""Signal handlers run during one long kernel. The endless ones would take years to finish."""

import math
import os
import signal
import threading
from contextlib import contextmanager

import numpy as np
import pytest

import loopfold as lf
from loopfold.backends.llvm.targets import host
from loopfold.translators.lowering.cpu import lower_for_cpu
from loopfold.translators.lowering.polling import Counting, long_loops
from tests.backends.llvm.harness import parsed

FOREVER = 2**58
SIGNATURE = "def f(X: f32[64], S: InOut[f32[2]], Ends: i64[2], n: i64):\n"
ENDLESS = {
    "flat": "for i in range(n): S[0] = S[0] * 0.5 + X[0]",
    "vector reduction": "for i in vector(n): S[0] += X[i % 64]",
    "parallel reduction": "for i in parallel(n): S[0] += X[i % 64]",
    "short inner loops": """
    for i in range(n):
        for j in range(Ends[0]): S[0] += X[j % 64]""",
    "short parallel loops": """
    for step in range(n):
        for i in parallel(2): S[i] += X[i]""",
    "inside a vector loop": """
    for i in vector(2):
        for j in range(n): S[i] = S[i] * 0.5 + X[i]""",
    "few rows with scratch": """
    for i in parallel(2):
        T = empty(f32[100000])
        T[0] = 1.0
        for j in range(n): T[j % 2 + 1] = T[0] + X[i]
        S[i] = T[0] + T[1]""",
    "rows of a triangle": """
    for i in range(n):
        for j in range(i % 64): S[0] = S[0] * 0.5 + X[j]""",
    "a while": """
    k = 0
    while k < n or n > 10**6:
        S[0] = S[0] * 0.5 + X[0]
        k += 1""",
    "a while with nothing in it": "while n > 10**6: pass",
    "a while on each thread and lane": """
    for i in parallel(2):
        for j in vector(8):
            x = X[j]
            while x < 9 or n > 10**6: x += 1.0
            S[i] += x""",
    "one row is left to a worker": """
    for i in parallel(2):
        for j in range(n * i + min(n, 20000000)): S[i] = S[i] * 0.5 + X[i]""",
}


class TimeIsUp(Exception):
    pass


def give_up():
    raise TimeIsUp


@contextmanager
def signalled(handle):
    """Call `handle` from a signal handler, a moment from now."""
    over = threading.Event()

    def handler(*_):
        if not over.is_set():
            over.set()
            handle()

    def send():
        if not over.wait(0.05):
            os.kill(os.getpid(), signal.SIGUSR1)

    before, sender = signal.signal(signal.SIGUSR1, handler), threading.Thread(target=send)
    sender.start()
    try:
        yield
    finally:
        over.set()
        sender.join()
        signal.signal(signal.SIGUSR1, before)


@pytest.fixture(autouse=True)
def two_threads():
    lf.set_num_threads(2)
    yield
    lf.set_num_threads(None)


def runner(body, backend="llvm"):
    kernel = lf.build(parsed(f"{SIGNATURE}    {body.strip()}"), backend).unwrap()

    def run(n):
        sums = np.zeros(2, np.float32)
        kernel(np.ones(64, np.float32), sums, np.array([3, 3]), n)
        return sums.tolist()

    return run


@pytest.mark.parametrize(
    ("name", "backend"),
    [*((name, "llvm") for name in ENDLESS), ("flat", "numpy"), ("parallel reduction", "numpy")],
)
def test_a_handler_that_raises_stops_a_kernel_and_leaves_it_usable(name, backend):
    run, n = runner(ENDLESS[name], backend), 100_000 if backend == "llvm" else 100
    before = run(n)
    with pytest.raises(TimeIsUp), signalled(give_up):
        run(FOREVER)
    assert run(n) == before


def test_a_handler_that_raises_stops_a_jitted_function():
    jitted = lf.jit(lambda x: np.sin(x).sum(), strict=True)
    jitted(np.broadcast_to(1.0, 1000))
    with pytest.raises(TimeIsUp), signalled(give_up):
        jitted(np.broadcast_to(1.0, 2**42))
    assert jitted(np.broadcast_to(1.0, 10**6)) == pytest.approx(10**6 * np.sin(1))


def test_a_handlers_value_error_is_not_taken_for_the_kernels_own():
    def object_to_it(*_):
        raise ValueError("from the handler")

    def roots(x):
        total = 0.0
        for each in x:
            total += math.sqrt(each)
        return total

    jitted = lf.jit(roots, strict=True)
    jitted(np.broadcast_to(1.0, 10_000))
    with pytest.raises(ValueError, match="from the handler"), signalled(object_to_it):
        jitted(np.broadcast_to(1.0, 2**39))


COUNT = """
def count(Done: InOut[i64[N]], Pace: i64[2], Wasted: InOut[f64[N]]):
    for i in parallel(N):
        for j in range(Pace[Done[i]]):
            Wasted[i] = Wasted[i] * 0.5 + 1.0
        Done[i] += 1
"""


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("forks", [False, True])
def test_a_kernel_goes_on_after_a_handler_that_calls_it_or_forks(forks):
    kernel = lf.build(parsed(COUNT), "llvm").unwrap()
    done, pace, seen, children = np.zeros(4000, int), np.array([10**7, 0]), [], []

    def hurry():
        seen.append(done.sum())
        kernel(inner := np.zeros(4000, int), np.array([100, 0]), np.zeros(4000))
        seen.append(inner.sum())
        pace[0] = 1
        if forks:
            children.append(os.fork())

    with signalled(hurry):
        kernel(done, pace, np.zeros(4000))
        if children == [0]:
            os._exit(int((done != 1).any()))
    assert (done == 1).all() and seen[0] < 4000 == seen[1]
    assert [os.waitpid(child, 0)[1] for child in children] == [0] * forks


def test_loops_that_are_sure_to_be_short_do_not_poll():
    program = parsed("""
def f(A: InOut[f32[N, 1000]], B: InOut[f32[N]], C: InOut[f32[1000, 1000]]):
    for row in range(N):
        for column in vector(1000): A[row, column] += 1.0
    for flat in vector(N): B[flat] += 1.0
    for outer in range(1000):
        for inner in range(1000): C[outer, inner] += 1.0
""")
    lowered = lower_for_cpu(program, host().machine).program
    assert {loop.var.name for loop in long_loops(lowered)} == {"row", "flat_wide", "outer"}


def test_an_inner_loop_that_memory_keeps_short_leaves_the_polling_to_the_loop_around_it():
    program = parsed("""
def f(A: InOut[f32[N]], V: Strided[f32[M], S], B: InOut[f32[60]], *, steps: int):
    for outer in range(steps):
        for row in range(1, N): A[row] += 1.0
        for broadcast in range(M): A[0] += V[broadcast]
        for many in range(steps): A[0] += 1.0
        for square in range(N * N): A[0] += 1.0
        for i in range(60):
            for j in range(i): B[i] += B[j]
            for n in range(i64(B[i]), i64(B[i]) + 1): A[0] += f32(n)
""")
    long = long_loops(lower_for_cpu(program, host().machine).program)
    assert {loop.var.name: each.counting for loop, each in long.items()} == {
        "outer": Counting.BY_TRIPS,
        "row": Counting.AS_A_ROW,
        **dict.fromkeys(["broadcast", "many", "square"], Counting.BY_STRIPS),
    }
