"""Vector loops of any extent, as vector loops of a constant width.

    for k in vector(N):            S_lanes = empty(f32[64])
        S[()] += X[k]              ...  # cleared
                                   for k_wide in range(N // 64):
                                       for k in vector(64 * k_wide, 64 * k_wide + 64):
                                           S_lanes[k - 64 * k_wide] += X[k]
                                   ...  # the tail, one register at a time, under `if k < N`
                                   for k_lane in vector(64):
                                       S[()] += S_lanes[k_lane]

A wide step is several registers, which gives a reduction several accumulators and a long chain of
dependent instructions others to overlap with.
"""

from collections.abc import Callable
from typing import NamedTuple

from loopfold.adt import (
    Alloc,
    Const,
    Expr,
    If,
    Load,
    Map,
    OpCall,
    Program,
    Stmt,
    Store,
    Tensor,
    cast,
    index,
)
from loopfold.adt.index import (
    add,
    all_of,
    ceil_divide,
    floor_divide,
    multiply,
    subtract,
)
from loopfold.adt.nesting import allocated
from loopfold.translators.analyses.accesses import reads, writes
from loopfold.translators.analyses.trip_counts import trip_count
from loopfold.translators.analyses.variables import free_variables
from loopfold.translators.lowering.accumulators import (
    Copy,
    Window,
    private_copies,
    redirected,
    reduction_windows,
)
from loopfold.translators.lowering.loop_kinds import constant_bytes
from loopfold.translators.lowering.nests import elements_used, with_steady_bounds
from loopfold.translators.lowering.streams import LONGEST_SHUFFLED_STRIDE
from loopfold.translators.lowering.work import code_size
from loopfold.translators.rewrites.cleanup.guards import conjuncts, narrowed
from loopfold.translators.rewrites.context import rewritten
from loopfold.translators.rewrites.editing.scopes import Names
from loopfold.translators.strategies import bottom_up, rule

_MOST_LANES = 64
_LARGEST_WINDOW_BYTES = 64
# The largest bodies, in instructions, that take four registers at a time, and two.
_SIZE_FOR_FOUR, _SIZE_FOR_TWO = 200, 600
_SIZE_A_LANE = 3  # Of a gather or a scatter, which many processors take lane by lane.


class Registers(NamedTuple):
    """A machine's vector registers."""

    size: int
    """Bytes in each."""
    number: int


def fix_vector_widths(program: Program, registers: Registers) -> Program:
    """Give every vector loop a constant extent of at most a few registers."""
    return rewritten(bottom_up(fix_width(registers, Names(program))), program)


@rule
def fix_width(loop: Map, registers: Registers, names: Names) -> list[Stmt] | None:
    """A vector loop is its wide steps and then its tail"""
    if loop.kind != "vector":
        return None
    return with_steady_bounds(
        loop, names, lambda steady: _fixed(_with_guard_as_bounds(steady), registers, names)
    )


