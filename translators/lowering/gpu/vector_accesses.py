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

from collections.abc import Container, Iterable, Sequence
from functools import partial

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
from loopfold.adt.nesting import statements_in, with_bodies
from loopfold.adt.tree import postorder, transform
from loopfold.translators.analyses.accesses import writes
from loopfold.translators.analyses.polyhedra import proves
from loopfold.translators.analyses.sites import Loop
from loopfold.translators.analyses.substitution import substitute
from loopfold.translators.analyses.trip_counts import trip_count
from loopfold.translators.analyses.variables import free_variables, loads_in
from loopfold.translators.lowering.gpu.thread_groups import THREAD_AXES, role_of
from loopfold.translators.lowering.lazy_branches import operands
from loopfold.translators.lowering.names import Names

_WIDTHS = (2, 4, 8, 16)


def offset_of(tensor: Tensor, indices: Sequence[Expr]) -> Expr:
    """An element's distance from the first. Leading axes without an index are left out."""
    strides = list(tensor.strides or ())
    if tensor.strides is None:
        stride: Expr = Const(1)
        for size in reversed(tensor.shape):
            strides.insert(0, stride)
            stride = index.multiply(stride, size)
    pairs = zip(indices, strides[len(strides) - len(indices) :], strict=True)
    parts = dict(index.terms(index.add(*(index.multiply(at, stride) for at, stride in pairs))))
    while pair := _quotient_and_remainder(parts):
        whole, factor = pair[0].args[0], parts.pop(pair[1])
        del parts[pair[0]]
        parts = dict(index.terms(index.add(index.from_terms(parts), index.multiply(whole, factor))))
    return index.from_terms(parts)


def _quotient_and_remainder(parts: index.Terms) -> tuple[OpCall, OpCall] | None:
    """Two terms that undo a fusion of loops: n * (a // n) + a % n is a."""
    for part, factor in parts.items():
        match part:
            case OpCall("remainder", (_, Const(n)) as args) if n > 0:
                quotient = OpCall("floor_divide", args)
                if parts.get(quotient) == n * factor:
                    return quotient, part
    return None


def widen_accesses(body: Sequence[Stmt], names: Names) -> list[Stmt]:
    """Stage the contiguous, aligned accesses of each vector loop that one thread runs."""
    allocs = [s for s in statements_in(body) if isinstance(s, Alloc)]
    in_registers = {alloc.tensor for alloc in allocs if alloc.scope == "stack"}

    def widen(statements: Iterable[Stmt], alone: bool) -> Iterable[Stmt]:
        for statement in statements:
            threaded = isinstance(statement, Map) and statement.kind in THREAD_AXES
            inner = alone or (threaded and role_of(statement) == "innermost")
            statement = with_bodies(statement, partial(widen, alone=inner))
            if not (isinstance(statement, Map) and statement.kind == "vector"):
                yield statement
            elif alone and statement.start is Const(0) and trip_count(statement) in _WIDTHS:
                yield from _widened(statement, in_registers, names)
            else:
                yield _as(statement, "serial", statement.body)

    return list(widen(body, all(role_of(statement) == "between" for statement in body)))


def _as(loop: Map, kind: str, body: Iterable[Stmt]) -> Map:
    return Map(loop.var, loop.start, loop.stop, kind, body)


def _widened(loop: Map, in_registers: Container[Tensor], names: Names) -> list[Stmt]:
    plain = _as(loop, "unrolled", loop.body)
    match list(loop.body):
        case [If(cond, then, otherwise)] if not otherwise and not loads_in(cond):
            inner = _widened(_as(loop, "vector", then), in_registers, names)
            lanes = (Loop(loop.var, loop.start, loop.stop),)
            last = substitute(cond, {loop.var: index.subtract(loop.stop, 1)})
            if len(inner) == 1 and isinstance(inner[0], Map):
                return [plain]
            if not proves((*lanes, last), cond):
                return [plain]
            return [If(last, inner, [] if proves((*lanes, cond), last) else [plain])]
        case body if all(isinstance(statement, Store | Alloc) for statement in body):
            return _staged(loop, in_registers, names)
    return [plain]


def _staged(loop: Map, in_registers: Container[Tensor], names: Names) -> list[Stmt]:
    lane, width = loop.var, trip_count(loop) or 1
    body = transform(Body(loop.body), partial(_lane_outside, lane, width))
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
        buffer = buffers[element] = Tensor(
            names.fresh(f"{tensor.name}_wide"), tensor.dtype, (loop.stop,)
        )
        before.append(Alloc(buffer, "stack"))
        if not is_store or _is_read_first(element, stores):
            before.append(_as(loop, "vector", [Store(buffer, (lane,), element)]))
        if tensor in written:
            after.append(
                _as(loop, "vector", [Store(tensor, element.indices, Load(buffer, (lane,)))])
            )

    def redirect(node: object) -> Load | Store | None:
        match node:
            case Load() if node in buffers:
                return Load(buffers[node], (lane,))
            case Store(tensor, indices, value) if Load(tensor, indices) in buffers:
                return Store(buffers[Load(tensor, indices)], (lane,), value)
        return None

    return [*before, _as(loop, "unrolled", transform(body, redirect).statements), *after]


def _is_read_first(element: Load, stores: Sequence[Store]) -> bool:
    first = next(n for n, store in enumerate(stores) if store.tensor is element.tensor)
    return any(element in loads_in(store) for store in stores[: first + 1])


def _lane_outside(lane: Var, width: int, node: object) -> Expr | None:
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
