import subprocess
import sys

import numpy as np
import pytest

import loopfold as lf
from loopfold.adt import Map, OpCall, Param, Program, Store, Tensor, Var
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


@pytest.mark.parametrize("form", [str, lambda text: lf.parse(text).unwrap()], ids=["text", "tree"])
@pytest.mark.parametrize(
    ("parameters", "arguments", "size"),
    [
        ("C: Out[i8[N]]", {"N": 5}, 5),
        ("A: i8[(N + 1) // 2]", {"A": np.zeros(2, "i1"), "N": np.int32(4)}, 4),
        ("A: i8[(N + 1) // 2], B: i8[N + 2]", {"A": np.zeros(2, "i1"), "B": np.zeros(6, "i1")}, 4),
        ("A: i8[N - K], B: i8[K]", {"A": np.zeros(3, "i1"), "B": np.zeros(2000, "i1")}, 2003),
        ("A: i8[N * K], B: i8[K]", {"A": np.zeros(12, "i1"), "B": np.zeros(3, "i1")}, 4),
        ("A: i8[1000000 - 3 * N]", {"A": np.zeros(4, "i1")}, 333332),
        ("A: i8[N + 2]", {"A": np.zeros(1, "i1")}, -1),
        ("A: Strided[i8[3], N]", {"A": np.zeros(9, "i1")[::-3]}, -3),
    ],
)
def test_finds_a_size_as_run_does(form, parameters, arguments, size):
    text = f"def f({parameters}, n: Out[i64]): n[()] = N"
    assert run_as_python(form(text), arguments)["n"] == size
    assert lf.run(lf.parse(text).unwrap(), arguments).unwrap()["n"] == size


@pytest.mark.parametrize(
    ("named", "cause"),
    [({}, "give it by name"), ({"N": 9}, "A has 2 where"), ({"N": 4.0}, "must be an integer")],
)
def test_a_size_is_never_guessed(named, cause):
    text = "def f(A: i8[(N + 1) // 2], n: Out[i64]): n[()] = N"
    with pytest.raises((TypeError, ValueError), match=cause):
        run_as_python(text, {"A": np.zeros(2, "i1"), **named})


def test_a_trees_integers_wrap_and_pythons_do_not():
    y, i = Tensor("y", "i64"), Var("i")
    value = OpCall("floor_divide", (OpCall("multiply", (i, 2**62)), 2**61))
    tree = Program("f", [Param(y, "out")], [Map(i, 3, 4, "serial", [Store(y, (), value)])])
    text = "def f(y: Out[i64]):\n    for i in range(3, 4): y[()] = i * 2**62 // 2**61"
    assert (run_as_python(tree, {})["y"], run_as_python(text, {})["y"]) == (-2, 6)


def test_ordered_is_the_identity():
    text = "def f(x: f32, y: Out[f32]): y[()] = ordered(x * x)"
    assert run_as_python(text, {"x": 1.5})["y"] == 2.25
