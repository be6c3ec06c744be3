"""Peeling the edges off a loop, so that its main part needs no guard."""

from collections.abc import Callable, Iterator
from functools import partial

from loopfold.adt import (
    OPERATORS,
    DType,
    Expr,
    If,
    Map,
    OpCall,
    Program,
    Refused,
    Stmt,
    Var,
    index,
    postorder,
    transform,
)
from loopfold.adt.nesting import own_expressions
from loopfold.adt.operators import COMPARISONS
from loopfold.translators.analyses.loop_bounds import (
    largest,
    limits_of,
    smallest,
    unrolled_if_fixed,
)
from loopfold.translators.analyses.polyhedra import conditions_of
from loopfold.translators.analyses.sites import (
    Loop,
    Site,
    find_loop,
    inside,
    loops_of,
    negation,
    splice,
    walk,
)
from loopfold.translators.analyses.trip_counts import typical_value
from loopfold.translators.analyses.variables import free_variables, respell
from loopfold.translators.rewrites.cleanup.algebra import (
    ON_INDICES,
    fold_constants,
    is_index,
)
from loopfold.translators.rewrites.cleanup.guards import conjuncts
from loopfold.translators.rewrites.cleanup.simplification import on_statements
from loopfold.translators.rewrites.context import rewritten
from loopfold.translators.rewrites.editing.reevaluation import can_evaluate, require_steady
from loopfold.translators.rewrites.editing.scopes import Names, new_variable
from loopfold.translators.rewrites.rewrite import primitive
from loopfold.translators.strategies import choice, innermost

_TYPICAL_SIZE = 2**16


@primitive
def partition(program: Program, loop: str) -> Program:
    """Cut loop `i` into `i_head`, `i` and `i_tail`, so that the guards in the middle part can go.

    The three ranges follow each other and make up the old one. The middle is where each affine test
    of `i` in the body, in inner loops and in `minimum`, `maximum` and `abs` too, comes out as at a
    typical iteration. Each part loses the tests that its range decides; an empty part is left out.

    >>> p = lf.parse('''
    ... def f(A: f32[N], C: Out[f32[N]]):
    ...     for i in range((N + 3) // 4):
    ...         for j in range(4):
    ...             if 4 * i + j < N:
    ...                 C[4 * i + j] = A[4 * i + j]
    ... ''').unwrap()
    >>> print(lf.partition("i")(p).unwrap())
    def f(A: f32[N], C: Out[f32[N]]):
        for i in range(N // 4):
            for j in range(4):
                C[4 * i + j] = A[4 * i + j]
        for i_tail in range(N // 4, (N + 3) // 4):
            for j in range(4):
                if 4 * i_tail + j < N:
                    C[4 * i_tail + j] = A[4 * i_tail + j]

    Refuses when no test is decided over a range of `i`, and a loop that writes a tensor which its
    bounds read.
    """
    site = find_loop(program, loop)
    site = site._replace(statement=transform(site.loop, partial(_mirror_as_choice, site.loop.var)))
    whole, frames = site.loop, site.frames
    require_steady(whole, whole.body)
    starts, stops = _main_range(site)
    if not starts and not stops:
        raise Refused(f"loop {loop} holds no guard that is decided over a range of its iterations")
    name, start, stop = whole.var.name, whole.start, whole.stop
    low, high = largest([start, *starts], frames), smallest([stop, *stops], frames)
    ranges = [Loop(whole.var, low, high)]
    if starts:
        head = new_variable(f"{name}_head", program, site)
        ranges.insert(0, Loop(head, start, smallest([low, stop], frames)))
    if stops:
        tail = new_variable(f"{name}_tail", program, site)
        ranges.append(Loop(tail, largest([high, low], frames), stop))
    parts = [
        unrolled_if_fixed(Map(*each, whole.kind, respell(whole.body, {whole.var: each.var})))
        for each in ranges
    ]
    names = Names(splice(program, site.path, parts))
    tidy = innermost(choice(fold_constants, *ON_INDICES, *on_statements(names)))
    return splice(program, site.path, rewritten(tidy, parts, frames))


