"""A lowered program as CUDA C++, node by node."""

from collections.abc import Iterable, Mapping
from math import prod
from typing import NamedTuple, assert_never

from loopfold.adt import (
    Alloc,
    Barrier,
    Body,
    Call,
    Const,
    Expr,
    If,
    Load,
    Map,
    OpCall,
    Refused,
    Stmt,
    Store,
    Tensor,
    Var,
    While,
    index,
)
from loopfold.adt.nesting import statements_in
from loopfold.backends.cuda.expressions import ATOM, SUM, Code, ExpressionWriter, operation
from loopfold.backends.cuda.names import Identifiers
from loopfold.backends.cuda.prelude import prelude_for
from loopfold.translators.analyses.accesses import touches, writes
from loopfold.translators.analyses.reductions import as_reduction
from loopfold.translators.analyses.trip_counts import trip_count
from loopfold.translators.analyses.variables import free_variables, loads_in, substitute
from loopfold.translators.lowering.checks import NO_FAULT
from loopfold.translators.lowering.gpu.plan import ARGUMENT_BYTES, WARP, Launch, Plan, launches
from loopfold.translators.lowering.gpu.storage import ALIGNMENT
from loopfold.translators.lowering.gpu.thread_groups import (
    BLOCK_AXES,
    THREAD_AXES,
    Team,
    as_exchange,
    role_of,
    runs_everywhere,
)


class Signature(NamedTuple):
    """A kernel's name, and its parameters in order."""

    name: str
    arrays: tuple[Tensor, ...]
    numbers: tuple[Tensor, ...]
    """Each is passed twice: a pointer to it on the device or null, then its value on the host."""
    scratch: Mapping[Tensor, Expr]
    """Device memory, with the number of elements for each block."""
    sizes: tuple[Var, ...]
    packed: frozenset[Tensor]
    """The arrays that it reads or writes several elements at a time."""


def generate(plan: Plan) -> tuple[str, Mapping[Launch, Signature]]:
    """The source of all the kernels, and how to call each."""
    stem, kernels, signatures = Identifiers().fresh(plan.program.name), [], {}
    for number, launch in enumerate(launches(plan.steps)):
        signatures[launch] = _signature(f"{stem}_kernel{number}", launch, plan)
        kernels.append(_KernelWriter(launch, signatures[launch], plan.report).kernel())
    code = "\n\n".join(kernels)
    return f"{prelude_for(code)}\n{code}\n", signatures


def _signature(name: str, launch: Launch, plan: Plan) -> Signature:
    body, statements = Body(launch.body), list(statements_in(launch.body))
    places = {param.tensor: place for place, param in enumerate(plan.program.params)}
    tensors = sorted(touches(body), key=lambda t: (places.get(t, len(places)), t.name))
    inputs = {param.tensor for param in plan.program.params if param.mode == "in"}
    numbers = tuple(t for t in tensors if t in inputs and not t.shape)
    arrays = tuple(t for t in tensors if t not in numbers)
    scratch = {
        s.tensor: index.multiply(
            index.ceil_divide(index.product(s.tensor.shape), ALIGNMENT), ALIGNMENT
        )
        for s in statements
        if isinstance(s, Alloc) and s.scope == "heap"
    }
    layouts = [size for t in arrays for size in (t.strides or t.shape[1:])]
    sizes = free_variables(body).union(*map(free_variables, layouts))
    count = len(arrays) + 2 * len(numbers) + len(scratch) + len(sizes)
    if 8 * count > ARGUMENT_BYTES:
        raise Refused(
            f"a kernel would take {count} arguments, and CUDA allows {ARGUMENT_BYTES // 8}"
        )
    copies = (touches(s) for s in statements if isinstance(s, Map) and s.kind == "vector")
    packed = frozenset(arrays) & frozenset[Tensor]().union(*copies)
    return Signature(name, arrays, numbers, scratch, tuple(sorted(sizes, key=str)), packed)


def _braced(head: str, lines: Iterable[str]) -> list[str]:
    return [f"{head} {{".lstrip(), *(f"  {line}" for line in lines), "}"]


