"""Dropping the rounding between a product and a sum."""

from loopfold.adt import Expr, Load, OpCall, Program, Refused, Store
from loopfold.translators.analyses.lifetimes import find_tensor
from loopfold.translators.analyses.reductions import as_reduction
from loopfold.translators.analyses.sites import splice
from loopfold.translators.rewrites.context import rewritten
from loopfold.translators.rewrites.rewrite import primitive
from loopfold.translators.strategies import bottom_up, rule


@primitive
def fuse_multiply_add(program: Program, tensor: str) -> Program:
    """Round `a * b + c` once and not twice, in the values that are stored to a tensor.

    Law: `a * b + c` is `fma(a, b, c)`, but for the rounding of the product. A sum that could be
    regrouped still can be, which `unordered` says.

    >>> p = lf.parse('''
    ... def f(A: f32[N], B: f32[N], S: InOut[f32]):
    ...     for i in range(N):
    ...         S[()] += A[i] * B[i]
    ... ''').unwrap()
    >>> print(lf.fuse_multiply_add("S")(p).unwrap())
    def f(A: f32[N], B: f32[N], S: InOut[f32]):
        for i in range(N):
            S[()] = unordered(fma(A[i], B[i], S[()]))

    It refuses if no store to the tensor adds or subtracts a product of floats.
    """
    fused = program
    for write in find_tensor(program, tensor).writes:
        if isinstance(store := write.site.statement, Store):
            fused = splice(fused, write.site.path, [_fused_store(store)])
    if fused == program:
        raise Refused(f"no store to {tensor} adds a product of floats")
    return fused


def _fused_store(store: Store) -> Store:
    value, total = store.value, Load(store.tensor, store.indices)
    match as_reduction(store) if total.dtype in ("f32", "f64") else None:
        case ("add", OpCall("multiply", (a, b)), _):
            value = OpCall("unordered", (OpCall("fma", (a, b, total)),))
        case ("add", OpCall("negative", (OpCall("multiply", (a, b)),)), _):
            value = OpCall("unordered", (OpCall("fma", (-a, b, total)),))
    return Store(store.tensor, store.indices, rewritten(bottom_up(fuse_product), value))


@rule
def fuse_product(node: OpCall) -> Expr | None:
    """a * b + c = fma(a, b, c), but for the rounding of the product"""
    match node if node.dtype in ("f32", "f64") else None:
        case OpCall("add", (c, OpCall("multiply", (a, b))) | (OpCall("multiply", (a, b)), c)):
            return OpCall("fma", (a, b, c))
        case OpCall("subtract", (c, OpCall("multiply", (a, b)))):
            return OpCall("fma", (-a, b, c))
        case OpCall("subtract", (OpCall("multiply", (a, b)), c)):
            return OpCall("fma", (a, b, -c))
    return None
