"""Functions that rearrange an array."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from loopfold.translators.frontends.tracing.numbers import pinned
from loopfold.translators.frontends.tracing.recording import Recording
from loopfold.translators.frontends.tracing.rules import as_view, traces
from loopfold.translators.frontends.tracing.views import View
from loopfold.translators.frontends.tracing.views import axis as own_axis


@traces(np.transpose)
def transpose(recording: Recording, a: Any, axes: Any = None) -> View:
    """The view with its axes in the given order."""
    view = as_view(recording, a)
    order = (
        range(view.ndim)[::-1] if axes is None else normalize_axis_tuple(pinned(axes), view.ndim)
    )
    if len(order) != view.ndim:
        raise ValueError("axes don't match array")
    if not view.shape:
        return view
    return view.through(
        [view.shape[old] for old in order],
        [view.strides[old] for old in order],
        tuple(own_axis(order.index(old)) for old in range(view.ndim)),
    )
