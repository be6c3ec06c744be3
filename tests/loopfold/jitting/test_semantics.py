"""Jitted functions give NumPy's values, types, shapes, layouts, writes and errors."""

import collections
import functools
import math
import warnings

import numpy as np
import pytest

import loopfold as lf
from tests.loopfold.jitting.agreement import assert_agrees, assert_same

Pair = collections.namedtuple("Pair", "low high")
SPECIAL = np.array([0.0, -0.0, 1.5, -2.5, np.nan, np.inf, -np.inf, 3.0])


def grid(rows, dtype=np.float64):
    return (np.arange(rows * 6).reshape(rows, 6) * 7 % 11 - 4).astype(dtype)


def step_in_place(x):
    for _ in range(3):
        x[1:-1, 1:-1] += 0.25 * (x[2:, 1:-1] + x[:-2, 1:-1] - 2 * x[1:-1, 1:-1])


def shift_over_itself(x):
    x[1:] = x[:-1]
    x[:, ::-1] -= x
    return x


def write_through_views(x):
    y = x * 2
    column, flat, first = y[:, 1], y.reshape(-1), y[0, 0]
    flat[::2] = 9
    y.T[1] += 1
    return column + first, y


def write_to_a_reshaped_copy(x):
    flat = x.T.reshape(-1)
    flat += 1
    return flat, x * 1


def fill_own_buffers(x):
    padded = np.zeros((len(x) + 2, x.shape[1]), dtype=x.dtype)
    padded[1:-1] = x
    table = np.array([1.0, 2, 3, 4, 5, 6])
    table += x[0]
    return padded * table


def write_under_masks(x):
    x[x < 0] = 0.5
    np.add(x, 10, out=x, where=x > 3)
    x[x[:, 0] > 1] = -1


def accumulate_a_scalar(x):
    total = kept = x[0, 0]
    total += x[1, 1]
    return total, kept


