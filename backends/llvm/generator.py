"""A lowered program as LLVM IR, statement by statement."""

from collections.abc import Container, Iterable, Mapping, Sequence
from typing import NamedTuple, assert_never

from loopfold.adt import Alloc, Barrier, Body, Call, If, Load, Map, OpCall, Stmt, Store, While
from loopfold.adt.nesting import bodies_of, statements_in
from loopfold.backends.llvm import accesses
from loopfold.backends.llvm.accesses import SCALAR
from loopfold.backends.llvm.builder import Module, constant
from loopfold.backends.llvm.expressions import Scope, is_shared_by_lanes
from loopfold.backends.llvm.interleaving import Interleaver
from loopfold.backends.llvm.linear import Linear, Operand
from loopfold.backends.llvm.operators import across_lanes, apply
from loopfold.backends.llvm.runtime import PYTHON_ERROR
from loopfold.backends.llvm.runtime.signals import BETWEEN_KERNELS
from loopfold.backends.llvm.targets import Target
from loopfold.backends.llvm.tasks import FIRST, LAST, WATCH, Task
from loopfold.translators.analyses.accesses import reads, touches
from loopfold.translators.analyses.reductions import as_reduction
from loopfold.translators.analyses.trip_counts import trip_count
from loopfold.translators.analyses.variables import free_variables, sizes_of
from loopfold.translators.lowering.accumulators import reduction_windows
from loopfold.translators.lowering.checks import NO_FAULT, Checked
from loopfold.translators.lowering.chunks import flag_update
from loopfold.translators.lowering.polling import WORK_BETWEEN_POLLS, Counting, Long, long_loops
from loopfold.translators.lowering.scratch import last_uses
from loopfold.translators.lowering.streams import Streams, plan_streams
from loopfold.translators.lowering.work import work_per_iteration

ENTRY = "kernel"


class Generated(NamedTuple):
    """The IR of a program, and the Calls that it hands to Python by their position here."""

    source: str
    calls: Sequence[Call]


def generate(lowered: Checked, target: Target) -> Generated:
    """Translate the output of `lower_for_cpu`. A failed check returns its number plus one."""
    program, module, calls = lowered.program, Module(target), list[Call]()
    tensors = [param.tensor for param in program.params]
    report = tensors.pop() if lowered.faults else None
    streams, last = plan_streams(program), last_uses(program)
    task = Task(module, tensors, sizes_of(program), streams.write_only)
    polled = _between_kernels(program.body)
    writer = _StatementWriter(task, streams, calls, long_loops(program), polled)

    scope = task.allocate(Alloc(report, "stack"), task.scope) if report else task.scope
    for position, statement in enumerate(program.body):
        scope = writer.block([statement], scope)
        task.release([tensor for tensor in task.on_heap if last.get(tensor, 0) <= position])
    if report:
        f, fault = task.f, scope.compute(Load(report))
        number = apply(f, "i64", [fault])
        task.leave_if(f.emit(f"icmp ne {fault}, {NO_FAULT.value}"), f.emit(f"add {number}, 1"))
    task.finish(ENTRY)
    return Generated(module.text(), calls)


def _between_kernels(body: Sequence[Stmt]) -> set[Map]:
    """The parallel loops, which are the long ones, that have more to follow them."""
    ends_with_one = body and isinstance(body[-1], Map) and body[-1].kind == "parallel"
    statements = statements_in(body[:-1] if ends_with_one else body)
    return {s for s in statements if isinstance(s, Map) and s.kind == "parallel"}


