"""Choosing the memory that holds each temporary of a kernel.

A temporary that a team shares goes to shared memory, or to device memory where it does not fit.
Two kinds never leave the registers: a small one that every thread can compute for itself, and one
whose every element is only ever touched by the same thread.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from math import prod
from typing import NamedTuple

from loopfold.adt import Alloc, Body, Const, DType, Expr, Load, Stmt, Store, Tensor, Var, index
from loopfold.adt.intervals import interval_of, loop_intervals, whole_range
from loopfold.adt.nesting import with_bodies
from loopfold.translators.analyses.accesses import Access
from loopfold.translators.analyses.sites import Loop, Site, walk
from loopfold.translators.analyses.variables import Indices, replace_tensor
from loopfold.translators.lowering.gpu.extents import ends_of
from loopfold.translators.lowering.gpu.plan import SHARED_BYTES, Registers, Triple
from loopfold.translators.lowering.gpu.thread_groups import (
    THREAD_AXES,
    Piece,
    Team,
    Unsuited,
    pieces,
)
from loopfold.translators.lowering.loop_kinds import constant_bytes
from loopfold.translators.rewrites.context import LoopContext, rewritten
from loopfold.translators.rewrites.editing.scopes import Names
from loopfold.translators.strategies import bottom_up, choice, rule

ALIGNMENT = 16
EXCHANGE_BYTES = 8
"""The shared memory that an exchange needs for each thread."""
_LARGEST_REPLICATED, _LARGEST_PRIVATE, _PRIVATE_BYTES = 32, 1024, 16 * 1024

Use = tuple[Piece, Access]


class _Temporary(NamedTuple):
    alloc: Alloc
    loops: tuple[Loop, ...]
    team: Team
    private: bool
    """Whether one thread makes and uses it."""


class _Share(NamedTuple):
    """Along `axis` of a tensor, runs of `run` elements are dealt out to `threads` in turn."""

    thread_axis: str
    axis: int
    run: int
    threads: int


def place_temporaries(
    body: Sequence[Stmt],
    grid: Sequence[Loop],
    block: Triple,
    totals: frozenset[Tensor],
    names: Names,
) -> tuple[list[Stmt], Registers]:
    """Give each Alloc in a block its scope. Those that are not for the "stack" move to the front.

    Raises Unsuited if a size cannot be bounded.
    """
    body = _named_apart(body, set(), names)
    sites = (Site(statement, (place,), tuple(grid)) for place, statement in enumerate(body))
    parts = list(pieces(sites, Team(block)))
    temporaries = {t.alloc.tensor: t for piece in parts for t in _temporaries(piece)}
    uses: dict[Tensor, list[Use]] = {tensor: [] for tensor in temporaries}
    for piece in parts:
        for access in piece.accesses:
            uses.get(access.tensor, []).append((piece, access))

    private, small, shares, left = set(), set(totals), {}, _PRIVATE_BYTES
    for tensor, temporary in temporaries.items():
        size, scope = constant_bytes(tensor), temporary.alloc.scope
        if size is None or scope == "heap" or (scope == "shared" and not temporary.private):
            continue
        if temporary.private:
            if size <= EXCHANGE_BYTES or size <= min(_LARGEST_PRIVATE, left):
                private.add(tensor)
                left -= size
        elif found := _shares(temporary.team, uses[tensor]):
            size = constant_bytes(_part_of(tensor, found)) or 0
            if size <= min(_LARGEST_PRIVATE, left):
                shares[tensor] = found
                left -= size
        elif size <= _LARGEST_REPLICATED:
            small.add(tensor)
    replicated = _replicable(small, totals, private, temporaries, uses)

    shared_bytes = EXCHANGE_BYTES * prod(block) if totals else 0
    moved: dict[Tensor, Tensor] = {}
    hoisted: list[Stmt] = []
    for tensor, temporary in temporaries.items():
        if tensor in shares:
            threads = tuple(Const(share.threads) for share in shares[tensor])
            part = _part_of(tensor, shares[tensor])
            moved[tensor] = Tensor(tensor.name, tensor.dtype, (*threads, *part.shape))
        elif tensor not in private and tensor not in replicated:
            whole = Tensor(tensor.name, tensor.dtype, _for_every_team(temporary))
            apart = _with_rows_apart(whole, uses[tensor])
            if shared_bytes + (constant_bytes(apart) or SHARED_BYTES) + ALIGNMENT <= SHARED_BYTES:
                whole = apart
            size = constant_bytes(whole)
            padded = SHARED_BYTES + 1 if size is None else (size // ALIGNMENT + 1) * ALIGNMENT
            fits = shared_bytes + padded <= SHARED_BYTES and temporary.alloc.scope != "heap"
            scope = "shared" if fits else "heap"
            shared_bytes += padded * fits
            moved[tensor] = names.tensor(f"{tensor.name}_{scope}", whole.dtype, whole.shape)
            hoisted.append(Alloc(moved[tensor], scope))

    @rule
    def redirect(access: Load | Store, context: LoopContext) -> Load | Store | None:
        if (tensor := access.tensor) not in moved:
            return None
        if tensor in shares:
            team = reduce(Team.within, context.nest, Team(block))
            indices = _in_part(access.indices, shares[tensor], team)
        else:
            indices = (*(var for _, var in temporaries[tensor].team.bound), *access.indices)
        return replace(access, tensor=moved[tensor], indices=indices)

    @rule
    def keep_on_stack(alloc: Alloc) -> list[Stmt]:
        stays = alloc.tensor in shares or alloc.tensor not in moved
        return [Alloc(moved.get(alloc.tensor, alloc.tensor), "stack")] if stays else []

    body = rewritten(bottom_up(choice(redirect, keep_on_stack)), list(body))
    owned = {moved[tensor]: len(found) for tensor, found in shares.items()}
    return [*hoisted, *body], Registers(frozenset(replicated), owned, totals)


def _named_apart(statements: Iterable[Stmt], seen: set[str], names: Names) -> list[Stmt]:
    """Sibling scopes may each have a `T`. Afterwards a tensor has one Alloc."""
    done, rest = [], list(statements)
    while rest:
        if isinstance(first := rest[0], Alloc):
            old = first.tensor
            if old.name in seen:
                new = names.tensor(old.name, old.dtype, old.shape)
                rest = list(replace_tensor(Body(rest), old, new).statements)
            seen.add(old.name)
        done.append(with_bodies(rest.pop(0), lambda body: _named_apart(body, seen, names)))
    return done


def _temporaries(piece: Piece) -> Iterable[_Temporary]:
    for site in walk(piece.site) if piece.role != "control" else ():
        if isinstance(site.statement, Alloc):
            private = site.path != piece.site.path or not piece.team.free
            yield _Temporary(site.statement, site.loops, piece.team, private)


def _replicable(
    small: set[Tensor],
    totals: frozenset[Tensor],
    private: set[Tensor],
    temporaries: Mapping[Tensor, _Temporary],
    uses: Mapping[Tensor, Sequence[Use]],
) -> set[Tensor]:
    """Those that are written only by statements which their whole team can run."""

    def holds(tensor: Tensor) -> bool:
        return tensor in totals or all(
            piece.role == "between"
            and piece.team == temporaries[tensor].team
            and all(
                a.tensor in small or (a.home and a.tensor in private)
                for a in piece.accesses
                if a.writes
            )
            for piece, access in uses[tensor]
            if access.writes
        )

    while (kept := set(filter(holds, small))) != small:
        small = kept
    return small


def _for_every_team(temporary: _Temporary) -> Indices:
    """A shape that holds each team's copy, at every iteration of the kernel's loops."""
    shape: list[Expr] = [Const(temporary.team.size(axis)) for axis, _ in temporary.team.bound]
    for size in temporary.alloc.tensor.shape:
        _, most = ends_of(size, temporary.loops)
        if most is None:
            raise Unsuited
        shape.append(index.maximum(most, 0))
    return tuple(shape)


def _with_rows_apart(tensor: Tensor, uses: Sequence[Use]) -> Tensor:
    """Where neighbouring threads take a row each, odd lengths put the rows in different banks."""
    for piece, access in uses:
        thread, indices = dict(piece.team.bound).get(THREAD_AXES[0]), access.indices or ()
        for axis, at in enumerate(indices[:-1], len(tensor.shape) - len(indices)):
            if thread in index.terms(at):
                row = tensor.shape[axis + 1 :]
                odd = (Const(int(n.value) | 1) if isinstance(n, Const) else n for n in row)
                return replace(tensor, shape=(*tensor.shape[: axis + 1], *odd))
    return tensor


def _shares(home: Team, uses: Sequence[Use]) -> tuple[_Share, ...] | None:
    """How a tensor is dealt out, if every access finds its own thread's part."""
    found = set()
    for piece, access in uses:
        if piece.role != "innermost" or access.indices is None:
            return None
        shares: list[_Share] = []
        for thread_axis, var in sorted(piece.team.bound[len(home.bound) :]):
            runs = [index.terms(each).get(var, 0) for each in access.indices]
            if max(runs, default=0) <= 0:
                return None
            share = _Share(thread_axis, runs.index(max(runs)), max(runs), home.size(thread_axis))
            offset = _digits(access.indices[share.axis], share, var)[1]
            known = loop_intervals(access.site.loops, {}, whole_range(DType.I64))
            low, high = interval_of(offset, known, whole_range(DType.I64))
            if low < 0 or high >= share.run or share.axis in [s.axis for s in shares]:
                return None
            shares.append(share)
        found.add(tuple(shares))
    return found.pop() if len(found) == 1 else None


