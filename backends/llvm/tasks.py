"""The frame of a generated function: its arguments, its temporaries and its way out.

The program, and the body of each parallel loop, becomes a *task*: `i64 task(ptr slots, ptr watch,
i64 first, i64 last)`. Its slots hold the address of each tensor and the value of each variable that
it uses from outside, eight bytes each. The watch is its thread's, for interrupts. It returns 0, or
a status that says why it stopped.
"""

from collections.abc import Collection, Iterable, Sequence

from loopfold.adt import Alloc, DType, Tensor, Var
from loopfold.backends.llvm.accesses import Buffer, stored_type
from loopfold.backends.llvm.builder import Function, Module, Value, constant, type_name
from loopfold.backends.llvm.expressions import Scope
from loopfold.backends.llvm.linear import Linear
from loopfold.backends.llvm.operators import apply
from loopfold.backends.llvm.runtime import NO_MEMORY, PYTHON_ERROR
from loopfold.backends.llvm.runtime.signals import INSIDE_A_KERNEL
from loopfold.translators.lowering.loop_kinds import REGISTER_BYTES, constant_bytes
from loopfold.translators.lowering.polling import WORK_BETWEEN_POLLS
from loopfold.translators.lowering.scratch import LINE_BYTES
from loopfold.translators.lowering.streams import is_worth_streaming

FIRST, LAST = "%first", "%last"
WATCH = "ptr %watch"
_TOO_LARGE = constant(2**60, DType.I64)
_RESERVE = "declare noalias align 64 ptr @loopfold_reserve(ptr, i64) nounwind"
_POLL = "declare i1 @loopfold_poll(ptr, i64) nounwind memory(argmem: readwrite)"


