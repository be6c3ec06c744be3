"""Computing a temporary's elements where they are read."""

from collections.abc import Iterable, Sequence
from functools import partial, reduce
from itertools import takewhile
from typing import NamedTuple

from loopfold.adt import Expr, Load, OpCall, Program, Refused, Stmt, Var, index
from loopfold.adt.nesting import with_own_expressions
from loopfold.translators.analyses.accesses import (
    Access,
    accesses,
    outside_accesses,
    reads,
    require_no_call,
    writes,
)
from loopfold.translators.analyses.dataflow import Iteration, common_frames, primes, runs_before
from loopfold.translators.analyses.dependences import find_conflict
from loopfold.translators.analyses.footprints import element, is_at
from loopfold.translators.analyses.lifetimes import Lifetime, find_tensor
from loopfold.translators.analyses.polyhedra import conditions_of, proves
from loopfold.translators.analyses.regions import where
from loopfold.translators.analyses.sites import (
    Frames,
    Loop,
    Path,
    as_written,
    loops_of,
    negation,
    siblings,
    site_at,
    sites_along,
    variables_of,
)
from loopfold.translators.analyses.variables import (
    defined_in,
    free_variables,
    loads_in,
    replaced,
    replaced_and_tidied,
    substitute,
)
from loopfold.translators.rewrites.cleanup.guards import conjuncts
from loopfold.translators.rewrites.editing.edits import Edit, edited, removal
from loopfold.translators.rewrites.editing.reevaluation import header_reads
from loopfold.translators.rewrites.placement.moving_stores import visiting, without_visitors
from loopfold.translators.rewrites.rewrite import primitive


class _Source(NamedTuple):
    """A store and the iteration of its loops that a load gets its value from, and when it does."""

    write: Access
    at: Iteration
    when: Expr


@primitive
def compute_inline(program: Program, tensor: str) -> Program:
    """Replace each load of a temporary by the value stored there, and drop the temporary.

    Law: after `T[f(i)] = e(i)`, the load `T[f(j)]` is `e(j)` for as long as neither that element
    nor what `e(j)` reads is written again. A load that several stores feed, such as those in the
    arms of an `if`, becomes a choice among their values.

    >>> p = lf.parse('''
    ... def f(A: f32[8], C: Out[f32[8]]):
    ...     T = empty(f32[9])
    ...     for i in range(8):
    ...         T[i + 1] = A[i] * 2.0
    ...     for j in range(8):
    ...         C[j] = T[8 - j] + 1.0
    ... ''').unwrap()
    >>> print(lf.compute_inline("T")(p).unwrap())
    def f(A: f32[8], C: Out[f32[8]]):
        for j in range(8):
            C[j] = A[7 - j] * 2.0 + 1.0

    It refuses a parameter, an operand of a Call, a tensor computed from itself, a load that may
    fall where no store wrote, and an operand or a condition that is overwritten before the load.
    """
    return inlined(program, find_tensor(program, tensor))


def inlined(program: Program, life: Lifetime) -> Program:
    """The program without a temporary."""
    name = life.tensor.name
    if life.alloc is None:
        raise Refused(f"{name} is a parameter, and only a temporary can be inlined")
    require_no_call(life.uses)
    stores = {write.site.path for write in life.writes}
    if any(read.site.path in stores for read in life.reads):
        raise Refused(f"{name} is computed from itself, as a reduction is")
    sources: dict[Path, dict[Expr, list[_Source]]] = {}
    for read in life.reads:
        load = Load(read.tensor, read.indices or ())
        source = _sources(program, life, read)
        if sources.setdefault(as_written(read.site).path, {}).setdefault(load, source) != source:
            raise Refused(f"a While reads {load} from one store at first and from another later")
    edits: list[tuple[Path, Edit]] = [(path, removal) for path in (life.alloc.path, *stores)]
    edits += [(path, partial(_with_values, loads)) for path, loads in sources.items()]
    return edited(program, edits)


def _with_values(sources: dict[Expr, list[_Source]], statement: Stmt) -> list[Stmt]:
    values: dict[Expr, Expr] = {}
    for load, choices in sources.items():  # A load inside an index comes before its owner.
        for write, at, when in reversed(choices):
            indices = {var: replaced(value, values) for var, value in at.items()}
            value = replaced_and_tidied(write.site.store.value, indices)
            if load in values:
                value = _chosen(replaced(when, values), value, values[load])
            values[load] = value
    return [with_own_expressions(statement, lambda own: replaced(own, values))]


