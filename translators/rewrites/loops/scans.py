"""Writing a running sum, product or extreme out as loops."""

import numpy as np

from loopfold.adt import OPERATORS, Alloc, Call, Const, OpCall, Refused, Stmt, Store, cast, index
from loopfold.adt.library import named_function
from loopfold.translators.analyses.nests import over_ranges
from loopfold.translators.analyses.sites import Frames
from loopfold.translators.rewrites.editing.scopes import Names
from loopfold.translators.rewrites.loops.shapes import require_shape

SCANS = {
    "cumsum": "add",
    "cumprod": "multiply",
    **{f"{op}.accumulate": op for op, row in OPERATORS.items() if row.identity},
}
"""The operator of each function."""


def scan_as_loops(call: Call, frames: Frames, names: Names) -> list[Stmt]:
    """Loops in the order of the axes, with a running value for each place on the later ones."""
    axis, op = _scanned_axis(call), SCANS[call.function]
    (a,), (c,), identity = call.inputs, call.outputs, OPERATORS[op].identity
    require_shape(c, (index.product(a.shape),) if axis is None else a.shape, frames)
    loops = [(names.var(f"{c.name}_{place}"), size) for place, size in enumerate(a.shape)]
    first, last = (0, len(loops)) if axis is None else (axis, axis + 1)
    at, later = tuple(var for var, _ in loops), tuple(var for var, _ in loops[last:])
    running = names.tensor(f"{c.name}_running", c.dtype, a.shape[last:])
    total = OpCall(op, (running[later], cast(a[at], c.dtype)))
    step: list[Stmt] = [
        Store(running, later, OpCall("ordered", (total,)) if c.dtype.kind == "f" else total),
        Store(c, (index.flat(at, a.shape),) if axis is None else at, running[later]),
    ]
    assert identity
    start = over_ranges(loops[last:], [Store(running, later, Const(identity(c.dtype), c.dtype))])
    return over_ranges(loops[:first], [Alloc(running), *start, *over_ranges(loops[first:], step)])


def _scanned_axis(call: Call) -> int | None:
    """None where the operand is flattened. NumPy itself judges the keywords and the types."""
    keywords = dict(call.attrs)
    if keywords.keys() - {"axis", "dtype"} or (len(call.inputs), len(call.outputs)) != (1, 1):
        raise Refused("only a scan of one operand, with no keywords but axis and dtype, has loops")
    (a,), (c,) = call.inputs, call.outputs
    try:
        example = named_function(call.function)(
            np.ones([1] * len(a.shape), a.dtype.numpy), **keywords
        )
    except (OverflowError, TypeError, ValueError) as error:
        raise Refused(f"NumPy refuses this {call.function}: {error}") from None
    if example.dtype != c.dtype.numpy:
        raise Refused(f"the scan is {example.dtype}, which is not the type of {c}")
    if c.dtype.kind == "c":  # Even 1 * z turns an infinite z into a NaN.
        raise Refused("a scan of complex numbers stays a call")
    axis = keywords.get("axis", 0 if "." in call.function else None)
    if not (axis is None or isinstance(axis, int)):
        raise Refused(f"the axis must be one integer, not {axis!r}")
    return None if axis is None or not a.shape else axis % len(a.shape)
