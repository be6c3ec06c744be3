import warnings

import pytest
from hypothesis import given, settings

import loopfold as lf
from loopfold.adt import OpCall, Refused, transform
from loopfold.testing import assert_equivalent, programs

MAP = "def f(A: f32[N], C: Out[f32[N]]):\n    for i in range(N):\n        C[i] = {}"
SUM = """
def f(A: f32[N], y: Out[f32]):
    y[()] = 0
    for i in range({}):
        y[()] += A[i] / 3
"""


def test_a_sound_change_passes():
    assert_equivalent(MAP.format("A[i] * 2"), lf.parse(MAP.format("A[i] + A[i]")))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("A[i] + 0.1 + 0.2", "A[i] + (0.1 + 0.2)"),
        ("A[i] / 3", "A[i] * (1 / 3)"),
        ("A[i] - A[i]", "0"),
        ("A[i] + 0", "A[i]"),
        ("A[i]", "A[i % 4]"),
    ],
)
def test_an_unsound_change_is_caught(before, after):
    with pytest.raises(AssertionError, match=r"C\[\d\] was .* and is now"):
        assert_equivalent(MAP.format(before), MAP.format(after))


@pytest.mark.parametrize("narrow", ["i8", "u8", "i16"])
def test_a_counter_that_is_made_too_narrow_is_caught(narrow):
    text = "def f(C: Out[i32[N]]):\n    for i in range(N): C[i] = {}(i)"
    with pytest.raises(AssertionError, match="is now"):
        assert_equivalent(text.format("i32"), text.format(narrow))


def test_the_counterexample_is_shrunk():
    with pytest.raises(AssertionError, match=r"A = array\(\[0\.(, 0\.)?\], dtype=float32\)"):
        assert_equivalent(MAP.format("A[i]"), MAP.format("A[i] + 1"))


def test_a_float_sum_may_be_regrouped_but_may_lose_no_term():
    assert_equivalent(SUM.format("N"), SUM.format("N - 1, -1, -1"))
    with pytest.raises(AssertionError, match="was"):
        assert_equivalent(SUM.format("N"), SUM.format("1, N"))


def test_a_new_failure_or_signature_is_a_difference():
    with pytest.raises(AssertionError, match="now fails with IndexError"):
        assert_equivalent(MAP.format("A[i]"), MAP.format("A[i + 1]"))
    with pytest.raises(AssertionError, match="parameters differ"):
        assert_equivalent(MAP.format("A[i]"), SUM.format("N"))


def test_it_never_passes_for_want_of_a_comparison():
    broken = "def f(A: f32[2], y: Out[f32]): y[()] = A[2]"
    with pytest.raises(ValueError, match="nothing was compared"):
        assert_equivalent(broken, broken)
    with pytest.raises(Refused):
        assert_equivalent(broken, lf.parse("not a program"))


def test_random_programs_expose_a_wrong_rule():
    def swap_subtraction(node):
        if isinstance(node, OpCall) and node.op == "subtract" and node.dtype != "i64":
            return OpCall("subtract", node.args[::-1])
        return None

    @settings(phases=["generate"])
    @given(programs())
    def keeps_results(program):
        assert_equivalent(program, transform(program, swap_subtraction), examples=3)

    with pytest.raises(AssertionError, match="and is now"):
        keeps_results()


def folded(update, start="0", dtype="f32", loop="range(N)", then="pass"):
    return f"""
def f(A: {dtype}[N], B: {dtype}[N], y: Out[{dtype}]):
    y[()] = {start}
    for i in {loop}:
        y[()] = {update.replace("y", "y[()]")}
    {then}
"""


