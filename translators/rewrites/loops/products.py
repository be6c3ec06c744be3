"""Writing a matrix product out as loops."""

from collections.abc import Sequence

import numpy as np

from loopfold.adt import Call, Const, DType, Expr, Map, OpCall, Refused, Stmt, Store, cast
from loopfold.translators.analyses.polyhedra import proves
from loopfold.translators.analyses.sites import Frames
from loopfold.translators.rewrites.editing.scopes import Names


def product_as_loops(call: Call, frames: Frames, names: Names) -> list[Stmt]:
    """The loops of a `matmul`."""
    _require_product(call)
    (a, b), (c,) = call.inputs, call.outputs
    own = (len(a.shape) > 1) + (len(b.shape) > 1)
    batch = max(len(a.shape), len(b.shape), 2) - 2
    if not (a.shape and b.shape) or len(c.shape) != batch + own:
        raise Refused(f"the product of {a} and {b} does not have the axes of {c}")
    axes = [(names.var(f"{c.name}_{axis}"), size) for axis, size in enumerate(c.shape)]
    inner = (names.var(f"{c.name}_k"), a.shape[-1])
    row, column = axes[batch:][: len(a.shape) > 1], axes[::-1][: len(b.shape) > 1]
    for place in range(1, batch + 1):
        sizes = [t.shape[-2 - place] for t in (a, b) if len(t.shape) >= 2 + place]
        if not any(_are_equal(size, c.shape[batch - place], frames) for size in sizes):
            raise Refused(f"neither {a} nor {b} provably has the leading axes of {c}")
    x, y = (
        cast(t[*_indices(t.shape, axes[:batch], core, frames, str(t))], c.dtype)
        for t, core in ((a, [*row, inner]), (b, [inner, *column]))
    )
    at = tuple(var for var, _ in axes)
    update = Map(inner[0], 0, inner[1], "serial", [Store(c, at, _with_term(c[at], x, y))])
    nest: list[Stmt] = [Store(c, at, Const(0, c.dtype)), update]
    for var, size in reversed(axes):
        nest = [Map(var, 0, size, "serial", nest)]
    return nest


PRODUCTS = {"matmul": product_as_loops}


def _require_product(call: Call) -> None:
    if call.attrs or (len(call.inputs), len(call.outputs)) != (2, 1):
        raise Refused("only a matmul of two operands, with no keywords, can be written as loops")
    dtype = np.result_type(*(each.dtype.numpy for each in call.inputs))
    if dtype != call.outputs[0].dtype.numpy:
        raise Refused(f"the product is {dtype}, which is not the type of {call.outputs[0]}")


def _indices(
    shape: Sequence[Expr],
    batch: Sequence[tuple[Expr, Expr]],
    core: Sequence[tuple[Expr, Expr]],
    frames: Frames,
    operand: str,
) -> list[Expr]:
    """An operand's element. Each loop comes as its variable and its extent."""
    loops, indices = [*batch, *core][-len(shape) :], list[Expr]()
    for axis, (size, (var, extent)) in enumerate(zip(shape, loops, strict=True)):
        if _are_equal(size, extent, frames):
            indices.append(var)
        elif axis < len(shape) - 2 and _are_equal(size, Const(1), frames):
            indices.append(Const(0))
        else:
            raise Refused(f"axis {axis} of {operand} is not provably {extent} long")
    return indices


def _are_equal(a: Expr, b: Expr, frames: Frames) -> bool:
    return a is b or proves(frames, OpCall("equal", (a, b)))


def _with_term(total: Expr, x: Expr, y: Expr) -> Expr:
    if total.dtype is DType.BOOL:
        return OpCall("logical_or", (total, OpCall("logical_and", (x, y))))
    if total.dtype.kind == "f":
        return OpCall("unordered", (OpCall("fma", (x, y, total)),))
    return total + x * y
