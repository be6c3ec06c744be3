"""Everyday NumPy whose kernel serves calls with other sizes and integers."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import loopfold as lf
from loopfold.adt import Call
from tests.loopfold.jitting.agreement import CountingSchedule, assert_agrees, assert_same


def grid(rows=9, columns=6, dtype=np.float64):
    return (np.arange(rows * columns).reshape(rows, columns) * 7 % 23 - 9).astype(dtype)


def assigns_a_shape(x, n):
    y = alias = x * 2
    row = y[0]
    y.shape = (len(x), -1, 1)
    row += n
    return alias


def heads(x, n):
    y = x[:, :, None] * np.arange(6.0)
    split = y.reshape(len(x), x.shape[1], 2, -1)
    return split.transpose(0, 2, 1, 3) + 1, split[:, :, ::-1].reshape(*x.shape, 6)[1:]


FUSED = {
    "r_": lambda x, n: (np.r_[0, x[0].astype("f4"), 2.5, n], np.r_[1:n, [7]], np.r_[x, x[:1]]),
    "r_ of literals": lambda x, n: np.r_[0:1:5j, True, np.int8(3)] + x[0, 0],
    "c_": lambda x, n: (np.c_[np.ones(len(x)), x, x[:, 0]], np.c_[n, 2]),
    "grids": lambda x, n: (np.mgrid[0:n, : len(x)], np.ogrid[1:n, 2:4], np.mgrid[0:1:3j, 0:2]),
    "meshgrid": lambda x, n: (np.meshgrid(x[0], x[:, 0]), np.meshgrid(x[0], [1, 2], sparse=True)),
    "ix_": lambda x, n: [x + 0 for x in np.ix_(np.arange(n), x[0].astype(int))],
    "windows": lambda x, n: (
        sliding_window_view(x, (2, 3)).max((-1, -2)),
        sliding_window_view(x.T, n - 2, axis=1).sum(-1),
        sliding_window_view(x[0], 2)[::2],
    ),
    "bincount": lambda x, n: (
        np.bincount((x[0] % n).astype("u1"), minlength=n + 1),
        np.bincount((x[0] > 0), x[1], 2),
    ),
    "histogram": lambda x, n: (
        np.histogram(x / 10, 7),
        np.histogram(x, n, (-3, n + 0.5), density=True),
        np.histogram(x.astype("f4") / 10, n),
        np.histogram(x.astype("i1"), 11),
    ),
    "masked extremes": lambda x, n: (x[x > 0].min(), x[x < n].max(), x[x[:, 0] > -99].max(0)),
    "masked rows": lambda x, n: (x[x[:, 0] < 0].mean(axis=0), len(x[x > n]), x[x > 0].size),
    "items": lambda x, n: (x.max().item() * 2, (x[:1, :1] > 0).item(), x.astype("u1")[0, 1].item()),
    "arange": lambda x, n: (np.arange(1, 3 * n, 2), np.arange(n, -2, -3, dtype="f4")),
    "linspace": lambda x, n: (
        np.linspace(0, 0.7, n),
        np.linspace(x[0, 0], n, len(x), endpoint=False),
        np.linspace(0, 5e-324, n),
    ),
    "eye": lambda x, n: (np.eye(n) * 2, np.eye(len(x), n, 1, dtype=int), np.identity(n)),
    "pad": lambda x, n: (np.pad(x, ((n, 1), (0, n))), np.pad(x, ((n - 1, 0), (0, 0)), "reflect")),
    "repeat": lambda x, n: (x.repeat(3, 0), x.repeat(4, 1), x[:1].repeat(n, 0), np.repeat(x[0], 2)),
    "tile": lambda x, n: (np.tile(x, (2, 1)), np.tile(x[0], (n, 1)), np.tile([1, 2], n) + x[0, 0]),
    "roll": lambda x, n: (np.roll(x, 7 - 3 * n, 0), np.roll(x[0], x[0, 1].astype(int))),
    "power": lambda x, n: (x**n, abs(x) ** (n / 97)),
    "reshape": heads,
    "shape": assigns_a_shape,
    "namespace": lambda x, n: x.__array_namespace__().asarray(x, device=x.device, copy=True) + n,
}
CALLED = {
    "cholesky": lambda x, n: np.linalg.cholesky(x @ x.T + np.eye(len(x))),
    "solve": lambda x, n: np.linalg.solve(x @ x.T + np.eye(len(x)), x),
    "einsum": lambda x, n: np.einsum("ij,kj->ki", x, x[1:]),
    "median": lambda x, n: (np.median(x, 1), np.percentile(x, [10, 20, 30, 40], 0), np.cov(x)),
    "fft": lambda x, n: (abs(np.fft.fft2(x)) + 1, np.fft.rfft(x, 8)),
    "interp": lambda x, n: np.interp(x, np.arange(len(x)), x[:, 0]),
}
EVERY = FUSED | CALLED


@pytest.mark.parametrize("name", EVERY)
def test_other_sizes_need_no_other_kernel(name):
    counter = CountingSchedule()
    jitted = lf.jit(EVERY[name], backend="numpy", schedule=counter, strict=True)
    for rows, columns, n in [(11, 7, 5), (14, 9, 6), (17, 8, 7), (19, 13, 9), (12, 10, 8)]:
        x = grid(rows, columns)
        assert_same(jitted(x, n), EVERY[name](x, n), 1e-12 if name in ("power", *CALLED) else 0)
    assert counter.count <= 2


@pytest.mark.parametrize("name", FUSED)
@pytest.mark.slow
def test_agrees_when_compiled(name):
    makers = (lambda: (grid(11), 5), lambda: (np.asfortranarray(grid(40, 21)), 7))
    assert_agrees(FUSED[name], *makers[: 1 if name == "shape" else 2], tolerance=1e-15)
    program = lf.trace(FUSED[name], grid(), 5).unwrap()
    assert not [statement for statement in program.body if isinstance(statement, Call)]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_histogram_puts_values_at_an_edge_where_numpy_does(dtype):
    jitted = lf.jit(lambda x, bins: np.histogram(x, bins), strict=True)
    for bins in (3, 10, 49, 1000):
        edges = np.linspace(-0.3, 7.7, bins + 1, dtype=dtype)
        x = np.concatenate([edges, np.nextafter(edges[1:], -99), np.nextafter(edges[:-1], 99)])
        for data in (x, x * 0, x + 1e4):
            assert_same(jitted(data, bins), np.histogram(data, bins))
    with pytest.raises(ValueError, match="not finite"):
        jitted(x * np.nan, 10)


def test_values_that_change_a_length_or_raise_are_left_to_numpy():
    counts = lf.jit(lambda x: np.bincount(x, minlength=3), strict=True)
    assert [counts(np.array([0, last])).tolist() for last in (1, 3)] == [[1, 1, 0], [1, 0, 0, 1]]
    with pytest.raises(ValueError, match="negative"):
        counts(np.array([0, -1]))
    with pytest.raises(ValueError, match="zero-size"):
        lf.jit(lambda x: x[x > 99].max(), strict=True)(grid())


def test_a_loop_with_these_stays_captured():
    def function(x):
        total = np.zeros(len(x))
        for k in range(1, len(x)):
            total += np.roll(x, k) + x[:k].reshape(-1, 1).sum() + np.linspace(0, k, len(x))
            total[0] += np.eye(k).sum() + np.arange(0, k, 2).sum() + np.pad(x[:k], k).sum()
        return total

    assert "unrolled" not in lf.jit(function).explain(grid()[:, 0])
    assert_agrees(function, lambda: (grid(30)[:, 0],), tolerance=1e-12)


def test_a_reshaped_result_has_numpys_strides_at_any_size():
    def function(x):
        return (x + 1).reshape(len(x), x.shape[1], 6)[:, ::2, 1::2], x.reshape(*x.shape[:2], -1)

    jitted = lf.jit(function, strict=True)
    for shape in [(5, 7), (9, 4), (8, 11)]:
        x = grid(shape[0], shape[1] * 6).reshape(*shape, 2, 3)
        for got, wanted in zip(jitted(x), function(x), strict=True):
            assert_same((got, got.strides), (wanted, wanted.strides))


def test_memory_maps(tmp_path):
    def update(x):
        x[1:] += 1
        return x, x * 2

    grid().tofile(tmp_path / "grid")
    mapped = np.memmap(tmp_path / "grid", np.float64, "r+", shape=(9, 6))
    same, doubled = lf.jit(update, strict=True)(mapped)
    assert same is mapped
    assert_same((np.fromfile(tmp_path / "grid").reshape(9, 6), doubled), update(grid()))
    for function in (lambda x: x[1:], lambda x: x + isinstance(x, np.memmap)):
        with pytest.raises(lf.Refused, match="memmap"):
            lf.jit(function, strict=True)(mapped)


def test_scipy_functions_that_ask_for_a_namespace():
    special, integrate = map(pytest.importorskip, ("scipy.special", "scipy.integrate"))

    def function(x):
        return special.softmax(x, axis=1), special.logsumexp(x, 0), integrate.trapezoid(x, dx=0.5)

    assert_agrees(function, lambda: (grid(),), lambda: (grid(12, 6, "f4"),), tolerance=1e-6)
