"""One loop as two, two as one, and tiles."""

from collections.abc import Mapping
from dataclasses import replace

from loopfold.adt import (
    Const,
    Expr,
    If,
    Map,
    OpCall,
    Program,
    Refused,
    Stmt,
    Store,
    Touch,
    Witness,
    index,
)
from loopfold.adt.intervals import is_moderate
from loopfold.translators.analyses.polyhedra import proves
from loopfold.translators.analyses.sites import (
    Loop,
    Site,
    find_loop,
    inside,
    site_at,
    sites_along,
    splice,
    walk,
)
from loopfold.translators.analyses.trip_counts import length_of, trip_count
from loopfold.translators.analyses.variables import respell, substitute
from loopfold.translators.rewrites.cleanup.algebra import fold_constants
from loopfold.translators.rewrites.context import rewritten
from loopfold.translators.rewrites.editing.loop_bounds import unrolled_if_fixed
from loopfold.translators.rewrites.editing.reevaluation import require_steady
from loopfold.translators.rewrites.editing.scopes import new_variable
from loopfold.translators.rewrites.loops.interchange import reordered
from loopfold.translators.rewrites.loops.kinds import joint_kind
from loopfold.translators.rewrites.rewrite import primitive
from loopfold.translators.strategies import bottom_up

LARGEST_FACTOR = 2**31


@primitive
def split(program: Program, loop: str, factor: int) -> Program:
    """Make loop `i` a loop `i_o` over chunks and a loop `i_i` of `factor` steps within each.

    `i = start + factor * i_o + i_i` visits the same values in the same order. A guard cuts the last
    chunk short, unless the factor provably divides the extent; `partition` peels that chunk off.
    A vector or unrolled loop hands its kind to `i_i`, and any other to `i_o`.

    >>> p = lf.parse('''
    ... def f(A: f32[N], C: Out[f32[N]]):
    ...     for i in range(N):
    ...         C[i] = A[i]
    ... ''').unwrap()
    >>> print(lf.split("i", 4)(p).unwrap())
    def f(A: f32[N], C: Out[f32[N]]):
        for i_o in range((N + 3) // 4):
            for i_i in range(4):
                if 4 * i_o + i_i < N:
                    C[4 * i_o + i_i] = A[4 * i_o + i_i]

    Refuses a factor below 1, and a loop that writes a tensor which its bounds read.
    """
    return _split(program, find_loop(program, loop), factor)


def _split(program: Program, site: Site, factor: int) -> Program:
    if not 1 <= factor <= LARGEST_FACTOR:
        raise Refused(f"a factor must lie between 1 and {LARGEST_FACTOR}, not {factor}")
    loop = site.loop
    require_steady(loop, loop.body)
    chunks = index.ceil_divide(length_of(loop), factor)
    outer = Loop(new_variable(f"{loop.var.name}_o", program, site), Const(0), chunks)
    inner = Loop(new_variable(f"{loop.var.name}_i", program, site), Const(0), Const(factor))
    done = index.add(index.multiply(factor, outer.var), inner.var)
    value = index.add(done, loop.start)
    body = respell(loop.body, {loop.var: value})
    # Past the end of the range, a value near the end of i64 would wrap and be less again.
    sides = (value, loop.stop) if is_moderate(loop.start) else (done, length_of(loop))
    in_range, extent = OpCall("less", sides), trip_count(loop)
    is_whole = extent is not None and extent % factor == 0
    if not is_whole and (extent is not None or not proves((*site.frames, outer, inner), in_range)):
        body = [If(in_range, body)]
    kinds = ("serial", loop.kind) if loop.kind in ("vector", "unrolled") else (loop.kind, "serial")
    return splice(program, site.path, [Map(*outer, kinds[0], [Map(*inner, kinds[1], body)])])


