"""Carrying out a plan on a device.

The host waits for the device only to read a bound or a condition of its own, or a fault.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache, partial
from math import prod
from typing import Any, NamedTuple, assert_never

import numpy as np

from loopfold.adt import (
    Alloc,
    Body,
    Call,
    Const,
    Expr,
    If,
    Load,
    Map,
    Program,
    Tensor,
    Var,
    While,
    fold,
)
from loopfold.adt.tree import with_children
from loopfold.backends.cuda.device import CupyDevice, Device
from loopfold.backends.cuda.generator import Signature
from loopfold.backends.cuda.prelude import UNALIGNED
from loopfold.backends.sizes import value_of, values_of
from loopfold.backends.stored_arrays import as_stored
from loopfold.translators.analyses.accesses import writes
from loopfold.translators.analyses.variables import sizes_of
from loopfold.translators.lowering.checks import NO_FAULT
from loopfold.translators.lowering.gpu.plan import LARGEST_GRID, Launch, OnHost, Plan, Step
from loopfold.translators.lowering.gpu.storage import ALIGNMENT
from loopfold.translators.lowering.lazy_branches import as_guarded_load, operands

# Where each block needs scratch, there are fewer blocks, and each does more.
_MOST_SCRATCH_BYTES, _MOST_BLOCKS_WITH_SCRATCH = 2**28, 2048
_NULL = np.uint64(0)


class _Run(NamedTuple):
    device: Device
    arrays: dict[Tensor, Any]
    sizes: dict[Var, int]


class Launcher:
    """What a Kernel calls once its arguments are checked."""

    def __init__(
        self, program: Program, plan: Plan, source: str, signatures: Mapping[Launch, Signature]
    ) -> None:
        self._params, self._sizes = program.params, sizes_of(program)
        self._plan, self._source, self._signatures = plan, source, signatures
        self._written = {launch: writes(Body(launch.body)) for launch in signatures}
        self._functions: dict[tuple[Any, bool], Mapping[Launch, Any]] = {}
        """By device, and by whether the arrays are aligned."""
        self._geometry = lru_cache(maxsize=256)(partial(_geometry, signatures))

    def __call__(self, arrays: Sequence[Any], sizes: Sequence[int]) -> None:
        self.run(CupyDevice(), arrays, sizes)

    def run(self, device: Device, arrays: Sequence[Any], sizes: Sequence[int]) -> None:
        """Launch the kernels on a device that holds the arrays."""
        run = _Run(device, {}, dict(zip(self._sizes, map(int, sizes), strict=True)))
        lowered = self._plan.program.params[: len(arrays)]
        for declared, param, array in zip(self._params, lowered, arrays, strict=True):
            dtype = declared.tensor.dtype
            array = device.argument(param.tensor.name, array, dtype)
            run.arrays[param.tensor] = as_stored(array, dtype)
        report = self._plan.report
        if report is not None:
            run.arrays[report] = device.empty((), report.dtype)
        self._steps(self._plan.steps, run)
        if report is not None and (code := device.read(run.arrays[report], ())) != NO_FAULT.value:
            error, message = self._plan.faults[code]
            raise error(message)

    def _steps(self, steps: Iterable[Step], run: _Run) -> None:
        device, arrays, sizes = run
        temporaries = []
        for step in steps:
            match step:
                case Launch():
                    self._launch(step, run)
                case Alloc(tensor):
                    shape = tuple(max(size, 0) for size in values_of(tensor.shape, sizes))
                    arrays[tensor] = device.empty(shape, tensor.dtype)
                    temporaries.append(tensor)
                case Call(_, inputs, outputs):
                    device.call(step, [arrays[t] for t in inputs], [arrays[t] for t in outputs])
                case OnHost():
                    self._on_host(step, run)
                case _:
                    assert_never(step)
        # The pool gives freed memory only to later work on the same stream.
        for tensor in temporaries:
            del arrays[tensor]

    def _on_host(self, step: OnHost, run: _Run) -> None:
        header, bodies, sizes = step.header, step.bodies, run.sizes
        match header:
            case Map(var, start, stop):
                for sizes[var] in range(_read(start, run), _read(stop, run)):
                    self._steps(bodies[0], run)
            case While(cond):
                while _read(cond, run):
                    self._steps(bodies[0], run)
            case If(cond):
                self._steps(bodies[0 if _read(cond, run) else 1], run)
            case _:
                assert_never(header)

    def _launch(self, launch: Launch, run: _Run) -> None:
        device, arrays, sizes = run
        signature = self._signatures[launch]
        grid, scratch, values = self._geometry(launch, tuple([sizes[v] for v in signature.sizes]))
        if 0 in grid or not any(arrays[tensor].size for tensor in self._written[launch]):
            return
        arguments = [arrays[tensor] for tensor in signature.arrays]
        for tensor in signature.numbers:
            number, zero = arrays[tensor], tensor.dtype.numpy.type(0)
            arguments += [_NULL, number] if isinstance(number, np.generic) else [number, zero]
        for tensor, elements in zip(signature.scratch, scratch, strict=True):
            arguments.append(device.empty((elements,), tensor.dtype))
        aligned = not any(device.address(arrays[t]) % ALIGNMENT for t in signature.packed)
        functions = self._functions.get((device.id, aligned)) or self._load(device, aligned)
        functions[launch](grid, launch.block, (*arguments, *values))

    def _load(self, device: Device, aligned: bool) -> Mapping[Launch, Any]:
        named = device.load(self._source, [] if aligned else [UNALIGNED])
        functions = {launch: named(s.name) for launch, s in self._signatures.items()}
        self._functions[device.id, aligned] = functions
        return functions


def _geometry(
    signatures: Mapping[Launch, Signature], launch: Launch, values: tuple[int, ...]
) -> tuple[tuple[int, ...], list[int], list[np.int64]]:
    """A grid within CUDA's limits, the elements of each scratch array for it, and the sizes."""
    signature = signatures[launch]
    sizes = dict(zip(signature.sizes, values, strict=True))
    wanted = zip(values_of(launch.grid, sizes), LARGEST_GRID, strict=True)
    grid = [max(0, min(extent, limit)) for extent, limit in wanted]
    each = {tensor: value_of(elements, sizes) for tensor, elements in signature.scratch.items()}
    if each and 0 not in grid:
        nbytes = sum(elements * tensor.dtype.itemsize for tensor, elements in each.items())
        room = max(1, min(_MOST_BLOCKS_WITH_SCRATCH, _MOST_SCRATCH_BYTES // max(nbytes, 1)))
        for axis, extent in enumerate(grid):
            grid[axis] = min(extent, room)
            room //= grid[axis]
    scratch = [elements * prod(grid) for elements in each.values()]
    return tuple(grid), scratch, list(map(np.int64, values))


def _read(expression: Expr, run: _Run) -> Any:
    """The value of an expression, with each element that it loads copied from the device."""

    def element(load: Load, indices: Sequence[Const]) -> Const:
        place = tuple(int(index.value) for index in indices)
        return Const(run.device.read(run.arrays[load.tensor], place), load.dtype)

    def combine(node: Expr, parts: list[Const]) -> Const:
        if guarded := as_guarded_load(node):
            return element(guarded[1], parts[1:]) if parts[0].value else guarded[2]
        if isinstance(node, Load):
            return element(node, parts)
        return Const(value_of(with_children(node, parts), run.sizes), node.dtype)

    return fold(expression, combine, below=operands).value
