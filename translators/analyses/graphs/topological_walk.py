"""The depth-first topological walk."""

from collections.abc import Hashable, Iterable, Mapping
from typing import TypeVar

from pyrsistent import PVector, pvector

from loopfold.adt import Refused
from loopfold.adt.refusal import refusing

N = TypeVar("N", bound=Hashable)


@refusing
def dfs_topo_walk(successors: Mapping[N, Iterable[N]], starts: Iterable[N]) -> PVector[N]:
    """Every node of a graph, each after all its predecessors, going deep before going wide.

    Each start is followed as far as it leads before the next, and of the nodes that are ready, the
    last to become so goes first. A start that has predecessors waits for them like any other node.

    >>> list(lf.dfs_topo_walk({0: [1, 3], 1: [3], 2: [3], 3: [4]}, [0, 2]).unwrap())
    [0, 1, 2, 3, 4]

    No node is ever left out: a cycle is refused, and so is a node that no start leads to.

    >>> print(lf.dfs_topo_walk({0: [1], 1: [2], 2: [1]}, [0]).failure())
    the graph has a cycle: 1 -> 2 -> 1
    """
    if not isinstance(successors, Mapping):
        raise Refused(
            f"expected a mapping from nodes to successors, not {type(successors).__name__}"
        )
    after = {node: list(dict.fromkeys(later)) for node, later in successors.items()}
    before: dict[N, list[N]] = {start: [] for start in starts}
    roots = list(before)
    for node, later in after.items():
        before.setdefault(node, [])
        for successor in later:
            before.setdefault(successor, []).append(node)
    waiting = {node: len(earlier) for node, earlier in before.items()}
    order, ready = [], [root for root in reversed(roots) if not waiting[root]]
    while ready:
        order.append(node := ready.pop())
        del waiting[node]
        for successor in after.get(node, ()):
            waiting[successor] -= 1
            if not waiting[successor]:
                ready.append(successor)
    if waiting:
        raise Refused(_obstacle({n: [p for p in before[n] if p in waiting] for n in waiting}))
    return pvector(order)


def _obstacle(waits_for: Mapping[N, list[N]]) -> str:
    """Why some nodes were not reached. Going back from any leads to a cycle or to a lost source."""
    trail: dict[N, int] = {}
    node = min(waits_for, key=repr)  # A persistent map's own order may differ from run to run.
    while node not in trail:
        if not waits_for[node]:
            return f"{node!r} has no predecessor and is not among the starts"
        trail[node] = len(trail)
        node = min(waits_for[node], key=repr)
    cycle = [node, *reversed(list(trail)[trail[node] :])]
    shown = [repr(each) for each in cycle[:20]] + ["..."] * (len(cycle) > 20)
    return f"the graph has a cycle: {' -> '.join(shown)}"
