"""Random well-typed DAGs: the printed text reads back as the DAG, and computes what it does."""

import operator
from random import Random

import numpy as np
import pytest
from returns.result import Success

import loopfold as lf
from loopfold.adt import (
    OPERATORS,
    Const,
    DType,
    If,
    Load,
    Map,
    OpCall,
    Param,
    Program,
    Store,
    Tensor,
    Var,
    postorder,
)
from loopfold.testing import random_arguments, run_as_python

INPUTS = {dtype: Tensor(f"A_{dtype}", dtype, (4,)) for dtype in DType}
SCALARS = {dtype: Tensor(f"x_{dtype}", dtype) for dtype in DType}
# These two names hide operators.
SCALARS |= {DType.F32: Tensor("exp", DType.F32), DType.I32: Tensor("maximum", DType.I32)}
LOOP = Var("i")
# On complex scalars, these signs differ from the ufuncs.
ON_SCALARS = {
    "multiply": "mul",
    "less": "lt",
    "less_equal": "le",
    "greater": "gt",
    "greater_equal": "ge",
}
GIVING = {dtype: {} for dtype in DType}
for row in OPERATORS.values():
    for operand_types, result in row.signatures.items():
        GIVING[result].setdefault(row.name, []).append(operand_types)


def constant(random, dtype):
    if dtype.kind == "c":
        return Const(complex(*(constant(random, dtype.real).value for _ in "xy")), dtype)
    if dtype.kind == "f":
        edges = [0.0, -0.0, 0.1, -2.5, 1e-45, 3.4028235e38, 1e300, np.inf, -np.inf, np.nan, -np.nan]
        return Const(random.choice([*edges, random.uniform(-9, 9)]), dtype)
    if dtype.kind == "b":
        return Const(random.random() < 0.5, dtype)
    limits = np.iinfo(dtype.numpy)
    return Const(random.choice([0, 1, 2, 3, max(-2, limits.min), limits.min, limits.max]), dtype)


def expression(random, dtype, depth, made):
    if depth == 0 or random.random() < 0.15:
        leaves = [constant(random, dtype), Load(INPUTS[dtype], (LOOP,)), Load(SCALARS[dtype])]
        shared = [node for node in made if node.dtype == dtype]
        return random.choice(leaves + [LOOP] * 3 * (dtype == "i64") + shared[-2:])
    names = list(GIVING[dtype])
    op = random.choice(names + [name for name in names if OPERATORS[name].symbol] * 2)
    choices = GIVING[dtype][op]
    types = random.choice(choices + [t for t in choices if t[0] in ("i64", "bool")] * 4)
    made.append(OpCall(op, tuple(expression(random, t, depth - 1, made) for t in types)))
    return made[-1]


def value_of(node, arguments, i):
    match node:
        case Const(value, dtype):
            return dtype.numpy.type(value)
        case Var():
            return np.int64(i)
        case Load(tensor, indices):
            return arguments[tensor.name][(i,) * len(indices)]
    operands = [value_of(arg, arguments, i) for arg in node.args]
    if node.args[0].dtype.kind == "c" and node.op in ON_SCALARS:
        return getattr(operator, ON_SCALARS[node.op])(*operands)
    return np.asarray(OPERATORS[node.op].function(*operands))[()]


def check(seed):
    random = Random(seed)
    dtype = random.choice([*DType, DType.I64, DType.I64, DType.BOOL])
    value = expression(random, dtype, random.randrange(1, 5), [])
    output = Tensor("C", dtype, (4,))
    store = Store(output, (LOOP,), value)
    body = [store, If(expression(random, DType.BOOL, 2, []), [store])]
    params = [*map(Param, [*INPUTS.values(), *SCALARS.values()]), Param(output, "out")]
    program = Program("f", params, [Map(LOOP, 0, 4, "serial", body)])
    assert lf.parse(str(program)) == Success(program)

    calls = [node for node in postorder(value) if isinstance(node, OpCall)]
    if any(
        call.op in DType.__members__.values()
        and call.args[0].dtype.kind == "f"
        and call.dtype.kind in "iu"
        for call in calls
    ):
        return False  # Unspecified out of range.
    arguments = random_arguments(program, random)
    try:
        with np.errstate(all="ignore"):
            expected = np.array([value_of(value, arguments, i) for i in range(4)])
        actual = run_as_python(str(program), arguments)["C"]
    except (
        ArithmeticError,
        ValueError,
    ):  # Python's `i // 0`, a failed check, and an integer to a negative power.
        return False
    np.testing.assert_array_equal(actual, expected, strict=True, err_msg=str(program))
    return True


@pytest.mark.slow
@pytest.mark.parametrize("batch", range(4))
def test_printed_text_reads_back_and_computes_the_same(batch):
    assert sum(check(seed) for seed in range(100 * batch, 100 * batch + 100)) > 50
