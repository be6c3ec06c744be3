import numpy as np
import pytest
from returns.result import Success

import loopfold as lf
from loopfold.adt import Const, Load, Map, OpCall, Param, Program, Store, Tensor, Var
from loopfold.adt.printer import is_usable_name
from loopfold.testing import run_as_python

I, J = Var("i"), Var("j")  # noqa: E741
A, K = Tensor("A", "f32", (4,)), Tensor("K", "i64", (4,))


def op(name, *args):
    return OpCall(name, args)


@pytest.mark.parametrize(
    ("node", "text"),
    [
        (op("subtract", I, op("subtract", J, 1)), "i - (j - 1)"),
        (op("multiply", op("add", I, J), -2), "(i + j) * -2"),
        (op("multiply", Load(A, (I,)), Const(0.1, "f32")), "A[i] * 0.1"),
        (op("sqrt", Const(2, "f32")), "sqrt(f32(2.0))"),
        (op("add", 1, 2), "i64(1) + 2"),
        (op("invert", op("less", I, J)), "invert(i < j)"),
        (op("select", op("less", I, 3), Load(K, (I,)), 0), "K[i] if i < 3 else i64(0)"),
        (Load(A, (-1,)), "A[i64(-1)]"),
        (op("add", *[op("exp", Load(A, (I,)))] * 2), "_0 = exp(A[i])\n_0 + _0"),
    ],
)
def test_expression(node, text):
    assert str(node) == text


def test_arithmetic_on_a_loop_variable_wraps_in_the_text_as_it_does_in_the_program():
    value = op("floor_divide", op("multiply", I, 2**62), 2**61)
    program = Program("f", [Param(K, "out")], [Map(I, 0, 4, "serial", [Store(K, (I,), value)])])
    assert lf.parse(str(program)) == Success(program)
    np.testing.assert_array_equal(run_as_python(str(program), {})["K"], [0, 2, -4, -2])


def test_a_shared_load_stays_behind_its_guard():
    text = """\
def f(A: f32[4], C: Out[f32[4]]):
    for i in range(4):
        _0 = lazy(lambda: -A[i - 1])
        C[i] = _0() * _0() if i > 0 else f32(0.0)
"""
    program = lf.parse(text.replace("_0()", "-A[i - 1]")).unwrap()
    assert str(program) == text
    outputs = run_as_python(text, {"A": np.array([1, 2, 3, 4], "f4")})
    np.testing.assert_array_equal(outputs["C"], [0, 1, 4, 9])


def test_usable_names():
    assert all(map(is_usable_name, ["exp", "größe", "_x", "max"]))
    assert not any(map(is_usable_name, ["_0", "f32", "range", "for", "a b", "\ufb01", ""]))
