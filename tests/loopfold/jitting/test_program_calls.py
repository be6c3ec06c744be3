"""Jitted functions that call programs and kernels. The oracle has NumPy in the callee's place."""

import warnings

import numpy as np
import pytest

import loopfold as lf
from tests.loopfold.jitting.agreement import CountingSchedule, assert_same

pytestmark = pytest.mark.filterwarnings("error")


def parsed(text):
    return lf.parse(text).unwrap()


PLAIN = parsed("""
def axpy(a: f64, X: f64[N], Y: InOut[f64[N]]):
    for w in range(N):
        Y[w] += a * X[w]
""")
BY_HAND = lf.seq(lf.split("w", 6), lf.unroll("w_i"))(PLAIN).unwrap()
THREADED = lf.parallel("w")(PLAIN).unwrap()
KERNEL = lf.build(BY_HAND, "llvm").unwrap()
GATHER = parsed("""
def gather(A: f64[N], I: i64[M], C: Out[f64[M]], *, by: int):
    assert M % 2 == 0
    t0 = empty(f64[M])
    for i in range(M):
        t0[i] = A[I[i] + by]
    for i in vector(M):
        C[i] = t0[i]
""")


def in_numpy(a, X, Y):
    Y += a * X


def numbers(*shape):
    return np.random.default_rng(sum(shape)).integers(-9, 10, shape).astype(float)


def between(axpy, x, m):
    y = x * 2 + 1
    axpy(0.5, x + 1, y)
    return (y * x).sum()


def on_views(axpy, x, m):
    axpy(x[0], x[::-1], m[:, 1])
    axpy(3, m.T[0], m[:, 2])
    axpy(m[0, 0], (m + 1).ravel(), m.reshape(-1))
    axpy(len(x), np.ones(len(x) - 1), x[1:])


def in_loops(axpy, x, m):
    y = np.zeros_like(x)
    for step in range(len(x)):
        scaled = np.abs(y - x) // 4
        axpy(step, scaled, y)
        if y[step] > 3:
            axpy(-1.0, m[step:, 0], y[step:])
        x = x + y[0]
    while y.sum() < 500:
        axpy(1, np.abs(x) + 1, y)
    return x, y


def with_ends_from_memory(axpy, x, m):
    for row in m:
        end = int(abs(row[0])) // 2
        axpy(row[1], m[:end, 2], x[:end])


@pytest.mark.parametrize("function", [between, on_views, in_loops, with_ends_from_memory])
@pytest.mark.parametrize(
    "callee",
    [THREADED, *(pytest.param(x, marks=pytest.mark.slow) for x in (PLAIN, KERNEL))],
    ids=["threaded", "plain", "kernel"],
)
def test_the_call_is_compiled_with_the_rest(function, callee):
    jitted = lf.jit(function, strict=True)
    for size in (13, 7):
        ours, theirs = ([numbers(size), numbers(size, 3)] for _ in "12")
        assert_same(jitted(callee, *ours), function(in_numpy, *theirs))
        assert_same(ours, theirs)


@pytest.mark.parametrize("function", [between, in_loops])
@pytest.mark.parametrize("callee", [BY_HAND, KERNEL], ids=["program", "kernel"])
def test_its_schedule_survives_and_the_rest_gets_the_automatic_one(function, callee):
    report = lf.jit(function).explain(callee, numbers(5000), numbers(5000, 3))
    assert "for w_o in range(" in report and "for w_i in unrolled(6)" in report
    assert "in vector(" in report and "fuse_neighbours" in report


def test_a_program_with_no_schedule_is_fused_with_the_rest():
    assert "kernels: 1" in lf.jit(lambda x: (y := x * 2, PLAIN(2, x + 1, y))[0]).explain(
        numbers(99)
    )


def test_an_independent_loop_around_a_kernel_gets_threads():
    @lf.jit(strict=True)
    def rows(x, y):
        for row in range(len(x)):
            KERNEL(2.0, x[row], y[row])

    x, y = numbers(500, 500), np.ones((500, 500))
    assert "for row in parallel(" in rows.explain(x, y)
    rows(x, y)
    assert (y == 1 + 2 * x).all()


def test_another_callee_is_noticed_and_the_same_one_is_not(tmp_path, monkeypatch):
    monkeypatch.setenv("LOOPFOLD_CACHE_DIR", str(tmp_path))
    callee, counting = PLAIN, CountingSchedule()

    def function(x):
        y = x + 1
        callee(2, x, y)
        return y

    jitted, counted, x = lf.jit(function), lf.jit(function, schedule=counting), numbers(40)
    for callee, sign in [(PLAIN, 1), (parsed(str(PLAIN).replace("+=", "-=")), -1), (KERNEL, 1)]:  # noqa: B007
        for each in (jitted, counted, counted):
            assert (each(x) == x + 1 + sign * 2 * x).all()
    assert counting.count == 3


