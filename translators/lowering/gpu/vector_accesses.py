"""Vector loops as accesses of up to 16 bytes around unrolled arithmetic.

    for v in vector(4):                  X_wide = empty(f32[4])
        Y[4 * t + v] = X[4 * t + v] + 1  for v in vector(4):  # one load
                                             X_wide[v] = X[4 * t + v]
                                         for v in unrolled(4):
                                             Y_wide[v] = X_wide[v] + 1
                                         for v in vector(4):  # one store
                                             Y[4 * t + v] = Y_wide[v]

Afterwards every vector loop is such a copy, and its offset is a multiple of its extent.
"""

from collections.abc import Container, Sequence
from dataclasses import replace
from itertools import accumulate

from loopfold.adt import (
    Alloc,
    Body,
    Const,
    Expr,
    If,
    Load,
    Map,
    OpCall,
    Stmt,
    Store,
    Tensor,
    Var,
    index,
)
from loopfold.adt.expressions import as_expr
from loopfold.adt.nesting import statements_in
from loopfold.adt.tree import postorder
from loopfold.translators.analyses.accesses import writes
from loopfold.translators.analyses.polyhedra import proves
from loopfold.translators.analyses.sites import Loop
from loopfold.translators.analyses.trip_counts import trip_count
from loopfold.translators.analyses.variables import free_variables, loads_in, substitute
from loopfold.translators.lowering.gpu.thread_groups import role_of
from loopfold.translators.lowering.lazy_branches import operands
from loopfold.translators.rewrites.cleanup.algebra import collected
from loopfold.translators.rewrites.context import LoopContext, rewritten
from loopfold.translators.rewrites.editing.scopes import Names
from loopfold.translators.strategies import bottom_up, rule

_WIDTHS = (2, 4, 8, 16)


def offset_of(tensor: Tensor, indices: Sequence[Expr]) -> Expr:
    """An element's distance from the first. Leading axes without an index are left out."""
    *dense, _ = accumulate(reversed(tensor.shape), index.multiply, initial=as_expr(1))
    strides = tensor.strides or dense[::-1]
    pairs = zip(indices, strides[len(strides) - len(indices) :], strict=True)
    return collected(index.add(*(index.multiply(at, stride) for at, stride in pairs)))


def widen_accesses(body: Sequence[Stmt], names: Names) -> list[Stmt]:
    """Stage the contiguous, aligned accesses of each vector loop that one thread runs."""
    allocs = [s for s in statements_in(body) if isinstance(s, Alloc)]
    in_registers = {alloc.tensor for alloc in allocs if alloc.scope == "stack"}
    has_one_thread = all(role_of(statement) == "between" for statement in body)

    @rule
    def widen(loop: Map, context: LoopContext) -> Map | list[Stmt] | None:
        if loop.kind != "vector":
            return None
        alone = has_one_thread or any(role_of(outer) == "innermost" for outer in context.nest)
        if alone and loop.start is Const(0) and trip_count(loop) in _WIDTHS:
            return _widened(loop, in_registers, names)
        return loop.with_body(loop.body, "serial")

    return rewritten(bottom_up(widen), list(body))


def _widened(loop: Map, in_registers: Container[Tensor], names: Names) -> list[Stmt]:
    plain = loop.with_body(loop.body, "unrolled")
    match loop.body:
        case [If(cond, then, [])] if not loads_in(cond):
            inner = _widened(loop.with_body(then), in_registers, names)
            lanes = (Loop.of(loop),)
            last = substitute(cond, {loop.var: index.subtract(loop.stop, 1)})
            is_staged = len(inner) > 1 or not isinstance(inner[0], Map)
            if not (is_staged and proves((*lanes, last), cond)):
                return [plain]
            return [If(last, inner, [] if proves((*lanes, cond), last) else [plain])]
        case body if all(isinstance(statement, Store | Alloc) for statement in body):
            return _staged(loop, in_registers, names)
    return [plain]


def _staged(loop: Map, in_registers: Container[Tensor], names: Names) -> list[Stmt]:
    lane, width = loop.var, trip_count(loop) or 1
    body = rewritten(bottom_up(take_lane_out(lane, width)), Body(loop.body))
    stores = [s for s in body.statements if isinstance(s, Store)]
    written = writes(body)
    used: list[tuple[Load, bool]] = []
    for store in stores:
        sure = postorder(*store.children(), below=operands)
        used += [(node, False) for node in sure if isinstance(node, Load)]
        used.append((Load(store.tensor, store.indices), True))
    every = {*loads_in(body), *(element for element, _ in used)}

    buffers: dict[Load, Tensor] = {}
    before: list[Stmt] = []
    after: list[Stmt] = []
    for element, is_store in used:
        tensor = element.tensor
        if element in buffers or tensor in in_registers or not _is_packed(element, lane, width):
            continue
        if tensor in written and any(e.tensor is tensor and e is not element for e in every):
            continue
        name = names.fresh(f"{tensor.name}_wide")
        buffer = buffers[element] = Tensor(name, tensor.dtype, (loop.stop,))
        before.append(Alloc(buffer, "stack"))
        if not is_store or _is_read_first(element, stores):
            before.append(loop.with_body([Store(buffer, (lane,), element)]))
        if tensor in written:
            after.append(loop.with_body([Store(tensor, element.indices, buffer[lane])]))

    @rule
    def redirect(access: Load | Store) -> Load | Store | None:
        buffer = buffers.get(Load(access.tensor, access.indices))
        return replace(access, tensor=buffer, indices=(lane,)) if buffer else None

    body = rewritten(bottom_up(redirect), body)
    return [*before, loop.with_body(body.statements, "unrolled"), *after]


def _is_read_first(element: Load, stores: Sequence[Store]) -> bool:
    first = next(n for n, store in enumerate(stores) if store.tensor is element.tensor)
    return any(element in loads_in(store) for store in stores[: first + 1])


@rule
def take_lane_out(node: OpCall, lane: Var, width: int) -> Expr | None:
    """The lanes never cross a multiple of the width, so `(4 * t + v) % 8` is `4 * t % 8 + v`."""
    match node:
        case OpCall("floor_divide" | "remainder" as op, (whole, Const(n, "i64") as divisor)):
            first = _first_lane(whole, lane, width)
            if first is not None and n > 0 and n % width == 0:
                part = OpCall(op, (first, divisor))
                return index.add(part, lane) if op == "remainder" else part
    return None


def _first_lane(position: Expr, lane: Var, width: int) -> Expr | None:
    """`position - lane`, where that is the same multiple of the width in every lane."""
    first = index.subtract(position, lane)
    if lane in free_variables(first) or loads_in(first) or not _is_multiple(first, width):
        return None
    return first


def _is_multiple(value: Expr, width: int) -> bool:
    def holds(part: Expr) -> bool:
        match part:
            case OpCall("remainder", (whole, Const(n))):
                return n % width == 0 and all(f % width == 0 for f in index.terms(whole).values())
        return False

    return all(factor % width == 0 or holds(part) for part, factor in index.terms(value).items())


def _is_packed(element: Load, lane: Var, width: int) -> bool:
    if any(map(loads_in, element.indices)):
        return False
    return _first_lane(offset_of(element.tensor, element.indices), lane, width) is not None
