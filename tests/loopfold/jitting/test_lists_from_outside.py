"""Captured loops that append to a list which the caller has."""

import copy
from types import SimpleNamespace

import numpy as np
import pytest

import loopfold as lf
from tests.loopfold.jitting.agreement import assert_same, quietly


def each_step(x, state):
    state.losses.append("start")
    for step in range(len(x)):
        x[step] /= 2
        state.losses.append(x[step] + 1)
        state.others.append(step)
    state.losses.append("end")


def copies(x, state):
    for _ in range(len(x)):
        x += 1
        state.losses.append(x.copy())


def until_small(x, state):
    for value in x:
        state.losses.append(abs(value))
        if state.losses[-1] < 0.1:
            break


def some_steps(x, state):
    for a in x:
        for b in x:
            if a > b:
                state.losses.append(a - b)
    for a in x[len(x) - 20 :]:
        state.losses.append(-a)


def two_buffers(x, state):
    a, b = x.copy(), x * 2
    for _ in range(len(x)):
        a += b[::-1] / 4
        state.losses.append(a[0])
        a, b = b, a


def reads_the_step_before(x, state):
    for value in x:
        state.losses.append(state.losses[-1] + value)


def reads_after_some_steps(x, state):
    for value in x:
        if value > 0:
            state.losses.append(value)
        x[0] += state.losses[-1]


def measures(x, state):
    for place in range(len(x)):
        x[place] = len(state.losses)
        state.losses.append(1.0)
    return state.losses[-2], len(state.losses)


def keeps_what_it_changes(x, state):
    for _ in range(len(x)):
        x += 1
        state.losses.append(x)


def keeps_a_new_array_and_changes_it(x, state):
    for _ in range(len(x)):
        x = x + 1
        state.losses.append(x)
    x[0] = 9


def extends_too(x, state):
    for value in x:
        state.losses.append(value)
        state.losses.extend([1, 2])


CAPTURED = each_step, copies, until_small, some_steps, two_buffers
OTHERS = (
    *(reads_the_step_before, reads_after_some_steps, measures, keeps_what_it_changes),
    *(keeps_a_new_array_and_changes_it, extends_too),
)


@pytest.mark.parametrize("function", CAPTURED + OTHERS)
def test_the_list_ends_as_in_python(function):
    jitted = lf.jit(function)
    for size, is_one_list in [(20, False), (20, False), (23, False), (20, True), (0, False)]:
        x, losses = np.random.default_rng(size).integers(-8, 9, size) / 4, [0.5, 0.25]
        ours = x, SimpleNamespace(losses=losses, others=losses if is_one_list else [])
        theirs = copy.deepcopy(ours)
        for _ in range(2 if size or function in CAPTURED else 0):
            assert_same(quietly(jitted, *ours), function(*theirs))
            assert_same((ours[0], vars(ours[1])), (theirs[0], vars(theirs[1])))


@pytest.mark.parametrize("function", CAPTURED)
def test_the_loop_is_captured(function):
    state = SimpleNamespace(losses=[], others=[])
    assert "unrolled:" not in (report := lf.jit(function).explain(np.ones(3000), state))
    assert report.startswith(function.__name__) or "checks its numbers" in report
    assert "runs in Python" not in report


def test_an_error_leaves_the_items_of_the_steps_before_it():
    def gather(x, places, found):
        for place in places:
            found.append(x[place])

    found = []
    with pytest.raises(IndexError):
        lf.jit(gather)(np.arange(20.0), np.arange(30), found)
    assert found == list(range(20))
