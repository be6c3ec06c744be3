import numpy as np
import pytest

import loopfold as lf
from tests.loopfold.jitting.agreement import assert_same

A, B = (np.random.default_rng(n).integers(-4, 5, (2500, 16)) / 2 for n in (0, 1))


@pytest.mark.parametrize(
    ("function", "args"),
    [
        (lambda a, b: (a + 1).T @ b * 2, (A, B)),
        (lambda a, b: np.dot(a * 2, b.T) + 1, (A.T.copy(), B.T.copy())),
        (lambda a, b: (a.T @ (b - 1).T) * 2, (A, B.T.copy())),
        (lambda a: (a.T @ a, a * 2 + a), (np.asfortranarray(A),)),
    ],
)
def test_a_large_transpose_is_multiplied_where_it_lies(function, args):
    assert "tensordot" in str(lf.trace(function, *args).unwrap())
    assert_same(lf.jit(function, strict=True)(*args), function(*args))


@pytest.mark.parametrize("is_changed_later", [False, True])
def test_a_copy_for_a_call_is_a_result_only_while_it_is_fresh(is_changed_later):
    def function(x):
        flat = (x * 2).reshape(-1, 8)
        ordered = np.sort(flat)
        if is_changed_later:
            flat += 1
        return flat, ordered

    assert_same(lf.jit(function, strict=True)(A[:9]), function(A[:9]))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.fft.rfft(x + 1, 32),
        lambda x: np.fft.fft(x * 2, axis=0, norm="ortho"),
        lambda x: np.fft.ifft(np.fft.fft(x.T + 1, 5), None, 0),
        lambda x: np.cumprod(np.cumsum(x + 1, axis=0), axis=1) - 1,
    ],
)
def test_calls_that_fill_their_outputs_themselves(function):
    assert_same(lf.jit(function, strict=True)(A[:9]), function(A[:9]))
