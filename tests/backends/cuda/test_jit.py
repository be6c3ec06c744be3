"""`jit` on CuPy arrays."""

import re

import numpy as np
import pytest

import loopfold as lf
from benchmarks import gpu as gpu_benchmark
from benchmarks.workloads import WORKLOADS
from loopfold.adt import Refused
from loopfold.backends.cuda.nvrtc import compile_source
from tests.backends.cuda.emulation import stand_in
from tests.backends.cuda.harness import whole


def assert_agrees(cupy, jitted, *args):
    """Within 8 epsilons of NumPy's result in float64, which leaves no room for a dropped term."""
    got = jitted(*(cupy.asarray(x) if isinstance(x, np.ndarray) else x for x in args))
    widened = (x.astype("f8") if np.result_type(x) == "f4" else x for x in args)
    results = got, jitted.__wrapped__(*args), jitted.__wrapped__(*widened)
    tuples = (x if type(x) is tuple else (x,) for x in results)
    for ours, theirs, wanted in zip(*tuples, strict=True):
        assert type(ours) is cupy.ndarray
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        tolerance = 8 * np.finfo(ours.dtype).eps
        scale = np.abs(wanted).max(initial=0)
        np.testing.assert_allclose(ours.get(), wanted, tolerance, tolerance * scale)


def arguments(name, rows, columns=None):
    """A workload's arguments with so many rows, and narrower if asked."""
    made = WORKLOADS[name][1](np.random.default_rng(0), 1 / 32)
    length = len(made[0])
    made = [
        x[:rows] if len(x) == length and (x.ndim > 1 or name == "haversine") else x for x in made
    ]
    return [np.ascontiguousarray(x if name == "haversine" else x[..., :columns]) for x in made]


def source_of(function, *args):
    program = lf.trace(function, *args).unwrap()
    return lf.build(lf.auto_schedule("cuda")(program).unwrap(), "cuda").unwrap().source


@pytest.mark.parametrize("columns", [None, 7, 131])
@pytest.mark.parametrize("name", WORKLOADS)
@pytest.mark.slow
def test_a_workload(gpu, name, columns):
    jitted = lf.jit(WORKLOADS[name][0], strict=True)
    for rows in (37, 5):
        assert_agrees(gpu, jitted, *arguments(name, rows, columns))


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_workload_on_the_evaluator(gpu, name):
    jitted = lf.jit(WORKLOADS[name][0], backend="cupy", strict=True)
    assert_agrees(gpu, jitted, *arguments(name, 9, 21))


@pytest.mark.parametrize("name", ["softmax", "layer_norm", "bias_gelu", "adam_step"])
def test_it_is_one_kernel_of_16_byte_accesses_that_stays_in_registers(emulated, name):
    ptx = compile_source(source_of(WORKLOADS[name][0], *arguments(name, 64)), "sm_90").ptx
    accesses = re.findall(r"(?:ld|st)\.global\S*", ptx)
    assert ptx.count(".entry") == 1 and ".local" not in ptx
    assert accesses and all(re.search(r"v4\..32|v2\..64", access) for access in accesses)
    assert ("shfl.sync" in ptx) == (name in ("softmax", "layer_norm"))


def centred(x):
    return x - x.mean()


def standardised(x):
    return (x - x.mean(axis=0)) / x.std(axis=0)


@pytest.mark.parametrize(
    ("function", "shape"), [(centred, (70001,)), (centred, (700, 33)), (standardised, (1500, 3))]
)
def test_a_reduction_and_the_step_after_it_both_use_many_blocks(gpu, function, shape):
    x = np.random.default_rng(0).choice(np.float32([-2, -1, 1, 2]), shape)  # Each term shows.
    assert_agrees(gpu, lf.jit(function, strict=True), x)
    readers = [k for k in source_of(function, x).split("__global__") if "__restrict__ x," in k]
    assert len(readers) >= 2 and all("blockIdx" in k and "threadIdx" in k for k in readers)


def smoothed_twice(u):
    for _ in range(2):
        u = np.tanh(u[2:, 1:-1, 1:-1] + u[1:-1, :-2, 1:-1] + u[1:-1, 1:-1, 2:] + u[:-2, 2:, :-2])
    return u


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda x: x / np.abs(x).max(axis=1, keepdims=True), (2, 131075)),
        (lambda x: (x * x).sum(axis=1), (3, 70, 150)),
        (lambda x: x.mean(axis=(0, 2, 3)), (5, 3, 9, 36)),
        (lambda x: x.T.max(axis=1)[:, None] - x.T, (9, 130)),
        (smoothed_twice, (11, 14, 41)),
    ],
)
@pytest.mark.slow
def test_other_shapes_of_nest(gpu, function, shape):
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    assert_agrees(gpu, lf.jit(function, strict=True), x)


