"""Proofs against what plain Python computes."""

import operator

import pytest

from loopfold.adt import Const, OpCall, Var
from loopfold.translators.analyses.polyhedra import proves
from loopfold.translators.analyses.sites import Loop

i = Var("i")


@pytest.mark.parametrize("mask", [0, 1, 7, -1, -2, -8])
@pytest.mark.parametrize(
    ("op", "meaning"), [("bitwise_and", operator.and_), ("bitwise_or", operator.or_)]
)
def test_a_mask_of_the_low_or_the_high_bits_is_known_exactly(op, meaning, mask):
    for value in range(-9, 10, 3):
        frames = (Loop(i, Const(value), Const(value + 1)),)
        masked = OpCall(op, (i, Const(mask)))
        assert proves(frames, OpCall("equal", (masked, Const(meaning(value, mask)))))


@pytest.mark.parametrize("first", ["minimum", "maximum"])
@pytest.mark.parametrize("last", ["minimum", "maximum"])
def test_bounds_with_several_candidates_are_known_exactly(first, last):
    pick = {"minimum": min, "maximum": max}
    start, stop = OpCall(first, (Const(1), Const(3))), OpCall(last, (Const(5), Const(7)))
    values = range(pick[first](1, 3), pick[last](5, 7))
    for value in range(8):
        is_missed = proves((Loop(i, start, stop),), OpCall("not_equal", (i, Const(value))))
        assert is_missed == (value not in values)
