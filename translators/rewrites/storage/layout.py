"""Changing how a temporary lies in memory."""

from loopfold.adt import Body, Expr, Program, Refused, Tensor
from loopfold.translators.analyses.accesses import require_no_call
from loopfold.translators.analyses.lifetimes import declared_at
from loopfold.translators.analyses.sites import find_alloc, onwards, splice
from loopfold.translators.analyses.variables import replace_tensor
from loopfold.translators.rewrites.rewrite import primitive


@primitive
def permute_axes(program: Program, tensor: str, *axes: int) -> Program:
    """Store a temporary with its axes in another order, as `numpy.transpose` would name it.

    Law: where an element is kept does not matter, if every access agrees. After `cache_read`, this
    makes any axis of a parameter the contiguous one.

    >>> p = lf.parse('''
    ... def f(A: f32[4, 8], C: Out[f32[8]]):
    ...     T = empty(f32[4, 8])
    ...     for i in range(4):
    ...         for j in range(8):
    ...             T[i, j] = exp(A[i, j])
    ...     for k in range(8):
    ...         C[k] = T[0, k] - T[3, k]
    ... ''').unwrap()
    >>> print(lf.permute_axes("T", 1, 0)(p).unwrap())
    def f(A: f32[4, 8], C: Out[f32[8]]):
        T = empty(f32[8, 4])
        for i in range(4):
            for j in range(8):
                T[j, i] = exp(A[i, j])
        for k in range(8):
            C[k] = T[k, 0] - T[k, 3]

    It refuses a parameter, whose layout is the caller's, and a temporary that a Call uses.
    """
    alloc = find_alloc(program, tensor)
    old, _, uses = declared_at(program, alloc)
    if sorted(axes) != list(range(len(old.shape))):
        raise Refused(f"name each of the {len(old.shape)} axes of {old.name} once, counting from 0")
    require_no_call(uses)

    def permuted(per_axis: tuple[Expr, ...]) -> tuple[Expr, ...]:
        return tuple(per_axis[axis] for axis in axes)

    new = Tensor(old.name, old.dtype, permuted(old.shape))
    scope = onwards(program, alloc)
    body = replace_tensor(Body(site.statement for site in scope), old, new, permuted)
    return splice(program, alloc.path, body.statements, len(scope))
