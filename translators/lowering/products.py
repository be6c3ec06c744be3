"""Fusing the multiply that feeds a reduction's add: the one place where a rounding is dropped."""

from collections.abc import Iterable

from loopfold.adt import Load, Map, OpCall, Program, Stmt, Store, Tensor
from loopfold.translators.analyses.reductions import as_reduction
from loopfold.translators.analyses.variables import free_variables
from loopfold.translators.lowering.accumulators import only_reduced
from loopfold.translators.lowering.nests import (
    replace_statements,
    statements_in,
    trip_count,
    with_bodies,
)

Tensors = frozenset[Tensor]


def fuse_reduction_products(program: Program) -> Program:
    """`T[x] += a * b` as one `fma`, where some serial loop sums into that element.

    An update that runs once is not a reduction, and keeps both of its roundings.
    """

    def fuse(statement: Stmt, summed: Tensors, shared: Tensors) -> Stmt:
        if isinstance(statement, Store):
            return (statement.tensor in summed - shared and _fused(statement)) or statement
        if not any(map(_fused, statements_in([statement]))):
            return statement
        if isinstance(statement, Map) and statement.kind in ("serial", "unrolled"):
            summed |= _summed_by(statement)
        elif isinstance(statement, Map):
            shared |= only_reduced(statement)  # Lanes or threads need it to remain a reduction.
        return with_bodies(statement, lambda body: [fuse(s, summed, shared) for s in body])

    return program.with_body(fuse(s, frozenset(), frozenset()) for s in program.body)


def fused_into(statements: Iterable[Stmt], accumulators: Tensors) -> list[Stmt]:
    """Fuse each product that is added to one of these accumulators."""

    def fuse(statement: Stmt) -> list[Stmt] | None:
        fused = _fused(statement)
        return [fused] if fused and fused.tensor in accumulators else None

    return replace_statements(statements, fuse)


def _summed_by(loop: Map) -> Tensors:
    """The tensors whose same elements each iteration reduces into."""
    if trip_count(loop) in (0, 1):
        return frozenset()
    moving, moved = {loop.var}, set()
    for statement in statements_in(loop.body):
        match statement:
            case Map(var, start) if free_variables(start) & moving:
                moving.add(var)
            case Store(tensor, indices) if any(free_variables(i) & moving for i in indices):
                moved.add(tensor)
    return only_reduced(loop) - moved


def _fused(statement: Stmt) -> Store | None:
    if not (isinstance(statement, Store) and statement.tensor.dtype.kind == "f"):
        return None
    match as_reduction(statement):
        case ("add", OpCall("multiply", factors), _):
            total = Load(statement.tensor, statement.indices)
            return Store(statement.tensor, statement.indices, OpCall("fma", (*factors, total)))
    return None
