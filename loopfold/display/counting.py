"""How many loads and stores a program makes, counted without running it."""

from collections.abc import Mapping
from itertools import repeat
from math import prod
from typing import Any, NamedTuple

import numpy as np

from loopfold.adt import Alloc, Const, Expr, Refused, Tensor, Var
from loopfold.backends.sizes import evaluate
from loopfold.display.arguments import ProgramOrResult, as_program, chosen_sizes
from loopfold.display.picture import counted
from loopfold.translators.analyses.accesses import accesses
from loopfold.translators.analyses.footprints import element
from loopfold.translators.analyses.sites import (
    Frame,
    Frames,
    Loop,
    is_while,
    loops_of,
    sites_of,
    top_level,
)
from loopfold.translators.analyses.variables import free_variables, loads_in

DEFAULT_SIZE = 64
_MOST_POINTS = 2**23


class Costs(NamedTuple):
    """What a program asks of memory."""

    loads: int
    stores: int
    temporary_bytes: int

    def __str__(self) -> str:
        return ", ".join(map(counted, self, ("load", "store", "temporary byte")))


def costs(program: ProgramOrResult, sizes: Mapping[str, int] | None = None) -> Costs:
    """The elements that a program loads and stores in one run, and the bytes of its temporaries.

    A size that is not given is 64. These are the program's own accesses, before a backend keeps any
    in registers. Equal loads in one statement count once, a scalar parameter not at all, and a
    library call once for each element. A condition on data counts as letting both branches run.
    Each temporary counts once, at its largest. A While, or a bound that is data, raises `Refused`.

    >>> p = lf.parse("def f(A: InOut[f32[N]]):\\n  for i in range(1, N): A[i] += A[0]").unwrap()
    >>> costs(p, {"N": 100})
    Costs(loads=198, stores=99, temporary_bytes=0)
    """
    program = as_program(program)
    values = chosen_sizes(program, sizes, DEFAULT_SIZE)
    scalars = {p.tensor for p in program.params if p.mode == "in" and not p.tensor.shape}
    sites = top_level(program)
    totals = {False: 0, True: 0}
    runs: dict[tuple[Frames, tuple[Expr, ...]], int] = {}
    for access in accesses(*sites):
        if access.tensor not in scalars:
            key = access.frames, access.tensor.shape if access.indices is None else ()
            if key not in runs:
                over_elements = map(Loop, element(len(key[1])), repeat(Const(0)), key[1])
                runs[key] = _count((*access.frames, *over_elements), values)
            totals[access.writes] += runs[key]
    held = sum(_largest(s.alloc.tensor, s.frames, values) for s in sites_of(Alloc, *sites))
    return Costs(totals[False], totals[True], held)


def _count(frames: Frames, sizes: Mapping[Var, int]) -> int:
    """How many iterations the frames let through."""
    groups = _independent(frames, sizes)
    return prod(int(_points(group, sizes, frozenset())[1].sum()) for group in groups)


def _largest(tensor: Tensor, frames: Frames, sizes: Mapping[Var, int]) -> int:
    used = frozenset(var for size in tensor.shape for var in free_variables(size))
    groups = _independent(frames, sizes)
    linked = [f for group in groups if used & {loop.var for loop in loops_of(group)} for f in group]
    values, weights = _points(tuple(linked), sizes, used)
    elements = np.ones(len(weights), object)
    for size in tensor.shape:
        elements = elements * np.maximum(evaluate(size, values), 0)
    return tensor.dtype.itemsize * int(elements[weights > 0].max(initial=0))


def _reads(frame: Frame) -> frozenset[Var]:
    if isinstance(frame, Loop):
        return free_variables(frame.start) | free_variables(frame.stop)
    return free_variables(frame)


def _independent(frames: Frames, sizes: Mapping[Var, int]) -> list[Frames]:
    """The frames in groups that share no loop variable, so that their counts multiply."""
    groups: list[tuple[set[Var], list[Frame]]] = []
    for frame in frames:
        if is_while(frame):
            raise Refused("the iterations of a While depend on the data")
        if isinstance(frame, Loop) or not loads_in(frame):
            own = {*_reads(frame), *(loop.var for loop in loops_of((frame,)))} - {*sizes}
            linked = [group for group in groups if group[0] & own]
            groups = [group for group in groups if not group[0] & own]
            earlier = [each for _, members in linked for each in members]
            groups.append((own.union(*(names for names, _ in linked)), [*earlier, frame]))
    return [tuple(members) for _, members in groups]


def _points(
    frames: Frames, sizes: Mapping[Var, int], wanted: frozenset[Var]
) -> tuple[dict[Var, Any], Any]:
    """The values of the variables that matter, and how many iterations each point stands for."""
    values: dict[Var, Any] = {var: np.int64(size) for var, size in sizes.items()}
    weights = np.ones(1, np.int64)
    for place, frame in enumerate(frames):
        if not isinstance(frame, Loop):
            weights = weights * evaluate(frame, values)
            continue
        start = np.broadcast_to(evaluate(frame.start, values), weights.shape)
        extents = np.maximum(evaluate(frame.stop, values) - start, 0) * (weights > 0)
        matters = frame.var in wanted.union(*map(_reads, frames[place + 1 :]))
        if extents.sum(dtype=float) > (_MOST_POINTS if matters else 2**62):
            raise Refused("there are too many iterations to count; pass smaller sizes")
        if not matters:
            weights = weights * extents
            continue
        parent = np.repeat(np.arange(len(weights)), extents)
        values = {var: value[parent] if np.ndim(value) else value for var, value in values.items()}
        values[frame.var] = np.arange(len(parent)) + (start + extents - extents.cumsum())[parent]
        weights = weights[parent]
    return values, weights
