import pytest

import loopfold as lf
from tests.backends.control_flow import (
    CASES,
    FAULTY,
    FAULTY_ARGUMENTS,
    as_python,
    faulty,
    with_kinds,
)
from tests.backends.cuda.harness import assert_matches

GRID, ONE_BLOCK = ("blockIdx.x", "threadIdx.x"), ("threadIdx.y", "threadIdx.x")
IN_ONE_BLOCK = ["until small", "each row until small", "in the body"]


def ways(names):
    return [(name, GRID) for name in names] + [(n, ONE_BLOCK) for n in names if n in IN_ONE_BLOCK]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "kinds"), ways(CASES))
def test_it_computes_what_its_text_does(gpu, name, kinds):
    text, arguments = CASES[name]
    for backend in ("cuda", "cupy"):
        assert_matches(gpu, with_kinds(text, *kinds), arguments, backend, as_python(text))


@pytest.mark.parametrize(("name", "kinds"), ways(FAULTY))
def test_a_while_stops_after_a_fault(gpu, name, kinds):
    arguments = {name: gpu.asarray(array) for name, array in FAULTY_ARGUMENTS.items()}
    assert "lies outside A" in str(lf.run(faulty(name, *kinds), arguments, "cuda").failure())
