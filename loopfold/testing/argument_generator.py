"""Random arguments that suit a program's signature and assumptions."""

import ast
from collections.abc import Mapping, Sequence
from random import Random
from typing import Any, Literal

import numpy as np

from loopfold.adt import Program
from loopfold.testing.choices import Choices
from loopfold.testing.expression_generator import LARGEST_WHOLE_INPUT
from loopfold.testing.signature import Signature, evaluate, unknowns

Values = Literal["whole", "natural", "rough"]
_TRIES_FOR_SIZES = 4000


def random_arguments(
    program: Program | str, random: Random, *, values: Values = "whole", max_size: int = 9
) -> dict[str, Any]:
    """What `arguments_for` draws, from a seeded `random.Random` and without Hypothesis."""
    return draw_arguments(Signature.of(str(program)), Choices(random.randrange), values, max_size)


def draw_arguments(
    signature: Signature, choose: Choices, values: Values, max_size: int
) -> dict[str, Any]:
    """The arguments that a sequence of choices stands for."""
    if values not in ("whole", "natural", "rough"):
        raise ValueError(f"values is 'whole', 'natural' or 'rough', not {values!r}")
    sizes = _sizes(signature, choose, max_size)
    generator = np.random.default_rng(choose.below(2**16))
    arguments = {}
    for p in signature.parameters:
        if p.mode != "Out":
            shape = [evaluate(size, sizes) for size in p.shape]
            array = _filled(generator, shape, p.dtype, values)
            array = _restrided(array, p.strides, sizes) if p.strides else array
            arguments[p.name] = array if shape or p.mode == "InOut" else array[()]
    return arguments


def _sizes(signature: Signature, choose: Choices, max_size: int) -> dict[str, int]:
    extents = [size for p in signature.parameters for size in p.shape]
    symbols = sorted({symbol for size in extents for symbol in unknowns(size, {})})
    facts = [fact for fact in signature.assumes if unknowns(fact, {}) <= set(symbols)]
    sizes = {symbol: choose.among([*range(1, max_size + 1), 0]) for symbol in symbols}
    search = Random(repr(sizes))
    for tries in range(_TRIES_FOR_SIZES):
        broken = [fact for fact in facts if not evaluate(fact, sizes)]
        broken += [size for size in extents if evaluate(size, sizes) < 0]
        if not broken:
            return sizes
        culprits = sorted(unknowns(broken[0], {}))
        if not culprits:
            break
        sizes[search.choice(culprits)] = search.randrange(max_size + 2 + tries)
    raise ValueError(f"found no sizes that suit {ast.unparse(broken[0])}")


def _filled(generator: Any, shape: Sequence[int], dtype: np.dtype[Any], values: Values) -> Any:
    lowest = 0 if values == "natural" or dtype.kind in "bu" else -LARGEST_WHOLE_INPUT
    highest = 1 if dtype.kind == "b" else LARGEST_WHOLE_INPUT
    if values == "natural":
        highest = generator.integers(1, highest, endpoint=True)
    array = np.array(generator.integers(lowest, highest, shape, endpoint=True), dtype)
    if values != "rough" or dtype.kind == "b":
        return array
    edges: list[Any]
    if dtype.kind == "f":
        array[...] = generator.standard_normal(shape) * 10.0 ** generator.integers(-2, 3, shape)
        limits = np.finfo(dtype)
        edges = [0.0, -0.0, 1.0, np.inf, -np.inf, np.nan, limits.max, limits.smallest_subnormal]
    else:
        edges = [np.iinfo(dtype).min, np.iinfo(dtype).max, np.iinfo(dtype).max // 2 + 1]
    at_edge = generator.random(shape) < generator.choice([0.0, 0.1, 0.5])
    return np.where(at_edge, generator.choice(np.array(edges, dtype), shape), array)


def _restrided(array: Any, strides: Sequence[ast.expr], sizes: Mapping[str, int]) -> Any:
    """The array's values at the given strides, where a free symbol takes the row-major stride."""
    known = dict(sizes)
    for stride, dense in zip(strides, array.strides, strict=True):
        known |= dict.fromkeys(unknowns(stride, known), dense // array.itemsize)
    steps = [evaluate(stride, known) for stride in strides]
    spans = [step * max(extent - 1, 0) for step, extent in zip(steps, array.shape, strict=True)]
    memory = np.zeros(sum(map(abs, spans)) + 1, array.dtype)
    start = memory[-sum(span for span in spans if span < 0) :]
    view = np.lib.stride_tricks.as_strided(start, array.shape, [s * array.itemsize for s in steps])
    view[...] = array
    return view
