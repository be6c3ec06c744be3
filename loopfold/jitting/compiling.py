"""From a trace to a kernel: its backend and its schedule."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np

from loopfold.adt import Call, Program, Refused, Stmt
from loopfold.adt.library import may_raise
from loopfold.adt.memo import forget_answers
from loopfold.adt.nesting import statements_in
from loopfold.adt.refusal import accepted
from loopfold.backends import devices
from loopfold.tracing.guards import HasLayout, Reading
from loopfold.tracing.trace_call import Traced
from loopfold.translators.analyses.variables import sizes_of
from loopfold.translators.rewrites import Rewrite
from loopfold.translators.tactics import accurate_sums, limited_schedule
from loopfold.translators.tactics.estimates import Estimates
from loopfold.translators.tactics.pieces import schedule_in_pieces
from loopfold.translators.tactics.scheduled_parts import schedule_around, threads_around

_COMPILATIONS_REMEMBERED = 32

_compilations = itertools.count(1)


class WillNotRun(Refused):
    """The user has to change the call, so this is an error and no reason to fall back."""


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


class Tuning(NamedTuple):
    """What the automatic schedule is told besides the program."""

    hints: Mapping[str, int]
    limits: Mapping[str, int]
    kept: Sequence[Stmt] = ()
    """The parts that have a schedule already."""


def scheduled(program: Program, backend: str, schedule: Rewrite | None, tuning: Tuning) -> Program:
    """Schedule a trace, or refuse one that would take too long."""
    _forget_old_programs()
    if schedule is not None:
        try:
            chosen: Program = accepted(schedule(program).bind(accurate_sums))
        except Refused as refused:
            raise WillNotRun(refused.refusal) from None
        return chosen
    with faults_as_refusals("scheduling"):
        return _automatic(program, backend, tuning)


@contextmanager
def faults_as_refusals(work: str) -> Iterator[None]:
    """After a fault of the compiler's own, NumPy can still give the answer."""
    try:
        yield
    except (Refused, MemoryError):
        raise
    except Exception as error:
        reason = f"a fault in loopfold stopped its {work} ({type(error).__name__}: {error})"
        raise Refused(reason) from error


def _automatic(program: Program, backend: str, tuning: Tuning) -> Program:
    hints, kept = tuning.hints, frozenset(tuning.kept)
    own = {size.name: hints[size.name] for size in sizes_of(program) if size.name in hints}
    schedule = limited_schedule(backend, own, tuning.limits)
    in_pieces = partial(schedule_in_pieces, schedule=lambda piece: accepted(schedule(piece)))
    program = schedule_around(program, kept, in_pieces)
    return threads_around(program, kept, Estimates(own)) if kept and backend == "llvm" else program


def _forget_old_programs() -> None:
    """Now and then, empty the analyses' caches.

    They are sized for one very long program, and thousands of short ones would fill them.
    """
    if next(_compilations) % _COMPILATIONS_REMEMBERED == 0:
        forget_answers()


def may_stop_midway(traced: Traced, keeps_order: bool) -> bool:
    """Whether NumPy must run the call again if a Call raises, to give the error as it would.

    The automatic schedule `keeps_order` between such Calls and the writes to arguments, but not
    inside a loop or a branch. That spares a copy of those arguments.
    """
    keeps_order &= any(param.mode == "inout" for param in traced.program.params)
    nests = (s for s in traced.program.body if not (keeps_order and isinstance(s, Call)))
    return any(isinstance(s, Call) and may_raise(s.function) for s in statements_in(nests))
