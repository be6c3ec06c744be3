"""Checks for a trace: whether NumPy might have met a floating-point error.

The alarm need only err on the safe side, because NumPy runs the call again when it goes off. Plain
arithmetic shows its errors in its results. A sum or a function may not, since NumPy takes other
steps than a kernel does. So there the alarm goes off for any number that is not *moderate*: far
enough from both ends of its type that no sum of products of such numbers overflows or underflows.
"""

from collections.abc import Iterator
from functools import partial, reduce

import numpy as np

from loopfold.adt import DType, Expr, Load, OpCall, Refused, cast, fold
from loopfold.adt.index import FALSE
from loopfold.adt.operators import CASTS
from loopfold.tracing.formulas import conjunction, op
from loopfold.tracing.operations import (
    Assign,
    Block,
    Branch,
    Element,
    Let,
    LibraryCall,
    Operation,
    ProgramCall,
    Reduce,
    Repeat,
    Scatter,
)
from loopfold.tracing.recording import Recording
from loopfold.tracing.reductions import reduce_ufunc
from loopfold.tracing.sizes import Shape
from loopfold.tracing.views import Indices, View
from loopfold.translators.python_complex import parts

_MOVES = ("where", "real", "imag", "from_parts", "negative", "conjugate", "libm")
_SILENT = (
    *_MOVES,
    *("maximum", "minimum", "fmax", "fmin", "absolute", "sign", "copysign"),
    *("signbit", "isnan", "isinf", "isfinite", "bool"),
    *("less", "less_equal", "greater", "greater_equal", "equal", "not_equal"),
)
"""Operators that report nothing, whatever floats they are given."""
_ARITHMETIC = ("add", "subtract", "multiply", "divide", "sqrt", "f16", "f32", "f64")
_MAY_UNDERFLOW = ("multiply", "divide", "f16", "f32", "exp", "exp2", "power")
_SILENT_CALLS = "sort argsort partition argpartition searchsorted take take_along_axis repeat tile"
_SOLVERS = "linalg.solve linalg.inv linalg.cholesky linalg.eigh linalg.eigvalsh linalg.svd"
"""These set their own modes, and only a cast of their results to fewer bits could report."""
_SUMMING_CALLS = ("matmul", "tensordot", "cumsum")


def watch_for_errors(recording: Recording, watched: frozenset[str], block: Block) -> None:
    """Put checks among the operations, and end each block with a doubt that sums up its own."""
    operations, block.operations = block.operations, []
    doubts: dict[Shape, View] = {}
    for operation in operations:
        for inner in operation.blocks:
            watch_for_errors(recording, watched, inner)
        recording.move_to(block)
        for shape, reads, doubt in _checks(recording, operation, "under" in watched):
            earlier = [doubts[shape]] if shape in doubts else []
            element = partial(_any_doubt, doubt, earlier)
            doubts[shape] = recording.compute(DType.BOOL, shape, [*reads, *earlier], element)
        block.operations.append(operation)
    if totals := [reduce_ufunc(recording, np.logical_or, view, None) for view in doubts.values()]:
        recording.doubt((), totals, partial(_any_doubt, lambda _: FALSE, totals))


def _any_doubt(doubt: Element, earlier: list[View], at: Indices) -> Expr:
    return _any(doubt(at), *(view.at(at) for view in earlier))


