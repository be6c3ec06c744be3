"""Tiling a product of matrices for the caches and the registers.

    for block of rows:                # All that was fused with the product works on one block.
        for stretch of terms, and panel of columns:
            for few rows of the block:
                for column in vector(panel):
                    for term in stretch:
                        for row in unrolled(few):
                            sums[row] = fma(left[row, term], right[term, column], sums[row])

Lowering gives the vector loop as many registers as the machine can spare, so the tile suits each.
"""

from collections.abc import Callable, Iterator
from functools import partial
from math import inf
from typing import NamedTuple

from loopfold.adt import Load, OpCall, Program, Store
from loopfold.translators.analyses.accesses import writes
from loopfold.translators.analyses.sites import Site, enclosing_loops, sites_of, top_level
from loopfold.translators.analyses.trip_counts import most_trips, trip_count
from loopfold.translators.analyses.variables import free_variables, fresh_name, loads_in
from loopfold.translators.lowering.scratch import LINE_BYTES
from loopfold.translators.rewrites import (
    cache_read,
    cache_write,
    fission,
    hoist_ifs,
    partition,
    permute_axes,
    reorder,
    split,
    vectorize,
)
from loopfold.translators.strategies import attempt, seq
from loopfold.translators.strategies.strategy import NO_MATCH, Outcome, Strategy
from loopfold.translators.tactics.estimates import Estimates
from loopfold.translators.tactics.fusion import CACHE_BYTES
from loopfold.translators.tactics.kinds import ENOUGH_TASKS
from loopfold.translators.tactics.steps import at_each, is_free, is_near, is_product, step
from loopfold.translators.tactics.summation import with_partial_sums

FEW_ROWS = 6  # With two or four vectors each, their sums fill three quarters of the registers.
BLOCKS = (48, 24)
STRETCH = 256
PANEL_BYTES, NARROWEST_PANEL = 32 * 1024, 64
SMALLEST_FACTOR, FEWEST_COLUMNS = 64, 4
LONG_ROW, FEWEST_USES = 64, 24


class Nest(NamedTuple):
    """The loops around the store that adds a product's terms, outermost first."""

    outer: list[Site]
    rows: Site
    between: list[Site]
    columns: Site
    terms: list[Site]
    store: Site
    left: Load
    right: Load


def nest_of(program: Program, store: Site) -> Nest | None:
    """The columns index the right factor alone, and the rows are the next loop that it ignores."""
    match store.store.value:
        case OpCall("unordered", (OpCall("fma", (*factors, _)),)):
            loops = enclosing_loops(program, store)
        case _:
            return None
    if any(len(loads_in(factor)) != 1 for factor in factors):
        return None
    loads = [loads_in(factor)[0] for factor in factors]
    users = [[x for x in loads if each.loop.var in free_variables(x)] for each in loops]
    j = max((n for n, each in enumerate(users) if len(each) == 1), default=0)
    i = max((n for n in range(j) if users[j][0] not in users[n]), default=None)
    if i is None or j + 1 == len(loops):
        return None
    left, right = sorted(loads, key=users[j].__contains__)
    return Nest(loops[:i], loops[i], loops[i + 1 : j], loops[j], loops[j + 1 :], store, left, right)


@at_each(Store)
def tile_products(program: Program, site: Site, estimates: Estimates) -> Strategy | None:
    """Keep a tile of a product's sums in registers, and a panel of its right factor in cache."""
    nest = nest_of(program, site)
    if not nest or is_near(("vector", "parallel", "unrolled"), program, nest.columns):
        return None
    depth, columns = estimates.extent(*nest.terms), estimates.extent(nest.columns)
    if depth * columns < SMALLEST_FACTOR or columns < FEWEST_COLUMNS:
        return None
    if nest.right.tensor in writes(nest.rows.statement) or not is_free(nest.rows):
        return None
    if _is_better_along_terms(nest, estimates):
        return None
    return seq(*_steps(nest, _products(program).index(site), depth, estimates))


def _is_better_along_terms(nest: Nest, estimates: Estimates) -> bool:
    """Whether long rows meet long rows, too few times to pay for turning the right factor."""
    terms, moving = nest.terms[-1], free_variables(nest.right)
    others = (s for s in (*nest.outer, nest.rows, *nest.between) if s.loop.var not in moving)
    is_along = all(estimates.stride(factor, terms) == 1 for factor in (nest.left, nest.right))
    uses = estimates.extent(*others)
    return is_along and estimates.extent(terms) >= LONG_ROW and uses < FEWEST_USES


