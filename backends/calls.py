"""Running a Call through an array namespace.

A program may come from a stranger's text, so it reaches only the pure functions of adt/library.py.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import ne
from typing import Any

import numpy as np

from loopfold.adt import Call, DType, Program, Refused, Tensor
from loopfold.adt.library import FUNCTIONS, TAKE_A_LIST, call_arguments, named_function, named_ufunc
from loopfold.adt.nesting import statements_in
from loopfold.backends.devices import require_cupy, to_device
from loopfold.backends.stored_arrays import as_declared
from loopfold.translators.lowering.machine_types import DECLARED_TYPES

_WRITING_KEYWORDS = ("out", "overwrite_input")


def check_call(call: Call) -> None:
    """Refuse a Call that could do more than compute its outputs from its inputs."""
    if call.function not in FUNCTIONS and named_ufunc(call.function) is None:
        raise Refused(
            f"{call.function!r} is not among the pure array functions that a program may call"
        )
    for keyword, _ in call.attrs:
        if keyword in _WRITING_KEYWORDS:
            raise Refused(f"a call to {call.function} cannot take {keyword}=")


def check_calls(program: Program) -> None:
    """`check_call` of every Call."""
    for statement in statements_in(program.body):
        if isinstance(statement, Call):
            check_call(statement)


def run_call(call: Call, inputs: Sequence[Any], outputs: Sequence[Any], xp: Any = np) -> None:
    """Fill the arrays of a Call's outputs from those of its inputs."""
    ready_call(call, inputs, outputs, xp)()


def ready_call(
    call: Call, inputs: Sequence[Any], outputs: Sequence[Any], xp: Any = np
) -> Callable[[], object]:
    """`run_call`, to be run later. It decides once what to do, and only NumPy's may run twice."""
    check_call(call)
    if DECLARED_TYPES in dict(call.attrs):
        return ready_call(*_as_declared(call, [*inputs, *outputs]), xp)
    xp = np if xp is np else require_cupy()  # Both GPU backends call CuPy as it is.
    fill: Callable[[], object] | None = None

    def run() -> None:
        nonlocal fill
        try:
            fill = fill or _filler(call, inputs, outputs, xp)
            with np.errstate(all="ignore"):
                fill()
        except (TypeError, ValueError) as error:
            error.add_note(f"{call.function} failed")
            raise
        except NotImplementedError as error:
            if xp is np:
                raise
            raise Refused(f"cupy does not implement this {call.function}: {error}") from None

    return run


def _as_declared(call: Call, arrays: Sequence[Any]) -> tuple[Call, list[Any], list[Any]]:
    """A Call with its inputs and outputs as they were before lowering."""
    attrs: dict[str, Any] = dict(call.attrs)
    dtypes, count = [*map(DType, attrs.pop(DECLARED_TYPES))], len(call.inputs)
    tensors = tuple(map(Tensor, (t.name for t in (*call.inputs, *call.outputs)), dtypes))
    views = [as_declared(*pair) for pair in zip(arrays, dtypes, strict=True)]
    declared = Call(call.function, tensors[:count], tensors[count:], tuple(attrs.items()))
    return declared, views[:count], views[count:]


def _filler(
    call: Call, inputs: Sequence[Any], outputs: Sequence[Any], xp: Any
) -> Callable[[], object]:
    if xp is not np and _needs_numpy(call, inputs):
        return partial(_on_the_host, call, inputs, outputs)
    if xp is not np and not _is_offered(call.function, xp):
        raise Refused(f"{xp.__name__} has no {call.function}")
    function = named_function(call.function, xp)
    if _is_plain_product(call, inputs, outputs) or _is_plain_ufunc(call, inputs, outputs):
        return partial(function, *inputs, out=outputs[0])
    is_first_argument = len(inputs) == 1 or call.function in TAKE_A_LIST
    if xp is not np and ("arguments" in dict(call.attrs) or not is_first_argument):
        inputs = [operand.copy() for operand in inputs]  # CuPy has no read-only arrays.
    # An operand past a function's own would land in its `out`, which must be read-only.
    guarded = [_read_only(operand) for operand in inputs]
    operands, keywords = call_arguments(call.function, guarded, dict(call.attrs))
    if xp is np and _takes_out(call, inputs, outputs):
        return partial(function, *operands, **keywords, out=outputs[0])
    return lambda: _store(call, function(*operands, **keywords), outputs, xp)


