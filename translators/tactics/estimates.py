"""Guesses at how long loops are and what they cost. They guide choices, never legality."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from math import prod

from loopfold.adt import Const, Expr, Load, Map, OpCall, Tensor, Var, fold, postorder
from loopfold.adt.index import terms
from loopfold.translators.analyses.accesses import own_expressions
from loopfold.translators.analyses.sites import Frames, Loop, Site, loops_of, walk
from loopfold.translators.analyses.variables import free_variables
from loopfold.translators.lowering.work import LIBRARY_FUNCTIONS

# In additions. A load or any other operator counts as one.
_COSTS = {
    **dict.fromkeys(["divide", "sqrt", "floor_divide", "remainder", "fmod"], 4),
    **dict.fromkeys(LIBRARY_FUNCTIONS, 16),
}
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


@lru_cache(maxsize=4096)
def cost(*roots: Expr) -> int:
    """The work of evaluating expressions once. Index arithmetic is free."""
    nodes = postorder(*roots, below=lambda node: () if isinstance(node, Load) else node.children())
    operations = (node for node in nodes if isinstance(node, Load | OpCall))
    return sum(_COSTS.get(n.op, 1) if isinstance(n, OpCall) else 1 for n in operations)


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
