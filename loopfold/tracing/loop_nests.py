"""From recorded operations to statements: one nest and one Store for each."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count

from loopfold.adt import Alloc, Call, Expr, Load, Map, OpCall, Stmt, Store, Tensor, Var
from loopfold.adt.index import product
from loopfold.tracing.layouts import order_of
from loopfold.tracing.recording import Assign, LibraryCall, Operation, Reduce, Scatter
from loopfold.tracing.sizes import ONE, ZERO, Shape, Symbols
from loopfold.tracing.views import Buffer, Indices, View
from loopfold.translators.analyses.variables import fresh_name

_LOOP_NAMES = "ijklmnpq"


def _targets(operation: Operation) -> tuple[View, ...]:
    return operation.targets if isinstance(operation, LibraryCall) else (operation.target,)


def needed(operations: Sequence[Operation], kept: Iterable[Buffer]) -> list[Operation]:
    """The operations that the kept buffers depend on, and each Call, since it may raise."""
    live, found = set(kept), []
    for operation in reversed(operations):
        if isinstance(operation, LibraryCall) or operation.target.buffer in live:
            live.update(view.buffer for view in (*operation.reads, *_targets(operation)))
            found.append(operation)
    return found[::-1]


def read_before_written(operations: Sequence[Operation]) -> set[tuple[Buffer, Buffer]]:
    """Pairs of given buffers where the first is never written, nor read once the second is."""
    last_read: dict[Buffer, int] = {}
    first_write: dict[Buffer, int] = {}
    for time, operation in enumerate(operations):
        last_read |= {v.buffer: time for v in operation.reads if v.buffer.origin != "local"}
        for view in _targets(operation):
            if view.buffer.origin == "argument":
                first_write.setdefault(view.buffer, time)
    return {
        (read, written)
        for read, last in last_read.items()
        for written, first in first_write.items()
        if last <= first and not read.written
    }


def largest_nest(operations: Iterable[Operation], symbols: Symbols) -> Expr:
    """The number of iterations of the nest that has most."""
    shapes = dict.fromkeys(
        op.shape if isinstance(op, Reduce | Scatter) else _targets(op)[0].shape for op in operations
    )
    return max(map(product, shapes), key=symbols.value, default=ONE)


class Nests:
    """Writes the statements, and gives each buffer that is not a parameter its Alloc."""

    def __init__(self, taken: set[str]) -> None:
        self._taken = taken
        self._variables: list[Var] = []
        self._first_values: dict[Tensor, Expr] = {}
        self._temporaries = (name for n in count() if (name := f"t{n}") not in taken)

    def statements(self, operations: Iterable[Operation]) -> Iterator[Stmt]:
        """The body of the program."""
        for operation in operations:
            for view in (*operation.reads, *_targets(operation)):
                if view.buffer.tensor is None:
                    yield Alloc(self._temporary(view.buffer))
            yield from self._nest(operation)

    def _temporary(self, buffer: Buffer) -> Tensor:
        """Row-major in the order of its memory, without the axes of one element."""
        moving = tuple(axis for axis in buffer.order if buffer.shape[axis] is not ONE)
        buffer.axes = tuple(range(len(buffer.shape))) if buffer.called else moving
        shape = tuple(buffer.shape[axis] for axis in buffer.axes)
        buffer.tensor = Tensor(next(self._temporaries), buffer.dtype, shape)
        return buffer.tensor

    def _nest(self, operation: Operation) -> list[Stmt]:
        match operation:
            case Assign(target, _, element):
                order = order_of(target.strides)
                at = self._indices(target.shape, order)
                store = self._in_order(_store(target.at(at), element(at)))
                return _loops(target.shape, order, at, [store])
            case Reduce(target, _, element, shape, memory_order, reduced, op, initial):
                outer = [axis for axis in memory_order if axis not in reduced]
                inner = [axis for axis in memory_order if axis in reduced]
                at = self._indices(shape, outer + inner)
                step = _store(target.at(at), OpCall(op, (target.at(at), element(at))))
                step = step if op == "add" else self._in_order(step)
                body = [_store(target.at(at), initial), *_loops(shape, inner, at, [step])]
                return _loops(shape, outer, at, body)
            case Scatter(_, _, element, shape, place):
                at = self._indices(shape, range(len(shape)))
                store = self._in_order(_store(place(at), element(at)))
                return _loops(shape, range(len(shape)), at, [store])
            case LibraryCall(targets, reads, function, attrs):
                inputs, outputs = (
                    tuple(view.buffer.tensor for view in group if view.buffer.tensor)
                    for group in (reads, targets)
                )
                return [Call(function, inputs, outputs, attrs)]

    def _in_order(self, store: Store) -> Store:
        """Mark a store that adds to or multiplies its own floats, or will once it is fused."""

        def meaning(value: Expr) -> Expr:
            if isinstance(value, Load) and value.tensor is not store.tensor:
                return self._first_values.get(value.tensor, value)
            return value

        match value := meaning(store.value):
            case OpCall("add" | "multiply", operands) if value.dtype.kind == "f":
                loads = (x for x in map(meaning, operands) if isinstance(x, Load))
                if any(load.tensor is store.tensor for load in loads):
                    return Store(store.tensor, store.indices, OpCall("ordered", (store.value,)))
        self._first_values.setdefault(store.tensor, value)
        return store

    def _indices(self, shape: Shape, order: Sequence[int]) -> Indices:
        looped = [axis for axis in order if shape[axis] is not ONE]
        while len(self._variables) < len(looped):
            name = fresh_name(_LOOP_NAMES[len(self._variables) % len(_LOOP_NAMES)], self._taken)
            self._taken.add(name)
            self._variables.append(Var(name))
        variables = dict(zip(looped, self._variables, strict=False))
        return tuple(variables.get(axis, ZERO) for axis in range(len(shape)))


def _store(element: Load, value: Expr) -> Store:
    return Store(element.tensor, element.indices, value)


def _loops(shape: Shape, order: Sequence[int], at: Indices, body: list[Stmt]) -> list[Stmt]:
    for axis in reversed(order):
        if isinstance(variable := at[axis], Var):
            body = [Map(variable, ZERO, shape[axis], "serial", body)]
    return body
