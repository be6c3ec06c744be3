"""What holds at the sizes of one call, or of most steps of a loop, is not taken to hold at all."""

import numpy as np
import pytest
from returns.pipeline import is_successful

import loopfold as lf
from tests.loopfold.jitting.agreement import assert_same, quietly

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def test_halves_are_summed_in_a_register_once_there_is_one_column():
    jitted = lf.jit(lambda a: a.sum(0), backend="numpy", strict=True)
    totals = [jitted(np.ones((5000, width), "f2"))[0] for width in (3, 4, 1, 5)]
    assert totals == [2048, 2048, 5000, 2048]


def test_and_in_the_step_of_a_loop_that_has_one():
    def firsts(a):
        return np.array([a[:, :i].sum(0)[0] for i in range(1, a.shape[1])])

    a = np.ones((5000, 9), "f2")
    assert_same(quietly(lf.jit(firsts, backend="numpy"), a), firsts(a))


@pytest.mark.parametrize("rows", range(3, 9))
@pytest.mark.parametrize("function", [np.cov, np.corrcoef])
def test_a_result_one_larger_than_an_operand(function, rows):
    x = np.random.default_rng(0).normal(size=(rows + 1, 10))
    jitted = lf.jit(lambda a, b: function(a, b) * 2, backend="numpy", strict=True)
    assert_same(jitted(x[1:], x[0]), function(x[1:], x[0]) * 2, 1e-12)


@pytest.mark.parametrize("shape", [(8, 10), (8, 9, 10), (4, 9, 5, 12), (4, 5, 6, 7, 8)])
def test_a_result_half_as_long_as_an_operand(shape):
    x = np.ones(shape)
    assert_same(lf.jit(lambda a: np.fft.rfft(a) * 2, backend="numpy")(x), np.fft.rfft(x) * 2, 1e-12)


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize(
    "summary",
    [
        lambda part: np.polyval(part, np.ones(2, "f4")) + 0.1,
        lambda part: np.nanpercentile(part, [10, 90]),
        np.median,
    ],
)
def test_a_library_call_on_the_empty_slice_of_a_first_step(summary, first):
    def running(a):
        out = np.zeros((len(a), 2))
        for i in range(first, len(a)):
            out[i] = summary(a[:i])
        return out

    a = np.arange(20.0)
    assert_same(lf.jit(running, backend="numpy", strict=True)(a), running(a))


def test_and_where_the_schedule_puts_the_call_before_the_check():
    def bands(a):
        out = np.zeros((len(a), 2))
        for i in range(len(a)):
            out[i] = np.nanpercentile(a[:i], [10, 90])
            for j in range(len(a)):
                out[i, 0] += a[j]
        return out

    a = np.arange(20.0)
    assert_same(lf.jit(bands, strict=True)(a), bands(a))


def test_a_loop_that_must_be_unrolled_stops_at_a_few_slices_from_data():
    def tails(x, starts):
        seen = {}
        for i in range(len(x)):
            seen[i] = x[starts[i] :].sum()
        return list(seen.values())

    x, starts = np.arange(20.0), np.arange(20) // 2
    assert is_successful(lf.trace(tails, x[:6], starts[:6]))
    assert not is_successful(lf.trace(tails, x, starts))
    assert_same(quietly(lf.jit(tails), x, starts), tails(x, starts))
