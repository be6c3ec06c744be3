"""The iterations that run together: a box with an axis for each loop, and a mask for the guards.

Lanes never depend on each other, except by reducing into one element. So a statement may run on the
parts of a box one after another, which is how memory stays bounded and how guards become slices.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from math import prod
from typing import Any, NamedTuple

from loopfold.adt import Tensor
from loopfold.backends.evaluator.affine import Affine, Box, first_of, is_index, steps_of

# An Index, a scalar that all lanes share, or an array with one axis for each of the box's.
Value = Any


class Limits(NamedTuple):
    """How the work is portioned. No result depends on it, but for the grouping of reductions."""

    lanes: int = 2**20
    """The most elements in one array operation: enough to hide the cost of Python."""
    private: int = 2**22
    """The most elements in all the lanes' copies of one temporary."""
    worth_cutting: int = 2**12
    """The fewest lanes for which cutting a box along a guard beats masking it."""


class Storage(NamedTuple):
    """A tensor's array. A private tensor has a leading axis for each one of `origin`."""

    array: Any
    origin: Box = ()


class Machine(NamedTuple):
    """What all the lanes of one run share."""

    xp: Any
    limits: Limits
    tensors: dict[Tensor, Storage]


class Lanes(NamedTuple):
    """Some iterations, of which at least one is active."""

    machine: Machine
    variables: Mapping[Hashable, Value]
    box: Box = ()
    mask: Any = None
    """Which lanes are active, or None for all."""
    reduced: frozenset[Tensor] = frozenset()
    """The tensors in which several lanes may reduce into one element."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return tuple(map(len, self.box))

    @property
    def volume(self) -> int:
        """How many lanes there are, active or not."""
        return prod(map(len, self.box))

    def bind(self, name: Hashable, value: Value) -> Lanes:
        """These lanes with one more variable."""
        return Lanes(self.machine, {**self.variables, name: value}, *self[2:])

    def extend(self, extents: tuple[int, ...], reduced: frozenset[Tensor]) -> Lanes:
        """These lanes times new, innermost axes."""
        wider = self._map_arrays(lambda array: array.reshape(array.shape + (1,) * len(extents)))
        return wider._replace(box=(*self.box, *map(range, extents)), reduced=self.reduced | reduced)

    def where(self, condition: Value) -> Lanes | None:
        """The lanes in which a condition holds, or None if there are none."""
        if not is_array(condition):
            return self if condition else None
        # A copy, since the condition may be a view of a tensor that is about to change.
        mask = condition.copy() if self.mask is None else self.mask & condition
        if not mask.any():
            return None
        return self._replace(mask=None if mask.all() else mask)

    def part(self, axis: int, start: int, stop: int) -> Lanes | None:
        """The lanes in a stretch of one axis, or None if none of them is active."""
        stretch = (*[slice(None)] * axis, slice(start, stop))
        part = self._map_arrays(lambda array: array[stretch] if array.shape[axis] > 1 else array)
        box = (*self.box[:axis], self.box[axis][start:stop], *self.box[axis + 1 :])
        unmasked = part._replace(box=box, mask=None)
        return unmasked if part.mask is None else unmasked.where(part.mask)

    def cut(self, axis: int, place: int | None = None) -> list[Lanes]:
        """The active parts on either side of a place on an axis, by default the middle."""
        length = len(self.box[axis])
        place = length // 2 if place is None else place
        parts = (self.part(axis, 0, place), self.part(axis, place, length))
        return [part for part in parts if part is not None]

    def halves(self) -> list[Lanes]:
        """`cut` along the outermost axis that can be."""
        return self.cut(next(axis for axis, length in enumerate(self.shape) if length > 1))

    def chunks(self, halve: Callable[[Lanes], list[Lanes]] = halves) -> Iterator[Lanes]:
        """Parts that are small enough to hold a value for each lane."""
        if self.volume <= self.machine.limits.lanes:
            yield self
        else:
            for half in halve(self):
                yield from half.chunks(halve)

    def collapse(self, axes: Iterable[int]) -> Lanes:
        """One lane for each line along some axes, active where any lane of the line is."""
        lanes, axes = self, tuple(axes)
        if self.mask is not None:
            lanes = self._replace(mask=self.mask.any(axis=axes, keepdims=True))
        for axis in axes:
            first = lanes.part(axis, 0, 1)
            assert first is not None
            lanes = first
        return lanes

    def axes_of(self, value: Value) -> set[int]:
        """The axes along which a value may vary."""
        if is_index(value):
            return {axis for axis, step in enumerate(steps_of(value)) if step}
        return {axis for axis, length in enumerate(value.shape) if length > 1}

    def spelled_out(self, value: Value) -> Value:
        """A value that the array library can take: an Affine becomes an array."""
        if type(value) is not Affine:
            return value
        xp, total = self.machine.xp, first_of(value, self.box)
        for axis, (step, length) in enumerate(zip(value.steps, self.shape, strict=False)):
            if step and length > 1:
                line = xp.arange(length, dtype="int64") * ((step + 2**63) % 2**64 - 2**63)
                total = total + line.reshape([-1 if a == axis else 1 for a in range(len(self.box))])
        return total

    def _map_arrays(self, change: Callable[[Any], Any]) -> Lanes:
        variables = {name: change(v) if is_array(v) else v for name, v in self.variables.items()}
        mask = None if self.mask is None else change(self.mask)
        return self._replace(variables=variables, mask=mask)


def is_array(value: Value) -> bool:
    """Whether a value is spelled out lane by lane."""
    return bool(getattr(value, "ndim", 0))
