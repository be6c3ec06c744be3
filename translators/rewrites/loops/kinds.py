"""Saying how a loop should run. A kind is a claim about the loop, and `verify` is its judge."""

from dataclasses import replace

from loopfold.adt import Map, Program, Refused
from loopfold.adt.statements import GPU_AXES
from loopfold.translators.analyses.sites import (
    Site,
    enclosing_loops,
    find_loop,
    inside,
    sites_of,
    splice,
)
from loopfold.translators.analyses.trip_counts import trip_count
from loopfold.translators.rewrites.rewrite import primitive


def joint_kind(a: Map, b: Map) -> str:
    """The kind of the one loop that two become."""
    if a.kind != b.kind and "serial" not in (a.kind, b.kind):
        raise Refused(
            f"{a.var.name} is {a.kind} and {b.var.name} is {b.kind}; one loop has one kind"
        )
    return b.kind if a.kind == "serial" else a.kind


def _with_kind(program: Program, site: Site, kind: str) -> Program:
    return splice(program, site.path, [replace(site.loop, kind=kind)])


@primitive
def parallel(program: Program, loop: str) -> Program:
    """Share a loop's iterations among threads.

    Iterations that touch no common element, or only reduce into one, may run in any order. A
    temporary made inside the loop is private to its iteration. A float reduction is regrouped.

    >>> p = lf.parse('''
    ... def total(A: f32[N], S: InOut[f32[1]]):
    ...     for i in range(N):
    ...         S[0] += A[i]
    ... ''').unwrap()
    >>> print(lf.parallel("i")(p).unwrap())
    def total(A: f32[N], S: InOut[f32[1]]):
        for i in parallel(N):
            S[0] += A[i]

    Refuses, with a witness, when one iteration writes what another reads or writes. An index that
    comes from data may collide with any other.
    """
    return _with_kind(program, find_loop(program, loop), "parallel")


@primitive
def vectorize(program: Program, loop: str) -> Program:
    """Run a loop's iterations in the lanes of vector instructions.

    The law is that of `parallel`. The extent may be anything, and the body may hold guards and
    loops.

    >>> p = lf.parse('''
    ... def double(A: f32[N], C: Out[f32[N]]):
    ...     for i in range(N):
    ...         C[i] = A[i] * 2.0
    ... ''').unwrap()
    >>> print(lf.vectorize("i")(p).unwrap())
    def double(A: f32[N], C: Out[f32[N]]):
        for i in vector(N):
            C[i] = A[i] * 2.0

    Refuses, with a witness, when one iteration writes what another reads or writes, other than by
    reducing into it.
    """
    return _with_kind(program, find_loop(program, loop), "vector")


@primitive
def unroll(program: Program, loop: str) -> Program:
    """Have the code generator repeat a loop's body once for each iteration.

    The iterations keep their order, so dependences do not matter.

    >>> p = lf.parse('''
    ... def running(A: InOut[i32[4]]):
    ...     for i in range(1, 4):
    ...         A[i] += A[i - 1]
    ... ''').unwrap()
    >>> print(lf.unroll("i")(p).unwrap())
    def running(A: InOut[i32[4]]):
        for i in unrolled(1, 4):
            A[i] += A[i - 1]

    Refuses when the number of iterations is not a constant.
    """
    site = find_loop(program, loop)
    if trip_count(site.loop) is None:
        raise Refused(f"the extent of {loop} is not a constant; split it and unroll the inner loop")
    return _with_kind(program, site, "unrolled")


@primitive
def bind(program: Program, loop: str, axis: str) -> Program:
    """Share a loop's iterations among a GPU's blocks or threads, along one axis.

    The law is that of `parallel`. The axes are "blockIdx.x" and "threadIdx.x", and likewise y and
    z. The extent may be anything: where it exceeds CUDA's limits, each block or thread takes
    several iterations. Sibling loops may bind the same thread axis, and a temporary made between
    the block loops and the thread loops is shared by the block. A CPU runs a bound loop serially.

    >>> p = lf.parse('''
    ... def row_sums(A: f32[N, 128], S: InOut[f32[N]]):
    ...     for i in range(N):
    ...         for j in range(128):
    ...             S[i] += A[i, j]
    ... ''').unwrap()
    >>> print(lf.seq(lf.bind("i", "blockIdx.x"), lf.bind("j", "threadIdx.x"))(p).unwrap())
    def row_sums(A: f32[N, 128], S: InOut[f32[N]]):
        for i in blockIdx.x(N):
            for j in threadIdx.x(128):
                S[i] += A[i, j]

    Refuses, with a witness, when one iteration writes what another reads or writes, other than by
    reducing into it. Also refuses an axis that a loop around or inside this one has, and a block
    loop inside a thread loop.
    """
    if axis not in GPU_AXES:
        raise Refused(f"there is no axis {axis!r}; choose from {', '.join(GPU_AXES)}")
    site = find_loop(program, loop)
    around = enclosing_loops(program, site)
    for other in (*around, *sites_of(Map, *inside(site))):
        name, kind = other.loop.var.name, other.loop.kind
        outer, inner = (kind, axis) if other in around else (axis, kind)
        if kind == axis:
            raise Refused(f"loop {name} is in the same nest and is already bound to {axis}")
        if outer.startswith("threadIdx") and inner.startswith("blockIdx"):
            raise Refused(
                f"loop {name} is bound to {kind}, and a block loop cannot lie inside a "
                "thread loop; reorder them first"
            )
    return _with_kind(program, site, axis)
