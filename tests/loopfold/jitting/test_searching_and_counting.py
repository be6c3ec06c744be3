import numpy as np
import pytest

import loopfold as lf


@pytest.mark.parametrize(
    ("shape", "order"), [((40_001,), "C"), ((331, 101), "F"), ((2, 3, 33_000), "C")]
)
def test_a_search_by_blocks_finds_the_first_extreme_or_nan(shape, order):
    def places(x):
        return np.argmax(x), (1 - x).argmin()

    rng, jitted = np.random.default_rng(0), lf.jit(places, strict=True)
    size = np.prod(shape)
    for first in (0, 2047, 2048, size - 2049, size - 2000, size - 1, *rng.integers(size, size=9)):
        for odd in (9, np.nan):
            x = rng.integers(-5, 5, shape).astype("f4", order=order)
            x.flat[[first, *rng.integers(first, size, 3)]] = odd
            assert jitted(x) == places(x) == (first, first)
    assert jitted(x[:1]) == places(x[:1])
    assert type(jitted(x)[0]) is np.int64


def counts(x, weights):
    chosen = weights > 0
    return np.bincount(x[chosen], minlength=4), np.bincount(x[chosen], weights[chosen], 4)


@pytest.mark.parametrize(
    ("x", "weights"),
    [
        ([3, -7, 0, 99, 3], [0.1, np.nan, 2, -np.inf, 0.2]),
        ([3, 6, 0], [1.0, 2, 3]),
        ([1, 2], [0.0, 0]),
    ],
)
def test_what_a_mask_selects_is_counted_in_the_kernel(x, weights):
    args = np.array(x, "i1"), np.array(weights)
    for got, wanted in zip(lf.jit(counts, strict=True)(*args), counts(*args), strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)
