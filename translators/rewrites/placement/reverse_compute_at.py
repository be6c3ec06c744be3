"""Computing a tensor inside the loops that make its operands."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from loopfold.adt import Load, Program, Refused, Var
from loopfold.translators.analyses.accesses import Access, accesses, outside_accesses
from loopfold.translators.analyses.dataflow import around, common_frames
from loopfold.translators.analyses.footprints import element, element_at, touched
from loopfold.translators.analyses.lifetimes import Lifetime, find_tensor, lifetime
from loopfold.translators.analyses.reductions import as_reduction
from loopfold.translators.analyses.regions import Region, union, within
from loopfold.translators.analyses.sites import (
    Path,
    Site,
    enclosing_loops,
    find_loop,
    inside,
    loops_of,
    top_level,
    variables_of,
    walk,
)
from loopfold.translators.rewrites.placement.inlining import inlined
from loopfold.translators.rewrites.placement.move_legality import require_order_kept
from loopfold.translators.rewrites.placement.moving_stores import (
    Move,
    Plan,
    Spot,
    carried_out,
    holders,
    stores_of,
)
from loopfold.translators.rewrites.rewrite import primitive


@primitive
def reverse_compute_at(program: Program, tensor: str, loop: str) -> Program:
    """Compute a tensor inside an earlier loop: each element as soon as that has made its operands.

    Law: an element may be computed at any time between the last write to its operands and the next.
    All the tensor's stores move, and each still runs once. A reduction over the loop takes its
    terms as they are made, with its initial store just before the loop.

    >>> p = lf.parse('''
    ... def f(A: f32[N, M], S: Out[f32[N]]):
    ...     T = empty(f32[N, M])
    ...     for i in range(N):
    ...         for j in range(M):
    ...             T[i, j] = exp(A[i, j])
    ...     for r in range(N):
    ...         S[r] = 0.0
    ...         for k in range(M):
    ...             S[r] += T[r, k]
    ... ''').unwrap()
    >>> print(lf.reverse_compute_at("S", "i")(p).unwrap())
    def f(A: f32[N, M], S: Out[f32[N]]):
        T = empty(f32[N, M])
        for i in range(N):
            for j in range(M):
                T[i, j] = exp(A[i, j])
            S[i] = 0.0
            for k in range(M):
                S[i] += T[i, k]

    It refuses if the tensor is written before or in the loop, if some element reads nothing that
    the loop writes, and if the move would change the order of two accesses to one element.
    """
    life, target = find_tensor(program, tensor), find_loop(program, loop)
    stores = stores_of(life)
    if stores[0].path < target.path or target.encloses(stores[0]):
        raise Refused(f"{life.tensor.name} is written before or inside loop {loop}")
    stretch = holders(program, [target, *stores])
    moved = Move(program, stretch, stores, Spot(target, after=True)).moved
    operands = {access.tensor for access in moved if not access.home}
    makers = [a for a in outside_accesses(target) if a.writes and a.tensor in operands]
    if not makers:
        raise Refused(f"loop {loop} writes nothing that {life.tensor.name} is made of")
    spot = Spot(around(inside(target), makers)[-1], after=True)
    return _following(Move(program, stretch, stores, spot), life, makers, f"loop {loop}")


@primitive
def reverse_compute_inline(program: Program, tensor: str) -> Program:
    """Put a tensor's one store in place of the store to the temporary that it reads.

    Law: `T[f(i)] = e(i)` and later `C[g(j)] = h(T[k(j)])` is one store, in the first's loops.

    >>> p = lf.parse('''
    ... def f(A: f32[4, 8], C: Out[f32[8, 4]]):
    ...     T = empty(f32[4, 8])
    ...     for i in range(4):
    ...         for j in range(8):
    ...             T[i, j] = A[i, j] + 1.0
    ...     for r in range(8):
    ...         for c in range(4):
    ...             C[r, c] = T[c, r] * 2.0
    ... ''').unwrap()
    >>> print(lf.reverse_compute_inline("C")(p).unwrap())
    def f(A: f32[4, 8], C: Out[f32[8, 4]]):
        for i in range(4):
            for j in range(8):
                C[j, i] = (A[i, j] + 1.0) * 2.0

    Of several temporaries it takes the one stored last. It refuses unless that has one store and is
    loaded by this store alone at one index, and where `reverse_compute_at` or `compute_inline`
    would.
    """
    life = find_tensor(program, tensor)
    name, stores = life.tensor.name, stores_of(life)
    if len(stores) > 1:
        raise Refused(f"{name} has {len(stores)} stores, and only one can take another's place")
    loaded = dict.fromkeys(a.tensor for a in accesses(stores[0]) if not a.writes)
    lives = [lifetime(program, each, stores[0].path) for each in loaded if each is not life.tensor]
    temporaries = [each for each in lives if each.alloc and each.writes]
    if not temporaries:
        raise Refused(f"{name} reads no temporary")
    producer = max(temporaries, key=lambda each: each.writes[-1].site.path)
    source, made_by = producer.tensor.name, stores_of(producer)
    if len(made_by) > 1 or made_by[0].path > stores[0].path:
        raise Refused(f"{source} is not made by one store before {name}")
    if len(producer.reads) > 1:
        first, second = (Load(read.tensor, read.indices or ()) for read in producer.reads[:2])
        raise Refused(f"{source} is read more than once, as {first} and {second}")
    stretch = holders(program, [*made_by, *stores])
    move = Move(program, stretch, stores, Spot(made_by[0], after=True))
    placed = _following(move, life, producer.writes, f"the store to {source}")
    # The store is where it was among its equals, though its path may have changed.
    before, after = (
        [s for s in walk(*top_level(p)) if s.statement is made_by[0].statement]
        for p in (program, placed)
    )
    return inlined(placed, lifetime(placed, producer.tensor, after[before.index(made_by[0])].path))


def _following(move: Move, life: Lifetime, makers: list[Access], place: str) -> Program:
    """Make the move: a reduction over the loop term by term, and otherwise element by element."""
    feeds = {store.path: _feeds(move, store, makers) for store in move.stores}
    by_element = union(
        (feeds[store.path] & move.element_of(store)).without(move.own_loops(store))
        for store in move.stores
    )
    with suppress(Refused):
        if plans := _term_by_term(move, life, feeds, by_element, place):
            require_order_kept(plans)
            return carried_out(plans, life.alloc)
    plans = [_element_by_element(move, life, by_element, place)]
    require_order_kept(plans, by_element=True)
    return carried_out(plans, life.alloc)


def _element_by_element(move: Move, life: Lifetime, feeds: Region, place: str) -> Plan:
    stores = (write for write in life.writes if write.site in move.stores)
    coordinates = element(len(life.tensor.shape))
    due = _last_visits(move, feeds, coordinates, touched(stores, move.outer))
    if due is None:
        raise Refused(f"{place} does not provably run for every element of {life.tensor.name}")
    return move, move.writing(due)


def _term_by_term(
    move: Move, life: Lifetime, feeds: Mapping[Path, Region], by_element: Region, place: str
) -> list[Plan]:
    """Updates go inside a loop whose every iteration feeds them, and the other stores around it."""
    updates = [store for store in move.stores if feeds[store.path]]
    if not updates or not all(as_reduction(store.statement) for store in updates):
        return []
    visitors = list(move.visitors.values())
    for depth in range(len(visitors)):
        outer_part = by_element.without(visitors[depth:])
        if outer_part & move.context <= by_element.without(visitors[depth + 1 :]).as_chosen():
            break
    else:
        return []
    loop = enclosing_loops(move.program, move.spot.site)[len(loops_of(move.outer)) + depth]
    inside_loop = replace(move, stores=updates)
    found = (
        _last_visits(move, feeds[s.path], move.own_loops(s), within(s.frames)) for s in updates
    )
    if len(terms := [due for due in found if due is not None]) < len(updates):
        return []

    plans: list[Plan] = [(inside_loop, inside_loop.parts(terms))]
    for after in (False, True):
        others = [
            s for s in move.stores if s not in updates and (s.path > updates[0].path) == after
        ]
        if others:
            beside = replace(move, stores=others, spot=Spot(loop, after))
            plans.append(_element_by_element(beside, life, outer_part, place))
    return plans


def _last_visits(move: Move, feeds: Region, work: list[Var], needed: Region) -> Region | None:
    """Each piece of work with the last visit that feeds it, unless a needed one has none."""
    visitors, visited = list(move.visitors.values()), within(move.visits)
    if not visited.without(visitors).exact:
        return None
    # An empty inner loop feeds nothing, but an element still needs a visit to be computed in.
    feeds = feeds.for_any_size([*work, *visitors, *variables_of(move.outer)])
    due = (feeds & visited).greatest(visitors)
    return due if needed & within(move.outer) <= (due & visited).without(visitors) else None


def _feeds(move: Move, store: Site, makers: list[Access]) -> Region:
    """A store's iterations, each with the visits that write something that it is made of."""
    regions = []
    for read in move.moved:
        sources = [maker for maker in makers if maker.tensor is read.tensor]
        if sources and not read.writes and (read.site == store or read.site not in move.stores):
            own = variables_of(read.frames[len(common_frames(store, read.site)) :])
            coordinates = element(len(read.tensor.shape))
            made = touched(sources, move.spot.site.frames).renamed(move.visitors)
            reached = within(read.frames[len(move.outer) :]) & element_at(read.indices)
            regions.append((made & reached).without([*coordinates, *own]))
    return union(regions) & within(store.frames[len(move.outer) :])
