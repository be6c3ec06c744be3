"""From a trace to a kernel: its backend, its schedule, and the sizes that the schedule suits."""

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from loopfold.adt import Alloc, Call, Const, Expr, OpCall, Program, Refused, Var, While
from loopfold.adt.library import may_raise
from loopfold.adt.memo import forget_answers
from loopfold.adt.nesting import statements_in
from loopfold.adt.refusal import accepted
from loopfold.backends import devices
from loopfold.backends.sizes import value_of
from loopfold.tracing.guards import HasLayout, Reading
from loopfold.tracing.trace_call import Traced
from loopfold.translators import rolling
from loopfold.translators.analyses.variables import sizes_of
from loopfold.translators.rewrites import Rewrite
from loopfold.translators.tactics import accurate_sums, auto_schedule
from loopfold.translators.tactics.pieces import schedule_in_pieces

_LARGE_WORK = 2**22
_LONG_ROW = 2**15
_FEW_ROWS = 16
_COMPILATIONS_REMEMBERED = 32

_compilations = itertools.count(1)


class WillNotRun(Refused):
    """The user has to change the call, so this is an error and no reason to fall back."""


class Scheduled(NamedTuple):
    """A program to build."""

    program: Program
    tables: tuple[Any, ...] = ()
    """The arrays for the parameters that it has gained."""
    steps: frozenset[Var] = frozenset()
    """The variables of its loops over whole kernels."""


def backend_for(traced: Traced, asked: str | None) -> str:
    """The backend that was asked for, or else the compiler for these arrays."""
    host, device = list[str](), list[str]()
    for param, source in zip(traced.program.params, traced.sources, strict=True):
        for layout in source.expected if isinstance(source, Reading) else ():
            if isinstance(layout, HasLayout) and layout.kind is not np.ndarray:
                device.append(source.label)
            elif isinstance(layout, HasLayout) and (layout.shape or param.mode != "in"):
                host.append(source.label)  # A lone number can go to a kernel from anywhere.
    backend = asked or ("cuda" if device else "llvm")
    why = f'the backend is "{backend}"' if asked else ""
    if backend in devices.ON_DEVICE:
        devices.require_cupy()
        if host:
            why = why or f"{device[0]} is a CuPy array"
            raise devices.misplaced(host[0], needs_device=True, why=why)
    elif device:
        raise devices.misplaced(device[0], needs_device=False, why=why)
    return backend


def scheduled(
    program: Program, backend: str, schedule: Rewrite | None, hints: Mapping[str, int]
) -> Scheduled:
    """Schedule a trace, or refuse one that would take too long."""
    _forget_old_programs()
    if schedule is not None:
        try:
            return Scheduled(accepted(schedule(program).bind(accurate_sums)))
        except Refused as refused:
            raise WillNotRun(refused.refusal) from None
    try:
        return _automatic(program, backend, hints)
    except (Refused, MemoryError):
        raise
    except Exception as error:  # NumPy can still give the answer.
        reason = f"a fault in loopfold stopped its scheduling ({type(error).__name__}: {error})"
        raise Refused(reason) from error


def _automatic(program: Program, backend: str, hints: Mapping[str, int]) -> Scheduled:
    def schedule_piece(piece: Program, steps: Mapping[str, int]) -> Program:
        known = {**hints, **steps}
        own = {size.name: known[size.name] for size in sizes_of(piece) if size.name in known}
        return accepted(auto_schedule(backend, own)(piece))

    nested = statements_in(s for s in program.body if not isinstance(s, Alloc))
    if backend not in ("numpy", "cupy") and not any(isinstance(s, Alloc | While) for s in nested):
        rolled = rolling.roll(program)
        if rolled.steps:
            tables = [
                np.array([c.value for c in v], t.dtype.numpy) for t, v in rolled.tables.items()
            ]
            whole = rolling.schedule_in_pieces(rolled, schedule_piece)
            return Scheduled(whole, tuple(tables), rolled.steps)
    return Scheduled(schedule_in_pieces(program, lambda piece: schedule_piece(piece, {})))


def _forget_old_programs() -> None:
    """Now and then, empty the analyses' caches.

    They are sized for one very long program, and thousands of short ones would fill them.
    """
    if next(_compilations) % _COMPILATIONS_REMEMBERED == 0:
        forget_answers()


def may_stop_midway(traced: Traced, keeps_order: bool) -> bool:
    """Whether a Call may raise once the wrong writes have been made to an argument.

    The automatic schedule `keeps_order` between the two, but not inside a loop or a branch.
    """
    nests = (s for s in traced.program.body if not (keeps_order and isinstance(s, Call)))
    raises = any(isinstance(s, Call) and may_raise(s.function) for s in statements_in(nests))
    return raises and any(param.mode == "inout" for param in traced.program.params)


def size_class(traced: Traced) -> list[Expr]:
    """Conditions on the sizes, outside which the automatic schedule should choose afresh."""
    return [
        OpCall("less" if size < _FEW_ROWS else "greater_equal", (Var(name), Const(_FEW_ROWS)))
        for name, size in _axes(traced).items()
        if _work_a_row(traced, name) >= _LONG_ROW
    ]


def size_hints(traced: Traced) -> dict[str, int]:
    """The sizes to schedule for.

    A schedule for large work serves small work too, so one kernel does for both. Only a few very
    long rows need one of their own, which shares out the work within a row.
    """
    hints = {name: abs(size) for name, size in traced.sizes.items()}
    for name, size in _axes(traced).items():
        if (row := _work_a_row(traced, name)) < _LONG_ROW:
            hints[name] = max(size, _LARGE_WORK // row)
    return hints


def _axes(traced: Traced) -> dict[str, int]:
    return {name: n for name, n in traced.sizes.items() if Var(name) not in traced.program.integers}


def _work_a_row(traced: Traced, name: str) -> int:
    sizes = {Var(name): size for name, size in traced.sizes.items()}
    return max(int(value_of(traced.work, sizes)) // traced.sizes[name], 1)
