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

from collections.abc import Callable, Mapping
from typing import NamedTuple

from loopfold.adt import (
    Alloc,
    Const,
    DType,
    Expr,
    If,
    Load,
    Map,
    OpCall,
    Program,
    Stmt,
    Store,
    Tensor,
    Var,
    cast,
    index,
    postorder,
)
from loopfold.adt.index import (
    add,
    all_of,
    ceil_divide,
    floor_divide,
    is_small_sum,
    multiply,
    subtract,
    terms,
)
from loopfold.translators.analyses.accesses import reads, writes
from loopfold.translators.analyses.trip_counts import trip_count
from loopfold.translators.lowering.accumulators import Window, redirected, reduction_windows
from loopfold.translators.lowering.loop_kinds import constant_bytes
from loopfold.translators.lowering.names import Names
from loopfold.translators.lowering.nests import (
    elements_used,
    replace_statements,
    with_steady_bounds,
)
from loopfold.translators.lowering.work import code_size

_MOST_LANES = 64
_LARGEST_WINDOW_BYTES = 64
# The largest bodies, in instructions, that take four registers at a time, and two.
_SIZE_FOR_FOUR, _SIZE_FOR_TWO = 200, 600


class Registers(NamedTuple):
    """A machine's vector registers."""

    size: int
    """Bytes in each."""
    number: int


def fix_vector_widths(program: Program, registers: Registers) -> Program:
    """Give every vector loop a constant extent of at most a few registers."""
    names = Names(program)

    def split(loop: Stmt) -> list[Stmt] | None:
        if not (isinstance(loop, Map) and loop.kind == "vector"):
            return None
        return with_steady_bounds(
            loop, names, lambda steady: _fixed(_with_guard_as_bounds(steady), registers, names)
        )

    return program.with_body(replace_statements(program.body, split))


def _fixed(loop: Map, registers: Registers, names: Names) -> list[Stmt]:
    narrow, wide = _widths(loop, registers)
    trips = trip_count(loop)
    if trips is not None and trips < wide:
        wide = 1 << max(trips - 1, 1).bit_length()
    windows = reduction_windows(loop)
    # A large window stays as it is, and each step reduces across its lanes.
    copies = {
        window: Tensor(
            names.fresh(f"{window.tensor.name}_lanes"),
            window.tensor.dtype,
            (*window.shape, Const(wide)),
        )
        for window in dict.fromkeys(windows.values())
        if _is_small(window)
    }

    def step(first: Expr, lanes: int, guarded: bool = False) -> Map:
        body = redirected(loop.body, windows, copies, (subtract(loop.var, first),))
        if guarded:
            body = [If(OpCall("less", (loop.var, loop.stop)), body)]
        return Map(loop.var, first, add(first, lanes), "vector", body)

    def steps(hint: str, start: Expr, stop: Expr, lanes: int, guarded: bool = False) -> Map:
        var = names.var(f"{loop.var.name}_{hint}")
        inner = step(add(loop.start, multiply(var, lanes)), lanes, guarded)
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

    lane = names.var(f"{loop.var.name}_lane") if copies else loop.var
    clears = [s for w, copy in copies.items() for s in _cleared(w, copy, lane, names)]
    merges = [s for w, copy in copies.items() for s in _merged(w, copy, lane, names)]
    return [*clears, *pieces, *_unless_overflowed(merges, loop, copies, lane, names)]


