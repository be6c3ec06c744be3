"""What the function returned, as Out parameters and a recipe for the value to hand back."""

from __future__ import annotations

import typing
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from loopfold.adt import Expr, Refused, index
from loopfold.tracing.changes import Effect, store
from loopfold.tracing.containers import items_of, leaves
from loopfold.tracing.control.either import Either, cases_of, kind_of
from loopfold.tracing.control.growing import Growing, Rows
from loopfold.tracing.control.places import UNBOUND
from loopfold.tracing.formulas import op
from loopfold.tracing.guards import Is, Reading
from loopfold.tracing.layouts import is_dense, order_of, symbolic_strides
from loopfold.tracing.object_stand_in import Built, attributes_of
from loopfold.tracing.outside_values import Outside
from loopfold.tracing.plain_data import is_constant, is_immutable, is_plain_enum
from loopfold.tracing.rules import as_view
from loopfold.tracing.sizes import ONE, ZERO, Shape, Uncapturable
from loopfold.tracing.symbolic_numbers import Number, expression, varies
from loopfold.tracing.tracer import Picked, Tracer, view_of
from loopfold.tracing.views import UNKNOWN_LENGTH, Buffer, View, axes

_UNKNOWN_SHAPE = "the shape of a result depends on the values of an array"


@dataclass(frozen=True, slots=True)
class Literal:
    """An immutable value."""

    value: Any


@dataclass(frozen=True, slots=True)
class Output:
    """An Out parameter, by its place among them, or the NumPy scalar that it holds."""

    place: int
    scalar: bool = False
    gaps: tuple[int, ...] | None = None
    """The strides of the copy that is handed back in its place."""


@dataclass(frozen=True, slots=True)
class Window:
    """A view of an input or an output, from the element at `start`. Strides count elements."""

    base: Reading | Output
    start: tuple[Returned, ...]
    shape: tuple[Returned, ...]
    strides: Shape
    writeable: bool
    part: str | None = None
    """The "real" or "imag" of a complex base, whose elements the strides then count."""


@dataclass(frozen=True, slots=True)
class Converted:
    """A function of other results, such as the Python number that an Out parameter holds."""

    function: Callable[..., Any]
    parts: tuple[Returned, ...]


@dataclass(frozen=True, slots=True)
class Collection:
    """A tuple, a named tuple or a list, or a dictionary if it has keys."""

    kind: type
    items: tuple[Returned, ...]
    keys: tuple[Any, ...] = ()


ResultStyle = typing.Literal["eager", "lazy", "standalone"]
"""A "lazy" result has no layout, so a view of an intermediate may be a copy. A "standalone" one has
a parameter of its own, where a caller would otherwise be told how to make a view."""
Returned = Literal | Reading | Expr | Output | Window | Converted | Collection