def _chosen(condition: Expr, then: Expr, otherwise: Expr) -> Expr:
    match condition:
        case OpCall("logical_not", (opposite,)):
            return _chosen(opposite, otherwise, then)
    return OpCall("select", (condition, then, otherwise))


def _sources(program: Program, life: Lifetime, read: Access) -> list[_Source]:
    """Where a load gets its value: from the first of these whose condition holds, and one does."""
    assert life.alloc
    found: list[_Source] = []
    refusal = None
    for write in reversed(life.writes):
        # All are tested where the load is, so they make one condition, whose equal loads are equal.
        missed = index.all_of(negation(source.when) for source in found)
        at, rest = _iteration(write, read, life.alloc.frames), _under(read, [missed])
        if at is None or (when := _when_reached(write, at, rest)) is None:
            continue
        if when is not index.TRUE and proves(read.frames, negation(index.all_of([missed, when]))):
            continue
        # What a guard reads must be steady wherever the tests before it let it be read.
        narrowed = _under(rest, takewhile(lambda test: not loads_in(test), conjuncts(when)))
        try:
            _require_unchanged(program, life, write, at, narrowed, found)
        except Refused as refused:
            refusal = refusal or refused
            continue
        found.append(_Source(write, at, when))
        if when is index.TRUE or proves(read.frames, OpCall("or", (negation(missed), when))):
            return found
    load = Load(read.tensor, read.indices or ())
    raise refusal or Refused(f"{load} does not provably fall on what a store wrote before it")


def _under(read: Access, tests: Iterable[Expr]) -> Access:
    return read._replace(frames=(*read.frames, *(t for t in tests if t is not index.TRUE)))


def _iteration(write: Access, read: Access, home: Frames) -> Iteration | None:
    """A guess at the last iteration of a store that writes what a load reads."""
    common = variables_of(common_frames(write.site, read.site))
    loops = loops_of(write.frames[len(home) :])
    stored, wanted = write.indices or (), read.indices or ()
    if any(map(loads_in, stored)):
        return None
    names = primes(loops)
    equations = [
        index.subtract(substitute(a, names), b) for a, b in zip(stored, wanted, strict=True)
    ]
    found: dict[Var, Expr] = {}
    for equation in equations * 2:
        parts = dict(index.terms(substitute(equation, found)))
        match [part for part in parts if not free_variables(part).isdisjoint(names.values())]:
            case [Var() as var] if abs(parts[var]) == 1:
                sign = parts.pop(var)
                found[var] = index.multiply(index.from_terms(parts), -sign)
    for loop in loops:
        var = names[loop.var]
        if var in found:
            continue
        if any(var in free_variables(equation) for equation in equations):
            value = _solved(var, write, wanted, names, found)
        else:
            value = loop.var if loop.var in common else _last(loop, names, found)
        if value is None:
            return None
        found[var] = value
    return {var: found[names[var]] for var in names if found[names[var]] is not var}


def _last(loop: Loop, names: dict[Var, Var], found: dict[Var, Expr]) -> Expr:
    return index.subtract(substitute(substitute(loop.stop, names), found), 1)


def _solved(
    var: Var, write: Access, wanted: Sequence[Expr], names: dict[Var, Var], found: dict[Var, Expr]
) -> Expr | None:
    """The largest value of one loop's variable at which the store can hit an element."""
    coordinates = element(len(wanted))
    conditions = [*conditions_of(write.frames), *is_at(write.indices, coordinates)]
    later = [other for other in names.values() if other is not var and other not in found]
    region = where(*(substitute(c, names) for c in conditions)).without(later)
    starts, stops = region.bounds(var, region.without([var]))
    lasts = [index.subtract(stop, 1) for stop in stops]
    if not lasts:
        return None
    last = next((each for each in lasts if each in starts), None) or reduce(index.minimum, lasts)
    return replaced_and_tidied(last, found | dict(zip(coordinates, wanted, strict=True)))


