"""Where a stand-in could pass for the real thing and does not, the answer is still Python's."""

import numpy as np
import pytest

import loopfold as lf
from tests.loopfold.jitting.agreement import assert_same, quietly


def writes_to_an_appended_0d_array(x):
    items = []
    for each in x:
        items.append(np.array(each))
    first = items[0]
    first += 100
    return np.array(items)


def writes_to_an_appended_read_only_array(x):
    items = []
    for each in x:
        items.append(np.broadcast_to(each, (2,)))
    items[0][0] = 1
    return np.array(items)


def counts_by_identity(x):
    total = 0
    for each in x:
        total += (each > 3) is np.True_
    return total


def loops_over_the_indices_of_a_list(x):
    for i, _ in np.ndindex([3, 20]):
        x[0] += i
    return x


CORNERS = {
    "0-d arrays in a list": lambda x: [np.array(each) for each in x],
    "a write to one of them": writes_to_an_appended_0d_array,
    "read-only arrays in a list": writes_to_an_appended_read_only_array,
    "longlongs in a list": lambda x: [np.longlong(int(each)) for each in x],
    "is np.True_": lambda x: np.all(x > 0) is np.True_,
    "two NumPy bools": lambda x: (x[0] > 0) is (x[1] > 0),
    "is in a loop": counts_by_identity,
    "a complex on the left": lambda x: (1j == x[0], (1j != x[0]) + (1j != x[1]), x[0] == 1j),  # noqa: SIM300
    "max of None": lambda x: max(item for item in (None, x[0])),
    "min of None": lambda x: min(item for item in (None, x[0])),
    "an infinite bound": lambda x: x[: np.inf],
    "ndindex of a list": loops_over_the_indices_of_a_list,
    "a sum of strings": lambda x: x[0] * len(sum(["a"], "")),
    "bools beside a huge int": lambda x: (x > 0) < 2**70,
    "complex of a 0-d array": lambda x: np.signbit(complex(x[0, ...], -0.0 * x[1]).imag),
}


def outcome(function, size):
    try:
        return quietly(function, np.arange(1.0, size))
    except (TypeError, ValueError, OverflowError) as error:
        return type(error)


@pytest.mark.parametrize("name", CORNERS)
def test_the_answer_or_the_error_is_pythons(name):
    jitted = lf.jit(CORNERS[name])
    for size in (90, 91, 92):
        assert_same(outcome(jitted, size), outcome(CORNERS[name], size))
