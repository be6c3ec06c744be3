"""Dask arrays: one kernel a chunk, with NumPy on the whole arrays as the oracle."""

import pickle
import subprocess
import sys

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
