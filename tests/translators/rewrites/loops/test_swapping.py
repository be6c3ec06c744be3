import pytest

import loopfold as lf
from tests.translators.rewrites.checks import nest, refusal_of, rewritten

FIRST = "for i in range(N):\n A[i] = 0\n for k in range(2): A[i] += X[i]"
SECOND = "for j in range(N): B[j] = X[j]"


@pytest.mark.parametrize("names", ["i j", "j i", "A B", "k B", "A#1 j"])
def test_a_statement_is_named_by_any_loop_or_store_in_it(names):
    assert rewritten(nest(f"{FIRST}\n{SECOND}"), lf.swap(*names.split())) == nest(
        f"{SECOND}\n{FIRST}"
    )


@pytest.mark.parametrize(
    ("first", "second"),
    [("A[i] = B[i + 1]", "B[i] = 1"), ("A[0] += X[i]", "A[0] -= i"), ("A[i] = 1", "A[i + 1] = 2")],
)
def test_only_one_iteration_of_the_loops_around_them_matters(first, second):
    names = ("A", "B") if "B" in second else ("A#0", "A#1")
    after = rewritten(nest(f"for i in range(N):\n {first}\n {second}"), lf.swap(*names))
    assert after == nest(f"for i in range(N):\n {second}\n {first}")


def test_a_temporary_between_them_moves_up_under_a_free_name():
    program = nest("""
        for i in range(N):
            t = empty(i64)
            t[()] = X[i]
            A[i] = t[()]
        t = empty(i64)
        t[()] = B[0]
        for j in range(N):
            B[j] = t[()]
        """)
    kinds = [type(statement).__name__ for statement in rewritten(program, lf.swap("i", "t#1")).body]
    assert kinds == ["Alloc", "Store", "Map", "Map"]


@pytest.mark.parametrize("second", ["B[j] = A[j]", "A[j] = 2", "B[j + 1] = 2"])
def test_a_dependence_is_refused_with_a_witness(second):
    program = nest(f"for i in range(N): A[i] = B[i]\nfor j in range(N): {second}")
    assert refusal_of(program, lf.swap("i", "j")).witness.certain


@pytest.mark.parametrize(
    ("body", "names", "cause"),
    [
        ("A[0] = 1\nM[0, 0] = 1\nB[0] = 1", "A B", "lies between"),
        ("A[0] = 1\nB[0] = 1\nA[1] = 1", "A B", "several statements write A"),
        ("if N > 2:\n A[0] = 1\nelse:\n B[0] = 1", "A B", "one statement"),
        ("for i in range(N): A[i] = 1", "i A", "one statement"),
        ("A[0] = 1", "A X", "no statement writes X"),
        ("A[0] = 1", "A q", "no loop is called 'q'"),
    ],
)
def test_swap_refuses(body, names, cause):
    assert cause in refusal_of(nest(body), lf.swap(*names.split())).reason
