import pytest

import loopfold as lf

PROGRAM = lf.parse("""
def f(A: InOut[f32[N, M]]):
    for i in range(1, N):
        for j in range(M):
            A[i, j] += A[i - 1, j]
    for a in range(N):
        for b in range(M):
            A[a, b] *= 2.0
        for c in range(M):
            A[a, c] += 1.0
""").unwrap()


def refusal(*steps):
    return lf.seq(*(lf.bind(*step) for step in steps))(PROGRAM).failure()


def test_a_carried_dependence_is_refused_with_a_witness():
    witness = refusal(("i", "blockIdx.x")).witness
    assert (witness.tensor, witness.element) == ("A", (1, 0))


def test_sibling_loops_may_share_an_axis():
    steps = lf.bind("a", "blockIdx.x"), lf.bind("b", "threadIdx.x"), lf.bind("c", "threadIdx.x")
    assert str(lf.seq(*steps)(PROGRAM).unwrap()).count("in threadIdx.x(M)") == 2


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        ([("a", "thread.x")], "choose from blockIdx.x"),
        ([("a", "threadIdx.x"), ("b", "threadIdx.x")], "loop a is in the same nest"),
        ([("b", "blockIdx.y"), ("a", "blockIdx.y")], "loop b is in the same nest"),
        ([("a", "threadIdx.x"), ("b", "blockIdx.x")], "cannot lie inside a thread loop"),
        ([("b", "blockIdx.x"), ("a", "threadIdx.x")], "cannot lie inside a thread loop"),
    ],
)
def test_an_axis_that_cannot_be_had_is_refused(steps, reason):
    assert reason in refusal(*steps).reason
