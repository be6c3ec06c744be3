"""Where the order of operations or a last bit shows, jit has NumPy's."""

import numpy as np
import pytest

import loopfold as lf
from tests.loopfold.jitting.agreement import assert_agrees

backends = pytest.mark.parametrize("backend", ["llvm", "numpy"])
RNG = np.random.default_rng(0)
NEAR_ONE = RNG.uniform(0.9, 1.1, (300, 40)).astype(np.float32)
PLACES = RNG.integers(0, 5, 300)


def scattered(x):
    totals = np.ones((5, 40), x.dtype)
    np.add.at(totals, PLACES, x)
    np.multiply.at(totals, PLACES, x)
    return totals


def summed_in_a_loop(x):
    total = x[0] * 0
    for row in x:
        total += row * row
    return total


def overlapping_updates(x):
    y = x.copy()
    y[1:, :-1] = y[1:, :-1] + x[1:, 1:]
    y[:-1, 1:] += x[:-1, :-1] * 3
    return y


@backends
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x.prod(), x.prod(axis=0), x[::-1].prod(axis=1), np.nanprod(x.T)),
        scattered,
        summed_in_a_loop,
        overlapping_updates,
    ],
)
def test_an_ordered_accumulation_has_numpys_bits(function, order, backend):
    assert_agrees(function, lambda: [np.array(NEAR_ONE, order=order)], backend=backend)


@backends
def test_a_product_overflows_only_where_numpys_does(backend):
    terms = [lambda: [np.arange(2000.0)], lambda: [np.tile([2.0, 0.5], 100_000)]]
    assert_agrees(lambda x: x.prod(), *terms, backend=backend)


def test_the_trace_says_which_accumulations_keep_their_order():
    assert "ordered" not in str(lf.trace(lambda x: x.sum(), NEAR_ONE).unwrap())
    assert str(lf.trace(overlapping_updates, NEAR_ONE).unwrap()).count("ordered(") == 2
    product = lf.trace(lambda x: x.prod(), NEAR_ONE[0]).unwrap()
    assert lf.vectorize("i")(product).failure().witness.tensor == "out"


@backends
@pytest.mark.parametrize("width", [2, 3, 7, 20])
def test_huge_terms_cancel_down_columns(width, backend):
    x = np.tile(np.float32([[3e38], [-3e38]]), (10_000, width))
    assert_agrees(lambda x: (x.sum(axis=0), (x * 0.5).mean(axis=0)), lambda: [x], backend=backend)


def test_no_multiply_is_fused_into_a_sum():
    x = np.repeat(RNG.standard_normal((2000, 1)), 4, axis=1)
    assert_agrees(lambda x: (x * x).mean(axis=1) - x.mean(axis=1) ** 2, lambda: [x])


def rounded_in_many_ways(x):
    stored = np.zeros(len(x), np.int64)
    stored[:] = np.exp(np.log(x))
    return (
        stored,
        (np.log(x) / np.log(10)).astype(int),
        np.floor(np.log2(x) / np.log2(3)),
        np.ceil(np.sort(np.cbrt(x) ** 3)),
        np.round(np.tanh(x / 1000) * 1e9),
        np.arctan2(x, 7) * 1e6 % 1,
        x ** (1 / 3) // 1,
        np.digitize(np.log(x * 10) / np.log(10), np.arange(20.0)),
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_function_that_is_later_rounded_has_numpys_bits(dtype):
    x = np.concatenate([10.0 ** np.arange(15), 3.0 ** np.arange(30), np.arange(1, 3000)])
    assert_agrees(rounded_in_many_ways, lambda: [x.astype(dtype)])


@pytest.mark.parametrize(
    "divisor",
    [
        lambda n: n * 10**9 // 7 * 10**9,
        lambda n: (n * 2**30 // 3) * 2**30 // 5 * 2**30 > 0,
        lambda n: n * 10**14,
        lambda n: (n * 2**45 + 1) / 3,
        lambda n: n * n * n * n * n * n,
    ],
)
def test_arithmetic_on_a_size_does_not_wrap(divisor):
    makers = [lambda n=n: [np.ones(n)] for n in (5, 80, 300, 50_000, 200_000)]
    assert_agrees(lambda x: x / divisor(len(x)), *makers)


@backends
@pytest.mark.parametrize("steps", [1, 60])
def test_a_call_made_only_as_a_check_raises_and_stops_later_writes(backend, steps):
    def update(a, x):
        for _ in range(steps):
            x += 1
            np.linalg.cholesky(a * 2)
            x *= 2

    x = np.ones(3)
    with pytest.raises(np.linalg.LinAlgError):
        lf.jit(update, backend=backend, strict=True)(-np.eye(2), x)
    assert x.tolist() == [2, 2, 2]