def _unless_overflowed(
    merges: list[Stmt], loop: Map, copies: Mapping[Window, Tensor], lane: Var, names: Names
) -> list[Stmt]:
    """Where the lanes of a sum down columns overflow, run the loop again in order.

    NumPy adds row after row, so that huge terms cancel there which one lane would heap up.
    """
    columns = [w for w in copies if w.shape and w.op == "add" and w.tensor.dtype.kind == "f"]
    updated = (reads(loop) & writes(loop)) - {window.tensor for window in copies}
    if not columns or updated:
        return merges
    size = Load(Tensor(names.fresh("size"), min(window.tensor.dtype for window in columns)))
    measured: list[Stmt] = [Alloc(size.tensor), Store(size.tensor, (), Const(0, size.dtype))]
    for window in columns:

        def measure(at: tuple[Expr, ...], copy: Tensor = copies[window]) -> list[Stmt]:
            share = cast(OpCall("absolute", (Load(copy, (*at, lane)),)), size.dtype)
            more = Store(size.tensor, (), OpCall("add", (size, share)))
            return [Map(lane, 0, copy.shape[-1], "vector", [more])]

        measured += window.each_position(names, measure)
    in_order = Map(loop.var, loop.start, loop.stop, "serial", loop.body)
    return [*measured, If(OpCall("isfinite", (size,)), merges, [in_order])]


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


def _cleared(window: Window, copy: Tensor, lane: Var, names: Names) -> list[Stmt]:
    def clear(at: tuple[Expr, ...]) -> list[Stmt]:
        return [Map(lane, 0, copy.shape[-1], "vector", [Store(copy, (*at, lane), window.identity)])]

    return [Alloc(copy), *window.each_position(names, clear)]


def _merged(window: Window, copy: Tensor, lane: Var, names: Names) -> list[Stmt]:
    def merge(at: tuple[Expr, ...]) -> list[Stmt]:
        share = Load(copy, (*at, lane))
        if window.certain:
            return [Map(lane, 0, copy.shape[-1], "vector", [window.merge(at, share)])]
        total = Tensor(names.fresh(f"{window.tensor.name}_total"), copy.dtype)
        return [
            Alloc(total),
            Store(total, (), window.identity),
            Map(lane, 0, copy.shape[-1], "vector", [window.update(total, (), share)]),
            window.merge(at, Load(total)),
        ]

    return window.each_position(names, merge)


def _widths(loop: Map, registers: Registers) -> tuple[int, int]:
    """The lanes in one register of the loop's widest data, and in a wide step."""
    narrow = registers.size // max((e.dtype.itemsize for e in elements_used(loop.body)), default=8)
    size = code_size(loop.body) * 32 // registers.number
    together = 4 if size <= _SIZE_FOR_FOUR else 2 if size <= _SIZE_FOR_TWO else 1
    return narrow, min(narrow * together, _MOST_LANES)


def _with_guard_as_bounds(loop: Map) -> Map:
    """`for i in vector(n): if a + i < b: ...` need not test each lane: it stops at `b - a`."""
    if len(loop.body) != 1 or not isinstance(guard := loop.body[0], If) or guard.otherwise:
        return loop
    start, stop, kept = loop.start, loop.stop, []
    for condition in postorder(guard.cond, below=_conjuncts):
        if _conjuncts(condition):
            continue
        slack = _slack(condition)
        match slack and terms(slack).get(loop.var):
            case -1 if slack:
                stop = index.minimum(stop, add(slack, loop.var, 1))
            case 1 if slack:
                start = index.maximum(start, subtract(loop.var, slack))
            case _:
                kept.append(condition)
    if start is loop.start and stop is loop.stop:
        return loop
    body = [If(all_of(kept), guard.then)] if kept else guard.then
    return _with_guard_as_bounds(Map(loop.var, start, stop, loop.kind, body))


def _conjuncts(condition: Expr) -> tuple[Expr, ...]:
    joins = isinstance(condition, OpCall) and condition.op in ("and", "logical_and")
    return condition.children() if joins else ()


def _slack(condition: Expr) -> Expr | None:
    """A sum of variables, too small to wrap, that is at least zero just where a condition holds."""
    match condition:
        case OpCall("less" | "less_equal" as op, (low, high)) | OpCall(
            "greater" | "greater_equal" as op, (high, low)
        ) if low.dtype is DType.I64:
            slack = subtract(high, low if op.endswith("equal") else add(low, 1))
            return slack if all(map(is_small_sum, (low, high, slack))) else None
    return None