GRID_FUNCTIONS = {
    "slices": lambda x: (x[1:] - x[:-1], x[::2, ::-2] + 1, x[-1] * x[0], x[-3:, None, 2:99] * 1),
    "clamped slices": lambda x: (x[:6] + 1, x[7:] + 1, x[-6::-1] + 1, x[4:2] + 1, x[::-3] + 1),
    "pairs": lambda x: x[: len(x) // 2] + x[len(x) - len(x) // 2 :],
    "transposes": lambda x: (x.T + 1, np.swapaxes(x, 0, 1) * 2, np.moveaxis(x[None], 0, -1) + 1),
    "sums": lambda x: (x.sum(), x.sum(0), np.sum(x, axis=(0, 1), keepdims=True), (x > 0).sum(1)),
    "totals of scalars": lambda x: (x.sum().sum(0), x[0, 0].max(-1, keepdims=True)),
    "extremes": lambda x: (x.max(), np.min(x, 0), x.max(-1, keepdims=True), np.ptp(x, axis=1)),
    "means": lambda x: (x.mean(), x.mean(0), x.astype(np.int8).mean(1), x.astype("f4").mean(0)),
    "truth": lambda x: ((x > 5).any(0), np.all(x, axis=1), (x > 0).max(), np.prod(x, axis=1)),
    "places": lambda x: (x.argmax(), np.argmin(x, 0), x.argmax(axis=1, keepdims=True)),
    "sizes": lambda x: (x / len(x), x.sum(0) / x.size, x.shape[0] + 1, x * math.sqrt(len(x))),
    "branch on a size": lambda x: x + 1 if x.shape[0] > 6 else x - 1,
    "reshapes": lambda x: (x.reshape(-1, 2, 3).sum(1), x.ravel() + 1, x.reshape(len(x), -1) + 1),
    "regrouping": lambda x: (x.reshape(-1, 3) + 1, x.T.flatten(), x[:, :1].squeeze() + 1),
    "joins": lambda x: (np.concatenate([x, x[1:] * 2]), np.stack([x, -x], -1), np.array([x, x])),
    "rolls": lambda x: (np.roll(x, 2, 0), np.roll(x, -7, axis=1), np.roll(x, 1), np.flip(x) + 1),
    "triangles": lambda x: (np.triu(x), np.tril(x, -1), np.diff(x, axis=0), np.outer(x[0], x[1])),
    "choices": lambda x: (np.where(x > 0, x, 0), x.clip(-1, 2), np.round(x / 7, 2), abs(x) ** 3),
    "types": lambda x: (np.float32(x), np.add(x, 1, dtype="f4"), x.astype(np.int8) * 100),
    "new arrays": lambda x: (np.ones_like(x), np.full(3, 2), x * np.arange(len(x))[:, None]),
    "tables": lambda x: (x * np.linspace(0, 1, 6), x + [1, 2, 3, 4, 5, 6], np.eye(2)),  # noqa: RUF005
    "library calls": lambda x: (x @ x.T + 1, x.dot(x[0]), np.sort(-x, 0), np.cumsum(x) * 2),
    "lookups": lambda x: (x[[1, -1]] * 2, x[:, x.argmax(1)], x[0][x[1].argmin()], x.take([3])),
    "by example": lambda x: (np.einsum("ij,kj->ik", x, x), np.median(x, axis=0), np.vdot(x, x)),
    "stacks": lambda x: (np.vstack([x, x[0]]), np.hstack([x, x]), np.hstack([x[0], x.max()])),
    "pads": lambda x: (np.pad(x, 1), np.pad(x, ((0, 2), (1, 0)), constant_values=0.5)),
    "counts": lambda x: (np.count_nonzero(x, axis=0), divmod(x, 3), np.result_type(x, 1)),
    "containers": lambda x: {"pair": Pair(x.min(), [x + 1, None]), "name": "grid", "same": x},
    "reflection": lambda x: x + isinstance(x, np.ndarray) + isinstance(len(x), int) + x.ndim,
    "Python loops": lambda x: functools.reduce(np.maximum, [row * n for n, row in enumerate(x)]),
    **{
        function.__name__: function
        for function in (
            step_in_place,
            shift_over_itself,
            write_through_views,
            write_to_a_reshaped_copy,
            fill_own_buffers,
            write_under_masks,
            accumulate_a_scalar,
        )
    },
}


@pytest.mark.parametrize("name", GRID_FUNCTIONS)
def test_agrees_as_sizes_and_layouts_change(name):
    makers = [
        *(lambda rows=rows: (grid(rows),) for rows in (5, 9, 3, 8, 2)),
        *(lambda rows=rows: (np.asfortranarray(grid(rows)),) for rows in (7, 4)),
        lambda: (np.repeat(grid(5), 2, axis=1)[::-1, ::2],),
    ]
    assert_agrees(GRID_FUNCTIONS[name], *makers, backend="numpy")


@pytest.mark.parametrize("name", GRID_FUNCTIONS)
@pytest.mark.slow
def test_agrees_when_compiled(name):
    assert_agrees(GRID_FUNCTIONS[name], lambda: (grid(19),))


def test_statistics():
    def statistics(x):
        return x.var(), np.std(x, axis=0, ddof=1), np.linalg.norm(x, axis=1), np.linalg.norm(x)

    assert_agrees(statistics, lambda: (grid(5),), lambda: (grid(9, np.int32),), tolerance=1e-14)


def test_special_values():
    def function(x):
        y = x[::-1]
        return np.maximum(x, y), x.min(), x != x, x**0.5, x**-1, x.argmax(), np.nansum(x[:5])

    assert_agrees(function, lambda: (SPECIAL.copy(),))


def test_reductions_that_skip_nan():
    def function(x):
        return np.nanmean(x, 1), np.nanmax(x, 1), np.nanmin(x), np.nan_to_num(x, nan=2.0)

    x = np.append(SPECIAL, [np.nan, np.nan]).astype(np.float32).reshape(5, 2)
    with warnings.catch_warnings(action="ignore"):
        assert_agrees(function, lambda: (x,))


def test_library_errors_come_from_a_cached_kernel_too():
    jitted = lf.jit(lambda a, rows: np.linalg.solve(a[rows], a[0]), strict=True)
    assert_same(jitted(np.eye(2), np.array([1, -2])), np.array([0.0, 1.0]))
    with pytest.raises(IndexError):
        jitted(np.eye(2), np.array([1, 2]))
    with pytest.raises(np.linalg.LinAlgError):
        jitted(np.eye(2), np.array([1, 1]))


def test_a_sum_of_negative_zeros_is_positive_as_in_numpy():
    x = np.full(3, -0.0)
    assert np.signbit(lf.jit(lambda x: x.sum(), strict=True)(x)) == np.signbit(x.sum())


def test_integer_and_boolean_arithmetic():
    def function(a, b):
        p, q = a > 0, b == 0
        return a // b, a % b, a**2, ~(p + q), (p * q) * 5, (p + q).sum(), a < 2**40

    assert_agrees(function, lambda: (np.int32([7, -7, 0, -(2**31)]), np.int32([0, 2, 0, -1])))


@pytest.mark.parametrize("scale", [0.1, 3, True, np.float32(0.1), np.float64(0.1), np.array(0.1)])
def test_scalars_promote_as_in_numpy(scale):
    def function(x, scale):
        return x / (scale * scale + 1), x * np.sqrt(np.float64(scale)), scale

    assert_agrees(function, lambda: (grid(3, np.float32), scale))


@pytest.mark.parametrize("shape", [(), (0,), (1,), (0, 3), (3, 0), (1, 1)])
def test_degenerate_shapes(shape):
    assert_agrees(lambda x: (x + 1, x.sum(), x[..., None] * 2), lambda: (np.ones(shape),))


@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 1, 0), (1, 2, 0), (0, 2, 1)])
def test_results_are_laid_out_as_in_numpy(axes):
    def function(x):
        return x + x[0], x.sum(1), x.copy(), x.astype("f4"), x + x.copy(), (x * 2).T

    x = np.arange(60.0).reshape(3, 4, 5).transpose(axes)
    results = lf.jit(function, strict=True)(x)
    assert_same(results, function(x))
    assert [r.strides for r in results] == [r.strides for r in function(x)]


