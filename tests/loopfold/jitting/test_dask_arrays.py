"""Dask arrays: one kernel a chunk, with NumPy on the whole arrays as the oracle."""

import os
import pickle
import subprocess
import sys
import threading

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster

import loopfold as lf
from loopfold.adt import Refused
from tests.loopfold.jitting.agreement import assert_same

RNG = np.random.default_rng(0)
X, W, ROWS = RNG.random((23, 12)), RNG.random((12, 5)), RNG.random(23)


def softmax(x):
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def diffuse_rows(x):
    x = x.copy()
    for k in range(30):
        x[:, 1:] = x[:, :-1] * (0.5 + k / 100) + x[:, 1:] * 0.25
    return x


def computed(result):
    return dask.compute(result, scheduler="synchronous")[0]


@pytest.mark.parametrize(
    ("function", "chunks"),
    [
        (softmax, (5, -1)),
        (lambda x: x - x.mean(axis=0), (-1, 5)),
        (lambda x: (x.T * 2, {"rows": ROWS + 1}, x), (5, 4)),
        (lambda x: x / x.shape[1] + len(x) + np.arange(len(x))[:, None], (5, 7)),
        (lambda x: np.triu(x) * ROWS[:, None] + W.ravel()[3:15], ((20, 0, 3), 4)),
        (lambda x: np.sort(np.maximum(x @ W, 3), axis=1), (5, -1)),
        (diffuse_rows, (5, -1)),
        (lambda x: ((x + 2j) * (x - 1j)).imag + (x * 1j).real.astype("f2"), (5, 7)),
        (lambda x: np.angle(np.exp(1j * x) * ROWS[:, None] + W[:, 0]), (5, 7)),
        (lambda x: np.gcd((x * 99).astype(int), np.arange(12)), (5, 7)),
        (lambda x: x.sum(), -1),
    ],
)
def test_chunks_give_the_answer_for_the_whole(function, chunks):
    result = lf.jit(function, strict=True)(da.from_array(X, chunks))
    assert_same(computed(result), function(X), 1e-12)


def test_arguments_of_all_kinds_are_cut_alike():
    def function(pair, scale, rows):
        return pair[0] * scale + pair[1] - rows[:, None]

    pair = da.from_array(X, (5, -1)), da.from_array(X.T, (6, 9)).T
    result = lf.jit(function, strict=True)(pair, 0.5, rows=ROWS)
    assert result.chunks == ((5, 5, 5, 5, 3), (6, 6))
    assert_same(computed(result), function((X, X), 0.5, ROWS))


def test_an_array_larger_than_memory_is_never_made():
    x = da.ones((10**7, 10**4), chunks=(10**5, -1))
    jitted = lf.jit(softmax, strict=True)
    assert jitted(x).chunks == x.chunks
    assert "for each of 100 chunks" in jitted.explain(x) and "kernels: 1," in jitted.explain(x)


@pytest.mark.parametrize(
    ("function", "axis", "why"),
    [
        (softmax, 1, "reduced"),
        (lambda x: x - x.mean(axis=0), 0, "reduced"),
        (lambda x: x[1:] - x[:-1], 0, "sliced"),
        (lambda x: x[:5] * 2, 0, "sliced"),
        (lambda x: x[:, ::-1] + 1, 1, "sliced"),
        (lambda x: np.roll(x, 1, axis=0), 0, "sliced"),
        (lambda x: np.concatenate([x, x]), 0, "sliced|moved"),
        (lambda x: x[:, None] - x[None], 0, "paired"),
        (lambda x: x @ W, 1, "matmul"),
        (lambda x: x @ x.T, 0, "matmul|paired"),
        (lambda x: np.cumsum(x, axis=0), 0, "cumsum"),
    ],
)
def test_a_dependent_axis_is_refused_by_name(function, axis, why):
    x = da.from_array(X, {axis: 5, 1 - axis: -1})
    with pytest.raises(Refused, match=rf"axis {axis} of x.*({why}).*rechunk\({{{axis}: -1}}\)"):
        lf.jit(function)(x)


