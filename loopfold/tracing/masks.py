"""`array[mask]`, traced for as long as nothing depends on how many elements it has."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from loopfold.adt import OPERATORS, DType, Expr, Refused
from loopfold.tracing.basic_indexing import is_integer, sliced, stored
from loopfold.tracing.elementwise import assign
from loopfold.tracing.formulas import op
from loopfold.tracing.recording import Recording
from loopfold.tracing.rules import RULES, as_python_integer, as_view
from loopfold.tracing.symbolic_numbers import pinned
from loopfold.tracing.views import UNKNOWN_LENGTH, Selection, View
from loopfold.translators.promotion import convert

BY_ELEMENT = (
    *(np.where, np.clip, np.round, np.around, np.astype, np.copy, np.nan_to_num),
    *(np.real, np.imag, np.angle),
)
TOTALS = (np.sum, np.prod, np.mean, np.var, np.std, np.any, np.all)
_EXTREMES = {np.min: "minimum", np.amin: "minimum", np.max: "maximum", np.amax: "maximum"}


def is_mask(part: Any) -> bool:
    """Whether a part of a key is an array of booleans."""
    return type(part) is View and part.dtype == DType.BOOL


def _aligned(recording: Recording, view: View, parts: Sequence[Any]) -> tuple[View, View, int]:
    """The array sliced by the rest of the key, the mask, and the first axis that it covers."""
    (place, mask), *others = [(n, part) for n, part in enumerate(parts) if type(part) is View]
    if others:
        raise Refused(UNKNOWN_LENGTH)
    after = parts[place + 1 :]
    base = sliced(recording, view, (*parts[:place], *[slice(None)] * mask.ndim, *after))
    if any(part is ... for part in parts[:place]):
        first = base.ndim - mask.ndim - sum(not is_integer(part) for part in after)
    else:
        first = sum(not is_integer(part) for part in parts[:place])
    if not all(map(recording.symbols.expect_equal, mask.shape, base.shape[first:])):
        raise IndexError("boolean index did not match indexed array")
    return base, mask, first


def _spread(recording: Recording, mask: View, rank: int) -> View:
    return sliced(recording, mask, (..., *[None] * (rank - mask.ndim)))


def get_masked(recording: Recording, view: View, parts: Sequence[Any]) -> Selection:
    """`view[mask]`."""
    base, mask, first = _aligned(recording, view, parts)
    if first or not mask.ndim:
        raise Refused(UNKNOWN_LENGTH)
    return Selection(recording.copy(base), recording.copy(mask), mask.contents)


def _beside(recording: Recording, value: Any, model: Selection) -> Any:
    """An operand that meets a selection: one with the same mask, or one that every row shares."""
    if type(value) is Selection:
        if value.chosen != model.chosen or value.view.ndim != model.view.ndim:
            raise Refused(UNKNOWN_LENGTH)
        return value.view
    is_array = type(value) in (View, list, tuple, range, np.ndarray)
    if is_array and as_view(recording, value).ndim > model.view.ndim - model.mask.ndim:
        raise Refused(UNKNOWN_LENGTH)
    return value


def set_masked(recording: Recording, view: View, parts: Sequence[Any], value: Any) -> None:
    """`view[mask] = value`."""
    base, mask, first = _aligned(recording, view, parts)
    if not first:
        value = _beside(recording, value, Selection(base, mask, mask.contents))
    elif as_view(recording, value).shape:
        raise Refused(UNKNOWN_LENGTH)
    value, mask = stored(recording, value, base.dtype), _spread(recording, mask, base.ndim - first)
    assign(recording, base, _where_chosen, mask, value, base)


def _where_chosen(mask: Expr, new: Any, old: Expr) -> Expr:
    return op("where", mask, convert(new, old.dtype), old)


def by_element(rule: Callable[..., Any], recording: Recording, /, *args: Any, **kwargs: Any) -> Any:
    """An elementwise rule over selections. It computes the elements left out too."""
    out = kwargs.get("out")
    model = next(x for x in (*args, *kwargs.values()) if type(x) is Selection)
    if not (out is None or type(out) is Selection):
        raise Refused(UNKNOWN_LENGTH)
    options = {name: _beside(recording, x, model) for name, x in kwargs.items()}
    operands = [_beside(recording, x, model) for x in args]
    result = rule(recording, *operands, **options)
    given = [x for x in (*args, out) if type(x) is Selection and x.view is result]
    if type(result) is not View or not result.shape:
        raise Refused(UNKNOWN_LENGTH)
    return given[0] if given else replace(model, view=result)


def total(
    function: Any, recording: Recording, /, selection: Any, *rest: Any, **options: Any
) -> Any:
    """A reduction over what is selected."""
    axis = options.pop("axis", None) if not rest else pinned(rest[0])
    is_usual = function in (*TOTALS, *_EXTREMES) and not (rest[1:] or options)
    if not is_usual or type(selection) is not Selection:
        raise Refused(UNKNOWN_LENGTH)
    view, rank = selection.view, selection.mask.ndim
    if axis is not None and (axis.__class__ is not int or axis != 0 or view.ndim > rank + 1):
        raise Refused(UNKNOWN_LENGTH)
    axes = None if axis is None else tuple(range(rank))
    mask = _spread(recording, selection.mask, view.ndim)
    if function in TOTALS:
        return RULES[function](recording, view, axes, where=mask)
    if view.dtype.kind == "c":
        raise Refused(UNKNOWN_LENGTH)
    doubt_if_none(recording, RULES[np.broadcast_to](recording, mask, view.shape))  # NumPy raises.
    worst = OPERATORS[_EXTREMES[function]].identity(view.dtype)  # type: ignore[misc]
    return RULES[function](recording, view, axes, where=mask, initial=worst)


def doubt_if_none(recording: Recording, mask: View) -> None:
    """Leave the call to NumPy if a mask selects nothing."""
    some = RULES[np.any](recording, mask)
    recording.doubt((), [some], lambda at: op("logical_not", some.at(at)))


def length(recording: Recording, selection: Selection) -> Any:
    """How many rows are selected."""
    return as_python_integer(recording, RULES[np.count_nonzero](recording, selection.mask))
