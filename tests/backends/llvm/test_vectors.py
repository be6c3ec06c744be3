"""Vector loops of every shape, with each array against a page that may not be touched."""

import re
from random import Random

import numpy as np
import pytest

from loopfold.backends import memory
from loopfold.backends.llvm import compile_program
from loopfold.backends.llvm.generator import generate
from loopfold.backends.llvm.native import assembly, object_code
from loopfold.testing import random_arguments, random_program
from loopfold.translators.lowering.cpu import lower_for_cpu
from tests.backends.llvm.harness import (
    APPLE,
    AVX2,
    AVX512,
    NEON,
    RUNNABLE,
    assert_same,
    check,
    parsed,
    with_random_kinds,
)
from tests.backends.llvm.nests import NESTS, SOFTMAX, arguments_of_size

SIZES = (0, 1, 2, 7, 16, 17, 63, 64, 65, 130)


@pytest.mark.slow
@pytest.mark.parametrize("target", RUNNABLE[:2], ids=lambda target: target.cpu)
@pytest.mark.parametrize("name", NESTS)
def test_a_nest_means_its_sequential_reading(name, target):
    check(NESTS[name], *(arguments_of_size(NESTS[name], n) for n in SIZES), target=target)


@pytest.mark.parametrize("extent", [1, 2, 3, 16, 24, 48, 64, 65, 112, 200])
def test_constant_extents(extent):
    text = f"""
def f(X: f32[{extent}], V: i16[{extent}, 3], Y: Out[f32[{extent}]],
      S: InOut[i16[3]], M: InOut[f32]):
    for i in vector({extent}):
        Y[{extent - 1} - i] = X[i] * 2
        M[()] = minimum(M[()], X[i] + 100)
        for k in range(3):
            S[k] += V[i, k]
"""
    check(text, *(arguments_of_size(text, seed) for seed in range(3)))


@pytest.mark.parametrize("seed", range(24))
def test_random_programs_under_random_kinds(seed):
    random = Random(seed)
    program = with_random_kinds(random_program(random, max_stages=3), random)
    arguments = [random_arguments(program, random, max_size=size) for size in (3, 9, 18)]
    check(program, *arguments, target=RUNNABLE[seed % len(RUNNABLE)])


@pytest.mark.parametrize("target", RUNNABLE, ids=lambda target: target.cpu)
def test_a_nan_in_any_lane_reaches_the_maximum(target):
    text = """
def f(X: f32[N, N], M: Out[f32[N]]):
    for i in range(N):
        M[i] = -inf
        for k in vector(N):
            M[i] = maximum(M[i], X[i, k])
"""
    x, result = np.arange(150 * 150, dtype=np.float32).reshape(150, 150), np.empty(150, np.float32)
    np.fill_diagonal(x, np.nan)
    compile_program(parsed(text), target)(x, result)
    assert np.isnan(result).all()


def test_a_sum_of_negative_zeros_keeps_its_sign():
    text = "def f(X: f64[N], S: InOut[f64]):\n    for i in vector(N):\n        S[()] += X[i]"
    kernel = compile_program(parsed(text))
    for values, expected in (([], -0.0), ([-0.0] * 37, -0.0), ([-0.0, 0.0], 0.0)):
        total = np.array(-0.0)
        kernel(np.array(values, np.float64), total)
        assert_same(total, np.array(expected))


@pytest.mark.parametrize(
    "loops",
    [
        ["for i in vector(N):"],
        ["for once in range(1):", "for i in range(N):"],
        ["for o in range((N + 7) // 8):", "for i in vector(8 * o, minimum(N, 8 * o + 8)):"],
    ],
)
def test_an_update_that_is_no_reduction_rounds_twice(loops):
    lines = ["def f(A: f32[N], C: InOut[f32[N]]):", *loops, "C[i] += A[i] * A[i]"]
    text = "\n".join("    " * depth + line for depth, line in enumerate(lines))
    a, c = np.random.default_rng(0).standard_normal((2, 200), np.float32)
    check(text, {"A": a, "C": c})


@pytest.mark.parametrize(("columns", "skipped"), [(1024, 0), (1024, 3), (1001, 0)])
def test_a_large_output_is_right_whether_or_not_it_can_bypass_the_cache(columns, skipped):
    kernel = compile_program(
        parsed("""
def f(X: f32[N, M], Y: Out[f32[N, M]]):
    for i in parallel(N):
        for j in vector(M):
            Y[i, j] = X[i, j] + 1
""")
    )
    x = np.arange(2200 * columns, dtype=np.float32).reshape(2200, columns)
    y = memory.empty((x.size + skipped,), np.float32)[skipped:].reshape(x.shape)
    kernel(x, y)
    assert np.array_equal(y, x + 1)


def source_for(text, target):
    return generate(lower_for_cpu(parsed(text), target.machine), target).source


@pytest.mark.parametrize(
    ("target", "instruction"),
    [
        (AVX512, r"vfmadd\w+ps.*zmm"),
        (AVX2, r"vfmadd\w+ps.*ymm"),
        (NEON, r"fmla\sv\d+\.4s"),
        (APPLE, r"fmla\.4s"),
    ],
)
def test_one_generator_serves_each_instruction_set(target, instruction):

    assert re.search(instruction, assembly(source_for(SOFTMAX, target), target))


@pytest.mark.parametrize("name", ["gather_and_scatter", "masks", "rows_of_three", "long_scratch"])
def test_masks_and_gathers_compile_for_neon(name):
    assert object_code(source_for(NESTS[name], NEON), NEON).startswith(b"\x7fELF")


def test_a_register_tile_stays_in_registers():
    text = """
def f(A: f32[6, K], B: f32[K, 64], C: Out[f32[6, 64]]):
    T = empty(f32[6, 64])
    for i in range(6):
        for j in vector(64):
            T[i, j] = 0.0
    for k in range(K):
        for i in unrolled(6):
            for j in vector(64):
                T[i, j] = fma(A[i, k], B[k, j], T[i, j])
    for i in range(6):
        for j in vector(64):
            C[i, j] = T[i, j]
"""
    code = assembly(source_for(text, AVX512), AVX512)
    assert code.count("vfmadd") == 24
    assert "%rsp" not in next(block for block in code.split("\n.LBB") if "vfmadd" in block)
    check(text, arguments_of_size(text, 5))
