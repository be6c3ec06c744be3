import operator
import pickle

import numpy as np
import pytest
from pyrsistent import PVector, pvector
from returns.primitives.exceptions import UnwrapFailedError
from returns.result import Failure

import loopfold as lf
from loopfold.adt import Const, Load, Map, OpCall, Param, Program, Store, Tensor, Var
from loopfold.adt.dtypes import from_numpy
from loopfold.testing import run_as_python

i, N = Var("i"), Var("N")
A = Tensor("A", "f32", (N,))


@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "floordiv", "mod"])
@pytest.mark.parametrize("dtype", ["i8", "i64", "f32"])
def test_operators_give_numpys_types_and_values(name, dtype):
    x, apply = Tensor("x", dtype), getattr(operator, name)
    value = x.dtype.numpy.type(7)
    for other in (7, 2.5, True, np.float64(2), np.int16(3)):
        for order in (1, -1):
            built = apply(*(x[()], other)[::order])
            expected = apply(*(value, other)[::order])
            y = Tensor("y", from_numpy(expected.dtype))
            program = Program("f", [Param(x), Param(y, "out")], [Store(y, (), built)])
            assert run_as_python(lf.verify(program).unwrap(), {"x": value})["y"] == expected


def test_indexing_builds_a_load_and_equality_stays_structural():
    assert -A[i + 1] is OpCall("negative", (Load(A, (OpCall("add", (i, 1)),)),))
    assert A[-1] is A[N - 1]
    assert (A[i] * 2).args[1] is Const(2.0, "f32")
    assert (i + 1 == 1 + i) is False


def test_what_has_no_meaning_raises():
    with pytest.raises(IndexError, match="takes 1 indices, not 2"):
        A[i, i]
    with pytest.raises(TypeError, match="must be an integer"):
        A[A[i]]
    with pytest.raises(OverflowError):
        Const(1, "i8") + 300
    with pytest.raises(TypeError):
        i + "1"
    with pytest.raises(TypeError):
        list(A)


def test_a_statement_list_is_persistent_and_matches_a_sequence_pattern():
    first, second = Store(A, (i,), A[0]), Store(A, (i,), A[1])
    body = Map(i, 0, N, "serial", [first]).body
    match body.append(second)[::-1].set(1, second):
        case [Store() as a, b]:
            assert a is b is second
        case other:
            pytest.fail(f"{other} did not match")
    assert isinstance(body, PVector)
    assert body == [first] == body.tolist() == pvector([first])
    assert (body + [second]).delete(0) != body  # noqa: RUF005


def test_unwrapping_a_refusal_shows_it():
    refused = lf.parse("def f(").bind(lf.verify).map(str).alt(lambda refusal: refusal)
    with pytest.raises(UnwrapFailedError) as raised:
        pickle.loads(pickle.dumps(refused)).unwrap()
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(refused.failure())
    assert Failure(refused.failure()) == refused == Failure(refused.failure())


def test_an_index_from_the_end_stays_inside_the_tensor():
    with pytest.raises(IndexError, match="index -5 is out of bounds for size 4"):
        Tensor("A", "f32", (4,))[-5]
