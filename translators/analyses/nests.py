"""The statements that some frames describe: the way back from a site to the tree."""

from collections.abc import Iterable, Sequence

from loopfold.adt import Const, Expr, If, Map, Stmt, Var
from loopfold.translators.analyses.sites import Frame, Loop


def nested(frames: Sequence[Frame], body: Iterable[Stmt]) -> list[Stmt]:
    """Statements inside serial loops and guards, the first outermost."""
    for frame in reversed(frames):
        body = [Map(*frame, "serial", body) if isinstance(frame, Loop) else If(frame, body)]
    return list(body)


def nest(frames: Sequence[Frame], statement: Stmt) -> Stmt:
    """`nested`, for one statement."""
    return nested(frames, [statement])[0]


def over_ranges(extents: Iterable[tuple[Var, Expr]], body: Iterable[Stmt]) -> list[Stmt]:
    """Statements inside loops from zero, each given as its variable and its extent."""
    return nested([Loop(var, Const(0), extent) for var, extent in extents], body)
