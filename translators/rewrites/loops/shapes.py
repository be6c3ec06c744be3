"""The shapes of a call's operands, and the loops that cover them."""

from collections.abc import Sequence

from loopfold.adt import Const, Expr, Map, OpCall, Refused, Stmt, Tensor, Var, index
from loopfold.translators.analyses.polyhedra import proves
from loopfold.translators.analyses.sites import Frames, Site
from loopfold.translators.analyses.trip_counts import length_of


def nested(loops: Sequence[tuple[Var, Expr]], body: list[Stmt]) -> list[Stmt]:
    """Statements inside loops from zero, each given as its variable and its extent."""
    for var, size in reversed(loops):
        body = [Map(var, 0, size, "serial", body)]
    return body


def require_shape(tensor: Tensor, shape: Sequence[Expr], frames: Frames) -> None:
    """Refuse a tensor that may have any other shape."""
    pairs = zip(tensor.shape, shape, strict=False)
    fits = all(a is b or proves(frames, OpCall("equal", (a, b))) for a, b in pairs)
    if not fits or len(tensor.shape) != len(shape):
        raise Refused(f"{tensor} does not provably have the shape [{', '.join(map(str, shape))}]")


def count_of(site: Site) -> Expr:
    """A loop's number of iterations, as a size: it is never negative."""
    count = length_of(site.loop)
    is_count = proves(site.frames, OpCall("less_equal", (Const(0), count)))
    return count if is_count else index.maximum(count, 0)
