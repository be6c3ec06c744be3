"""Whether an access stays inside its tensor."""

from collections.abc import Sequence

from loopfold.adt import Const, Expr, Load, OpCall, Refused
from loopfold.adt.index import all_of
from loopfold.adt.memo import memoized
from loopfold.translators.analyses.accesses import Access
from loopfold.translators.analyses.polyhedra import Problem, conditions_of, proves, smallest_example
from loopfold.translators.analyses.sites import Frames, loops_of, negation
from loopfold.translators.analyses.variables import free_variables


def _limits(indices: Sequence[Expr], shape: Sequence[Expr]) -> list[Expr]:
    return [
        limit
        for index, size in zip(indices, shape, strict=True)
        for limit in (OpCall("less_equal", (Const(0), index)), OpCall("less", (index, size)))
    ]


@memoized
def unproved_limits(
    indices: tuple[Expr, ...], shape: tuple[Expr, ...], frames: Frames
) -> tuple[Expr, ...]:
    """The conditions `0 <= index` and `index < size` that are left to check at run time."""
    return tuple(limit for limit in _limits(indices, shape) if not proves(frames, limit))


def check_bounds(access: Access) -> None:
    """Refuse an access that leaves its tensor for every size at which it runs at all."""
    if access.indices is None:
        return
    doubtful = unproved_limits(access.indices, access.tensor.shape, access.frames)
    if doubtful and (where := _where_broken(doubtful, access.frames)) is not None:
        raise Refused(f"{Load(access.tensor, access.indices)} lies outside {access.tensor}{where}")


@memoized
def _where_broken(limits: tuple[Expr, ...], frames: Frames) -> str | None:
    """Such as " at i=0, N=1", or "" with no sure example. None unless a limit always breaks."""
    variables = [loop.var for loop in loops_of(frames)]
    runs = list(conditions_of(frames))
    leaves = [*runs, negation(all_of(limits))]
    problem = Problem()
    running, leaving = problem.set((), runs, variables), problem.set((), leaves, variables)
    if not (problem.exact and running.is_subset(leaving)):
        return None
    sizes = sorted(free_variables(all_of(leaves)) - {*variables}, key=lambda var: var.name)
    values, certain = smallest_example([*sizes, *variables], leaves)
    place = ", ".join(f"{var.name}={values[var]}" for var in (*variables, *sizes))
    return f" at {place}" if place and certain else ""
