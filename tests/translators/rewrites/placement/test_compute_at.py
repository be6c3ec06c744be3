from collections import Counter
from random import Random

import numpy as np
import pytest
from returns.result import Success

import loopfold as lf
from loopfold.adt import Alloc, postorder
from loopfold.testing import assert_equivalent, random_program
from tests.translators.rewrites.checks import counts, headers, parsed, refusal_of, rewritten
from tests.translators.rewrites.placement.test_inlining import EACH_I, EACH_J, program
from tests.translators.rewrites.tangles import random_step, tangled_program

MAKE_B = f"{EACH_I} B[i] = A[i] + 1"


def buffers(result):
    return [str(node.tensor) for node in postorder(result) if isinstance(node, Alloc)]


def copies(rows, columns, read="r, c"):
    return f"""
    def f(A: i32[{rows}, {columns}], C: Out[i32[{rows}, {columns}]]):
        B = empty(i32[{rows}, {columns}])
        for i in range({rows}):
            for j in range({columns}):
                B[i, j] = A[i, j]
        for r in range({rows}):
            for c in range({columns}):
                C[r, c] = B[{read}]
    """


@pytest.mark.parametrize("place", [lf.compute_at, lf.simple_compute_at])
def test_fused_and_split_copies_share_one_guard(place):
    steps = lf.fuse("i", "j"), lf.fuse("r", "c"), lf.split("i_j", 64), lf.split("r_c", 64)
    after = rewritten(copies(8, 10), *steps, place("B", "r_c_i"))
    assert headers(after) == [
        "for r_c_o in range(2)",
        "for r_c_i in range(64)",
        "if 64 * r_c_o + r_c_i < 80",
    ]


@pytest.mark.parametrize(("loop", "shape"), [("r_c_o", "i32[2, 8]"), ("r_c_i", "i32")])
def test_a_fused_consumer_needs_whole_rows_or_one_element(loop, shape):
    steps = lf.fuse("r", "c"), lf.split("r_c", 16), lf.compute_at("B", loop)
    after = rewritten(copies(8, 8), *steps)
    assert buffers(after) == [f"B: {shape}"] and counts(after)["ifs"] == 0


def test_inner_loops_stay_apart_and_inlining_may_follow():
    after = rewritten(copies(4, 6), lf.compute_at("B", "r"))
    assert headers(after) == ["for r in range(4)", "for j in range(6)", "for c in range(6)"]
    assert counts(rewritten(after, lf.compute_inline("B")))["stores"] == 1


def test_a_transposed_store_and_a_diagonal():
    after = rewritten(copies(6, 6).replace("B[i, j] =", "B[j, i] ="), lf.compute_at("B", "r"))
    assert "B[i] = A[i, r]" in str(after)
    diagonal = (
        copies(8, 8, "r + c, r + c")
        .replace("Out", "InOut")
        .replace("r in range(8)", "r in range(4)")
    )
    after = rewritten(diagonal.replace("c in range(8)", "c in range(4)"), lf.compute_at("B", "r"))
    assert buffers(after) == ["B: i32[4, 4]"] and "B[i, i] = A[r + i, r + i]" in str(after)


@pytest.mark.parametrize(
    ("inner", "read", "size"),
    [
        (["for k in range(8):"], "7 - k", 8),
        (["for k in range(4):", "    for m in range(4):"], "k - m + 3", 7),
        (["for k in range(6):"], "k % 4", 4),
        (["for k in range(6):"], "A[k] % 3", 3),
    ],
)
def test_the_region_holds_every_read(inner, read, size):
    lines = [f"    {line}" for line in inner]
    text = program(MAKE_B, EACH_J, *lines[:-1], f"{lines[-1]} C[j] += B[{read}]")
    after = rewritten(text, lf.compute_at("B", "j"))
    assert buffers(after) == [f"B: i64[{size}]"] and f"for i in range({size})" in headers(after)


def test_a_constant_index_keeps_its_value():
    after = rewritten(program(MAKE_B, f"{EACH_J} C[j] = B[5]"), lf.compute_at("B", "j"))
    assert "B[()] = A[5] + 1" in str(after)


