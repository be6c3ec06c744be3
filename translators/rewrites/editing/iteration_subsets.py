"""The code that runs just some iterations of some statements, in their old order."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial, reduce
from itertools import groupby, product
from typing import Any, NamedTuple, assert_never

from loopfold.adt import (
    Alloc,
    Barrier,
    Body,
    Call,
    Const,
    Expr,
    If,
    Map,
    OpCall,
    Refused,
    Stmt,
    Store,
    Var,
    While,
    index,
)
from loopfold.adt.index import ONE
from loopfold.adt.nesting import bodies_of
from loopfold.translators.analyses.loop_bounds import unrolled_if_fixed
from loopfold.translators.analyses.regions import Region, ranges_of, stand_ins, union, where
from loopfold.translators.analyses.sites import Path, Site, inside, negation, variables_of
from loopfold.translators.analyses.variables import free_variables, loads_in, replaced_and_tidied
from loopfold.translators.rewrites.editing.edits import does_nothing
from loopfold.translators.rewrites.editing.reevaluation import header_reads
from loopfold.translators.rewrites.editing.scopes import Names


class Part(NamedTuple):
    """A store, Call or Alloc, and the iterations of its loops at which it is to run."""

    site: Site
    iterations: Region


def iterations_of(site: Site, parts: Iterable[Part]) -> Region:
    """The iterations of the loops around a site at which some part within it runs."""
    return union(
        part.iterations.without(variables_of(part.site.frames[len(site.frames) :]))
        for part in parts
        if site.encloses(part.site) and not isinstance(part.site.statement, Alloc)
    )


def sliced(
    sites: Sequence[Site],
    parts: Sequence[Part],
    context: Region,
    names: Names,
    from_zero: Iterable[Var] = (),
) -> list[Stmt]:
    """The statements at some sites, cut down to the parts, for a place where `context` holds.

    Loops get tight bounds, one with a single iteration goes, and only what is left becomes a guard.
    A loop whose start would move with a variable in `from_zero` counts from zero instead.
    """
    hidden = stand_ins(each for part in parts for each in part.iterations.hidden_divisions())
    moving = frozenset(from_zero)
    if hidden:
        parts = [Part(site, iterations.renamed(hidden)) for site, iterations in parts]
        context &= ranges_of(hidden, context)
        moving |= {var for each, var in hidden.items() if free_variables(each) & moving}
    context = reduce(Region.knowing, (part.iterations for part in parts), context)
    code = _under_guards(
        _Slicer({p.site.path: p for p in parts}, names, moving).each(sites, context)
    )
    shown = {var: each for each, var in hidden.items()}
    return list(replaced_and_tidied(Body(code), shown).statements) if hidden else code


class _Guarded(NamedTuple):
    guards: tuple[Expr, ...]
    """Conditions that read no memory, and so may be shared or tested earlier."""
    statement: Stmt


class _Slicer(NamedTuple):
    parts: Mapping[Path, Part]
    names: Names
    from_zero: frozenset[Var]

    def each(self, sites: Iterable[Site], context: Region) -> list[_Guarded]:
        code = [piece for site in sites for piece in self._one(site, context)]
        return [] if does_nothing(piece.statement for piece in code) else code

    def _one(self, site: Site, context: Region) -> list[_Guarded]:
        statement = site.statement
        if not any(site.encloses(part.site) for part in self.parts.values()):
            return []
        if isinstance(statement, Alloc):
            return [_Guarded((), statement)]
        guards: tuple[Expr, ...] = ()
        if not bodies_of(statement) or header_reads(statement):
            needed = iterations_of(site, self.parts.values())
            if not (narrowed := needed & context):
                return []
            guards, context = needed.given(context).conditions(), narrowed
        match statement:
            case Map():
                code = self._loop(site, statement, context)
            case If():
                code = self._branch(site, statement, context)
            case While():
                raise Refused("a While cannot be cut down to some of its work")
            case Store() | Call() | Barrier():
                code = [_Guarded((), statement)]
            case _:
                assert_never(statement)
        return _guarded(guards, code)

    def _branch(self, site: Site, branch: If, context: Region) -> list[_Guarded]:
        inner, cut = inside(site), len(branch.then)
        holds, fails = context & where(branch.cond), context & where(negation(branch.cond))
        then, otherwise = self.each(inner[:cut], holds), self.each(inner[cut:], fails)
        if not holds or not fails:
            return self._opened(then + otherwise)
        if not then:
            code = If(negation(branch.cond), _under_guards(otherwise))
        else:
            code = If(branch.cond, _under_guards(then), _under_guards(otherwise))
        return [_Guarded((), code)] if then or otherwise else []

    def _loop(self, site: Site, loop: Map, context: Region) -> list[_Guarded]:
        var, body = loop.var, inside(site)
        needed = union(iterations_of(inner, self.parts.values()) for inner in body)
        if not needed & context:
            return []
        starts, stops = bounds = needed.bounds(var, context)
        limits = index.in_range(var, loop.start, loop.stop)
        pairs = product(starts, stops)
        only = next((start for start, stop in pairs if index.subtract(stop, start) is ONE), None)
        if only is not None and not header_reads(loop):
            context &= where(OpCall("equal", (var, only)))
            guards = where(*limits).given(context).conditions()
            code = self.each(body, context & where(*limits))
            return _respelled(self._opened(_guarded(guards, code)), var, only)
        inner = context & where(*bounds.conditions(var))
        if not starts or not inner <= where(limits[0]):
            starts = [*starts, loop.start]
        if not stops or not inner <= where(limits[1]):
            stops = [*stops, loop.stop]
        code = self.each(body, inner & where(*limits))
        moving = (s for s in starts if free_variables(s) & self.from_zero and not loads_in(s))
        if (origin := next(moving, None)) is not None:
            code = _respelled(code, var, index.add(origin, var))
            starts, stops = ([index.subtract(b, origin) for b in each] for each in (starts, stops))
        start, stop = _extreme("maximum", starts), _extreme("minimum", stops)
        return _with_loop(Map(var, start, stop, loop.kind, ()), code)

    def _opened(self, code: list[_Guarded]) -> list[_Guarded]:
        statements = self.names.opened([piece.statement for piece in code])
        return [_Guarded(piece.guards, s) for piece, s in zip(code, statements, strict=True)]


def _extreme(op: str, bounds: Sequence[Expr]) -> Expr:
    constants_first = sorted(dict.fromkeys(bounds), key=lambda b: not isinstance(b, Const))
    return index.chained(op, constants_first)


def _respelled(code: list[_Guarded], var: Var, value: Expr) -> list[_Guarded]:
    put_in: Callable[[Any], Any] = partial(replaced_and_tidied, table={var: index.tidy(value)})
    # All at once, since a temporary whose size changes is a new tensor to its neighbours too.
    statements = put_in(Body(piece.statement for piece in code)).statements
    pairs = zip(code, statements, strict=True)
    return [_Guarded(tuple(map(put_in, piece.guards)), statement) for piece, statement in pairs]


def _guarded(guards: tuple[Expr, ...], code: list[_Guarded]) -> list[_Guarded]:
    return [
        piece
        if isinstance(piece.statement, Alloc)
        else piece._replace(guards=guards + piece.guards)
        for piece in code
    ]


def _with_loop(loop: Map, code: list[_Guarded]) -> list[_Guarded]:
    """A loop around some code, with the guards that are the same throughout taken outside."""
    each = [piece.guards for piece in code if not isinstance(piece.statement, Alloc)]
    if not each:
        return []
    outer = tuple(
        guard
        for guard in each[0]
        if loop.var not in free_variables(guard) and all(guard in guards for guards in each)
    )
    inner = [p._replace(guards=tuple(g for g in p.guards if g not in outer)) for p in code]
    filled = loop.with_body(_under_guards(inner))
    return [_Guarded(outer, unrolled_if_fixed(filled))]


def _under_guards(code: Iterable[_Guarded]) -> list[Stmt]:
    statements: list[Stmt] = []
    for guards, group in groupby(code, lambda piece: piece.guards):
        body = [piece.statement for piece in group]
        statements += [If(index.all_of(dict.fromkeys(guards)), body)] if guards else body
    return statements
