"""The traces that kernels could only slow down, which large calls leave to NumPy."""

from functools import reduce
from typing import NamedTuple

from loopfold.adt import Call, Const, Expr, Load, OpCall, Program, Stmt, Store
from loopfold.adt.expressions import as_expr
from loopfold.adt.index import maximum, multiply
from loopfold.translators.analyses.reductions import as_reduction
from loopfold.translators.analyses.variables import loads_in
from loopfold.translators.lowering.nests import statements_in

_LARGE = 2**16


class Shortcut(NamedTuple):
    """Why NumPy is no slower, and the sizes at which that matters."""

    reason: str
    when: Expr

    def __str__(self) -> str:
        return f"with an array of {_LARGE:,} elements or more it runs in NumPy: {self.reason}"


def shortcut_for(program: Program) -> Shortcut | None:
    """The way round the kernel, if there is nothing in a trace to fuse."""
    if (reason := _reason(program)) is None:
        return None
    sizes = dict.fromkeys(reduce(multiply, p.tensor.shape, as_expr(1)) for p in program.params)
    largest = reduce(maximum, sizes, as_expr(0))
    return Shortcut(reason, OpCall("greater_equal", (largest, Const(_LARGE))))


def _reason(program: Program) -> str | None:
    statements = [s for s in statements_in(program.body) if isinstance(s, Store | Call)]
    work = [statement for statement in statements if not _is_copy(statement)]
    if work and all(isinstance(statement, Call) for statement in work):
        return "it only makes library calls"
    match work:
        case [Store(total, (), Const()), Store(tensor, ()) as search] if tensor is total:
            match as_reduction(search):
                case ("logical_or" | "logical_and", Load(), _):
                    return "NumPy stops at the first element that settles it"
    return None


def _is_copy(statement: Stmt) -> bool:
    return (
        isinstance(statement, Store)
        and isinstance(statement.value, Load)
        and len(loads_in(statement)) == 1
    )