def test_a_write_to_a_numpy_argument_is_refused():
    out = np.zeros_like(X)
    with pytest.raises(Refused, match="writes to out"):
        lf.jit(lambda x, out: np.add(x, 1, out=out))(da.from_array(X, 5), out)
    assert not out.any()


def test_what_cannot_be_traced_is_left_to_dask():
    with pytest.warns(lf.FallbackWarning):
        result = lf.jit(lambda x: x[x > 0.5])(da.from_array(ROWS, 5))
    assert_same(computed(result), ROWS[ROWS > 0.5])


@pytest.mark.slow
def test_keys_are_equal_just_where_the_calls_are():
    def scaled(x, by=2.0, offset=0.0):
        return x * by + offset

    def adding(offset):
        return lambda x: x + offset

    def stepping(rate):
        def steps(x):
            for k in range(60):
                x = x[:, ::-1] * np.sin(k * rate) + x.sum(axis=1, keepdims=True)
            return x

        return steps

    def names():
        x, jitted = da.from_array(X, (5, -1)), lf.jit(scaled, strict=True)
        results = [
            *(jitted(x, by) for by in (2.0, 2, 3, 0.0, -0.0, np.nan, np.float64(2))),
            *(jitted(x, 2.0, offset) for offset in (X, X[::-1], X[0], X[0].view(np.int64))),
            *(jitted(other) for other in (x + 1, x.rechunk((6, -1)), x.astype("f4"))),
            *(lf.jit(adding(c), strict=True)(x) for c in (0.0, -0.0, X[0].copy(), X[1].copy())),
            *(lf.jit(stepping(rate), strict=True)(x) for rate in (0.1, 0.2)),
            *lf.jit(lambda x: (x * 2, x * 3), strict=True)(x),
            lf.jit(scaled, backend="numpy")(x, 2.0),
            lf.jit(scaled, schedule=lf.verify)(x, 2.0),
        ]
        return [result.name for result in results]

    first = names()
    assert names() == first and len(set(first)) == len(first)


def test_keys_follow_a_write_to_a_captured_array():
    offset = np.zeros(12)
    jitted, x = lf.jit(lambda x: x + offset, strict=True), da.from_array(X, 5)
    before = jitted(x)
    offset += 1
    assert_same(computed([before, jitted(x)]), [X, X + 1])


