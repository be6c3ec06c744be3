"""Working on a dense copy of the part of a tensor that a loop's body uses."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from loopfold.adt import Alloc, Expr, Load, Program, Refused, Stmt, Store, Tensor
from loopfold.translators.analyses.accesses import Access, require_no_call
from loopfold.translators.analyses.bounding_boxes import box_around
from loopfold.translators.analyses.dataflow import around, exposed, is_exposed, primes, runs_before
from loopfold.translators.analyses.dependences import find_conflict
from loopfold.translators.analyses.footprints import at_any_size, enclosure, touched
from loopfold.translators.analyses.lifetimes import Lifetime, find_tensor
from loopfold.translators.analyses.regions import Region, union, within
from loopfold.translators.analyses.sites import (
    Frames,
    Site,
    find_loop,
    find_store,
    inside,
    siblings,
    site_at,
    splice,
    top_level,
    variables_of,
)
from loopfold.translators.rewrites.editing.scopes import Names
from loopfold.translators.rewrites.rewrite import primitive
from loopfold.translators.rewrites.storage.buffers import Buffer, redirected, sweep


@primitive
def cache_read(
    program: Program, tensor: str, loop: str | None = None, reader: str | None = None
) -> Program:
    """Copy what a loop's body reads of a tensor into a dense `T_read`, and read that instead.

    Law: a copy is as good as the original until that is written. Without a loop, it serves the
    whole program, and with a `reader` only that store. The copy loops are `T_read_0`, `T_read_1`,
    ..., by the tensor's axes.

    >>> p = lf.parse('''
    ... def f(B: f32[K, 64], C: InOut[f32[64]]):
    ...     for t in range(4):
    ...         for k in range(K):
    ...             for j in range(16):
    ...                 C[16 * t + j] += B[k, 16 * t + j]
    ... ''').unwrap()
    >>> print(lf.cache_read("B", "t")(p).unwrap())
    def f(B: f32[K, 64], C: InOut[f32[64]]):
        for t in range(4):
            B_read = empty(f32[K, 16])
            for B_read_0 in range(K):
                for B_read_1 in range(16):
                    B_read[B_read_0, B_read_1] = B[B_read_0, 16 * t + B_read_1]
            for k in range(K):
                for j in range(16):
                    C[16 * t + j] += B_read[k, j]

    It refuses if the body loads nothing of the tensor, or loads an element after writing it.
    """
    life = find_tensor(program, tensor)
    loads = [read for read in life.reads if read.indices is not None]
    only = find_store(program, reader).path if reader is not None else None
    if only and not (loads := [load for load in loads if load.site.path == only]):
        raise Refused(f"the store to {reader} loads nothing from {life.tensor.name}")
    scope = _scope(program, life, loop, loads, "loads from")
    loads = [use for use in scope.uses if use in loads]
    for write in (use for use in scope.uses if use.writes):
        for load in loads:
            in_turn = runs_before(write, {}, load, primes(load.frames[len(scope.frames) :]))
            if witness := find_conflict([write], [load], scope.frames, in_turn):
                raise Refused(f"a copy of {life.tensor.name} would go stale", witness)
    cache = _Cache(program, life.tensor, "read", loads, scope.frames)
    region = touched(loads, scope.frames)
    if life.alloc is None and not life.writes:  # Any element may be copied: keep the loops plain.
        region = at_any_size(enclosure(loads, scope.frames).as_chosen(), life.tensor, scope.frames)
    paths = [only] if only else [site.path for site in scope.sites]
    for path in paths:
        statement = site_at(program, path).statement
        program = splice(program, path, [redirected(statement, cache.buffers, stores=False)])
    first = site_at(program, scope.sites[0].path)
    return splice(program, first.path, [cache.alloc, *cache.copy_in("", region), first.statement])


@primitive
def cache_write(program: Program, tensor: str, loop: str | None = None) -> Program:
    """Have a loop's body write a tensor's elements to a dense `T_write`, and then copy that out.

    Law: a store may be put off until something else needs the element. Without a loop, it serves
    the whole program. The copy loops are `T_write_0`, `T_write_1`, ..., by the tensor's axes. What
    the body reads before writing, or may not write after all, is copied in by `T_write_in_0`, ...

    >>> p = lf.parse('''
    ... def f(A: f32[N, K, 4], C: Out[f32[N, 4]]):
    ...     for i in range(N):
    ...         for h in range(4):
    ...             C[i, h] = 0.0
    ...         for k in range(K):
    ...             for j in range(4):
    ...                 C[i, j] += A[i, k, j]
    ... ''').unwrap()
    >>> print(lf.cache_write("C", "i")(p).unwrap())
    def f(A: f32[N, K, 4], C: Out[f32[N, 4]]):
        for i in range(N):
            C_write = empty(f32[4])
            for h in range(4):
                C_write[h] = 0.0
            for k in range(K):
                for j in range(4):
                    C_write[j] += A[i, k, j]
            for C_write_1 in range(4):
                C[i, C_write_1] = C_write[C_write_1]

    It refuses if the body stores nothing to the tensor, or hands it to a Call between its stores.
    """
    life = find_tensor(program, tensor)
    scope = _scope(program, life, loop, life.writes, "stores to")
    if loop is not None and all(use.indices is not None for use in life.uses):
        # The copy serves the body's later loads too, where they need only what was stored.
        later = [read for read in life.reads if read.site.path > scope.sites[-1].path]
        wider = _scope(program, life, loop, [*life.writes, *later], "stores to")
        served = [use for use in wider.uses if use.writes or use not in scope.uses]
        scope = scope if is_exposed(served, scope.frames) else wider
    require_no_call(scope.uses)
    frames, writes = scope.frames, [use for use in scope.uses if use.writes]
    cache = _Cache(program, life.tensor, "write", scope.uses, frames)
    written = [touched([write], frames) for write in writes]
    outgoing = union(written).as_chosen()
    incoming = union(
        exposed(use, writes, frames).without(variables_of(use.frames[len(frames) :]))
        for use in scope.uses
        if not use.writes
    ).as_chosen()
    incoming |= outgoing - union(region for region in written if region.exact)
    if outgoing & within(frames) <= incoming:  # What goes out came in, so more may do both.
        outgoing = at_any_size(outgoing, life.tensor, frames)
        incoming |= outgoing
    body = (redirected(site.statement, cache.buffers) for site in scope.sites)
    copy_out = cache.copy_out(outgoing)
    return scope.replaced(program, [cache.alloc, *cache.copy_in("_in", incoming), *body, *copy_out])


class _Scope(NamedTuple):
    """The neighbouring statements that will use a cache, and their accesses to its tensor."""

    sites: list[Site]
    uses: list[Access]

    @property
    def frames(self) -> Frames:
        return self.sites[0].frames

    def replaced(self, program: Program, statements: Sequence[Stmt]) -> Program:
        return splice(program, self.sites[0].path, statements, len(self.sites))


def _scope(
    program: Program, life: Lifetime, loop: str | None, wanted: Sequence[Access], verb: str
) -> _Scope:
    if loop is not None:
        sites = inside(find_loop(program, loop))
    else:
        sites = siblings(program, life.alloc) if life.alloc else top_level(program)
    wanted = [use for use in wanted if any(site.encloses(use.site) for site in sites)]
    if not wanted:
        raise Refused(f"nothing {verb} {life.tensor.name}" + (f" in loop {loop}" if loop else ""))
    sites = around(sites, wanted)
    if life.alloc and len(life.alloc.path) > len(sites[0].path):
        raise Refused(f"{life.tensor.name} is made anew further inside loop {loop}")
    return _Scope(sites, [use for use in life.uses if any(s.encloses(use.site) for s in sites)])


class _Cache:
    def __init__(
        self, program: Program, tensor: Tensor, suffix: str, uses: Sequence[Access], frames: Frames
    ) -> None:
        self._tensor, self._frames, self._names = tensor, frames, Names(program)
        box, name = box_around(tensor, uses, frames), self._names.fresh(f"{tensor.name}_{suffix}")
        self._buffer = Buffer(Tensor(name, tensor.dtype, box.shape), box)
        self.buffers, self.alloc = {tensor: self._buffer}, Alloc(self._buffer.tensor)

    def copy_in(self, suffix: str, region: Region) -> list[Stmt]:
        return self._copy(suffix, region, lambda at: self._buffer.store(at, Load(self._tensor, at)))

    def copy_out(self, region: Region) -> list[Stmt]:
        return self._copy("", region, lambda at: Store(self._tensor, at, self._buffer.load(at)))

    def _copy(
        self, suffix: str, region: Region, store: Callable[[tuple[Expr, ...]], Store]
    ) -> list[Stmt]:
        stem = self._buffer.tensor.name + suffix
        return sweep(self._names, stem, self._buffer.box, store, (region, self._frames))