def test_an_error_in_the_callee_stops_the_function_where_python_would():
    @lf.jit
    def function(a, places, c, by):
        a += 1
        GATHER((a * 2)[1:4], places, c, by=by)
        a += 1

    a, c = np.arange(6.0), np.zeros(2)
    for by in (0, 1):
        function(a, np.array([1, 0]), c, by)
    assert c.tolist() == [12, 10] and a[0] == 4
    with pytest.raises(IndexError, match=r"lies outside A"):
        function(a, np.array([1, 0]), c, 2)
    assert a[0] == 5
    for size in (4, 6):
        function(a, np.zeros(size, int), np.zeros(size), 0)
    with pytest.raises(lf.Refused, match="gather assumes M % 2 == 0"):
        function(a, np.zeros(5, int), np.zeros(5), 0)


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda x, y: KERNEL(1, x.astype("f4"), y), "X must hold float64"),
        (lambda x, y: BY_HAND(1, x[1:], y), "Y has shape"),
        (lambda x, y: PLAIN(1, x[None], y), "X is declared"),
        (lambda x, y: KERNEL(1, y[1:], y[:-1]), "Y is written, but shares memory with X"),
        (lambda x, y: PLAIN(1, x), "needs an argument for Y"),
        (lambda x, y: PLAIN(1, [1.0], y), "X must be a NumPy array"),
    ],
)
def test_a_mismatch_is_refused_by_name(call, reason, strict):
    with pytest.raises(lf.Refused, match=reason):
        lf.jit(call, strict=strict)(numbers(8), numbers(8))


def test_arguments_that_come_to_overlap_are_refused():
    jitted, x = lf.jit(lambda x, y: KERNEL(1, x, y)), numbers(9)
    jitted(x[1:].copy(), x[:-1])
    with pytest.warns(lf.FallbackWarning), pytest.raises(lf.Refused, match="shares memory"):
        jitted(x[1:], x[:-1])


def test_a_mismatch_that_only_some_steps_have_is_found_when_it_runs():
    @lf.jit
    def function(x, y, ends):
        for end in ends:
            THREADED(1, x[:end], y[:4])

    y = np.zeros(8)
    function(np.ones(8), y, np.full(9, 4))
    with pytest.raises(lf.Refused, match="Y has shape"):
        function(np.ones(8), y, np.array([4] * 7 + [5, 4]))
    assert y.tolist() == [16] * 4 + [0] * 4


def test_a_callee_does_not_loop_on_the_numbers_that_follow_an_error():
    halve = parsed("""
def halve(x: f64, steps: Out[i64]):
    steps[()] = 0
    left = x
    while left > 1.0:
        left /= 2.0
        steps[()] += 1
""")

    @lf.jit
    def function(x):
        steps = np.empty((), np.int64)
        halve(8 / float(x.sum()), steps)
        return steps + 0

    assert function(np.full(4, 0.25)) == 3
    with pytest.raises(ZeroDivisionError):
        function(np.zeros(4))


def test_it_runs_between_breaks_and_under_errstate(capsys):
    @lf.jit
    def function(x):
        y = np.sqrt(x * x) + 1
        print("between")
        BY_HAND(2, x, y)
        return y * y + 1

    x = numbers(50_000)
    with np.errstate(over="raise"):
        assert (function(x) == (abs(x) + 1 + 2 * x) ** 2 + 1).all()
    assert capsys.readouterr().out == "between\n"


BY_COLUMNS = parsed("""
def by_columns(A: Strided[f64[N, M], 1, N], C: InOut[Strided[f64[N, M], S, 1]]):
    for i in range(N):
        for j in range(M):
            C[i, j] += 2.0 * A[i, j]
""")


def compiled(callee, m, divisor):
    callee(m[:, :2], C=m[::-1, :1:-1])
    return 1 / float(divisor[0])


def in_a_break(callee, m, divisor):
    print(end="")
    return compiled(callee, m, divisor)


@pytest.mark.parametrize("function", [compiled, in_a_break])
@pytest.mark.parametrize(
    "callee", [BY_COLUMNS, lf.build(BY_COLUMNS, "numpy").unwrap()], ids=["program", "kernel"]
)
def test_a_call_takes_the_same_arguments_wherever_it_runs(function, callee):
    jitted, ours, theirs = lf.jit(function), numbers(3, 4), numbers(3, 4)
    with warnings.catch_warnings(action="ignore", category=lf.FallbackWarning):
        assert jitted(callee, ours, np.ones(1)) == 1
        with pytest.raises(ZeroDivisionError):  # Python makes this call again.
            jitted(callee, ours, np.zeros(1))
    theirs[::-1, :1:-1] += 4 * theirs[:, :2]
    assert (ours == theirs).all()
    with pytest.raises(lf.Refused, match="X is not contiguous"):
        KERNEL(1, ours[:, 0], np.zeros(3))