BLUR = """
def f(A: i32[N + 4, M + 2], C: Out[i32[N, M]], D: Out[i32[N, M]]):
    U = empty(i32[N + 4, M + 2])
    for i in range(N + 4):
        for j in range(M + 2):
            U[i, j] = A[i, j] * 3
    T = empty(i32[N + 2, M + 2])
    for i in range(N + 2):
        for j in range(M + 2):
            T[i, j] = U[i, j] - U[i + 2, j]
    for y in range(N):
        for x in range(M):
            C[y, x] = T[y, x + 1] + T[y + 1, x] + T[y + 1, x + 2] + T[y + 2, x + 1]
            D[y, x] = T[y + 1, x + 1] * U[y + 2, x + 1]
"""


def test_a_chain_of_stencils_by_tiles_runs_in_parallel():
    placing = lf.compute_at("T", "x_o"), lf.compute_at("U", "x_o")
    after = rewritten(BLUR, lf.tile("y", "x", 4, 2), *placing, lf.parallel("y_o"))
    assert buffers(after) == ["T: i32[6, 4]", "U: i32[8, 4]"]
    assert headers(after)[2:6] == [
        "for i in range(minimum(8, N - 4 * y_o + 4))",
        "for j in range(minimum(4, M - 2 * x_o + 2))",
        "for i in range(minimum(6, N - 4 * y_o + 2))",
        "for j in range(minimum(4, M - 2 * x_o + 2))",
    ]


@pytest.mark.parametrize(
    "value",
    [
        "T[maximum(j - 1, 0)] + T[minimum(j + 1, N - 1)]",
        "(T[j - 1] if j > 0 else A[0]) + (T[j + 1] if j < N - 1 else A[0])",
    ],
)
def test_a_window_that_meets_the_edge_stays_small(value):
    text = f"""
    def f(A: i64[N], C: Out[i64[N]]):
        T = empty(i64[N])
        for i in range(N):
            T[i] = A[i] * 2
        for j in range(N):
            C[j] = {value}
    """
    after = rewritten(text, lf.split("j", 4), lf.compute_at("T", "j_o"))
    assert buffers(after) == ["T: i64[6]"]
    assert (
        headers(after)[1] == "for i in range(maximum(0, 1 - 4 * j_o), minimum(6, N - 4 * j_o + 1))"
    )


def test_a_producer_may_move_further_in():
    after = rewritten(BLUR, lf.compute_at("T", "y"), lf.compute_at("T", "x"))
    assert "T: i32[3, 3]" in buffers(after)


def test_a_reduction_takes_its_initial_store_along_and_names_do_not_clash():
    text = program(
        *(f"{EACH_J} B[j] = 0", EACH_I, f"    {EACH_J} B[i] += X[i, j]"),
        "for j in range(6): C[j] = B[j] - B[j + 2]",
    )
    after = rewritten(text, lf.compute_at("B", "j#2"), lf.parallel("j"))
    assert counts(after)["nests"] == 1 and buffers(after) == ["B: i64[3]"]


def test_other_stores_stay_and_locals_go_along():
    text = program(
        *(EACH_I, "    n = empty(i64)", "    n[()] = A[i] % 4", "    B[i] = 0"),
        *("    for k in range(n[()]): B[i] += X[i, k]", "    D[i, 0] = n[()]"),
        "for j in range(4): C[j] = B[2 * j]",
    )
    after = rewritten(text, lf.compute_at("B", "j"))
    assert [str(s) for s in after.body[0].body][1:] == ["n[()] = A[i] % 4", "D[i, 0] = n[()]"]


def test_an_output_or_a_tensor_read_later_is_computed_whole_or_refused():
    def text(reach):
        return program(
            f"{EACH_I} C[i] = X[i, i]", f"for j in range({reach}): A[j] = C[j] + C[j + 1]"
        )

    assert counts(rewritten(text(7), lf.compute_at("C", "j")))["nests"] == 1
    assert "only part of it" in refusal_of(text(6), lf.compute_at("C", "j")).reason
    later = program(MAKE_B, "for j in range(7): C[j] = B[j]", "C[7] = B[7]")
    assert "only part of it" in refusal_of(later, lf.compute_at("B", "j")).reason