def test_results_share_memory_as_in_numpy():
    def function(x):
        y = x + 1
        return x, x[1:, ::-2], y, y, y.T

    x = grid(4)
    same, window, y, again, turned = results = lf.jit(function, strict=True)(x)
    assert_same(results, function(x))
    assert same is x and again is y
    assert np.shares_memory(window, x) and np.shares_memory(turned, y)


def multiply_into(a, b, out):
    np.multiply(a, b, out=out)
    out += a


def test_one_array_as_input_and_output():
    def thrice():
        return (grid(4),) * 3

    assert_agrees(
        multiply_into,
        lambda: (grid(4), grid(4), grid(4)),
        thrice,
        lambda: (grid(4), grid(4) + 1, grid(4)),
    )


def test_arguments_that_partly_overlap():
    jitted = lf.jit(multiply_into)
    jitted(grid(4), grid(4), grid(4))
    ours, theirs = grid(5), grid(5)
    with pytest.warns(lf.FallbackWarning, match="shares memory"):
        jitted(ours[1:], grid(4), ours[:-1])
    multiply_into(theirs[1:], grid(4), theirs[:-1])
    assert_same(ours, theirs)


def test_a_read_only_argument_is_not_written():
    jitted, x = lf.jit(shift_over_itself), grid(4)
    jitted(grid(4))
    x.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        jitted(x)
    assert_same(x, grid(4))


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + x.T,
        lambda x: x.sum(axis=2),
        lambda x: x[4],
        lambda x: x.sum().mean(0),
        lambda x: x[:0].max(),
        lambda x: x.reshape(5, -1),
        lambda x: x @ x,
        lambda x: x.astype(np.int8) + 300,
        lambda x: (x > 0) - (x > 1),
        lambda x: x.astype(int) ** -1,
        lambda x: np.add(x, 0.5, out=x.astype(int)),
        lambda x, missing: x,
    ],
)
def test_errors_are_numpys_own(function, strict):
    with pytest.raises(Exception) as expected:
        function(grid(4))
    with warnings.catch_warnings(action="error"), pytest.raises(expected.type) as raised:
        lf.jit(function, strict=strict)(grid(4))
    assert str(raised.value) == str(expected.value)


def test_a_size_that_broadcast_by_chance_is_not_reused():
    jitted = lf.jit(lambda x: x[1:] + np.ones(0), strict=True)
    assert jitted(np.ones(2)).shape == (0,)
    with pytest.raises(ValueError, match="broadcast"):
        jitted(np.ones(3))


def test_a_cached_kernel_does_not_hide_an_error():
    jitted = lf.jit(lambda x, y, d: (x + y)[3] * (1 / d), strict=True)
    jitted(np.ones(5), np.ones(5), 2.0)
    with pytest.raises(ValueError, match="broadcast"):
        jitted(np.ones(5), np.ones(6), 2.0)
    with pytest.raises(IndexError):
        jitted(np.ones(3), np.ones(3), 2.0)
    with pytest.raises(ZeroDivisionError):
        jitted(np.ones(5), np.ones(5), 0.0)
