"""The table from a NumPy function to the rule that traces it.

A rule takes the Recording and then the function's own arguments, with a View for each array.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from loopfold.adt import DType, Refused
from loopfold.adt.intervals import whole_range
from loopfold.tracing.containers import leaves
from loopfold.tracing.python_arithmetic import whole
from loopfold.tracing.recording import Recording
from loopfold.tracing.symbolic_numbers import Number, expression, is_python_number, pinned, varies
from loopfold.tracing.views import UNKNOWN_LENGTH, Selection, View

Rule = Callable[..., Any]
R = TypeVar("R", bound=Rule)
RULES: dict[Any, Rule] = {}


def traces(*functions: Any) -> Callable[[R], R]:
    """Enter a rule in the table."""

    def enter(rule: R) -> R:
        RULES.update(dict.fromkeys(functions, rule))
        return rule

    return enter


def holds_view(value: Any) -> bool:
    """Whether a value is a traced array, or a nest of lists with one in it."""
    return any(type(leaf) is View or varies(leaf) for leaf in leaves(value))


def as_view(recording: Recording, value: Any) -> View:
    """`numpy.asarray`."""
    if isinstance(value, View):
        return value
    if isinstance(value, Selection):
        raise Refused(UNKNOWN_LENGTH)
    if type(value) is Number:
        expr = expression(value)
        return recording.compute(expr.dtype, (), [], lambda _: expr)
    if holds_view(value):
        stacked: View = RULES[np.stack](recording, value)
        return recording.laid_out(stacked, np.ascontiguousarray, stacked)
    if not isinstance(
        value, np.ndarray | np.generic | int | float | complex | list | tuple | range
    ):
        raise Refused(
            f"a {value.__class__.__name__} is used as an array; pass a NumPy array in its place"
        )
    return recording.constant(pinned(value))


def as_python_integer(recording: Recording, value: Any) -> Any:
    """A Python int for a NumPy integer that the kernel computes. Anything else stays as it is."""
    if type(value) is not View or value.shape or value.dtype.kind not in "iu":
        return value
    return Number(recording.symbols, whole(recording.symbols, recording.number_in(value)))


def result_type(values: Iterable[Any]) -> np.dtype[Any]:
    """NumPy's type for arrays and Python's numbers together, whatever their values."""
    models = (x.__class__() if is_python_number(x) else x.dtype for x in values)
    return np.result_type(*(x.numpy if type(x) is DType else x for x in models))


def require_room(recording: Recording, scalar: View, dtype: DType) -> None:
    """NumPy checks that a scalar fits in an integer type, as it does not for an array."""
    if dtype.kind in "iu" and not np.can_cast(scalar.dtype.numpy, dtype.numpy):
        value = whole(recording.symbols, recording.number_in(scalar))
        recording.symbols.expect_within(value, whole_range(dtype))


def scalar_if_0d(view: View) -> View:
    """NumPy's operations give a scalar in place of an array of no axes."""
    return view if view.shape else replace(view, scalar=True)
