"""NumPy's functions, name by name: which are fused, which are Calls, and that all agree."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy._core import umath

import loopfold as lf
from loopfold.adt import Call, Refused
from loopfold.testing import run_as_python
from tests.loopfold.jitting.agreement import assert_agrees, assert_same, quietly


def grid(rows=5, dtype=np.float64):
    return (np.arange(rows * 4).reshape(rows, 4) * 7 % 11 - 4).astype(dtype)


def masked_updates(x):
    x[x < 0] = x[x < 0] * 2 + 1
    big = abs(x) > 3
    x[big] += np.sqrt(abs(x[big]))
    x[x[:, 0] > 0] = np.clip(x[x[:, 0] > 0], 0, 2) * [1, 2, 3, 4]
    x[:, x[0] > 0] = 7
    x[x[:, 1] > 0, 2] = -1
    return x[big].sum(), x[x > 0].mean()


def reductions_into(x):
    total, place = np.empty(4), np.empty(len(x), np.int64)
    np.sum(x, 0, None, total)
    x.argmax(1, out=place)
    np.maximum.reduce(x[:2], out=x[-1])
    return total, place, np.mean(x, axis=0, out=total) is total


def scatters(x):
    places = x.argmax(1)
    counts = np.zeros(4)
    np.add.at(counts, places, 1)
    x[[0, -1, 0]] = x[:1] * [[1], [2], [3]]
    x[np.arange(len(x)), places] -= 1
    return counts


def writes_through_views(x):
    left, right = np.split(x, 2, axis=1)
    left += right
    np.ascontiguousarray(x)[0] = 1
    np.ascontiguousarray(x.T)[1] = 2
    x.reshape(-1, order="F")[3] = 3
    np.fill_diagonal(x, np.inf)
    np.copyto(np.fliplr(x), 2.5, where=x > 4)


def filters_a_spectrum(x):
    spectrum = np.fft.rfft(x, axis=1)
    spectrum[:, 2:] = 0
    spectrum[abs(spectrum) < 2] = 1j
    spectrum *= 0.5
    return np.fft.irfft(spectrum) + 1, spectrum[1:].T, spectrum[[1, 0]], spectrum[0, 1]


def fills_other_types(x):
    z, table = np.zeros(x.shape, complex), np.array([1j, 2, 3, 4])
    z[1:] = x[:-1]
    table += x[0]
    x[0] = x[1].astype(np.float16) / 3
    return z * table


def calls_in_place(x):
    x.sort(axis=0)
    np.cumsum(x, axis=1, out=x)
    x @= np.eye(4)[::-1]
    np.lcm(x.astype(int), 6, out=x, where=x > 0)


FUSED = {
    "logs of sums": lambda x: (np.logaddexp(x, x[0]), np.logaddexp2(x, 1), np.float_power(x, 2)),
    "bits": lambda x: (np.nextafter(x, 1), np.bitwise_count(x.astype("i1")), np.modf(x / 3)),
    "steps": lambda x: (np.heaviside(x, 0.5), np.isclose(x, x[0]), np.isclose(x, 3, atol=1.0)),
    "clips": lambda x: (x.clip(0, max=2), x.clip(max=1), np.clip(x, None, 2), x.clip(1)),
    "a clip that casts": lambda x: np.clip(x, 0, 5, np.empty(x.shape, "u1"), casting="unsafe"),
    "ufunc methods": lambda x: (np.subtract.outer(x[0], x[1], dtype="f4"), np.add.reduce(x, None)),
    "where": lambda x: (
        x.sum(0, where=x > 0),
        x.max(1, where=x < 2, initial=-9),
        x.all(where=x > 0),
    ),
    "statistics": lambda x: (x.mean(1, where=x > -3), x.var(0, "f8", ddof=0.5), x.std(where=x > 0)),
    "dtype": lambda x: (x.sum(dtype="i2"), x.prod(0, "f4"), x.mean(dtype="f4"), np.nanstd(x, 0)),
    "norms": lambda x: (np.linalg.norm(x, 3, axis=1), np.linalg.norm(x[0], np.inf)),
    "pads": lambda x: [
        np.pad(x, (2, 1), mode) for mode in ("edge", "wrap", "reflect", "symmetric")
    ],
    "orders": lambda x: (x.flatten("F"), x.reshape(2, -1, order="F") + 1, np.asfortranarray(x) + 1),
    "joins": lambda x: (np.column_stack([x, x[:, 0]]), np.concatenate([x, x[0]], axis=None)),
    "views": lambda x: (x.diagonal(1) + 1, x.mT + 1, np.atleast_2d(x[0]) + 1, x.real + x.nbytes),
    "rolls": lambda x: (np.roll(x, (1, -2), (0, 1)), np.diff(x, 2), np.zeros_like(x, shape=3)),
    "listed indices": lambda x: (x[[1, -1]], x[[0, 1], [3, -4]], x[None, [[0], [2]], 1:], x[[]]),
    "split indices": lambda x: (x.reshape(-1, 2, 2)[[0, 1], :, [1, 0]], x[..., None][1, :, [0]]),
    **{f.__name__: f for f in (masked_updates, reductions_into, writes_through_views)},
}
CALLED = {
    "lookups": lambda x: (
        x[np.arange(len(x)), x.argmin(1)],
        x.take(x.argmax(0), 0),
        x[x[0].argmax()] + 1,
    ),
    "ufuncs": lambda x: (
        np.frexp(x.astype(int)),
        np.gcd(x.astype(int), 6),
        np.spacing(x),
        2 ** abs(x).astype(int),
    ),
    "ufunc methods": lambda x: (
        np.maximum.accumulate(x),
        np.fmax.reduce(x),
        np.add.reduceat(x, [0, 2]),
    ),
    "a foreign ufunc": lambda x: umath.clip(x + 1, 0, 2.5) * 2,
    "literals by position": lambda x: (
        np.repeat(x, 2, 1),
        np.tile(x, (2, 1)),
        np.percentile(x, [10, 50], 0),
    ),
    "arrays by keyword": lambda x: (
        np.average(x, 0, weights=x[:, 0] ** 2),
        np.diff(x, prepend=x[:, :1]),
    ),
    "several results": lambda x: (
        np.linalg.svd(x),
        np.gradient(x),
        np.meshgrid(x[0], x[1]),
        np.histogram(x, 3),
    ),
    "products": lambda x: (np.dot(x[None], x.T), np.vecdot(x, x), np.linalg.norm(x, 2), x.trace()),
    "complex": lambda x: (
        (x * 1j + 1) ** 2,
        np.exp(1j * x).real + 1,
        np.fft.fft2(x).sum(),
        (x + 2j).conj().T @ x,
    ),
    "float16": lambda x: (
        x.astype("f2") * 0.1,
        np.sqrt(abs(x).astype("u1")),
        x.astype("f2").mean(0),
    ),
    **{f.__name__: f for f in (scatters, filters_a_spectrum, fills_other_types, calls_in_place)},
}
EVERY = FUSED | {f"{name}, called": function for name, function in CALLED.items()}


@pytest.mark.parametrize("name", EVERY)
def test_agrees_as_sizes_and_layouts_change(name):
    makers = (lambda: (grid(5),), lambda: (grid(7),), lambda: (np.asfortranarray(grid(6)),))
    assert_agrees(EVERY[name], *makers, backend="numpy", tolerance=1e-12)


@pytest.mark.parametrize(
    "name",
    [
        "bits",
        "where",
        "lookups, called",
        "scatters, called",
        "filters_a_spectrum, called",
        "float16, called",
    ],
)
def test_agrees_when_compiled(name):
    assert_agrees(EVERY[name], lambda: (grid(19),), tolerance=1e-12)


@pytest.mark.parametrize("name", FUSED)
def test_needs_no_call(name):
    program = lf.trace(FUSED[name], grid()).unwrap()
    assert not [statement for statement in program.body if isinstance(statement, Call)]


@pytest.mark.parametrize("backend", ["numpy", "llvm"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_ufuncs_made_of_bits_over_the_whole_range(dtype, backend):
    def function(x, n):
        column = x[:, None]
        return (
            *np.frexp(x),
            *np.modf(x),
            np.spacing(x),
            np.ldexp(column, n),
            np.nextafter(column, x),
        )

    limits = np.finfo(dtype)
    tiny, least = limits.smallest_normal, limits.smallest_subnormal
    sizes = np.array(
        [0, least, 3 * least, tiny, tiny * 1.75, 1 / 3, 1, 2.5, limits.max, np.inf], dtype
    )
    x = np.concatenate([sizes, -sizes, sizes[:1] * np.nan])
    n = np.append(np.arange(-2300, 2300, 7), [-(2**63), 2**63 - 1, 0])
    with np.errstate(all="ignore"):
        pairs = zip(
            lf.jit(function, backend=backend, strict=True)(x, n), function(x, n), strict=True
        )
    for actual, expected in pairs:
        assert_same(actual, expected)
        numbers = ~np.isnan(expected)
        assert_same(np.signbit(actual[numbers]), np.signbit(expected[numbers]))


def test_calls_print_parse_and_run_as_python():
    def function(x):
        return abs(np.fft.fft(umath.clip(np.repeat(x, 2, 1), 0, 3)) * 2j)

    program = lf.trace(function, grid()).unwrap()
    assert lf.parse(str(program)).unwrap() == program
    assert_same(run_as_python(str(program), {"x": grid()})["out"], function(grid()))


@pytest.mark.parametrize("dtype", [np.float16, np.complex64, np.complex128])
def test_arguments_of_float16_and_complex(dtype):
    def function(x, scale):
        x[1:] *= scale
        return np.nan_to_num(x / 0), abs(x).astype("f4") + 1

    assert_agrees(function, lambda: (grid(5, dtype)[:, ::-1], 0.1), lambda: (grid(5, dtype), 0.3))


@pytest.mark.parametrize("backend", ["numpy", "llvm"])
@pytest.mark.parametrize(
    "function", [lambda t, i: t[i][0] + 1, lambda t, i: (t.take(i, 0), t + 1)[1]]
)
def test_an_index_out_of_range_raises_even_if_its_element_is_not_used(function, backend):
    jitted = lf.jit(function, backend=backend, strict=True)
    assert_same(jitted(grid(), np.array([-5, 4])), function(grid(), np.array([-5, 4])))
    for wrong in (5, -6):
        with pytest.raises(IndexError, match=f"index {wrong} is out of bounds for axis 0"):
            jitted(grid(), np.array([0, wrong]))


def with_another_mask(x):
    positive = x > 0
    chosen = x[positive]
    positive[...] = positive[::-1]
    x[positive] = chosen


def after_a_write(x):
    chosen = x[x > 0]
    x[...] = x[::-1]
    x[x > 0] = chosen


def reads_a_row_after_a_write(x):
    row = x[x[:, 0].argmax()]
    x += 1
    return row + 0


@pytest.mark.parametrize(
    "function",
    [
        with_another_mask,
        after_a_write,
        reads_a_row_after_a_write,
        lambda x: x[x > 0] + np.arange(np.size(x[x > 0])),
        lambda x: np.repeat(x, (x[0] > 0).astype(int), axis=1),
        lambda x: np.histogram(x, "auto"),
        lambda x: np.where(x > 0),
        lambda x: np.unique(x),
        lambda x: np.allclose(x, 1),
        lambda x: np.nan_to_num(x, copy=False),
    ],
)
def test_what_depends_on_values_or_sharing_falls_back(function):
    with pytest.raises(Refused):
        lf.jit(function, backend="numpy", strict=True)(grid())
    ours, theirs = grid(), grid()
    assert_same((quietly(lf.jit(function), ours), ours), (function(theirs), theirs))


@pytest.mark.parametrize("step", [1, -1, 2])
def test_an_argument_that_overlaps_a_written_one_is_copied(step):
    def function(source, target):
        target[...] = source * 2 + source[::-1]
        target += 1
        return source

    jitted, ours, theirs = lf.jit(function, strict=True), np.arange(41.0), np.arange(41.0)
    source = ours[:-1][::step]
    assert jitted(source, ours[1:][::step]) is source
    function(theirs[:-1][::step], theirs[1:][::step])
    assert_same(ours, theirs)


@pytest.mark.parametrize(
    ("shape", "widths"),
    [
        ((5, 4), 0),
        ((5, 4), ((0, 3), (2, 0))),
        ((3, 4, 2), ((1, 2), (0, 0), (3, 1))),
        ((0, 4), 2),
        ((1,), (20, 1)),
    ],
)
@pytest.mark.parametrize("order", "CF")
def test_a_pad_writes_each_element_once(shape, widths, order):
    def function(x):
        return np.pad(x, widths, constant_values=-7)

    x = np.arange(np.prod(shape), dtype=np.float64).reshape(shape, order=order)
    assert_same(lf.jit(function, strict=True)(x), function(x))
    program = lf.trace(function, x).unwrap()
    sizes = {"N": len(x)} if len(x) > 1 else {}
    assert lf.display.costs(program, sizes).stores == function(x).size


def test_the_coverage_page_is_current():
    script = runpy.run_path(str(Path(__file__).parents[3] / "scripts" / "write_numpy_coverage.py"))
    written = script["PAGE"].read_text()
    if script["VERSION"] not in written:
        pytest.skip("the page describes another version of NumPy")
    assert written == script["page"](), "run scripts/write_numpy_coverage.py"
