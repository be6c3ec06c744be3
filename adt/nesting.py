"""What a statement holds. A walk that goes through here needs no case for each kind."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import assert_never

from loopfold.adt.expressions import Expr, Tensor
from loopfold.adt.statements import Alloc, Barrier, Call, If, Map, Stmt, Store, While


def own_expressions(statement: Stmt) -> tuple[Expr, ...]:
    """What a statement evaluates itself, apart from the statements inside it."""
    match statement:
        case Store() | Call() | Barrier():
            return statement.children()
        case Map(_, start, stop):
            return start, stop
        case If(cond) | While(cond):
            return (cond,)
        case Alloc(tensor):
            return tensor.shape
    assert_never(statement)


def with_own_expressions(statement: Stmt, change: Callable[[Expr], Expr]) -> Stmt:
    """A statement with the expressions among its children passed through `change`."""
    return statement.rebuild(
        [change(c) if isinstance(c, Expr) else c for c in statement.children()]
    )


def bodies_of(statement: Stmt) -> tuple[Sequence[Stmt], ...]:
    """A statement's own statement lists."""
    match statement:
        case Store() | Alloc() | Call() | Barrier():
            return ()
        case Map(body=body) | While(body=body):
            return (body,)
        case If(_, then, otherwise):
            return then, otherwise
    assert_never(statement)


def over_bodies(statement: Stmt, bodies: Iterable[Iterable[Stmt]]) -> Stmt:
    """A statement over other statement lists, one for each of its own."""
    match statement:
        case Store() | Alloc() | Call() | Barrier():
            return statement
        case Map(var, start, stop, kind):
            return Map(var, start, stop, kind, *bodies)
        case If(cond):
            return If(cond, *bodies)
        case While(cond):
            return While(cond, *bodies)
    assert_never(statement)


def with_bodies(statement: Stmt, change: Callable[[Sequence[Stmt]], Iterable[Stmt]]) -> Stmt:
    """A statement with each of its own statement lists passed through `change`."""
    return over_bodies(statement, map(change, bodies_of(statement)))


def statements_in(statements: Iterable[Stmt]) -> Iterator[Stmt]:
    """These statements and all inside them, in program order."""
    for statement in statements:
        yield statement
        for body in bodies_of(statement):
            yield from statements_in(body)


def allocated(statements: Iterable[Stmt]) -> list[Tensor]:
    """The tensors of the Allocs among these statements, in order."""
    return [statement.tensor for statement in statements if isinstance(statement, Alloc)]


def holds_while(statements: Iterable[Stmt]) -> bool:
    """Whether there is a While among these statements or inside them."""
    return any(isinstance(statement, While) for statement in statements_in(statements))
