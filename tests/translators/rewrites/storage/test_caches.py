import pytest

import loopfold as lf
from tests.translators.rewrites.checks import counts, headers, parsed, refusal_of, rewritten
from tests.translators.rewrites.placement.test_compute_at import buffers
from tests.translators.rewrites.placement.test_inlining import EACH_I, EACH_J, program

MATMUL = """
def f(A: f32[N, K], B: f32[K, M], C: InOut[f32[N, M]]):
    for i in range(N):
        for j in range(M):
            C[i, j] = 0.0
            for k in range(K):
                C[i, j] += A[i, k] * B[k, j]
"""


def blocked(rows, columns):
    return lf.seq(
        lf.tile("i", "j", rows, columns),
        lf.reorder("j_o", "i_o"),
        lf.reorder("k", "i_i", "j_i"),
        lf.cache_read("B", "j_o"),
        lf.cache_write("C", "i_o"),
        lf.vectorize("B_read_1"),
        lf.vectorize("C_write_1"),
        lf.parallel("j_o"),
    )


@pytest.mark.parametrize("accumulates", [False, True])
def test_a_packed_panel_and_a_register_tile(accumulates):
    after = rewritten(
        MATMUL.replace("C[i, j] = 0.0", "" if accumulates else "C[i, j] = 0.0"), blocked(2, 4)
    )
    assert buffers(after) == ["B_read: f32[K, 4]", "C_write: f32[2, 4]"]
    assert ("C_write_in_0" in str(after)) == accumulates
    assert not any("K" in header for header in headers(after) if header.startswith("if"))


def test_whole_tiles_need_no_guard():
    text = MATMUL.replace("N", "1024").replace("M", "1024").replace("K", "1024")
    after = blocked(4, 64)(parsed(text)).unwrap()
    assert buffers(after) == ["B_read: f32[1024, 64]", "C_write: f32[4, 64]"]
    assert counts(after)["ifs"] == 0 and "minimum" not in str(after)


def test_a_halo_is_cut_at_the_edge():
    text = program(f"{EACH_I} C[i] = (X[0, i - 1] if i > 0 else 0) + X[0, i]")
    after = rewritten(text, lf.split("i", 4), lf.cache_read("X", "i_o"))
    assert "for X_read_1 in range(maximum(0, 1 - 4 * i_o), 5)" in headers(after)


def test_a_copy_is_taken_after_the_last_write_before_it():
    text = program(f"{EACH_I} B[i] = A[i]", f"{EACH_J} C[j] = B[7 - j]")
    assert headers(rewritten(text, lf.cache_read("B")))[1] == "for B_read_0 in range(8)"


def test_a_tensor_may_be_written_where_it_is_not_read_again():
    rewritten(program(f"{EACH_I} A[i] *= 2"), lf.cache_read("A"))
    rewritten(program(EACH_I, "    for j in range(i): D[i, j] -= D[0, j]"), lf.cache_read("D", "i"))
    stale = program("for i in range(7): A[i + 1] = A[i]")
    assert refusal_of(stale, lf.cache_read("A")).witness.element == (1,)


@pytest.mark.parametrize(
    ("line", "copies_in"),
    [
        ("for i in range(2, 6): C[i] = i", False),
        ("for i in range(4): C[2 * i] = i", False),
        (f"{EACH_I}\n        if i != 3: C[i] = i", False),
        (f"{EACH_I}\n        if A[i] > 0: C[i] = i", True),
        (f"{EACH_I} C[A[i] % 8] = i", True),
        ("for i in range(A[0] % 8): C[i] = i", True),
    ],
)
def test_what_is_not_written_keeps_its_value(line, copies_in):
    assert ("C_write_in" in str(rewritten(program(line), lf.cache_write("C")))) == copies_in


def test_only_what_is_read_first_is_copied_in():
    after = rewritten(program("for i in range(1, 8): C[i] = C[i - 1] + 1"), lf.cache_write("C"))
    assert "C_write[0] = C[0]" in str(after)


def test_a_cache_of_a_cache_gets_its_own_name():
    after = rewritten(program(f"{EACH_I} C[i] = A[i]"), lf.cache_read("A"), lf.cache_read("A"))
    assert "A_read_1: i64[8]" in buffers(after)


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (lf.cache_read("X", "i"), "nothing loads from X in loop i"),
        (lf.cache_write("X"), "nothing stores to X"),
        (lf.cache_write("C"), "a Call uses the whole of C"),
        (lf.cache_write("s", "i"), "s is made anew further inside loop i"),
    ],
)
def test_refusals(step, reason):
    text = program(
        *(
            EACH_I,
            f"    {EACH_J}",
            "        s = empty(i64)",
            "        s[()] = j",
            "        C[j] = s[()]",
        ),
        '    call("sort", [C], [A])',
    )
    assert reason in refusal_of(text, step).reason


def test_a_copy_for_one_reader_leaves_the_others_on_the_original():
    text = """
def f(X: InOut[i32[N]], A: Out[i32[N]], B: Out[i32[N]]):
    for i in range(N):
        A[i] = X[N - 1 - i]
    for i in range(N):
        X[i] += 1
        B[i] = X[i]
"""
    after = str(rewritten(text, lf.cache_read("X", reader="A")))
    assert "A[i] = X_read[" in after and "B[i] = X[i]" in after
    assert "go stale" in refusal_of(text, lf.cache_read("X")).reason
    assert "loads nothing from A" in refusal_of(text, lf.cache_read("A", reader="B")).reason
    assert "B[i] = X_read[()]" in str(rewritten(text, lf.cache_read("X", "i#1", "B")))