def _needs_numpy(call: Call, inputs: Sequence[Any]) -> bool:
    """CuPy wraps the indices that an empty `take` is there to check, and regroups a scan."""
    if call.function == "take":
        return bool(inputs) and not inputs[0].size
    is_exact = call.function == "cumsum" and all(t.dtype.kind in "iu" for t in call.outputs)
    return not is_exact and "cum" in call.function  # Also in "accumulate".


def _on_the_host(call: Call, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
    results = [np.empty(x.shape, x.dtype) for x in outputs]
    _filler(
        call, [x.get() if x.size else np.empty(x.shape, x.dtype) for x in inputs], results, np
    )()
    for output, result in zip(outputs, results, strict=True):
        if result.size:
            output[...] = to_device(result)


def _store(call: Call, given: Any, outputs: Sequence[Any], xp: Any) -> None:
    results = given if isinstance(given, tuple | list) else [given]
    if len(results) != len(outputs):
        raise Refused(f"{call.function} gives {len(results)} results, not {len(outputs)}")
    arrays = map(np.asarray if xp is np else to_device, results)
    for tensor, result, output in zip(call.outputs, arrays, outputs, strict=True):
        if result.shape != output.shape:
            raise Refused(
                f"{call.function} gives the shape {result.shape}, "
                f"but {tensor.name} has {output.shape}"
            )
        if result.dtype.kind not in ("biufc" if tensor.dtype.kind == "c" else "biuf"):
            raise Refused(f"{call.function} gives {result.dtype}, which {tensor.name} cannot hold")
        output[...] = result


def _is_offered(name: str, xp: Any) -> bool:
    found = reduce(lambda owner, part: getattr(owner, part, None), name.split("."), xp)
    return ":" in name or found is not None


def _is_plain_product(call: Call, inputs: Sequence[Any], outputs: Sequence[Any]) -> bool:
    """Whether this is a matrix product that can be written straight into its output."""
    match call.function, inputs, outputs:
        case "matmul", [a, b], [c] if not call.attrs and a.dtype == b.dtype == c.dtype:
            stacked = a.ndim >= 2 and b.ndim >= 2 and b.shape[:-2] in ((), a.shape[:-2])
            return stacked and a.shape[-1] == b.shape[-2] and c.shape == a.shape[:-1] + b.shape[-1:]
    return False


def _takes_out(call: Call, inputs: Sequence[Any], outputs: Sequence[Any]) -> bool:
    """Whether this is a scan or a transform that can be written straight into its output."""
    match call.function, inputs, outputs, call.attrs:
        case "cumsum" | "cumprod", [a], [c], (("axis", int()),):
            return bool(a.dtype.kind == "f" and (a.dtype, a.shape) == (c.dtype, c.shape))
        case "fft.fft" | "fft.ifft" | "fft.rfft", [a], [c], _ if a.ndim == c.ndim:
            is_double = a.dtype in (np.float64, np.complex128) and c.dtype == np.complex128
            return is_double and sum(map(ne, a.shape, c.shape)) <= 1
    return False


def _is_plain_ufunc(call: Call, inputs: Sequence[Any], outputs: Sequence[Any]) -> bool:
    """Whether this is an elementwise ufunc that can be written straight into its output."""
    ufunc = named_ufunc(call.function)
    if call.attrs or type(ufunc) is not np.ufunc or ufunc.signature or "power" in call.function:
        return False
    if (ufunc.nin, ufunc.nout, 1) != (len(inputs), 1, len(outputs)):
        return False
    dtype = ufunc.resolve_dtypes((*(x.dtype for x in inputs), None))[-1]
    shape = np.broadcast_shapes(*(x.shape for x in inputs))
    return (dtype, shape) == (outputs[0].dtype, outputs[0].shape)


def _read_only(operand: Any) -> Any:
    if isinstance(operand, np.ndarray) and operand.flags.writeable:
        operand = operand.view()
        operand.flags.writeable = False
    return operand
