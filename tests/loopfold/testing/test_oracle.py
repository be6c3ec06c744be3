import subprocess
import sys

import numpy as np
import pytest

from loopfold.testing import UninitialisedRead, run_as_python

SHIFT = """
def f(A: i32[2 * N + 1], C: Out[i32[N]], total: InOut[i64]):
    for i in range(N):
        C[i] = A[2 * i + {}]
        total[()] += C[i]
"""


def test_finds_sizes_and_leaves_the_arguments_alone():
    arguments = {"A": np.arange(5, dtype="i4"), "total": np.array(10)}
    np.testing.assert_equal(run_as_python(SHIFT.format(1), arguments), {"C": [1, 3], "total": 14})
    assert arguments["total"] == 10
    assert arguments["A"].flags.writeable


@pytest.mark.parametrize("shift", [-1, 3])
def test_an_index_outside_the_tensor_raises(shift):
    with pytest.raises(IndexError, match="outside A"):
        run_as_python(SHIFT.format(shift), {"A": np.arange(5, dtype="i4"), "total": 0})


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"total": 0}, "no argument for A"),
        ({"A": np.zeros(5, "i4"), "total": 0, "B": 1}, "no parameter named B"),
        ({"A": np.zeros(5), "total": 0}, "not float64"),
        ({"A": np.zeros(4, "i4"), "total": 0}, "A has 4 where"),
    ],
)
def test_unsuitable_arguments_raise(arguments, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        run_as_python(SHIFT.format(0), arguments)


def test_uninitialised_memory_shows():
    text = "def f(y: Out[f32], k: Out[i16]):\n    T = empty(f32[2])\n    y[()] = T[1]"
    np.testing.assert_equal(run_as_python(text, {}), {"y": np.nan, "k": 0x5555})
    with pytest.raises(UninitialisedRead):
        run_as_python(text, {}, strict=True)


def test_a_broken_assumption_raises():
    with pytest.raises(AssertionError):
        run_as_python("def f(A: f32[N]):\n    assert N >= 1", {"A": np.zeros(0, "f4")})


def test_runs_nests_deeper_than_python_compiles():
    loops = "".join(f"{' ' * (n + 1)}for v{n} in range({n}, {n + 1}):\n" for n in range(64))
    text = f"def f(y: Out[i64]):\n s = 1\n{loops}{' ' * 65}s += v3 + v63\n y[()] = s"
    assert run_as_python(text, {})["y"] == 67


def test_needs_no_hypothesis():
    code = "import sys; sys.modules['hypothesis'] = None; from loopfold.testing import *"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
