"""The helpers by which libraries such as SciPy ask what kind of array they have.

Their answers depend only on classes and modules, so they are asked about models of the arrays.
"""

from typing import Any

import numpy as np

from loopfold.adt import Refused
from loopfold.tracing.containers import map_leaves
from loopfold.tracing.object_stand_in import module_of
from loopfold.tracing.plain_data import is_immutable
from loopfold.tracing.symbolic_numbers import Number
from loopfold.tracing.tracer import Tracer

_HELPERS = "array_api_compat.common._helpers"
_OF_FLAGS = "is_writeable_array"


def asks_for_a_kind(function: Any) -> bool:
    """Whether a function is one of these helpers."""
    name = getattr(function, "__name__", "")
    is_question = name == "array_namespace" or (name.startswith("is_") and name != _OF_FLAGS)
    return is_question and str(function.__module__).endswith(_HELPERS)


def answer(function: Any, args: Any, kwargs: Any) -> Any:
    """What one gives for the real arguments."""
    args, kwargs = map_leaves(_model, (args, kwargs))
    return function(*args, **kwargs)


def _model(value: Any) -> Any:
    if type(value) is Number or (type(value) is Tracer and isinstance(value, np.generic)):
        return value.__class__(1)
    if type(value) is Tracer and isinstance(value, np.ndarray):
        return np.ones((1,) * value.ndim, value.dtype)
    if not (is_immutable(value) or module_of(value)):
        raise Refused(f"the namespace of a {value.__class__.__name__} is not traced")
    return module_of(value) or value
