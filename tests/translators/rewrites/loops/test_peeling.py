import pytest

import loopfold as lf
from tests.translators.rewrites.checks import counts, headers, nest, refusal_of, rewritten


def main_part(program, name="i"):
    (loop,) = (each for each in program.body if each.var.name == name)
    return program.with_body([loop])


@pytest.mark.parametrize(
    "body",
    [
        "if i == 0 or i == N - 1:\n  A[i] = 0\n else:\n  A[i] = X[i - 1] + X[i + 1]",
        "A[i] = (X[i - 1] if i > 0 else 0) + (X[i + 1] if i + 1 < N else 0)",
        "A[i] = X[maximum(i - 1, 0)] + X[minimum(i + 1, N - 1)]",
        "A[i] = X[minimum(maximum(i - 1, 0), N - 1)] + X[maximum(minimum(i + 1, N - 1), 0)]",
        "for k in range(3):\n  A[i] += X[minimum(maximum(i + k - 1, 0), N - 1)]",
        "for k in range(3):\n  if 0 <= i + k - 1 and i + k - 1 < N:\n   A[i] += X[i + k - 1]",
    ],
)
def test_both_edges_of_a_stencil_come_off(body):
    after = rewritten(nest(f"for i in range(N):\n {body}"), lf.partition("i"))
    assert [each.var.name for each in after.body] == ["i_head", "i", "i_tail"]
    assert headers(main_part(after))[0] == "for i in range(1, N - 1)"
    assert not any(test in str(main_part(after)) for test in ("if ", "minimum", "maximum"))


@pytest.mark.parametrize(
    "clamp", ["minimum(maximum({0}, 0), N - 1)", "min(N - 1, 0 if {0} < 0 else {0})"]
)
@pytest.mark.parametrize("position", ["i - 2", "N + 1 - i"])
def test_both_ends_of_one_clamp_come_off(clamp, position):
    program = nest(f"for i in range(N + 4):\n if N > 0: A[i] = X[{clamp.format(position)}]")
    middle = main_part(rewritten(program, lf.partition("i")))
    assert headers(middle) == ["for i in range(2, N + 2)"]
    assert "imum" not in str(middle)


def test_a_shortened_inner_loop_gets_its_full_length_back():
    program = nest("for i in range(N): A[i] += X[i]")
    after = rewritten(program, lf.split("i", 4), lf.hoist_ifs(), lf.partition("i_o"))
    assert headers(main_part(after, "i_o")) == ["for i_o in range(N // 4)", "for i_i in range(4)"]


def test_with_constant_sizes_no_guard_is_left_in_the_main_part():
    after = rewritten(nest("for i in range(5): A[i] += 1"), lf.split("i", 4), lf.partition("i_o"))
    assert counts(main_part(after, "i_o"))["ifs"] == 0


@pytest.mark.parametrize("position", ["abs(i - 2)", "N + 3 - abs(N + 3 - abs(i - 2))"])
def test_a_mirrored_index_is_plain_in_the_main_part(position):
    after = rewritten(nest(f"for i in range(N + 8): A[i] = B[{position}]"), lf.partition("i"))
    assert "A[i] = B[i - 2]" in str(after)


def test_the_part_that_does_the_work_keeps_the_name():
    program = nest("for i in range(N):\n for j in range(N):\n  if j < i: M[i, j] = 1")
    assert headers(rewritten(program, lf.partition("j"))) == [
        "for i in range(N)",
        "for j in range(i)",
    ]


@pytest.mark.parametrize("cond", ["X[i] > 0", "i % 2 == 0", "N > 3", "i * i < N"])
def test_refuses_a_guard_that_no_range_decides(cond):
    program = nest(f"for i in range(N):\n if {cond}: A[i] = 1")
    assert "no guard" in refusal_of(program, lf.partition("i")).reason


def test_refuses_a_bound_that_the_loop_changes():
    program = nest("for i in range(A[0]):\n if i < 1: A[i] = 7")
    assert "reads A once" in refusal_of(program, lf.partition("i")).reason