class Task:
    """A task that is being written. Its statements go between the constructor and `finish`."""

    def __init__(
        self,
        module: Module,
        tensors: Sequence[Tensor],
        variables: Sequence[Var],
        write_only: Collection[Tensor],
    ) -> None:
        f = self.f = Function(module)
        self.on_heap: dict[Tensor, str] = {}
        """The slot that holds each temporary's block, until it is released."""
        self._heap_slots: list[str] = []
        self._status = f.local("i64", "status")
        f.do(f"store i64 0, ptr {self._status}")
        self._work_left = ""
        """A local that stands in for the watch's count, so that a register can hold it."""
        self._streams = not module.target.is_arm and any(t in write_only for t in tensors)

        self._pointers = {tensor: f"%{f.name(tensor.name)}" for tensor in tensors}
        self._numbers = {var: f"%{f.name(var.name)}" for var in variables}
        self.scope = Scope(f, {var: Linear({n: 1}) for var, n in self._numbers.items()}, {})
        for tensor, pointer in self._pointers.items():
            streamed = self._streams and tensor in write_only
            streams = self.scope.compute(is_worth_streaming(tensor)) if streamed else None
            self.scope = self.scope.holding(tensor, Buffer(pointer, tensor.dtype, streams=streams))

    def finish(self, name: str) -> None:
        """Define the task as two functions, since only a parameter can be declared `noalias`."""
        f = self.f
        f.do("br label %leave")
        f.begin("leave")
        if self._work_left:
            f.do(f"store i64 {f.emit(f'load i64, ptr {self._work_left}')}, {WATCH}")
        if self._streams:
            f.call("void", "llvm.x86.sse.sfence")  # Streamed stores are not ordered without it.
        for slot in self._heap_slots:
            f.call("void", "loopfold_release", f"ptr {slot}")
        f.do(f"ret i64 {f.emit(f'load i64, ptr {self._status}')}")
        params = [f"ptr noalias {_readable(t)}{p}" for t, p in self._pointers.items()]
        params += [f"i64 {number}" for number in (*self._numbers.values(), FIRST, LAST)]
        params.append("ptr noalias %watch")
        f.define(f"{name}.body", f"internal i64 @{name}.body({', '.join(params)}) noinline")

        outer, arguments = Function(f.module), []
        for at, type_ in enumerate(["ptr"] * len(self._pointers) + ["i64"] * len(self._numbers)):
            place = outer.emit(f"getelementptr i64, ptr %slots, i64 {at}")
            arguments.append(f"{type_} {outer.emit(f'load {type_}, ptr {place}')}")
        arguments += [f"i64 {FIRST}", f"i64 {LAST}", WATCH]
        status = outer.call("i64", f"{name}.body", *arguments)
        outer.do(f"ret i64 {status}")
        # These few loads gain nothing from the time that optimising takes.
        signature = f"i64 @{name}(ptr %slots, {WATCH}, i64 {FIRST}, i64 {LAST})"
        outer.define(name, f"{signature} optnone noinline")

    def leave_if(self, failed: str, status: str | int) -> None:
        """Give back the scratch memory and return."""
        f = self.f
        with f.when(Value(failed, DType.BOOL), rarely=True):
            f.do(f"store i64 {status}, ptr {self._status}")
            f.end_with("br label %leave")

    def poll(self, patience: int) -> None:
        """Let signal handlers run, if they have waited this long, and leave if one raises."""
        self.f.module.declarations["loopfold_poll"] = _POLL
        self.leave_if(self.f.call("i1", "loopfold_poll", WATCH, f"i64 {patience}"), PYTHON_ERROR)

    def count_work(self, work: str | int) -> None:
        """Note that about this many instructions have run."""
        f = self.f
        if not self._work_left:
            self._work_left = f.local("i64", "work_left")
            f.at_entry(f"%allowed = load i64, {WATCH}")
            f.at_entry(f"store i64 %allowed, ptr {self._work_left}")
        left = f.emit(f"load i64, ptr {self._work_left}")
        f.do(f"store i64 {f.emit(f'sub i64 {left}, {work}')}, ptr {self._work_left}")

    def poll_if_due(self) -> None:
        """Poll, if enough work has been counted."""
        f = self.f
        with f.when(f.less(f.emit(f"load i64, ptr {self._work_left}"), "0"), rarely=True):
            f.do(f"store i64 {WORK_BETWEEN_POLLS}, ptr {self._work_left}")
            self.poll(INSIDE_A_KERNEL)

    def allocate(self, alloc: Alloc, scope: Scope) -> Scope:
        """The scope with a temporary in it."""
        place = self._on_stack if alloc.scope == "stack" else self._from_heap
        return scope.holding(alloc.tensor, place(alloc.tensor, scope))

    def release(self, tensors: Iterable[Tensor]) -> None:
        """Give back these temporaries' memory now, for later ones to use."""
        for tensor in tensors:
            self.f.call("void", "loopfold_release", f"ptr {self.on_heap.pop(tensor)}")

    def _on_stack(self, tensor: Tensor, scope: Scope) -> Buffer:
        f, size = self.f, (constant_bytes(tensor) or 0) * scope.lanes.width
        length = size // tensor.dtype.itemsize
        array = f"[{length} x {type_name(stored_type(tensor.dtype))}]"
        pointer = f.local(array, tensor.name, LINE_BYTES if size > 8 else 8)
        # Uninitialised memory may hold anything, but LLVM would let two reads of it disagree, and
        # so let an index pass its check. Clear a small tensor, and hide that a large one is fresh.
        if not tensor.shape:
            # Here, so that no value passes from one iteration to the next.
            zero = constant(0, stored_type(tensor.dtype), scope.lanes.width)
            f.do(f"store {zero.type} zeroinitializer, ptr {pointer}, align 1")
        elif size <= REGISTER_BYTES:
            f.at_entry(f"call void @llvm.memset.p0.i64(ptr {pointer}, i8 0, i64 {size}, i1 false)")
        else:
            f.at_entry(f'call void asm sideeffect "", "r,~{{memory}}"(ptr {pointer})')
        return Buffer(pointer, tensor.dtype, scope.lanes, length)

    def _from_heap(self, tensor: Tensor, scope: Scope) -> Buffer:
        f = self.f
        if tensor not in self.on_heap:
            self.on_heap[tensor] = f.local("[2 x ptr]", tensor.name)
            self._heap_slots.append(self.on_heap[tensor])
            f.at_entry(f"store ptr null, ptr {self.on_heap[tensor]}")
        slot = self.on_heap[tensor]
        total = constant(tensor.dtype.itemsize * scope.lanes.width, DType.I64)
        for extent in scope.sizes(tensor.shape):
            total = _bytes_for(f, total, extent.first(f))
        f.module.declarations["loopfold_reserve"] = _RESERVE
        pointer = f.call("ptr", "loopfold_reserve", f"ptr {slot}", total)
        self.leave_if(f.emit(f"icmp eq ptr {pointer}, null"), NO_MEMORY)
        # With the address in the slot, LLVM moves no access past the call that reuses the block.
        f.do(f"store ptr {pointer}, ptr {f.emit(f'getelementptr ptr, ptr {slot}, i64 1')}")
        return Buffer(pointer, tensor.dtype, scope.lanes)


def _bytes_for(f: Function, each: Value, extent: Value) -> Value:
    """A product that never wraps. A negative extent counts as zero."""
    count = apply(f, "maximum", [extent, constant(0, DType.I64)])
    pair = "{i64, i1} " + f.call("{i64, i1}", "llvm.smul.with.overflow.i64", each, count)
    product = f.value(f"extractvalue {pair}, 0", DType.I64)
    wrapped = f.value(f"extractvalue {pair}, 1", DType.BOOL)
    return apply(f, "where", [wrapped, _TOO_LARGE, apply(f, "minimum", [product, _TOO_LARGE])])


def _readable(tensor: Tensor) -> str:
    """An attribute that lets LLVM read a scalar before the loop or branch that uses it."""
    return "" if tensor.shape else f"dereferenceable({tensor.dtype.itemsize}) "
