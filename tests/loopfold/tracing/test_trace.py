"""The programs that `trace` gives."""

import functools
import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from returns.result import Success

import loopfold as lf
from benchmarks.workloads import WORKLOADS
from loopfold.adt import Map, Store, postorder
from loopfold.testing import run_as_python


def signature(function, *args):
    return str(lf.trace(function, *args).unwrap()).splitlines()[0]


@pytest.mark.parametrize("name", WORKLOADS)
def test_workloads_verify_and_print_back(name):
    function, make_args = WORKLOADS[name]
    program = lf.trace(function, *make_args(np.random.default_rng(0), 0.01)).unwrap()
    assert lf.verify(program) == lf.parse(str(program)) == Success(program)


def test_one_nest_and_one_store_an_operation():
    program = lf.trace(lambda x, b: np.exp(x + b) * 2, np.ones((5, 3)), np.ones(3)).unwrap()
    nests = [statement for statement in program.body if isinstance(statement, Map)]
    assert [sum(isinstance(node, Store) for node in postorder(n)) for n in nests] == [1, 1, 1]


def test_a_leading_size_is_a_symbol_unless_it_is_needed():
    x = np.ones((4, 3), np.float32)
    assert "x: f32[N, 3], b: f32[3]" in signature(lambda x, b: x + b, x, x[0])
    assert "x: f32[3, 3]" in signature(lambda x: x + x.T, x[:3])
    assert "x: f32[4, 3]" in signature(lambda x: x * len(range(len(x))), x)
    assert "Strided[f32[N, 4], 1, N]" in signature(lambda x: x + 1, x.T)


def test_an_argument_that_is_written_is_in_out():
    def double(x):
        x *= 2
        return x

    assert signature(double, np.ones(3)) == "def double(x: InOut[f64[N]]):"


def test_names_do_not_clash():
    def function(i, N, out, t0, range):
        return (i + N) * out - t0 / range

    args = dict(
        zip(["i", "N", "out", "t0", "range_1"], np.arange(1.0, 16).reshape(5, 3), strict=True)
    )
    program = lf.trace(function, *args.values()).unwrap()
    assert lf.parse(str(program)) == Success(program)
    np.testing.assert_array_equal(lf.run(program, args).unwrap()["out_1"], function(*args.values()))


def test_a_refusal_names_the_line():
    def function(x):
        return x * len(str(x[0]))

    refusal = lf.trace(function, np.ones(3)).failure()
    assert refusal.line == function.__code__.co_firstlineno + 1
    assert "str()" in refusal.reason


ENDS = st.none() | st.integers(-8, 8)
SLICES = st.builds(slice, ENDS, ENDS, st.sampled_from([None, 2, 3, -1, -2]))


@settings(max_examples=50)
@given(SLICES, SLICES, st.integers(2, 9))
def test_slices_are_right_at_every_size_that_the_program_assumes(first, second, size):
    program = lf.trace(lambda x: x[first][second] + 1, np.ones(size)).unwrap()
    assert lf.verify(program) == Success(program)
    assumed = [n for n in range(12) if all(eval(str(f), {"N": n}) for f in program.assumes)]
    assert size in assumed
    for x in (np.arange(float(n)) for n in assumed):
        np.testing.assert_array_equal(run_as_python(program, {"x": x})["out"], x[first][second] + 1)


def test_limits_on_sizes_come_in_the_order_of_their_names():
    """An order that went by addresses would hide a kernel on disk from the next process."""

    def function(*arrays):
        return arrays[0][: sum_of_rows(arrays) * 2**20] + 1

    def sum_of_rows(arrays):
        return functools.reduce(operator.add, (x.shape[0] for x in arrays))

    program = lf.trace(function, *(np.ones(5000 + n) for n in range(6))).unwrap()
    limited = [fact.args[0].name for fact in program.assumes if fact.op == "less_equal"]
    assert len(limited) == 6
    assert limited == sorted(limited)


def test_carried_items_come_in_the_same_order_in_every_trace():
    def function(x):
        state = [[float(n)] for n in range(8)]
        for value in x:
            for n, item in enumerate(state):
                item[0] = item[0] * n + value
        return sum(item[0] for item in state)

    assert len({lf.trace(function, np.ones(100)).unwrap() for _ in range(4)}) == 1
