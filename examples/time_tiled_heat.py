"""Heat in a long rod, tiled in time: each piece takes many steps while it is in the cache."""

import numpy as np

import loopfold as lf
from loopfold.text import InOut, f32, symbols

N = symbols("N")


@lf.program
def heat(U: InOut[f32[2, N]]):
    """64 steps. Step t reads row t % 2 and writes the other, so the result is in row 0."""
    for t in range(64):
        for i in range(1, N - 1):
            U[(t + 1) % 2, i] = 0.25 * (U[t % 2, i - 1] + U[t % 2, i + 1]) + 0.5 * U[t % 2, i]


# Each step goes through the whole rod.
plain = lf.vectorize("i")
schedule = lf.seq(
    lf.skew("i", "t"),  # No iteration now waits for one to its right, so rectangles are legal.
    lf.tile("t", "i", 32, 2048),
    lf.hoist_ifs(),
    lf.vectorize("i_i"),
)


def problem(n=2**23):
    """The arguments of `heat`: the same temperatures in both rows."""
    return {"U": np.tile(np.random.default_rng(0).random(n, dtype=np.float32), (2, 1))}


if __name__ == "__main__":
    scheduled = schedule(heat).unwrap()
    print(scheduled)
    arguments = problem(10_000)
    rod = arguments["U"][0].copy()
    for _ in range(64):
        rod[1:-1] = 0.25 * (rod[:-2] + rod[2:]) + 0.5 * rod[1:-1]
    np.testing.assert_array_equal(lf.run(scheduled, arguments, "llvm").unwrap()["U"][0], rod)
    print("The result matches NumPy's.")
