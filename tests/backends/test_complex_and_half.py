"""Each backend's complex numbers and f16, against NumPy's ufuncs and against the oracle."""

import itertools
from random import Random

import numpy as np
import pytest

import loopfold as lf
from loopfold.adt import OPERATORS, DType, OpCall, postorder
from loopfold.adt.complex_functions import NUMPY_FUSES
from loopfold.backends.llvm import compile_program
from loopfold.backends.stored_arrays import as_declared, as_stored
from loopfold.testing import assert_equivalent, random_arguments, random_program, run_as_python
from loopfold.testing.oracle.vocabulary import fused_multiply
from loopfold.translators.lowering.machine_types import in_machine_types
from tests.backends.llvm.harness import RUNNABLE, assert_same

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
every_complex = pytest.mark.parametrize("dtype", [DType.C64, DType.C128])
FUNCTIONS = ("absolute", "exp", "log", "sqrt", "power")
NEW_TYPES = ("c64", "f16", "c128", "f32", "c64", "i32")


def elementwise(formulas, dtype, kind="vector"):
    """A program that has an output for each formula over `a[i]` and `b[i]`, by name and type."""
    outputs = "".join(f", r{n}: Out[{to}[N]]" for n, to in enumerate(formulas.values()))
    stores = "".join(f"        r{n}[i] = {formula}\n" for n, formula in enumerate(formulas))
    header = f"def f(a: {dtype}[N], b: {dtype}[N]{outputs}):\n    for i in {kind}(N):\n"
    return lf.parse(header + stores).unwrap()


def hard_numbers(dtype):
    info = np.finfo(dtype.numpy)
    sizes = [0, info.smallest_subnormal * 5, 0.3, 1, 2, info.max, np.inf]
    parts = [*map(float, sizes), *(-float(size) for size in sizes), np.nan]
    return np.array([complex(*pair) for pair in itertools.product(parts, parts)], dtype.numpy)


def drawn_numbers(dtype, count, octaves):
    rng = np.random.default_rng(0)
    scales = 2 ** rng.uniform(-octaves, octaves, (count, 1)) * 2 ** rng.uniform(-3, 0, (count, 2))
    parts = (rng.normal(size=(count, 2)) * scales).astype(dtype.real.numpy)
    return parts.view(dtype.numpy)[:, 0]


def exact_operators(dtype):
    """The formula, result type and NumPy's meaning of each operator that has NumPy's bits."""
    for name, row in OPERATORS.items():
        to = row.signatures.get((dtype,) * row.arity)
        if to and name not in FUNCTIONS and (name != "fused_multiply" or NUMPY_FUSES):
            formula = f"{name}({', '.join(['a[i]', 'b[i]'][: row.arity])})"
            on_scalars = np.vectorize(lambda a, b: dtype.numpy.type(a) * dtype.numpy.type(b))
            meaning = {"multiply": on_scalars, "fused_multiply": np.multiply}
            yield formula, to, meaning.get(name, row.function), row.arity


def assert_exact_operators(run, dtype, kind):
    hard, drawn = hard_numbers(dtype), drawn_numbers(dtype, 1000, 30)
    picks = np.random.default_rng(0).integers(0, len(hard), (2, 4001))
    a, b = (np.hstack([hard[pick], drawn[::way]]) for pick, way in zip(picks, (1, -1), strict=True))
    operators = list(exact_operators(dtype))
    program = elementwise({formula: to for formula, to, *_ in operators}, dtype, kind)
    results = run(program, {"a": a, "b": b})
    for n, (formula, _, meaning, arity) in enumerate(operators):
        assert_same(results[f"r{n}"], meaning(*(a, b)[:arity]), formula)


def assert_close(actual, exact, ulps, given):
    """Normwise where the exact result is finite, with its zeros, infinities and NaN."""
    info, rounded = np.finfo(actual.dtype), exact.astype(actual.dtype)
    reach = ulps * (info.eps * abs(exact) + info.smallest_subnormal)
    for part in (np.real, np.imag):
        got, wanted = part(actual), part(rounded)
        is_right = (got == wanted) | (np.isnan(got) & np.isnan(wanted))
        is_right |= np.isfinite(wanted) & (abs(got - part(exact)) <= reach)
        has_sign = ~np.isnan(given) & np.isfinite(given.imag) & ~np.isnan(wanted)
        is_right &= (np.signbit(got) == np.signbit(wanted)) | ~has_sign
        assert is_right.all(), (given[~is_right], actual[~is_right], rounded[~is_right])


