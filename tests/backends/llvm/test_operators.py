"""Every operator at every type, as scalars and as vectors, against NumPy's own function."""

import itertools

import numpy as np
import pytest

from loopfold.adt import (
    OPERATORS,
    Const,
    DType,
    Load,
    Map,
    OpCall,
    Param,
    Program,
    Store,
    Tensor,
    Var,
)
from loopfold.backends.llvm import compile_program
from loopfold.backends.llvm.targets import host
from loopfold.translators.lowering.work import LIBRARY_FUNCTIONS
from tests.backends.llvm.harness import RUNNABLE, assert_same

EITHER_ZERO = ("fmax", "fmin")
i, N = Var("i"), Var("N")


def hard_values(dtype):
    if dtype is DType.BOOL:
        return np.array([False, True])
    if dtype.kind == "f":
        info = np.finfo(dtype.numpy)
        sizes = [
            0,
            info.smallest_subnormal,
            0.1,
            0.5,
            1,
            1.5,
            2.5,
            7,
            127.9,
            255,
            2**31,
            2**63,
            1.8e19,
            info.max,
            np.inf,
        ]
        with np.errstate(over="ignore"):
            return np.array([*sizes, *(-np.float64(s) for s in sizes), np.nan], dtype.numpy)
    info = np.iinfo(dtype.numpy)
    values = [
        0,
        1,
        2,
        3,
        7,
        100,
        info.bits - 1,
        info.bits,
        info.max // 2 + 1,
        info.max - 1,
        info.max,
    ]
    negative = [-1, -2, -7, -100, info.min + 1, info.min] if dtype.kind == "i" else []
    return np.array(values + negative, dtype.numpy)


def compute(expressions, inputs, columns, kind, target=None):
    outputs = [Tensor(f"out{n}", e.dtype, (N,)) for n, e in enumerate(expressions)]
    stores = [Store(out, (i,), e) for out, e in zip(outputs, expressions, strict=True)]
    params = [*map(Param, inputs), *(Param(out, "out") for out in outputs)]
    results = [np.empty(len(columns[0]), out.dtype.numpy) for out in outputs]
    compile_program(Program("f", params, [Map(i, 0, N, kind, stores)]), target)(*columns, *results)
    return results


def assert_like_numpy(op, actual, operands):
    with np.errstate(all="ignore"):
        expected = np.asarray(OPERATORS[op].function(*operands))
        note = f"{op} of {operands[0].dtype}"
        if op in DType.__members__.values() and operands[0].dtype.kind == "f" and op[0] in "iu":
            info, whole = np.iinfo(actual.dtype), np.trunc(operands[0].astype(np.float64))
            fits = (whole >= info.min) & (whole < float(info.max + 1))
            assert_same(actual[fits], expected[fits], note)
        elif op in LIBRARY_FUNCTIONS and actual.dtype.kind == "f":
            info = np.finfo(actual.dtype)
            np.testing.assert_allclose(actual, expected, 6 * info.eps, info.tiny, err_msg=note)
        elif op in EITHER_ZERO:
            np.testing.assert_array_equal(actual, expected, strict=True, err_msg=note)
        else:
            assert_same(actual, expected, note)


REAL = [dtype for dtype in DType if dtype.kind != "c"]
CASES = [(dtype, kind, host()) for dtype in REAL for kind in ("serial", "vector")]
CASES += [
    (dtype, "vector", target)
    for dtype in (DType.F16, DType.F32, DType.I16)
    for target in RUNNABLE[1:]
]


@pytest.mark.parametrize(("dtype", "kind", "target"), CASES)
def test_each_operator_gives_numpys_result(dtype, kind, target):
    values = hard_values(dtype)
    a, b = (np.array(column) for column in zip(*itertools.product(values, values), strict=True))
    columns = {"a": a, "b": b, "flag": np.arange(len(a)) % 3 == 0}
    columns["exponent"] = np.maximum(b, 0) if dtype.kind == "i" else b
    tensors = {n: Tensor(n, DType.BOOL if n == "flag" else dtype, (N,)) for n in columns}
    uses = []
    for op, operator in OPERATORS.items():
        if op.startswith("checked_"):
            continue  # They fail on such values, and have tests of their own.
        if op in ("where", "select"):
            uses.append((op, ("flag", "a", "b")))
        elif (dtype,) * operator.arity in operator.signatures and op != "fma":
            uses.append((op, ("a", "exponent" if op == "power" else "b")[: operator.arity]))
    expressions = [OpCall(op, [Load(tensors[n], (i,)) for n in names]) for op, names in uses]
    results = compute(expressions, tensors.values(), list(columns.values()), kind, target)
    for (op, names), actual in zip(uses, results, strict=True):
        assert_like_numpy(op, actual, [columns[name] for name in names])


@pytest.mark.parametrize("dtype", [DType.I8, DType.U16, DType.I64, DType.U64, DType.F32])
def test_constant_operands_take_shorter_paths_to_the_same_results(dtype):
    values, tensor = hard_values(dtype), Tensor("a", dtype, (N,))
    ops = ["floor_divide", "remainder", "fmod", "left_shift", "right_shift", "power"]
    uses = [
        (op, constant, flipped)
        for op in (["maximum", "minimum"] if dtype.kind == "f" else ops)
        for constant in (values[[0, 4, 14, -1]] if dtype.kind == "f" else values)
        for flipped in ((False, True) if dtype.kind == "f" else (False,))
        if op != "power" or 0 <= constant <= 7
    ]
    x = Load(tensor, (i,))
    expressions = [OpCall(op, (x, Const(c.item(), dtype))[:: -1 if f else 1]) for op, c, f in uses]
    results = compute(expressions, [tensor], [values], "serial")
    for (op, constant, flipped), actual in zip(uses, results, strict=True):
        operands = [values, np.full_like(values, constant)]
        assert_like_numpy(op, actual, operands[::-1] if flipped else operands)


@pytest.mark.parametrize("target", RUNNABLE)
def test_fma_rounds_once(target):
    tensor = Tensor("a", "f32", (N,))
    x = Load(tensor, (i,))
    a = np.full(5, 1 + 2**-12, np.float32)
    (result,) = compute([OpCall("fma", (x, x, Const(-1, "f32")))], [tensor], [a], "vector", target)
    assert result.tolist() == [2**-11 + 2**-24] * 5
