"""A lowered program as LLVM IR, statement by statement.

The program, and the body of each parallel loop, becomes a *task*: `i64 task(ptr slots, i64 first,
i64 last)`. Its slots hold the address of each tensor and the value of each variable that it uses
from outside, eight bytes each. It returns 0, or a status from `runtime`.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from loopfold.adt import (
    Alloc,
    Body,
    Call,
    DType,
    If,
    Load,
    Map,
    Stmt,
    Store,
    Tensor,
    Var,
)
from loopfold.backends.llvm import accesses
from loopfold.backends.llvm.accesses import SCALAR, Buffer
from loopfold.backends.llvm.builder import Function, Module, Value, constant, type_name
from loopfold.backends.llvm.expressions import Scope, i64, is_shared_by_lanes
from loopfold.backends.llvm.linear import Linear
from loopfold.backends.llvm.operators import across_lanes, apply
from loopfold.backends.llvm.runtime import NO_MEMORY, PYTHON_ERROR
from loopfold.backends.llvm.targets import Target
from loopfold.translators.analyses.accesses import touches
from loopfold.translators.analyses.reductions import as_reduction
from loopfold.translators.analyses.variables import free_variables, sizes_of
from loopfold.translators.lowering.checks import NO_FAULT, Checked
from loopfold.translators.lowering.loop_kinds import REGISTER_BYTES, constant_bytes
from loopfold.translators.lowering.nests import trip_count
from loopfold.translators.lowering.scratch import last_uses
from loopfold.translators.lowering.streams import Streams, is_worth_streaming, plan_streams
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
    task = _Task(module, calls, plan_streams(program))

    def body(scope: Scope) -> None:
        if report:
            scope = task.allocate(Alloc(report, "stack"), scope)
        last = last_uses(program)
        for position, statement in enumerate(program.body):
            scope = task.block([statement], scope)
            task.release([t for t in task.on_heap if last.get(t, 0) <= position])
        if report:
            fault = scope.compute(Load(report))
            failed = apply(scope.f, "not_equal", [fault, constant(NO_FAULT.value, fault.dtype)])
            task.leave_if(failed, scope.f.emit(f"add {apply(scope.f, 'i64', [fault])}, 1"))

    task.define(ENTRY, tensors, sizes_of(program), body)
    return Generated(module.text(), calls)


class _Task:
    def __init__(self, module: Module, calls: list[Call], streams: Streams) -> None:
        self.f = Function(module)
        self._calls, self._streams = calls, streams
        self._status = self.f.local("i64", "status")
        self._heap_slots: list[str] = []
        self.on_heap: dict[Tensor, str] = {}
        """The slot that holds each temporary's block, until it is released."""

    def define(
        self,
        name: str,
        tensors: Sequence[Tensor],
        variables: Sequence[Var],
        body: Callable[[Scope], None],
    ) -> None:
        """Write the task as two functions, since only a parameter can be declared `noalias`."""
        f = self.f
        pointers = [f"%{f.name(tensor.name)}" for tensor in tensors]
        numbers = [f"%{f.name(var.name)}" for var in variables]
        scope = Scope(f, {v: Linear({n: 1}) for v, n in zip(variables, numbers, strict=True)}, {})
        streamed = () if f.module.target.is_arm else self._streams.write_only.intersection(tensors)
        for tensor, pointer in zip(tensors, pointers, strict=True):
            streams = scope.compute(is_worth_streaming(tensor)) if tensor in streamed else None
            scope = scope.holding(tensor, Buffer(pointer, tensor.dtype, streams=streams))
        f.do(f"store i64 0, ptr {self._status}")
        body(scope)
        f.do("br label %leave")
        f.begin("leave")
        if streamed:
            f.call("void", "llvm.x86.sse.sfence")  # Streamed stores are not ordered without it.
        for held in self._heap_slots:
            f.call("void", "loopfold_release", f"ptr {held}")
        f.do(f"ret i64 {f.emit(f'load i64, ptr {self._status}')}")
        params = [f"ptr noalias {_readable(t)}{p}" for t, p in zip(tensors, pointers, strict=True)]
        params += [f"i64 {number}" for number in (*numbers, "%first", "%last")]
        f.define(f"{name}.body", f"internal i64 @{name}.body({', '.join(params)}) noinline")

        outer, arguments = Function(f.module), []
        for slot, type_ in enumerate(["ptr"] * len(tensors) + ["i64"] * len(variables)):
            place = outer.emit(f"getelementptr i64, ptr %slots, i64 {slot}")
            arguments.append(f"{type_} {outer.emit(f'load {type_}, ptr {place}')}")
        status = outer.call("i64", f"{name}.body", *arguments, "i64 %first", "i64 %last")
        outer.do(f"ret i64 {status}")
        outer.define(name, f"i64 @{name}(ptr %slots, i64 %first, i64 %last)")

    def leave_if(self, failed: Value, status: str | int) -> None:
        """Give back the scratch memory and return."""
        f = self.f
        with f.when(failed, rarely=True):
            f.do(f"store i64 {status}, ptr {self._status}")
            f.do("br label %leave")
            f.begin(f.name("unreachable"))

    def block(self, statements: Iterable[Stmt], scope: Scope) -> Scope:
        """Write some statements, and return the scope at their end."""
        for statement in statements:
            match statement:
                case Store():
                    self._store(statement, scope)
                case Map():
                    self._loop(statement, scope)
                case If():
                    self._branch(statement, scope)
                case Alloc():
                    scope = self.allocate(statement, scope)
                case Call():
                    self._call(statement, scope)
        return scope

    def release(self, tensors: Iterable[Tensor]) -> None:
        """Give back these temporaries' memory now, for later ones to use."""
        for tensor in tensors:
            self.f.call("void", "loopfold_release", f"ptr {self.on_heap.pop(tensor)}")

    def _store(self, store: Store, scope: Scope) -> None:
        f, lanes, buffer = self.f, scope.lanes, scope.tensors[store.tensor].buffer
        offset = scope.offset(store.tensor, scope.evaluate(*store.indices))
        if lanes.width > 1 and is_shared_by_lanes(offset) and (reduction := as_reduction(store)):
            term = f.spread(scope.compute(reduction.term), lanes.width)
            if lanes.mask:
                term = apply(
                    f, "where", [lanes.mask, term, constant(reduction.identity.value, term.dtype)]
                )
            parts = [accesses.load(f, buffer, offset, SCALAR), across_lanes(f, reduction.op, term)]
            accesses.store(f, buffer, offset, apply(f, reduction.op, parts), SCALAR)
        else:
            accesses.store(f, buffer, offset, scope.compute(store.value), lanes)

    def _branch(self, branch: If, scope: Scope) -> None:
        f, condition = self.f, scope.compute(branch.cond)
        for statements, holds in ((branch.then, True), (branch.otherwise, False)):
            if statements:
                taken = condition if holds else apply(f, "logical_not", [condition])
                lanes = scope.lanes if taken.lanes == 1 else scope.lanes.only(f, taken)
                with f.when(taken if taken.lanes == 1 else f.any(lanes.mask or taken)):
                    self.block(statements, scope._replace(lanes=lanes))

    def _loop(self, loop: Map, scope: Scope) -> None:
        start, stop = scope.sizes([loop.start, loop.stop])
        trips = trip_count(loop) or 0
        if loop.kind == "parallel":
            self._parallel(loop, start, stop, scope)
        elif loop.kind == "vector" and trips > 1:
            self._prefetch(loop, trips, scope)
            inside = scope.binding(loop.var, start._replace(step=1))
            self.block(loop.body, inside._replace(lanes=accesses.first_lanes(trips)))
        elif loop.kind == "serial":
            self._serial(loop, start.first(self.f).code, stop.first(self.f).code, scope)
        else:
            for trip in range(trips):
                self.block(loop.body, scope.binding(loop.var, start.plus(Linear({}, trip))))

    def _prefetch(self, loop: Map, count: int, scope: Scope) -> None:
        for element in self._streams.ahead.get(loop, ()):
            buffer = scope.tensors[element.tensor].buffer
            start = scope.offset(element.tensor, scope.evaluate(*element.indices))
            if isinstance(start, Linear) and not buffer.streams:
                accesses.prefetch(self.f, buffer, start, count)

    def _serial(self, loop: Map, start: str, stop: str, scope: Scope) -> None:
        with self.f.loop(loop.var.name, start, stop) as counter:
            self.block(loop.body, scope.binding(loop.var, Linear({counter: 1})))

    def _parallel(self, loop: Map, start: Linear, stop: Linear, scope: Scope) -> None:
        f, body = self.f, Body(loop.body)
        used = touches(body)
        tensors = [tensor for tensor in scope.tensors if tensor in used]
        sizes = [size for t in tensors for size in (*t.shape, *(t.strides or ()))]
        needed = free_variables(body).union(*map(free_variables, sizes))
        variables = [var for var in scope.variables if var in needed]

        name = f"{f.name('parallel_' + loop.var.name)}.{len(f.module.definitions)}"
        task = _Task(f.module, self._calls, self._streams)
        task.define(name, tensors, variables, lambda s: task._serial(loop, "%first", "%last", s))
        slots = self._slots(
            [f"ptr {scope.tensors[tensor].buffer.pointer}" for tensor in tensors]
            + [str(scope.variables[var].first(f)) for var in variables]
        )
        numbers = [n.first(f) for n in (start, stop, *scope.sizes([work_per_iteration(loop)]))]
        status = f.call("i64", "loopfold_parallel", f"ptr @{name}", slots, *numbers)
        self.leave_if(apply(f, "not_equal", [i64(status), constant(0, DType.I64)]), status)

    def allocate(self, alloc: Alloc, scope: Scope) -> Scope:
        """The scope with a temporary in it."""
        f, tensor, lanes = self.f, alloc.tensor, scope.lanes
        if alloc.scope == "stack":
            size = (constant_bytes(tensor) or 0) * lanes.width
            length = size // tensor.dtype.itemsize
            array = f"[{length} x {type_name(Buffer('', tensor.dtype).stored)}]"
            pointer = f.local(array, tensor.name, 64 if size >= 32 else 8)
            # Uninitialised memory may hold anything, but LLVM would let two reads of it disagree.
            if size <= REGISTER_BYTES:
                f.module.declarations["memset"] = (
                    "declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)"
                )
                f.at_entry(
                    f"call void @llvm.memset.p0.i64(ptr {pointer}, i8 0, i64 {size}, i1 false)"
                )
            else:
                f.at_entry(f'call void asm sideeffect "", "r,~{{memory}}"(ptr {pointer})')
            return scope.holding(tensor, Buffer(pointer, tensor.dtype, lanes, length))

        if tensor not in self.on_heap:
            slot = self.on_heap[tensor] = f.local("ptr", tensor.name)
            self._heap_slots.append(slot)
            f.at_entry(f"store ptr null, ptr {slot}")
        total = constant(tensor.dtype.itemsize * lanes.width, DType.I64)
        for extent in scope.sizes(tensor.shape):
            total = i64(f.call("i64", "loopfold_times", total, extent.first(f)))
        slot = self.on_heap[tensor]
        f.module.declarations["loopfold_reserve"] = (
            "declare noalias align 64 ptr @loopfold_reserve(ptr, i64) nounwind"
        )
        pointer = f.call("ptr", "loopfold_reserve", f"ptr {slot}", total)
        self.leave_if(f.value(f"icmp eq ptr {pointer}, null", DType.BOOL), NO_MEMORY)
        return scope.holding(tensor, Buffer(pointer, tensor.dtype, lanes))

    def _call(self, call: Call, scope: Scope) -> None:
        """Hand Python the address, shape and strides of each operand."""
        f, words = self.f, []
        for tensor in (*call.inputs, *call.outputs):
            buffer, shape, strides = scope.tensors[tensor]
            words += [f"ptr {buffer.pointer}", *(str(n.first(f)) for n in (*shape, *strides))]
        f.module.declarations["host"] = "@host = external global i8"
        number = f"i64 {len(self._calls)}"
        failed = f.call("i1", "loopfold_call", "ptr @host", number, self._slots(words))
        self._calls.append(call)
        self.leave_if(Value(failed, DType.BOOL), PYTHON_ERROR)

    def _slots(self, words: Sequence[str]) -> str:
        f = self.f
        slots = f.local(f"[{len(words)} x i64]", "slots")
        for place, word in enumerate(words):
            f.do(f"store {word}, ptr {f.emit(f'getelementptr i64, ptr {slots}, i64 {place}')}")
        return f"ptr {slots}"


def _readable(tensor: Tensor) -> str:
    """An attribute that lets LLVM read a scalar before the loop or branch that uses it."""
    return "" if tensor.shape else f"dereferenceable({tensor.dtype.itemsize}) "