class Results:
    """Chooses the buffers that become Out parameters."""

    def __init__(self, outside: Outside, style: ResultStyle) -> None:
        self._outside, self._recording = outside, outside.recording
        self._lazy, self._standalone = style == "lazy", style == "standalone"
        self._shared: set[Buffer] = set()
        self.outputs: dict[Buffer, int] = {}
        self._done: dict[int, Returned] = {}
        """By `id`, so that what is returned twice has one recipe, and is made once."""
        self._alive: list[Any] = []
        self._verb = "returns"
        self._waiting: list[Effect] = []
        self.effects: list[Returned] = []
        """What a call does after its kernel, to objects from outside and to new ones."""

    def _separately(self, returned: Any) -> None:
        """An Out parameter for each returned array, but for an argument changed in place."""
        for leaf in _parts_of(returned):
            if type(leaf) not in (Tracer, Number):
                continue
            view = view_of(leaf) if type(leaf) is Tracer else as_view(self._recording, leaf)
            buffer, whole = view.buffer, view.index_map is None
            is_own = whole and buffer.origin == "local"
            if is_own and not (buffer.is_cell or buffer in self.outputs):
                self._output(buffer)
            elif is_own or not (whole and buffer.written):
                self._output(self._recording.copy(view).buffer)

    def recipe(self, returned: Any, effects: Sequence[Effect]) -> Returned:
        """How to build the value, with arrays that share memory wherever NumPy's would."""
        if self._standalone:
            self._separately(returned)
            return Literal(None)
        self._given = {x.view.buffer: x.reading for x in self._outside.inputs.found if x.view}
        tracers = [x for x in _parts_of([returned, *effects]) if type(x) is Tracer]
        self._check_told_apart(tracers)
        buffers = [view_of(tracer).buffer for tracer in {id(x): x for x in tracers}.values()]
        seen = set(self._given)
        for buffer in buffers:
            (self._shared if buffer in seen else seen).add(buffer)
        for buffer in buffers:
            self._check_unshared(buffer, seen)
        found, self._verb = self._recipe(returned), "stores"
        self._waiting += effects
        for function, *parts in self._waiting:  # More may join them on the way.
            self.effects.append(Converted(function, tuple(map(self._recipe, parts))))
        return found

    def _check_told_apart(self, tracers: Sequence[Tracer]) -> None:
        """Two views of the same elements are one object or two, which a kernel does not track."""
        kinds = Counter(kind_of(x) for x in tracers if view_of(x).index_map is not None)
        for kind, site in self._recording.lookalikes.items():
            if kinds[kind] > 1:
                raise Uncapturable("it returns two views that may be one object", site)

    def _check_unshared(self, returned: Buffer, visible: set[Buffer]) -> None:
        """A copy cannot pass for a view of anything that the caller has."""
        group, site, size = {returned}, None, 0
        while size != (size := len(group)):
            for loan in self._recording.loans:
                if loan.copy in group or (loan.base in group and loan.base not in self._given):
                    group, site = group | {loan.copy, loan.base}, site or loan.site
        if len(group & visible) > 1:
            raise Uncapturable("it returns a view that is not traced", site, is_shared=True)

    def _recipe(self, value: Any) -> Returned:
        if id(value) not in self._done:
            self._alive.append(value)
            self._done[id(value)] = self._new_recipe(value)
        return self._done[id(value)]

    def _new_recipe(self, value: Any) -> Returned:
        if id(value) in self._outside.originals:
            first, *others = self._outside.originals[id(value)]
            for other in others:  # Nothing says by which of these ways the function got it.
                other.expected.append(Is(first))
            return first
        if type(value) is Reading:
            return value
        if type(value) is Built:
            self._waiting += [(store, value, *pair) for pair in attributes_of(value).items()]
            return Converted(value.__class__.__new__, (Literal(value.__class__),))
        if type(value) is Tracer:
            return self._array(view_of(value))
        if varies(value):
            scalar = self._output(as_view(self._recording, value).buffer, scalar=True)
            return Converted(_numbers, (scalar,))
        if type(value) is Either:
            conditions, options = zip(*cases_of(value), strict=True)
            tests = (Number(self._recording.symbols, condition) for condition in conditions[:-1])
            return Converted(
                _first_that_holds, (self._recipe(tuple(tests)), *map(self._recipe, options))
            )
        if type(value) is Growing:
            return Converted(_joined, tuple(map(partial(self._rows, value), value.parts)))
        if type(value) is Number:
            return expression(value)
        if is_immutable(value) or is_plain_enum(type(value)) or value is UNBOUND:
            return Literal(value)
        if type(value) is Picked:
            raise Refused(UNKNOWN_LENGTH)
        keys = tuple(value) if type(value) is dict else ()
        if (items := items_of(value)) is None or not all(map(is_constant, keys)):
            kind = "function" if type(value) is partial else value.__class__.__name__
            raise Refused(f"it {self._verb} a {kind}")
        return Collection(type(value), tuple(map(self._recipe, items)), keys)

    def _rows(self, growing: Growing, part: Any) -> Returned:
        if type(part) is not Rows:
            return self._recipe([part])
        if not part.are_items or self._outside.meets_long_long:
            growing.refuse()
        return Converted(_numbers if part.form == "python" else list, (self._recipe(part.array),))

    def _array(self, view: View) -> Returned:
        view = self._recording.copy(view) if view.buffer.is_cell else view
        buffer, symbols = view.buffer, self._recording.symbols
        plain = view.index_map is None and (view.writeable or self._lazy)
        if symbols.varies(*buffer.shape) and (plain or self._copy_will_do(view)):
            return self._trimmed(view)
        if not (plain or symbols.varies(*view.shape)) and self._copy_will_do(view):
            order = order_of(view.strides)
            copied = self._recording.spare_copies.pop((view, view.contents), None)
            if copied is None or copied.buffer.order != order:
                copied = self._recording.copy(view, order)
            return self._output(copied.buffer, view.scalar)
        base = self._given.get(buffer) or self._output(buffer, view.scalar)
        if isinstance(base, Reading) and base in self._outside.mapped:
            if not plain:
                raise Refused(f"it {self._verb} a view of the memmap {base.label}")
            return self._outside.mapped[base]
        if plain:
            return base
        start, shape = (
            tuple(self._recipe(Number(symbols, n)) for n in part)
            for part in (view.place((ZERO,) * view.ndim), view.shape)
        )
        strides = symbolic_strides(symbols, view)
        return Window(base, start, shape, strides, view.writeable, view.part)

    def _trimmed(self, view: View) -> Returned:
        """An array whose shape the kernel computes, as a copy of part of a larger one."""
        if view.buffer in self._shared:
            raise Uncapturable(_UNKNOWN_SHAPE)
        most = tuple(map(self._at_most, view.shape))
        room = self._recording.empty(view.dtype, most, order_of(view.strides))
        self._recording.move(view, part := room.through(view.shape, room.strides, axes(view.ndim)))
        return Converted(np.copy, (self._array(part),))

    def _at_most(self, size: Expr) -> Expr:
        """A limit for a size, from those of the other arrays."""
        if not (symbols := self._recording.symbols).varies(size):
            return size
        extra = max(dict(index.terms(size)).get(ONE, 0), 0)
        sizes = (n for buffer in (*self._given, *self._recording.buffers) for n in buffer.shape)
        limits = dict.fromkeys(index.add(n, extra) for n in sizes if not symbols.varies(n))
        for limit in sorted(limits, key=symbols.value):
            if symbols.proves(op("greater_equal", limit, size)):
                return limit
        raise Uncapturable(_UNKNOWN_SHAPE)

    def _copy_will_do(self, view: View) -> bool:
        """Whether a new array has the view's strides and flags, and nothing can tell them apart."""
        if ZERO in view.shape or (self._lazy and view.buffer not in self._shared):
            return True
        if view.buffer in self._shared or not view.writeable:
            return False
        return is_dense(self._recording.symbols, view, order_of(view.strides))

    def _output(self, buffer: Buffer, scalar: bool = False) -> Output:
        if self._recording.symbols.varies(*buffer.shape):
            raise Uncapturable(_UNKNOWN_SHAPE)
        if buffer.origin == "constant":
            self._recording.make_local(buffer)
        place = self.outputs.setdefault(buffer, len(self.outputs))
        return Output(place, scalar, None if self._lazy else buffer.gaps)


def _parts_of(returned: Any, met: frozenset[int] = frozenset()) -> Iterator[Any]:
    for leaf in leaves(returned):
        if type(leaf) is Growing:
            yield from _parts_of([p.array if type(p) is Rows else p for p in leaf.parts], met)
        elif type(leaf) is Built:
            yield from () if id(leaf) in met else _parts_of(attributes_of(leaf), met | {id(leaf)})
        else:
            yield from _parts_of(leaf.held(), met) if type(leaf) is Either else [leaf]


def _first_that_holds(tests: tuple[bool, ...], *options: Any) -> Any:
    return options[(*tests, True).index(True)]


def _joined(*lists: list[Any]) -> list[Any]:
    return [item for each in lists for item in each]


def _numbers(array: Any) -> Any:
    return array.tolist() if array.ndim else array.item()
