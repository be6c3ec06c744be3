from itertools import product

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from loopfold.backends.evaluator.affine import COMPARISONS, Affine, apply, decided_slab

small = st.integers(-9, 9)
axes = st.builds(lambda start, n: range(start, start + n), st.integers(0, 3), st.integers(1, 5))
boxes = st.tuples(axes, axes)
formulas = st.builds(Affine, small, st.tuples(small, small))
OPS = ["add", "subtract", "multiply", "floor_divide", "remainder", "minimum", "maximum"]


def table(index, box):
    base, steps = index if isinstance(index, Affine) else (index, (0, 0))
    values = [base + np.dot(steps, point) for point in product(*box)]
    return np.reshape(values, [len(axis) for axis in box])


@settings(max_examples=200)
@given(st.sampled_from([*OPS, *COMPARISONS]), formulas | small, formulas | small, boxes)
def test_a_formula_has_numpys_value_at_every_point(op, a, b, box):
    result = apply(op, [a, b], box)
    assert result is not None or op not in ("add", "subtract")
    if result is not None:
        expected = getattr(np, op)(table(a, box), table(b, box))
        np.testing.assert_array_equal(table(result, box), expected)


@settings(max_examples=200)
@given(formulas, boxes)
def test_a_cut_settles_half_the_box_wherever_some_cut_would(index, box):
    holds = table(index, box) >= 0

    def settles_half(axis, place):
        parts = np.split(holds, [place], axis)
        return any(2 * part.size >= holds.size and part.min() == part.max() for part in parts)

    cuts = [(axis, place) for axis in (0, 1) for place in range(1, len(box[axis]))]
    good = [cut for cut in cuts if settles_half(*cut) and holds.min() != holds.max()]
    assert decided_slab(index, box) in (good or [None])
