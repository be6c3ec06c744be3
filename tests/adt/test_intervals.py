from random import Random

import numpy as np
import pytest

from loopfold.adt import Const, OpCall, Tensor, Var
from loopfold.adt.intervals import (
    ANY_SIZE,
    constant_limit,
    counts_elements,
    interval_of,
    is_moderate,
    moderate_parts,
)

i, N = Var("i"), Var("N")
DATA = Tensor("A", "i64", (1,))[0]
OPS = ["add", "subtract", "multiply", "floor_divide", "remainder", "minimum", "maximum"]
OPS += ["left_shift", "right_shift", "bitwise_and", "bitwise_or", "bitwise_xor"]


def drawn(random, values, depth):
    """An expression, and the value that NumPy gives it."""
    if depth == 0:
        constant = random.choice([0, 1, -1, 3, -8, 70, 2**22, 2**62, -(2**63)])
        return random.choice([*values.items(), (Const(constant), constant)])
    op = random.choice(OPS)
    (a, x), (b, y) = (drawn(random, values, random.randrange(depth)) for _ in range(2))
    return OpCall(op, (a, b)), int(getattr(np, op)(np.int64(x), np.int64(y)))


def test_an_interval_holds_what_numpy_computes_at_any_size():
    random = Random(0)
    for _ in range(5000):
        values = {var: random.choice([0, 1, -1, 5, 2**40, -(2**40)]) for var in (i, N)}
        values[DATA] = random.choice([-3, 2**63 - 1, -(2**63)])
        with np.errstate(all="ignore"):
            expression, value = drawn(random, values, 3)
        low, high = interval_of(expression, {}, ANY_SIZE)
        assert low <= value <= high, (expression, values)


def test_a_negative_count_shifts_every_bit_out():
    assert interval_of(OpCall("left_shift", (5, -1)), {}).low <= np.left_shift(5, -1)


@pytest.mark.parametrize(
    ("index", "moderate"),
    [
        (2**21 * i + N, True),
        (2**22 * i, False),
        (i * N + 1, True),
        (i * i * i, False),
        (DATA + 1, False),
        (DATA % 8 + 1, True),
    ],
)
def test_moderate_indices(index, moderate):
    assert is_moderate(index) == moderate


def test_only_proofs_take_a_product_of_variables_to_be_a_size():
    assert i * N not in moderate_parts([i * N], {})
    assert counts_elements((i + 1) * N)
    assert not counts_elements((2**19 * i) * (2**19 * N))


@pytest.mark.parametrize(
    ("index", "limit"),
    [
        (OpCall("minimum", (8, N - 8 * i)), 8),
        ((OpCall("minimum", (8, N)) + 3) // 4, 2),
        (DATA % 5, 4),
        (N // 4096, None),
        (DATA, None),
    ],
)
def test_a_constant_limit_does_not_rest_on_the_largest_size(index, limit):
    assert constant_limit(index) == limit
