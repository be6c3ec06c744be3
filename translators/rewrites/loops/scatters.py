"""Turning a scatter into a gather, by sorting its iterations."""

from collections.abc import Sequence
from itertools import dropwhile

from loopfold.adt import (
    Alloc,
    Call,
    Const,
    DType,
    Expr,
    If,
    Map,
    OpCall,
    Program,
    Refused,
    Stmt,
    Store,
    Tensor,
    index,
)
from loopfold.adt.nesting import own_expressions
from loopfold.translators.analyses.accesses import reads
from loopfold.translators.analyses.nests import over_ranges
from loopfold.translators.analyses.polyhedra import proves
from loopfold.translators.analyses.sites import Loop, Site, find_loop, inside, loops_of, splice
from loopfold.translators.analyses.variables import (
    free_variables,
    loads_in,
    replace_tensor,
    respell,
)
from loopfold.translators.rewrites.editing.reevaluation import header_reads
from loopfold.translators.rewrites.editing.scopes import Names
from loopfold.translators.rewrites.loops.shapes import count_of
from loopfold.translators.rewrites.rewrite import primitive


@primitive
def invert_scatter(program: Program, loop: str) -> Program:
    """Go through the elements that a loop may store to, and for each the iterations that do.

    Law: iterations that touch different elements may pass each other. The sort is stable, so those
    of one element keep their order, and the result its bits. The loops over the elements, `T_0`,
    `T_1`, ... by the tensor's axes, are then independent. Where each store overwrites the one
    before, only the last runs.

    >>> p = lf.parse('''
    ... def f(I: i64[N], W: f32[N], T: InOut[f32[M]]):
    ...     for i in range(N):
    ...         T[I[i]] += W[i]
    ... ''').unwrap()
    >>> print(lf.invert_scatter("i")(p).unwrap())
    def f(I: i64[N], W: f32[N], T: InOut[f32[M]]):
        T_places = empty(i64[M])
        T_keys = empty(i64[N])
        T_order = empty(i64[N])
        T_sorted = empty(i64[N])
        T_first = empty(i64[M])
        T_last = empty(i64[M])
        for T_places_0 in range(M):
            T_places[T_places_0] = T_places_0
        for i in range(N):
            T_keys[i] = T_places[I[i]]
        call("argsort", [T_keys], [T_order], kind='stable')
        for i_rank in range(N):
            T_sorted[i_rank] = T_keys[minimum(maximum(T_order[i_rank], 0), N - 1)]
        call("searchsorted", [T_sorted, T_places], [T_first], side='left')
        call("searchsorted", [T_sorted, T_places], [T_last], side='right')
        for T_0 in range(M):
            for i_rank in range(maximum(T_first[T_0], 0), T_last[T_0]):
                if 0 <= i_rank and i_rank < N:
                    T[T_0] += W[minimum(maximum(T_order[i_rank], 0), N - 1)]

    It refuses unless the loop holds nothing but guards and loops around one store, which reads its
    tensor only at the place that the loop picks. It also refuses bounds that are read from memory,
    and a guard that changes within an iteration.
    """
    site, names = find_loop(program, loop), Names(program)
    old, chain = site.loop, _down_to_one_store(site, loop)
    store, runs = chain[-1].store, _when_it_runs(site, chain[-1], loop)
    axes = _picked_axes(site, chain[-1], loop)
    chain = list(dropwhile(lambda each: isinstance(each.statement, If), chain))
    picked = tuple(store.indices[axis] for axis in axes)
    shape, count = tuple(store.tensor.shape[axis] for axis in axes), count_of(site)

    def table(name: str, *sizes: Expr) -> Tensor:
        return names.tensor(f"{store.tensor.name}_{name}", DType.I64, sizes)

    places, first, last = (table(name, *shape) for name in ("places", "first", "last"))
    keys, order, ranked = (table(name, count) for name in ("keys", "order", "sorted"))
    at = tuple(names.var(f"{store.tensor.name}_{axis}") for axis in axes)
    to, rank = tuple(names.var(f"{places.name}_{axis}") for axis in axes), names.var(f"{loop}_rank")

    # Looking a place up checks its indices, as the store did. A store that is skipped has none.
    own = (index.subtract(old.var, old.start),)
    keyed: list[Stmt] = [Store(keys, own, places[picked])]
    if runs is not index.TRUE:
        keyed = [If(runs, keyed, [Store(keys, own, Const(-1))])]

    nth = index.minimum(index.maximum(order[rank], 0), index.subtract(count, 1))
    start = index.maximum(first[at], 0)
    if _overwrites(site, chain, axes):
        start = index.maximum(start, index.subtract(last[at], 1))

    def at_element(indices: tuple[Expr, ...]) -> tuple[Expr, ...]:
        return tuple(at[axes.index(n)] if n in axes else own for n, own in enumerate(indices))

    gather = replace_tensor(chain[0].statement, store.tensor, store.tensor, at_element)
    body = respell([gather], {old.var: index.add(old.start, nth)})
    visit = [If(index.all_of(index.in_range(rank, 0, count)), body)]
    statements = [
        *map(Alloc, (places, keys, order, ranked, first, last)),
        *over_ranges(zip(to, shape, strict=True), [Store(places, to, index.flat(to, shape))]),
        old.with_body(keyed, "serial"),
        Call("argsort", (keys,), (order,), (("kind", "stable"),)),
        *over_ranges([(rank, count)], [Store(ranked, (rank,), keys[nth])]),
        Call("searchsorted", (ranked, places), (first,), (("side", "left"),)),
        Call("searchsorted", (ranked, places), (last,), (("side", "right"),)),
        *over_ranges(zip(at, shape, strict=True), [Map(rank, start, last[at], "serial", visit)]),
    ]
    return splice(program, site.path, statements)


