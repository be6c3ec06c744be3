"""Guesses at how long loops are and what they cost. They guide choices, never legality."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import prod

from loopfold.adt import Const, Expr, Load, Map, OpCall, Tensor, Var, fold, postorder
from loopfold.adt.index import terms
from loopfold.adt.memo import memoized
from loopfold.adt.nesting import own_expressions
from loopfold.translators.analyses.sites import Frames, Loop, Site, loops_of, walk
from loopfold.translators.analyses.variables import free_variables
from loopfold.translators.lowering.elementary import EXPANDED, expand_elementary
from loopfold.translators.lowering.work import DIVISIONS, LIBRARY_FUNCTIONS, value_nodes

_LOOPING_COST = 32  # A remainder of floats or a power of integers may take a step for each bit.
_INDEX_ARITHMETIC: Mapping[str, Callable[..., int]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "negative": operator.neg,
    "multiply": operator.mul,
    "minimum": min,
    "maximum": max,
    "floor_divide": lambda a, b: a // (b or 1),
    "remainder": lambda a, b: a % (b or 1),
}


@memoized
def cost(*roots: Expr) -> int:
    """The work of evaluating expressions once. Index arithmetic is free."""
    return sum(map(_additions, value_nodes(*roots)))


def _additions(node: Expr) -> int:
    """How many additions take as long as one node."""
    match node:
        case OpCall(op, operands) if op in EXPANDED and node.dtype.kind == "f":
            # A constant stays, since it may shorten the definition, as in `x ** 2`.
            leaves = (
                x if isinstance(x, Const) else Load(Tensor(f"x{place}", x.dtype))
                for place, x in enumerate(operands)
            )
            return _defined_cost(OpCall(op, tuple(leaves)))
        case OpCall(op) if op in LIBRARY_FUNCTIONS:
            return _LOOPING_COST
        case OpCall("floor_divide" | "remainder") if node.dtype.kind == "f":
            return _LOOPING_COST
        case OpCall():
            return _instruction_cost(node)
    return int(isinstance(node, Load))


@memoized
def _defined_cost(call: OpCall) -> int:
    """The cost of the arithmetic that an elementary function becomes."""
    nodes = postorder(expand_elementary(call))
    return sum(_instruction_cost(node) for node in nodes if isinstance(node, OpCall))


def _instruction_cost(call: OpCall) -> int:
    # A division takes longer the more digits it has to find.
    return max(4, call.dtype.itemsize) if call.op in DIVISIONS else 1


@dataclass(frozen=True, slots=True)
class Estimates:
    """Figures for a program, given likely values of its symbolic sizes."""

    sizes: Mapping[str, int]
    unknown: int = 4096
    """What a size with no hint is taken to be, or a bound that is read from memory."""

    def value(self, index: Expr, frames: Frames = ()) -> int:
        """An index's value halfway through the loops around it."""
        loops = loops_of(frames)

        def combine(node: Expr, operands: list[int]) -> int:
            match node:
                case Const(number) if not isinstance(number, float):
                    return int(number)
                case Var(name):
                    for depth, loop in enumerate(loops):
                        if loop.var is node:
                            ends = (
                                self.value(end, loops[:depth]) for end in (loop.start, loop.stop)
                            )
                            return (sum(ends) - 1) // 2
                    return self.sizes.get(name, self.unknown)
                case OpCall(op) if op in _INDEX_ARITHMETIC:
                    return _INDEX_ARITHMETIC[op](*operands)
            return self.unknown

        return fold(index, combine)

    def extent(self, site: Site) -> int:
        """How many times a loop goes round."""
        assert isinstance(site.statement, Map)
        return self._extent(site.statement, site.frames)

    def runs(self, site: Site) -> int:
        """How many times a statement runs in all."""
        loops = site.loops
        return prod(self._extent(loop, loops[:depth]) for depth, loop in enumerate(loops))

    def work(self, site: Site) -> int:
        """The cost of running a statement once, with all that is inside it."""
        total = sum(self.runs(s) * (1 + cost(*own_expressions(s.statement))) for s in walk(site))
        return total // self.runs(site)

    def nbytes(self, tensor: Tensor) -> int:
        """The size of a tensor."""
        return tensor.dtype.itemsize * prod(self.value(size) for size in tensor.shape)

    def stride(self, tensor: Tensor, indices: tuple[Expr, ...], var: Var) -> int:
        """How many elements an access moves when `var` goes up by one."""
        shape = [self.value(size) for size in tensor.shape]
        strides = [prod(shape[axis + 1 :]) for axis in range(len(shape))]
        if tensor.strides is not None:
            strides = [self.value(stride) for stride in tensor.strides]
        factors = [terms(index).get(var, var in free_variables(index)) for index in indices]
        return abs(sum(factor * stride for factor, stride in zip(factors, strides, strict=True)))

    def _extent(self, loop: Loop | Map, frames: Frames) -> int:
        return max(1, self.value(loop.stop, frames) - self.value(loop.start, frames))
