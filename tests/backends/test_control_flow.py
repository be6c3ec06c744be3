import pickle

import numpy as np
import pytest

import loopfold as lf
from loopfold.testing import run_as_python
from tests.backends.control_flow import (
    CASES,
    FAULTY,
    FAULTY_ARGUMENTS,
    SHIFTED,
    A,
    as_python,
    faulty,
    with_kinds,
)

WAYS = [
    ("numpy", ()),
    ("llvm", ()),
    ("llvm", ("parallel", "vector")),
    ("llvm", ("vector", "range")),
]


@pytest.mark.parametrize(("backend", "kinds"), WAYS)
@pytest.mark.parametrize("name", CASES)
def test_it_computes_what_its_text_does(name, backend, kinds):
    text, arguments = CASES[name]
    outputs = lf.run(with_kinds(text, *kinds), arguments, backend).unwrap()
    np.testing.assert_equal(dict(outputs), run_as_python(as_python(text), arguments))


@pytest.mark.parametrize("name", CASES)
def test_it_prints_pickles_and_runs_in_the_oracle(name):
    text, arguments = CASES[name]
    program = with_kinds(text)
    assert lf.parse(str(program)).unwrap() == program == pickle.loads(pickle.dumps(program))
    expected = run_as_python(as_python(text), arguments)
    np.testing.assert_equal(run_as_python(program, arguments), expected)


@pytest.mark.parametrize(("backend", "kinds"), WAYS)
@pytest.mark.parametrize("name", FAULTY)
def test_a_while_stops_after_a_fault(name, backend, kinds):
    assert "lies outside A" in str(
        lf.run(faulty(name, *kinds), FAULTY_ARGUMENTS, backend).failure()
    )


def test_integers_follow_the_sizes_and_are_given_by_name():
    kernel = lf.build(with_kinds(SHIFTED), "llvm").unwrap()
    assert [size.name for size in kernel.sizes] == ["N", "M", "rows", "shift"]
    by_name, unchecked = np.zeros((2, 2, 37), int)
    kernel(A, by_name, shift=2)
    kernel.unchecked([A, unchecked], [5, 37, 2, 2])
    assert (by_name == unchecked).all() and (by_name[:, :-2] == A[:2, 2:]).all()
    for given, reason in [({}, "give it by name"), ({"shift": -(2**41)}, "too large")]:
        with pytest.raises(lf.Refused, match=reason):
            kernel(A, by_name, **given)
    assert "give it by name" in str(lf.run(kernel.program, {"A": A, "rows": 1}).failure())
