"""The list of what a function did to its arrays."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from loopfold.adt import Const, DType, Expr, Refused
from loopfold.adt.dtypes import from_numpy
from loopfold.translators.frontends.tracing.sizes import Shape, Symbols
from loopfold.translators.frontends.tracing.views import (
    Buffer,
    Indices,
    Order,
    View,
    memory_order,
)

MOST_OPERATIONS = 100_000
Element = Callable[[Indices], Expr]
"""The value at given indices. It is asked for only once the buffers have their Tensors."""


@dataclass(frozen=True, slots=True)
class Assign:
    """`target[i] = element(i)` at every index of the target."""

    target: View
    reads: tuple[View, ...]
    element: Element


@dataclass(frozen=True, slots=True)
class Reduce:
    """`element(i)` over `shape`, combined by `op` along the `reduced` axes."""

    target: View
    reads: tuple[View, ...]
    element: Element
    shape: Shape
    order: Order
    reduced: tuple[int, ...]
    op: str
    initial: Const


@dataclass(frozen=True, slots=True)
class LibraryCall:
    """A NumPy function from whole buffers to whole buffers."""

    targets: tuple[View, ...]
    reads: tuple[View, ...]
    function: str
    attrs: tuple[tuple[str, Hashable], ...]


Operation = Assign | Reduce | LibraryCall


def element_type(dtype: Any) -> DType:
    """The DType of anything that NumPy takes as one."""
    found = from_numpy(np.dtype(dtype))
    if found is None:
        raise Refused(f"loopfold has no type {np.dtype(dtype)}")
    return found


class Recording:
    """One run of a function on tracers."""

    def __init__(self) -> None:
        self.symbols = Symbols()
        self.operations: list[Operation] = []
        self.constants: dict[Buffer, Any] = {}
        """The values of the arrays that the function built from literals."""
        self.failure: Exception | None = None
        """The first error raised to the function, which spoils the trace even if it is caught."""

    def record(self, operation: Operation) -> None:
        """Add one operation."""
        if len(self.operations) >= MOST_OPERATIONS:
            raise Refused(f"the function does more than {MOST_OPERATIONS:,} array operations")
        self.operations.append(operation)

    def empty(self, dtype: DType, shape: Shape, order: Order | None = None) -> View:
        """A new array."""
        buffer = Buffer(dtype, shape, order or tuple(range(len(shape))))
        strides, step = [0] * len(shape), 1
        for axis in reversed(buffer.order):
            strides[axis] = step
            step *= max(self.symbols.value(shape[axis]), 1)
        return View(buffer, shape, tuple(strides))

    def order_like(self, shape: Shape, operands: Sequence[View]) -> Order:
        """The layout of a result of this shape."""
        return memory_order(self.symbols.concrete(shape), operands)

    def compute(
        self,
        dtype: DType,
        shape: Shape,
        reads: Sequence[View],
        element: Element,
        order: Order | None = None,
    ) -> View:
        """A new array with the given elements, laid out like what it reads unless told."""
        target = self.empty(dtype, shape, order or self.order_like(shape, reads))
        self.record(Assign(target, tuple(reads), element))
        return target

    def copy(self, view: View, order: Order | None = None) -> View:
        """The present values of a view, in a buffer of their own."""
        copied = self.compute(view.dtype, view.shape, [view], view.at, order)
        return replace(copied, scalar=view.scalar)

    def write(self, target: View, reads: Sequence[View], element: Element) -> None:
        """Assign to an array that exists. As in NumPy, all is read before anything is written."""
        if not target.writeable:
            raise ValueError("assignment destination is read-only")
        if target.buffer.origin == "captured":
            raise Refused("it writes to an array that is not one of its arguments")
        if target.buffer.origin == "constant":
            self.make_local(target.buffer)
        if any(v.buffer is target.buffer and not v.same_elements(target) for v in reads):
            staged = self.compute(target.dtype, target.shape, reads, element)
            reads, element = [staged], staged.at
        target.buffer.written = True
        self.record(Assign(target, tuple(reads), element))

    def constant(self, value: Any) -> View:
        """An array whose values are known now."""
        array = np.array(value)
        dtype, shape = element_type(array.dtype), tuple(map(Const, array.shape))
        if not shape:
            return self.compute(dtype, (), [], lambda _: Const(array.item(), dtype))
        order = sorted(range(array.ndim), key=lambda axis: -array.strides[axis])
        view = self.empty(dtype, shape, tuple(order))
        view.buffer.origin = "constant"
        self.constants[view.buffer] = array
        return view

    def make_local(self, buffer: Buffer) -> None:
        """Have each call start from a fresh copy of a constant."""
        source = self.constant(self.constants.pop(buffer))
        buffer.origin = "local"
        self.operations.insert(0, Assign(replace(source, buffer=buffer), (source,), source.at))
