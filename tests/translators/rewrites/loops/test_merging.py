import numpy as np
import pytest

import loopfold as lf
from tests.translators.rewrites.checks import counts, headers, nest, parsed, refusal_of, rewritten


def test_loops_of_one_extent_are_aligned_at_their_starts():
    program = nest("for i in range(N): A[i] = X[i]\nfor j in range(1, N + 1): B[j] = A[j - 1]")
    after = rewritten(program, lf.merge_loops("j", "i"))
    assert after == nest("for i in range(N):\n A[i] = X[i]\n B[i + 1] = A[i]")


def test_other_ranges_run_over_both():
    program = nest("for i in range(2, N): A[i] = X[i]\nfor j in range(5): B[j] = A[j]")
    expected = ["for i in range(maximum(N, 5))", "if i >= 2 and i < N", "if i < 5"]
    assert headers(rewritten(program, lf.merge_loops("i", "j"))) == expected


def test_statements_between_move_up_or_down():
    program = nest("""
        for i in range(N):
            A[i] = X[i]
        t = empty(i64)
        t[()] = 7
        M[0, 0] = A[0]
        for j in range(N):
            B[j] = A[j] + t[()]
        """)
    kinds = [type(each).__name__ for each in rewritten(program, lf.merge_loops("i", "j")).body]
    assert kinds == ["Alloc", "Store", "Map", "Store"]


@pytest.mark.parametrize("step", [lf.merge_loops("i#0", "j#1"), lf.merge_loops()], ids=repr)
def test_no_name_is_captured(step):
    program = nest("""
        for i in range(N):
            t = empty(i64)
            t[()] = X[i]
            for j in range(2):
                M[i, j] = t[()]
        t = empty(i64)
        t[()] = 5
        for j in range(N):
            for i in range(3):
                M[j, i] += t[()] * i
        """)
    assert counts(rewritten(program, step))["nests"] == 1


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("for i in range(N): A[i] = i\nfor j in range(N): B[j] = A[j + 1]", "later iteration"),
        ("for i in range(N): B[i] = A[0]\nfor j in range(N): A[j] = 0", "later iteration"),
        (
            "for i in range(N): A[i] = i\nM[0, 0] = A[1]\nfor j in range(N): B[j] = M[0, 0]",
            "must stay between",
        ),
        ("for i in range(A[0]): A[i] = 0\nfor j in range(A[0]): B[j] = 0", "reads A once"),
        ("for i in range(N):\n for j in range(N): M[i, j] = 0", "same statement list"),
        (
            "if N > 2:\n for i in range(N): A[i] = 0\nelse:\n for j in range(N): A[j] = 1",
            "same statement list",
        ),
    ],
)
def test_refuses_and_the_pass_leaves_alone(body, cause):
    assert cause in refusal_of(nest(body), lf.merge_loops("i", "j")).reason
    assert lf.merge_loops()(nest(body)).unwrap() == nest(body)


def test_one_loop_alone_is_refused():
    program = nest("for i in range(N): A[i] = 0")
    assert "two loops" in refusal_of(program, lf.merge_loops(second="i")).reason
    assert "twice" in refusal_of(program, lf.merge_loops("i", "i")).reason


@pytest.mark.parametrize(
    "body",
    [
        "for i in range(1, N): A[i] = X[i]\nfor j in range(1, N): B[j] = A[j - 1]",
        "for i in range(N): A[i] = X[i]\nfor j in range(N): B[j + 1] = B[j] * A[j]",
        "for i in parallel(N): A[0] += X[i]\nfor j in parallel(N): A[j + 1] = X[j]",
        "for i in range(N): A[i] = 1\nfor j in range(N): B[j] = 2",
    ],
)
def test_the_pass_loses_no_parallelism_and_joins_no_strangers(body):
    assert lf.merge_loops()(nest(body)).unwrap() == nest(body)


def test_the_pass_joins_two_producers_through_their_consumer():
    program = nest("""
        for i in range(N): A[i] = i
        for j in range(N): B[j] = X[j]
        for k in range(3): M[1, k] = 0
        for m in range(N): M[0, m] = A[m] + B[m]
        """)
    assert counts(rewritten(program, lf.merge_loops()))["nests"] == 2


def test_the_pass_gives_softmax_three_inner_loops():
    def softmax(x):
        e = np.exp(x - x.max(axis=1, keepdims=True))
        return e / e.sum(axis=1, keepdims=True)

    after = lf.trace(softmax, np.ones((3, 5), np.float32)).bind(lf.merge_loops()).unwrap()
    assert (counts(after)["nests"], counts(after)["loops"]) == (1, 4)


def test_the_pass_takes_a_long_chain():
    lines = ["def f(t0: i64[N], out: Out[i64[N]]):"]
    for n in range(1, 600):
        lines += [f" t{n} = empty(i64[N])", f" for i in range(N): t{n}[i] = t{n - 1}[i] + t0[i]"]
    program = parsed("\n".join([*lines, " for i in range(N): out[i] = t599[i]"]))
    after = lf.merge_loops()(program).unwrap()
    assert counts(after)["loops"] == 1
    assert lf.run(after, {"t0": np.arange(3)}).unwrap()["out"].tolist() == [0, 600, 1200]
