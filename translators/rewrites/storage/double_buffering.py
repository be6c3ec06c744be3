"""Letting the steps of a loop write one copy of a tensor while they read the other."""

from collections.abc import Callable, Sequence

from loopfold.adt import (
    Alloc,
    Body,
    Const,
    DType,
    Expr,
    Load,
    Map,
    OpCall,
    Program,
    Refused,
    Stmt,
    Store,
    Tensor,
    While,
    transform,
)
from loopfold.adt.index import add, all_of, remainder, subtract
from loopfold.translators.analyses.accesses import Access, accesses, require_no_call, touches
from loopfold.translators.analyses.dataflow import exposed
from loopfold.translators.analyses.lifetimes import lifetime
from loopfold.translators.analyses.loop_bounds import largest
from loopfold.translators.analyses.nests import nested
from loopfold.translators.analyses.polyhedra import proves
from loopfold.translators.analyses.sites import (
    Loop,
    Site,
    find_store,
    inside,
    known_facts,
    sites_along,
    splice,
    walk,
)
from loopfold.translators.analyses.trip_counts import length_of
from loopfold.translators.analyses.variables import (
    defined_in,
    free_variables,
    loads_in,
    replace_tensor,
)
from loopfold.translators.rewrites.editing.reevaluation import header_reads, initialised
from loopfold.translators.rewrites.editing.scopes import Names
from loopfold.translators.rewrites.rewrite import primitive

Indices = tuple[Expr, ...]
Box = Sequence[tuple[Expr, Expr]]
"""The start and the stop along each axis."""


@primitive
def double_buffer(program: Program, store: str) -> Program:
    """Have a store in a loop of steps write the other of two copies of its tensor, `T_turns`.

    Law: overwriting a box of a tensor is filling a second tensor, with the rest copied over, and
    using that from then on. What was computed from the old values can then be inlined. Where
    the store only copies a whole temporary of the step, that temporary becomes the second tensor.

    >>> p = lf.parse('''
    ... def f(U: InOut[f32[8]]):
    ...     for t in range(5):
    ...         for i in range(7):
    ...             U[i] = U[i] * 0.5
    ... ''').unwrap()
    >>> print(lf.double_buffer("U")(p).unwrap())
    def f(U: InOut[f32[8]]):
        U_turns = empty(f32[2, 8])
        for U_0 in range(8):
            U_turns[0, U_0] = U[U_0]
        for t in range(5):
            for U_0_1 in range(7, 8):
                U_turns[(t + 1) % 2, U_0_1] = U_turns[t % 2, U_0_1]
            for i in range(7):
                U_turns[(t + 1) % 2, i] = U_turns[t % 2, i] * 0.5
        for U_0_2 in range(8):
            U[U_0_2] = U_turns[1, U_0_2]

    It refuses unless the store has one loop for each axis, which it indexes with an offset, and
    those stand directly in a serial loop or a `while`. In its nest the tensor may be read only by
    this store, at the element that it writes. It also refuses a tensor that a Call in the loop
    uses, that is made in the loop, or that may not be whole when the loop starts.
    """
    site = find_store(program, store)
    tensor, names = site.store.tensor, Names(program)
    steps, nest, box = _around(program, site)
    _require_movable(program, site, steps, nest)
    turns = names.tensor(f"{tensor.name}_turns", tensor.dtype, (Const(2), *tensor.shape))
    whole = [(Const(0), size) for size in tensor.shape]
    spare = None if _outside(box, whole) else _spare(program, site, steps, nest)

    def copy(part: Box, to: Callable[[Indices], Store]) -> Stmt:
        at = tuple(names.var(f"{tensor.name}_{axis}") for axis in range(len(part)))
        return nested([Loop(var, *ends) for var, ends in zip(at, part, strict=True)], [to(at)])[0]

    def stepped(done: Expr) -> list[Stmt]:
        old, new = remainder(done, 2), remainder(add(done, 1), 2)
        body, place = [each.statement for each in inside(steps)], nest.path[-1]
        before, after = (
            replace_tensor(Body(part), tensor, turns, (turn,).__add__).statements
            for part, turn in ((body[: place + 1], old), (body[place + 1 :], new))
        )
        if spare:
            kept = Body(each for each in before[:-1] if each is not spare)
            return [*replace_tensor(kept, spare.tensor, turns, (new,).__add__).statements, *after]
        rest = (
            copy(part, lambda at: Store(turns, (new, *at), turns[old, *at]))
            for part in _outside(box, whole)
        )
        return [*before[:-1], *rest, _storing_to(before[-1], turns, new), *after]

    def copied_back(done: Expr) -> Stmt:
        return copy(whole, lambda at: Store(tensor, at, turns[remainder(done, 2), *at]))

    first: list[Stmt] = [
        Alloc(turns),
        copy(whole, lambda at: Store(turns, (Const(0), *at), tensor[at])),
    ]
    if isinstance(loop := steps.statement, Map):
        looped = loop.with_body(stepped(subtract(loop.var, loop.start)))
        trips = largest([length_of(loop), Const(0)], steps.frames)
        return splice(program, steps.path, [*first, looped, copied_back(trips)])
    # A loop of one trip gives the count a name, by which the analyses can tell the copies apart.
    assert isinstance(loop, While)
    count, done = names.tensor("trips", DType.I64), names.var("done")
    named = Map(done, count[()], count[()] + 1, "serial", ())
    looped_on = While(loop.cond, [named.with_body(stepped(done)), Store(count, (), count[()] + 1)])
    counted: list[Stmt] = [Alloc(count), Store(count, (), Const(0)), looped_on]
    return splice(program, steps.path, [*first, *counted, named.with_body([copied_back(done)])])


