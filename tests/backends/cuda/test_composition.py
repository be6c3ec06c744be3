import pickle

import numpy as np
import pytest

import loopfold as lf

AXPY = lf.parse("""
def axpy(a: f32, X: f32[N], Y: InOut[f32[N]]):
    for w in range(N):
        Y[w] += a * X[w]
""").unwrap()
BOUND = lf.seq(lf.split("w", 32), lf.bind("w_o", "blockIdx.x"), lf.bind("w_i", "threadIdx.x"))


def test_a_pickled_kernel_keeps_its_grid_inside_a_jitted_loop(gpu):
    kernel = pickle.loads(pickle.dumps(lf.build(BOUND(AXPY).unwrap(), "cuda").unwrap()))

    @lf.jit(strict=True)
    def function(x, steps):
        y = x + 1
        for _ in range(steps):
            kernel(2, x * x, y)
        return y

    x = np.arange(70, dtype=np.float32)
    assert "for w_i in threadIdx.x(32)" in function.explain(gpu.asarray(x), 9)
    assert (function(gpu.asarray(x), 9).get() == x + 1 + 18 * x * x).all()
    with pytest.raises(lf.Refused, match="CuPy"):
        function(x, 9)


def test_a_program_runs_where_its_arrays_are(gpu):
    x = np.arange(70, dtype=np.float32)
    y = gpu.asarray(x)
    BOUND(AXPY).unwrap()(2, gpu.asarray(x)[::-1], y)
    assert (y.get() == x + 2 * x[::-1]).all()
