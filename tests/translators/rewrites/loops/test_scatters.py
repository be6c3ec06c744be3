import numpy as np
import pytest

import loopfold as lf
from loopfold.testing import run_as_python
from tests.translators.rewrites.checks import parsed

SIGNATURE = "def f(I: i64[N], W: f32[N, 2], T: InOut[f32[M, 2]]):"


def scatter(*lines):
    body = (f"{'    ' * depth}{line}" for depth, line in enumerate(lines, 2))
    return parsed("\n".join([SIGNATURE, "    for i in range(N):", *body]))


def arguments(count=300, places=7):
    random = np.random.default_rng(0)
    weights = random.standard_normal((count, 2)) * 10.0 ** random.integers(-4, 5, (count, 2))
    table = random.standard_normal((places + 2, 2)).astype("f4")
    return {"I": random.integers(0, places, count), "W": weights.astype("f4"), "T": table}


@pytest.mark.parametrize("backend", ["numpy", "llvm"])
@pytest.mark.parametrize(
    "lines",
    [
        ["T[I[i], 0] = W[i, 0]"],
        ["T[I[i], i % 2] = W[i, 0]"],
        ["T[I[i], 1] = ordered(T[I[i], 1] + W[i, 0])"],
        ["for j in range(2):", "T[I[i], j] = 0.5 * T[I[i], 1 - j] + W[i, j]"],
        ["for j in range(i % 3):", "T[I[i], j] = W[i, j]"],
        ["if W[i, 1] > 0.0:", "T[I[i], 0] = W[i, 0]"],
        ["if I[i] > 2:", "T[I[i] - 3, 0] = W[i, 0]"],
    ],
)
def test_repeated_indices_keep_their_order_under_threads(lines, backend):
    program = scatter(*lines)
    inverted = lf.seq(lf.invert_scatter("i"), lf.parallel("T_0"))(program).unwrap()
    for given in (arguments(), arguments(count=0)):
        got = lf.run(inverted, given, backend).unwrap()["T"]
        np.testing.assert_array_equal(got, run_as_python(program, given)["T"])


@pytest.mark.parametrize("outside", [-1, 9])
def test_an_index_outside_the_tensor_is_still_an_error(outside):
    given, inverted = arguments(), lf.invert_scatter("i")(scatter("T[I[i], 0] = W[i, 0]")).unwrap()
    given["I"][5] = outside
    assert "lies outside" in str(lf.run(inverted, given, "llvm").failure())


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        (["T[I[i], 0] = T[0, 0]"], "reads T[0, 0]"),
        (["T[i64(T[i, 0]), 0] = 1.0"], "depends on T itself"),
        (["if T[0, 0] > 0.0:", "T[I[i], 0] = 1.0"], "more than its iteration"),
        (["for j in range(2):", "T[I[i] + j, 0] = 1.0"], "no index of T is picked"),
        (["T[I[i], 0] = 1.0; T[I[i], 1] = 2.0"], "only one store"),
    ],
)
def test_it_refuses(lines, reason):
    assert reason in str(lf.invert_scatter("i")(scatter(*lines)).failure())
