import math

import numpy as np
import pytest

import loopfold as lf
from loopfold.adt import Const, Load, OpCall, Tensor
from loopfold.adt.dtypes import from_numpy
from loopfold.adt.operators import OPERATORS
from loopfold.adt.tree import fold, postorder
from loopfold.translators.lowering.elementary import EXPANDED, expand_elementary
from scripts.measure_ulp import NOT_IN_NUMPY, compiled, reference, samples, ulp_errors

every_function = pytest.mark.parametrize("name", sorted(EXPANDED))
CONSTANT_EXPONENTS = [0, 1, 2, 3, 4, 5, -1, -2, -3, 0.5, -0.5, 1.5, 2.5, math.inf, math.nan]


@pytest.fixture(params=[np.float32, np.float64])
def dtype(request):
    if np.finfo(np.longdouble).nmant <= np.finfo(request.param).nmant:
        pytest.skip("the reference needs a long double that is wider than f64")
    return request.param


@np.errstate(all="ignore")
def expanded(name, *operands):
    """The expansion's value, a NumPy call for each node. A scalar operand is a constant."""
    width = from_numpy(operands[0].dtype)
    leaves = [
        Load(Tensor(label, width)) if np.ndim(x) else Const(x, width)
        for label, x in zip("xy", operands, strict=False)
    ]

    def evaluate(node, values):
        match node:
            case Load():
                return operands[leaves.index(node)]
            case Const(value):
                return node.dtype.numpy.type(value)
        return OPERATORS[node.op].function(*values)

    result = fold(expand_elementary(OpCall(name, tuple(leaves))), evaluate)
    assert result.dtype == operands[0].dtype
    return np.broadcast_to(result, operands[0].shape)


def special_values(dtype):
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.smallest_normal, 0.5, 1, 2, 3, 2.5, info.max, np.inf]
    sizes = np.array([*sizes, 2**info.nmant + 1, 1 + info.eps, 1 - info.epsneg, np.nan], dtype)
    return np.concatenate([sizes, -sizes])


def special_operands(name, dtype):
    return [x.ravel() for x in np.meshgrid(*[special_values(dtype)] * OPERATORS[name].arity)]


def assert_within_bound(actual, exact, operands):
    errors = ulp_errors(actual, exact)
    at = errors.argmax()
    assert errors[at] <= 4, f"{actual[at]} is not {exact[at]} at {[x[at] for x in operands]}"


@np.errstate(over="ignore", under="ignore")
def assert_same_special_results(actual, exact):
    rounded = exact.astype(actual.dtype)
    special = ~np.isfinite(rounded) | (rounded == 0)
    np.testing.assert_array_equal(actual[special], rounded[special])


@every_function
def test_within_four_ulp(name, dtype):
    operands = samples(name, dtype, 200 if name in NOT_IN_NUMPY else 1000)
    assert_within_bound(expanded(name, *operands), reference(name, operands), operands)


@every_function
def test_special_values(name, dtype):
    operands = special_operands(name, dtype)
    actual, exact = expanded(name, *operands), reference(name, operands)
    assert_within_bound(actual, exact, operands)
    assert_same_special_results(actual, exact)


@every_function
def test_compiled_vectors(name, dtype):
    function = compiled(name, from_numpy(np.dtype(dtype)))
    operands = samples(name, dtype, 101 if name in NOT_IN_NUMPY else 3001, seed=1)
    # Shuffled, so that huge and ordinary angles share a vector.
    order = np.random.default_rng(0).permutation(operands[0].size)
    operands = [x[order] for x in operands]
    assert_within_bound(function(*operands), reference(name, operands), operands)
    grid = special_operands(name, dtype)
    assert_within_bound(function(*grid), reference(name, grid), grid)
    assert_same_special_results(function(*grid), reference(name, grid))


def test_an_expanded_program_prints_parses_and_runs():
    calls = [f"{name}({', '.join(['X[i]'] * OPERATORS[name].arity)})" for name in sorted(EXPANDED)]
    stores = "".join(f"        Z[{row}, i] = {call}\n" for row, call in enumerate(calls))
    header = f"def f(X: f32[N], Z: Out[f32[{len(calls)}, N]]):\n    for i in range(N):\n"
    program = expand_elementary(lf.parse(header + stores).unwrap())
    assert lf.parse(str(program)).unwrap() == program
    x = np.array([-3, -0.0, 0.7, 1.5, 1e6, np.inf], np.float32)
    rows = lf.run(program, {"X": x}, backend="numpy").unwrap()["Z"]
    for name, row in zip(sorted(EXPANDED), rows, strict=True):
        assert_within_bound(row, reference(name, [x] * OPERATORS[name].arity), [x])


