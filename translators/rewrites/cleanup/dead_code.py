"""Removing work that no output depends on."""

from collections import defaultdict
from collections.abc import Iterable
from typing import assert_never

from loopfold.adt import (
    Alloc,
    Barrier,
    Call,
    Expr,
    If,
    Map,
    Program,
    Stmt,
    Store,
    Tensor,
    While,
    postorder,
)
from loopfold.adt.library import may_raise
from loopfold.adt.nesting import allocated, bodies_of, over_bodies, statements_in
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
    while (pruned := program.with_body(_pruned(program.body, outputs))) != program:
        program = pruned
    return program


def _pruned(statements: Iterable[Stmt], live: set[Tensor]) -> list[Stmt]:
    """The live statements. `live` holds the tensors needed after them."""
    listed = list(statements)
    live = live - set(allocated(listed))
    kept: list[Stmt] = []
    overwritten: dict[Tensor, set[tuple[Expr, ...]]] = {}
    for statement in reversed(listed):
        match statement:
            case Store(tensor, indices) if indices in overwritten.get(tensor, ()):
                continue
        for new in _live_part(statement, live):
            kept.append(new)
            live |= touches(new)
            live -= {new.tensor} if isinstance(new, Alloc) else set()
            if isinstance(new, Store) and not any(map(loads_in, new.indices)):
                overwritten.setdefault(new.tensor, set()).add(new.indices)
            for tensor in reads(new):
                overwritten.pop(tensor, None)
    return kept[::-1]


def _live_part(statement: Stmt, live: set[Tensor]) -> list[Stmt]:
    match statement:
        case Alloc(tensor):
            return [statement] if tensor in live else []
        case Store() | Call() | Barrier():
            is_needed = _must_run(statement) or not live.isdisjoint(writes(statement))
            return [statement] if is_needed else []
        case If(cond, then, otherwise):
            after = live & writes(statement)
            return branches(cond, _pruned(then, after), _pruned(otherwise, after))
        case Map(body=body) | While(body=body):
            inner = _pruned(body, _kept_alive(statement, live))
            return [] if does_nothing(inner) else [over_bodies(statement, [inner])]
    assert_never(statement)


def _must_run(statement: Stmt) -> bool:
    may_fail = isinstance(statement, Call) and may_raise(statement.function)
    return may_fail or isinstance(statement, Barrier)


def _kept_alive(loop: Map | While, live: set[Tensor]) -> set[Tensor]:
    """The tensors that may be needed after one iteration of a loop, by the next ones too."""
    sources: dict[Tensor, list[Tensor]] = defaultdict(list)
    needed = live & writes(loop)

    def note(statements: Iterable[Stmt], controls: frozenset[Tensor]) -> None:
        for statement in statements:
            for body in bodies_of(statement):
                note(body, controls | header_reads(statement))
            for tensor in () if bodies_of(statement) else writes(statement):
                sources[tensor] += reads(statement) | controls
                needed.update([tensor] if _must_run(statement) else [])

    note(loop.body, frozenset())
    if isinstance(loop, While) and (needed or any(map(_must_run, statements_in(loop.body)))):
        needed |= reads(loop.cond)
    return set(postorder(*needed, below=sources.__getitem__))
