"""`jit` where CuPy's arrays and functions do not behave as NumPy's do."""

import numpy as np
import pytest

import loopfold as lf
from tests.backends.cuda.harness import whole


def gather(x, i):
    return x[:, i]


def scatter(x, i):
    x[:, i] = 7
    return x


def add_at(x, i):
    np.add.at(x[0], i, 1)
    return x


@pytest.mark.parametrize("backend", ["cuda", "cupy"])
@pytest.mark.parametrize(
    ("function", "dtype"), [(gather, "f4"), (gather, "f2"), (scatter, "f4"), (add_at, "f4")]
)
def test_an_index_out_of_range_is_an_error_though_cupy_wraps_it(gpu, function, dtype, backend):
    jitted, x = lf.jit(function, backend=backend, strict=True), whole(3, 5, dtype=dtype)
    valid = np.array([4, -5, 1])
    got = jitted(gpu.asarray(x), gpu.asarray(valid)).get()
    np.testing.assert_array_equal(got, function(x.copy(), valid), strict=True)
    for wrong in (5, -6):
        with pytest.raises(IndexError, match=f"index {wrong} is out of bounds"):
            jitted(gpu.asarray(x), gpu.asarray(np.array([0, wrong, 1])))


@pytest.mark.filterwarnings("ignore::loopfold.FallbackWarning")
@pytest.mark.parametrize(
    ("question", "is_traced"),
    [
        (lambda cupy, x, k: isinstance(x, np.ndarray), True),
        (lambda cupy, x, k: isinstance(x + 1, cupy.ndarray), True),
        (lambda cupy, x, k: isinstance(x[x > 0], np.ndarray), False),
        (lambda cupy, x, k: type(x) is cupy.ndarray, True),
        (lambda cupy, x, k: type(x) is np.ndarray, True),
        (lambda cupy, x, k: np.isscalar(x.sum()), True),
        (lambda cupy, x, k: isinstance(k, np.float32), True),
        (lambda cupy, x, k: hasattr(x, "__array_interface__"), True),
        (lambda cupy, x, k: hasattr(x, "get"), False),
    ],
)
def test_a_function_that_asks_what_it_was_given_is_told_the_truth(gpu, question, is_traced):
    def function(x, k):
        return x + (1 if question(gpu, x, k) else 2)

    arguments = gpu.asarray(whole(5)), np.float32(3)
    jitted = lf.jit(function, backend="cupy", strict=is_traced)
    np.testing.assert_array_equal(jitted(*arguments).get(), function(*arguments).get())


@pytest.mark.parametrize("source", [np.s_[:-1], np.s_[:0:-1]])
def test_an_argument_that_overlaps_a_written_one_is_copied(gpu, source):
    def add_twice(a, b):
        a += 2 * b

    x = whole(9, 4)
    on_device = gpu.asarray(x)
    lf.jit(add_twice, strict=True)(on_device[1:], on_device[source])
    add_twice(x[1:], x[source])
    np.testing.assert_array_equal(on_device.get(), x)


@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        (lambda x: x[1:, ::2].T * x[0, 0] + 1, "f2"),
        (lambda x: (x.astype("f4") * 2).sum(axis=1).astype("f2"), "f2"),
        (lambda x: np.real(x * x.conj() + 1j) * 2, "c8"),
    ],
)
def test_types_that_only_calls_touch(gpu, function, dtype):
    x = whole(5, 6, dtype=dtype)
    got = lf.jit(function, strict=True)(gpu.asarray(x)).get()
    np.testing.assert_array_equal(got, function(x), strict=True)
