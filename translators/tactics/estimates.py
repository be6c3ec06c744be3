"""Guesses at how long loops are and what they cost. They guide choices, never legality."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from math import prod

from loopfold.adt import Expr, Load, Stmt, Tensor
from loopfold.adt.index import terms
from loopfold.adt.memo import memoized
from loopfold.adt.nesting import own_expressions
from loopfold.translators.analyses.accesses import Access
from loopfold.translators.analyses.sites import (
    Frames,
    Loop,
    Site,
    framed_bodies,
    is_while,
    loops_of,
)
from loopfold.translators.analyses.trip_counts import typical_value
from loopfold.translators.analyses.variables import free_variables
from loopfold.translators.lowering.work import cost

WHILE_TRIPS = 16


@dataclass(frozen=True, slots=True, eq=False)
class Estimates:
    """Figures for a program, given likely values of its symbolic sizes."""

    sizes: Mapping[str, int]
    unknown: int = 4096
    """What a size with no hint is taken to be, or a bound that is read from memory."""
    limits: Mapping[str, int] = field(default_factory=dict)
    """What some sizes are sure to stay below. Whoever runs the program has to see to that."""

    def value(self, index: Expr, frames: Frames = ()) -> int:
        """An index's value halfway through the loops around it."""
        return typical_value(index, loops_of(frames), self.sizes, self.unknown)

    def extent(self, *loops: Site) -> int:
        """How many times a loop goes round, or a nest of several."""
        return prod(_trips(self, (*site.loops, Loop.of(site.loop))) for site in loops)

    def runs(self, site: Site) -> int:
        """How many times a statement runs in all."""
        loops = tuple(frame for frame in site.frames if isinstance(frame, Loop))
        return prod(_trips(self, loops[: depth + 1]) for depth in range(len(loops)))

    def is_rare(self, site: Site) -> bool:
        """Whether a statement is in a loop that mostly has no iteration, as a tail has."""
        ends = ((loop, site.loops[:depth]) for depth, loop in enumerate(site.loops))
        return any(self.value(x.stop, outer) <= self.value(x.start, outer) for x, outer in ends)

    def work(self, site: Site) -> int:
        """The cost of running a statement once, with all that is inside it."""
        return _work(self, site.statement, site.loops)

    def elements(self, shape: Iterable[Expr], frames: Frames = ()) -> int:
        """The number of elements of a shape, which may depend on the loops among the frames."""
        return prod(self.value(size, frames) for size in shape)

    def nbytes(self, tensor: Tensor, frames: Frames = ()) -> int:
        """The size of a tensor."""
        return tensor.dtype.itemsize * self.elements(tensor.shape, frames)

    def stride(self, access: Access | Load, site: Site) -> int:
        """How many elements an access moves from one iteration of a loop to the next."""
        tensor, indices, var = access.tensor, access.indices, site.loop.var
        if indices is None:  # A Call takes the whole tensor each time.
            return 0
        shape = [self.value(size, site.frames) for size in tensor.shape]
        strides = [prod(shape[axis + 1 :]) for axis in range(len(shape))]
        if tensor.strides is not None:
            strides = [self.value(stride) for stride in tensor.strides]
        factors = [terms(index).get(var, var in free_variables(index)) for index in indices]
        return abs(sum(factor * stride for factor, stride in zip(factors, strides, strict=True)))


@memoized
def _trips(estimates: Estimates, loops: tuple[Loop, ...]) -> int:
    """How often the last of some loops goes round."""
    outer, loop = loops[:-1], loops[-1]
    if is_while(loop):
        return WHILE_TRIPS
    return max(1, estimates.value(loop.stop, outer) - estimates.value(loop.start, outer))


@memoized
def _work(estimates: Estimates, statement: Stmt, loops: tuple[Loop, ...]) -> int:
    total = 1 + cost(*own_expressions(statement))
    for body, frame in framed_bodies(statement):
        inner = (*loops, frame) if isinstance(frame, Loop) else loops
        times = _trips(estimates, inner) if isinstance(frame, Loop) else 1
        total += times * sum(_work(estimates, each, inner) for each in body)
    return total
