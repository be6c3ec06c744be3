"""A matrix product for a GPU, scheduled by hand to pass its tiles through shared memory.

The schedule and the CUDA source need no GPU. Running it needs CuPy and a device.
"""

import numpy as np

import loopfold as lf
from loopfold.backends.devices import require_cupy
from loopfold.text import Out, f32, symbols

M, N, K = symbols("M N K")
TILE = 32


@lf.program
def matmul(A: f32[M, K], B: f32[K, N], C: Out[f32[M, N]]):
    for i in range(M):
        for j in range(N):
            C[i, j] = 0.0
            for k in range(K):
                C[i, j] += A[i, k] * B[k, j]


def across_threads(rows, columns):
    return lf.seq(lf.bind(rows, "threadIdx.y"), lf.bind(columns, "threadIdx.x"))


schedule = lf.seq(
    lf.fuse_multiply_add("C"),
    lf.tile("i", "j", TILE, TILE),
    lf.split("k", TILE),
    lf.cache_write("C", "j_o"),  # One thread touches each element, so it stays in a register.
    lf.reorder("k_o", "i_i", "j_i"),
    lf.cache_read("A", "k_o"),  # Between the block and thread loops, so in shared memory.
    lf.cache_read("B", "k_o"),
    lf.bind("i_o", "blockIdx.y"),
    lf.bind("j_o", "blockIdx.x"),
    across_threads("i_i#0", "j_i#0"),
    across_threads("A_read_0", "A_read_1"),
    across_threads("B_read_0", "B_read_1"),
    across_threads("i_i#1", "j_i#1"),
    across_threads("C_write_0", "C_write_1"),
)

if __name__ == "__main__":
    scheduled = schedule(matmul).unwrap()
    kernel = lf.build(scheduled, "cuda").unwrap()
    print(scheduled, kernel.source, sep="\n")

    cupy = require_cupy()
    a, b = np.random.default_rng(0).standard_normal((2, 100, 100), dtype=np.float32)
    c = cupy.empty((100, 100), np.float32)
    kernel(cupy.asarray(a), cupy.asarray(b), c)
    np.testing.assert_allclose(c.get(), a @ b, atol=1e-3)
    print("The result matches NumPy's.")
