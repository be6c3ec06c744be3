import numpy as np
import pytest

import loopfold as lf
from loopfold.translators.analyses.accesses import accesses
from loopfold.translators.analyses.index_checks import unproved_limits
from loopfold.translators.analyses.sites import top_level
from tests.translators.rewrites.checks import counts, headers, nest, refusal_of, rewritten


@pytest.mark.parametrize(
    ("bounds", "expected"),
    [
        ("8", ["for i_o in range(2)", "for i_i in range(4)"]),
        ("3", ["for i_o in range(1)", "for i_i in range(4)", "if 4 * i_o + i_i < 3"]),
        ("N, N + 8", ["for i_o in range(2)", "for i_i in range(4)"]),
        ("4 * (N // 4)", ["for i_o in range(N // 4)", "for i_i in range(4)"]),
        ("3, N", ["for i_o in range(N // 4)", "for i_i in range(4)", "if 4 * i_o + i_i + 3 < N"]),
    ],
)
def test_split_guards_only_a_tail_that_can_exist(bounds, expected):
    program = nest(f"for i in range({bounds}): A[i] += i")
    assert headers(rewritten(program, lf.split("i", 4))) == expected


def test_split_takes_bounds_from_memory_unless_the_loop_writes_them():
    rewritten(nest("for i in range(B[0] % 3, B[1] + 3): A[i] += i"), lf.split("i", 2))
    program = nest("for i in range(A[0] + 3): A[i] = 0")
    assert "reads A once" in refusal_of(program, lf.split("i", 2)).reason


def test_split_respells_the_size_of_a_private_temporary():
    program = nest("""
        for i in range(N):
            t = empty(i64[i + 1])
            t[i] = X[i]
            A[i] = t[i]
        """)
    assert "empty(i64[3 * i_o + i_i + 1])" in str(rewritten(program, lf.split("i", 3)))


def test_new_names_avoid_those_in_sight_and_may_repeat_elsewhere():
    program = nest("""
        for i in range(4):
            for i_i in range(2):
                M[i, i_i] += 1
        for i in range(4):
            A[i] += 1
        """)
    after = rewritten(program, lf.split("i#1", 2), lf.split("i", 2))
    assert [line.split()[1] for line in headers(after)] == ["i_o", "i_i_1", "i_i", "i_o", "i_i"]


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("parallel", ["for i_o in parallel(4)", "for i_i in range(2)"]),
        ("vector", ["for i_o in range(4)", "for i_i in vector(2)"]),
    ],
)
def test_split_hands_on_the_kind(kind, expected):
    assert headers(rewritten(nest(f"for i in {kind}(8): A[i] += 1"), lf.split("i", 2))) == expected


@pytest.mark.parametrize("factor", [0, -1, 2**70, 2.0, True, "4", None, [4]])
def test_split_refuses_a_bad_factor(factor):
    assert "factor" in refusal_of(nest("for i in range(N): A[i] = 0"), lf.split("i", factor)).reason


def test_fuse_shifts_starts_and_sinks_guards():
    program = nest("""
        for i in range(1, N):
            if X[i] > 0:
                for j in range(i, i + 3):
                    M[i, j] = M[i - 1, j + 1] + j
        """)
    expected = ["for i_j in range(3 * N - 3)", "if X[i_j // 3 + 1] > 0"]
    assert headers(rewritten(program, lf.fuse("i", "j"))) == expected


@pytest.mark.parametrize(
    ("rows", "columns"),
    [
        ("N", "N"),
        ("3", "N + 1"),
        ("3, N", "1, N - 4"),
        ("minimum(N - 3, 8)", "i, i + N"),
        ("N", "0"),
    ],
)
def test_fuse_takes_any_extent_that_the_outer_loop_leaves_alone(rows, columns):
    program = nest(f"for i in range({rows}):\n for j in range({columns}): M[i, j] += j")
    after = rewritten(program, lf.fuse("i", "j"), lf.parallel("i_j"))
    assert counts(after)["loops"] == 1


