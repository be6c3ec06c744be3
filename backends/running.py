"""`build` and `run`: from a program to a kernel, and to its results."""

import copyreg
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from importlib import import_module
from typing import Any

from loopfold.adt import Program, Refused
from loopfold.adt.program import run_in_place
from loopfold.adt.refusal import accepted, refusing
from loopfold.backends import devices
from loopfold.backends.binder import Binder
from loopfold.backends.calls import check_calls
from loopfold.backends.copies import prepared
from loopfold.backends.kernel import Kernel, with_copies
from loopfold.translators.analyses.verify import verify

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
    on_device = any(map(devices.is_on_device, (*arguments, *keywords.values())))
    with_copies(kernel_for(program, "cuda" if on_device else "llvm"), *arguments, **keywords)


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
    arrays, sizes = bind(*prepared(bind, arguments))
    kernel = compile_program(program)
    try:
        kernel.unchecked(arrays, sizes)
    except Refused:
        raise
    except (IndexError, MemoryError, TypeError, ValueError) as error:  # Calls raise as in NumPy.
        raise Refused(": ".join([*getattr(error, "__notes__", ()), str(error)])) from error
    pairs = zip(program.params, arrays, strict=True)
    return {param.tensor.name: array for param, array in pairs if param.mode != "in"}
