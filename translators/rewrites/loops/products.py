"""Writing a matrix product out as loops."""

from collections.abc import Sequence

import numpy as np

from loopfold.adt import Call, Const, DType, Expr, Map, OpCall, Program, Refused, Stmt, Store, cast
from loopfold.translators.analyses.polyhedra import proves
from loopfold.translators.analyses.sites import Frames, find_call, splice
from loopfold.translators.rewrites.editing.scopes import Names
from loopfold.translators.rewrites.rewrite import primitive


@primitive
def expand_call(program: Program, tensor: str) -> Program:
    """Put loops in place of the `matmul` call that makes a tensor.

    Law: `C[..., i, j]` is the sum over `k` of `A[..., i, k] * B[..., k, j]`, where a vector has no
    `i` or no `j` and the leading axes broadcast. As in BLAS, a float sum uses `fma` and may be
    regrouped. The loops are named for the tensor: `C_0`, `C_1`, ... and `C_k`.

    >>> p = lf.parse('''
    ... def f(A: f32[N, K], X: f32[K], Y: Out[f32[N]]):
    ...     call("matmul", [A, X], [Y])
    ... ''').unwrap()
    >>> print(lf.expand_call("Y")(p).unwrap())
    def f(A: f32[N, K], X: f32[K], Y: Out[f32[N]]):
        for Y_0 in range(N):
            Y[Y_0] = 0.0
            for Y_k in range(K):
                Y[Y_0] = unordered(fma(A[Y_0, Y_k], X[Y_k], Y[Y_0]))

    It refuses any other function, keywords, types that only a call can use, a result that is not
    of NumPy's type for the product, and shapes that do not provably fit.
    """
    site = find_call(program, tensor)
    call = site.statement
    assert isinstance(call, Call)
    _require_product(call)
    (a, b), (c,), names = call.inputs, call.outputs, Names(program)
    own = (len(a.shape) > 1) + (len(b.shape) > 1)
    batch = max(len(a.shape), len(b.shape), 2) - 2
    if not (a.shape and b.shape) or len(c.shape) != batch + own:
        raise Refused(f"the product of {a} and {b} does not have the axes of {c}")
    axes = [(names.var(f"{c.name}_{axis}"), size) for axis, size in enumerate(c.shape)]
    inner = (names.var(f"{c.name}_k"), a.shape[-1])
    row, column = axes[batch:][: len(a.shape) > 1], axes[::-1][: len(b.shape) > 1]
    for place in range(1, batch + 1):
        sizes = [t.shape[-2 - place] for t in (a, b) if len(t.shape) >= 2 + place]
        if not any(_are_equal(size, c.shape[batch - place], site.frames) for size in sizes):
            raise Refused(f"neither {a} nor {b} provably has the leading axes of {c}")
    x, y = (
        cast(t[*_indices(t.shape, axes[:batch], core, site.frames, str(t))], c.dtype)
        for t, core in ((a, [*row, inner]), (b, [inner, *column]))
    )
    at = tuple(var for var, _ in axes)
    update = Map(inner[0], 0, inner[1], "serial", [Store(c, at, _with_term(c[at], x, y))])
    nest: list[Stmt] = [Store(c, at, Const(0, c.dtype)), update]
    for var, size in reversed(axes):
        nest = [Map(var, 0, size, "serial", nest)]
    return splice(program, site.path, nest)


def _require_product(call: Call) -> None:
    if call.function != "matmul":
        raise Refused(f"only matmul can be written as loops, and this is a call of {call.function}")
    if call.attrs or (len(call.inputs), len(call.outputs)) != (2, 1):
        raise Refused("only a matmul of two operands, with no keywords, can be written as loops")
    for each in (*call.inputs, *call.outputs):
        if not each.dtype.computable:
            raise Refused(f"{each.name} has the type {each.dtype}, which only a call can use")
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
