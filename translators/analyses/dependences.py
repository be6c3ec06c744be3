"""Whether changing the order of statements could change a result.

A rewrite says which pairs of iterations it would swap. They conflict if they touch one element and
one of them writes it.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from math import gcd, inf

from loopfold.adt import Expr, Map, OpCall, Refused, Tensor, Touch, Var, Witness, index
from loopfold.adt.index import FALSE, TRUE
from loopfold.adt.intervals import counts_elements, is_moderate
from loopfold.adt.memo import memoized
from loopfold.translators.analyses.accesses import Access, by_tensor, outside_accesses
from loopfold.translators.analyses.footprints import element, is_at
from loopfold.translators.analyses.polyhedra import conditions_of, is_possible, proves
from loopfold.translators.analyses.regions import where
from loopfold.translators.analyses.sites import Frames, Site, variables_of
from loopfold.translators.analyses.variables import free_variables, loads_in, substitute

Indices = tuple[Expr, ...] | None


def primed(var: Var) -> Var:
    """A loop variable's value at the second of two accesses."""
    return Var(f"{var.name}'")


def comes_before(first: Sequence[Expr], second: Sequence[Expr]) -> Expr:
    """The condition that one iteration runs before another: lexicographic order."""
    condition: Expr = FALSE
    for a, b in reversed(list(zip(first, second, strict=True))):
        tie = OpCall("and", (OpCall("equal", (a, b)), condition))
        less = OpCall("less", (a, b))
        condition = less if condition is FALSE else OpCall("or", (less, tie))
    return condition


@memoized
def is_earlier(var: Var) -> Expr:
    """The condition that the first of two accesses is at an earlier iteration of a loop."""
    return comes_before([var], [primed(var)])


def find_conflict(
    first: Iterable[Access],
    second: Iterable[Access],
    shared: Frames,
    swapped: Expr = TRUE,
    *,
    regroup: bool = False,
) -> Witness | None:
    """Show an element for which it matters that an access of `second` overtakes one of `first`.

    Both run at the same iteration of the loops in `shared`. `swapped` says which iterations of
    their other loops change places, with `primed` variables for those of `second`. With `regroup`,
    the updates of a reduction may pass each other.
    """
    suspects = _suspects(first, second, shared, swapped, regroup)
    return next((_witness(*each) for each in suspects if is_possible(each[-1])), None)


def may_conflict(
    first: Iterable[Access],
    second: Iterable[Access],
    shared: Frames,
    swapped: Expr = TRUE,
    *,
    regroup: bool = False,
    patience: float = inf,
) -> bool:
    """Whether `find_conflict` would find a witness, without the cost of making one.

    After `patience` questions to isl it takes the safe answer, yes.
    """
    suspects = enumerate(_suspects(first, second, shared, swapped, regroup))
    return any(asked >= patience or is_possible(each[-1]) for asked, each in suspects)


def _suspects(
    first: Iterable[Access], second: Iterable[Access], shared: Frames, swapped: Expr, regroup: bool
) -> Iterator[tuple[Access, Access, frozenset[Var], tuple[Expr, ...]]]:
    for a, b in _pairs(first, second):
        if regroup and a.reduces_by and a.reduces_by == b.reduces_by:
            continue
        if any(map(_never_meet, a.indices or (), b.indices or ())):
            continue
        # Each iteration of the loops around an Alloc has a tensor of its own.
        same = frozenset(variables_of(max(shared, a.home.frames if a.home else (), key=len)))
        yield a, b, same, _clash(a.indices, a.frames, b.indices, b.frames, same, swapped)


def _never_meet(first: Expr, second: Expr) -> bool:
    """4 * i + 1 is never 4 * j + 2. This spares isl most pairs of an unrolled loop's accesses."""
    (step, start), (other_step, other_start) = _lattice(first), _lattice(second)
    common, gap = gcd(step, other_step), start - other_start
    return bool(gap % common if common else gap)


@memoized
def _lattice(position: Expr) -> tuple[int, int]:
    """`step` and `start`, such that an index is always `start` plus a multiple of `step`."""
    parts = dict(index.terms(position))
    start = parts.pop(index.ONE, 0)
    return (gcd(*parts.values()), start) if is_moderate(position) else (1, 0)


def _pairs(first: Iterable[Access], second: Iterable[Access]) -> Iterator[tuple[Access, Access]]:
    """The pairs that share a tensor which one of them writes: all that isl need look at."""
    candidates: dict[tuple[Tensor, Site | None], list[Access]] = {}
    for b in _distinct(second):
        candidates.setdefault((b.tensor, b.home), []).append(b)
    for a in _distinct(first):
        yield from ((a, b) for b in candidates.get((a.tensor, a.home), ()) if a.writes or b.writes)


def _distinct(group: Iterable[Access]) -> Iterable[Access]:
    """One of each set of accesses that would put the same question."""
    kept: dict[object, Access] = {}
    for a in group:
        kept.setdefault((a.tensor, a.indices, a.writes, a.frames, a.home, a.reduces_by), a)
    return kept.values()


