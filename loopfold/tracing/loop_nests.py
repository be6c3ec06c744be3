"""From recorded operations to statements: one nest and one Store for each."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import assert_never

from loopfold.adt import (
    Alloc,
    Call,
    DType,
    Expr,
    If,
    Load,
    Map,
    OpCall,
    Stmt,
    Store,
    Tensor,
    Var,
    While,
    index,
)
from loopfold.adt.index import TRUE, all_of, in_range, product
from loopfold.adt.nesting import holds_while
from loopfold.tracing.layouts import moving_axes, order_of
from loopfold.tracing.libm_calls import with_needed_marks
from loopfold.tracing.operations import (
    Assign,
    Block,
    Branch,
    Let,
    LibraryCall,
    Operation,
    ProgramCall,
    Reduce,
    Repeat,
    Scatter,
    Translated,
    Write,
    operations_in,
)
from loopfold.tracing.recording import Recording
from loopfold.tracing.sizes import ONE, ZERO, Shape, Symbols
from loopfold.tracing.views import Buffer, Indices, Order
from loopfold.translators.analyses.sites import negation
from loopfold.translators.analyses.variables import loads_in, replaced

_LOOP_NAMES = "ijklmnpq"


def drop_unneeded(block: Block, live: set[Buffer]) -> None:
    """Keep what the live buffers and the cells depend on, and each Call, since it may raise."""
    found = []
    for operation in reversed(block.operations):
        inner = list(operations_in([operation]))
        known = -1
        while known != len(live):  # A loop's later steps read what its earlier ones wrote.
            known = len(live)
            for each in reversed(inner):
                live.update(view.buffer for view in each.views if _is_needed(each, live))
        for body in operation.blocks:
            drop_unneeded(body, live)
        found += [operation] if _is_needed(operation, live) else []
    block.operations = found[::-1]


def _is_needed(operation: Operation, live: set[Buffer]) -> bool:
    if not isinstance(operation, Write):
        return True
    return (buffer := operation.target.buffer) in live or buffer.is_cell


def read_before_written(operations: Sequence[Operation]) -> set[tuple[Buffer, Buffer]]:
    """Pairs of given buffers where the first is never written, nor read once the second is."""
    last_read: dict[Buffer, float] = {}
    first_write: dict[Buffer, int] = {}
    for time, outermost in enumerate(operations):
        for operation in operations_in([outermost]):
            given = (v for v in getattr(operation, "reads", ()) if v.buffer.origin != "local")
            is_gradual = bool(outermost.blocks) or isinstance(outermost, ProgramCall)
            last_read |= {view.buffer: time + 0.5 * is_gradual for view in given}
            for view in operation.targets:
                if view.buffer.origin in ("argument", "captured"):
                    first_write.setdefault(view.buffer, time)
    return {
        (read, written)
        for read, last in last_read.items()
        for written, first in first_write.items()
        if last <= first and not read.written
    }


def largest_nest(block: Block, symbols: Symbols) -> Expr:
    """About how many iterations the nest that has most runs, with the loops around it."""

    def counts(operations: Iterable[Operation], ends: dict[Var, Expr]) -> Iterator[Expr]:
        for operation in operations:
            trips: Expr = ONE
            inner = ends
            match operation:
                case Repeat(over=(var, start, stop)):
                    trips, inner = roughly(index.subtract(stop, start), ends), {**ends}
                    inner[var] = index.floor_divide(roughly(index.add(start, stop), ends), 2)
                case Reduce(shape=shape) | Scatter(shape=shape):
                    yield product(roughly(size, ends) for size in shape)
                case Assign() | LibraryCall():
                    yield product(roughly(size, ends) for size in operation.targets[0].shape)
            for body in operation.blocks:
                yield from (index.multiply(trips, n) for n in counts(body.operations, inner))

    def roughly(size: Expr, ends: dict[Var, Expr]) -> Expr:
        return ONE if symbols.varies(size := replaced(size, ends)) else size

    return max(dict.fromkeys(counts(block.operations, {})), key=symbols.value, default=ONE)


class Nests:
    """Writes the statements, and gives each buffer that is not a parameter its Alloc."""

    def __init__(self, recording: Recording, params: Iterable[Tensor]) -> None:
        self._recording, self._declared = recording, set(params)
        self._variables: list[Var] = []
        self._allocs: dict[Block, list[Stmt]] = {}
        self._sources: dict[Tensor, set[Tensor]] = {}
        """For each tensor, those that its values come from, of the ones that are overwritten."""
        self._overwritten: set[Tensor] = set()
        self._by_rows: set[Buffer] = set()
        self._is_after_a_doubt = False
        self._temporaries = (name for n in count() if (name := f"t{n}") not in recording.names)
        self.lines: dict[Var, int] = {}
        """Where each captured loop is in the source. A `while` has a variable that no Map has."""
        self.scheduled: list[Stmt] = []
        """The statements that come with a schedule of their own."""
        self._nests: list[tuple[Operation, list[Stmt]]] = []

    def whole(self, block: Block) -> list[Stmt]:
        """The statements of a block that becomes a program."""
        return with_needed_marks(self.statements(block), self.scheduled)

    def statements(self, block: Block, first: int = 0) -> list[Stmt]:
        """Those of a block, from one of its operations on."""
        found: list[Stmt] = []
        for place, operation in enumerate(block.operations[first:], first):
            self._follow_calls(operation)
            for view in operation.views:
                self._declare(view.buffer)
            self._nests.append((operation, nest := self._nest(operation)))
            found += [*self._allocs.pop(block, ()), *nest]
            if isinstance(operation, Let):
                return [*found, _let(operation, self.statements(block, place + 1))]
        return found

    def _follow_calls(self, operation: Operation) -> None:
        """What is made of a Call's temporary is stored by rows too, whatever NumPy's order."""
        if isinstance(operation, Assign | Reduce) and operation.target.buffer.tensor is None:
            shape = operation.shape if isinstance(operation, Reduce) else operation.target.shape
            whole = {v.buffer for v in operation.reads if v.is_whole and v.shape == shape}
            if whole and whole <= self._by_rows:
                self._by_rows.add(operation.target.buffer)
        elif isinstance(operation, LibraryCall):
            self._by_rows |= {v.buffer for v in operation.results if v.buffer.tensor is None}

    def _stored_order(self, buffer: Buffer, order: Order) -> Order:
        return tuple(sorted(order)) if buffer in self._by_rows else order

    def _declare(self, buffer: Buffer) -> None:
        tensor = buffer.tensor or self._temporary(buffer)
        if tensor not in self._declared:
            self._declared.add(tensor)
            self._allocs.setdefault(buffer.home, []).append(Alloc(tensor))
        if buffer.written:
            self._overwritten.add(tensor)

    def _temporary(self, buffer: Buffer) -> Tensor:
        """Row-major in the order of its memory, without the axes of one element."""
        moving = tuple(moving_axes(buffer.shape, self._stored_order(buffer, buffer.order)))
        buffer.axes = tuple(range(len(buffer.shape))) if buffer.called else moving
        shape = tuple(buffer.shape[axis] for axis in buffer.axes)
        buffer.tensor = Tensor(next(self._temporaries), buffer.dtype, shape)
        self._recording.names.add(buffer.tensor.name)
        return buffer.tensor

    def _nest(self, operation: Operation) -> list[Stmt]:
        match operation:
            case Assign(target, _, element):
                order = order_of(target.strides)
                order = self._stored_order(target.buffer, order) if target.is_whole else order
                at = self._indices(target.shape, order)
                store = self._in_order(_store(target.at(at), element(at)))
                return _loops(target.shape, order, at, [store])
            case Reduce(target, _, element, shape, memory_order, reduced, op, initial):
                kept = self._stored_order(target.buffer, memory_order)
                outer = [axis for axis in kept if axis not in reduced]
                inner = [axis for axis in memory_order if axis in reduced]
                at = self._indices(shape, outer + inner)
                step = _store(target.at(at), OpCall(op, (target.at(at), element(at))))
                step = _ordered(step) if operation.in_order else step
                body = [_store(target.at(at), initial), *_loops(shape, inner, at, [step])]
                return _loops(shape, outer, at, body)
            case Scatter(target, _, element, shape, place):
                self._is_after_a_doubt |= target is self._recording.alarm
                at = self._indices(shape, range(len(shape)))
                store = self._in_order(_store(place(at), element(at)))
                return _loops(shape, range(len(shape)), at, [store])
            case LibraryCall(targets, reads, function, attrs):
                inputs, outputs = (
                    tuple(view.buffer.tensor for view in group if view.buffer.tensor)
                    for group in (reads, targets)
                )
                return [Call(function, inputs, outputs, attrs)]
            case ProgramCall():
                statements = operation.statements()
                self.scheduled += statements if operation.is_scheduled else []
                if (alarm := self._recording.alarm) and holds_while(statements):
                    return [If(negation(alarm.at(())), statements)]  # Or it might never end.
                return statements
            case Branch(cond, then, otherwise):
                arms = self.statements(then), self.statements(otherwise)
                if not arms[0]:
                    return [If(negation(cond), arms[1])] if arms[1] else []
                return [If(cond, *arms)]
            case Repeat():
                return self._repeat(operation)
            case Translated(block, translate=translate):
                return translate(self.whole(block), self._nests)
            case Let():
                return []
        assert_never(operation)

    def _repeat(self, loop: Repeat) -> list[Stmt]:
        alarm = self._recording.alarm
        # A loop inside another that read the alarm would keep that one from its threads.
        heeds = self._is_after_a_doubt and loop.body.parent is self._recording.root
        body = self.statements(loop.body)
        # After a doubt the numbers mean nothing, and might never end the loop.
        going = [loop.more or TRUE, negation(alarm.at(())) if alarm else TRUE]
        if loop.over is None:
            self.lines[Var(self._recording.name("until"))] = loop.line
            return [While(all_of(going), body)]
        var, start, stop = loop.over
        self.lines[var] = loop.line
        if loop.more is None:
            nest: list[Stmt] = [Map(var, start, stop, "serial", body)]
            ranges = (x.over for x in operations_in([loop]) if isinstance(x, Repeat) and x.over)
            is_unbounded = any(loads_in(end) for _, *ends in ranges for end in ends)
            return [If(going[1], nest)] if heeds and is_unbounded else nest
        counter = Tensor(self._recording.name(f"next_{var.name}"), DType.I64)
        step = _let(Let(var, counter[()], all_of(in_range(var, start, stop))), body)
        going.append(OpCall("less", (counter[()], stop)))
        advance = Store(counter, (), counter[()] + 1)
        return [Alloc(counter), Store(counter, (), start), While(all_of(going), [step, advance])]

    def _in_order(self, store: Store) -> Store:
        """Mark a store that feeds on its own floats, which fusion might turn into a sum."""
        read = {load.tensor for load in loads_in(store.value)}
        sources = (read & self._overwritten).union(*(self._sources.get(t, ()) for t in read))
        self._sources.setdefault(store.tensor, set()).update(sources)
        return _ordered(store) if store.tensor in sources else store

    def _indices(self, shape: Shape, order: Sequence[int]) -> Indices:
        looped = moving_axes(shape, order)
        while len(self._variables) < len(looped):
            hint = _LOOP_NAMES[len(self._variables) % len(_LOOP_NAMES)]
            self._variables.append(Var(self._recording.name(hint)))
        variables = dict(zip(looped, self._variables, strict=False))
        return tuple(variables.get(axis, ZERO) for axis in range(len(shape)))


def _store(element: Expr, value: Expr) -> Store:
    match element:
        case OpCall("real", (whole,)):
            return _store(whole, OpCall("from_parts", (value, OpCall("imag", (whole,)))))
        case OpCall("imag", (whole,)):
            return _store(whole, OpCall("from_parts", (OpCall("real", (whole,)), value)))
    assert isinstance(element, Load)
    return Store(element.tensor, element.indices, value)


def _ordered(store: Store) -> Store:
    if store.tensor.dtype.kind not in "fc":
        return store
    return Store(store.tensor, store.indices, OpCall("ordered", (store.value,)))


def _let(let: Let, body: list[Stmt]) -> Map:
    return Map(let.var, let.value, index.add(let.value, 1), "serial", [If(let.limits, body)])


def _loops(shape: Shape, order: Sequence[int], at: Indices, body: list[Stmt]) -> list[Stmt]:
    for axis in reversed(order):
        if isinstance(variable := at[axis], Var):
            body = [Map(variable, ZERO, shape[axis], "serial", body)]
    return body
