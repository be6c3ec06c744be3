from fractions import Fraction

import numpy as np
import pytest

import loopfold as lf

DOT = """
def dot(A: f64[N], B: f64[N], S: InOut[f64]):
    for i in range(N):
        S[()] {}
"""
# The product is not a float, so each way of rounding shows.
GIVEN = {"A": np.array([0.1]), "B": np.array([10.0]), "S": np.array(-1.0)}
ROUNDED_ONCE = float(Fraction(0.1) * 10 - 1)


def dot(update="+= A[i] * B[i]"):
    return lf.parse(DOT.format(update)).unwrap()


@pytest.mark.parametrize("backend", ["numpy", "llvm"])
def test_only_the_step_fuses_a_multiply(backend):
    assert lf.run(dot(), GIVEN, backend).unwrap()["S"] == 0
    fused = lf.fuse_multiply_add("S")(dot()).unwrap()
    assert lf.run(fused, GIVEN, backend).unwrap()["S"] == ROUNDED_ONCE


@pytest.mark.parametrize(
    ("update", "sign"), [("= A[i] * B[i] - 1.0", 1), ("= 1.0 - A[i] * B[i]", -1)]
)
def test_a_difference_is_fused_too(update, sign):
    fused = lf.fuse_multiply_add("S")(dot(update)).unwrap()
    assert lf.run(fused, GIVEN, "llvm").unwrap()["S"] == sign * ROUNDED_ONCE


@pytest.mark.parametrize("step", [lf.vectorize("i"), lf.parallel("i"), lf.rfactor("i")])
def test_a_fused_sum_may_still_be_regrouped(step):
    program = lf.seq(lf.fuse_multiply_add("S"), step)(dot()).unwrap()
    a = np.arange(1000.0)
    assert lf.run(program, {**GIVEN, "A": a, "B": a}, "llvm").unwrap()["S"] == a @ a - 1


@pytest.mark.parametrize("update", ["= fma(A[i], B[i], S[()])", "= ordered(S[()] + A[i] * B[i])"])
def test_a_written_fma_and_a_marked_sum_keep_their_order(update):
    program = dot(update)
    for each in (program, lf.fuse_multiply_add("S")(program).value_or(program)):
        assert lf.vectorize("i")(each).failure().witness.tensor == "S"


def test_it_refuses_where_there_is_nothing_to_fuse():
    assert "no store to S" in lf.fuse_multiply_add("S")(dot("+= A[i]")).failure().reason
