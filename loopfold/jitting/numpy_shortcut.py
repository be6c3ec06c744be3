"""The traces that kernels could only slow down, which large calls leave to NumPy."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from loopfold.adt import Call, Const, Expr, Load, OpCall, Program, Stmt, Store
from loopfold.adt.index import maximum, product
from loopfold.adt.library import named_ufunc
from loopfold.adt.nesting import statements_in
from loopfold.tracing.sizes import ZERO
from loopfold.translators.analyses.reductions import as_reduction
from loopfold.translators.analyses.variables import loads_in

_LARGE = 2**16
_PASSES_A_MOVE = 3
"""A view of a type that kernels cannot touch costs a table of places, a `take` and a copy."""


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
    sizes = dict.fromkeys(product(param.tensor.shape) for param in program.params)
    largest = reduce(maximum, sizes or [ZERO])
    return Shortcut(reason, OpCall("greater_equal", (largest, Const(_LARGE))))


def _reason(program: Program) -> str | None:
    statements = [s for s in statements_in(program.body) if isinstance(s, Store | Call)]
    work = [statement for statement in statements if not _is_copy(statement)]
    calls = [statement for statement in work if isinstance(statement, Call)]
    arithmetic = [s for s in work if isinstance(s, Store) and loads_in(s)]
    if calls and not arithmetic:
        return "it only makes library calls"
    if calls and len(arithmetic) <= sum(map(_extra_passes, calls)):
        return "copies around its library calls would cost more than fusion saves"
    match work:
        case [Store(total, (), Const()), Store(tensor, ()) as search] if tensor is total:
            match as_reduction(search):
                case ("logical_or" | "logical_and", Load(), _):
                    return "NumPy stops at the first element that settles it"
    return None


def _extra_passes(call: Call) -> int:
    """How many more times than in plain NumPy a Call's result goes through memory."""
    if call.function == "take" and not call.outputs[0].dtype.computable:
        return _PASSES_A_MOVE
    writes_in_place = type(named_ufunc(call.function)) is np.ufunc and not call.attrs
    return 0 if writes_in_place else 1


def _is_copy(statement: Stmt) -> bool:
    return isinstance(statement, Store) and loads_in(statement) == (statement.value,)
