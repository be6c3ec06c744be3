from functools import partial
from random import Random

import numpy as np
import pytest

from loopfold.adt import DType
from loopfold.testing import random_arguments, run_as_python
from tests.backends.cuda.harness import parsed, run_on
from tests.backends.test_complex_and_half import REDUCING, assert_exact_operators, assert_functions

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
both = pytest.mark.parametrize("backend", ["cuda", "cupy"])


@both
@pytest.mark.parametrize("check", [assert_exact_operators, assert_functions])
def test_complex_operators(gpu, backend, check):
    check(partial(run_on, gpu, backend=backend), DType.C128, "blockIdx.x")


@both
def test_sums_across_blocks_and_threads(gpu, backend):
    program = parsed(REDUCING.format(outer="blockIdx.x", inner="threadIdx.x"))
    arguments = random_arguments(program, Random(1), max_size=40)
    expected = run_as_python(program, arguments)
    for name, actual in run_on(gpu, program, arguments, backend).items():
        np.testing.assert_array_equal(actual, expected[name], strict=True)
