"""What has become of a function's calls so far, and so whether a new one is worth tracing."""

from collections.abc import Hashable
from types import FunctionType
from typing import Any, Literal

import numpy as np

from loopfold.adt import Refusal
from loopfold.backends.devices import is_on_device
from loopfold.jitting.cached_calls import Entry
from loopfold.jitting.dask_arrays import is_dask_array
from loopfold.tracing.inputs import CHANGING, Seen
from loopfold.tracing.sameness import fingerprint
from loopfold.tracing.trace_call import Arguments, Traced

_FLOAT_VARIANT_COST = 4
"""A kernel for one value of a float counts as several, since floats seldom come round again."""
_VARIANTS_UNTIL_GENERAL = 3
_MOST_REMEMBERED = 256
Detail = Literal["types", "kinds", "shapes", "values"]
"""How finely calls are told apart. "types" leave out strings, as each call may bring a new one."""
RESTLESS = Refusal(reason="a value that tracing depends on keeps changing")


class History:
    """The kernels and refusals of one function, for callers that watch the same errors."""

    def __init__(self, watched: frozenset[str], most_variants: int, most_refusals: int) -> None:
        self._most_refusals = most_refusals
        """After so many in a row for calls of one outline, ever fewer new ones are traced."""
        self.watched, self._most_variants = watched, most_variants
        """Kernels for arrays of the same shapes, after which a function is not compiled again."""
        self.entries: tuple[Entry, ...] = ()
        """The most recently used first. It is replaced whole, so a call takes no lock."""
        self.refusals: tuple[Entry, ...] = ()
        self._compiled: dict[Hashable, int] = {}
        self._seen: dict[Hashable, Seen] = {}
        self._passed_over: dict[Hashable, int] = {}
        self._streaks: dict[Hashable, tuple[int, Refusal]] = {}
        """By outline: how many new calls fell back since one compiled, and the last cause."""

    def known_refusal(self, call: Arguments) -> Refusal | None:
        """Why a call falls back, if that is known without tracing it."""
        for entry in self.refusals:
            if isinstance(refusal := entry(*call), Refusal):
                return refusal
        kernels = self._compiled.get(_key(call, "shapes"), 0)
        return RESTLESS if kernels >= self._most_variants else None

    def likely_refusal(self, call: Arguments) -> Refusal | None:
        """The last cause of a long streak, for a call that is not worth a trace.

        Arguments that come a second time are, and so is the 16th call, the 32nd and so on.
        After many kernels, other shapes must come as many times.
        """
        if (kernels := self._compiled.get(types := _key(call, "types"), 0)) >= self._most_variants:
            self._passed_over = _counted(self._passed_over, shapes := _key(call, "shapes"))
            if self._passed_over.get(shapes, 0) % kernels:
                return RESTLESS
        length, refusal = self._streaks.get(types, (0, None))
        if refusal is None or length < self._most_refusals or (length + 1).bit_count() == 1:
            return None
        self._passed_over = _counted(self._passed_over, values := _key(call, "values"))
        if self._passed_over.get(values) == 2:
            return None
        self.note_refusal(call, refusal)
        return refusal

    def note_refusal(self, call: Arguments, refusal: Refusal) -> None:
        """Lengthen the streak."""
        length, _ = self._streaks.get(types := _key(call, "types"), (0, None))
        self._streaks = _with(self._streaks, types, (length + 1, refusal))

    def note_success(self, call: Arguments) -> None:
        """End the streak."""
        self._streaks.pop(_key(call, "types"), None)

    def seen(self, call: Arguments) -> Seen:
        """The integers and sizes of the calls like this one that were compiled."""
        return self._seen.get(_key(call, "kinds"), {})

    def note_kernel(self, call: Arguments, traced: Traced) -> None:
        """Count one more compilation."""
        self.note_success(call)
        seen, kinds = self.seen(call), _key(call, "kinds")
        now = {k: n if seen.get(k, n) == n else CHANGING for k, n in traced.seen.items()}
        self._seen = _with(self._seen, kinds, {**seen, **now})
        cost = _FLOAT_VARIANT_COST if traced.needs_floats else 1
        counts = _counted(_counted(self._compiled, _key(call, "types")), kinds)
        self._compiled = _counted(counts, _key(call, "shapes"), cost)

    def should_be_general(self, call: Arguments) -> bool:
        """Whether calls like this one have differed often enough to keep more values symbolic."""
        return self._compiled.get(_key(call, "kinds"), 0) >= _VARIANTS_UNTIL_GENERAL


def _with(table: dict[Hashable, Any], key: Hashable, value: Any) -> dict[Hashable, Any]:
    """A copy with one more item, less the oldest if it is full. Other threads may be reading."""
    table = {**table, key: value}
    if len(table) > _MOST_REMEMBERED:
        del table[next(iter(table))]
    return table


def _counted(table: dict[Hashable, int], key: Hashable, more: int = 1) -> dict[Hashable, int]:
    return _with(table, key, table.get(key, 0) + more)


def _key(call: Arguments, detail: Detail) -> Hashable:
    return detail, _outline(call, detail)


def _outline(value: Any, detail: Detail, depth: int = 4) -> Any:
    """What calls have in common that are likely to trace alike. No result depends on it."""
    kind = type(value)
    if kind is np.ndarray or is_on_device(value):
        layout = value.ndim if detail in ("types", "kinds") else (value.shape, value.strides)
        return kind, value.dtype, layout, getattr(value.flags, "aligned", True)
    if is_dask_array(value):
        return kind, value.dtype, value.ndim, np.isnan(value.shape).any(), type(value._meta)
    if kind in (tuple, list, dict) and depth:
        items = list(value.items())[:16] if kind is dict else value[:16]
        return tuple([_outline(item, detail, depth - 1) for item in items])
    if kind is FunctionType:
        return value.__code__
    if detail == "values":
        return fingerprint(value)
    return value if kind is bool or (kind is str and detail != "types") else kind
