"""Whether an access stays inside its tensor."""

from loopfold.adt import Expr, Load, Refused
from loopfold.adt.index import all_of, in_bounds
from loopfold.adt.memo import memoized
from loopfold.translators.analyses.accesses import Access
from loopfold.translators.analyses.polyhedra import conditions_of, proves
from loopfold.translators.analyses.regions import where, within
from loopfold.translators.analyses.sites import Frames, negation, variables_of
from loopfold.translators.analyses.variables import free_variables, loads_in


@memoized
def unproved_limits(
    indices: tuple[Expr, ...], shape: tuple[Expr, ...], frames: Frames
) -> tuple[Expr, ...]:
    """The conditions `0 <= index` and `index < size` that are left to check at run time."""
    return tuple(limit for limit in in_bounds(indices, shape) if not proves(frames, limit))


def check_bounds(access: Access) -> None:
    """Refuse an access that leaves its tensor for every size at which it runs at all."""
    if access.indices is None:
        return
    doubtful = unproved_limits(access.indices, access.tensor.shape, access.frames)
    if doubtful and (place := _where_broken(doubtful, access.frames)) is not None:
        raise Refused(f"{Load(access.tensor, access.indices)} lies outside {access.tensor}{place}")


@memoized
def _where_broken(limits: tuple[Expr, ...], frames: Frames) -> str | None:
    """Such as " at i=0, N=1", or "" with no sure example. None unless a limit always breaks."""
    variables = variables_of(frames)
    leaves = [*conditions_of(frames), negation(all_of(limits))]
    if any(map(loads_in, leaves)):  # Nothing is sure of them, and isl may take minutes to say so.
        return None
    running, leaving = within(frames).without(variables), where(*leaves).without(variables)
    if not (running.exact and leaving.exact and running <= leaving):
        return None
    sizes = sorted(free_variables(all_of(leaves)) - {*variables}, key=lambda var: var.name)
    values, certain = where(*leaves).smallest([*sizes, *variables])
    place = ", ".join(f"{var.name}={values[var]}" for var in (*variables, *sizes))
    return f" at {place}" if place and certain else ""
