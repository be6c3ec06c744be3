"""The statements that some frames describe: the way back from a site to the tree."""

from collections.abc import Iterable, Sequence

from loopfold.adt import Const, Expr, If, Map, Stmt, Var
from loopfold.translators.analyses.sites import Frame, Loop


def nested(frames: Sequence[Frame | Map], body: Iterable[Stmt]) -> list[Stmt]:
    """Statements inside serial loops, guards and the headers of Maps, the first outermost."""
    for frame in reversed(frames):
        frame = Map(*frame, "serial", ()) if isinstance(frame, Loop) else frame
        body = [frame.with_body(body) if isinstance(frame, Map) else If(frame, body)]
    return list(body)


def nest(frames: Sequence[Frame], statement: Stmt) -> Stmt:
    """`nested`, for one statement."""
    return nested(frames, [statement])[0]


def over_ranges(extents: Iterable[tuple[Var, Expr]], body: Iterable[Stmt]) -> list[Stmt]:
    """Statements inside loops from zero, each given as its variable and its extent."""
    return nested([Loop(var, Const(0), extent) for var, extent in extents], body)
