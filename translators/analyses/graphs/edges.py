"""The two graphs of a program, each built in one pass over its blocks.

Both go by whole tensors, and by the order within one iteration of the loops that two blocks share.
"""

from collections import defaultdict
from collections.abc import Hashable

from loopfold.adt import Alloc, Const, Program, Store, Tensor
from loopfold.translators.analyses.graphs.blocks import Block, blocks_and_allocs
from loopfold.translators.analyses.graphs.graph import Graph, Hazard, graph_of
from loopfold.translators.analyses.sites import Loop
from loopfold.translators.analyses.variables import loads_in

Edges = defaultdict[tuple[str, str], set[Hazard]]


def block_graph(program: Program) -> Graph:
    """Which blocks feed which: an edge to each block from the earlier writers of what it reads.

    A block that updates a tensor stands for the writers before it, so a reduction depends on its
    initial store and a later reader on the reduction. A plainly overwritten writer is dropped.

    >>> p = lf.parse('''
    ... def f(A: f32[N], C: Out[f32[N]]):
    ...     S = empty(f32)
    ...     S[()] = 0.0
    ...     for i in range(N):
    ...         S[()] += A[i]
    ...     for i in range(N):
    ...         C[i] = A[i] / S[()]
    ... ''').unwrap()
    >>> lf.block_graph(p)
    <Graph of 3 blocks: S#0 -> S#1, S#1 -> C>
    >>> sorted(lf.block_graph(p).upstream("C"))
    ['S#0', 'S#1']
    """
    blocks = []
    edges: Edges = defaultdict(set)
    live: defaultdict[Tensor, dict[Hashable, Block]] = defaultdict(dict)
    for block in blocks_and_allocs(program):
        if isinstance(block, Alloc):
            live.pop(block.tensor, None)
            continue
        blocks.append(block)
        for tensor in block.reads:
            for writer in live[tensor].values():
                edges[writer.name, block.name].add(Hazard("read-after-write", tensor.name))
        for tensor in block.writes:
            writers = live[tensor]
            if tensor in block.reads:
                writers.clear()
            elif (depth := _depth_of_full_write(block)) is not None:
                while writers and _is_under(next(reversed(writers.values())), block, depth):
                    writers.popitem()
            key = _elements_written(block)
            writers.pop(key, None)
            writers[key] = block
    return graph_of(blocks, edges)


def _depth_of_full_write(block: Block) -> int | None:
    """The depth of the nest in which a block writes all of its tensor, if it plainly does."""
    site, store = block.site, block.statement
    if not isinstance(store, Store):
        return len(site.path) - 1
    rank = len(store.indices)
    whole = {(i, Const(0), n) for i, n in zip(store.indices, store.tensor.shape, strict=True)}
    innermost = {
        frame for frame in site.frames[len(site.frames) - rank :] if isinstance(frame, Loop)
    }
    return len(site.path) - 1 - rank if len(innermost) == rank and innermost == whole else None


def _is_under(earlier: Block, later: Block, depth: int) -> bool:
    """Whether a block lies within the statement list that is `depth` deep on the way to another."""
    a, b = earlier.site, later.site
    frames = len(b.frames) - len(b.path) + 1 + depth
    return a.path[:depth] == b.path[:depth] and a.frames[:frames] == b.frames[:frames]


def _elements_written(block: Block) -> Hashable:
    """Equal for the stores of one statement list that are sure to write the same element."""
    site, store = block.site, block.statement
    if isinstance(store, Store) and not any(map(loads_in, store.indices)):
        return site.path[:-1], site.frames, store.indices
    return block.name


def dependence_graph(program: Program) -> Graph:
    """Which blocks must keep their order: read-after-write, write-after-read, write-after-write.

    Only the nearest hazards are edges. Every other follows from them, and `reaches` finds it.

    >>> p = lf.parse('''
    ... def f(A: InOut[f32[1]], B: InOut[f32[1]], C: Out[f32[1]]):
    ...     A[0] = B[0]
    ...     B[0] = 1.0
    ...     C[0] = B[0]
    ... ''').unwrap()
    >>> graph = lf.dependence_graph(p)
    >>> list(graph.edges["A", "B"])
    [Hazard(kind='write-after-read', tensor='B')]
    >>> graph.reaches("A", "C"), graph.reaches("C", "A")
    (True, False)
    """
    blocks = []
    edges: Edges = defaultdict(set)
    writer: dict[Tensor, str] = {}
    readers: defaultdict[Tensor, list[str]] = defaultdict(list)
    for block in blocks_and_allocs(program):
        if isinstance(block, Alloc):
            writer.pop(block.tensor, None)
            readers.pop(block.tensor, None)
            continue
        blocks.append(block)
        for tensor in block.reads:
            if tensor in writer:
                edges[writer[tensor], block.name].add(Hazard("read-after-write", tensor.name))
            if tensor not in block.writes:
                readers[tensor].append(block.name)
        for tensor in block.writes:
            if tensor in writer:
                edges[writer[tensor], block.name].add(Hazard("write-after-write", tensor.name))
            for reader in readers.pop(tensor, ()):
                edges[reader, block.name].add(Hazard("write-after-read", tensor.name))
            writer[tensor] = block.name
    return graph_of(blocks, edges)