@pytest.mark.parametrize("pairs", [["i j", "i_j k"], ["j k", "i j_k"]])
def test_three_fused_loops_are_known_to_stay_apart_and_in_bounds(pairs):
    text = """
def f(A: InOut[i64[N, M, K]]):
    for i in range(N):
        for j in range(M):
            for k in range(1, K):
                A[i, j, k] += i + 2 * j - k
"""
    fused = [lf.fuse(*pair.split()) for pair in pairs]
    after = rewritten(text, *fused, lf.split("i_j_k", 4), lf.parallel("i_j_k_o"))
    for access in accesses(*top_level(after)):
        assert unproved_limits(access.indices, access.tensor.shape, access.frames) == ()


@pytest.mark.parametrize("store", ["A[i] += j", "A[j] = i", "M[i + 1, j] = M[i, j]"])
def test_a_loop_that_is_fused_by_a_size_keeps_its_dependences(store):
    program = nest(f"for i in range(N):\n for j in range(N): {store}")
    assert refusal_of(program, lf.fuse("i", "j"), lf.parallel("i_j")).witness


def test_simplify_undoes_a_split_that_is_fused_again():
    after = rewritten(
        nest("for i in range(8): A[i] += i"), lf.split("i", 4), lf.fuse("i_o", "i_i"), lf.simplify()
    )
    assert after == nest("for i_o_i_i in range(8): A[i_o_i_i] += i_o_i_i")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("for i in range(4):\n for j in range(i): M[i, j] = 0", "known outside loop i, and is i"),
        ("for i in range(4):\n for j in range(B[0]): A[i] = 0", "known outside loop i"),
        ("for i in range(4):\n A[i] = 0\n for j in range(4): M[i, j] = 0", "use fission"),
        ("for i in range(4): A[i] = 0\nfor j in range(4): B[j] = 0", "not inside"),
        ("for i in range(4):\n if A[i] > 0:\n  for j in range(4): A[i] -= 1", "reads A once"),
        ("for i in parallel(4):\n for j in vector(4): M[i, j] = 0", "one kind"),
        ("for i in parallel(4):\n for j in range(4): M[i, j + 1] = M[i, j]", "depend"),
        ("for i in range(4):\n for k in range(2):\n  for j in range(4): M[i, j] = k", "between"),
    ],
)
def test_fuse_refuses(body, cause):
    assert cause in lf.fuse("i", "j")(nest(body)).failure().reason


def test_tile_is_two_splits_and_a_reorder():
    program = nest("for i in range(N):\n for j in range(i + 1): M[i, j] += X[j]")
    steps = lf.split("i", 2), lf.split("j", 3), lf.reorder("i_o", "j_o", "i_i", "j_i")
    assert rewritten(program, lf.tile("i", "j", 2, 3)) == lf.seq(*steps)(program).unwrap()


def test_the_witness_of_tile_speaks_of_the_loops_as_they_were():
    program = nest("for i in range(1, N):\n for j in range(N): M[i, j] = M[i - 1, j + 1]")
    witness = refusal_of(program, lf.tile("i", "j", 2, 2)).witness
    assert (witness.first.iteration, witness.second.iteration) == (
        (("i", 1), ("j", 2)),
        (("i", 2), ("j", 1)),
    )


LEAST, MOST = -(2**63), 2**63 - 1


@pytest.mark.parametrize("step", [lf.split("i", 4), lf.fuse("i", "j")], ids=str)
@pytest.mark.parametrize("bounds", [(MOST, LEAST), (MOST, -10), (MOST - 2, MOST), (0, LEAST + 1)])
def test_bounds_at_the_ends_of_i64_keep_their_iterations(step, bounds):
    for written in ("X[0], X[1]", "{}, {}".format(*bounds)):
        text = f"def f(X: i64[2], n: InOut[i64[4]]):\n for i in range({written}):\n"
        after = step(lf.parse(text + "  for j in range(4): n[j] += 1").unwrap()).unwrap()
        for backend in ("numpy", "llvm"):
            found = lf.run(after, {"X": np.array(bounds), "n": np.zeros(4, np.int64)}, backend)
            assert found.unwrap()["n"].tolist() == [len(range(*bounds))] * 4


def test_a_split_makes_no_nest_too_deep_to_read_back():
    loops = (" " * level + f"for x{level} in range(1):\n" for level in range(64))
    program = nest("".join(loops) + " " * 64 + "A[0] = 1")
    assert "more than 64 deep" in refusal_of(program, lf.split("x3", 2)).reason
