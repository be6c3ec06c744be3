"""From a trace to a kernel, and the sizes that its schedule suits."""

from loopfold.adt import Const, Expr, OpCall, Program, Refused, Var
from loopfold.adt.refusal import accepted
from loopfold.backends.sizes import value_of
from loopfold.translators.frontends.tracing.attempts import Traced
from loopfold.translators.rewrites import Rewrite
from loopfold.translators.tactics import accurate_sums, auto_schedule

_LARGE_WORK = 2**15
_FEW_ROWS = 8


class ScheduleRefused(Refused):
    """The user's own schedule does not apply, which is an error and no reason to fall back."""


def scheduled(traced: Traced, backend: str, schedule: Rewrite | None) -> Program:
    """The program to build."""
    if schedule is None:
        return accepted(auto_schedule(backend, traced.sizes)(traced.program))
    try:
        return accepted(schedule(traced.program).bind(accurate_sums))
    except Refused as refused:
        raise ScheduleRefused(refused.refusal) from None


def size_class(traced: Traced) -> list[Expr]:
    """Conditions on the sizes, outside which the automatic schedule should choose afresh."""
    if isinstance(traced.work, Const):
        return []
    sizes = {Var(name): size for name, size in traced.sizes.items()}
    if value_of(traced.work, sizes) < _LARGE_WORK:
        return [OpCall("less", (traced.work, Const(_LARGE_WORK)))]
    few = [OpCall("less", (n, Const(_FEW_ROWS))) for n, size in sizes.items() if size < _FEW_ROWS]
    return [OpCall("greater_equal", (traced.work, Const(_LARGE_WORK))), *few]
