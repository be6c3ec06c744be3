import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import loopfold as lf
from loopfold.adt import Refused


def kernel_for(signature, *assumptions):
    """A kernel that records what would have reached the backend."""
    lines = [f"def f({signature}):", *(f"assert {fact}" for fact in assumptions), "pass"]
    calls = []
    kernel = lf.Kernel(lf.parse("\n ".join(lines)).unwrap(), "", lambda *call: calls.append(call))
    return kernel, calls


def zeros(*shape, dtype="float32"):
    return np.zeros(shape, dtype)


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("signature", "arrays", "sizes"),
    [
        ("A: f32[N + 2]", [zeros(7)], {"N": 5}),
        ("A: f32[2 * N]", [zeros(8)], {"N": 4}),
        ("A: f32[10 - N]", [zeros(7)], {"N": 3}),
        ("A: f32[N * M], B: f32[M]", [zeros(12), zeros(4)], {"N": 3, "M": 4}),
        ("A: f32[N + M], B: f32[2 * M + 1]", [zeros(9), zeros(5)], {"N": 7, "M": 2}),
        ("A: f32[(N + 1) // 2], B: f32[N]", [zeros(3), zeros(5)], {"N": 5}),
        ("A: f32[N * (M // 2)], B: f32[M]", [zeros(6), zeros(5)], {"N": 3, "M": 5}),
        ("A: Strided[f32[N], S]", [zeros(9)[::-3]], {"N": 3, "S": -3}),
        ("A: Strided[f32[N, 8], 1, N]", [zeros(8, 5).T], {"N": 5}),
        ("A: Strided[f32[N, 4], 0, 1]", [np.broadcast_to(zeros(4), (3, 4))], {"N": 3}),
        ("A: Strided[f32[1], S], B: Strided[f32[2], S]", [zeros(1), zeros(6)[::3]], {"S": 3}),
        ("A: f32[N, 1]", [zeros(3)[:, None]], {"N": 3}),
        ("A: Out[f32[N, M]]", [zeros(0, 6)[:, ::2]], {"N": 0, "M": 3}),
    ],
)
def test_sizes_are_found(signature, arrays, sizes):
    kernel, calls = kernel_for(signature)
    kernel(*arrays)
    assert dict(zip(map(str, kernel.sizes), calls[0][1], strict=True)) == sizes


UNALIGNED = np.zeros(17, np.uint8)[1:].view(np.float32)
COPY = "A: f32[N], C: Out[f32[N]]"


@pytest.mark.parametrize(
    ("signature", "arrays", "message"),
    [
        (COPY, [zeros(4)], "f(A, C) takes 2 arguments, not 1"),
        (COPY, [[1.0], zeros(1)], "A must be a NumPy array (f32[N]), not list"),
        (COPY, [zeros(4, dtype="f8"), zeros(4)], "A must hold float32 (f32), not float64"),
        (COPY, [zeros(4, dtype="O"), zeros(4)], "not object"),
        (COPY, [zeros(4, dtype=np.dtype("f4").newbyteorder()), zeros(4)], "A is not in this mach"),
        (COPY, [UNALIGNED, zeros(4)], "A is not aligned"),
        (COPY, [zeros(2, 2), zeros(4)], "of rank 1, but has shape (2, 2)"),
        (COPY, [zeros(4), zeros(5)], "C has shape (5,), but f32[N] calls for (4,) (N=4 from A)"),
        (COPY, [zeros(8)[::2], zeros(4)], "pass np.ascontiguousarray(A)"),
        (COPY, [zeros(4), read_only(zeros(4))], "C is written, but the array is read-only"),
        (COPY, [np.ma.zeros(4, "f4"), zeros(4)], "A has a mask"),
        ("A: f32[2 * N]", [zeros(7)], "A has shape (7,), but f32[2 * N]"),
        ("A: f32[N * M]", [zeros(6)], "the size N cannot be found"),
        ("A: f32[N * M], B: f32[M]", [zeros(0), zeros(0)], "the size N cannot be found"),
        ("A: f32[N, M]", [zeros(0, 2**50)], "the size M is too large"),
        ("A: Strided[f32[N], 2]", [zeros(4)], "A has strides of (1,) elements"),
        ("C: Out[Strided[f32[N], S]]", [as_strided(zeros(1), (3,), (0,))], "may overlap"),
        ("C: Out[Strided[f32[3, 3], 1, 1]]", [as_strided(zeros(5), (3, 3), (4, 4))], "may overlap"),
        ("s: i32", [1.5], "s must be i32, not the float given"),
        ("s: u8", [300], "the value of s does not fit in u8"),
        ("s: f32", [10**400], "does not fit in f32"),
        ("s: f32", ["1"], "s must be a number, not str"),
        ("s: f32", [np.float64(1)], "not float64"),
        ("s: Out[f32]", [np.float32(1)], "s must be a NumPy array"),
    ],
)
def test_a_wrong_argument_is_named_before_anything_runs(signature, arrays, message):
    kernel, calls = kernel_for(signature)
    with pytest.raises(Refused) as refused:
        kernel(*arrays)
    assert message in str(refused.value)
    assert not calls


@pytest.mark.parametrize("scalar", [2, 2.0, np.float32(2), np.array(2, np.float32)])
def test_a_scalar_arrives_in_its_declared_type(scalar):
    kernel, calls = kernel_for("s: f32")
    kernel(scalar)
    np.testing.assert_array_equal(calls[0][0][0], np.float32(2), strict=True)


def test_assumptions_are_checked_at_each_call():
    kernel, calls = kernel_for("A: f32[N]", "N % 4 == 0")
    kernel(zeros(8))
    with pytest.raises(Refused, match=r"assumes N % 4 == 0, which is false \(N=6 from A\)"):
        kernel(zeros(6))
    assert len(calls) == 1


def test_a_size_may_be_given_by_name_but_must_agree():
    kernel, calls = kernel_for("A: f32[N * M]")
    kernel(zeros(6), M=2)
    assert calls[0][1] == (3, 2)
    for sizes, message in [
        ({"M": 4}, "M=4 as given"),
        ({"K": 1}, "no size"),
        ({"M": 2.0}, "integer"),
    ]:
        with pytest.raises(Refused, match=message):
            kernel(zeros(6), **sizes)


def test_a_written_array_overlaps_no_other():
    kernel, calls = kernel_for("A: Strided[f32[N], S], B: f32[N], C: Out[Strided[f32[N], T]]")
    memory, other = zeros(8), zeros(4)
    kernel(other, other, memory[:4])
    kernel(memory[:4], other, memory[4:])
    kernel(memory[::2], other, memory[1::2])
    for a, c in [
        (memory[:4], memory[:4]),
        (memory[:4], memory[3:7]),
        (memory[::2], memory[5:1:-1]),
    ]:
        with pytest.raises(Refused, match="C is written, but shares memory with A"):
            kernel(a, other, c)
    assert len(calls) == 3
