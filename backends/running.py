"""`build` and `run`: from a program to a kernel, and to its results."""

import copyreg
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from importlib import import_module
from typing import Any

import numpy as np

from loopfold.adt import Param, Program, Refused, Tensor, Var
from loopfold.adt.program import run_in_place
from loopfold.adt.refusal import accepted, refusing
from loopfold.backends import binder, devices, memory
from loopfold.backends.binder import Binder, Layout
from loopfold.backends.calls import check_calls
from loopfold.backends.kernel import Kernel
from loopfold.backends.sizes import Equation, Solution, is_known, value_of, values_of
from loopfold.translators.analyses.variables import free_variables
from loopfold.translators.analyses.verify import verify
from loopfold.translators.composition import in_order

# Each module has a `compile_program`, and is imported on first use.
BACKENDS = {
    "numpy": "loopfold.backends.evaluator",
    "llvm": "loopfold.backends.llvm",
    "cupy": "loopfold.backends.cupy_evaluator",
    "cuda": "loopfold.backends.cuda",
}
_KERNELS_KEPT = 32


@refusing
def build(program: Program, backend: str) -> Kernel:
    """Verify a program and make it a kernel, which writes its outputs in place."""
    return _compiler(program, backend)(program)


def kernel_for(program: Program, backend: str) -> Kernel:
    """`build`, once for the many calls or pickles that bring the same program."""
    return _built(program, tuple(map(str, program.history)), backend)


@lru_cache(maxsize=_KERNELS_KEPT)
def _built(program: Program, steps: tuple[str, ...], backend: str) -> Kernel:
    return accepted(build(program, backend))


def _pickled(kernel: Kernel) -> tuple[Any, ...]:
    if kernel.backend is None:
        raise TypeError(f"{kernel!r} does not pickle, since no backend built it")
    return kernel_for, (kernel.program, kernel.backend)


copyreg.pickle(Kernel, _pickled)


@run_in_place.register(Program)
def _call(program: Program, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
    """Compile for the arrays' device, and pass a dense copy where the layout asks for one."""
    given, sizes = in_order(program, arguments, keywords)
    kernel = kernel_for(program, "cuda" if any(map(devices.is_on_device, given)) else "llvm")
    params = program.params
    arrays = [binder.as_array(*pair, kernel.on_device) for pair in zip(params, given, strict=True)]
    binder.check_overlap(params, arrays)
    dense = [
        array if param.tensor.strides or array.flags.c_contiguous else array.copy(order="C")
        for param, array in zip(params, arrays, strict=True)
    ]
    try:
        kernel(*dense, **sizes)
    finally:
        for param, array, used in zip(params, arrays, dense, strict=True):
            if param.mode != "in" and used is not array:
                array[...] = used


def _compiler(program: Program, backend: str) -> Callable[[Program], Kernel]:
    if not isinstance(backend, str) or backend not in BACKENDS:
        raise Refused(f"there is no backend {backend!r}; choose from {', '.join(BACKENDS)}")
    check_calls(accepted(verify(program)))
    compile_program: Callable[[Program], Kernel] = import_module(BACKENDS[backend]).compile_program
    return compile_program


@refusing
def run(
    program: Program, arguments: Mapping[str, Any], backend: str = "numpy"
) -> Mapping[str, Any]:
    """Run a program on arguments given by name, and return its Out and InOut arrays, all new.

    The arguments may have any strides and are left as they are. A size that only an Out parameter
    has is given by name among them.
    """
    compile_program = _compiler(program, backend)
    bind = Binder(program, on_device=backend in devices.ON_DEVICE)
    arrays, sizes = bind(*_prepare(bind, arguments))
    kernel = compile_program(program)
    try:
        kernel.unchecked(arrays, sizes)
    except Refused:
        raise
    except (IndexError, MemoryError, TypeError, ValueError) as error:  # Calls raise as in NumPy.
        raise Refused(": ".join([*getattr(error, "__notes__", ()), str(error)])) from error
    pairs = zip(program.params, arrays, strict=True)
    return {param.tensor.name: array for param, array in pairs if param.mode != "in"}


def _prepare(bind: Binder, arguments: Mapping[str, Any]) -> tuple[list[Any], dict[str, int]]:
    """An array in the declared layout for each parameter, and every size by name."""
    program, xp = bind.program, devices.require_cupy() if bind.on_device else np
    _check_names(bind, arguments)
    given = {
        param: binder.as_array(param, arguments[param.tensor.name], bind.on_device)
        for param in program.params
        if param.tensor.name in arguments
    }
    named = {size.name: arguments[size.name] for size in bind.sizes if size.name in arguments}
    solution = Solution(bind.named_sizes(named))
    solution.solve(
        [e for p, array in given.items() for e in binder.shape_equations(p.tensor, array.shape)]
    )
    strides = binder.stride_symbols(program)
    binder.require_known([size for size in bind.sizes if size not in strides], solution)
    for param, array in given.items():
        binder.check_shape(param.tensor, array.shape, solution)
    uses = Counter(var for param in program.params for var in _in_strides(param.tensor))
    for param, array in given.items():
        if all(uses[var] == 1 or var in solution.sizes for var in _in_strides(param.tensor)):
            _adopt_strides(param, array, solution)
    arrays = [_laid_out(param, given.get(param), solution, xp) for param in program.params]
    return arrays, {size.name: value for size, value in solution.sizes.items()}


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


def _is_readable_in_place(param: Param, array: Any) -> bool:
    return bool(param.mode == "in" and array.dtype.isnative and devices.is_aligned(array))


def _adopt_strides(param: Param, array: Any, solution: Solution) -> None:
    """Take an input's own strides for its symbols, where that saves a copy."""
    if not _is_readable_in_place(param, array):
        return
    equations = binder.stride_equations(param.tensor, Layout.of(array))
    trial = Solution(solution.sizes.items())
    trial.solve(equations)
    sizes = trial.sizes
    if all(is_known(s, sizes) and value_of(s, sizes) == found for s, found, _ in equations):
        solution.solve(equations)


def _laid_out(param: Param, array: Any, solution: Solution, xp: Any) -> Any:
    """The argument itself where it can be read as it lies, and otherwise a new array."""
    tensor = param.tensor
    shape = values_of(tensor.shape, solution.sizes)
    if min(shape, default=0) < 0:
        raise Refused(f"{tensor} would have the shape {shape}{solution.explain(tensor.shape)}")
    layout = Layout(shape, _strides(tensor, shape, solution))
    if _is_readable_in_place(param, array) and Layout.of(array).fits(layout.strides):
        return array
    if layout.may_overlap_itself():
        raise Refused(f"{tensor} cannot be filled, since its strides make elements overlap")
    try:
        fresh = _zeros(tensor, layout, xp)
    except (MemoryError, ValueError):
        raise Refused(f"{tensor} does not fit in memory{solution.explain(tensor.shape)}") from None
    if array is not None:
        fresh[...] = array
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