def assert_functions(run, dtype, kind):
    circle = np.exp(1j * np.linspace(-4, 4, 200)) * (1 + np.linspace(-1e-3, 1e-3, 200))
    drawn = [drawn_numbers(dtype, 1500, n) for n in (2, 7, np.finfo(dtype.numpy).maxexp - 3)]
    edge = np.log(np.finfo(dtype.numpy).max) + 0.2 + 0.8j
    z = np.hstack([hard_numbers(dtype), circle, edge, *drawn]).astype(dtype.numpy)
    formulas = {f"{name}(a[i])": OPERATORS[name].signatures[dtype,] for name in FUNCTIONS[:4]}
    results = run(elementwise(formulas, dtype, kind), {"a": z, "b": z})
    for n, name in enumerate(FUNCTIONS[:4]):
        assert_close(results[f"r{n}"], getattr(np, name)(z.astype(np.clongdouble)), 4, z)


def on(backend):
    return lambda program, arguments: lf.run(program, arguments, backend).unwrap()


@every_complex
@pytest.mark.parametrize("backend", ["llvm", "numpy"])
def test_arithmetic_has_numpys_bits(dtype, backend):
    assert_exact_operators(on(backend), dtype, "vector")


@every_complex
def test_functions_are_close_and_have_numpys_special_values(dtype):
    assert_functions(on("llvm"), dtype, "vector")


@pytest.mark.slow
@every_complex
def test_whole_powers_have_numpys_bits(dtype):
    z = np.hstack([hard_numbers(dtype), drawn_numbers(dtype, 50, 1)])
    exponents = [0, 1, 2, 3, 4, 7, 99, -1, -2, -5]
    a, b = np.tile(z, len(exponents)), np.repeat(exponents, len(z)).astype(dtype.numpy)
    formulas = dict.fromkeys(["power(a[i], b[i])", *(f"a[i] ** {n}" for n in exponents)], dtype)
    results = on("llvm")(elementwise(formulas, dtype), {"a": a, "b": b})
    for actual, exponent in zip(results.values(), [b, *exponents], strict=True):
        assert_same(actual, np.power(a, exponent))


@every_complex
def test_other_powers_are_as_close_as_their_logarithm_allows(dtype):
    a, b = drawn_numbers(dtype, 600, 2), drawn_numbers(dtype, 600, 1)[::-1].copy()
    a[:20] = 0
    (actual,) = on("llvm")(elementwise({"a[i] ** b[i]": dtype}, dtype), {"a": a, "b": b}).values()
    ulps = 4 + 2 * np.nan_to_num(abs(b * np.log(a)), posinf=0)
    assert_close(actual, np.power(a.astype(np.clongdouble), b), ulps, a)


def test_the_fused_product_is_the_oracles_whatever_the_strides():
    a, b = drawn_numbers(DType.C64, 40, 3).reshape(2, 20)[:, ::-1]
    expected = np.array(list(map(fused_multiply, a, b)))
    assert_same(OPERATORS["fused_multiply"].function(a, b), expected)


@pytest.mark.parametrize("target", RUNNABLE, ids=lambda target: target.cpu)
def test_every_f16_converts_as_in_numpy(target):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    ties = (halves.astype("f8") + np.roll(halves, 1)) / 2
    doubles = np.hstack([ties, np.nextafter(ties, 0), ties * (1 + 2**-40), 65520, 1e300, 1e-300])
    halves = np.resize(halves, doubles.shape)
    program = lf.parse("""
        def f(H: f16[N], D: f64[N], A: Out[f64[N]], B: Out[f16[N]], C: Out[f16[N]]):
            for i in vector(N):
                A[i] = H[i]
                B[i] = D[i]
                C[i] = f32(D[i])
    """).unwrap()
    expected = halves.astype("f8"), doubles.astype("f2"), doubles.astype("f4").astype("f2")
    results = [np.empty_like(each) for each in expected]
    compile_program(program, target)(halves, doubles, *results)
    for actual, wanted in zip(results, expected, strict=True):
        assert_same(actual, wanted)