def _around(program: Program, site: Site) -> tuple[Site, Site, Box]:
    """The loop of steps, the store's nest in it, and the box that one run of the nest writes."""
    tensor, indices = site.store.tensor, site.store.indices
    around = sites_along(program, site.path)[-len(indices) - 2 : -1]
    match around:
        case [Site(Map(kind="serial") | While()), _, *_] if len(around) == len(indices) + 1:
            loops = {s.loop.var: s.loop for s in around[1:] if isinstance(s.statement, Map)}
        case _:
            raise Refused(f"the store to {tensor.name} is in no nest inside a loop of steps")
    box, left = [], dict(loops)
    for position, size in zip(indices, tensor.shape, strict=True):
        loop = next((left.pop(var) for var in free_variables(position) if var in left), None)
        ends = (
            [add(subtract(position, loop.var), end) for end in (loop.start, loop.stop)]
            if loop
            else []
        )
        if not ends or any(loads_in(end) or free_variables(end) & loops.keys() for end in ends):
            raise Refused(f"the store to {tensor.name} does not write each element of a box once")
        in_turn = zip((Const(0), *ends), (*ends, size), strict=True)
        if not proves(around[1].frames, all_of(OpCall("less_equal", pair) for pair in in_turn)):
            raise Refused(f"the box that the store writes does not provably lie in {tensor}")
        box.append((ends[0], ends[1]))
    return around[0], around[1], box


def _require_movable(program: Program, site: Site, steps: Site, nest: Site) -> None:
    tensor, name = site.store.tensor, site.store.tensor.name
    if tensor not in touches(steps.statement):
        raise Refused(f"{name} is made anew in each step")
    read = header_reads(steps.statement)
    if tensor in read or (read and isinstance(steps.statement, Map)):
        raise Refused(f"the number of steps is read from {min(each.name for each in read)}")
    for use in (access for access in accesses(steps) if access.tensor is tensor):
        require_no_call([use])
        if nest.encloses(use.site) and (use.site, use.indices) != (site, site.store.indices):
            raise Refused(f"the nest uses other elements of {name} than the one that it writes")
    if tensor not in initialised(program) and not _is_filled(program, tensor, steps):
        raise Refused(f"{name} may not be whole when the loop starts")


def copied_from(statement: Stmt) -> Tensor | None:
    """The tensor whose element a store copies to the same place in another."""
    match statement:
        case Store(_, at, Load(source, place) | OpCall("ordered", (Load(source, place),))):
            return source if place == at else None
    return None


def _spare(program: Program, site: Site, steps: Site, nest: Site) -> Alloc | None:
    """The temporary of the step that the nest does nothing but copy, and is the last to use."""
    source, stores = copied_from(site.statement), [s for s in walk(nest) if not inside(s)]
    if source is None or source.shape != site.store.tensor.shape or stores != [site]:
        return None
    _, home, uses = lifetime(program, source, site.path)
    if not home or home not in inside(steps) or defined_in(steps.statement).count(source) > 1:
        return None
    is_last = all(use.indices is not None and use.site.path <= site.path for use in uses)
    return home.alloc if is_last else None


def _is_filled(program: Program, tensor: Tensor, before: Site) -> bool:
    life = lifetime(program, tensor, before.path)
    earlier = [write for write in life.writes if write.site.path < before.path]
    everything = Access(tensor, None, False, before, before.frames, None)
    return not exposed(
        everything, earlier, life.alloc.frames if life.alloc else known_facts(program)
    )


def _outside(box: Box, whole: Box) -> list[Box]:
    """The boxes that make up the rest of a tensor."""
    return [
        [*box[:axis], side, *whole[axis + 1 :]]
        for axis, ((start, stop), (first, last)) in enumerate(zip(box, whole, strict=True))
        for side in ((first, start), (stop, last))
        if side[0] is not side[1]
    ]


def _storing_to(nest: Stmt, turns: Tensor, turn: Expr) -> Stmt:
    def redirect(node: object) -> Store | None:
        if isinstance(node, Store) and node.tensor is turns:
            return Store(turns, (turn, *node.indices[1:]), node.value)
        return None

    return transform(nest, redirect)
