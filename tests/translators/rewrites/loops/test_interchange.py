import pytest

import loopfold as lf
from tests.translators.rewrites.checks import headers, nest, refusal_of, rewritten


def test_loops_that_are_not_named_keep_their_places_and_kinds_travel():
    program = nest("""
        for i in parallel(4):
            for j in range(N):
                for k in range(3):
                    M[i, j] += k * X[j]
        """)
    expected = ["for k in range(3)", "for j in range(N)", "for i in parallel(4)"]
    assert headers(rewritten(program, lf.reorder("k", "i"))) == expected
    assert lf.reorder("i", "k")(program).unwrap() == program


@pytest.mark.parametrize(
    ("bounds", "expected"),
    [
        ("i", ["for j in range(N - 1)", "for i in range(j + 1, N)"]),
        ("i, N", ["for j in range(N)", "for i in range(j + 1)"]),
        ("i // 2 + 1", ["for j in range((N + 1) // 2)", "for i in range(2 * j, N)"]),
    ],
)
def test_triangular_bounds_are_solved_without_a_guard(bounds, expected):
    program = nest(f"for i in range(N):\n for j in range({bounds}): M[i, j] += i - j")
    assert headers(rewritten(program, lf.reorder("j", "i"))) == expected


@pytest.mark.parametrize("bounds", ["i, i + 3", "i % 3", "minimum(4, N - i)", "N - i, N + i // 2"])
def test_other_affine_bounds_keep_every_iteration(bounds):
    program = nest(f"for i in range(minimum(N, 8)):\n for j in range({bounds}): M[i, j] += i - j")
    assert headers(rewritten(program, lf.reorder("j", "i")))[0].startswith("for j")


def test_a_load_stays_under_the_guard_that_keeps_it_in_bounds():
    program = nest("""
        for i in range(12):
            if i < N:
                if X[i] > 0:
                    for j in range(3):
                        M[j, i] += 1
        """)
    expected = ["for j in range(3)", "for i in range(12)", "if i < N", "if X[i] > 0"]
    assert headers(rewritten(program, lf.reorder("j", "i"))) == expected


def test_a_bound_leaves_a_loop_that_may_be_empty_only_if_its_load_is_safe():
    text = "for i in range(N):\n for j in range({}[0]): M[i, j] += 1"
    rewritten(nest(text.format("A")), lf.reorder("j", "i"))
    assert "cannot be read" in refusal_of(nest(text.format("X")), lf.reorder("j", "i")).reason


def test_both_branches_of_a_guard_between_the_loops_survive():
    program = nest("""
        for i in range(N):
            if X[i] > 0:
                A[i] = 1
            else:
                B[i] = 2
                for j in range(3):
                    M[i, j] = B[i] + j
                A[i] = M[i, 1]
        """)
    assert len(rewritten(program, lf.reorder("j", "i")).body) == 3


def test_an_accumulator_between_the_loops_becomes_a_row():
    program = nest("""
        for t in range(2):
            for i in range(1, N):
                total = empty(i64)
                total[()] = t
                for k in range(N):
                    total[()] += M[k, i]
                A[i] += total[()]
        """)
    after = rewritten(program, lf.reorder("k", "i"))
    assert "total[i - 1] += M[k, i]" in str(after)


def test_a_temporary_inside_the_innermost_loop_stays_private():
    program = nest("""
        for i in range(N):
            for j in range(N):
                t = empty(i64)
                t[()] = X[i] * X[j]
                M[i, j] = t[()]
        """)
    assert "empty(i64)" in str(rewritten(program, lf.reorder("j", "i")))


def test_a_sum_is_regrouped_and_a_difference_is_not():
    text = "for i in range(N):\n for j in range(N): A[0] = {}"
    rewritten(nest(text.format("A[0] + M[i, j]")), lf.reorder("j", "i"))
    assert refusal_of(nest(text.format("M[i, j] - A[0]")), lf.reorder("j", "i")).witness


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("for i in range(4): A[i] = 0\nfor j in range(4): B[j] = 0", "one inside the other"),
        ("for i in range(N):\n for j in range(X[i]): M[i, j] = 0", "no affine ones"),
        ("for i in range(3):\n for j in range(i * i): M[i, j] = 0", "no affine ones"),
        ("for i in range(N):\n for j in range(A[0]): A[j] -= 1", "reads A once"),
        ("for i in range(N):\n if A[i] > 0:\n  for j in range(N): A[j] -= 1", "reads A once"),
        ("for i in range(N):\n A[0] = i\n for j in range(N): M[i, j] = A[0]", "cannot be cut"),
        (
            "t = empty(i64)\nif N > 0: t[()] = 2\n"
            "for i in range(N):\n for j in range(t[()]): A[i] = j",
            "cannot be read",
        ),
    ],
)
def test_refuses(body, cause):
    assert cause in refusal_of(nest(body), lf.reorder("j", "i")).reason


def test_refuses_a_loop_named_twice_or_none():
    program = nest("for i in range(N): A[i] = 0")
    assert "twice" in refusal_of(program, lf.reorder("i", "i#0")).reason
    assert "name the loops" in refusal_of(program, lf.reorder()).reason
