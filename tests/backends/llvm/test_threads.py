import ctypes
import os
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import loopfold as lf
from tests.backends.llvm.harness import parsed

TEXT = """
def f(X: f32[N, M], Y: InOut[f32[N, M]], S: Out[f32]):
    S[()] = 0.0
    for i in parallel(N):
        T = empty(f32[M])
        for k in vector(M):
            T[k] = X[i, k]
        for k in vector(M):
            Y[i, k] += T[M - 1 - k]
    for i in parallel(N):
        for k in vector(M):
            S[()] += X[i, k]
"""
X = np.random.default_rng(0).standard_normal((1500, 300), np.float32)


@pytest.fixture(scope="module")
def run():
    kernel = lf.build(parsed(TEXT), "llvm").unwrap()

    def run(x):
        y, total = np.zeros_like(x), np.zeros((), np.float32)
        kernel(x, y, total)
        assert np.array_equal(y, x[:, ::-1])  # Each iteration ran exactly once.
        return float(total)

    yield run
    lf.set_num_threads(None)


def test_results_do_not_depend_on_the_number_of_threads(run):
    totals = set()
    for count in (1, 2, 7, 3, 1, 2):
        lf.set_num_threads(count)
        assert lf.get_num_threads() == count
        totals |= {run(X) for _ in range(10)}
    assert len(totals) == 1
    assert totals.pop() == pytest.approx(X.sum(dtype=np.float64), abs=0.01)


def test_many_python_threads_may_call_at_once(run):
    lf.set_num_threads(3)
    inputs = [X[: 500 + 100 * (n % 10)] for n in range(120)]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(run, inputs)) == [run(x) for x in inputs]


@pytest.mark.parametrize(
    ("count", "error"),
    [(0, ValueError), (10**6, ValueError), (2.0, TypeError), (True, TypeError), ("2", TypeError)],
)
def test_a_bad_number_of_threads_changes_nothing(count, error):
    before = lf.get_num_threads()
    with pytest.raises(error, match="number of threads"):
        lf.set_num_threads(count)
    assert lf.get_num_threads() == before


@pytest.mark.skipif(sys.platform != "linux", reason="reads the affinity and /proc")
def test_affinity_fork_and_exit():
    script = f"""
import os, threading
os.environ.pop("OMP_NUM_THREADS", None)
os.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}])
import numpy as np, loopfold as lf
assert lf.get_num_threads() == 1
lf.set_num_threads(3)
kernel = lf.build(lf.parse({TEXT!r}).unwrap(), "llvm").unwrap()
def run():
    x = np.ones((1000, 300), np.float32)
    y, total = np.zeros_like(x), np.zeros((), np.float32)
    kernel(x, y, total)
    return total == x.size and (y == 1).all()
def forever():
    while run():
        pass
threading.Thread(target=forever, daemon=True).start()
for _ in range(5):
    assert run()
    if (child := os.fork()) == 0:
        os._exit(0 if run() and len(os.listdir("/proc/self/task")) == 3 else 1)
    assert os.waitpid(child, 0)[1] == 0
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 0, done.stderr


def test_threadpoolctl_sees_and_limits_the_pool(run):
    def reported():
        return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "loopfold"]

    lf.set_num_threads(3)
    with threadpool_limits(1):
        assert [lf.get_num_threads()] == reported() == [1]
    with threadpool_limits(1, user_api="blas"):
        assert [lf.get_num_threads()] == reported() == [3]
    with threadpool_limits({"loopfold": 2}):
        assert lf.get_num_threads() == 2


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_no_worker_is_alive_at_a_fork_and_both_sides_start_new_ones():
    script = f"""
import os, time
def threads():
    return len(os.listdir("/proc/self/task"))
at_fork = []
os.register_at_fork(before=lambda: at_fork.append(threads()))  # The first to register runs last.
import numpy as np, loopfold as lf
kernel = lf.build(lf.parse({TEXT!r}).unwrap(), "llvm").unwrap()
def threads_after_a_call():
    x = np.ones((1000, 300), np.float32)
    y, total = np.zeros_like(x), np.zeros((), np.float32)
    kernel(x, y, total)
    return (y == 1).all() and threads()
assert threads_after_a_call() == 4
for turn in range(20):
    lf.set_num_threads(2 if turn % 3 else 4)  # Workers may be idle, spinning or asleep.
    time.sleep(turn % 2 / 1000)
    child = os.fork()
    lf.set_num_threads(4)
    if child == 0:
        os._exit(threads_after_a_call())
    assert threads_after_a_call() == os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 4
assert at_fork == [1] * 20, at_fork
"""
    variables = os.environ | {"OMP_NUM_THREADS": "4,2", "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.skipif(
    (platform.machine(), sys.platform) != ("x86_64", "linux"), reason="knows the layout of fenv_t"
)
@pytest.mark.parametrize("mode", [0x8000, 0x40, 0x4000], ids=["flush", "denormals", "round up"])
def test_workers_follow_the_floating_point_mode_of_each_caller(run, mode):
    text = "def f(A: f32[N], C: Out[f32[N]]):\n  for i in parallel(N): C[i] = A[i] * 0.3"
    kernel, libc = lf.build(parsed(text), "llvm").unwrap(), ctypes.CDLL(None)
    tiny, results = np.tile(np.float32([2e-38, 1e-39, 1.1, 1.3, 1.7]), 2**16), []
    usual, changed = (ctypes.c_uint32 * 8)(), (ctypes.c_uint32 * 8)()
    libc.fegetenv(usual), libc.fegetenv(changed)
    changed[7] |= mode
    lf.set_num_threads(4)
    for environment in [changed, usual] * 10:
        ours = np.empty_like(tiny)
        libc.fesetenv(environment)
        try:
            kernel(tiny, ours)
            with np.errstate(all="ignore"):
                results.append((tiny * np.float32(0.3)).tobytes())
        finally:
            libc.fesetenv(usual)
        assert np.array_equal(ours.view(np.uint32), np.frombuffer(results[-1], np.uint32))
    assert len(set(results)) == 2


FLAGGING = """
def f(A: InOut[f64[N]], flag: InOut[bool]):
    for i in parallel(N):
        flag[()] = logical_or(flag[()], A[i] > 0.0)
        A[i] += 2.0
"""


@pytest.mark.parametrize("before", [False, True])
@pytest.mark.parametrize("at", [None, 0, 77_777, 299_999])
def test_any_thread_may_raise_a_flag(before, at):
    kernel = lf.build(parsed(FLAGGING), "llvm").unwrap()
    a, flag = np.zeros(300_000), np.array(before)
    a[at] = at is not None
    kernel(a, flag)
    assert flag == (before or at is not None) and (a >= 2).all()
    assert "atomicrmw or" in kernel.source
