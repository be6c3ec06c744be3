"""The order in which a schedule comes to the elements of its tensors."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import pairwise, product
from math import prod

from loopfold.adt import Program, Refused, Tensor, Var
from loopfold.backends.sizes import values_of
from loopfold.display.arguments import ProgramOrResult, as_program, chosen_sizes, settings
from loopfold.display.drawing import (
    CELL,
    EMPTY,
    INK,
    Grid,
    Point,
    arrowhead,
    label,
    spelled,
    stroke,
)
from loopfold.display.events import Copy, Element, Visit, events
from loopfold.display.picture import Picture, column, note, row
from loopfold.translators.analyses.accesses import Access, accesses
from loopfold.translators.analyses.sites import Path, find_store, top_level

_DEFAULT_SIZE, _MOST_ELEMENTS = 6, 1024
_EARLY, _LATE, _TRAIL = (169, 209, 251), (251, 201, 142), "#55606e"
_MOST_COPIES = 6


def order(
    program: ProgramOrResult,
    sizes: Mapping[str, int] | None = None,
    tensor: str | None = None,
    reads: bool = False,
) -> Picture:
    """A grid for each tensor that is stored to, with its elements numbered by first visit.

    One count runs through all the grids, so it shows how producers and consumers interleave. A
    temporary inside loops has a grid for each of their first six iterations.

    `tensor` picks one tensor, or as "C#1" one store. With `reads`, the visits are loads. A size
    that is not given is 6, and a condition on data lets both branches run.

    >>> p = lf.parse('''
    ... def f(C: Out[f32[2, 3]]):
    ...     for i in range(2):
    ...         for j in range(3):
    ...             C[i, j] = 0.0
    ... ''').unwrap()
    >>> print(order(lf.reorder("j", "i")(p)))
    stores to C
    0 2 4
    1 3 5
    """
    program = as_program(program)
    values = chosen_sizes(program, sizes, _DEFAULT_SIZE)
    visits = Counter(
        event.visit for event in events(program, _chosen(program, tensor, reads), values)
    )
    numbers = {visit: number for number, visit in enumerate(visits)}
    verb, done = ("loads from", "loaded") if reads else ("stores to", "stored")
    copies: dict[tuple[Tensor, Path], list[Copy]] = {}
    for copy in dict.fromkeys(copy for copy, _ in visits):
        copies.setdefault((copy.tensor, copy.home), []).append(copy)
    chosen = [copy for group in copies.values() for copy in group[:_MOST_COPIES]]
    grids = [_grid(copy, verb, numbers, values) for copy in chosen]
    notes = [f"With {settings(values)}."] if values else []
    notes += _repeats(visits, done)
    notes += [
        f"{each.name} is made {len(group)} times, and the first {_MOST_COPIES} are drawn."
        for (each, _), group in copies.items()
        if len(group) > _MOST_COPIES
    ]
    drawn = row(*grids) if grids else note(f"Nothing is {done}.")
    return column(drawn, *map(note, notes))


def _repeats(visits: Counter[Visit], done: str) -> Iterator[str]:
    """Captions for the visits that the grids leave out. Tensors with equal counts share one."""
    times: dict[str, set[int]] = {}
    for (copy, _), count in visits.items():
        times.setdefault(copy.tensor.name, set()).add(count)
    names: dict[str, list[str]] = {}
    for name, counts in times.items():
        if (most := max(counts)) > 1:
            often = "twice" if most == 2 else f"{most:,} times"
            names.setdefault(often if len(counts) == 1 else f"up to {often}", []).append(name)
    for often, (*others, last) in names.items():
        listed = f"{', '.join(others)} and {last}" if others else last
        yield f"Each numbered element of {listed} is {done} {often}. Only the first is drawn."


def _chosen(program: Program, name: str | None, reads: bool) -> list[Access]:
    every = accesses(*top_level(program))
    found = [a for a in every if a.writes != reads and a.indices is not None]
    if name is None:
        return found
    if "#" in name:
        path = find_store(program, name).path
        return [access for access in found if access.site.path == path]
    names = dict.fromkeys(access.tensor.name for access in found)
    if name not in names:
        verb = "loads from" if reads else "stores to"
        raise Refused(f"nothing {verb} {name!r}; choose from {', '.join(names) or 'none'}")
    return [access for access in found if access.tensor.name == name]


def _shape(tensor: Tensor, trail: list[Element], values: Mapping[Var, int]) -> Element:
    shape = values_of(tensor.shape, values)
    for element in trail:
        if not all(0 <= index < size for index, size in zip(element, shape, strict=True)):
            raise Refused(f"{list(element)} is outside {tensor.name}, of shape {shape}")
    if prod(shape) > _MOST_ELEMENTS:
        raise Refused(
            f"{tensor.name} has {prod(shape):,} elements, and at most {_MOST_ELEMENTS:,} are drawn"
        )
    return shape


def _grid(copy: Copy, verb: str, numbers: Mapping[Visit, int], sizes: Mapping[Var, int]) -> Picture:
    """The last axis runs across, and all the others down."""
    shown = {element: number for (each, element), number in numbers.items() if each == copy}
    shape = _shape(copy.tensor, list(shown), {**sizes, **dict(copy.iteration)})
    rows, columns = (list(product(*map(range, part))) for part in (shape[:-1], shape[-1:]))
    names = [[",".join(map(str, index)) for index in part] for part in (rows, columns)]
    title = f"{verb} {copy.tensor.name}"
    if copy.iteration:
        title += f" at {settings(dict(copy.iteration))}"
    grid = Grid(title, names[0], names[1])
    cells = {
        down + across: (r, c) for r, down in enumerate(rows) for c, across in enumerate(columns)
    }
    shapes = [
        grid.cell(*cell, _shade(shown[at] / len(numbers)) if at in shown else EMPTY)
        for at, cell in cells.items()
    ]
    for start, end in pairwise(shown):
        if shown[end] == shown[start] + 1:
            shapes += _step(grid.centre(*cells[start]), grid.centre(*cells[end]))
    shapes += [label(grid.centre(*cells[at]), str(n), INK, 11) for at, n in shown.items()]
    width = len(str(max(shown.values())))
    lines = (" ".join(f"{shown.get(r + c, '.'):>{width}}" for c in columns) for r in rows)
    return grid.picture(shapes, "\n".join([title, *lines]))


def _shade(time: float) -> str:
    return "#" + "".join(
        f"{round(a + (b - a) * time):02x}" for a, b in zip(_EARLY, _LATE, strict=True)
    )


def _step(start: Point, end: Point) -> list[str]:
    """An arrow from one number to the next, faint where it crosses others."""
    way = end - start
    is_jump = abs(way) >= 1.5 * CELL
    if is_jump and not (way.real and way.imag):
        return _detour(start, end)
    clear = 12 * way / abs(way)
    colour = f"{_TRAIL}48" if is_jump else _TRAIL
    shaft = stroke(f"M{spelled(start + clear, end - 1.3 * clear)}", colour)
    return [shaft, arrowhead(end - clear, clear, colour, 6)]


def _detour(start: Point, end: Point) -> list[str]:
    """An arrow along a row or a column, which keeps to its left of the numbers in between."""
    ahead = (end - start) / abs(end - start)
    left = -1j * ahead
    tail, tip = start + 7 * ahead + 8 * left, end - 7 * ahead + 7 * left
    bends = start + 20 * ahead + 19 * left, end - 20 * ahead + 19 * left
    shaft = stroke(f"M{spelled(tail)}C{spelled(*bends, tip + 0.2 * (bends[1] - tip))}", _TRAIL)
    return [shaft, arrowhead(tip, tip - bends[1], _TRAIL, 6)]