def _mirror_as_choice(var: Var, node: object) -> Expr | None:
    """abs(x) = maximum(x, -x)"""
    match node:
        case OpCall("absolute", (x,)) if is_index(node) and var in free_variables(x):
            return OpCall("maximum", (x, index.subtract(0, x))) if x.dtype is DType.I64 else None
    return None


def _main_range(site: Site) -> tuple[list[Expr], list[Expr]]:
    """Limits on a loop's variable within which its tests are decided."""
    var = site.loop.var
    starts: list[Expr] = []
    stops: list[Expr] = []
    for inner, is_alone in _with_solitude(site):
        loops = loops_of(inner.frames[len(site.frames) + 1 :])
        hidden = tuple(loop.var for loop in loops)
        # A guess steers the choice of ranges, and any ranges give the same results.
        typical = partial(typical_value, loops=inner.loops, sizes={}, unknown=_TYPICAL_SIZE)
        for holds, is_needed in _tests(inner.statement, var, typical, is_alone):
            fails = negation(holds)
            edge = limits_of(var, (fails,))
            if bool(edge.starts) == bool(edge.stops):
                continue
            at_some = limits_of(var, (*conditions_of(loops), fails), hidden)
            limits = at_some.starts if edge.starts else at_some.stops
            if not limits or not all(can_evaluate(limit, site.frames) for limit in limits):
                continue
            limit = (largest if edge.starts else smallest)(limits, site.frames)
            spares_typical = (typical(var) < typical(limit)) == bool(edge.starts)
            if spares_typical or (is_needed and not free_variables(holds) & {*hidden}):
                (stops if edge.starts else starts).append(limit)
    return starts, stops


def _with_solitude(site: Site) -> Iterator[tuple[Site, bool]]:
    """Each site inside a loop, and whether all that the loop does lies inside that site."""
    alone, chain = site, set()
    while len(below := inside(alone)) == 1:
        chain.add((alone := below[0]).path)
    return ((inner, inner.path in chain) for inner in walk(*inside(site)))


def _tests(
    statement: Stmt, var: Var, typical: Callable[[Expr], int], is_alone: bool
) -> Iterator[tuple[Expr, bool]]:
    """Inequalities that should hold in the main part, and whether nothing runs unless they do."""
    guard = statement if is_alone and isinstance(statement, If) else None
    needed = conjuncts(guard.cond) if guard and not guard.otherwise else []
    for node in postorder(*own_expressions(statement)):
        match node:
            case OpCall(op, (a, b)) if op in (*COMPARISONS, "minimum", "maximum"):
                if a.dtype is not DType.I64 or not is_index(node):
                    continue
                if var not in free_variables(node):
                    continue
                # The main part decides the inner choices too, as in a clamp at both ends.
                a, b = (transform(side, partial(_typical_choice, var, typical)) for side in (a, b))
                test, is_less = OpCall(op, (a, b)), typical(a) < typical(b)
                if op in ("equal", "not_equal"):
                    yield OpCall("less" if is_less else "greater", (a, b)), False
                elif op in ("minimum", "maximum"):
                    yield OpCall("less_equal" if is_less else "greater_equal", (a, b)), False
                elif test in needed:
                    yield test, True
                else:
                    holds = OPERATORS[op].function(typical(a), typical(b))
                    yield (test if holds else negation(test)), False


def _typical_choice(var: Var, typical: Callable[[Expr], int], node: Expr) -> Expr | None:
    """The operand that a choice which moves with `var` takes at a typical iteration."""
    match node if var in free_variables(node) else None:
        case OpCall("minimum" | "maximum" as op, (a, b)):
            return a if (typical(a) < typical(b)) == (op == "minimum") else b
        case OpCall("select" | "where", (OpCall(op, (x, y)), a, b)) if op in COMPARISONS:
            return a if OPERATORS[op].function(typical(x), typical(y)) else b
    return None