def test_a_long_sum_is_accurate(gpu):
    x = np.full(300_000, 0.1, np.float32)
    total = lf.jit(lambda x: x.sum(), strict=True)(gpu.asarray(x)).item()
    assert total == pytest.approx(x.sum(dtype=np.float64), rel=1e-6)


WINDOW = np.hanning(6)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, k: x.T * k + np.arange(5),
        lambda x, k: np.sort(x, axis=1) @ x.T + k,
        lambda x, k: (y := x * k, y[1:, ::2]),
        lambda x, k: x * np.hanning(6) + np.argmax(x, axis=0),
    ],
)
def test_tables_calls_views_and_numbers(gpu, function):
    assert_agrees(gpu, lf.jit(function, strict=True), whole(5, 6), 0.5)


def test_cupys_own_functions_are_traced(gpu):
    jitted = lf.jit(
        lambda x: gpu.sum(gpu.maximum(x, 0), axis=1) + gpu.ones(5, gpu.float32), strict=True
    )
    x = whole(5, 6)
    np.testing.assert_array_equal(jitted(gpu.asarray(x)).get(), np.maximum(x, 0).sum(axis=1) + 1)


def test_a_function_that_moves_arrays_to_the_gpu_itself_still_does(gpu):
    assert type(lf.jit(lambda x: gpu.asarray(x) * 2)(whole(3))) is gpu.ndarray


def test_writing_in_place_to_a_view(gpu):
    @lf.jit(strict=True)
    def step(x, by):
        x[1:] += by * x[:-1]

    x = whole(9, 4)
    on_device = gpu.asarray(x)
    step(on_device[:, ::2], 2.0)
    step.__wrapped__(x[:, ::2], 2.0)
    np.testing.assert_array_equal(on_device.get(), x)


def test_one_function_serves_both_kinds_of_array(gpu):
    jitted, x = lf.jit(lambda x: x * 2, strict=True), whole(20)
    for _ in range(2):
        assert type(jitted(x)) is np.ndarray and type(jitted(gpu.asarray(x))) is gpu.ndarray
    assert " on cuda" in jitted.explain(gpu.asarray(x)) and " on llvm" in jitted.explain(x)


def test_mixed_arrays_are_an_error_that_names_one(gpu):
    x = whole(6)
    with pytest.raises(Refused, match=r"bias is a NumPy array, but x is a CuPy array"):
        lf.jit(lambda x, bias: x + bias)(gpu.asarray(x), x)
    with pytest.raises(Refused, match="WINDOW is a NumPy array"):
        lf.jit(lambda x: x * WINDOW)(gpu.asarray(x))
    with pytest.raises(Refused, match='x is a CuPy array, but the backend is "llvm"'):
        lf.jit(lambda x: x + 1, backend="llvm")(gpu.asarray(x))


def test_a_cached_call_only_launches(emulated):
    jitted = lf.jit(lambda x, total: x / total + np.hanning(6), strict=True)
    x, total = emulated.asarray(whole(5, 6)), emulated.asarray(np.float32(2))
    jitted(x, total)
    stand_in.events.clear()
    jitted(x, total)
    assert stand_in.events == {"launches": 1}


def test_what_cannot_be_traced_runs_as_cupy(gpu):
    jitted, x = lf.jit(lambda x: -x[x < 0]), gpu.asarray(-np.ones(3))
    with pytest.warns(lf.FallbackWarning):
        assert jitted(x).get().tolist() == [1, 1, 1]


def test_the_benchmark_prints_its_table(emulated, monkeypatch, capsys):
    monkeypatch.setattr(gpu_benchmark, "PEERS", {})
    gpu_benchmark.report({"sum": (lambda x: x + 1, lambda *_: (whole(8),))}, 1)
    header, _, row = capsys.readouterr().out.splitlines()
    assert row.startswith("| sum |") and row.count("|") == header.count("|")


def test_a_long_search_goes_by_blocks(gpu):
    x = np.random.default_rng(0).normal(size=33_000)
    assert lf.jit(lambda x: np.argmax(x * x), strict=True)(gpu.asarray(x)).get() == np.argmax(x * x)
