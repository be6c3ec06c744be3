"""Which sizes and kinds of value to compare two programs on."""

from collections.abc import Iterator, Sequence
from itertools import combinations, count, cycle
from random import Random
from typing import NamedTuple

import numpy as np

from loopfold.adt import Alloc, Const, Expr, Load, Map, OpCall, Program, Var, postorder

SMALL = 9
_NARROW = {"i8": 2**7, "u8": 2**8, "i16": 2**15, "u16": 2**16}
_SMALL_KINDS = (
    *("whole", "rough", "fractions", "edges", "wide", "rising", "edges", "natural"),
    *("eighths", "edges", "rough", "falling", "wide", "edges", "units"),
)


class Trial(NamedTuple):
    """Sizes to aim for, and a kind of value for `elements`."""

    sizes: dict[str, int]
    kind: str
    passes: int = 0
    """The constant that this trial is the first to go past, if any."""


def small_trials(
    symbols: Sequence[str], largest: int, ramp: int, random: Random
) -> Iterator[Trial]:
    """Every kind of value in turn, at sizes that grow to `largest` over `ramp` trials."""
    for number, kind in zip(count(), cycle(_SMALL_KINDS)):
        most = min(largest, 2 + 2 * number * largest // ramp)
        sizes = {symbol: random.randint(min(1, most), most) for symbol in symbols}
        if symbols and number % 7 == 6:
            sizes[random.choice(symbols)] = random.choice([0, 0, 1])
        yield Trial(sizes, kind)


def large_trials(symbols: Sequence[str], constants: set[int], random: Random) -> Iterator[Trial]:
    """Sizes at and past each constant, the most telling first. All other sizes stay small.

    Rising and falling values make the last element count in a maximum or a minimum.
    """

    def trial(large: Sequence[str], size: int, kind: str, passes: int = 0) -> Trial:
        sizes = {symbol: random.randint(2, 3) for symbol in symbols}
        return Trial(sizes | {symbol: size + n for n, symbol in enumerate(large)}, kind, passes)

    def each_in_turn(chunks: int, tail: int, *kinds: str) -> Iterator[Trial]:
        for kind in kinds:
            for constant in own:
                yield from (trial([s], chunks * constant + tail, kind) for s in symbols)

    own = sorted(constant for constant in constants if constant > 2)
    yield from (trial([s], c + 1, "eighths", passes=c) for c in own for s in symbols)
    yield from each_in_turn(2, 3, "eighths")
    yield from each_in_turn(1, 1, "rising", "falling")
    yield from each_in_turn(1, 0, "rising", "falling")
    groups = [*combinations(symbols, 2), *[symbols] * (len(symbols) > 2)]
    yield from (trial(group, c + 1, "eighths") for c in own for group in groups)
    # A split of a split has chunks of the product of their factors. Powers of two stand for those.
    for bits in sorted({(a * b).bit_length() for a in own for b in own}):
        yield from (trial([symbol], 2**bits + 3, "units") for symbol in symbols)
    yield from each_in_turn(2, 0, "fractions")
    yield from each_in_turn(2, -1, "units", "edges")


def size_constants(program: Program) -> set[int]:
    """The constants that meet a size or a loop variable, which is where behaviour may change."""
    shapes = [n.tensor.shape for n in postorder(program) if isinstance(n, Alloc)]
    shapes += [param.tensor.shape for param in program.params]
    met = [extent for shape in shapes for extent in shape]
    counters: set[Expr] = set()  # Those that depend on a variable, other than through a load.
    for node in postorder(program, *program.assumes, *met):
        match node:
            case Var():
                counters.add(node)
            case Load(_, indices):
                met += indices
            case Map(_, start, stop):
                met += [start, stop]
            case OpCall(op, operands) if counters.intersection(operands):
                counters.add(node)
                met += operands if op not in ("select", "where") else []
                if op in ("left_shift", "right_shift") and isinstance(operands[1], Const):
                    met.append(Const(2 ** min(abs(int(operands[1].value)), 62)))
    values = [each.value for each in met if isinstance(each, Const)]
    return {abs(int(value.real)) for value in values if np.isfinite(float(value.real))}


def narrowings(program: Program) -> set[int]:
    """The sizes at which the program's casts of an i64 to a small type start to wrap."""
    casts = (n for n in postorder(program) if isinstance(n, OpCall) and n.op in _NARROW)
    return {_NARROW[cast.op] for cast in casts if cast.args[0].dtype == "i64"}
