"""Whether a call's sizes could make an index, a size or a loop's end wrap.

These are left unchecked in the program, so that the other analyses can read them.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from loopfold.adt import (
    Alloc,
    Const,
    DType,
    Expr,
    Load,
    Map,
    OpCall,
    Program,
    Store,
    Var,
    fold,
    postorder,
)
from loopfold.adt.index import operands_of, polynomial_operands
from loopfold.adt.intervals import POLYNOMIAL, Interval, exact_intervals, loop_intervals
from loopfold.adt.nesting import own_expressions
from loopfold.adt.tree import with_children
from loopfold.translators.analyses.sites import Loop, top_level, walk

_GROWING = (*POLYNOMIAL, "power", "left_shift")
_BOUNDED = (*_GROWING, "floor_divide", "remainder", "minimum", "maximum")


class Positions(NamedTuple):
    """Expressions that must not wrap, and the loops around them."""

    parts: tuple[Expr, ...]
    loops: tuple[Loop, ...] = ()

    def outgrown_at(self, sizes: Mapping[Var, int]) -> Iterator[Expr]:
        """The parts that may wrap. An absent size is a usual one."""
        loops = ((var, _of_sizes(start), _of_sizes(stop)) for var, start, stop in self.loops)
        known = loop_intervals(loops, {var: Interval(size, size) for var, size in sizes.items()})
        formulas = {part: _of_sizes(part) for part in self.parts}
        exact = exact_intervals(list(formulas.values()), known)
        return (part for part, formula in formulas.items() if not exact[formula].fits(DType.I64))


def doubtful_positions(program: Program) -> list[Positions]:
    """The positions that need a look at each call."""
    tensors = [param.tensor for param in program.params]
    sizes = [size for tensor in tensors for size in (*tensor.shape, *(tensor.strides or ()))]
    inside_loops: dict[tuple[Loop, ...], list[Expr]] = {(): [*postorder(*sizes, *program.assumes)]}
    for site in walk(*top_level(program)):
        parts = inside_loops.setdefault(site.loops, [])
        for node in (site.statement, *postorder(*own_expressions(site.statement))):
            match node:
                case Load(_, indices) | Store(_, indices):
                    parts += postorder(*indices, below=polynomial_operands)
                case Map(stop=stop):
                    parts += postorder(stop, below=polynomial_operands)
                case Alloc(tensor):
                    parts += postorder(*tensor.shape)
    found = [
        Positions(tuple(dict.fromkeys(filter(_can_grow, parts))), loops)
        for loops, parts in inside_loops.items()
    ]
    return [each for each in found if each.parts and list(each.outgrown_at({}))]


def _can_grow(node: Expr) -> bool:
    return isinstance(node, OpCall) and node.op in _GROWING and node.dtype is DType.I64


def _of_sizes(position: Expr) -> Expr:
    """The position with 0 for each part that the sizes do not bound, such as a load."""

    def rebuilt(node: Expr, args: list[Expr]) -> Expr:
        if args:
            return with_children(node, args)
        return node if isinstance(node, Const | Var) else Const(0)

    return fold(position, rebuilt, below=operands_of(*_BOUNDED))
