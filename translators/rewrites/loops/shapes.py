"""What is provable of the shapes of a call's operands and of new tensors."""

from collections.abc import Sequence

from loopfold.adt import Const, Expr, OpCall, Refused, Tensor, index
from loopfold.translators.analyses.loop_bounds import at_most
from loopfold.translators.analyses.polyhedra import proves
from loopfold.translators.analyses.sites import Frames, Site
from loopfold.translators.analyses.trip_counts import length_of


def are_equal(a: Expr, b: Expr, frames: Frames) -> bool:
    """Whether two sizes are the same wherever the frames hold."""
    return a is b or proves(frames, OpCall("equal", (a, b)))


def require_shape(tensor: Tensor, shape: Sequence[Expr], frames: Frames) -> None:
    """Refuse a tensor that may have any other shape."""
    fits = all(are_equal(a, b, frames) for a, b in zip(tensor.shape, shape, strict=False))
    if not fits or len(tensor.shape) != len(shape):
        raise Refused(f"{tensor} does not provably have the shape [{', '.join(map(str, shape))}]")


def count_of(site: Site) -> Expr:
    """A loop's number of iterations, as a size: it is never negative."""
    count = length_of(site.loop)
    return count if at_most(Const(0), count, site.frames) else index.maximum(count, 0)