def _down_to_one_store(site: Site, name: str) -> list[Site]:
    chain = [site]
    while not isinstance(chain[-1].statement, Store):
        match chain[-1].statement:
            case Map(body=[_]) | If(_, [_], []):
                chain += inside(chain[-1])
            case _:
                raise Refused(f"loop {name} must hold only one store; cut it out with fission")
    if header_reads(site.loop):
        raise Refused(f"the bounds of loop {name} are read from memory, so its keys have no size")
    return chain[1:]


def _when_it_runs(loop: Site, last: Site, name: str) -> Expr:
    """The condition under which an iteration gets as far as the store."""
    depth, tensor = len(loop.frames) + 1, last.store.tensor
    inner = {each.var for each in loops_of(last.frames[depth:])}
    conditions = [
        OpCall("less", (each.start, each.stop)) if isinstance(each, Loop) else each
        for each in last.frames[depth:]
    ]
    for each in conditions:
        if tensor in reads(each) or free_variables(each) & inner:
            raise Refused(f"whether loop {name} stores depends on more than its iteration: {each}")
    return index.all_of(each for each in conditions if not proves(last.frames[:depth], each))


def _picked_axes(loop: Site, last: Site, name: str) -> list[int]:
    """The axes on which an iteration touches one place, and the next may touch another."""
    store, tensor = last.store, last.store.tensor
    inner = {each.var for each in last.loops[len(loop.loops) + 1 :]}
    moving = enumerate(map(free_variables, store.indices))
    axes = [axis for axis, used in moving if loop.loop.var in used and not used & inner]
    if not axes:
        raise Refused(f"no index of {tensor.name} is picked by loop {name} alone")
    if any(tensor in reads(at) for at in store.indices):
        raise Refused(f"where loop {name} stores depends on {tensor.name} itself")
    for load in loads_in(store.value):
        if load.tensor is tensor and any(load.indices[a] is not store.indices[a] for a in axes):
            raise Refused(f"loop {name} reads {load}, which another place's stores may change")
    return axes


def _overwrites(loop: Site, chain: Sequence[Site], axes: Sequence[int]) -> bool:
    """Whether every iteration that picks a place stores the same elements, and reads none."""
    headers, store = [site.statement for site in chain[:-1]], chain[-1].store
    parts = [at for axis, at in enumerate(store.indices) if axis not in axes]
    parts += [each for header in headers for each in own_expressions(header)]
    is_blind = store.tensor not in reads(chain[0].statement)
    return is_blind and not any(loop.loop.var in free_variables(each) for each in parts)
