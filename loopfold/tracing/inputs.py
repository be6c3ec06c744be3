"""The parameters of a trace: the arrays and floats that reach the function from outside."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from loopfold.adt import Const, Expr, Load, Refused, Tensor, Var
from loopfold.adt.dtypes import from_numpy
from loopfold.adt.intervals import LARGEST_SIZE
from loopfold.backends.devices import is_aligned
from loopfold.tracing.cupy_names import is_array
from loopfold.tracing.guards import (
    ABSENT,
    Equals,
    HasLayout,
    HasType,
    Is,
    Passes,
    Reading,
    StandsFor,
)
from loopfold.tracing.layouts import order_of
from loopfold.tracing.recording import Recording, element_type
from loopfold.tracing.sizes import ONE, Shape
from loopfold.tracing.symbolic_numbers import Number, expression, pinned
from loopfold.tracing.tracer import tracer_for
from loopfold.tracing.views import Buffer, Order, View, dense_strides

Origin = Literal["argument", "captured"]
_LONG = 4096
"""A leading size from which a constant would buy nothing."""
_MOST_COMPUTED_SIZES = 24
"""Every proof pays for every symbol, so further integers are constants."""


CHANGING = object()
Seen = Mapping[Hashable, Any]
"""For each integer and each axis, by how it is reached: its value, or CHANGING."""


@dataclass(frozen=True, slots=True)
class Policy:
    """Which values one attempt at a trace keeps symbolic."""

    rows: int | None
    """The leading size of the largest argument."""
    general: bool = False
    """Whether every leading size and every captured float is symbolic too."""
    earlier: Seen = field(default_factory=dict)
    """What other calls had. An integer or a size that differs from that is symbolic."""
    may_break: Callable[[], bool] = bool
    """Whether a function that is refused will have its stretches compiled."""
    pinned: frozenset[Hashable] = frozenset()
    """The sizes, and the names of other symbols, that an earlier attempt needed the values of."""
    in_place: frozenset[Hashable] = frozenset()
    """The loops that must work on the very arrays that they start with, and not on copies."""
    peeled: frozenset[Hashable] = frozenset()
    """The loops whose later steps read a variable that the first step binds."""
    kept_rolled: frozenset[Hashable] = frozenset()
    """The loops of few steps that, unrolled, nest deeply or copy long loops."""
    unrolled: frozenset[Hashable] = frozenset()
    """The loops that an earlier attempt could not capture."""
    logs: frozenset[Hashable] = frozenset()
    """The lists that grow, or are too long to copy."""
    whole: frozenset[Hashable] = frozenset()
    """Those of them that an earlier attempt needed all of."""
    proves_purity: bool = False
    """Whether the trace is only to show that a cached function has no effects."""
    merge_arrays: bool = False
    """Whether an array that arrives twice is one parameter, as it must be if it is written."""
    identities: bool = False
    """Whether stand-ins are the same object just where the real values are, as `is` needs."""


@dataclass(frozen=True, slots=True)
class Input:
    """One parameter, and where a call finds its value."""

    tensor: Tensor
    reading: Reading
    value: Any
    view: View | None = None


class Inputs:
    """Makes a stand-in for each array and float, and keeps the list of them."""

    def __init__(self, recording: Recording, policy: Policy) -> None:
        self._recording, self._policy = recording, policy
        self.found: list[Input] = []
        self.uploaded: set[Buffer] = set()
        """The NumPy arrays whose copies on the device are inputs too."""
        self.keys: dict[Expr, Hashable] = {}
        """How `Policy.pinned` refers to each symbol."""
        self.seen: dict[Hashable, int] = {}
        self._sizes: dict[int, Var] = {}
        self._computed_sizes: dict[Hashable, Expr] = {}
        self._has_changes = False

    def written(self) -> list[Input]:
        """The arrays that the function has changed so far."""
        return [each for each in self.found if each.view and each.view.buffer.written]

    def _name_of(self, reading: Reading, origin: Origin) -> str:
        if origin == "argument":
            self._recording.reserved.discard(reading.label)
        words = "".join(c if c.isalnum() or c == "_" else " " for c in reading.label).split()
        return self._recording.name("_".join(words))

    def number(self, reading: Reading, value: Any, origin: Origin) -> Any:
        """The stand-in for a Python float or complex, or a NumPy scalar."""
        name = self._name_of(reading, origin)
        is_usual = isinstance(value, float | complex | np.inexact) and (
            origin == "argument" or self._policy.general
        )
        changes = self._policy.earlier.get(path_of(reading)) is CHANGING
        if name in self._policy.pinned or not (is_usual or changes):
            reading.expected.append(Equals(value))
            return value
        return self._float(reading, value, name, origin)

    def _float(self, reading: Reading, value: Any, name: str, origin: Origin) -> Any:
        tensor = Tensor(name, element_type(type(value)))
        symbols, symbol = self._recording.symbols, Load(tensor)
        reading.expected += [HasType(type(value)), StandsFor(symbol)]
        symbols.values[symbol], self.keys[symbol] = value, name
        if type(value) in (float, complex):
            self.found.append(Input(tensor, reading, value))
            return Number(symbols, symbol)
        symbols.hidden.add(symbol)
        view = View(Buffer(tensor.dtype, (), (), origin, tensor=tensor), (), (), scalar=True)
        self.found.append(Input(tensor, reading, value, view))
        return tracer_for(self._recording, view)

    def integer(self, reading: Reading, value: int, origin: Origin) -> Any:
        """The stand-in for a Python int, if it is one that changes from call to call."""
        key = value if value > 1 else (path_of(reading),)  # Sizes are never 0 or 1 by a symbol.
        changes = self.changes(path_of(reading), value) and not self._policy.identities
        if not changes or key in self._policy.pinned or abs(value) > LARGEST_SIZE:
            return None
        if (symbol := self._sizes.get(value)) is None:
            symbol = self._integer(self._name_of(reading, origin), value)
            self._sizes |= {value: symbol} if value > 1 else {}
        self.keys[symbol] = key
        reading.expected += [HasType(int), StandsFor(symbol)]
        self._recording.symbols.hidden.add(symbol)
        return Number(self._recording.symbols, symbol)

    def _integer(self, name: str, value: int) -> Var:
        symbols, symbol = self._recording.symbols, Var(name)
        symbols.values[symbol], symbols.integers[symbol] = value, None
        return symbol

    def computed(self, note: Callable[..., Reading], function: Any, *operands: Any) -> Any:
        """A function of symbolic numbers, as a value that each call works out before the kernel."""
        symbols, name = self._recording.symbols, function.__name__.strip("_")
        parts = tuple(expression(x) if type(x) is Number else x for x in operands)
        key = function, *(x if isinstance(x, Expr) else repr(x) for x in parts)
        if key in self._computed_sizes:
            return Number(symbols, self._computed_sizes[key])
        sources = tuple(part for part in parts if isinstance(part, Expr))
        arguments = [symbols.value(x) if isinstance(x, Expr) else x for x in parts]
        reading = note("computed", (function, parts))
        reading.expected.append(Passes(lambda x: x is ABSENT))  # It stays if the function raises.
        value = function(*arguments)
        reading.expected.clear()
        is_size = type(value) is int and abs(value) <= LARGEST_SIZE
        if type(value) in (float, complex):
            found = self._float(reading, value, self._recording.name(f"by_{name}"), "captured")
        elif is_size and self._has_changes and len(self._computed_sizes) < _MOST_COMPUTED_SIZES:
            found = Number(symbols, self._integer(self._recording.name(f"by_{name}"), value))
            reading.expected += [HasType(int), StandsFor(expression(found))]
            self._computed_sizes[key] = expression(found)
        else:
            reading.expected.append(Equals(value))
            return value if type(value) is bool else function(*pinned(operands))
        symbols.sources[expression(found)] = sources
        return found

    def changes(self, place: Hashable, value: int) -> bool:
        """Whether an integer has been another in an earlier call."""
        self.seen[place] = value
        changes: bool = self._policy.earlier.get(place, value) != value
        self._has_changes |= changes
        return changes

    def array(self, reading: Reading, array: Any, origin: Origin) -> Any:
        """The stand-in for an ndarray."""
        for earlier in self.found if self._policy.merge_arrays else ():
            if earlier.value is array and earlier.view is not None:
                reading.expected.append(Is(earlier.reading))
                return tracer_for(self._recording, earlier.view)
        if (fault := _fault(array)) is not None:
            reading.expected.append(
                Passes(lambda other: is_array(other) and _fault(other) == fault)
            )
            raise Refused(f"{reading.label} {fault}")
        dtype = element_type(array.dtype)
        if type(array) is not np.ndarray:
            self._recording.array_class = type(array)
        name = self._name_of(reading, origin)
        shape = tuple(self._size(reading, axis, size) for axis, size in enumerate(array.shape))
        steps = tuple(stride // array.itemsize for stride in array.strides)
        order = order_of(steps)
        strides = None if array.flags.c_contiguous else self._strides(shape, steps, order)
        reading.expected.append(HasLayout(array.dtype, shape, strides, type(array)))
        tensor, every_axis = Tensor(name, dtype, shape, strides), tuple(range(array.ndim))
        buffer = Buffer(dtype, shape, order, origin, tensor=tensor, axes=every_axis)
        buffer.read_only = not getattr(array.flags, "writeable", True)
        self._recording.buffers.append(buffer)
        view = View(buffer, shape, steps)
        self.found.append(Input(tensor, reading, array, view))
        return tracer_for(self._recording, view)

    def _size(self, reading: Reading, axis: int, size: int) -> Expr:
        policy, changes = self._policy, self.changes((path_of(reading), axis), size)
        leads = axis == 0 and (size == policy.rows or size >= _LONG or policy.general)
        if size < 2 or size in policy.pinned or not (leads or changes):
            return Const(size)
        if size not in self._sizes:
            name = self._recording.name("N" if size == policy.rows else "M")
            symbol = self._sizes[size] = Var(name)
            self._recording.symbols.values[symbol], self.keys[symbol] = size, size
        return self._sizes[size]

    def _strides(self, shape: Shape, steps: tuple[int, ...], order: Order) -> Shape:
        """In terms of the shape where the array has no gaps, so that they suit other sizes."""
        dense, value = dense_strides(shape, order), self._recording.symbols.value
        axes = zip(shape, dense, steps, strict=True)
        has_gaps = any(size is not ONE and value(stride) != step for size, stride, step in axes)
        return tuple(map(Const, steps)) if has_gaps else dense


def path_of(reading: Reading) -> Hashable:
    """How a value is reached, in terms that other traces of the function share."""
    key = id(reading.key) if reading.how == "fixed" else reading.key
    return reading.parent and path_of(reading.parent), key


def _fault(array: Any) -> str | None:
    """Why no kernel can take an array."""
    dtype = from_numpy(array.dtype)
    if dtype is None:
        return f"has the type {array.dtype}, which loopfold lacks"
    if array.dtype.metadata is not None:  # NumPy hands it on to its results.
        return "has a type with metadata, which loopfold lacks"
    return None if is_aligned(array) else "is not aligned in memory"
