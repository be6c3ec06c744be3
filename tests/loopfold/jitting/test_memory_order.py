"""Results lie in memory as NumPy's do, and share it where NumPy's do."""

import itertools
import os
import re
import zlib
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest

import loopfold as lf
from tests.loopfold.jitting.agreement import CountingSchedule, assert_same
from tests.loopfold.jitting.sample_calls import INDEXING, SAMPLES

LAYOUTS = {
    "C": lambda x: x,
    "Fortran": np.asfortranarray,
    "permuted": lambda x: x.transpose(1, 2, 0).copy().transpose(2, 0, 1),
    "swapped": lambda x: x.transpose(0, 2, 1).copy().transpose(0, 2, 1),
    "strided": lambda x: x.repeat(2, 2)[..., ::2],
    "strided Fortran": lambda x: np.asfortranarray(x.repeat(2, 1))[:, ::2],
    "reversed": lambda x: x[:, ::-1],
    "reversed Fortran": lambda x: np.asfortranarray(x)[::-1],
    "broadcast": lambda x: np.broadcast_to(x[:, :1].copy(), x.shape),
    "broadcast Fortran": lambda x: np.broadcast_to(np.asfortranarray(x[:, :1]), x.shape),
}
DRAWS = int(os.environ.get("LOOPFOLD_LAYOUT_DRAWS", "1"))
"""How many pairs of layouts each sample call meets, of 100."""


def covered_names():
    page = (Path(__file__).parents[3] / "docs" / "numpy-coverage.md").read_text()
    for section in page.split("\n## ")[1:]:
        prefix = "." if section.startswith("Methods") else ""
        for names in re.findall(r"\*\*(?:Fused|Called)[^*]*\*\*([^*]*)", section):
            yield from (prefix + name for name in re.findall(r"`(.+?)`", names))


def function_for(name, call):
    """`call` of the name, which is looked up while the function runs."""
    path = name.removeprefix(".")

    def method(x, *args, **options):
        found = getattr(x, path)
        return found(*args, **options) if is_method else found

    is_method = callable(getattr(np.ndarray, path, None))
    target = method if name.startswith(".") else attrgetter(name)(np)
    return lambda x, y: call(target, x, y)


def arguments(layouts, rows):
    values = np.random.default_rng(0).uniform(0.5, 1.5, (2, rows, 3, 4))
    return [LAYOUTS[layout](x.copy()) for layout, x in zip(layouts, values, strict=True)]


def arrays_in(value):
    if isinstance(value, tuple | list):
        return [array for item in value for array in arrays_in(item)]
    return [value] if isinstance(value, np.ndarray) else []


def memory_of(results, args):
    """All that can be seen of where the results lie."""
    arrays = [x for x in arrays_in(results) if x.size]
    return {
        "strides": [[s for s, n in zip(x.strides, x.shape, strict=True) if n > 1] for x in arrays],
        "writeable": [x.flags.writeable for x in arrays],
        "shared": [[np.shares_memory(x, other) for other in (*args, *arrays)] for x in arrays],
        "identical": [[x is other for other in args] for x in arrays],
    }


def with_writes(function, read_only):
    """The function, followed by writes that land only if flattening gives a view."""

    def written(x, y):
        results = arrays_in(function(x, y))
        for result, skipped in zip(results, read_only, strict=True):
            if not skipped:
                result.ravel()[:1] = 0
                result.reshape(-1)[-1:] = 1
        return results

    return written


def assert_laid_out_as_numpy(function, layouts, sizes):
    with np.errstate(all="ignore"):
        results = arrays_in(function(*arguments(layouts, sizes[0])))
        written = with_writes(function, [not x.flags.writeable for x in results])
        for each in (function, written):
            jitted = lf.jit(each, backend="numpy", strict=True)
            for rows in sizes:
                ours, theirs = arguments(layouts, rows), arguments(layouts, rows)
                try:
                    expected = each(*theirs)
                except (ArithmeticError, IndexError, TypeError, ValueError):
                    assert rows != sizes[0]  # Many functions need a row or two.
                    continue
                actual = jitted(*ours)
                assert memory_of(actual, ours) == memory_of(expected, theirs), (layouts, rows)
                assert_same((actual, ours), (expected, theirs), 1e-6)


