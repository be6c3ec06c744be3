import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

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
