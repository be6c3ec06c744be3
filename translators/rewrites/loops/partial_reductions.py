"""Turning a reduction over a loop into partial results and a reduction over those."""

from functools import partial

from loopfold.adt import (
    Alloc,
    Const,
    Expr,
    Load,
    Map,
    OpCall,
    Program,
    Refused,
    Stmt,
    Store,
    Tensor,
    index,
)
from loopfold.translators.analyses.accesses import Access
from loopfold.translators.analyses.bounding_boxes import Span, box_around
from loopfold.translators.analyses.dependences import (
    carried_conflict,
    only_reduction,
    shared_by_tensor,
)
from loopfold.translators.analyses.footprints import at_any_size, touched
from loopfold.translators.analyses.reductions import as_reduction
from loopfold.translators.analyses.regions import within
from loopfold.translators.analyses.sites import Loop, Site, find_loop, splice, variables_of
from loopfold.translators.analyses.trip_counts import length_of
from loopfold.translators.analyses.variables import free_variables
from loopfold.translators.rewrites.editing.reevaluation import header_reads
from loopfold.translators.rewrites.editing.scopes import Names
from loopfold.translators.rewrites.loops.shapes import count_of
from loopfold.translators.rewrites.rewrite import primitive
from loopfold.translators.rewrites.storage.buffers import Buffer, redirected, sweep


@primitive
def rfactor(program: Program, loop: str) -> Program:
    """Give each iteration of a reducing loop a partial result `T_rf`, and then reduce those.

    Law: a reduction's terms may be grouped in any way. Only a float's rounding can tell.

    >>> p = lf.parse('''
    ... def f(A: i32[8, M], S: InOut[i32]):
    ...     for r in range(8):
    ...         for k in range(M):
    ...             S[()] += A[r, k]
    ... ''').unwrap()
    >>> print(lf.rfactor("r")(p).unwrap())
    def f(A: i32[8, M], S: InOut[i32]):
        S_rf = empty(i32[8])
        for r in range(8):
            S_rf[r] = 0
            for k in range(M):
                S_rf[r] += A[r, k]
        for r_rf in range(8):
            S[()] += S_rf[r_rf]

    It takes every tensor that the iterations share only by reducing into it with one operator, and
    refuses if there is none, or if the loop's bounds are read from memory.
    """
    site = find_loop(program, loop)
    old = site.loop
    reduced = _reduced(site, loop)
    if header_reads(old):
        raise Refused(
            f"the bounds of loop {loop} are read from memory, so the partial results have no size"
        )
    names = Names(program)
    first, count = _span(site)
    again = names.var(f"{old.var.name}_rf")
    buffers: dict[Tensor, Buffer] = {}
    starts: list[Stmt] = []
    totals: list[Stmt] = []
    for tensor, uses in reduced.items():
        reduction, box = as_reduction(uses[0].site.statement), box_around(tensor, uses, site.frames)
        assert reduction and count
        partials = names.tensor(f"{tensor.name}_rf", tensor.dtype, (count, *box.shape))
        buffers[tensor] = buffer = Buffer(partials, box, (index.subtract(old.var, first),))
        start = partial(buffer.store, value=reduction.identity)
        starts += sweep(names, f"{partials.name}_init", box, start)
        region = at_any_size(touched(uses, site.frames), tensor, site.frames)
        source = Buffer(partials, box, (index.subtract(again, first),))
        frames = (*site.frames, Loop(again, old.start, old.stop))
        total = partial(_folded_in, tensor, reduction.op, source)
        totals += sweep(names, partials.name, box, total, (region, frames))
    body = [*starts, *(redirected(statement, buffers) for statement in old.body)]
    statements: list[Stmt] = [Alloc(buffer.tensor) for buffer in buffers.values()]
    statements.append(old.with_body(body))
    statements.append(Map(again, old.start, old.stop, "serial", totals))
    return splice(program, site.path, statements)


def _folded_in(tensor: Tensor, op: str, partials: Buffer, indices: tuple[Expr, ...]) -> Store:
    return Store(tensor, indices, OpCall(op, (Load(tensor, indices), partials.load(indices))))


def _reduced(site: Site, name: str) -> dict[Tensor, list[Access]]:
    """The tensors that the loop reduces into, with their accesses."""
    reduced = {
        tensor: uses
        for tensor, uses in shared_by_tensor(site).items()
        if uses[0].reduces_by
        and all(use.reduces_by == uses[0].reduces_by for use in uses)
        and (only_reduction(uses, site.loop.var) or carried_conflict(site, uses))
    }
    if reduced:
        return reduced
    if witness := carried_conflict(site):
        raise Refused(f"loop {name} does more with {witness.tensor} than reduce into it", witness)
    raise Refused(f"nothing is reduced over loop {name}")


def _span(site: Site) -> Span:
    """A stretch that holds the loop's iterations, of one length throughout if it can be."""
    old = site.loop
    count = length_of(old)
    if not free_variables(count).isdisjoint(variables_of(site.frames)):
        iterations = within((*site.frames, Loop.of(old)))
        if iterations and (window := iterations.window(old.var, within(site.frames))):
            return Span(window[0], Const(window[1]))
    return Span(old.start, count_of(site))
