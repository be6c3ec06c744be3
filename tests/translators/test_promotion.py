import itertools

import numpy as np
import pytest

from loopfold.adt import OPERATORS, Const, Refused, fold
from loopfold.adt.dtypes import DType
from loopfold.translators.promotion import Weak, apply_ufunc, common_type

TYPED = [dtype.numpy.type(3) for dtype in DType]
TYPED += [np.int8(-128), np.int64(-1), np.uint64(2**64 - 1), np.int64(2**63 - 1), np.uint64(2**63)]
LITERALS = [True, 2, -1, 300, 2**63, 2**70, 0.1, 2j]


def as_operand(number):
    if not isinstance(number, np.generic):
        return number
    return Const(number.item(), next(dtype for dtype in DType if dtype.numpy == number.dtype))


def value_of(expression):
    def combine(node, operands):
        if isinstance(node, Const):
            return node.dtype.numpy.type(node.value)
        row = OPERATORS[node.op]
        assert tuple(arg.dtype for arg in node.args) in row.signatures
        return np.asarray(row.function(*operands))[()]

    return fold(expression, combine)


def check(ufunc, numbers, operands):
    with np.errstate(all="ignore"):
        try:
            expected = ufunc(*numbers)
        except (TypeError, OverflowError, ValueError):
            return
        if expected.dtype.kind == "c" and ufunc in (np.maximum, np.rint):
            with pytest.raises(Refused, match=f"no operator for {ufunc.__name__} of c"):
                apply_ufunc(ufunc, operands)
        else:
            actual = value_of(apply_ufunc(ufunc, operands))
            np.testing.assert_array_equal(actual, expected, strict=True, err_msg=repr(numbers))


@pytest.mark.parametrize(
    "name",
    [
        "add",
        "subtract",
        "divide",
        "floor_divide",
        "power",
        "maximum",
        "arctan2",
        "less",
        "equal",
        "greater_equal",
        "logical_and",
        "bitwise_or",
        "right_shift",
    ],
)
def test_two_operands_get_numpys_type_and_value(name):
    for a, b in itertools.product(TYPED, TYPED + LITERALS):
        for pair in ((a, b), (b, a)):
            check(getattr(np, name), pair, [as_operand(number) for number in pair])


@pytest.mark.parametrize(
    "name",
    [
        "negative",
        "positive",
        "absolute",
        "fabs",
        "square",
        "sqrt",
        "floor",
        "rint",
        "isnan",
        "isfinite",
        "invert",
    ],
)
def test_one_operand_gets_numpys_type_and_value(name):
    for number in TYPED:
        check(getattr(np, name), [number], [as_operand(number)])


@pytest.mark.parametrize("ufunc", [np.multiply, np.divide, np.less])
def test_a_weak_operand_is_typed_like_a_literal(ufunc):
    for typed, weak in itertools.product(TYPED, [Const(2), Const(-1), Const(0.1, "f64")]):
        check(ufunc, (typed, weak.value), [as_operand(typed), Weak(weak)])


def test_common_type_is_that_of_where():
    for a, b in itertools.product(TYPED, [*TYPED, True, 2, 0.1]):
        assert common_type([as_operand(a), as_operand(b)]).numpy == np.where(True, a, b).dtype


def test_what_numpy_rejects_is_refused():
    with pytest.raises(Refused, match="300 does not fit in i8"):
        apply_ufunc(np.add, [Const(1, "i8"), 300])
    with pytest.raises(Refused, match="no subtract for bool and bool"):
        apply_ufunc(np.subtract, [Const(True, "bool"), True])