REDUCING = """
    def f(Z: c64[N, M], H: f16[N], w: c64, h: f16, S: InOut[c64], R: Out[c64[N]], T: InOut[f16]):
        for i in {outer}(N):
            R[i] = w
            for j in {inner}(M):
                R[i] += Z[i, j] * conjugate(w)
            S[()] += R[i]
        for k in {inner}(N):
            T[()] += H[k] * h
"""


@pytest.mark.parametrize("backend", ["llvm", "numpy"])
def test_sums_across_threads_and_lanes(backend):
    program = lf.parse(REDUCING.format(outer="parallel", inner="vector")).unwrap()
    arguments = random_arguments(program, Random(1), max_size=40) | {"w": 2 - 1j, "h": 0.5}
    expected = run_as_python(program, arguments)
    for name, actual in on(backend)(program, arguments).items():
        np.testing.assert_array_equal(actual, expected[name], strict=True)


def test_a_store_reads_all_before_it_writes_a_part():
    program = lf.parse("""
        def f(Z: InOut[Strided[c128[N], S]]):
            for i in range(N):
                Z[i32(real(Z[0])) % 2] = Z[0] * Z[1] + 1
    """).unwrap()
    arguments = {"Z": np.array([2 + 1j, 0, 1 - 1j, 0, 5])[::2]}
    assert_same(on("llvm")(program, arguments)["Z"], run_as_python(program, arguments)["Z"])


def test_a_row_that_is_read_from_memory_is_read_again_after_a_store():
    program = lf.parse("""
        def f(K: InOut[i64[3, 2]], R: InOut[i64], C: InOut[i64[3, 2]]):
            K[K[0, 0], 0] = 2
            K[K[0, 0], 1] = 7
            C[R[()], 0] = 1
            R[()] = 2
            C[R[()], 1] = 1
    """).unwrap()
    arguments = {"K": np.zeros((3, 2), int), "R": np.array(0), "C": np.zeros((3, 2), int)}
    np.testing.assert_equal(dict(on("llvm")(program, arguments)), run_as_python(program, arguments))


def test_a_complex_sum_may_be_regrouped_and_no_more():
    text = """
        def f(Z: c64[N], S: Out[c64], T: Out[f32]):
            S[()] = 0
            for i in range(N):
                S[()] += {}
            T[()] = abs(S[()] * 3j)
    """
    plain, backwards, wrong = (
        lf.parse(text.format(term)).unwrap() for term in ("Z[i]", "Z[N - 1 - i]", "conjugate(Z[i])")
    )
    assert_equivalent(plain, backwards, examples=8)
    with pytest.raises(AssertionError, match="and is now"):
        assert_equivalent(plain, wrong, examples=8)


def test_the_parts_of_a_store_share_their_work():
    program = elementwise({"exp(exp(a[i]) * b[i])": "c64"}, "c64")
    stores = in_machine_types(program, has_half=True).body[0].body
    calls = [node.op for store in stores for node in postorder(store) if isinstance(node, OpCall)]
    assert [calls.count(name) for name in ("exp", "sin", "cos")] == [2, 2, 2]


@pytest.mark.parametrize(
    "seed", [*range(3), *(pytest.param(n, marks=pytest.mark.slow) for n in range(3, 40))]
)
def test_random_programs_agree_with_the_oracle(seed):
    program = random_program(random := Random(seed), dtypes=NEW_TYPES)
    assert lf.parse(str(program)).unwrap() == program
    arguments = random_arguments(program, random)
    expected, scheduled = (
        run_as_python(program, arguments),
        lf.auto_schedule("llvm")(program).unwrap(),
    )
    lowered = in_machine_types(scheduled, has_half=bool(seed % 2))
    dtypes = {param.tensor.name: param.tensor.dtype for param in program.params}
    stored = {
        n: as_stored(np.asarray(x), dtypes[n]) if n in dtypes else x for n, x in arguments.items()
    }
    in_parts = {n: as_declared(x, dtypes[n]) for n, x in on("numpy")(lowered, stored).items()}
    for results in (on("llvm")(scheduled, arguments), on("numpy")(scheduled, arguments), in_parts):
        for name, actual in results.items():
            np.testing.assert_array_equal(actual, expected[name], str(scheduled), strict=True)
