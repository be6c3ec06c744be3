"""Scheduling a trace a piece at a time.

Long stretches are cut, which keeps the time to schedule them in proportion to their length. So is
the stretch between a Call that may raise and a write to an argument, which no tactic may swap.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Set
from dataclasses import replace
from itertools import pairwise

from loopfold.adt import Alloc, Body, Call, Map, Param, Program, Refused, Step, Stmt, Tensor
from loopfold.adt.library import may_raise
from loopfold.adt.nesting import allocated, statements_in
from loopfold.adt.printer import names_in
from loopfold.translators.analyses.accesses import touches, writes
from loopfold.translators.analyses.variables import fresh_name, replace_tensor

_BARRIERS_A_PIECE, _STATEMENTS_A_PIECE = 32, 2000
# Work is counted in statements read. A step makes or marks a nest, which then has to be compiled.
_MOST_WORK, _WORK_A_STEP = 20_000, 40


def schedule_in_pieces(program: Program, schedule: Callable[[Program], Program]) -> Program:
    """Schedule each piece, or refuse a program that takes too much work, on any machine alike.

    The history has the steps of all the pieces, each in its own piece's names.
    """
    given = {param.tensor for param in program.params if param.mode == "inout"}
    pieces = [part for stretch in _stretches(program, given) for part in _in_order(stretch, given)]
    work = _length(list(program.body))
    if len(pieces) <= 1 and work <= _MOST_WORK:
        return schedule(program)
    users = Counter(tensor for piece in pieces for tensor in touches(Body(piece)))
    places = {tensor: place for place, tensor in enumerate(allocated(program.body))}
    taken, declared = set(names_in(program)), set[Tensor]()
    body, history = list[Stmt](), list[Step]()
    for piece in pieces:
        if work + _WORK_A_STEP * len(history) > _MOST_WORK:
            raise Refused("it is too long to compile; a loop is compiled once for all its steps")
        used = sorted(touches(Body(piece)) & places.keys(), key=places.__getitem__)
        shared = [tensor for tensor in used if users[tensor] > 1]
        body += [Alloc(tensor) for tensor in shared if tensor not in declared]
        declared.update(shared)
        alone = replace(program, params=(*program.params, *(Param(t, "inout") for t in shared)))
        alone = alone.with_body([*(Alloc(t) for t in used if t not in declared), *piece])
        scheduled = kept_apart(schedule(alone), names_in(alone), taken)
        body += scheduled.body
        history += scheduled.history
    return replace(program.with_body(body), history=tuple(history))


def _length(statements: list[Stmt]) -> int:
    return sum(1 for _ in statements_in(statements))


def _stretches(program: Program, given: Set[Tensor]) -> Iterator[list[Stmt]]:
    """A Call, or a write to a tensor that already has values, is a barrier to fusion."""
    stretch, filled, barriers, length = list[Stmt](), set(given), 0, 0
    for statement in program.body:
        if barriers >= _BARRIERS_A_PIECE or length >= _STATEMENTS_A_PIECE:
            yield stretch
            stretch, barriers, length = [], 0, 0
        if not isinstance(statement, Alloc):
            stretch.append(statement)
            barriers += isinstance(statement, Call) or not filled.isdisjoint(writes(statement))
            length += _length([statement])
            filled |= writes(statement)
    if stretch:
        yield stretch


def _in_order(stretch: list[Stmt], given: Set[Tensor]) -> Iterator[list[Stmt]]:
    """Cut so that an error finds the arguments just as NumPy would have left them."""
    effects = [
        (place, raises)
        for place, s in enumerate(stretch if given else ())
        if (raises := isinstance(s, Call) and may_raise(s.function)) or writes(s) & given
    ]
    cuts = [place + 1 for (place, one), (_, other) in pairwise(effects) if one != other]
    return (stretch[start:stop] for start, stop in pairwise([0, *cuts, None]))


def kept_apart(piece: Program, before: Set[str], taken: set[str]) -> Program:
    """The schedule's new names were fresh only within the piece. They are added to `taken`."""
    new = names_in(piece) - before
    clashing = new & taken
    taken |= new - {s.var.name for s in statements_in(piece.body) if isinstance(s, Map)}
    for statement in list(statements_in(piece.body)):
        if isinstance(statement, Alloc) and (old := statement.tensor).name in clashing:
            taken.add(name := fresh_name(old.name, taken | new))
            piece = replace_tensor(piece, old, replace(old, name=name))
    return piece
