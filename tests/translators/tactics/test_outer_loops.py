"""Programs as a trace of Python's loops gives them: one nest an operation, inside serial loops."""

import numpy as np
import pytest

import loopfold as lf
from loopfold.adt import Alloc, Call, Map, Refused
from loopfold.adt.nesting import statements_in
from loopfold.translators.analyses.variables import loads_in
from loopfold.translators.tactics.pieces import schedule_in_pieces
from tests.translators.rewrites.checks import assert_same_outputs, headers, parsed

STENCIL = """
def f(A: InOut[f64[N, M]], B: InOut[f64[N, M]]):
    assert N >= 2
    for t in range(3):
        s = empty(f64[N - 2, M])
        for i in range(N - 2):
            for j in range(M):
                s[i, j] = A[i, j] + A[i + 2, j]
        for i in range(N - 2):
            for j in range(M):
                B[i + 1, j] = s[i, j]
        for i in range(N - 2):
            for j in range(M):
                A[i + 1, j] = ordered(B[i, j] - B[i + 2, j])
"""
DECAY = """
def f(U: InOut[f32[N]]):
    for t in range(5):
        new = empty(f32[N])
        for i in range(N):
            new[i] = U[i] * 0.5 + 1.0
        for i in range(N):
            U[i] = ordered(new[i])
"""
RUNNING_SUMS = """
def f(A: f32[N, M], S: Out[f32[N]]):
    for i in range(N):
        total = empty(f32)
        total[()] = 0.0
        for k in range(M):
            old = empty(f32)
            old[()] = total[()]
            total[()] = ordered(old[()] + A[i, k])
        S[i] = total[()]
"""
SUBSTITUTION = """
def f(L: f64[N, N], X: InOut[f64[N]]):
    for i in range(N):
        row = empty(f64[i])
        for k in range(i):
            row[k] = L[i, k] * 0.0 + 1.0
        known = empty(f64[i])
        for k in range(i):
            known[k] = X[k]
        dot = empty(f64)
        call("matmul", [row, known], [dot])
        X[i] = ordered(X[i] - dot[()])
"""
HALVING = """
def f(X: f64[N], U: InOut[f64[N]]):
    dear = empty(f64[N])
    for i in range(N):
        dear[i] = X[i] / 8.0
    largest = empty(f64)
    largest[()] = 100.0
    while largest[()] > 1.0:
        step = empty(f64[N])
        for i in range(N):
            step[i] = (U[i] - dear[i]) * 0.5
        for i in range(N):
            U[i] = ordered(U[i] - step[i])
        largest[()] = 0.0
        for i in range(N):
            largest[()] = maximum(largest[()], step[i])
"""


def scheduled(text, **sizes):
    """The schedule, once it is seen to keep the outputs and to replay."""
    before = parsed(text)
    after = lf.auto_schedule("llvm", sizes)(before).unwrap()
    assert lf.load_schedule(lf.dump_schedule(after.history)).unwrap()(before).unwrap() == after
    assert_same_outputs(before, after)
    return after


def kinds(program):
    return [s.kind for s in statements_in(program.body) if isinstance(s, Map)]


def arrays(program):
    allocs = (s.tensor for s in statements_in(program.body) if isinstance(s, Alloc))
    return [tensor.name for tensor in allocs if tensor.shape]


@pytest.mark.parametrize(("size", "rows"), [(2000, "parallel"), (50, "serial")])
def test_a_step_is_fused_and_wakes_threads_only_if_it_is_large(size, rows):
    program = scheduled(STENCIL, N=size, M=size)
    assert kinds(program) == ["serial", rows, "vector", rows, "vector"]
    assert not arrays(program)


def test_an_elementwise_time_loop_goes_inside_the_loop_over_strips():
    program = scheduled(DECAY, N=10**6)
    assert kinds(program) == ["parallel", "serial", "vector"]
    assert headers(program)[1] == "for t in range(5)" and not arrays(program)


def test_sums_that_keep_their_order_run_side_by_side():
    program = scheduled(RUNNING_SUMS, N=2000, M=500)
    assert kinds(program) == ["parallel", "vector", "serial"]
    a = np.random.default_rng(0).random((300, 70), np.float32)
    got = lf.run(program, {"A": a}, "llvm").unwrap()["S"]
    np.testing.assert_array_equal(got, np.cumsum(a, axis=1)[:, -1])


