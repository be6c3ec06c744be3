import numpy as np
import pytest

import loopfold as lf
from tests.translators.rewrites.checks import counts, parsed, refusal_of, rewritten
from tests.translators.rewrites.placement.test_compute_at import buffers
from tests.translators.rewrites.placement.test_inlining import EACH_I, program

EACH_K = "for k in range(8):"
COLUMN_SUMS = """
def f(A: f32[N, M], S: Out[f32[M]]):
    for h in range(M):
        S[h] = 0.0
    for k in range(N):
        for j in range(M):
            S[j] += A[k, j]
"""


@pytest.mark.parametrize(
    ("lines", "partials"),
    [
        ([f"{EACH_K} C[0] *= A[k]"], ["i64[8]"]),
        ([f"{EACH_K} C[0] = maximum(A[k], C[0])"], ["i64[8]"]),
        ([f"{EACH_K} C[0] = C[0] & A[k]"], ["i64[8]"]),
        (["for k in range(3, 8): C[0] += A[k]"], ["i64[5]"]),
        ([EACH_K, "    if A[k] > 0: C[1] += k", "    else: C[2] += 1"], ["i64[8, 2]"]),
        ([EACH_K, "    C[0] += A[k]", "    D[0, 0] = minimum(D[0, 0], k)"], ["i64[8]", "i64[8]"]),
        ([EACH_K, "    A[k] += k", "    C[0] += A[k]"], ["i64[8]"]),
        ([f"{EACH_K} C[A[k] % 4] += k"], ["i64[8, 4]"]),
        ([EACH_I, "    for k in range(i): C[i] += X[i, k]"], ["i64[7]"]),
        ([EACH_K, "    for i in range(k): C[i] += X[i, k]"], ["i64[8, 7]"]),
    ],
)
def test_reductions(lines, partials):
    after = rewritten(program(*lines), lf.rfactor("k"), lf.parallel("k"))
    assert [buffer.split(": ")[1] for buffer in buffers(after)] == partials


def test_a_loop_that_may_be_empty_or_backwards():
    rewritten(
        "def f(A: i64[N], S: InOut[i64]):\n for k in range(6, N): S[()] += A[k]", lf.rfactor("k")
    )


def test_blocks_end_as_one_small_partial_sum():
    factored = rewritten(COLUMN_SUMS, lf.split("k", 4), lf.rfactor("k_o"))
    assert buffers(factored) == ["S_rf: f32[(N + 3) // 4, M]"]
    after = rewritten(factored, lf.merge_loops("k_o", "k_o_rf"), lf.shrink_buffers())
    assert buffers(after) == ["S_rf: f32[M]"] and counts(after)["ifs"] == 1


def test_blocks_make_a_long_sum_accurate():
    blocked = lf.seq(lf.split("k", 128), lf.rfactor("k_o"))(parsed(COLUMN_SUMS)).unwrap()
    arguments = {"A": np.full((100_000, 1), 0.1, np.float32)}
    plain, better = (
        lf.run(p, arguments, "llvm").unwrap()["S"][0] for p in (parsed(COLUMN_SUMS), blocked)
    )
    assert abs(better - 10_000) * 10 < abs(plain - 10_000)


def test_a_sum_of_negative_zeros_keeps_its_sign():
    text = "def f(A: f32[4], S: InOut[f32]):\n for k in range(4): S[()] += A[k]"
    arguments = {"A": np.full(4, -0.0, np.float32), "S": np.array(-0.0, np.float32)}
    assert np.signbit(
        lf.run(lf.rfactor("k")(parsed(text)).unwrap(), arguments, "llvm").unwrap()["S"]
    )


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        ([f"{EACH_K} C[0] = A[k]"], "does more with C"),
        ([f"{EACH_K} C[0] = A[k] - C[0]"], "does more with C"),
        ([EACH_K, "    C[0] += A[k]", "    C[0] *= 2"], "does more with C"),
        ([EACH_K, "    C[0] += A[k]", "    A[k] = C[0]"], "does more with C"),
        ([EACH_K, "    if C[0] < 5: C[0] += A[k]"], "does more with C"),
        ([f"{EACH_K} C[k] += A[k]"], "nothing is reduced over loop k"),
        (["for k in range(A[0] % 8): C[0] += k"], "read from memory"),
    ],
)
def test_refusals(lines, reason):
    assert reason in refusal_of(program(*lines), lf.rfactor("k")).reason