@pytest.mark.parametrize("exponent", CONSTANT_EXPONENTS)
@np.errstate(all="ignore")
def test_constant_exponents(exponent, dtype):
    specials = special_values(dtype)
    x = np.concatenate([specials, *samples("exp", dtype, 200)])
    x = np.where(np.isnan(x), np.nan, x)  # C's pow(x, 0) is 1 only for a quiet NaN.
    actual, exact = expanded("power", x, exponent), np.power(x.astype(np.longdouble), exponent)
    if exponent == 0.5:
        exact = np.sqrt(x.astype(np.longdouble))
    assert_within_bound(actual, exact, [x])
    assert_same_special_results(actual[: specials.size], exact[: specials.size])


@pytest.mark.parametrize(
    ("name", "x", "expected"),
    [
        *((name, 0, 1) for name in ("exp", "exp2", "cos", "cosh", "erfc")),
        *((name, math.inf, 1) for name in ("tanh", "erf")),
        ("tanh", -20, -1),
        ("expm1", -math.inf, -1),
        ("sin", math.pi / 2, 1),
        ("cos", math.pi, -1),
        ("arcsin", 1, math.pi / 2),
        ("arccos", 0, math.pi / 2),
        ("arccos", -1, math.pi),
        ("arctan", 1, math.pi / 4),
        ("arctan", math.inf, math.pi / 2),
    ],
)
def test_landmarks_are_exact(name, x, expected, dtype):
    assert expanded(name, np.array([x], dtype)) == dtype(expected)


def test_axes_and_diagonals_are_exact(dtype):
    y, x = np.array([[0, 3, 3, 3, 0, -3], [3, 3, 0, -3, -3, -3]], dtype)
    angles = np.array([0, 1, 2, 3, 4, -3]) * math.pi / 4
    np.testing.assert_array_equal(expanded("arctan2", y, x), angles.astype(dtype))


def test_powers_of_two_are_exact(dtype):
    info = np.finfo(dtype)
    k = np.arange(info.minexp - info.nmant, info.maxexp)
    powers, k = np.ldexp(dtype(1), k), k.astype(dtype)
    np.testing.assert_array_equal(expanded("exp2", k), powers)
    np.testing.assert_array_equal(expanded("log2", powers), k)
    np.testing.assert_array_equal(expanded("power", np.full_like(k, 2), k), powers)


def test_powers_of_ten_are_exact(dtype):
    k = np.arange(-30, 31)
    powers = np.array([f"1e{n}" for n in k], dtype)
    np.testing.assert_array_equal(expanded("log10", powers), k)


def test_whole_powers_of_small_integers_are_exact(dtype):
    cases = [(x, y, x**y) for x in range(-100, 101) for y in range(24) if abs(x**y) < 2**24]
    cases += [(10, y, float(10**y)) for y in range(23 if dtype is np.float64 else 11)]
    x, y, expected = np.array(cases, dtype).T
    np.testing.assert_array_equal(expanded("power", x, y), expected)


@pytest.mark.parametrize("name", ["sin", "cos", "tanh", "erf"])
def test_bounded_functions_stay_within_one(name, dtype):
    peaks = np.arange(14)[:, None] * math.pi / 2
    offsets = np.linspace(-4, 4, 500) * math.sqrt(np.finfo(dtype).eps)
    x = np.concatenate([(peaks + offsets).ravel(), np.linspace(2, 25, 5000)]).astype(dtype)
    assert abs(expanded(name, x)).max() == 1


@every_function
def test_only_well_typed_arithmetic_of_the_same_width_is_left(name, dtype):
    x = Load(Tensor("x", from_numpy(np.dtype(dtype))))
    result = expand_elementary(OpCall(name, (x,) * OPERATORS[name].arity))
    calls = [node for node in postorder(result) if isinstance(node, OpCall)]
    assert all(tuple(a.dtype for a in c.args) in OPERATORS[c.op].signatures for c in calls)
    assert {call.dtype.itemsize for call in calls} <= {1, x.dtype.itemsize}
    left = [call for call in calls if call.op in EXPANDED]
    assert left == ([OpCall(name, (x,))] if name in ("sin", "cos", "tan") else [])


def test_the_cube_root_of_a_cube_is_exact(dtype):
    roots = np.arange(-255, 256, dtype=dtype) / 8
    np.testing.assert_array_equal(expanded("cbrt", roots * roots * roots), roots)


def test_other_operators_are_left_alone():
    n, x = Load(Tensor("n", "i32")), Load(Tensor("x", "f32"))
    for expr in (OpCall("power", (n, n)), OpCall("sqrt", (x,))):
        assert expand_elementary(expr) is expr


def test_a_deep_chain_expands_in_proportion():
    chain = x = Load(Tensor("x", "f32"))
    for _ in range(300):
        chain = OpCall("tanh", (chain,))
    one = len(list(postorder(expand_elementary(OpCall("tanh", (x,))))))
    assert len(list(postorder(expand_elementary(chain)))) <= 300 * one
