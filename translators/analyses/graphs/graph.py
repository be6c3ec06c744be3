"""A graph of blocks, by name. Every edge runs from an earlier block to a later one."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from pyrsistent import PMap, PSet, PVector, pmap, pset, pvector

from loopfold.translators.analyses.graphs.blocks import Block


class Hazard(NamedTuple):
    """Why one block must run before another."""

    kind: Literal["read-after-write", "write-after-read", "write-after-write"]
    tensor: str


@dataclass(frozen=True, slots=True, repr=False)
class Graph:
    """Blocks and the edges between them. Each list of names is in program order."""

    names: PVector[str]
    blocks: PMap[str, Block]
    predecessors: PMap[str, PVector[str]]
    successors: PMap[str, PVector[str]]
    edges: PMap[tuple[str, str], PSet[Hazard]]

    @property
    def sources(self) -> PVector[str]:
        """The blocks that follow no other."""
        return pvector(name for name in self.names if not self.predecessors[name])

    @property
    def sinks(self) -> PVector[str]:
        """The blocks that no other follows."""
        return pvector(name for name in self.names if not self.successors[name])

    def producers(self, name: str) -> PVector[str]:
        """The blocks with a read-after-write edge to this one."""
        earlier = self.predecessors[self._known(name)]
        return pvector(other for other in earlier if self._feeds(other, name))

    def consumers(self, name: str) -> PVector[str]:
        """The blocks with a read-after-write edge from this one."""
        later = self.successors[self._known(name)]
        return pvector(other for other in later if self._feeds(name, other))

    def upstream(self, name: str) -> PSet[str]:
        """The blocks from which edges lead to this one."""
        return pset(_beyond(self._known(name), self.predecessors.__getitem__))

    def downstream(self, name: str) -> PSet[str]:
        """The blocks to which edges lead from this one."""
        return pset(_beyond(self._known(name), self.successors.__getitem__))

    def reaches(self, first: str, second: str) -> bool:
        """Whether edges lead from `first` to `second`. A block reaches itself."""
        limit = self.blocks[self._known(second)].site.path

        def not_past_it(name: str) -> Iterable[str]:
            return (n for n in self.successors[name] if self.blocks[n].site.path <= limit)

        return first == second or second in _beyond(self._known(first), not_past_it)

    def _feeds(self, first: str, second: str) -> bool:
        return any(hazard.kind == "read-after-write" for hazard in self.edges[first, second])

    def _known(self, name: str) -> str:
        if name not in self.blocks:
            alike = [other for other in self.names if other.partition("#")[0] == name]
            choices = ", ".join((alike or list(self.names))[:20]) or "none"
            raise KeyError(f"there is no block {name!r}; choose from {choices}")
        return name

    def __repr__(self) -> str:
        arrows = (f"{a} -> {b}" for a in self.names for b in self.successors[a])
        return f"<Graph of {len(self.names)} blocks: {', '.join(arrows) or 'no edges'}>"


def _beyond(start: str, neighbours: Callable[[str], Iterable[str]]) -> set[str]:
    found, pending = set(), [start]
    while pending:
        fresh = [name for name in neighbours(pending.pop()) if name not in found]
        found.update(fresh)
        pending += fresh
    return found


def graph_of(blocks: Sequence[Block], edges: Mapping[tuple[str, str], set[Hazard]]) -> Graph:
    """The graph with these edges."""
    place = {block.name: number for number, block in enumerate(blocks)}
    before: dict[str, list[str]] = {name: [] for name in place}
    after: dict[str, list[str]] = {name: [] for name in place}
    for first, second in sorted(edges, key=lambda edge: (place[edge[0]], place[edge[1]])):
        before[second].append(first)
        after[first].append(second)
    return Graph(
        pvector(place),
        pmap({block.name: block for block in blocks}),
        pmap({name: pvector(names) for name, names in before.items()}),
        pmap({name: pvector(names) for name, names in after.items()}),
        pmap({edge: pset(hazards) for edge, hazards in edges.items()}),
    )
