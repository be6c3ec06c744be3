import pytest

import loopfold as lf
from tests.translators.rewrites.checks import headers, nest, refusal_of, rewritten

KINDS = [(lf.parallel, "parallel"), (lf.vectorize, "vector")]


@pytest.mark.parametrize(("rewrite", "kind"), KINDS)
def test_reductions_and_private_temporaries_do_not_stand_in_the_way(rewrite, kind):
    program = nest("""
        for i in range(N):
            t = empty(i64)
            t[()] = X[i] * 2
            A[0] += t[()]
            B[0] = maximum(B[0], t[()])
        """)
    assert headers(rewritten(program, rewrite("i"))) == [f"for i in {kind}(N)"]


@pytest.mark.parametrize("rewrite", [lf.parallel, lf.vectorize])
@pytest.mark.parametrize(
    "body", ["A[i + 1] = A[i]", "A[i] = A[i + 1]", "A[0] = i", "A[0] += X[i]; B[i] = A[0]"]
)
def test_a_carried_dependence_gets_a_witness(rewrite, body):
    assert refusal_of(nest(f"for i in range(N): {body}"), rewrite("i")).witness.certain


def test_a_later_step_cannot_spoil_a_kind():
    program = nest("for i in parallel(N): A[i + 1] = X[i]\nfor j in range(N): B[j] = A[j]")
    assert refusal_of(program, lf.merge_loops("i", "j")).witness


def test_unroll_keeps_the_order_and_needs_a_constant_extent():
    rewritten(nest("for i in range(N, N + 3): A[i + 1] -= A[i]"), lf.unroll("i"))
    assert "split it" in refusal_of(nest("for i in range(N): A[i] = 0"), lf.unroll("i")).reason


def test_a_refusal_names_the_kind_that_a_later_step_would_spoil():
    program = nest("for i in range(N): A[i + 1] = A[i]\nfor j in parallel(N): B[j] = 0")
    assert "cannot be a parallel loop" in refusal_of(program, lf.merge_loops("i", "j")).reason


@pytest.mark.parametrize(
    ("body", "step"),
    [
        ("for i in range(N):\n for j in unrolled(4): M[i, j] += 1", lf.fuse("i", "j")),
        ("for i in range(N): A[i] += 1\nfor j in unrolled(4): B[j] += 1", lf.merge_loops("i", "j")),
        ("for i in unrolled(4):\n for j in range(i): M[i, j] += 1", lf.reorder("j", "i")),
    ],
)
def test_a_loop_whose_extent_now_varies_is_no_longer_unrolled(body, step):
    assert "unrolled" not in str(rewritten(nest(body), step))


def test_simplify_keeps_a_parallel_loops_variable_out_of_what_it_reduces_into():
    program = nest("for i in parallel(N):\n for j in range(i // 2, i // 2 + 1): A[j] += X[i]")
    assert rewritten(program, lf.simplify()) == program


def flat(store, columns="K"):
    return (
        "def f(X: i64[N, K], C: InOut[i64[N * K + K + 1]]):\n"
        f" for i in range(N):\n  for j in range({columns}): {store}"
    )


@pytest.mark.parametrize(
    "steps",
    [
        [lf.parallel("i"), lf.vectorize("j")],
        [lf.reorder("j", "i")],
        [lf.tile("i", "j", 2, 3), lf.parallel("i_o"), lf.vectorize("i_i")],
    ],
    ids=str,
)
def test_the_rows_of_a_flattened_array_do_not_meet(steps):
    rewritten(flat("C[i * K + j] = C[K * i + j] * 2 + X[i, j]"), *steps)


@pytest.mark.parametrize(
    "text",
    [
        flat("C[i * K + j] = i", columns="K + 1"),
        flat("C[i * K + j] = C[i * K + j + 1]"),
        flat("C[i * K + j] = C[(i + 1) * K + j]"),
        flat("C[i * K + j] = C[j * N + i]"),
    ],
)
def test_rows_that_overlap_still_conflict(text):
    assert refusal_of(text, lf.parallel("i")).witness.tensor == "C"


def test_a_witness_is_found_where_isl_cannot_take_a_lexicographic_minimum():
    text = """
        def f(B: i64[8], X: i64[N], M: InOut[i64[8, 8]]):
            assert N <= 6
            for a in range((10 - N) // 4):
                for b in range((10 - N) // 4):
                    for c in range(4):
                        if 4 * a + c + N < 7:
                            for d in range(4):
                                if 4 * b + d + N < 7:
                                    for k in range(4 * b + d + N, 6):
                                        M[minimum(4 * a + c + N + 3, 7), 4 * b + d + N] += B[k]
        """
    assert refusal_of(text, lf.parallel("a")).witness.certain


@pytest.mark.parametrize(
    "store", ["M[i << 1 >> 1, 0]", "M[i >> 1, i & 1]", "M[(i + 5) >> 2, 3 & (i + 5)]"]
)
def test_shifts_and_masks_by_constants_are_affine(store):
    rewritten(nest(f"for i in range(N): {store} = X[i]"), lf.parallel("i"))


@pytest.mark.parametrize("position", ["i >> 1", "i & 3", "i & 5", "(i64(i) << 63) & 7"])
def test_bits_that_are_shifted_or_masked_away_make_iterations_collide(position):
    program = nest(f"for i in range(N): A[{position}] = X[i]")
    assert refusal_of(program, lf.parallel("i")).witness


@pytest.mark.parametrize("dtype", ["i64", "u8", "f32"])
@pytest.mark.parametrize("rewrite", [lf.parallel, lf.vectorize, lf.rfactor])
def test_subtracting_is_a_reduction_that_mixes_with_adding(rewrite, dtype):
    text = f"""
def f(A: {dtype}[N, 2], S: InOut[{dtype}]):
    for i in range(N):
        S[()] -= A[i, 0]
        S[()] += A[i, 1]
"""
    rewritten(text, rewrite("i"))


@pytest.mark.parametrize("value", ["X[i] - A[0]", "A[0] - A[1] * X[i]", "A[0] - A[0]"])
def test_other_differences_are_no_reductions(value):
    assert refusal_of(nest(f"for i in range(N): A[0] = {value}"), lf.parallel("i")).witness
