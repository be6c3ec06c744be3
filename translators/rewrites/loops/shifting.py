"""Counting a loop's iterations from somewhere else. Their order stays as it is."""

from loopfold.adt import Expr, Map, Program, Refused, index
from loopfold.translators.analyses.loop_bounds import is_far_from_wrapping
from loopfold.translators.analyses.sites import Site, find_loop, splice
from loopfold.translators.analyses.variables import respell
from loopfold.translators.rewrites.loops.tiling import LARGEST_FACTOR, nested_loops
from loopfold.translators.rewrites.rewrite import primitive


@primitive
def shift(program: Program, loop: str, by: int) -> Program:
    """Add `by` to a loop's variable, so that `merge_loops` pairs it with other iterations.

    `for i in range(a, b): s(i)` is `for i in range(a + by, b + by): s(i - by)`.

    >>> p = lf.parse('''
    ... def f(A: f32[N + 1], C: Out[f32[N]]):
    ...     for i in range(N):
    ...         C[i] = A[i] + A[i + 1]
    ... ''').unwrap()
    >>> print(lf.shift("i", 1)(p).unwrap())
    def f(A: f32[N + 1], C: Out[f32[N]]):
        for i in range(1, N + 1):
            C[i - 1] = A[i - 1] + A[i]

    Refuses when a new bound might not fit in 64 bits, as one that is read from memory may not.
    """
    return _moved(program, find_loop(program, loop), index.add(_checked(by)))


@primitive
def skew(program: Program, loop: str, outer: str, factor: int = 1) -> Program:
    """Add `factor` times an outer loop's variable to a loop's own, which keeps its name.

    A dependence at distance `(d, e)` is then at `(d, e + factor * d)`. Once no distance is
    negative, the two loops can be tiled or change places.

    >>> p = lf.parse('''
    ... def f(A: InOut[f32[M, N]]):
    ...     for t in range(1, M):
    ...         for i in range(1, N - 1):
    ...             A[t, i] = A[t - 1, i - 1] + A[t - 1, i + 1]
    ... ''').unwrap()
    >>> print(lf.skew("i", "t")(p).unwrap())
    def f(A: InOut[f32[M, N]]):
        for t in range(1, M):
            for i in range(t + 1, N + t - 1):
                A[t, i - t] = A[t - 1, i - t - 1] + A[t - 1, i - t + 1]

    Refuses when `loop` is not inside `outer`, and when a new bound might not fit in 64 bits.
    """
    around, site = nested_loops(program, outer, loop)
    return _moved(program, site, index.multiply(_checked(factor), around.loop.var))


def _checked(amount: int) -> int:
    if abs(amount) > LARGEST_FACTOR:
        raise Refused(f"a loop moves by at most {LARGEST_FACTOR} either way, not by {amount}")
    return amount


def _moved(program: Program, site: Site, offset: Expr) -> Program:
    old = site.loop
    start, stop = (index.add(end, offset) for end in (old.start, old.stop))
    for end in (old.start, old.stop, start, stop):
        if not is_far_from_wrapping(end, site.frames):
            raise Refused(f"{end} might not fit in 64 bits as a bound of loop {old.var.name}")
    body = respell(old.body, {old.var: index.subtract(old.var, offset)})
    return splice(program, site.path, [Map(old.var, start, stop, old.kind, body)])