def test_an_update_is_never_repeated():
    def text(read):
        return program(f"{EACH_I} C[i] += X[i, i]", f"{EACH_J} A[j] = {read}")

    rewritten(text("C[7 - j]"), lf.compute_at("C", "j"))
    assert "both update" in refusal_of(text("C[j] + C[0]"), lf.compute_at("C", "j")).reason


def test_a_value_that_an_outer_loop_carries_is_kept():
    text = program(
        *("for t in range(3):", f"    {EACH_I}", "        if t == 0: B[i] = A[i]"),
        f"    {EACH_J} C[j] += B[j]",
    )
    assert buffers(rewritten(text, lf.compute_at("B", "j"))) == ["B: i64[8]"]


def test_an_operand_may_be_written_in_place_but_not_ahead():
    rewritten(program(MAKE_B, f"{EACH_J} A[j] = B[j]"), lf.compute_at("B", "j"))
    for lines in ([f"{EACH_J} A[j] = B[7 - j]"], ["A[2] = 0", f"{EACH_J} C[j] = B[j]"]):
        assert refusal_of(program(MAKE_B, *lines), lf.compute_at("B", "j")).witness.tensor == "A"


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        ([MAKE_B, f"{EACH_J} C[j] = A[j]"], "loop j does not read B"),
        ([MAKE_B, "C[0] = B[0]", f"{EACH_J} A[j] = B[j]"], "also read outside loop j"),
        ([MAKE_B, "for j in range(B[0] % 8): C[j] = B[j]"], "also read outside loop j"),
        ([MAKE_B, f"{EACH_J} B[j] += 1"], "written inside or after loop j"),
        (['call("sort", [A], [B])', f"{EACH_J} C[j] = B[j]"], "a Call writes the whole of B"),
        ([MAKE_B, f"{EACH_I} B[A[i] % 8] = i", f"{EACH_J} C[j] = B[j]"], "are not affine"),
        (
            ["B[0] = 1", "for i in range(1, 8): B[i] = B[i - 1] * 2", f"{EACH_J} C[j] = B[j]"],
            "made of other elements of B",
        ),
        (
            [MAKE_B, "for t in range(2):", f"    {EACH_I} B[i] += 1", f"    {EACH_J} C[j] += B[j]"],
            "partly inside and partly outside",
        ),
    ],
)
def test_other_refusals(lines, reason):
    assert reason in refusal_of(program(*lines), lf.compute_at("B", "j")).reason


@pytest.mark.parametrize(
    "steps",
    [
        [lf.compute_at("T", "j")],
        [lf.simple_compute_at("T", "j")],
        [lf.split("j", 4), lf.compute_at("T", "j_o")],
    ],
)
def test_a_temporary_whose_size_follows_the_loop_moves_along(steps):
    text = """
    def f(A: i32[8], C: Out[i32[8]]):
        T = empty(i32[8])
        for i in range(8):
            U = empty(i32[i + 1])
            for k in range(i + 1):
                U[k] = A[k]
            T[i] = U[i] + U[0]
        for j in range(8):
            C[j] = T[j]
    """
    assert counts(rewritten(text, *steps))["nests"] == 1


def test_an_index_out_of_range_still_fails():
    text = program(MAKE_B, f"{EACH_J} C[j] = B[X[j, 0]]")
    arguments = {p.tensor.name: np.full([8] * len(p.tensor.shape), 8) for p in parsed(text).params}
    for step in (lf.compute_at("B", "j"), lf.cache_read("B", "j"), lf.cache_read("B")):
        assert "B" in lf.run(step(parsed(text)).unwrap(), arguments).failure().reason


def test_random_steps_keep_the_outputs():
    changed = Counter()
    for seed in range(36):
        random = Random(seed)
        first = before = (
            tangled_program(random) if seed % 3 else random_program(random, max_stages=2)
        )
        for _ in range(10):
            result = random_step(before, random)(before)
            if isinstance(result, Success) and (after := result.unwrap()) != before:
                # Not against `before`, which may copy unset elements into a cache and back.
                assert_equivalent(first, after, examples=2, max_size=4)
                changed[after.history[-1].name] += 1
                before = after
    assert min(changed[name] for name in ("compute_at", "compute_inline", "cache_write")) >= 3
    assert len(changed) >= 9, changed
