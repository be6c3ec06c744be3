"""Giving each iteration of a scan its starting value ahead of time."""

from collections.abc import Iterable, Set

from loopfold.adt import (
    Alloc,
    Body,
    Load,
    Map,
    OpCall,
    Program,
    Refused,
    Stmt,
    Store,
    Tensor,
    index,
)
from loopfold.adt.nesting import holds_while, statements_in, with_bodies
from loopfold.translators.analyses.accesses import reads, writes
from loopfold.translators.analyses.dependences import shared_by_tensor
from loopfold.translators.analyses.index_checks import unproved_limits
from loopfold.translators.analyses.reductions import (
    Reduction,
    as_any_reduction,
    as_ordered_reduction,
)
from loopfold.translators.analyses.sites import Site, find_loop, splice
from loopfold.translators.analyses.variables import (
    defined_in,
    free_variables,
    loads_in,
    replace_tensor,
)
from loopfold.translators.rewrites.editing.reevaluation import header_reads
from loopfold.translators.rewrites.editing.scopes import Names
from loopfold.translators.rewrites.loops.shapes import count_of
from loopfold.translators.rewrites.rewrite import primitive


@primitive
def split_scan(program: Program, loop: str) -> Program:
    """Work out what a running value is as each iteration begins, so that none waits for another.

    Law: an exact operator is associative. The first loop totals each iteration's terms in
    `T_part`, the second is a shorter scan that fills `T_before`, and the third is the old body with
    a running value of its own, `T_own`. Split a long scan first, and give this the outer loop.

    >>> p = lf.parse('''
    ... def f(A: i32[N, 64], C: Out[i32[N, 64]], S: InOut[i32]):
    ...     for i in range(N):
    ...         for j in range(64):
    ...             S[()] += A[i, j]
    ...             C[i, j] = S[()]
    ... ''').unwrap()
    >>> print(lf.split_scan("i")(p).unwrap())
    def f(A: i32[N, 64], C: Out[i32[N, 64]], S: InOut[i32]):
        S_part = empty(i32[N])
        S_before = empty(i32[N])
        for i in range(N):
            S_part[i] = 0
            for j in range(64):
                S_part[i] += A[i, j]
        for i in range(N):
            S_before[i] = S[()]
            S[()] += S_part[i]
        for i in range(N):
            S_own = empty(i32)
            S_own[()] = S_before[i]
            for j in range(64):
                S_own[()] += A[i, j]
                C[i, j] = S_own[()]

    It takes the first tensor of which the loop reads one element, and changes it by one store that
    reduces. It refuses a sum or a product of floats, whose rounding would change, terms that depend
    on what the loop writes, and bounds that are read from memory.
    """
    site, names = find_loop(program, loop), Names(program)
    old, (update, reduction) = site.loop, _running_update(site, loop)
    if header_reads(old) or holds_while(old.body):
        raise Refused(f"the length of loop {loop}, or of one inside it, is read from memory")
    tensor, running, count = update.tensor, Load(update.tensor, update.indices), count_of(site)
    part, before, own = (
        names.tensor(f"{tensor.name}_{name}", tensor.dtype, shape)
        for name, shape in (("part", (count,)), ("before", (count,)), ("own", ()))
    )
    at = (index.subtract(old.var, old.start),)
    terms = replace_tensor(Body(_sliced(old, tensor, loop)), tensor, part, lambda _: at)
    rest = replace_tensor(Body(old.body), tensor, own, lambda _: ())
    carried = OpCall(reduction.op, _in_order_of(update, running, part[at]))
    if as_ordered_reduction(update):
        carried = OpCall("ordered", (carried,))
    statements: list[Stmt] = [
        Alloc(part),
        Alloc(before),
        old.with_body([Store(part, at, reduction.identity), *terms.statements]),
        old.with_body([Store(before, at, running), Store(tensor, update.indices, carried)]),
        old.with_body([Alloc(own), Store(own, (), before[at]), *rest.statements]),
    ]
    return splice(program, site.path, statements)


def _running_update(site: Site, name: str) -> tuple[Store, Reduction]:
    why = f"loop {name} has no element that one store reduces into and another statement reads"
    for tensor, uses in shared_by_tensor(site).items():
        match [use for use in uses if use.writes], {use.indices for use in uses}.pop():
            case [write], tuple() as at if all(use.indices == at for use in uses):
                reduction = as_any_reduction(write.site.statement)
            case _:
                continue
        moves = any(loads_in(i) or free_variables(i) & {*defined_in(site.loop)} for i in at)
        is_read = any(use.site != write.site for use in uses)
        if not (reduction and is_read) or moves or unproved_limits(at, tensor.shape, site.frames):
            continue
        is_extreme = reduction.op in ("maximum", "minimum") and tensor.dtype.kind == "f"
        if is_extreme or tensor.dtype.kind in "biu":
            return write.site.store, reduction
        why = f"{tensor.name} would be rounded otherwise if its terms were grouped"
    raise Refused(why)


def _in_order_of(update: Store, running: Load, term: Load) -> tuple[Load, Load]:
    """Which operand is first decides the sign of a maximum of zeros."""
    value = update.value
    while isinstance(value, OpCall) and len(value.args) == 1:
        value = value.args[0]
    return (running, term) if value.children()[0] is running else (term, running)


def _sliced(loop: Map, tensor: Tensor, name: str) -> list[Stmt]:
    """The body without all that the updates of a tensor do not need."""
    needed = {tensor}
    while not (used := _inputs(kept := _only(loop.body, needed), tensor)) <= needed:
        needed |= used
    if changed := used & writes(loop):
        first = min(each.name for each in changed)
        raise Refused(f"the terms of {tensor.name} depend on {first}, which loop {name} writes")
    return kept


def _only(statements: Iterable[Stmt], tensors: Set[Tensor]) -> list[Stmt]:
    return [
        with_bodies(each, lambda body: _only(body, tensors))
        for each in statements
        if (each.tensor in tensors if isinstance(each, Alloc) else writes(each) & tensors)
    ]


def _inputs(statements: Iterable[Stmt], running: Tensor) -> set[Tensor]:
    """All that some statements read, their own temporaries too, but for the running update."""
    found = set[Tensor]()
    for each in statements_in(statements):
        bare = with_bodies(each, lambda _: ())
        found |= reads(bare) - (writes(bare) & {running})
    return found
