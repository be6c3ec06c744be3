"""Every operator on every type, on awkward values, against NumPy."""

import itertools
import re

import numpy as np
import pytest

import loopfold as lf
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
from loopfold.adt.operators import CASTS
from loopfold.backends.cuda.nvrtc import compile_source
from loopfold.translators.lowering.elementary import EXPANDED
from tests.backends.cuda.harness import parsed, run_on

INEXACT = EXPANDED


def awkward(dtype):
    if dtype.kind == "c":
        return [complex(x, -x / 2) for x in map(float, awkward(dtype.real))]
    if dtype.kind == "b":
        return [False, True]
    if dtype.kind == "f":
        limits = np.finfo(dtype.numpy)
        positive = [0.0, limits.smallest_subnormal * 3, 0.1, 1.0, 2.5, 7.0, limits.max, np.inf]
        return [*positive, *(-x for x in positive), np.nan]
    low, high = np.iinfo(dtype.numpy).min, np.iinfo(dtype.numpy).max
    values = [
        low,
        -7,
        -2,
        -1,
        0,
        1,
        2,
        3,
        7,
        8 * dtype.itemsize - 1,
        8 * dtype.itemsize,
        high - 1,
        high,
    ]
    return [x for x in values if x >= low]


def calls_on(dtype, a, b):
    """Each operator over a and b, and over a and some constants."""
    constants = [Const(x, dtype) for x in ([True] if dtype.kind == "b" else [3, 4])]
    for name, operator in OPERATORS.items():
        if name.startswith("checked_"):
            continue  # They fail on such values.
        if (DType.BOOL, dtype, dtype) in operator.signatures:
            yield OpCall(name, (OpCall("less", (a, b)), a, b))
        elif (dtype,) * operator.arity in operator.signatures:
            exponent = name == "power" and dtype.kind == "i"
            second = OpCall("bitwise_and", (b, Const(63, dtype))) if exponent else b
            yield OpCall(name, (a, second, a)[: operator.arity])
            if operator.symbol in ("//", "%", "<<", ">>"):
                yield from (OpCall(name, (a, constant)) for constant in constants)


def meaning(node, values):
    if isinstance(node, OpCall):
        return OPERATORS[node.op].function(*(meaning(arg, values) for arg in node.args))
    return (
        node.dtype.numpy.type(node.value) if isinstance(node, Const) else values[node.tensor.name]
    )


@pytest.mark.parametrize("backend", ["cuda", "cupy"])
@pytest.mark.parametrize("dtype", [dtype for dtype in DType if dtype.kind != "c"])
@pytest.mark.slow
def test_operators_give_numpys_results(gpu, dtype, backend):
    pairs = np.array(list(itertools.product(awkward(dtype), repeat=2)), dtype.numpy)
    values, i, shape = {"a": pairs[:, 0], "b": pairs[:, 1]}, Var("i"), (len(pairs),)
    a, b = (Load(Tensor(name, dtype, shape), (i,)) for name in values)
    calls = {
        Tensor(f"result{n}", call.dtype, shape): call
        for n, call in enumerate(calls_on(dtype, a, b))
    }
    params = (Param(a.tensor), Param(b.tensor), *(Param(tensor, "out") for tensor in calls))
    loop = Map(i, 0, len(pairs), "threadIdx.x", [Store(t, (i,), call) for t, call in calls.items()])
    results = run_on(gpu, Program("every", params, [loop]), values, backend)
    for tensor, call in calls.items():
        with np.errstate(all="ignore"):
            got, expected = results[tensor.name], meaning(call, values)
        specified = np.ones(len(pairs), bool)
        if call.op in CASTS and dtype.kind == "f" and call.dtype.kind in "iu":
            specified = (values["a"] >= 0) & (values["a"] < 100)
        if call.op in ("to_bits", "signbit", "copysign"):
            specified = ~np.isnan(pairs).any(axis=1)
        got, expected = got[specified], expected[specified]
        if call.op in INEXACT and dtype.kind == "f":
            limits = np.finfo(dtype.numpy)
            np.testing.assert_allclose(
                got, expected, 8 * limits.eps, limits.tiny, err_msg=str(call)
            )
            continue
        np.testing.assert_array_equal(got, expected, str(call), strict=True)
        if call.dtype.kind == "f" and not re.search("max|min|from_bits", call.op):
            signed = ~np.isnan(expected)
            assert (np.signbit(got) == np.signbit(expected))[signed].all(), call


def test_constants_keep_their_bits(gpu):
    constants = [Const(x, dtype) for dtype in DType for x in awkward(dtype)]
    outputs = {dtype: Tensor(f"of_{dtype}", dtype, (len(constants),)) for dtype in DType}
    stores = [Store(outputs[c.dtype], (n,), c) for n, c in enumerate(constants)]
    program = Program("constants", tuple(Param(t, "out") for t in outputs.values()), stores)
    with np.printoptions(legacy="1.13"):  # NumPy then prints only six digits of an f32.
        results = run_on(gpu, program, {})
    assert [
        Const(results[f"of_{c.dtype}"][n], c.dtype) for n, c in enumerate(constants)
    ] == constants


def test_only_fma_is_contracted_and_nothing_is_flushed(emulated):
    program = parsed("""
        def f(A: f32[N], B: f32[N], C: Out[f32[N]], S: InOut[f32]):
            for i in blockIdx.x(N):
                C[i] = sqrt(A[i] * B[i] + A[i]) / B[i]
            for k in range(N):
                S[()] = fma(A[k], B[k], S[()])
    """)
    for architecture in ("sm_80", "sm_90"):
        ptx = compile_source(lf.build(program, "cuda").unwrap().source, architecture).ptx
        _, elementwise, reduction = ptx.split(".entry")
        assert ".ftz" not in ptx and ".approx" not in ptx
        assert all(f"{op}.rn.f32" in elementwise for op in ("mul", "add", "sqrt", "div"))
        assert "fma" not in elementwise and "fma.rn.f32" in reduction


@pytest.mark.parametrize("backend", ["cuda", "cupy"])
def test_a_python_integer_is_right_while_it_fits_and_then_refused(gpu, backend):
    program = parsed("""
        def f(C: Out[f64[N]]):
            for i in blockIdx.x(N):
                C[i] = 1 << i
    """)
    powers = lf.run(program, {"N": 63}, backend).unwrap()["C"].get()
    np.testing.assert_array_equal(powers, 2.0 ** np.arange(63))
    assert "outgrows" in lf.run(program, {"N": 64}, backend).failure().reason


@pytest.mark.parametrize("backend", ["cuda", "cupy"])
def test_a_product_keeps_its_order(gpu, backend):
    x = np.tile([2.0, 0.5], (3, 2000))
    products = lf.jit(lambda x: x.prod(axis=1), backend=backend, strict=True)(gpu.asarray(x))
    assert products.get().tolist() == [1, 1, 1]
