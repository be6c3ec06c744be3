"""A 5 x 5 binomial blur in two stages, the first kept in a sliding window of five rows."""

import numpy as np

import loopfold as lf
from loopfold.text import Out, empty, f32, symbols

H, W = symbols("H W")


@lf.program
def blur(A: f32[H + 4, W + 4], C: Out[f32[H, W]]):
    T = empty(f32[H + 4, W])
    for r in range(H + 4):
        for c in range(W):
            T[r, c] = A[r, c] + A[r, c + 4] + 4 * (A[r, c + 1] + A[r, c + 3]) + 6 * A[r, c + 2]
    for y in range(H):
        for x in range(W):
            total = T[y, x] + T[y + 4, x] + 4 * (T[y + 1, x] + T[y + 3, x]) + 6 * T[y + 2, x]
            C[y, x] = total / 256


vectors = lf.seq(lf.vectorize("c"), lf.vectorize("x"))
# All of T goes out to memory and comes back.
plain = lf.seq(lf.parallel("r"), lf.parallel("y"), vectors)
# A window needs a serial loop, so each thread slides one of its own down a strip.
schedule = lf.seq(lf.split("y", 128), lf.slide("T", "y_i"), lf.parallel("y_o"), vectors)


def problem(n=4096):
    """The arguments of `blur`, for a noisy image."""
    image = np.random.default_rng(0).random((n + 4, n + 4), dtype=np.float32)
    return {"A": image, "C": np.empty((n, n), np.float32)}


if __name__ == "__main__":
    scheduled = schedule(blur).unwrap()
    print(scheduled)
    a = problem(1000)["A"]
    weights = np.array([1, 4, 6, 4, 1]) / 16
    expected = np.lib.stride_tricks.sliding_window_view(a, (5, 5)) @ weights @ weights
    blurred = lf.run(scheduled, {"A": a}, "llvm").unwrap()["C"]
    np.testing.assert_allclose(blurred, expected, rtol=1e-5)
    print("The result matches NumPy's.")
