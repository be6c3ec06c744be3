from operator import attrgetter

import numpy as np
import pytest

import loopfold as lf
from loopfold.adt import Call, Param, Program, Tensor
from loopfold.adt.library import FUNCTIONS

A = np.array([[4.0, 1.0], [2.0, 3.0]])
B = np.array([[1.0, 5.0], [-2.0, 0.0]])


def called(function, inputs, shapes, backend="numpy", **attrs):
    given = [Tensor(f"A{n}", "f64", array.shape) for n, array in enumerate(inputs)]
    filled = [Tensor(f"C{n}", "f64", shape) for n, shape in enumerate(shapes)]
    params = [*map(Param, given), *(Param(tensor, "out") for tensor in filled)]
    program = Program("f", params, [Call(function, given, filled, tuple(attrs.items()))])
    return lf.run(program, {t.name: array for t, array in zip(given, inputs, strict=True)}, backend)


@pytest.mark.parametrize("backend", ["numpy", "llvm"])
@pytest.mark.parametrize(
    ("function", "inputs", "attrs", "expected"),
    [
        ("matmul", [A, B], {}, [A @ B]),
        ("matmul", [A[0], B[0]], {}, [A[0] @ B[0]]),
        ("sort", [B], {"axis": 0}, [np.sort(B, axis=0)]),
        ("concatenate", [A, B], {"axis": 1}, [np.hstack([A, B])]),
        ("einsum", [A, B], {"subscripts": "ij,ij->j"}, [(A * B).sum(axis=0)]),
        ("linalg.solve", [A, B], {}, [np.linalg.solve(A, B)]),
        ("linalg.qr", [A], {}, np.linalg.qr(A)),
    ],
)
def test_a_call_gives_numpys_result(backend, function, inputs, attrs, expected):
    found = called(function, inputs, [e.shape for e in expected], backend, **attrs).unwrap()
    for result, wanted in zip(found.values(), expected, strict=True):
        np.testing.assert_array_equal(result, wanted)


def test_every_listed_function_exists():
    assert all(callable(attrgetter(name)(np)) for name in FUNCTIONS)


@pytest.mark.parametrize("backend", ["numpy", "llvm"])
@pytest.mark.parametrize("function", ["save", "load", "random.rand", "copyto", "sort.__globals__"])
def test_only_pure_functions_can_be_reached(backend, function, tmp_path):
    result = called(function, [], [], backend, file=str(tmp_path / "x"), arr=1)
    assert "not among the pure array functions" in str(result.failure())
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("function", "inputs", "shapes", "attrs", "message"),
    [
        ("matmul", [A, B], [(3, 2, 2)], {}, "gives the shape (2, 2), but C0 has (3, 2, 2)"),
        ("matmul", [A, np.ones((3, 2))], [(2, 2)], {}, "matmul failed"),
        ("linalg.qr", [A], [(2, 2)], {}, "gives 2 results, not 1"),
        ("linalg.inv", [0 * A], [(2, 2)], {}, "Singular matrix"),
        ("sort", [A], [(2, 2)], {"colour": 1}, "sort failed"),
        ("sum", [A], [()], {"dtype": "complex128"}, "C0 cannot hold"),
        ("median", [A], [()], {"overwrite_input": True}, "cannot take overwrite_input="),
    ],
)
def test_a_call_that_goes_wrong_is_a_refusal(function, inputs, shapes, attrs, message):
    assert message in str(called(function, inputs, shapes, **attrs).failure())


def test_an_extra_input_is_not_taken_for_an_output():
    extra = np.zeros((2, 2))
    assert "matmul failed" in str(called("matmul", [A, B, extra], [(2, 2)]).failure())
    assert not extra.any()
