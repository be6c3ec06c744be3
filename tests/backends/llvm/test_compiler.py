"""Kernels as a caller sees them: arguments, checks, Calls, scratch memory and size."""

import gc
import resource
import sys
import threading
import weakref
from pathlib import Path

import numpy as np
import pytest

import loopfold as lf
from loopfold.adt import Const, Load, Map, OpCall, Param, Program, Refused, Store, Tensor, Var
from loopfold.backends.llvm.native import link, object_code
from loopfold.backends.llvm.targets import host
from tests.backends.llvm.harness import check, fenced, parsed

KINDS = ["range", "vector", "parallel"]


def build(program):
    return lf.build(parsed(program), "llvm").unwrap()


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("bool", True),
        ("i8", -128),
        ("u16", 65535),
        ("i64", -(2**63)),
        ("u64", 2**64 - 1),
        ("f32", 0.1),
        ("f64", 0.1),
    ],
)
def test_a_scalar_arrives_however_it_is_spelled(dtype, value):
    kernel = build(f"def f(x: {dtype}, y: Out[{dtype}]):\n    y[()] = x")
    numpy = kernel.program.params[0].tensor.dtype.numpy
    for spelled in (value, numpy.type(value), np.array(value, numpy)):
        result = np.zeros((), numpy)
        kernel.unchecked((spelled, result), ())
        assert result == numpy.type(value)


def test_unchecked_keeps_no_references_and_reports_what_it_cannot_read():
    kernel = build("def f(x: f64, Y: Out[f64[N]]):\n    for i in range(N):\n        Y[i] = x")
    y = np.zeros(3)
    before = sys.getrefcount(y)
    assert kernel.unchecked([2.0, y], [3]) is None
    assert sys.getrefcount(y) == before
    with pytest.raises(TypeError):
        kernel.unchecked(("two", y), (3,))
    with pytest.raises(TypeError, match="two arguments"):
        kernel.unchecked((1.0, y))
    with pytest.raises(IndexError):
        kernel.unchecked((1.0, y), ())
    assert y.tolist() == [2.0] * 3


def test_strides_may_be_symbols_negative_or_zero():
    text = """
def f(A: Strided[f32[N], s], B: Strided[f32[N], -2], C: Strided[f32[N], 0], Y: Out[f32[N]]):
    for i in vector(N):
        Y[i] = A[i] + 1000 * B[i] + C[i]
"""
    base = fenced(np.arange(210, dtype=np.float32))
    check(text, {"A": base[2::3], "B": base[::-2][:70], "C": np.broadcast_to(base[5], 70)})


