import pytest

import loopfold as lf
from tests.translators.rewrites.checks import counts, headers, nest, refusal_of, rewritten

HEAT = """
for t in range(1, N):
    for i in range(1, N + 7):
        M[t, i] = M[t - 1, i - 1] + 2 * M[t - 1, i] + M[t - 1, i + 1]
"""
THERE_AND_BACK = """
for t in range(5):
    for i in range(1, N + 7):
        B[i] = A[i - 1] + 2 * A[i + 1]
    for j in range(1, N + 7):
        A[j] = B[j - 1] - B[j + 1]
"""


def loop_names(program):
    return [line.split()[1] for line in headers(program) if line.startswith("for")]


def test_shift_moves_the_range_and_keeps_the_kind():
    after = rewritten(nest("for i in parallel(2, N): A[i] += i"), lf.shift("i", -3))
    assert headers(after) == ["for i in parallel(-1, N - 3)"]


def test_a_shifted_loop_merges_with_the_neighbour_that_it_reads_ahead_of():
    program = nest(THERE_AND_BACK)
    assert refusal_of(program, lf.merge_loops("i", "j")).witness
    assert refusal_of(program, lf.shift("j", -1), lf.merge_loops("i", "j")).witness
    for step in (lf.shift("j", 1), lf.shift("i", -2)):
        assert counts(rewritten(program, step, lf.merge_loops("i", "j")))["loops"] == 2


@pytest.mark.parametrize("step", [lf.shift("j", 1), lf.skew("j", "i")], ids=str)
@pytest.mark.parametrize(
    ("outer", "inner"), [("2", "B[0], B[1]"), ("B[0], B[1]", "i, i + 2"), ("2", 2**63 - 1)]
)
def test_a_bound_that_might_wrap_does_not_move(step, outer, inner):
    program = nest(f"for i in range({outer}):\n for j in range({inner}): A[0] += 1")
    assert "64 bits" in refusal_of(program, step).reason


def test_a_loop_far_from_zero_does_not_skew_another_past_the_end_of_i64():
    program = nest(f"for i in range({2**60 - 1}, {2**60}):\n for j in range(10): A[0] += 1")
    assert "64 bits" in refusal_of(program, lf.skew("j", "i", 8)).reason
    rewritten(program, lf.skew("j", "i", 2))


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (lf.skew("t", "i"), "not inside"),
        (lf.skew("i", "i"), "not inside"),
        (lf.skew("i", "t", 2**70), "at most"),
        (lf.shift("i", "N"), "must be int"),
    ],
    ids=str,
)
def test_bad_arguments_are_refused(step, cause):
    assert cause in refusal_of(nest(HEAT), step).reason


def test_a_skewed_nest_is_tiled_in_rectangles():
    assert refusal_of(nest(HEAT), lf.tile("t", "i", 4, 4)).witness
    after = rewritten(nest(HEAT), lf.skew("i", "t"), lf.tile("t", "i", 3, 4), lf.hoist_ifs())
    assert loop_names(after) == ["t_o", "i_o", "t_i", "i_i"]
    assert counts(after)["ifs"] == 0


def test_too_little_skew_is_refused_in_terms_of_the_skewed_loops():
    steps = lf.shift("j", 1), lf.merge_loops("i", "j"), lf.skew("i", "t")
    witness = refusal_of(nest(THERE_AND_BACK), *steps, lf.tile("t", "i", 2, 4)).witness
    assert witness.certain and [name for name, _ in witness.first.iteration] == ["t", "i"]
    rewritten(nest(THERE_AND_BACK), *steps, lf.skew("i", "t"), lf.tile("t", "i", 2, 4))


def test_a_plane_is_tiled_in_time_along_both_axes():
    program = nest("""
        for t in range(5):
            for i in range(1, N + 1):
                for j in range(1, N + 1):
                    M[i, j] = M[i - 1, j] + M[i + 1, j] - M[i, j - 1] + 2 * M[i, j + 1]
        """)
    skews = lf.skew("i", "t"), lf.skew("j", "t")
    after = rewritten(program, *skews, lf.tile("t", "i", 2, 4), lf.tile("t_i", "j", 2, 4))
    assert loop_names(after) == ["t_o", "i_o", "t_i_o", "j_o", "i_i", "t_i_i", "j_i"]
    assert counts(rewritten(after, lf.hoist_ifs()))["ifs"] == 0


def test_the_diagonals_of_a_wavefront_are_parallel():
    program = nest("""
        for i in range(1, N):
            for j in range(1, N):
                M[i, j] += M[i - 1, j] - M[i, j - 1]
        """)
    after = rewritten(program, lf.skew("j", "i"), lf.reorder("j", "i"), lf.parallel("i"))
    assert loop_names(after) == ["j", "i"]