def drawn_layouts(seed, count):
    pairs = list(itertools.product(LAYOUTS, repeat=2))[1:]
    places = np.random.default_rng(zlib.crc32(seed.encode())).permutation(len(pairs))
    return [pairs[place] for place in places[:count]]


@pytest.mark.parametrize("name", list(covered_names()))
@pytest.mark.slow
def test_every_covered_name(name):
    for number, call in enumerate(SAMPLES[name]):
        for layouts in drawn_layouts(f"{name} {number}", DRAWS):
            assert_laid_out_as_numpy(function_for(name, call), layouts, [5])


@pytest.mark.parametrize("name", INDEXING)
def test_indexing(name):
    for layouts in drawn_layouts(name, 3 * DRAWS):
        assert_laid_out_as_numpy(INDEXING[name], layouts, [5, 1])


@pytest.mark.parametrize("name", ["pad", "concatenate", "matmul", "round", "roll", "sort", "where"])
def test_sizes_at_which_an_axis_vanishes(name):
    for layouts in [("Fortran", "Fortran"), ("permuted", "reversed Fortran")]:
        assert_laid_out_as_numpy(function_for(name, SAMPLES[name][0]), layouts, [5, 1, 0])


def test_a_gap_that_closes_at_another_size():
    table = np.asfortranarray(np.arange(24.0).reshape(6, 4))
    jitted = lf.jit(lambda x: np.pad(x, 1), backend="numpy", strict=True)
    for rows in (4, 6, 5):
        assert jitted(table[:rows]).strides == np.pad(table[:rows], 1).strides


def test_a_slice_that_had_one_row():
    def function(x):
        return x[4:] * 2

    jitted = lf.jit(function, backend="numpy", strict=True)
    for rows in (5, 8):
        x = np.ones((rows, 3), order="F")
        assert memory_of(jitted(x), [x]) == memory_of(function(x), [x])


def with_a_named_operand(x, y):
    doubled = x * 2
    return doubled + y


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: (x * 2 + y, y + x * 2, x * 2 - y, y - x * 2, x * 2 * (y + 1), y * 2 * (x + 1)),
        lambda x, y: (x * 2 / y, x * 2.0 / y, x * 2 // y, x * 2 % y, x * 2 & y, x * 2 << y),
        lambda x, y: (np.add(x * 2, y), x * 2 > y, x * 2 + y[:1], (y.T * 2).T + x, x * 2 + y * 0.5),
        lambda x, y: (y[:, [0, 2, 1, 3]] + y, np.sort(x) + y, x.astype("i4") + y),
        with_a_named_operand,
    ],
)
def test_an_operator_may_write_over_a_large_temporary(function):
    jitted = lf.jit(function, backend="numpy", strict=True)
    for rows in (2**13 - 1, 2**13):
        args = np.ones((rows, 4), int, order="F"), np.ones((rows, 4), int)
        assert memory_of(jitted(*args), args) == memory_of(function(*args), args)


def test_one_kernel_returns_views_at_any_size():
    def function(x):
        column = (x + 1)[1:, 2]
        return column, column, x[::-2].T, np.broadcast_to(x * 2, (2, *x.shape))

    schedule = CountingSchedule()
    jitted = lf.jit(function, schedule=schedule, strict=True)
    for rows in (5, 8, 13):
        x = np.arange(rows * 3.0).reshape(rows, 3, order="F")
        actual, expected = jitted(x), function(x)
        assert_same(actual, expected)
        assert memory_of(actual, [x]) == memory_of(expected, [x])
        assert actual[0] is actual[1]
    assert schedule.count == 1


@pytest.mark.parametrize("rows", [5, 50_000])
@pytest.mark.parametrize("order", "CF")
def test_a_result_owns_its_memory(rows, order):
    x = np.arange(rows * 3.0).reshape(rows, 3, order=order)
    actual, expected = lf.jit(lambda x: x * x + 1, strict=True)(x), x * x + 1
    actual.resize((rows + 1, 3))
    expected.resize((rows + 1, 3))
    assert_same(actual, expected)
