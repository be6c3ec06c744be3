"""The derivatives of random programs, against central differences of the oracle."""

from random import Random

import numpy as np
import pytest

import loopfold as lf
from loopfold.testing import random_arguments, random_program
from tests.translators.derivatives import overwriting
from tests.translators.derivatives.differences import check, on, with_loss


def slow(values):
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]


@pytest.mark.parametrize("first", [0, *slow(range(4, 56, 4))])
def test_programs_that_overwrite_their_values(first):
    seeds = range(first, first + 4)
    programs = ((overwriting.draw(Random(seed)), overwriting.arguments(seed)) for seed in seeds)
    assert sum(check(*drawn, overwriting.INPUTS) for drawn in programs) >= 8


@pytest.mark.parametrize("backend", ["numpy", *slow(["llvm"])])
@pytest.mark.parametrize("seed", [200, *slow(range(201, 208))])
def test_they_are_scheduled_and_run_like_any_other(seed, backend):
    program = overwriting.draw(Random(seed), 7)
    assert check(program, overwriting.arguments(seed), overwriting.INPUTS, run=on(backend))


@pytest.mark.parametrize("seed", [301, *slow([300, 302, 304, 305, 307, 308])])
def test_a_derivative_reads_back_and_has_a_derivative(seed):
    first = lf.differentiate(overwriting.draw(Random(seed), 7), "loss", ("U", "a")).unwrap()
    assert lf.parse(str(first)).unwrap() == first
    check(first, overwriting.arguments(seed), overwriting.INPUTS, of="a_grad")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("first", [0, *slow(range(10, 100, 10))])
def test_chains_of_maps_stencils_and_reductions(first):
    telling = 0
    for seed in range(first, first + 10):
        program = with_loss(random_program(Random(seed), dtypes=["f64"]))
        arguments, rng = (
            random_arguments(program, Random(seed), max_size=4),
            np.random.default_rng(seed),
        )
        wrt = [p.tensor.name for p in program.params if p.mode != "out" and p.tensor.dtype == "f64"]
        arguments |= {
            name: arguments[name] + rng.normal(size=np.shape(arguments[name])) for name in wrt
        }
        telling += check(program, arguments, wrt)
    assert telling >= 4
