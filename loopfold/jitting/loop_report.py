"""What the schedule made of each captured loop, and why not more."""

from collections.abc import Iterator, Mapping

from loopfold.adt import Call, Map, Program, Refused, Stmt, Store, Var
from loopfold.adt.nesting import statements_in
from loopfold.adt.statements import GPU_AXES
from loopfold.translators.analyses.dependences import carried_reductions
from loopfold.translators.analyses.sites import Site, is_while, sites_of, top_level
from loopfold.translators.analyses.trip_counts import trip_count
from loopfold.translators.tactics.steps import is_near

_WAYS = {"parallel": "on threads", "vector": "in vectors"} | dict.fromkeys(GPU_AXES, "on the GPU")


def loop_report(traced: Program, scheduled: Program, lines: Mapping[Var, int]) -> Iterator[str]:
    """A line for each captured loop, given the line of the source that it stands on."""
    before, after = (sites_of(Map, *top_level(each)) for each in (traced, scheduled))
    names = sorted({site.loop.var.name for site in before}, key=len, reverse=True)
    fusions = (step.args for step in scheduled.history if step.name == "fuse")
    hosts = {str(inner).partition("#")[0]: str(outer).partition("#")[0] for outer, inner in fusions}

    def origin(site: Site) -> str | None:
        """Rewrites name the loops that they make for those that they start from."""
        return next((n for n in names if f"{site.loop.var.name}_".startswith(f"{n}_")), None)

    for site in before:
        if (var := site.loop.var) not in lines:
            continue
        # A merged loop has the name of either, so it is known by what it stores.
        alike = {other.loop.var.name for other in before if _could_merge(site, other)}
        own, stored = hosts.get(var.name, var.name), _stored(site.statement)
        claims = {
            each: (len(stored & _stored(each.statement)), origin(each) == own)
            for each in after
            if origin(each) in (own, *alike)
        }
        heirs = [
            each for each, claim in claims.items() if any(claim) and claim == max(claims.values())
        ]
        yield f"loop {var.name}, line {lines[var]}: {_verdict(scheduled, heirs)}"
    counted = {site.loop.var for site in before}
    for line in (line for var, line in lines.items() if var not in counted):
        yield f"while loop, line {line}: in order, as each step decides whether there is another"


def _stored(statement: Stmt) -> set[str]:
    inner = list(statements_in([statement]))
    called = {tensor.name for s in inner if isinstance(s, Call) for tensor in s.outputs}
    return called | {s.tensor.name for s in inner if isinstance(s, Store)}


def _could_merge(a: Site, b: Site) -> bool:
    return (a.loop.start, a.loop.stop, len(a.path)) == (b.loop.start, b.loop.stop, len(b.path))


def _verdict(program: Program, heirs: list[Site]) -> str:
    if not heirs:
        return "gone, as what it makes is unused or is computed where it is read"
    if ways := dict.fromkeys(_WAYS[s.loop.kind] for s in heirs if s.loop.kind in _WAYS):
        return " and ".join(ways)
    site = heirs[-1]
    if trip_count(site.loop) == 1 and any(map(is_while, site.frames)):
        return "in order, as it may be left early"
    try:
        carried_reductions(site)
    except Refused as refused:
        return f"in order, as {refused.refusal.witness}"
    if any(isinstance(statement, Call) for statement in statements_in(site.loop.body)):
        return "in order, as it makes library calls"
    if is_near(("parallel", *GPU_AXES), program, site):
        return "independent, but the threads go to a loop around it or inside it"
    return "independent, but too little work for threads"