def _checks(
    recording: Recording, operation: Operation, tiny: bool
) -> Iterator[tuple[Shape, tuple[View, ...], Element]]:
    """The shape, the reads and the test of each check. `tiny` numbers count if it says so."""

    def in_a_term(element: Element, at: Indices) -> Expr:
        return _any(_doubt(element(at), tiny, scalar=False), _extreme(element(at), tiny))

    match operation:
        case Assign(target, reads, element):
            yield target.shape, reads, lambda at: _doubt(element(at), tiny, not target.shape)
        case Reduce(_, reads, element, shape, op="add", initial=initial):
            yield shape, reads, lambda at: _any(in_a_term(element, at), _extreme(initial, tiny))
        case Reduce(target, reads, element, shape) if (
            not operation.in_order or target.dtype.kind not in "fc"
        ):
            yield shape, reads, lambda at: _doubt(element(at), tiny, scalar=False)
        case Let() | Branch() | Repeat() | ProgramCall():
            pass
        case Scatter(target) if target is recording.alarm:
            pass
        case LibraryCall(function=function) if function in _SILENT_CALLS.split():
            pass
        case LibraryCall(_, reads, function) if function in _SOLVERS.split() and all(
            view.dtype == DType.F64 for view in reads
        ):
            pass
        case LibraryCall(targets, reads, function) if function in _SUMMING_CALLS and all(
            view.dtype == targets[0].dtype for view in reads
        ):
            for view in reads:
                yield view.shape, (view,), partial(in_a_term, view.at)
        case _:
            what = "a product of floats" if type(operation) is Reduce else "a store by indices"
            what = f"numpy.{operation.function}" if type(operation) is LibraryCall else what
            raise Refused(f"np.errstate asks for floating-point errors, which {what} would hide")


def _doubt(root: Expr, tiny: bool, scalar: bool) -> Expr:
    """Whether any step of an expression might report an error."""

    def step(node: Expr, below: list[Expr]) -> Expr:
        if isinstance(node, OpCall) and _is_complex_arithmetic(node):
            if tiny:
                raise Refused("np.errstate asks for underflows, which complex numbers would hide")
            return _any(*below, *(_extreme(number, tiny) for number in (node, *node.args)))
        if isinstance(node, OpCall) and (node.op not in _SILENT or node.dtype.kind in "iu"):
            return _any(*below, *_hazards(node, tiny, scalar))
        return FALSE if isinstance(node, Load) else _any(*below)

    return fold(root, step)


def _is_complex_arithmetic(node: OpCall) -> bool:
    return "c" in (node.dtype.kind, node.args[-1].dtype.kind) and node.op not in _MOVES


def _hazards(node: OpCall, tiny: bool, scalar: bool) -> Iterator[Expr]:
    first, last = node.args[0], node.args[-1]
    if node.dtype.kind == "f":
        if node.op in _ARITHMETIC:
            yield op("logical_not", op("isfinite", node))
        else:
            yield from (_extreme(number, tiny) for number in (node, *node.args))
        if tiny and node.op in _MAY_UNDERFLOW:
            small = op("less_equal", op("absolute", node), np.finfo(node.dtype.numpy).tiny)
            factors = node.args if node.op == "multiply" else [first]
            yield conjunction(small, *(op("not_equal", factor, 0) for factor in factors))
    elif first.dtype.kind == "f" and node.op in CASTS:
        limits = np.iinfo(node.dtype.numpy)
        first = cast(first, DType.F32) if first.dtype is DType.F16 else first
        fits = op("greater_equal", first, limits.min), op("less", first, limits.max + 1)
        yield op("logical_not", conjunction(*fits))
    elif node.op in ("floor_divide", "remainder", "fmod"):
        yield op("equal", last, 0)
        if node.dtype.kind == "i":
            yield op("equal", first, np.iinfo(node.dtype.numpy).min)
    elif scalar and node.op in ("add", "subtract", "multiply", "negative", "absolute"):
        # Integer scalars report an overflow, though arrays do not.
        unwrapped = OpCall(node.op, tuple(cast(x, DType.F64) for x in node.args))
        yield OpCall("not_equal", (unwrapped, cast(node, DType.F64)))


def _extreme(number: Expr, tiny: bool) -> Expr:
    """Whether a number is a float that is not moderate."""
    if number.dtype.kind == "c":
        return _any(*(_extreme(part, tiny) for part in parts(number)))
    if number.dtype.kind != "f":
        return FALSE
    limits, size = np.finfo(number.dtype.numpy), op("absolute", number)
    highest, lowest = float(limits.max) ** 0.5 / 2**20, float(limits.tiny) ** 0.5 / limits.eps
    large = op("logical_not", op("less", size, highest))
    small = conjunction(op("less", size, lowest), op("not_equal", size, 0))
    return _any(large, small if tiny else FALSE)


def _any(*tests: Expr) -> Expr:
    open_tests = [test for test in dict.fromkeys(tests) if test is not FALSE]
    return reduce(partial(op, "logical_or"), open_tests or [FALSE])
