"""Scheduling a long program a piece at a time.

The body of a loop of steps is a program of its own, so each tactic works there as it does at the
top level, and none mistakes `x += dt * v` for a sum that it may regroup. Long straight stretches
are cut too, which keeps the time to schedule them in proportion to their length. So is the stretch
between a Call that may raise and a write to an argument, since no tactic may swap those.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from loopfold.adt import (
    Alloc,
    Body,
    Call,
    Const,
    DType,
    Map,
    OpCall,
    Param,
    Program,
    Step,
    Stmt,
    Store,
    Tensor,
)
from loopfold.adt.library import may_raise
from loopfold.adt.nesting import statements_in
from loopfold.adt.printer import names_in
from loopfold.translators.analyses.accesses import touches, writes
from loopfold.translators.analyses.variables import fresh_name, replace_tensor
from loopfold.translators.rolling.loops import Rolled

Schedule = Callable[[Program, Mapping[str, int]], Program]
"""Schedules a piece, given a typical value for the variable of each loop around it."""

_BARRIERS_A_PIECE = 32


def count_barriers(statements: Iterable[Stmt], filled: set[Tensor]) -> int:
    """The Calls, and the stores to a tensor that already has values. Each costs about a kernel.

    What the statements write is added to `filled`.
    """
    count = 0
    for statement in statements_in(statements):
        if isinstance(statement, Store | Call):
            count += isinstance(statement, Call) or statement.tensor in filled
            filled |= writes(statement)
    return count


def schedule_in_pieces(rolled: Rolled, schedule: Schedule) -> Program:
    """Schedule each piece. The history has the steps of all, each in its own piece's names."""
    program = rolled.program
    scheduler = _Scheduler(rolled, schedule)
    if not rolled.steps and len(list(scheduler.pieces(program.body))) <= 1:
        return schedule(program, {})
    body = scheduler.block(program.body, program, {})
    return replace(program.with_body(body), history=tuple(scheduler.history))


class _Scheduler:
    def __init__(self, rolled: Rolled, schedule: Schedule) -> None:
        self._steps, self._schedule = rolled.steps, schedule
        self._taken = set(names_in(rolled.program))
        self._given = {param.tensor for param in rolled.program.params if param.mode == "inout"}
        self.history: list[Step] = []

    def pieces(self, statements: Iterable[Stmt]) -> Iterator[list[Stmt]]:
        """Each loop of steps by itself, and the stretches between them."""
        piece, filled, barriers = list[Stmt](), set(self._given), 0
        for statement in statements:
            is_loop = self._is_loop(statement)
            if piece and (is_loop or barriers >= _BARRIERS_A_PIECE):
                yield from self._in_order(piece)
                piece, barriers = [], 0
            if is_loop:
                yield [statement]
            elif not isinstance(statement, Alloc):
                piece.append(statement)
                barriers += count_barriers([statement], filled)
        if piece:
            yield from self._in_order(piece)

    def _in_order(self, piece: list[Stmt]) -> Iterator[list[Stmt]]:
        """Cut so that an error finds the arguments just as NumPy would have left them."""
        effects = [
            (place, raises)
            for place, s in enumerate(piece if self._given else ())
            if (raises := isinstance(s, Call) and may_raise(s.function)) or writes(s) & self._given
        ]
        cuts = [place + 1 for (place, one), (_, other) in pairwise(effects) if one != other]
        return (piece[start:stop] for start, stop in pairwise([0, *cuts, None]))

    def _is_loop(self, statement: Stmt) -> bool:
        return isinstance(statement, Map) and statement.var in self._steps

    def block(
        self, statements: Sequence[Stmt], around: Program, hints: Mapping[str, int]
    ) -> list[Stmt]:
        """A statement list, scheduled. The parameters of `around` are what it has in sight."""
        own = [statement.tensor for statement in statements if isinstance(statement, Alloc)]
        pieces = list(self.pieces(statements))
        users = Counter(tensor for piece in pieces for tensor in touches(Body(piece)))
        result: list[Stmt] = []
        allocated = set[Tensor]()
        for piece in pieces:
            touched, is_loop = touches(Body(piece)), self._is_loop(piece[0])
            used = [tensor for tensor in own if tensor in touched]
            shared = [tensor for tensor in used if is_loop or users[tensor] > 1]
            result += [Alloc(tensor) for tensor in shared if tensor not in allocated]
            allocated.update(shared)
            inner = replace(around, params=(*around.params, *(Param(t, "inout") for t in shared)))
            if is_loop:
                result.append(self._loop(piece[0], inner, hints))
            else:
                private = [Alloc(tensor) for tensor in used if tensor not in allocated]
                result += self._straight(inner.with_body([*private, *piece]), hints)
        return result

    def _loop(self, loop: Stmt, around: Program, hints: Mapping[str, int]) -> Map:
        assert isinstance(loop, Map) and isinstance(loop.stop, Const)
        # To the body, the step is one more size, and a size must come from a parameter.
        marker = Tensor(fresh_name(f"{loop.var.name}s", self._taken), DType.BOOL, (loop.var,))
        self._taken.add(marker.name)
        around = replace(
            around,
            params=(*around.params, Param(marker)),
            assumes=(*around.assumes, OpCall("less", (loop.var, loop.stop))),
        )
        body = self.block(loop.body, around, {**hints, loop.var.name: int(loop.stop.value) // 2})
        return Map(loop.var, loop.start, loop.stop, loop.kind, body)

    def _straight(self, piece: Program, hints: Mapping[str, int]) -> Sequence[Stmt]:
        before, piece = names_in(piece), self._schedule(piece, hints)
        self.history += piece.history
        # The schedule's new names were fresh only within the piece.
        new = names_in(piece) - before
        clashing = new & self._taken
        self._taken |= new - {s.var.name for s in statements_in(piece.body) if isinstance(s, Map)}
        for s in list(statements_in(piece.body)):
            if isinstance(s, Alloc) and s.tensor.name in clashing:
                self._taken.add(name := fresh_name(s.tensor.name, self._taken | new))
                piece = replace_tensor(piece, s.tensor, replace(s.tensor, name=name))
        return piece.body