def test_a_product_in_a_loop_needs_no_call_and_no_copies():
    program = scheduled(SUBSTITUTION, N=1000)
    assert kinds(program) == ["serial", "vector"] and not arrays(program)


def test_a_while_is_one_pass_a_trip_and_takes_in_nothing_from_before_it():
    program = scheduled(HALVING, N=1000)
    assert kinds(program) == ["vector", "vector"] and arrays(program) == ["dear"]


@pytest.mark.parametrize(
    ("function", "shapes", "calls"),
    [
        (lambda a, b: a @ b, [(300, 300), (300, 300)], 1),
        (lambda a, b: a @ b + 1, [(600, 600), (600, 600)], 1),
        (lambda a, x: a @ x + 1, [(600, 600), (600,)], 1),
        (lambda a, x: 2 * a @ x, [(600, 600), (600,)], 0),
        (lambda a, x: 2 * a.T @ x, [(600, 600), (600,)], 0),
        (lambda a, x: (a @ x) @ a, [(600, 600), (600,)], 0),
        (lambda a, b: a @ b + 1, [(500, 4, 4), (500, 4, 4)], 0),
    ],
)
def test_a_large_bare_product_stays_with_the_library(function, shapes, calls):
    args = [np.random.default_rng(0).integers(0, 9, shape).astype(float) for shape in shapes]
    traced = lf.trace(function, *args).unwrap()
    sizes = {str(p.tensor.shape[0]): shapes[0][0] for p in traced.params if p.mode == "in"}
    sizes = {name: size for name, size in sizes.items() if name.isidentifier()}
    program = lf.auto_schedule("llvm", sizes)(traced).unwrap()
    assert sum(isinstance(s, Call) for s in program.body) == calls
    np.testing.assert_array_equal(lf.jit(function, strict=True)(*args), function(*args))


def test_a_chain_of_shifts_is_not_inlined_without_end():
    def shifts(y):
        for _ in range(3):
            y = y[1:] + y[:-1]
            y = y[::-1] + y
            y = y[3:] - y[:-3]
            y = np.roll(y, 1) + y
        return y

    program = lf.auto_schedule("llvm", {"N": 10**7})(
        lf.trace(shifts, np.ones(99)).unwrap()
    ).unwrap()
    assert max(len(loads_in(s)) for s in program.body) < 64


def test_the_limit_on_work_counts_steps_and_not_seconds():
    def sorts(y):
        for _ in [None] * 70:
            y = np.sort(y)
        return y

    def with_steps(count):
        steps = (lf.adt.Step("simplify"),) * count
        return lambda piece: lf.adt.Program(piece.name, piece.params, piece.body, history=steps)

    program = lf.trace(sorts, np.ones(9)).unwrap()
    assert len(schedule_in_pieces(program, with_steps(10)).history) == 30
    with pytest.raises(Refused, match="too long to compile"):
        schedule_in_pieces(program, with_steps(1000))


@pytest.mark.parametrize(("height", "width", "block"), [(800, 700, 4), (16_000, 37, 16)])
def test_a_large_matrix_is_read_once_for_two_products_a_few_rows_at_a_time(height, width, block):
    def both(a, x):
        return (a @ x) @ a

    jitted = lf.jit(both, strict=True)
    for rows in (height + 3, height, height + 15, 17, 3):
        a = np.random.default_rng(0).integers(0, 9, (rows, width)).astype(float)
        x = np.arange(float(width))
        np.testing.assert_array_equal(jitted(a, x), both(a, x))
    assert f"read_rows_together: split('t0_0', {block})" in jitted.explain(a, x)


def test_lanes_go_along_the_pixels_of_an_image_and_not_down_its_rows():
    image = np.random.default_rng(0).integers(0, 200, (300, 400, 3), dtype=np.uint8)
    image[299, 399, 2] = 255
    brightest = lf.jit(lambda image: image.max(), strict=True)
    assert brightest(image) == 255
    assert "vectorize_outer_loops" not in brightest.explain(image)


def test_a_free_loop_may_hold_a_call_in_a_while():
    program = parsed("""
def f(A: i64[8], C: InOut[i64[N]]):
    for i in range(N):
        while 0 <= C[i] < 3:
            T = empty(i64[8])
            call("sort", [A], [T])
            C[i] += 1 + T[0] % 2
""")
    assert_same_outputs(program, lf.auto_schedule("llvm")(program).unwrap())
