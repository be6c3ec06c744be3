"""What a `for` runs over, as ranges of integers and the item at each."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from loopfold.adt import Const, Expr, index
from loopfold.tracing.control.growing import Growing
from loopfold.tracing.known_functions import unwrapped
from loopfold.tracing.recording import Recording
from loopfold.tracing.sizes import ZERO
from loopfold.tracing.symbolic_numbers import Number, as_size, number, varies
from loopfold.tracing.tracer import Tracer

ITERABLES = (range, enumerate, zip, reversed, np.ndindex, itertools.product)


@dataclass(frozen=True, slots=True)
class Iteration:
    """A call of one of the `ITERABLES` in the head of a loop, which has not been made yet."""

    function: Any
    args: tuple[Any, ...]
    options: dict[str, Any]


class Steps(NamedTuple):
    """A nest of counted loops, and the item for the steps that each has taken so far."""

    counts: tuple[Expr, ...]
    """A negative one means none."""
    item: Callable[..., Any]
    first: Expr = ZERO
    """Where the variable starts, so that it reads as the user's does."""

    def constant_count(self) -> int | None:
        """How many steps there are in all, if every call has as many."""
        counts = [max(int(n.value), 0) for n in self.counts if isinstance(n, Const)]
        return math.prod(counts) if counts and len(counts) == len(self.counts) else None

    def after_the_first(self) -> "Steps":
        """The other steps of a single loop."""
        counts = tuple(index.subtract(count, 1) for count in self.counts)
        return Steps(counts, lambda *at: self.item(*(k + 1 for k in at)), index.add(self.first, 1))


FOREVER = Steps((), lambda: None)


def made(iterable: Any) -> Any:
    """The real thing."""
    if type(iterable) is not Iteration:
        return iterable
    return iterable.function(*map(made, iterable.args), **iterable.options)


def uses_up(iterable: Any) -> bool:
    """Whether the function could tell how many items a loop took."""
    if type(iterable) is Iteration:
        return any(map(uses_up, iterable.args))
    return issubclass(type(iterable), Iterator)


def steps_of(recording: Recording, iterable: Any) -> Steps | None:
    """None for an iterable that only Python can go through."""
    symbols = recording.symbols
    if type(iterable) is range:
        return _range(recording, iterable.start, iterable.stop, iterable.step)
    if type(iterable) is Tracer and iterable.ndim:
        return Steps((as_size(iterable.shape[0]),), iterable.__getitem__)
    if type(iterable) is Growing:
        return Steps((as_size(iterable.length()),), iterable.__getitem__)
    if type(iterable) is not Iteration:
        rows: Steps | None = recording.flow.rows_of(iterable)
        return rows
    function, args, options = unwrapped(iterable.function), iterable.args, iterable.options
    if function is range and 1 <= len(args) <= 3 and not options:
        return _range(recording, *((0, *args) if len(args) == 1 else args))
    if function is np.ndindex and not options:
        shape = args[0] if [*map(type, args)] == [tuple] else args
        sizes = [recording.flow.integer(size) for size in shape]
        fits = sizes and all(
            isinstance(n, int) and symbols.expect_at_least(as_size(n), 0) for n in sizes
        )
        return Steps(tuple(map(as_size, sizes)), lambda *at: at) if fits else None
    sources = args[:1] if function is enumerate else args
    parts = [s for s in (steps_of(recording, each) for each in sources) if s and len(s.counts) == 1]
    if not parts or len(parts) < len(sources):
        return None
    counts, item = tuple(part.counts[0] for part in parts), parts[0].item
    if function is enumerate and len(args) + len(options) <= 2 and {*options} <= {"start"}:
        start = recording.flow.integer((*args[1:], *options.values(), 0)[0])
        return Steps(counts, lambda k: (start + k, item(k))) if isinstance(start, int) else None
    if function is reversed and len(args) == 1 and not options:
        if _function_of(args[0]) not in (None, range):
            return None
        return Steps(counts, lambda k: item(number(symbols, counts[0]) - 1 - k))
    if function is zip and {*options} <= {"strict"}:
        if options.get("strict") and not all(symbols.expect_equal(counts[0], n) for n in counts):
            return None
        return Steps((reduce(symbols.smaller, counts),), lambda k: tuple(p.item(k) for p in parts))
    are_ranges = all(type(x) is range or _function_of(x) is range for x in args)
    if function is itertools.product and are_ranges and not options:
        return Steps(counts, lambda *at: tuple(p.item(k) for p, k in zip(parts, at, strict=True)))
    return None


def _function_of(iterable: Any) -> Any:
    return iterable.function if type(iterable) is Iteration else None


def _range(recording: Recording, *given: Any) -> Steps | None:
    symbols, bounds = recording.symbols, [recording.flow.integer(x) for x in (*given, 1)[:3]]
    if not all(
        isinstance(x, int) if type(x) is Number else type(x) is int and abs(x) <= 2**40
        for x in bounds
    ):
        return None
    start, stop, step = (number(symbols, recording.moderate(as_size(x))) for x in bounds)
    if varies(step):
        symbols.expect_at_least(as_size(abs(step)), 1)
    elif step == 0:
        return None
    if type(step) is int and step == 1:
        count = index.subtract(as_size(stop), as_size(start))
        return Steps((count,), lambda k: start + k, as_size(start))
    span, stride = (stop - start, step) if varies(step) or step > 0 else (start - stop, -step)
    count = -(-span // stride) if varies(step) else (span + stride - 1) // stride
    return Steps((recording.moderate(as_size(count)),), lambda k: start + step * k)
