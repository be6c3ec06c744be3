"""A 1024 x 1024 matrix product, written as three loops and scheduled by hand."""

import numpy as np

import loopfold as lf
from loopfold.text import Out, f32


@lf.program
def matmul(A: f32[1024, 1024], B: f32[1024, 1024], C: Out[f32[1024, 1024]]):
    for i in range(1024):
        for j in range(1024):
            C[i, j] = 0.0
            for k in range(1024):
                C[i, j] += A[i, k] * B[k, j]


# A tile of results fills half of the vector registers, and AVX-512's hold four times as much.
SIMD = np.show_config(mode="dicts")["SIMD Extensions"].get("found", [])
WIDTH = 64 if {"AVX512F", "X86_V4"} & set(SIMD) else 16

schedule = lf.seq(
    lf.fuse_multiply_add("C"),
    lf.tile("i", "j", 4, WIDTH),
    lf.reorder("j_o", "i_o"),
    lf.cache_read("B", "j_o"),  # Pack WIDTH columns of B, to be read 256 times over.
    lf.cache_write("C", "i_o"),
    lf.reorder("k", "i_i", "j_i"),
    lf.parallel("j_o"),
    *(lf.unroll(loop) for loop in ("i_i#0", "i_i#1", "C_write_0")),
    *(lf.vectorize(loop) for loop in ("B_read_1", "j_i#0", "j_i#1", "C_write_1")),
)

if __name__ == "__main__":
    scheduled = schedule(matmul).unwrap()
    print(scheduled)
    a, b = np.random.default_rng(0).standard_normal((2, 1024, 1024), dtype=np.float32)
    c = lf.run(scheduled, {"A": a, "B": b}, "llvm").unwrap()["C"]
    np.testing.assert_allclose(c, a @ b, atol=1e-3)
    print("The result matches NumPy's.")
