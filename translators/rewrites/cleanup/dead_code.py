"""Removing work that no output depends on."""

from collections.abc import Iterable

from loopfold.adt import Alloc, Body, Call, Expr, If, Map, Program, Stmt, Store, Tensor
from loopfold.adt.library import may_raise
from loopfold.translators.analyses.accesses import reads, touches, writes
from loopfold.translators.analyses.variables import loads_in
from loopfold.translators.rewrites.cleanup.simplification import branches
from loopfold.translators.rewrites.editing.edits import does_nothing
from loopfold.translators.rewrites.editing.reevaluation import header_reads
from loopfold.translators.rewrites.rewrite import primitive


@primitive
def remove_dead(program: Program) -> Program:
    """Remove the stores, calls, temporaries, loops and Ifs on which no output depends.

    A store is dead if nothing that is live reads its tensor afterwards, or if a later store of the
    same list overwrites its element first. Parameters always stay, and so do calls that may raise.

    >>> p = lf.parse('''
    ... def f(A: f32[N], C: Out[f32[N]]):
    ...     T = empty(f32[N])
    ...     for i in range(N):
    ...         T[i] = exp(A[i])
    ...         C[i] = T[i]
    ...         C[i] = A[i]
    ... ''').unwrap()
    >>> print(lf.remove_dead()(p).unwrap())
    def f(A: f32[N], C: Out[f32[N]]):
        for i in range(N):
            C[i] = A[i]

    Never refuses.
    """
    outputs = {param.tensor for param in program.params if param.mode != "in"}
    # What a loop keeps alive is judged before its body is pruned, so one round can leave work.
    while (pruned := program.with_body(_pruned(program.body, set(outputs)))) != program:
        program = pruned
    return program


def _pruned(statements: Iterable[Stmt], live: set[Tensor]) -> list[Stmt]:
    """The live statements. `live` holds the tensors needed after them, and is used up."""
    listed = list(statements)
    live -= {statement.tensor for statement in listed if isinstance(statement, Alloc)}
    kept: list[Stmt] = []
    overwritten: dict[Tensor, set[tuple[Expr, ...]]] = {}
    for statement in reversed(listed):
        match statement:
            case Store(tensor, indices) if indices in overwritten.get(tensor, ()):
                continue
        for new in _live_part(statement, live):
            kept.append(new)
            if isinstance(new, Store) and not any(map(loads_in, new.indices)):
                overwritten.setdefault(new.tensor, set()).add(new.indices)
            for tensor in reads(new):
                overwritten.pop(tensor, None)
    return kept[::-1]


def _live_part(statement: Stmt, live: set[Tensor]) -> list[Stmt]:
    kept: list[Stmt] = [statement]
    match statement:
        case Alloc(tensor):
            kept = kept if tensor in live else []
            live.discard(tensor)
        case Store(tensor) if tensor not in live:
            return []
        case Call(function, _, outputs) if live.isdisjoint(outputs) and not may_raise(function):
            return []
        case If(cond, then, otherwise):
            after = live & writes(statement)
            kept = branches(cond, _pruned(then, set(after)), _pruned(otherwise, after))
        case Map(var, start, stop, kind, body):
            inner = _pruned(body, _kept_alive(statement, live))
            kept = [] if does_nothing(inner) else [Map(var, start, stop, kind, inner)]
    live.update(*map(touches, kept))
    return kept


def _kept_alive(loop: Map, live: set[Tensor]) -> set[Tensor]:
    """The tensors that may be needed after one iteration of a loop, by the next ones too."""
    sources: dict[Tensor, set[Tensor]] = {}
    checked: set[Tensor] = set()

    def note(statement: Stmt, controls: frozenset[Tensor]) -> None:
        if isinstance(statement, Map | If):
            controls |= header_reads(statement)
            for body in statement.children():
                for inner in body.statements if isinstance(body, Body) else ():
                    note(inner, controls)
        else:
            if isinstance(statement, Call) and may_raise(statement.function):
                checked.update(writes(statement))
            for tensor in writes(statement):
                sources.setdefault(tensor, set()).update(reads(statement), controls)

    for statement in loop.body:
        note(statement, frozenset())
    reached = live & writes(loop) | checked
    waiting = list(reached)
    while waiting:
        found = sources.get(waiting.pop(), set()) - reached
        reached |= found
        waiting += found
    return reached
