"""The parameters of a trace: the arrays and floats that reach the function from outside."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from loopfold.adt import Const, Expr, Load, Refused, Tensor, Var
from loopfold.adt.dtypes import tensor_type_of
from loopfold.tracing.cupy_names import is_array
from loopfold.tracing.guards import Equals, HasLayout, HasType, Is, Passes, Reading
from loopfold.tracing.layouts import order_of
from loopfold.tracing.recording import Recording, element_type
from loopfold.tracing.sizes import ONE, Shape
from loopfold.tracing.symbolic_numbers import Number
from loopfold.tracing.tracer import tracer_for
from loopfold.tracing.views import Buffer, Order, View, dense_strides
from loopfold.translators.analyses.variables import fresh_name

Origin = Literal["argument", "captured"]
_LONG = 4096
"""A leading size from which a constant would buy nothing."""


@dataclass(frozen=True, slots=True)
class Policy:
    """Which values one attempt at a trace keeps symbolic."""

    rows: int | None
    """The leading size of the largest argument."""
    general: bool = False
    """Whether every leading size and every captured float is symbolic too."""
    pinned: frozenset[int | str] = frozenset()
    """The sizes, and the names of the floats, that an earlier attempt needed the values of."""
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

    def __init__(self, recording: Recording, policy: Policy, reserved: set[str]) -> None:
        self._recording, self._policy, self._reserved = recording, policy, reserved
        self.found: list[Input] = []
        self.names: set[str] = set()
        self.keys: dict[Expr, int | str] = {}
        """How `Policy.pinned` refers to each symbol."""
        self._sizes: dict[int, Var] = {}

    def name(self, hint: str) -> str:
        """A name that nothing else in the program has, and that no argument will want."""
        name = fresh_name(hint, self.names | self._reserved)
        self.names.add(name)
        return name

    def _name_of(self, reading: Reading, origin: Origin) -> str:
        if origin == "argument":
            self._reserved.discard(reading.label)
        words = "".join(c if c.isalnum() or c == "_" else " " for c in reading.label).split()
        return self.name("_".join(words))

    def number(self, reading: Reading, value: Any, origin: Origin) -> Any:
        """The stand-in for a Python or NumPy float."""
        name = self._name_of(reading, origin)
        if name in self._policy.pinned or not (origin == "argument" or self._policy.general):
            reading.expected.append(Equals(value))
            return value
        reading.expected.append(HasType(type(value)))
        tensor = Tensor(name, element_type(type(value)))
        symbols, symbol = self._recording.symbols, Load(tensor)
        symbols.values[symbol], self.keys[symbol] = value, name
        if type(value) is float:
            self.found.append(Input(tensor, reading, value))
            return Number(symbols, symbol)
        symbols.hidden.add(symbol)
        view = View(Buffer(tensor.dtype, (), (), origin, tensor=tensor), (), (), scalar=True)
        self.found.append(Input(tensor, reading, value, view))
        return tracer_for(self._recording, view)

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
        shape = (*map(self._leading, array.shape[:1]), *map(Const, array.shape[1:]))
        steps = tuple(stride // array.itemsize for stride in array.strides)
        order = order_of(steps)
        strides = None if array.flags.c_contiguous else self._strides(shape, steps, order)
        reading.expected.append(HasLayout(array.dtype, shape, strides, type(array)))
        tensor, every_axis = Tensor(name, dtype, shape, strides), tuple(range(array.ndim))
        buffer = Buffer(dtype, shape, order, origin, tensor=tensor, axes=every_axis)
        buffer.read_only = not getattr(array.flags, "writeable", True)
        view = View(buffer, shape, steps)
        self.found.append(Input(tensor, reading, array, view))
        return tracer_for(self._recording, view)

    def _leading(self, size: int) -> Expr:
        policy = self._policy
        if size < 2 or size in policy.pinned:
            return Const(size)
        if not (size == policy.rows or size >= _LONG or policy.general):
            return Const(size)
        if size not in self._sizes:
            symbol = self._sizes[size] = Var(self.name("N" if size == policy.rows else "M"))
            self._recording.symbols.values[symbol], self.keys[symbol] = size, size
        return self._sizes[size]

    def _strides(self, shape: Shape, steps: tuple[int, ...], order: Order) -> Shape:
        """In terms of the shape where the array has no gaps, so that they suit other sizes."""
        dense, value = dense_strides(shape, order), self._recording.symbols.value
        if all(
            n is ONE or value(d) == step for n, d, step in zip(shape, dense, steps, strict=True)
        ):
            return dense
        return tuple(map(Const, steps))


def _fault(array: Any) -> str | None:
    """Why no kernel can take an array."""
    dtype = tensor_type_of(array.dtype)
    if dtype is None:
        return f"has the type {array.dtype}, which loopfold lacks"
    if array.dtype.metadata is not None:  # NumPy hands it on to its results.
        return "has a type with metadata, which loopfold lacks"
    if not getattr(array.flags, "aligned", True):  # CuPy has neither this flag nor writeable.
        return "is not aligned in memory"
    return None if array.ndim or dtype.computable else f"is a {array.dtype} array of no axes"
