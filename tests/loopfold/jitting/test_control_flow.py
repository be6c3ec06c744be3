import copy

import numpy as np
import pytest

import loopfold as lf
from tests.loopfold.jitting.agreement import assert_same
from tests.loopfold.jitting.looping import SAMPLES


def outcome(function, args):
    """The result or the type of the error, the arguments afterwards, and which it returned."""
    args = copy.deepcopy(args)
    try:
        result = function(*args)
    except lf.Refused:
        raise
    except Exception as error:
        result = type(error)
    parts = result if type(result) is tuple else (result,)
    return result, args, [x is y for x in parts for y in args if type(y) is np.ndarray]


@pytest.mark.parametrize("name", SAMPLES)
def test_it_compiles_and_means_what_python_does(name):
    function, calls = SAMPLES[name]
    jitted = lf.jit(function, strict=True)
    for args in calls:
        assert_same(outcome(jitted, args), outcome(function, args))