def _when_reached(write: Access, at: Iteration, read: Access) -> Expr | None:
    """When that iteration of the store does run, before the load, and hits its element."""
    own = write.frames[len(_steady_frames(write, at, read)) :]
    in_turn = runs_before(write, at, read, {})
    ranges = conditions_of(tuple(frame for frame in own if isinstance(frame, Loop)))
    if in_turn is index.FALSE or any(map(loads_in, ranges)):
        return None
    if any(read.tensor in reads(condition) for condition in conditions_of(own)):
        return None
    stored = [replaced_and_tidied(position, at) for position in write.indices or ()]
    pairs = zip(stored, read.indices or (), strict=True)
    claims = [in_turn, *(replaced_and_tidied(condition, at) for condition in conditions_of(own))]
    claims += [OpCall("equal", (a, b)) for a, b in pairs if a is not b]
    known = {index.TRUE, *(c for c in conditions_of(read.frames) if not loads_in(c))}
    claims = [claim for claim in claims if claim not in known]
    if not claims or proves(read.frames, index.all_of(claims)):
        return index.TRUE
    return index.all_of(claim for claim in claims if not proves(read.frames, claim))


def _steady_frames(write: Access, at: Iteration, read: Access) -> Frames:
    """The frames that the store and the load run in one and the same iteration of."""
    common = common_frames(write.site, read.site)
    moving = (n for n, frame in enumerate(common) if isinstance(frame, Loop) and frame.var in at)
    return common[: next(moving, len(common))]


def _require_unchanged(
    program: Program,
    life: Lifetime,
    write: Access,
    at: Iteration,
    read: Access,
    missed: Sequence[_Source],
) -> None:
    """Refuse if the element, or one that its value was made of, is written before the load.

    The `missed` sources are known not to have run.
    """
    steady = _steady_frames(write, at, read)
    nest = site_at(program, write.site.holder_in(steady))
    scope = siblings(program, nest)
    if steady == common_frames(write.site, read.site):
        scope = [s for s in scope if nest.path <= s.path <= read.site.path]
    guards = sites_along(program, write.site.path)[len(nest.path) - 1 : -1]
    tested = [a for s in guards if header_reads(s.statement) for a in accesses(s) if a.site == s]
    operands = [a for a in (*tested, *accesses(write.site)) if not a.writes]
    needed = {life.tensor, *(operand.tensor for operand in operands)}
    if local := [tensor.name for tensor in needed if tensor in defined_in(nest.statement)]:
        raise Refused(f"{life.tensor.name} is made of {min(local)}, which the load cannot see")
    writers = outside_accesses(*(site for site in scope if writes(site.statement) & needed))
    # A store that could hit the element only at the iteration that it missed has left it alone.
    idle = [
        s.write.site
        for s in missed
        if _is_one_to_one(s.write, min(steady, _steady_frames(s.write, s.at, read), key=len))
    ]
    for other in (a for a in writers if a.writes and a.site not in idle):
        for held in (write, *operands):
            if other.tensor is held.tensor and not (
                other == held and _is_one_to_one(write, steady)
            ):
                _require_not_between(held, at, other, read, steady)


def _is_one_to_one(write: Access, steady: Frames) -> bool:
    return {*variables_of(write.frames[len(steady) :])} <= {*(write.indices or ())}


def _require_not_between(
    held: Access, at: Iteration, other: Access, read: Access, steady: Frames
) -> None:
    # The load's loops join the held access's under other names, so one question has all three.
    reader = {var: visiting(var) for var in variables_of(read.frames[len(steady) :])}
    # Each guard stays a condition of its own: within one, equal loads are taken to be equal values.
    guards = [substitute(c, reader) for c in conditions_of(read.frames[len(steady) :])]
    link: list[Expr] = [
        OpCall("equal", (var, substitute(at.get(var, var), reader)))
        for var in variables_of(held.frames[len(steady) :])
    ]
    later = primes(other.frames[len(steady) :])
    link += [runs_before(held, {}, other, later), runs_before(other, later, read, reader)]
    if index.FALSE in link:
        return
    awaited = held._replace(frames=(*held.frames, *guards))
    if witness := find_conflict([awaited], [other], steady, index.all_of(link)):
        load = Load(read.tensor, read.indices or ())
        reason = f"{held.tensor.name} is written again before {load} is read"
        raise Refused(reason, without_visitors(witness))
