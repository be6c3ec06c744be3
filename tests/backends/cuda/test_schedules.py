"""Loops bound by hand, in the ways that call for barriers, exchanges and scratch."""

import runpy
from pathlib import Path
from random import Random

import numpy as np
import pytest

import loopfold as lf
from loopfold.testing import random_arguments, random_program, run_as_python
from loopfold.translators.lowering.gpu import lower_for_gpu
from tests.backends.cuda.harness import assert_matches, bound_at_random, parsed, whole
from tests.translators.rewrites.awkward_programs import awkward_program

SIGNATURE = """def f(
    A: f32[N, M], I: i64[N], C: InOut[f32[N, M]], R: InOut[f32[N]], S: InOut[f32[M]], Z: InOut[f32]
):"""
# Each nest, and what its source must hold.
NESTS = {
    "neighbours through shared memory": (
        """
        for i in blockIdx.x(N):
            T = empty(f32[40])
            for j in threadIdx.x(40):
                T[j] = A[i, j % M]
            for j in threadIdx.x(minimum(M, 39)):
                C[i, j] = T[j + 1] - T[j]
        """,
        "__shared__ __align__(16) f32 T_shared[40]",
    ),
    "a row too long for shared memory": (
        """
        for i in blockIdx.x(N):
            T = empty(f32[M])
            for j in threadIdx.x(M):
                T[j] = A[i, j]
            for j in threadIdx.x(M):
                C[i, j] = T[M - 1 - j]
        """,
        "T_heap_all + lf::block()",
    ),
    "some lanes of a warp a row": (
        """
        for i in threadIdx.y(N):
            if I[i] != 1:
                T = empty(f32[8])
                for j in threadIdx.x(8):
                    T[j] = A[i, j]
                for j in threadIdx.x(8):
                    C[i, j] = T[7 - j]
                    R[i] = maximum(R[i], T[j])
        """,
        "__syncwarp(lf::lanes<8>())",
    ),
    "rows that would miss each other's barriers": (
        """
        for i in threadIdx.y(N):
            for k in range(I[i]):
                for j in threadIdx.x(M):
                    R[i] += A[i, j]
        """,
        "Blocks of 1 x 8 x 1 threads",
    ),
    "a wavefront in one block": (
        """
        for j in threadIdx.x(M):
            C[0, j] = A[0, j]
        for i in range(1, N):
            for j in threadIdx.x(M):
                C[i, j] = C[i - 1, (j + 1) % M] + A[i, j]
        """,
        "__syncthreads()",
    ),
    "a wavefront of launches": (
        """
        for j in blockIdx.x(M):
            C[0, j] = A[0, j]
        for i in range(1, N):
            if I[i] >= 0:
                for j in blockIdx.x(M):
                    C[i, j] = C[i - 1, (j + 1) % M] + A[i, j]
        """,
        "i64 i)",
    ),
    "sums across every axis": (
        """
        for i in blockIdx.x(N):
            for a in threadIdx.z(2):
                for b in threadIdx.y(3):
                    for j in threadIdx.x(M):
                        Z[()] += A[i, j] * f32(a + b)
        """,
        "lf::axis_total<2,",
    ),
    "columns across blocks": (
        """
        for j in blockIdx.x(M):
            for i in blockIdx.y(N):
                S[j] = minimum(S[j], A[i, j])
        """,
        "S_parts",
    ),
    "rows and columns at once": (
        """
        for i in blockIdx.y(N):
            for j in blockIdx.x(M):
                S[j] += A[i, j]
                R[i] += A[i, j]
        """,
        "S_parts",
    ),
    "bounds that the body changes": (
        """
        R[0] = 3.0
        for j in blockIdx.x(i64(R[0])):
            R[j] = 1.0
        R[1] = 5.0
        for j in threadIdx.x(i64(R[1])):
            R[j] = 2.0
        """,
        "j_stop",
    ),
    "a temporary sized by data": (
        """
        for i in blockIdx.x(N):
            for n in range(I[i]):
                T = empty(f32[n + 1])
                for j in threadIdx.x(n + 1):
                    T[j] = A[i, j]
                R[i] += T[n]
        """,
        "f32* T,",
    ),
    "a leader's loop among threads": (
        """
        for i in blockIdx.x(N):
            total = 0.0
            for j in range(M):
                total += f64(A[i, j])
                C[i, j] = f32(total)
            for j in threadIdx.x(M):
                C[i, j] -= f32(total)
        """,
        "total_shared",
    ),
    "a name that is used again further out": (
        """
        for j in threadIdx.x(M):
            T = empty(f32)
            T[()] = A[0, j]
            S[j] = T[()]
        T = empty(f32)
        T[()] = S[1]
        for j in threadIdx.x(M):
            S[j] += T[()]
        """,
        "f_kernel1",
    ),
    "a library call between kernels": (
        """
        T = empty(f32[N, M])
        call("sort", [A], [T], axis=1)
        for i in blockIdx.z(N):
            for j in threadIdx.x(M):
                C[i, j] = T[i, j] * 2.0
        """,
        "blockIdx.z",
    ),
}


