import re
from collections import Counter

import pytest

import loopfold as lf
from tests.translators.rewrites.checks import headers, parsed, refusal_of, rewritten

BLUR = """
def blur(A: f32[N + 2, M + 2], C: Out[f32[N, M]]):
    T = empty(f32[N + 2, M])
    for y in range(N + 2):
        for x in range(M):
            T[y, x] = A[y, x] + A[y, x + 1] + A[y, x + 2]
    for i in range(N):
        for j in range(M):
            C[i, j] = T[i, j] + T[i + 1, j] + T[i + 2, j]
"""


def shapes(program):
    return dict(re.findall(r"(\w+) = empty\(\w+\[?(.*?)\]?\)$", str(program), re.MULTILINE))


def line(size, *reader, writer="T[y] = 3 * A[y]", declared="T = empty(i64[{}])"):
    return "\n    ".join(
        [
            f"def f(A: InOut[i64[{size}]], W: i64[K], C: InOut[i64[N]]):",
            declared.format(size),
            f"for y in range({size}): {writer}",
            "for i in range(N):",
            *(f"    {statement}" for statement in reader),
        ]
    )


def times_read(program, **sizes):
    """How often the text, run as Python, reads each element of A."""
    reads = Counter()

    class Anything:
        def __getitem__(self, index):
            reads.update([index] if self is source else [])
            return 1

        def __setitem__(self, index, value):
            pass

    source, body = Anything(), str(program).split("\n", 1)[1]
    names = dict.fromkeys(["C", "i64"], Anything()) | {"A": source, "empty": lambda _: Anything()}
    exec(f"if True:\n{body}", names | sizes | {"minimum": min, "maximum": max})
    return reads


@pytest.mark.parametrize(
    ("size", "reader", "rows"),
    [
        ("N + 2", "C[i] = T[i] + 2 * T[i + 2]", "3"),
        ("N + 2", "C[i] = T[N - 1 - i] + 2 * T[N + 1 - i]", "3"),
        ("2 * N + 1", "C[i] = T[2 * i] + 2 * T[2 * i + 2]", "3"),
        ("4 * N", "C[i] = T[4 * i] + 2 * T[4 * i + 1]", "2"),
        ("N + 1", "C[i] = T[i // 2] + 2 * T[i // 2 + 1]", "2"),
        ("N", "C[i] = T[maximum(i - 1, 0)] + 2 * T[minimum(i + 1, N - 1)]", "3"),
        ("N", "C[i] = T[minimum(i, 3)]", ""),
        ("N + 2", "if i % 3 != 1: C[i] = T[i] + 2 * T[i + 2]", "3"),
        ("N + 40", "for k in range(40): C[i] += k * T[i + k]", "40"),
        ("N + K", "for k in range(K): C[i] += k * T[i + k]", "K"),
    ],
)
def test_each_element_is_computed_once_in_a_ring_as_long_as_the_window(size, reader, rows):
    after = rewritten(line(size, reader), lf.slide("T", "i"))
    assert shapes(after) == {"T": rows}
    assert set(times_read(after, N=9, K=4).values()) == {1}


def test_a_blur_keeps_three_rows_and_its_inner_loops_stay_free():
    after = rewritten(BLUR, lf.slide("T", "i"), lf.vectorize("x"), lf.vectorize("j"))
    assert shapes(after) == {"T": "3, M"}


def test_each_parallel_tile_has_a_ring_of_its_own_width():
    steps = lf.tile("i", "j", 4, 3), lf.parallel("i_o"), lf.slide("T", "i_i")
    assert shapes(rewritten(BLUR, *steps)) == {"T": "3, 3"}


def test_a_chain_of_stages_slides_in_one_loop():
    text = """
def f(A: i64[N + 4], C: Out[i64[N]]):
    T = empty(i64[N + 4])
    for y in range(N + 4):
        T[y] = 3 * A[y]
    U = empty(i64[N + 2])
    for x in range(N + 2):
        U[x] = 0
        for k in range(3):
            U[x] += T[x + k]
    for i in range(N):
        C[i] = U[i] - U[i + 2]
"""
    after = rewritten(text, lf.slide("U", "i"), lf.slide("T", "i"))
    assert shapes(after) == {"T": "3", "U": "3"}
    assert headers(after)[0] == "for i in range(-4, N)"
    assert times_read(after, N=5) == Counter(range(9))


def test_an_operand_that_the_loop_overwrites_is_safe_only_behind_the_window():
    rewritten(line("N + 2", "A[i + 2] = T[i] + T[i + 2]"), lf.slide("T", "i"))
    ahead = line("N + 3", "A[i + 3] = T[i] + T[i + 2]")
    assert refusal_of(ahead, lf.slide("T", "i")).witness.tensor == "A"


def test_a_parallel_loop_is_refused_with_a_witness_in_the_ring():
    refusal = lf.seq(lf.parallel("i"), lf.slide("T", "i"))(parsed(BLUR)).failure()
    assert "serial" in refusal.reason and refusal.witness.tensor == "T"
    assert lf.seq(lf.slide("T", "i"), lf.parallel("i"))(parsed(BLUR)).failure().witness


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (line("N + 1", "C[i] = T[i] + T[0]"), "moves one way"),
        (line("N + 3", "C[i] = T[i % 3]"), "moves one way"),
        (line("N", "C[i] = T[A[i] % N]"), "moves one way"),
        (line("N + 1", "C[i] = T[i]") + "\n    A[0] = T[0]", "also read outside"),
        (line("N + 1", "C[i] = T[i + 1]", writer="T[y] = T[y - 1] if y else 1"), "other elements"),
        (line("N", "T[i] += 1"), "written inside"),
        (line("N", "C[i] = 1"), "does not read"),
        ("def f(T: InOut[i64[N]]):\n for i in range(N): T[i] = 1", "parameter"),
    ],
)
def test_slide_refuses(text, cause):
    assert cause in refusal_of(text, lf.slide("T", "i")).reason