@pytest.mark.parametrize(
    ("dtype", "before", "after"),
    [
        ("f32", "y + A[i]", "y + floor(A[i])"),
        ("f32", "y + A[i]", "y + A[i] * 1.00001"),
        ("f32", "y + A[i] * B[i]", "y + abs(A[i] * B[i])"),
        ("f32", "y + A[i]", "y + where(isnan(A[i]), 0, A[i])"),
        ("f32", "y + A[i]", "y + where(isinf(A[i]), 0, A[i])"),
        ("f32", "y + A[i]", "y + minimum(A[i], 1e6)"),
        ("f32", "y + f32(A[i] > 123.456)", "y + f32(A[i] >= 123.456)"),
        ("f32", "y + rint(A[i])", "y + floor(A[i] + 0.5)"),
        ("f32", "y + exp(A[i])", "y + exp(A[i]) * f32(i != 500)"),
        ("f32", "(y + A[i]) * 0.5", "y * 0.5 + A[i] * 0.5"),
        ("f32", "A[i] * B[i] - y", "fma(A[i], B[i], -y)"),
        ("f64", "y + A[i]", "y + f64(f32(A[i]))"),
        ("i64", "y + A[i]", "y + i64(f64(A[i]))"),
        ("i64", "y + A[i]", "y + i64(i32(A[i]))"),
        ("i64", "y + A[i] % 1000", "y + fmod(A[i], 1000)"),
        ("i32", "y + i32(A[i] == 77777)", "y + 0"),
        ("i32", "y + i32(i)", "y + i32(i & 4095)"),
    ],
)
def test_a_change_that_only_some_values_show_is_caught(dtype, before, after):
    with pytest.raises(AssertionError, match="and is now"):
        assert_equivalent(folded(before, dtype=dtype), folded(after, dtype=dtype))


@pytest.mark.parametrize("factor", [16, 1000])
@pytest.mark.parametrize(
    ("update", "start"),
    [("y + A[i] * B[i]", "0"), ("maximum(y, A[i])", "-inf"), ("minimum(y, A[i])", "inf")],
)
def test_a_fault_in_a_later_chunk_or_a_ragged_tail_is_caught(factor, update, start):
    chunks = f"(N + {factor - 1}) // {factor}"
    for loop in (
        f"range(N if N < {factor} else N // {factor} * {factor})",
        f"range(minimum(N, 2 * {factor}))",
        f"range(N - i64(N > 0 and {chunks} * {factor} == N))",
    ):
        with pytest.raises(AssertionError, match="and is now"):
            assert_equivalent(folded(update, start), folded(update, start, loop=loop))


@pytest.mark.parametrize("fault", ["i >= 64", "j >= 64", "k >= 1000", "i >= 16 and k >= 16"])
def test_each_of_several_sizes_grows(fault):
    text = """
def f(A: i32[N, M, K], C: Out[i32[N, M, K]]):
    for i in range(N):
        for j in range(M):
            for k in range(K):
                C[i, j, k] = A[i, j, k] + i32({})
"""
    with pytest.raises(AssertionError, match="and is now"):
        assert_equivalent(text.format("False"), text.format(fault))


@pytest.mark.parametrize(
    ("update", "start", "then"),
    [
        ("y + A[i] * B[i]", "0", "pass"),
        ("y + (A[i] / 3 + 1000)", "-1e4", "y[()] = 1 / y[()]"),
        ("y + A[i] / 3", "0", "y[()] = floor(y[()]) + f32(y[()] == 1) + sin(y[()])"),
        ("y + A[i] / 3", "0", "if y[()] > 0: y[()] = 7"),
        ("y * A[i]", "1", "y[()] = sqrt(y[()])"),
        ("unordered(fma(A[i], B[i], y))", "0", "pass"),
        ("maximum(y, A[i])", "-inf", "y[()] = 1 / y[()]"),
    ],
)
def test_every_order_of_a_reduction_is_accepted(update, start, then):
    backwards = folded(update, start, loop="range(N - 1, -1, -1)", then=then)
    assert_equivalent(folded(update, start, then=then), backwards)


