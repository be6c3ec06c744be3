"""Which sizes and values to compare two programs on."""

from collections.abc import Iterator, Sequence
from itertools import combinations, count, cycle
from math import prod
from random import Random
from typing import Any, NamedTuple

import numpy as np

from loopfold.adt import Alloc, Const, Expr, Load, Map, OpCall, Program, Var, postorder
from loopfold.testing.argument_generator import filled

SMALL = 9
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
    return {abs(int(value)) for value in values if np.isfinite(float(value))}


def elements(
    generator: Any, shape: Sequence[int], dtype: np.dtype[Any], kind: str, constants: Sequence[Any]
) -> Any:
    """An array of one kind of value. "edges" are the type's own, and those around the constants."""
    is_float, signs = dtype.kind == "f", generator.choice([-1, 1], shape)
    place = np.arange(1, prod(shape) + 1).reshape(shape)
    if kind in ("whole", "natural", "rough"):
        return filled(generator, shape, dtype, kind)  # type: ignore[arg-type]
    if dtype.kind not in "fiu":
        ends = {"rising": place == place.size, "falling": place < place.size}
        return np.array(ends.get(kind, signs > 0), dtype)
    match kind:
        case "eighths":  # None is zero, and long sums of them are exact.
            values = signs * generator.integers(1, 33, shape) / (8 if is_float else 1)
        case "fractions":
            values = generator.standard_normal(shape) * (1 if is_float else 1000)
        case "rising" | "falling":
            values = place * (1 if kind == "rising" else -1) / (8 if is_float else 1)
        case "units" if is_float:  # Long products of these neither overflow nor vanish.
            values = signs * (1 + generator.uniform(-1, 1, shape) / 16)
        case "units":
            values = signs * (2 * generator.integers(0, 4, shape) + 1)
        case "wide" if is_float:
            reach = generator.choice([12, 40, np.finfo(dtype).maxexp - 2])
            values = signs * 2.0 ** generator.uniform(-reach, reach, shape)
        case "wide":
            bits = generator.integers(-(2**63), 2**63, shape)
            values = bits >> generator.integers(0, 48, shape) * generator.integers(0, 2, shape)
        case _:
            values = generator.choice(_edges(dtype, constants, generator), shape)
    return np.asarray(values, None if is_float else np.int64).astype(dtype)


def _edges(dtype: np.dtype[Any], constants: Sequence[Any], generator: Any) -> Any:
    """The type's own edges, or the numbers around the constants, or both."""
    if dtype.kind == "f":
        limits, own = np.finfo(dtype), np.array([0, *constants], float).astype(dtype)
        near = np.hstack([own, own, -own, np.nextafter(own, np.inf), np.nextafter(own, -np.inf)])
        sizes = [0.0, 0.0, 0.5, 1.0, 2.5, np.inf, np.nan, limits.max, limits.smallest_subnormal]
        ends = np.array([sign * size for size in sizes for sign in (1, -1)], dtype)
    else:
        whole = [int(constant) for constant in (0, *constants) if abs(constant) <= 2**64]
        near = _wrapped([each for n in whole for each in (n, n, -n, n - 1, n + 1)])
        half = 2 ** (8 * dtype.itemsize - 1)
        ends = _wrapped([0, 1, -1, half, half - 1, 2**24 + 1, 2**31, 2**53 + 1])
    return (ends, near, np.hstack([ends, near]))[generator.integers(3)]


def _wrapped(integers: Sequence[int]) -> Any:
    return np.array([n % 2**64 for n in integers], np.uint64).view(np.int64)
