"""Five kernels of PolyBench, written from their definitions, under legal and illegal schedules."""

from random import Random

import numpy as np
import pytest

import loopfold as lf
from loopfold.testing import random_arguments, run_as_python
from tests.translators.rewrites.checks import parsed, refusal_of

KERNELS = {
    "gemm": """
        def gemm(alpha: f64, beta: f64, A: f64[N, K], B: f64[K, M], C: InOut[f64[N, M]]):
            for i in range(N):
                for s in range(M):
                    C[i, s] *= beta
                for k in range(K):
                    for j in range(M):
                        C[i, j] += alpha * A[i, k] * B[k, j]
        """,
    "jacobi_2d": """
        def jacobi_2d(A: InOut[f64[N, N]], B: InOut[f64[N, N]]):
            for t in range(3):
                for i in range(1, N - 1):
                    for j in range(1, N - 1):
                        B[i, j] = 0.2 * (
                            A[i, j] + A[i, j - 1] + A[i, j + 1] + A[i + 1, j] + A[i - 1, j]
                        )
                for u in range(1, N - 1):
                    for v in range(1, N - 1):
                        A[u, v] = 0.2 * (
                            B[u, v] + B[u, v - 1] + B[u, v + 1] + B[u + 1, v] + B[u - 1, v]
                        )
        """,
    "seidel_2d": """
        def seidel_2d(A: InOut[f64[N, N]]):
            for t in range(3):
                for i in range(1, N - 1):
                    for j in range(1, N - 1):
                        A[i, j] = (
                            A[i - 1, j - 1] + A[i - 1, j] + A[i - 1, j + 1]
                            + A[i, j - 1] + A[i, j] + A[i, j + 1]
                            + A[i + 1, j - 1] + A[i + 1, j] + A[i + 1, j + 1]
                        ) / 9.0
        """,
    "trisolv": """
        def trisolv(L: f64[N, N], b: f64[N], x: Out[f64[N]]):
            for i in range(N):
                x[i] = b[i]
                for j in range(i):
                    x[i] -= L[i, j] * x[j]
                x[i] = x[i] / L[i, i]
        """,
    "lu": """
        def lu(A: InOut[f64[N, N]]):
            for i in range(N):
                for j in range(i):
                    for k in range(j):
                        A[i, j] -= A[i, k] * A[k, j]
                    A[i, j] = A[i, j] / A[j, j]
                for u in range(i, N):
                    for m in range(i):
                        A[i, u] -= A[i, m] * A[m, u]
        """,
}

LEGAL = [
    ("gemm", [lf.parallel("i"), lf.vectorize("j"), lf.vectorize("s")]),
    ("gemm", [lf.reorder("j", "k", "i")]),
    ("gemm", [lf.reorder("j", "k"), lf.merge_loops("s", "j"), lf.vectorize("k")]),
    (
        "gemm",
        [
            *(lf.tile("i", "j", 4, 4), lf.reorder("k", "i_i#1"), lf.partition("j_o")),
            *(lf.parallel("i_o"), lf.vectorize("j_i#0"), lf.unroll("i_i#1")),
        ],
    ),
    ("jacobi_2d", [lf.parallel("i"), lf.vectorize("j"), lf.parallel("u"), lf.vectorize("v")]),
    ("jacobi_2d", [lf.tile("i", "j", 2, 4), lf.reorder("v", "u"), lf.hoist_ifs()]),
    ("seidel_2d", [lf.split("j", 2), lf.partition("j_o"), lf.unroll("j_i#0"), lf.unroll("t")]),
    ("trisolv", [lf.fission("i", "x#0"), lf.vectorize("i#0"), lf.split("j", 4)]),
    ("lu", [lf.reorder("m", "u"), lf.vectorize("u")]),
    ("lu", [lf.parallel("u"), lf.tile("u", "m", 2, 3)]),
]

ILLEGAL = [
    ("gemm", [lf.split("k", 2), lf.merge_loops("s", "k_o")]),
    ("jacobi_2d", [lf.parallel("t")]),
    ("jacobi_2d", [lf.merge_loops("i", "u")]),
    ("jacobi_2d", [lf.fission("t", "B")]),
    ("jacobi_2d", [lf.reorder("i", "t")]),
    ("seidel_2d", [lf.parallel("i")]),
    ("seidel_2d", [lf.vectorize("j")]),
    ("seidel_2d", [lf.reorder("j", "i")]),
    ("seidel_2d", [lf.reorder("i", "t")]),
    ("seidel_2d", [lf.tile("i", "j", 2, 2)]),
    ("trisolv", [lf.parallel("i")]),
    ("trisolv", [lf.fission("i", "x#1")]),
    ("trisolv", [lf.reorder("j", "i")]),
    ("lu", [lf.parallel("i")]),
    ("lu", [lf.parallel("j")]),
    ("lu", [lf.reorder("k", "j")]),
    ("lu", [lf.fission("i", "A#1")]),
]


@pytest.mark.parametrize(("kernel", "steps"), LEGAL, ids=str)
def test_a_legal_schedule_keeps_every_bit(kernel, steps):
    before = parsed(KERNELS[kernel])
    after = lf.seq(*steps)(before).unwrap()
    random = Random(1)
    for _ in range(3):
        arguments = random_arguments(before, random, max_size=11)
        if kernel in ("trisolv", "lu"):  # A heavy diagonal keeps every quotient finite.
            matrix = arguments["L" if kernel == "trisolv" else "A"]
            matrix += 100 * np.eye(len(matrix))
        expected = run_as_python(before, arguments)
        for backend in ("numpy", "llvm"):
            actual = lf.run(after, arguments, backend=backend).unwrap()
            for name, values in expected.items():
                np.testing.assert_array_equal(actual[name], values)


@pytest.mark.parametrize(("kernel", "steps"), ILLEGAL, ids=str)
def test_an_illegal_schedule_gets_a_witness_that_really_happens(kernel, steps):
    assert refusal_of(KERNELS[kernel], *steps).witness.certain