@pytest.mark.parametrize("update", ["ordered(y + A[i])", "ordered(y * A[i])"])
def test_an_ordered_accumulation_keeps_every_bit(update):
    with pytest.raises(AssertionError, match="and is now"):
        assert_equivalent(folded(update, "1"), folded(update, "1", loop="range(N - 1, -1, -1)"))


def test_partial_sums_and_fusing_are_accepted_both_ways():
    plain = lf.parse(folded("y + A[i] * B[i]")).unwrap()
    for other in (
        lf.seq(lf.split("i", 16), lf.rfactor("i_i"))(plain),
        lf.fuse_multiply_add("y")(plain),
    ):
        assert_equivalent(plain, other)
        assert_equivalent(other, plain)


def test_a_call_may_read_a_regrouped_sum():
    text = """
def f(A: f32[N, M], C: Out[f32[N]]):
    T = empty(f32[N])
    for i in range(N):
        T[i] = 0
        for k in range({}):
            T[i] += A[i, k] / 3
    call("cumsum", [T], [C])
"""
    assert_equivalent(text.format("M"), text.format("M - 1, -1, -1"))
    with pytest.raises(AssertionError, match="and is now"):
        assert_equivalent(text.format("M"), text.format("minimum(M, 5)"))


def test_a_sum_excuses_no_other_element_of_its_tensor():
    text = """
def f(A: f32[N], x: f32, C: Out[f32[2]]):
    C[0] = 0
    for i in range(N):
        C[0] += A[i] * 1e9
    C[1] = {}
"""
    with pytest.raises(AssertionError, match=r"C\[1\] was"):
        assert_equivalent(text.format("x / 3"), text.format("x * (1 / 3)"))


@pytest.mark.parametrize(
    "header",
    [
        "def f(A: f32[N], P: i64[N], C: Out[f32[N]]):",
        "def f(A: f32[N], P: i64[N], C: Out[f32[N]]):\n    assert N % 512 == 0",
        "def f(A: f32[N], P: i64[N], C: Out[f32[N]]):\n    assert N >= 700",
        "def f(A: f32[M], P: i64[N], C: Out[f32[N]], D: Out[f32[K]]):",
    ],
)
def test_valid_arguments_are_found(header):
    text = header + "\n    for i in range(N):\n        C[i] = {}"
    with pytest.raises(AssertionError, match="and is now"):
        assert_equivalent(text.format("A[P[i]]"), text.format("floor(A[P[i]])"))


def test_empty_tensors_alone_are_no_evidence():
    broken = MAP.format("A[i + 1]")
    with pytest.raises(ValueError, match="nothing was compared"):
        assert_equivalent(broken, broken)


def test_an_output_that_regrouping_leaves_open_is_no_evidence():
    text = folded("y + 0.1", then="y[()] = 1 / (y[()] - y[()])")
    text = text.replace("y[()] = 0", "assert N >= 3\n    y[()] = 0.1")
    with pytest.raises(ValueError, match="regrouping could give any value: y"):
        assert_equivalent(text, text)


def test_a_size_that_is_out_of_reach_is_named_unless_it_was_ruled_out():
    before, after = MAP.format("A[i]"), MAP.format("A[i % 50_000_000]")
    with pytest.warns(UserWarning, match="not compared at sizes past 50000000"):
        assert_equivalent(before, after)
    with warnings.catch_warnings(action="error"):
        assert_equivalent(before, after, max_size=20)


def test_integer_parameters_are_also_tried_below_zero():
    text = "def f(y: Out[i64], *, n: int): y[()] = "
    with pytest.raises(AssertionError, match="n = -"):
        assert_equivalent(text + "n", text + "abs(n)")


def test_a_while_that_no_longer_ends_is_a_difference_and_one_that_never_did_is_passed_over():
    text = "def f(x: InOut[i8]):\n while x[()] % 8 != 0: x[()] += "
    with pytest.raises(AssertionError, match="does not seem to end"):
        assert_equivalent(text + "1", text + "8", examples=2)
    assert_equivalent(text + "2", text + "1 + 1", examples=2)
