import pytest

import loopfold as lf
from tests.translators.rewrites.checks import counts, headers, nest, rewritten


@pytest.mark.parametrize(
    "first",
    [
        "if A[0] > 0:\n A[0] = 0",
        "if A[0] > 0:\n B[1] = 0\nelse:\n A[0] = 1",
        "if A[0] > 0:\n for i in range(N): A[X[i] % 4] = 0",
        "if A[0] > 0:\n call('sort', [B], [A])",
    ],
)
def test_ifs_stay_apart_when_a_branch_can_change_the_condition(first):
    program = nest(f"{first}\nif A[0] > 0:\n B[0] = 1\nelse:\n B[0] = 2")
    assert lf.fuse_ifs()(program).unwrap() == program


def test_a_run_ends_after_the_if_that_changes_the_condition():
    program = nest("\n".join(f"if A[0] > 0: A[{n}] -= 3" for n in (1, 0, 2, 3)))
    assert [len(each.then) for each in rewritten(program, lf.fuse_ifs()).body] == [2, 2]


def test_temporaries_of_one_name_stay_two():
    program = nest("""
        if N > 2:
            t = empty(i64)
            t[()] = 1
            A[0] = t[()]
        u = empty(i64)
        if N > 2:
            t = empty(i64[2])
            t[1] = 2
            u[()] = 3
            B[0] = t[1] + u[()]
        """)
    shape = counts(rewritten(program, lf.fuse_ifs()))
    assert (shape["ifs"], shape["temporaries"]) == (1, 3)


def test_a_long_run_of_ifs_becomes_one():
    program = nest("\n".join(f"if N > 2: A[0] += {n}" for n in range(1000)))
    (joined,) = lf.fuse_ifs()(program).unwrap().body
    assert list(joined.then) == [each.then[0] for each in program.body]


@pytest.mark.parametrize(
    ("cond", "expected"),
    [
        ("i >= 2 and 2 * i < N", ["for i in range(2, (N + 1) // 2)"]),
        ("i == 3", ["for i in range(3, minimum(N, 4))"]),
        ("X[i] > 0 and N > 2", ["if N > 2", "for i in range(N)", "if X[i] > 0"]),
        ("B[0] > 0", ["if B[0] > 0", "for i in range(N)"]),
        ("N > 3 and X[3] > 0", ["if N > 3 and X[3] > 0", "for i in range(N)"]),
        ("i >= 3 and X[3] > 0", ["if N > 3 and X[3] > 0", "for i in range(3, N)"]),
        ("X[0] > 0", ["if N > 0 and X[0] > 0", "for i in range(N)"]),
        ("8 // N > 1", ["if N > 0 and 8 // N > 1", "for i in range(N)"]),
    ],
)
def test_hoists_each_part_of_a_guard_as_far_as_is_safe(cond, expected):
    program = nest(f"for i in range(N):\n if {cond}: A[i] += 1")
    assert headers(rewritten(program, lf.hoist_ifs())) == expected


@pytest.mark.parametrize(
    "cond",
    [
        "A[0] > 0",
        "A[i] > 99 and X[5] > 0",
        "A[i] > 99 and 8 // N > 1",
        "i != 3",
        "i % 2 == 0",
        "i < 2 or i > 4",
    ],
)
def test_leaves_a_guard_that_cannot_move(cond):
    program = nest(f"for i in range(N):\n if {cond}: A[i] -= 1")
    assert lf.hoist_ifs()(program).unwrap() == program


def test_a_limit_near_the_end_of_i64_does_not_wrap_into_a_bound():
    rewritten(nest(f"for i in range(N):\n if i <= {2**63 - 1}: A[i] -= 1"), lf.hoist_ifs())


def test_an_if_with_an_else_takes_the_loop_into_both_branches():
    program = nest("for i in range(N):\n if B[0] > 0: A[i] = 1\n else: A[i] = 2")
    loop = "for i in range(N)"
    assert headers(rewritten(program, lf.hoist_ifs())) == ["if B[0] > 0", loop, "else", loop]


def test_an_unrolled_loop_keeps_a_constant_extent():
    program = nest("for i in unrolled(4):\n if i < N: A[i] = X[i]")
    assert lf.hoist_ifs()(program).unwrap() == program


def test_no_thread_gains_a_load_of_what_another_writes():
    program = nest("""
        for i in parallel(N):
            A[i] = X[i]
            for j in range(1 - i):
                if A[0] > 0:
                    B[j] = 1
        """)
    assert "if 1 - i > 0 and A[0] > 0" in headers(rewritten(program, lf.hoist_ifs()))


def test_a_temporary_is_not_read_where_it_may_be_unset():
    program = nest("""
        t = empty(i64)
        for k in range(N):
            t[()] = X[k]
        for i in range(N):
            if t[()] > 0:
                A[i] = 1
            else:
                A[i] = 2
        """)
    assert headers(rewritten(program, lf.hoist_ifs()))[1:3] == ["if N > 0", "if t[()] > 0"]
