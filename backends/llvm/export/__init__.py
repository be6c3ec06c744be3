"""A program as an object file and a C header, which need no Python."""

from pathlib import Path

from loopfold.adt import Call, Program, Refused
from loopfold.adt.nesting import statements_in
from loopfold.backends.llvm.export.entry import C_ENTRY, entry_source
from loopfold.backends.llvm.export.header import header
from loopfold.backends.llvm.export.names import function_name
from loopfold.backends.llvm.generator import generate
from loopfold.backends.llvm.native import standalone_object
from loopfold.backends.llvm.runtime import standalone
from loopfold.backends.llvm.targets import without_python
from loopfold.translators.lowering.cpu import lower_for_cpu


def export(program: Program, folder: Path, name: str, cpu: str | None) -> tuple[Path, Path]:
    """Write a verified program's two files. A refusal writes neither."""
    if not (isinstance(name, str) and name.isidentifier()):
        raise Refused(f"{name!r} cannot be the name of a function")
    for statement in statements_in(program.body):
        if isinstance(statement, Call):
            raise Refused(
                f"{program.name} cannot be exported, since its call to {statement.function} "
                "runs in NumPy: write it as loops, or use lf.expand_call"
            )
    target, function = without_python(cpu), function_name(name)
    lowered = lower_for_cpu(program, target.machine)
    sources = [generate(lowered, target).source, entry_source(program, lowered.faults, target)]
    exports = {C_ENTRY: function, "loopfold_set_num_threads": f"{function}_set_num_threads"}
    code = standalone_object([*sources, standalone.SOURCE], target, exports)
    folder.mkdir(parents=True, exist_ok=True)
    paths = folder / f"{name}.o", folder / f"{name}.h"
    paths[0].write_bytes(code)
    paths[1].write_text(header(program, name, target), encoding="utf-8")
    return paths
