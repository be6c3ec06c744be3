"""The tactics expect regular nests. Whatever else they meet, they must leave it right."""

from random import Random

import numpy as np
import pytest

import loopfold as lf
from loopfold.testing import assert_equivalent
from tests.translators.rewrites.awkward_programs import awkward_program
from tests.translators.rewrites.tangles import tangled_program

TWO_STAGES = """
def f(A: i64[N], C: InOut[i64[N]]):
    assert N >= 3
    U = empty(i64[N])
    T = empty(i64[N])
    for i in range(N):
        U[i] = A[i] // 3 % 5 // 2 % 7
    for i in range(N):
        T[i] = U[i] // 3 % 5 // 2 + U[i]
    {}
    for i in range(N - 1):
        C[i] = T[i] + T[i + 1]
"""
PROGRAMS = {
    "an edge is stored outside any loop": TWO_STAGES.format("T[0] = U[1]"),
    "a guard reads a stage": TWO_STAGES.format("if U[0] > 0: T[0] = 1"),
    "a bound reads a stage": TWO_STAGES.format("for i in range(U[0] % 3): T[i] = 1"),
    "a call writes a stage": TWO_STAGES.format("call('sort', [U], [T])"),
    "two reductions want opposite orders": """
def f(A: i64[N, N], R: InOut[i64[N]], C: InOut[i64[N]]):
    for i in range(N):
        for j in range(5):
            if j < N:
                R[i] += A[i, j]
                C[i] += A[j, i]
""",
    "a call stands beside a short reduction": """
def f(A: i64[N, 16], B: i64[16], C: Out[i64[N]]):
    T = empty(i64[16])
    for i in range(N):
        call("sort", [B], [T])
        C[i] = 0
        for k in range(16):
            C[i] += A[i, k] * T[k]
""",
}
FOR_LARGE_ARRAYS = lf.auto_schedule("llvm", {"N": 10**6})


@pytest.mark.parametrize("name", PROGRAMS)
def test_statements_that_are_no_nest(name):
    program = lf.parse(PROGRAMS[name]).unwrap()
    assert_equivalent(program, FOR_LARGE_ARRAYS(program), examples=4)


@pytest.mark.parametrize("make", [awkward_program, tangled_program])
@pytest.mark.parametrize("seed", range(4))
def test_random_programs_full_of_hazards(make, seed):
    program = make(Random(seed))
    assert_equivalent(program, FOR_LARGE_ARRAYS(program), examples=4, max_size=6)


def test_a_boundary_value_set_between_two_stages():
    def with_boundary(x):
        inner = np.sqrt(x) / 3
        outer = inner / 7
        outer[0] = inner[1]
        return outer[1:] + outer[:-1]

    x = np.arange(300_000.0)
    np.testing.assert_array_equal(lf.jit(with_boundary, strict=True)(x), with_boundary(x))
