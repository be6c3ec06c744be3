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
