"""One loop as two, two as one, and tiles."""

from collections.abc import Mapping
from dataclasses import replace

from loopfold.adt import (
    Const,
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
from loopfold.translators.analyses.loop_bounds import (
    is_far_from_wrapping,
    largest,
    unrolled_if_fixed,
)
from loopfold.translators.analyses.nests import nested
from loopfold.translators.analyses.polyhedra import proves
from loopfold.translators.analyses.sites import (
    Loop,
    Site,
    find_loop,
    inside,
    loops_of,
    site_at,
    sites_along,
    sites_of,
    splice,
    variables_of,
)
from loopfold.translators.analyses.trip_counts import length_of, trip_count
from loopfold.translators.analyses.variables import free_variables, respell, substitute
from loopfold.translators.rewrites.cleanup.algebra import fold_constants
from loopfold.translators.rewrites.context import rewritten
from loopfold.translators.rewrites.editing.reevaluation import can_evaluate, require_steady
from loopfold.translators.rewrites.editing.scopes import new_variable
from loopfold.translators.rewrites.loops.interchange import reordered, solved_range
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


def _split(program: Program, site: Site, factor: int, *, on_grid: bool = False) -> Program:
    """On a grid `i = factor * i_o + i_i`, so that the chunks stay put when the start moves."""
    loop = site.loop
    if not 1 <= factor <= LARGEST_FACTOR:
        raise Refused(f"a factor must lie between 1 and {LARGEST_FACTOR}, not {factor}")
    require_steady(loop, loop.body)
    first, last = (loop.start, loop.stop) if on_grid else (Const(0), length_of(loop))
    chunks = index.floor_divide(first, factor), index.ceil_divide(last, factor)
    outer = Loop(new_variable(f"{loop.var.name}_o", program, site), *chunks)
    inner = Loop(new_variable(f"{loop.var.name}_i", program, site), Const(0), Const(factor))
    done = index.add(index.multiply(factor, outer.var), inner.var)
    value = done if on_grid else index.add(done, loop.start)
    body = respell(loop.body, {loop.var: value})

    if on_grid:
        body = [If(index.all_of(index.in_range(value, first, last)), body)]
    elif (extent := trip_count(loop)) is None or extent % factor:
        # Past the end of the range, a value near the end of i64 would wrap and be less again.
        in_range = OpCall("less", (value, loop.stop) if is_moderate(loop.start) else (done, last))
        if extent is not None or not proves((*site.frames, outer, inner), in_range):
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

    Refuses when the inner extent depends on `i` or on memory, when any statement but a guard lies
    between the loops, when they have two different kinds, and when the nest writes a tensor that
    its bounds or those guards read.
    """
    site, inner_site = nested_loops(program, outer, inner)
    a, b = site.loop, inner_site.loop
    for between in sites_along(program, inner_site.path)[len(site.path) - 1 : -1]:
        if between.path != site.path and isinstance(between.statement, Map):
            raise Refused(f"loop {between.statement.var.name} lies between {outer} and {inner}")
        if len(inside(between)) > 1:
            raise Refused(f"loop {outer} holds more than loop {inner}; use fission first")
        require_steady(between.statement, b.body)
    require_steady(b, b.body)
    var, steps = new_variable(f"{a.var.name}_{b.var.name}", program, site), length_of(b)
    if isinstance(steps, Const) and 1 <= steps.value <= LARGEST_FACTOR:
        count = index.multiply(length_of(a), steps)
    elif a.var in free_variables(steps) or not can_evaluate(steps, site.frames):
        extent = index.subtract(b.stop, b.start)
        raise Refused(f"the extent of {inner} must be known outside loop {outer}, and is {extent}")
    else:
        rows, columns = (largest([n, Const(0)], site.frames) for n in (length_of(a), steps))
        count = index.multiply(rows, columns)
    divisor = Const(1) if steps is Const(0) else steps
    row, column = index.tidy(var // divisor), index.tidy(var % divisor)
    body = respell(b.body, {b.var: index.add(column, b.start)})
    guards = inner_site.frames[len(site.frames) + 1 :]
    body = respell(nested(guards, body), {a.var: index.add(row, a.start)})
    fused = Map(var, 0, count, joint_kind(a, b), body)
    return splice(program, site.path, [unrolled_if_fixed(fused)])


def nested_loops(program: Program, outer: str, inner: str) -> tuple[Site, Site]:
    """The sites of two loops, of which the second must lie inside the first."""
    site, inner_site = find_loop(program, outer), find_loop(program, inner)
    if inner_site.path == site.path or not site.encloses(inner_site):
        raise Refused(f"loop {inner} is not inside loop {outer}")
    return site, inner_site


@primitive
def tile(program: Program, outer: str, inner: str, height: int, width: int) -> Program:
    """Run two loops of a nest in tiles of `height` by `width`.

    `tile(i, j, m, n)` is `split(i, m)`, `split(j, n)` and `reorder(i_o, j_o, i_i, j_i)`. If the
    start of `j` moves with `i`, as after `skew`, such tiles slant with it. Where that is refused
    they are rectangles instead, with `j = n * j_o + j_i`, and `hoist_ifs` makes bounds of their
    guards.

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
    site, inner_site = nested_loops(program, outer, inner)
    ends = inner_site.loop.start, inner_site.loop.stop
    try:
        return _tiled(program, site, inner_site, height, width, on_grid=False)
    except Refused:
        moves = free_variables(ends[0]) & {*variables_of(inner_site.frames[len(site.frames) :])}
        if not moves or not all(is_far_from_wrapping(end, inner_site.frames) for end in ends):
            raise
    return _tiled(program, site, inner_site, height, width, on_grid=True)


def _tiled(
    program: Program, site: Site, inner_site: Site, height: int, width: int, *, on_grid: bool
) -> Program:
    """The three steps of `tile`. The sites stay those of the loops before they were split."""
    place = sites_of(Map, site).index(inner_site)

    def halves(program: Program) -> list[Site]:
        loops = sites_of(Map, site_at(program, site.path))
        return [loops[n] for n in (0, 1, place + 1, place + 2)]

    program = _split(program, inner_site, width, on_grid=on_grid)
    program = _split(program, site_at(program, site.path), height)
    if on_grid:
        program = _widened(program, *halves(program)[1:3])
    i_o, i_i, j_o, j_i = halves(program)
    try:
        return reordered(program, [i_o, j_o, i_i, j_i])
    except Refused as refused:
        if (witness := refused.refusal.witness) is None:
            raise
        stores = zip(sites_of(Store, i_o), sites_of(Store, site), strict=True)
        original = {new.statement: old.statement for new, old in stores}
        witness = _unsplit(witness, site.loop, i_o.loop, i_i.loop, original)
        whole = replace(inner_site.loop, start=Const(0)) if on_grid else inner_site.loop
        witness = _unsplit(witness, whole, j_o.loop, j_i.loop, {})
        raise Refused("the tiles reverse a dependence", witness) from None


def _widened(program: Program, rows: Site, chunks: Site) -> Program:
    """The loop over chunks with one range for all the rows of a tile. Its guard skips the rest."""
    loops = loops_of(inside(chunks)[0].frames[len(rows.frames) :])
    _, start, stop = solved_range(chunks.loop.var, loops, variables_of(loops[:-1]), rows.frames)
    return splice(program, chunks.path, [replace(chunks.loop, start=start, stop=stop)])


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
