"""The list of what a function did to its arrays."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from loopfold.adt import Const, DType, Expr, Load, Refused, index
from loopfold.adt.dtypes import tensor_type_of
from loopfold.adt.index import product
from loopfold.tracing.error_state import Notices
from loopfold.tracing.layouts import elementwise_order, moving_axes, numpy_order, order_of
from loopfold.tracing.sizes import ZERO, Shape, Symbols
from loopfold.tracing.views import Buffer, Indices, Order, View, flat_index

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


@dataclass(frozen=True, slots=True)
class Scatter:
    """`place(i) = element(i)` over `shape` in row-major order, so that the last write wins."""

    target: View
    reads: tuple[View, ...]
    element: Element
    shape: Shape
    place: Callable[[Indices], Load]


Operation = Assign | Reduce | Scatter | LibraryCall


def element_type(dtype: Any) -> DType:
    """The DType of anything that NumPy takes as one."""
    dtype = np.dtype(dtype)
    found = tensor_type_of(dtype)
    if found is None or dtype.metadata is not None:
        raise Refused(f"loopfold has no type {dtype}{' with metadata' if found else ''}")
    return found


def check_computable(views: Sequence[View]) -> None:
    """Refuse to let a kernel touch a type that only a Call can."""
    for view in views:
        if not view.dtype.computable:
            raise Refused(f"this use of {view.dtype.numpy} is not traced")


def whole_of(buffer: Buffer) -> View:
    """A buffer as an operand of a Call, for which strides do not matter."""
    return View(buffer, buffer.shape, (0,) * len(buffer.shape))


class Recording:
    """One run of a function on tracers."""

    def __init__(self) -> None:
        self.symbols = Symbols()
        self.operations: list[Operation] = []
        self.constants: dict[Buffer, Any] = {}
        """The values of the arrays that the function built from literals."""
        self.failure: Exception | None = None
        """The first error raised to the function, which spoils the trace even if it is caught."""
        self.checks: dict[Hashable, View] = {}
        """The results of Calls that are made only for the errors that they raise."""
        self.checked: set[Hashable] = set()
        """The questions that those have settled."""
        self.borrowed: dict[Buffer, Buffer] = {}
        """Copies that NumPy would have made as views, each with the buffer that it would share."""
        self.stand_ins: dict[Hashable, Any] = {}
        """The one object that traced code gets for a View or for a NumPy function."""
        self.array_class: type = np.ndarray
        """What traced arrays claim to be: CuPy's class, once one of its arrays has been read."""
        self.notices = Notices()
        self._numbers: dict[Hashable, int] = {}

    def record(self, operation: Operation) -> None:
        """Add one operation."""
        if len(self.operations) >= MOST_OPERATIONS:
            raise Refused(f"the function does more than {MOST_OPERATIONS:,} array operations")
        if not isinstance(operation, LibraryCall):
            check_computable([operation.target, *operation.reads])
        self.operations.append(operation)

    def borrow(self, copy: View, base: View) -> None:
        """Let a copy pass for a view, which it does for as long as neither is written."""
        self.borrowed[copy.buffer] = self.borrowed.get(base.buffer, base.buffer)

    def with_gaps(self, whole: View, strides: Sequence[int]) -> View:
        """Let a dense array pass for one with these strides. It gets them if it is returned."""
        for axis in whole.buffer.order[1:]:  # The strides must suit every call.
            self.symbols.pin(whole.shape[axis])
        if any(strides[axis] != whole.strides[axis] for axis in moving_axes(whole.shape)):
            whole.buffer.gaps = tuple(strides)
        return replace(whole, strides=tuple(strides))

    def number_of(self, recipe: Hashable) -> int:
        """The same number for the same recipe, as the `contents` of what it makes."""
        return self._numbers.setdefault(recipe, len(self._numbers))

    def call(
        self, name: str, inputs: Sequence[View], results: Sequence[View], /, **attrs: Hashable
    ) -> None:
        """Have a library function fill whole buffers."""
        whole = tuple(view if view.is_whole else self.copy(view) for view in inputs)
        for view in (*whole, *results):
            view.buffer.called = True
        self.record(LibraryCall(tuple(results), whole, name, tuple(attrs.items())))

    def check(
        self, name: str, inputs: Sequence[View], dtype: DType, shape: Shape, **attrs: Hashable
    ) -> None:
        """Make a Call for its errors. They share results, so that the steps of a loop are alike."""
        result = self.checks.setdefault((dtype, shape), self.empty(dtype, shape))
        self.call(name, inputs, [result], **attrs)

    def empty(self, dtype: DType, shape: Shape, order: Order | None = None) -> View:
        """A new array."""
        buffer = Buffer(dtype, shape, order or tuple(range(len(shape))))
        if len(moving_axes(shape)) > 1:
            for size in shape:
                if self.symbols.value(size) < 2:  # Strides in this call say nothing of its place.
                    self.symbols.at_least(size, 2)
        strides, step = [0] * len(shape), 1
        for axis in reversed(buffer.order):
            strides[axis] = step
            step *= max(self.symbols.value(shape[axis]), 1)
        return View(buffer, shape, tuple(strides))

    def laid_out(self, result: View, function: Callable[..., Any], *operands: View) -> View:
        """A new array, copied if need be to the layout that NumPy gives `function(*operands)`."""
        order = numpy_order(self.symbols, result.shape, function, *operands)
        moving = moving_axes(result.shape)
        wanted, found = ([a for a in each if a in moving] for each in (order, result.buffer.order))
        return result if wanted == found else self.copy(result, order)

    def compute(
        self,
        dtype: DType,
        shape: Shape,
        reads: Sequence[View],
        element: Element,
        order: Order | None = None,
    ) -> View:
        """A new array with the given elements, laid out like what it reads unless told."""
        target = self.empty(dtype, shape, order or elementwise_order(self.symbols, shape, reads))
        self.record(Assign(target, tuple(reads), element))
        return target

    def copy(self, view: View, order: Order | None = None) -> View:
        """The present values of a view, in a buffer of their own."""
        order = order or elementwise_order(self.symbols, view.shape, [view])
        copied = self.empty(view.dtype, view.shape, order)
        self._move(view, copied)
        return replace(copied, scalar=view.scalar)

    def take(self, buffer: Buffer, places: View, target: View) -> None:
        """Fill a whole buffer of any type from another, given row-major places."""
        self.call("take", [whole_of(buffer), places], [target])

    def _move(self, source: View, target: View) -> None:
        """Broadcast into a whole buffer, by a Call if kernels cannot touch the type."""
        if source.dtype.computable:
            return self.record(Assign(target, (source,), source.at))
        if source.is_whole and source.shape == target.shape:
            return self.call("copy", [source], [target])
        shape = source.buffer.shape
        places = self.compute(
            DType.I64, target.shape, [], lambda at: flat_index(source.place(at), shape)
        )
        return self.take(source.buffer, places, target)

    def overwrite(self, target: View, value: View) -> None:
        """`write`, for a value of the target's type, which kernels cannot touch."""
        whole, size = whole_of(target.buffer), product(target.buffer.shape)
        if not target.is_whole:
            # Each element is picked from the old ones followed by the new.
            places = self.compute(DType.I64, whole.shape, [], lambda i: flat_index(i, whole.shape))
            new = whole_of(value.buffer)
            self.write(
                replace(target, buffer=places.buffer),
                [],
                lambda at: index.add(flat_index(value.place(at), new.shape), size),
            )
            both = self.empty(whole.dtype, (index.add(size, product(new.shape)),))
            self.call("concatenate", [whole, new], [both], axis=None)
            self.before_write(target)
            self.take(both.buffer, places, whole)
            return
        value = self.copy(value) if value.buffer is target.buffer else value
        self.before_write(target)
        self._move(value, whole)

    def before_write(self, target: View) -> None:
        """Check that an array may be changed, and note that it is."""
        buffer = target.buffer
        if buffer.read_only or not target.writeable:
            raise ValueError("assignment destination is read-only")
        repeats = not all(target.strides[axis] for axis in moving_axes(target.shape))
        if repeats and self.symbols.at_least(product(target.shape), 2):
            raise Refused("it writes to an array which overlaps itself")
        if buffer.origin == "captured":
            raise Refused("it writes to an array that is not one of its arguments")
        if buffer in self.borrowed or buffer in self.borrowed.values():
            raise Refused("it writes to an array that shares memory with a view that is not traced")
        if buffer.origin == "constant":
            self.make_local(buffer)
        buffer.written, buffer.contents = True, object()

    def write(self, target: View, reads: Sequence[View], element: Element) -> None:
        """Assign to an array that exists. As in NumPy, all is read before anything is written."""
        self.before_write(target)
        if any(v.buffer is target.buffer and not v.same_elements(target) for v in reads):
            staged = self.compute(target.dtype, target.shape, reads, element)
            reads, element = [staged], staged.at
        self.record(Assign(target, tuple(reads), element))

    def constant(self, value: Any) -> View:
        """An array whose values are known now."""
        array = np.array(value)
        dtype, shape = element_type(array.dtype), tuple(map(Const, array.shape))
        if not (shape or dtype.computable):
            return self.copy(self.constant(array[None]).through((), (), (ZERO,)))
        if not shape:
            return self.compute(dtype, (), [], lambda _: Const(array.item(), dtype))
        view = self.empty(dtype, shape, order_of(array.strides))
        view.buffer.origin = "constant"
        self.constants[view.buffer] = array
        return view

    def make_local(self, buffer: Buffer) -> None:
        """Have each call start from a fresh copy of a constant."""
        source = self.constant(self.constants.pop(buffer))
        buffer.origin = "local"
        self._move(source, replace(source, buffer=buffer))
        self.operations.insert(0, self.operations.pop())