def test_keys_are_the_same_in_another_process():
    script = """
import dask.array as da, numpy as np, loopfold as lf
from benchmarks.workloads import layer_norm
result = lf.jit(layer_norm)(da.ones((40, 64), chunks=(15, -1)), np.ones(64), np.arange(64.0))
print(sorted(map(str, result.dask)))
"""
    one, other = (
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert one == other and b"layer_norm" in one


def mislabelled(convert, declared=float, chunks=(5, -1)):
    return da.from_array(X * 9, chunks).map_blocks(convert, meta=np.empty((0, 0), declared))


@pytest.mark.parametrize(
    ("convert", "declared"),
    [
        (np.float32, float),
        (np.float64, np.float32),
        (np.float64, int),
        (np.int8, float),
        (lambda block: block.astype(">f8"), float),
        (lambda block: block if len(block) == 5 else np.float32(block), float),
        (lambda block: np.ma.masked_less(block, 3), float),
    ],
)
def test_a_chunk_of_another_type_than_its_meta_computes_as_without_jit(convert, declared):
    def function(x, scale):
        return {
            "scaled": x * 100 * scale / len(x) + ROWS[:, None],
            "sums": [7, x[:, :2].sum(axis=1)],
        }

    x = mislabelled(convert, declared)
    ours, theirs = (computed(f(x, 0.1)) for f in (lf.jit(function, strict=True), function))
    for a, b in [(ours["scaled"], theirs["scaled"]), (ours["sums"][1], theirs["sums"][1])]:
        assert (type(a), a.dtype, a.tolist()) == (type(b), b.dtype, b.tolist())


def test_a_mislabelled_array_may_be_passed_twice_or_reduced_to_a_number():
    x = mislabelled(np.float32, chunks=5)[:12]
    for function, array in [(lambda a, b: a / b.T, x), (lambda a, b: a.max() / 3, x.rechunk(-1))]:
        result = lf.jit(function, strict=True)(array, array)
        assert_same(computed(result), computed(function(array, array)))


def test_calls_that_trace_alike_keep_their_own_answers_for_a_mislabelled_chunk():
    def scaled_by(factor):
        return lambda x: x * factor

    x = mislabelled(np.int8)
    functions = [lambda x: x * 100, lambda x: x * 100.0, scaled_by(100), scaled_by(100.0)]
    ours = dask.compute(*(lf.jit(function, strict=True)(x) for function in functions))
    assert_same(ours, dask.compute(*(function(x) for function in functions)))


def test_chunks_follow_the_errstate_in_which_they_are_computed():
    result = lf.jit(lambda x: 1 / x, strict=True)(da.from_array(np.arange(4.0), 2))
    with np.errstate(divide="raise"):
        assert_same(result[2:].compute(scheduler="sync"), 1 / np.arange(2.0, 4.0))
        with pytest.raises(FloatingPointError):
            result.compute(scheduler="sync")
    assert np.isinf(result.compute(scheduler="sync")[0])


OFFSET = np.zeros(12)


def offset_by_a_global(x):
    return x + OFFSET


def test_a_mislabelled_chunk_never_meets_a_later_value(monkeypatch):
    x, offset = mislabelled(np.float32), np.zeros(12)
    by_value, by_name = lf.jit(lambda x: x + offset)(x), lf.jit(offset_by_a_global)(x)
    offset += 1
    monkeypatch.setitem(globals(), "OFFSET", offset)
    assert_same(computed(by_value), np.float32(X * 9) + np.zeros(12))
    with pytest.raises(Refused, match=r"another type.*has changed since"):
        computed(by_name)


@pytest.mark.parametrize("burden", [threading.Lock(), np.zeros(2**20)], ids=["lock", "large"])
def test_only_a_mislabelled_chunk_needs_the_function_to_be_sent(burden):
    jitted = lf.jit(lambda x, unused=burden: x * 2, strict=True)
    assert_same(computed(jitted(da.from_array(X, 5))), X * 2)
    with pytest.raises(Refused, match=r"another type.*too large to send, or does not pickle"):
        computed(jitted(mislabelled(np.float32)))


def test_on_a_cluster():
    offset = np.ones(12)
    jitted = lf.jit(lambda x: np.exp(x) / np.sum(x + offset, axis=1, keepdims=True), strict=True)
    expected = jitted.__wrapped__(X)
    program = lf.trace(softmax, X).unwrap()
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}  # It always serves HTTP.
    quiet = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": scheduler}
    with (
        LocalCluster(n_workers=1, threads_per_worker=2, scheduler_port=0, **quiet) as cluster,
        Client(cluster) as client,
    ):
        sent = lf.jit(lambda x: x * 2, strict=True)
        assert_same(client.submit(sent, client.submit(np.copy, X)).result(), X * 2)
        ran = client.submit(lf.run, program, {"x": X}, "llvm").result()
        assert_same(ran.unwrap()["out"], softmax(X), 1e-12)
        assert_same(sent(mislabelled(np.float32)).compute(), np.float32(X * 9) * 2)
        result = jitted(da.from_array(X, (3, -1)))
        offset += 1  # Too late to matter.
        assert_same(result.compute(), expected, 1e-12)


def test_a_function_from_a_script_travels_whole():
    script = """
import pickle, sys, cloudpickle, numpy as np, loopfold as lf
STEP = 3
@lf.jit
def shifted(x, *, times=2):
    return x + STEP * times
assert pickle.loads(pickle.dumps(shifted))(np.ones(2))[0] == 7
sys.stdout.buffer.write(cloudpickle.dumps(shifted))
"""
    sent = subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE, check=True)
    assert_same(pickle.loads(sent.stdout)(X), X + 6)
