import pytest

import loopfold as lf
from tests.translators.rewrites.checks import counts, nest, rewritten


def test_a_chain_of_branches_is_one_store_that_reads_only_what_they_would():
    program = nest("""
        for i in range(N):
            if i == 0:
                A[i] = 7
            elif X[i] > 0:
                A[i] = X[i - 1]
            else:
                A[i] = -A[i]
    """)
    assert counts(rewritten(program, lf.convert_ifs()))["ifs"] == 0


@pytest.mark.parametrize(
    "value",
    [
        "where(X[i] > 0, A[0] + X[i], A[0])",
        "A[0] if i == 0 else maximum(A[0], X[i - 1])",
        "where(X[i] > 0, A[0], A[0] * X[i])",
    ],
)
def test_an_update_under_a_condition_becomes_a_reduction(value):
    rewritten(nest(f"for i in range(N): A[0] = {value}"), lf.convert_ifs(), lf.parallel("i"))


@pytest.mark.parametrize(
    "body",
    [
        "for i in range(N): A[0] = where(A[0] < 5, A[0] + X[i], A[0])",
        "for i in range(N): A[0] = where(X[i] > 0, A[0] + 1, A[0] + 2)",
        "for i in parallel(N):\n    if X[i] > 0: A[0] += 1\n    else: A[0] += 2",
        "for i in range(N):\n    if X[i] > 0: A[i] = 1\n    else: A[i + 1] = 2",
    ],
)
def test_the_rest_is_left_alone(body):
    assert lf.convert_ifs()(nest(body)).unwrap() == nest(body)
