import pytest

import loopfold as lf
from tests.translators.rewrites.checks import assert_same_outputs, parsed

TEXT = """
def f(A: i64[N, 3], C: Out[i64[N]]):
    for i in range(N):
        T = empty(i64[2, 3, N])
        for j in range(3):
            T[1, j, i] = A[i, j] * j
        C[i] = T[1, 2, i] - T[1, A[i, 0] % 3, i]
"""


def test_every_access_follows_the_new_order():
    after = lf.permute_axes("T", 2, 0, 1)(parsed(TEXT)).unwrap()
    assert "T = empty(i64[N, 2, 3])" in str(after)
    assert_same_outputs(parsed(TEXT), after)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("T", 0, 0, 1), "name each of the 3 axes of T once"),
        (("T", 1, 0), "name each of the 3 axes of T once"),
        (("A", 1, 0), "there is no temporary 'A'"),
    ],
)
def test_refusals(arguments, cause):
    assert cause in str(lf.permute_axes(*arguments)(parsed(TEXT)).failure())


def test_a_call_fixes_the_layout():
    program = parsed("""
def f(A: f32[2, 2], C: Out[f32[2, 2]]):
    T = empty(f32[2, 2])
    call("matmul", [A, A], [T])
    call("matmul", [T, A], [C])
""")
    assert "a Call uses the whole of T" in str(lf.permute_axes("T", 1, 0)(program).failure())
