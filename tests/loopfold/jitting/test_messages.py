"""A refusal names the user's own file and line, the cause, and what to change."""

import collections
import heapq
import inspect
import re
import runpy
import statistics

import numpy as np
import pytest

import loopfold as lf

X = np.arange(12.0).reshape(3, 4)
INNER = "Tracer|Number|Either|StandIn|Picked|View|NumPyName|Built|masked|<locals>|subok|iterable"


class Thing:
    __module__ = "pandas.core"

    def __array__(self, dtype=None, copy=None):
        return X

    def mean(self):
        return 1.0


def counts(x):
    global X
    X = x


THING, QUEUE, SEEN = Thing(), collections.deque(), set()
CAUSES = [
    (lambda x: x + np.random.rand(), "it calls np.random.rand.*pass in the result"),
    (lambda x: print(x), "it calls print"),
    (lambda x: x[x > 0], "a mask selects.*np.where"),
    (lambda x: np.unique(x), "numpy.unique is not traced"),
    (lambda x: x.tolist(), r"\.tolist is not traced"),
    (lambda x: f"{x[0, 0]:.2f}", "formatting needs the values"),
    (lambda x: np.bincount(x[0].astype(int)), "give minlength="),
    (lambda x: x.astype(np.longdouble), "convert it with astype"),
    (lambda x: np.zeros(3, like=x) + x[:, 0], r"`np.zeros\(3, like=x\)` is not traced with like="),
    (lambda x: np.r_["0,2", x[0], x[1]], "only without a string"),
    (lambda x: x + memoryview(x).nbytes, "it calls memoryview"),
    (lambda x: x.__array_interface__, r"\.__array_interface__ is not traced"),
    (lambda x: x + (1).__add__(2), r"`\(1\).__add__.*` is not traced"),
    (lambda x: np.asarray(np.sin), "no type object"),
    (lambda x: np.apply_along_axis(np.sum, 0, x), "apply_along_axis is not traced"),
    (lambda x: x * THING, "a Thing is used as an array; pass a NumPy array"),
    (lambda x: x * THING.mean(), "THING is a Thing; pass a NumPy array"),
    (
        lambda x: x * statistics.mean([1]),
        r"a library .* `statistics.mean\(\[1\]\)`",
    ),
    (lambda x: heapq.heappush([], x), "it calls heapq.heappush"),
    (lambda x: QUEUE.append(x), r"\.append of QUEUE"),
    (lambda x: SEEN.add(1), "it changes the set SEEN"),
    (lambda x: setattr(Thing, "last", None), r"it sets \.last of Thing"),
    (lambda x: np.sum if x[0, 0] else lambda: 0, "a new function"),
    (lambda x: "ab"[0 if x[0, 0] else True], "Python needs"),
    (lambda x: b"%d" % len(x) + x.tobytes(), r"\.tobytes is not traced"),
]


def message_of(function):
    with pytest.raises(lf.Refused) as caught:
        lf.jit(function, strict=True)(X.copy())
    return str(caught.value)


@pytest.mark.parametrize(("function", "cause"), CAUSES)
def test_a_message_is_in_the_users_terms(function, cause):
    place, _, reason = message_of(function).partition(f"line {function.__code__.co_firstlineno}: ")
    assert place.endswith(f"{__file__}, ") and re.search(cause, reason) and "; " in reason
    assert not re.search(INNER, reason)


def test_the_line_is_that_of_a_helper_in_another_file(tmp_path):
    (tmp_path / "helpers.py").write_text("def shown(x):\n    y = x + 1\n    print(y)\n")
    shown = runpy.run_path(str(tmp_path / "helpers.py"))["shown"]
    assert f"{tmp_path / 'helpers.py'}, line 3: it calls print" in message_of(lambda x: shown(x))
    line = inspect.getsourcelines(counts)[1] + 2
    assert f"{__file__}, line {line}: it assigns to the global X" in message_of(lambda x: counts(x))


def test_an_error_that_numpy_raises_too_is_quoted():
    assert "ValueError: " in lf.trace(lambda x: x + x.T, X).failure().reason
