"""How far apart the iterations of a nest lie that depend on each other."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from loopfold.adt import Map, Program, Refused
from loopfold.display.arguments import ProgramOrResult, as_program, chosen_sizes, settings
from loopfold.display.drawing import EMPTY, PALE_BLUE, RED, Grid, arrowhead, spelled, stroke
from loopfold.display.events import Event, Visit, events
from loopfold.display.picture import BLUE, Picture, column, note, paragraph
from loopfold.translators.analyses.accesses import accesses
from loopfold.translators.analyses.sites import Site, inside, top_level, walk
from loopfold.translators.rewrites.loops.tiling import nested_loops

_DEFAULT_SIZE, _MOST_ITERATIONS = 6, 1024
Pair = tuple[int, int]


def distances(
    program: ProgramOrResult,
    sizes: Mapping[str, int] | None = None,
    loops: tuple[str, str] | None = None,
) -> Picture:
    """The iterations of two nested loops, with an arrow for each distance between dependent ones.

    The arrows leave one iteration, and are red where they point to the left. `loops` names the
    outer loop and the inner, by default the first two that nest. A size that is not given is 6.

    >>> p = lf.parse('''
    ... def f(A: InOut[f32[4, 4]]):
    ...     for i in range(1, 4):
    ...         for j in range(3):
    ...             A[i, j] = A[i - 1, j + 1]
    ... ''').unwrap()
    >>> print(distances(p))
    distances in (i, j)
    (1, -1): read-after-write on A
    """
    program = as_program(program)
    values = chosen_sizes(program, sizes, _DEFAULT_SIZE)
    outer, inner = nested_loops(program, *loops) if loops else _first_nest(program)
    chosen = [
        a for a in accesses(*top_level(program)) if inner.encloses(a.site) and a.site != inner
    ]
    run = list(events(program, [access for access in chosen if access.indices is not None], values))

    def place(event: Event) -> Pair:
        return event.values[outer.loop.var], event.values[inner.loop.var]

    causes: dict[Pair, set[str]] = {}
    for first, second in _dependences(run):
        (a, b), (c, d) = place(first), place(second)
        in_one_run = all(first.values[loop.var] == second.values[loop.var] for loop in outer.loops)
        if in_one_run and (a, b) != (c, d):
            later, earlier = ("write" if e.access.writes else "read" for e in (second, first))
            cause = f"{later}-after-{earlier} on {first.access.tensor.name}"
            causes.setdefault((c - a, d - b), set()).add(cause)
    if not run:
        return note("No iteration runs.")
    names = outer.loop.var.name, inner.loop.var.name
    key = [f"{vector}: {', '.join(sorted(causes[vector]))}" for vector in sorted(causes)]
    return column(
        _plane(names, set(map(place, run)), sorted(causes)),
        paragraph("\n".join(key) or "No iteration depends on another."),
        *([note(f"With {settings(values)}.")] if values else []),
    )


def _first_nest(program: Program) -> tuple[Site, Site]:
    for outer in walk(*top_level(program)):
        for inner in walk(*inside(outer)) if isinstance(outer.statement, Map) else ():
            if isinstance(inner.statement, Map):
                return outer, inner
    raise Refused(f"{program.name} has no loop inside another")


def _dependences(run: Iterable[Event]) -> Iterator[tuple[Event, Event]]:
    """The pairs of accesses to an element, one of them a write, with no write between them."""
    written: dict[Visit, Event] = {}
    read_since: dict[Visit, list[Event]] = {}
    for event in run:
        if event.visit in written:
            yield written[event.visit], event
        if event.access.writes:
            yield from ((read, event) for read in read_since.pop(event.visit, ()))
            written[event.visit] = event
        else:
            read_since.setdefault(event.visit, []).append(event)


def _plane(names: Sequence[str], iterations: set[Pair], vectors: Sequence[Pair]) -> Picture:
    rows, columns = (range(min(axis), max(axis) + 1) for axis in zip(*iterations, strict=True))
    if len(rows) * len(columns) > _MOST_ITERATIONS:
        raise Refused("there are too many iterations to draw; pass smaller sizes")
    title = f"distances in ({', '.join(names)})"
    grid = Grid(title, [f"{names[0]}={n}" for n in rows], [f"{names[1]}={n}" for n in columns])
    cells = {(r, c): (rows.index(r), columns.index(c)) for r, c in sorted(iterations)}

    def arrows_from(start: Pair) -> list[Pair]:
        return [end for d, e in vectors if (end := (start[0] + d, start[1] + e)) in cells]

    origin = max(cells, key=lambda start: len(arrows_from(start)))
    shapes = [grid.cell(*cell, PALE_BLUE if at == origin else EMPTY) for at, cell in cells.items()]
    for end in arrows_from(origin):
        tail, tip = grid.centre(*cells[origin]), grid.centre(*cells[end])
        colour, ahead = RED if end[1] < origin[1] else BLUE, (tip - tail) / abs(tip - tail)
        shapes.append(stroke(f"M{spelled(tail, tip - 6 * ahead)}", colour))
        shapes.append(arrowhead(tip, ahead, colour))
    return grid.picture(shapes, title)
