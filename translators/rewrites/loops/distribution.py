"""Cutting a loop in two, with the loops and Ifs inside it."""

from collections.abc import Sequence
from typing import NamedTuple, assert_never

from loopfold.adt import (
    Alloc,
    Barrier,
    Body,
    Call,
    Const,
    Expr,
    If,
    Map,
    Program,
    Refused,
    Stmt,
    Store,
    Tensor,
    Var,
    While,
    Witness,
    index,
)
from loopfold.adt.nesting import statements_in
from loopfold.translators.analyses.accesses import Access, touches
from loopfold.translators.analyses.dependences import find_conflict, is_earlier, shared_accesses
from loopfold.translators.analyses.loop_bounds import at_most, largest, upper_limit
from loopfold.translators.analyses.sites import (
    Frames,
    Loop,
    Path,
    Site,
    find_loop,
    find_store,
    inside,
    splice,
    variables_of,
    with_inner,
)
from loopfold.translators.analyses.trip_counts import length_of
from loopfold.translators.analyses.variables import free_variables, loads_in, replace_tensor
from loopfold.translators.rewrites.cleanup.simplification import branches
from loopfold.translators.rewrites.editing.edits import does_nothing
from loopfold.translators.rewrites.editing.reevaluation import describe, require_steady
from loopfold.translators.rewrites.editing.scopes import Names
from loopfold.translators.rewrites.rewrite import primitive


class _Halves(NamedTuple):
    """What one statement became. Each half is one statement, or none."""

    allocs: list[Stmt]
    first: list[Stmt]
    second: list[Stmt]


@primitive
def fission(program: Program, loop: str, after_store: str) -> Program:
    """Cut a loop in two after a store, along with the loops and guards that lie between them.

    `for i: a; b` is `for i: a` and then `for i: b`, if no `a` depends on an earlier iteration's
    `b`. Both halves keep their names. A temporary that both use moves out and gains an axis for the
    loop.

    >>> p = lf.parse('''
    ... def f(A: f32[N], C: Out[f32[N]]):
    ...     for i in range(N):
    ...         t = empty(f32)
    ...         t[()] = A[i] + 1.0
    ...         C[i] = t[()] * 2.0
    ... ''').unwrap()
    >>> print(lf.fission("i", "t")(p).unwrap())
    def f(A: f32[N], C: Out[f32[N]]):
        t = empty(f32[N])
        for i in range(N):
            t[i] = A[i] + 1.0
        for i in range(N):
            C[i] = t[i] * 2.0

    Refuses, with a witness, when the first half depends on an earlier iteration of the second. Also
    refuses when the first half writes what a repeated bound or condition reads, when nothing
    follows the store, and when a shared temporary cannot gain an axis: a `call` uses it, or its
    size varies.
    """
    outer, store = find_loop(program, loop), find_store(program, after_store)
    if not outer.encloses(store):
        raise Refused(f"the store to {after_store} is not inside loop {loop}")
    allocs, first, second = _cut_after(outer, store.path[len(outer.path) :], Names(program))
    if not second:
        raise Refused(f"nothing follows the store to {after_store} in loop {loop}")
    return splice(program, outer.path, [*allocs, *first, *second])


def isolate(site: Site, path: Path, names: Names) -> tuple[list[Stmt], Stmt, list[Stmt]]:
    """Cut a nest in three, so that the middle one holds only the statement that `path` leads to."""
    if not path:
        return [], site.statement, []
    before, middle, after = isolate(inside(site)[path[0]], path[1:], names)
    site = _with_child(site, path[0], [*before, middle, *after])
    allocs, [head], after = _cut(site, path[0] + len(before) + 1, names)
    site = site._replace(statement=head)
    more, before, [middle] = _cut(site, len(inside(site)) - 1, names, sink=False)
    return [*allocs, *more, *before], middle, after


def exact_conflict(
    first: Sequence[Access], second: Sequence[Access], shared: Frames, swapped: Expr
) -> Witness | None:
    """`find_conflict`, regrouping only the reductions that come out the same in any order."""
    floats = [access for access in first if access.tensor.dtype.kind in "fc"]
    others = [access for access in first if access.tensor.dtype.kind not in "fc"]
    return find_conflict(floats, second, shared, swapped) or find_conflict(
        others, second, shared, swapped, regroup=True
    )


def _cut_after(site: Site, path: Path, names: Names) -> _Halves:
    if not path:
        return _Halves([], [site.statement], [])
    allocs, first, second = _cut_after(inside(site)[path[0]], path[1:], names)
    site = _with_child(site, path[0], [*allocs, *first, *second])
    return _cut(site, path[0] + len(allocs) + len(first), names)


