"""Arguments in any layout: the copies that a kernel gets in their place."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from loopfold.adt import Param, Refused, Tensor, Var
from loopfold.backends import binder, devices, memory
from loopfold.backends.binder import Binder, Layout
from loopfold.backends.sizes import Equation, Solution, is_known, value_of, values_of
from loopfold.translators.analyses.variables import free_variables
from loopfold.translators.composition import in_order


def prepared(bind: Binder, arguments: Mapping[str, Any]) -> tuple[list[Any], dict[str, int]]:
    """An array for each parameter, a new one if it is written, and every size by name."""
    _check_names(bind, arguments)
    params = bind.program.params
    given = {
        param: binder.as_array(param, arguments[param.tensor.name], bind.on_device)
        for param in params
        if param.tensor.name in arguments
    }
    named = {size.name: arguments[size.name] for size in bind.sizes if size.name in arguments}
    solution = _sizes_from_shapes(bind, given, named)
    uses = Counter(var for param in params for var in _in_strides(param.tensor))
    for param, array in given.items():
        if all(uses[var] == 1 or var in solution.sizes for var in _in_strides(param.tensor)):
            _adopt_strides(param, array, solution)
    arrays = [_laid_out(bind, p.tensor, given.get(p), solution, p.mode == "in") for p in params]
    return arrays, {size.name: value for size, value in solution.sizes.items()}


@contextmanager
def copied_in_and_out(
    bind: Binder, arguments: Sequence[Any], keywords: Mapping[str, Any]
) -> Iterator[tuple[Sequence[Any], Sequence[int]]]:
    """What `bind` gives, with a copy for each array that does not lie as it is declared."""
    params, (values, named) = bind.program.params, in_order(bind.program, arguments, keywords)
    given = {p: binder.as_array(p, x, bind.on_device) for p, x in zip(params, values, strict=True)}
    try:
        arrays, sizes = bind(list(given.values()), named)
    except Refused:
        arrays = None
    if arrays is None:
        for param, array in given.items():
            if param.mode != "in":
                binder.check_writable(param.tensor.name, array)
        binder.check_overlap(params, list(given.values()))
        solution = _sizes_from_shapes(bind, given, named)
        copies = [_laid_out(bind, p.tensor, x, solution, True) for p, x in given.items()]
        arrays, sizes = bind(copies, named)
    try:
        yield arrays, sizes
    finally:
        for (param, array), used in zip(given.items(), arrays, strict=True):
            if param.mode != "in" and used is not array:
                array[...] = used


def _sizes_from_shapes(
    bind: Binder, given: Mapping[Param, Any], named: Mapping[str, Any]
) -> Solution:
    solution = Solution(bind.named_sizes(named))
    solution.solve(
        [e for p, array in given.items() for e in binder.shape_equations(p.tensor, array.shape)]
    )
    strides = binder.stride_symbols(bind.program)
    binder.require_known([size for size in bind.sizes if size not in strides], solution)
    for param, array in given.items():
        binder.check_shape(param.tensor, array.shape, solution)
    return solution


def _check_names(bind: Binder, arguments: Mapping[str, Any]) -> None:
    program = bind.program
    if not isinstance(arguments, Mapping):
        raise Refused(f"the arguments must be a dict by name, not {type(arguments).__name__}")
    names = [param.tensor.name for param in program.params]
    for name in arguments:
        if name not in names and name not in [size.name for size in bind.sizes]:
            raise Refused(f"{program.name}({', '.join(names)}) has no parameter {name!r}")
    for param in program.params:
        if param.mode != "out" and param.tensor.name not in arguments:
            raise Refused(f"{program.name} needs an argument for {param.tensor}")


def _is_addressable(array: Any) -> bool:
    return bool(array.dtype.isnative and devices.is_aligned(array))


def _adopt_strides(param: Param, array: Any, solution: Solution) -> None:
    """Take an input's own strides for its symbols, where that saves a copy."""
    if param.mode != "in" or not _is_addressable(array):
        return
    equations = binder.stride_equations(param.tensor, Layout.of(array))
    trial = Solution(solution.sizes.items())
    trial.solve(equations)
    sizes = trial.sizes
    if all(is_known(s, sizes) and value_of(s, sizes) == found for s, found, _ in equations):
        solution.solve(equations)


def _laid_out(bind: Binder, tensor: Tensor, array: Any, solution: Solution, may_stay: bool) -> Any:
    """The argument itself where it may stay and lies as declared, and otherwise a new array."""
    shape = values_of(tensor.shape, solution.sizes)
    if min(shape, default=0) < 0:
        raise Refused(f"{tensor} would have the shape {shape}{solution.explain(tensor.shape)}")
    layout = Layout(shape, _strides(tensor, shape, solution))
    if may_stay and _is_addressable(array) and Layout.of(array).fits(layout.strides):
        return array
    if layout.may_overlap_itself():
        raise Refused(f"{tensor} cannot be filled, since its strides make elements overlap")
    try:
        fresh = _zeros(tensor, layout, devices.require_cupy() if bind.on_device else np)
    except (MemoryError, ValueError):
        raise Refused(f"{tensor} does not fit in memory{solution.explain(tensor.shape)}") from None
    if array is not None:
        fresh[...] = devices.to_device(array) if bind.on_device else array
    return fresh


def _strides(tensor: Tensor, shape: tuple[int, ...], solution: Solution) -> tuple[int, ...]:
    """The declared strides, with each free symbol chosen to step over what the others cover."""
    if tensor.strides is None:
        return Layout.row_major(shape).strides
    axes = list(zip(tensor.strides, shape, strict=True))
    for stride, _ in reversed(axes):
        known = [(value_of(s, solution.sizes), n) for s, n in axes if is_known(s, solution.sizes)]
        covered = sum(abs(step) * max(extent - 1, 0) for step, extent in known)
        solution.solve([Equation(stride, covered + 1, f"the strides of {tensor.name}")])
    binder.require_known(_in_strides(tensor), solution)
    return values_of(tensor.strides, solution.sizes)


def _in_strides(tensor: Tensor) -> list[Var]:
    return sorted({var for s in tensor.strides or () for var in free_variables(s)}, key=str)


def _zeros(tensor: Tensor, layout: Layout, xp: Any) -> Any:
    dtype = tensor.dtype.numpy
    if layout.fits(Layout.row_major(layout.shape).strides):
        return xp.zeros(layout.shape, dtype)
    return memory.strided(xp.zeros, layout.shape, layout.strides, dtype)
