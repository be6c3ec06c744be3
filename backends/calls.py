"""Running a Call through an array namespace.

A program may come from a stranger's text, so it reaches only the pure functions listed here.
"""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from loopfold.adt import Call, Program, Refused
from loopfold.translators.analyses.sites import top_level, walk

_TAKE_A_LIST = frozenset(["concatenate", "stack", "hstack", "vstack", "dstack", "column_stack"])
_LINALG = """
    cholesky cond det eigh eigvalsh inv lstsq matrix_power matrix_rank norm pinv qr slogdet solve
    svd svdvals
"""
_TOP_LEVEL = """
    matmul dot vdot vecdot inner outer tensordot einsum kron cross trace convolve correlate
    sort argsort partition argpartition searchsorted lexsort digitize isin bincount histogram
    sum prod mean std var min max ptp any all argmin argmax count_nonzero average
    median percentile quantile cov corrcoef cumsum cumprod diff gradient interp trapezoid polyval
    nansum nanprod nanmean nanstd nanvar nanmin nanmax nanargmin nanargmax nanmedian
    nanpercentile nanquantile nancumsum nancumprod
    take take_along_axis repeat tile roll flip transpose reshape diag diagonal tril triu
"""
FUNCTIONS = _TAKE_A_LIST | {*_TOP_LEVEL.split(), *(f"linalg.{name}" for name in _LINALG.split())}
_WRITING_KEYWORDS = ("out", "overwrite_input")


def check_call(call: Call) -> None:
    """Refuse a Call that could do more than compute its outputs from its inputs."""
    if call.function not in FUNCTIONS:
        raise Refused(
            f"{call.function!r} is not among the pure array functions that a program may call"
        )
    for keyword, _ in call.attrs:
        if keyword in _WRITING_KEYWORDS:
            raise Refused(f"a call to {call.function} cannot take {keyword}=")


def check_calls(program: Program) -> None:
    """`check_call` of every Call."""
    for site in walk(*top_level(program)):
        if isinstance(site.statement, Call):
            check_call(site.statement)


def run_call(call: Call, inputs: Sequence[Any], outputs: Sequence[Any], xp: Any = np) -> None:
    """Fill the arrays of a Call's outputs from those of its inputs."""
    check_call(call)
    with np.errstate(all="ignore"):
        if _is_plain_product(call, inputs, outputs):
            xp.matmul(*inputs, out=outputs[0])
            return
        results = _results(call, inputs, xp)
        if len(results) != len(outputs):
            raise Refused(f"{call.function} gives {len(results)} results, not {len(outputs)}")
        for tensor, result, output in zip(call.outputs, results, outputs, strict=True):
            if result.shape != output.shape:
                raise Refused(
                    f"{call.function} gives the shape {result.shape}, "
                    f"but {tensor.name} has {output.shape}"
                )
            if result.dtype.kind not in "biuf":
                raise Refused(f"{call.function} gives {result.dtype}, which no tensor can hold")
            output[...] = result


def _is_plain_product(call: Call, inputs: Sequence[Any], outputs: Sequence[Any]) -> bool:
    """Whether this is a matrix product that can be written straight into its output."""
    match call.function, inputs, outputs:
        case "matmul", [a, b], [c] if not call.attrs and a.dtype == b.dtype == c.dtype:
            stacked = a.ndim >= 2 and b.ndim >= 2 and b.shape[:-2] in ((), a.shape[:-2])
            return stacked and a.shape[-1] == b.shape[-2] and c.shape == a.shape[:-1] + b.shape[-1:]
    return False


def _results(call: Call, inputs: Sequence[Any], xp: Any) -> list[Any]:
    keywords = dict(call.attrs)
    operands = [list(inputs)] if call.function in _TAKE_A_LIST else list(inputs)
    if call.function == "einsum":
        operands.insert(0, keywords.pop("subscripts", None))
    else:
        # An operand past a function's own would land in its `out`, which must be read-only.
        operands = [_read_only(operand) for operand in operands]
    try:
        results = attrgetter(call.function)(xp)(*operands, **keywords)
    except np.linalg.LinAlgError:
        raise
    except (TypeError, ValueError) as error:
        raise Refused(f"{call.function} failed: {error}") from error
    return [xp.asarray(r) for r in (results if isinstance(results, tuple | list) else [results])]


def _read_only(operand: Any) -> Any:
    if isinstance(operand, np.ndarray):
        operand = operand.view()
        operand.flags.writeable = False
    return operand