def _with_child(site: Site, place: int, statements: list[Stmt]) -> Site:
    changed = with_inner(site.statement, lambda at, old: statements if at == place else [old])
    return site._replace(statement=changed)


def _cut(site: Site, place: int, names: Names, *, sink: bool = True) -> _Halves:
    """Cut a loop or an If before one of its statements.

    With `sink`, a temporary that only the second half uses moves into it, and not out.
    """
    statement = site.statement
    listed = [inner.statement for inner in inside(site)]
    if place in (0, len(listed)):
        return _Halves([], [statement], []) if place else _Halves([], [], [statement])
    if isinstance(statement, While):
        raise Refused(f"{describe(statement)} cannot be cut in two")
    require_steady(statement, listed[:place])
    match statement:
        case Map(var):
            _require_forward(site, var, place)
            allocs, *halves = _share(site, listed[:place], listed[place:], names, sink)
            first, second = ([statement.with_body(half)] if half else [] for half in halves)
            return _Halves(allocs, list(first), list(second))
        case If(cond, then, otherwise) if place < len(then):
            allocs, a, b = _share(site, listed[:place], list(then)[place:], names, sink)
            return _Halves(allocs, branches(cond, a, []), branches(cond, b, list(otherwise)))
        case If(cond, then):
            allocs, a, b = _share(site, listed[len(then) : place], listed[place:], names, sink)
            return _Halves(allocs, branches(cond, list(then), a), branches(cond, [], b))
        case Store() | Alloc() | Call() | Barrier():
            raise TypeError(f"a {type(statement).__name__} holds no statements")
    assert_never(statement)


def _require_forward(site: Site, var: Var, place: int) -> None:
    depth = len(site.path)
    shared = shared_accesses(site)
    first = [access for access in shared if access.site.path[depth] < place]
    second = [access for access in shared if access.site.path[depth] >= place]
    if witness := exact_conflict(second, first, site.frames, is_earlier(var)):
        raise Refused(f"loop {var.name} cannot be cut in two there", witness)


def _share(site: Site, first: list[Stmt], second: list[Stmt], names: Names, sink: bool) -> _Halves:
    """Find each temporary of the first half a place from which all its users can see it."""
    needed_later = touches(Body(second))
    crossing = [s for s in first if isinstance(s, Alloc) and s.tensor in needed_later]
    head, tail = Body(s for s in first if s not in crossing), Body(second)
    sunk, lifted = [], []
    for alloc in crossing:
        if sink and alloc.tensor not in touches(head):
            sunk.append(alloc)
            continue
        # An earlier statement may hold a temporary of its own that is the very same node.
        start = sum(s not in crossing for s in first[: first.index(alloc)])
        earlier, users = head.statements[:start], Body(head.statements[start:])
        wider, position = _widened(site, alloc.tensor, Body([users, tail]), names)
        users, tail = (
            replace_tensor(part, alloc.tensor, wider, position.__add__) for part in (users, tail)
        )
        head = Body([*earlier, users])
        lifted.append(Alloc(wider, "auto" if position else alloc.scope))
    halves = (list(head.statements), [*sunk, *tail.statements])
    a, b = ([] if does_nothing(half) else half for half in halves)
    return _Halves(list(lifted), a, b)


def _widened(
    site: Site, tensor: Tensor, users: Body, names: Names
) -> tuple[Tensor, tuple[Expr, ...]]:
    """A temporary as it must be outside a loop or an If, and the indices that it gains."""
    loop, shape = site.statement, tensor.shape
    position: tuple[Expr, ...] = ()
    if isinstance(loop, Map):
        problem = f"{tensor.name} cannot gain an axis for loop {loop.var.name}"
        if any(loop.var in free_variables(size) for size in shape):
            raise Refused(f"{problem}, since its size depends on {loop.var.name}")
        if loads_in(loop.start) or loads_in(loop.stop):
            raise Refused(f"{problem}, since the loop's bounds are read from memory")
        for inner in statements_in(users.statements):
            if isinstance(inner, Call) and tensor in touches(inner):
                raise Refused(f"{problem}, since {inner.function} uses all of it")
        position, shape = (index.subtract(loop.var, loop.start),), (_room(loop, site), *shape)
    # The loop or the If may have been what kept a size from being negative.
    shape = tuple(largest([size, Const(0)], site.frames) for size in shape)
    return Tensor(names.unique(tensor).name, tensor.dtype, shape), position


def _room(loop: Map, site: Site) -> Expr:
    """At least a loop's extent, and if possible the same throughout the loops around it."""
    extent, outer = length_of(loop), variables_of(site.frames)
    frames = (*site.frames, Loop.of(loop))
    most = upper_limit(extent, frames, hidden={*outer, loop.var})
    return most if most and at_most(extent, most, frames) else extent
