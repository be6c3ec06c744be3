"""From a trace to a kernel, and the sizes that its schedule suits."""

from loopfold.adt import Call, Const, Expr, Map, OpCall, Program, Refused, Stmt, Store, Var
from loopfold.adt.refusal import accepted
from loopfold.backends.sizes import value_of
from loopfold.translators.frontends.tracing.attempts import Traced
from loopfold.translators.rewrites import Rewrite
from loopfold.translators.tactics import accurate_sums, auto_schedule

_LARGE_WORK = 2**22
_LONG_ROW = 2**15
_FEW_ROWS = 16
_MOST_BARRIERS = 256


class ScheduleRefused(Refused):
    """The user's own schedule does not apply, which is an error and no reason to fall back."""


def scheduled(traced: Traced, backend: str, schedule: Rewrite | None) -> Program:
    """The program to build."""
    if schedule is None:
        if (
            backend not in ("numpy", "cupy")
            and (count := _fusion_barriers(traced.program)) > _MOST_BARRIERS
        ):
            raise Refused(
                f"its {count:,} reductions, library calls and writes in place "
                f"would take too long to compile"
            )
        return accepted(auto_schedule(backend, _hints(traced))(traced.program))
    try:
        return accepted(schedule(traced.program).bind(accurate_sums))
    except Refused as refused:
        raise ScheduleRefused(refused.refusal) from None


def _fusion_barriers(program: Program) -> int:
    """The Calls, and the stores to a tensor that already has values. Each costs about a kernel."""
    filled = {param.tensor for param in program.params if param.mode == "inout"}
    count = 0
    pending: list[Stmt] = list(program.body)
    while pending:
        match pending.pop():
            case Map(body=body):
                pending.extend(body)
            case Store(tensor) if tensor not in filled:
                filled.add(tensor)
            case Store() | Call():
                count += 1
    return count


def size_class(traced: Traced) -> list[Expr]:
    """Conditions on the sizes, outside which the automatic schedule should choose afresh."""
    return [
        OpCall("less" if size < _FEW_ROWS else "greater_equal", (Var(name), Const(_FEW_ROWS)))
        for name, size in traced.sizes.items()
        if _work_a_row(traced, name) >= _LONG_ROW
    ]


def _hints(traced: Traced) -> dict[str, int]:
    """The sizes to schedule for.

    A schedule for large work serves small work too, so one kernel does for both. Only a few very
    long rows need one of their own, which shares out the work within a row.
    """
    hints = dict(traced.sizes)
    for name, size in traced.sizes.items():
        if (row := _work_a_row(traced, name)) < _LONG_ROW:
            hints[name] = max(size, _LARGE_WORK // row)
    return hints


def _work_a_row(traced: Traced, name: str) -> int:
    sizes = {Var(name): size for name, size in traced.sizes.items()}
    return max(int(value_of(traced.work, sizes)) // traced.sizes[name], 1)