def _fixed(loop: Map, registers: Registers, names: Names) -> list[Stmt]:
    narrow, wide = _widths(loop, registers)
    trips = trip_count(loop)
    if trips is not None and trips < wide:
        wide = 1 << max(trips - 1, 1).bit_length()
    windows = reduction_windows(loop)
    # A large window stays as it is, and each step reduces across its lanes.
    copies = private_copies(filter(_is_small, windows.values()), names, "lanes", wide)

    def step(first: Expr, lanes: int, guarded: bool = False) -> Map:
        body = redirected(loop.body, windows, copies, lambda at: (*at, subtract(loop.var, first)))
        if guarded:
            body = [If(OpCall("less", (loop.var, loop.stop)), body)]
        return Map(loop.var, first, add(first, lanes), "vector", body)

    def steps(hint: str, start: Expr, stop: Expr, lanes: int, guarded: bool = False) -> Map:
        var = names.var(f"{loop.var.name}_{hint}")
        inner = step(add(loop.start, var * lanes), lanes, guarded)
        return Map(var, start, stop, "serial", [inner])

    if trips is None:
        extent = index.maximum(subtract(loop.stop, loop.start), 0)
        whole = floor_divide(extent, wide)
        done = multiply(whole, wide // narrow)
        pieces = [
            steps("wide", Const(0), whole, wide),
            steps("tail", done, ceil_divide(extent, narrow), narrow, guarded=True),
        ]
    else:
        count = trips // wide if trips > wide else 0
        pieces = [steps("wide", Const(0), Const(count), wide)] if count else []
        pieces += _last_steps(step, add(loop.start, count * wide), trips - count * wide, narrow)

    lanes = Map(names.var(f"{loop.var.name}_lane") if copies else loop.var, 0, wide, "vector", ())
    clears: list[Stmt] = []
    for copy in copies.values():
        clear = lanes.with_body([copy.cleared(lanes.var)])
        clears += [Alloc(copy.tensor), *copy.each_position([clear])]
    return [*clears, *pieces, *_merged_or_redone([*copies.values()], loop, lanes, names)]


def _merged_or_redone(copies: list[Copy], loop: Map, lanes: Map, names: Names) -> list[Stmt]:
    """Where the lanes of a sum down columns overflow, run the loop again in order.

    NumPy adds row after row, so that huge terms cancel there which one lane would heap up.
    """
    merges = [statement for copy in copies for statement in _merged(copy, lanes, names)]
    columns = [c for c in copies if c.at and c.window.op == "add" and c.tensor.dtype.kind == "f"]
    updated = (reads(loop) & writes(loop)) - {copy.window.tensor for copy in copies}
    if not columns or updated:
        return merges
    size = names.tensor("size", min(copy.tensor.dtype for copy in columns))
    measured: list[Stmt] = [Alloc(size), Store(size, (), Const(0, size.dtype))]
    for copy in columns:
        share = cast(OpCall("absolute", (copy.tensor[*copy.at, lanes.var],)), size.dtype)
        measured += copy.each_position([lanes.with_body([Store(size, (), size[()] + share)])])
    in_order = loop.with_body(loop.body, "serial")
    return [*measured, If(OpCall("isfinite", (size[()],)), merges, [in_order])]


def _merged(copy: Copy, lanes: Map, names: Names) -> list[Stmt]:
    window, own, at = copy
    if window.certain:
        return copy.each_position([lanes.with_body([window.merge(at, own[*at, lanes.var])])])
    return copy.merged(lanes, names.tensor(f"{window.tensor.name}_total", own.dtype))


def _last_steps(step: Callable[[Expr, int], Map], first: Expr, left: int, narrow: int) -> list[Map]:
    """Whole registers go in powers of two, which need no mask. Anything else is one masked step."""
    if left % narrow:
        return [step(first, left)]
    if not left:
        return []
    lanes = 1 << (left.bit_length() - 1)
    return [step(first, lanes), *_last_steps(step, add(first, lanes), left - lanes, narrow)]


def _is_small(window: Window) -> bool:
    size = constant_bytes(Tensor("window", window.tensor.dtype, window.shape))
    return size is not None and size <= _LARGEST_WINDOW_BYTES


def _widths(loop: Map, registers: Registers) -> tuple[int, int]:
    """The lanes in one register of the loop's widest data, and in a wide step."""
    elements = set(elements_used(loop.body))
    narrow = registers.size // max((e.dtype.itemsize for e in elements), default=8)
    scattered = sum(_is_scattered(element, loop) for element in elements)
    size = (code_size(loop.body) + scattered * narrow * _SIZE_A_LANE) * 32 // registers.number
    together = 4 if size <= _SIZE_FOR_FOUR else 2 if size <= _SIZE_FOR_TWO else 1
    while together > 1 and together * _carried(loop) > registers.number * 3 // 4:
        together //= 2
    return narrow, min(narrow * together, _MOST_LANES)


def _carried(loop: Map) -> int:
    """How many numbers a lane carries through an inner loop. They should stay in registers."""
    own = set(allocated(loop.body))
    inner = (writes(s) & own for s in loop.body if isinstance(s, Map) and s.kind == "serial")
    counts = (sum((constant_bytes(t) or 0) // t.dtype.itemsize for t in each) for each in inner)
    return max(counts, default=0)


def _is_scattered(element: Load, loop: Map) -> bool:
    """Whether the lanes go down a column of rows too long to be shuffled."""
    tensor, outer = element.tensor, element.indices[:-1]
    if tensor.strides or not any(loop.var in free_variables(position) for position in outer):
        return False
    return not 0 < (index.constant(tensor.shape[-1]) or 0) <= LONGEST_SHUFFLED_STRIDE


def _with_guard_as_bounds(loop: Map) -> Map:
    """`for i in vector(n): if a + i < b: ...` need not test each lane: it stops at `b - a`."""
    if len(loop.body) != 1 or not isinstance(guard := loop.body[0], If) or guard.otherwise:
        return loop
    narrower, kept = loop, []
    for condition in conjuncts(guard.cond):
        if found := narrowed(narrower, condition, ()):
            narrower = found
        else:
            kept.append(condition)
    if narrower is loop:
        return loop
    body = [If(all_of(kept), guard.then)] if kept else guard.then
    return _with_guard_as_bounds(narrower.with_body(body))
