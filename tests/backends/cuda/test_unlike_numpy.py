"""`jit` where CuPy's arrays and functions do not behave as NumPy's do."""

import numpy as np
import pytest

import loopfold as lf
from loopfold.adt import Refused
from loopfold.backends import cupy_evaluator
from loopfold.backends.cuda import nvrtc
from loopfold.backends.cuda.nvrtc import compile_source
from tests.backends.cuda.harness import parsed, run_on, whole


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


@pytest.mark.parametrize("backend", ["cuda", "cupy"])
def test_a_lone_negative_zero_keeps_its_sign_though_cupy_clears_memory_for_it(gpu, backend):
    program = parsed("""
        def f(k: f32, z: c128, C: Out[f32[4, 3]], S: Out[f32], T: Out[f32], Z: Out[c128]):
            for i in range(3):
                C[0, i] = -0.0
                C[1, i] = k
                C[2, i] = fma(k, 1.0, -0.0)
            for i in range(3):
                C[3, i * i % 3 + i // 2] = -0.0
            S[()] = -0.0
            call("copy", [k], [T])
            Z[()] = z
    """)
    results = run_on(gpu, program, {"k": -0.0, "z": complex(-0.0, -0.0)}, backend)
    for got in (results["C"], results["S"], results["T"], results["Z"].real, results["Z"].imag):
        assert np.signbit(got).all() and not got.any()


@pytest.mark.parametrize("backend", ["cuda", "cupy"])
def test_reductions_keep_subnormal_numbers(gpu, backend):
    def function(x):
        return x.sum(axis=1), x.max(axis=1), x.min(axis=0), x.any(axis=1)

    x = -np.arange(1, 13, dtype=np.float32).reshape(3, 4) * np.float32(1e-42)
    results = lf.jit(function, backend=backend, strict=True)(gpu.asarray(x))
    for got, wanted in zip(results, function(x), strict=True):
        np.testing.assert_array_equal(got.get(), wanted, strict=True)


@pytest.mark.parametrize(
    "kernel",
    [
        cupy_evaluator.WIDEN,
        cupy_evaluator.NARROW,
        cupy_evaluator.FMA,
        ("float32 a, float32 b", "float32 y", "y = signbit(a) ? copysign(a, b) : b"),
    ],
)
def test_what_the_evaluator_does_to_f32_survives_cupys_flag(emulated, monkeypatch, kernel):
    inputs, output, operation = (
        text.replace("float32", "float").replace("float64", "double") for text in kernel
    )
    source = f"__global__ void f({inputs}, {output.replace(' ', '& ')}) {{ {operation}; }}"
    monkeypatch.setattr(nvrtc, "OPTIONS", ("--ftz=true",))
    assert ".ftz" not in compile_source(source, "sm_80").ptx
    assert ".ftz" in compile_source("__global__ void f(float& y) { y *= y; }", "sm_80").ptx


def test_floor_division_of_f32_rounds_at_each_of_numpys_steps(gpu):
    a, b = np.random.default_rng(0).normal(size=(2, 2000)).astype("f4") * np.float32([[1e7], [1]])
    got = lf.jit(lambda a, b: a // b, backend="cupy", strict=True)(gpu.asarray(a), gpu.asarray(b))
    np.testing.assert_array_equal(got.get(), a // b, strict=True)


@pytest.mark.parametrize("backend", ["cuda", "cupy"])
def test_a_call_is_cupys_own_or_is_refused(gpu, backend):
    def run(name):
        program = parsed(f"""
            def f(A: f32[N], C: Out[f32[N]]):
                call("{name}", [A], [C])
        """)
        return lf.run(program, {"A": gpu.asarray(whole(6))}, backend)

    np.testing.assert_array_equal(run("add.accumulate").unwrap()["C"].get(), whole(6).cumsum())
    assert "does not implement this maximum.reduce" in run("maximum.reduce").failure().reason
    assert "cupy has no spacing" in run("spacing").failure().reason


def test_cupys_transforms_are_traced(gpu):
    x = whole(3, 8, dtype="f8")
    got = lf.jit(lambda x: gpu.abs(gpu.fft.rfft(x * 2)), strict=True)(gpu.asarray(x))
    np.testing.assert_allclose(got.get(), np.abs(np.fft.rfft(x * 2)), 1e-12, 1e-12)


@pytest.mark.parametrize("move", ["asarray", "array"])
def test_a_numpy_array_that_the_function_moves_is_copied_on_each_call(gpu, move):
    weights, x = whole(6, seed=1), whole(5, 6)

    @lf.jit(strict=True)
    def function(x, bias):
        own = getattr(gpu, move)(weights)
        own += gpu.asarray(bias, np.float32)
        return gpu.asarray(x) * own, gpu.asarray(weights)

    for bias in (np.ones(6, int), np.arange(6)):
        weights += 1
        before = weights.copy()
        product, moved = function(gpu.asarray(x), bias)
        np.testing.assert_array_equal(product.get(), x * (before + bias))
        np.testing.assert_array_equal(moved.get(), before)
        np.testing.assert_array_equal(weights, before)


def test_moving_what_is_made_from_a_numpy_array_is_left_to_cupy(gpu):
    weights, x = whole(6, 5, seed=1), whole(5, 6)

    def function(x):
        return x * gpu.asarray(weights.T * 2)

    np.testing.assert_array_equal(lf.jit(function)(gpu.asarray(x)).get(), x * weights.T * 2)
    with pytest.raises(Refused, match="only a whole NumPy array"):
        lf.jit(function, strict=True)(gpu.asarray(x))
    with pytest.raises(Refused, match="weights is a NumPy array"):
        lf.jit(lambda x: x.T * gpu.asarray(weights) + weights)(gpu.asarray(x))


def test_a_moved_array_may_change_its_size_and_be_moved_in_a_loop(gpu):
    @lf.jit(strict=True)
    def function(x, weights):
        for _ in range(50):
            x = x + gpu.asarray(weights).sum(axis=0)
        return x

    for rows, columns in ((3, 4), (9, 4), (2, 7), (20, 6)):
        x, weights = whole(columns), whole(columns, rows, seed=1).T
        got = function(gpu.asarray(x), weights).get()
        np.testing.assert_array_equal(got, x + 50 * weights.sum(axis=0))
