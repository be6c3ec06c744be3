"""Arranging a backward sweep so that its loops can run in parallel.

The adjoint of a load is an addition at the same index. So a stencil or a broadcast, which reads one
element in many iterations, becomes a scatter. Here it is turned round into a gather.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import reduce

from loopfold.adt import Alloc, Body, Const, Expr, Map, Stmt, Store, Tensor, Var, index
from loopfold.adt.nesting import with_bodies
from loopfold.adt.notation import m
from loopfold.translators.analyses.accesses import reads, touches, writes
from loopfold.translators.analyses.dependences import is_earlier, may_conflict, shared_by_tensor
from loopfold.translators.analyses.nests import nest
from loopfold.translators.analyses.sites import Frames, Loop, Site
from loopfold.translators.analyses.variables import (
    free_variables,
    loads_in,
    replaced_and_tidied,
    respell,
)
from loopfold.translators.derivatives.chain_rule import Gain
from loopfold.translators.derivatives.nests import Builder, add_to, added_term, perfect_nest


def backwards(loop: Map, body: list[Stmt], frames: Frames) -> list[Stmt]:
    """A body over a loop's range, from its end. If any order will do, one loop a statement."""
    site = Site(Map(loop.var, loop.start, loop.stop, "serial", body), (0,), frames)
    for group in shared_by_tensor(site).values():
        only_adds = all(access.reduces_by == "add" for access in group)
        if not only_adds and may_conflict(group, group, frames, is_earlier(loop.var)):
            mirrored = index.subtract(index.add(loop.start, loop.stop, -1), loop.var)
            return [site.loop.with_body(respell(body, {loop.var: mirrored}))]
    if any(isinstance(statement, Alloc) for statement in body):
        return [site.loop]
    return [site.loop.with_body([statement]) for statement in body]


def gathered(body: Iterable[Stmt], adjoints: Collection[Tensor], build: Builder) -> list[Stmt]:
    """Statements in which each adjoint's elements are, as far as can be, each written once."""

    def turned(statement: Stmt) -> Stmt:
        loops, store = perfect_nest(statement)
        if isinstance(store, Store) and store.tensor in adjoints:
            return _by_element(loops, store, build) or statement
        return with_bodies(statement, lambda inner: gathered(inner, adjoints, build))

    return list(_collected(map(turned, body), adjoints, build))


def _is_box(loops: Sequence[Loop]) -> bool:
    ends, own = [end for loop in loops for end in loop[1:]], {loop.var for loop in loops}
    return not any(loads_in(end) or own & free_variables(end) for end in ends)


def _by_element(loops: list[Loop], store: Store, build: Builder) -> Stmt | None:
    """`for i: D[i + c] += e(i)` as `for p: D[p] += e(p - c)`, with any other loops inside."""
    term = added_term(store)
    if term is None or not _is_box(loops) or any(map(loads_in, store.indices)):
        return None
    left = {loop.var: loop for loop in loops}
    outer, guards, values = list[Loop](), list[Expr](), dict[Var, Expr]()
    for axis, position in enumerate(store.indices):
        parts = index.terms(position)
        moving = [loop for loop in loops if loop.var in free_variables(position)]
        if not moving:
            continue
        inside = {v for part in parts if not isinstance(part, Var) for v in free_variables(part)}
        if not all(v in left.keys() - inside and abs(parts.get(v, 0)) == 1 for v, *_ in moving):
            return None
        # A window, as in `i + k`, is turned round along its longest loop.
        var, start, stop = left.pop(max(moving, key=_length).var)
        p, low = build.axis("p", axis), _corner(position, moving, -1)
        high = index.add(_corner(position, moving, 1), 1)
        values[var] = index.add(var, index.multiply(parts[var], index.subtract(p, position)))
        if moving[1:]:
            guards += index.in_range(values[var], start, stop)
            low, high = index.maximum(low, 0), index.minimum(high, store.tensor.shape[axis])
        outer.append(Loop(p, low, high))
    if any(free_variables(value) & values.keys() for value in values.values()):
        return None
    at = tuple(index.add(replaced_and_tidied(position, values)) for position in store.indices)
    amount = Gain(index.all_of(guards), replaced_and_tidied(term, values)).or_zero()
    return nest([*outer, *left.values()], add_to(store.tensor, at, amount))