def arrays_for(n, m):
    shapes = {"A": (n, m), "C": (n, m), "R": (n,), "S": (m,), "Z": ()}
    arrays = {name: whole(*shape, seed=ord(name)) for name, shape in shapes.items()}
    return {**arrays, "I": np.arange(n) % 4}


@pytest.mark.slow
@pytest.mark.parametrize("name", NESTS)
def test_a_nest(gpu, name):
    nest, expected = NESTS[name]
    program = lf.parse(SIGNATURE + nest).unwrap()
    assert expected in lf.build(program, "cuda").unwrap().source
    for n, m in ((11, 37), (5, 300)):
        assert_matches(gpu, program, arrays_for(n, m))


@pytest.mark.parametrize(
    ("blocks", "turns", "size"),
    [
        ("N", "1", "i * i // 3 + 1"),
        ("N", "1", "(i - 3) * (i - M) + M * M"),
        ("N", "1", "maximum(i, M)"),
        ("N", "i * i", "k + 1"),
        ("N", "minimum(I[i], M)", "k * i + 1"),
        ("maximum(N, M)", "1", "i + 1"),
    ],
)
def test_a_temporary_of_changing_size_leaves_a_kernel_its_blocks(gpu, blocks, turns, size):
    nest = f"""
        for i in blockIdx.x({blocks}):
            for k in range({turns}):
                T = empty(f32[{size}])
                for j in threadIdx.x({size}):
                    T[j] = f32(i + j)
                for j in threadIdx.x(minimum(M, {size})):
                    if i < N:
                        C[i, j] += T[{size} - 1 - j]
    """
    program = lf.parse(SIGNATURE + nest).unwrap()
    launch = lower_for_gpu(program).steps[-1]
    assert (str(launch.grid[0]), launch.block) == (blocks, (256, 1, 1))
    assert_matches(gpu, program, arrays_for(5, 7))


def test_threads_cover_an_extent_that_comes_from_a_huge_loop_variable(gpu):
    nest = f"""
        for k in range({2**45}, {2**45 + 5}):
            for j in threadIdx.x(k // {2**41} + 2):
                S[j] += 1.0
    """
    assert_matches(gpu, lf.parse(SIGNATURE + nest).unwrap(), arrays_for(2, 20))


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.slow
def test_a_random_program(gpu, seed):
    random = Random(seed)
    program = awkward_program(random) if seed % 3 == 2 else random_program(random)
    if seed % 4:
        scheduled = bound_at_random(program, random)
    else:
        scheduled = lf.auto_schedule("cuda")(program).unwrap()
    for size in (9, 3):
        arguments = random_arguments(program, random, max_size=size)
        assert_matches(gpu, scheduled, arguments, oracle=program)
    assert_matches(gpu, scheduled, arguments, "cupy", oracle=program)


@pytest.mark.parametrize("name", NESTS)
def test_a_lowered_program_still_means_the_same(name):
    program = lf.parse(SIGNATURE + NESTS[name][0]).unwrap()
    arrays = arrays_for(6, 9)
    lowered = lower_for_gpu(program).program
    assert lf.parse(str(lowered)).unwrap() == lowered
    results = lf.run(lowered, arrays).unwrap()
    for tensor, expected in run_as_python(program, arrays).items():
        np.testing.assert_array_equal(results[tensor], expected)


@pytest.mark.parametrize("dtype", ["bool", "i8", "u16", "i64", "f64"])
def test_threads_exchange_values_of_every_width(gpu, dtype):
    program = parsed(f"""
        def f(A: {dtype}[96], S: InOut[{dtype}], H: InOut[{dtype}], L: InOut[{dtype}]):
            for j in threadIdx.x(96):
                S[()] += A[j]
                H[()] = maximum(H[()], A[j])
                L[()] = minimum(L[()], A[j])
    """)
    kind = program.params[0].tensor.dtype.numpy
    values = np.arange(96).astype(kind)
    if dtype == "f64":
        values[70] = np.nan
    assert_matches(gpu, program, {"A": values, **dict.fromkeys("SHL", np.ones((), kind))})


def test_the_shared_memory_matmul(gpu, capsys):
    path = Path(__file__).parents[3] / "examples" / "shared_memory_matmul.py"
    source = runpy.run_path(str(path), run_name="__main__")["kernel"].source
    assert "The result matches NumPy's." in capsys.readouterr().out
    assert source.count("__shared__") == 2
    assert "f32 C_write;" in source
