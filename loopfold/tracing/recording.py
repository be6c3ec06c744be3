"""The list of what a function did to its arrays."""

import itertools
from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from loopfold.adt import Const, DType, Expr, OpCall, Refused, Tensor, Var, index, transform
from loopfold.adt.dtypes import from_numpy
from loopfold.adt.index import FALSE, product
from loopfold.adt.intervals import ANY_SIZE, LARGEST_SIZE
from loopfold.adt.library import may_raise
from loopfold.tracing.error_state import Notices
from loopfold.tracing.layouts import elementwise_order, moving_axes, numpy_order, order_of
from loopfold.tracing.operations import Assign, Block, Element, Let, LibraryCall, Operation, Scatter
from loopfold.tracing.sizes import ZERO, Shape, Symbols, Uncapturable, Varying
from loopfold.tracing.views import Buffer, Indices, Order, View
from loopfold.translators.analyses.sites import Loop, loops_of
from loopfold.translators.analyses.variables import fresh_name, loads_in

MOST_OPERATIONS = 5000
_MOST_EFFORT = 1500
"""About 700 operations, since both a rule and what it records count."""
_MOST_LETS = 16
"""All that follows a Let lies inside it, and each proof pays for every one around it."""


class TooLong(Refused):
    """The trace has used up its work."""


class Loan(NamedTuple):
    """A copy that passes for a view, which it does for as long as neither is written."""

    copy: Buffer
    base: Buffer
    site: Hashable = None
    """The loop that could do without it."""


def element_type(dtype: Any) -> DType:
    """The DType of anything that NumPy takes as one."""
    dtype = np.dtype(dtype)
    found = from_numpy(dtype)
    if found is None or dtype.metadata is not None:
        raise Refused(f"loopfold has no type {dtype}{' with metadata' if found else ''}")
    return found


def _as_a_choice(node: Any) -> Expr | None:
    match node:
        case OpCall("minimum" | "maximum" as extreme, (a, b)):
            return OpCall(
                "where", (OpCall("less" if extreme == "minimum" else "greater", (a, b)), a, b)
            )
    return None


