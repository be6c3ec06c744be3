"""Arrays of the kinds of value that tell programs apart."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from loopfold.testing.expression_generator import LARGEST_WHOLE_INPUT


def elements(
    generator: Any,
    shape: Sequence[int],
    dtype: np.dtype[Any],
    kind: str,
    constants: Sequence[Any] = (),
) -> Any:
    """An array of one kind of value. "edges" are the type's own, and those around the constants."""
    if dtype.kind == "c":
        real = np.finfo(dtype).dtype
        pairs = np.stack([elements(generator, shape, real, kind, constants) for _ in "xy"], -1)
        return pairs.view(dtype)[..., 0]
    is_float, signs = dtype.kind == "f", generator.choice([-1, 1], shape)
    place = np.arange(1, prod(shape) + 1).reshape(shape)
    if dtype.kind not in "fiu":
        ends = {"rising": place == place.size, "falling": place < place.size}
        return np.array(ends.get(kind, signs > 0), dtype)
    match kind:
        case "whole":
            lowest = 0 if dtype.kind == "u" else -LARGEST_WHOLE_INPUT
            values = generator.integers(lowest, LARGEST_WHOLE_INPUT, shape, endpoint=True)
        case "natural":
            highest = generator.integers(1, LARGEST_WHOLE_INPUT, endpoint=True)
            values = generator.integers(0, highest, shape, endpoint=True)
        case "rough":
            values = elements(generator, shape, dtype, "fractions" if is_float else "whole")
            values = values * 10.0 ** generator.integers(-2, 3, shape) if is_float else values
            at_edge = generator.random(shape) < generator.choice([0.0, 0.1, 0.5])
            edges = generator.choice(_own_edges(dtype), shape)
            return np.where(at_edge, edges, values).astype(dtype)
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
            reach = min(generator.choice([12, 40, np.inf]), np.finfo(dtype).maxexp - 2)
            values = signs * 2.0 ** generator.uniform(-reach, reach, shape)
        case "wide":
            bits = generator.integers(-(2**63), 2**63, shape)
            values = bits >> generator.integers(0, 48, shape) * generator.integers(0, 2, shape)
        case _:
            own, near = _own_edges(dtype), _around([0, *constants], dtype)
            edges = (own, near, np.hstack([own, near]))[generator.integers(3)]
            return np.array(generator.choice(edges, shape))
    return np.asarray(values, None if is_float else np.int64).astype(dtype)


def _own_edges(dtype: np.dtype[Any]) -> Any:
    if dtype.kind != "f":
        half = 2 ** (8 * dtype.itemsize - 1)
        return _wrapped([0, 1, -1, half, half - 1, half // 2, 2**24 + 1, 2**31, 2**53 + 1], dtype)
    limits = np.finfo(dtype)
    sizes = [0.0, 0.0, 0.5, 1.0, 2.5, np.inf, np.nan, limits.max, limits.smallest_subnormal]
    return np.array([sign * size for size in sizes for sign in (1, -1)], dtype)


def _around(numbers: Sequence[Any], dtype: np.dtype[Any]) -> Any:
    constants = [n.real for n in numbers] + [n.imag for n in numbers if n.imag]
    if dtype.kind != "f":
        whole = [int(constant) for constant in constants if abs(constant) <= 2**64]
        return _wrapped([each for n in whole for each in (n, n, -n, n - 1, n + 1)], dtype)
    own = np.array(constants, float).astype(dtype)
    return np.hstack([own, own, -own, np.nextafter(own, np.inf), np.nextafter(own, -np.inf)])


def _wrapped(integers: Sequence[int], dtype: np.dtype[Any]) -> Any:
    return np.array([n % 2**64 for n in integers], np.uint64).astype(dtype)
