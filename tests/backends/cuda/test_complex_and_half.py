from functools import partial
from random import Random

import numpy as np
import pytest

import loopfold as lf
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
@pytest.mark.parametrize("dtype", ["c8", "f2"])
def test_jit_with_a_scalar_a_sum_and_a_call(gpu, backend, dtype):
    def function(x, scale):
        y = x[:, ::2] * scale
        y.real[0] = 1
        return y.sum(1), np.sort(y).real + 1

    x = np.arange(24).reshape(4, 6).astype(dtype)
    scale = x[0, 2] * (1j if dtype == "c8" else 1)
    results = lf.jit(function, backend=backend, strict=True)(gpu.asarray(x), scale)
    for actual, expected in zip(results, function(x, scale), strict=True):
        np.testing.assert_array_equal(actual.get(), expected, strict=True)


@both
def test_sums_across_blocks_and_threads(gpu, backend):
    program = parsed(REDUCING.format(outer="blockIdx.x", inner="threadIdx.x"))
    arguments = random_arguments(program, Random(1), max_size=40)
    expected = run_as_python(program, arguments)
    for name, actual in run_on(gpu, program, arguments, backend).items():
        np.testing.assert_array_equal(actual, expected[name], strict=True)
