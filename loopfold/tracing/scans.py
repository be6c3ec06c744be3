"""Running sums, products and extrema."""

from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from loopfold.adt.index import product
from loopfold.tracing.layouts import numpy_order
from loopfold.tracing.recording import Recording, element_type
from loopfold.tracing.rules import RULES, as_view
from loopfold.tracing.symbolic_numbers import pinned
from loopfold.tracing.views import View


def _running(name: str, recording: Recording, a: Any, axis: Any = None) -> View:
    view = as_view(recording, a)
    axis = None if axis is None else normalize_axis_index(pinned(axis), view.ndim)
    shape = (product(view.shape),) if axis is None else view.shape
    function = partial(getattr(np, name), axis=axis)
    dtype = element_type(function(np.zeros((1,) * view.ndim, view.dtype.numpy)).dtype)
    result = recording.empty(dtype, shape, numpy_order(recording.symbols, shape, function, view))
    recording.call(name, [view], [result], axis=axis)
    return result


RULES[np.cumsum], RULES[np.cumprod] = partial(_running, "cumsum"), partial(_running, "cumprod")
