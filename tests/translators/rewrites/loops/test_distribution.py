import pytest

import loopfold as lf
from tests.translators.rewrites.checks import counts, headers, nest, parsed, refusal_of, rewritten


def test_a_forward_dependence_is_kept_and_a_backward_one_refused():
    text = "for i in range(1, N):\n A[i] = {}\n B[i] = {}"
    assert (
        counts(rewritten(nest(text.format("X[i]", "A[i - 1]")), lf.fission("i", "A")))["nests"] == 2
    )
    witness = refusal_of(nest(text.format("B[i - 1]", "X[i]")), lf.fission("i", "A")).witness
    assert str(witness) == "B[1] is written at i=1 and would now be read first, at i=2 (with N=3)"


def test_a_cut_inside_a_branch_repeats_the_condition():
    program = nest("""
        for i in range(N):
            if X[i] > 0:
                A[i] = 1
                B[i] = A[i]
            else:
                M[i, 0] = 3
        """)
    loop, guard = "for i in range(N)", "if X[i] > 0"
    assert headers(rewritten(program, lf.fission("i", "A"))) == [loop, guard, loop, guard, "else"]
    after = rewritten(program, lf.fission("i", "B"))
    assert headers(after) == [loop, guard, loop, "if not X[i] > 0"]


def test_a_temporary_that_one_half_uses_goes_with_it():
    program = nest("""
        for i in range(N):
            t = empty(i64)
            A[i] = 1
            t[()] = X[i]
            B[i] = t[()]
        """)
    assert "        t = empty(i64)" in str(rewritten(program, lf.fission("i", "A")))


def test_a_shared_temporary_gains_an_axis_for_each_loop_and_keeps_clear_of_other_names():
    program = nest("""
        for i in range(N):
            for j in range(i):
                t = empty(i64)
                t[()] = X[j]
                M[i, j] += t[()]
        for t in range(2):
            A[t] = 0
        """)
    after = rewritten(program, lf.fission("i", "t"))
    assert len(after.body[0].tensor.shape) == 2


def test_float_updates_of_one_element_keep_their_order():
    text = "def f(X: {0}[N], S: InOut[{0}[1]]):\n for i in range(N):\n  S[0] += X[i]\n  S[0] += 1"
    rewritten(text.format("i32"), lf.fission("i", "S#0"))
    assert refusal_of(parsed(text.format("f32")), lf.fission("i", "S#0")).witness


@pytest.mark.parametrize(
    ("body", "store", "cause"),
    [
        ("for i in range(N): A[i] = 0", "A", "nothing follows"),
        ("A[0] = 0\nfor i in range(N): B[i] = 0", "A", "not inside"),
        ("for i in range(A[0]):\n A[i] = 0\n B[i] = 0", "A", "reads A once"),
        ("for i in range(N):\n if A[i] > 0:\n  A[i] = 0\n  B[i] = 0", "A", "reads A once"),
        ("for i in range(N):\n t = empty(i64[i + 1])\n t[i] = 0\n B[i] = t[i]", "t", "its size"),
        (
            "for i in range(N):\n t = empty(i64[N + 8])\n call('sort', [A], [t])\n"
            " M[i, 0] = 0\n B[i] = t[i]",
            "M",
            "sort uses all of it",
        ),
    ],
)
def test_refuses(body, store, cause):
    assert cause in refusal_of(nest(body), lf.fission("i", store)).reason
