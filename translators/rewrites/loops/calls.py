"""Writing a library call out as loops."""

from collections.abc import Callable, Mapping

from loopfold.adt import Call, Program, Refused, Stmt
from loopfold.translators.analyses.sites import Frames, find_call, splice
from loopfold.translators.rewrites.editing.scopes import Names
from loopfold.translators.rewrites.loops.products import PRODUCTS
from loopfold.translators.rewrites.loops.scans import SCANS, scan_as_loops
from loopfold.translators.rewrites.loops.solving import SOLVERS, solver_as_loops
from loopfold.translators.rewrites.rewrite import primitive

AS_LOOPS: Mapping[str, Callable[[Call, Frames, Names], list[Stmt]]] = {
    **PRODUCTS,
    **dict.fromkeys(SCANS, scan_as_loops),
    **dict.fromkeys(SOLVERS, solver_as_loops),
}
"""For each function, what writes a call of it as statements, or refuses."""


@primitive
def expand_call(program: Program, tensor: str) -> Program:
    """Put loops in place of the product, scan, `inv` or `solve` that makes a tensor.

    Law: a product is a sum of products over the subscripts that its result lacks. It is `matmul`,
    `dot`, `inner`, `outer`, `vdot`, `tensordot`, `einsum`, `convolve` or `correlate`. As in BLAS, a
    float sum uses `fma` and may be regrouped. Three or more factors are multiplied two at a time,
    the cheapest pair first. The loops are named for the tensor: `C_0`, `C_1`, ... and `C_k`.

    A scan is `cumsum`, `cumprod` or the `accumulate` of an operator that can reduce. It keeps its
    order and NumPy's bits, with its running values in `C_running`.

    `linalg.inv` and `linalg.solve` become Gaussian elimination with partial pivoting, in `f64`. It
    rounds differently from LAPACK, and is about as accurate. The call stays, under a guard, for a
    matrix that is nearly singular or a solution that is not finite, so NumPy's error is raised.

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

    It refuses any other function, keywords that it does not know, a result that is not of NumPy's
    type for the function, and shapes that do not provably fit.
    """
    site = find_call(program, tensor)
    if (call := site.call).function not in AS_LOOPS:
        known = ", ".join(AS_LOOPS)
        raise Refused(f"this is a call of {call.function}; only these can be loops: {known}")
    return splice(program, site.path, AS_LOOPS[call.function](call, site.frames, Names(program)))
