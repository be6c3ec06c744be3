"""A captured loop of steps is a loop of launches."""

import numpy as np
import pytest

import loopfold as lf
from tests.translators.tactics import steppers


@pytest.mark.parametrize("name", ["elimination", "constants_of_the_step", "accumulated_products"])
@pytest.mark.slow
def test_steps_give_numpys_bits(gpu, name):
    stepper, u = getattr(steppers, name), np.random.default_rng(0).random((23, 22))
    ours = gpu.asarray(u.copy())
    result, expected = lf.jit(stepper, strict=True)(ours, 20), stepper(u, 20)
    np.testing.assert_array_equal(ours.get(), u)
    if expected is not None:
        np.testing.assert_array_equal(result.get(), expected)