@memoized
def _clash(
    first: Indices,
    first_frames: Frames,
    second: Indices,
    second_frames: Frames,
    same: frozenset[Var],
    swapped: Expr,
) -> tuple[Expr, ...]:
    def reaches(indices: Indices, frames: Frames) -> list[Expr]:
        axes = element(len(indices or ()))
        rows = (_unflattened(*pair, frames) for pair in zip(axes, indices or (), strict=True))
        return [*conditions_of(frames), *is_at(indices, axes), *chain.from_iterable(rows)]

    primes = set(variables_of(second_frames)) - same
    later = [
        _at_second(condition, free_variables(condition) & primes)
        for condition in reaches(second, second_frames)
    ]
    swapped = substitute(swapped, {primed(var): var for var in same})
    return (*reaches(first, first_frames), *later, swapped)


def _unflattened(coordinate: Expr, position: Expr, frames: Frames) -> list[Expr]:
    """What isl cannot see in `i * N + j`: where `0 <= j < N`, the element tells both i and j."""
    for part, factor in index.terms(position).items():
        match part:
            case OpCall("multiply", operands) if factor == 1 and not loads_in(position):
                column = index.subtract(position, part)
                for row, width in (operands, operands[::-1]) if counts_elements(part) else ():
                    if proves(frames, index.all_of(index.in_range(column, 0, width))):
                        quotient = coordinate // width
                        found = is_at((row, column), (quotient, coordinate % width))
                        return [*found, *_unflattened(quotient, row, frames)]
    return []


@memoized
def _at_second(condition: Expr, variables: frozenset[Var]) -> Expr:
    return substitute(condition, {var: primed(var) for var in variables})


def _witness(a: Access, b: Access, same: frozenset[Var], conditions: tuple[Expr, ...]) -> Witness:
    at_a = {var: var for var in variables_of(a.site.frames)}
    at_b = {var: var if var in same else primed(var) for var in variables_of(b.site.frames)}
    axes = element(len(a.tensor.shape))
    named = dict.fromkeys([*at_a.values(), *at_b.values(), *axes])
    others = {var for condition in conditions for var in free_variables(condition)} - {*named}
    sizes = sorted(others, key=lambda var: var.name)
    within = [OpCall("less", pair) for pair in zip(axes, a.tensor.shape, strict=True)]
    if is_possible((*conditions, *within)):
        conditions = (*conditions, *within)
    values, certain = where(*conditions).smallest([*sizes, *named])

    def touch(access: Access, at: Mapping[Var, Var]) -> Touch:
        iteration = tuple((var.name, values[spelled]) for var, spelled in at.items())
        return Touch(access.site.statement, access.writes, iteration)

    return Witness(
        a.tensor.name,
        tuple(values[axis] for axis in axes),
        touch(a, at_a),
        touch(b, at_b),
        tuple((size.name, values[size]) for size in sizes),
        certain,
    )


def carried_conflict(site: Site, among: Iterable[Access] | None = None) -> Witness | None:
    """Show two iterations of a loop that cannot run in either order. Reductions count."""
    group = shared_accesses(site) if among is None else list(among)
    return find_conflict(group, group, site.frames, is_earlier(site.loop.var))


def shared_accesses(site: Site) -> list[Access]:
    """The accesses in a loop's body to tensors that are not made anew in each iteration."""
    return [a for a in outside_accesses(site) if a.site.path != site.path]


@memoized
def _carried_reductions(loop: Map, frames: Frames) -> Mapping[Tensor, str]:
    reductions, doubtful = reductions_and_doubts(site := Site(loop, (), frames))
    for group in doubtful:
        if witness := carried_conflict(site, group):
            claim = "" if loop.kind == "serial" else f", so it cannot be a {loop.kind} loop"
            raise Refused(f"the iterations of {loop.var.name} depend on each other{claim}", witness)
    return reductions


def reductions_and_doubts(site: Site) -> tuple[Mapping[Tensor, str], list[list[Access]]]:
    """What a loop reduces into, and the accesses to each tensor that it takes isl to clear."""
    groups, var = shared_by_tensor(site), site.loop.var
    ops = {tensor: op for tensor, group in groups.items() if (op := only_reduction(group, var))}
    return ops, [g for tensor, g in groups.items() if not (tensor in ops or is_sliced_by(g, var))]


def shared_by_tensor(site: Site) -> Mapping[Tensor, list[Access]]:
    """The accesses to each tensor that a loop's iterations share."""
    return by_tensor(shared_accesses(site))


def only_reduction(group: list[Access], var: Var) -> str | None:
    """The operator by which all these accesses reduce, into elements that `var` does not move."""
    op = group[0].reduces_by
    alike = all(a.reduces_by == op and stays_put(a.indices or (), var) for a in group)
    return op if alike else None


def is_sliced_by(group: list[Access], var: Var) -> bool:
    """Whether `var` is the whole of one index of them all: a free loop, seen without isl."""
    axes = zip(*(access.indices or () for access in group), strict=False)
    return any(all(position is var for position in axis) for axis in axes)


def stays_put(indices: Iterable[Expr], var: Var) -> bool:
    """Whether some indices are sure to be the same for every value of a variable."""
    return not any(var in free_variables(index) or loads_in(index) for index in indices)


def carried_reductions(site: Site) -> Mapping[Tensor, str]:
    """The tensors that a loop's iterations share only by reducing into them, with the operators.

    The indices of such a tensor hold no load and not the loop's variable, and nothing else in the
    loop touches it. Any other dependence between iterations raises Refused, with a witness.
    """
    return dict(_carried_reductions(site.loop, site.frames))
