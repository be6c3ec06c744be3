"""Notebook 7: loop order, register tiles and packing."""

from typing import Any

from loopfold.adt import Alloc, Const, Load, Map, Program, Store
from loopfold.exercises.judging import jumping, nest_around, nodes, require, whole_numbers
from loopfold.translators.analyses.trip_counts import trip_count

_REGISTERS, _LANES = 16, 8


def contiguous_inner_loop(result: Program) -> str:
    inner = nodes(Map, result)[0]
    element = jumping(inner)
    require(element is None, f"With {inner.var} innermost, {element} jumps a row at each step.")
    require(inner.kind == "vector", f"The order is right. Now vectorize {inner.var}.")
    require((trip_count(inner) or 0) >= _LANES, f"{inner.var} is too short to fill a vector.")
    return f"Both operands are read along their rows.\n{result}"


def best_tile(height: Any, width: Any) -> str:
    whole_numbers(height, width)
    require(width % _LANES == 0, f"The width is in floats, so it is a multiple of {_LANES}.")
    vectors = width // _LANES
    needed, reuse = _registers(height, vectors), _reuse(height, vectors)
    require(
        needed <= _REGISTERS,
        f"That takes {height * vectors} + {vectors} + 1 = {needed} registers, of {_REGISTERS}.",
    )
    sizes = range(1, _REGISTERS)
    best = max(_reuse(h, v) for h in sizes for v in sizes if _registers(h, v) <= _REGISTERS)
    figures = f"It takes {needed} registers and does {reuse:.2f} multiply-adds a load"
    has_room = min(_registers(height + 1, vectors), _registers(height, vectors + 1)) <= _REGISTERS
    hint = "There is room for a larger tile." if has_room else "Try a squarer tile, in registers."
    require(reuse == best, f"{figures}, but {best:.2f} is possible. {hint}")
    return f"{figures}."


def _registers(height: int, vectors: int) -> int:
    return height * vectors + vectors + 1


def _reuse(height: int, vectors: int) -> float:
    return height * vectors / (height + vectors)


def register_tiled(result: Program) -> str:
    allocs = {alloc.tensor.name: alloc for alloc in nodes(Alloc, result)}
    require(
        "C_write" in allocs and allocs["C_write"].tensor.shape == (Const(4), Const(24)),
        f"There is no C_write of 4 by 24. Tile, and cache_write in the inner tile loop.\n{result}",
    )
    updates = [s for s in nodes(Store, result) if Load(s.tensor, s.indices) in nodes(Load, s)]
    columns, rows, *_ = nest_around(updates[0], result)
    require(
        updates[0].indices == (rows.var, columns.var),
        f"The update's inner loops should be the tile's rows and then its columns.\n{result}",
    )
    require(
        (rows.kind, columns.kind) == ("unrolled", "vector"),
        f"Unroll the update's loop {rows.var}, and vectorize its loop {columns.var}.\n{result}",
    )
    require(
        not any(loop.var.name[0] == "k" for loop in nest_around(allocs["C_write"], result)),
        f"C_write is copied in and out for each k. Make it outside that loop.\n{result}",
    )
    require("B_read" in allocs, f"B is not packed: see cache_read.\n{result}")
    require(
        [loop.var.name for loop in nest_around(allocs["B_read"], result)] == ["j_o"],
        f"To copy each panel just once, make j_o the outermost loop and pack there.\n{result}",
    )
    return f"That is the core of a BLAS.\n{result}"
