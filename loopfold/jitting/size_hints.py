"""The sizes that a trace is scheduled for, and the calls that such a schedule suits."""

from loopfold.adt import Const, Expr, OpCall, Var
from loopfold.adt.index import product
from loopfold.adt.nesting import allocated, statements_in
from loopfold.backends.sizes import value_of
from loopfold.tracing.trace_call import Traced
from loopfold.translators.analyses.variables import free_variables

_LARGE_WORK = 2**22
_LONG_ROW = 2**15
_FEW_ROWS = 16
_LONG_PROGRAM = 200
_HEADROOM = 16  # A symbol that is tiny now will not stay so. Adding keeps differences as they are.
_GROWTH, _SMALL = 8, 1024


def size_hints(traced: Traced) -> dict[str, int]:
    """The sizes to schedule for.

    A schedule for many rows serves a few too, so one kernel does for both. Only a few very long
    rows need one of their own, which shares out the work within a row.
    """
    hints = {name: abs(size) + _HEADROOM for name, size in traced.sizes.items()}
    for name, row in _work_a_row(traced).items():
        hints[name] = max(traced.sizes[name], _LARGE_WORK // row if row < _LONG_ROW else 0)
    return hints


def size_limits(traced: Traced) -> dict[str, int]:
    """The limits on the lengths that are hinted as they are, past which that would be poor."""
    program, rows = traced.program, _work_a_row(traced)
    tensors = [param.tensor for param in program.params]
    tensors += allocated(statements_in(program.body))
    lengths = {var.name for t in tensors for size in t.shape for var in free_variables(size)}
    return {
        name: max(_GROWTH * size, _SMALL)
        for name, size in traced.sizes.items()
        if name in lengths and name not in rows and size < _LARGE_WORK
    }


def size_class(traced: Traced) -> list[Expr]:
    """Conditions on the sizes, outside which the automatic schedule should choose afresh."""
    bounds = [(name, "less", limit) for name, limit in size_limits(traced).items()]
    bounds += [
        (name, "less" if traced.sizes[name] < _FEW_ROWS else "greater_equal", _FEW_ROWS)
        for name, row in _work_a_row(traced).items()
        if row >= _LONG_ROW
    ]
    return [OpCall(relation, (Var(name), Const(bound))) for name, relation, bound in bounds]


def _work_a_row(traced: Traced) -> dict[str, int]:
    """For each symbol that counts the rows of an argument, the work that one row makes.

    There are none in a function with loops, where each step would pay for threads left unused, nor
    in a long one, which would take twice as long to compile.
    """
    given = [param.tensor for param in traced.program.params if param.mode != "out"]
    if traced.loops or len(traced.program.body) > _LONG_PROGRAM:
        return {}
    counts = {tensor.shape[0] for tensor in given if tensor.shape}
    sizes = {Var(name): size for name, size in traced.sizes.items()}
    passes = (traced.work, *(product(tensor.shape) for tensor in given))  # A Call is no nest.
    work = max(int(value_of(each, sizes)) for each in passes) if counts else 0
    return {var.name: max(work // max(size, 1), 1) for var, size in sizes.items() if var in counts}
