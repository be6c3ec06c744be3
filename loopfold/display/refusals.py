"""A refusal: its reason, the two statements that clash, and where they do."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

from returns.result import Failure, Result, Success

from loopfold.adt import Program, Refusal, Refused, Touch, Witness
from loopfold.display.arguments import ProgramOrResult, as_program
from loopfold.display.drawing import (
    EMPTY,
    INK,
    PALE_BLUE,
    PALE_ORANGE,
    PALE_PURPLE,
    RED,
    Grid,
    arrowhead,
    label,
    spelled,
    stroke,
)
from loopfold.display.listings import Line, highlighted, listing
from loopfold.display.picture import Picture, column, paragraph, row
from loopfold.translators.analyses.sites import top_level, variables_of, walk

_MARKED = "rgba(248,81,73,0.16)"
_NO_STATEMENT = re.compile(r"def |\s+(assert |_\d+ = |else:$|pass$)")
_LONGEST_RUN = 6
Place = Mapping[str, int]


def refusal(
    refused: Refusal | Refused | Result[object, Refusal], program: ProgramOrResult | None = None
) -> Picture:
    """Why a step was refused. A witness is drawn, with its two statements marked 1 and 2.

    They are marked within `program` if it is given and holds them.

    >>> p = lf.parse("def f(A: InOut[i32[8]]):\\n  for i in range(7): A[i + 1] = A[i]").unwrap()
    >>> print(refusal(lf.parallel("i")(p)))
    Refused: parallel('i'): ...
    1   A[i + 1] = A[i]
      2 A[i + 1] = A[i]
    (1) writes A[1] at i=0
    (2) reads A[1] at i=1
    """
    found = _as_refusal(refused)
    given = None if program is None else as_program(program)
    heading = paragraph(f"Refused: {found}", f"border-left:3px solid {RED};padding-left:9px")
    if (witness := found.witness) is None:
        return heading
    marked = (given and _marked_in(given, witness)) or _marked_alone(witness)
    touches = (witness.first, witness.second)
    element = f"{witness.tensor}[{', '.join(map(str, witness.element)) or '()'}]"
    key = [
        f"({number}) {'writes' if touch.writes else 'reads'} {element} {touch}"
        for number, touch in enumerate(touches, 1)
    ]
    drawn = row(*_iterations(witness), _element(witness, element))
    return column(heading, listing(marked), Picture(drawn.html, ""), paragraph("\n".join(key)))


def _as_refusal(given: object) -> Refusal:
    match given:
        case Refusal():
            return given
        case Refused():
            return given.refusal
        case Failure(Refusal() as found):
            return found
        case Success():
            raise ValueError("there is no refusal to show: the step succeeded")
    raise TypeError(f"expected a Refusal or a Failure, not {type(given).__name__}")


def _marked_in(program: Program, witness: Witness) -> list[Line]:
    """The program's lines, or none if the witness speaks of the program that would have been."""
    lines = highlighted(str(program))
    numbers = [n for n, line in enumerate(lines) if not _NO_STATEMENT.match(line.text)]
    sites = list(zip(numbers, walk(*top_level(program)), strict=True))

    def places(touch: Touch) -> list[int]:
        same = [(number, site) for number, site in sites if site.statement is touch.statement]
        names = [name for name, _ in touch.iteration]
        exact = [n for n, site in same if [v.name for v in variables_of(site.frames)] == names]
        return exact or [number for number, _ in same]

    first, second = places(witness.first), places(witness.second)
    if not (first and second):
        return []
    return [_marked(line, n in first, n in second) for n, line in enumerate(lines)]


def _marked_alone(witness: Witness) -> list[Line]:
    marked = []
    for touch, first in ((witness.first, True), (witness.second, False)):
        lines = highlighted(str(touch.statement))
        own = next(n for n, line in enumerate(lines) if not re.match(r"_\d+ = ", line.text))
        marked += [_marked(line, False, False) for line in lines[:own]]
        marked.append(_marked(lines[own], first, not first))
    return marked


def _marked(line: Line, first: bool, second: bool) -> Line:
    return line.marked(f"{' 1'[first]} {' 2'[second]}", _MARKED if first or second else "")


def _iterations(witness: Witness) -> list[Picture]:
    """One grid where both statements are in loops of the same names, or else one for each."""
    first, second = dict(witness.first.iteration), dict(witness.second.iteration)
    marks = [(first, "1", PALE_BLUE), (second, "2", PALE_ORANGE)]
    groups = [marks] if first.keys() == second.keys() else [marks[:1], marks[1:]]
    return [
        _plane("iterations" if len(group) == 2 else f"iteration of ({group[0][1]})", group)
        for group in groups
        if group[0][0]
    ]


def _element(witness: Witness, name: str) -> Picture:
    place = {f"axis {axis}": index for axis, index in enumerate(witness.element)}
    return _plane(name, [(place, "●", PALE_PURPLE)], named=False)


def _plane(title: str, marks: Sequence[tuple[Place, str, str]], named: bool = True) -> Picture:
    """Marked points on two axes: the outermost on which they differ, or else the innermost."""
    first, last = marks[0][0], marks[-1][0]
    differing = [name for name in first if first[name] != last[name]]
    kept = list(dict.fromkeys([*differing, *reversed(list(first))]))[:2]
    down, across = ["", "", *(name for name in first if name in kept)][-2:]
    rows, columns = (_ticks(place.get(a, 0) for place, _, _ in marks) for a in (down, across))

    def labels(axis: str, ticks: list[int | None]) -> list[str]:
        prefix = f"{axis}=" if named else ""
        return ["…" if tick is None else f"{prefix}{tick}" if axis else "" for tick in ticks]

    grid = Grid(title, labels(down, rows), labels(across, columns))
    signs: dict[tuple[int, int], list[str]] = {}
    fills: dict[tuple[int, int], str] = {}
    for place, sign, fill in marks:
        cell = rows.index(place.get(down, 0)), columns.index(place.get(across, 0))
        signs.setdefault(cell, []).append(sign)
        fills[cell] = fill
    shapes = [
        grid.cell(r, c, fills.get((r, c), EMPTY))
        for r, down_tick in enumerate(rows)
        for c, across_tick in enumerate(columns)
        if down_tick is not None and across_tick is not None
    ]
    for start, end in pairwise(grid.centre(*cell) for cell in signs):
        clear = 9 * (end - start) / abs(end - start)
        shapes.append(stroke(f"M{spelled(start + clear, end - 1.5 * clear)}", RED))
        shapes.append(arrowhead(end - clear, clear, RED))
    shapes += [label(grid.centre(*cell), ",".join(s), INK, 14) for cell, s in signs.items()]
    return grid.picture(shapes, title)


def _ticks(values: Iterable[int]) -> list[int | None]:
    """From zero to each value, with None in place of a long run between two."""
    wanted = sorted({0, *values})
    ticks: list[int | None] = [wanted[0]]
    for low, high in pairwise(wanted):
        ticks += range(low + 1, high + 1) if high - low <= _LONGEST_RUN else [None, high]
    return ticks