class Recording:
    """One run of a function on tracers."""

    def __init__(self, is_lazy: bool = False, may_break: Callable[[], bool] = bool) -> None:
        self.is_lazy = is_lazy
        """Whether the program will run later and in pieces, so that it can have no doubt."""
        self.symbols = Symbols(
            lambda condition: self.doubt((), (), lambda _: condition),
            lambda value: self.flow.to_array(value),
        )
        self.flow: Any = None
        """What captures the loops and branches."""
        self.before_error: Callable[[], None] = lambda: None
        """Told of each Call that may raise."""
        self.on_record: Callable[[Operation], None] = lambda _: None
        """Told of each operation."""
        self.namespace: Any = None
        """Gives the stand-in for the module whose arrays these are."""
        self.open_gradients = 0
        """How many gradients the function being traced is inside."""
        self.root = self.block = Block()
        self.names: set[str] = set()
        self.reserved: set[str] = set()
        """The names that arguments will want."""
        self.clock = itertools.count()
        self.buffers: list[Buffer] = []
        self.alarm: View | None = None
        """Whether the kernel has a doubt, so that NumPy must run the call."""
        self.constants: dict[Buffer, Any] = {}
        """The values of the arrays that the function built from literals."""
        self.failure: Exception | None = None
        """The first error raised to the function, which spoils the trace even if it is caught."""
        self.checks: dict[Hashable, View] = {}
        """The results of Calls that are made only for the errors that they raise."""
        self.checked: set[Hashable] = set()
        """The questions that those have settled."""
        self.loans: list[Loan] = []
        self.spare_copies: dict[tuple[View, Hashable], View] = {}
        """By a view and its contents, a copy that only a Call reads, and that can be a result."""
        self.stand_ins: dict[Hashable, Any] = {}
        """The one object that traced code gets for a View or for a NumPy function."""
        self.lookalikes: dict[tuple[Any, ...], Hashable] = {}
        """The kinds of view for which one stand-in passes as several objects, with the loop."""
        self.array_class: type = np.ndarray
        """What traced arrays claim to be: CuPy's class, once one of its arrays has been read."""
        self.notices = Notices()
        self._numbers: dict[Hashable, int] = {}
        self._work, self._effort, self._may_break = 0, 0, may_break

    def name(self, hint: str) -> str:
        """A name that nothing else in the program has, and that no argument will want."""
        self.names.add(name := fresh_name(hint, self.names | self.reserved))
        return name

    def spend(self) -> None:
        """Give up early on code that is unrolled, where breaks could compile one step of it."""
        if self.is_capturing and not self.flow.is_making_do:
            return
        self._effort += 1
        if self._effort >= _MOST_EFFORT and self._may_break():
            raise TooLong("it unrolls into too many operations; only a captured loop has no limit")

    def record(self, operation: Operation, block: Block | None = None) -> None:
        """Add one operation."""
        self.spend()
        self._work += 1
        if self._work > MOST_OPERATIONS:
            raise TooLong(f"the function does more than {MOST_OPERATIONS:,} array operations")
        (block or self.block).operations.append(operation)
        self.on_record(operation)

    def move_to(self, block: Block) -> Block:
        """Go on recording in another block."""
        self.block.frames, self.block = self.symbols.frames, block
        self.symbols.frames = block.frames
        return block

    def open(self, *facts: Any) -> Block:
        """Go on in a new block inside this one, in which more is so."""
        return self.move_to(Block(self.block, (*self.symbols.frames, *facts)))

    def expect_in(self, block: Block) -> None:
        """Refuse if an error has left an inner block open and been caught, as by `hasattr`."""
        if self.block is not block:
            self.failure = self.failure or Refused("an error was caught in a loop or a branch")
            raise self.failure

    def absorb(self, inner: Block) -> None:
        """Make a finished block part of the present one."""
        self.block.operations += inner.operations
        self.block.raises |= inner.raises
        self.symbols.frames = inner.frames
        for buffer in self.buffers:
            buffer.home = self.block if buffer.home is inner else buffer.home

    @property
    def is_capturing(self) -> bool:
        """Whether this point is inside a captured loop or branch."""
        return self.block is not self.root

    def doubt(self, shape: Shape, reads: Sequence[View], condition: Element) -> None:
        """Leave the call to NumPy if a condition holds anywhere in a shape."""
        if self.is_lazy:
            raise Refused("it needs a check that is not made on dask arrays")
        if self.alarm is None:
            self.alarm = self.empty(DType.BOOL, (), home=self.root)
            self.root.operations.insert(0, Assign(self.alarm, (), lambda _: FALSE))
        alarm = self.alarm

        def element(at: Indices) -> Expr:
            return OpCall("logical_or", (alarm.at(()), condition(at)))

        self.record(Scatter(alarm, (alarm, *reads), element, shape, lambda _: alarm.at(())))

    def cell(
        self, dtype: DType, hint: str, home: Block | None = None, site: Hashable = None
    ) -> View:
        """A number that has its Tensor from the start, so that a Python number can be its Load."""
        view = replace(self.empty(dtype, (), home=home), scalar=True)
        self._as_cell(view, hint, site)
        return view

    def _as_cell(self, view: View, hint: str, site: Hashable = None) -> Expr:
        if not (buffer := view.buffer).is_cell:
            buffer.tensor, buffer.is_cell = Tensor(self.name(hint), view.dtype), True
            self.symbols.varying[view.at(())] = Varying(buffer.birth, site)
        return view.at(())

    def number_in(self, view: View) -> Expr:
        """The present value of an array of one element, as an expression."""

        def read() -> Expr:
            if view.scalar and view.buffer.origin == "local" and not view.buffer.shape:
                return self._as_cell(view, "s")
            copied = self.compute(view.dtype, (), [view], lambda _: view.at((ZERO,) * view.ndim))
            return self._as_cell(copied, "s")

        return self.block.once(view.contents, read)

    def variable(self, hint: str, site: Hashable = None) -> Var:
        """A new loop variable."""
        self.symbols.varying[var := Var(self.name(hint))] = Varying(next(self.clock), site)
        return var

    def let(self, size: Expr, low: Expr, high: Expr) -> Expr:
        """A size that lies between two others, as a variable if it is read from memory.

        A shape may hold no Load, and the analyses are far quicker with limits than with a clamp.
        """

        def bind() -> Expr:
            if self.flow.is_making_do and len(loops_of(self.symbols.frames)) >= _MOST_LETS:
                raise TooLong("it unrolls into too many slices whose lengths the kernel computes")
            var, value = self.variable("n"), self._in_a_cell(size)
            limits = OpCall("greater_equal", (var, low)), OpCall("less_equal", (var, high))
            self.record(Let(var, value, index.all_of(limits)))
            self.symbols.frames += (Loop(var, value, index.add(value, 1)), *limits)
            return var

        return self.block.once((size, low, high), bind) if loads_in(size) else size

    def count(self, number: Expr) -> Expr:
        """A number of elements, which is zero for a negative number."""
        return self.let(self.symbols.larger(self.moderate(number), ZERO), ZERO, Const(LARGEST_SIZE))

    def moderate(self, number: Expr) -> Expr:
        """An integer from memory, made sure to be no larger than the analyses take a size to be."""
        if not loads_in(number) or self.symbols.stays_within(number, ANY_SIZE):
            return number
        self.symbols.expect_within(number, ANY_SIZE)
        return self._in_a_cell(index.minimum(index.maximum(number, ANY_SIZE.low), ANY_SIZE.high))

    def _in_a_cell(self, number: Expr) -> Expr:
        # In a loop's bounds, each `minimum` would double the cases that the analyses go through.
        choices = transform(number, _as_a_choice)
        held = self._as_cell(self.compute(DType.I64, (), [], lambda _: choices), "s")
        self.symbols.ranges[held] = self.symbols.range_of(number).wrapped(DType.I64)
        return held

    def forget_contents(self) -> None:
        """At the top of a loop's body, any array may have been written by the step before."""
        for buffer in self.buffers:
            buffer.contents = object()

    def borrow(self, copy: View, base: View, site: Hashable = None) -> None:
        """Let a copy pass for a view."""
        self.loans.append(Loan(copy.buffer, base.buffer, site))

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
        if may_raise(name):
            self.before_error()
        whole = tuple(view if view.is_whole else self._copy_for_calls(view) for view in inputs)
        for view in (*whole, *results):
            view.buffer.called = True
        self.record(LibraryCall(tuple(results), whole, name, tuple(attrs.items())))

    def _copy_for_calls(self, view: View) -> View:
        copied = self.copy(view)
        if not self.is_capturing:
            self.spare_copies[view, view.contents] = copied
        return copied

    def check(
        self, name: str, inputs: Sequence[View], dtype: DType, shape: Shape, **attrs: Hashable
    ) -> None:
        """Make a Call for its errors. Such calls share their results."""
        result = self.checks.setdefault((dtype, shape), self.empty(dtype, shape, home=self.root))
        self.call(name, inputs, [result], **attrs)

    def empty(
        self, dtype: DType, shape: Shape, order: Order | None = None, home: Block | None = None
    ) -> View:
        """A new array."""
        buffer = Buffer(dtype, shape, order or tuple(range(len(shape))))
        buffer.birth, buffer.home = next(self.clock), home or self.block
        self.buffers.append(buffer)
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
        self.move(view, copied)
        return replace(copied, scalar=view.scalar)

    def move(self, source: View, target: View) -> None:
        """Broadcast into a whole buffer."""
        self.record(Assign(target, (source,), source.at))

    def before_write(self, target: View) -> None:
        """Check that an array may be changed, and note that it is."""
        buffer = target.buffer
        if buffer.read_only or not target.writeable:
            raise ValueError("assignment destination is read-only")
        repeats = not all(target.strides[axis] for axis in moving_axes(target.shape))
        if repeats and self.symbols.at_least(product(target.shape), 2):
            raise Refused("it writes to an array which overlaps itself")
        self.check_unshared({buffer}, self.loans)
        if buffer.origin == "constant":
            self.make_local(buffer)
        buffer.written, buffer.contents = True, object()
        for block in self.block.outward():
            block.written.add(buffer)

    def check_unshared(self, written: Container[Buffer], loans: Iterable[Loan]) -> None:
        """Refuse a write that a copy, or its base, would not see."""
        for copy, base, site in loans:
            if copy in written or base in written:
                reason = "it writes to an array that shares memory with a view that is not traced"
                raise Uncapturable(reason, site, is_shared=True)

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
        if not shape:
            return self.compute(dtype, (), [], lambda _: Const(array.item(), dtype))
        view = self.empty(dtype, shape, order_of(array.strides))
        view.buffer.origin = "constant"
        self.constants[view.buffer] = array
        return view

    def make_local(self, buffer: Buffer) -> None:
        """Have each call, or each step of a loop, start from a fresh copy of a constant."""
        source = self.constant(self.constants.pop(buffer))
        buffer.origin = "local"
        self.move(source, replace(source, buffer=buffer))
        buffer.home.operations.insert(0, self.block.operations.pop())