def test_names_stay_out_of_the_code():
    check(
        "def kernel(ä: f32[first], slots: Out[f32[first]]):\n"
        "    for 变 in parallel(first):\n        slots[变] = ä[变]",
        {"ä": np.ones(3, np.float32)},
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("bad", [-1, 5, 2**40, -(2**63)])
def test_a_load_outside_its_tensor_is_named(kind, bad):
    kernel = build(f"""
def f(T: f32[M], I: i64[N], Y: Out[f32[N]]):
    for i in {kind}(N):
        Y[i] = T[I[i]]
""")
    table, indices = fenced(np.arange(5, dtype=np.float32)), np.arange(100_003) % 5
    result = np.empty(len(indices), np.float32)
    kernel(table, indices, result)
    np.testing.assert_array_equal(result, table[indices])
    indices[-2] = bad
    with pytest.raises(IndexError, match=r"T\[I\[i\]\] lies outside T: f32\[M\]"):
        kernel(table, indices, result)


def test_a_store_outside_its_tensor_is_named_and_does_not_happen():
    kernel = build(
        "def f(I: i64[N], H: InOut[i32[4]]):\n    for i in range(N):\n        H[I[i]] += 1"
    )
    memory = np.zeros(12, np.int32)
    with pytest.raises(IndexError, match=r"H\[I\[i\]\]"):
        kernel(np.array([0, 4, -1, 3, 3]), memory[4:8])
    assert not memory[:4].any() and not memory[8:].any()


@pytest.mark.parametrize("kind", KINDS)
def test_an_index_that_its_guard_turns_away_is_no_fault(kind):
    text = f"""
def f(T: f32[M], I: i64[N], Y: Out[f32[N]]):
    for i in {kind}(N):
        Y[i] = T[I[i]] if I[i] >= 0 and I[i] < M else -1.0
"""
    indices = np.array([0, -1, 2, 3, 2**50] * 9)
    check(text, *({"T": np.ones(n, np.float32), "I": indices} for n in (0, 3)))


def test_a_negative_integer_power_is_refused():
    kernel = build("def f(a: i32, b: i32, y: Out[i32]):\n    y[()] = power(a, b)")
    with pytest.raises(Refused, match="negative integer powers"):
        kernel(2, -1, np.zeros((), np.int32))


def test_calls_run_between_and_inside_loops():
    text = """
def f(A: f64[N, 4], Y: Out[f64[N, 4]], G: Out[f64[4, 4]], top: Out[f64]):
    for i in parallel(N):
        row = empty(f64[4])
        ordered = empty(f64[4])
        for k in vector(4):
            row[k] = -A[i, k]
        call("sort", [row], [ordered])
        for k in vector(4):
            Y[i, k] = ordered[k]
    T = empty(f64[4, N])
    call("transpose", [Y], [T])
    call("matmul", [T, A], [G])
    call("max", [G], [top])
"""
    check(text, *({"A": np.random.default_rng(n).integers(0, 9, (n, 4)) * 1.0} for n in (0, 7)))


def test_an_error_in_a_call_stops_the_kernel():
    kernel = build(
        'def f(A: f64[2, 2], B: Out[f64[2, 2]]):\n    call("linalg.inv", [A], [B])\n    B[0, 0] = 7'
    )
    result = np.zeros((2, 2))
    with pytest.raises(np.linalg.LinAlgError):
        kernel(np.ones((2, 2)), result)
    assert not result.any()


def test_a_fault_is_not_hidden_by_the_call_after_it():
    kernel = build("""
def f(A: f64[3], i: i64, B: Out[f64[1, 1]]):
    T = empty(f64[1, 1])
    T[0, 0] = A[i]
    call("linalg.inv", [T], [B])
""")
    with pytest.raises(IndexError):
        kernel(np.ones(3), 3, np.zeros((1, 1)))


SCRATCH = """
def f(Y: Out[f64[4]], shape: Strided[bool[N, M], 0, 0]):
    for i in parallel(4):
        T = empty(f64[N, M])
        for k in vector(M):
            T[0, k] = f64(i + k)
        Y[i] = T[0, M - 1]
"""


@pytest.mark.parametrize("rows", [2**35, 2**40 - 1])
def test_scratch_that_cannot_be_had_is_a_memory_error(rows):
    kernel, result = build(SCRATCH), np.zeros(4)
    with pytest.raises(MemoryError, match="temporaries of f"):
        kernel(result, np.broadcast_to(True, (rows, 2**22)))
    kernel(result, np.broadcast_to(True, (1, 3)))
    assert result.tolist() == [2, 3, 4, 5]


def test_large_scratch_stays_off_the_stack_and_faults_its_pages_once():
    kernel = build("""
def f(y: Out[i32]):
    T = empty(i32[10000000], "stack")
    for k in vector(10000000):
        T[k] = i32(k)
    y[()] = 0
    for k in vector(10000000):
        y[()] = maximum(y[()], T[9999999 - k])
""")
    result = np.zeros((), np.int32)
    thread = threading.Thread(target=kernel, args=[result])
    thread.start()
    thread.join()
    assert result == 9_999_999
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(3):
        kernel.unchecked((result,), ())
    assert resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before < 20


def test_a_temporary_makes_room_after_its_last_use():
    steps = [f"    T{n} = empty(u8[M])\n" for n in range(12)]
    for n in range(12):
        steps += [f"    for i in vector(M):\n        T{n}[i] = {f'T{n - 1}[i] + 1' if n else 1}\n"]
    kernel = build(f"def f(Y: Out[u8[M]]):\n{''.join(steps)}    Y[0] = T11[M - 1]")
    result = np.zeros(2**25 + 12345, np.uint8)
    before = resident_bytes()
    kernel(result)
    assert result[0] == 12
    assert resident_bytes() - before < 3 * result.nbytes


def resident_bytes():
    if sys.platform != "linux":
        pytest.skip("reads /proc")
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def test_code_lives_as_long_as_the_kernels_function():
    kernel = build("def f(y: Out[i32]):\n    y[()] = 3")
    unchecked, result = kernel.unchecked, np.zeros((), np.int32)
    library = weakref.ref(unchecked.__self__[-1][0])
    del kernel
    gc.collect()
    unchecked((result,), ())
    assert result == 3
    del unchecked
    assert library() is None


def test_an_unresolved_symbol_is_an_error_before_anything_runs():
    source = "declare void @nowhere()\ndefine void @f() {\n call void @nowhere()\n ret void\n}"
    with pytest.raises(RuntimeError):
        link(object_code(source, host()), {}, ["f"])


def chain(step, length, x, kind="vector"):
    i, n = Var("i"), Var("N")
    source, result = Tensor("X", "f64", (n,)), Tensor("Y", "f64", (n,))
    value = Load(source, (i,))
    for _ in range(length):
        value = step(value)
    body = [Map(i, 0, n, kind, [Store(result, (i,), value)])]
    y = np.empty_like(x)
    build(Program("f", [Param(source), Param(result, "out")], body))(x, y)
    return y


def test_sixty_doublings():
    assert chain(lambda x: OpCall("add", (x, x)), 60, np.ones(9)).tolist() == [2.0**60] * 9


def test_a_chain_of_ten_thousand_steps():
    result = chain(lambda x: OpCall("add", (x, Const(1, "f64"))), 10_000, np.arange(9.0))
    np.testing.assert_array_equal(result, np.arange(9.0) + 10_000)


def test_deeply_nested_lazy_arms_share_their_operands():
    one, flag = Const(1, "f64"), OpCall("less", (Var("i"), Const(4)))

    def step(x):
        return OpCall("select", (flag, OpCall("add", (x, one)), OpCall("subtract", (x, one))))

    assert chain(step, 1500, np.zeros(6)).tolist() == [1500] * 4 + [-1500] * 2
