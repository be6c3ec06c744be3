"""From LLVM IR to machine code in this process."""

import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from itertools import count
from typing import Any

import llvmlite.binding as llvm

from loopfold.backends.llvm.targets import Target, host

# Optimising takes a tenth of a millisecond a line. A longer source gets only a quick translation.
_LONGEST_OPTIMISED = 30_000
_LIBRARIES_A_LINKER = 32

_library_numbers = count()
_lock = threading.RLock()
# A child must not inherit a lock from a thread that it does not have. Any thread that frees a
# library takes llvmlite's. A fork takes them last to first.
for _held in (llvm.ffi.lib._lock._lock, _lock):
    os.register_at_fork(
        before=_held.acquire, after_in_parent=_held.release, after_in_child=_held.release
    )


@cache
def _target_machine(target: Target, level: int) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.features, level, reloc="pic", codemodel="small"
    )


@contextmanager
def _optimised(sources: Sequence[str], target: Target, quickly: bool) -> Iterator[tuple[Any, Any]]:
    """One module and its machine. The garbage collector might free a context before its module."""
    source, *others = sources
    quickly = quickly or source.count("\n") > _LONGEST_OPTIMISED
    machine = _target_machine(target, 0 if quickly else 2)
    header = f'target triple = "{target.triple}"\ntarget datalayout = "{machine.target_data}"\n'
    with llvm.create_context() as context, llvm.parse_assembly(header + source, context) as module:
        for other in others:
            module.link_in(llvm.parse_assembly(header + other, context))
        module.verify()
        if not quickly:
            _run_passes(module, machine)
        yield module, machine


def _run_passes(module: Any, machine: Any) -> None:
    options = llvm.create_pipeline_tuning_options(speed_level=1)
    options.loop_vectorization = options.slp_vectorization = False
    options.loop_unrolling = options.loop_interleaving = False
    builder = llvm.create_pass_builder(machine, options)
    passes = builder.getModulePassManager()
    try:
        passes.run(module, builder)
    finally:
        # llvmlite's own `close` finds the wrong `_dispose`, and would leak 60 KB a kernel.
        llvm.newpassmanagers.NewPassManager._dispose(passes)
        passes.detach()


def object_code(source: str, target: Target, *, quickly: bool = False) -> bytes:
    """An object file for any target."""
    with _lock, _optimised([source], target, quickly) as (module, machine):
        return bytes(machine.emit_object(module))


def standalone_object(sources: Sequence[str], target: Target, exports: Mapping[str, str]) -> bytes:
    """An object file that shows a linker nothing but some functions, under new names."""
    with _lock, _optimised(sources, target, quickly=False) as (module, machine):
        values = (*module.functions, *module.global_variables)
        for value in (value for value in values if not value.is_declaration):
            if value.name not in exports:
                value.linkage, value.name = "internal", f"loopfold.{value.name}"
        for old, new in exports.items():
            module.get_function(old).name = new
        return bytes(machine.emit_object(module))


def assembly(source: str, target: Target) -> str:
    """The same code as text."""
    with _lock, _optimised([source], target, quickly=False) as (module, machine):
        return str(machine.emit_assembly(module))


@lru_cache(maxsize=1)
def _linker(generation: int) -> Any:
    """A linker keeps some 8 KB for each library that it ever held, until the last one is gone."""
    return llvm.create_lljit_compiler(_target_machine(host(), 1), use_jit_link=True)


def link(code: bytes, imports: Mapping[str, int], exports: Iterable[str]) -> Any:
    """Load an object file. The result maps exported names to addresses, and owns the code.

    Other symbols come from the process. One that is nowhere raises RuntimeError here, before
    anything runs.
    """
    library = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
    for name, address in imports.items():
        library.import_symbol(name, address)
    for name in exports:
        library.export_symbol(name)
    with _lock:
        number = next(_library_numbers)
        return library.link(_linker(number // _LIBRARIES_A_LINKER), f"loopfold.{number}")
