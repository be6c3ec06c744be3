import pytest

import loopfold as lf
from tests.translators.rewrites.checks import counts, headers, refusal_of, rewritten
from tests.translators.rewrites.placement.test_inlining import EACH_I, EACH_J, last_line, program

MAKE_B = f"{EACH_I} B[i] = A[i] + 1"


@pytest.mark.parametrize(
    ("shape", "producer", "consumer", "expected"),
    [
        ("1, 8", "B[0, i] = A[i]", f"{EACH_J} C[j] = B[0, j] * 2", "C[i] = A[i] * 2"),
        ("8", "B[i] = A[i]", f"{EACH_J} C[j] = B[7 - j] + j", "C[7 - i] = A[i] + (7 - i)"),
        ("8", "B[i] = A[i]", "for j in range(7): C[j] = B[j + 1]", "C[i - 1] = A[i]"),
        ("8", "B[i] = A[i]", "for j in range(5): C[j] = B[j]", "C[i] = A[i]"),
        ("8", "B[i] = A[i]", f"{EACH_J} C[j] -= B[7 - j]", "C[7 - i] -= A[i]"),
        ("8", "B[i] = A[i]", f"{EACH_J} C[0] += B[j]", "C[0] += A[i]"),
        ("8", "B[i] = A[i]", f"{EACH_J}\n        {EACH_I} D[j, i] = B[j]", "D[i, i_1] = A[i]"),
    ],
)
def test_reverse_inlining(shape, producer, consumer, expected):
    text = program(f"{EACH_I} {producer}", consumer, shape=shape)
    after = rewritten(text, lf.reverse_compute_inline(expected[0]))
    assert last_line(after) == expected
    assert (counts(after)["stores"], counts(after)["temporaries"]) == (1, 0)


def test_reverse_inlining_a_three_dimensional_transpose():
    after = rewritten(
        """
        def f(A: f32[N, 3, 4], C: Out[f32[4, N, 3]]):
            B = empty(f32[N, 3, 4])
            for i in range(N):
                for j in range(3):
                    for k in range(4):
                        B[i, j, k] = 1.0 + A[i, j, k]
            for i in range(4):
                for j in range(N):
                    for k in range(3):
                        C[i, j, k] = 2.0 * B[j, k, i]
        """,
        lf.reverse_compute_inline("C"),
    )
    assert last_line(after) == "C[k, i, j] = 2.0 * (1.0 + A[i, j, k])"


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        ([MAKE_B, f"{EACH_J} C[j] = B[j] + B[7 - j]"], "read more than once"),
        ([MAKE_B, f"{EACH_J} C[j] = B[j]", "A[0] = B[0]"], "read more than once"),
        ([MAKE_B, "B[0] = 0", f"{EACH_J} C[j] = B[j]"], "B is not made by one store"),
        ([MAKE_B, "C[0] = 0", f"{EACH_J} C[0] += B[j]"], "C has 2 stores"),
        ([MAKE_B, f"{EACH_J} C[j] = C[7 - j] + B[7 - j]"], "order of two accesses"),
        ([f"{EACH_J} C[j] = A[j]"], "reads no temporary"),
        ([MAKE_B, f"{EACH_J} C[j] = B[j - 1] if j > 0 else 0"], "for every element of C"),
    ],
)
def test_what_cannot_be_reverse_inlined(lines, reason):
    assert reason in refusal_of(program(*lines), lf.reverse_compute_inline("C")).reason


@pytest.mark.parametrize("step", [lf.reverse_compute_inline("C"), lf.reverse_compute_at("C", "i")])
@pytest.mark.parametrize("between", ["D[3, 0] = 9", "A[3] = C[2]"])
def test_a_consumer_does_not_pass_what_it_depends_on(step, between):
    text = program(MAKE_B, between, f"{EACH_J} C[j] = B[j] + D[j, 0]")
    assert refusal_of(text, step).witness.tensor in "CD"


def test_a_stencil_follows_its_last_operand_tile_by_tile():
    after = rewritten(
        """
        def f(A: i64[N + 2], D: Out[i64[N]]):
            B = empty(i64[N + 2])
            for i in range(N + 2):
                B[i] = A[i] * 2
            C = empty(i64[N])
            for j in range(N):
                C[j] = B[j] - B[j + 2]
            for k in range(N):
                D[k] = C[N - 1 - k]
        """,
        lf.split("i", 4),
        lf.reverse_compute_at("C", "i_o"),
    )
    assert "for j in range(maximum(0, 2 - 4 * i_o), minimum(4, N - 4 * i_o + 2))" in headers(after)
    assert counts(after)["nests"] == 2


def test_an_update_happens_once_and_takes_its_local_along():
    text = program(
        *(MAKE_B, "for j in range(7):", "    s = empty(i64)"),
        *("    s[()] = B[j] + B[j + 1]", "    C[j] += s[()] * s[()]"),
    )
    assert counts(rewritten(text, lf.reverse_compute_at("C", "i")))["nests"] == 1


def test_a_scan_moves_only_if_it_keeps_its_direction():
    def scan(read):
        return program(MAKE_B, f"for j in range(1, 8): C[j] = C[j - 1] + B[{read}]")

    assert counts(rewritten(scan("j"), lf.reverse_compute_at("C", "i")))["nests"] == 1
    assert refusal_of(scan("7 - j"), lf.reverse_compute_at("C", "i")).witness.tensor == "C"


ROW_MEANS = """
def f(A: i64[N, M], S: Out[i64[N]]):
    B = empty(i64[N, M])
    for i in range(N):
        for j in range(M):
            B[i, j] = A[i, j] * 3
    for r in range(N):
        S[r] = 0
        for k in range(M):
            S[r] += B[r, k]
        S[r] = S[r] // 2
"""


def test_a_reduction_over_the_loop_takes_each_term_as_it_is_made():
    after = rewritten(ROW_MEANS, lf.reverse_compute_at("S", "j"))
    assert [line.strip() for line in str(after).splitlines()[2:]] == [
        "for i in range(N):",
        "S[i] = 0",
        "for j in range(M):",
        "B[i, j] = A[i, j] * 3",
        "S[i] += B[i, j]",
        "S[i] = S[i] // 2",
    ]
    by_tiles = rewritten(ROW_MEANS, lf.split("j", 4), lf.reverse_compute_at("S", "j_o"))
    assert headers(by_tiles)[-1] == "for k in range(minimum(4, M - 4 * j_o))"


def test_a_loop_of_unknown_length_has_no_last_iteration():
    text = program("B[0] = 0", "for i in range(A[0]): B[0] += i", "C[0] = B[0]")
    assert "every element of C" in refusal_of(text, lf.reverse_compute_at("C", "i")).reason


def test_a_loop_that_may_be_empty_cannot_finish_an_element():
    text = ROW_MEANS.replace("S[r] += B[r, k]", "S[r] = S[r] * 2 + B[r, k]")
    assert "every element of S" in refusal_of(text, lf.reverse_compute_at("S", "j")).reason
