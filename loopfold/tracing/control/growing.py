"""A list that a captured loop appends to, whose items are the rows of a buffer."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, NoReturn

import numpy as np

from loopfold.adt import index
from loopfold.tracing.basic_indexing import sliced
from loopfold.tracing.control.junctions import Junction, Move, form_of
from loopfold.tracing.control.places import Holder
from loopfold.tracing.operations import Block
from loopfold.tracing.recording import Recording
from loopfold.tracing.rules import as_view
from loopfold.tracing.sizes import Uncapturable
from loopfold.tracing.symbolic_numbers import Number, is_python_number, number
from loopfold.tracing.tracer import Tracer, call, tracer_for, view_of
from loopfold.tracing.views import View
from loopfold.translators.analyses.sites import Loop


class Rows(NamedTuple):
    """The items that one loop appended."""

    array: Any
    are_numbers: bool
    """Whether they are Python's numbers, and not NumPy's."""


class Growing(Holder):
    """The stand-in for such a list. While the loop runs, only its last item can be read."""

    __slots__ = ("_last", "_recording", "_site", "added", "block", "parts")
    is_tracer = True

    def __init__(self, recording: Recording, items: list[Any], site: Hashable) -> None:
        self._recording, self._last, self._site = recording, items[-1:], site
        self.parts = list(items)
        """Items and Rows."""
        self.added: list[Any] | None = None
        """What this step of the loop has appended."""
        self.block: Block = recording.block

    def held(self) -> Iterable[Any]:
        return self._last, self.parts

    def refuse(self, *_: Any) -> NoReturn:
        """Have the loop unrolled, so that the list is a real one."""
        raise Uncapturable("Python needs the items of a list that a loop appends to", self._site)

    __class__ = property(lambda _: list)
    __getattr__ = __iter__ = __setitem__ = __eq__ = __add__ = __radd__ = __repr__ = __mul__ = (
        __rmul__
    ) = __reversed__ = __contains__ = __delitem__ = __iadd__ = refuse

    def append(self, item: Any) -> None:
        """As a list's."""
        if self._recording.block is not self.block:
            raise Uncapturable("a list is appended to in only some steps of a loop")
        (self.parts if self.added is None else self.added).append(item)
        self._last[:] = [item] if self._last or self.added is None else []

    def __getitem__(self, place: Any) -> Any:
        if type(place) is int and place == -1 and (self._last or self.added):
            return (self.added or self._last)[-1]
        if (
            len(self.parts) != 1
            or type(rows := self.parts[0]) is not Rows
            or self.added is not None
        ):
            self.refuse()
        item = rows.array[place] if isinstance(place, int | np.integer) else self.refuse()
        return (
            Number(self._recording.symbols, self._recording.number_in(view_of(item)))
            if rows.are_numbers
            else item
        )

    def length(self) -> Any:
        """`len`, which may be symbolic."""
        if self.added is not None:
            self.refuse()
        return sum(part.array.shape[0] if type(part) is Rows else 1 for part in self.parts)

    def __len__(self) -> int:
        return self.refuse()

    def stacked(self) -> Any:
        """What `numpy.array` makes of it."""
        self.length()
        parts = [
            p.array if type(p) is Rows else call(self._recording, np.array, [p]) for p in self.parts
        ]
        return call(
            self._recording, np.array, call(self._recording, np.concatenate, parts), order="C"
        )

    def given_to(self, function: Callable[..., Any], *args: Any, **options: Any) -> Any:
        """A NumPy function's result, with this list as its first argument."""
        whole, axis = self.stacked(), options.get("axis", args[0] if args else 0)
        if function is np.stack and len(args) + len(options) <= 1 and "out" not in options:
            rows = [p.array if type(p) is Rows else np.expand_dims(p, 0) for p in self.parts]
            return np.concatenate([np.moveaxis(each, 0, axis) for each in rows], axis)
        if function is np.vstack and whole.ndim == 2 and not (args or options):
            return call(
                self._recording,
                np.concatenate,
                [
                    p.array if type(p) is Rows else call(self._recording, np.atleast_2d, p)
                    for p in self.parts
                ],
            )
        return (
            call(self._recording, function, whole, *args, **options)
            if function in _OF_ARRAYS
            else self.refuse()
        )


_OF_ARRAYS = (
    np.array,
    np.asarray,
    np.sum,
    np.mean,
    np.std,
    np.var,
    np.max,
    np.min,
    np.argmax,
    np.argmin,
    np.cumsum,
    np.diff,
)


def keep_rows(
    junction: Junction, growing: Growing, steps: list[list[Any]], ranges: Sequence[Loop]
) -> Callable[[list[Any]], list[Move]]:
    """Add the Rows for what each path through a loop's body appended, and give a path's Moves."""
    recording = junction.recording

    def as_array(item: Any) -> View:
        if type(item) is not Tracer and not (is_python_number(item) or isinstance(item, np.number)):
            raise Uncapturable(
                "a loop appends something that is no number and no array of one type"
            )
        return view_of(item) if type(item) is Tracer else as_view(recording, item)

    views = [as_array(item) for added in steps for item in added]
    kinds = {is_python_number(item) for added in steps for item in added}
    if not views:
        return lambda _: []
    alike = len({*map(form_of, views)}) == len({*map(len, steps)}) == len(kinds) == 1
    if not alike or junction.is_inner(*views[0].shape):
        raise Uncapturable("a loop appends items that differ in type or in shape")
    each, ((var, start, stop),) = len(steps[0]), ranges
    count, step = (
        recording.count(index.subtract(stop, start)),
        index.subtract(var, start),
    )
    rows = junction.new_array(replace(views[0], writeable=True), index.multiply(count, each))
    growing.parts.append(Rows(tracer_for(recording, rows), *kinds))

    def moves(added: list[Any]) -> list[Move]:
        places = (
            number(recording.symbols, index.add(index.multiply(step, each), n)) for n in range(each)
        )
        return [
            (index.TRUE, sliced(recording, rows, place), as_array(item))
            for place, item in zip(places, added, strict=True)
        ]

    return moves
