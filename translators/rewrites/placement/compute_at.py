"""Computing a tensor inside the loop that reads it."""

from collections.abc import Sequence

from loopfold.adt import Program, Refused, Tensor
from loopfold.translators.analyses.accesses import Access
from loopfold.translators.analyses.dataflow import around, first_carrier, is_exposed, primes
from loopfold.translators.analyses.dependences import comes_before
from loopfold.translators.analyses.footprints import element, element_at, enclosure, touched
from loopfold.translators.analyses.lifetimes import Lifetime, find_tensor, temporaries
from loopfold.translators.analyses.regions import Region, where, within
from loopfold.translators.analyses.sites import Frames, Path, Site, find_loop, inside, variables_of
from loopfold.translators.rewrites.editing.edits import Edit, edited, removal
from loopfold.translators.rewrites.editing.iteration_subsets import Part, iterations_of
from loopfold.translators.rewrites.placement.move_legality import require_order_kept
from loopfold.translators.rewrites.placement.moving_stores import (
    Move,
    Spot,
    carried_out,
    holders,
    stores_of,
)
from loopfold.translators.rewrites.rewrite import primitive
from loopfold.translators.rewrites.storage.shrinking import shrunk


@primitive
def compute_at(program: Program, tensor: str, loop: str) -> Program:
    """Compute a tensor inside a later loop that reads it: in each iteration, what that one needs.

    Law: an element may be computed later, and more than once, while its operands stay as they were.
    All the tensor's stores move. A temporary that only the loop reads moves in too, and shrinks.

    >>> p = lf.parse('''
    ... def f(A: f32[N + 2], C: Out[f32[N]]):
    ...     T = empty(f32[N + 2])
    ...     for i in range(N + 2):
    ...         T[i] = A[i] * 2.0
    ...     for t in range((N + 7) // 8):
    ...         for j in range(minimum(8, N - 8 * t)):
    ...             C[8 * t + j] = T[8 * t + j] - T[8 * t + j + 2]
    ... ''').unwrap()
    >>> print(lf.compute_at("T", "t")(p).unwrap())
    def f(A: f32[N + 2], C: Out[f32[N]]):
        for t in range((N + 7) // 8):
            T = empty(f32[10])
            for i in range(minimum(10, N - 8 * t + 2)):
                T[i] = A[8 * t + i] * 2.0
            for j in range(minimum(8, N - 8 * t)):
                C[8 * t + j] = T[j] - T[j + 2]

    It refuses if the tensor is written in or after the loop or read on the way to it, if an operand
    is overwritten first, if an element needs others that the iteration does not compute, and if the
    tensor is needed after the loop and would be left partly computed or updated twice.
    """
    life, target = find_tensor(program, tensor), find_loop(program, loop)
    readers, elsewhere = reads_in_and_outside(life, target, loop)
    name, stores = life.tensor.name, stores_of(life)
    spot = Spot(around(inside(target), readers)[0], after=False)
    move = Move(program, holders(program, [*stores, target]), stores, spot)
    if any(holder.encloses(read.site) for read in elsewhere for holder in move.stretch):
        raise Refused(
            f"{name} is also read outside loop {loop}, before that would have computed it"
        )

    required = required_in(spot.site.frames, move, readers)
    parts = self_contained(move, life, required)
    outlives = life.alloc is None or bool(elsewhere) or is_carried(move, life)
    if outlives:
        _require_all_computed(move, life, required, loop)
    require_order_kept([(move, parts)], settled=life.tensor)

    if life.alloc is None or outlives:
        return carried_out([(move, parts)], life.alloc)
    arrival = spot.insertion([life.alloc.statement, *move.code(parts)])
    return with_new_home(move, life.alloc, life.tensor, arrival)


def with_new_home(move: Move, alloc: Site, tensor: Tensor, *edits: tuple[Path, Edit]) -> Program:
    """Drop the stores and their Alloc, make edits that declare a tensor anew, and shrink it."""
    placed = edited(move.program, [*move.departures(), (alloc.path, removal), *edits])
    return shrunk(placed, [life for life in temporaries(placed) if life.tensor is tensor])


def reads_in_and_outside(
    life: Lifetime, target: Site, loop: str
) -> tuple[list[Access], list[Access]]:
    """The reads in a loop that follows all the stores, and the others, but for the stores' own."""
    name, stores = life.tensor.name, [site.path for site in stores_of(life)]
    readers = [read for read in life.reads if target.encloses(read.site) and read.site != target]
    if not readers:
        raise Refused(f"loop {loop} does not read {name}")
    if stores[-1] > target.path:
        raise Refused(f"{name} is written inside or after loop {loop}")
    return readers, [r for r in life.reads if r.site.path not in stores and r not in readers]


def required_in(frames: Frames, move: Move, readers: Sequence[Access]) -> Region:
    """The elements to compute in some frames. A few more than are read make for plainer loops."""
    rank, loops = len(readers[0].tensor.shape), variables_of(move.outer + move.visits)
    read = enclosure(readers, frames).renamed(move.visitors)
    return read.as_chosen().for_any_size([*element(rank), *loops])


def self_contained(move: Move, life: Lifetime, required: Region) -> list[Part]:
    """What computes some elements in a visit. Refuses if that needs others of the same tensor."""
    parts = move.writing(required)
    for read in (access for access in move.moved if access.tensor is life.tensor):
        if not any(
            w.site.path == read.site.path and w.indices == read.indices for w in life.writes
        ):
            needed = iterations_of(read.site, parts) & within(read.frames) & move.context
            if not needed & element_at(read.indices) <= required:
                name = life.tensor.name
                raise Refused(f"{name} is made of other elements of {name}, which would be missing")
    return parts


def is_carried(move: Move, life: Lifetime) -> bool:
    """Whether a loop around both the stores and the readers passes on values in a temporary."""
    assert life.alloc
    return first_carrier(life.uses, move.outer, len(life.alloc.frames)) is not None


def _require_all_computed(move: Move, life: Lifetime, required: Region, loop: str) -> None:
    name, visitors = life.tensor.name, list(move.visitors.values())
    computed = required & within(move.visits)
    if not touched(life.writes, move.outer) & within(move.outer) <= computed.without(visitors):
        raise Refused(f"{name} is needed after loop {loop}, which would compute only part of it")
    if is_exposed([access for access in move.moved if access.tensor is life.tensor], move.outer):
        again = primes(move.visits)
        in_turn = where(comes_before(visitors, list(again.values())))
        if computed & computed.renamed(again) & in_turn & within(move.outer):
            raise Refused(f"two iterations of loop {loop} would both update one element of {name}")
