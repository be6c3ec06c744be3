"""The C header of an exported kernel, which is also its manual."""

import textwrap
from collections.abc import Iterator

from loopfold.adt import DType, Param, Program
from loopfold.adt.printer import tensor_type
from loopfold.backends.llvm.export.entry import Status, is_by_value
from loopfold.backends.llvm.export.names import function_name, identifiers
from loopfold.backends.llvm.targets import Target
from loopfold.translators.analyses.variables import sizes_of
from loopfold.translators.lowering.size_checks import size_limit

_TYPES = {dtype: f"{dtype.numpy}_t" for dtype in DType if dtype.kind in "iu"} | {
    DType.BOOL: "bool",
    DType.F16: "uint16_t",
    **dict.fromkeys([DType.F32, DType.C64], "float"),
    **dict.fromkeys([DType.F64, DType.C128], "double"),
}
_STORAGE = {
    DType.F16: ", as the bits of each half float",
    **dict.fromkeys([DType.C64, DType.C128], ", as pairs of a real and an imaginary part"),
}
_ROLES = {"in": "read", "out": "written", "inout": "read and written"}
_MEANINGS = {
    Status.OK: "The outputs hold the results.",
    Status.BAD_SIZES: "The sizes break a requirement. Nothing was written.",
    Status.OVERLAP: "A written array may overlap another, or itself. Nothing was written.",
    Status.INDEX_OUT_OF_RANGE: "An index lay outside its array, and was not used.",
    Status.BAD_INTEGER: "A checked integer overflowed, or an exponent was negative.",
    Status.NO_MEMORY: "There was no memory for a temporary.",
}
_TEMPLATE = """\
/* {name}.h: the interface of {name}.o, which loopfold compiled.
 *
 * Link with:  cc main.c {name}.o -pthread -lm
 *
 * The code is for {target.triple} and the processor "{target.cpu}". Another
 * processor must have these features, or it may meet an illegal instruction:
{features}
 */
#ifndef LOOPFOLD_KERNEL_{function}_H
#define LOOPFOLD_KERNEL_{function}_H

#include <stdbool.h>
#include <stdint.h>

#ifndef LOOPFOLD_STATUS
#define LOOPFOLD_STATUS
/* What a kernel returns. After one of the last three, its outputs may be partly written. */
enum loopfold_status {{
{statuses}
}};
#endif

#ifdef __cplusplus
extern "C" {{
#endif

/* Runs the program {program} and returns a loopfold_status.
 *
{manual}
 *
 * An array is aligned to its element and row-major, unless it is Strided[type, strides],
 * whose strides count elements. A written array shares no element with another argument,
 * nor with itself, and that is checked. Several threads may call at once.
 */
int {function}({parameters});

/* Sets how many threads its parallel loops use. Results do not depend on the number.
 * At first, and for a count of 0, that is OMP_NUM_THREADS or else one for each usable CPU.
 */
void {function}_set_num_threads(int count);

#ifdef __cplusplus
}}
#endif

#endif
"""


def header(program: Program, name: str, target: Target) -> str:
    """The text of NAME.h."""
    sizes = [size.name for size in sizes_of(program)]
    in_c = identifiers([*(param.tensor.name for param in program.params), *sizes])
    declared = [f"{_c_type(param)}{in_c[param.tensor.name]}" for param in program.params]
    declared += [f"int64_t {in_c[size]}" for size in sizes]
    features = [word[1:] for word in target.features.split(",") if word.startswith("+")]
    return _TEMPLATE.format(
        name=name,
        function=function_name(name),
        program=program.name,
        target=target,
        features=textwrap.indent(textwrap.fill(" ".join(features), 85), " *   "),
        statuses=",\n".join(
            f"    /* {meaning} */\n    LOOPFOLD_{status.name} = {status:d}"
            for status, meaning in _MEANINGS.items()
        ),
        manual="\n".join(f" * {line}".rstrip() for line in _manual(program, in_c)),
        parameters=", ".join(declared) or "void",
    )


def _c_type(param: Param) -> str:
    element = _TYPES[param.tensor.dtype]
    if is_by_value(param):
        return f"{element} "
    return f"const {element} *" if param.mode == "in" else f"{element} *"


def _manual(program: Program, in_c: dict[str, str]) -> Iterator[str]:
    """A line for each argument, and then for each requirement."""
    roles = {
        p.tensor.name: f"{tensor_type(p.tensor)}, {_ROLES[p.mode]}"
        + _STORAGE.get(p.tensor.dtype, "")
        for p in program.params
    }
    for size in sizes_of(program):
        kind = "integer" if size in program.integers else "size"
        roles[size.name] = f"the {kind} {size.name}"
    width = max(map(len, in_c.values()), default=0)
    yield from (f"  {in_c[name]:{width}}  {role}" for name, role in roles.items())
    yield from ("", "It requires that")
    yield from (f"  {line}" for fact in program.assumes for line in str(fact).splitlines())
    yield "  no extent is negative, and no index outgrows 64 bits"
    yield f"  no size or integer exceeds 2**{size_limit(program).bit_length() - 1} in magnitude"
