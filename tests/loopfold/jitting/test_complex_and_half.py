import cmath

import numpy as np
import pytest

import loopfold as lf
from loopfold.adt import Call, postorder
from tests.loopfold.jitting.agreement import (
    CountingSchedule,
    assert_agrees,
    assert_is_not_traced_whole,
    assert_same,
    quietly,
)


def slowly(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def waves(rows=5, dtype="c16", columns=6):
    parts = np.random.default_rng(rows).normal(size=(2, rows, columns))
    return (parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)


def assert_fuses(function, *makers, **options):
    program = lf.trace(function, *makers[0]()).unwrap()
    assert not [node for node in postorder(program) if isinstance(node, Call)]
    assert lf.parse(str(program)).unwrap() == program
    assert_agrees(function, *makers, **options)


def arithmetic(z):
    w = z[::-1] + 0.3
    products = z * w, w * (0.1 + 3j), (0.7 - 1j) * z, z**2, z**3, z * z.real, z[0, 0] * z[1, 1]
    quotients = z / w, 2 / z, z**-1, z / 3
    others = z.conj(), np.where(z > w, z, 1j), z == w, np.isfinite(z), z.astype("c8"), z.prod(0)
    return products, quotients, others, z.prod(1)


def through_parts(z):
    real, imag = z.real, z[1:].imag
    real[0] = imag[0]
    z.imag *= 2
    imag[::2] += real[1::2]
    real[real < 0] = 0
    np.add.at(z.imag, ([0, 0], [1, 1]), 1)
    fresh = np.empty_like(z)
    fresh.real, fresh.imag = z.imag, 7
    z.real, z.imag = z.imag, z.real
    return fresh, real + 0, z[0, 0].imag, z[abs(z.real) > 1].imag.max(), z.real.imag


def indexed(z):
    z[[0, 2]] = z[[3, 3], ::-1]
    z[z.real > 0] += 1j
    np.add.at(z, [1, 1], 2j)
    joined = np.concatenate([z, z.real]), np.pad(z, 1), np.roll(z, 2), np.r_[z[0], 1j], np.tril(z)
    return joined, np.diff(z), np.eye(3, dtype=z.dtype), np.full(2, 1j), np.count_nonzero(z)


def reinterpreted(z):
    parts = z.view(z.real.dtype)
    return parts * 2, (parts[:, ::-1] + 1).view(z.dtype) * 1


@pytest.mark.parametrize("function", [arithmetic, through_parts, indexed, reinterpreted])
@pytest.mark.parametrize(
    ("dtype", "backend"), [("c8", "numpy"), slowly("c8", "llvm"), slowly("c16", "llvm")]
)
def test_complex_work_has_numpys_bits(function, dtype, backend):
    assert_fuses(function, lambda: (waves(5, dtype),), lambda: (waves(21, dtype),), backend=backend)


@pytest.mark.parametrize(("dtype", "tolerance"), [slowly("c8", 3e-6), ("c16", 1e-14)])
def test_complex_functions_and_sums(dtype, tolerance):
    def function(z):
        sums = z.sum(), z.sum(0), z.mean(1), z.var(), z.std(0), np.linalg.norm(z), np.nanmean(z)
        functions = abs(z), np.angle(z, deg=True), np.exp(z), np.log(z), z**0.5, z**1.5, 2**z
        return sums, functions, abs(z[0, 0]), np.isclose(z, 1j), np.angle(z.real)

    assert_fuses(function, lambda: (waves(9, dtype).T,), tolerance=tolerance)


def test_what_has_no_kernel_form_is_called():
    def function(z):
        extremes = (
            z.max(0),
            z.argmin(),
            np.maximum(z, 0),
            np.clip(z, 0, 1),
            np.nanmax(z),
            np.sort(z),
        )
        return extremes, np.tanh(z.T), np.sign(z), z.round(1), np.fft.fft(z.imag), np.nan_to_num(z)

    assert_agrees(function, lambda: (waves(),))


def test_a_part_that_is_returned_shares_memory():
    def function(z):
        w = z * 2
        return z.imag[1:], w, w.real.T, (z + 1).imag

    jitted = lf.jit(function, strict=True)
    for z in (waves(), waves(8), waves().T):
        actual, expected = jitted(z), function(z)
        assert_same(actual, expected)
        assert [x.strides for x in actual] == [x.strides for x in expected]
        assert np.shares_memory(actual[0], z) and np.shares_memory(actual[1], actual[2])


def test_a_field_whose_stride_is_no_whole_element_is_not_misread():
    records = np.zeros(6, [("z", "c16"), ("weight", "f8")])
    records["z"] = waves()[0]
    assert_same(quietly(lf.jit(lambda z: z * 2 + 1), records["z"]), records["z"] * 2 + 1)
    program = lf.parse("def f(Z: Strided[c128[N], S], C: Out[c128]):\n    C[()] = Z[N - 1]")
    assert lf.run(program.unwrap(), {"Z": records["z"]}, "llvm").unwrap()["C"] == records["z"][-1]


def test_dropping_an_imaginary_part_is_left_to_numpy():
    def stored(z):
        z.real[:] = z

    for function in (stored, lambda z: z.astype(float), lambda z: float(z[0, 0])):
        assert_is_not_traced_whole(function, waves())


def test_a_python_complex_is_a_parameter():
    def function(z, c, f):
        return z * c + c.imag, z * (2j * f), z.real / c.conjugate(), -c * c, abs(c), np.float16(f)

    jitted = lf.jit(function, strict=True, schedule=(schedule := CountingSchedule()))
    for c in (1j, 0.3 - 2j, 5 + 0j, np.complex64(2j), np.complex64(1 - 1j)):
        assert_same(jitted(z := waves(5, "c8"), c, 0.3), function(z, c, 0.3), 1e-7)
    assert schedule.count == 2


@pytest.mark.parametrize("scale", [2 - 1j, np.complex64(2j), np.float16(3), np.array(1j)])
def test_a_scalar_beside_an_argument_that_is_written(scale):
    def function(z, scale):
        z *= scale

    assert_agrees(function, lambda: (waves(), scale))


def test_a_python_complex_takes_a_float64_scalar_for_a_float():
    def function(x, z):
        turn = 1j * x[0]
        return turn, turn * z, x[0] * 1j * z, (3 + 7j) / x[1], np.exp(0j * x.sum())

    assert_fuses(function, lambda: (waves(5, "f8")[0], waves(5, "c8")))


def escape_times(xs, ys, limit):
    counts = np.zeros((len(ys), len(xs)), int)
    for i in range(len(ys)):
        for j in range(len(xs)):
            c, z, n = complex(xs[j], ys[i]), 0j, 0
            while n < limit and z.real * z.real + z.imag * z.imag <= 4:
                z, n = z**2 + c, n + 1
            counts[i, j] = n
    return counts


def newton(starts):
    roots = []
    for k in range(len(starts)):
        z = starts[k].item()
        for _ in range(12):
            z = z - (z**3 - 1) / (3 * z * z)
        roots.append(z)
    return np.array(roots)


def resonator(x, pole):
    state, y = 0, np.empty(len(x), complex)
    for n in range(len(x)):
        state = state * pole + x[n]
        y[n] = state
    return y, state


def test_loops_carry_complex_numbers_with_pythons_bits():
    assert_fuses(escape_times, lambda: (np.linspace(-2, 1, 30), np.linspace(-1, 1, 20), 200))
    assert_fuses(newton, lambda: (waves(40).ravel(),))
    assert_fuses(resonator, lambda: (waves(40).ravel(), 0.9 + 0.3j), lambda: (waves(9)[:, 0], 1j))


def test_cmath_and_pythons_errors():
    def transform(x, divisor):
        total = 0j
        for n in range(len(x)):
            total += x[n] * cmath.exp(-2j * cmath.pi * n / len(x)) + 1j / (n - divisor)
        return total, np.float64(cmath.phase(total)), abs(total)

    assert_fuses(transform, lambda: (waves(40, "f8").ravel(), 0.5), tolerance=1e-13)
    with pytest.raises(ZeroDivisionError):
        lf.jit(transform, strict=True)(waves(40, "f8").ravel(), 7.0)


def test_an_adaptive_filter_is_one_kernel():
    def equalise(received, wanted, taps, rate):
        misses = np.zeros(len(received) - len(taps), complex)
        for i in range(len(misses)):
            window = received[i : i + len(taps)]
            misses[i] = wanted[i] - np.sum(taps.conj() * window)
            taps += rate * misses[i].conjugate() * window
        return misses

    arguments = lambda: (waves(30).ravel(), waves(31).ravel(), np.zeros(7, complex), 0.01)  # noqa: E731
    assert_fuses(equalise, arguments, tolerance=1e-12)


@pytest.mark.parametrize(
    "function", [lambda z: 1 / (z - z), lambda z: np.log(z * 0), lambda z: (z * 1e200) ** 2]
)
def test_errstate_sees_complex_errors(function):
    with np.errstate(divide="raise", over="raise"), pytest.raises(FloatingPointError):
        lf.jit(function, strict=True)(waves())


def halves(h):
    g = h[::-1] * 0.1
    arithmetic = h * g + h, h / g, h // g, h % g, np.sqrt(abs(h)), h**2, 1 / h, h.round(1)
    choices = np.maximum(h, 0), np.clip(h, -0.0, 1), h.max(0), h.argmax(1), np.where(h > g, h, 0.1)
    casts = (h * 9).astype("i1"), (h.astype("f8") / 3).astype("f2"), h + np.float32(1), h * 1j
    formulas = np.nextafter(h, g), np.deg2rad(h), np.frexp(h), np.ldexp(h, 9), np.modf(h)
    return arithmetic, choices, casts, formulas, h.sum(0), h.prod(0), h.prod(1), h.var(0)


@pytest.mark.parametrize("backend", [slowly("llvm"), "numpy"])
def test_float16_is_rounded_after_each_operation(backend):
    assert_fuses(halves, lambda: (waves(37, "f2"),), backend=backend)


@pytest.mark.slow
def test_float16_sums_round_where_numpys_do():
    def function(h):
        return h.sum(), h.sum(0), h.T.copy().sum(1), h.mean(0), np.linalg.norm(h * 0.01), np.exp(h)

    assert_fuses(function, lambda: (np.ones((5000, 2), "f2"),))
    assert_fuses(function, lambda: (waves(300, "f2"),), tolerance=1e-3)