class _StatementWriter:
    def __init__(
        self,
        task: Task,
        streams: Streams,
        calls: list[Call],
        long: Mapping[Stmt, Long],
        polled: Container[Map] = (),
    ) -> None:
        self._task, self._streams, self._calls = task, streams, calls
        self._long, self._polled = long, polled
        self._f, self._stores = task.f, Interleaver(task.f)
        self._last_row: tuple[object, list[Operand]] | None = None

    def block(self, statements: Iterable[Stmt], scope: Scope) -> Scope:
        """Write some statements, and return the scope at their end."""
        scope = self._straight(statements, scope)
        self._stores.flush()
        return scope

    def _straight(self, statements: Iterable[Stmt], scope: Scope) -> Scope:
        """`block`, but a store may still be held back afterwards."""
        for statement in statements:
            is_unrolled = isinstance(statement, Map) and statement.kind == "unrolled"
            branches = bodies_of(statement) and not is_unrolled
            self._stores.flush(None if branches else reads(statement))
            match statement:
                case Store():
                    self._store(statement, scope)
                case Map():
                    self._loop(statement, scope)
                    if statement in self._polled:
                        self._task.poll(BETWEEN_KERNELS)
                case If():
                    self._branch(statement, scope)
                case While():
                    self._while(statement, scope)
                case Alloc():
                    scope = self._task.allocate(statement, scope)
                case Call():
                    self._call(statement, scope)
                case Barrier():
                    pass
                case _:
                    assert_never(statement)
        return scope

    def _store(self, store: Store, scope: Scope) -> None:
        f, lanes, buffer = self._f, scope.lanes, scope.tensors[store.tensor].buffer
        offset = scope.offset(store.tensor, indices := self._indices(store, scope))
        if lanes.width > 1 and is_shared_by_lanes(offset) and (reduction := as_reduction(store)):
            term = f.spread(scope.compute(reduction.term), lanes.width)
            if lanes.mask:
                identity = constant(reduction.identity.value, term.dtype)
                term = apply(f, "where", [lanes.mask, term, identity])
            parts = [accesses.load(f, buffer, offset, SCALAR), across_lanes(f, reduction.op, term)]
            accesses.store(f, buffer, offset, apply(f, reduction.op, parts), SCALAR)
        else:
            self._stores.store(store.tensor, buffer, offset, scope.compute(store.value), lanes)
        is_steady = not any(store.tensor in reads(index) for index in store.indices)
        self._last_row = (self._row_of(store, scope), indices[:-1]) if is_steady else None

    def _row_of(self, store: Store, scope: Scope) -> object:
        return store.indices[:-1], scope.variables, scope.lanes, self._f.block

    def _indices(self, store: Store, scope: Scope) -> list[Operand]:
        """A store to the last one's row takes its operands, to be seen as its neighbour."""
        if self._last_row and self._last_row[0] == self._row_of(store, scope):
            return [*self._last_row[1], *scope.evaluate(*store.indices[-1:])]
        return scope.evaluate(*store.indices)

    def _branch(self, branch: If, scope: Scope) -> None:
        f, condition = self._f, scope.compute(branch.cond)
        for statements, holds in ((branch.then, True), (branch.otherwise, False)):
            if statements:
                taken = condition if holds else apply(f, "logical_not", [condition])
                lanes = scope.lanes if taken.lanes == 1 else scope.lanes.only(f, taken)
                with f.when(taken if taken.lanes == 1 else f.any(lanes.mask or taken)):
                    self.block(statements, scope._replace(lanes=lanes))

    def _while(self, loop: While, scope: Scope) -> None:
        """In a vector loop, repeat until no lane goes on. One that has stopped changes nothing."""
        f = self._f
        with f.repeating() as again:
            holds = scope.compute(loop.cond)
            lanes = scope.lanes if holds.lanes == 1 else scope.lanes.only(f, holds)
            with f.when(holds if holds.lanes == 1 else f.any(lanes.mask or holds)):
                self.block(loop.body, scope._replace(lanes=lanes))
                self._task.count_work(self._long[loop].work)
                self._task.poll_if_due()
                again()

    def _loop(self, loop: Map, scope: Scope) -> None:
        start, stop = scope.sizes([loop.start, loop.stop])
        trips = trip_count(loop) or 0
        if loop.kind == "parallel":
            self._parallel(loop, start, stop, scope)
        elif loop.kind == "serial":
            self._serial(loop, start.first(self._f).code, stop.first(self._f).code, scope)
        elif loop.kind == "vector" and trips > 1:
            self._prefetch(loop, trips, scope)
            inside = scope.binding(loop.var, start._replace(step=1))
            self.block(loop.body, inside._replace(lanes=accesses.first_lanes(trips)))
        else:
            for trip in range(trips):
                self._straight(loop.body, scope.binding(loop.var, start.plus(Linear({}, trip))))

    def _serial(self, loop: Map, start: str, stop: str, scope: Scope) -> None:
        def trip(counter: str) -> None:
            self.block(loop.body, scope.binding(loop.var, Linear({counter: 1})))

        f, task, name = self._f, self._task, loop.var.name
        counting, work = self._long.get(loop, (None, 0))
        if counting is Counting.BY_STRIPS:
            with f.strips(start, stop, max(WORK_BETWEEN_POLLS // work, 1)) as (first, last, length):
                with f.loop(name, first, last) as counter:
                    trip(counter)
                task.count_work(f.emit(f"mul i64 {length}, {work}"))
                task.poll_if_due()
            return
        with f.when(f.less(start, stop)):
            if counting is Counting.AS_A_ROW:
                task.count_work(f.emit(f"mul i64 {f.emit(f'sub i64 {stop}, {start}')}, {work}"))
            with f.loop(name, start, stop) as counter:
                trip(counter)
                if counting is Counting.BY_TRIPS:
                    task.count_work(work)
                    task.poll_if_due()

    def _prefetch(self, loop: Map, count: int, scope: Scope) -> None:
        for element in self._streams.ahead.get(loop, ()):
            buffer = scope.tensors[element.tensor].buffer
            start = scope.offset(element.tensor, scope.evaluate(*element.indices))
            if isinstance(start, Linear) and not buffer.streams:
                accesses.prefetch(self._f, buffer, start, count)

    def _parallel(self, loop: Map, start: Linear, stop: Linear, scope: Scope) -> None:
        f, body = self._f, Body(loop.body)
        tensors = [tensor for tensor in scope.tensors if tensor in touches(body)]
        sizes = [size for t in tensors for size in (*t.shape, *(t.strides or ()))]
        needed = free_variables(body).union(*map(free_variables, sizes))
        variables = [var for var in scope.variables if var in needed]

        name = f.name(f"parallel_{loop.var.name}")
        task = Task(f.module, tensors, variables, self._streams.write_only)
        writer = _StatementWriter(task, self._streams, self._calls, self._long)
        writer._share_of(loop)
        task.finish(name)

        words = [f"ptr {scope.tensors[tensor].buffer.pointer}" for tensor in tensors]
        words += [str(scope.variables[var].first(f)) for var in variables]
        numbers = [n.first(f) for n in (start, stop, *scope.sizes([work_per_iteration(loop)]))]
        status = f.call("i64", "loopfold_parallel", f"ptr @{name}", f.words(words), WATCH, *numbers)
        self._task.leave_if(f.emit(f"icmp ne i64 {status}, 0"), status)

    def _share_of(self, loop: Map) -> None:
        """One thread's iterations. It raises flags of its own, and merges them at the end."""
        task, f, scope = self._task, self._f, self._task.scope
        windows = reduction_windows(loop).values()
        flags = {w.tensor: (w.identity, update) for w in windows if (update := flag_update(w))}
        for flag, (lowered, _) in flags.items():
            scope = self.block([Alloc(flag, "stack"), Store(flag, (), lowered)], scope)
        self._serial(loop, FIRST, LAST, scope)
        for flag, (lowered, update) in flags.items():
            with f.when(scope.compute(OpCall("not_equal", (flag[()], lowered)))):
                shared = task.scope.tensors[flag].buffer
                accesses.update_atomically(f, shared, update, scope.compute(flag[()]))

    def _call(self, call: Call, scope: Scope) -> None:
        """Hand Python the address, shape and strides of each operand."""
        f, words = self._f, []
        for tensor in (*call.inputs, *call.outputs):
            buffer, shape, strides = scope.tensors[tensor]
            words += [f"ptr {buffer.pointer}", *(str(n.first(f)) for n in (*shape, *strides))]
        f.module.declarations["host"] = "@host = external global i8"
        number = f"i64 {len(self._calls)}"
        self._calls.append(call)
        raised = f.call("i1", "loopfold_call", "ptr @host", number, f.words(words))
        self._task.leave_if(raised, PYTHON_ERROR)
