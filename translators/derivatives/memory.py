"""Keeping what a statement overwrites, so that the backward sweep can put it back."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from loopfold.adt import (
    Alloc,
    Body,
    Const,
    DType,
    Expr,
    If,
    Load,
    Map,
    Stmt,
    Store,
    Tensor,
    Var,
    index,
)
from loopfold.adt import cast as cast_to
from loopfold.adt.notation import m
from loopfold.translators.analyses.accesses import Access, outside_accesses, reads, writes
from loopfold.translators.analyses.bounding_boxes import Box, Span
from loopfold.translators.analyses.dataflow import exposed
from loopfold.translators.analyses.dependences import is_earlier, may_conflict, primed
from loopfold.translators.analyses.index_checks import unproved_limits
from loopfold.translators.analyses.nests import over_ranges
from loopfold.translators.analyses.sites import Frames, Loop, Site, loops_of
from loopfold.translators.analyses.trip_counts import trip_count
from loopfold.translators.analyses.variables import defined_in, free_variables, loads_in
from loopfold.translators.derivatives.nests import Builder

FEW_STEPS = 32
"""Up to here, a loop keeps the state of every step."""


def uses(statements: Iterable[Stmt], frames: Frames) -> list[Access]:
    """The accesses of a statement list to tensors from outside it."""
    return outside_accesses(Site(If(index.TRUE, statements), (0,), frames))


def _inputs(group: Sequence[Access], among: frozenset[Tensor], frames: Frames) -> Iterator[Access]:
    """The reads of some tensors that may see what was there before."""
    for read in (a for a in group if a.tensor in among and not a.writes):
        if exposed(read, [a for a in group if a.writes and a.tensor is read.tensor], frames):
            yield read


def spoiled(
    wanted: Iterable[Access], by: Sequence[Stmt], frames: Frames, when: Expr = index.TRUE
) -> set[Tensor]:
    """The tensors in which some statements may overwrite what is wanted, at some iterations."""
    stores = [access for access in uses(by, frames) if access.writes]
    return {read.tensor for read in wanted if may_conflict([read], stores, frames, when)}


def spoiled_inputs(block: Sequence[Stmt], by: Stmt, frames: Frames) -> set[Tensor]:
    """The tensors that must be put back before a block can see what a statement saw."""
    return spoiled(_inputs(uses(block, frames), writes(by), frames), [by], frames)


def state_of(step: Sequence[Stmt], loop: Map, frames: Frames) -> set[Tensor]:
    """The tensors that must be put back before a block can see what an iteration saw."""
    inner = (*frames, Loop.of(loop))
    wanted = _inputs(uses(step, inner), writes(loop), inner)
    return spoiled(wanted, [loop], frames, m.less_equal(loop.var, primed(loop.var)))


def outlives_loop(step: Sequence[Stmt], loop: Map, frames: Frames) -> bool:
    """Whether all that a block reads is, after the loop, as it was after the block's iteration."""
    inner = (*frames, Loop.of(loop))
    wanted = (access for access in uses(step, inner) if not access.writes)
    return not spoiled(wanted, [loop], frames, is_earlier(loop.var))


class Slab(NamedTuple):
    """A part of a tensor: on each axis one place, or None for all of them."""

    tensor: Tensor
    places: tuple[Expr | None, ...]
    exists: Expr = index.TRUE
    """False where a place lies outside the tensor, as that of a guarded store may."""

    @property
    def box(self) -> Box:
        """The same, as the stretch of each axis."""
        axes = zip(self.places, self.tensor.shape, strict=True)
        return Box(tuple(Span(at, None) if at else Span(Const(0), n) for at, n in axes))

    def holds(self, other: "Slab") -> bool:
        """Whether another slab is plainly a part of it."""
        pairs = zip(self.places, other.places, strict=False)
        return self.tensor is other.tensor and all(a is None or a is b for a, b in pairs)

    def guarded(self, statement: Stmt) -> Stmt:
        """A statement that runs only if the slab exists."""
        return statement if self.exists is index.TRUE else If(self.exists, [statement])


def whole(tensor: Tensor) -> Slab:
    """All of a tensor."""
    return Slab(tensor, (None,) * len(tensor.shape))


