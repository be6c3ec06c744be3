"""A graph of blocks, drawn in layers from the top."""

from collections.abc import Iterator
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from loopfold.adt import Refused
from loopfold.display.arguments import ProgramOrResult, as_program
from loopfold.display.drawing import (
    INK,
    PAPER,
    Point,
    arrowhead,
    box,
    image,
    label,
    spelled,
    stroke,
    text_width,
)
from loopfold.display.picture import BLUE, ORANGE, PURPLE, Picture, note
from loopfold.translators.analyses.graphs import dependence_graph
from loopfold.translators.analyses.graphs.graph import Graph

_HAZARDS = {
    "read-after-write": ("RAW", BLUE, ""),
    "write-after-read": ("WAR", ORANGE, "6 3"),
    "write-after-write": ("WAW", PURPLE, "2 3"),
}
_MOST_BLOCKS, _LONGEST_STATEMENT = 200, 40
_LAYER, _BOX, _GAP = 48, 40, 18
Edge = tuple[str, str]


class _Slot(NamedTuple):
    """A place in a layer. Blocks take the even layers, and an edge one in each that it crosses."""

    layer: int
    owner: str | Edge


def graph(source: ProgramOrResult | Graph) -> Picture:
    """The dependence graph of a program, or a graph from `block_graph` or `dependence_graph`.

    An edge names its tensors and hazards: RAW is read-after-write, and WAR and WAW likewise.

    >>> p = lf.parse("def f(A: InOut[f32], C: Out[f32]):\\n  C[()] = A[()]\\n  A[()] = 0.0")
    >>> print(graph(p))
    C
      -> A: write-after-read on A
    A
    """
    found = source if isinstance(source, Graph) else dependence_graph(as_program(source))
    if not found.names:
        return note("There are no blocks.")
    if len(found.names) > _MOST_BLOCKS:
        raise Refused(f"{len(found.names)} blocks are too many to draw; the most is {_MOST_BLOCKS}")
    depths = _depths(found)
    routes = _routes(found, depths)
    blocks = {name: _Slot(depths[name], name) for name in found.names}
    widths = {slot: 0.0 for route in routes.values() for slot in route}
    for name, slot in blocks.items():
        widths[slot] = max(text_width(name, 13), text_width(_statement(found, name), 11)) + 16
    for edge, route in routes.items():
        widths[route[1]] = text_width(_caption(found, edge), 11)
    at = _placed(widths, [link for route in routes.values() for link in pairwise(route)])
    shapes = [shape for edge in routes for shape in _arrow(found, edge, routes[edge], at)]
    for name, slot in blocks.items():
        shapes.append(box(at[slot], widths[slot], _BOX, PAPER))
        shapes.append(label(at[slot] - 8j, name, INK, 13))
        shapes.append(label(at[slot] + 9j, _statement(found, name), "#4b535d", 11))
    width = max(at[slot].real + widths[slot] / 2 for slot in at)
    height = max(point.imag for point in at.values()) + _BOX / 2
    return image(shapes, width + 2, height + 2, "\n".join(_text(found)))


def _text(found: Graph) -> Iterator[str]:
    for name in found.names:
        yield name
        for later in found.successors[name]:
            hazards = (f"{kind} on {tensor}" for kind, tensor in sorted(found.edges[name, later]))
            yield f"  -> {later}: {', '.join(hazards)}"


def _statement(found: Graph, name: str) -> str:
    text = str(found.blocks[name].statement).splitlines()[-1]
    return text if len(text) <= _LONGEST_STATEMENT else text[: _LONGEST_STATEMENT - 1] + "…"


def _caption(found: Graph, edge: Edge) -> str:
    kinds: dict[str, list[str]] = {}
    for kind, tensor in sorted(found.edges[edge]):
        kinds.setdefault(tensor, []).append(_HAZARDS[kind][0])
    return ", ".join(f"{'+'.join(names)} {tensor}" for tensor, names in kinds.items())


def _depths(found: Graph) -> dict[str, int]:
    depths: dict[str, int] = {}
    for name in found.names:
        depths[name] = max((depths[earlier] + 2 for earlier in found.predecessors[name]), default=0)
    for name in found.sources:  # An initial store sits just above its first use.
        depths[name] = min((depths[later] - 2 for later in found.successors[name]), default=0)
    return depths


def _routes(found: Graph, depths: dict[str, int]) -> dict[Edge, list[_Slot]]:
    return {
        (a, b): [
            _Slot(depths[a], a),
            *(_Slot(layer, (a, b)) for layer in range(depths[a] + 1, depths[b])),
            _Slot(depths[b], b),
        ]
        for a in found.names
        for b in found.successors[a]
    }


def _placed(widths: dict[_Slot, float], links: list[tuple[_Slot, _Slot]]) -> dict[_Slot, Point]:
    """Sweep down and up, moving each slot towards its neighbours in the layer just placed."""
    layers: list[list[_Slot]] = [[] for _ in range(1 + max(slot.layer for slot in widths))]
    above: dict[_Slot, list[_Slot]] = {slot: [] for slot in widths}
    below: dict[_Slot, list[_Slot]] = {slot: [] for slot in widths}
    for slot in widths:
        layers[slot.layer].append(slot)
    for upper, lower in links:
        above[lower].append(upper)
        below[upper].append(lower)
    x = dict.fromkeys(widths, 0.0)
    for sweep, neighbours in [(layers, above), (layers[::-1], below)] * 3 + [(layers, above)]:
        for layer in sweep:
            wanted = {slot: fmean([x[n] for n in neighbours[slot]] or [x[slot]]) for slot in layer}
            layer.sort(key=wanted.__getitem__)
            x[layer[0]] = wanted[layer[0]]
            for left, right in pairwise(layer):
                x[right] = max(wanted[right], x[left] + (widths[left] + widths[right]) / 2 + _GAP)
            pushed = fmean(x[slot] - wanted[slot] for slot in layer)
            x.update({slot: x[slot] - pushed for slot in layer})
    edge = min(x[slot] - widths[slot] / 2 for slot in x) - 1
    return {slot: complex(x[slot] - edge, 1 + _BOX / 2 + slot.layer * _LAYER) for slot in x}


def _arrow(found: Graph, edge: Edge, route: list[_Slot], at: dict[_Slot, Point]) -> Iterator[str]:
    _, colour, dashes = _HAZARDS[min(found.edges[edge]).kind]

    def reach(slot: _Slot) -> Point:
        return 8j if slot.layer % 2 else _BOX / 2 * 1j

    def port(block: _Slot, towards: _Slot) -> Point:
        """Edges meet a block a little apart, in the order in which they leave it."""
        return at[block] + max(-30, min(30, (at[towards] - at[block]).real / 4))

    ports = {route[0]: port(route[0], route[1]), route[-1]: port(route[-1], route[-2]) - 6j}
    path = ""
    for upper, lower in pairwise(route):
        start = ports.get(upper, at[upper]) + reach(upper)
        end = ports.get(lower, at[lower]) - reach(lower)
        bend = (end - start).imag / 2 * 1j
        pen = "M" if upper in route[:2] else "L"  # It lifts to pass the caption.
        path += f"{pen}{spelled(start)}C{spelled(start + bend, end - bend, end)}"
    yield stroke(path, colour, dashes)
    yield arrowhead(end + 6j, 1j, colour)
    yield label(at[route[1]], _caption(found, edge), colour, 11)
