"""When a loop's bounds or an If's condition may be evaluated again, or somewhere else."""

from collections.abc import Iterable, Set

from loopfold.adt import (
    Body,
    Const,
    Expr,
    If,
    Map,
    OpCall,
    Program,
    Refused,
    Stmt,
    Tensor,
    While,
    postorder,
)
from loopfold.adt.nesting import own_expressions
from loopfold.translators.analyses.accesses import guarded_loads, reads, writes
from loopfold.translators.analyses.checked_integers import is_checked
from loopfold.translators.analyses.index_checks import unproved_limits
from loopfold.translators.analyses.sites import Frames


def header_reads(statement: Stmt) -> frozenset[Tensor]:
    """The tensors in a loop's bounds or an If's condition."""
    return frozenset().union(*map(reads, own_expressions(statement)))


def describe(statement: Stmt) -> str:
    """How a refusal names a statement."""
    match statement:
        case Map(var):
            return f"loop {var.name}"
        case If(cond) | While(cond):
            return f"`{type(statement).__name__.lower()} {str(cond).splitlines()[-1]}`"
    return f"`{str(statement).splitlines()[-1]}`"


def require_steady(statement: Stmt, during: Iterable[Stmt]) -> None:
    """Refuse unless a header would give the same values if evaluated again after `during`."""
    if (read := header_reads(statement)) and (changed := read & writes(Body(during))):
        name = min(tensor.name for tensor in changed)
        raise Refused(
            f"{describe(statement)} reads {name} once, on the way in, "
            f"and would now read it again after {name} is written"
        )


def initialised(program: Program) -> frozenset[Tensor]:
    """The tensors whose every element has a value from the start."""
    return frozenset(param.tensor for param in program.params if param.mode != "out")


def can_evaluate(expression: Expr, frames: Frames, safe: Set[Tensor] = frozenset()) -> bool:
    """Whether an expression is harmless wherever the frames hold, if `safe` tensors may be read."""
    if not reads(expression) <= safe or any(map(is_checked, postorder(expression))):
        return False
    for node in postorder(expression):
        match node:
            case OpCall("floor_divide" | "remainder" | "power", (_, b)) if b.dtype.kind != "f":
                if not (isinstance(b, Const) and b.value > 0):
                    return False
    return not any(
        unproved_limits(load.indices, load.tensor.shape, frames + guards)
        for load, guards in guarded_loads((expression,))
    )
