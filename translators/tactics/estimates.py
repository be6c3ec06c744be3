"""Guesses at how long loops are and what they cost. They guide choices, never legality."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod

from loopfold.adt import Expr, Load, Map, Tensor
from loopfold.adt.index import terms
from loopfold.adt.nesting import own_expressions
from loopfold.translators.analyses.accesses import Access
from loopfold.translators.analyses.sites import Frames, Loop, Site, loops_of, walk
from loopfold.translators.analyses.trip_counts import typical_value
from loopfold.translators.analyses.variables import free_variables
from loopfold.translators.lowering.work import cost


@dataclass(frozen=True, slots=True)
class Estimates:
    """Figures for a program, given likely values of its symbolic sizes."""

    sizes: Mapping[str, int]
    unknown: int = 4096
    """What a size with no hint is taken to be, or a bound that is read from memory."""

    def value(self, index: Expr, frames: Frames = ()) -> int:
        """An index's value halfway through the loops around it."""
        return typical_value(index, loops_of(frames), self.sizes, self.unknown)

    def extent(self, site: Site) -> int:
        """How many times a loop goes round."""
        return self._extent(site.loop, site.frames)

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

    def stride(self, access: Access | Load, site: Site) -> int:
        """How many elements an access moves from one iteration of a loop to the next."""
        tensor, indices, var = access.tensor, access.indices or (), site.loop.var
        shape = [self.value(size) for size in tensor.shape]
        strides = [prod(shape[axis + 1 :]) for axis in range(len(shape))]
        if tensor.strides is not None:
            strides = [self.value(stride) for stride in tensor.strides]
        factors = [terms(index).get(var, var in free_variables(index)) for index in indices]
        return abs(sum(factor * stride for factor, stride in zip(factors, strides, strict=True)))

    def _extent(self, loop: Loop | Map, frames: Frames) -> int:
        return max(1, self.value(loop.stop, frames) - self.value(loop.start, frames))
