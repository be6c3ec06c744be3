"""Computing a tensor as a loop comes to need it, in a ring that holds only what is still needed."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from loopfold.adt import Alloc, Const, Expr, If, OpCall, Program, Refused, Stmt, Tensor, Var, index
from loopfold.translators.analyses.accesses import Access
from loopfold.translators.analyses.bounding_boxes import box_around
from loopfold.translators.analyses.dataflow import around
from loopfold.translators.analyses.dependences import carried_conflict
from loopfold.translators.analyses.footprints import element
from loopfold.translators.analyses.lifetimes import Lifetime, declared_at, find_tensor
from loopfold.translators.analyses.loop_bounds import (
    at_most,
    is_far_from_wrapping,
    largest,
    unrolled_if_fixed,
)
from loopfold.translators.analyses.regions import Region, where, within
from loopfold.translators.analyses.sites import Site, find_loop, inside, site_at, splice
from loopfold.translators.analyses.variables import (
    free_variables,
    loads_in,
    replace_tensor,
    substitute,
)
from loopfold.translators.rewrites.placement.compute_at import (
    is_carried,
    reads_in_and_outside,
    required_in,
    self_contained,
    with_new_home,
)
from loopfold.translators.rewrites.placement.move_legality import require_order_kept
from loopfold.translators.rewrites.placement.moving_stores import Move, Spot, holders, stores_of
from loopfold.translators.rewrites.rewrite import primitive

_LEADS_TRIED = 16


class _Window(NamedTuple):
    """The rows of one axis that an iteration reads: `rows` of them from `start`, which moves."""

    axis: int
    var: Var
    start: Expr
    rows: Expr

    def start_at(self, iteration: Expr) -> Expr:
        return substitute(self.start, {self.var: iteration})

    def at(self, iteration: Expr, move: Move) -> Region:
        start = substitute(self.start_at(iteration), move.visitors)
        row = element(self.axis + 1)[-1]
        return where(*index.in_range(row, start, index.add(start, self.rows)))


@primitive
def slide(program: Program, tensor: str, loop: str) -> Program:
    """Compute a temporary inside a serial loop that reads it, each element once, in a ring of rows.

    Law: that of `compute_at`, but an iteration computes only the rows that the one before did not
    need, and a new row takes the place of one that is needed no more. The loop starts early to fill
    the ring. Each run of the loop has a ring of its own, so a loop around it may be parallel.

    >>> p = lf.parse('''
    ... def f(A: f32[N + 2, M], C: Out[f32[N, M]]):
    ...     T = empty(f32[N + 2, M])
    ...     for y in range(N + 2):
    ...         for x in range(M):
    ...             T[y, x] = A[y, x] * 2.0
    ...     for i in range(N):
    ...         for j in range(M):
    ...             C[i, j] = T[i, j] + T[i + 2, j]
    ... ''').unwrap()
    >>> print(lf.slide("T", "i")(p).unwrap())
    def f(A: f32[N + 2, M], C: Out[f32[N, M]]):
        T = empty(f32[3, M])
        for i in range(-2, N):
            for x in range(M):
                T[(i + 2) % 3, x] = A[i + 2, x] * 2.0
            if i >= 0:
                for j in range(M):
                    C[i, j] = T[i % 3, j] + T[(i + 2) % 3, j]

    It refuses, with a witness, if an operand is overwritten first or the loop is not serial. It
    also refuses a tensor that is needed outside the loop or is made of its own other rows, and
    reads that do not keep to a window which moves one way.
    """
    life, target = find_tensor(program, tensor), find_loop(program, loop)
    name = life.tensor.name
    if life.alloc is None:
        raise Refused(f"{name} is a parameter, and only a temporary can become a ring")
    readers, elsewhere = reads_in_and_outside(life, target, loop)
    if elsewhere:
        raise Refused(f"{name} is also read outside loop {loop}, and a ring holds only part of it")
    window, move = _window(readers, target, loop), _move(program, life, target)
    if is_carried(move, life):
        raise Refused(f"{name} is needed again after loop {loop}, and a ring holds only part of it")
    needed, here = required_in(target.frames, move, readers), window.var
    fresh = needed & window.at(here, move)
    kept = window.at(index.subtract(here, 1), move)
    if (lead := _lead(window, needed, move, target)) is None:
        # The first iteration fills the whole ring.
        kept &= where(OpCall("greater", (here, target.loop.start))).renamed(move.visitors)
    elif lead is not Const(0):
        program = _started_early(program, target, lead)
        life, target = declared_at(program, life.alloc), site_at(program, target.path)
        move = _move(program, life, target)
    return _slid(move, life, target, window, fresh - kept)


def _window(readers: Sequence[Access], target: Site, loop: str) -> _Window:
    """The first axis along which the reads move with the loop, and never back."""
    tensor, var, frames = readers[0].tensor, target.loop.var, inside(target)[0].frames
    if loads_in(first := target.loop.start) or not is_far_from_wrapping(first, target.frames):
        raise Refused(f"the start of loop {loop} depends on memory, or might not fit in 64 bits")
    for axis, (start, rows) in enumerate(box_around(tensor, readers, frames).spans):
        window = _Window(axis, var, start, rows or index.ONE)
        before = window.start_at(index.subtract(var, 1))
        if var in free_variables(start) and any(
            at_most(*pair, frames) for pair in ((before, start), (start, before))
        ):
            return window
    raise Refused(f"loop {loop} does not read {tensor.name} in a window that moves one way")


def _move(program: Program, life: Lifetime, target: Site) -> Move:
    """To a spot that every iteration passes, whatever guards stand around the reads."""
    stores, body = stores_of(life), inside(target)
    first = around(body, [read for read in life.reads if target.encloses(read.site)])[0]
    spot = Spot(body[first.path[len(target.path)]], after=False)
    return Move(program, holders(program, [*stores, target]), stores, spot)


def _lead(window: _Window, needed: Region, move: Move, target: Site) -> Expr | None:
    """How much sooner the loop must start, for its first iteration to be like any other."""
    context = needed & within(move.outer) & within(move.visits[:-1])
    step = index.constant(index.subtract(window.start_at(window.var + 1), window.start))
    whole_ring = [index.floor_divide(window.rows - 1, abs(step))] if step else []
    for lead in (*map(Const, range(_LEADS_TRIED)), *whole_ring):
        first = index.subtract(target.loop.start, lead)
        if not context & window.at(first, move) & window.at(index.subtract(first, 1), move):
            return largest([lead, Const(0)], target.frames)
    return None


def _started_early(program: Program, target: Site, lead: Expr) -> Program:
    loop = target.loop
    guarded = loop.with_body([If(OpCall("greater_equal", (loop.var, loop.start)), loop.body)])
    longer = replace(guarded, start=index.subtract(loop.start, lead))
    return splice(program, target.path, [unrolled_if_fixed(longer)])


def _slid(move: Move, life: Lifetime, target: Site, window: _Window, fresh: Region) -> Program:
    """The program with the `fresh` elements computed in each iteration, and stored in a ring."""
    home = life.alloc
    assert home
    old, scope, axis = life.tensor, home.alloc.scope, window.axis
    parts = self_contained(move, life, fresh)
    require_order_kept([(move, parts)], settled=old)
    rows = largest([window.rows, Const(0)], target.frames)
    ring = Tensor(old.name, old.dtype, (*old.shape[:axis], rows, *old.shape[axis + 1 :]))

    def wrapped(at: tuple[Expr, ...]) -> tuple[Expr, ...]:
        return (*at[:axis], index.tidy(at[axis] % window.rows), *at[axis + 1 :])

    def with_ring(loop: Stmt) -> list[Stmt]:
        loop = replace_tensor(loop, old, ring, wrapped)
        if (kind := target.loop.kind) not in ("serial", "unrolled"):
            reason = f"loop {window.var.name} is {kind}, and a window slides along a serial loop"
            raise Refused(reason, carried_conflict(target._replace(statement=loop)))
        return [Alloc(ring, scope), loop]

    arrival = move.spot.insertion(move.code(parts))
    return with_new_home(move, home, ring, (target.path, with_ring), arrival)