def _steps(start: Nest, number: int, depth: int, estimates: Estimates) -> Iterator[Strategy]:
    """Each step finds the nest anew, as that of the program's product with this number."""

    def then(choose: Callable[[Nest], Strategy]) -> Strategy:
        def take(program: Program) -> Outcome:
            nest = nest_of(program, _products(program)[number])
            return choose(nest)(program) if nest else NO_MATCH

        return take

    def loop_at(place: int) -> Callable[[Program], Site]:
        return lambda program: enclosing_loops(program, _products(program)[number])[place]

    rows, columns = estimates.extent(start.rows), estimates.extent(start.columns)
    size, terms, is_deep = start.right.dtype.itemsize, len(start.terms), depth > 2 * STRETCH
    is_left_turned = estimates.stride(start.left, start.terms[-1]) > LINE_BYTES // size
    is_right_turned = estimates.stride(start.right, start.columns) != 1
    # As in `x.T @ y`: the whole result stays in the cache, and threads share out the stretches.
    is_flat = is_deep and is_left_turned and rows * columns * size <= CACHE_BYTES // 2
    block = next((n for n in BLOCKS if rows >= n * ENOUGH_TASKS), BLOCKS[-1])
    panel = 1 << (PANEL_BYTES // (STRETCH if is_deep else depth) // size).bit_length() >> 1

    if is_right_turned or (rows > 2 * BLOCKS[-1] and not is_flat):
        yield attempt(partial(_packed, start.right, number, _last_to_change(start), -terms - 1))
    yield then(_cut_from_other_products)
    if is_deep:
        stretch = max(STRETCH * estimates.extent(start.terms[0]) // depth, 1)
        yield then(lambda nest: with_partial_sums(nest.terms[0], stretch))
    if is_blocked := (most_trips(start.rows.loop) or inf) > BLOCKS[0] and not is_flat:
        yield then(lambda nest: step(split, nest.rows, block))
    yield from (then(_cut_after), then(partial(_cut_before, is_deep)), then(_with_own_sums))
    if has_panels := columns > 2 * (panel := max(panel, NARROWEST_PANEL)):
        yield then(lambda nest: step(split, nest.columns, panel))
    yield then(lambda nest: step(split, nest.rows, _few(trip_count(nest.rows.loop))))
    yield step(hoist_ifs)
    yield then(
        lambda n: step(reorder, *n.terms[:is_deep], *n.between, n.outer[-1], n.columns, n.rows)
    )
    # From the inside, the loops are now the terms, a row, a column, a few rows and a panel.
    if is_left_turned and (is_deep or is_blocked):
        around = -terms - 4 - has_panels - len(start.between)
        yield attempt(partial(_packed, start.left, number, around, -terms - 1))
        if is_flat:
            yield attempt(partial(_packed, start.right, number, around, -terms - 2))
    yield step(reorder, *map(loop_at, range(-terms, 0)), loop_at(-terms - 1))
    yield step(vectorize, loop_at(-terms - 2))
    yield attempt(step(partition, loop_at(-terms - 3)))


def _few(rows: int | None) -> int:
    """How many rows make a tile: a number that leaves none over, if there is a good one."""
    rows = rows or FEW_ROWS
    return next((n for n in (FEW_ROWS, 5, 4) if rows % n == 0), min(rows, FEW_ROWS))


def _last_to_change(nest: Nest) -> int | None:
    """The place of the innermost outer loop from one step of which to the next `right` differs."""
    moving, tensor = free_variables(nest.right), nest.right.tensor
    changes = [s.loop.var in moving or tensor in writes(s.statement) for s in nest.outer]
    return max((place for place, does in enumerate(changes) if does), default=None)


def _packed(factor: Load, number: int, scope: int | None, along: int, program: Program) -> Outcome:
    """Read a factor from a dense copy, made in one loop of its nest, with rows along another."""
    store, copy = _products(program)[number], fresh_name(f"{factor.tensor.name}_read", program)
    loops = enclosing_loops(program, store)

    def turned(program: Program) -> Outcome:
        loads = (x for x in loads_in(_products(program)[number].store) if x.tensor.name == copy)
        moves = max([loops[along].loop.var in free_variables(i) for i in x.indices] for x in loads)
        return step(permute_axes, copy, *sorted(range(len(moves)), key=moves.__getitem__))(program)

    inside = None if scope is None else loops[scope]
    return seq(step(cache_read, factor.tensor.name, inside, store), turned)(program)


def _cut_from_other_products(nest: Nest) -> Strategy:
    """The registers have room for the sums of one."""
    stores = sites_of(Store, nest.columns)
    earlier = [s for s in stores if s.path < nest.store.path and is_product(s.store)]
    return step(fission, nest.columns, earlier[-1]) if earlier else seq()


def _cut_after(nest: Nest) -> Strategy:
    last = sites_of(Store, nest.terms[0])[-1]
    return seq() if last == sites_of(Store, nest.rows)[-1] else step(fission, nest.rows, last)


def _cut_before(is_deep: bool, nest: Nest) -> Strategy:
    """A deep product adds to its result once a stretch, so that has to be cleared first."""
    first = nest.terms[0] if is_deep else nest.columns
    earlier = [store for store in sites_of(Store, nest.rows) if store.path < first.path]
    return step(fission, nest.rows, earlier[-1]) if earlier else seq()


def _with_own_sums(nest: Nest) -> Strategy:
    names = sorted(tensor.name for tensor in writes(nest.terms[-1].statement) if tensor.shape)
    return seq(*(step(cache_write, name, nest.columns) for name in names))


def _products(program: Program) -> list[Site]:
    return [site for site in sites_of(Store, *top_level(program)) if is_product(site.store)]
