"""Each row of the operator table has its derivative checked, or is known to have none."""

import numpy as np
import pytest

import loopfold as lf
from loopfold.adt import OPERATORS, OpCall, Param, Program, Store, Tensor
from loopfold.testing import run_as_python

POINTS = [(0.3, 0.7, -1.2), (-0.6, 0.25, 0.4), (2.6, -1.7, 0.9), (-3.3, -2.1, 1.5), (1.4, 2.2, 0.1)]
REAL = {
    name: signature
    for name, row in OPERATORS.items()
    for signature, result in sorted(row.signatures.items(), key=lambda pair: pair[0][-1].itemsize)
    if result.kind == signature[-1].kind == "f"
}


def test_just_the_rows_from_real_floats_to_a_real_float_have_one():
    assert {name for name, row in OPERATORS.items() if row.pullback} == REAL.keys()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", REAL)
def test_the_derivative_is_the_slope_of_the_rows_own_function(name):
    operands = [Tensor(f"x{place}", dtype) for place, dtype in enumerate(REAL[name])]
    value = OpCall(name, tuple(x[()] for x in operands))
    y, floats = Tensor("y", value.dtype), [x for x in operands if x.dtype.kind == "f"]
    program = Program("f", (*map(Param, operands), Param(y, "out")), [Store(y, (), value)])
    derivative = lf.differentiate(program, "y", [x.name for x in floats]).unwrap()
    function = (lambda x: x) if name in ("f16", "f32", "f64") else OPERATORS[name].function
    compared = 0
    for point in POINTS:
        pairs = zip(operands, point, strict=False)
        given = {x: x.dtype.numpy.type(n if x in floats else n > 0) for x, n in pairs}
        if np.isnan(function(*given.values())):
            continue
        results = run_as_python(derivative, {x.name: n for x, n in given.items()})
        for x in floats:
            low, high = ({**given, x: np.float64(given[x]) + step} for step in (-1e-6, 1e-6))
            slope = (function(*high.values()) - function(*low.values())) / 2e-6
            assert results[f"{x.name}_grad"] == pytest.approx(slope, rel=1e-6, abs=1e-8)
            compared += 1
    assert compared >= 2 * len(floats)
