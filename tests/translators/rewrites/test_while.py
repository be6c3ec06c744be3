"""A While's body repeats, and its condition is read again after the body."""

import pytest

import loopfold as lf
from loopfold.adt import While, postorder
from tests.translators.rewrites.checks import counts, headers, nest, refusal_of, rewritten

TWICE = "n = 0\nwhile n < 2:\n    n += 1\n"


def test_a_loop_around_a_while_of_its_own_elements_is_parallel():
    rewritten(nest("for i in range(N):\n    while A[i] < 9: A[i] += 2"), lf.parallel("i"))


def test_a_condition_that_reads_another_iteration_is_a_dependence():
    program = nest("for i in range(N):\n    while A[i] < A[i + 1]: A[i] += 2")
    assert refusal_of(program, lf.parallel("i")).witness.tensor == "A"


def test_what_only_the_condition_reads_is_alive_and_an_unneeded_while_is_not():
    program = nest("""
        n = 0
        m = 0
        while n < 3:
            A[0] += 1
            n = m
            m += 1
        k = 0
        while k < 5: k += 1
    """)
    after = rewritten(program, lf.remove_dead(), lf.inline_translate())
    assert sum(isinstance(node, While) for node in postorder(after)) == 1


def test_a_temporary_sinks_into_a_while_unless_it_carries_a_value():
    body = "    if n == 1: T[0] = B[0]\n    U[1] = T[0]\n    A[n] = U[1]\n    T[0] = U[1] + 1"
    program = nest(f"T = empty(i64[4])\nU = empty(i64[4])\nT[0] = 0\n{TWICE}{body}")
    after = str(rewritten(program, lf.shrink_buffers()))
    assert after.index("T = empty(i64)") < after.index("while") < after.index("U = empty(i64)")


def test_a_value_is_inlined_into_a_condition_only_if_it_is_the_same_at_every_test():
    text = "T = empty(i64)\nT[()] = {}\nwhile A[0] < T[()]:\n    A[0] += 2\n    {}"
    after = rewritten(nest(text.format("B[0] + 3", "pass")), lf.compute_inline("T"))
    assert counts(after)["temporaries"] == 0
    refusal_of(nest(text.format("A[0] + 3", "pass")), lf.compute_inline("T"))
    refusal_of(nest(text.format("B[0]", "T[()] = B[1]")), lf.compute_inline("T"))


def test_a_value_is_not_inlined_past_an_earlier_trip_that_changes_it():
    program = nest(f"T = empty(i64)\nT[()] = B[0]\n{TWICE}    A[n] = T[()]\n    B[0] += 1")
    assert "B is written again" in refusal_of(program, lf.compute_inline("T")).reason


def test_nests_fuse_inside_a_while():
    body = "    for i in range(N): T[i] = A[i] + n\n    for j in range(N): B[j] += T[j]"
    program = nest(f"T = empty(i64[N])\n{TWICE}{body}")
    assert headers(rewritten(program, lf.compute_at("T", "j"))) == ["for j in range(N)"]
    rewritten(program, lf.within("j", lf.cache_read("T")))


@pytest.mark.parametrize(
    "step", [lf.reorder("j", "i"), lf.fission("i", "M"), lf.compute_at("T", "j")], ids=str
)
def test_nothing_crosses_a_while(step):
    program = nest("""
        T = empty(i64[N])
        for k in range(N): T[k] = X[k]
        for i in range(N):
            while A[i] < 3:
                for j in range(N): M[i, j] += T[j]
                A[i] += 1
    """)
    assert "while" in refusal_of(program, step).reason.lower()


def test_blocks_read_the_condition_around_them():
    (block,) = lf.all_blocks(nest("while A[0] < B[0]: A[0] += 1"))
    assert {tensor.name for tensor in block.reads} == {"A", "B"}
