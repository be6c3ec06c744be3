import pickle

import numpy as np
import pytest

import loopfold as lf
from loopfold.testing import run_as_python

MANDELBROT = """
def mandelbrot(X: f64[M], Y: f64[N], C: Out[i64[N, M]], *, limit: int):
    for i in range(N):
        for j in range(M):
            x = f64(0.0)
            y = f64(0.0)
            n = 0
            while n < limit and x * x + y * y <= 4.0:
                t = x * x - y * y + X[j]
                y = 2.0 * x * y + Y[i]
                x = t
                n += 1
            C[i, j] = n
"""
GRID = {"X": np.linspace(-2, 0.5, 37), "Y": np.linspace(-1, 1, 5), "limit": 30}


@pytest.mark.parametrize("backend", ["numpy", "llvm"])
def test_smoke(backend):
    p = lf.parse(MANDELBROT).unwrap()
    print(p)
    assert lf.parse(str(p)).unwrap() == p == pickle.loads(pickle.dumps(p))
    q = lf.parallel("i")(p).bind(lf.vectorize("j")).unwrap()
    for each in (p, q):
        np.testing.assert_equal(
            dict(lf.run(each, GRID, backend).unwrap()), run_as_python(MANDELBROT, GRID)
        )
        np.testing.assert_equal(run_as_python(each, GRID), run_as_python(MANDELBROT, GRID))