def _digits(position: Expr, share: _Share, thread: Var) -> tuple[Expr, Expr]:
    """`turn` and `offset` such that position = (turn * threads + thread) * run + offset."""
    period = share.run * share.threads
    parts = {part: factor for part, factor in index.terms(position).items() if part is not thread}
    turns, offset = divmod(parts.pop(index.ONE, 0), period)
    whole = {part: factor // period for part, factor in parts.items() if factor % period == 0}
    rest = {part: factor for part, factor in parts.items() if factor % period}
    return index.add(index.from_terms(whole), turns), index.add(index.from_terms(rest), offset)


def _part_of(tensor: Tensor, shares: Sequence[_Share]) -> Tensor:
    shape = list(tensor.shape)
    for _, axis, run, threads in shares:
        shape[axis] = index.multiply(index.ceil_divide(shape[axis], run * threads), run)
    return Tensor(tensor.name, tensor.dtype, tuple(shape))


def _in_part(indices: Indices, shares: Sequence[_Share], team: Team) -> Indices:
    threads, own = [dict(team.bound)[share.thread_axis] for share in shares], list(indices)
    for share, thread in zip(shares, threads, strict=True):
        turn, offset = _digits(own[share.axis], share, thread)
        own[share.axis] = index.add(index.multiply(turn, share.run), offset)
    return (*threads, *own)