class _KernelWriter:
    def __init__(self, launch: Launch, signature: Signature, report: Tensor | None) -> None:
        self._launch, self._signature, self._report = launch, signature, report
        self._names, self._registers = Identifiers(), launch.registers
        self._statements = list(statements_in(launch.body))
        allocs = [s for s in self._statements if isinstance(s, Alloc) and s.scope == "stack"]
        single = (alloc.tensor for alloc in allocs if self._length(alloc.tensor) == 1)
        self._scalars = {*signature.numbers, *single}
        self._write = ExpressionWriter(self._names, self._scalars, self._registers.owned).write
        self._exchanges = False

    def _length(self, tensor: Tensor) -> int:
        shape = tensor.shape[self._registers.owned.get(tensor, 0) :]
        return max(1, index.constant(index.product(shape)) or 0)

    def kernel(self) -> str:
        signature, name, threads = self._signature, self._names.of, prod(self._launch.block)
        written = writes(Body(self._launch.body))
        # Past a barrier a thread reads what another wrote, which `__restrict__` would deny.
        waits = any(isinstance(statement, Barrier) for statement in self._statements)
        parameters, opening = [], []
        for tensor in signature.arrays:
            alone = tensor not in written or not (waits or tensor is self._report)
            pointer = (
                f"{'const ' * (tensor not in written)}{tensor.dtype}*{' __restrict__' * alone}"
            )
            parameters.append(f"{pointer} {name(tensor)}")
        for tensor in signature.numbers:
            at, given = name(tensor, "_on_device"), name(tensor, "_given")
            parameters += [f"const {tensor.dtype}* {at}", f"{tensor.dtype} {given}"]
            opening.append(f"const {tensor.dtype} {name(tensor)} = {at} ? *{at} : {given};")
        parameters += [f"{tensor.dtype}* {name(tensor, '_all')}" for tensor in signature.scratch]
        parameters += [f"i64 {name(size)}" for size in signature.sizes]
        body = self._together(self._launch.body, Team(self._launch.block))
        if self._exchanges:
            opening.append(f"__shared__ u64 exchange[{threads}];")
        listed = ",".join(f"\n    {parameter}" for parameter in parameters)
        head = f'extern "C" __global__ void __launch_bounds__({threads}) {signature.name}({listed})'
        block = " x ".join(map(str, self._launch.block))
        return "\n".join([f"// Blocks of {block} threads.", *_braced(head, [*opening, *body])])

    def _together(self, statements: Iterable[Stmt], team: Team) -> list[str]:
        """Statements that all of a team reaches."""
        lines: list[str] = []
        for statement in statements:
            inner = team.within(statement)
            if total := as_exchange(statement, self._registers):
                lines += self._exchange(total, team, inner)
            elif isinstance(statement, Barrier):
                lanes = f"__syncwarp(lf::lanes<{team.block[0]}>());"
                lines.append(lanes if team.in_one_warp else "__syncthreads();")
            elif isinstance(statement, Map) and role_of(statement) == "innermost":
                lines += _braced(
                    self._only_leader(inner), [self._thread(inner), *self._alone(statement.body)]
                )
            elif role_of(statement) == "control" or (
                isinstance(statement, Map) and statement.kind in BLOCK_AXES
            ):
                lines += self._statement(statement, inner)
            elif team.free and not runs_everywhere(statement, self._registers):
                lines += _braced(self._only_leader(team), self._alone([statement]))
            else:
                lines += self._alone([statement])
        return lines

    def _only_leader(self, team: Team) -> str:
        is_leader = " && ".join(f"{axis} == 0" for axis in team.free)
        return is_leader and f"if ({is_leader})"

    def _thread(self, team: Team) -> str:
        axis, var = team.bound[-1]
        return f"const i64 {self._names.of(var)} = {axis};"

    def _alone(self, statements: Iterable[Stmt]) -> list[str]:
        return [line for statement in statements for line in self._statement(statement, None)]

    def _statement(self, statement: Stmt, team: Team | None) -> list[str]:
        def block(statements: Iterable[Stmt]) -> list[str]:
            return self._together(statements, team) if team else self._alone(statements)

        match statement:
            case Store():
                return self._store(statement)
            case Alloc(tensor, scope):
                return self._alloc(tensor, scope)
            case If(cond, then, otherwise):
                lines, (holds,) = self._write([cond])
                lines += _braced(f"if ({holds.text})", block(then))
                return [*lines[:-1], *_braced("} else", block(otherwise))] if otherwise else lines
            case While(cond, body):
                lines, (holds,) = self._write([cond])
                if not lines:
                    return _braced(f"while ({holds.text})", block(body))
                leave = _braced("", [*lines, f"if (!({holds.text})) break;"])
                return _braced("while (true)", [*leave, *block(body)])
            case Map(kind="vector"):
                return self._copy(statement)
            case Map(kind=kind, body=body) if team and kind in THREAD_AXES:
                return _braced("", [self._thread(team), *block(body)])
            case Map(var, start, _, "serial" | "unrolled", body) if trip_count(statement) == 1:
                lines, (value,) = self._write([start])
                return _braced(
                    "", [*lines, f"const i64 {self._names.of(var)} = {value.text};", *block(body)]
                )
            case Map():
                *lines, head = self._header(statement)
                return [*lines, *_braced(head, block(statement.body))]
            case Call() | Barrier():
                raise AssertionError(f"lowering left a {type(statement).__name__} here")
        assert_never(statement)

    def _header(self, loop: Map) -> list[str]:
        var, (lines, (start, stop)) = self._names.of(loop.var), self._write([loop.start, loop.stop])
        first, last, step = start.text, stop.at(SUM), f"++{var}"
        if loop.kind in BLOCK_AXES:
            first = loop.kind if loop.start is Const(0) else f"{start.at(SUM)} + i64({loop.kind})"
            step = f"{var} += gridDim.{loop.kind[-1]}"
        if loads_in(loop.stop):  # It is read once.
            last = self._names.of(loop.var, "_stop")
            first += f", {last} = {stop.text}"
        lines += ["#pragma unroll"] * (loop.kind == "unrolled")
        return [*lines, f"for (i64 {var} = {first}; {var} < {last}; {step})"]

    def _store(self, store: Store) -> list[str]:
        target = Load(store.tensor, store.indices)
        if store.tensor is self._report and (fault := as_reduction(store)):
            lines, (code,) = self._write([fault.term])
            found = self._names.of(store.tensor, "_found")
            record = f"atomicMin({self._names.of(store.tensor)}, {found});"
            return [
                *lines,
                f"if (const i32 {found} = {code.text}; {found} != {NO_FAULT.value}) {record}",
            ]
        lines, (value, element) = self._write([store.value], [target])
        return [*lines, f"{element.text} = {value.text};"]

    def _alloc(self, tensor: Tensor, scope: str) -> list[str]:
        name = self._names.of(tensor)
        if scope == "heap":
            lines, (size,) = self._write([self._signature.scratch[tensor]])
            start = f"{self._names.of(tensor, '_all')} + lf::block() * {size.at(ATOM)}"
            return [*lines, f"{tensor.dtype}* const {name} = {start};"]
        if tensor in self._scalars:
            return [f"{tensor.dtype} {name};"]
        declared = f"__align__({ALIGNMENT}) {tensor.dtype} {name}[{self._length(tensor)}];"
        return [f"__shared__ {declared}" if scope == "shared" else declared]

    def _copy(self, loop: Map) -> list[str]:
        store = substitute(loop.body[0], {loop.var: 0})
        assert isinstance(store, Store) and isinstance(store.value, Load)
        lines, (to, source) = self._write([], [Load(store.tensor, store.indices), store.value])
        return [*lines, f"lf::copy<{loop.stop}>(&{to.text}, &{source.text});"]

    def _exchange(self, store: Store, team: Team, inner: Team) -> list[str]:
        """Every thread of the team gets the total of one value from each along an axis."""
        reduction, (axis, _) = as_reduction(store), inner.bound[-1]
        assert reduction is not None and isinstance(store.value, OpCall)
        dtype, count, total = store.tensor.dtype, team.size(axis), self._names.of(store.tensor)
        combined = operation(store.value, [Code("a"), Code("b")]).text
        op = f"[]({dtype} a, {dtype} b) -> {dtype} {{ return {combined}; }}"
        lines, (term,) = self._write([reduction.term])
        share = _braced(
            self._only_leader(inner), [self._thread(inner), *lines, f"{total} = {term.text};"]
        )
        if team.in_one_warp:
            return [*share, f"{total} = lf::warp_total<{count}>({total}, {op});"]
        self._exchanges = True
        if team.free == THREAD_AXES[:1] and count % WARP == 0:
            return [*share, f"{total} = lf::row_total<{count}>({total}, exchange, {op});"]
        strides = {a: prod(team.block[:place]) for place, a in enumerate(THREAD_AXES)}
        leader = " + ".join(f"{strides[a]} * {a}" for a, _ in team.bound) or "0"
        call = f"lf::axis_total<{count}, {strides[axis]}>({total}, exchange, {leader}, {op})"
        return [*share, f"{total} = {call};"]
