"""The traces that kernels could only slow down, which are left to NumPy."""

from collections.abc import Container
from functools import reduce
from typing import NamedTuple

import numpy as np

from loopfold.adt import Call, Const, Expr, Load, OpCall, Program, Stmt, Store, Var
from loopfold.adt.index import TRUE, maximum, product
from loopfold.adt.library import named_ufunc
from loopfold.adt.nesting import statements_in
from loopfold.jitting.size_hints import size_hints
from loopfold.tracing.sizes import ZERO
from loopfold.tracing.trace_call import Traced
from loopfold.translators.analyses.reductions import as_reduction
from loopfold.translators.analyses.sites import Loop, Site, is_while, top_level, walk
from loopfold.translators.analyses.variables import loads_in
from loopfold.translators.tactics.estimates import Estimates
from loopfold.translators.tactics.products import is_better_as_loops
from loopfold.translators.tactics.scans import is_scan
from loopfold.translators.tactics.solving import is_small_system

_LARGE = 2**16
# In nanoseconds: a kernel's return to Python, and an operation of NumPy on numbers and on arrays.
# A pass through memory takes about one for each element.
_REENTRY, _ON_NUMBERS, _ON_ARRAYS = 4000, 100, 500
_CLEAR_LOSS = 10**5
_ENTRY = 8000
"""To check the variables of a stretch, call its kernel and store its results."""
_A_CHECK, _A_PARAMETER = 60, 300
"""More for each value that the trace read from outside, such as an item of a list."""
_A_STATEMENT = 100
"""Its share of the time to compile, over ten thousand calls."""


class Shortcut(NamedTuple):
    """Why NumPy is no slower, and the sizes at which that matters."""

    reason: str
    when: Expr

    def __str__(self) -> str:
        if self.when is TRUE:
            return f"it runs in NumPy: {self.reason}"
        return f"with an array of {_LARGE:,} elements or more it runs in NumPy: {self.reason}"


def shortcut_for(traced: Traced) -> Shortcut | None:
    """The way round the kernel, if there is nothing in a trace to fuse."""
    program, estimates = traced.program, Estimates(size_hints(traced))
    work = _work(program, estimates)
    if traced.loops:
        gain = sum(_gain(*each, traced.loops, estimates) for each in work)
        return Shortcut("its loops are mostly library calls", TRUE) if gain < 0 else None
    now = Estimates(traced.sizes)
    if sum(_gain(*each, (), now) for each in work) < -_CLEAR_LOSS:
        return Shortcut("it is mostly library calls", TRUE)
    if any(is_expanded for _, is_expanded in work) or (reason := _reason(program)) is None:
        return None
    sizes = dict.fromkeys(product(param.tensor.shape) for param in program.params)
    largest = reduce(maximum, sizes or [ZERO])
    return Shortcut(reason, OpCall("greater_equal", (largest, Const(_LARGE))))


def is_worth_a_call(traced: Traced, margin: int) -> bool:
    """Whether a kernel would save more than it costs to enter, at the sizes that were traced."""
    program, estimates = traced.program, Estimates({n: abs(x) for n, x in traced.sizes.items()})
    gains = [_gain(*each, traced.loops, estimates) for each in _work(program, estimates)]
    # Outside a loop, one pass through memory is left when all have been fused.
    gain = sum(gains) - (0 if traced.loops else max(gains, default=0))
    parameters = len(program.params) + len(traced.sizes)
    checks = _A_CHECK * len(traced.readings) + _A_PARAMETER * parameters
    return gain - margin > _ENTRY + checks + _A_STATEMENT * len(gains)


def _work(program: Program, estimates: Estimates) -> list[tuple[Site, bool]]:
    """Each store and Call, and whether the schedule will expand it into loops."""
    sites = (s for s in walk(*top_level(program)) if isinstance(s.statement, Store | Call))
    return [(site, _will_be_loops(program, site, estimates)) for site in sites]


def _will_be_loops(program: Program, site: Site, estimates: Estimates) -> bool:
    is_product = is_better_as_loops(program, site, estimates)
    return is_product or is_scan(site) or is_small_system(site, estimates)


def _gain(site: Site, is_expanded: bool, loops: Container[Var], estimates: Estimates) -> int:
    """The nanoseconds by which the kernel beats NumPy on one statement, over all its runs."""
    around = (f for f in site.frames if is_while(f) or (isinstance(f, Loop) and f.var in loops))
    steps, statement = estimates.runs(site._replace(frames=tuple(around))), site.statement
    if is_expanded:
        return steps * 2 * _ON_ARRAYS
    if isinstance(statement, Call):
        result = statement.outputs[0]
        elements = estimates.nbytes(result, site.frames) // result.dtype.itemsize
        return -steps * (_REENTRY + _extra_passes(statement) * elements)
    if not loads_in(statement):
        return 0
    if (runs := estimates.runs(site)) == steps:
        return steps * _ON_NUMBERS
    return steps * _ON_ARRAYS + (0 if _is_copy(statement) else runs)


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
    writes_in_place = type(named_ufunc(call.function)) is np.ufunc and not call.attrs
    return 0 if writes_in_place else 1


def _is_copy(statement: Stmt) -> bool:
    return isinstance(statement, Store) and loads_in(statement) == (statement.value,)
