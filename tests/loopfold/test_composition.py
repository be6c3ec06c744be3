"""Programs that call programs. NumPy's own slicing is the oracle."""

import __future__

import linecache
import random
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest

import loopfold as lf
from loopfold.adt import Alloc, Map, postorder
from loopfold.testing import run_as_python
from loopfold.text import InOut, Out, Strided, call, empty, f32, f64, i64, parallel, symbols

N, M, K = symbols("N M K")


@lf.program
def axpy(a: f32, X: f32[N], Y: InOut[f32[N]]):
    for i in range(N):
        Y[i] += a * X[i]


@lf.program
def dot(X: f32[N], Y: f32[N], total: Out[f32]):
    s = f32(0.0)
    for i in range(N):
        s += X[i] * Y[i]
    total[()] = s


@lf.program
def smooth(A: f32[N + 2], C: Out[f32[N]]):
    T = empty(f32[N + 1])
    for i in range(N + 1):
        T[i] = A[i] + A[i + 1]
    for i in range(N):
        C[i] = T[i] + T[i + 1]


@lf.program
def by_fours(X: f32[N], Y: Out[f32[N]]):
    assert N % 4 == 0
    for i in parallel(N // 4):
        for j in range(4):
            Y[4 * i + j] = -X[4 * i + j]


@lf.program
def gather(A: f32[N], places: i64[M], C: Out[f32[M]]):
    for i in range(M):
        C[i] = A[places[i]]


@lf.program
def fill(C: Out[i64[N]], *, k: int):
    for i in range(N):
        C[i] = k * k + i


@lf.program
def sort(A: f32[N], C: Out[f32[N]]):
    call("sort", [A], [C])


@lf.program
def number(C: InOut[f32[N]]):
    for i in range(N):
        C[i] = 100 * N + i


fast_axpy = lf.seq(lf.split("i", 8), lf.parallel("i_o"), lf.vectorize("i_i"))(axpy).unwrap()
library = SimpleNamespace(axpy=lf.build(fast_axpy, "numpy").unwrap())


def program(signature, *lines):
    text = f"def caller({signature}):\n" + "".join(f"    {line}\n" for line in lines)
    linecache.cache["<caller>"] = len(text), None, text.splitlines(True), "<caller>"
    names = dict(globals())
    exec(compile(text, "<caller>", "exec", __future__.annotations.compiler_flag), names)
    return lf.program(names["caller"])


def numbers(*shape):
    return np.random.default_rng(sum(shape)).integers(-9, 10, shape).astype(np.float32)


def outputs(caller, **arguments):
    """What every way to run it agrees on, its own text included."""
    assert lf.parse(str(caller)).unwrap() == caller
    expected = run_as_python(caller, arguments, strict=True)
    for backend in ("numpy", "llvm"):
        np.testing.assert_equal(dict(lf.run(caller, arguments, backend).unwrap()), dict(expected))
    return SimpleNamespace(**expected)


def loops(caller):
    return {loop.var.name: loop.kind for loop in postorder(caller) if isinstance(loop, Map)}


def test_a_callee_keeps_its_schedule_under_fresh_names():
    @lf.program
    def rows(A: f32[N, M], i_o: f32[N], Y: InOut[f32[N, M]]):
        for i in range(N):
            fast_axpy(i_o[i], A[i], Y[i, :])
            library.axpy(2, A[i], Y[i])

    assert loops(rows) == {
        "i": "serial",
        "i_o_1": "parallel",
        "i_i": "vector",
        "i_o_2": "parallel",
        "i_i_1": "vector",
    }
    a, scales, y = numbers(3, 21), numbers(3), numbers(3, 21) + 1
    assert (y + (scales[:, None] + 2) * a == outputs(rows, A=a, i_o=scales, Y=y).Y).all()
    assert loops(lf.parallel("i")(rows).unwrap())["i"] == "parallel"


def test_rows_columns_and_elements_make_a_matrix_product():
    @lf.program
    def matmul(A: f32[N, K], B: f32[K, M], C: Out[f32[N, M]], D: Out[f32[M, N]]):
        for i in range(N):
            for j in range(M):
                dot(A[i], B[:, j], C[i, j])
                dot(total=D.T[i][j, ...], Y=A[i, ...], X=B.T[j])

    a, b = numbers(3, 5), numbers(5, 2)
    found = outputs(matmul, A=a, B=b)
    assert (a @ b == found.C).all() and (found.D == (a @ b).T).all()
    assert matmul.assumes == ()


def test_sizes_are_solved_for_and_callers_nest():
    @lf.program
    def twice(A: f32[M + 4], C: Out[f32[M]]):
        T = empty(f32[M + 2])
        smooth(A, T)
        smooth(T, C)

    @lf.program
    def inner(A: f32[N], C: InOut[f32[N]]):
        twice(A, C[2:-2])

    a = numbers(9)
    assert (
        outputs(inner, A=a, C=a).C[2:-2].tolist() == np.convolve(a, [1, 4, 6, 4, 1])[4:-4].tolist()
    )
    assert list(map(str, inner.assumes)) == ["N >= 4"] and "maximum" not in str(inner)


@pytest.mark.parametrize("seed", range(4))
def test_a_slice_means_what_it_does_in_numpy(seed):
    draw = random.Random(seed).choice
    for _ in range(12):
        ends = ["", "", "0", "1", "3", "-1", "-4", "N", "N // 2", "N + 2", "k", "-k", "k * N"]
        cuts = [f"[{draw(ends)}:{draw(ends)}:{draw([1, 1, 2, 3, -1, -2])}]" for _ in "12"]
        cut = "".join(cuts[: draw([1, 1, 2])])
        caller = program("C: InOut[f32[N]], *, k: int", "assert k >= 0", f"number(C{cut})")
        kernel = lf.build(caller, "numpy").unwrap()
        for size, k in [(0, 0), (1, 2), (2, 1), (5, 0), (6, 4), (11, 20)]:
            found, expected = np.zeros((2, size), np.float32)
            part = eval(f"C{cut}", {"C": expected, "N": size, "k": k})
            part[:] = 100 * len(part) + np.arange(len(part))
            kernel(found, k=k)
            assert found.tolist() == expected.tolist(), (cut, size, k)


def test_a_product_of_sizes_fits_in_either_order():
    @lf.program
    def flatten(A: f32[N, M], C: Out[f32[N * M]]):
        for i in range(N):
            for j in range(M):
                C[i * M + j] = A[i, j]

    @lf.program
    def by_columns(A: f32[N, M + 1], C: Out[f32[N * M + N]]):
        flatten(A.T, C)

    assert outputs(by_columns, A=numbers(3, 4)).C.tolist() == numbers(3, 4).T.ravel().tolist()


def test_the_last_tile_is_cut_short():
    caller = program(
        "X: f32[N], Y: InOut[f32[N]]",
        "for t in parallel((N + 3) // 4): axpy(t, X[4 * t : 4 * t + 4], Y[4 * t : 4 * t + 4])",
    )
    x = numbers(10)
    assert (x + np.arange(10) // 4 * x == outputs(caller, X=x, Y=x).Y).all()


def test_tiles_may_have_a_symbolic_size():
    caller = program(
        "X: f32[N * K], Y: InOut[f32[N, K]]",
        "for t in range(N):",
        "    by_fours(X[t * K : (t + 1) * K], Y[t])",
        "    fast_axpy(3, X[K * (N - 1 - t) :][:K], Y[t])",
    )
    x = numbers(3, 4)
    assert (3 * x[::-1] - x == outputs(caller, X=x.ravel(), Y=x).Y).all()
    assert list(map(str, caller.assumes)) == ["K % 4 == 0"]


def test_a_local_is_known_by_its_formula_until_that_may_have_changed():
    caller = program(
        "X: f32[N], Y: InOut[f32[N]], Z: InOut[f32[N]]",
        "assert N >= 1",
        "half = N // 2",
        "axpy(1, Z[:half], Z[half : 2 * half])",
        "for t in range(N):",
        "    low = 4 * t",
        "    high = low + 4",
        "    if high <= N: by_fours(X[low:high], Y[low:high])",
        "    number(Z[half - 1 : half])",
        "    half += 1",
        "if X[0] < 99: low = 2",
        "number(Y[low - 1 : low])",
    )
    x, y, z = numbers(3, 10)
    found = outputs(caller, X=x, Y=y, Z=z)
    y[:8], y[1], z[4:] = -x[:8], 100, 100
    assert (y == found.Y).all() and (z == found.Z).all() and len(caller.assumes) == 1


def test_an_end_of_either_sign_is_tested_when_it_runs():
    caller = program(
        "C: InOut[f32[N]], D: InOut[f32[N]], P: u64[1]",
        "for i in range(N): number(C[i - 2 : 9])",
        "number(D[1 : P[0]])",
    )
    c, ends = np.zeros(4, np.float32), np.uint64([2**63 + 1])
    found = lf.run(caller, {"C": c, "D": c, "P": ends}, "llvm").unwrap()
    assert found["C"].tolist() == [400, 300, 301, 302] and found["D"].tolist() == [0, 300, 301, 302]


def test_of_assumptions_on_strides_only_what_they_imply_is_kept():
    padded = lf.parse("""
def padded(C: InOut[Strided[f32[N, M], S, 1]]):
    assert S >= M
    assert S <= 8
    C[0, 0] = 1.0
""").unwrap()

    @lf.program
    def caller(A: InOut[f32[N, K]]):
        padded(A.T)

    assert list(map(str, caller.assumes)) == ["N < 9"]


def test_a_size_too_large_for_the_callee_does_not_wrap():
    square = lf.parse("def square(A: f32[N], C: Out[i64]): C[()] = N * N").unwrap()

    @lf.program
    def caller(A: Strided[f32[N * M], 0], C: Out[i64]):
        square(A, C)

    def run(size):
        zeros = np.broadcast_to(np.float32(0), size * size)
        return lf.run(caller, {"A": zeros, "N": size}, "llvm")

    assert run(3).unwrap()["C"] == 81 and "outgrows" in str(run(2**16).failure())


def test_slices_may_have_ends_from_memory():
    caller = program(
        "X: f32[N], ends: i64[M + 1], C: Out[f32[M]], Y: InOut[f32[N]]",
        "for r in range(M):",
        "    dot(X[ends[r] : ends[r + 1]], X[ends[r] : ends[r + 1]], C[r])",
        "    fast_axpy(r, X[ends[r] : ends[r + 1]], Y[ends[r] : ends[r + 1]])",
    )
    x, ends = numbers(9), [-20, 2, 2, -2, 5, 30]
    parts = [slice(*pair) for pair in pairwise(ends)]
    found, y = outputs(caller, X=x, ends=np.array(ends), Y=x), x.copy()
    for r, part in enumerate(parts):
        y[part] += r * x[part]
    assert found.C.tolist() == [x[part] @ x[part] for part in parts] and (y == found.Y).all()


def test_arguments_are_evaluated_before_the_callee_writes():
    caller = program(
        "X: f32[N], Y: InOut[f32[N]], P: InOut[i64[3, 2]]",
        "axpy(Y[0], X, Y)",
        "fill(P[P[1, 0]], k=P[1, 0] + 1)",
    )
    x = np.float32([1, 2, 3])
    found = outputs(caller, X=x, Y=x + 1, P=np.ones((3, 2), np.int64))
    assert found.Y.tolist() == [4, 7, 10] and found.P.tolist() == [[1, 1], [4, 5], [1, 1]]


def test_an_integer_too_large_for_the_callee_does_not_wrap():
    caller = program("P: i64[1], C: Out[i64[N]]", "fill(C, k=P[0])")
    assert "outgrows" in str(lf.run(caller, {"P": np.array([2**33]), "N": 2}, "llvm").failure())


def test_an_index_that_leaves_its_slice_is_caught():
    caller = program("A: f32[8], P: i64[M], C: Out[f32[M]]", "gather(A[2:5], P, C)")
    a = numbers(8)
    assert outputs(caller, A=a, P=np.array([2, 0])).C.tolist() == [a[4], a[2]]
    for place in (3, -1):
        assert "outside" in str(lf.run(caller, {"A": a, "P": np.array([place])}, "llvm").failure())


def test_a_library_call_gets_a_copy_of_a_slice_only():
    whole = program("A: f32[N], C: Out[f32[N]]", "sort(A, C)")
    assert not any(isinstance(node, Alloc) for node in postorder(whole))
    columns = program(
        "A: f32[N, M], C: Out[f32[N, M]]", "for j in range(M): sort(A[:, j], C[:, j])"
    )
    assert (np.sort(numbers(5, 3), axis=0) == outputs(columns, A=numbers(5, 3)).C).all()


@pytest.mark.parametrize(
    ("lines", "assumed"),
    [
        (["by_fours(A[0], C[0])"], ["M % 4 == 0"]),
        (["for b in range(N): by_fours(A[b], C[b])"], ["M % 4 == 0"]),
        (["assert M % 8 == 0", "by_fours(A[0], C[0])"], ["M % 8 == 0"]),
        (["if M % 4 == 0: by_fours(A[0], C[0])"], []),
        (["for t in range(M // 4): by_fours(A[0, : 4 * t], C[0, : 4 * t])"], []),
        (["by_fours(A[0, :8], C[0, 4:12])"], ["M >= 12 or M == 0"]),
    ],
)
def test_an_assumption_is_proved_or_carried_over(lines, assumed):
    caller = program("A: f32[N, M], C: InOut[f32[N, M]]", *lines)
    assert list(map(str, lf.verify(caller).unwrap().assumes)) == assumed


def test_parts_of_one_tensor_that_do_not_meet_are_accepted():
    caller = program(
        "A: InOut[f32[N, 2 * M]]",
        "for r in range(1, N): axpy(1, A[r - 1], A[r])",
        "axpy(1, A[0, ::2], A[0, 1::2])",
        "axpy(1, A[0, :M], A[0, M:])",
    )
    a = np.cumsum(numbers(3, 4), axis=0)
    a[0, 1::2] += a[0, ::2]
    a[0, 2:] += a[0, :2]
    assert (a == outputs(caller, A=numbers(3, 4)).A).all()


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("axpy(1, D, Y)", r"X of axpy is f32\[N\], but gets f64"),
        ("axpy(D[0], X, Y)", "a of axpy is f32, but gets f64"),
        ("axpy(X, X, Y)", "a of axpy is f32, of rank 0, but gets a tensor of rank 1"),
        ("axpy(1, 2, Y)", "X of axpy .* but gets a number"),
        ("axpy(1, X, Z)", r"Y of axpy is f32\[N\], where its N is N, .* \[M\].* `assert M == N`"),
        ("axpy(1, X[1:], Y)", r"Y of axpy .* but gets the shape \[N\]$"),
        ("axpy(1, Y, X)", "X is read-only"),
        ("axpy(1, Y, Y)", "axpy writes Y, which may overlap X, as both are in Y"),
        ("axpy(1, Y[:4], Y[2:6])", "may overlap"),
        ("axpy(1, Y[::-1], Y)", "may overlap"),
        ("axpy(1, Y[P[0] :][:2], Y[P[1] :][:2])", "gets the shape|may overlap"),
        ("dot(Y, Y, Y[0])", "dot writes total, which may overlap X"),
        ("dot(X, X, 1.0)", "total of dot is f32 and is written"),
        ("axpy(1, X)", "needs an argument for Y"),
        ("axpy(1, X, Y, Y)", "takes 3 arguments, not 4"),
        ("axpy(1, X, Y, Q=1)", "has no Q"),
        ("axpy(1, X, Y, N=3)", "where its N is 3"),
        ("fill(P)", "fill needs k"),
        ("fill(P, k=0.5)", "k of fill must be an integer"),
        ("by_fours(S[:6], S[6:12])", "by_fours assumes N % 4 == 0, where its N is 6"),
        ("by_fours(X[: P[0]], Y[: P[0]])", "cannot be proved of data"),
        ("for i in range(M): dot(X, X, Y[i - 1])", "i - 1 may or may not be negative, and no"),
        ("dot(X, X, Y[-M])", "may or may not be negative: count back"),
        (
            "axpy(1, X[P[0] : 2 * P[0]], Y)",
            r"where its N is computed from P, but gets the shape \[N\]",
        ),
        ("number(Y[0, 0])", "more indices"),
        ("dot(X, X, S[2:4][2])", "2 may lie outside its slice"),
        ("Y[0] = dot(X, X)", "dot returns nothing"),
        ("caller(X, Y)", "caller calls itself, and recursion"),
        ("later(X, Y)", "later is not a program here.*recursion"),
    ],
)
def test_a_mismatch_is_refused_by_name(line, reason):
    signature = "X: f32[N], Y: InOut[f32[N]], Z: InOut[f32[M]], D: f64[N], P: InOut[i64[2]]"
    with pytest.raises(lf.Refused, match=reason) as caught:
        program(f"{signature}, S: InOut[f32[16]]", line)
    assert caught.value.refusal.line == 2


def test_a_program_may_have_the_name_of_one_of_the_forms_functions():
    add = axpy

    @lf.program
    def caller(X: f32[N], Y: InOut[f32[N]], scale: f64):
        add(f32(scale), X, Y)

    assert (3 * numbers(3) == outputs(caller, X=numbers(3), Y=numbers(3), scale=2.0).Y).all()


def test_python_calls_a_program_in_place_on_any_strides():
    a = numbers(4, 3)
    expected = a[:, 1] + 2 * a[::-1, 0]
    axpy(2, a[::-1, 0], Y=a[:, 1])
    assert (a[:, 1] == expected).all()
    with pytest.raises(lf.Refused, match="Y is written, but shares memory with X"):
        axpy(2, a[::-1, 0], a[:, 0])
    with pytest.raises(lf.Refused, match="Y is written, but the array is read-only"):
        axpy(2, a[:, 0], np.broadcast_to(np.float32(1), 4))
    with pytest.raises(lf.Refused, match="Y is written, but its elements may overlap"):
        axpy(2, a[:, 0], np.lib.stride_tricks.as_strided(numbers(1), (4,), (0,)))
    with pytest.raises(TypeError, match="takes rewrites, not Program"):
        lf.seq(axpy)
