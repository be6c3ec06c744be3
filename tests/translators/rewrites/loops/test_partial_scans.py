import numpy as np
import pytest

import loopfold as lf
from loopfold.testing import run_as_python
from tests.translators.rewrites.checks import parsed


def scan(dtype, update):
    return parsed(f"""
def f(A: {dtype}[N], C: InOut[{dtype}[N]], S: InOut[{dtype}]):
    for i in range(N):
        S[()] = {update}
        C[i] = S[()]
""")


IN_PARTS = lf.seq(lf.split("i", 4), lf.split_scan("i_o"))


@pytest.mark.parametrize(
    ("dtype", "update"),
    [
        ("i8", "S[()] * A[i]"),
        ("i64", "S[()] - A[i]"),
        ("bool", "S[()] ^ A[i]"),
        ("f32", "ordered(maximum(S[()], A[i]))"),
        ("f32", "ordered(minimum(-A[i], S[()]))"),
    ],
)
def test_the_first_and_the_last_loop_take_threads(dtype, update):
    program = scan(dtype, update)
    split = lf.seq(IN_PARTS, lf.parallel("i_o#0"), lf.parallel("i_o#2"))(program).unwrap()
    kind = program.params[0].tensor.dtype.numpy
    pool = [-1.0, 0.0, -0.0] if dtype == "f32" else [-3, 1, 3, 5, 0][: 4 + (dtype == "bool")]
    for count in (0, 3, 61):
        values = np.random.default_rng(count).choice(pool, count + 1).astype(kind)
        given = {"A": values[1:], "C": values[1:], "S": values[0, ...]}
        got, expected = lf.run(split, given, "llvm").unwrap(), run_as_python(program, given)
        assert all(got[name].tobytes() == expected[name].tobytes() for name in "CS")


def test_the_shorter_scan_keeps_the_order_that_decides_the_sign_of_a_zero():
    split = IN_PARTS(scan("f32", "ordered(maximum(S[()], A[i]))")).unwrap()
    again = lf.seq(lf.split("i_o#1", 4), lf.split_scan("i_o_o"))(split).unwrap()
    assert str(again).count("ordered(maximum(") == str(again).count("maximum(S")


@pytest.mark.parametrize(
    ("dtype", "update", "reason"),
    [
        ("f32", "S[()] + A[i]", "rounded otherwise"),
        ("i32", "S[()] + C[maximum(i - 1, 0)]", "depend on C"),
        ("i32", "2 * S[()] + A[i]", "no element that one store reduces into"),
    ],
)
def test_it_refuses(dtype, update, reason):
    assert reason in str(IN_PARTS(scan(dtype, update)).failure())