@primitive
def fuse(program: Program, outer: str, inner: str) -> Program:
    """Make loop `i` and the loop `j` directly inside it one loop, `i_j`.

    With `n` steps of `j`, `i = i_j // n` and `j = i_j % n` visit the same pairs in the same order.
    A guard between the two moves inside.

    >>> p = lf.parse('''
    ... def f(A: f32[N, 3], C: Out[f32[N, 3]]):
    ...     for i in range(N):
    ...         for j in range(3):
    ...             C[i, j] = A[i, j]
    ... ''').unwrap()
    >>> print(lf.fuse("i", "j")(p).unwrap())
    def f(A: f32[N, 3], C: Out[f32[N, 3]]):
        for i_j in range(3 * N):
            C[i_j // 3, i_j % 3] = A[i_j // 3, i_j % 3]

    Refuses when the inner extent is not a positive constant, when any statement but a guard lies
    between the loops, when they have two different kinds, and when the nest writes a tensor that
    its bounds or those guards read.
    """
    site, inner_site = _nested_loops(program, outer, inner)
    a, b = site.loop, inner_site.loop
    for between in sites_along(program, inner_site.path)[len(site.path) - 1 : -1]:
        if between.path != site.path and isinstance(between.statement, Map):
            raise Refused(f"loop {between.statement.var.name} lies between {outer} and {inner}")
        if len(inside(between)) > 1:
            raise Refused(f"loop {outer} holds more than loop {inner}; use fission first")
        require_steady(between.statement, b.body)
    require_steady(b, b.body)
    steps = trip_count(b)
    if steps is None or not 1 <= steps <= LARGEST_FACTOR:
        extent = index.subtract(b.stop, b.start)
        raise Refused(f"the extent of {inner} must be a positive constant, not {extent}")
    var = new_variable(f"{a.var.name}_{b.var.name}", program, site)
    body: list[Stmt] = respell(b.body, {b.var: index.add(index.remainder(var, steps), b.start)})
    for guard in reversed(inner_site.frames[len(site.frames) + 1 :]):
        assert isinstance(guard, Expr)
        body = [If(guard, body)]
    body = respell(body, {a.var: index.add(index.floor_divide(var, steps), a.start)})
    fused = Map(var, 0, index.multiply(length_of(a), steps), joint_kind(a, b), body)
    return splice(program, site.path, [unrolled_if_fixed(fused)])


def _nested_loops(program: Program, outer: str, inner: str) -> tuple[Site, Site]:
    site, inner_site = find_loop(program, outer), find_loop(program, inner)
    if inner_site.path == site.path or not site.encloses(inner_site):
        raise Refused(f"loop {inner} is not inside loop {outer}")
    return site, inner_site


@primitive
def tile(program: Program, outer: str, inner: str, height: int, width: int) -> Program:
    """Run two loops of a nest in tiles of `height` by `width`.

    `tile(i, j, m, n)` is `split(i, m)`, `split(j, n)` and `reorder(i_o, j_o, i_i, j_i)`.

    >>> p = lf.parse('''
    ... def f(A: f32[8, 8], C: Out[f32[8, 8]]):
    ...     for i in range(8):
    ...         for j in range(8):
    ...             C[i, j] = A[j, i]
    ... ''').unwrap()
    >>> print(lf.tile("i", "j", 2, 4)(p).unwrap())
    def f(A: f32[8, 8], C: Out[f32[8, 8]]):
        for i_o in range(4):
            for j_o in range(2):
                for i_i in range(2):
                    for j_i in range(4):
                        C[2 * i_o + i_i, 4 * j_o + j_i] = A[4 * j_o + j_i, 2 * i_o + i_i]

    Refuses when `inner` is not inside `outer`, and whenever one of those three steps would.
    """
    site, inner_site = _nested_loops(program, outer, inner)
    place = _below(site, Map).index(inner_site)
    program = _split(program, inner_site, width)
    program = _split(program, site_at(program, site.path), height)
    nest = site_at(program, site.path)
    i_o, i_i, j_o, j_i = (_below(nest, Map)[n] for n in (0, 1, place + 1, place + 2))
    try:
        return reordered(program, [i_o, j_o, i_i, j_i])
    except Refused as refused:
        if (witness := refused.refusal.witness) is None:
            raise
        stores = zip(_below(nest, Store), _below(site, Store), strict=True)
        original = {new.statement: old.statement for new, old in stores}
        witness = _unsplit(witness, site.loop, i_o.loop, i_i.loop, original)
        witness = _unsplit(witness, inner_site.loop, j_o.loop, j_i.loop, {})
        raise Refused("the tiles reverse a dependence", witness) from None


def _below(nest: Site, kind: type) -> list[Site]:
    return [site for site in walk(nest) if isinstance(site.statement, kind)]


def _unsplit(
    witness: Witness, whole: Map, outer: Map, inner: Map, original: Mapping[Stmt, Stmt]
) -> Witness:
    """A witness in terms of the loop that the user knows, and not of its two halves."""
    value = index.add(index.multiply(inner.stop, outer.var), inner.var, whole.start)

    def restated(touch: Touch) -> Touch:
        at = dict(touch.iteration)
        known = rewritten(bottom_up(fold_constants), substitute(value, dict(witness.sizes) | at))
        if isinstance(known, Const):
            at[outer.var.name] = int(known.value)
            del at[inner.var.name]
            at = {whole.var.name if name == outer.var.name else name: n for name, n in at.items()}
        return Touch(original.get(touch.statement, touch.statement), touch.writes, (*at.items(),))

    return replace(witness, first=restated(witness.first), second=restated(witness.second))