def _corner(position: Expr, loops: Sequence[Loop], sign: int) -> Expr:
    """An index at its greatest, or for a negative sign at its least."""
    parts = index.terms(position)
    ends = {v: index.subtract(stop, 1) if parts[v] == sign else start for v, start, stop in loops}
    return index.add(replaced_and_tidied(position, ends))


def _length(loop: Loop) -> float:
    count = index.constant(index.subtract(loop.stop, loop.start))
    return float("inf") if count is None else count


def _collected(
    body: Iterable[Stmt], adjoints: Collection[Tensor], build: Builder
) -> Iterator[Stmt]:
    """Put off each adjoint's zeros and additions until it is needed, and do them in one nest."""
    allocs: dict[Tensor, Stmt] = {}
    waiting: dict[Tensor, list[tuple[Stmt, Expr]]] = {}

    def done(tensor: Tensor) -> Iterator[Stmt]:
        yield from [allocs.pop(tensor)] if tensor in allocs else ()
        match waiting.pop(tensor, []):
            case [(only, _)]:
                yield only
            case [(first, _), *_] as parts:
                at = tuple(build.axis("p", axis) for axis in range(len(tensor.shape)))
                terms = [term for _, term in parts]
                total = reduce(m.add, terms[1:] if _zeroes(first) else [tensor[at], *terms])
                loops = [Loop(p, Const(0), size) for p, size in zip(at, tensor.shape, strict=True)]
                yield nest(loops, Store(tensor, at, total))

    for statement in body:
        if isinstance(statement, Alloc) and statement.tensor in adjoints:
            allocs[statement.tensor] = statement
            continue
        store = perfect_nest(statement)[1]
        target = store.tensor if isinstance(store, Store) and store.tensor in adjoints else None
        term = _whole_term(statement, build) if target else None
        joins = term is not None and not (_zeroes(statement) and target in waiting)
        for tensor in dict.fromkeys([*waiting, *allocs]):
            inputs = reads(Body(s for s, _ in waiting.get(tensor, ()))) - {tensor}
            is_needed = tensor in touches(statement) and not (joins and tensor is target)
            if is_needed or inputs & writes(statement):
                yield from done(tensor)
        if target and term is not None:
            waiting.setdefault(target, []).append((statement, term))
        else:
            yield statement
    for tensor in dict.fromkeys([*waiting, *allocs]):
        yield from done(tensor)


def _zeroes(statement: Stmt) -> bool:
    store = perfect_nest(statement)[1]
    return isinstance(store, Store) and store.value is Const(0, store.tensor.dtype)


def _whole_term(statement: Stmt, build: Builder) -> Expr | None:
    """What a nest adds to each element, if it zeroes all of them or adds once to nearly all."""
    loops, store = perfect_nest(statement)
    assert isinstance(store, Store)
    if store.indices != tuple(loop.var for loop in loops) or not _is_box(loops):
        return None
    guards, values = list[Expr](), dict[Var, Expr]()
    for axis, ((var, start, stop), size) in enumerate(zip(loops, store.tensor.shape, strict=True)):
        values[var] = p = build.axis("p", axis)
        margins = index.constant(start), index.constant(index.subtract(size, stop))
        if any(margin is None or margin < 0 for margin in margins):
            return None
        guards += [c for c, gap in zip(index.in_range(p, start, stop), margins, strict=True) if gap]
    if _zeroes(statement):
        return None if guards else store.value
    term = added_term(store)
    return term and Gain(index.all_of(guards), replaced_and_tidied(term, values)).or_zero()