def slabs_of(
    block: Sequence[Stmt], tensors: set[Tensor], frames: Frames, besides: Sequence[Slab] = ()
) -> list[Slab]:
    """Slabs that hold all that a block writes in some tensors, and that are known before it."""
    own = {*writes(Body(block)), *(named for s in block for named in defined_in(s))}
    found: list[Slab] = []
    for store in (a for a in uses(block, frames) if a.writes and a.tensor in tensors):
        if store.indices and any(x.holds(Slab(store.tensor, store.indices)) for x in besides):
            continue
        is_sure = len(store.site.path) == 2  # Then it is safe to evaluate its indices early.

        def known(place: Expr, is_sure: bool = is_sure) -> Expr | None:
            is_steady = own.isdisjoint(free_variables(place) | reads(place))
            return place if is_steady and (is_sure or not loads_in(place)) else None

        slab = whole(store.tensor)
        if store.indices is not None:
            slab = Slab(store.tensor, tuple(map(known, store.indices)))
        if not any(other.holds(slab) for other in found):
            at = tuple(place for place in slab.places if place)
            sizes = tuple(n for n, i in zip(store.tensor.shape, slab.places, strict=True) if i)
            limits = unproved_limits(at, sizes, frames)
            slab = slab._replace(exists=index.all_of(() if is_sure else limits))
            found = [*(other for other in found if not slab.holds(other)), slab]
    return found


class Copies(NamedTuple):
    """The statements that make room for copies of slabs, that take them, and that put them back."""

    allocs: list[Stmt]
    save: list[Stmt]
    restore: list[Stmt]


def copies(slabs: Iterable[Slab], build: Builder, *tape: Loop) -> Copies:
    """One copy of each slab, or one for each iteration of a loop."""
    length = [index.maximum(index.subtract(loop.stop, loop.start), 0) for loop in tape]
    step = tuple(index.subtract(loop.var, loop.start) for loop in tape)
    found = Copies([], [], [])
    for slab in slabs:
        original, at = slab.tensor, build.axes(len(slab.box.shape))
        kept = build.tensor(f"{original.name}_kept", original.dtype, (*length, *slab.box.shape))
        here, there = Load(original, slab.box.element(at)), Load(kept, (*step, *at))
        found.allocs.append(Alloc(kept))
        for statements, source, target in ((found.save, here, there), (found.restore, there, here)):
            move = Store(target.tensor, target.indices, source)
            statements += map(
                slab.guarded, over_ranges(zip(at, slab.box.shape, strict=True), [move])
            )
    return found


def moves_with(slab: Slab, var: Var) -> bool:
    """Whether a slab is another in each iteration of a loop."""
    return any(place and var in free_variables(place) for place in slab.places)


def walks(slab: Slab, var: Var) -> bool:
    """Whether a slab steps through its tensor, so that all its copies are no larger than that."""
    return any(place and var in index.terms(place) for place in slab.places)


def is_time_loop(loop: Map, slabs: Sequence[Slab], frames: Frames) -> bool:
    """Whether to keep every step's state would take many times the memory that the loop has."""
    rows = [Counter(slab.box.shape) for slab in slabs if walks(slab, loop.var)]
    larger = [slab for slab in slabs if not any(Counter(slab.box.shape) <= row for row in rows)]
    count = trip_count(loop)
    # A row of numbers costs little.
    is_large = any(slab.box.shape or not loops_of(frames) for slab in larger)
    return is_large and (count is None or count > FEW_STEPS)


def segments(loop: Map, var: Var) -> tuple[Loop, Loop]:
    """A loop's range in about the square root of its length of pieces: those, and one's steps."""
    steps = index.maximum(index.subtract(loop.stop, loop.start), 0)
    if (count := trip_count(loop)) is not None:
        length = index.add(int(count**0.5), 1)
    else:
        length = index.add(cast_to(m.sqrt(cast_to(steps, DType.F64)), DType.I64), 1)
    first = index.add(loop.start, index.maximum(index.multiply(var, length), 0))
    stop = index.minimum(index.add(first, length), loop.stop)
    return Loop(var, Const(0), length), Loop(loop.var, first, stop)
