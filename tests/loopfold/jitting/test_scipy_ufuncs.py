import numpy as np
import pytest

import loopfold as lf
from loopfold.adt import Call, postorder

special = pytest.importorskip("scipy.special")
EDGES = np.array([0, 1e-40, 1e-9, 0.25, 0.4999, 0.5, 0.5001, 0.999, 1, 1e3, 1e30, np.inf, np.nan])
EDGES = np.concatenate([EDGES, -EDGES])


def calls_in(function, *arguments):
    return [n for n in postorder(lf.trace(function, *arguments).unwrap()) if isinstance(n, Call)]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("name", ["erf", "erfc", "expit", "logit", "ndtr", "xlogy"])
def test_it_fuses_with_scipys_results_far_into_the_tails(name, dtype):
    ufunc, limits = getattr(special, name), np.finfo(dtype)
    x = np.concatenate([EDGES, np.linspace(-38, 38, 401), np.linspace(0, 1, 101)]).astype(dtype)
    operands = (x,) if ufunc.nin == 1 else (EDGES.astype(dtype)[:, None], x)

    def function(*operands):
        return -ufunc(*operands)

    assert not calls_in(function, *operands)
    actual, expected = lf.jit(function, strict=True)(*operands), function(*operands)
    assert actual.dtype == expected.dtype
    # SciPy rounds x * x before it takes the exponential.
    ulps = 600 if dtype == "f8" and name in ("erfc", "ndtr") else 6
    np.testing.assert_allclose(actual, expected, ulps * limits.eps, limits.tiny)
    assert np.array_equal(np.signbit(actual[expected == 0]), np.signbit(expected[expected == 0]))


@pytest.mark.parametrize("dtype", ["?", "i1", "i8", "f2", "c8"])
def test_other_types_follow_scipys_own_loops(dtype):
    def function(x):
        return special.erf(x) + special.xlogy(2, x + 1)

    x = np.arange(5).astype(dtype)
    np.testing.assert_allclose(lf.jit(function, strict=True)(x), function(x), 1e-6, strict=True)
